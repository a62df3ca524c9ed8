# Crowded targets in one dimension, at any distance from the sources.
#
# For targets at u from their centre and sources at s from theirs, the kernel is a function of u, times one
# of s, times exp(u s). Only that last factor is expanded, so every term keeps its relative accuracy. That
# serves far clusters, folds that hold a whole region, and responses that vanish or explode.

cdef enum:
    SERIES = 24  # terms of exp(u s) for |u| <= 1 and |s| <= 2: the rest is below 2e-16 of it
    LEAST_CROWD = 32
    MOST_PATCHES = 192

cdef double[SERIES] TAYLOR = [1 / math.factorial(k) for k in range(24)]

cdef struct Patch:  # sources within four bandwidths of each other
    Py_ssize_t start, stop
    double low, high, slope  # `slope` is the centre's distance from the pivot, in bandwidths

cdef struct Crowd:  # targets within two bandwidths of each other, all of one fold
    Query* q
    double centre, radius, limit
    double widest  # the greatest half-width of a patch
    Py_ssize_t count
    Patch[MOST_PATCHES + 1] patches
    Py_ssize_t width
    double* series  # [patch][term][power], then the patch's magnitude in each channel and its weight * |delta|

cdef struct Crowds:
    const Sweep* job
    int32_t* bounds  # [crowd][start, stop]


cdef void add_patch(Crowd* crowd, Py_ssize_t start, Py_ssize_t stop, double low, double high) noexcept nogil:
    cdef Patch* last = crowd.patches + crowd.count - 1
    if crowd.count and start - last.stop < LEAF and (max(high, last.high) - min(low, last.low)) * crowd.q.p.scale[0] <= 4:
        last.stop, last.low, last.high = stop, min(low, last.low), max(high, last.high)
    elif crowd.count <= MOST_PATCHES:
        last[1].start, last[1].stop, last[1].low, last[1].high = start, stop, low, high
        crowd.count += 1


cdef inline bint within_limit(const Crowd* crowd, double low, double high) noexcept nogil:
    """Whether a stretch can come within the limit for a target at either end of the crowd."""
    cdef double pivot = lane(crowd.q.pivot[0], 0), scale = crowd.q.p.scale[0], u, delta
    cdef int side
    for side in range(2):
        u = crowd.radius * (2 * side - 1)
        delta = (min(max(crowd.centre + u / scale, low), high) - pivot) * scale
        if delta * (delta + 2 * (lane(crowd.q.t.offset[0], 0) - u)) < crowd.limit:
            return True
    return False


cdef void find_patches(Crowd* crowd, Py_ssize_t node, Py_ssize_t start, Py_ssize_t size) noexcept nogil:
    cdef const Tree* tree = crowd.q.tree
    cdef double low = tree.boxes[2 * node], high = tree.boxes[2 * node + 1], x
    cdef Py_ssize_t i, stop = min(start + size, tree.cloud.count)
    if tree.owners[node] in (NOBODY, lane(crowd.q.owner, 0)) or not within_limit(crowd, low, high):
        return
    if (high - low) * crowd.q.p.scale[0] <= (4 if size == LEAF else 0.5):
        add_patch(crowd, start, stop, low, high)
    elif size > LEAF:
        find_patches(crowd, 2 * node, start, size // 2)
        find_patches(crowd, 2 * node + 1, start + size // 2, size // 2)
    else:
        for i in range(start, stop):
            x = tree.cloud.coordinates[i]
            if tree.cloud.values[i] > 0 and within_limit(crowd, x, x):
                add_patch(crowd, i, i + 1, x, x)


cdef void add_series(double* series, const double* values, const double* s, Py_ssize_t count) noexcept nogil:
    cdef vec[SERIES] total
    cdef vec even, odd, square
    cdef Py_ssize_t i
    cdef int k
    for k in range(SERIES):
        total[k] = splat(0.0)
    for i from 0 <= i < count by LANES:
        even, square = load(values + i), load(s + i) * load(s + i)
        odd = even * load(s + i)
        for k in range(SERIES // 2):
            total[2 * k], total[2 * k + 1] = total[2 * k] + even, total[2 * k + 1] + odd
            even, odd = even * square, odd * square
    for k in range(SERIES // LANES):
        store(series + k * LANES, load(series + k * LANES) + sum_each(total + k * LANES) * load(TAYLOR + k * LANES))


cdef void expand_patch(const Crowd* crowd, Patch* patch, double* series) noexcept nogil:
    cdef const Query* q = crowd.q
    cdef const Problem* p = q.p
    cdef const Cloud* cloud = &q.tree.cloud
    cdef double[TILE] kernel, s, deltas, values
    cdef double centre = patch.low / 2 + patch.high / 2
    cdef double* sizes = series + p.terms * SERIES
    cdef Py_ssize_t start, count, i, c
    cdef vec x, delta, value, size
    cdef bits present
    cdef int order
    patch.slope = (centre - lane(q.pivot[0], 0)) * p.scale[0]
    memset(series, 0, crowd.width * sizeof(double))
    for start from patch.start <= start < patch.stop by TILE:
        count = min(<Py_ssize_t>TILE, patch.stop - start)
        for i from 0 <= i < count by LANES:
            x = load(cloud.coordinates + start + i)
            present = first_lanes(count - i) & at_most(splat(patch.low), x) & at_most(x, splat(patch.high))
            present = present & less(splat(0.0), load(cloud.values + start + i))
            if p.labels != NULL:
                present = present & ~equal(q.owner, load_ints(cloud.owners + start + i))
            delta = keep(present, (x - q.pivot[0]) * p.scale[0])
            store(kernel + i, keep(present, vexp2(axis_excess(q, 0, 1, x) * -HALF_LOG2_E)))
            store(s + i, keep(present, (x - centre) * p.scale[0]))
            store(deltas + i, delta)
        for c in range(p.channels):
            for order in range(order_of(p, c) + 1):
                size = splat(0.0)
                for i from 0 <= i < count by LANES:
                    value = load(kernel + i) * load(cloud.values + c * cloud.stride + start + i) if order == 0 else (
                        load(values + i) * load(deltas + i)
                    )
                    store(values + i, value)
                    size = size + vabs(value)
                add_series(series + (first_term(p, c) + order) * SERIES, values, s, count)
                if order == 0 or (c == 0 and order == 1):
                    sizes[p.channels if order else c] += sum_lanes(size)


cdef bint expand_sources(Crowd* crowd) noexcept nogil:
    """Expand all patches that matter, widening the limit until it is seen to be enough."""
    cdef const Problem* p = crowd.q.p
    cdef Tally* t = &crowd.q.t
    cdef Py_ssize_t i, c
    cdef const double* series
    cdef double share, least, needed = 90 + 2 * log(<double>p.x.rows) + (24 if p.weight_order else 0)
    crowd.limit = 0
    while crowd.limit < needed:
        crowd.limit, crowd.count, crowd.widest = needed + 4, 0, 0
        find_patches(crowd, 1, 0, crowd.q.tree.first_leaf * LEAF)
        if crowd.count > MOST_PATCHES:
            return False
        clear_sums(p, t)
        for i in range(crowd.count):
            series = crowd.series + i * crowd.width
            expand_patch(crowd, crowd.patches + i, <double*>series)
            if fabs(crowd.patches[i].slope) * crowd.radius > 200:
                return False
            crowd.widest = max(crowd.widest, (crowd.patches[i].high - crowd.patches[i].low) * p.scale[0] / 2)
            share = exp(-crowd.radius * (fabs(crowd.patches[i].slope) + 2))
            for c in range(p.channels):
                t.size[c] = t.size[c] + share * series[p.terms * SERIES + c]
            for c in range(p.weight_terms):
                t.sums[c] = t.sums[c] + share * series[c * SERIES]
        least = 1
        for c in range(p.channels):
            if p.bound[c] > 0:
                least = min(least, lane(t.size[c], 0) / p.bound[c])
        if p.weight_order and p.output == PREDICTION:
            least *= lane(slope_share(p, t), 0)
        needed = lane(negligible_excess(splat(least)), 0)
    return True


cdef inline vec series_at(const double* series, vec u) noexcept nogil:
    cdef vec square = u * u, even = splat(series[SERIES - 2]), odd = splat(series[SERIES - 1])
    cdef int k
    for k in reversed(range(SERIES // 2 - 1)):
        even, odd = even * square + series[2 * k], odd * square + series[2 * k + 1]
    return even + odd * u


cdef int evaluate_crowd(const Crowd* crowd, Tally* t, vec x, Lanes rows) noexcept nogil:
    cdef const Problem* p = crowd.q.p
    cdef vec u = (x - crowd.centre) * p.scale[0], factor, own, spread = vexp(crowd.widest * vabs(u))
    cdef double tail = crowd.q.tree.omitted * 1e6 + (exp(-crowd.limit / 2) if crowd.limit < 1380 else 0)
    cdef const double* series
    cdef Py_ssize_t i, k, c
    cdef int order
    clear_sums(p, t)
    t.offset[0] = (crowd.q.pivot[0] - x) * p.scale[0]
    for i in range(crowd.count):
        series, factor = crowd.series + i * crowd.width, vexp(u * crowd.patches[i].slope)
        for k in range(p.terms):
            t.sums[k] = t.sums[k] + factor * series_at(series + k * SERIES, u)
        for c in range(p.channels):
            t.size[c] = t.size[c] + factor * series[p.terms * SERIES + c]
        t.reach[0] = t.reach[0] + factor * series[p.terms * SERIES + p.channels]
    factor = 0.5 * t.offset[0] * t.offset[0]
    for c in range(p.channels):
        t.error[c] = 4e-15 * t.size[c] * spread + tail * p.bound[c]
        t.size[c] = t.size[c] / spread
        if p.held_out and p.labels == NULL:
            own = channel_at(p, c, rows)
            own = keep(~equal(own, splat(0.0)), own * vexp(factor))
            t.size[c] = t.size[c] - vabs(own)
            for order in range(order_of(p, c) + 1):
                t.sums[first_term(p, c) + order], own = t.sums[first_term(p, c) + order] - own, -own * t.offset[0]
    if p.weight_order:
        measure_reach(p, t, 0)
    return finish(p, t, rows, -factor, True)


cdef void sum_crowd(void* context, Py_ssize_t index, int thread) noexcept nogil:
    cdef const Sweep* job = (<Crowds*>context).job
    cdef const Problem* p = job.p
    cdef Py_ssize_t i, start = (<Crowds*>context).bounds[2 * index], stop = (<Crowds*>context).bounds[2 * index + 1]
    cdef const double* x = job.targets.coordinates
    cdef Team solo = alone(job.team)
    cdef Query q = new_query(job, thread)
    cdef Crowd crowd
    cdef double low = x[start], high = x[start]
    for i in range(start, stop):
        low, high = min(low, x[i]), max(high, x[i])
    crowd.q, crowd.centre = &q, low / 2 + high / 2
    crowd.radius = max(high - crowd.centre, crowd.centre - low) * p.scale[0]
    crowd.width = p.terms * SERIES + p.channels + 1
    crowd.series = doubles(&solo, MOST_PATCHES * crowd.width)
    q.target[0], q.owner = splat(crowd.centre), splat(-2 if p.labels == NULL else job.targets.owners[start])
    q.slack = 0
    find_pivots(&q, start * job.tree.cloud.count // job.targets.count)
    cdef bint ready = not failed(&solo) and lane(q.place, 0) >= 0 and crowd.radius <= 1.01 and expand_sources(&crowd)
    if ready and (not recentre(&q) or expand_sources(&crowd)):
        memset(job.pending + start, 0, stop - start)
        for i from start <= i < stop by LANES:
            if (i - start) % 65536 == 65536 - LANES and poll(&solo):
                break
            prefetch_outputs(p, job.targets.rows + min(i + LANES, job.targets.stride - LANES))
            mark(job.pending + i, evaluate_crowd(&crowd, &q.t, load(x + i), lanes_from(i, job.targets.rows, stop)))
    release(&solo, NULL)


cdef void sum_by_expansions(Team* team, Sweep* job) noexcept nogil:
    """Serve the targets that come in crowds, and flag the rest."""
    cdef Cloud targets = job.targets
    cdef Py_ssize_t stop, start = 0, count = 0, most = 4096 + targets.count // 8
    cdef double low, high, width = 2 * job.p.bandwidth[0]
    cdef const double* x = targets.coordinates
    cdef Crowds crowds
    crowds.job, crowds.bounds = job, <int32_t*>allocate(team, 8 * (targets.count // LEAST_CROWD + 1))
    if failed(team):
        return
    memset(job.pending, 1, targets.count)
    while start + LEAST_CROWD <= targets.count:
        if fabs(x[start + LEAST_CROWD - 1] - x[start]) > width:
            start += 4
            continue
        low, high, stop = x[start], x[start], start + 1
        while stop < min(targets.count, start + most) and max(high, x[stop]) - min(low, x[stop]) <= width:
            if job.p.labels != NULL and targets.owners[stop] != targets.owners[start]:
                break
            low, high, stop = min(low, x[stop]), max(high, x[stop]), stop + 1
        if stop - start >= LEAST_CROWD:
            crowds.bounds[2 * count], crowds.bounds[2 * count + 1], count = start, stop, count + 1
        start = stop
    run(team, sum_crowd, &crowds, count, 20.0 * targets.count * job.p.terms)
