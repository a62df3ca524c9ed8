# What other files may use of householder.pyx, which explains it.

from loocore.native.common.matrix cimport Matrix
from loocore.native.common.team cimport Team

cdef bint ridge_fit(Team* team, Matrix X, Matrix Y, bint intercept, double alpha, double* coefficients) noexcept nogil
