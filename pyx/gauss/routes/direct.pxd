# What other files may use of direct.pyx, which explains it.

from loocore.native.common.team cimport Team
from loocore.native.gauss.job cimport Job

cdef bint tree_applies(const Job* job) noexcept nogil
cdef void run_tree(Team* team, Job* job) noexcept nogil
cdef bint responses_apply(const Job* job) noexcept nogil
cdef void run_responses(Team* team, Job* job) noexcept nogil
