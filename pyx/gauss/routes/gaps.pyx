# Two routes for a gap, where row i may not see the rows in its window, from i - gap to i + gap.
#
# "Window" takes the sums over all other rows, less direct sums over the window. That suits a short gap.
#
# "Halving" only adds, and its cost does not depend on the gap. Say that the rows from s to e have the sums of all
# sources outside their windows' union. Cut them at m: the first half lacks only the sources from m + gap to
# e + gap, and the second those from s - gap to m - gap. Each is a problem with new points. Then cut each half.

from libc.math cimport INFINITY, exp, log2
from libc.stdint cimport uint8_t
from libc.string cimport memset

from loocore.native.common.matrix cimport entry, lanes_from, row_range
from loocore.native.common.simd cimport LANES, ceil_div, splat, store, vec
from loocore.native.common.team cimport Team, alone, failed, poll, release, run, zeros
from loocore.native.gauss.costs cimport HALVING_ROW_COST, SUBTRACTION_ROW_COST, pair_cost, walk_cost
from loocore.native.gauss.finishers.finish cimport finish
from loocore.native.gauss.finishers.tally cimport Tally, tally_of
from loocore.native.gauss.flags cimport flag_lanes, list_flags, new_flags
from loocore.native.gauss.job cimport Job, Solver
from loocore.native.gauss.problem cimport Problem, scattered_row
from loocore.native.gauss.routes.diagonals cimport Diagonals, sum_diagonals
from loocore.native.gauss.routes.parts cimport Copy, add_sums, copy_problem, subtract_sums

cdef enum:
    TASK_ROWS = 1 << 14
    LAST_HALF = 256  # rows; direct sums finish them
    PROBES = 16  # targets that are looked at to price the routes

cdef struct Gaps:
    const Team* team
    Copy copy
    Solver solve
    uint8_t* pending

cdef struct Probe:  # of some targets that are left
    double near_sources  # how many the tree would sum for each
    double cancelling  # the share whose window holds nearly all of their sum


cdef inline double square_between(const Problem* p, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
    cdef double total = 0
    cdef Py_ssize_t a
    for a in range(p.d):
        total += ((entry(&p.x, i, a)[0] - entry(&p.x, j, a)[0]) * p.scale[a]) ** 2
    return total


cdef void probe_row(const Problem* p, Py_ssize_t row, Probe* probe) noexcept nogil:
    """Rows are sampled ever more thinly away from the window, so that a trend in x shows too."""
    cdef Py_ssize_t other, step, distance, gap = p.exclusion.gap
    cdef double square, least = INFINITY, inside = 0, outside = 0
    cdef int side, is_counting
    for is_counting in range(2):
        for side in range(-1, 2, 2):
            distance = 1
            while 0 <= row + side * distance < p.x.rows:
                other = row + side * distance
                step = 1 + (min(distance, gap - distance) if distance <= gap else distance - gap) // 32
                square = square_between(p, row, other)
                if distance > gap and is_counting:
                    probe.near_sources += step if square < least + 100 else 0
                elif distance > gap:
                    least, outside = min(least, square), outside + step * exp(-min(square, 1000) / 2)
                elif not is_counting:
                    inside += step * exp(-min(square, 1000) / 2)
                distance += step
    probe.cancelling += inside > 1e3 * outside


cdef Probe probe_targets(const Job* job) noexcept nogil:
    cdef Probe probe = Probe(0, 0)
    cdef Py_ssize_t row, k, n = job.p.x.rows
    for k in range(PROBES):
        row = scattered_row(k, n)
        while job.unserved != NULL and not job.unserved[row]:
            row = row + 1 if row + 1 < n else 0
        probe_row(job.p, row, &probe)
    return Probe(probe.near_sources / <double>PROBES, probe.cancelling / <double>PROBES)


cdef bint gap_applies(const Job* job) noexcept nogil:
    return job.p.exclusion.gap > 0 and job.p.d <= 3 and not job.is_partial


cdef double price_of_halving(const Problem* p) noexcept nogil:
    cdef double levels = log2(1 + p.x.rows / <double>LAST_HALF), level = <double>HALVING_ROW_COST * 4 ** (p.d - 1)
    return p.x.rows * (levels * level * (p.terms + 2) + 2.0 * <double>LAST_HALF * pair_cost(p))


cdef double window_cost(Team* team, Job* job) noexcept nogil:
    cdef const Problem* p = job.p
    cdef double direct = 4.0 * p.x.rows * p.exclusion.gap * pair_cost(p)
    cdef double cost = direct + <double>SUBTRACTION_ROW_COST * p.x.rows * (p.terms + 2)
    if direct > price_of_halving(p) or (cost > 1e6 and probe_targets(job).cancelling > 0.8):
        return INFINITY
    return cost


cdef double halving_cost(Team* team, Job* job) noexcept nogil:
    """It redoes every row, so it must beat the tree on those that are left."""
    cdef const Problem* p = job.p
    cdef double cost = price_of_halving(p)
    if job.left * walk_cost(p, p.x.rows) < cost or job.left * walk_cost(p, probe_targets(job).near_sources) < cost:
        return INFINITY
    return cost


cdef void open_gaps(Team* team, Gaps* job, Job* outer) noexcept nogil:
    job.team, job.solve, job.pending = team, outer.solve_part, outer.unserved
    copy_problem(team, &job.copy, outer.p, NULL)


cdef inline void finish_rows(const Gaps* job, Py_ssize_t row, const double* hidden, int thread) noexcept nogil:
    """From the records of the copy, less a vector of records."""
    cdef const Problem* p = job.copy.p
    cdef Tally t = tally_of(p, thread)
    cdef vec exponent = subtract_sums(&job.copy, &t, job.copy.whole.out + row, p.x.rows, hidden, LANES)
    flag_lanes(job.pending + row, finish(p, &t, lanes_from(row, NULL, p.x.rows), exponent, True))


cdef void subtract_windows(void* context, Py_ssize_t index, int thread) noexcept nogil:
    cdef const Gaps* job = <Gaps*>context
    cdef Py_ssize_t row, n = job.copy.p.x.rows
    cdef Team solo = alone(job.team)
    cdef double* record = zeros(&solo, 2 * job.copy.columns * LANES)
    for row from index * TASK_ROWS <= row < min(n, (index + 1) * TASK_ROWS) by LANES:
        if failed(&solo):
            break
        sum_diagonals(&job.copy, row, Diagonals(1, job.copy.p.exclusion.gap, 0, n), record)
        finish_rows(job, row, record, thread)
    release(&solo, NULL)


cdef void run_window(Team* team, Job* outer) noexcept nogil:
    cdef const Problem* p = outer.p
    cdef Py_ssize_t n = p.x.rows
    cdef Gaps job
    outer.unserved = new_flags(team, n + 8)
    cdef void** mark = team.newest
    open_gaps(team, &job, outer)
    job.solve(team, &job.copy.whole)
    run(team, subtract_windows, &job, ceil_div(n, TASK_ROWS), 4.0 * n * p.exclusion.gap * pair_cost(p))
    if not failed(team):
        outer.left = list_flags(job.pending, n, NULL)
    release(team, mark)


cdef void add_sources(
    Team* team, const Gaps* job, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t first, Py_ssize_t last
) noexcept nogil:
    """Add those from `first` to `last` to the records from `start` to `stop`. The ranges may overrun the rows."""
    cdef Problem part = job.copy.whole
    cdef Py_ssize_t i, n = part.x.rows, count = min(stop, n) - start
    cdef void** mark = team.newest
    first, last = max(first, 0), min(last, n)
    if count <= 0 or first >= last or poll(team):
        return
    part.exclusion.held_out, part.targets = False, row_range(part.x, start, count)
    part.x, part.y = row_range(part.x, first, last - first), row_range(part.y, first, last - first)
    part.weights = row_range(part.weights, first, last - first)
    part.out = zeros(team, count * job.copy.columns + LANES)
    job.solve(team, &part)
    if not failed(team):
        for i from 0 <= i < count by LANES:
            add_sums(&job.copy, job.copy.whole.out + start + i, n, part.out + i, count, count - i)
    release(team, mark)


cdef void halve(Team* team, const Gaps* job, Py_ssize_t start, Py_ssize_t size, Py_ssize_t least) noexcept nogil:
    """Until the parts have `least` rows. Both sizes are powers of two."""
    cdef Py_ssize_t gap = job.copy.p.exclusion.gap, middle = start + size // 2, stop = start + size
    if size > least and start < job.copy.p.x.rows:
        add_sources(team, job, start, middle, middle + gap, stop + gap)
        add_sources(team, job, middle, stop, start - gap, middle - gap)
        halve(team, job, start, size // 2, least)
        halve(team, job, middle, size // 2, least)


cdef void finish_halving(void* context, Py_ssize_t index, int thread) noexcept nogil:
    cdef const Gaps* job = <Gaps*>context
    cdef Py_ssize_t row, start, n = job.copy.p.x.rows, gap = job.copy.p.exclusion.gap
    cdef Team solo = alone(job.team)
    cdef double* record = zeros(&solo, 3 * job.copy.columns * LANES)
    cdef double* nothing = record + 2 * job.copy.columns * LANES
    cdef Diagonals edges
    halve(&solo, job, index * TASK_ROWS, TASK_ROWS, LAST_HALF)
    for row from index * TASK_ROWS <= row < min(n, (index + 1) * TASK_ROWS) by LANES:
        if failed(&solo):
            break
        start = row // LAST_HALF * LAST_HALF
        edges = Diagonals(gap + 1, gap + LAST_HALF, max(start - gap, 0), min(start + LAST_HALF + gap, n))
        sum_diagonals(&job.copy, row, edges, record)
        add_sums(&job.copy, job.copy.whole.out + row, n, record, LANES, n - row)
        store(nothing + job.copy.whole.terms * LANES, splat(-1e300))
        finish_rows(job, row, nothing, thread)
    release(&solo, NULL)


cdef void run_halving(Team* team, Job* outer) noexcept nogil:
    cdef Py_ssize_t n = outer.p.x.rows, size = TASK_ROWS
    cdef Gaps job
    outer.unserved = new_flags(team, n + 8)
    cdef void** mark = team.newest
    open_gaps(team, &job, outer)
    while size < n:
        size *= 2
    if not failed(team):
        memset(job.copy.whole.out, 0, n * job.copy.columns * sizeof(double))
        halve(team, &job, 0, size, TASK_ROWS)
    run(team, finish_halving, &job, ceil_div(n, TASK_ROWS), price_of_halving(outer.p))
    if not failed(team):
        outer.left = list_flags(job.pending, n, NULL)
    release(team, mark)
