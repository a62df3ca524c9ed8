# The sources of a crowd of targets, cut into patches and expanded about it. See expansions.pyx.

from libc.math cimport INFINITY, exp, fabs, log, tgamma
from libc.string cimport memset

from loocore.native.common.simd cimport (
    LANES, at_most, bits, first_lanes, keep, lane, less, load, load_ints, round_up, splat, store, sum_each, sum_lanes,
    vabs, vec,
)
from loocore.native.common.team cimport Team, failed, poll, release, zeros
from loocore.native.gauss.cloud cimport Cloud
from loocore.native.gauss.exclusion cimport is_hidden
from loocore.native.gauss.finishers.lines cimport slope_share
from loocore.native.gauss.finishers.tally cimport Tally, clear_sums
from loocore.native.gauss.kernel cimport kernel_of, negligible_excess
from loocore.native.gauss.problem cimport TILE, Field, Problem
from loocore.native.gauss.tree cimport Owners, LEAF, Query, Tree, axis_excess

cdef double[SERIES] TAYLOR = [1 / tgamma(k + 1) for k in range(24)]


cdef void add_patch(Crowd* crowd, Py_ssize_t start, Py_ssize_t stop, const double* box) noexcept nogil:
    cdef const Problem* p = crowd.q.p
    cdef Patch* patch = crowd.patches + crowd.count - 1
    cdef bint joins = crowd.count and start - patch.stop < LEAF and (p.d == 1 or stop - patch.start > LEAF)
    cdef Py_ssize_t a
    for a in range(p.d):
        joins = joins and (max(box[2 * a + 1], patch.high[a]) - min(box[2 * a], patch.low[a])) * p.scale[a] <= 4
    if not joins and crowd.count > MOST_PATCHES:
        return
    if not joins:
        patch, crowd.count = patch + 1, crowd.count + 1
        patch.start = start
    patch.stop = stop
    for a in range(p.d):
        patch.low[a] = min(box[2 * a], patch.low[a]) if joins else box[2 * a]
        patch.high[a] = max(box[2 * a + 1], patch.high[a]) if joins else box[2 * a + 1]


cdef inline bint within_limit(const Crowd* crowd, const double* box) noexcept nogil:
    """Whether a box can come within the limit for some target. The nearest case is at a corner of the crowd."""
    cdef const Query* q = crowd.q
    cdef double u, delta, least, excess = 0
    cdef Py_ssize_t a
    cdef int side
    for a in range(q.p.d):
        least = INFINITY
        for side in range(2):
            u = crowd.radius[a] * (2 * side - 1)
            delta = min(max(crowd.centre[a] + u * q.p.bandwidth[a], box[2 * a]), box[2 * a + 1])
            delta = (delta - lane(q.pivot[a], 0)) * q.p.scale[a]
            least = min(least, delta * (delta + 2 * (lane(q.t.offset[a], 0) - u)))
        excess += least
    return excess < crowd.limit


cdef void find_patches(Crowd* crowd, Py_ssize_t node, Py_ssize_t start, Py_ssize_t size) noexcept nogil:
    cdef const Problem* p = crowd.q.p
    cdef const Tree* tree = crowd.q.tree
    cdef const double* box = tree.boxes + 2 * p.d * node
    cdef Py_ssize_t i, a, stop = min(start + size, tree.cloud.count)
    cdef double[4] point
    cdef double width = 0
    cdef Owners owners = tree.owners[node]
    if owners.least > owners.greatest or owners.least == owners.greatest == lane(crowd.q.owner, 0):
        return
    if not within_limit(crowd, box):
        return
    for a in range(p.d):
        width = max(width, (box[2 * a + 1] - box[2 * a]) * p.scale[a])
    if width <= (4 if size == LEAF else 0.5 if p.d == 1 else 2):
        add_patch(crowd, start, stop, box)
    elif size > LEAF:
        find_patches(crowd, 2 * node, start, size // 2)
        find_patches(crowd, 2 * node + 1, start + size // 2, size // 2)
    else:
        for i in range(start, stop):
            for a in range(p.d):
                point[2 * a] = point[2 * a + 1] = tree.cloud.coordinates[a * tree.cloud.stride + i]
            if tree.cloud.values[i] > 0 and within_limit(crowd, point):
                add_patch(crowd, i, i + 1, point)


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
    for k from 0 <= k < SERIES by LANES:
        store(series + k, load(series + k) + sum_each(total + k) * load(TAYLOR + k))


cdef struct PatchTile:
    double[TILE] kernel, values
    double[2][TILE] s, deltas  # from the patch's centre, and from the pivot
    Py_ssize_t start, count


cdef inline void load_patch_tile(const Crowd* crowd, const Patch* patch, PatchTile* tile, Py_ssize_t d) noexcept nogil:
    cdef const Query* q = crowd.q
    cdef const Cloud* cloud = &q.tree.cloud
    cdef Py_ssize_t i, a
    cdef vec[2] x
    cdef vec excess
    cdef bits present
    for i from 0 <= i < tile.count by LANES:
        present = first_lanes(tile.count - i) & less(splat(0.0), load(cloud.values + tile.start + i))
        present = present & ~is_hidden(&q.p.exclusion, q.owner, load_ints(cloud.owners + tile.start + i))
        excess = splat(0.0)
        for a in range(d):
            x[a] = load(cloud.coordinates + a * cloud.stride + tile.start + i)
            present = present & at_most(splat(patch.low[a]), x[a]) & at_most(x[a], splat(patch.high[a]))
            excess = excess + axis_excess(q, a, d, x[a])
        store(tile.kernel + i, keep(present, kernel_of(excess)))
        for a in range(d):
            store(tile.s[a] + i, keep(present, (x[a] - (patch.low[a] / 2 + patch.high[a] / 2)) * q.p.scale[a]))
            store(tile.deltas[a] + i, keep(present, (x[a] - q.pivot[a]) * q.p.scale[a]))


cdef inline double fill_term(PatchTile* tile, const double* channel, Field field) noexcept nogil:
    """Put a term's summands in `values`, and return their total magnitude."""
    cdef vec value, size = splat(0.0)
    cdef Py_ssize_t i
    for i from 0 <= i < tile.count by LANES:
        value = load(tile.kernel + i) * load(channel + tile.start + i)
        value = value * load(tile.deltas[field.first] + i) if field.first >= 0 else value
        value = value * load(tile.deltas[field.second] + i) if field.second >= 0 else value
        store(tile.values + i, value)
        size = size + vabs(value)
    return sum_lanes(size)


cdef void expand_patch(const Team* team, const Crowd* crowd, const Patch* patch, double swing) noexcept nogil:
    """`swing` is the most by which a source's share can differ between the crowd's centre and a target."""
    cdef const Problem* p = crowd.q.p
    cdef const Cloud* cloud = &crowd.q.tree.cloud
    cdef PatchTile tile
    cdef Py_ssize_t i, k, start
    cdef Field field
    cdef double size
    cdef bint matters = True
    cdef int line
    for start from patch.start <= start < patch.stop by TILE:
        tile.start, tile.count = start, min(<Py_ssize_t>TILE, patch.stop - start)
        if (start - patch.start) % 65536 == 65536 - TILE and poll(team):
            return
        if p.d == 1:
            load_patch_tile(crowd, patch, &tile, 1)
        else:
            load_patch_tile(crowd, patch, &tile, 2)
        for k in range(p.terms):
            field = crowd.fields[k]
            if matters or field.first < 0:
                size = fill_term(&tile, cloud.values + field.channel * cloud.stride, field)
            if field.first < 0:
                matters = size * swing > crowd.negligible[field.channel]
            if not matters:
                continue
            if field.first < 0 or (field.channel == 0 and field.second < 0):
                patch.sizes[field.channel if field.first < 0 else p.channels + field.first] += size
            for line in range(patch.lines):
                if line:
                    for i in range(round_up(tile.count, LANES)):
                        tile.values[i] *= tile.s[1][i] * (1.0 / line)
                add_series(patch.series + (k * patch.lines + line) * SERIES, tile.values, tile.s[0], tile.count)


cdef bint expand_patches(Team* team, Crowd* crowd) noexcept nogil:
    """Expand those within the limit, and leave lower bounds on the sums in the query's tally."""
    cdef const Problem* p = crowd.q.p
    cdef Tally* t = &crowd.q.t
    cdef Py_ssize_t i, a, k, room = 0
    cdef Patch* patch
    cdef double swing, rounding
    crowd.count, crowd.widest[0], crowd.widest[1], crowd.rounding = 0, 0, 0, 0
    find_patches(crowd, 1, 0, crowd.q.tree.first_leaf * LEAF)
    for i in range(crowd.count):
        patch = crowd.patches + i
        patch.lines = SERIES if p.d == 2 and patch.high[1] > patch.low[1] else 1
        room += p.terms * patch.lines * SERIES + p.channels + p.d
    cdef double* series = zeros(team, room)
    clear_sums(p, t)
    for i in range(crowd.count):
        patch, swing, rounding = crowd.patches + i, 0, 0
        for a in range(p.d):
            patch.slope[a] = (patch.low[a] / 2 + patch.high[a] / 2 - lane(crowd.q.pivot[a], 0)) * p.scale[a]
            crowd.widest[a] = max(crowd.widest[a], (patch.high[a] - patch.low[a]) * p.scale[a] / 2)
            swing += crowd.radius[a] * (fabs(patch.slope[a]) + 2)
            rounding += 2e-16 * (fabs(patch.slope[a]) + 2) * fabs(lane(t.offset[a], 0))
        if p.d > 1:
            crowd.rounding = max(crowd.rounding, rounding)
        if swing > 200 or crowd.count > MOST_PATCHES or failed(team) or (i % 16 == 0 and poll(team)):
            return False
        patch.series, patch.sizes = series, series + p.terms * patch.lines * SERIES
        series, swing = patch.sizes + p.channels + p.d, exp(swing)
        expand_patch(team, crowd, patch, swing)
        for k in range(p.channels):
            t.size[k] = t.size[k] + patch.sizes[k] / swing
        for k in range(p.weight_terms):
            t.sums[k] = t.sums[k] + patch.series[k * patch.lines * SERIES] / swing
    return True


cdef bint expand_sources(Team* team, Crowd* crowd) noexcept nogil:
    """Expand all that matters, widening the limit until it is seen to be enough."""
    cdef const Problem* p = crowd.q.p
    cdef Tally* t = &crowd.q.t
    cdef void** mark = team.newest
    cdef Py_ssize_t c
    cdef double least, share, needed = 90 + 2 * log(<double>p.x.rows) + (24 if p.weight_order else 0)
    memset(crowd.negligible, 0, p.channels * sizeof(double))
    crowd.limit = 0
    while crowd.limit < needed:
        release(team, mark)
        crowd.limit = needed + 4
        if not expand_patches(team, crowd):
            return False
        least, share = 1, lane(slope_share(p, t), 0) if p.weight_order else 1
        for c in range(p.channels):
            least = min(least, lane(t.size[c], 0) / p.bound[c]) if p.bound[c] > 0 else least
            crowd.negligible[c] = 1e-24 * share * lane(t.size[c], 0)
        needed = lane(negligible_excess(splat(least * share)), 0)
    return True
