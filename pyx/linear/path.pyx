# Summed losses of many ridge penalties in one pass, with no array of residuals.

import numpy as np

cimport numpy as cnp

from loocore.native.common.arrays cimport address, new_vector, view
from loocore.native.common.matrix cimport Matrix, row_range
from loocore.native.common.scores cimport SQUARE, Score
from loocore.native.common.simd cimport (
    LANES, bits, ceil_div, keep, lane_flags, less, load, splat, store, sum_lanes, vabs, vec,
)
from loocore.native.common.team cimport Call, Team, alone, begin, end, failed, release, run, zeros
from loocore.native.linear.design cimport (
    PITCH, TILE_ROWS, Design, Tile, as_design, chunk_rows, new_tile, pack, stopped, tile_columns,
)
from loocore.native.linear.gram cimport Spread, pass_work
from loocore.native.linear.leverage cimport Suspects, add_suspects, as_spread, is_suspect, list_suspects, most_suspects
from loocore.native.linear.products cimport DEPTH, combine

cnp.import_array()

cdef struct PathJob:
    const Team* team
    const Design* design
    Matrix transform  # to orthonormal coordinates; NULL if the terms are those already
    Matrix shrinks  # a row for each penalty, then a row of ones; NULL if the rows are not in the fit
    Matrix coefficients  # for each response, a row for each penalty
    Spread spread
    Score score
    Suspects* suspects
    double* sums  # for each chunk, like the rows of `coefficients`
    Py_ssize_t chunk


cdef inline void inflate(
    const PathJob* job, Tile* tile, Py_ssize_t first, Py_ssize_t rows,
    const double* mapped, double* squares, double* gains
) noexcept nogil:
    """Find some rows' 1 / (1 - h) for each penalty. Suspects at alpha = 0 lose their weight."""
    cdef Py_ssize_t i, j, penalties = job.shrinks.rows - 1
    cdef vec w, v
    cdef bits suspect
    for i from 0 <= i < rows by LANES:
        w = load(tile.weights + first + i)
        for j in range(job.shrinks.columns):
            v = load(mapped + j * PITCH + i)
            store(squares + j * PITCH + i, w * v * v)
    combine(job.shrinks, False, squares, rows, gains, &tile.ahead)
    for i from 0 <= i < rows by LANES:
        suspect = is_suspect(job.design, &job.spread, tile, first + i, load(gains + penalties * PITCH + i))
        if lane_flags(suspect):
            add_suspects(job.suspects, tile.start + first + i, lane_flags(suspect))
            store(tile.weights + first + i, keep(~suspect, load(tile.weights + first + i)))
        for j in range(penalties):
            store(gains + j * PITCH + i, splat(1.0) / (1.0 - load(gains + j * PITCH + i)))


cdef inline void add_losses(
    const double* y, const double* weights, Py_ssize_t rows, const double* fitted, const double* gains,
    Py_ssize_t penalties, bint square, double* sums
) noexcept nogil:
    cdef Py_ssize_t i, j
    cdef vec w, observed, e
    cdef bits counted
    for i from 0 <= i < rows by LANES:
        w, observed = load(weights + i), load(y + i)
        counted = less(splat(0.0), w)
        for j in range(penalties):
            e = keep(counted, (observed - load(fitted + j * PITCH + i)) * load(gains + j * PITCH + i))
            store(sums + j * LANES, load(sums + j * LANES) + w * (e * e if square else vabs(e)))


cdef void path_chunk(void* context, Py_ssize_t index, int thread) noexcept nogil:
    cdef PathJob* job = <PathJob*>context
    cdef const Design* design = job.design
    cdef Team solo = alone(job.team)
    cdef Py_ssize_t start, first, rows, j, stop = min(design.rows, (index + 1) * job.chunk)
    cdef Py_ssize_t outputs = job.coefficients.rows, penalties = outputs // design.Y.columns
    cdef Tile tile = new_tile(&solo, design)
    cdef double* mapped = tile_columns(&solo, job.transform.rows)
    cdef double* squares = tile_columns(&solo, job.shrinks.columns)
    cdef const double* coordinates
    cdef double* gains = tile_columns(&solo, penalties + 1)
    cdef double* fitted = tile_columns(&solo, penalties)
    cdef double* sums = zeros(&solo, outputs * LANES)
    if failed(&solo):
        release(&solo, NULL)
        return
    for j in range(penalties * PITCH):
        gains[j] = 1
    for start from index * job.chunk <= start < stop by TILE_ROWS:
        if stopped(&solo, design, start):
            break
        pack(design, &tile, start, stop)
        for first from 0 <= first < tile.padded by DEPTH * LANES:  # few enough rows for the first-level cache
            rows = min(<Py_ssize_t>(DEPTH * LANES), tile.padded - first)
            coordinates = tile.values + first
            if job.transform.data != NULL:
                combine(job.transform, False, coordinates, rows, mapped, &tile.ahead)
                coordinates = mapped
            if job.shrinks.data != NULL:
                inflate(job, &tile, first, rows, coordinates, squares, gains)
            for j in range(design.Y.columns):
                combine(
                    row_range(job.coefficients, j * penalties, penalties), False,
                    coordinates, rows, fitted, &tile.ahead,
                )
                add_losses(
                    tile.values + (design.terms + j) * PITCH + first, tile.weights + first, rows, fitted,
                    gains, penalties, job.score == SQUARE, sums + j * penalties * LANES,
                )
    for j in range(outputs):
        job.sums[index * outputs + j] = sum_lanes(load(sums + j * LANES))
    release(&solo, NULL)


def path_losses(source, coefficients, Score score, int threads, transform=None, shrinks=None, spread=None):
    cdef Design design = as_design(source)
    cdef Py_ssize_t chunk = chunk_rows(&design), chunks = ceil_div(design.rows, chunk)
    sums = np.zeros((chunks, len(coefficients)))
    cdef cnp.ndarray rows = new_vector(most_suspects(&design), cnp.NPY_INTP)
    cdef Suspects suspects = Suspects(<Py_ssize_t*>address(rows), 0, most_suspects(&design))
    cdef PathJob job = PathJob(
        NULL, &design, view(transform), view(shrinks), view(coefficients), Spread(NULL, NULL, 0), score,
        &suspects, <double*>address(sums), chunk,
    )
    if spread is not None:
        job.spread = as_spread(spread)
    cdef Call call
    cdef Team team = begin(&call, threads)
    job.team = &team
    with nogil:
        run(&team, path_chunk, &job, chunks, pass_work(&design) * (1 + 0.1 * job.coefficients.rows))
    end(&team)
    return sums.sum(axis=0).reshape(design.Y.columns, -1).T, list_suspects(&suspects)
