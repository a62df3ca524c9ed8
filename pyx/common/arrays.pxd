# Between NumPy's arrays and the kernels' views, which cost far less to make than typed memoryviews.

cimport numpy as cnp

from loocore.native.common.matrix cimport Matrix, dense


cdef inline Matrix view(cnp.ndarray array):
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


cdef inline cnp.ndarray new_vector(cnp.npy_intp count, int dtype=cnp.NPY_DOUBLE):
    return cnp.PyArray_EMPTY(1, &count, dtype, 1)


cdef inline cnp.ndarray new_columns(cnp.npy_intp rows, cnp.npy_intp columns):
    """An uninitialised matrix whose columns are contiguous."""
    cdef cnp.npy_intp[2] shape = [rows, columns]
    return cnp.PyArray_EMPTY(2, shape, cnp.NPY_DOUBLE, 1)


cdef inline cnp.ndarray new_like(Py_ssize_t rows, cnp.ndarray y):
    """An uninitialised array of `rows` rows with the columns of y, 1-D if y is. Columns are contiguous."""
    return new_vector(rows) if cnp.PyArray_NDIM(y) == 1 else new_columns(rows, cnp.PyArray_DIM(y, 1))
