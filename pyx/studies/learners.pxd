# What other files may use of learners.pyx, which explains it.

cimport numpy as cnp
from libc.stdint cimport int32_t

from loocore.native.common.matrix cimport Matrix
from loocore.native.common.simd cimport LANES, load, store
from loocore.native.common.team cimport Team
from loocore.native.studies.sampling cimport Sample

cdef enum LearnerKind:
    MEAN = 0
    LINEAR = 1
    STABILIZED = 2
    DENSITY = 3
    SMOOTHER = 4

cdef struct Learner:
    LearnerKind kind
    bint intercept
    double alpha, clip, stabilizer
    double level  # of truncation, or infinity
    const double* bandwidth
    int degree
    bint integrates  # the squared density
    const int32_t* labels  # each row's fold, ascending; NULL for leave-one-out
    Py_ssize_t folds

cdef struct Outcome:
    double* held  # residuals or log densities, and a second padded column as scratch
    double* fit  # a linear model's intercept and slopes; it starts as zeros
    double offset  # the integral of the squared density, if wanted
    Matrix nodes  # where the full fit is wanted, perhaps nowhere
    double* at_nodes

cdef Learner read_learner(form, cnp.ndarray bandwidth, bint integrates, folds) except *
cdef void truncate_to(double level, Matrix source, Matrix target) noexcept nogil
cdef void predict_at(
    Team* team, const Learner* model, const Sample* sample, const double* fit, Matrix targets, double* out
) noexcept nogil
cdef bint learn(Team* team, const Learner* model, const Sample* sample, Outcome* out) noexcept nogil
cdef bint learn_truncated(
    Team* team, const Learner* model, const Sample* raw, const Sample* clipped, Outcome* out
) noexcept nogil


cdef inline void subtract_from(const double* truth, double* values, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    for i from 0 <= i < count by LANES:
        store(values + i, load(truth + i) - load(values + i))


cdef inline const double* response_of(const Learner* model, const Sample* sample) noexcept nogil:
    """What predictions are scored against; NULL for a density."""
    return sample.x.data if model.kind == MEAN else sample.y.data
