# Local linear predictions from the sums, by the normal equations.

from loocore.native.common.matrix cimport Lanes, fetch
from loocore.native.common.simd cimport at_most, bits, equal, keep, less, splat, vabs, vec, vmax
from loocore.native.gauss.finishers.tally cimport Tally, put_prediction, size_of
from loocore.native.gauss.problem cimport TOLERANCE, UNDERFLOW, Problem, first_term, product_term


cdef vec rotation_error(const Problem* p, const Tally* t, Lanes rows) noexcept nogil:
    """The relative error in the sums that rounding the coordinates amounts to."""
    cdef vec rounding, error = splat(0.0)
    cdef Py_ssize_t a
    for a in range(p.d):
        rounding = 2e-16 * (vabs(fetch(&p.targets, a, rows)) * p.scale[a] + vabs(t.offset[a]) + t.span[a])
        error = error + rounding * (splat(1.0) / t.reach[a] + vabs(t.offset[a]) + 4.0)
    return error


cdef inline bits fit_lines(const Problem* p, const Tally* t, Lanes rows, Py_ssize_t d) noexcept nogil:
    """Local linear predictions from the normal equations, and whether their errors stay small."""
    cdef vec* factor = t.solver
    cdef vec* mean = factor + d * d
    cdef vec* lever = mean + d
    cdef vec* slope = lever + d
    cdef vec blur = rotation_error(p, t, rows) if p.rotated else splat(0.0)
    cdef vec inverse = splat(1.0) / t.sums[0], noise = t.error[0] * inverse + blur
    cdef vec gain = splat(1.0), steepest = splat(0.0), value, level, swing, error, beyond
    cdef bits flat, ok = less(splat(0.0), t.sums[0])
    cdef const vec* sums
    cdef Py_ssize_t a, b, k, c
    for a in range(d):
        mean[a] = t.sums[1 + a] * inverse
        lever[a] = -t.offset[a] - mean[a]
        for b in range(a + 1):
            value = t.sums[product_term(d, a, b)] * inverse - mean[a] * mean[b]
            for k in range(b):
                value = value - slope[k] * factor[b * d + k]
            if b < a:
                slope[b], factor[a * d + b] = value, value * factor[b * d + b]
        # Where the neighbours and the target all tie, the slope does not matter.
        flat = equal(t.reach[a], splat(0.0)) & equal(lever[a], splat(0.0))
        ok = ok & (flat | less(1e3 * noise * t.reach[a] * t.span[a] + 1e-270, value))
        factor[a * d + a] = keep(~flat, splat(1.0) / value)
    solve_factored(factor, d, lever)
    for a in range(d):
        gain, steepest = gain + vabs(lever[a]) * t.reach[a], steepest + vabs(lever[a])
    for c in range(1, p.channels):
        sums = t.sums + first_term(p, c)
        value = level = sums[0] * inverse
        for a in range(d):
            slope[a] = sums[1 + a] * inverse - mean[a] * level
            value = value + lever[a] * slope[a]
        solve_factored(factor, d, slope)
        swing = vabs(level)
        for a in range(d):
            swing = swing + vabs(slope[a]) * t.span[a]
        error = gain * (t.error[c] + blur * size_of(p, t, c) + noise * t.sums[0] * swing)
        # The responses can lie much further out than the weights, as when all the near ones are 0.
        beyond = splat(0.0)
        for a in range(d):
            beyond = beyond + vabs(lever[a]) * vmax(vabs(sums[1 + a]) - t.reach[a] * size_of(p, t, c), splat(0.0))
        error = error + t.error[c] * (beyond / vmax(size_of(p, t, c), splat(1e-300)))
        error = error + vmax(steepest * p.bound[c], splat(1.0)) * 1e-298  # kernels that underflowed
        level = vmax(size_of(p, t, c), vabs(value) * t.sums[0])
        ok = ok & at_most(error, 2 * TOLERANCE * level + UNDERFLOW * t.sums[0])
        put_prediction(p, c, rows, value)
    return ok


cdef bits fit_any_lines(const Problem* p, const Tally* t, Lanes rows) noexcept nogil:
    return fit_lines(p, t, rows, 1) if p.d == 1 else fit_lines(p, t, rows, p.d)
