# What other files may use of table.pyx, which explains it.

from libc.stdint cimport int32_t

from loocore.native.common.simd cimport LANES, load, load_ints, splat, store_ints, transpose, vec, vmax, vmin

cdef enum:
    TABLE_TERMS = 8

cdef struct Table:
    const double* coefficients  # TABLE_TERMS for each cell, in the offset from its middle; NULL for no table
    double low, inverse_cell, cells

cdef Table read_table(table) except *


cdef inline vec look_up(const Table* table, vec x) noexcept nogil:
    """Arguments beyond the table, or NaN, get the value at an end."""
    cdef vec place = vmin(vmax((x - table.low) * table.inverse_cell, splat(0.0)), splat(table.cells))
    cdef vec offset, value = splat(0.0)
    cdef vec[LANES] terms
    cdef int32_t[LANES] cells
    cdef int group, i
    store_ints(cells, vmin(place, splat(table.cells - 1)))
    offset = place - load_ints(cells) - 0.5
    for group in reversed(range(TABLE_TERMS // LANES)):
        for i in range(LANES):
            terms[i] = load(table.coefficients + <Py_ssize_t>cells[i] * TABLE_TERMS + group * LANES)
        transpose(terms)
        for i in reversed(range(LANES)):
            value = value * offset + terms[i]
    return value
