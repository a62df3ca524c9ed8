# What other files may use of clip.pyx, which explains it.

from libc.stdint cimport int64_t


cdef inline bint clip_run(const double* values, double* out, Py_ssize_t count, double level) noexcept nogil:
    """Returns whether all were finite."""
    cdef Py_ssize_t i
    cdef int64_t wild = 0
    for i in range(count):
        wild |= values[i] - values[i] != 0
        out[i] = min(max(values[i], -level), level)
    return not wild
