# What other files may use of tree.pyx, which explains it.

from libc.math cimport INFINITY
from libc.stdint cimport int32_t

from loocore.native.common.simd cimport bits, clamp, splat, vabs, vec, vmin, where
from loocore.native.common.team cimport Team
from loocore.native.common.wide cimport Wide
from loocore.native.gauss.cloud cimport Cloud
from loocore.native.gauss.exclusion cimport Exclusion, is_hidden
from loocore.native.gauss.finishers.tally cimport Tally, tally_of
from loocore.native.gauss.problem cimport Problem

cdef enum:
    LEAF = 16
    FAR_PIVOT = 400  # a squared distance; up to it, rounding moves a kernel by under 2e-13

cdef struct Owners:  # of some sources; inverted if there are none
    int32_t least, greatest

cdef struct Tree:  # node 1 is the root, node k has children 2k and 2k + 1, and leaves are runs of the cloud
    Cloud cloud
    Py_ssize_t first_leaf
    double* boxes  # [node][axis][low, high]; inverted past the end of the cloud
    Owners* owners  # of each node's sources of positive weight
    double omitted  # a bound on the kernel, beside the pivot's, of sources that are not in the cloud

cdef struct Query:  # one vector of targets
    const Problem* p
    const Tree* tree
    Tally t
    vec* target
    vec* pivot
    vec mirror, mirror_rest  # in one dimension, the pivot's reflection in the target, to twice the digits
    vec owner, limit  # sources whose squared distance exceeds the pivot's by `limit` are passed over
    vec place  # of the pivot in the cloud, or -1
    double slack
    bint far  # whether a pivot is so far away that the axes' excesses can cancel

cdef void grow_tree(Team* team, Tree* tree, Py_ssize_t d) noexcept nogil
cdef Wide exact_excess(const Query* q, const vec* x) noexcept nogil
cdef void find_pivots(Query* q, Py_ssize_t near) noexcept nogil
cdef void sum_about_pivots(Query* q, Py_ssize_t near) noexcept nogil
cdef bint recentre(Query* q) noexcept nogil


cdef inline void set_pivot(Query* q, Py_ssize_t axis, vec pivot) noexcept nogil:
    cdef vec twice = 2.0 * q.target[axis], part
    q.pivot[axis], q.t.offset[axis] = pivot, (pivot - q.target[axis]) * q.p.scale[axis]
    q.mirror = twice - pivot
    part = q.mirror - twice
    q.mirror_rest = (twice - (q.mirror - part)) - (pivot + part)


cdef inline vec axis_excess(const Query* q, Py_ssize_t axis, Py_ssize_t d, vec x) noexcept nogil:
    """Squared distance less the pivot's, in a form that stays accurate however far away the target is."""
    cdef vec delta = (x - q.pivot[axis]) * q.p.scale[axis]
    if d == 1:  # also for a source as far on the other side, as in rounded data
        return delta * (((x - q.mirror) - q.mirror_rest) * q.p.scale[0])
    return delta * (delta + 2.0 * q.t.offset[axis])


cdef inline vec axis_rounding(const Query* q, Py_ssize_t axis, vec x) noexcept nogil:
    """A bound on the error of `axis_excess` in several dimensions."""
    cdef vec delta = vabs(x - q.pivot[axis]) * q.p.scale[axis]
    return vmin(1e-15 * delta * (delta + 2.0 * vabs(q.t.offset[axis])), splat(1e300))


cdef inline vec node_excess(const Query* q, Py_ssize_t node, Py_ssize_t d) noexcept nogil:
    """The least excess in a node's box; infinite if its sources are none or all hidden from the target."""
    cdef const double* box = q.tree.boxes + 2 * node * d
    cdef vec nearest, excess = splat(0.0)
    cdef Owners owners = q.tree.owners[node]
    cdef const Exclusion* e = &q.p.exclusion
    cdef bits hidden
    cdef Py_ssize_t a
    if owners.least > owners.greatest:
        return splat(INFINITY)
    for a in range(d):
        nearest = clamp(q.target[a], box[2 * a], box[2 * a + 1])
        excess = excess + axis_excess(q, a, d, nearest)
        if d > 1 and q.far:
            excess = excess - axis_rounding(q, a, nearest)
    if owners.greatest - owners.least <= 2 * e.gap:
        hidden = is_hidden(e, q.owner, splat(owners.least)) & is_hidden(e, q.owner, splat(owners.greatest))
        excess = where(hidden, splat(INFINITY), excess)
    return excess


cdef inline vec pivot_square(const Query* q) noexcept nogil:
    """The squared distance from the target to the pivot."""
    cdef vec square = splat(0.0)
    cdef Py_ssize_t a
    for a in range(q.p.d):
        square = square + q.t.offset[a] * q.t.offset[a]
    return square


cdef inline Query new_query(const Problem* p, const Tree* tree, int thread) noexcept nogil:
    cdef Query q
    q.p, q.tree, q.t = p, tree, tally_of(p, thread)
    q.target, q.pivot = q.t.spare, q.t.spare + p.d
    q.slack = 0 if p.weight_order else 100  # only a line needs the very nearest
    return q
