# The R of a QR factorisation, by Householder reflections that fold one tile after another into it.
#
# R has a row for each term, and a last row with the norm of what is left of each response.

import numpy as np

cimport numpy as cnp
from libc.math cimport fabs, hypot, sqrt
from libc.string cimport memcpy, memset

from loocore.native.common.arrays cimport view
from loocore.native.common.matrix cimport Matrix, dense, entry
from loocore.native.common.simd cimport LANES, ceil_div, load, splat, store, sum_lanes, vec
from loocore.native.common.team cimport Call, Team, alone, begin, end, failed, poll, release, run, zeros
from loocore.native.linear.design cimport (
    PITCH, TILE_ROWS, Design, Tile, as_design, chunk_rows, find_shift, new_design, new_tile, pack, stopped, weigh,
)
from loocore.native.linear.gram cimport Fit, copy_lower, fit_gram, in_range, pass_work, response_squares
from loocore.native.linear.leverage cimport Held, ridge_loo
from loocore.native.linear.products cimport dot

cnp.import_array()

cdef extern from *:
    const double LEAST_PIVOT "1e-7"  # of its column's norm; less may mean that the rank is deficient

cdef struct FactorJob:
    const Team* team
    const Design* design
    double* factors  # one for each chunk
    Py_ssize_t chunk


cdef inline double column_norm(const double* column, Py_ssize_t rows) noexcept nogil:
    cdef double scale, squares = dot(column, column, rows)
    cdef vec total = splat(0.0), v
    cdef Py_ssize_t i
    if in_range(squares):
        return sqrt(squares)
    scale = 2.0 ** 600 if squares < 1 else 2.0 ** -600
    for i from 0 <= i < rows by LANES:
        v = scale * load(column + i)
        total += v * v
    return sqrt(sum_lanes(total)) / scale


cdef void reflect_tile(const Team* team, double* values, Py_ssize_t padded, Matrix R) noexcept nogil:
    cdef vec[TILE_ROWS] normal
    cdef vec even, odd
    cdef Py_ssize_t i, j, k, terms = R.rows - 1
    cdef double* row
    cdef double* column
    cdef double norm, pivot, length, gain, step
    if padded < TILE_ROWS:
        for j in range(R.columns):
            memset(values + j * PITCH + padded, 0, (TILE_ROWS - padded) * sizeof(double))
    for k in range(terms):
        if k & 255 == 255 and poll(team):
            return
        row, norm = entry(&R, k, 0), column_norm(values + k * PITCH, TILE_ROWS)
        if norm < 1e-305:  # its reciprocal could overflow
            continue
        pivot = row[k]
        length = pivot * pivot + norm * norm
        length = sqrt(length) if in_range(length) else hypot(pivot, norm)
        row[k] = -length if pivot > 0 else length
        gain, step = 1 - pivot / row[k], 1 / (pivot - row[k])
        for i in range(TILE_ROWS // LANES):
            normal[i] = step * load(values + k * PITCH + i * LANES)
        for j in range(k + 1, R.columns):
            column, even, odd = values + j * PITCH, splat(0.0), splat(0.0)
            for i in range(TILE_ROWS // LANES):
                even, odd = odd, even + normal[i] * load(column + i * LANES)
            step = gain * (row[j] + sum_lanes(even + odd))
            row[j] -= step
            for i in range(TILE_ROWS // LANES):
                store(column + i * LANES, load(column + i * LANES) - step * normal[i])
    row = entry(&R, terms, 0)
    for j in range(terms, R.columns):
        row[j] = hypot(row[j], column_norm(values + j * PITCH, TILE_ROWS))


cdef void reflect_rows(
    const Team* team, const Design* design, Py_ssize_t first, Py_ssize_t stop, Matrix R
) noexcept nogil:
    cdef Team solo = alone(team)
    cdef Tile tile = new_tile(&solo, design)
    cdef Py_ssize_t start
    for start from first <= start < stop by TILE_ROWS:
        if stopped(team, design, start):
            break
        pack(design, &tile, start, stop)
        weigh(design, &tile, tile.values, design.width)
        reflect_tile(team, tile.values, tile.padded, R)
    release(&solo, NULL)


cdef void factor_chunk(void* context, Py_ssize_t index, int thread) noexcept nogil:
    cdef FactorJob* job = <FactorJob*>context
    cdef Py_ssize_t rows = job.design.terms + 1, width = job.design.width
    cdef Py_ssize_t stop = min(job.design.rows, (index + 1) * job.chunk)
    cdef Matrix R = dense(job.factors + index * rows * width, rows, width)
    reflect_rows(job.team, job.design, index * job.chunk, stop, R)


cdef void factor_by_reflections(Team* team, const Design* design, Matrix R) noexcept nogil:
    cdef Py_ssize_t chunk = chunk_rows(design), chunks = ceil_div(design.rows, chunk)
    cdef Py_ssize_t size = R.rows * R.columns
    cdef FactorJob job = FactorJob(team, design, zeros(team, chunks * size), chunk)
    cdef Matrix others = dense(job.factors + size, (chunks - 1) * R.rows, R.columns)
    cdef Design stack = new_design(others, dense(NULL, 0, 0), dense(NULL, 0, 0), False)
    stack.shift = zeros(team, R.columns)
    run(team, factor_chunk, &job, chunks, 3 * pass_work(design))
    if not failed(team):
        memcpy(R.data, job.factors, size * sizeof(double))
        reflect_rows(team, &stack, 0, stack.rows, R)


cdef bint back_substitute(const Design* design, Matrix R, double* coefficients) noexcept nogil:
    cdef Py_ssize_t i, j, k, terms = design.terms, p = design.X.columns
    cdef double* row
    cdef double norm
    for k in range(terms):
        norm = 0
        for i in range(k + 1):
            norm = hypot(norm, entry(&R, i, k)[0])
        if not fabs(entry(&R, k, k)[0]) > LEAST_PIVOT * norm:
            return False
    for j in range(design.Y.columns):
        row = coefficients + j * terms
        for k in reversed(range(terms)):
            row[k] = entry(&R, k, terms + j)[0] - dot(entry(&R, k, k + 1), row + k + 1, terms - k - 1)
            row[k] /= entry(&R, k, k)[0]
        if design.intercept:
            row[0] += design.shift[p + j] - dot(row + 1, design.shift, p)
    return True


cdef bint ridge_fit(Team* team, Matrix X, Matrix Y, bint intercept, double alpha, double* coefficients) noexcept nogil:
    """The coefficients of `ridge_loo` alone. Where that doubts them, reflections serve any design of full rank."""
    cdef Matrix none = dense(NULL, 0, 0)
    if ridge_loo(team, X, Y, none, intercept, alpha, Held(NULL, NULL, NULL), coefficients):
        return True
    cdef void** mark = team.newest
    cdef Design design = new_design(X, Y, none, intercept)
    cdef Matrix R = dense(zeros(team, (design.terms + 1) * design.width), design.terms + 1, design.width)
    cdef double* shift = zeros(team, design.width)
    cdef bint trusted = not failed(team)
    cdef Py_ssize_t k
    if trusted:
        find_shift(&design, shift)
        design.shift = shift
        for k in range(intercept, design.terms):
            entry(&R, k, k)[0] = sqrt(alpha)
        reflect_rows(team, &design, 0, design.rows, R)
        trusted = not failed(team) and back_substitute(&design, R, coefficients)
    release(team, mark)
    return trusted


def triangular_factor(source, int threads):
    cdef Design design = as_design(source)
    result = np.zeros((design.terms + 1, design.width))
    cdef Matrix R = view(result), transposed = view(result.T)
    cdef Py_ssize_t j, terms = design.terms
    cdef const double* explained
    cdef double left
    cdef Fit fit
    cdef Call call
    cdef Team team = begin(&call, threads)
    with nogil:
        if fit_gram(&team, &design, 0.0, &fit):
            copy_lower(fit.factor, transposed)
            for j in range(design.Y.columns):
                explained = entry(&fit.factor, terms + j, 0)
                left = response_squares(&fit.factor)[j] - dot(explained, explained, terms)
                entry(&R, terms, terms + j)[0] = sqrt(max(left, 0.0))
        else:
            release(&team, NULL)
            factor_by_reflections(&team, &design, R)
    end(&team)
    if not np.isfinite(result).all():
        raise FloatingPointError
    return result
