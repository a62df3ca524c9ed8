# What other files may use of lines.pyx, which explains it.

from loocore.native.common.matrix cimport Lanes
from loocore.native.common.simd cimport bits, splat, vabs, vec, vmin
from loocore.native.gauss.finishers.tally cimport Tally
from loocore.native.gauss.problem cimport Problem, product_term

cdef bits fit_any_lines(const Problem* p, const Tally* t, Lanes rows) noexcept nogil


cdef inline vec slope_share(const Problem* p, const Tally* t) noexcept nogil:
    """How much further than for a mean the sums must be taken for a line: the narrowest spread."""
    cdef vec share = splat(1e-3)
    cdef Py_ssize_t a
    for a in range(p.d):
        share = vmin(1e-4 * t.sums[product_term(p.d, a, a)] / (t.sums[0] * (1.0 + vabs(t.offset[a]))), share)
    return share


cdef inline void solve_factored(const vec* factor, Py_ssize_t d, vec* v) noexcept nogil:
    """Solve L D L' x = v in place. `factor` holds L below its diagonal and 1 / D on it."""
    cdef Py_ssize_t a, b
    for a in range(d):
        for b in range(a):
            v[a] = v[a] - factor[a * d + b] * v[b]
    for a in reversed(range(d)):
        v[a] = v[a] * factor[a * d + a]
        for b in range(a + 1, d):
            v[a] = v[a] - factor[b * d + a] * v[b]
