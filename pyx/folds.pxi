# Dealing rows into folds, and listing the rows of each.

# Declared here because cimporting numpy.random would load it with loocore.
cdef extern from "numpy/random/bitgen.h" nogil:
    ctypedef struct bitgen_t:
        void* state
        uint64_t (*next_uint64)(void* state) noexcept nogil


cdef inline bitgen_t* bit_generator(generator) except NULL:
    return <bitgen_t*>PyCapsule_GetPointer(generator.capsule, "BitGenerator")


def deal_folds(Py_ssize_t rows, int count, generator):
    """A uniformly random split into a few folds whose sizes differ by at most one.

    Rows draw labels independently; then random rows of overfull folds move to short ones. No step favours
    a row, so every such split is equally likely, at a fifth of the cost of a shuffle.
    """
    cdef cnp.ndarray result = new_vector(rows, cnp.NPY_INT32)
    cdef cnp.ndarray surplus_array = -((rows + np.arange(count, dtype=np.int64)[::-1]) // count)
    cdef int32_t* labels = <int32_t*>address(result)
    cdef int64_t* surplus = <int64_t*>address(surplus_array)
    cdef bitgen_t* source = bit_generator(generator)
    cdef uint64_t word = 0, mask = (1ULL << (rows - 1).bit_length()) - 1
    cdef Py_ssize_t i
    cdef int needy
    with generator.lock, nogil:
        for i in range(rows):
            word = source.next_uint64(source.state) if i & 3 == 0 else word >> 16
            labels[i] = ((word & 0xFFFF) * count) >> 16
            surplus[labels[i]] += 1
        for needy in range(count):
            while surplus[needy] < 0:
                i = source.next_uint64(source.state) & mask
                if i < rows and surplus[labels[i]] > 0:
                    surplus[labels[i]] -= 1
                    surplus[needy] += 1
                    labels[i] = needy
    return result


cdef void order_by_label(
    const int32_t* labels, Py_ssize_t rows, Py_ssize_t count, Py_ssize_t* order, Py_ssize_t* starts
) noexcept nogil:
    """A stable counting sort. `starts` must hold count + 2 zeros, and ends up with where each label starts."""
    cdef Py_ssize_t i
    for i in range(rows):
        starts[labels[i] + 2] += 1
    for i in range(count):
        starts[i + 2] += starts[i + 1]
    for i in range(rows):
        order[starts[labels[i] + 1]] = i
        starts[labels[i] + 1] += 1


def group_rows(cnp.ndarray label_array, Py_ssize_t count):
    cdef Py_ssize_t rows = cnp.PyArray_DIM(label_array, 0)
    cdef cnp.ndarray order_array = new_vector(rows, cnp.NPY_INTP), start_array = np.zeros(count + 2, np.intp)
    cdef const int32_t* labels = <int32_t*>address(label_array)
    cdef Py_ssize_t* order = <Py_ssize_t*>address(order_array)
    cdef Py_ssize_t* starts = <Py_ssize_t*>address(start_array)
    with nogil:
        order_by_label(labels, rows, count, order, starts)
    return order_array, start_array[:count + 1]
