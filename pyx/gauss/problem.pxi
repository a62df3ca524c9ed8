# A Gaussian-sum problem: at each target, sum channel * kernel over the sources that are not held out.
#
# Channel 0 is the weight; channel 1 + k is weight * response k. A channel may also be summed against the
# monomials of delta = (source - reference) / bandwidth: 1, then delta_a, then delta_a delta_b for b <= a.
# Each such sum is a "term".

from libc.math cimport M_PI, cos, frexp, ldexp

cdef extern from *:
    const double TOLERANCE "3e-11"  # for a route's bound on its own relative error; 1e-10 is promised
    const double UNDERFLOW "1e-201"  # of the largest response: what any prediction may be off by
    const double HALF_LOG2_E "0.7213475204444817"  # the kernel is 2^(-HALF_LOG2_E * squared distance)
    const uint64_t GOLDEN "0x9E3779B97F4A7C15ULL"  # 2^64 over the golden ratio, for hashing
    const double LARGEST_CELL "17592186044416.0"  # 2^44: past it, x / spacing is too coarse to number cells

cdef enum Output:
    LOG_DENSITY
    PREDICTION
    SUMS  # every term about the target
    BOUNDED_SUMS  # the same, scaled against underflow, and bounds on their errors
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
    bint rotated  # x and the targets were computed, and so rounded: a row where that matters gets NaN
    uint8_t* wanted  # flags for the only targets to serve, or NULL
    double* out  # column-major
    double* residuals  # or NULL
    double* pair_total  # NULL, or gets the weighted sum over all pairs of a kernel sqrt(2) times as wide

    # Filled in by `survey`.
    Py_ssize_t d, channels, terms, weight_terms, response_terms
    const double* given_bandwidth  # `bandwidth` may be narrowed where the kernel is flat
    double* scale  # 1 / bandwidth
    double* low
    double* high
    double* unit  # for each channel, the power of two that brings its response into [-1, 1]
    double* bound  # for each channel, a bound on the sum of its magnitudes
    bint* cancels  # for each channel, whether its terms can cancel
    double total_weight, log_norm
    uint64_t fingerprint  # of x, y and the weights
    double least_weight, largest_weight
    double rest_weight  # the sum of the others if the largest is most of the total, else 0
    double* cap  # for each channel: grids leave out values above it, which are listed next
    int heavy_count
    int32_t[MOST_HEAVY] heavy_rows, heavy_channels
    double* training_weight  # for each fold
    double* scratch  # a Tally for each thread
    Py_ssize_t scratch_step

cdef struct Field:
    Py_ssize_t channel
    int first, second  # the axes of its monomial, or -1
    bint magnitude

cdef struct Lanes:  # the rows in a vector's lanes: `count` from `start`, in `index` unless it is NULL
    Py_ssize_t start
    const int32_t* index
    int count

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
    return <Py_ssize_t>(((<uint64_t>(i + 1) * GOLDEN) >> 32) * rows >> 32)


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


cdef Field* list_fields(Team* team, const Problem* p, Py_ssize_t* total) noexcept nogil:
    """Each term, then the magnitude of each channel that can cancel. `total` may be NULL."""
    cdef Field* fields = <Field*>allocate(team, (p.terms + p.channels) * sizeof(Field))
    cdef Py_ssize_t c, count = 0
    cdef int a, b
    if fields == NULL:
        return NULL
    for c in range(p.channels):
        fields[count], count = Field(c, -1, -1, False), count + 1
        for a in range(p.d if order_of(p, c) else 0):
            fields[count], count = Field(c, a, -1, False), count + 1
        for a in range(p.d if order_of(p, c) == 2 else 0):
            for b in range(a + 1):
                fields[count], count = Field(c, a, b, False), count + 1
    for c in range(p.channels):
        if p.cancels[c]:
            fields[count], count = Field(c, -1, -1, True), count + 1
    if total != NULL:
        total[0] = count
    return fields
