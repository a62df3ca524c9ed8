# Sparse rows in one dimension. Once sorted, a row's neighbours are the rows beside it, so a vector of rows
# meets the vector one place along, then two, and so on. Sums are as in the tree, without its search.

from libc.math cimport INFINITY

from loocore.native.common.matrix cimport lanes_from
from loocore.native.common.simd cimport LANES, ceil_div, lane_flags, less, load, splat, vabs, vec, vmax, vmin, where
from loocore.native.common.team cimport Team, run
from loocore.native.gauss.cloud cimport FINEST_ORDER, Cloud
from loocore.native.gauss.costs cimport BAND_ROW_COST
from loocore.native.gauss.exclusion cimport leaves_one_out
from loocore.native.gauss.finishers.finish cimport finish
from loocore.native.gauss.finishers.tally cimport clear_sums, prefetch_outputs
from loocore.native.gauss.flags cimport flag_lanes
from loocore.native.gauss.job cimport Job, has_many_sorted, is_symmetric
from loocore.native.gauss.kernel cimport kernel_of, negligible_excess
from loocore.native.gauss.problem cimport Problem
from loocore.native.gauss.routes.stretches cimport DENSE_WIDTH, STRETCH_STEP
from loocore.native.gauss.tree cimport Query, axis_excess, new_query, set_pivot

cdef enum:
    WIDEST_BAND = 192  # places on each side
    BAND_BATCH = 4096  # rows in a task


cdef inline void add_diagonals(Query* q, Py_ssize_t first, int count) noexcept nogil:
    """Add the sources at a constant `count` of successive places, at most 8."""
    cdef const Cloud* cloud = &q.tree.cloud
    cdef vec[8] kernels
    cdef vec term, total, size
    cdef Py_ssize_t c
    cdef int k
    for k in range(count):
        kernels[k] = axis_excess(q, 0, 1, load(cloud.coordinates + first + k))
        kernels[k] = kernel_of(vmax(kernels[k], splat(-400.0)))  # `sum_band` flags a row that is clamped
    for c in range(q.p.channels):
        total, size = q.t.sums[c], q.t.size[c]
        for k in range(count):
            term = kernels[k] * load(cloud.values + c * cloud.stride + first + k)
            total, size = total + term, size + vabs(term)
        q.t.sums[c], q.t.size[c] = total, size


cdef inline bint may_matter(const Query* q, Py_ssize_t place, int side) noexcept nogil:
    """Whether sources from `place` outwards can. Crowded ones are sorted only roughly."""
    cdef vec x = load(q.tree.cloud.coordinates + place) - side * FINEST_ORDER * q.p.bandwidth[0]
    x = vmax(x, q.target[0]) if side > 0 else vmin(x, q.target[0])
    return lane_flags(less(axis_excess(q, 0, 1, x), q.limit)) != 0


cdef inline int sum_band(Query* q, const Job* job, Py_ssize_t i) noexcept nogil:
    """Finish the rows from i, and return the lanes that are left for another route."""
    cdef const Problem* p = q.p
    cdef const double* x = job.targets.coordinates
    cdef Py_ssize_t c, k, room = min(i, job.targets.count - i - LANES, <Py_ssize_t>WIDEST_BAND) - 8
    cdef vec below, above, least = splat(INFINITY), exponent
    cdef int side
    if room < STRETCH_STEP or x[i + STRETCH_STEP] - x[i - STRETCH_STEP] < 1.7 * DENSE_WIDTH * p.bandwidth[0]:
        return -1  # near an end, or dense enough for a stretch
    below, q.target[0], above = load(x + i - 1), load(x + i), load(x + i + 1)
    set_pivot(q, 0, where(less(vabs(above - q.target[0]), vabs(q.target[0] - below)), above, below))
    clear_sums(p, &q.t)
    add_diagonals(q, i - 2, 2)
    add_diagonals(q, i + 1, 2)
    for c in range(p.channels):
        least = vmin(least, q.t.size[c] * (1 / p.bound[c])) if p.bound[c] > 0 else least
    q.limit = negligible_excess(least)
    for side in range(-1, 2, 2):
        k = 3
        while may_matter(q, i + side * k, side):
            if k > room:
                return -1
            add_diagonals(q, i + k if side > 0 else i - k - 7, 8)
            k += 8
    for c in range(p.channels):  # so large a total means that the pivot was far from the nearest
        q.t.error[c] = where(less(q.t.sums[0], splat(1e80 * p.least_weight)), 2e-15 * q.t.size[c], splat(INFINITY))
    exponent = -0.5 * q.t.offset[0] * q.t.offset[0]
    cdef int overflowed = lane_flags(~less(splat(-1e300), exponent))
    return overflowed | finish(p, &q.t, lanes_from(i, job.targets.rows, job.targets.count), exponent, True)


cdef void sum_band_batch(void* context, Py_ssize_t batch, int thread) noexcept nogil:
    cdef const Job* job = <Job*>context
    cdef Query q = new_query(job.p, &job.tree, thread)
    cdef Py_ssize_t i, stop = min(job.targets.count, (batch + 1) * BAND_BATCH)
    for i from batch * BAND_BATCH <= i < stop by LANES:
        prefetch_outputs(job.p, job.targets.rows + min(i + 2 * LANES, job.targets.stride - LANES))
        flag_lanes(job.pending + i, sum_band(&q, job, i) & ((1 << min(stop - i, <Py_ssize_t>LANES)) - 1))


cdef bint band_applies(const Job* job) noexcept nogil:
    cdef const Problem* p = job.p
    cdef bint is_plain = leaves_one_out(&p.exclusion) and p.least_weight > 0 and is_symmetric(job)
    return p.d == 1 and is_plain and has_many_sorted(job)


cdef double band_cost(Team* team, Job* job) noexcept nogil:
    return <double>BAND_ROW_COST * job.left


cdef void run_band(Team* team, Job* job) noexcept nogil:
    run(team, sum_band_batch, job, ceil_div(job.left, BAND_BATCH), band_cost(team, job))
