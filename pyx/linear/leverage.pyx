# Leave-one-out values from the full fit, by e / (1 - h), and the rows where that cancels.

import numpy as np

cimport numpy as cnp
from libc.string cimport memcpy

from loocore.native.common.arrays cimport address, new_like, new_vector, view
from loocore.native.common.matrix cimport Matrix, dense, entry, fetch, lanes_from
from loocore.native.common.simd cimport LANES, ceil_div, keep, lane_flags, less, load, round_up, splat, vec, vmin
from loocore.native.common.team cimport Call, Team, alone, begin, count_up, doubles, end, failed, release, run
from loocore.native.linear.design cimport (
    PITCH, TILE_ROWS, Design, Tile, as_design, chunk_rows, find_shift, new_design, new_tile, pack, stopped,
)
from loocore.native.linear.gram cimport Fit, Spread, fit_gram, pass_work
from loocore.native.linear.products cimport combine, dot

cnp.import_array()

cdef struct SweepJob:
    const Team* team
    const Design* design
    const Fit* fit
    Held held
    Suspects* suspects
    Py_ssize_t chunk


cdef void add_suspects(Suspects* suspects, Py_ssize_t first, int flags) noexcept nogil:
    cdef Py_ssize_t k, place
    for k in range(LANES):
        if flags >> k & 1:
            place = count_up(&suspects.count, 1)
            if place < suspects.room:
                suspects.rows[place] = first + k


cdef list_suspects(const Suspects* suspects):
    if suspects.count > suspects.room:
        raise FloatingPointError
    return sorted([suspects.rows[k] for k in range(suspects.count)])


cdef inline void sweep_tile(
    const SweepJob* job, const Tile* source, const double* mapped, Py_ssize_t responses
) noexcept nogil:
    # Copies, which the stores below cannot alias.
    cdef Design design = job.design[0]
    cdef Spread spread = job.fit.spread
    cdef Held held = job.held
    cdef Tile tile = source[0]
    cdef Py_ssize_t i, j, place, rank = job.fit.solution.rows - responses
    cdef vec w, h, v, fitted, residual
    cdef Matrix prior = dense(held.leverage, design.rows, 1)
    cdef int flags
    design.Y.columns = responses
    for i from 0 <= i < tile.count by LANES:
        w, h = load(tile.weights + i), splat(0.0)
        for j in range(rank):
            v = load(mapped + j * PITCH + i)
            h += v * v
        h *= w
        if design.offsets.data != NULL:  # the leverage of the sparse columns is there already
            h += fetch(&prior, 0, lanes_from(tile.start + i, NULL, design.rows))
        h = keep(less(splat(0.0), w), vmin(splat(1.0), h))
        flags = lane_flags(is_suspect(&design, &spread, &tile, i, h))
        if flags:
            add_suspects(job.suspects, tile.start + i, flags)
        if held.leverage != NULL:
            store_first(held.leverage + tile.start + i, h, tile.count - i)
        for j in range(responses):
            place, fitted = j * design.rows + tile.start + i, load(mapped + (rank + j) * PITCH + i)
            residual = (load(tile.values + (design.terms + j) * PITCH + i) - fitted) / (1.0 - h)
            store_first(held.residuals + place, residual, tile.count - i)
            if design.offsets.data == NULL:
                fitted = (fitted - h * residual) + design.shift[design.X.columns + j]
            else:
                fitted = fetch(&design.Y, j, lanes_from(tile.start + i, NULL, design.rows)) - residual
            store_first(held.predictions + place, fitted, tile.count - i)


cdef void sweep_chunk(void* context, Py_ssize_t index, int thread) noexcept nogil:
    cdef SweepJob* job = <SweepJob*>context
    cdef const Design* design = job.design
    cdef Team solo = alone(job.team)
    cdef Tile tile = new_tile(&solo, design)
    cdef double* mapped = doubles(&solo, round_up(job.fit.solution.rows, 4) * PITCH)
    cdef Py_ssize_t start, stop = min(design.rows, (index + 1) * job.chunk)
    for start from index * job.chunk <= start < stop by TILE_ROWS:
        if stopped(&solo, design, start):
            break
        pack(design, &tile, start, stop)
        combine(job.fit.solution, job.fit.triangular, tile.values, tile.padded, mapped, &tile.ahead)
        if design.Y.columns == 1:
            sweep_tile(job, &tile, mapped, 1)
        else:
            sweep_tile(job, &tile, mapped, design.Y.columns)
    release(&solo, NULL)


cdef void sweep(
    const Team* team, const Design* design, const Fit* fit, Held held, Suspects* suspects
) noexcept nogil:
    cdef SweepJob job = SweepJob(team, design, fit, held, suspects, chunk_rows(design))
    run(team, sweep_chunk, &job, ceil_div(design.rows, job.chunk), pass_work(design) + design.rows)


cdef bint sweep_by_gram(
    Team* team, Design design, double alpha, Held held, Suspects* suspects, double* coefficients
) noexcept nogil:
    """With no `held.residuals`, it only fits."""
    cdef void** mark = team.newest
    cdef double* shift = doubles(team, design.width)
    cdef Py_ssize_t j, p = design.X.columns
    cdef double* row
    cdef Fit fit
    cdef bint trusted = not failed(team)
    if trusted:
        find_shift(&design, shift)
        design.shift = shift
        trusted = fit_gram(team, &design, alpha, &fit)
    if trusted and held.residuals != NULL:
        sweep(team, &design, &fit, held, suspects)
    if trusted and coefficients != NULL:
        for j in range(design.Y.columns):
            row = coefficients + j * design.terms
            memcpy(row, entry(&fit.solution, design.terms + j, 0), design.terms * sizeof(double))
            if design.intercept:
                row[0] += shift[p + j] - dot(row + 1, shift, p)
    release(team, mark)
    return trusted and not failed(team)


cdef bint ridge_loo(
    Team* team, Matrix X, Matrix Y, Matrix weights, bint intercept, double alpha,
    Held held, double* coefficients
) noexcept nogil:
    """Leave-one-out for OLS and ridge. If it returns False, the sample needs the careful route in Python.

    `coefficients`, unless NULL, gets the full fit of each response: the intercept, if any, then the slope.
    """
    cdef Suspects suspects = Suspects(NULL, 0, 0)
    cdef Design design = new_design(X, Y, weights, intercept)
    return sweep_by_gram(team, design, alpha, held, &suspects, coefficients) and suspects.count == 0


def gram_loo(cnp.ndarray X, cnp.ndarray y, cnp.ndarray weights, bint intercept, double alpha, int threads):
    cdef Design design = new_design(view(X), view(y), view(weights), intercept)
    predictions, residuals = new_like(design.rows, y), new_like(design.rows, y)
    leverage = new_vector(design.rows)
    cdef cnp.ndarray rows = new_vector(most_suspects(&design), cnp.NPY_INTP)
    cdef Suspects suspects = Suspects(<Py_ssize_t*>address(rows), 0, most_suspects(&design))
    cdef Held held = held_in(predictions, residuals, leverage)
    cdef bint trusted
    cdef Call call
    cdef Team team = begin(&call, threads)
    with nogil:
        trusted = sweep_by_gram(&team, design, alpha, held, &suspects, NULL)
    end(&team)
    return (predictions, residuals, leverage, list_suspects(&suspects)) if trusted else None


cdef Spread as_spread(source):
    """From a `loocore.linear.design.Spread`, which must outlive the result."""
    return Spread(<double*>address(source.centre), <double*>address(source.scale), source.share)


def transformed_loo(source, solution, spread, outputs, int threads, bint triangular=False):
    cdef Design design = as_design(source)
    cdef Fit fit = Fit(dense(NULL, 0, 0), view(solution), triangular, as_spread(spread))
    cdef Py_ssize_t room = most_suspects(&design) + 2 * (0 if source.offsets is None else len(source.offsets))
    cdef cnp.ndarray rows = new_vector(room, cnp.NPY_INTP)
    cdef Suspects suspects = Suspects(<Py_ssize_t*>address(rows), 0, room)
    cdef Held held = held_in(outputs.predictions, outputs.residuals, outputs.leverage)
    cdef Call call
    cdef Team team = begin(&call, threads)
    with nogil:
        sweep(&team, &design, &fit, held, &suspects)
    end(&team)
    if suspects.count > room:
        raise FloatingPointError
    return np.sort(rows[:suspects.count])
