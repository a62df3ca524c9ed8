# What other files may use of gaps.pyx, which explains it.

from loocore.native.common.team cimport Team
from loocore.native.gauss.job cimport Job

cdef bint gap_applies(const Job* job) noexcept nogil
cdef double window_cost(Team* team, Job* job) noexcept nogil
cdef void run_window(Team* team, Job* outer) noexcept nogil
cdef double halving_cost(Team* team, Job* job) noexcept nogil
cdef void run_halving(Team* team, Job* outer) noexcept nogil
