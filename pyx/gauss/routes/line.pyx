# Dense data in one column, without sorting: lay one grid over the data or their densest part.
#
# line_sources.pyx and line_targets.pyx do the sums. This file chooses the part of the line that the grid covers,
# and the sources that the targets which it leaves can need.

from libc.math cimport INFINITY, floor
from libc.stdint cimport int32_t, uint8_t
from libc.stdlib cimport qsort
from libc.string cimport memcpy

from loocore.native.common.matrix cimport Matrix, entry, fetch, lanes_from
from loocore.native.common.simd cimport LANES, ceil_div, lane, lane_flags, less, splat, store_ints, vec
from loocore.native.common.team cimport Team, allocate, failed, release, run
from loocore.native.gauss.costs cimport (
    LEFT_FOR_NEIGHBOURS, LEFT_FOR_SUBTRACTION, LINE_BOX_COST, LINE_ROW_COST, LINE_SETUP_COST, most_line_boxes,
)
from loocore.native.gauss.exclusion cimport fold_of, has_folds
from loocore.native.gauss.flags cimport flagged_places, list_flags, new_flags
from loocore.native.gauss.job cimport Job
from loocore.native.gauss.problem cimport LARGEST_CELL, SCAN_BLOCK, Domain, Problem, scattered_row
from loocore.native.gauss.routes.line_images cimport add_images
from loocore.native.gauss.routes.line_sources cimport MARGIN, Line, box_number, cell_number, cells_of, spread_line
from loocore.native.gauss.routes.line_targets cimport evaluate_line, evaluate_targets, holds_all_sources

cdef enum:
    WINDOW_SAMPLE = 512

cdef struct Neighbourhood:
    const Line* line
    const uint8_t* needed  # for each cell
    double quiet_low, quiet_high  # the longest stretch of the line that holds no needed cell
    uint8_t* chosen  # for each source


cdef int compare_doubles(const void* a, const void* b) noexcept nogil:
    return ((<double*>a)[0] > (<double*>b)[0]) - ((<double*>a)[0] < (<double*>b)[0])


cdef bint densest_stretch(const Problem* p, double rows_per_length, double* low, double* high) noexcept nogil:
    """The stretch that gains most, where a row gains 1 and a unit of length costs `rows_per_length`."""
    cdef double[WINDOW_SAMPLE] sample
    cdef double gain = 0, best = 0, worth = <double>p.x.rows / WINDOW_SAMPLE
    cdef Py_ssize_t i, start = 0
    for i in range(WINDOW_SAMPLE):
        sample[i] = entry(&p.x, scattered_row(i, p.x.rows), 0)[0]
    qsort(sample, WINDOW_SAMPLE, sizeof(double), compare_doubles)
    for i in range(1, WINDOW_SAMPLE):
        gain += worth - (sample[i] - sample[i - 1]) * rows_per_length
        if gain < 0:
            gain, start = 0, i
        elif gain > best:
            best, low[0], high[0] = gain, sample[start], sample[i]
    return best > 0.25 * p.x.rows


cdef bint plan_line(Line* line, const Problem* p, const Domain* domain, double most_boxes) noexcept nogil:
    """Lay the grid over the sources, or their densest part, if at most `most_boxes` make it worth while."""
    cdef double low = p.low[0], high = p.high[0], slack
    cdef double width = p.bandwidth[0] / 8, folds = p.exclusion.folds
    most_boxes = min(most_boxes, 1e9 / p.terms) / folds - 6 * (MARGIN + 4)
    if (high - low) / width > min(most_boxes, 4096 + p.x.rows / 32.0):
        if p.x.rows < 8 * WINDOW_SAMPLE or not densest_stretch(p, 3 * folds / width, &low, &high):
            low, high = p.low[0], p.high[0]
        slack = max(0.5 * (high - low), (1024 + p.x.rows / 256.0) * width)  # a sample misses the tails
        slack = max(0, min(slack, (most_boxes * width - (high - low)) / 2.01))
        low, high = max(p.low[0], low - slack), min(p.high[0], high + slack)
    if domain == NULL:
        return lay_line(line, p, low, high, most_boxes)
    slack = 3 * (MARGIN + 2) * width  # room for the images
    if not lay_line(line, p, low - slack, high + slack, most_boxes + 6 * (MARGIN + 2)):
        return False
    line.domain = domain
    return domain.period == INFINITY or holds_all_sources(line)  # a source off the grid can wrap onto it


cdef bint lay_line(Line* line, const Problem* p, double low, double high, double most_boxes) noexcept nogil:
    line.p, line.folds = p, p.exclusion.folds
    line.sources, line.targets, line.source_rows, line.target_rows = p.x, p.targets, NULL, NULL
    line.domain, line.own_mirrors, line.own_total, line.own_square = NULL, NULL, 0, 0
    line.width = p.bandwidth[0] / 8
    line.inverse_width = 1 / line.width
    if not ((high - low) * line.inverse_width <= most_boxes and max(-low, high) * line.inverse_width < LARGEST_CELL):
        return False
    line.clipped[0], line.clipped[1] = low > p.low[0], high < p.high[0]
    # Guards lie outside the sources. New points may fall in them, so there they are out of reach too.
    cdef double slack = 5 if p.exclusion.held_out else 5 + 3 * MARGIN
    line.first = floor(low * line.inverse_width) - slack
    line.cells = <Py_ssize_t>((high * line.inverse_width + slack - line.first) / 3) + 1
    return True


cdef void mark_needed_cells(
    const uint8_t* wanted, const double* mass, Py_ssize_t cells, uint8_t* needed
) noexcept nogil:
    """From each wanted cell, both ways, mark up to the next occupied one and MARGIN beyond."""
    cdef Py_ssize_t i, cell, left
    cdef int direction
    for direction in range(2):
        left = 0
        for i in range(cells):
            cell = cells - 1 - i if direction else i
            if left > MARGIN + 1 and mass[cell] > 0:
                left = MARGIN + 1
            if wanted[cell]:
                left = 2 * (cells + MARGIN)
            needed[cell] |= left > 0
            left -= 1


cdef void choose_block(void* context, Py_ssize_t block, int thread) noexcept nogil:
    cdef Neighbourhood job = (<Neighbourhood*>context)[0]
    cdef Matrix x = job.line.p.x
    cdef Py_ssize_t i, stop = min(x.rows, (block + 1) * SCAN_BLOCK)
    cdef int32_t[LANES] cells
    cdef vec v
    cdef int k
    for i from block * SCAN_BLOCK <= i < stop by LANES:
        v = fetch(&x, 0, lanes_from(i, NULL, stop))
        if lane_flags(less(v, splat(job.quiet_low)) | less(splat(job.quiet_high), v)):
            store_ints(cells, cell_number(box_number(job.line, v)))
            for k in range(min(<Py_ssize_t>LANES, stop - i)):
                job.chosen[i + k] = job.needed[cells[k]]


cdef void choose_neighbours(
    Team* team, const Line* line, const int32_t* rows, Py_ssize_t count, uint8_t* chosen
) noexcept nogil:
    """Flag sources for these targets. Any other weighs under LINE_TAIL beside a target's nearest."""
    cdef const Problem* p = line.p
    cdef uint8_t* needed = new_flags(team, (line.folds + 1) * line.cells)
    cdef uint8_t* wanted = needed + line.cells
    cdef Py_ssize_t i, cell, start = 0
    cdef Neighbourhood job
    if failed(team):
        return
    for i in range(count):
        cell = <Py_ssize_t>lane(cell_number(box_number(line, splat(entry(&p.targets, rows[i], 0)[0]))), 0)
        if has_folds(&p.exclusion):
            cell += fold_of(&p.exclusion, rows[i]) * line.cells
        wanted[cell] = 1
    for i in range(line.folds):
        mark_needed_cells(wanted + i * line.cells, cells_of(line, line.original_masses, i, 0), line.cells, needed)
    job.line, job.needed, job.chosen, job.quiet_low, job.quiet_high = line, needed, chosen, 0, -1
    for cell in range(line.cells):
        if needed[cell]:
            start = cell + 1
        elif (cell - start) * 3 * line.width > job.quiet_high - job.quiet_low:
            job.quiet_low = (line.first + 3 * start + 1) * line.width
            job.quiet_high = (line.first + 3 * cell + 1) * line.width
    run(team, choose_block, &job, ceil_div(p.x.rows, SCAN_BLOCK), 0.25 * p.x.rows)


cdef bint line_applies(const Job* job) noexcept nogil:
    cdef const Problem* p = job.p
    cdef bint is_flat = p.weight_order and (p.high[0] - p.low[0]) * p.scale[0] < 0.25  # no slope would pass
    if job.domain != NULL:  # images have a spread of their own, but need the bandwidth as it was given
        is_flat = p.bandwidth[0] != p.given_bandwidth[0]
    return p.d == 1 and p.exclusion.gap == 0 and job.unserved == NULL and not is_flat


cdef double line_cost(Team* team, Job* job) noexcept nogil:
    cdef const Problem* p = job.p
    cdef Line* line = <Line*>allocate(team, sizeof(Line))
    job.plan = line
    if line == NULL or not plan_line(line, p, job.domain, most_line_boxes(p)):
        return INFINITY
    if job.domain != NULL:  # no other route adds images
        return 0
    cdef double boxes = 3.0 * line.cells * line.folds, rows = p.x.rows + p.targets.rows
    return p.terms * (rows * <double>LINE_ROW_COST + boxes * <double>LINE_BOX_COST) + <double>LINE_SETUP_COST


cdef bint line_finds_pair_total(const Job* job) noexcept nogil:
    """After `line_cost`."""
    return holds_all_sources(<Line*>job.plan)


cdef void run_line(Team* team, Job* job) noexcept nogil:
    cdef const Problem* p = job.p
    cdef Line* line = <Line*>job.plan
    cdef uint8_t* neighbours = new_flags(team, p.x.rows)
    cdef const int32_t* rows
    cdef bint may_be_redone
    cdef Py_ssize_t count, share = <int>LEFT_FOR_SUBTRACTION if line.folds > 1 else <int>LEFT_FOR_NEIGHBOURS
    job.unserved = line.pending = new_flags(team, p.targets.rows + 8)
    cdef void** mark = team.newest
    spread_line(team, line)
    if line.domain != NULL and not failed(team):
        add_images(team, line)
    evaluate_line(team, line)
    if not failed(team):
        job.left = list_flags(job.unserved, p.targets.rows, NULL)
        if 0 < job.left < (p.targets.rows + p.x.rows) // share:
            rows = flagged_places(team, job.unserved, p.targets.rows, &count)
            choose_neighbours(team, line, rows, count, neighbours)
            job.neighbours = neighbours
        may_be_redone = line.folds > 1 and job.left > 0 and job.neighbours == NULL  # by subtraction, without images
        if line.domain != NULL and not may_be_redone:
            memcpy(line.domain.lacks_images, job.unserved, p.targets.rows)
    release(team, mark)


cdef bint serve_both_by_line(Team* team, Problem* p, double* held_out) noexcept nogil:
    """A surveyed problem's new points, and then its own rows left out, from one grid. False if any is left."""
    cdef Py_ssize_t n = p.x.rows
    cdef Line line
    if not lay_line(&line, p, p.low[0], p.high[0], most_line_boxes(p)):
        return False
    line.pending = new_flags(team, max(n, p.targets.rows) + 8)
    spread_line(team, &line)
    evaluate_line(team, &line)
    if failed(team) or list_flags(line.pending, p.targets.rows, NULL):
        return False
    p.exclusion.held_out, p.targets, line.targets, p.out = True, p.x, p.x, held_out
    evaluate_targets(team, &line)
    return list_flags(line.pending, n, NULL) == 0
