# Any number of folds in linear time: a row's sums over all other rows, less those over its own fold.
#
# Both are problems without folds, which take the other routes.

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint8_t

from loocore.native.common.folds cimport order_by_label
from loocore.native.common.matrix cimport lanes_from, row_range
from loocore.native.common.simd cimport LANES, ceil_div, vec
from loocore.native.common.team cimport Team, alone, failed, release, run, zeros
from loocore.native.gauss.costs cimport LEFT_FOR_SUBTRACTION, SUBTRACTION_ROW_COST
from loocore.native.gauss.exclusion cimport has_folds
from loocore.native.gauss.finishers.finish cimport finish
from loocore.native.gauss.finishers.tally cimport Tally, tally_of
from loocore.native.gauss.flags cimport list_flags, new_flags
from loocore.native.gauss.job cimport Job, Solver
from loocore.native.gauss.problem cimport Problem
from loocore.native.gauss.routes.parts cimport Copy, copy_problem, subtract_sums

cdef struct Subtraction:
    const Team* team
    Copy copy  # in fold order
    Py_ssize_t* order
    Py_ssize_t* starts
    Solver solve
    Py_ssize_t batch  # folds in a task
    uint8_t* pending

cdef enum:
    LARGE_FOLD = 1 << 17  # rows, above which the whole team works on one fold


cdef void subtract_fold(Team* team, const Subtraction* job, Py_ssize_t fold, int thread) noexcept nogil:
    cdef const Problem* p = job.copy.p
    cdef Py_ssize_t i, start = job.starts[fold], count = job.starts[fold + 1] - start
    cdef void** mark = team.newest
    cdef Problem own = job.copy.whole
    cdef Tally t = tally_of(p, thread)
    cdef int32_t[LANES] rows
    cdef vec exponent
    cdef int redo, j
    own.x = own.targets = row_range(own.x, start, count)
    own.y, own.weights = row_range(own.y, start, count), row_range(own.weights, start, count)
    own.out = zeros(team, count * job.copy.columns + LANES)
    if count > 1:
        job.solve(team, &own)
    for i from 0 <= i < count by LANES:
        if failed(team):
            break
        exponent = subtract_sums(&job.copy, &t, job.copy.whole.out + start + i, p.x.rows, own.out + i, count)
        for j in range(LANES):
            rows[j] = job.order[start + min(i + j, count - 1)]
        redo = finish(p, &t, lanes_from(0, rows, count - i), exponent, True)
        if redo:
            for j in range(LANES):
                job.pending[rows[j]] |= redo >> j & 1
    release(team, mark)


cdef void subtract_small_folds(void* context, Py_ssize_t index, int thread) noexcept nogil:
    cdef const Subtraction* job = <Subtraction*>context
    cdef Team solo = alone(job.team)
    cdef Py_ssize_t fold
    for fold in range(index * job.batch, min(job.copy.p.exclusion.folds, (index + 1) * job.batch)):
        if job.starts[fold + 1] - job.starts[fold] <= LARGE_FOLD and not failed(&solo):
            subtract_fold(&solo, job, fold, thread)


cdef bint subtraction_applies(const Job* job) noexcept nogil:
    return has_folds(&job.p.exclusion) and job.p.d <= 3 and not job.is_partial


cdef double subtraction_cost(Team* team, Job* job) noexcept nogil:
    """It redoes every row, so a few that the line left are better served by their neighbours."""
    if job.neighbours != NULL or job.left <= job.p.x.rows // LEFT_FOR_SUBTRACTION:
        return INFINITY
    return <double>SUBTRACTION_ROW_COST * job.p.x.rows * (job.p.terms + 2)


cdef void run_subtraction(Team* team, Job* outer) noexcept nogil:
    """Write every row's output, and leave those whose own fold was too much of the whole."""
    cdef const Problem* p = outer.p
    cdef Py_ssize_t fold, n = p.x.rows, folds = p.exclusion.folds
    cdef Subtraction job
    job.team, job.solve, job.batch = team, outer.solve_part, ceil_div(4096 * folds, n)
    outer.unserved = job.pending = new_flags(team, n + 8)
    cdef void** mark = team.newest
    job.order = <Py_ssize_t*>zeros(team, n + folds + 2)
    if failed(team):
        return
    job.starts = job.order + n
    order_by_label(p.exclusion.labels, n, folds, job.order, job.starts)
    copy_problem(team, &job.copy, p, job.order)
    job.solve(team, &job.copy.whole)
    run(team, subtract_small_folds, &job, ceil_div(folds, job.batch), 10.0 * n * p.terms)
    for fold in range(folds):
        if job.starts[fold + 1] - job.starts[fold] > LARGE_FOLD and not failed(team):
            subtract_fold(team, &job, fold, 0)
    outer.left = list_flags(job.pending, n, NULL)
    release(team, mark)
