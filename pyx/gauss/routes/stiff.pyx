# Local linear fits whose weights are too unequal, or whose neighbours too flat, for normal equations.
#
# A plane is fixed by its values at d + 1 sources, the "anchors". Elimination picks them one by one, each the
# source with the most weight times squared distance from the flat through those before (the method of Peters
# and Wilkinson). With every source written as a mix of the anchors, the normal equations are well conditioned,
# and each needs weights only relative to its own anchor, so a slope can rest on weights far below float64.
# The geometry is done with twice the digits, since thin triangles magnify its rounding.

from libc.math cimport INFINITY, fabs, log, sqrt
from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memset

from loocore.native.common.matrix cimport Lanes, fetch, lanes_from
from loocore.native.common.simd cimport (
    LANES, LANE_NUMBERS, as_bits, bits, ceil_div, equal, first_lanes, from_bits, keep, lane, less, load, load_ints,
    min_lanes, splat, sum_lanes, vabs, vec, vexp, vlog, vmax, vmin, vsqrt, where,
)
from loocore.native.common.team cimport Team, allocate, alone, failed, poll, release, run
from loocore.native.common.wide cimport (
    Wide, exact_sum, wide, wide_keep, wide_product, wide_reciprocal, wide_scaled, wide_sum, widen,
)
from loocore.native.gauss.cloud cimport Cloud
from loocore.native.gauss.exclusion cimport is_hidden, target_owners
from loocore.native.gauss.finishers.tally cimport put_prediction
from loocore.native.gauss.job cimport Job, has_all_sources
from loocore.native.gauss.problem cimport ERRORS, SLOPES, UNDERFLOW, Problem, fits_lines
from loocore.native.gauss.tree cimport LEAF, Query, exact_excess, find_pivots, new_query, node_excess

cdef extern from *:
    # A row counts as lying in a flat if its distance is this small beside its coordinates, and beside its offsets.
    const double LAST_BITS "1e-15"
    const double THINNEST "1e-11"
    const double WIDE_NOISE "1e-26"  # what is left of two equal wide numbers, with a margin
    const double RIDGE_EXCESS "1e305"  # beyond any source's
    const double FIRST_LIMIT "128.0"  # an excess that is enough for most fits

cdef struct Pack:  # a vector of rows of the local problem
    Wide* mix  # 1 and the offsets from the pivot; an anchor's column then holds each row's share of that anchor
    vec* sizes  # the magnitudes of the coordinates, which were rounded at that scale
    vec* responses
    Wide excess
    vec root_weight

cdef struct Anchor:
    Py_ssize_t column
    Pack row  # in every lane
    double height  # above the flat of the anchors before it

cdef struct Plane:
    Query* q
    int32_t* leaves  # those within the limit
    Py_ssize_t leaf_count, leaf_room
    Pack* packs  # the sources; a vanishing ridge, which picks the least slope; and last the target
    Py_ssize_t count, unknowns
    Anchor* anchors
    uint8_t* anchored  # for each column


cdef double collect_leaves(Plane* plane, Py_ssize_t node, double limit) noexcept nogil:
    """List the leaves within the limit as far as there is room, and return the least excess of the others."""
    cdef const Query* q = plane.q
    cdef double excess = lane(node_excess(q, node, q.p.d), 0)
    if not excess < limit:
        return excess
    if node < q.tree.first_leaf:
        excess = collect_leaves(plane, 2 * node, limit)
        return min(excess, collect_leaves(plane, 2 * node + 1, limit))
    if plane.leaf_count < plane.leaf_room:
        plane.leaves[plane.leaf_count] = node - q.tree.first_leaf
    plane.leaf_count += 1
    return INFINITY


cdef inline double axis_unit(const Problem* p, Py_ssize_t axis) noexcept nogil:
    """Nearly 1 / bandwidth, but a power of two, so that offsets stay exact."""
    return lane(from_bits(as_bits(splat(p.scale[axis])) & as_bits(splat(INFINITY))), 0)


cdef inline void place_pack(const Plane* plane, Pack* pack, const vec* x, bits present) noexcept nogil:
    cdef const Query* q = plane.q
    cdef Py_ssize_t a
    pack.mix[0], pack.sizes[0] = widen(keep(present, splat(1.0))), splat(0.0)
    for a in range(q.p.d):
        pack.mix[1 + a] = wide_keep(present, wide_scaled(exact_sum(x[a], -q.pivot[a]), axis_unit(q.p, a)))
        pack.sizes[1 + a] = keep(present, vabs(x[a]) * axis_unit(q.p, a))


cdef inline void load_sources(const Plane* plane, Pack* pack, Py_ssize_t start) noexcept nogil:
    cdef const Query* q = plane.q
    cdef const Cloud* cloud = &q.tree.cloud
    cdef vec* x = q.t.spare + 2 * q.p.d
    cdef vec weight = load(cloud.values + start)
    cdef Py_ssize_t a, c
    for a in range(q.p.d):
        x[a] = load(cloud.coordinates + a * cloud.stride + start)
    cdef Wide excess = exact_excess(q, x)
    cdef bits present = less(splat(0.0), weight) & ~is_hidden(&q.p.exclusion, q.owner, load_ints(cloud.owners + start))
    present = present & less(excess.high, splat(RIDGE_EXCESS))
    pack.excess, pack.root_weight = wide_keep(present, excess), keep(present, vsqrt(weight))
    place_pack(plane, pack, x, present)
    for c in range(1, q.p.channels):
        pack.responses[c] = fetch(&q.p.y, c - 1, lanes_from(start, cloud.rows, cloud.stride)) * q.p.unit[c]
        pack.responses[c] = keep(present, pack.responses[c])


cdef void load_plane(Team* team, Plane* plane) noexcept nogil:
    cdef const Problem* p = plane.q.p
    cdef Py_ssize_t i, a, width = 3 * plane.unknowns + p.channels, sources = plane.leaf_count * (LEAF // LANES)
    cdef Pack* pack
    cdef bits own_lane
    plane.count = sources + ceil_div(p.d, LANES) + 1
    plane.packs = <Pack*>allocate(team, plane.count * sizeof(Pack))
    cdef vec* memory = <vec*>allocate(team, (plane.count + plane.unknowns) * width * sizeof(vec))
    if failed(team):
        return
    memset(memory + sources * width, 0, (plane.count - sources) * width * sizeof(vec))
    for i in range(plane.count + plane.unknowns):
        pack = plane.packs + i if i < plane.count else &plane.anchors[i - plane.count].row
        pack.mix, pack.sizes = <Wide*>(memory + i * width), memory + i * width + 2 * plane.unknowns
        pack.responses = pack.sizes + plane.unknowns
        pack.excess, pack.root_weight = widen(splat(RIDGE_EXCESS)), splat(0.0)
    for i in range(sources):
        load_sources(plane, plane.packs + i, plane.leaves[i * LANES // LEAF] * LEAF + i * LANES % LEAF)
    for a in range(p.d):
        pack, own_lane = plane.packs + sources + a // LANES, equal(load(LANE_NUMBERS), splat(a % LANES))
        pack.mix[1 + a].high = keep(own_lane, splat(min(p.given_bandwidth[a] * axis_unit(p, a), 1e100)))
        pack.root_weight = where(own_lane, splat(1.0), pack.root_weight)
    place_pack(plane, plane.packs + plane.count - 1, plane.q.target, first_lanes(LANES))


cdef inline vec height_of(const Plane* plane, const Pack* pack) noexcept nogil:
    """The greatest distance along an axis from the flat of the anchors so far; 1 before there is any."""
    cdef vec height = splat(0.0)
    cdef Py_ssize_t j
    if not plane.anchored[0]:
        return pack.mix[0].high
    for j in range(1, plane.unknowns):
        if not plane.anchored[j]:
            height = vmax(height, vabs(pack.mix[j].high))
    return height


cdef inline vec from_lane(vec v, int i) noexcept nogil:
    return splat(lane(v, i))


cdef void choose_anchor(Plane* plane, Anchor* anchor) noexcept nogil:
    cdef const Pack* pack
    cdef Py_ssize_t i, j, best = 0
    cdef vec height, score, nearest = splat(INFINITY), top = splat(-INFINITY), place = splat(0.0)
    cdef int k
    for i in range(plane.count - 1):
        pack = plane.packs + i
        nearest = vmin(nearest, where(less(splat(0.0), height_of(plane, pack)), pack.excess.high, nearest))
    nearest = splat(min_lanes(nearest))  # scores are taken relative to it, or far ones would lose their digits
    for i in range(plane.count - 1):
        pack, height = plane.packs + i, height_of(plane, plane.packs + i)
        score = vlog(height * pack.root_weight) - 0.25 * ((pack.excess.high - nearest) + pack.excess.low)
        score = where(less(splat(0.0), height), score, splat(-INFINITY))
        place, top = where(less(top, score), splat(i), place), vmax(score, top)
    for k in range(LANES):
        if lane(top, k) > lane(top, best):
            best = k
    pack, k = plane.packs + <Py_ssize_t>lane(place, best), best
    anchor.height, anchor.column = lane(height_of(plane, pack), k), 0
    for j in range(plane.unknowns):
        anchor.row.mix[j] = wide(from_lane(pack.mix[j].high, k), from_lane(pack.mix[j].low, k))
        anchor.row.sizes[j] = from_lane(pack.sizes[j], k)
        if plane.anchored[0] and not plane.anchored[j] and fabs(lane(pack.mix[j].high, k)) == anchor.height:
            anchor.column = j
    for j in range(1, plane.q.p.channels):
        anchor.row.responses[j] = from_lane(pack.responses[j], k)
    anchor.row.excess = wide(from_lane(pack.excess.high, k), from_lane(pack.excess.low, k))
    anchor.row.root_weight = from_lane(pack.root_weight, k)
    plane.anchored[anchor.column] = True


cdef inline Wide without_noise(Wide value, vec noise) noexcept nogil:
    return wide_keep(less(noise, vabs(value.high)), value)


cdef inline void inherit_rounding(const Plane* plane, const Anchor* anchor, vec* sizes) noexcept nogil:
    """Eliminating a column carries its rounding into those that are left."""
    cdef Py_ssize_t j
    for j in range(1, plane.unknowns):
        if not plane.anchored[j]:
            sizes[j] = sizes[j] + sizes[anchor.column] * vabs(anchor.row.mix[j].high) * (1 / anchor.height)


cdef void eliminate(const Plane* plane, Py_ssize_t step) noexcept nogil:
    """Give every row its share of the newest anchor."""
    cdef const Anchor* anchor = plane.anchors + step
    cdef Wide share, taken, inverse = wide_reciprocal(anchor.row.mix[anchor.column])
    cdef vec* operands = plane.q.t.spare + 2 * plane.q.p.d
    cdef Py_ssize_t i, j, k
    cdef Wide* mix
    cdef vec size
    for k in range(step + 1):
        inherit_rounding(plane, anchor, plane.anchors[k].row.sizes)
    for i in range(plane.count):
        mix = plane.packs[i].mix
        inherit_rounding(plane, anchor, plane.packs[i].sizes)
        share = wide_product(mix[anchor.column], inverse)
        for j in range(plane.unknowns):
            if j != anchor.column:
                taken = wide_product(share, anchor.row.mix[j])
                operands[j] = vabs(taken.high)
                mix[j] = without_noise(wide_sum(mix[j], wide_scaled(taken, -1)), WIDE_NOISE * operands[j])
        mix[anchor.column] = share
        for j in range(1, plane.unknowns):
            if not plane.anchored[j]:
                size = plane.packs[i].sizes[j]
                for k in range(step + 1):
                    size = size + vabs(mix[plane.anchors[k].column].high) * plane.anchors[k].row.sizes[j]
                mix[j] = without_noise(mix[j], vmin(LAST_BITS * size, THINNEST * operands[j]))


cdef inline Wide misfit(const Plane* plane, const Pack* pack, Py_ssize_t channel) noexcept nogil:
    """A response less the plane through the anchors' own responses."""
    cdef Wide term, total = widen(pack.responses[channel])
    cdef vec size = splat(0.0)
    cdef Py_ssize_t k
    for k in range(plane.unknowns):
        term = wide_product(pack.mix[plane.anchors[k].column], widen(-plane.anchors[k].row.responses[channel]))
        total, size = wide_sum(total, term), size + vabs(term.high)
    return without_noise(total, WIDE_NOISE * size)


cdef inline vec relative_root(const Pack* pack, const Pack* anchor) noexcept nogil:
    """The root of each row's weight and kernel, over the anchor's."""
    cdef vec gap = (anchor.excess.high - pack.excess.high) + (anchor.excess.low - pack.excess.low)
    # Only rows with no share of this anchor can reach the clamp.
    return vexp(vmin(0.25 * gap, splat(500.0))) * (pack.root_weight / anchor.root_weight)


cdef void form_equations(const Plane* plane, vec* system, vec* sizes) noexcept nogil:
    """A row for each anchor, in units of its weight; a column for each anchor, then each channel."""
    cdef Py_ssize_t i, j, k, c, unknowns = plane.unknowns, channels = plane.q.p.channels, width = unknowns + channels
    cdef vec* values = sizes + channels
    cdef const Pack* pack
    cdef vec root, weighted
    memset(system, 0, (unknowns * width + channels) * sizeof(vec))
    for i in range(plane.count - 1):
        pack, values[unknowns] = plane.packs + i, splat(0.0)
        for k in range(unknowns):
            values[k] = pack.mix[plane.anchors[k].column].high
        for c in range(1, channels):
            values[unknowns + c] = misfit(plane, pack, c).high
        for k in range(unknowns):
            root = relative_root(pack, &plane.anchors[k].row)
            weighted = root * values[k] * root
            for j in range(width):
                system[k * width + j] = system[k * width + j] + weighted * values[j]
            if k == 0:
                root = keep(less(splat(0.0), pack.root_weight), root * root)
                sizes[0] = sizes[0] + root
                for c in range(1, channels):
                    sizes[c] = sizes[c] + root * vabs(pack.responses[c])


cdef void solve_equations(vec* system, Py_ssize_t unknowns, Py_ssize_t width) noexcept nogil:
    """Gauss and Jordan's elimination. Being a positive definite matrix with scaled rows, it needs no pivots."""
    cdef Py_ssize_t i, j, k
    cdef vec factor
    for i in range(unknowns * width):
        system[i] = splat(sum_lanes(system[i]))
    for k in range(unknowns):
        factor = splat(1.0) / system[k * width + k]
        for j in range(k, width):
            system[k * width + j] = system[k * width + j] * factor
        for i in range(unknowns):
            if i != k:
                factor = system[i * width + k]
                for j in range(k, width):
                    system[i * width + j] = system[i * width + j] - factor * system[k * width + j]


cdef inline bint is_constant(const Plane* plane, Py_ssize_t k) noexcept nogil:
    """Whether an anchor stands for a column that is constant in all sources, loaded or not."""
    cdef Py_ssize_t column = plane.anchors[k].column
    return column > 0 and plane.q.p.low[column - 1] == plane.q.p.high[column - 1]


cdef double settled_excess(const Plane* plane, double share) noexcept nogil:
    """The excess past which no source can move a prediction that is `share` of the largest response."""
    cdef const Query* q = plane.q
    cdef const Pack* target = plane.packs + plane.count - 1
    cdef double last = 0, gain = 0, extent = FIRST_LIMIT, weakest = INFINITY, mix
    cdef const Anchor* anchor
    cdef Py_ssize_t k
    for k in range(plane.unknowns):
        mix = fabs(lane(target.mix[plane.anchors[k].column].high, 0))
        if q.p.output == SLOPES and not is_constant(plane, k):  # a slope rests on every anchor
            mix += 1 / plane.anchors[k].height
        if mix > 0:
            last, gain = max(last, lane(plane.anchors[k].row.excess.high, 0)), gain + mix
    for k in range(plane.unknowns):
        anchor = plane.anchors + k
        if lane(anchor.row.excess.high, 0) <= last:
            weakest = min(weakest, min(anchor.height, 1) * lane(anchor.row.root_weight, 0))
    for k in range(q.p.d):
        extent += lane(q.t.offset[k], 0) ** 2
    return last + 2 * log(1e13 * gain * (extent + last) * q.p.total_weight) - 4 * log(weakest) - 2 * log(share)


cdef inline vec plane_at(const Plane* plane, const vec* system, const Pack* pack, Py_ssize_t c) noexcept nogil:
    """The solved plane at rows whose responses are 0."""
    cdef Py_ssize_t k, width = plane.unknowns + plane.q.p.channels
    cdef vec value = -misfit(plane, pack, c).high
    for k in range(plane.unknowns):
        value = value + pack.mix[plane.anchors[k].column].high * system[k * width + plane.unknowns + c]
    return value


cdef void put_slopes(const Plane* plane, const vec* system, Py_ssize_t c, Py_ssize_t row) noexcept nogil:
    """Each row of the ridge is a step of one bandwidth along an axis."""
    cdef const Problem* p = plane.q.p
    cdef const Pack* ridge = plane.packs + plane.count - 1 - ceil_div(p.d, LANES)
    cdef Py_ssize_t a
    cdef double rise
    for a in range(p.d):
        rise = lane(plane_at(plane, system, ridge + a // LANES, c), a % LANES)
        p.out[((c - 1) * p.d + a) * p.targets.rows + row] = rise * p.scale[a] / p.unit[c]


cdef double put_error(Plane* plane, vec* system, Py_ssize_t row) noexcept nogil:
    """The one response is the residuals. It writes their standard error, and returns that in their unit."""
    cdef const Problem* p = plane.q.p
    cdef Py_ssize_t i, j, k, unknowns = plane.unknowns, width = unknowns + p.channels
    cdef Py_ssize_t used = unknowns if p.weight_order else 1
    cdef const Pack* pack = plane.packs + plane.count - 1
    cdef vec share, root, squares = splat(0.0)
    # Each source's share is a mix of its terms in the equations. The transposed equations give that mix.
    for k in range(used):
        for j in range(k):
            system[k * width + j], system[j * width + k] = system[j * width + k], system[k * width + j]
        system[k * width + used] = keep(first_lanes(1), pack.mix[plane.anchors[k].column].high)
    solve_equations(system, used, width)
    for i in range(plane.count - 1):
        pack, share = plane.packs + i, splat(0.0)
        for k in range(used):
            root = relative_root(pack, &plane.anchors[k].row)
            share = share + root * pack.mix[plane.anchors[k].column].high * root * system[k * width + used]
        share = share * pack.responses[1]
        squares = squares + share * share
    p.out[row] = sqrt(sum_lanes(squares)) / p.unit[1]
    return sqrt(sum_lanes(squares))


cdef double error_of_mean(Plane* plane, vec* system, Py_ssize_t row) noexcept nogil:
    """As `predict_by_anchors`, but a local mean has one anchor and one equation."""
    cdef const Pack* anchor = &plane.anchors[0].row
    cdef Py_ssize_t i
    cdef vec root
    memset(plane.anchored, 0, plane.unknowns)
    choose_anchor(plane, plane.anchors)
    system[0] = splat(0.0)
    for i in range(plane.count - 1):
        root = relative_root(plane.packs + i, anchor)
        system[0] = system[0] + root * plane.packs[i].mix[0].high * root
    cdef double share = min(max(put_error(plane, system, row), UNDERFLOW), 1)
    cdef double needed = 2 * log(1e13 * plane.q.p.total_weight) - 4 * log(lane(anchor.root_weight, 0)) - 2 * log(share)
    return lane(anchor.excess.high, 0) + needed


cdef double predict_by_anchors(Plane* plane, vec* system, Lanes row) noexcept nogil:
    """Write the prediction from the loaded sources, and return the excess up to which it needs them."""
    cdef const Problem* p = plane.q.p
    cdef const Pack* target = plane.packs + plane.count - 1
    cdef Py_ssize_t k, c, width = plane.unknowns + p.channels
    cdef vec* sizes = system + plane.unknowns * width
    cdef double share = 1
    cdef vec value
    if p.weight_order == 0:
        return error_of_mean(plane, system, row.index[row.start])
    memset(plane.anchored, 0, plane.unknowns)
    for k in range(plane.unknowns):
        choose_anchor(plane, plane.anchors + k)
        eliminate(plane, k)
    form_equations(plane, system, sizes)
    if p.output == ERRORS:
        return settled_excess(plane, min(max(put_error(plane, system, row.index[row.start]), UNDERFLOW), 1))
    solve_equations(system, plane.unknowns, width)
    for c in range(1, p.channels):
        value = plane_at(plane, system, target, c)
        if p.output == SLOPES:
            put_slopes(plane, system, c, row.index[row.start])
        else:
            put_prediction(p, c, row, value)
        if p.bound[c] > 0:
            share = min(share, max(sum_lanes(sizes[c]) / sum_lanes(sizes[0]), fabs(lane(value, 0)), UNDERFLOW))
    return settled_excess(plane, share)


cdef void fit_stiff_row(Team* team, Plane* plane, vec* system, Lanes row) noexcept nogil:
    """Take in more sources until the rest are seen not to matter."""
    cdef double needed, beyond, limit = FIRST_LIMIT
    cdef void** mark
    while not poll(team):
        plane.leaf_count = 0
        beyond = collect_leaves(plane, 1, limit)
        if plane.leaf_count > plane.leaf_room:
            plane.leaf_room = 2 * plane.leaf_count
            plane.leaves = <int32_t*>allocate(team, 4 * plane.leaf_room)
            continue
        mark = team.newest
        load_plane(team, plane)
        if failed(team):
            return
        needed = predict_by_anchors(plane, system, row)
        release(team, mark)
        if not beyond < min(needed, RIDGE_EXCESS):
            return
        limit = min(1.01 * needed, 4 * beyond)


cdef void fit_stiff_batch(void* context, Py_ssize_t batch, int thread) noexcept nogil:
    cdef const Job* job = <Job*>context
    cdef const Problem* p = job.p
    cdef Team solo = alone(job.team)
    cdef Query q = new_query(p, &job.tree, thread)
    cdef Plane plane
    cdef Py_ssize_t i, a, near = 0
    q.slack = 0  # the limits count from the very nearest source
    plane.q, plane.unknowns, plane.leaf_room = &q, p.d + 1, 0
    plane.anchors = <Anchor*>allocate(&solo, plane.unknowns * sizeof(Anchor))
    plane.anchored = <uint8_t*>allocate(&solo, plane.unknowns)
    cdef vec* system = <vec*>allocate(&solo, (plane.unknowns + 2) * (plane.unknowns + p.channels) * sizeof(vec))
    for i in range(64 * batch, min(64 * (batch + 1), job.targets.count)):
        for a in range(p.d):
            q.target[a] = splat(job.targets.coordinates[a * job.targets.stride + i])
        q.owner = target_owners(&p.exclusion, lanes_from(i, job.targets.rows, i + 1))
        find_pivots(&q, near)
        near = max(<Py_ssize_t>lane(q.place, 0), 0)
        fit_stiff_row(&solo, &plane, system, lanes_from(i, job.targets.rows, i + 1))
    release(&solo, NULL)


cdef bint stiff_applies(const Job* job) noexcept nogil:
    return (fits_lines(job.p) or job.p.output in (SLOPES, ERRORS)) and has_all_sources(job) and not job.p.rotated


cdef void run_stiff(Team* team, Job* job) noexcept nogil:
    run(team, fit_stiff_batch, job, ceil_div(job.targets.count, 64), 2000.0 * job.targets.count * job.p.d)
