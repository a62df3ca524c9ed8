# K-fold values by taking each fold out of the full fit, and the folds where that cancels.
#
# With a `transform`, the terms are first mapped to orthonormal coordinates. Then only a fold of high
# leverage can cancel, and a small fold needs only a system of its own size.

import numpy as np

cimport numpy as cnp
from libc.math cimport isfinite
from libc.stdint cimport uint8_t
from libc.string cimport memset

from loocore.native.common.arrays cimport address, view
from loocore.native.common.matrix cimport Matrix, dense, entry
from loocore.native.common.scores cimport MAGNITUDE, PLAIN, sum_scores
from loocore.native.common.simd cimport LANES, add_multiple, ceil_div, load, splat, store, sum_lanes, vec
from loocore.native.common.team cimport NOT_FINITE, Call, Team, alone, begin, doubles, end, fail, failed, release, run
from loocore.native.linear.design cimport (
    MAX_CHUNKS, PITCH, TILE_ROWS, Design, Tile, as_design, chunk_rows, new_tile, pack, row_at, stopped, tile_columns,
    weigh,
)
from loocore.native.linear.gram cimport Spread, gram_at, gram_size, pass_work, solve_gram
from loocore.native.linear.leverage cimport MAX_SHARE, Held, as_spread, held_in
from loocore.native.linear.products cimport add_cross_products, combine

cnp.import_array()

cdef struct PredictJob:
    const Team* team
    const Design* design
    Matrix coefficients
    Held held
    Py_ssize_t chunk

cdef struct DowndateJob:
    const Team* team
    const Design* design
    const Py_ssize_t* starts
    Py_ssize_t folds, tasks
    Matrix transform, total  # `total` is the Gram matrix of all rows, after the transform
    const double* penalties  # of each coordinate, at alpha = 1
    Matrix alphas
    Spread spread
    Held held
    uint8_t* suspect

cdef struct Bench:  # one task's working memory
    Tile tile
    double* mapped  # the tile after the transform
    double* products
    double* gram
    double* solution
    double* sizes
    double* sums  # over the fold: each response's deviations and their squares, then the weight
    double* coefficients


cdef void predict_rows(
    const Team* team, const Design* design, Tile* tile, Py_ssize_t first, Py_ssize_t stop,
    Matrix coefficients, double* fitted, Held held
) noexcept nogil:
    cdef Py_ssize_t start, i, j, place, rows = max(design.X.rows, design.Y.rows)
    cdef const double* fit
    cdef double origin
    for start from first <= start < stop by TILE_ROWS:
        if stopped(team, design, start):
            return
        pack(design, tile, start, stop)
        combine(coefficients, False, tile.values, tile.padded, fitted, &tile.ahead)
        for j in range(coefficients.rows):
            fit, origin = fitted + j * PITCH, design.shift[design.X.columns + j]
            if not isfinite(sum_scores(fit, NULL, tile.padded, MAGNITUDE)):
                fail(team, NOT_FINITE)
            for i in range(tile.count):
                place = j * rows + row_at(design, start + i)
                held.predictions[place] = fit[i] + origin
                if held.residuals != NULL:
                    held.residuals[place] = tile.values[(design.terms + j) * PITCH + i] - fit[i]


cdef void predict_chunk(void* context, Py_ssize_t index, int thread) noexcept nogil:
    cdef PredictJob* job = <PredictJob*>context
    cdef Team solo = alone(job.team)
    cdef Tile tile = new_tile(&solo, job.design)
    cdef double* fitted = tile_columns(&solo, job.coefficients.rows)
    cdef Py_ssize_t stop = min(job.design.rows, (index + 1) * job.chunk)
    predict_rows(&solo, job.design, &tile, index * job.chunk, stop, job.coefficients, fitted, job.held)
    release(&solo, NULL)


def linear_predict(source, coefficients, predictions, residuals, int threads):
    cdef Design design = as_design(source)
    cdef Held held = held_in(predictions, residuals, None)
    cdef Matrix factors = view(coefficients)
    cdef Call call
    cdef Team team = begin(&call, threads)
    cdef PredictJob job = PredictJob(&team, &design, factors, held, chunk_rows(&design))
    with nogil:
        run(&team, predict_chunk, &job, ceil_div(design.rows, job.chunk), 0.5 * design.rows * design.width)
    end(&team)


cdef void load_fold(const DowndateJob* job, Bench* bench, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    """Put weighted, transformed rows in `mapped`, and add to `sums`."""
    cdef const Design* design = job.design
    cdef Tile* tile = &bench.tile
    cdef Py_ssize_t i, j, responses = design.Y.columns
    cdef const double* y = tile.values + design.terms * PITCH
    cdef vec t, weighted, first, second
    pack(design, tile, start, stop)
    bench.sums[2 * responses] += sum_scores(tile.weights, NULL, tile.padded, PLAIN)
    if job.transform.data != NULL:
        combine(job.transform, False, tile.values, tile.padded, bench.mapped, &tile.ahead)
    for j in range(responses):
        first = second = splat(0.0)
        for i from 0 <= i < tile.padded by LANES:
            store(bench.mapped + (job.total.columns + j) * PITCH + i, load(y + j * PITCH + i))
            t = (load(y + j * PITCH + i) - job.spread.centre[j]) * job.spread.scale[j]
            weighted = load(tile.weights + i) * t
            first, second = first + weighted, second + weighted * t
        bench.sums[2 * j] += sum_lanes(first)
        bench.sums[2 * j + 1] += sum_lanes(second)
    weigh(design, tile, bench.mapped, job.total.rows)


cdef bint solve_large_fold(
    const DowndateJob* job, Bench* bench, Py_ssize_t first, Py_ssize_t stop, double alpha
) noexcept nogil:
    """Solve the normal equations of the other rows."""
    cdef Py_ssize_t start, i, j, rank = job.total.columns, width = job.total.rows
    cdef Matrix gram = gram_at(bench.gram, rank, width)
    memset(gram.data, 0, gram_size(rank, width) * sizeof(double))
    for start from first <= start < stop by TILE_ROWS:
        if stopped(job.team, job.design, start):
            return False
        load_fold(job, bench, start, stop)
        add_cross_products(&bench.tile, bench.mapped, gram)
    for j in range(width):
        for i in range(min(j + 1, rank)):
            entry(&gram, j, i)[0] = entry(&job.total, j, i)[0] - entry(&gram, j, i)[0]
        if j < rank:
            entry(&gram, j, j)[0] += alpha * job.penalties[j]
            bench.sizes[j] = entry(&job.total, j, j)[0] + alpha * job.penalties[j]
    return solve_gram(job.team, gram, bench.sizes, job.design.intercept, bench.solution)


cdef bint solve_small_fold(
    const DowndateJob* job, Bench* bench, Py_ssize_t first, Py_ssize_t stop, double alpha
) noexcept nogil:
    """The same coefficients from the held-out residuals, which solve (I - H) r = e on the fold's rows."""
    cdef Py_ssize_t i, j, k, count = stop - first, rank = job.total.columns, responses = job.design.Y.columns
    cdef Matrix system = Matrix(bench.products, count + responses, count, PITCH, 1)
    cdef Matrix shrunk = dense(bench.gram, count + responses, rank)  # the rows, then the full fit
    cdef double* solved = bench.solution + job.total.rows * rank
    cdef double* coefficients
    cdef double shrink
    load_fold(job, bench, first, stop)
    for k in range(rank):
        shrink, bench.sizes[k] = 1 / (1 + alpha * job.penalties[k]), 1
        for i in range(count):
            entry(&shrunk, i, k)[0] = -shrink * bench.mapped[k * PITCH + i]
        for j in range(responses):
            entry(&shrunk, count + j, k)[0] = -shrink * entry(&job.total, rank + j, k)[0]
    combine(shrunk, False, bench.mapped, bench.tile.padded, system.data, &bench.tile.ahead)
    for i in range(count):
        entry(&system, i, i)[0] += 1
    for j in range(responses):
        add_multiple(entry(&system, count + j, 0), 1.0, bench.mapped + (rank + j) * PITCH, count)
    if not solve_gram(job.team, system, bench.sizes, 0, solved):
        return False
    for j in range(responses):
        coefficients = bench.solution + (rank + j) * rank
        for k in range(rank):
            coefficients[k] = -entry(&shrunk, count + j, k)[0]
        for i in range(count):
            add_multiple(coefficients, solved[(count + j) * count + i], entry(&shrunk, i, 0), rank)
    return True


cdef bint hold_out_fold(const DowndateJob* job, Bench* bench, Py_ssize_t fold) noexcept nogil:
    cdef const Design* design = job.design
    cdef Py_ssize_t j, k, rank = job.total.columns, responses = design.Y.columns
    cdef Py_ssize_t first = job.starts[fold], stop = job.starts[fold + 1]
    cdef Matrix coefficients = dense(bench.solution + rank * rank, responses, rank)
    cdef double rest, alpha = entry(&job.alphas, fold, 0)[0]
    cdef double* sums = bench.sums
    cdef bint solved
    memset(sums, 0, (2 * responses + 1) * sizeof(double))
    if job.transform.data != NULL and stop - first <= min(rank, <Py_ssize_t>TILE_ROWS):
        solved = solve_small_fold(job, bench, first, stop, alpha)
    else:
        solved = solve_large_fold(job, bench, first, stop, alpha)
    if not solved:
        return False
    rest = 1 - sums[2 * responses] * job.spread.share
    for j in range(responses):
        if not sums[2 * j + 1] + sums[2 * j] * job.spread.share * sums[2 * j] / rest < MAX_SHARE:
            return False
    if job.transform.data != NULL:
        memset(bench.coefficients, 0, responses * design.terms * sizeof(double))
        for j in range(responses):
            for k in range(rank):
                add_multiple(
                    bench.coefficients + j * design.terms, entry(&coefficients, j, k)[0],
                    entry(&job.transform, k, 0), design.terms,
                )
        coefficients = dense(bench.coefficients, responses, design.terms)
    predict_rows(job.team, design, &bench.tile, first, stop, coefficients, bench.products, job.held)
    return True


cdef void downdate_folds(void* context, Py_ssize_t index, int thread) noexcept nogil:
    cdef DowndateJob* job = <DowndateJob*>context
    cdef Team solo = alone(job.team)
    cdef Py_ssize_t fold, rank = job.total.columns, width = job.total.rows, responses = width - rank
    cdef Bench bench
    bench.tile = new_tile(&solo, job.design)
    bench.mapped = bench.tile.values if job.transform.data == NULL else tile_columns(&solo, width)
    bench.products = tile_columns(&solo, min(rank, <Py_ssize_t>TILE_ROWS) + responses)
    bench.gram, bench.solution = doubles(&solo, gram_size(rank, width)), doubles(&solo, 2 * width * rank)
    bench.sizes, bench.sums = doubles(&solo, rank), doubles(&solo, 2 * responses + 1)
    bench.coefficients = doubles(&solo, responses * job.design.terms)
    for fold in range(index * job.folds // job.tasks, (index + 1) * job.folds // job.tasks):
        if failed(&solo):
            break
        job.suspect[fold] = not hold_out_fold(job, &bench, fold)
    release(&solo, NULL)


def downdated_folds(source, starts, transform, total, penalties, alphas, spread, outputs, int threads):
    cdef Design design = as_design(source)
    cdef Py_ssize_t folds = len(starts) - 1
    suspect = np.zeros(folds, np.uint8)
    cdef DowndateJob job = DowndateJob(
        NULL, &design, <Py_ssize_t*>address(starts), folds, min(folds, MAX_CHUNKS),
        view(transform), view(total), <double*>address(penalties), view(alphas), as_spread(spread),
        held_in(outputs.predictions, outputs.residuals, None), <uint8_t*>address(suspect),
    )
    cdef Call call
    cdef Team team = begin(&call, threads)
    job.team = &team
    with nogil:
        run(&team, downdate_folds, &job, job.tasks, 4 * pass_work(&design) + 200.0 * folds)
    end(&team)
    return np.flatnonzero(suspect).tolist()
