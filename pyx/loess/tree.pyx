# A few weighted points that stand for any range of the sorted rows, in every sum of a polynomial.
#
# Each node of a binary tree moves its rows' values to Chebyshev points, by the transpose of interpolation.
# A range is then two runs of nodes, and the rows left over at its ends.

import numpy as np

cimport numpy as cnp
from libc.math cimport M_PI, cos, fabs
from libc.stdint cimport int32_t

from loocore.native.common.arrays cimport address
from loocore.native.common.simd cimport (
    LANES, add_multiple, ceil_div, load, round_up, splat, store, sum_each, sum_lanes, vec,
)
from loocore.native.common.team cimport Call, Team, begin, end, run
from loocore.native.loess.problem cimport CHANNELS, LEAF, POINTS, Node, Sample, weight_at

cnp.import_array()

cdef enum:
    NODES_PER_TASK = 64

cdef extern from *:
    const double MAX_WIDTH "4.0"  # of a node, over its distance from an edge of the window
    const double MAX_WEIGHT_RATIO "1e8"

cdef struct Level:
    const Sample* sample
    int height

cdef double[POINTS] PLACES  # of the points, from 0 to 1
cdef double[POINTS][POINTS] FROM_MOMENTS

cdef int point, order
for point in range(POINTS):
    PLACES[point] = (1 + cos(M_PI * (point + 0.5) / POINTS)) / 2
    for order in range(POINTS):
        FROM_MOMENTS[order][point] = (2.0 if order else 1.0) / POINTS * cos(M_PI * order * (point + 0.5) / POINTS)


cdef inline Py_ssize_t nodes_at(Py_ssize_t rows, int height) noexcept nogil:
    return ceil_div(rows, <Py_ssize_t>LEAF << height)


cdef inline Py_ssize_t stop_of(const Sample* sample, int height, Py_ssize_t index) noexcept nogil:
    return min(sample.rows, (index + 1) * LEAF << height)


cdef inline double width_of(const Sample* sample, int height, Py_ssize_t index) noexcept nogil:
    return sample.x[stop_of(sample, height, index) - 1] - sample.x[index * LEAF << height]


cdef inline int channels_of(const Sample* sample) noexcept nogil:
    return 2 if sample.residuals == NULL else 3


cdef Sample as_sample(source):
    """From a `loocore.loess.sample.Sample`, which must outlive the result."""
    cdef Sample sample
    sample.rows, sample.x, sample.y = len(source.x), <double*>address(source.x), <double*>address(source.y)
    sample.weights, sample.residuals = <double*>address(source.weights), <double*>address(source.residuals)
    sample.runs, sample.run_starts = <int32_t*>address(source.runs), <int32_t*>address(source.run_starts)
    sample.nodes, sample.levels[0], sample.depth = <Node*>address(source.tree), 0, 0
    while True:
        sample.levels[sample.depth + 1] = sample.levels[sample.depth] + nodes_at(sample.rows, sample.depth)
        sample.depth += 1
        if nodes_at(sample.rows, sample.depth - 1) == 1:
            return sample


cdef Points points_in(double* memory, Py_ssize_t room) noexcept nogil:
    """It takes NUMBERS_PER_POINT times `room`, which must be whole vectors."""
    cdef Points points
    cdef int c
    points.bases, points.offsets, points.count, points.room = memory, memory + room, 0, room
    points.sizes[0], points.sizes[1] = memory + 2 * room, memory + 3 * room
    for c in range(CHANNELS):
        points.values[c] = memory + (4 + c) * room
    return points


cdef void copy_rows(const Sample* source, Py_ssize_t first, Py_ssize_t stop, Points* target) noexcept nogil:
    cdef Points points = target[0]
    cdef const double* x = source.x + first
    cdef const double* y = source.y + first
    cdef Py_ssize_t i, at = points.count, count = stop - first
    target.count += count
    if target.count > points.room:
        return
    for i in range(count):
        points.bases[at + i] = x[i]
    for i in range(count):
        points.offsets[at + i] = 0
    for i in range(count):
        points.sizes[0][at + i] = points.values[0][at + i] = weight_at(source, first + i)
    for i in range(count):
        points.values[1][at + i] = points.values[0][at + i] * y[i]
    for i in range(count):
        points.sizes[1][at + i] = fabs(points.values[1][at + i])
    if source.residuals != NULL:
        for i in range(count):
            points.values[2][at + i] = (points.values[0][at + i] * source.residuals[first + i]) ** 2


cdef void copy_node(const Sample* sample, int height, Py_ssize_t index, Points* target) noexcept nogil:
    cdef const Node* node = &sample.nodes[sample.levels[height] + index]
    cdef Points points = target[0]
    cdef double width = width_of(sample, height, index)
    cdef Py_ssize_t k, at = points.count
    cdef int c
    target.count += POINTS
    if target.count > points.room:
        return
    for k from 0 <= k < POINTS by LANES:
        store(points.bases + at + k, splat(sample.x[index * LEAF << height]))
        store(points.offsets + at + k, width * load(&PLACES[k]))
        for c in range(channels_of(sample)):
            store(points.values[c] + at + k, load(&node.values[c][k]))
        for c in range(2):
            store(points.sizes[c] + at + k, splat(node.sizes[c] / POINTS))


cdef void pad(Points* points) noexcept nogil:
    """To whole vectors, with points of no value."""
    cdef Py_ssize_t i
    cdef int c
    for i in range(points.count, min(round_up(points.count, LANES), points.room)):
        points.bases[i], points.offsets[i] = points.bases[0], points.offsets[0]
        points.sizes[0][i] = points.sizes[1][i] = 0
        for c in range(CHANNELS):
            points.values[c][i] = 0


cdef inline bint is_even(const Sample* sample, int height, Py_ssize_t index, const Edges* edges) noexcept nogil:
    """Whether rounding at the node's scale is harmless to each of its rows."""
    cdef const Node* node = &sample.nodes[sample.levels[height] + index]
    cdef double first = sample.x[index * LEAF << height], width = width_of(sample, height, index)
    if width == 0:
        return True
    if 2 * node.gap > width or node.heaviest > MAX_WEIGHT_RATIO * node.lightest:
        return False
    return width <= MAX_WIDTH * min(first - edges.low, edges.high - first - width)


cdef void add_node(const Sample* sample, int height, Py_ssize_t index, const Edges* edges, Points* points) noexcept nogil:
    if edges == NULL or is_even(sample, height, index, edges):
        copy_node(sample, height, index, points)
    elif height == 0:
        copy_rows(sample, index * LEAF, (index + 1) * LEAF, points)
    else:
        add_node(sample, height - 1, 2 * index, edges, points)
        add_node(sample, height - 1, 2 * index + 1, edges, points)


cdef void add_rows(const Sample* sample, Py_ssize_t first, Py_ssize_t stop, const Edges* edges, Points* points) noexcept nogil:
    """With `edges`, nodes are split until they are even. Without, the points are at most MOST_POINTS."""
    cdef Py_ssize_t low = ceil_div(first, LEAF), high = stop // LEAF
    cdef int height = 0
    if low >= high:
        copy_rows(sample, first, max(first, stop), points)
        return
    copy_rows(sample, first, low * LEAF, points)
    copy_rows(sample, high * LEAF, stop, points)
    while low < high:
        if low & 1:
            add_node(sample, height, low, edges, points)
        if high & 1:
            add_node(sample, height, high - 1, edges, points)
        low, high, height = (low + 1) // 2, high // 2, height + 1


cdef void condense(const Points* points, int channel, double first, double width, double* values) noexcept nogil:
    cdef vec[POINTS] sums
    cdef double[POINTS] moments
    cdef double scale = 2 / width if width > 1e-300 else 0
    cdef vec z, before, latest
    cdef Py_ssize_t i
    cdef int j
    for j in range(POINTS):
        sums[j], values[j] = splat(0.0), 0
    for i from 0 <= i < points.count by LANES:
        z = ((load(points.bases + i) - first) + load(points.offsets + i)) * scale - 1.0
        before = load(points.values[channel] + i)
        latest = before * z
        for j in range(POINTS):
            sums[j] += before
            before, latest = latest, (z + z) * latest - before
    for j from 0 <= j < POINTS by LANES:
        store(moments + j, sum_each(sums + j))
    if width == 0:  # so that tied rows have one value, and not sixteen that nearly cancel
        values[0] = moments[0]
        return
    for j in range(POINTS):
        add_multiple(values, moments[j], FROM_MOMENTS[j], POINTS)


cdef void describe_leaf(const Sample* sample, Py_ssize_t first, Py_ssize_t stop, Node* node) noexcept nogil:
    cdef Py_ssize_t row
    node.gap, node.lightest, node.heaviest = 0, weight_at(sample, first), weight_at(sample, first)
    for row in range(first + 1, stop):
        node.gap = max(node.gap, sample.x[row] - sample.x[row - 1])
    if sample.weights != NULL:
        for row in range(first, stop):
            node.lightest, node.heaviest = min(node.lightest, sample.weights[row]), max(node.heaviest, sample.weights[row])


cdef void build_node(const Sample* sample, int height, Py_ssize_t index) noexcept nogil:
    cdef double[NUMBERS_PER_POINT * LEAF] memory
    cdef Points points = points_in(memory, LEAF)
    cdef Node* node = &sample.nodes[sample.levels[height] + index]
    cdef const Node* child
    cdef Py_ssize_t k, first = index * LEAF << height, stop = stop_of(sample, height, index), middle
    cdef vec total
    cdef int c
    if height == 0:
        copy_rows(sample, first, stop, &points)
        describe_leaf(sample, first, stop, node)
    else:
        child, middle = &sample.nodes[sample.levels[height - 1] + 2 * index], stop_of(sample, height - 1, 2 * index)
        copy_node(sample, height - 1, 2 * index, &points)
        node.gap, node.lightest, node.heaviest = child.gap, child.lightest, child.heaviest
        if middle < stop:
            copy_node(sample, height - 1, 2 * index + 1, &points)
            node.gap = max(node.gap, child[1].gap, sample.x[middle] - sample.x[middle - 1])
            node.lightest, node.heaviest = min(node.lightest, child[1].lightest), max(node.heaviest, child[1].heaviest)
    pad(&points)
    for c in range(channels_of(sample)):
        condense(&points, c, sample.x[first], width_of(sample, height, index), node.values[c])
    for c in range(2):
        total = splat(0.0)
        for k from 0 <= k < points.count by LANES:
            total += load(points.sizes[c] + k)
        node.sizes[c] = sum_lanes(total)


cdef void build_nodes(void* context, Py_ssize_t task, int thread) noexcept nogil:
    cdef const Level* level = <Level*>context
    cdef Py_ssize_t index
    for index in range(task * NODES_PER_TASK, min(nodes_at(level.sample.rows, level.height), (task + 1) * NODES_PER_TASK)):
        build_node(level.sample, level.height, index)


def build_tree(source, int threads):
    cdef Sample sample = as_sample(source)
    tree = np.empty(sample.levels[sample.depth] * sizeof(Node) // 8)
    sample.nodes = <Node*>address(tree)
    cdef Level level = Level(&sample, 0)
    cdef Py_ssize_t count
    cdef Call call
    cdef Team team = begin(&call, threads)
    with nogil:
        while level.height < sample.depth:
            count = nodes_at(sample.rows, level.height)
            run(&team, build_nodes, &level, ceil_div(count, NODES_PER_TASK), 200.0 * count)
            level.height += 1
    end(&team)
    return tree
