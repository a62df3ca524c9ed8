# What other files may use of expansions.pyx, which explains it.

from loocore.native.common.team cimport Team
from loocore.native.gauss.job cimport Job

cdef bint expansions_apply(const Job* job) noexcept nogil
cdef double expansions_cost(Team* team, Job* job) noexcept nogil
cdef void run_expansions(Team* team, Job* job) noexcept nogil
