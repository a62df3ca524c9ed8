# What other files may use of plan.pyx, which explains it.

from libc.stdint cimport int8_t, uint8_t

from loocore.native.common.team cimport Team
from loocore.native.gauss.problem cimport Problem

cdef enum:
    ROUTE_COUNT = 14

cdef struct Step:  # what became of one route's turn
    int route
    bint applies, ran
    double cost, direct_cost
    Py_ssize_t offered, left

cdef struct Log:
    Step[2 * ROUTE_COUNT] steps
    int count
    int8_t* route_of_row  # the last that each target was offered to

cdef void solve(Team* team, Problem* p, uint8_t* wanted, Log* log) noexcept nogil
