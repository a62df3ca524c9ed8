# What other files may use of filters.pyx, which explains it.

from libc.math cimport M_PI, cos

cdef void convolve(
    double* out, const double* values, Py_ssize_t count, Py_ssize_t step, const double* taps, int tap_count
) noexcept nogil
cdef void chebyshev_fit(const double* values, int count, double* monomials) noexcept nogil


cdef inline double chebyshev_node(int i, int count) noexcept nogil:
    return cos((2 * i + 1) * M_PI / (2 * count)) / 2
