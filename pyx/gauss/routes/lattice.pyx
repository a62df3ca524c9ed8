# Dense data in two or three dimensions: spread, filter and interpolate, on occupied blocks only.
#
# As on the line the error is absolute, so a coarse map of mass gives each row a bound to be checked against.
# A "field" is one grid of a block: each term, about the block's origin, then each cancelling channel's size.

from libc.math cimport INFINITY, fabs
from libc.stdint cimport int32_t
from libc.string cimport memset

from loocore.native.common.matrix cimport Lanes, lanes_from, put
from loocore.native.common.scores cimport MAGNITUDE, sum_scores
from loocore.native.common.simd cimport (
    LANES, add_multiple, ceil_div, gather, keep, less, load, splat, store, sum_each, vabs, vec,
)
from loocore.native.common.team cimport Team, allocate, doubles, failed, poll, release, run, zeros
from loocore.native.gauss.cloud cimport Cloud
from loocore.native.gauss.costs cimport LATTICE_NODE_COST, stamp_cost
from loocore.native.gauss.exclusion cimport hides_other_rows
from loocore.native.gauss.finishers.finish cimport finish
from loocore.native.gauss.finishers.tally cimport Tally, assume_reach, own_term, prefetch_outputs, tally_of
from loocore.native.gauss.heavy cimport add_heavy_rows, light_bound, light_part
from loocore.native.gauss.job cimport Job, has_many_sorted
from loocore.native.gauss.problem cimport (
    PREDICTION, TOLERANCE, Field, Problem, channel_at, first_term, fits_lines, list_fields,
)
from loocore.native.gauss.routes.blocks cimport Block, Blocks, Members, choose_blocks, find_blocks, find_neighbours
from loocore.native.gauss.routes.stamps cimport (
    BLOCK, CELL_WIDTH, COARSE, FILTER_RADIUS, LATTICE_TAIL, SIDE, STAMPS, Source, Stamps, add_errors, apply_stamps,
    filter_field, load_stamps,
)
from loocore.native.gauss.tree cimport LEAF

cdef struct Piece:  # a task: some of a block's sources or targets
    Block* block
    Members members

# Tied sources share a stamp. Thousands of equal ones would all round the same way, beyond the error bound.
cdef struct Runs:  # of tied sources
    const int32_t* places
    Py_ssize_t count
    int32_t[STAMPS] heads  # the place of each run's first source
    Py_ssize_t[STAMPS + 1] starts  # in `places`

cdef struct Lattice:
    const Job* job
    Blocks blocks
    Field* fields
    Py_ssize_t field_count, nodes, coarse_cells
    Py_ssize_t grid_step, work_step  # a grid holds each field, then each channel's coarse masses
    double* grids  # one for each piece of sources; a block's are merged into its first
    double* work  # for each thread
    Piece* pieces
    Py_ssize_t piece_count, grid_count
    double cost


cdef inline double block_origin(const Problem* p, const Block* block, int axis) noexcept nogil:
    """Its centre, moved inside the data so that moments keep their digits along a thin axis."""
    return min(max((block.key[axis] + 0.5) * BLOCK * CELL_WIDTH * p.bandwidth[axis], p.low[axis]), p.high[axis])


cdef inline void add_masses(double* masses, const Stamps* s, const double* amounts) noexcept nogil:
    """Most batches lie in one coarse cell, where adding a point at a time would be one long chain."""
    cdef int i, several = 0
    for i in range(STAMPS):
        several |= s.coarse[i] ^ s.coarse[0]
    if s.count == STAMPS and not several:
        masses[s.coarse[0]] += sum_scores(amounts, NULL, STAMPS, MAGNITUDE)
    else:
        for i in range(s.count):
            masses[s.coarse[i]] += fabs(amounts[i])


cdef inline bint are_tied(const Cloud* cloud, Py_ssize_t d, int32_t first, int32_t second) noexcept nogil:
    cdef Py_ssize_t a
    for a in range(d):
        if cloud.coordinates[a * cloud.stride + first] != cloud.coordinates[a * cloud.stride + second]:
            return False
    return True


cdef inline void take_runs(
    Runs* runs, const Cloud* cloud, Py_ssize_t d, const int32_t* places, Py_ssize_t most
) noexcept nogil:
    """Up to STAMPS runs, from the first of `most` sources."""
    cdef Py_ssize_t taken = 0, count = 0
    while count < STAMPS and taken < most:
        runs.heads[count], runs.starts[count] = places[taken], taken
        taken += 1
        while taken < most and are_tied(cloud, d, runs.heads[count], places[taken]):
            taken += 1
        count += 1
    runs.places, runs.count, runs.starts[count] = places, count, taken


cdef inline void sum_runs(
    const Runs* runs, const double* values, double cap, bint magnitudes, double* amounts
) noexcept nogil:
    """Of the values up to the cap, by Kahan's summation."""
    cdef Py_ssize_t i, k
    cdef double value, total, lost
    for i in range(runs.count):
        amounts[i], lost = light_value(values[runs.heads[i]], cap, magnitudes), 0
        for k in range(runs.starts[i] + 1, runs.starts[i + 1]):
            value = light_value(values[runs.places[k]], cap, magnitudes) - lost
            total = amounts[i] + value
            amounts[i], lost = total, (total - amounts[i]) - value


cdef inline double light_value(double value, double cap, bint magnitude) noexcept nogil:
    value = value if fabs(value) <= cap else 0
    return fabs(value) if magnitude else value


cdef void spread_piece(void* context, Py_ssize_t index, int thread) noexcept nogil:
    cdef const Lattice* lattice = <Lattice*>context
    cdef const Problem* p = lattice.job.p
    cdef const Cloud* cloud = &lattice.job.tree.cloud
    cdef Piece piece = lattice.pieces[index]
    cdef double* grid = lattice.grids + index * lattice.grid_step
    cdef double* masses = grid + lattice.field_count * lattice.nodes
    cdef const int32_t* places = lattice.blocks.source_places + piece.members.start
    cdef const double* values
    cdef double[STAMPS] amounts
    cdef Py_ssize_t f, start = 0, batches = 0
    cdef Stamps s
    cdef Runs runs
    cdef Field field
    cdef int i, k, axis
    memset(&s, 0, sizeof(s))
    memset(grid, 0, lattice.grid_step * sizeof(double))
    while start < piece.members.count:
        if batches % (4096 // STAMPS) == 0 and poll(lattice.job.team):
            return
        take_runs(&runs, cloud, p.d, places + start, piece.members.count - start)
        start, batches = start + runs.starts[runs.count], batches + 1
        load_stamps(&s, p, cloud, runs.heads, runs.count, piece.block.key)
        for f in range(lattice.field_count):
            field = lattice.fields[f]
            values = cloud.values + field.channel * cloud.stride
            if field.first < 0 and not field.magnitude:
                sum_runs(&runs, values, p.cap[field.channel], True, amounts)
                add_masses(masses + field.channel * lattice.coarse_cells, &s, amounts)
            sum_runs(&runs, values, p.cap[field.channel], field.magnitude, amounts)
            for k in range(2):
                axis = field.second if k else field.first
                if axis >= 0:
                    for i in range(s.count):
                        amounts[i] *= (s.x[axis][i] - block_origin(p, piece.block, axis)) * p.scale[axis]
            apply_stamps(&s, p.d, grid + f * lattice.nodes, amounts, NULL)


cdef void merge_pieces(void* context, Py_ssize_t index, int thread) noexcept nogil:
    cdef const Lattice* lattice = <Lattice*>context
    cdef const Block* block = lattice.pieces[index].block
    cdef Py_ssize_t other = index + 1, step = lattice.grid_step
    while block.grid == index and other < lattice.piece_count and lattice.pieces[other].block == block:
        add_multiple(lattice.grids + index * step, 1.0, lattice.grids + other * step, step)
        other += 1


cdef int list_sources(
    const Lattice* lattice, const Block* block, Block** near, int count, Field field, Py_ssize_t place, Source* sources
) noexcept nogil:
    """The neighbours' grids that make up a field stored at `place`, with their origins moved to the block's."""
    cdef const Problem* p = lattice.job.p
    cdef Py_ssize_t plain = first_term(p, field.channel) * lattice.nodes
    cdef Py_ssize_t[4] places
    cdef double[4] amounts
    cdef double[3] move
    cdef int k, a, part, total = 0
    for k in range(count):
        for a in range(p.d):
            move[a] = (block_origin(p, near[k], a) - block_origin(p, block, a)) * p.scale[a]
        places[0], places[1], amounts[0], amounts[1], amounts[2], amounts[3] = place, plain, 1, 0, 0, 0
        if field.second >= 0:
            places[2], amounts[2] = plain + (1 + field.first) * lattice.nodes, move[field.second]
            places[3], amounts[3] = plain + (1 + field.second) * lattice.nodes, move[field.first]
        if field.first >= 0:
            amounts[1] = move[field.first] * (move[field.second] if field.second >= 0 else 1)
        for part in range(4):
            if amounts[part] != 0:
                sources[total].grid = lattice.grids + near[k].grid * lattice.grid_step + places[part]
                sources[total].amount = amounts[part]
                for a in range(3):
                    sources[total].shift[a] = <int>(near[k].key[a] - block.key[a])
                total += 1
    return total


cdef void smooth_block(Lattice* lattice, const Block* block, double* grid, double* work) noexcept nogil:
    """A block's fields, and in place of masses each channel's error bounds, both ordered for targets."""
    cdef const Problem* p = lattice.job.p
    cdef Block* near[28]
    cdef Source[4 * 27] sources
    cdef Py_ssize_t f, c, place, i
    cdef int count, neighbours = find_neighbours(&lattice.blocks, block, near)
    for f in range(lattice.field_count):
        if lattice.field_count > 8 and poll(lattice.job.team):
            return
        count = list_sources(lattice, block, near, neighbours, lattice.fields[f], f * lattice.nodes, sources)
        filter_field(p.d, sources, count, grid + f * lattice.nodes, work)
    for c in range(p.channels):
        place = lattice.field_count * lattice.nodes + c * lattice.coarse_cells
        count = list_sources(lattice, block, near, neighbours, lattice.fields[0], place, sources)
        for i in range(lattice.coarse_cells):
            grid[place + i] = LATTICE_TAIL * light_bound(p, c)
        add_errors(p.d, sources, count, grid + place, work)


cdef void evaluate_piece(void* context, Py_ssize_t index, int thread) noexcept nogil:
    cdef Lattice* lattice = <Lattice*>context
    cdef const Job* job = lattice.job
    cdef const Problem* p = job.p
    cdef Piece piece = lattice.pieces[index]
    cdef double* grid = lattice.work + thread * lattice.work_step
    cdef double* values = grid + lattice.grid_step  # [field][point], once smoothing is done with this room
    cdef const int32_t* places
    cdef vec[STAMPS] totals
    cdef int32_t[STAMPS] rows
    cdef Py_ssize_t start, f
    cdef Stamps s
    cdef int i, k, redo
    memset(&s, 0, sizeof(s))
    smooth_block(lattice, piece.block, grid, values)
    for start from 0 <= start < piece.members.count by STAMPS:
        if start % 4096 == 0 and poll(job.team):
            return
        places = lattice.blocks.target_places + piece.members.start + start
        load_stamps(&s, p, &job.targets, places, min(<Py_ssize_t>STAMPS, piece.members.count - start), piece.block.key)
        for i in range(s.count):
            rows[i] = job.targets.rows[places[i]]
            if p.d == 3:  # the error map, like the fields, is ordered [y][z][x]
                s.coarse[i] = (s.coarse[i] >> 3 & 7) << 6 | (s.coarse[i] >> 6) << 3 | s.coarse[i] & 7
        for i from 0 <= i <= s.count - LANES by LANES:
            prefetch_outputs(p, rows + i)
        for f in range(lattice.field_count):
            memset(totals, 0, sizeof(totals))
            apply_stamps(&s, p.d, grid + f * lattice.nodes, NULL, totals)
            for i from 0 <= i < STAMPS by LANES:
                store(values + f * STAMPS + i, sum_each(totals + i))
        for i from 0 <= i < s.count by LANES:
            redo = finish_stamps(lattice, piece.block, &s, i, lanes_from(i, rows, s.count), grid, thread)
            for k in range(min(<int>LANES, s.count - i)):
                job.pending[places[i + k]] = redo >> k & 1


cdef inline int finish_stamps(
    const Lattice* lattice, const Block* block, const Stamps* s, int i, Lanes rows, const double* grid, int thread
) noexcept nogil:
    cdef const Problem* p = lattice.job.p
    cdef Tally t = tally_of(p, thread)
    cdef Py_ssize_t f, c
    cdef Field field
    cdef vec own, value
    cdef int a
    assume_reach(p, &t, True)
    if p.weight_order:
        for a in range(p.d):
            t.offset[a] = (block_origin(p, block, a) - load(s.x[a] + i)) * p.scale[a]
    for c in range(p.channels):
        t.error[c] = gather(grid + lattice.field_count * lattice.nodes + c * lattice.coarse_cells, s.coarse + i)
        t.size[c] = splat(0.0)
    for f in range(lattice.field_count):
        field, value = lattice.fields[f], load(grid + lattice.grid_step + f * STAMPS + i)
        own = light_part(p, field.channel, channel_at(p, field.channel, rows)) if p.exclusion.held_out else splat(0.0)
        if field.magnitude:
            t.size[field.channel] = value - vabs(own)
        else:
            t.sums[f] = value - own_term(&t, field, own)
    if p.heavy_count:
        add_heavy_rows(p, t, rows)
    cdef int redo = finish(p, &t, rows, splat(0.0), False)
    if redo and lattice.job.totals != NULL:
        put(lattice.job.totals, rows, keep(less(t.error[0], TOLERANCE * t.sums[0]), t.sums[0]))
    return redo


cdef void cut_pieces(Team* team, Lattice* lattice, bint targets) noexcept nogil:
    """Split crowded blocks, so that threads share them and sums stay short."""
    cdef Blocks* blocks = &lattice.blocks
    cdef Py_ssize_t total = lattice.job.targets.count if targets else lattice.job.tree.cloud.count
    cdef Py_ssize_t i, k, parts, count = 0, size = max(min(total // 32, 1 << 17), 16384)
    cdef Members members
    cdef Piece* piece
    lattice.pieces = <Piece*>allocate(team, (blocks.count + total // size + 1) * sizeof(Piece))
    lattice.piece_count = 0
    if failed(team):
        return
    for i in range(blocks.count):
        if not (blocks.items[i].gridded if targets else blocks.items[i].grid >= 0):
            continue
        members = blocks.items[i].targets if targets else blocks.items[i].sources
        parts = ceil_div(members.count, size)
        if not targets:
            blocks.items[i].grid = count
        for k in range(parts):
            piece, count = lattice.pieces + count, count + 1
            piece.block, piece.members.start = blocks.items + i, members.start + k * members.count // parts
            piece.members.count = members.start + (k + 1) * members.count // parts - piece.members.start
    lattice.piece_count = count


cdef bint has_crowded_node(const Job* job) noexcept nogil:
    """Whether any 32 neighbouring sources fit in two blocks' width; if not, hashing would be wasted."""
    cdef Py_ssize_t node, a, first = job.tree.first_leaf // 2
    cdef const double* box
    cdef double widest
    for node in range(first, first + job.tree.cloud.count // (2 * LEAF)):
        box, widest = job.tree.boxes + 2 * job.p.d * node, 0
        for a in range(job.p.d):
            widest = max(widest, (box[2 * a + 1] - box[2 * a]) * job.p.scale[a])
        if widest < 2 * BLOCK * CELL_WIDTH:
            return True
    return False


cdef bint lattice_applies(const Job* job) noexcept nogil:
    return 2 <= job.p.d <= 3 and not hides_other_rows(&job.p.exclusion) and has_many_sorted(job)


cdef double lattice_cost(Team* team, Job* job) noexcept nogil:
    """Choose the blocks that repay a grid. Infinite if together they save nothing."""
    cdef const Problem* p = job.p
    cdef double caution = 1, saved
    cdef Lattice* lattice = <Lattice*>allocate(team, sizeof(Lattice))
    job.plan = lattice
    if failed(team) or not has_crowded_node(job):
        return INFINITY
    lattice.job, lattice.fields = job, list_fields(team, p, &lattice.field_count)
    find_blocks(team, &lattice.blocks, job)
    if failed(team):
        return INFINITY
    lattice.nodes = SIDE * SIDE * (SIDE if p.d == 3 else 1)
    lattice.coarse_cells = COARSE * COARSE * (COARSE if p.d == 3 else 1)
    lattice.grid_step = lattice.field_count * lattice.nodes + p.channels * lattice.coarse_cells
    while True:  # keep the grids within 256 bytes a row for each field, beyond a fixed 200 MB
        saved = choose_blocks(&lattice.blocks, lattice.field_count, caution, &lattice.grid_count)
        if lattice.grid_count * lattice.nodes <= 25e6 + 32.0 * p.x.rows:
            break
        caution *= 1.5
    lattice.cost = lattice.field_count * (
        <double>LATTICE_NODE_COST * lattice.grid_count * lattice.nodes + (p.x.rows + job.left) * stamp_cost(p)
    )
    return lattice.cost if saved > 0 else INFINITY


cdef void run_lattice(Team* team, Job* job) noexcept nogil:
    """Serve the targets in the chosen blocks, and flag the rest."""
    cdef Lattice* lattice = <Lattice*>job.plan
    cdef Py_ssize_t wide = SIDE + 2 * FILTER_RADIUS
    if job.p.output == PREDICTION and not fits_lines(job.p):
        job.totals = zeros(team, job.p.targets.rows)
    cdef void** mark = team.newest
    memset(job.pending, 1, job.left)
    cut_pieces(team, lattice, False)
    lattice.grids = doubles(team, lattice.piece_count * lattice.grid_step)
    cdef double merging = 0.5 * (lattice.piece_count - lattice.grid_count) * lattice.grid_step
    run(team, spread_piece, lattice, lattice.piece_count, lattice.cost / 2)
    run(team, merge_pieces, lattice, lattice.piece_count, merging)
    cut_pieces(team, lattice, True)
    lattice.work_step = lattice.grid_step + lattice.field_count * STAMPS + wide * (wide + SIDE + lattice.nodes // SIDE)
    lattice.work = doubles(team, team.threads * lattice.work_step)
    run(team, evaluate_piece, lattice, lattice.piece_count, lattice.cost / 2)
    release(team, mark)
