# Crowded targets in one or two dimensions, at any distance from the sources.
#
# For targets at u from their centre and sources at s from theirs, the kernel is a function of u, times one
# of s, times exp(u s). Only that last factor is expanded, so every term keeps its relative accuracy. That
# serves folds that hold a whole region, points outside the data, and responses that vanish or explode.

from libc.math cimport INFINITY, exp
from libc.stdint cimport int32_t
from libc.string cimport memset

from loocore.native.common.matrix cimport Lanes, lanes_from, row_range
from loocore.native.common.simd cimport LANES, equal, keep, lane, less, load, splat, vabs, vec, vexp
from loocore.native.common.team cimport Team, allocate, alone, doubles, failed, poll, release, run
from loocore.native.gauss.cloud cimport Cloud, coordinates_of, in_fold_order
from loocore.native.gauss.costs cimport TARGETS_A_FOLD, expansion_cost, least_crowd
from loocore.native.gauss.exclusion cimport fold_of, has_folds, leaves_one_out
from loocore.native.gauss.finishers.finish cimport finish
from loocore.native.gauss.finishers.tally cimport Tally, clear_sums, measure_reach, own_term, prefetch_outputs
from loocore.native.gauss.flags cimport flag_lanes
from loocore.native.gauss.job cimport Job, has_many_sorted
from loocore.native.gauss.problem cimport Field, Problem, channel_at, list_fields
from loocore.native.gauss.routes.patches cimport MOST_PATCHES, SERIES, Crowd, Patch, expand_sources
from loocore.native.gauss.survey cimport find_range
from loocore.native.gauss.tree cimport Query, find_pivots, new_query, recentre

cdef struct Crowds:
    const Job* job
    const Field* fields
    int32_t* bounds  # [crowd][start, stop]


cdef inline vec series_at(const double* series, vec u) noexcept nogil:
    cdef vec square = u * u, even = splat(series[SERIES - 2]), odd = splat(series[SERIES - 1])
    cdef int k
    for k in reversed(range(SERIES // 2 - 1)):
        even, odd = even * square + series[2 * k], odd * square + series[2 * k + 1]
    return even + odd * u


cdef inline void add_patch_sums(const Crowd* crowd, const Patch* patch, Tally* t, const vec* u) noexcept nogil:
    cdef const Problem* p = crowd.q.p
    cdef vec value, factor = vexp(u[0] * patch.slope[0] + (u[1] * patch.slope[1] if p.d == 2 else splat(0.0)))
    cdef Py_ssize_t k
    cdef int line
    for k in range(p.terms):
        if patch.sizes[crowd.fields[k].channel] > 0:
            value = splat(0.0)
            for line in reversed(range(patch.lines)):
                value = value * u[1] + series_at(patch.series + (k * patch.lines + line) * SERIES, u[0])
            t.sums[k] = t.sums[k] + factor * value
    for k in range(p.channels):
        t.size[k] = t.size[k] + factor * patch.sizes[k]
    for k in range(p.d):
        t.reach[k] = t.reach[k] + factor * patch.sizes[p.channels + k]


cdef int evaluate_crowd(const Crowd* crowd, const Cloud* targets, Py_ssize_t i, Py_ssize_t stop) noexcept nogil:
    cdef const Problem* p = crowd.q.p
    cdef Tally* t = &crowd.q.t
    cdef Lanes rows = lanes_from(i, targets.rows, stop)
    cdef double tail = crowd.q.tree.omitted * 1e6 + (exp(-crowd.limit / 2) if crowd.limit < 1380 else 0)
    cdef vec x, own, spread = splat(0.0), exponent = splat(0.0)
    cdef vec[2] u
    cdef Py_ssize_t k, a
    clear_sums(p, t)
    u[1] = splat(0.0)
    for a in range(p.d):
        x = load(targets.coordinates + a * targets.stride + i)
        u[a], t.offset[a] = (x - crowd.centre[a]) * p.scale[a], (crowd.q.pivot[a] - x) * p.scale[a]
        spread, exponent = spread + crowd.widest[a] * vabs(u[a]), exponent - 0.5 * t.offset[a] * t.offset[a]
    spread = vexp(spread)
    for k in range(crowd.count):
        add_patch_sums(crowd, crowd.patches + k, t, u)
    for k in range(p.channels):
        t.error[k], t.size[k] = (4e-15 + crowd.rounding) * t.size[k] * spread + tail * p.bound[k], t.size[k] / spread
    if leaves_one_out(&p.exclusion):
        for k in range(p.terms):
            own = channel_at(p, crowd.fields[k].channel, rows)
            own = keep(~equal(own, splat(0.0)), own * vexp(-exponent))
            t.sums[k] = t.sums[k] - own_term(t, crowd.fields[k], own)
            if crowd.fields[k].first < 0:
                t.size[crowd.fields[k].channel] = t.size[crowd.fields[k].channel] - vabs(own)
    if p.weight_order:
        for a in range(p.d):
            measure_reach(p, t, a)
            # A target's own response, taken away again, can outweigh all the first moments that `reach` describes.
            if leaves_one_out(&p.exclusion):
                for k in range(1, p.channels):
                    own = vabs(channel_at(p, k, rows) * t.offset[a])
                    t.error[k] = t.error[k] + keep(less(splat(0.0), own), 4e-15 * own * vexp(-exponent) / t.reach[a])
    return finish(p, t, rows, exponent, True)


cdef void sum_crowd(void* context, Py_ssize_t index, int thread) noexcept nogil:
    cdef const Crowds* crowds = <Crowds*>context
    cdef const Job* job = crowds.job
    cdef const Problem* p = job.p
    cdef Py_ssize_t i, a, start = crowds.bounds[2 * index], stop = crowds.bounds[2 * index + 1]
    cdef Team solo = alone(job.team)
    cdef Query q = new_query(p, &job.tree, thread)
    cdef Crowd crowd
    cdef double[2] low, high
    cdef bint ready = True
    find_range(&solo, row_range(coordinates_of(&job.targets, p.d), start, stop - start), low, high)
    crowd.q, crowd.fields, crowd.negligible = &q, crowds.fields, doubles(&solo, p.channels)
    crowd.patches = <Patch*>allocate(&solo, (MOST_PATCHES + 1) * sizeof(Patch))
    if not failed(&solo):
        for a in range(p.d):
            crowd.centre[a] = low[a] / 2 + high[a] / 2
            crowd.radius[a] = max(high[a] - crowd.centre[a], crowd.centre[a] - low[a]) * p.scale[a]
            q.target[a], ready = splat(crowd.centre[a]), ready and crowd.radius[a] <= 1.01
        q.owner, q.slack = splat(fold_of(&p.exclusion, job.targets.rows[start])), 0
        find_pivots(&q, start * job.tree.cloud.count // job.targets.count)
        ready = ready and lane(q.place, 0) >= 0 and expand_sources(&solo, &crowd)
    if not failed(&solo) and ready and (not recentre(&q) or expand_sources(&solo, &crowd)):
        memset(job.pending + start, 0, stop - start)
        for i from start <= i < stop by LANES:
            if (i - start) % 4096 == 4096 - LANES and poll(&solo):
                break
            prefetch_outputs(p, job.targets.rows + min(i + LANES, job.targets.stride - LANES))
            flag_lanes(job.pending + i, evaluate_crowd(&crowd, &job.targets, i, stop))
    release(&solo, NULL)


cdef inline Py_ssize_t end_of_crowd(const Job* job, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    cdef const Cloud* targets = &job.targets
    cdef double[2] low, high
    cdef double x
    cdef int32_t fold = fold_of(&job.p.exclusion, targets.rows[start])
    cdef Py_ssize_t i, a
    low[0], low[1], high[0], high[1] = INFINITY, INFINITY, -INFINITY, -INFINITY
    for i in range(start, stop):
        for a in range(job.p.d):
            x = targets.coordinates[a * targets.stride + i]
            low[a], high[a] = min(low[a], x), max(high[a], x)
            if high[a] - low[a] > 2 * job.p.bandwidth[a]:
                return i
        if fold_of(&job.p.exclusion, targets.rows[i]) != fold:
            return i
    return stop


cdef bint expansions_apply(const Job* job) noexcept nogil:
    return job.p.d <= 2 and job.p.exclusion.gap == 0 and has_many_sorted(job)


cdef double expansions_cost(Team* team, Job* job) noexcept nogil:
    return job.left * expansion_cost(job.p)


cdef void run_expansions(Team* team, Job* job) noexcept nogil:
    """Serve the targets that come in crowds large enough to beat direct sums, and flag the rest."""
    cdef const Problem* p = job.p
    cdef Py_ssize_t i, k, fields, stop, start = 0, count = 0, n = job.left, least = least_crowd(p)
    cdef Cloud given = job.targets
    cdef Crowds crowds
    if has_folds(&p.exclusion) and n > TARGETS_A_FOLD * p.exclusion.folds:
        job.targets = in_fold_order(team, p, job.targets)
    crowds.job, crowds.fields = job, list_fields(team, p, &fields)
    crowds.bounds = <int32_t*>allocate(team, 8 * (n // least + 1))
    if failed(team):
        return
    memset(job.pending, 1, n)
    while start < n:
        stop = end_of_crowd(job, start, min(n, start + 4096 + n // 8))
        if stop - start >= least:
            crowds.bounds[2 * count], crowds.bounds[2 * count + 1] = start, stop
            count += 1
        start = stop
    if count == 0:
        job.targets = given
    run(team, sum_crowd, &crowds, count, expansions_cost(team, job))
    for k in range(count):
        for i in range(crowds.bounds[2 * k], crowds.bounds[2 * k + 1]):
            job.crowded += job.pending[i]
