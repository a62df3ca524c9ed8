# The first half of the line route: from sources to the nodes of a grid in one dimension, without sorting.
#
# The kernel is the convolution of two narrower Gaussians, and the trapezoid rule gives that convolution
# to 1e-15 from nodes 3/8 of a bandwidth apart. A node's cell holds three boxes. Sources add eight powers
# into their box, boxes spread onto 32 nodes, and the nodes give each box a polynomial for its targets.
# The error is absolute, so each row is checked against a bound built from the mass of the cells near it.

from libc.math cimport exp, fabs
from libc.stdint cimport int32_t
from libc.string cimport memcpy, memset

from loocore.native.common.matrix cimport Matrix, column_run, entry, lanes_from
from loocore.native.common.simd cimport (
    LANES, add_multiple, ceil_div, clamp, first_lanes, fused, keep, load, round_up, splat, store, store_ints, transpose,
    vabs, vec,
)
from loocore.native.common.team cimport Team, doubles, failed, poll, run
from loocore.native.gauss.filters cimport chebyshev_fit, chebyshev_node
from loocore.native.gauss.heavy cimport light_part
from loocore.native.gauss.problem cimport TILE, Problem, channel_at

cdef double[3][POWERS][NODES] BOX_TO_NODES


cdef void fit_box(int box, int node, int order, double* polynomial) noexcept nogil:
    """The narrow Gaussian between a node and a box of a cell, with the factor for a power of delta."""
    cdef double[POWERS] values
    cdef double z
    cdef int i
    for i in range(POWERS):
        z = (node - 15) * NODE_SPACING - (box - 1 + chebyshev_node(i, POWERS)) / 8
        values[i] = exp(-z * z) * (1 if order == 0 else 2 * z if order == 1 else 4 * z * z - 1)
    chebyshev_fit(values, POWERS, polynomial)


cdef void prepare_tables() noexcept:
    cdef double[POWERS] polynomial
    cdef int box, node, i
    for box in range(3):
        for node in range(NODES):
            fit_box(box, node, 0, polynomial)
            for i in range(POWERS):
                BOX_TO_NODES[box][i][node] = polynomial[i]


prepare_tables()


cdef void locate(
    const Line* line, const Matrix* x, Py_ssize_t start, Py_ssize_t stop, double* within, int32_t* boxes,
    int32_t* cells
) noexcept nogil:
    """For a tile of rows: the place within the box, and the box and cell counted over all folds."""
    cdef Line local = line[0]
    cdef Matrix points = x[0]
    cdef double[TILE] buffer
    cdef const double* values = column_run(&points, 0, start, stop - start, buffer, entry(x, start, 0)[0])
    cdef vec v, box
    cdef Py_ssize_t i
    for i from 0 <= i < stop - start by LANES:
        v = load(values + i)
        box = box_number(&local, v)
        v = fused(box + local.first, splat(-local.width), v) * local.inverse_width
        store(within + i, clamp(v, -1, 1))
        store_ints(boxes + i, box)
        store_ints(cells + i, cell_number(box))
    cdef const int32_t* labels = local.p.exclusion.labels
    cdef int32_t box_step = local.sheets * local.cells * 3, cell_step = local.p.channels * local.step
    if local.folds > 1:
        for i in range(stop - start):
            boxes[i] += labels[start + i] * box_step
            cells[i] += labels[start + i] * cell_step


cdef inline void add_powers(double* table, const int32_t* boxes, vec value, vec v) noexcept nogil:
    cdef vec[POWERS] powers
    cdef vec square = v * v
    cdef double* slot
    cdef int i, k
    powers[0], powers[1] = value, value * v
    for k in range(2, POWERS):
        powers[k] = powers[k - 2] * square
    for k in range(BOX_VECTORS):
        transpose(powers + k * LANES)
    for i in range(LANES):
        slot = table + <Py_ssize_t>boxes[i] * POWERS
        for k in range(BOX_VECTORS):
            store(slot + k * LANES, load(slot + k * LANES) + powers[k * LANES + i])


cdef void spread_chunk(void* context, Py_ssize_t chunk, int thread) noexcept nogil:
    cdef const Line* line = <Line*>context
    cdef Problem p = line.p[0]
    cdef double[TILE] within, values
    cdef int32_t[TILE] boxes, cells
    cdef Py_ssize_t start, count, i, c, fold, size = round_up(ceil_div(line.sources.rows, line.chunks), TILE)
    cdef Py_ssize_t stop = min(line.sources.rows, (chunk + 1) * size)
    cdef double* table
    cdef double* masses = line.masses + chunk * line.folds * p.channels * line.step
    cdef vec value
    for fold in range(line.folds):
        memset(sheet_of(line, chunk, fold, 0), 0, p.channels * line.cells * CELL_DOUBLES * sizeof(double))
    memset(masses, 0, line.folds * p.channels * line.step * sizeof(double))
    for start from chunk * size <= start < stop by TILE:
        if start % (1 << 19) == (1 << 19) - TILE and poll(line.team):
            return
        count = min(<Py_ssize_t>TILE, stop - start)
        locate(line, &line.sources, start, start + count, within, boxes, cells)
        for c in range(p.channels):
            table = sheet_of(line, chunk, 0, c)
            fetch_ahead(line, table, boxes, count)
            for i from 0 <= i < count by LANES:
                value = light_part(&p, c, channel_at(&p, c, lanes_from(start + i, line.source_rows, stop)))
                value = keep(first_lanes(count - i), value)
                store(values + i, vabs(value))
                add_powers(table, boxes + i, value, load(within + i))
            if p.cancels[c]:
                table = cells_of(line, masses, 0, c)
                for i in range(count):
                    table[cells[i]] += values[i]


cdef void merge_chunks(void* context, Py_ssize_t batch, int thread) noexcept nogil:
    cdef const Line* line = <Line*>context
    cdef Py_ssize_t fold, c, chunk, cell, start = batch * CELL_BATCH
    cdef Py_ssize_t count = min(<Py_ssize_t>CELL_BATCH, line.cells - start), channels = line.p.channels
    cdef double* table
    cdef double* mass
    for c in range(channels):
        for fold in range(line.folds):
            table = sheet_of(line, 0, fold, c) + start * CELL_DOUBLES
            mass = cells_of(line, line.masses, fold, c) + start
            for chunk in range(1, line.chunks):
                add_multiple(table, 1.0, sheet_of(line, chunk, fold, c) + start * CELL_DOUBLES, count * CELL_DOUBLES)
                add_multiple(mass, 1.0, mass + chunk * line.folds * channels * line.step, count)
            for cell in range(count):
                if start + cell == 0 or start + cell == line.cells - 1:
                    mass[cell] = 0
                elif not line.p.cancels[c]:
                    mass[cell] = fabs(table[0] + table[POWERS] + table[2 * POWERS])
                table += CELL_DOUBLES


cdef void spread_cells(void* context, Py_ssize_t batch, int thread) noexcept nogil:
    """A batch of nodes, from all the cells that touch it. Node g is stored at g + MARGIN."""
    cdef const Line* line = <Line*>context
    cdef double[CELL_BATCH + 2 * NODES] local
    cdef vec[NODE_VECTORS] total
    cdef Py_ssize_t fold, c, cell, start = batch * CELL_BATCH - MARGIN
    cdef Py_ssize_t count = min(<Py_ssize_t>CELL_BATCH, line.step - batch * CELL_BATCH)
    cdef const double* moments
    cdef double* slot
    cdef int k, j
    for c in range(line.p.channels):
        for fold in range(line.folds):
            memset(local, 0, (count + 2 * NODES) * sizeof(double))
            for cell in range(max(start - 16, 1), min(start + count + 15, line.cells - 1)):
                if cells_of(line, line.masses, fold, c)[cell] == 0:
                    continue
                moments, slot = sheet_of(line, 0, fold, c) + cell * CELL_DOUBLES, local + NODES + cell - 15 - start
                for j in range(NODE_VECTORS):
                    total[j] = splat(0.0)
                for k in reversed(range(CELL_DOUBLES)):
                    for j in range(NODE_VECTORS):
                        total[j] = total[j] + moments[k] * load(&BOX_TO_NODES[0][0][0] + k * NODES + j * LANES)
                for j in range(NODE_VECTORS):
                    store(slot + j * LANES, load(slot + j * LANES) + total[j])
            memcpy(cells_of(line, line.nodes, fold, c) + start, local + NODES, count * sizeof(double))


cdef void find_nodes(const Team* team, Line* line) noexcept nogil:
    run(team, spread_cells, line, ceil_div(line.step, CELL_BATCH), 24.0 * line.cells * line.folds * line.p.channels)


cdef void spread_line(Team* team, Line* line) noexcept nogil:
    """Allocate the tables of a planned line, and find its nodes."""
    cdef const Problem* p = line.p
    cdef Py_ssize_t n = line.sources.rows, boxes = 3 * line.cells * line.folds, arrays
    # Enough chunks to share out and to keep sums short, but few enough that merging them is cheap.
    line.chunks = min(max(min(n // (64 * boxes), max(n >> 18, 64)), 2), max(n >> 14, 1))
    line.team = team
    line.sheets, line.step = p.terms, round_up(line.cells + 2 * MARGIN, 8) + 8
    arrays = line.folds * p.channels * line.step
    line.tables = doubles(team, line.chunks * boxes * line.sheets * POWERS + (line.chunks + 3) * arrays)
    if failed(team):
        return
    line.nodes = line.tables + line.chunks * boxes * line.sheets * POWERS
    line.errors, line.floors, line.masses = line.nodes + arrays, line.nodes + 2 * arrays, line.nodes + 3 * arrays
    run(team, spread_chunk, line, line.chunks, 1.2 * p.channels * (n + 3.0 * boxes * line.chunks))
    run(team, merge_chunks, line, ceil_div(line.cells, CELL_BATCH), 3.0 * boxes * p.channels * line.chunks)
    find_nodes(team, line)
    line.original_nodes, line.original_masses = line.nodes, line.masses
