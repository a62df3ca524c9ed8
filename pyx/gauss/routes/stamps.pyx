# Spreading points onto a block's grid, and interpolating from it, in two or three dimensions.
#
# The window is the "exponential of a semicircle" of non-uniform FFTs. A short filter between spreading and
# interpolating makes the three together a Gaussian, to 2.5e-14 of its peak along each axis.

from libc.math cimport M_PI, cos, exp, fabs, sqrt
from libc.stdint cimport int32_t
from libc.string cimport memcpy, memset

from loocore.native.common.simd cimport LANES, add_multiple, fused, load, reverse, splat, store, store_ints, vec
from loocore.native.common.team cimport prefetch
from loocore.native.gauss.cloud cimport Cloud
from loocore.native.gauss.filters cimport chebyshev_fit, chebyshev_node, convolve
from loocore.native.gauss.kernel cimport kernel_at
from loocore.native.gauss.problem cimport Problem

cdef double[WINDOW_TERMS][8] WINDOW_POLYNOMIALS  # of the first nodes; the others mirror them
cdef double[2 * FILTER_RADIUS + 1] FILTER
cdef double[2 * COARSE + 1] COARSE_KERNEL, COARSE_ERROR  # upper bounds, by distance in coarse cells


cdef inline double window_at(double nodes) noexcept nogil:
    return exp(-33.5 * (2 * nodes / WINDOW) ** 2 / (1 + sqrt(max(0, 1 - (2 * nodes / WINDOW) ** 2))))


cdef void prepare_stamp_tables() noexcept:
    cdef double[WINDOW_TERMS] values, fitted
    cdef double[2 * WINDOW] samples
    cdef double angle, transform, cells
    cdef int node, i, k
    for node in range(8):
        for i in range(WINDOW_TERMS):
            values[i] = window_at(node - 6.5 - chebyshev_node(i, WINDOW_TERMS))
        chebyshev_fit(values, WINDOW_TERMS, fitted)
        for i in range(WINDOW_TERMS):
            WINDOW_POLYNOMIALS[i][node] = fitted[i]
    for k in range(2 * WINDOW):
        samples[k] = window_at((k + 0.5) / 4)
    for i in range(32):  # the filter's spectrum is the Gaussian's over the window's squared
        angle, transform = (i + 0.5) * M_PI / 32, 0
        for k in range(2 * WINDOW):
            transform += samples[k] * cos(angle * (k + 0.5) / 4) / 2
        transform = sqrt(2 * M_PI) / CELL_WIDTH * exp(-(angle / CELL_WIDTH) ** 2 / 2) / transform ** 2
        for k in range(2 * FILTER_RADIUS + 1):
            FILTER[k] += transform * cos(angle * (k - <int>FILTER_RADIUS)) / 32
    for i in range(2 * COARSE + 1):
        cells = max(fabs(i - <int>COARSE) - 1, 0) * BLOCK / COARSE
        COARSE_KERNEL[i] = kernel_at(cells * CELL_WIDTH) + 3e-14
        COARSE_ERROR[i] = 3e-14 if cells <= 12 else 1e-14 if cells <= 16 else 4e-15 if cells <= 24 else 5e-17


prepare_stamp_tables()


cdef inline void fill_windows(const double* within, double* windows) noexcept nogil:
    """Four points' windows along one axis. The window is even, so half its nodes give the other half."""
    cdef vec[4] even, odd
    cdef int j, k, node
    for node from 0 <= node < 8 by LANES:
        for j in range(4):
            even[j] = load(WINDOW_POLYNOMIALS[WINDOW_TERMS - 2] + node)
            odd[j] = load(WINDOW_POLYNOMIALS[WINDOW_TERMS - 1] + node)
        for k in reversed(range(WINDOW_TERMS // 2 - 1)):
            for j in range(4):
                even[j] = even[j] * (within[j] * within[j]) + load(WINDOW_POLYNOMIALS[2 * k] + node)
                odd[j] = odd[j] * (within[j] * within[j]) + load(WINDOW_POLYNOMIALS[2 * k + 1] + node)
        for j in range(4):
            store(windows + j * WINDOWS_STEP + WINDOW - LANES - node, reverse(even[j] - odd[j] * within[j]))
            store(windows + j * WINDOWS_STEP + node, even[j] + odd[j] * within[j])


cdef void load_stamps(
    Stamps* s, const Problem* p, const Cloud* cloud, const int32_t* places, Py_ssize_t count, const double* block
) noexcept nogil:
    cdef double[3][STAMPS] within
    cdef Py_ssize_t a
    cdef const double* x
    cdef double width
    cdef vec cell
    cdef int i
    s.count = count
    for a in range(p.d):
        width = CELL_WIDTH * p.bandwidth[a]
        x = cloud.coordinates + a * cloud.stride
        if count == STAMPS and places[STAMPS - 1] - places[0] == STAMPS - 1:
            memcpy(s.x[a], x + places[0], sizeof(s.x[a]))
        else:
            for i in range(STAMPS):
                s.x[a][i] = x[places[min(i, count - 1)]]
        for i in range(2 * STAMPS // 8):
            prefetch(x + places[0] + 2 * STAMPS + 8 * i)
        for i from 0 <= i < STAMPS by LANES:
            cell = lattice_cell(p, a, load(s.x[a] + i))
            store(within[a] + i, fused(cell, splat(-width), load(s.x[a] + i)) * (1 / width))
            store_ints(s.cells[a] + i, cell - block[a] * BLOCK)
    for a in range(p.d):
        for i from 0 <= i < count by 4:
            fill_windows(within[a] + i, s.windows[i] + (16 + 16 * a if a else 8))
    for i in range(STAMPS):
        s.coarse[i] = ((s.cells[2][i] >> 2) * COARSE + (s.cells[1][i] >> 2)) * COARSE + (s.cells[0][i] >> 2)


cdef struct Smoothing:
    Py_ssize_t d
    int side, block, radius  # in nodes
    const double* taps[3]


cdef void smooth_grid(const Smoothing* how, const Source* sources, int count, double* out, double* work) noexcept nogil:
    """Sum shifted grids, and filter along each axis in turn. In three dimensions `out` is ordered [y][z][x]."""
    cdef int side = how.side, wide = side + 2 * how.radius, depth = wide if how.d == 3 else 1, taps = 2 * how.radius + 1
    cdef double* plane = work
    cdef double* rows = plane + wide * wide
    cdef double* stack = rows + side * wide if how.d == 3 else out  # [y][z][x]
    cdef int z, y, x, k, left, top, layer
    cdef const double* source_row
    cdef double* row
    cdef double amount
    cdef bint empty
    for z in range(depth):
        empty = True
        for k in range(count):
            layer = z - how.radius - sources[k].shift[2] * how.block if how.d == 3 else 0
            if not 0 <= layer < side:
                continue
            if empty:
                memset(plane, 0, wide * wide * sizeof(double))
            left, top = how.radius + sources[k].shift[0] * how.block, how.radius + sources[k].shift[1] * how.block
            empty, amount = False, sources[k].amount
            for y in range(max(0, -top), min(side, wide - top)):
                source_row, row = sources[k].grid + (layer * side + y) * side, plane + (top + y) * wide + left
                for x in range(max(0, -left), min(side, wide - left)):
                    row[x] += amount * source_row[x]
        if not empty:
            convolve(rows, plane, side * wide, wide, how.taps[1], taps)
        for y in range(side):
            if empty:
                memset(stack + (y * depth + z) * side, 0, side * sizeof(double))
            else:
                convolve(stack + (y * depth + z) * side, rows + y * wide, side, 1, how.taps[0], taps)
    if how.d == 3:
        for y in range(side):
            convolve(out + y * side * side, stack + y * depth * side, side * side, side, how.taps[2], taps)


cdef void filter_field(Py_ssize_t d, const Source* sources, int count, double* out, double* work) noexcept nogil:
    cdef Smoothing how
    how.d, how.side, how.block, how.radius = d, SIDE, BLOCK, FILTER_RADIUS
    how.taps[0] = how.taps[1] = how.taps[2] = FILTER
    smooth_grid(&how, sources, count, out, work)


cdef void add_errors(Py_ssize_t d, const Source* masses, int count, double* errors, double* work) noexcept nogil:
    """From coarse maps of mass: the error along one axis, times the kernel along the others."""
    cdef double[COARSE * COARSE * COARSE] part
    cdef Smoothing how
    cdef int a, b
    how.d, how.side, how.block, how.radius = d, COARSE, COARSE, COARSE
    for a in range(d):
        for b in range(3):
            how.taps[b] = &COARSE_ERROR[0] if a == b else &COARSE_KERNEL[0]
        smooth_grid(&how, masses, count, part, work)
        add_multiple(errors, 1.0, part, COARSE * COARSE * (COARSE if d == 3 else 1))
