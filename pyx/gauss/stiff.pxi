# Local linear fits whose weights are too unequal, or whose neighbours too flat, for normal equations.
#
# Sources arrive nearest first and are rotated into a triangular factor (Gentleman's square-root-free
# Givens). Each row of the factor keeps its own exponent, so a slope can rest on weights far below float64.

from libc.stdlib cimport realloc

cdef struct Candidate:
    double excess
    Py_ssize_t item  # a node, or minus one minus a source's place

cdef struct Heap:
    Candidate* items
    Py_ssize_t count, room

cdef struct Factor:  # columns: 1, delta for each axis, then each response less the pivot's
    Py_ssize_t rank, width, unknowns
    double* rows  # [row][column], 1 at the row's leading column
    double* weight
    double* birth  # the excess at which each row began; its weight is relative to the kernel there
    Py_ssize_t* lead
    double* incoming
    double* noise  # the size of what was subtracted from each entry of `incoming`


cdef void push(const Team* team, Heap* heap, double excess, Py_ssize_t item) noexcept nogil:
    cdef Py_ssize_t i = heap.count
    cdef Candidate* larger
    if not excess < INFINITY:
        return
    if i == heap.room:
        larger = <Candidate*>realloc(heap.items, (2 * i + 256) * sizeof(Candidate))
        if larger == NULL:
            fail(team, NO_MEMORY)
            return
        heap.items, heap.room = larger, 2 * i + 256
    while i and heap.items[(i - 1) // 2].excess > excess:
        heap.items[i], i = heap.items[(i - 1) // 2], (i - 1) // 2
    heap.items[i].excess, heap.items[i].item, heap.count = excess, item, heap.count + 1


cdef Candidate pop(Heap* heap) noexcept nogil:
    cdef Candidate first = heap.items[0], last = heap.items[heap.count - 1]
    cdef Py_ssize_t i = 0, child = 1
    heap.count -= 1
    while child < heap.count:
        child += child + 1 < heap.count and heap.items[child + 1].excess < heap.items[child].excess
        if last.excess <= heap.items[child].excess:
            break
        heap.items[i], i, child = heap.items[child], child, 2 * child + 1
    heap.items[i] = last
    return first


cdef Py_ssize_t eliminate(Factor* f, double weight, double excess, double rounding) noexcept nogil:
    """Rotate `incoming` into the factor, or with no weight just reduce it. Returns a new direction, or -1.

    `rounding` is what `excess` less a slope's birth falls short of the truth.
    """
    cdef Py_ssize_t k, j, lead = -1
    cdef double x, share, grown, keep_old, take_new, value
    cdef double* row
    for j in range(f.unknowns):
        f.noise[j] = fabs(f.incoming[j])
    for k in range(f.rank):
        x, row = f.incoming[f.lead[k]], f.rows + k * f.width
        x = x if fabs(x) > 4e-16 * f.noise[f.lead[k]] else 0  # a steep slope would magnify mere rounding
        share = weight * exp(min(f.birth[k] - excess - (rounding if k else 0), 1) / 2) if weight else 0
        grown = f.weight[k] + share * x * x
        keep_old, take_new, f.weight[k] = f.weight[k] / grown, share * x / grown, grown
        weight *= keep_old
        for j in range(f.width):
            value = f.incoming[j]
            f.incoming[j] -= x * row[j]
            if j < f.unknowns:
                f.noise[j] += fabs(x * row[j])
            row[j] = keep_old * row[j] + take_new * value
        f.incoming[f.lead[k]], row[f.lead[k]] = 0, 1
    for j in range(f.unknowns):
        if fabs(f.incoming[j]) <= 1e-13 * f.noise[j]:
            f.incoming[j] = 0
        elif lead < 0 or (lead > 0 and fabs(f.incoming[j]) > fabs(f.incoming[lead])):
            lead = j
    if lead >= 0 and weight * f.incoming[lead] ** 2 > 0:
        for j in range(f.width):
            f.rows[f.rank * f.width + j] = f.incoming[j] / f.incoming[lead]
        f.weight[f.rank], f.birth[f.rank], f.lead[f.rank] = weight * f.incoming[lead] ** 2, excess, lead
        f.rank += 1
    return lead


cdef bint reaches_target(Factor* f, const Query* q) noexcept nogil:
    """Reduce the target's row, whose responses then hold minus the prediction, and say if it is spanned."""
    cdef Py_ssize_t a
    memset(f.incoming, 0, f.width * sizeof(double))
    f.incoming[0] = 1
    for a in range(q.p.d):
        f.incoming[1 + a] = -lane(q.t.offset[a], 0)
    return eliminate(f, 0, 0, 0) < 0


cdef void take_least_slope(Factor* f) noexcept nogil:
    """Predict along the directions that the sources leave undetermined, by the slope of least norm."""
    cdef Py_ssize_t k, other, j
    cdef double* row
    cdef double* against
    cdef double dot, norm
    for k in range(1, f.rank):  # Gram-Schmidt, with the target's row last
        row, norm = f.rows + k * f.width, 0
        for j in range(1, f.unknowns):
            norm += row[j] * row[j]
        for other in range(k + 1, f.rank + 1):
            against, dot = f.rows + other * f.width if other < f.rank else f.incoming, 0
            for j in range(1, f.unknowns):
                dot += row[j] * against[j]
            for j in range(1, f.width):
                against[j] -= dot / norm * row[j]


cdef double settled_excess(Factor* f, const Query* q, const double* sizes, double excess) noexcept nogil:
    """The excess past which sources cannot move the prediction."""
    cdef double share = 1, result = 0, lever = 1 + excess
    cdef Py_ssize_t k
    if f.rank < f.unknowns and not reaches_target(f, q):
        return 1.1 * excess + 1
    for k in range(1, q.p.channels):
        if q.p.bound[k] > 0:
            share = min(share, sizes[k] / sizes[0] * q.p.total_weight / q.p.bound[k])
    for k in range(q.p.d):
        lever += lane(q.t.offset[k], 0) ** 2
    for k in range(f.rank):
        result = max(result, f.birth[k] + 2 * log(1e14 * lever * q.p.total_weight / f.weight[k]))
    return result - 2 * log(max(share, 1e-250))


cdef inline double excess_over(double x, double other, double target, double scale) noexcept nogil:
    cdef double total = x + other, part = total - x
    return (x - other) * scale * ((total - 2 * target + ((x - (total - part)) + (other - part))) * scale)


cdef void fit_stiff_row(const Sweep* job, Query* q, Heap* heap, Factor* f, double* sizes, Lanes row) noexcept nogil:
    cdef const Problem* p = job.p
    cdef const Cloud* cloud = &job.tree.cloud
    cdef Py_ssize_t a, c, place, j, pivot = <Py_ssize_t>lane(q.place, 0), second = 0, steps = 0
    cdef vec[LEAF] excess
    cdef Candidate item
    cdef double limit = 0, gap, kernel
    f.rank = heap.count = 0
    for c in range(p.channels):
        sizes[c] = 0
    push(job.team, heap, 0, -1 - pivot)
    push(job.team, heap, 0, 1)
    while heap.count:
        item, steps = pop(heap), steps + 1
        if steps % 4096 == 0 and poll(job.team):
            return
        if item.excess > limit and f.rank:
            limit = settled_excess(f, q, sizes, item.excess)
            if item.excess > limit:
                break
        if item.item >= job.tree.first_leaf:
            place = (item.item - job.tree.first_leaf) * LEAF
            leaf_excess(q, place, p.d, excess, NULL)
            for j in range(LEAF):
                if place + j != pivot:
                    push(job.team, heap, lane(excess[j], 0), -1 - place - j)
        elif item.item > 0:
            for j in range(2 * item.item, 2 * item.item + 2):
                push(job.team, heap, lane(node_excess(q, j, p.d), 0), j)
        else:
            place, f.incoming[0], kernel = -1 - item.item, 1, exp(-item.excess / 2)
            for a in range(p.d):
                f.incoming[1 + a] = (cloud.coordinates[a * cloud.stride + place] - lane(q.pivot[a], 0)) * p.scale[a]
            for c in range(p.channels):
                sizes[c] += kernel * fabs(cloud.values[c * cloud.stride + place])
            for c in range(1, p.channels):
                f.incoming[p.d + c] = response(p, cloud, place, c) - response(p, cloud, pivot, c)
            if p.d == 1 and f.rank == 2:  # two sources nearly as far on opposite sides share the slope
                gap = excess_over(cloud.coordinates[place], cloud.coordinates[second], lane(q.target[0], 0), p.scale[0])
                eliminate(f, cloud.values[place], item.excess, gap - (item.excess - f.birth[1]))
            else:
                second = place
                eliminate(f, cloud.values[place], item.excess, 0)
    if not reaches_target(f, q):
        take_least_slope(f)
    for c in range(1, p.channels):
        put_prediction(p, c, row, splat(response(p, cloud, pivot, c) - f.incoming[p.d + c]))


cdef inline double response(const Problem* p, const Cloud* cloud, Py_ssize_t place, Py_ssize_t channel) noexcept nogil:
    return entry(&p.y, cloud.rows[place], channel - 1)[0] * p.unit[channel]


cdef void fit_stiff_batch(void* context, Py_ssize_t batch, int thread) noexcept nogil:
    cdef const Sweep* job = <Sweep*>context
    cdef const Problem* p = job.p
    cdef Team solo = alone(job.team)
    cdef Query q = new_query(job, thread)
    cdef Heap heap
    cdef Factor f
    cdef Py_ssize_t i, a, near = 0, row
    heap.items, heap.room = NULL, 0
    f.unknowns, f.width = p.d + 1, p.d + p.channels
    f.rows = doubles(&solo, (f.unknowns + 6) * f.width)
    f.weight = f.rows + f.unknowns * f.width
    f.birth, f.incoming, f.noise = f.weight + f.width, f.weight + 2 * f.width, f.weight + 3 * f.width
    f.lead = <Py_ssize_t*>(f.weight + 4 * f.width)
    for i in range(64 * batch, min(64 * (batch + 1), job.targets.count)):
        if poll(&solo):
            break
        row = job.targets.rows[i]
        for a in range(p.d):
            q.target[a] = splat(job.targets.coordinates[a * job.targets.stride + i])
        q.owner = splat(job.targets.owners[i] if p.held_out else -2)
        find_pivots(&q, near)
        near = max(<Py_ssize_t>lane(q.place, 0), 0)
        fit_stiff_row(job, &q, &heap, &f, f.weight + 5 * f.width, lanes_from(row, NULL, row + 1))
    free(heap.items)
    release(&solo, NULL)


cdef void fit_stiff_lines(Team* team, Sweep* job) noexcept nogil:
    run(team, fit_stiff_batch, job, ceil_div(job.targets.count, 64), 2000.0 * job.targets.count * job.p.d)
