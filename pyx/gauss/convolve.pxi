# Sums and filters on grids.

cdef inline void add_into(double* total, const double* part, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        total[i] += part[i]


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
