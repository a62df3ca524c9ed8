# What other files may use of parts.pyx, which explains it.

from libc.math cimport INFINITY

from loocore.native.common.simd cimport bits, keep, less, load, splat, vabs, vec, vexp, vmin, where
from loocore.native.common.team cimport Team
from loocore.native.gauss.finishers.tally cimport Tally
from loocore.native.gauss.problem cimport Problem, first_term

cdef struct Copy:
    const Problem* p
    Problem whole  # its rows, with room for their records; each response that can cancel is there as its magnitude too
    const Py_ssize_t* order  # of those rows, or NULL for the given one
    Py_ssize_t* size_channel  # for each channel of `p`, the one of `whole` that holds its magnitude
    Py_ssize_t columns  # of a record

cdef enum:
    WIDEST_GAP = 600  # between the exponents of two sums; beyond it their ratio could overflow

cdef void copy_problem(Team* team, Copy* copy, const Problem* p, const Py_ssize_t* order) noexcept nogil
cdef void add_sums(
    const Copy* copy, double* total, Py_ssize_t n, const double* part, Py_ssize_t count, Py_ssize_t lanes
) noexcept nogil


cdef inline vec subtract_sums(
    const Copy* copy, Tally* t, const double* whole, Py_ssize_t n, const double* own, Py_ssize_t count
) noexcept nogil:
    """From a vector of records in a table of `n` rows, and one in a table of `count`. Returns the exponent."""
    cdef const Problem* p = copy.p
    cdef Py_ssize_t k, c, a, terms = copy.whole.terms
    cdef vec exponent = load(whole + terms * n), own_exponent = load(own + terms * count)
    cdef vec gap = own_exponent - exponent, slop = -1e-15 * (exponent + own_exponent)  # the gap's rounding
    cdef vec factor = vexp(vmin(gap, splat(WIDEST_GAP))), all_rows, own_rows, all_error, own_error, first, second
    cdef vec factor_error = vexp(vmin(gap + slop, splat(WIDEST_GAP))) * vmin(slop, splat(1.0))
    cdef bits clamped = less(splat(WIDEST_GAP), gap + slop)
    for k in range(p.terms):
        t.sums[k] = load(whole + k * n) - factor * load(own + k * count)
    for c in reversed(range(p.channels)):
        k = first_term(&copy.whole, copy.size_channel[c])
        all_rows, own_rows = vabs(load(whole + k * n)), vabs(load(own + k * count))
        all_error = all_rows * load(whole + (terms + 1) * n)
        own_error = own_rows * (factor * load(own + (terms + 1) * count) + factor_error)
        t.size[c], t.error[c] = all_rows - factor * own_rows, where(clamped, splat(INFINITY), all_error + own_error)
    if p.weight_order:
        for a in range(p.d):
            k = terms + 2 + 2 * a
            first = all_error * load(whole + k * n) + own_error * load(own + k * count)
            second = all_error * load(whole + (k + 1) * n) + own_error * load(own + (k + 1) * count)
            t.offset[a], t.reach[a] = splat(0.0), first / t.error[0]
            t.span[a] = keep(less(splat(0.0), first), second / first)
    return exponent
