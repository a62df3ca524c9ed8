# Direct sums over a tree of bounding boxes: accurate for any target, in any dimension.
#
# Kernels are taken relative to a pivot, a source near the target, so that nothing underflows. A box is
# skipped only if all sources at its distance could not matter beside what each channel has summed so far.

cdef enum:
    LEAF = 16
    SEVERAL = -1
    NOBODY = -3
    FAR_PIVOT = 400  # a squared distance; up to it, rounding moves a kernel by under 2e-13
    TREE_BATCH = 16  # vectors of targets in a task

cdef struct Tree:  # node 1 is the root, node k has children 2k and 2k + 1, and leaves are runs of the cloud
    Cloud cloud
    Py_ssize_t first_leaf
    double* boxes  # [node][axis][low, high]; inverted past the end of the cloud
    int32_t* owners  # the one owner of a node's sources of positive weight, or else SEVERAL or NOBODY
    double omitted  # a bound on the kernel, beside the pivot's, of sources that are not in the cloud

cdef struct Sweep:  # a route that goes through sorted targets
    const Team* team
    const Problem* p
    Tree tree
    Cloud targets
    uint8_t* pending  # for each of `targets`
    Py_ssize_t crowded  # how many targets came in crowds and were flagged all the same
    double* totals  # NULL, or for each row: channel 0's sum where the lattice has it, else 0

cdef struct Query:  # one vector of targets
    const Problem* p
    const Tree* tree
    Tally t
    vec* target
    vec* pivot
    vec mirror, mirror_rest  # in one dimension, the pivot's reflection in the target, to twice the digits
    vec owner, limit  # sources whose squared distance exceeds the pivot's by `limit` are passed over
    vec place  # of the pivot in the cloud, or -1
    double slack
    bint far  # whether a pivot is so far away that the axes' excesses can cancel


cdef inline int32_t joint_owner(int32_t a, int32_t b) noexcept nogil:
    return b if a == NOBODY else a if b == NOBODY or a == b else SEVERAL


cdef void box_leaves(void* context, Py_ssize_t batch, int thread) noexcept nogil:
    cdef const Sweep* job = <Sweep*>context
    cdef Tree tree = job.tree
    cdef Py_ssize_t leaf, a, i, start, d = job.p.d
    cdef vec low, high, v
    cdef int32_t owner
    for leaf in range(1024 * batch, min(1024 * (batch + 1), tree.first_leaf)):
        start = leaf * LEAF
        for a in range(d):
            low, high = splat(INFINITY), splat(-INFINITY)
            for i from start <= i < (start + LEAF if start < tree.cloud.count else 0) by LANES:
                v = load(tree.cloud.coordinates + a * tree.cloud.stride + i)
                low, high = vmin(low, v), vmax(high, v)
            tree.boxes[2 * ((tree.first_leaf + leaf) * d + a)] = min_lanes(low)
            tree.boxes[2 * ((tree.first_leaf + leaf) * d + a) + 1] = max_lanes(high)
        owner = NOBODY
        for i in range(start, min(start + LEAF, tree.cloud.count)):
            if tree.cloud.values[i] > 0 and owner != SEVERAL:
                owner = joint_owner(owner, tree.cloud.owners[i])
        tree.owners[tree.first_leaf + leaf] = owner


cdef void grow_tree(Team* team, Sweep* job) noexcept nogil:
    cdef Tree* tree = &job.tree
    cdef Py_ssize_t node, k, width = 2 * job.p.d
    cdef const double* left
    tree.first_leaf = 4
    while tree.first_leaf * LEAF < tree.cloud.count:
        tree.first_leaf *= 2
    tree.boxes = doubles(team, 2 * tree.first_leaf * width)
    tree.owners = <int32_t*>allocate(team, 8 * tree.first_leaf)
    run(team, box_leaves, job, ceil_div(tree.first_leaf, 1024), 0.4 * tree.cloud.count * width)
    for node in reversed(range(1, 1 if failed(team) else tree.first_leaf)):
        left = tree.boxes + 2 * node * width
        for k from 0 <= k < width by 2:
            tree.boxes[node * width + k] = min(left[k], left[width + k])
            tree.boxes[node * width + k + 1] = max(left[k + 1], left[width + k + 1])
        tree.owners[node] = joint_owner(tree.owners[2 * node], tree.owners[2 * node + 1])


cdef inline void set_pivot(Query* q, Py_ssize_t axis, vec pivot) noexcept nogil:
    cdef vec twice = 2.0 * q.target[axis], part
    q.pivot[axis], q.t.offset[axis] = pivot, (pivot - q.target[axis]) * q.p.scale[axis]
    q.mirror = twice - pivot
    part = q.mirror - twice
    q.mirror_rest = (twice - (q.mirror - part)) - (pivot + part)


cdef inline vec axis_excess(const Query* q, Py_ssize_t axis, Py_ssize_t d, vec x) noexcept nogil:
    """Squared distance less the pivot's, in a form that stays accurate however far away the target is."""
    cdef vec delta = (x - q.pivot[axis]) * q.p.scale[axis]
    if d == 1:  # also for a source as far on the other side, as in rounded data
        return delta * (((x - q.mirror) - q.mirror_rest) * q.p.scale[0])
    return delta * (delta + 2.0 * q.t.offset[axis])


cdef Wide exact_excess(const Query* q, const vec* x) noexcept nogil:
    """The excess over all axes, with twice the digits."""
    cdef Wide scale, delta, beyond, total = widen(splat(0.0))
    cdef Py_ssize_t a
    for a in range(q.p.d):
        scale, delta = wide_reciprocal(widen(splat(q.p.bandwidth[a]))), exact_sum(x[a], -q.pivot[a])
        beyond = wide_sum(exact_sum(x[a], -q.target[a]), exact_sum(q.pivot[a], -q.target[a]))
        total = wide_sum(total, wide_product(wide_product(delta, scale), wide_product(beyond, scale)))
    return total


cdef inline vec axis_rounding(const Query* q, Py_ssize_t axis, vec x) noexcept nogil:
    """A bound on the error of `axis_excess` in several dimensions."""
    cdef vec delta = vabs(x - q.pivot[axis]) * q.p.scale[axis]
    return vmin(1e-15 * delta * (delta + 2.0 * vabs(q.t.offset[axis])), splat(1e300))


cdef void sharpen_excess(const Query* q, Py_ssize_t start, vec* excess) noexcept nogil:
    """Redo the excesses in a leaf whose rounding could matter, as when two far sources are equally far."""
    cdef const Cloud* cloud = &q.tree.cloud
    cdef vec* x = q.t.spare + (2 + LEAF) * q.p.d
    cdef vec rounding
    cdef bits blurred
    cdef Py_ssize_t a
    cdef int j
    for j in range(LEAF):
        rounding = splat(0.0)
        for a in range(q.p.d):
            x[a] = splat(cloud.coordinates[a * cloud.stride + start + j])
            rounding = rounding + axis_rounding(q, a, x[a])
        blurred = less(splat(1e-13), rounding) & less(excess[j] - rounding, q.limit) & less(rounding, splat(1e290))
        if lane_flags(blurred):
            excess[j] = where(blurred, exact_excess(q, x).high, excess[j])


cdef inline vec node_excess(const Query* q, Py_ssize_t node, Py_ssize_t d) noexcept nogil:
    """The least excess in a node's box; infinite if it is empty or holds only the target's fold."""
    cdef const double* box = q.tree.boxes + 2 * node * d
    cdef vec nearest, excess = splat(0.0)
    cdef Py_ssize_t a
    if q.tree.owners[node] == NOBODY:
        return splat(INFINITY)
    for a in range(d):
        nearest = clamp(q.target[a], box[2 * a], box[2 * a + 1])
        excess = excess + axis_excess(q, a, d, nearest)
        if d > 1 and q.far:
            excess = excess - axis_rounding(q, a, nearest)
    if q.tree.owners[node] != SEVERAL:
        excess = where(equal(q.owner, splat(q.tree.owners[node])), splat(INFINITY), excess)
    return excess


cdef inline void leaf_excess(const Query* q, Py_ssize_t start, Py_ssize_t d, vec* excess, vec* deltas) noexcept nogil:
    """Each source's excess, infinite where it is held out or weightless. `deltas` may be a constant NULL."""
    cdef const Cloud* cloud = &q.tree.cloud
    cdef Py_ssize_t a
    cdef double[LEAF] absent, owners
    cdef vec x
    cdef int j
    for j from 0 <= j < LEAF by LANES:
        store(absent + j, keep(at_most(load(cloud.values + start + j), splat(0.0)), splat(INFINITY)))
        store(owners + j, load_ints(cloud.owners + start + j))
    for j in range(LEAF):
        excess[j] = vmax(keep(equal(q.owner, splat(owners[j])), splat(INFINITY)), splat(absent[j]))
    for a in range(d):
        for j in range(LEAF):
            x = splat(cloud.coordinates[a * cloud.stride + start + j])
            excess[j] = excess[j] + axis_excess(q, a, d, x)
            if deltas != NULL:
                deltas[a * LEAF + j] = clamp((x - q.pivot[a]) * q.p.scale[a], -1e150, 1e150)
    if d > 1 and q.far:
        sharpen_excess(q, start, excess)


cdef inline vec pivot_square(const Query* q) noexcept nogil:
    """The squared distance from the target to the pivot."""
    cdef vec square = splat(0.0)
    cdef Py_ssize_t a
    for a in range(q.p.d):
        square = square + q.t.offset[a] * q.t.offset[a]
    return square


cdef inline void search_leaf(Query* q, Py_ssize_t start, Py_ssize_t d) noexcept nogil:
    """Move pivots to any source that is clearly nearer."""
    cdef vec[LEAF] excess
    cdef int32_t[LANES] places
    cdef vec best, place
    cdef bits moved
    cdef Py_ssize_t a
    cdef int j, attempt
    for attempt in range(32):
        leaf_excess(q, start, d, excess, NULL)
        best, place = q.limit, splat(0.0)
        for j in range(LEAF):
            place = where(less(excess[j], best), splat(j), place)
            best = vmin(excess[j], best)
        moved = less(best, q.limit)
        if not lane_flags(moved):
            return
        q.place, q.limit = where(moved, place + <double>start, q.place), where(moved, splat(-q.slack), q.limit)
        store_ints(places, place + <double>start)
        for a in range(d):
            place = gather(q.tree.cloud.coordinates + a * q.tree.cloud.stride, places)
            set_pivot(q, a, where(moved, place, q.pivot[a]))
        q.far = lane_flags(less(splat(1e7), pivot_square(q))) != 0  # nearer, rounding cannot mislead a search
        if not lane_flags(moved & less(splat(1e9), vabs(best))):
            return  # after a longer move, rounding may have hidden a nearer source


cdef inline vec leaf_dot(const vec* a, const vec* b) noexcept nogil:
    cdef vec even = splat(0.0), odd = splat(0.0)
    cdef int j
    for j in range(LEAF):
        even, odd = odd, even + (a[j] if b == NULL else a[j] * b[j])
    return even + odd


cdef inline void sum_leaf(Query* q, Py_ssize_t start, Py_ssize_t d, bint monomials) noexcept nogil:
    cdef const Problem* p = q.p
    cdef vec[LEAF] kernel, terms, moments
    cdef vec* deltas = q.t.spare + 2 * d
    cdef vec* sums
    cdef vec least = splat(INFINITY)
    cdef const double* values
    cdef Py_ssize_t c, a, b
    cdef int j
    leaf_excess(q, start, d, kernel, deltas if monomials else NULL)
    for j in range(LEAF):
        kernel[j] = vexp2(kernel[j] * -HALF_LOG2_E)
    for c in range(p.channels):
        values, sums = q.tree.cloud.values + c * q.tree.cloud.stride + start, q.t.sums + first_term(p, c)
        for j in range(LEAF):
            terms[j] = kernel[j] * values[j]
        sums[0] = sums[0] + leaf_dot(terms, NULL)
        for j in range(LEAF if p.cancels[c] else 0):
            moments[j] = vabs(terms[j])
        q.t.size[c] = q.t.size[c] + leaf_dot(moments, NULL) if p.cancels[c] else vabs(sums[0])
        if p.bound[c] > 0:
            least = vmin(least, q.t.size[c] * (1 / p.bound[c]))
        for a in range(d if monomials and order_of(p, c) else 0):
            for j in range(LEAF):
                moments[j] = terms[j] * deltas[a * LEAF + j]
            sums[1 + a] = sums[1 + a] + leaf_dot(moments, NULL)
            for b in range(a + 1 if order_of(p, c) == 2 else 0):
                sums[product_term(d, a, b)] = sums[product_term(d, a, b)] + leaf_dot(moments, deltas + b * LEAF)
            if c == 0:
                for j in range(LEAF):
                    moments[j] = vabs(moments[j])
                q.t.reach[a] = q.t.reach[a] + leaf_dot(moments, NULL)
    if monomials and p.output == PREDICTION:  # a slope can rest on sources of little weight
        least = least * slope_share(p, &q.t)
    q.limit = negligible_excess(least)


cdef inline vec slope_share(const Problem* p, const Tally* t) noexcept nogil:
    """How much further than for a mean the sums must be taken for a line: the narrowest spread."""
    cdef vec share = splat(1e-3)
    cdef Py_ssize_t a
    for a in range(p.d):
        share = vmin(1e-4 * t.sums[product_term(p.d, a, a)] / (t.sums[0] * (1.0 + vabs(t.offset[a]))), share)
    return share


cdef inline vec negligible_excess(vec share) noexcept nogil:
    """The excess at which the kernel is below 2^-46 of `share`, or underflows."""
    cdef vec exponent = from_bits(as_bits(vabs(share)) >> 52 | as_bits(splat(ROUNDER))) - (ROUNDER + 1023.0)
    return vmin(46.0 - exponent, splat(1000.0)) * (1 / HALF_LOG2_E)


cdef inline void visit_in(Query* q, Py_ssize_t node, bint summing, Py_ssize_t d) noexcept nogil:
    """Search or sum a node that is within the limit, its nearer child first."""
    cdef Py_ssize_t start = (node - q.tree.first_leaf) * LEAF
    cdef vec left, right
    cdef int first
    if start < 0:
        left, right = node_excess(q, 2 * node, d), node_excess(q, 2 * node + 1, d)
        first = min_lanes(where(less(right, q.limit), right, splat(INFINITY))) < min_lanes(
            where(less(left, q.limit), left, splat(INFINITY))
        )
        if lane_flags(less(right if first else left, q.limit)):
            visit(q, 2 * node + first, summing)
            if not summing:  # the pivots have moved
                left = right = node_excess(q, 2 * node + 1 - first, d)
        if lane_flags(less(left if first else right, q.limit)):
            visit(q, 2 * node + 1 - first, summing)
    elif not summing:
        search_leaf(q, start, d)
    elif q.p.weight_order:
        sum_leaf(q, start, d, True)
    else:
        sum_leaf(q, start, d, False)


cdef void visit(Query* q, Py_ssize_t node, bint summing) noexcept nogil:
    if q.p.d == 1:  # a constant here removes the loops over axes
        visit_in(q, node, summing, 1)
    else:
        visit_in(q, node, summing, q.p.d)


cdef void climb(Query* q, Py_ssize_t leaf, bint summing) noexcept nogil:
    """Visit the whole tree outwards from a leaf near the targets."""
    cdef Py_ssize_t node = leaf, d = q.p.d
    if lane_flags(less(node_excess(q, leaf, d), q.limit)):
        visit(q, leaf, summing)
    while node > 1:
        if lane_flags(less(node_excess(q, node ^ 1, 1) if d == 1 else node_excess(q, node ^ 1, d), q.limit)):
            visit(q, node ^ 1, summing)
        node >>= 1


cdef inline Query new_query(const Sweep* job, int thread) noexcept nogil:
    cdef Query q
    q.p, q.tree, q.t = job.p, &job.tree, tally_of(job.p, thread)
    q.target, q.pivot = q.t.spare, q.t.spare + job.p.d
    q.slack = 0 if job.p.weight_order else 100  # only a line needs the very nearest
    return q


cdef void find_pivots(Query* q, Py_ssize_t near) noexcept nogil:
    """Given `target` and `owner`, and a place in the cloud that may be near them."""
    cdef Py_ssize_t a
    for a in range(q.p.d):
        set_pivot(q, a, q.target[a])
    q.limit, q.place, q.far = splat(INFINITY), splat(-1.0), False
    climb(q, q.tree.first_leaf + near // LEAF, False)
    q.far = lane_flags(less(splat(FAR_PIVOT), pivot_square(q))) != 0


cdef inline void clear_sums(const Problem* p, Tally* t) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(p.terms + 2 * p.channels):  # with errors and sizes
        t.sums[k] = splat(0.0)
    for k in range(p.d):
        t.reach[k] = splat(0.0)


cdef void sum_about_pivots(Query* q, Py_ssize_t near) noexcept nogil:
    clear_sums(q.p, &q.t)
    q.limit = negligible_excess(splat(0.0))
    climb(q, q.tree.first_leaf + near // LEAF, True)


cdef bint recentre(Query* q) noexcept nogil:
    """If the weight has gathered away from a pivot, as on one heavy row, a line's moments cancel: move there."""
    cdef const Problem* p = q.p
    cdef const vec* sums = q.t.sums
    cdef Py_ssize_t a
    cdef bits moved = less(splat(0.0), splat(0.0))
    if p.weight_order == 0 or p.output != PREDICTION or q.tree.omitted > 0:
        return False
    for a in range(p.d):
        moved = moved | less(0.99 * sums[product_term(p.d, a, a)], sums[1 + a] / sums[0] * sums[1 + a])
    for a in range(p.d if lane_flags(moved) else 0):
        set_pivot(q, a, q.pivot[a] + keep(moved, sums[1 + a] / sums[0] * p.bandwidth[a]))
    return lane_flags(moved) != 0


cdef void sum_batch(void* context, Py_ssize_t batch, int thread) noexcept nogil:
    cdef const Sweep* job = <Sweep*>context
    cdef const Problem* p = job.p
    cdef Query q = new_query(job, thread)
    cdef Py_ssize_t i, a, c, near = batch * TREE_BATCH * LANES * job.tree.cloud.count // job.targets.count
    cdef bint shared = job.targets.rows == job.tree.cloud.rows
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
        q.owner = load_ints(job.targets.owners + i) if p.held_out else splat(-2.0)
        prefetch_outputs(p, job.targets.rows + i)
        find_pivots(&q, i if shared else near)
        near = i if shared else max(<Py_ssize_t>lane(q.place, 0), 0)
        lost, rows = lane_flags(less(q.place, splat(0.0))), lanes_from(i, job.targets.rows, job.targets.count)
        sum_about_pivots(&q, near)
        if recentre(&q):
            sum_about_pivots(&q, near)
        exponent = -0.5 * pivot_square(&q)
        if job.totals != NULL:
            totals = dense(job.totals, p.targets.rows, 1)
            for c in range(1, p.channels):
                q.t.sums[c] = q.t.sums[c] * vexp(exponent)
            q.t.sums[0], exponent, lost = fetch(&totals, 0, rows), splat(0.0), 0
            q.t.size[0] = q.t.sums[0]
        for c in range(p.channels):
            q.t.error[c] = 2e-15 * q.t.size[c] + job.tree.omitted * p.bound[c]
        for a in range(p.d if p.weight_order else 0):
            measure_reach(p, &q.t, a)
        if lost and p.output <= PREDICTION:  # distances overflow
            fail(job.team, NOT_FINITE)
        mark(job.pending + i, finish(p, &q.t, rows, exponent, True))


cdef inline void measure_reach(const Problem* p, Tally* t, Py_ssize_t axis) noexcept nogil:
    """For routes whose errors are relative to each term, given the sum of weight * |delta| in `reach`."""
    t.span[axis] = keep(less(splat(0.0), t.reach[axis]), t.sums[product_term(p.d, axis, axis)] / t.reach[axis])
    t.reach[axis] = t.reach[axis] / t.sums[0]


cdef void sum_by_tree(Team* team, Sweep* job) noexcept nogil:
    cdef double work = job.targets.count * (30.0 + 0.1 * min(job.tree.cloud.count, 100_000) * (job.p.d + job.p.terms))
    run(team, sum_batch, job, ceil_div(job.targets.count, TREE_BATCH * LANES), work)
