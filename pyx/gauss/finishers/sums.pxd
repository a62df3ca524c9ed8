# What other files may use of sums.pyx, which explains it.

from loocore.native.common.matrix cimport Lanes, put
from loocore.native.common.simd cimport at_most, bits, equal, keep, less, splat, vec
from loocore.native.gauss.finishers.tally cimport Tally, size_of
from loocore.native.gauss.problem cimport TOLERANCE, Problem, first_term, order_of, product_term

cdef bits put_bounded_sums(const Problem* p, const Tally* t, Lanes rows, vec exponent, bint scaled) noexcept nogil


cdef inline bits put_sums(const Problem* p, const Tally* t, Lanes rows, vec factor) noexcept nogil:
    cdef bits alive = less(splat(0.0), factor), ok = equal(factor, factor)
    cdef Py_ssize_t c, a, b, k, d = p.d
    cdef vec value
    cdef vec* sums
    for c in range(p.channels):
        sums, ok = t.sums + first_term(p, c), ok & at_most(t.error[c], TOLERANCE * size_of(p, t, c))
        if order_of(p, c) == 2:
            for a in range(d):
                for b in range(a + 1):
                    k = product_term(d, a, b)
                    value = t.offset[a] * (sums[1 + b] + t.offset[b] * sums[0]) + t.offset[b] * sums[1 + a]
                    sums[k] = sums[k] + value
        if order_of(p, c):
            for a in range(d):
                sums[1 + a] = sums[1 + a] + t.offset[a] * sums[0]
        for k in range(first_term(p, c), first_term(p, c + 1)):
            put(p.out + k * p.targets.rows, rows, keep(alive, t.sums[k] * factor * (1 / p.unit[c])))
    return ok


cdef inline Py_ssize_t bound_columns(const Problem* p) noexcept nogil:
    return 2 + 2 * p.d if p.weight_order else 2
