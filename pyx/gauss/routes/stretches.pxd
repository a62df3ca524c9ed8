# What other files may use of stretches.pyx, which explains it.

from loocore.native.common.team cimport Team
from loocore.native.gauss.job cimport Job

cdef enum:
    STRETCH_STEP = 64  # targets; they count as dense if they lie within DENSE_WIDTH
    DENSE_WIDTH = 12  # bandwidths
    WIDEST_STRETCH = 512  # bandwidths, so that a stretch's tables stay in cache
    LONG_STRETCH = 1 << 17  # points, above which the whole team works on one stretch

cdef void run_stretches(Team* team, Job* job) noexcept nogil
cdef bint stretches_apply(const Job* job) noexcept nogil
cdef double stretches_cost(Team* team, Job* job) noexcept nogil
