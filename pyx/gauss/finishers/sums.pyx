# The sums themselves as outputs: for intervals, and for subtracting a fold.

from loocore.native.common.matrix cimport Lanes, put
from loocore.native.common.simd cimport at_most, bits, equal, keep, less, splat, vabs, vec, vlog, vmax
from loocore.native.gauss.finishers.tally cimport Tally, size_of
from loocore.native.gauss.problem cimport TOLERANCE, Problem, product_term


cdef bits put_bounded_sums(const Problem* p, const Tally* t, Lanes rows, vec exponent, bint scaled) noexcept nogil:
    """Terms, their exponent, the worst relative error, and for each axis the reach and reach * span."""
    cdef Py_ssize_t c, a, n = p.targets.rows
    cdef double* out = p.out + p.terms * n
    cdef vec worst = splat(0.0), offset, error
    cdef bits some = less(splat(0.0), t.sums[0]), ok = equal(worst, worst)
    put_sums(p, t, rows, splat(1.0))
    for c in range(p.channels):
        # A kernel's relative rounding grows with its exponent, which the subtraction does not cancel.
        error = t.error[c] / size_of(p, t, c) + 3e-16 * vabs(vlog(size_of(p, t, c) * (p.x.rows / p.bound[c])))
        worst = vmax(worst, keep(less(splat(0.0), t.error[c]), error))
    put(out, rows, exponent)
    put(out + n, rows, worst + 3e-16)
    if p.weight_order:
        for a in range(p.d):
            offset = vabs(t.offset[a]) if scaled else splat(0.0)  # a grid's errors are already about the target
            put(out + (2 + 2 * a) * n, rows, keep(some, t.reach[a] + offset))
            put(out + (3 + 2 * a) * n, rows, keep(some, t.reach[a] * (t.span[a] + 2.0 * offset) + offset * offset))
            ok = ok & (~some | at_most(1e9 * t.error[0] * t.reach[a] * t.span[a], t.sums[product_term(p.d, a, a)]))
    return ok & at_most(worst, splat(TOLERANCE / (16 if p.d == 1 else 2)))  # leaving room for the subtraction
