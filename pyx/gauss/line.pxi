# Dense data in one dimension, without sorting.
#
# The kernel is the convolution of two narrower Gaussians, and the trapezoid rule gives that convolution
# to 1e-15 from nodes 3/8 of a bandwidth apart. A node's cell holds three boxes. Sources add eight powers
# into their box, boxes spread onto 32 nodes, and the nodes give each box a polynomial for its targets.
# The error is absolute, so each row is checked against a bound built from the mass of the cells near it.

cdef enum:
    POWERS = 8
    BOX_VECTORS = POWERS // LANES
    CELL_DOUBLES = 3 * POWERS
    NODES = 32  # a cell touches the nodes from 15 below its own to 16 above
    NODE_VECTORS = NODES // LANES
    MARGIN = 32  # cells; sources further away than this are covered by LINE_TAIL
    CELL_BATCH = 512

cdef extern from *:
    const double NODE_SPACING "0.375"
    const double LINE_TAIL "6e-30"  # the kernel at MARGIN - 1 cells

cdef double[3][POWERS][NODES] BOX_TO_NODES
cdef double[3][NODES][CELL_DOUBLES] NODES_TO_CELL  # for each power of delta
cdef double[2 * MARGIN + 1] LINE_ERROR, LINE_FLOOR, NODE_KERNEL  # by distance in cells

cdef struct Line:
    const Problem* p
    double width, inverse_width, first  # of boxes; `first` numbers box 0 on a ruler whose origin is 0
    Py_ssize_t cells  # the first and last are guards, which take all that lies beyond
    bint[2] clipped  # whether sources lie in each guard
    Py_ssize_t folds, chunks, step  # `step` doubles hold a cell array with a margin on each side
    Py_ssize_t sheets  # tables for each fold: a channel's moments each, later a term's polynomials each
    double* tables  # [chunk][fold][sheet][box][power]
    double* masses  # [chunk][fold][channel][cell]: sums of magnitudes
    double* nodes  # these three are [fold][channel][cell]
    double* errors
    double* floors
    uint8_t* pending  # for each target


cdef void prepare_line_tables() noexcept:
    cdef double[3][POWERS] values, fitted
    cdef double z, d
    cdef int box, node, i, order
    for box in range(3):
        for node in range(NODES):
            for i in range(POWERS):
                z = (node - 15) * NODE_SPACING - (box - 1 + chebyshev_node(i, POWERS)) / 8
                values[0][i] = exp(-z * z)
                values[1][i], values[2][i] = 2 * z * values[0][i], (4 * z * z - 1) * values[0][i]
            for order in range(3):
                chebyshev_fit(values[order], POWERS, fitted[order])
                for i in range(POWERS):
                    BOX_TO_NODES[box][i][node] = fitted[0][i]
                    NODES_TO_CELL[order][node][box * POWERS + i] = fitted[order][i] * NODE_SPACING * sqrt(2 / M_PI)
    for i in range(2 * MARGIN + 1):
        z = fabs(i - <int>MARGIN) * NODE_SPACING
        d = max(z - NODE_SPACING, 0)
        # Interpolation and rounding, then the nodes left out. Measured errors stay below half of this.
        LINE_ERROR[i] = 2e-14 * exp(-d * d / 6) + min(3e-15, exp(-d * d / 2))
        LINE_FLOOR[i] = exp(-(z + NODE_SPACING) ** 2 / 2)
        NODE_KERNEL[i] = exp(-z * z / 2)


prepare_line_tables()


cdef inline double* sheet_of(const Line* line, Py_ssize_t chunk, Py_ssize_t fold, Py_ssize_t sheet) noexcept nogil:
    return line.tables + ((chunk * line.folds + fold) * line.sheets + sheet) * line.cells * CELL_DOUBLES


cdef inline double* cells_of(const Line* line, double* array, Py_ssize_t fold, Py_ssize_t channel) noexcept nogil:
    return array + (fold * line.p.channels + channel) * line.step + MARGIN


cdef inline vec box_number(const Line* line, vec x) noexcept nogil:
    return clamp(vround(x * line.inverse_width) - line.first, 0, 3 * line.cells - 1)


cdef inline vec cell_number(vec box) noexcept nogil:
    return vround((box - 1.0) * (1.0 / 3))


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
    if local.folds > 1:
        for i in range(stop - start):
            boxes[i] += local.p.labels[start + i] * <int32_t>(local.sheets * local.cells * 3)
            cells[i] += local.p.labels[start + i] * <int32_t>(local.p.channels * local.step)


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
    cdef Py_ssize_t start, count, i, c, fold, size = round_up(ceil_div(p.x.rows, line.chunks), TILE)
    cdef Py_ssize_t stop = min(p.x.rows, (chunk + 1) * size)
    cdef double* table
    cdef double* masses = line.masses + chunk * line.folds * p.channels * line.step
    cdef vec value
    for fold in range(line.folds):
        memset(sheet_of(line, chunk, fold, 0), 0, p.channels * line.cells * CELL_DOUBLES * sizeof(double))
    memset(masses, 0, line.folds * p.channels * line.step * sizeof(double))
    for start from chunk * size <= start < stop by TILE:
        count = min(<Py_ssize_t>TILE, stop - start)
        locate(line, &p.x, start, start + count, within, boxes, cells)
        for c in range(p.channels):
            table = sheet_of(line, chunk, 0, c)
            for i from 0 <= i < count by LANES:
                value = light_part(&p, c, channel_at(&p, c, lanes_from(start + i, NULL, stop)))
                value = keep(first_lanes(count - i), value)
                store(values + i, vabs(value))
                add_powers(table, boxes + i, value, load(within + i))
            if p.cancels[c]:
                table = cells_of(line, masses, 0, c)
                for i in range(count):
                    table[cells[i]] += values[i]


cdef inline void add_into(double* total, const double* part, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        total[i] += part[i]


cdef void leave_folds_out(double* first, Py_ssize_t folds, Py_ssize_t step, Py_ssize_t count) noexcept nogil:
    """Replace each fold's values by the sum over the other folds, without cancellation."""
    cdef Py_ssize_t i, fold, largest
    cdef double rest, own
    for i in range(count):
        largest, rest = 0, 0
        for fold in range(1, folds):
            largest = fold if fabs(first[fold * step + i]) > fabs(first[largest * step + i]) else largest
        own, first[largest * step + i] = first[largest * step + i], 0
        for fold in range(folds):
            rest += first[fold * step + i]
        for fold in range(folds):
            first[fold * step + i] = rest - first[fold * step + i] + own
        first[largest * step + i] = rest


cdef void merge_chunks(void* context, Py_ssize_t batch, int thread) noexcept nogil:
    cdef const Line* line = <Line*>context
    cdef Py_ssize_t fold, c, chunk, cell, start = batch * CELL_BATCH
    cdef Py_ssize_t count = min(<Py_ssize_t>CELL_BATCH, line.cells - start), channels = line.p.channels
    cdef double* table
    cdef double* mass
    for c in range(channels):
        for fold in range(line.folds):
            table, mass = sheet_of(line, 0, fold, c) + start * CELL_DOUBLES, cells_of(line, line.masses, fold, c) + start
            for chunk in range(1, line.chunks):
                add_into(table, sheet_of(line, chunk, fold, c) + start * CELL_DOUBLES, count * CELL_DOUBLES)
                add_into(mass, mass + chunk * line.folds * channels * line.step, count)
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


cdef void convolve(
    double* out, const double* values, Py_ssize_t count, Py_ssize_t step, const double* taps, int tap_count
) noexcept nogil:
    """out[i] = sum of taps[k] * values[i + k * step], for a whole number of vectors."""
    cdef vec[6] total
    cdef Py_ssize_t i = 0
    cdef int j, k
    while i + 6 * LANES <= count:
        for j in range(6):
            total[j] = splat(0.0)
        for k in range(tap_count):
            for j in range(6):
                total[j] = total[j] + taps[k] * load(values + i + k * step + j * LANES)
        for j in range(6):
            store(out + i + j * LANES, total[j])
        i += 6 * LANES
    while i < count:
        total[0] = total[1] = splat(0.0)
        for k in range(tap_count):
            total[0], total[1] = total[1], total[0] + taps[k] * load(values + i + k * step)
        store(out + i, total[0] + total[1])
        i += LANES


cdef inline void fit_cell(double* polynomials, const double* nodes, int order) noexcept nogil:
    cdef vec[2][3 * BOX_VECTORS] total
    cdef int node, half, j
    for j in range(3 * BOX_VECTORS):
        total[0][j] = total[1][j] = splat(0.0)
    for node in range(NODES // 2):  # inwards from both ends, so that small terms come first
        for half in range(2):
            for j in range(3 * BOX_VECTORS):
                total[half][j] = total[half][j] + nodes[NODES - 1 - node if half else node] * load(
                    NODES_TO_CELL[order][NODES - 1 - node if half else node] + j * LANES
                )
    for j in range(3 * BOX_VECTORS):
        store(polynomials + j * LANES, total[0][j] + total[1][j])


cdef void fit_cells(void* context, Py_ssize_t batch, int thread) noexcept nogil:
    """A batch of cells' polynomials, error bounds and floors."""
    cdef const Line* line = <Line*>context
    cdef const Problem* p = line.p
    cdef Py_ssize_t fold, c, cell, start = batch * CELL_BATCH, stop = min(start + CELL_BATCH, line.cells)
    cdef Py_ssize_t count = round_up(stop - start, LANES)
    cdef bint skip_empty = p.held_out and p.weights.data == NULL and line.folds == 1, guard
    cdef double* errors
    cdef double* polynomials
    cdef const double* mass
    cdef int order
    for fold in range(line.folds):
        for c in range(p.channels):
            mass, errors = cells_of(line, line.masses, fold, c) + start, cells_of(line, line.errors, fold, c)
            convolve(errors + start, mass - MARGIN, count, 1, LINE_ERROR, 2 * MARGIN + 1)
            if p.cancels[c]:
                convolve(cells_of(line, line.floors, fold, c) + start, mass - 8, count, 1, LINE_FLOOR + MARGIN - 8, 17)
            for cell in range(start, stop):
                guard = cell == 0 or cell == line.cells - 1
                errors[cell] += LINE_TAIL * light_bound(p, c)
                if (line.clipped[0] and cell <= MARGIN) or (line.clipped[1] and cell >= line.cells - 1 - MARGIN):
                    errors[cell] = INFINITY
                if skip_empty and not guard and cells_of(line, line.masses, 0, 0)[cell] == 0:
                    continue
                for order in range(order_of(p, c) + 1):
                    polynomials = sheet_of(line, 0, fold, first_term(p, c) + order) + cell * CELL_DOUBLES
                    fit_cell(polynomials, cells_of(line, line.nodes, fold, c) + cell - 15, order)


cdef inline vec polynomial_at(const double* table, const int32_t* boxes, vec v) noexcept nogil:
    cdef vec[POWERS] c
    cdef vec square = v * v
    cdef int i, k
    for k in range(BOX_VECTORS):
        for i in range(LANES):
            c[k * LANES + i] = load(table + <Py_ssize_t>boxes[i] * POWERS + k * LANES)
        transpose(c + k * LANES)
    return c[0] + (
        (c[1] + square * (c[3] + square * (c[5] + square * c[7]))) * v
        + (c[2] + square * (c[4] + square * c[6])) * square
    )


cdef inline void evaluate_rows(
    const Line* line, const Problem* p, Tally* t, Py_ssize_t first, Py_ssize_t stop
) noexcept nogil:
    cdef double[TILE] within
    cdef int32_t[TILE] boxes, cells
    cdef Py_ssize_t start, i, k, c
    cdef bint subtract = p.held_out and p.labels == NULL
    cdef Lanes rows
    cdef vec own
    assume_reach(p, t, False)
    for start from first <= start < stop by TILE:
        locate(line, &p.targets, start, min(start + TILE, stop), within, boxes, cells)
        for i from 0 <= i < min(<Py_ssize_t>TILE, stop - start) by LANES:
            rows = lanes_from(start + i, NULL, stop)
            for k in range(p.terms):
                t.sums[k] = polynomial_at(sheet_of(line, 0, 0, k), boxes + i, load(within + i))
            for c in range(p.channels):
                own = light_part(p, c, channel_at(p, c, rows)) if subtract else splat(0.0)
                t.sums[first_term(p, c)] = t.sums[first_term(p, c)] - own
                t.error[c] = gather(cells_of(line, line.errors, 0, c), cells + i)
                t.size[c] = splat(0.0)
                if c > 0 and p.cancels[c]:
                    t.size[c] = gather(cells_of(line, line.floors, 0, c), cells + i) - vabs(own)
            if p.heavy_count:
                add_heavy_rows(p, t, rows)
            mark(line.pending + start + i, finish(p, t, rows, splat(0.0), False))


cdef void evaluate_block(void* context, Py_ssize_t block, int thread) noexcept nogil:
    cdef Line line = (<Line*>context)[0]
    cdef Problem p = line.p[0]
    cdef Tally t = tally_of(&p, thread)
    line.p = &p
    evaluate_rows(&line, &p, &t, block * 16384, min(p.targets.rows, (block + 1) * 16384))


cdef void spread_line(Team* team, Line* line) noexcept nogil:
    """Allocate the tables of a planned line, and find its nodes."""
    cdef const Problem* p = line.p
    cdef Py_ssize_t n = p.x.rows, boxes = 3 * line.cells * line.folds, arrays
    # Enough chunks to share out and to keep sums short, but few enough that merging them is cheap.
    line.chunks = min(max(min(n // (64 * boxes), max(n >> 18, 64)), 2), max(n >> 14, 1))
    line.sheets, line.step = p.terms, round_up(line.cells + 2 * MARGIN, 8) + 8
    arrays = line.folds * p.channels * line.step
    line.tables = doubles(team, line.chunks * boxes * line.sheets * POWERS + (line.chunks + 3) * arrays)
    if failed(team):
        return
    line.nodes = line.tables + line.chunks * boxes * line.sheets * POWERS
    line.errors, line.floors, line.masses = line.nodes + arrays, line.nodes + 2 * arrays, line.nodes + 3 * arrays
    run(team, spread_chunk, line, line.chunks, 1.2 * p.channels * (n + 3.0 * boxes * line.chunks))
    run(team, merge_chunks, line, ceil_div(line.cells, CELL_BATCH), 3.0 * boxes * p.channels * line.chunks)
    run(team, spread_cells, line, ceil_div(line.step, CELL_BATCH), 8.0 * boxes * p.channels)


cdef double line_pair_total(Team* team, const Line* line) noexcept nogil:
    """The sum over all pairs under a kernel sqrt(2) times as wide, from the nodes alone."""
    cdef double* nodes = zeros(team, 2 * line.step + 2 * MARGIN)
    cdef double* smoothed = nodes + line.step + 2 * MARGIN
    cdef Py_ssize_t i
    cdef double total = 0
    if failed(team):
        return 0
    for i in range(line.folds):
        add_into(nodes + MARGIN, cells_of(line, line.nodes, i, 0) - MARGIN, line.step)
    convolve(smoothed, nodes, line.step, 1, NODE_KERNEL, 2 * MARGIN + 1)
    for i in range(line.step):
        total += nodes[MARGIN + i] * smoothed[i]
    return total * NODE_SPACING ** 2 * sqrt(2) / M_PI


cdef void evaluate_line(Team* team, Line* line) noexcept nogil:
    """Write every target's output, and flag in `line.pending` those that may be inaccurate."""
    cdef const Problem* p = line.p
    cdef Py_ssize_t size = p.channels * line.step
    if failed(team):
        return
    if p.pair_total != NULL and not p.heavy_count and not line.clipped[0] and not line.clipped[1]:
        p.pair_total[0] = line_pair_total(team, line)
    if line.folds > 1:
        leave_folds_out(line.nodes, line.folds, size, size)
        leave_folds_out(line.masses, line.folds, size, size)
    run(team, fit_cells, line, ceil_div(line.cells, CELL_BATCH), 30.0 * line.cells * line.folds * p.terms)
    run(team, evaluate_block, line, ceil_div(p.targets.rows, 16384), 2.0 * p.targets.rows * p.terms)
