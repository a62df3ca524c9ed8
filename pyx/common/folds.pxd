# What other files may use of folds.pyx, which explains it.

from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.stdint cimport int32_t, uint64_t

# Declared here because cimporting numpy.random would load it with loocore.
cdef extern from "numpy/random/bitgen.h" nogil:
    ctypedef struct bitgen_t:
        void* state
        uint64_t (*next_uint64)(void* state) noexcept nogil

cdef void count_labels(const int32_t* labels, Py_ssize_t rows, Py_ssize_t count, double* totals) noexcept nogil
cdef void order_by_label(
    const int32_t* labels, Py_ssize_t rows, Py_ssize_t count, Py_ssize_t* order, Py_ssize_t* starts
) noexcept nogil


cdef inline bitgen_t* bit_generator(generator) except NULL:
    return <bitgen_t*>PyCapsule_GetPointer(generator.capsule, "BitGenerator")
