# What other files may use of heavy.pyx, which explains it.

from loocore.native.common.matrix cimport Lanes
from loocore.native.common.simd cimport at_most, keep, splat, vabs, vec
from loocore.native.gauss.finishers.tally cimport Tally
from loocore.native.gauss.problem cimport Problem

cdef void add_heavy_rows(const Problem* p, Tally t, Lanes rows) noexcept nogil


cdef inline vec light_part(const Problem* p, Py_ssize_t channel, vec value) noexcept nogil:
    return keep(at_most(vabs(value), splat(p.cap[channel])), value) if p.heavy_count else value


cdef inline double light_bound(const Problem* p, Py_ssize_t channel) noexcept nogil:
    return min(p.bound[channel], p.x.rows * p.cap[channel])
