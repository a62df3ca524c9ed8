# What other files may use of diagonals.pyx, which explains it.

from loocore.native.gauss.routes.parts cimport Copy

cdef struct Diagonals:  # row i meets the rows i - d and i + d, for each d from `nearest` to `furthest`
    Py_ssize_t nearest, furthest
    Py_ssize_t start, stop  # of the rows that may be met

cdef void sum_diagonals(const Copy* copy, Py_ssize_t row, Diagonals which, double* record) noexcept nogil
