# Dealing rows into folds, and listing the rows of each.

import numpy as np

cimport numpy as cnp
from libc.stdint cimport int32_t, uint64_t

from loocore.native.common.arrays cimport address, new_vector
from loocore.native.common.simd cimport ceil_div

cnp.import_array()


cdef void count_labels(const int32_t* labels, Py_ssize_t rows, Py_ssize_t count, double* totals) noexcept nogil:
    """Add each label's number of rows to its total."""
    cdef Py_ssize_t i, start
    cdef int32_t label, same
    if count > 16:
        for i in range(rows):
            totals[labels[i]] += 1
        return
    for start from 0 <= start < rows by 4096:  # a few vectorised sweeps beat one chain of increments
        for label in range(count):
            same = 0
            for i in range(start, min(start + 4096, rows)):
                same += labels[i] == label
            totals[label] += same


def deal_folds(Py_ssize_t rows, int count, generator):
    """A uniformly random split into a few folds whose sizes differ by at most one.

    Rows draw labels independently; then random rows of overfull folds move to short ones. No step favours
    a row, so every such split is equally likely, at a fifth of the cost of a shuffle.
    """
    cdef cnp.ndarray result = new_vector(rows, cnp.NPY_INT32)
    cdef cnp.ndarray surplus_array = -1.0 * ((rows + np.arange(count)[::-1]) // count)
    cdef int32_t* labels = <int32_t*>address(result)
    cdef double* surplus = <double*>address(surplus_array)
    cdef bitgen_t* source = bit_generator(generator)
    cdef uint64_t[256] words
    cdef uint64_t mask = (1ULL << (rows - 1).bit_length()) - 1
    cdef Py_ssize_t i, start
    cdef int needy
    with generator.lock, nogil:
        for start from 0 <= start < rows by 1024:
            for i in range(ceil_div(min(1024, rows - start), 4)):
                words[i] = source.next_uint64(source.state)
            for i in range(min(1024, rows - start)):
                labels[start + i] = (<int32_t>(<unsigned short*>words)[i] * count) >> 16
        count_labels(labels, rows, count, surplus)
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
