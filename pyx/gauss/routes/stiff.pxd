# What other files may use of stiff.pyx, which explains it.

from loocore.native.common.team cimport Team
from loocore.native.gauss.job cimport Job

cdef bint stiff_applies(const Job* job) noexcept nogil
cdef void run_stiff(Team* team, Job* job) noexcept nogil
