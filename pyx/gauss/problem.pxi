# A Gaussian-sum problem: at each target, sum channel * kernel over the sources that are not held out.
#
# Channel 0 is the weight; channel 1 + k is weight * response k. A channel may also be summed against the
# monomials of delta = (source - reference) / bandwidth: 1, then delta_a, then delta_a delta_b for b <= a.
# Each such sum is a "term".

from libc.math cimport M_PI, cos, frexp, ldexp

cdef extern from *:
    const double TOLERANCE "3e-11"  # for a route's bound on its own relative error; 1e-10 is promised
    const double HALF_LOG2_E "0.7213475204444817"  # the kernel is 2^(-HALF_LOG2_E * squared distance)
    const double LARGEST_CELL "17592186044416.0"  # 2^44: past it, x / spacing is too coarse to number cells

cdef enum Output:
    LOG_DENSITY
    PREDICTION
    SUMS  # every term about the target, then a bound on their relative error
    ROUGH_TOTAL  # channel 0 with the row itself, accurate only beside the average row

cdef enum:
    MOST_HEAVY = 24

cdef struct Problem:
    Matrix x, y, weights, targets
    bint held_out  # the targets are the sources, each without itself or its fold
    const int32_t* labels  # the fold of each row, or NULL
    Py_ssize_t folds
    const double* bandwidth
    Output output
    int weight_order, response_order  # the highest monomials wanted
    double stabilizer
    bint rough  # stabilized predictions may be accurate only beside the largest response
    double* out  # column-major
    double* residuals  # or NULL
    double* pair_total  # or NULL; a route that gets it cheaply stores the ROUGH_TOTAL of bandwidth * sqrt(2)

    # Filled in by `survey`.
    Py_ssize_t d, channels, terms, weight_terms, response_terms
    double* scale  # 1 / bandwidth
    double* low
    double* high
    double* unit  # for each channel, the power of two that brings its response into [-1, 1]
    double* bound  # for each channel, a bound on the sum of its magnitudes
    bint* cancels  # for each channel, whether its terms can cancel
    double total_weight, log_norm
    double least_weight, largest_weight
    double rest_weight  # the sum of the others if the largest is most of the total, else 0
    double* cap  # for each channel: grids leave out values above it, which are listed next
    int heavy_count
    int32_t[MOST_HEAVY] heavy_rows, heavy_channels
    double* training_weight  # for each fold
    double* scratch  # a Tally for each thread
    Py_ssize_t scratch_step

cdef struct Lanes:  # the rows in a vector's lanes: `count` from `start`, in `index` unless it is NULL
    Py_ssize_t start
    const int32_t* index
    int count

cdef struct Scan:
    Matrix values
    double* partial  # for each block and column: least, greatest

cdef enum:
    SCAN_BLOCK = 65536
    TILE = 256


cdef inline Lanes lanes_from(Py_ssize_t start, const int32_t* index, Py_ssize_t stop) noexcept nogil:
    cdef Lanes rows
    rows.start, rows.count = start, <int>min(<Py_ssize_t>LANES, stop - start)
    rows.index = index
    return rows


cdef inline Py_ssize_t row_of(Lanes rows, int i) noexcept nogil:
    i = min(i, rows.count - 1)
    return rows.start + i if rows.index == NULL else rows.index[rows.start + i]


cdef inline Py_ssize_t scattered_row(Py_ssize_t i, Py_ssize_t rows) noexcept nogil:
    """The i-th row of a sample that is spread evenly but falls in step with no period."""
    return <Py_ssize_t>(((<uint64_t>(i + 1) * 0x9E3779B97F4A7C15ULL) >> 32) * rows >> 32)


cdef inline vec fetch(const Matrix* m, Py_ssize_t column, Lanes rows) noexcept nogil:
    """Spare lanes repeat the last row."""
    cdef double[LANES] values
    cdef int i
    if rows.index == NULL and rows.count == LANES and m.row_step == 1:
        return load(m.data + column * m.column_step + rows.start)
    for i in range(LANES):
        values[i] = entry(m, row_of(rows, i), column)[0]
    return load(values)


cdef inline void put(double* column, Lanes rows, vec v) noexcept nogil:
    cdef int i
    if rows.index == NULL and rows.count == LANES:
        store(column + rows.start, v)
    else:
        for i in range(rows.count):
            column[row_of(rows, i)] = lane(v, i)


cdef inline vec channel_at(const Problem* p, Py_ssize_t channel, Lanes rows) noexcept nogil:
    cdef vec value = splat(1.0) if channel == 0 else fetch(&p.y, channel - 1, rows) * p.unit[channel]
    return value if p.weights.data == NULL else value * fetch(&p.weights, 0, rows)


cdef inline Py_ssize_t count_terms(Py_ssize_t d, int order) noexcept nogil:
    return 1 if order == 0 else 1 + d if order == 1 else (d + 1) * (d + 2) // 2


cdef inline Py_ssize_t first_term(const Problem* p, Py_ssize_t channel) noexcept nogil:
    return 0 if channel == 0 else p.weight_terms + (channel - 1) * p.response_terms


cdef inline int order_of(const Problem* p, Py_ssize_t channel) noexcept nogil:
    return p.weight_order if channel == 0 else p.response_order


cdef inline Py_ssize_t product_term(Py_ssize_t d, Py_ssize_t a, Py_ssize_t b) noexcept nogil:
    """Where delta_a delta_b stands among a channel's terms, for b <= a."""
    return 1 + d + a * (a + 1) // 2 + b


cdef void scan_block(void* context, Py_ssize_t block, int thread) noexcept nogil:
    cdef Scan* job = <Scan*>context
    cdef Matrix m = job.values
    cdef Py_ssize_t i, column, stop = min(m.rows, (block + 1) * SCAN_BLOCK)
    cdef double* partial = job.partial + 2 * block * m.columns
    cdef vec v, w, low, high, total
    for column in range(m.columns):
        low, high, total = splat(INFINITY), splat(-INFINITY), splat(0.0)
        for i from block * SCAN_BLOCK <= i < stop by 2 * LANES:
            v = fetch(&m, column, lanes_from(i, NULL, stop))
            w = fetch(&m, column, lanes_from(max(i, min(i + LANES, stop - LANES)), NULL, stop))
            low, high = vmin(low, vmin(v, w)), vmax(high, vmax(v, w))
            total = total + (v * 0.0 + w * 0.0)  # NaN if any value is not finite
        partial[2 * column] = min_lanes(low) + sum_lanes(total)
        partial[2 * column + 1] = max_lanes(high)


cdef void find_range(Team* team, Matrix values, double* low, double* high) noexcept nogil:
    """The extremes of each column. Fails on NaN or infinity."""
    cdef Py_ssize_t block, column, blocks = ceil_div(values.rows, SCAN_BLOCK)
    cdef Scan job
    cdef const double* partial
    job.values, job.partial = values, doubles(team, 2 * blocks * values.columns)
    run(team, scan_block, &job, blocks, 0.25 * values.rows * values.columns)
    if failed(team):
        return
    for column in range(values.columns):
        low[column], high[column] = INFINITY, -INFINITY
        for block in range(blocks):
            partial = job.partial + 2 * (block * values.columns + column)
            if not isfinite(partial[0]):
                fail(team, NOT_FINITE)
            low[column], high[column] = min(low[column], partial[0]), max(high[column], partial[1])


cdef void weigh_training_sets(Team* team, Problem* p) noexcept nogil:
    """Total weights, never found by subtracting a part that is nearly the whole."""
    cdef Py_ssize_t i, n = p.x.rows
    cdef const double* w = p.weights.data
    cdef double before = 0, after = 0
    cdef double* own
    p.total_weight, p.least_weight, p.largest_weight, p.rest_weight = n, 1, 1, 0
    if w != NULL:
        p.total_weight = n * average(team, p.weights, dense(NULL, 0, 0), PLAIN)
        find_range(team, p.weights, &p.least_weight, &p.largest_weight)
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
    p.d, p.channels = d, channels
    p.weight_terms, p.response_terms = count_terms(d, p.weight_order), count_terms(d, p.response_order)
    p.terms = first_term(p, channels)
    p.scratch_step = 8 * (p.terms + 2 * channels + (d + 8) * (d if p.weight_order else 1) + 24 * d + 8)
    p.scratch = doubles(team, team.threads * p.scratch_step + 5 * d + 4 * channels)
    if failed(team):
        return
    p.scale = p.scratch + team.threads * p.scratch_step
    p.low, p.high, p.unit = p.scale + d, p.scale + 3 * d, p.scale + 5 * d
    p.bound, p.cap, p.cancels = p.unit + channels, p.unit + 2 * channels, <bint*>(p.unit + 3 * channels)
    p.heavy_count = 0
    for c in range(channels):
        p.cap[c] = INFINITY
    find_range(team, p.x, p.low, p.high)
    if not p.held_out:
        find_range(team, p.targets, p.low + d, p.high + d)
    if channels > 1:
        find_range(team, p.y, p.unit + 1, p.bound + 1)
    weigh_training_sets(team, p)
    if failed(team):
        return
    p.log_norm = 0
    for a in range(d):
        p.scale[a] = 1 / p.bandwidth[a]
        p.log_norm -= log(p.bandwidth[a] * sqrt(2 * M_PI))
        if not isfinite(p.high[a] - p.low[a]):
            fail(team, NOT_FINITE)
    p.unit[0], p.bound[0], p.cancels[0] = 1, p.total_weight, False
    for c in range(1, channels):
        largest = max(-p.unit[c], p.bound[c])
        p.cancels[c] = p.unit[c] < 0 < p.bound[c]
        frexp(largest, &exponent)
        p.unit[c] = ldexp(1, -max(-1000, min(exponent, 1000)))
        p.bound[c] = largest * p.unit[c] * p.total_weight


cdef void chebyshev_fit(const double* values, int count, double* monomials) noexcept nogil:
    """The polynomial on [-1/2, 1/2] through `count` <= 16 values at the points `chebyshev_node`."""
    cdef double[17] older, current
    cdef double weight, mean = 0
    cdef int i, k
    for i in range(count):
        mean += values[i] / count
        monomials[i] = older[i] = current[i] = 0
    monomials[0], older[0], current[1] = mean, 1, 2
    for k in range(1, count):
        weight = 0
        for i in range(count):
            weight += (values[i] - mean) * cos((k * (2 * i + 1) % (4 * count)) * M_PI / (2 * count)) * 2 / count
        for i in reversed(range(count)):
            monomials[i] += weight * current[i]
            older[i], current[i] = current[i], (4 * current[i - 1] if i else 0) - older[i]


cdef inline double chebyshev_node(int i, int count) noexcept nogil:
    return cos((2 * i + 1) * M_PI / (2 * count)) / 2
