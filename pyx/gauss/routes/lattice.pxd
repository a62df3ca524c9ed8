# What other files may use of lattice.pyx, which explains it.

from loocore.native.common.team cimport Team
from loocore.native.gauss.job cimport Job

cdef bint lattice_applies(const Job* job) noexcept nogil
cdef double lattice_cost(Team* team, Job* job) noexcept nogil
cdef void run_lattice(Team* team, Job* job) noexcept nogil
