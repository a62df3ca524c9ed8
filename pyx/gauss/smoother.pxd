# What other files may use of smoother.pyx, which explains it.

from libc.stdint cimport int32_t

from loocore.native.common.matrix cimport Matrix
from loocore.native.common.team cimport Team
from loocore.native.gauss.problem cimport Problem

cdef struct Smoother:
    Matrix x, y, weights  # no y: a density
    const double* bandwidth
    double stabilizer
    int degree
    bint rough  # stabilized predictions may be accurate only beside the largest response

cdef Problem pose(const Smoother* model, Matrix targets, double* out) noexcept nogil
cdef double squared_density_integral(const Problem* solved) noexcept nogil
cdef void smooth_at(Team* team, const Smoother* model, Matrix targets, double* out) noexcept nogil
cdef void smooth_held_out(
    Team* team, const Smoother* model, const int32_t* labels, Py_ssize_t folds, double* held_out, double* integral,
    Matrix targets, double* out,
) noexcept nogil
