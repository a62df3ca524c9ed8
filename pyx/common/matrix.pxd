# Strided views of float64 arrays, and ways to read and write them a vector of rows at a time.

from libc.stdint cimport int32_t

from loocore.native.common.simd cimport LANES, lane, load, round_up, store, vec

cdef struct Matrix:
    double* data  # NULL stands for None
    Py_ssize_t rows, columns
    Py_ssize_t row_step, column_step

cdef struct Lanes:  # the rows in a vector's lanes: `count` from `start`, in `index` unless it is NULL
    Py_ssize_t start
    const int32_t* index
    int count


cdef inline Matrix dense(const double* data, Py_ssize_t rows, Py_ssize_t columns) noexcept nogil:
    cdef Matrix m
    m.data, m.rows, m.columns, m.row_step, m.column_step = <double*>data, rows, columns, columns, 1
    return m


cdef inline Matrix by_columns(double* data, Py_ssize_t rows, Py_ssize_t columns, Py_ssize_t step) noexcept nogil:
    """Contiguous columns that start `step` apart."""
    cdef Matrix m = dense(data, rows, columns)
    m.row_step, m.column_step = 1, step
    return m


cdef inline double* entry(const Matrix* m, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
    return m.data + row * m.row_step + column * m.column_step


cdef inline Matrix row_range(Matrix m, Py_ssize_t start, Py_ssize_t count) noexcept nogil:
    if m.data != NULL:
        m.data, m.rows = entry(&m, start, 0), count
    return m


cdef inline const double* column_run(
    const Matrix* m, Py_ssize_t column, Py_ssize_t start, Py_ssize_t count, double* buffer, double padding
) noexcept nogil:
    """Part of a column as whole vectors: in place if it can be, else copied to `buffer` and padded."""
    cdef const double* first = entry(m, start, column)
    cdef Py_ssize_t i, step = m.row_step
    if step == 1 and count % LANES == 0:
        return first
    for i in range(count):
        buffer[i] = first[i * step]
    for i in range(count, round_up(count, LANES)):
        buffer[i] = padding
    return buffer


cdef inline Lanes lanes_from(Py_ssize_t start, const int32_t* index, Py_ssize_t stop) noexcept nogil:
    cdef Lanes rows
    rows.start, rows.count = start, <int>min(<Py_ssize_t>LANES, stop - start)
    rows.index = index
    return rows


cdef inline Py_ssize_t row_of(Lanes rows, int i) noexcept nogil:
    i = min(i, rows.count - 1)
    return rows.start + i if rows.index == NULL else rows.index[rows.start + i]


cdef inline vec fetch(const Matrix* m, Py_ssize_t column, Lanes rows) noexcept nogil:
    """Spare lanes repeat the last row."""
    cdef double[LANES] values
    cdef int i
    if rows.index == NULL and rows.count == LANES and m.row_step == 1:
        return load(m.data + column * m.column_step + rows.start)
    for i in range(LANES):
        values[i] = entry(m, row_of(rows, i), column)[0]
    return load(values)


cdef inline void put(double* column, Lanes rows, vec v) noexcept nogil:
    cdef int i
    if rows.index == NULL and rows.count == LANES:
        store(column + rows.start, v)
    else:
        for i in range(rows.count):
            column[row_of(rows, i)] = lane(v, i)
