# What a route hands to a finisher: the sums for a vector of targets, and how far to trust them.

from libc.stdint cimport int32_t

from loocore.native.common.matrix cimport Lanes, entry, fetch, put
from loocore.native.common.simd cimport LANES, keep, less, splat, vabs, vec, vmax
from loocore.native.common.team cimport prefetch
from loocore.native.gauss.problem cimport Field, Problem, first_term, product_term

cdef struct Tally:
    vec* sums  # each term, divided by exp(exponent)
    vec* error  # for each channel, a bound on the error of its plain sum
    vec* size  # for each channel, a lower bound on the sum of its magnitudes
    # For each axis, when there are monomials. First moments are uncertain by error * reach, and second
    # moments by error * reach * span.
    vec* offset  # (reference - target) / bandwidth
    vec* reach
    vec* span
    vec* solver  # room for `fit_lines`
    vec* spare  # 20 vectors an axis, for the route


cdef inline Py_ssize_t tally_size(const Problem* p) noexcept nogil:
    """In doubles, and whole cache lines."""
    cdef Py_ssize_t solver = p.d * (p.d + 3) if p.weight_order else 0
    return 8 * (p.terms + 2 * p.channels + 23 * p.d + solver)


cdef inline Tally tally_of(const Problem* p, int thread) noexcept nogil:
    cdef Tally t
    t.sums = <vec*>(p.scratch + thread * p.scratch_step)
    t.error = t.sums + p.terms
    t.size = t.error + p.channels
    t.offset = t.size + p.channels
    t.reach, t.span, t.spare, t.solver = t.offset + p.d, t.offset + 2 * p.d, t.offset + 3 * p.d, t.offset + 23 * p.d
    return t


cdef inline void clear_sums(const Problem* p, Tally* t) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(p.terms + 2 * p.channels):  # with errors and sizes
        t.sums[k] = splat(0.0)
    for k in range(p.d):
        t.reach[k] = splat(0.0)


cdef inline void assume_reach(const Problem* p, Tally* t, bint within_data) noexcept nogil:
    """For routes whose errors come from all sources within a few bandwidths, whatever their kernel weight."""
    cdef Py_ssize_t a
    if p.weight_order:
        for a in range(p.d):
            t.reach[a] = t.span[a] = splat(min(4.0, (p.high[a] - p.low[a]) * p.scale[a]) if within_data else 4.0)
            t.offset[a] = splat(0.0)


cdef inline void measure_reach(const Problem* p, Tally* t, Py_ssize_t axis) noexcept nogil:
    """For routes whose errors are relative to each term, given the sum of weight * |delta| in `reach`."""
    t.span[axis] = keep(less(splat(0.0), t.reach[axis]), t.sums[product_term(p.d, axis, axis)] / t.reach[axis])
    t.reach[axis] = t.reach[axis] / t.sums[0]


cdef inline vec own_term(const Tally* t, Field field, vec value) noexcept nogil:
    """What a target adds to a term of its own sums, given its value in the channel."""
    value = -value * t.offset[field.first] if field.first >= 0 else value
    return -value * t.offset[field.second] if field.second >= 0 else value


cdef inline vec size_of(const Problem* p, const Tally* t, Py_ssize_t channel) noexcept nogil:
    return vmax(t.size[channel], vabs(t.sums[first_term(p, channel)]))


cdef inline void put_prediction(const Problem* p, Py_ssize_t channel, Lanes rows, vec value) noexcept nogil:
    cdef Py_ssize_t column = (channel - 1) * p.targets.rows
    if p.unit[channel] != 1:
        value = value * (1 / p.unit[channel])
    put(p.out + column, rows, value)
    if p.residuals != NULL:
        put(p.residuals + column, rows, fetch(&p.y, channel - 1, rows) - value)


cdef inline void prefetch_outputs(const Problem* p, const int32_t* rows) noexcept nogil:
    """Sorted points lie scattered in the caller's arrays."""
    cdef int i
    for i in range(LANES):
        prefetch(p.out + rows[i])
        if p.residuals != NULL:
            prefetch(p.residuals + rows[i])
            prefetch(entry(&p.y, rows[i], 0))
