# Products with the columns of a tile, blocked to fill the registers.

from loocore.native.common.matrix cimport Matrix, entry
from loocore.native.common.simd cimport LANES, load, splat, store, vec
from loocore.native.linear.design cimport PITCH, Ahead, Tile, look_ahead

cdef enum:
    PANEL = 256  # columns of a tile that stay in the second-level cache


cdef void add_cross_products(Tile* tile, const double* values, Matrix gram) noexcept nogil:
    """Add column j times column i to gram[j, i], for i <= j. `gram` is padded to blocks of four."""
    cdef Py_ssize_t panel, i, j, rows = tile.padded, step = gram.row_step
    cdef const double* left
    for panel from 0 <= panel < gram.columns by PANEL:
        for j from panel <= j < gram.rows by DEPTH:
            left = values + j * PITCH
            for i from panel <= i < min(panel + PANEL, gram.columns, j + DEPTH) by 4:
                look_ahead(&tile.ahead)
                if gram.columns < 20:  # fewer blocks than columns
                    look_ahead(&tile.ahead)
                if gram.rows - j <= 2 and i != j:
                    cross_block(left, values + i * PITCH, rows, entry(&gram, j, i), step, 2, False)
                elif i == j:
                    cross_block(left, left, rows, entry(&gram, j, i), step, DEPTH, True)
                else:
                    cross_block(left, values + i * PITCH, rows, entry(&gram, j, i), step, DEPTH, False)


cdef inline void combine_block(
    const Matrix* factors, Py_ssize_t first, Py_ssize_t terms, const double* values, double* out, int depth
) noexcept nogil:
    cdef vec[16] sums
    cdef (const double*)[4] rows
    cdef Py_ssize_t k
    cdef int a, b
    for a in range(4):
        rows[a] = entry(factors, min(first + a, factors.rows - 1), 0)
        for b in range(depth):
            sums[4 * a + b] = splat(0.0)
    for k in range(terms):
        for a in range(4):
            for b in range(depth):
                sums[4 * a + b] += rows[a][k * factors.column_step] * load(values + k * PITCH + b * LANES)
    for a in range(4):
        for b in range(depth):
            store(out + (first + a) * PITCH + b * LANES, sums[4 * a + b])


cdef void combine(
    Matrix factors, bint triangular, const double* values, Py_ssize_t rows, double* out, Ahead* ahead
) noexcept nogil:
    """Column j of `out` is the sum over k of factors[j, k] times column k of `values`."""
    cdef Py_ssize_t j, terms, i = 0
    cdef bint deep
    while i < rows:
        deep = i + DEPTH * LANES <= rows
        for j from 0 <= j < factors.rows by 4:
            terms = min(j + 4, factors.columns) if triangular else factors.columns
            look_ahead(ahead)
            if deep:
                combine_block(&factors, j, terms, values + i, out + i, DEPTH)
            else:
                combine_block(&factors, j, terms, values + i, out + i, 1)
        i += DEPTH * LANES if deep else LANES
