# The table of routes, and the walk down it. README.md in this folder explains both.
#
# A route runs if it applies, and if it costs no more than direct sums would. It serves the targets whose error
# bounds pass, and leaves the others to the routes below it.

from libc.math cimport INFINITY, NAN, sqrt
from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memset

from loocore.native.common.matrix cimport dense
from loocore.native.common.scores cimport PLAIN, average
from loocore.native.common.simd cimport round_up
from loocore.native.common.team cimport Team, doubles, failed, release
from loocore.native.gauss.cloud cimport flagged_points, make_cloud
from loocore.native.gauss.costs cimport FEW_TARGETS
from loocore.native.gauss.exclusion cimport hide_no_other_rows
from loocore.native.gauss.flags cimport flagged_places, list_flags, new_flags
from loocore.native.gauss.job cimport Job, direct_cost, has_few_rows, no_cost
from loocore.native.gauss.problem cimport ROUGH_TOTAL, Problem, fits_lines
from loocore.native.gauss.routes.band cimport band_applies, band_cost, run_band
from loocore.native.gauss.routes.direct cimport responses_apply, run_responses, run_tree, tree_applies
from loocore.native.gauss.routes.expansions cimport expansions_apply, expansions_cost, run_expansions
from loocore.native.gauss.routes.gaps cimport gap_applies, halving_cost, run_halving, run_window, window_cost
from loocore.native.gauss.routes.lattice cimport lattice_applies, lattice_cost, run_lattice
from loocore.native.gauss.routes.line cimport line_applies, line_cost, line_finds_pair_total, run_line
from loocore.native.gauss.routes.line_sources cimport LINE_TAIL
from loocore.native.gauss.routes.pairs cimport (
    estimate_near_pairs, near_pairs_apply, near_pairs_cost, pairs_apply, pairs_cost, run_pairs,
)
from loocore.native.gauss.routes.stiff cimport run_stiff, stiff_applies
from loocore.native.gauss.routes.stretches cimport run_stretches, stretches_apply, stretches_cost
from loocore.native.gauss.routes.subtraction cimport run_subtraction, subtraction_applies, subtraction_cost
from loocore.native.gauss.routes.ties cimport copy_to_ties, run_ties, ties_apply
from loocore.native.gauss.survey cimport survey
from loocore.native.gauss.tree cimport grow_tree

cdef enum Need:  # what is built before a route is asked for its cost
    ROWS  # nothing: it reads the caller's arrays
    POINTS  # copies of the sources and targets, sorted unless they are few
    TREE

cpdef enum Setting:  # for tests and diagnosis
    AS_PLANNED
    OFF
    FORCED  # whatever direct sums would cost

ctypedef bint (*Applies)(const Job* job) noexcept nogil

ctypedef double (*Cost)(Team* team, Job* job) noexcept nogil

ctypedef void (*Run)(Team* team, Job* job) noexcept nogil

cdef struct Route:
    const char* name
    Need needs
    Applies applies  # whether it can serve this job at all
    Cost cost  # in nanoseconds; infinite if a look at the data shows that it would not pay
    Run run

cdef Route[ROUTE_COUNT] ROUTES = [
    Route(b"line",        ROWS,   line_applies,        line_cost,        run_line),
    Route(b"subtraction", ROWS,   subtraction_applies, subtraction_cost, run_subtraction),
    Route(b"window",      ROWS,   gap_applies,         window_cost,      run_window),
    Route(b"halving",     ROWS,   gap_applies,         halving_cost,     run_halving),
    Route(b"pairs",       POINTS, pairs_apply,         pairs_cost,       run_pairs),
    Route(b"band",        POINTS, band_applies,        band_cost,        run_band),
    Route(b"stretches",   POINTS, stretches_apply,     stretches_cost,   run_stretches),
    Route(b"lattice",     TREE,   lattice_applies,     lattice_cost,     run_lattice),
    Route(b"expansions",  TREE,   expansions_apply,    expansions_cost,  run_expansions),
    Route(b"near pairs",  TREE,   near_pairs_apply,    near_pairs_cost,  run_pairs),
    Route(b"responses",   TREE,   responses_apply,     no_cost,          run_responses),
    Route(b"ties",        POINTS, ties_apply,          no_cost,          run_ties),
    Route(b"tree",        TREE,   tree_applies,        no_cost,          run_tree),
    Route(b"stiff",       TREE,   stiff_applies,       no_cost,          run_stiff),
]


def route_names():
    return [ROUTES[k].name.decode() for k in range(ROUTE_COUNT)]


cdef bint is_chosen(Team* team, Job* job, int route, Step* step) noexcept nogil:
    cdef int setting = AS_PLANNED if job.p.settings == NULL else job.p.settings[route]
    step[0] = Step(route, ROUTES[route].applies(job), False, NAN, NAN, job.left, job.left)
    if setting == OFF or not step.applies:
        return False
    if ROUTES[route].needs == TREE and job.tree.boxes == NULL:
        grow_tree(team, &job.tree, job.p.d)
        if near_pairs_apply(job) and not failed(team):  # the tree shows how many pairs direct sums can skip
            job.near_pairs_cost = estimate_near_pairs(job)
    if failed(team):
        return False
    step.cost, step.direct_cost = ROUTES[route].cost(team, job), direct_cost(job)
    return step.cost <= step.direct_cost or (setting == FORCED and step.cost < INFINITY)


cdef void keep_pending(Team* team, Job* job) noexcept nogil:
    """Narrow the targets to those that are flagged."""
    job.targets = flagged_points(team, job.p, job.targets, job.pending)
    if not failed(team):
        memset(job.pending, 0, round_up(job.left, 8))
    job.left = job.targets.count


cdef void log_offer(Log* log, const Job* job, int route) noexcept nogil:
    cdef Py_ssize_t i
    if ROUTES[route].needs == ROWS:  # these redo every row
        memset(log.route_of_row, route, job.p.targets.rows)
    else:
        for i in range(job.left):
            log.route_of_row[job.targets.rows[i]] = route


cdef void take_routes(Team* team, Job* job, bint on_rows, Log* log) noexcept nogil:
    """Those that work on the caller's rows, or else those that work on copies."""
    cdef Step step
    cdef int route
    for route in range(ROUTE_COUNT):
        if job.left == 0 or failed(team):
            return
        if (ROUTES[route].needs == ROWS) != on_rows:
            continue
        step.ran = is_chosen(team, job, route, &step)
        if step.ran:
            if log != NULL:
                log_offer(log, job, route)
            ROUTES[route].run(team, job)
            if not on_rows:
                keep_pending(team, job)
        if log != NULL:
            step.left = job.left
            log.steps[log.count] = step
            log.count += 1


cdef void copy_points(Team* team, Job* job, const uint8_t* chosen) noexcept nogil:
    """Make clouds of the unserved targets, and of the chosen sources or else all."""
    cdef const Problem* p = job.p
    cdef Py_ssize_t i, count = p.x.rows
    cdef const int32_t* rows = NULL if chosen == NULL else flagged_places(team, chosen, p.x.rows, &count)
    job.is_sorted = job.left > FEW_TARGETS and not has_few_rows(job)
    job.tree.boxes, job.tree.omitted = NULL, 0 if chosen == NULL else LINE_TAIL
    job.tree.cloud = job.targets = make_cloud(team, p, rows, count, True, job.is_sorted)
    job.pending = new_flags(team, max(count, job.left) + 8)
    if not p.exclusion.held_out:
        rows = NULL if job.unserved == NULL else flagged_places(team, job.unserved, p.targets.rows, &count)
        job.targets = make_cloud(team, p, rows, job.left, False, True)
    elif job.unserved != NULL and not failed(team):
        for i in range(count):
            job.pending[i] = job.unserved[job.targets.rows[i]]
        job.left = count
        keep_pending(team, job)


cdef void serve_from_neighbours(Team* team, Job* job, Log* log) noexcept nogil:
    """Sorting a few sources spares sorting all. Targets that turn out to need the others stay unserved."""
    cdef void** mark = team.newest
    cdef Job near = job[0]
    cdef Py_ssize_t i
    copy_points(team, &near, job.neighbours)
    take_routes(team, &near, False, log)
    if not failed(team):
        job.left = near.left
        memset(job.unserved, 0, job.p.targets.rows)
        for i in range(near.left):
            job.unserved[near.targets.rows[i]] = 1
    release(team, mark)


cdef void serve(Team* team, Job* job, Log* log) noexcept nogil:
    cdef Py_ssize_t i
    take_routes(team, job, True, log)
    if job.neighbours != NULL and not failed(team) and list_flags(job.neighbours, job.p.x.rows, NULL):
        serve_from_neighbours(team, job, log)
    if job.left == 0 or failed(team):
        return
    copy_points(team, job, NULL)
    take_routes(team, job, False, log)
    if failed(team):
        return
    if fits_lines(job.p):  # those that rounding in a rotation could have moved
        for i in range(job.left):
            job.p.out[job.targets.rows[i]] = NAN
    copy_to_ties(job.p, &job.tied)


cdef Job open_job(Team* team, Problem* p) noexcept nogil:
    cdef Job job
    memset(&job, 0, sizeof(job))
    job.team, job.p, job.left, job.solve_part, job.near_pairs_cost = team, p, p.targets.rows, solve_part, INFINITY
    if not failed(team):
        survey(team, p)
    return job


cdef void solve_part(Team* team, Problem* p) noexcept nogil:
    """A problem without folds or a gap that arises within another. It poses no further ones."""
    cdef void** mark = team.newest
    cdef Job job = open_job(team, p)
    serve(team, &job, NULL)
    release(team, mark)


cdef double sum_all_pairs(Team* team, const Problem* p) noexcept nogil:
    """`pair_total` as a problem of its own, which borrows the output array before that is written."""
    cdef Problem wider = p[0]
    cdef double* bandwidth = doubles(team, p.d)
    cdef Py_ssize_t a
    if failed(team):
        return 0
    for a in range(p.d):
        bandwidth[a] = p.bandwidth[a] * sqrt(2)
    wider.given_bandwidth, wider.output, wider.pair_total = bandwidth, ROUGH_TOTAL, NULL
    hide_no_other_rows(&wider.exclusion)
    solve_part(team, &wider)
    return p.total_weight * average(team, dense(p.out, p.x.rows, 1), p.weights, PLAIN)


cdef void solve(Team* team, Problem* p, uint8_t* wanted, Log* log) noexcept nogil:
    """Write the output of every target, or of those flagged in `wanted`. That and `log` may be NULL."""
    cdef void** mark = team.newest
    cdef Job job = open_job(team, p)
    cdef Step step
    job.domain = p.domain
    if wanted != NULL:
        job.unserved, job.left = wanted, list_flags(wanted, p.targets.rows, NULL)
        job.is_partial = True
    if p.pair_total != NULL and p.domain == NULL and not failed(team):
        if not (is_chosen(team, &job, 0, &step) and line_finds_pair_total(&job)):  # route 0 is the line
            p.pair_total[0] = sum_all_pairs(team, p)
    serve(team, &job, log)
    release(team, mark)
