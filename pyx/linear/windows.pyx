# Held-out values under a gap, by sliding a window out of a fit's orthonormal coordinates.
#
# Each lane walks its own run of rows, keeps the Gram matrix of the rows outside its window, and factors it at
# every step. The matrix has a row for each coordinate, then for each response. A response is centred and scaled
# to norm 1, and its sum of squares is in a last column.

import numpy as np

cimport numpy as cnp
from libc.math cimport INFINITY
from libc.stdint cimport uint8_t

from loocore.native.common.arrays cimport address, view
from loocore.native.common.matrix cimport Matrix, entry
from loocore.native.common.simd cimport (
    LANES, bits, ceil_div, keep, lane, lane_flags, less, load, splat, store, vabs, vec,
)
from loocore.native.common.team cimport Call, Team, alone, begin, end, failed, poll, release, run, zeros
from loocore.native.linear.design cimport (
    PITCH, TILE_ROWS, Design, Tile, as_design, new_tile, pack, tile_columns, weigh,
)
from loocore.native.linear.gram cimport Spread
from loocore.native.linear.leverage cimport Held, as_spread, held_in
from loocore.native.linear.products cimport combine

cnp.import_array()

cdef enum:
    STEPS = TILE_ROWS // LANES  # of each lane in a tile

cdef extern from *:
    const double MAX_GROWTH "100.0"  # of a coordinate's variance without the window; rounding grows as much
    const double MIN_VARIATION "1e-4"  # the part of a response's sum of squares that must lie outside the window

cdef struct Job:
    const Team* team
    Design design
    Matrix transform
    Spread spread
    Py_ssize_t runs
    const Py_ssize_t* starts
    const Py_ssize_t* stops
    Matrix grams  # a row for each run
    # Only for a sweep:
    Py_ssize_t gap
    const double* penalties  # of each coordinate, at alpha = 1
    Matrix alphas
    Held held
    uint8_t* suspect

cdef struct Strip:  # STEPS rows of each lane's run
    Tile tile
    double* mapped  # the coordinates, then the responses

cdef struct System:
    Py_ssize_t rank, height, step
    vec* gram  # after its `height` rows come the coordinates of the row to predict
    vec* factor  # L D, where the Gram matrix is L D L'
    vec* inverses  # of D
    vec* sizes  # the diagonal with no window taken out
    vec* scratch


cdef Strip new_strip(Team* team, const Job* job) noexcept nogil:
    return Strip(new_tile(team, &job.design), tile_columns(team, job.transform.rows + job.design.Y.columns))


cdef inline vec* new_vectors(Team* team, Py_ssize_t count) noexcept nogil:
    return <vec*>zeros(team, count * LANES)


cdef System new_system(Team* team, const Job* job) noexcept nogil:
    cdef System s
    s.rank, s.height, s.step = job.transform.rows, job.transform.rows + job.design.Y.columns, job.transform.rows + 1
    # Rows are factored four at a time.
    s.gram, s.factor = new_vectors(team, (s.height + 4) * s.step), new_vectors(team, (s.height + 4) * s.step)
    s.inverses, s.sizes, s.scratch = new_vectors(team, s.step), new_vectors(team, s.step), new_vectors(team, s.step)
    return s


cdef Py_ssize_t longest_run(const Job* job, Py_ssize_t first_run) noexcept nogil:
    cdef Py_ssize_t r, longest = 0
    for r in range(first_run, min(first_run + LANES, job.runs)):
        longest = max(longest, job.stops[r] - job.starts[r])
    return longest


cdef void load_strip(
    const Job* job, Strip* strip, Py_ssize_t first_run, Py_ssize_t done, Py_ssize_t offset, bint weighted
) noexcept nogil:
    """The rows `offset` from each run's next ones. Those beyond the run or the data get no weight."""
    cdef Design design = job.design
    cdef Py_ssize_t[TILE_ROWS] order
    cdef double[TILE_ROWS] present
    cdef Py_ssize_t i, j, k, r, first, stop, row, rank = job.transform.rows
    cdef vec y
    for k in range(LANES):
        r = min(first_run + k, job.runs - 1)
        first, stop = job.starts[r] + done + offset, min(job.stops[r] + offset, design.rows)
        for i in range(STEPS):
            row = first + i
            order[i * LANES + k] = max(0, min(row, stop - 1))
            present[i * LANES + k] = 1.0 if 0 <= row < stop else 0.0
    design.order, design.rows = order, TILE_ROWS
    pack(&design, &strip.tile, 0, TILE_ROWS)
    combine(job.transform, False, strip.tile.values, TILE_ROWS, strip.mapped, &strip.tile.ahead)
    for j in range(design.Y.columns):
        for i from 0 <= i < TILE_ROWS by LANES:
            y = load(strip.tile.values + (design.terms + j) * PITCH + i) - job.spread.centre[j]
            store(strip.mapped + (rank + j) * PITCH + i, y * (job.spread.scale[j] if weighted else 1.0))
    if not weighted:
        return
    weigh(&design, &strip.tile, strip.mapped, rank + design.Y.columns)
    for i from 0 <= i < TILE_ROWS by LANES:
        if lane_flags(less(load(present + i), splat(1.0))):
            for j in range(rank + design.Y.columns):
                y = load(strip.mapped + j * PITCH + i)
                store(strip.mapped + j * PITCH + i, keep(less(splat(0.0), load(present + i)), y))


cdef inline void exchange(System s, const double* added, const double* removed) noexcept nogil:
    """Add one row to each lane's Gram matrix, and take one out unless that is NULL."""
    cdef Py_ssize_t i, j
    cdef vec a, b = splat(0.0), change
    cdef vec* row
    for i in range(s.height):
        row, a = s.gram + i * s.step, load(added + i * PITCH)
        if removed != NULL:
            b = load(removed + i * PITCH)
        for j in range(min(i + 1, s.rank)):
            change = a * load(added + j * PITCH)
            if removed != NULL:
                change -= b * load(removed + j * PITCH)
            row[j] += change
        row[s.rank] += a * a - b * b


cdef void sum_runs(void* context, Py_ssize_t index, int thread) noexcept nogil:
    cdef Job* job = <Job*>context
    cdef Team solo = alone(job.team)
    cdef Strip strip = new_strip(&solo, job)
    cdef System s = new_system(&solo, job)
    cdef Py_ssize_t done, i, k, first_run = index * LANES, longest = longest_run(job, first_run)
    for done from 0 <= done < longest by STEPS:
        if poll(&solo):
            break
        load_strip(job, &strip, first_run, done, 0, True)
        for i in range(min(<Py_ssize_t>STEPS, longest - done)):
            exchange(s, strip.mapped + i * LANES, NULL)
    if not failed(&solo):
        for k in range(min(<Py_ssize_t>LANES, job.runs - first_run)):
            for i in range(job.grams.columns):
                entry(&job.grams, first_run + k, i)[0] = lane(s.gram[i], k)
    release(&solo, NULL)


cdef inline bits factorise(System s, const double* penalties, vec alpha) noexcept nogil:
    """Returns the lanes where the window holds little enough of every direction."""
    cdef Py_ssize_t i, j, k
    cdef int a
    cdef vec[4] sums
    cdef vec pivot, determinant = splat(1.0)
    cdef bits trusted = less(splat(0.0), determinant)
    for j in range(s.rank):
        for k in range(j):
            s.scratch[k] = s.factor[j * s.step + k] * s.inverses[k]
        for i from j <= i <= s.height by 4:
            for a in range(4):
                sums[a] = s.gram[(i + a) * s.step + j]
            for k in range(j):
                for a in range(4):
                    sums[a] -= s.factor[(i + a) * s.step + k] * s.scratch[k]
            for a in range(4):
                s.factor[(i + a) * s.step + j] = sums[a]
        pivot = s.factor[j * s.step + j] + alpha * penalties[j]
        s.inverses[j], s.sizes[j] = splat(1.0) / pivot, 1.0 + alpha * penalties[j]
        trusted = trusted & less(splat(0.0), pivot)
        determinant *= pivot / s.sizes[j]
    # Relative to `sizes` no eigenvalue exceeds 1, so none is below the determinant.
    if lane_flags(trusted & ~less(splat(1 / MAX_GROWTH), determinant)):
        return trusted & has_small_inverse(s)
    return trusted


cdef bits has_small_inverse(System s) noexcept nogil:
    cdef Py_ssize_t i, j, k
    cdef vec value, diagonal
    cdef bits small = less(splat(0.0), splat(1.0))
    for j in range(s.rank):
        diagonal = s.scratch[j] = s.inverses[j]
        for i in range(j + 1, s.rank):
            value = splat(0.0)
            for k in range(j, i):
                value -= s.factor[i * s.step + k] * s.scratch[k]
            s.scratch[i] = value * s.inverses[i]
            diagonal += value * s.scratch[i]
        small = small & less(diagonal * s.sizes[j], splat(MAX_GROWTH))
    return small


cdef inline void predict(
    const Job* job, System s, const double* target, const Py_ssize_t* rows, int count
) noexcept nogil:
    """The row in each of the first `count` lanes."""
    cdef const Design* design = &job.design
    cdef Py_ssize_t j, k, place
    cdef double[LANES] alphas, predictions, residuals
    cdef const vec* response
    cdef vec fit, variation
    cdef bits trusted
    cdef int flags
    for k in range(LANES):
        alphas[k] = entry(&job.alphas, rows[k], 0)[0]
    for k in range(s.rank):
        s.gram[s.height * s.step + k] = load(target + k * PITCH)
    trusted = factorise(s, job.penalties, load(alphas))
    for j in range(design.Y.columns):
        response, fit = s.factor + (s.rank + j) * s.step, splat(0.0)
        if job.spread.scale[j] > 0:
            for k in range(s.rank):
                fit += s.factor[s.height * s.step + k] * (response[k] * s.inverses[k])
            fit = fit / splat(job.spread.scale[j])
            variation = s.gram[(s.rank + j) * s.step + s.rank]
            if design.intercept:
                variation -= response[0] * response[0] * s.inverses[0]
            trusted = trusted & less(splat(MIN_VARIATION), variation) & less(vabs(fit), splat(INFINITY))
        store(predictions, fit + job.spread.centre[j] + design.shift[design.X.columns + j])
        store(residuals, load(target + (s.rank + j) * PITCH) - fit)
        for k in range(count):
            place = j * design.rows + rows[k]
            job.held.predictions[place], job.held.residuals[place] = predictions[k], residuals[k]
    flags = lane_flags(~trusted)
    if flags:
        for k in range(count):
            job.suspect[rows[k] - job.starts[0]] = (flags >> k) & 1


cdef void sweep_runs(void* context, Py_ssize_t index, int thread) noexcept nogil:
    cdef Job* job = <Job*>context
    cdef Team solo = alone(job.team)
    cdef Strip targets = new_strip(&solo, job), behind = new_strip(&solo, job), ahead = new_strip(&solo, job)
    cdef System s = new_system(&solo, job)
    cdef Py_ssize_t done, i, k, r, place, first_run = index * LANES, last = job.stops[job.runs - 1] - 1
    cdef Py_ssize_t[LANES] rows
    cdef double* grams = <double*>s.gram
    cdef int count = <int>min(<Py_ssize_t>LANES, job.runs - first_run)
    if failed(&solo):
        release(&solo, NULL)
        return
    for k in range(LANES):
        r = first_run + min(k, count - 1)
        rows[k] = job.starts[r]
        for i in range(job.grams.columns):
            grams[i * LANES + k] = entry(&job.grams, r, i)[0]
    for done in range(longest_run(job, first_run)):
        place = done % STEPS * LANES
        if (place == 0 or s.rank > 100) and poll(&solo):
            break
        if place == 0:
            load_strip(job, &targets, first_run, done, 0, False)
            load_strip(job, &behind, first_run, done, -job.gap, True)
            load_strip(job, &ahead, first_run, done, job.gap + 1, True)
        predict(job, s, targets.mapped + place, rows, count)
        exchange(s, behind.mapped + place, ahead.mapped + place)
        if rows[count - 1] == last:  # only the last run may be shorter than the others
            count -= 1
        for k in range(count):
            rows[k] += 1
    release(&solo, NULL)


cdef Job new_job(source, transform, spread, starts, stops, grams):
    cdef Job job
    job.design, job.transform, job.spread = as_design(source), view(transform), as_spread(spread)
    job.runs, job.starts, job.stops = len(starts), <Py_ssize_t*>address(starts), <Py_ssize_t*>address(stops)
    job.grams = view(grams)
    return job


def run_grams(source, transform, spread, starts, stops, int threads):
    grams = np.empty((len(starts), (len(transform) + len(spread.scale)) * (len(transform) + 1)))
    cdef Job job = new_job(source, transform, spread, starts, stops, grams)
    cdef double work = (stops - starts).sum() * (5 + 0.1 * job.grams.columns)
    cdef Call call
    cdef Team team = begin(&call, threads)
    job.team = &team
    with nogil:
        run(&team, sum_runs, &job, ceil_div(job.runs, LANES), work)
    end(&team)
    return grams


def sweep_windows(source, transform, spread, starts, stops, grams, gap, penalties, alphas, outputs, int threads):
    suspect = np.zeros(stops[len(stops) - 1] - starts[0], np.uint8)
    cdef Job job = new_job(source, transform, spread, starts, stops, grams)
    job.gap, job.penalties, job.alphas = gap, <double*>address(penalties), view(alphas)
    job.held, job.suspect = held_in(outputs.predictions, outputs.residuals, None), <uint8_t*>address(suspect)
    cdef double work = len(suspect) * (15 + 0.04 * job.grams.columns * job.transform.rows)
    cdef Call call
    cdef Team team = begin(&call, threads)
    job.team = &team
    with nogil:
        run(&team, sweep_runs, &job, ceil_div(job.runs, LANES), work)
    end(&team)
    return np.flatnonzero(suspect.view(bool)) + starts[0]
