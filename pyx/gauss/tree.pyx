# A tree of bounding boxes over the sources, and walks through it for a vector of targets.
#
# Kernels are taken relative to a "pivot", a source near the target, so that nothing underflows. A source's
# "excess" is its squared distance less the pivot's. A box is skipped only if all sources at its distance could
# not matter beside what each channel has summed so far.

from libc.math cimport INFINITY
from libc.stdint cimport INT32_MAX, int32_t

from loocore.native.common.simd cimport (
    LANES, at_most, bits, ceil_div, clamp, gather, keep, lane_flags, less, load, load_ints, max_lanes, min_lanes, splat,
    store, store_ints, vabs, vec, vmax, vmin, where,
)
from loocore.native.common.team cimport Team, allocate, doubles, failed, run
from loocore.native.common.wide cimport Wide, exact_sum, wide_product, wide_reciprocal, wide_sum, widen
from loocore.native.gauss.cloud cimport Cloud
from loocore.native.gauss.exclusion cimport is_hidden
from loocore.native.gauss.finishers.lines cimport slope_share
from loocore.native.gauss.finishers.tally cimport clear_sums
from loocore.native.gauss.kernel cimport kernel_of, negligible_excess
from loocore.native.gauss.problem cimport (
    PREDICTION, Problem, finds_variation, first_term, fits_lines, order_of, product_term,
)

cdef struct Growth:
    Tree tree
    Py_ssize_t d


cdef inline Owners joined(Owners a, Owners b) noexcept nogil:
    return Owners(min(a.least, b.least), max(a.greatest, b.greatest))


cdef void box_leaves(void* context, Py_ssize_t batch, int thread) noexcept nogil:
    cdef Tree tree = (<Growth*>context).tree
    cdef Py_ssize_t leaf, a, i, start, d = (<Growth*>context).d
    cdef vec low, high, v
    cdef Owners owners
    for leaf in range(1024 * batch, min(1024 * (batch + 1), tree.first_leaf)):
        start = leaf * LEAF
        for a in range(d):
            low, high = splat(INFINITY), splat(-INFINITY)
            if start < tree.cloud.count:
                for i from start <= i < start + LEAF by LANES:
                    v = load(tree.cloud.coordinates + a * tree.cloud.stride + i)
                    low, high = vmin(low, v), vmax(high, v)
            tree.boxes[2 * ((tree.first_leaf + leaf) * d + a)] = min_lanes(low)
            tree.boxes[2 * ((tree.first_leaf + leaf) * d + a) + 1] = max_lanes(high)
        owners = Owners(INT32_MAX, -1)
        for i in range(start, min(start + LEAF, tree.cloud.count)):
            if tree.cloud.values[i] > 0:
                owners = joined(owners, Owners(tree.cloud.owners[i], tree.cloud.owners[i]))
        tree.owners[tree.first_leaf + leaf] = owners


cdef void grow_tree(Team* team, Tree* tree, Py_ssize_t d) noexcept nogil:
    cdef Py_ssize_t node, k, width = 2 * d
    cdef Growth growth
    cdef const double* left
    tree.first_leaf = 4
    while tree.first_leaf * LEAF < tree.cloud.count:
        tree.first_leaf *= 2
    tree.boxes = doubles(team, 2 * tree.first_leaf * width)
    tree.owners = <Owners*>allocate(team, 2 * tree.first_leaf * sizeof(Owners))
    growth.tree, growth.d = tree[0], d
    run(team, box_leaves, &growth, ceil_div(tree.first_leaf, 1024), 0.4 * tree.cloud.count * width)
    if failed(team):
        return
    for node in reversed(range(1, tree.first_leaf)):
        left = tree.boxes + 2 * node * width
        for k from 0 <= k < width by 2:
            tree.boxes[node * width + k] = min(left[k], left[width + k])
            tree.boxes[node * width + k + 1] = max(left[k + 1], left[width + k + 1])
        tree.owners[node] = joined(tree.owners[2 * node], tree.owners[2 * node + 1])


cdef Wide exact_excess(const Query* q, const vec* x) noexcept nogil:
    """The excess over all axes, with twice the digits."""
    cdef Wide scale, delta, beyond, total = widen(splat(0.0))
    cdef Py_ssize_t a
    for a in range(q.p.d):
        scale, delta = wide_reciprocal(widen(splat(q.p.bandwidth[a]))), exact_sum(x[a], -q.pivot[a])
        beyond = wide_sum(exact_sum(x[a], -q.target[a]), exact_sum(q.pivot[a], -q.target[a]))
        total = wide_sum(total, wide_product(wide_product(delta, scale), wide_product(beyond, scale)))
    return total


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
        excess[j] = where(is_hidden(&q.p.exclusion, q.owner, splat(owners[j])), splat(INFINITY), splat(absent[j]))
    for a in range(d):
        for j in range(LEAF):
            x = splat(cloud.coordinates[a * cloud.stride + start + j])
            excess[j] = excess[j] + axis_excess(q, a, d, x)
            if deltas != NULL:
                deltas[a * LEAF + j] = clamp((x - q.pivot[a]) * q.p.scale[a], -1e150, 1e150)
    if d > 1 and q.far:
        sharpen_excess(q, start, excess)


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
        kernel[j] = kernel_of(kernel[j])
    for c in range(p.channels):
        values, sums = q.tree.cloud.values + c * q.tree.cloud.stride + start, q.t.sums + first_term(p, c)
        for j in range(LEAF):
            terms[j] = kernel[j] * values[j]
        sums[0] = sums[0] + leaf_dot(terms, NULL)
        if p.cancels[c]:
            for j in range(LEAF):
                moments[j] = vabs(terms[j])
            q.t.size[c] = q.t.size[c] + leaf_dot(moments, NULL)
        else:
            q.t.size[c] = vabs(sums[0])
        if p.bound[c] > 0:
            least = vmin(least, q.t.size[c] * (1 / p.bound[c]))
        if monomials and order_of(p, c):
            for a in range(d):
                for j in range(LEAF):
                    moments[j] = terms[j] * deltas[a * LEAF + j]
                sums[1 + a] = sums[1 + a] + leaf_dot(moments, NULL)
                if order_of(p, c) == 2:
                    for b in range(a + 1):
                        sums[product_term(d, a, b)] = sums[product_term(d, a, b)] + leaf_dot(moments, deltas + b * LEAF)
                if c == 0:
                    for j in range(LEAF):
                        moments[j] = vabs(moments[j])
                    q.t.reach[a] = q.t.reach[a] + leaf_dot(moments, NULL)
    if monomials and (p.output == PREDICTION or finds_variation(p)):  # a slope can rest on sources of little weight
        least = least * slope_share(p, &q.t)
    q.limit = negligible_excess(least)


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


cdef void find_pivots(Query* q, Py_ssize_t near) noexcept nogil:
    """Given `target` and `owner`, and a place in the cloud that may be near them."""
    cdef Py_ssize_t a
    for a in range(q.p.d):
        set_pivot(q, a, q.target[a])
    q.limit, q.place, q.far = splat(INFINITY), splat(-1.0), False
    climb(q, q.tree.first_leaf + near // LEAF, False)
    q.far = lane_flags(less(splat(FAR_PIVOT), pivot_square(q))) != 0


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
    if not (fits_lines(p) or (finds_variation(p) and p.weight_order)) or q.tree.omitted > 0:
        return False
    for a in range(p.d):
        moved = moved | less(0.99 * sums[product_term(p.d, a, a)], sums[1 + a] / sums[0] * sums[1 + a])
    if not lane_flags(moved):
        return False
    for a in range(p.d):
        set_pivot(q, a, q.pivot[a] + keep(moved, sums[1 + a] / sums[0] * p.bandwidth[a]))
    return True
