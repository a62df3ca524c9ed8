# What other files may use of stamps.pyx, which explains it.

from libc.stdint cimport int32_t

from loocore.native.common.simd cimport LANES, clamp, load, splat, store, vec, vround
from loocore.native.gauss.cloud cimport Cloud
from loocore.native.gauss.problem cimport LARGEST_CELL, Problem

cdef enum:
    WINDOW = 14  # nodes along each axis; a point in cell c touches those stored at c to c + 13
    WINDOW_TERMS = 12
    WINDOWS_STEP = 72  # from one point's windows to the next; a power of two would crowd a few cache sets
    FILTER_RADIUS = 20
    BLOCK = 32  # cells along each axis of a block
    SIDE = 48  # nodes stored along each axis
    COARSE = 8  # cells of the error map along each axis
    ROW_VECTORS = (WINDOW + 2 * LANES - 2) // LANES  # aligned vectors that cover a window at any offset
    STAMPS = 32  # points handled together, plane by plane, so that a plane stays in cache

cdef extern from *:
    const double CELL_WIDTH "0.33"  # in bandwidths
    const double LATTICE_TAIL "1e-24"  # the kernel across a whole block

cdef struct Stamps:
    double[STAMPS][WINDOWS_STEP] windows  # for each point: 8 zeros, axis 0, 8 zeros, axis 1, axis 2
    double[3][STAMPS] x
    int32_t[3][STAMPS] cells  # within the block
    int32_t[STAMPS] coarse
    int count

cdef struct Source:  # one neighbouring block's grid, as a part of a block's input
    const double* grid
    double amount
    int[3] shift  # in blocks

cdef void load_stamps(
    Stamps* s, const Problem* p, const Cloud* cloud, const int32_t* places, Py_ssize_t count, const double* block
) noexcept nogil
cdef void filter_field(Py_ssize_t d, const Source* sources, int count, double* out, double* work) noexcept nogil
cdef void add_errors(Py_ssize_t d, const Source* masses, int count, double* errors, double* work) noexcept nogil


cdef inline vec lattice_cell(const Problem* p, Py_ssize_t axis, vec x) noexcept nogil:
    """Cell k lies within half a cell of k cell widths from 0."""
    return vround(clamp(x * (p.scale[axis] / CELL_WIDTH), -LARGEST_CELL, LARGEST_CELL))


cdef inline vec block_at(const Problem* p, Py_ssize_t axis, vec x) noexcept nogil:
    return vround((lattice_cell(p, axis, x) - 15.5) * (1.0 / BLOCK))


cdef inline void stamp_plane(Stamps* s, int i, int row_axis, double* plane, double amount, vec* total) noexcept nogil:
    """Add a point's window to a plane if `total` is a constant NULL; else add their product to `total`."""
    cdef int row, v, shift = s.cells[0][i] & (LANES - 1)
    cdef const double* down = s.windows[i] + 16 + 16 * row_axis
    cdef double* nodes = plane + s.cells[row_axis][i] * SIDE + s.cells[0][i] - shift
    cdef vec[ROW_VECTORS] across, even, odd
    cdef double weight
    for v in range(ROW_VECTORS):
        across[v], even[v], odd[v] = load(s.windows[i] + 8 - shift + v * LANES) * amount, splat(-0.0), splat(-0.0)
    for row in range(WINDOW):
        weight = down[row]  # read before the stores, which the compiler must assume could change it
        for v in range(ROW_VECTORS):
            if total == NULL:
                store(nodes + row * SIDE + v * LANES, load(nodes + row * SIDE + v * LANES) + across[v] * weight)
            else:
                even[v], odd[v] = odd[v], even[v] + load(nodes + row * SIDE + v * LANES) * weight
    if total != NULL:
        for v in range(ROW_VECTORS):
            total[0] = total[0] + (even[v] + odd[v]) * across[v]


cdef inline void apply_stamps(Stamps* s, Py_ssize_t d, double* grid, const double* amounts, vec* totals) noexcept nogil:
    """Spread `amounts` onto a grid ordered [z][y][x], or interpolate `totals` from one ordered [y][z][x]."""
    cdef int i, plane, node, first = BLOCK, last = 0, plane_axis = 2 if totals == NULL else 1
    if d == 2:
        for i in range(s.count):
            stamp_plane(s, i, 1, grid, amounts[i] if totals == NULL else 1, NULL if totals == NULL else totals + i)
        return
    for i in range(s.count):
        first, last = min(first, s.cells[plane_axis][i]), max(last, s.cells[plane_axis][i])
    for plane in range(first, last + WINDOW):
        for i in range(s.count):
            node = plane - s.cells[plane_axis][i]
            if 0 <= node < WINDOW:
                stamp_plane(
                    s, i, 3 - plane_axis, grid + plane * SIDE * SIDE,
                    s.windows[i][16 + 16 * plane_axis + node] * (amounts[i] if totals == NULL else 1),
                    NULL if totals == NULL else totals + i,
                )
