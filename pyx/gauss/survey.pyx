# What every route needs to know of the data before it starts.

from libc.math cimport INFINITY, fabs, frexp, isfinite, ldexp
from libc.stdint cimport uint64_t

from loocore.native.common.matrix cimport Matrix, column_run, dense, entry, lanes_from
from loocore.native.common.scores cimport PLAIN, average
from loocore.native.common.simd cimport (
    LANES, as_bits, bits, ceil_div, first_lanes, from_bits, keep, lane, lane_flags, less, load, max_lanes, min_lanes,
    round_up, splat, store, sum_lanes, vabs, vec, vmax, vmin,
)
from loocore.native.common.team cimport NOT_FINITE, Team, doubles, fail, failed, run
from loocore.native.gauss.costs cimport ROWS_FOR_HEAVY
from loocore.native.gauss.exclusion cimport weigh_training_sets
from loocore.native.gauss.finishers.tally cimport tally_size
from loocore.native.gauss.kernel cimport log_peak
from loocore.native.gauss.problem cimport (
    GOLDEN, MOST_HEAVY, SCAN_BLOCK, TILE, Problem, channel_at, count_terms, first_term, fits_lines, scattered_row,
)

cdef struct Scan:
    Matrix values
    double* partial  # for each block and column: least, greatest, and the bits of a fingerprint


cdef inline bits stir(bits state, vec v) noexcept nogil:
    """One step of a hash. It is one to one in each argument, so no single change goes unseen."""
    state = state + as_bits(v)
    state = state ^ (state >> 29)
    return state + (state << 11)


cdef inline void scan_column(
    const Matrix* m, Py_ssize_t column, Py_ssize_t first, Py_ssize_t stop, double* out
) noexcept nogil:
    cdef double[TILE] buffer
    cdef const double* values
    cdef Py_ssize_t i, start, count
    cdef vec wild = splat(0.0), low = splat(INFINITY), high = splat(-INFINITY)
    cdef vec[4] run
    cdef bits[4] hashes  # four, as each is a chain
    cdef uint64_t fingerprint = 0
    cdef int k
    for k in range(4):
        hashes[k] = as_bits(wild)
    for start from first <= start < stop by TILE:
        count = min(<Py_ssize_t>TILE, stop - start)
        values = column_run(m, column, start, count, buffer, entry(m, start, column)[0])
        count = round_up(count, LANES)
        for i from 0 <= i < count by 4 * LANES:
            for k in range(4):
                run[k] = load(values + min(i + k * LANES, count - LANES))
                hashes[k] = stir(hashes[k], run[k])
            low = vmin(low, vmin(vmin(run[0], run[1]), vmin(run[2], run[3])))
            high = vmax(high, vmax(vmax(run[0], run[1]), vmax(run[2], run[3])))
            wild = wild + (run[0] * 0.0 + run[1] * 0.0 + run[2] * 0.0 + run[3] * 0.0)  # NaN unless all are finite
    for k in range(1, 4):
        hashes[0] = stir(stir(hashes[0], splat(0.0)), from_bits(hashes[k]))
    store(buffer, from_bits(hashes[0]))
    for k in range(LANES):
        fingerprint = fingerprint * GOLDEN + (<uint64_t*>buffer)[k]
    out[0], out[1], (<uint64_t*>out)[2] = min_lanes(low) + sum_lanes(wild), max_lanes(high), fingerprint


cdef void scan_block(void* context, Py_ssize_t block, int thread) noexcept nogil:
    cdef const Scan* job = <Scan*>context
    cdef Matrix m = job.values
    cdef Py_ssize_t column, stop = min(m.rows, (block + 1) * SCAN_BLOCK)
    for column in range(m.columns):
        scan_column(&m, column, block * SCAN_BLOCK, stop, job.partial + 3 * (block * m.columns + column))


cdef uint64_t find_range(Team* team, Matrix values, double* low, double* high) noexcept nogil:
    """The extremes of each column, and a fingerprint of all values. Fails on NaN or infinity."""
    cdef uint64_t fingerprint = 0
    cdef Py_ssize_t block, column, blocks = ceil_div(values.rows, SCAN_BLOCK)
    cdef Scan job
    cdef const double* partial
    job.values, job.partial = values, doubles(team, 3 * blocks * values.columns)
    run(team, scan_block, &job, blocks, 0.25 * values.rows * values.columns)
    if failed(team):
        return 0
    for column in range(values.columns):
        low[column], high[column] = INFINITY, -INFINITY
        for block in range(blocks):
            partial = job.partial + 3 * (block * values.columns + column)
            if not isfinite(partial[0]):
                fail(team, NOT_FINITE)
            low[column], high[column] = min(low[column], partial[0]), max(high[column], partial[1])
            fingerprint = fingerprint * GOLDEN + (<const uint64_t*>partial)[2]
    return fingerprint


cdef double usual_magnitude(const Problem* p, Py_ssize_t channel) noexcept nogil:
    """The second largest of a sample."""
    cdef double value, largest = 0, second = 0
    cdef Py_ssize_t i, row
    for i in range(64):
        row = scattered_row(i, p.x.rows)
        value = fabs(lane(channel_at(p, channel, lanes_from(row, NULL, row + 1)), 0))
        largest, second = max(largest, value), max(second, min(largest, value))
    return second


cdef void find_heavy_rows(Problem* p, Py_ssize_t channel) noexcept nogil:
    """List the rows that each outweigh a quarter of all usual rows, if they are few. See heavy.pxd."""
    cdef Py_ssize_t i, count = p.heavy_count, n = p.x.rows
    cdef double excess = 0, cap = usual_magnitude(p, channel) * n * 0.25
    cdef vec size
    cdef int k
    if cap == 0 or p.bound[channel] / p.total_weight * p.largest_weight <= cap:
        return
    for i from 0 <= i < n by LANES:
        size = keep(first_lanes(n - i), vabs(channel_at(p, channel, lanes_from(i, NULL, n))))
        if lane_flags(less(splat(cap), size)):
            for k in range(LANES):
                if lane(size, k) > cap:
                    if count == MOST_HEAVY:
                        return
                    p.heavy_rows[count], p.heavy_channels[count] = i + k, channel
                    count += 1
                    excess += lane(size, k)
    p.heavy_count, p.cap[channel], p.bound[channel] = count, cap, min(p.bound[channel], n * cap + excess)


cdef void survey_weights(Team* team, Problem* p) noexcept nogil:
    p.total_weight, p.least_weight, p.largest_weight = p.x.rows, 1, 1
    if p.weights.data != NULL:
        p.total_weight *= average(team, p.weights, dense(NULL, 0, 0), PLAIN)
        p.fingerprint += 5 * find_range(team, p.weights, &p.least_weight, &p.largest_weight)
    weigh_training_sets(team, &p.exclusion, p.weights.data, p.x.rows, p.total_weight, p.largest_weight)


cdef void survey_columns(Team* team, Problem* p) noexcept nogil:
    cdef Py_ssize_t a
    if not p.exclusion.held_out:
        find_range(team, p.targets, p.low, p.high)  # only to see that they are finite
    p.fingerprint = find_range(team, p.x, p.low, p.high)
    if failed(team):
        return
    for a in range(p.d):
        p.bandwidth[a] = p.given_bandwidth[a]
        if fits_lines(p) and p.high[a] > p.low[a]:  # so that squared distances do not underflow
            p.bandwidth[a] = min(p.bandwidth[a], 1e60 * (p.high[a] - p.low[a]))
        p.scale[a] = 1 / p.bandwidth[a]
        if not isfinite(p.high[a] - p.low[a]):
            fail(team, NOT_FINITE)
    p.log_peak = log_peak(p.given_bandwidth, p.d)


cdef void survey_channels(Team* team, Problem* p) noexcept nogil:
    cdef double* lowest = p.unit
    cdef double* highest = p.bound
    cdef double largest
    cdef Py_ssize_t c
    cdef int exponent
    if p.channels > 1:
        p.fingerprint += 3 * find_range(team, p.y, lowest + 1, highest + 1)
    if failed(team):
        return
    p.unit[0], p.bound[0], p.cancels[0] = 1, p.total_weight, False
    for c in range(1, p.channels):
        largest = max(-lowest[c], highest[c])
        p.cancels[c] = lowest[c] < 0 < highest[c]
        frexp(largest, &exponent)
        p.unit[c] = ldexp(1, -max(-1000, min(exponent, 1000)))
        p.bound[c] = largest * p.unit[c] * p.total_weight
    p.heavy_count = 0
    for c in range(p.channels):
        p.cap[c] = INFINITY
        if p.x.rows > ROWS_FOR_HEAVY and p.domain == NULL:  # only rows on the grid get images
            find_heavy_rows(p, c)


cdef void survey(Team* team, Problem* p) noexcept nogil:
    """Fill in the derived fields, in memory that lasts until the caller releases it."""
    p.d, p.channels = p.x.columns, 1 + p.y.columns
    p.weight_terms, p.response_terms = count_terms(p.d, p.weight_order), count_terms(p.d, p.response_order)
    p.terms = first_term(p, p.channels)
    p.scratch_step = tally_size(p)
    p.scratch = doubles(team, team.threads * p.scratch_step + 4 * p.d + 4 * p.channels)
    if failed(team):
        return
    p.scale = p.scratch + team.threads * p.scratch_step
    p.low, p.high, p.bandwidth, p.unit = p.scale + p.d, p.scale + 2 * p.d, p.scale + 3 * p.d, p.scale + 4 * p.d
    p.bound, p.cap, p.cancels = p.unit + p.channels, p.unit + 2 * p.channels, <bint*>(p.unit + 3 * p.channels)
    survey_columns(team, p)
    survey_weights(team, p)
    survey_channels(team, p)
