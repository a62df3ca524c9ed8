# A problem on its way through the routes: which targets are left, and what has been built for them.

from libc.stdint cimport uint8_t

from loocore.native.common.team cimport Team
from loocore.native.gauss.cloud cimport Cloud
from loocore.native.gauss.costs cimport COPY_COST, FEW_IN_SPACE, FEW_ON_LINE, FEW_TARGETS, SEARCH_COST, pair_cost
from loocore.native.gauss.problem cimport Domain, Problem
from loocore.native.gauss.tree cimport Tree

ctypedef void (*Solver)(Team* team, Problem* p) noexcept nogil

cdef struct Job:
    const Team* team
    const Problem* p
    Py_ssize_t left  # targets
    void* plan  # what a route's `cost` worked out for its `run`

    # For routes on the caller's rows
    uint8_t* unserved  # a flag for each target, or NULL for all
    uint8_t* neighbours  # NULL, or flags for the sources that the unserved targets probably need
    bint is_partial  # the caller wants only some targets
    const Domain* domain  # the problem's, but NULL in those that arise within it
    Solver solve_part  # for problems without folds

    # For routes on copied points
    Tree tree  # with no `boxes` until a route needs them
    Cloud targets  # those that are left
    uint8_t* pending  # for each of `targets`: all clear before a route, which flags those that it leaves
    bint is_sorted
    double near_pairs_cost  # once it is known, and else infinite
    Py_ssize_t crowded  # how many targets came in crowds and were flagged all the same
    double* totals  # NULL, or for each row: channel 0's sum where the lattice has it, else 0
    Cloud tied  # the targets before ties were set aside, if any were


cdef inline bint has_many_sorted(const Job* job) noexcept nogil:
    return job.is_sorted and job.left > FEW_TARGETS


cdef inline bint has_all_sources(const Job* job) noexcept nogil:
    return job.tree.omitted == 0


cdef inline bint targets_are_sources(const Job* job) noexcept nogil:
    return job.targets.rows == job.tree.cloud.rows


cdef inline bint is_symmetric(const Job* job) noexcept nogil:
    """Whether each kernel value serves both of its rows."""
    return job.p.exclusion.held_out and job.p.weight_order == 0 and job.left == job.p.x.rows


cdef inline bint has_few_rows(const Job* job) noexcept nogil:
    return is_symmetric(job) and job.left <= (FEW_ON_LINE if job.p.d == 1 else FEW_IN_SPACE)


cdef inline double direct_cost(const Job* job) noexcept nogil:
    """What direct sums would take at worst for the targets that are left. A route must beat it."""
    cdef const Problem* p = job.p
    cdef double sources = job.tree.cloud.count, copying = 0
    if sources == 0:  # there is no cloud yet
        sources = p.x.rows
        copying = sources * (p.d + p.channels) * <double>COPY_COST
    if is_symmetric(job):
        return copying + min(0.5 * sources * sources * pair_cost(p), job.near_pairs_cost)
    return copying + job.left * (sources * pair_cost(p) + <double>SEARCH_COST)


cdef inline double no_cost(Team* team, Job* job) noexcept nogil:
    """For a route that runs whenever it applies."""
    return 0
