# Direct sums that use each kernel value for both of its rows: for few rows, or many columns.
#
# Blocks form groups, and groups meet in the rounds of a tournament. Within a round no two tasks share a
# row, so every row's sum is added up in one fixed order.

from libc.math cimport INFINITY, exp

from loocore.native.common.matrix cimport lanes_from
from loocore.native.common.simd cimport (
    LANES, bits, ceil_div, first_lanes, keep, load, load_ints, round_up, splat, store, sum_each, vabs, vec, vexp2,
)
from loocore.native.common.team cimport Team, failed, poll, run, zeros
from loocore.native.gauss.cloud cimport Cloud
from loocore.native.gauss.costs cimport pair_cost, walk_cost
from loocore.native.gauss.exclusion cimport is_hidden, leaves_one_out
from loocore.native.gauss.finishers.finish cimport finish
from loocore.native.gauss.finishers.tally cimport Tally, tally_of
from loocore.native.gauss.flags cimport flag_lanes
from loocore.native.gauss.job cimport Job, direct_cost, has_few_rows, has_many_sorted, is_symmetric, targets_are_sources
from loocore.native.gauss.kernel cimport HALF_LOG2_E
from loocore.native.gauss.problem cimport BOUNDED_SUMS, Problem, scattered_row
from loocore.native.gauss.tree cimport LEAF

cdef enum:
    PAIR_BLOCK = 64  # four leaves of the tree
    STRIP = 4  # vectors of rows held in registers
    FAR_APART = 166  # a squared distance whose kernel is 2^-120; blocks further apart are skipped

cdef struct Tournament:
    const Job* job
    Py_ssize_t blocks, groups, round
    bint isotropic  # one ordinary bandwidth, which can be applied after the axes are summed
    double* sums  # [channel][point]
    double* nearest_skipped  # for each block, as a squared distance


cdef inline double box_gap(const Job* job, Py_ssize_t first, Py_ssize_t second) noexcept nogil:
    """The squared distance between two nodes."""
    cdef const double* a = job.tree.boxes + 2 * job.p.d * first
    cdef const double* b = job.tree.boxes + 2 * job.p.d * second
    cdef double total = 0
    cdef Py_ssize_t k
    for k in range(job.p.d):
        total += (max(0, max(a[2 * k] - b[2 * k + 1], b[2 * k] - a[2 * k + 1])) * job.p.scale[k]) ** 2
    return total


cdef inline void fill_kernels(
    const Job* job, Py_ssize_t row, Py_ssize_t first, Py_ssize_t stop, vec* kernels, bint isotropic
) noexcept nogil:
    """The kernel between a strip of rows and each point from `first` to `stop`, two at a time."""
    cdef Cloud cloud = job.tree.cloud
    cdef Py_ssize_t j, a, d = job.p.d
    cdef double factor = -HALF_LOG2_E * (job.p.scale[0] ** 2 if isotropic else 1)
    cdef vec[2 * STRIP] squares
    cdef const double* x
    cdef vec delta
    cdef int v
    for j from first <= j < stop by 2:
        for v in range(2 * STRIP):
            squares[v] = splat(0.0)
        for a in range(d):
            x = cloud.coordinates + a * cloud.stride
            for v in range(2 * STRIP):
                delta = load(x + row + v % STRIP * LANES) - x[j + v // STRIP]
                delta = delta if isotropic else delta * job.p.scale[a]
                squares[v] = squares[v] + delta * delta
        for v in range(2 * STRIP):
            kernels[(j - first) * STRIP + v] = vexp2(squares[v] * factor)


cdef void meet_blocks(const Tournament* game, Py_ssize_t first, Py_ssize_t second) noexcept nogil:
    cdef const Job* job = game.job
    cdef Cloud cloud = job.tree.cloud
    cdef vec[PAIR_BLOCK * STRIP] kernels
    cdef vec[STRIP] own, total
    cdef vec[LANES] across
    cdef Py_ssize_t row, start, j, c, stop = min((second + 1) * PAIR_BLOCK, round_up(cloud.count, 8))
    cdef const double* values
    cdef double* sums
    cdef vec kernel, owners
    cdef bits hidden
    cdef int v, k
    for row from first * PAIR_BLOCK <= row < min((first + 1) * PAIR_BLOCK, cloud.count) by STRIP * LANES:
        start = row if first == second else second * PAIR_BLOCK
        if game.isotropic:
            fill_kernels(job, row, start, stop, kernels, True)
        else:
            fill_kernels(job, row, start, stop, kernels, False)
        if not leaves_one_out(&job.p.exclusion):
            for j in range(start, stop):
                for v in range(STRIP):
                    owners = load_ints(cloud.owners + row + v * LANES)
                    hidden = is_hidden(&job.p.exclusion, owners, splat(cloud.owners[j]))
                    kernels[(j - start) * STRIP + v] = keep(~hidden, kernels[(j - start) * STRIP + v])
        if first == second:  # each pair once, and no row with itself
            for j in range(min(stop - start, <Py_ssize_t>(STRIP * LANES))):
                for v in range(STRIP):
                    kernels[j * STRIP + v] = keep(first_lanes(j - v * LANES), kernels[j * STRIP + v])
        for c in range(job.p.channels):
            values, sums = cloud.values + c * cloud.stride, game.sums + c * cloud.stride
            for v in range(STRIP):
                own[v], total[v] = load(values + row + v * LANES), splat(0.0)
            for j from start <= j < stop by LANES:
                for k in range(LANES):
                    across[k] = splat(-0.0)
                    for v in range(STRIP):
                        kernel = kernels[(j - start + k) * STRIP + v]
                        total[v], across[k] = total[v] + kernel * values[j + k], across[k] + kernel * own[v]
                store(sums + j, load(sums + j) + sum_each(across))
            for v in range(STRIP):
                store(sums + row + v * LANES, load(sums + row + v * LANES) + total[v])


cdef void meet_groups(void* context, Py_ssize_t match, int thread) noexcept nogil:
    cdef const Tournament* game = <Tournament*>context
    cdef Py_ssize_t one = (game.round + match) % game.groups, other = (game.round - match + game.groups) % game.groups
    cdef Py_ssize_t first, second, nodes = game.job.tree.first_leaf * LEAF // PAIR_BLOCK
    cdef double gap
    for first in range(one * game.blocks // game.groups, (one + 1) * game.blocks // game.groups):
        if game.blocks > 256 and poll(game.job.team):
            return
        for second in range(
            first if one == other else other * game.blocks // game.groups, (other + 1) * game.blocks // game.groups
        ):
            gap = box_gap(game.job, nodes + first, nodes + second) if game.nearest_skipped != NULL else 0
            if gap < FAR_APART:
                meet_blocks(game, first, second)
            else:
                game.nearest_skipped[first] = min(game.nearest_skipped[first], gap)
                game.nearest_skipped[second] = min(game.nearest_skipped[second], gap)


cdef double near_share(const Job* job, Py_ssize_t size, double limit) noexcept nogil:
    """The share of pairs of nodes of `size` points that are within `limit`, from a sample."""
    cdef Py_ssize_t i, j, near = 0, count = ceil_div(job.tree.cloud.count, size)
    cdef Py_ssize_t nodes = job.tree.first_leaf * LEAF // size, tries = min(count, 16 if job.p.d > 3 else 4)
    for i in range(tries):
        for j in range(count):
            near += box_gap(job, nodes + scattered_row(i, count), nodes + j) < limit
    return <double>near / (tries * count)


cdef void run_pairs(Team* team, Job* job) noexcept nogil:
    """The targets are the cloud. Without a tree (no `boxes`), no block is skipped."""
    cdef const Problem* p = job.p
    cdef Cloud cloud = job.tree.cloud
    cdef Tournament game
    cdef Tally t = tally_of(p, 0)
    cdef Py_ssize_t i, c
    cdef double tail = 1e-300, work = 0.5 * cloud.count * cloud.count * pair_cost(p)
    game.job, game.blocks = job, ceil_div(cloud.count, PAIR_BLOCK)
    game.groups = min(game.blocks // 4, 255 if game.blocks > 1024 else 31) | 1
    game.isotropic = 1e-100 < p.scale[0] < 1e100
    for i in range(p.d):
        game.isotropic &= p.scale[i] == p.scale[0]
    game.sums = zeros(team, p.channels * cloud.stride + game.blocks)
    game.nearest_skipped = game.sums + p.channels * cloud.stride if job.tree.boxes != NULL else NULL
    if failed(team):
        return
    if game.nearest_skipped != NULL:
        for i in range(game.blocks):
            game.nearest_skipped[i] = INFINITY
    for game.round in range(game.groups):
        team.call.fraction = <double>game.round / game.groups
        run(team, meet_groups, &game, game.groups // 2 + 1, max(work / game.groups, min(work, 1.3e5)))
    if failed(team):
        return
    for i from 0 <= i < cloud.count by LANES:
        if game.nearest_skipped != NULL:
            tail = 1e-300 + exp(-game.nearest_skipped[i // PAIR_BLOCK] / 2)
        for c in range(p.channels):
            t.sums[c], t.size[c] = load(game.sums + c * cloud.stride + i), splat(0.0)
            t.error[c] = splat(tail * p.bound[c])
            if p.output == BOUNDED_SUMS:
                t.error[c] = t.error[c] + 2e-15 * vabs(t.sums[c])
        flag_lanes(job.pending + i, finish(p, &t, lanes_from(i, cloud.rows, cloud.count), splat(0.0), False))


cdef bint pairs_apply(const Job* job) noexcept nogil:
    return is_symmetric(job)


cdef double pairs_cost(Team* team, Job* job) noexcept nogil:
    return direct_cost(job) if has_few_rows(job) else INFINITY


cdef bint near_pairs_apply(const Job* job) noexcept nogil:
    return is_symmetric(job) and targets_are_sources(job) and has_many_sorted(job) and job.p.d > 1


cdef double near_pairs_cost(Team* team, Job* job) noexcept nogil:
    return job.near_pairs_cost


cdef double estimate_near_pairs(const Job* job) noexcept nogil:
    """Infinite if the tree is cheaper, as it is where few blocks are near each other."""
    cdef double n = job.left
    cdef double row_cost = n * (0.5 * near_share(job, PAIR_BLOCK, FAR_APART) + 0.002) * pair_cost(job.p)
    if row_cost > walk_cost(job.p, n * near_share(job, LEAF, 100)):
        return INFINITY
    return min(n * row_cost, 0.5 * n * n * pair_cost(job.p))
