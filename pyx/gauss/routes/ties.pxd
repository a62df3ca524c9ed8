# Targets that repeat the one before them, as in rounded data, could each meet every tie. Each is summed once.

from loocore.native.common.matrix cimport lanes_from
from loocore.native.common.simd cimport splat
from loocore.native.common.team cimport Team
from loocore.native.gauss.cloud cimport Cloud
from loocore.native.gauss.costs cimport FEW_TARGETS
from loocore.native.gauss.exclusion cimport see_the_same
from loocore.native.gauss.finishers.tally cimport put_prediction
from loocore.native.gauss.flags cimport list_flags
from loocore.native.gauss.job cimport Job, has_all_sources
from loocore.native.gauss.problem cimport LOG_DENSITY, PREDICTION, Problem


cdef inline bint repeats_last(const Problem* p, const Cloud* targets, Py_ssize_t i) noexcept nogil:
    """Whether a target is at the same place as the one before it, and has the same sources."""
    cdef Py_ssize_t a
    for a in range(p.d):
        if targets.coordinates[a * targets.stride + i] != targets.coordinates[a * targets.stride + i - 1]:
            return False
    return see_the_same(&p.exclusion, p.weights.data, targets.rows[i], targets.rows[i - 1])


cdef inline bint ties_apply(const Job* job) noexcept nogil:
    return has_all_sources(job) and job.p.output in (LOG_DENSITY, PREDICTION) and job.left > FEW_TARGETS


cdef inline void run_ties(Team* team, Job* job) noexcept nogil:
    """Leave only the first of each run. `copy_to_ties` serves the others in the end."""
    cdef Py_ssize_t i
    for i in range(job.left):
        job.pending[i] = i == 0 or not repeats_last(job.p, &job.targets, i)
    if list_flags(job.pending, job.left, NULL) < job.left:
        job.tied = job.targets


cdef inline void copy_to_ties(const Problem* p, const Cloud* tied) noexcept nogil:
    cdef Py_ssize_t i, c
    cdef double value
    for i in range(1, tied.count):
        if repeats_last(p, tied, i):
            if p.output == LOG_DENSITY:
                p.out[tied.rows[i]] = p.out[tied.rows[i - 1]]
            for c in range(1, p.channels):
                value = p.out[(c - 1) * p.targets.rows + tied.rows[i - 1]] * p.unit[c]
                put_prediction(p, c, lanes_from(i, tied.rows, i + 1), splat(value))
