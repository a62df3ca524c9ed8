# The line route on sorted points, a dense stretch at a time: for data too wide for one grid.

from libc.string cimport memset

from loocore.native.common.matrix cimport dense
from loocore.native.common.team cimport Team, allocate, alone, failed, release, run
from loocore.native.gauss.cloud cimport FINEST_ORDER, Cloud
from loocore.native.gauss.costs cimport STRETCH_ROW_COST
from loocore.native.gauss.exclusion cimport hides_other_rows
from loocore.native.gauss.job cimport Job, has_all_sources, has_many_sorted
from loocore.native.gauss.problem cimport Problem
from loocore.native.gauss.routes.line cimport lay_line
from loocore.native.gauss.routes.line_sources cimport MARGIN, NODE_SPACING, Line, spread_line
from loocore.native.gauss.routes.line_targets cimport evaluate_line

cdef struct Stretch:
    Py_ssize_t start, stop, first_source, last_source

cdef struct Stretches:
    const Job* job
    Stretch* items


cdef Py_ssize_t first_beyond(const Cloud* cloud, double x) noexcept nogil:
    cdef Py_ssize_t low = 0, high = cloud.count, middle
    while low < high:
        middle = (low + high) // 2
        low, high = (low, middle) if cloud.coordinates[middle] > x else (middle + 1, high)
    return low


cdef void sum_stretch(Team* team, const Job* job, Stretch stretch, int thread) noexcept nogil:
    cdef void** mark = team.newest
    cdef Problem p = job.p[0]
    cdef const Cloud* cloud = &job.tree.cloud
    cdef Line line
    cdef double margin = 2 * FINEST_ORDER * p.bandwidth[0]
    cdef const double* x = job.targets.coordinates
    cdef double low = min(x[stretch.start], cloud.coordinates[stretch.first_source]) - margin
    cdef double high = max(x[stretch.stop - 1], cloud.coordinates[stretch.last_source - 1]) + margin
    p.pair_total, p.scratch = NULL, p.scratch + thread * p.scratch_step
    if lay_line(&line, &p, low, high, 16 * WIDEST_STRETCH):
        line.clipped[0] = line.clipped[1] = False  # the other sources are out of reach
        line.sources = dense(cloud.coordinates + stretch.first_source, stretch.last_source - stretch.first_source, 1)
        line.targets = dense(job.targets.coordinates + stretch.start, stretch.stop - stretch.start, 1)
        line.source_rows, line.target_rows = cloud.rows + stretch.first_source, job.targets.rows + stretch.start
        line.pending = job.pending + stretch.start
        memset(line.pending, 0, stretch.stop - stretch.start)
        spread_line(team, &line)
        evaluate_line(team, &line)
    release(team, mark)


cdef inline bint is_long(Stretch stretch) noexcept nogil:
    return max(stretch.stop - stretch.start, stretch.last_source - stretch.first_source) > LONG_STRETCH


cdef void sum_short_stretch(void* context, Py_ssize_t index, int thread) noexcept nogil:
    cdef const Stretches* stretches = <Stretches*>context
    cdef Team solo = alone(stretches.job.team)
    if not is_long(stretches.items[index]):
        sum_stretch(&solo, stretches.job, stretches.items[index], thread)


cdef void run_stretches(Team* team, Job* job) noexcept nogil:
    """Serve the targets in dense stretches, and flag the rest."""
    cdef const double* x = job.targets.coordinates
    cdef double h = job.p.bandwidth[0], reach = (MARGIN + 2) * NODE_SPACING * h
    cdef Py_ssize_t i, stop, start = 0, count = 0, n = job.targets.count
    cdef Stretches stretches
    cdef Stretch stretch
    stretches.job, stretches.items = job, <Stretch*>allocate(team, (n // STRETCH_STEP + 1) * sizeof(Stretch))
    if failed(team):
        return
    memset(job.pending, 1, n)
    while start < n:
        stop = start
        while stop < n and x[stop] - x[start] < WIDEST_STRETCH * h:
            i = min(stop + STRETCH_STEP, n)
            if x[i - 1] - x[max(stop - 1, start)] > DENSE_WIDTH * h:
                break
            stop = i
        if stop - start >= 2 * STRETCH_STEP:
            stretch.start, stretch.stop = start, stop
            stretch.first_source = first_beyond(&job.tree.cloud, x[start] - reach)
            stretch.last_source = first_beyond(&job.tree.cloud, x[stop - 1] + reach)
            if stretch.last_source > stretch.first_source:
                stretches.items[count] = stretch
                count += 1
        start = max(stop, start + STRETCH_STEP // 4)
    run(team, sum_short_stretch, &stretches, count, stretches_cost(team, job))
    for i in range(count):
        if is_long(stretches.items[i]) and not failed(team):
            sum_stretch(team, job, stretches.items[i], 0)


cdef bint stretches_apply(const Job* job) noexcept nogil:
    return job.p.d == 1 and not hides_other_rows(&job.p.exclusion) and has_all_sources(job) and has_many_sorted(job)


cdef double stretches_cost(Team* team, Job* job) noexcept nogil:
    return <double>STRETCH_ROW_COST * job.left * job.p.terms
