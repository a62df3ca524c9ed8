# A Gaussian-sum problem: at each target, sum channel * kernel over the sources that it may see.
#
# Channel 0 is the weight; channel 1 + k is weight * response k. A channel may also be summed against the
# monomials of delta = (source - reference) / bandwidth: 1, then delta_a, then delta_a delta_b for b <= a.
# Each such sum is a "term". README.md in this folder follows a row through the engine.

from libc.stdint cimport int32_t, uint64_t, uint8_t

from loocore.native.common.matrix cimport Lanes, Matrix, fetch
from loocore.native.common.simd cimport splat, vec
from loocore.native.common.team cimport Team, allocate
from loocore.native.gauss.exclusion cimport Exclusion

cdef extern from *:
    const double TOLERANCE "3e-11"  # for a route's bound on its own relative error; 1e-10 is promised
    const double UNDERFLOW "1e-201"  # of the largest response: what any prediction may be off by
    const uint64_t GOLDEN "0x9E3779B97F4A7C15ULL"  # 2^64 over the golden ratio, for hashing
    const double LARGEST_CELL "17592186044416.0"  # 2^44: past it, x / spacing is too coarse to number cells

cdef enum Output:
    LOG_DENSITY
    PREDICTION
    SUMS  # every term about the target
    BOUNDED_SUMS  # the same, scaled against underflow, and bounds on their errors
    ROUGH_TOTAL  # channel 0 with the row itself, accurate only beside the average row
    GRADIENTS  # this and those below are for finishers/variation.pyx
    SLOPES
    SHARES
    ERRORS

cdef enum:
    SCAN_BLOCK = 65536  # rows in a task of a plain pass
    TILE = 256  # rows that a loop keeps on the stack
    MOST_HEAVY = 24

cdef struct Domain:  # of a single column; what it lacks is infinite
    double low, high  # the kernel is reflected at these
    double period
    uint8_t* lacks_images  # for each target: set by the caller, and cleared where the line has added the images

cdef struct Problem:
    Matrix x, y, weights, targets
    Exclusion exclusion
    const double* given_bandwidth
    Output output
    int weight_order, response_order  # the highest monomials wanted
    double stabilizer
    bint rough  # stabilized predictions may be accurate only beside the largest response
    bint rotated  # x and the targets were computed, and so rounded: a row where that matters gets NaN
    double* out  # column-major
    double* residuals  # or NULL
    double* pair_total  # NULL, or gets the weighted sum over all pairs of a kernel sqrt(2) times as wide
    double* shares  # for ERRORS: the output of SHARES
    double log_factor  # for ERRORS: of every output
    const Domain* domain  # or NULL. Only the line heeds it, and `pair_total` is left alone if that cannot find it
    const uint8_t* settings  # NULL, or a plan.Setting for each route

    # Filled in by `survey`.
    Py_ssize_t d, channels, terms, weight_terms, response_terms
    double* bandwidth  # narrower than given only where the kernel is flat either way
    double* scale  # 1 / bandwidth
    double* low  # of each column of x
    double* high
    double* unit  # for each channel, the power of two that brings its response into [-1, 1]
    double* bound  # for each channel, a bound on the sum of its magnitudes
    bint* cancels  # for each channel, whether its terms can cancel
    double total_weight, least_weight, largest_weight, log_peak
    uint64_t fingerprint  # of x, y and the weights
    double* cap  # for each channel: grids leave out values above it, which are listed next
    int heavy_count
    int32_t[MOST_HEAVY] heavy_rows, heavy_channels
    double* scratch  # a Tally for each thread
    Py_ssize_t scratch_step

cdef struct Field:  # a term, or the sum of a channel's magnitudes
    Py_ssize_t channel
    int first, second  # the axes of its monomial, or -1
    bint magnitude


cdef inline bint fits_lines(const Problem* p) noexcept nogil:
    return p.output == PREDICTION and p.weight_order > 0


cdef inline bint finds_variation(const Problem* p) noexcept nogil:
    return p.output >= GRADIENTS


cdef inline Py_ssize_t scattered_row(Py_ssize_t i, Py_ssize_t rows) noexcept nogil:
    """The i-th row of a sample that is spread evenly but falls in step with no period."""
    return <Py_ssize_t>(((<uint64_t>(i + 1) * GOLDEN) >> 32) * rows >> 32)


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


cdef inline Field* list_fields(Team* team, const Problem* p, Py_ssize_t* count) noexcept nogil:
    """Each term, then the magnitude of each channel that can cancel."""
    cdef Field* fields = <Field*>allocate(team, (p.terms + p.channels) * sizeof(Field))
    cdef Field* terms
    cdef Py_ssize_t c
    cdef int a, b
    count[0] = p.terms
    if fields == NULL:
        return NULL
    for c in range(p.channels):
        terms = fields + first_term(p, c)
        terms[0] = Field(c, -1, -1, False)
        for a in range(p.d):
            if order_of(p, c) >= 1:
                terms[1 + a] = Field(c, a, -1, False)
            if order_of(p, c) == 2:
                for b in range(a + 1):
                    terms[product_term(p.d, a, b)] = Field(c, a, b, False)
        if p.cancels[c]:
            fields[count[0]] = Field(c, -1, -1, True)
            count[0] += 1
    return fields
