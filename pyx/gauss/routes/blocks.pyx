# The occupied blocks of the lattice, found by hashing, and which of them repay a grid.

from libc.math cimport fabs
from libc.stdint cimport int32_t, int64_t, uint64_t, uint8_t
from libc.string cimport memcpy, memset

from loocore.native.common.simd cimport LANES, ceil_div, equal, lane, lane_flags, load, splat
from loocore.native.common.team cimport Team, allocate, failed, run, zeros
from loocore.native.gauss.cloud cimport Cloud
from loocore.native.gauss.costs cimport block_cost, block_direct_cost, stamp_cost
from loocore.native.gauss.flags cimport flag_lanes, flagged_places, new_flags
from loocore.native.gauss.job cimport Job, targets_are_sources
from loocore.native.gauss.problem cimport GOLDEN, LARGEST_CELL, SCAN_BLOCK, Problem
from loocore.native.gauss.routes.stamps cimport BLOCK, block_at

cdef struct Runs:  # stretches of a cloud that lie in one block
    const Problem* p
    Cloud cloud
    uint8_t* flags
    int32_t* starts
    Py_ssize_t count


cdef void flag_runs(void* context, Py_ssize_t batch, int thread) noexcept nogil:
    cdef const Runs* runs = <Runs*>context
    cdef Py_ssize_t i, a, stop = min(runs.cloud.count, (batch + 1) * SCAN_BLOCK)
    cdef const double* x
    cdef int same
    for i from batch * SCAN_BLOCK <= i < stop by LANES:
        same = -1
        for a in range(runs.p.d):
            x = runs.cloud.coordinates + a * runs.cloud.stride + i
            same &= lane_flags(equal(block_at(runs.p, a, load(x)), block_at(runs.p, a, load(x + 1))))
        flag_lanes(runs.flags + i + 1, ~same & ((1 << LANES) - 1))


cdef Runs find_runs(Team* team, const Problem* p, Cloud cloud) noexcept nogil:
    cdef Runs runs
    runs.p, runs.cloud, runs.flags, runs.count = p, cloud, new_flags(team, cloud.stride), 0
    run(team, flag_runs, &runs, ceil_div(cloud.count, SCAN_BLOCK), 0.5 * cloud.count * p.d)
    if not failed(team):
        runs.flags[0] = 1
        runs.starts = flagged_places(team, runs.flags, cloud.count, &runs.count)
    if not failed(team):
        runs.starts[runs.count] = cloud.count
    return runs


cdef Block* find_block(Blocks* blocks, const double* key, bint create) noexcept nogil:
    cdef uint64_t slot = 0
    cdef Block* block
    cdef int a
    for a in range(3):
        slot = (slot + <int64_t>key[a]) * GOLDEN
        slot ^= slot >> 32
    while blocks.slots[slot & blocks.mask]:
        block = blocks.items + blocks.slots[slot & blocks.mask] - 1
        if block.key[0] == key[0] and block.key[1] == key[1] and block.key[2] == key[2]:
            return block
        slot += 1
    if not create:
        return NULL
    block, blocks.count = blocks.items + blocks.count, blocks.count + 1
    memset(block, 0, sizeof(Block))
    memcpy(block.key, key, sizeof(block.key))
    block.grid, blocks.slots[slot & blocks.mask] = -1, blocks.count
    return block


cdef int32_t* list_members(Team* team, Blocks* blocks, const Runs* runs, bint targets) noexcept nogil:
    """The places of a cloud, block by block."""
    cdef int32_t* places = <int32_t*>allocate(team, 4 * runs.cloud.count)
    cdef Members** members = <Members**>allocate(team, sizeof(void*) * runs.count)
    cdef double[3] key
    cdef Py_ssize_t i, a, k, total = 0
    cdef Block* block
    cdef Members* these
    if failed(team):
        return NULL
    key[2] = 0
    for i in range(runs.count):
        for a in range(blocks.p.d):
            key[a] = runs.cloud.coordinates[a * runs.cloud.stride + runs.starts[i]]
            key[a] = lane(block_at(blocks.p, a, splat(key[a])), 0)
        block = find_block(blocks, key, True)
        members[i] = &block.targets if targets else &block.sources
        members[i].count += runs.starts[i + 1] - runs.starts[i]
    for i in range(blocks.count):
        these = &blocks.items[i].targets if targets else &blocks.items[i].sources
        these.start, these.count, total = total, 0, total + these.count
    for i in range(runs.count):
        total = members[i].start + members[i].count - runs.starts[i]
        for k in range(runs.starts[i], runs.starts[i + 1]):
            places[total + k] = k
        members[i].count += runs.starts[i + 1] - runs.starts[i]
    return places


cdef void find_blocks(Team* team, Blocks* blocks, const Job* job) noexcept nogil:
    cdef bint shared = targets_are_sources(job)
    cdef Runs sources = find_runs(team, job.p, job.tree.cloud)
    cdef Runs targets = sources if shared else find_runs(team, job.p, job.targets)
    cdef Py_ssize_t i, most = sources.count + (0 if shared else targets.count)
    blocks.p, blocks.count, blocks.mask = job.p, 0, 63
    while blocks.mask < 2 * most:
        blocks.mask = 2 * blocks.mask + 1
    blocks.items = <Block*>allocate(team, most * sizeof(Block))
    blocks.slots = <int32_t*>zeros(team, blocks.mask // 2 + 1)
    blocks.source_places = list_members(team, blocks, &sources, False)
    blocks.target_places = blocks.source_places if shared else list_members(team, blocks, &targets, True)
    if shared and not failed(team):
        for i in range(blocks.count):
            blocks.items[i].targets = blocks.items[i].sources


cdef int find_neighbours(Blocks* blocks, const Block* block, Block** found) noexcept nogil:
    """The blocks with sources that touch this one, itself included: at most 27."""
    cdef double[3] key
    cdef int i, count = 0
    for i in range(27 if blocks.p.d == 3 else 9):
        key[0], key[1] = block.key[0] + i % 3 - 1, block.key[1] + i // 3 % 3 - 1
        key[2] = block.key[2] + i // 9 - 1 if blocks.p.d == 3 else 0
        found[count] = find_block(blocks, key, False)
        if found[count] != NULL and found[count].sources.count > 0:
            count += 1
    return count


cdef double choose_blocks(Blocks* blocks, Py_ssize_t fields, double caution, Py_ssize_t* grids) noexcept nogil:
    """Grid each block whose direct sums would cost `caution` times as much. Returns the nanoseconds saved."""
    cdef const Problem* p = blocks.p
    cdef Block* near[28]
    cdef Block* block
    cdef Py_ssize_t i
    cdef int k, count
    cdef double sources, direct, own, saved = 0, stamp = fields * stamp_cost(p)
    cdef double grid = fields * block_cost(p), most = LARGEST_CELL / BLOCK - 2
    grids[0] = 0
    for i in range(blocks.count):
        blocks.items[i].grid, blocks.items[i].gridded = -1, False
    for i in range(blocks.count):
        block, sources = blocks.items + i, 0
        if block.targets.count < 4 or max(fabs(block.key[0]), fabs(block.key[1]), fabs(block.key[2])) > most:
            continue
        count = find_neighbours(blocks, block, near)
        for k in range(count):
            sources += near[k].sources.count
        direct = block.targets.count * block_direct_cost(p, block.sources.count, sources)
        own = grid + stamp * block.targets.count
        if direct > caution * (own + stamp * min(block.sources.count, block.targets.count)):
            block.gridded, saved = True, saved + direct - own
            for k in range(count):
                if near[k].grid < 0:
                    near[k].grid, grids[0] = 0, grids[0] + 1
                    saved -= grid / 8 + stamp * near[k].sources.count
    return saved
