# What every route needs to know of the data before it starts.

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


cdef void weigh_training_sets(Team* team, Problem* p) noexcept nogil:
    """Total weights, never found by subtracting a part that is nearly the whole."""
    cdef Py_ssize_t i, n = p.x.rows
    cdef const double* w = p.weights.data
    cdef double before = 0, after = 0
    cdef double* own
    p.total_weight, p.least_weight, p.largest_weight, p.rest_weight = n, 1, 1, 0
    if w != NULL:
        p.total_weight = n * average(team, p.weights, dense(NULL, 0, 0), PLAIN)
        p.fingerprint += 5 * find_range(team, p.weights, &p.least_weight, &p.largest_weight)
        for i in range(n if p.largest_weight > 0.6 * p.total_weight else 0):
            p.rest_weight += w[i] if w[i] != p.largest_weight else 0
    if p.labels != NULL:
        own, p.training_weight = zeros(team, p.folds), doubles(team, p.folds)
        if failed(team):
            return
        if w == NULL:
            count_labels(p.labels, n, p.folds, own)
        for i in range(0 if w == NULL else n):
            own[p.labels[i]] += w[i]
        for i in range(p.folds):
            p.training_weight[i], before = before, before + own[i]
        for i in reversed(range(p.folds)):
            p.training_weight[i], after = p.training_weight[i] + after, after + own[i]


cdef void survey(Team* team, Problem* p) noexcept nogil:
    """Fill in the derived fields, in memory that lasts until the caller releases it."""
    cdef Py_ssize_t a, c, d = p.x.columns, channels = 1 + p.y.columns
    cdef int exponent
    cdef double largest
    cdef double* widths
    p.d, p.channels = d, channels
    p.weight_terms, p.response_terms = count_terms(d, p.weight_order), count_terms(d, p.response_order)
    p.terms = first_term(p, channels)
    p.scratch_step = 8 * (p.terms + 2 * channels + (d + 8) * (d if p.weight_order else 1) + 24 * d + 8)
    p.scratch = doubles(team, team.threads * p.scratch_step + 6 * d + 4 * channels)
    if failed(team):
        return
    p.scale = p.scratch + team.threads * p.scratch_step
    p.low, p.high, widths, p.unit = p.scale + d, p.scale + 3 * d, p.scale + 5 * d, p.scale + 6 * d
    p.bound, p.cap, p.cancels = p.unit + channels, p.unit + 2 * channels, <bint*>(p.unit + 3 * channels)
    p.heavy_count = 0
    for c in range(channels):
        p.cap[c] = INFINITY
    p.fingerprint = find_range(team, p.x, p.low, p.high)
    if not p.held_out:
        find_range(team, p.targets, p.low + d, p.high + d)
    if channels > 1:
        p.fingerprint += 3 * find_range(team, p.y, p.unit + 1, p.bound + 1)
    weigh_training_sets(team, p)
    if failed(team):
        return
    p.log_norm = 0
    for a in range(d):
        widths[a] = p.bandwidth[a]
        if p.weight_order and p.output == PREDICTION and p.high[a] > p.low[a]:
            # The kernel is as flat at this width, and squared distances do not underflow.
            widths[a] = min(widths[a], 1e60 * (p.high[a] - p.low[a]))
        p.scale[a] = 1 / widths[a]
        p.log_norm -= log(p.bandwidth[a] * sqrt(2 * M_PI))
        if not isfinite(p.high[a] - p.low[a]):
            fail(team, NOT_FINITE)
    p.given_bandwidth, p.bandwidth = p.bandwidth, widths
    p.unit[0], p.bound[0], p.cancels[0] = 1, p.total_weight, False
    for c in range(1, channels):
        largest = max(-p.unit[c], p.bound[c])
        p.cancels[c] = p.unit[c] < 0 < p.bound[c]
        frexp(largest, &exponent)
        p.unit[c] = ldexp(1, -max(-1000, min(exponent, 1000)))
        p.bound[c] = largest * p.unit[c] * p.total_weight
