# Weighted means and moments of losses, summed in blocks so that rounding does not grow with n.

import numpy as np

cimport numpy as cnp
from libc.string cimport memset

from loocore.native.common.arrays cimport address, view
from loocore.native.common.matrix cimport Matrix, column_run, dense
from loocore.native.common.simd cimport LANES, ceil_div, first_lanes, keep, less, load, splat, store, sum_lanes, vec
from loocore.native.common.team cimport Call, Team, begin, doubles, end, failed, release, run

cnp.import_array()

cdef enum:
    SCORE_TILE = 512
    SCORE_BLOCK = 32768

cdef struct Average:
    Matrix values, weights
    Score score
    double* partial  # for each block: the weighted sum, then the weight


cdef void average_block(void* context, Py_ssize_t block, int thread) noexcept nogil:
    cdef Average* job = <Average*>context
    cdef double[SCORE_TILE] value_buffer, weight_buffer
    cdef const double* weights = NULL
    cdef const double* values
    cdef Py_ssize_t start, count, column, stop = min(job.values.rows, (block + 1) * SCORE_BLOCK)
    cdef double total = 0, weight = 0
    for start from block * SCORE_BLOCK <= start < stop by SCORE_TILE:
        count = min(<Py_ssize_t>SCORE_TILE, stop - start)
        if job.weights.data != NULL:
            weights = column_run(&job.weights, 0, start, count, weight_buffer, 0.0)
        weight += count if weights == NULL else sum_scores(weights, NULL, count, PLAIN)
        for column in range(job.values.columns):
            values = column_run(&job.values, column, start, count, value_buffer, 0.0)
            total += sum_scores(values, weights, count, job.score)
    job.partial[2 * block], job.partial[2 * block + 1] = total, weight


cdef double average(Team* team, Matrix values, Matrix weights, Score score) noexcept nogil:
    """The mean score over all columns. Rows of zero weight count for nothing, whatever they hold."""
    cdef Py_ssize_t block, blocks = ceil_div(values.rows, SCORE_BLOCK)
    cdef void** mark = team.newest
    cdef Average job
    cdef double total = 0, weight = 0
    job.values, job.weights, job.score, job.partial = values, weights, score, doubles(team, 2 * blocks)
    run(team, average_block, &job, blocks, 0.3 * values.rows * values.columns)
    if not failed(team):
        for block in range(blocks):
            total += job.partial[2 * block]
            weight += job.partial[2 * block + 1]
    release(team, mark)
    return total / (weight * values.columns)


def mean_score(cnp.ndarray values, cnp.ndarray weights, Score score, int threads):
    cdef Matrix v = view(values), w = view(weights)
    cdef Call call
    cdef Team team = begin(&call, threads)
    cdef double result
    with nogil:
        result = average(&team, v, w, score)
    end(&team)
    return result


cdef struct MomentJob:
    Scored[2] sides  # added together; the second may have no columns
    Matrix weights
    double centre, weight_scale
    double* partial  # four numbers for each block


cdef Scored as_scored(source):
    """From a `loocore.intervals.terms.Scored`, which must outlive the result, or None."""
    if source is None:
        return Scored(dense(NULL, 0, 0), PLAIN, 0.0)
    return Scored(view(source.values), source.score, source.factor)


cdef void moment_block(void* context, Py_ssize_t block, int thread) noexcept nogil:
    cdef MomentJob* job = <MomentJob*>context
    cdef double[SCORE_TILE] buffer, losses
    cdef const double* values
    cdef Py_ssize_t i, start, count, column, stop = min(job.sides[0].values.rows, (block + 1) * SCORE_BLOCK)
    cdef Scored side
    cdef vec w, d, weights = splat(0.0), weight_squares = splat(0.0), squares = splat(0.0), cubes = splat(0.0)
    cdef int k
    for start from block * SCORE_BLOCK <= start < stop by SCORE_TILE:
        count = min(<Py_ssize_t>SCORE_TILE, stop - start)
        memset(losses, 0, sizeof(losses))
        for k in range(2):
            side = job.sides[k]
            for column in range(side.values.columns):
                values = column_run(&side.values, column, start, count, buffer, 0.0)
                for i from 0 <= i < count by LANES:
                    store(losses + i, load(losses + i) + side.factor * score_of(load(values + i), side.score))
        values = NULL
        if job.weights.data != NULL:
            values = column_run(&job.weights, 0, start, count, buffer, 0.0)
        for i from 0 <= i < count by LANES:
            w = keep(first_lanes(count - i), splat(1.0)) if values == NULL else job.weight_scale * load(values + i)
            d = keep(less(splat(0.0), w), w * (load(losses + i) - job.centre))
            weights += w
            weight_squares += w * w
            squares += d * d
            cubes += d * d * d
    job.partial[4 * block], job.partial[4 * block + 1] = sum_lanes(weights), sum_lanes(weight_squares)
    job.partial[4 * block + 2], job.partial[4 * block + 3] = sum_lanes(squares), sum_lanes(cubes)


def loss_moments(first, second, weights, double weight_scale, double centre, int threads):
    cdef MomentJob job
    job.sides[0], job.sides[1] = as_scored(first), as_scored(second)
    job.weights, job.weight_scale, job.centre = view(weights), weight_scale, centre
    cdef Matrix values = job.sides[0].values
    cdef Py_ssize_t blocks = ceil_div(values.rows, SCORE_BLOCK)
    partial = np.empty((blocks, 4))
    job.partial = <double*>address(partial)
    cdef Call call
    cdef Team team = begin(&call, threads)
    with nogil:
        run(&team, moment_block, &job, blocks, 0.5 * values.rows * values.columns)
    end(&team)
    return partial.sum(axis=0)
