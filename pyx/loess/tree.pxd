# What other files may use of tree.pyx, which explains it.

from loocore.native.loess.problem cimport CHANNELS, LEAF, MAX_DEPTH, POINTS, Sample

cdef struct Points:  # that stand for some rows. Each lies at base + offset, which keeps the digits of its distances.
    double* bases
    double* offsets
    (double*)[CHANNELS] values
    (double*)[2] sizes  # of the first two values, for their errors
    Py_ssize_t count, room  # `count` goes on past `room`

cdef struct Edges:  # of a window
    double low, high

cdef Sample as_sample(source)
cdef Points points_in(double* memory, Py_ssize_t room) noexcept nogil
cdef void add_rows(const Sample* sample, Py_ssize_t first, Py_ssize_t stop, const Edges* edges, Points* points) noexcept nogil
cdef void pad(Points* points) noexcept nogil

cdef enum:
    NUMBERS_PER_POINT = CHANNELS + 4
    MOST_POINTS = 2 * (LEAF + MAX_DEPTH * POINTS)
