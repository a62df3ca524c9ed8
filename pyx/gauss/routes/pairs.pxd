# What other files may use of pairs.pyx, which explains it.

from loocore.native.common.team cimport Team
from loocore.native.gauss.job cimport Job

cdef void run_pairs(Team* team, Job* job) noexcept nogil
cdef bint pairs_apply(const Job* job) noexcept nogil
cdef double pairs_cost(Team* team, Job* job) noexcept nogil
cdef bint near_pairs_apply(const Job* job) noexcept nogil
cdef double near_pairs_cost(Team* team, Job* job) noexcept nogil
cdef double estimate_near_pairs(const Job* job) noexcept nogil
