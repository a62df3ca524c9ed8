# Slopes and standard errors of a kernel regression, from the sums. A row that is in doubt gets NaN.
#
# A fit gives source j the share w_j k_j tilt_j / total, where tilt_j = 1 + lever . (delta_j - centre), and a
# local mean has no lever. A standard error takes two problems. SHARES finds each target's total, centre and
# lever. ERRORS then sums the squared tilts under the squared kernel, with the weights (w_j e_j)^2.

from libc.math cimport M_SQRT1_2, NAN, log

from loocore.native.common.matrix cimport Lanes, Matrix, by_columns, fetch, put
from loocore.native.common.simd cimport (
    at_most, bits, equal, keep, less, splat, vabs, vec, vexp, vlog, vmin, vsqrt, where,
)
from loocore.native.gauss.finishers.lines cimport solve_factored
from loocore.native.gauss.finishers.tally cimport Tally, size_of
from loocore.native.gauss.problem cimport (
    GRADIENTS, SHARES, SLOPES, TOLERANCE, UNDERFLOW, Problem, first_term, product_term,
)

cdef extern from *:
    const double MOST_DOUBT "2e-8"  # relative, in a slope or a lever
    const double MOST_VARIANCE_DOUBT "3e-7"
    const double LEAST_EXPONENT "-1e8"  # below it, the two problems' exponents cancel too badly

cdef struct Spread:  # of the sources about a target
    vec* factor  # L D L' of their covariance: L below the diagonal, and 1 / D on it
    vec* mean
    vec* work
    vec doubt  # the relative error of what is solved for


cdef inline vec unseen_moment(const Problem* p, const Tally* t, Py_ssize_t axis) noexcept nogil:
    """What sources that the line left out could add to a second moment. `reach` knows nothing of them."""
    cdef double span = min((p.high[axis] - p.low[axis]) * p.scale[axis], 15.0)
    return vmin(t.error[0], splat(1e-29 * p.bound[0])) * (span * span)


cdef inline bits factor_spread(const Problem* p, const Tally* t, Spread* s, Py_ssize_t d) noexcept nogil:
    cdef vec value, error, inverse = splat(1.0) / t.sums[0]
    cdef bits ok = less(splat(0.0), t.sums[0])
    cdef Py_ssize_t a, b, k
    s.factor, s.mean, s.work, s.doubt = t.solver, t.solver + d * d, t.solver + d * (d + 1), t.error[0] * inverse
    for a in range(d):
        s.mean[a] = t.sums[1 + a] * inverse
        for b in range(a + 1):
            value = t.sums[product_term(d, a, b)] * inverse - s.mean[a] * s.mean[b]
            for k in range(b):
                value = value - s.work[k] * s.factor[b * d + k]
            if b < a:
                s.work[b], s.factor[a * d + b] = value, value * s.factor[b * d + b]
        if p.high[a] == p.low[a]:  # a constant column has no slope
            s.factor[a * d + a] = splat(0.0)
        else:
            s.factor[a * d + a], ok = splat(1.0) / value, ok & less(splat(1e-100), value)
    for a in range(d):
        for b in range(d):
            s.work[b] = splat(0.0)
        s.work[a] = splat(1.0)
        solve_factored(s.factor, d, s.work)
        error = t.error[0] * (t.reach[a] + vabs(s.mean[a])) * (t.span[a] + vabs(s.mean[a])) + unseen_moment(p, t, a)
        s.doubt = s.doubt + s.work[a] * error * inverse
    return ok & less(s.doubt, splat(MOST_DOUBT))


cdef inline bits has_responses(const Problem* p, const Tally* t) noexcept nogil:
    cdef bits ok = less(splat(0.0), t.sums[0])
    cdef Py_ssize_t c
    for c in range(1, p.channels):
        ok = ok & at_most(t.error[c], TOLERANCE * size_of(p, t, c) + UNDERFLOW * t.sums[0])
    return ok


cdef inline void put_slope(const Problem* p, Py_ssize_t c, Py_ssize_t axis, Lanes rows, vec slope) noexcept nogil:
    put(p.out + ((c - 1) * p.d + axis) * p.targets.rows, rows, slope * p.scale[axis] * (1 / p.unit[c]))


cdef inline bits put_gradients(const Problem* p, const Tally* t, Lanes rows, vec exponent, Py_ssize_t d) noexcept nogil:
    """Of a local mean. That needs no solving, so the tree's values are always good."""
    cdef vec level, slope, mean, odds, inverse = splat(1.0) / t.sums[0], share = splat(1.0), rest = splat(0.0)
    cdef const vec* sums
    cdef Py_ssize_t a, c
    if p.stabilizer:  # it takes the `rest` of the weight
        odds = vexp(vmin(vlog(t.sums[0]) + exponent - (log(p.total_weight) + log(p.stabilizer)), splat(700.0)))
        rest = splat(1.0) / (odds + 1.0)
        share = odds * rest
    for c in range(1, p.channels):
        sums = t.sums + first_term(p, c)
        level = sums[0] * inverse
        for a in range(d):
            mean = t.sums[1 + a] * inverse
            slope = sums[1 + a] * inverse - mean * level + rest * level * (mean + t.offset[a])
            put_slope(p, c, a, rows, share * slope)
    return has_responses(p, t)


cdef inline bits put_slopes(const Problem* p, const Tally* t, Lanes rows, bits ok, Py_ssize_t d) noexcept nogil:
    cdef Spread s
    cdef vec inverse = splat(1.0) / t.sums[0]
    cdef const vec* sums
    cdef Py_ssize_t a, c
    ok = ok & factor_spread(p, t, &s, d)
    for c in range(1, p.channels):
        ok = ok & at_most(t.error[c] * s.doubt, MOST_DOUBT * (size_of(p, t, c) * inverse + UNDERFLOW) * t.error[0])
    ok = ok & has_responses(p, t)
    for c in range(1, p.channels):
        sums = t.sums + first_term(p, c)
        for a in range(d):
            s.work[a] = (sums[1 + a] - s.mean[a] * sums[0]) * inverse
        solve_factored(s.factor, d, s.work)
        for a in range(d):
            put_slope(p, c, a, rows, where(ok, s.work[a], splat(NAN)))
    return ok


cdef inline bits put_shares(
    const Problem* p, const Tally* t, Lanes rows, vec exponent, bits ok, Py_ssize_t d
) noexcept nogil:
    """The log total; and for lines the doubt, then each axis's centre and lever."""
    cdef Py_ssize_t a, n = p.targets.rows
    cdef Spread s
    ok = ok & less(splat(LEAST_EXPONENT), exponent)
    if p.weight_order:
        ok = ok & factor_spread(p, t, &s, d)
        for a in range(d):
            s.work[a] = -t.offset[a] - s.mean[a]
            put(p.out + (2 + 2 * a) * n, rows, -s.work[a])
        solve_factored(s.factor, d, s.work)
        put(p.out + n, rows, s.doubt)
        for a in range(d):
            put(p.out + (3 + 2 * a) * n, rows, s.work[a])
    put(p.out, rows, where(ok, vlog(t.sums[0]) + exponent, splat(NAN)))
    return ok


cdef inline bits put_errors(
    const Problem* p, const Tally* t, Lanes rows, vec exponent, bits ok, Py_ssize_t d
) noexcept nogil:
    """This problem's bandwidths are those of the shares over sqrt(2)."""
    cdef Matrix shares = by_columns(p.shares, p.targets.rows, 2 + 2 * d, p.targets.rows)
    cdef vec log_total = fetch(&shares, 0, rows), variance = t.sums[0]
    cdef vec centre, base = splat(1.0), inverse, size, reach, span, rounding, unseen, error
    cdef vec* lever = t.solver
    cdef Py_ssize_t a, b
    if p.weight_order:
        inverse = splat(1.0) / t.sums[0]
        size = reach = span = rounding = unseen = splat(0.0)
        for a in range(d):
            centre, lever[a] = fetch(&shares, 2 + 2 * a, rows), fetch(&shares, 3 + 2 * a, rows)
            base = base + lever[a] * (t.offset[a] * M_SQRT1_2 - centre)  # the tilt at the reference point
            rounding = rounding + 1e-15 * vabs(lever[a] * centre)
            lever[a] = lever[a] * M_SQRT1_2
            size = size + vabs(lever[a]) * vsqrt(vabs(t.sums[product_term(d, a, a)]) * inverse)
            reach, span = reach + vabs(lever[a]) * t.reach[a], span + vabs(lever[a]) * t.span[a]
            unseen = unseen + lever[a] * lever[a] * unseen_moment(p, t, a)
        variance = base * base * t.sums[0]
        for a in range(d):
            variance = variance + lever[a] * (2.0 * base * t.sums[1 + a] + lever[a] * t.sums[product_term(d, a, a)])
            for b in range(a):
                variance = variance + 2.0 * lever[a] * lever[b] * t.sums[product_term(d, a, b)]
        rounding = rounding + fetch(&shares, 1, rows) * (1.0 + vabs(base) + size)  # in each tilt
        error = t.error[0] * (vabs(base) + reach) * (vabs(base) + span) + unseen
        error = error + 2.0 * rounding * t.sums[0] * vsqrt(vabs(variance) * inverse)
        ok = ok & less(error, MOST_VARIANCE_DOUBT * variance)
    cdef vec log_error = 0.5 * (vlog(variance) + exponent) - log_total + p.log_factor
    ok = ok & less(splat(LEAST_EXPONENT), exponent) & less(log_error, splat(700.0))
    put(p.out, rows, where(ok, vexp(log_error), splat(NAN)))
    return ok | ~equal(log_total, log_total)


cdef inline bits put_in(
    const Problem* p, const Tally* t, Lanes rows, vec exponent, bits ok, Py_ssize_t d
) noexcept nogil:
    if p.output == GRADIENTS:
        return ok & put_gradients(p, t, rows, exponent, d)
    if p.output == SLOPES:
        return put_slopes(p, t, rows, ok, d)
    if p.output == SHARES:
        return put_shares(p, t, rows, exponent, ok, d)
    return put_errors(p, t, rows, exponent, ok, d)


cdef bits put_variation(const Problem* p, const Tally* t, Lanes rows, vec exponent, bint scaled) noexcept nogil:
    """Sums about a pivot are as good as sums get, so their rows are done, even those with NaN."""
    cdef bits summed = at_most(t.error[0], TOLERANCE * t.sums[0]) & less(splat(1e-180), t.sums[0]), ok
    ok = put_in(p, t, rows, exponent, summed, 1) if p.d == 1 else put_in(p, t, rows, exponent, summed, p.d)
    return ok | (summed & has_responses(p, t)) if scaled else ok
