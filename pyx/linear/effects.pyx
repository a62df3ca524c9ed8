# The pass behind a linear fit's interval: how deleting one row moves the held-out loss of another.

import numpy as np

cimport numpy as cnp

from loocore.native.common.arrays cimport address, new_vector, view
from loocore.native.common.matrix cimport Matrix, column_run, dense, entry
from loocore.native.common.scores cimport MAGNITUDE, SQUARE, Score, Scored, as_scored
from loocore.native.common.simd cimport (
    LANES, bits, ceil_div, keep, lane_flags, less, load, round_up, splat, store, sum_lanes, vec, vmax,
)
from loocore.native.common.team cimport Call, Team, alone, begin, doubles, end, release, run
from loocore.native.linear.design cimport (
    PITCH, TILE_ROWS, Design, Tile, as_design, chunk_rows, look_ahead, new_tile, pack, stopped, tile_columns, weigh,
)
from loocore.native.linear.gram cimport pass_work
from loocore.native.linear.leverage cimport MAX_LEVERAGE, Suspects, add_suspects, list_suspects, most_suspects
from loocore.native.linear.products cimport DEPTH, combine, cross_block

cnp.import_array()

cdef struct HatSide:
    Design design
    Matrix transform  # maps a row's terms to coordinates q, so that the hat matrix is q q'
    bint triangular
    Matrix residuals
    Scored loss

cdef struct HatJob:
    const Team* team
    HatSide[2] sides
    int count  # of distinct sides
    Matrix gram  # the first of `count` for each chunk
    double* diagonals
    Suspects* suspects
    Py_ssize_t chunk


cdef inline vec slope_of(vec v, Score score) noexcept nogil:
    """The derivative of a residual's score. Plain values are derivatives already."""
    if score == SQUARE:
        return v + v
    if score == MAGNITUDE:
        return keep(less(splat(0.0), v), splat(1.0)) - keep(less(v, splat(0.0)), splat(1.0))
    return v


cdef void add_scaled_products(
    const double* left, const double* scales, const double* right, Tile* tile, double* scaled, Matrix gram, bint lower
) noexcept nogil:
    """Add `left' diag(scales) right` to `gram`, which is padded to blocks of four."""
    cdef Py_ssize_t i, j, a, rows = tile.padded
    for j from 0 <= j < gram.rows by DEPTH:
        for a in range(DEPTH):
            for i from 0 <= i < rows by LANES:
                store(scaled + a * PITCH + i, load(scales + i) * load(left + (j + a) * PITCH + i))
        for i from 0 <= i < (j + 1 if lower else gram.columns) by 4:
            look_ahead(&tile.ahead)
            cross_block(scaled, right + i * PITCH, rows, entry(&gram, j, i), gram.row_step, DEPTH, False)


cdef void hat_chunk(void* context, Py_ssize_t index, int thread) noexcept nogil:
    cdef HatJob* job = <HatJob*>context
    cdef Team solo = alone(job.team)
    cdef Tile[2] tiles
    cdef (double*)[2] mapped
    cdef (const double*)[2] arguments, residuals
    cdef double[2][TILE_ROWS] scales, leverages, argument_buffers, residual_buffers
    cdef double* scaled = doubles(&solo, DEPTH * PITCH)
    cdef const HatSide* side
    cdef Matrix gram = job.gram
    cdef Py_ssize_t i, j, start, stop = min(job.sides[0].design.rows, (index + 1) * job.chunk)
    cdef int k, last = job.count - 1
    cdef vec h, u, q, product, diagonal = splat(0.0)
    cdef bits stiff
    for k in range(job.count):
        tiles[k] = new_tile(&solo, &job.sides[k].design)
        mapped[k] = tile_columns(&solo, job.sides[k].transform.rows)
    for start from index * job.chunk <= start < stop by TILE_ROWS:
        if stopped(&solo, &job.sides[0].design, start):
            break
        for k in range(job.count):
            side = &job.sides[k]
            pack(&side.design, &tiles[k], start, stop)
            weigh(&side.design, &tiles[k], tiles[k].values, side.design.terms)
            combine(side.transform, side.triangular, tiles[k].values, tiles[k].padded, mapped[k], &tiles[k].ahead)
            arguments[k] = column_run(&side.loss.values, 0, start, tiles[k].count, argument_buffers[k], 0.0)
            residuals[k] = column_run(&side.residuals, 0, start, tiles[k].count, residual_buffers[k], 0.0)
            for i from 0 <= i < tiles[k].count by LANES:
                h = splat(0.0)
                for j in range(side.transform.rows):
                    q = load(mapped[k] + j * PITCH + i)
                    h += q * q
                store(leverages[k] + i, h)
        for i from 0 <= i < tiles[0].count by LANES:
            stiff = less(splat(MAX_LEVERAGE), vmax(load(leverages[0] + i), load(leverages[last] + i)))
            if lane_flags(stiff):
                add_suspects(job.suspects, start + i, lane_flags(stiff))
            product = splat(1.0)
            for k in range(job.count):
                side, h = &job.sides[k], load(leverages[k] + i)
                u = side.loss.factor * slope_of(load(arguments[k] + i), side.loss.score)
                u = keep(~stiff, u * load(residuals[last - k] + i) * load(tiles[0].weights + i) / (1.0 - h))
                store(scales[k] + i, u)
                product *= u * h
            diagonal += product if last else product * product
        for k in range(job.count):
            gram.data = entry(&job.gram, (index * job.count + k) * gram.rows, 0)
            add_scaled_products(mapped[0], scales[k], mapped[last], &tiles[last], scaled, gram, last == 0)
    job.diagonals[index] = sum_lanes(diagonal)
    release(&solo, NULL)


def hat_grams(list terms, int threads):
    cdef HatJob job
    cdef int k
    job.count = len(terms)
    for k, term in enumerate(terms):
        hat = term.smoother
        job.sides[k] = HatSide(
            as_design(hat.design), view(hat.transform), hat.triangular, view(term.residuals), as_scored(term.loss)
        )
    cdef const HatSide* first = &job.sides[0]
    cdef const HatSide* last = &job.sides[job.count - 1]
    job.chunk = max(chunk_rows(&first.design), chunk_rows(&last.design))
    cdef Py_ssize_t chunks = ceil_div(first.design.rows, job.chunk)
    cdef Py_ssize_t rows = round_up(first.transform.rows, 4), columns = round_up(last.transform.rows, 4)
    grams, diagonals = np.zeros((chunks, job.count, rows, columns)), np.zeros(chunks)
    cdef cnp.ndarray stiff = new_vector(most_suspects(&first.design) + most_suspects(&last.design), cnp.NPY_INTP)
    cdef Suspects suspects = Suspects(<Py_ssize_t*>address(stiff), 0, len(stiff))
    cdef Call call
    cdef Team team = begin(&call, threads)
    job.team, job.suspects = &team, &suspects
    job.gram, job.diagonals = dense(<double*>address(grams), rows, columns), <double*>address(diagonals)
    with nogil:
        run(&team, hat_chunk, &job, chunks, 2 * (pass_work(&first.design) + pass_work(&last.design)))
    end(&team)
    total = grams.sum(axis=0)[:, :first.transform.rows, :last.transform.rows]
    if job.count == 1:
        total = np.tril(total) + np.tril(total, -1).transpose(0, 2, 1)
    return total, float(diagonals.sum()), list_suspects(&suspects)
