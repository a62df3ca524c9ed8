# The second half of the line route: from nodes to polynomials, and from those to each target.

from libc.math cimport INFINITY, M_PI, exp, fabs, sqrt
from libc.stdint cimport int32_t
from libc.string cimport memset

from loocore.native.common.matrix cimport Lanes, entry, fetch, lanes_from
from loocore.native.common.simd cimport (
    LANES, add_multiple, ceil_div, gather, keep, lane, lane_flags, less, load, round_up, splat, store, transpose, vabs,
    vec,
)
from loocore.native.common.team cimport Team, doubles, failed, run, zeros
from loocore.native.gauss.exclusion cimport leaves_one_out
from loocore.native.gauss.filters cimport convolve
from loocore.native.gauss.finishers.finish cimport finish
from loocore.native.gauss.finishers.tally cimport Tally, assume_reach, prefetch_outputs, tally_of
from loocore.native.gauss.flags cimport flag_lanes
from loocore.native.gauss.heavy cimport add_heavy_rows, light_bound, light_part
from loocore.native.gauss.kernel cimport kernel_at
from loocore.native.gauss.problem cimport (
    BOUNDED_SUMS, LOG_DENSITY, PREDICTION, SUMS, TILE, TOLERANCE, Output, Problem, channel_at, first_term, order_of,
)
from loocore.native.gauss.routes.line_images cimport IMAGE_ERROR, OWN_IMAGE_ERROR
from loocore.native.gauss.routes.line_sources cimport (
    BOX_VECTORS, CELL_BATCH, CELL_DOUBLES, LINE_TAIL, MARGIN, NODES, NODE_SPACING, POWERS, Line, cells_of, fetch_ahead,
    fit_box, locate, sheet_of,
)

cdef enum:
    LINE_BLOCK = 16384  # targets in a task

cdef double[3][NODES][CELL_DOUBLES] NODES_TO_CELL  # for each power of delta
cdef double[2 * MARGIN + 1] LINE_FLOOR, NODE_KERNEL  # by distance in cells
cdef double[2][2 * MARGIN + 1] LINE_ERROR  # without monomials, and with


cdef void prepare_tables() noexcept:
    cdef double z, gap
    cdef int box, node, i, order
    for order in range(3):
        for node in range(NODES):
            for box in range(3):
                fit_box(box, node, order, NODES_TO_CELL[order][node] + box * POWERS)
            for i in range(CELL_DOUBLES):
                NODES_TO_CELL[order][node][i] *= NODE_SPACING * sqrt(2 / M_PI)
    for i in range(2 * MARGIN + 1):
        z = fabs(i - <int>MARGIN) * NODE_SPACING
        gap = max(z - NODE_SPACING, 0)
        # Interpolation and rounding, then the nodes left out; both measured.
        LINE_ERROR[0][i] = 2e-14 * exp(-gap * gap / 3.5) + 1.5e-15 * exp(-0.75 * (z - 6) ** 2)
        LINE_ERROR[1][i] = 2e-14 * exp(-gap * gap / 3.5) + 6e-15 * exp(-0.75 * (z - 6) ** 2)
        LINE_FLOOR[i], NODE_KERNEL[i] = kernel_at(z + NODE_SPACING), kernel_at(z)


prepare_tables()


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
    cdef bint skip_empty = leaves_one_out(&p.exclusion) and p.weights.data == NULL, guard
    cdef double* errors
    cdef double* polynomials
    cdef const double* mass
    cdef int order
    for fold in range(line.folds):
        for c in range(p.channels):
            mass, errors = cells_of(line, line.masses, fold, c) + start, cells_of(line, line.errors, fold, c)
            convolve(errors + start, mass - MARGIN, count, 1, LINE_ERROR[p.weight_order > 0], 2 * MARGIN + 1)
            if p.cancels[c] or line.floors_everywhere:
                convolve(cells_of(line, line.floors, fold, c) + start, mass - 8, count, 1, LINE_FLOOR + MARGIN - 8, 17)
            for cell in range(start, stop):
                guard = cell == 0 or cell == line.cells - 1
                errors[cell] += LINE_TAIL * light_bound(p, c)
                if (line.clipped[0] and cell <= MARGIN) or (line.clipped[1] and cell >= line.cells - 1 - MARGIN):
                    errors[cell] = INFINITY
                if line.domain != NULL:  # images go on beyond the grid
                    errors[cell] = errors[cell] * IMAGE_ERROR if MARGIN < cell < line.cells - 1 - MARGIN else INFINITY
                if skip_empty and not guard and cells_of(line, line.masses, 0, 0)[cell] == 0:
                    continue
                for order in range(order_of(p, c) + 1):
                    polynomials = sheet_of(line, 0, fold, first_term(p, c) + order) + cell * CELL_DOUBLES
                    fit_cell(polynomials, cells_of(line, line.nodes, fold, c) + cell - 15, order)


cdef inline double heavy_term(const Line* line, int k, Py_ssize_t cell) noexcept nogil:
    """The most that a heavy row adds in a cell."""
    cdef Py_ssize_t row = line.p.heavy_rows[k]
    cdef double boxes = fabs(entry(&line.p.x, row, 0)[0] * line.inverse_width - (line.first + 3 * cell + 1))
    cdef vec value = channel_at(line.p, line.p.heavy_channels[k], lanes_from(row, NULL, row + 1))
    return fabs(lane(value, 0)) * kernel_at(max(boxes - 2, 0) / 8)


cdef void find_safe_stretch(Line* line) noexcept nogil:
    """The longest run of cells where the other cells alone outweigh the error, so that no row needs a check."""
    cdef const Problem* p = line.p
    cdef Py_ssize_t cell, fold, c, start = 0, longest = 0
    cdef double least
    cdef bint safe
    cdef int k
    line.safe_low, line.safe_high = 0, -1
    if not line.floors_everywhere or line.domain != NULL:  # the other cells can hold a row's own images
        return
    for cell in range(line.cells):
        safe = True
        for fold in range(line.folds):
            for c in range(p.channels):
                least = cells_of(line, line.floors, fold, c)[cell]
                least -= LINE_FLOOR[MARGIN] * cells_of(line, line.masses, fold, c)[cell]
                safe &= cells_of(line, line.errors, fold, c)[cell] <= TOLERANCE * least and (c > 0 or least > 1e-170)
                for k in range(p.heavy_count):
                    safe &= p.heavy_channels[k] != c or heavy_term(line, k, cell) <= 1e-16 * least
        if not safe:
            start = cell + 1
        elif cell - start > longest:
            longest = cell - start
            line.safe_low = (line.first + 3 * start) * line.width
            line.safe_high = (line.first + 3 * cell + 2) * line.width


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


cdef inline void subtract_own_images(
    const Line* line, const Problem* p, Tally* t, Lanes rows, const int32_t* boxes, vec within
) noexcept nogil:
    cdef vec own, mirrors = splat(0.0) if line.own_mirrors == NULL else polynomial_at(line.own_mirrors, boxes, within)
    cdef Py_ssize_t c, k
    for c in range(p.channels):
        own, k = channel_at(p, c, rows), first_term(p, c)
        t.sums[k] = t.sums[k] - own * (mirrors + line.own_total)
        t.size[c] = t.size[c] - vabs(own) * (mirrors + line.own_total)
        t.error[c] = t.error[c] + keep(less(splat(0.0), vabs(mirrors)), vabs(own) * OWN_IMAGE_ERROR)
        if order_of(p, c) == 2:
            t.sums[k + 2] = t.sums[k + 2] - own * line.own_square


cdef inline void evaluate_rows(
    const Line* line, const Problem* p, Tally* t, double* values, Py_ssize_t first, Py_ssize_t stop
) noexcept nogil:
    """A tile at a time, in short loops whose iterations overlap. `values` holds a tile of each term."""
    cdef double[TILE] within
    cdef int32_t[TILE] boxes, cells
    cdef Py_ssize_t start, count, i, k, c
    cdef bint safe, subtract = leaves_one_out(&p.exclusion)
    cdef const double* table
    cdef Lanes rows
    cdef vec own, x
    assume_reach(p, t, False)
    for start from first <= start < stop by TILE:
        count = min(<Py_ssize_t>TILE, stop - start)
        locate(line, &line.targets, start, start + count, within, boxes, cells)
        for k in range(p.terms):
            table = sheet_of(line, 0, 0, k)
            fetch_ahead(line, table, boxes, count)
            for i from 0 <= i < count by LANES:
                store(values + k * TILE + i, polynomial_at(table, boxes + i, load(within + i)))
        for i from 0 <= i < count by LANES:
            rows = lanes_from(start + i, line.target_rows, stop)
            x = fetch(&line.targets, 0, lanes_from(start + i, NULL, stop))
            if line.target_rows != NULL and start + i + 3 * LANES <= stop:
                prefetch_outputs(p, line.target_rows + start + i + 2 * LANES)
            safe = not lane_flags(less(x, splat(line.safe_low)) | less(splat(line.safe_high), x))
            for k in range(p.terms):
                t.sums[k] = load(values + k * TILE + i)
            for c in range(p.channels):
                own = light_part(p, c, channel_at(p, c, rows)) if subtract else splat(0.0)
                t.sums[first_term(p, c)] = t.sums[first_term(p, c)] - own
                t.error[c] = t.size[c] = splat(0.0)
                if not safe:
                    t.error[c] = gather(cells_of(line, line.errors, 0, c), cells + i)
                    if c > 0 and p.cancels[c]:
                        t.size[c] = gather(cells_of(line, line.floors, 0, c), cells + i) - vabs(own)
            if subtract and line.domain != NULL:
                subtract_own_images(line, p, t, rows, boxes + i, load(within + i))
            if p.heavy_count and not safe:
                add_heavy_rows(line.p, t[0], rows)
            flag_lanes(line.pending + start + i, finish(p, t, rows, splat(0.0), False))


cdef inline void evaluate_common(
    const Line* line, Output output, Py_ssize_t channels, Py_ssize_t first, Py_ssize_t stop
) noexcept nogil:
    """The same with constants for what the commonest problems share, so that sums stay in registers."""
    cdef Problem p = line.p[0]
    cdef Line local = line[0]
    cdef vec[2] sums, error, size, spare
    cdef double[2 * TILE] values
    cdef Tally t
    p.output, p.channels, p.terms, p.weight_terms, p.response_terms = output, channels, channels, 1, 1
    p.weight_order = p.response_order = 0
    t.sums, t.error, t.size, t.spare, t.offset, local.target_rows = sums, error, size, spare, NULL, NULL
    evaluate_rows(&local, &p, &t, values, first, stop)


cdef void evaluate_block(void* context, Py_ssize_t block, int thread) noexcept nogil:
    cdef const Line* line = <Line*>context
    cdef Problem p = line.p[0]
    cdef Tally t = tally_of(&p, thread)
    cdef Py_ssize_t first = block * LINE_BLOCK, stop = min(line.targets.rows, first + LINE_BLOCK)
    cdef bint common = line.target_rows == NULL
    if common and p.output == LOG_DENSITY:
        evaluate_common(line, LOG_DENSITY, 1, first, stop)
    elif common and p.output == PREDICTION and p.terms == 2:
        evaluate_common(line, PREDICTION, 2, first, stop)
    elif common and p.output == SUMS and p.terms == 1:
        evaluate_common(line, SUMS, 1, first, stop)
    elif common and p.output == SUMS and p.terms == 2:
        evaluate_common(line, SUMS, 2, first, stop)
    else:
        evaluate_rows(line, &p, &t, line.tiles + thread * p.terms * TILE, first, stop)


cdef void evaluate_targets(const Team* team, Line* line) noexcept nogil:
    cdef Py_ssize_t rows = line.targets.rows
    run(team, evaluate_block, line, ceil_div(rows, LINE_BLOCK), 2.0 * rows * line.p.terms)


cdef double line_pair_total(Team* team, const Line* line) noexcept nogil:
    """The sum over all pairs under a kernel sqrt(2) times as wide, from the nodes alone."""
    cdef double* nodes = zeros(team, 2 * line.step + 2 * MARGIN)
    cdef double* smoothed = nodes + line.step + 2 * MARGIN
    cdef Py_ssize_t i
    cdef double total = 0
    if failed(team):
        return 0
    for i in range(line.folds):
        add_multiple(nodes + MARGIN, 1.0, cells_of(line, line.nodes, i, 0) - MARGIN, line.step)
    convolve(smoothed, nodes, line.step, 1, NODE_KERNEL, 2 * MARGIN + 1)
    memset(nodes, 0, (line.step + MARGIN) * sizeof(double))
    for i in range(line.folds):
        add_multiple(nodes + MARGIN, 1.0, cells_of(line, line.original_nodes, i, 0) - MARGIN, line.step)
    for i in range(line.step):
        total += nodes[MARGIN + i] * smoothed[i]
    return total * NODE_SPACING ** 2 * sqrt(2) / M_PI


cdef void evaluate_line(Team* team, Line* line) noexcept nogil:
    """Write every target's output, and flag in `line.pending` those that may be inaccurate."""
    cdef const Problem* p = line.p
    cdef Py_ssize_t size = p.channels * line.step
    if failed(team):
        return
    if p.pair_total != NULL and holds_all_sources(line):
        p.pair_total[0] = line_pair_total(team, line)
    if line.folds > 1:
        leave_folds_out(line.nodes, line.folds, size, size)
        leave_folds_out(line.masses, line.folds, size, size)
    line.floors_everywhere = (
        p.weight_order == 0 and p.output != BOUNDED_SUMS and line.targets.rows > 16 * line.cells * line.folds
    )
    run(team, fit_cells, line, ceil_div(line.cells, CELL_BATCH), 30.0 * line.cells * line.folds * p.terms)
    line.tiles = doubles(team, team.threads * p.terms * TILE)
    if not failed(team):
        find_safe_stretch(line)
    evaluate_targets(team, line)
