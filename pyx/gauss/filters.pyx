# Filters and polynomial fits for the grids.

from libc.math cimport M_PI, cos

from loocore.native.common.simd cimport LANES, load, splat, store, vec


cdef void convolve(
    double* out, const double* values, Py_ssize_t count, Py_ssize_t step, const double* taps, int tap_count
) noexcept nogil:
    """out[i] = sum of taps[k] * values[i + k * step], for a whole number of vectors."""
    cdef vec[6] total
    cdef Py_ssize_t i = 0
    cdef int j, k
    while i + 6 * LANES <= count:
        for j in range(6):
            total[j] = splat(0.0)
        for k in range(tap_count):
            for j in range(6):
                total[j] = total[j] + taps[k] * load(values + i + k * step + j * LANES)
        for j in range(6):
            store(out + i + j * LANES, total[j])
        i += 6 * LANES
    while i < count:
        total[0] = total[1] = splat(0.0)
        for k in range(tap_count):
            total[0], total[1] = total[1], total[0] + taps[k] * load(values + i + k * step)
        store(out + i, total[0] + total[1])
        i += LANES


cdef void chebyshev_fit(const double* values, int count, double* monomials) noexcept nogil:
    """The polynomial on [-1/2, 1/2] through `count` <= 16 values at the points `chebyshev_node`."""
    cdef double[17] older, current
    cdef double weight, mean = 0
    cdef int i, k
    for i in range(count):
        mean += values[i] / count
        monomials[i] = older[i] = current[i] = 0
    monomials[0], older[0], current[1] = mean, 1, 2
    for k in range(1, count):
        weight = 0
        for i in range(count):
            weight += (values[i] - mean) * cos((k * (2 * i + 1) % (4 * count)) * M_PI / (2 * count)) * 2 / count
        for i in reversed(range(count)):
            monomials[i] += weight * current[i]
            older[i], current[i] = current[i], (4 * current[i - 1] if i else 0) - older[i]
