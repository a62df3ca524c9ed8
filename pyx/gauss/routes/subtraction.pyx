# Any number of folds in linear time: a row's sums over all other rows, less those over its own fold.
#
# Both are problems without folds, which take the other routes.

from libc.math cimport INFINITY, fabs
from libc.stdint cimport int32_t, uint8_t

from loocore.native.common.folds cimport order_by_label
from loocore.native.common.matrix cimport Matrix, by_columns, entry, lanes_from, row_range
from loocore.native.common.simd cimport LANES, bits, ceil_div, keep, less, load, splat, vabs, vec, vexp, vmin, where
from loocore.native.common.team cimport Team, alone, doubles, failed, release, run, zeros
from loocore.native.gauss.costs cimport LEFT_FOR_SUBTRACTION, SUBTRACTION_ROW_COST
from loocore.native.gauss.exclusion cimport has_folds
from loocore.native.gauss.finishers.finish cimport finish
from loocore.native.gauss.finishers.sums cimport bound_columns
from loocore.native.gauss.finishers.tally cimport Tally, tally_of
from loocore.native.gauss.flags cimport list_flags, new_flags
from loocore.native.gauss.job cimport Job, Solver
from loocore.native.gauss.problem cimport BOUNDED_SUMS, SCAN_BLOCK, Problem, first_term

cdef struct Subtraction:
    const Team* team
    const Problem* p
    Problem whole  # the rows in fold order; each response that can cancel is also there as its magnitude
    Py_ssize_t* size_channel  # for each channel of `p`, the one of `whole` that holds its magnitude
    Py_ssize_t* order
    Py_ssize_t* starts
    Solver solve
    Py_ssize_t batch  # folds in a task
    uint8_t* pending

cdef enum:
    LARGE_FOLD = 1 << 17  # rows, above which the whole team works on one fold
    WIDEST_GAP = 600  # between the exponents of two sums; beyond it their ratio could overflow


cdef void gather_by_fold(void* context, Py_ssize_t block, int thread) noexcept nogil:
    cdef const Subtraction* job = <Subtraction*>context
    cdef const Problem* p = job.p
    cdef Py_ssize_t i, a, c
    cdef double value
    for i in range(block * SCAN_BLOCK, min(p.x.rows, (block + 1) * SCAN_BLOCK)):
        for a in range(p.d):
            entry(&job.whole.x, i, a)[0] = entry(&p.x, job.order[i], a)[0]
        for c in range(1, p.channels):
            value = entry(&p.y, job.order[i], c - 1)[0] * p.unit[c]
            entry(&job.whole.y, i, job.size_channel[c] - 1)[0] = fabs(value)
            entry(&job.whole.y, i, c - 1)[0] = value
        if p.weights.data != NULL:
            job.whole.weights.data[i] = p.weights.data[job.order[i]]


cdef Matrix new_matrix(Team* team, Py_ssize_t rows, Py_ssize_t columns) noexcept nogil:
    return by_columns(doubles(team, rows * columns + LANES) if columns else NULL, rows, columns, rows)


cdef inline vec subtract_sums(
    const Subtraction* job, Tally* t, const double* whole, Py_ssize_t n, const double* own, Py_ssize_t count
) noexcept nogil:
    """From two outputs of `put_bounded_sums`, of `n` and `count` rows. Returns the exponent."""
    cdef const Problem* p = job.p
    cdef Py_ssize_t k, c, a, terms = job.whole.terms
    cdef vec exponent = load(whole + terms * n), own_exponent = load(own + terms * count)
    cdef vec gap = own_exponent - exponent, slop = -1e-15 * (exponent + own_exponent)  # the gap's rounding
    cdef vec factor = vexp(vmin(gap, splat(WIDEST_GAP))), all_rows, own_rows, all_error, own_error, first, second
    cdef vec factor_error = vexp(vmin(gap + slop, splat(WIDEST_GAP))) * vmin(slop, splat(1.0))
    cdef bits clamped = less(splat(WIDEST_GAP), gap + slop)
    for k in range(p.terms):
        t.sums[k] = load(whole + k * n) - factor * load(own + k * count)
    for c in reversed(range(p.channels)):
        k = first_term(&job.whole, job.size_channel[c])
        all_rows, own_rows = vabs(load(whole + k * n)), vabs(load(own + k * count))
        all_error = all_rows * load(whole + (terms + 1) * n)
        own_error = own_rows * (factor * load(own + (terms + 1) * count) + factor_error)
        t.size[c], t.error[c] = all_rows - factor * own_rows, where(clamped, splat(INFINITY), all_error + own_error)
    if p.weight_order:
        for a in range(p.d):
            k = terms + 2 + 2 * a
            first = all_error * load(whole + k * n) + own_error * load(own + k * count)
            second = all_error * load(whole + (k + 1) * n) + own_error * load(own + (k + 1) * count)
            t.offset[a], t.reach[a] = splat(0.0), first / t.error[0]
            t.span[a] = keep(less(splat(0.0), first), second / first)
    return exponent


cdef void subtract_fold(Team* team, const Subtraction* job, Py_ssize_t fold, int thread) noexcept nogil:
    cdef const Problem* p = job.p
    cdef Py_ssize_t i, start = job.starts[fold], count = job.starts[fold + 1] - start
    cdef void** mark = team.newest
    cdef Problem own = job.whole
    cdef Tally t = tally_of(p, thread)
    cdef int32_t[LANES] rows
    cdef vec exponent
    cdef int redo, j
    own.x = own.targets = row_range(own.x, start, count)
    own.y, own.weights = row_range(own.y, start, count), row_range(own.weights, start, count)
    own.out = zeros(team, count * (job.whole.terms + bound_columns(p)) + LANES)
    if count > 1:
        job.solve(team, &own)
    for i from 0 <= i < count by LANES:
        if failed(team):
            break
        exponent = subtract_sums(job, &t, job.whole.out + start + i, p.x.rows, own.out + i, count)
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
    for fold in range(index * job.batch, min(job.p.exclusion.folds, (index + 1) * job.batch)):
        if job.starts[fold + 1] - job.starts[fold] <= LARGE_FOLD and not failed(&solo):
            subtract_fold(&solo, job, fold, thread)


cdef bint subtraction_applies(const Job* job) noexcept nogil:
    return has_folds(&job.p.exclusion) and job.p.d <= 3 and not job.is_partial


cdef double subtraction_cost(Team* team, Job* job) noexcept nogil:
    """It redoes every row, so a few that the line left are better served by their neighbours."""
    if job.neighbours != NULL or job.left <= job.p.x.rows // LEFT_FOR_SUBTRACTION:
        return INFINITY
    return <double>SUBTRACTION_ROW_COST * job.p.x.rows * (job.p.terms + 2)


cdef void pose_whole(Team* team, Subtraction* job) noexcept nogil:
    cdef const Problem* p = job.p
    cdef Py_ssize_t c, n = p.x.rows, channels = p.channels
    for c in range(p.channels):
        job.size_channel[c] = c
        if p.cancels[c]:
            job.size_channel[c] = channels
            channels += 1
    job.whole = p[0]
    job.whole.exclusion.labels, job.whole.exclusion.folds = NULL, 1
    job.whole.output, job.whole.pair_total = BOUNDED_SUMS, NULL
    job.whole.x = job.whole.targets = new_matrix(team, n, p.d)
    job.whole.y, job.whole.weights = new_matrix(team, n, channels - 1), new_matrix(team, n, p.weights.data != NULL)
    job.whole.out = new_matrix(team, n, first_term(p, channels) + bound_columns(p)).data
    run(team, gather_by_fold, job, ceil_div(n, SCAN_BLOCK), 2.0 * n * (p.d + channels))


cdef void run_subtraction(Team* team, Job* outer) noexcept nogil:
    """Write every row's output, and leave those whose own fold was too much of the whole."""
    cdef const Problem* p = outer.p
    cdef Py_ssize_t fold, n = p.x.rows, folds = p.exclusion.folds
    cdef Subtraction job
    job.team, job.p, job.solve, job.batch = team, p, outer.solve_part, ceil_div(4096 * folds, n)
    outer.unserved = job.pending = new_flags(team, n + 8)
    cdef void** mark = team.newest
    job.order = <Py_ssize_t*>zeros(team, n + folds + 2 + p.channels)
    if failed(team):
        return
    job.starts, job.size_channel = job.order + n, job.order + n + folds + 2
    order_by_label(p.exclusion.labels, n, folds, job.order, job.starts)
    pose_whole(team, &job)
    job.solve(team, &job.whole)
    run(team, subtract_small_folds, &job, ceil_div(folds, job.batch), 10.0 * n * p.terms)
    for fold in range(folds):
        if job.starts[fold + 1] - job.starts[fold] > LARGE_FOLD and not failed(team):
            subtract_fold(team, &job, fold, 0)
    outer.left = list_flags(job.pending, n, NULL)
    release(team, mark)
