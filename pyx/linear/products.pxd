# What other files may use of products.pyx, which explains it.

from libc.string cimport memcpy

from loocore.native.common.matrix cimport Matrix
from loocore.native.common.simd cimport LANES, load, splat, store, sum_each, sum_lanes, vec
from loocore.native.linear.design cimport PITCH, Ahead, Tile

cdef extern from *:
    enum: DEPTH "(LANES == 8 ? 4 : 2)"  # a block is 4 by DEPTH vectors

cdef void add_cross_products(Tile* tile, const double* values, Matrix gram) noexcept nogil
cdef void combine(
    Matrix factors, bint triangular, const double* values, Py_ssize_t rows, double* out, Ahead* ahead
) noexcept nogil


cdef inline double dot(const double* a, const double* b, Py_ssize_t count) noexcept nogil:
    cdef vec even = splat(0.0), odd = splat(0.0)
    cdef Py_ssize_t i, whole = count // (2 * LANES) * (2 * LANES)
    cdef double total = 0
    if whole:
        for i from 0 <= i < whole by 2 * LANES:
            even += load(a + i) * load(b + i)
            odd += load(a + i + LANES) * load(b + i + LANES)
        total = sum_lanes(even + odd)
    for i in range(whole, count):
        total += a[i] * b[i]
    return total


cdef inline void cross_block(
    const double* left, const double* right, Py_ssize_t rows, double* out, Py_ssize_t step,
    int depth, bint lower
) noexcept nogil:
    """`depth` columns times four, or only the lower triangle of that."""
    cdef vec[16] sums
    cdef double[16] totals
    cdef Py_ssize_t i
    cdef int a, b
    for a in range(4 * DEPTH):
        sums[a] = splat(0.0)
    for i from 0 <= i < rows by LANES:
        for a in range(depth):
            for b in range(4):
                if b <= a or not lower:
                    sums[4 * a + b] += load(left + a * PITCH + i) * load(right + b * PITCH + i)
    for a in range((4 * depth + LANES - 1) // LANES):
        store(totals + a * LANES, sum_each(sums + a * LANES))
    for a in range(depth):
        for b in range(4):
            totals[4 * a + b] += out[a * step + b]
        memcpy(out + a * step, totals + 4 * a, 4 * sizeof(double))
