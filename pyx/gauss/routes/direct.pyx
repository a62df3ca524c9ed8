# Direct sums through the tree: accurate for any target, in any dimension.

from libc.string cimport memcpy

from loocore.native.common.matrix cimport Lanes, Matrix, dense, fetch, lanes_from
from loocore.native.common.simd cimport LANES, ceil_div, lane, lane_flags, less, load, splat, vec, vexp
from loocore.native.common.team cimport NOT_FINITE, Team, doubles, fail, failed, poll, release, run
from loocore.native.gauss.cloud cimport Cloud, flagged_points
from loocore.native.gauss.costs cimport MANY_APART, MOST_CROWDED, walk_cost
from loocore.native.gauss.exclusion cimport target_owners
from loocore.native.gauss.finishers.finish cimport finish
from loocore.native.gauss.finishers.tally cimport measure_reach, prefetch_outputs
from loocore.native.gauss.flags cimport flag_lanes, new_flags
from loocore.native.gauss.job cimport Job, has_all_sources, targets_are_sources
from loocore.native.gauss.problem cimport PREDICTION, Problem, finds_variation
from loocore.native.gauss.tree cimport (
    Query, find_pivots, grow_tree, new_query, pivot_square, recentre, sum_about_pivots,
)

cdef enum:
    TREE_BATCH = 16  # vectors of targets in a task


cdef void sum_batch(void* context, Py_ssize_t batch, int thread) noexcept nogil:
    cdef const Job* job = <Job*>context
    cdef const Problem* p = job.p
    cdef Query q = new_query(p, &job.tree, thread)
    cdef Py_ssize_t i, a, c, near = batch * TREE_BATCH * LANES * job.tree.cloud.count // job.targets.count
    cdef bint shared = targets_are_sources(job)
    cdef vec exponent
    cdef Matrix totals
    cdef Lanes rows
    cdef int lost
    for i from batch * TREE_BATCH * LANES <= i < min(job.targets.count, (batch + 1) * TREE_BATCH * LANES) by LANES:
        if job.tree.cloud.count > 4096 and i % 32 == 0 and poll(job.team):
            return
        if thread == 0:
            job.team.call.fraction = <double>i / job.targets.count
        for a in range(p.d):
            q.target[a] = load(job.targets.coordinates + a * job.targets.stride + i)
        rows = lanes_from(i, job.targets.rows, job.targets.count)
        q.owner = target_owners(&p.exclusion, rows)
        prefetch_outputs(p, job.targets.rows + i)
        find_pivots(&q, i if shared else near)
        near = i if shared else max(<Py_ssize_t>lane(q.place, 0), 0)
        lost = lane_flags(less(q.place, splat(0.0)))
        sum_about_pivots(&q, near)
        if recentre(&q):
            sum_about_pivots(&q, near)
        exponent = -0.5 * pivot_square(&q)
        if job.totals != NULL:  # see `run_responses`
            totals = dense(job.totals, p.targets.rows, 1)
            for c in range(1, p.channels):
                q.t.sums[c] = q.t.sums[c] * vexp(exponent)
            q.t.sums[0], exponent, lost = fetch(&totals, 0, rows), splat(0.0), 0
            q.t.size[0] = q.t.sums[0]
        for c in range(p.channels):
            q.t.error[c] = 2e-15 * q.t.size[c] + job.tree.omitted * p.bound[c]
        if p.weight_order:
            for a in range(p.d):
                measure_reach(p, &q.t, a)
        if lost and (p.output <= PREDICTION or finds_variation(p)):  # distances overflow
            fail(job.team, NOT_FINITE)
        flag_lanes(job.pending + i, finish(p, &q.t, rows, exponent, True))


cdef bint tree_applies(const Job* job) noexcept nogil:
    """Crowds that their neighbours could not serve need the other sources, and would be slow here to no purpose."""
    return has_all_sources(job) or job.crowded <= MOST_CROWDED


cdef void run_tree(Team* team, Job* job) noexcept nogil:
    cdef double work = job.left * walk_cost(job.p, min(job.tree.cloud.count, 100_000))
    job.totals = NULL
    run(team, sum_batch, job, ceil_div(job.left, TREE_BATCH * LANES), work)


cdef bint responses_apply(const Job* job) noexcept nogil:
    return job.totals != NULL and job.left > MANY_APART


cdef void run_responses(Team* team, Job* job) noexcept nogil:
    """Rows that only their responses kept from the lattice, as where those are 0, need no source that is 0."""
    cdef const Problem* p = job.p
    cdef void** mark = team.newest
    cdef Job apart = job[0]
    cdef Cloud* cloud = &apart.tree.cloud
    cdef Py_ssize_t i, c
    cdef bint is_silent
    for i in range(job.left):
        job.pending[i] = job.totals[job.targets.rows[i]] > 0
    apart.targets, apart.pending = flagged_points(team, p, job.targets, job.pending), new_flags(team, job.left + 8)
    cloud.values = doubles(team, p.channels * cloud.stride)
    if failed(team):
        return
    memcpy(cloud.values, job.tree.cloud.values, p.channels * cloud.stride * sizeof(double))
    for i in range(cloud.count):
        is_silent = True
        for c in range(1, p.channels):
            is_silent &= cloud.values[c * cloud.stride + i] == 0
        if is_silent:
            cloud.values[i] = 0
    grow_tree(team, &apart.tree, p.d)
    run(team, sum_batch, &apart, ceil_div(apart.targets.count, TREE_BATCH * LANES), job.left * walk_cost(p, 1000))
    for i in range(job.left):
        job.pending[i] = not job.pending[i]
    release(team, mark)
