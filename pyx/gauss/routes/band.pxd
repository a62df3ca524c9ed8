# What other files may use of band.pyx, which explains it.

from loocore.native.common.team cimport Team
from loocore.native.gauss.job cimport Job

cdef bint band_applies(const Job* job) noexcept nogil
cdef double band_cost(Team* team, Job* job) noexcept nogil
cdef void run_band(Team* team, Job* job) noexcept nogil
