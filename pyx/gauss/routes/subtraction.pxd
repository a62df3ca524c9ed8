# What other files may use of subtraction.pyx, which explains it.

from loocore.native.common.team cimport Team
from loocore.native.gauss.job cimport Job

cdef bint subtraction_applies(const Job* job) noexcept nogil
cdef double subtraction_cost(Team* team, Job* job) noexcept nogil
cdef void run_subtraction(Team* team, Job* outer) noexcept nogil
