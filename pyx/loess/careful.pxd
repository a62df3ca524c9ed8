# What other files may use of careful.pyx, which explains it.

from loocore.native.common.team cimport Team
from loocore.native.loess.problem cimport Hidden, Problem, Window

cdef void fit_carefully(
    const Team* team, const Problem* p, double t, const Hidden* hidden, const Window* window, double* out
) noexcept nogil
