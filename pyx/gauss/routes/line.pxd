# What other files may use of line.pyx, which explains it.

from loocore.native.common.team cimport Team
from loocore.native.gauss.job cimport Job
from loocore.native.gauss.problem cimport Problem
from loocore.native.gauss.routes.line_sources cimport Line

cdef bint lay_line(Line* line, const Problem* p, double low, double high, double most_boxes) noexcept nogil
cdef bint line_applies(const Job* job) noexcept nogil
cdef double line_cost(Team* team, Job* job) noexcept nogil
cdef bint line_finds_pair_total(const Job* job) noexcept nogil
cdef void run_line(Team* team, Job* job) noexcept nogil
cdef bint serve_both_by_line(Team* team, Problem* p, double* held_out) noexcept nogil
