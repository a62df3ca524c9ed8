# What other files may use of patches.pyx, which explains it.

from loocore.native.common.team cimport Team
from loocore.native.gauss.problem cimport Field
from loocore.native.gauss.tree cimport Query

cdef enum:
    SERIES = 24  # terms of exp(u s) for |u| <= 1 and |s| <= 2: the rest is below 2e-16 of it
    MOST_PATCHES = 4096

cdef struct Patch:  # sources within four bandwidths of each other along each axis
    Py_ssize_t start, stop
    double[2] low, high, slope  # `slope` is the centre's distance from the pivot, in bandwidths
    int lines  # of coefficients: one for each power along the second axis
    double* series  # [term][line][power]
    double* sizes  # the magnitude in each channel, or 0 if it was passed over; then weight * |delta| by axis

cdef struct Crowd:  # targets within two bandwidths of each other along each axis, all of one fold
    Query* q
    const Field* fields
    double[2] centre, radius, widest  # the last is the greatest half-width of a patch
    double limit
    double rounding  # of the kernels, from axes whose excesses cancel
    double* negligible  # for each channel, a magnitude that cannot matter to any target
    Patch* patches
    Py_ssize_t count

cdef bint expand_sources(Team* team, Crowd* crowd) noexcept nogil
