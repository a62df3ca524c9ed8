# The sparse columns of a design: one for each level of the absorbed factor, and then the others.

from libc.stdint cimport int32_t
from libc.string cimport memcpy

from loocore.native.common.arrays cimport address
from loocore.native.common.matrix cimport Matrix
from loocore.native.common.simd cimport LANES, load, splat, store, vec
from loocore.native.common.team cimport prefetch

cdef struct Sparse:  # compressed rows, in which a column comes at most once
    const int32_t* starts  # NULL stands for None
    const int32_t* columns
    const double* values
    Py_ssize_t rows, width

cdef struct Levels:
    const int32_t* codes  # each row's level of the absorbed factor, or NULL
    Py_ssize_t count  # of that factor's levels
    Sparse others


cdef inline Sparse as_sparse(source):
    """From a SciPy CSR array with 32-bit indices, or None. It must outlive the result."""
    if source is None:
        return Sparse(NULL, NULL, NULL, 0, 0)
    if not (source.indptr.itemsize == source.indices.itemsize == 4 and source.data.dtype.char == "d"):
        raise TypeError("the kernels need sparse float64 with 32-bit indices")
    return Sparse(
        <int32_t*>address(source.indptr), <int32_t*>address(source.indices), <double*>address(source.data),
        source.shape[0], source.shape[1],
    )


cdef inline Levels as_levels(source):
    """From a `loocore.linear.design.Levels`, which must outlive the result."""
    return Levels(<int32_t*>address(source.codes), source.count, as_sparse(source.others))


cdef inline Py_ssize_t first_entry(const Sparse* matrix, Py_ssize_t row) noexcept nogil:
    """The entries of a row end at the next row's first."""
    return 0 if matrix.starts == NULL else matrix.starts[row]


cdef inline vec load_row(const Matrix* table, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
    """From a table whose rows are contiguous. Lanes past the end of the row hold anything."""
    cdef const double* first = table.data + row * table.row_step + column
    cdef double[LANES] lanes
    if row + LANES < table.rows:
        return load(first)
    store(lanes, splat(0.0))
    memcpy(lanes, first, min(<Py_ssize_t>LANES, table.columns - column) * sizeof(double))
    return load(lanes)


cdef inline void prefetch_row(const Matrix* table, Py_ssize_t row) noexcept nogil:
    """All of it, if it is short."""
    prefetch(table.data + row * table.row_step)
    prefetch(table.data + row * table.row_step + table.columns // 2)
    prefetch(table.data + row * table.row_step + table.columns - 1)
