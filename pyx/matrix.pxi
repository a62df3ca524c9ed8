# Strided views of float64 arrays. They cost far less to make than typed memoryviews.

cdef struct Matrix:
    double* data  # NULL stands for None
    Py_ssize_t rows, columns
    Py_ssize_t row_step, column_step


cdef inline Matrix dense(const double* data, Py_ssize_t rows, Py_ssize_t columns) noexcept nogil:
    cdef Matrix m
    m.data, m.rows, m.columns, m.row_step, m.column_step = <double*>data, rows, columns, columns, 1
    return m


cdef Matrix view(cnp.ndarray array):
    """View an aligned float64 array of one or two dimensions, or None. A 1-D array is one column."""
    if array is None:
        return dense(NULL, 0, 0)
    if not (cnp.PyArray_TYPE(array) == cnp.NPY_DOUBLE and cnp.PyArray_ISBEHAVED_RO(array) and 1 <= array.ndim <= 2):
        raise TypeError(f"the kernels need aligned float64 in 1 or 2 dimensions, not {array.ndim}-D {array.dtype}")
    cdef Matrix m = dense(<double*>cnp.PyArray_DATA(array), cnp.PyArray_DIM(array, 0), 1)
    m.row_step = cnp.PyArray_STRIDE(array, 0) // 8
    if cnp.PyArray_NDIM(array) == 2:
        m.columns, m.column_step = cnp.PyArray_DIM(array, 1), cnp.PyArray_STRIDE(array, 1) // 8
    return m


cdef inline void* address(cnp.ndarray array) noexcept:
    """The first element of a contiguous array, or NULL for None."""
    return NULL if array is None else cnp.PyArray_DATA(array)


cdef cnp.ndarray new_vector(cnp.npy_intp count, int dtype=cnp.NPY_DOUBLE):
    return new_array(1, &count, dtype)


cdef cnp.ndarray new_columns(cnp.npy_intp rows, cnp.npy_intp columns):
    """An uninitialised matrix whose columns are contiguous."""
    cdef cnp.npy_intp[2] shape = [rows, columns]
    return new_array(2, shape, cnp.NPY_DOUBLE)


cdef cnp.ndarray new_like(Py_ssize_t rows, cnp.ndarray y):
    """An uninitialised array of `rows` rows with the columns of y, 1-D if y is. Columns are contiguous."""
    return new_vector(rows) if cnp.PyArray_NDIM(y) == 1 else new_columns(rows, cnp.PyArray_DIM(y, 1))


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
