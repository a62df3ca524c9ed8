# What other files may use of stabilized.pyx, which explains it.

from loocore.native.common.matrix cimport Matrix
from loocore.native.common.team cimport Team
from loocore.native.linear.leverage cimport Held

cdef bint stabilized_loo(
    Team* team, Matrix X, Matrix Y, double clip, double stabilizer, Held held, double* coefficients
) noexcept nogil
