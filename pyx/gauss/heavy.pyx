# The few rows whose response or weight dwarfs the rest. Grids leave them out, and targets add them directly;
# otherwise a grid's absolute error would spoil every row near one.

from loocore.native.common.matrix cimport Lanes, entry, fetch, lanes_from
from loocore.native.common.simd cimport clamp, keep, splat, vabs, vec
from loocore.native.gauss.exclusion cimport is_hidden, owner_of, target_owners
from loocore.native.gauss.finishers.tally cimport Tally
from loocore.native.gauss.kernel cimport kernel_of
from loocore.native.gauss.problem cimport Problem, channel_at, first_term, order_of, product_term


cdef void add_heavy_rows(const Problem* p, Tally t, Lanes rows) noexcept nogil:
    cdef vec* deltas = t.spare
    cdef vec* sums
    cdef vec square, term, owners = target_owners(&p.exclusion, rows)
    cdef Py_ssize_t row, c, a, b
    cdef int k
    for k in range(p.heavy_count):
        row, c, square = p.heavy_rows[k], p.heavy_channels[k], splat(0.0)
        for a in range(p.d):
            deltas[a] = clamp((entry(&p.x, row, a)[0] - fetch(&p.targets, a, rows)) * p.scale[a], -100, 100)
            square = square + deltas[a] * deltas[a]
            deltas[a] = deltas[a] - t.offset[a] if p.weight_order else deltas[a]
        term = kernel_of(square) * channel_at(p, c, lanes_from(row, NULL, row + 1))
        term = keep(~is_hidden(&p.exclusion, owners, splat(owner_of(&p.exclusion, row))), term)
        sums = t.sums + first_term(p, c)
        sums[0], t.size[c], t.error[c] = sums[0] + term, t.size[c] + vabs(term), t.error[c] + 1e-14 * vabs(term)
        if order_of(p, c):
            for a in range(p.d):
                sums[1 + a] = sums[1 + a] + term * deltas[a]
                if order_of(p, c) == 2:
                    for b in range(a + 1):
                        sums[product_term(p.d, a, b)] = sums[product_term(p.d, a, b)] + term * deltas[a] * deltas[b]
