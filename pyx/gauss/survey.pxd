# What other files may use of survey.pyx, which explains it.

from libc.stdint cimport uint64_t

from loocore.native.common.matrix cimport Matrix
from loocore.native.common.team cimport Team
from loocore.native.gauss.problem cimport Problem

cdef uint64_t find_range(Team* team, Matrix values, double* low, double* high) noexcept nogil
cdef void survey(Team* team, Problem* p) noexcept nogil
