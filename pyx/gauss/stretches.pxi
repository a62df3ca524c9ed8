# The route of line.pxi on sorted points, a dense stretch at a time: for data too wide for one grid.

cdef enum:
    STRETCH_STEP = 64  # targets; they count as dense if they lie within DENSE_WIDTH
    DENSE_WIDTH = 12  # bandwidths
    WIDEST_STRETCH = 512  # bandwidths, so that a stretch's tables stay in cache
    LONG_STRETCH = 1 << 17  # points, above which the whole team works on one stretch

cdef struct Stretch:
    Py_ssize_t start, stop, first_source, last_source

cdef struct Stretches:
    const Sweep* job
    Stretch* items


cdef Py_ssize_t first_beyond(const Cloud* cloud, double x) noexcept nogil:
    cdef Py_ssize_t low = 0, high = cloud.count, middle
    while low < high:
        middle = (low + high) // 2
        low, high = (low, middle) if cloud.coordinates[middle] > x else (middle + 1, high)
    return low


cdef void sum_stretch(Team* team, const Sweep* job, Stretch stretch, int thread) noexcept nogil:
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


cdef void sum_by_stretches(Team* team, Sweep* job) noexcept nogil:
    """Serve the targets in dense stretches, and flag the rest."""
    cdef const double* x = job.targets.coordinates
    cdef double h = job.p.bandwidth[0], reach = (MARGIN + 2) * NODE_SPACING * h
    cdef Py_ssize_t i, stop, start = 0, count = 0, n = job.targets.count
    cdef Stretches stretches = Stretches(job, <Stretch*>allocate(team, (n // STRETCH_STEP + 1) * sizeof(Stretch)))
    cdef Stretch stretch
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
            stretches.items[count] = stretch
            count += stretch.last_source > stretch.first_source
        start = max(stop, start + STRETCH_STEP // 4)
    run(team, sum_short_stretch, &stretches, count, 10.0 * n * job.p.terms)
    for i in range(count):
        if is_long(stretches.items[i]) and not failed(team):
            sum_stretch(team, job, stretches.items[i], 0)
