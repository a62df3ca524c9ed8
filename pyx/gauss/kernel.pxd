# The Gaussian kernel, exp(-square / 2) of a squared distance in bandwidths.

from libc.math cimport M_PI, exp, log, sqrt

from loocore.native.common.simd cimport ROUNDER, as_bits, from_bits, splat, vabs, vec, vexp2, vmin

cdef extern from *:
    const double HALF_LOG2_E "0.7213475204444817"


cdef inline vec kernel_of(vec square) noexcept nogil:
    """It is 0 beyond 37 bandwidths."""
    return vexp2(square * -HALF_LOG2_E)


cdef inline double kernel_at(double distance) noexcept nogil:
    return exp(-distance * distance / 2)


cdef inline double log_peak(const double* bandwidth, Py_ssize_t d) noexcept nogil:
    """The log of the factor that makes the kernel a density."""
    cdef double total = 0
    cdef Py_ssize_t a
    for a in range(d):
        total -= log(bandwidth[a] * sqrt(2 * M_PI))
    return total


cdef inline vec negligible_excess(vec share) noexcept nogil:
    """The excess at which the kernel is below 2^-46 of `share`, or underflows."""
    cdef vec exponent = from_bits(as_bits(vabs(share)) >> 52 | as_bits(splat(ROUNDER))) - (ROUNDER + 1023.0)
    return vmin(46.0 - exponent, splat(1000.0)) * (1 / HALF_LOG2_E)
