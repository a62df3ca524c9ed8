# What other files may use of line_sources.pyx, which explains it.

from libc.stdint cimport int32_t, uint8_t

from loocore.native.common.matrix cimport Matrix
from loocore.native.common.simd cimport LANES, clamp, vec, vround
from loocore.native.common.team cimport Team, prefetch
from loocore.native.gauss.problem cimport Domain, Problem

cdef enum:
    POWERS = 8
    BOX_VECTORS = POWERS // LANES
    CELL_DOUBLES = 3 * POWERS
    NODES = 32  # a cell touches the nodes from 15 below its own to 16 above
    NODE_VECTORS = NODES // LANES
    MARGIN = 32  # cells; sources further away than this are covered by LINE_TAIL
    CELL_BATCH = 512  # cells in a task
    CACHED_CELLS = 4096  # that fit in the second-level cache

cdef extern from *:
    const double NODE_SPACING "0.375"
    const double LINE_TAIL "6e-30"  # the kernel at MARGIN - 1 cells

cdef struct Line:
    const Team* team
    const Problem* p
    Matrix sources, targets  # all of the problem's, or else some, whose rows are listed next
    const int32_t* source_rows
    const int32_t* target_rows
    double width, inverse_width, first  # of boxes; `first` numbers box 0 on a ruler whose origin is 0
    Py_ssize_t cells  # the first and last are guards, which take all that lies beyond
    bint[2] clipped  # whether sources lie in each guard
    Py_ssize_t folds, chunks, step  # `step` doubles hold a cell array with a margin on each side
    Py_ssize_t sheets  # tables for each fold: a channel's moments each, later a term's polynomials each
    double* tables  # [chunk][fold][sheet][box][power]
    double* masses  # [chunk][fold][channel][cell]: sums of magnitudes
    double* nodes  # these three are [fold][channel][cell]
    double* errors
    double* floors
    bint floors_everywhere  # not only for channels that can cancel
    double safe_low, safe_high  # targets between these need no check
    double* tiles  # for each thread
    uint8_t* pending  # for each target

    # See line_images.pyx.
    const Domain* domain  # or NULL
    double* original_nodes  # these two are without the images
    double* original_masses
    double own_total, own_square  # over a row's shifted images: its kernel, and that times the squared distance
    double* own_mirrors  # NULL, or [box][power]: the kernel between a row and its mirror images

cdef void fit_box(int box, int node, int order, double* polynomial) noexcept nogil
cdef void locate(
    const Line* line, const Matrix* x, Py_ssize_t start, Py_ssize_t stop, double* within, int32_t* boxes,
    int32_t* cells
) noexcept nogil
cdef void find_nodes(const Team* team, Line* line) noexcept nogil
cdef void spread_line(Team* team, Line* line) noexcept nogil


cdef inline double* sheet_of(const Line* line, Py_ssize_t chunk, Py_ssize_t fold, Py_ssize_t sheet) noexcept nogil:
    return line.tables + ((chunk * line.folds + fold) * line.sheets + sheet) * line.cells * CELL_DOUBLES


cdef inline double* cells_of(const Line* line, double* array, Py_ssize_t fold, Py_ssize_t channel) noexcept nogil:
    return array + (fold * line.p.channels + channel) * line.step + MARGIN


cdef inline vec box_number(const Line* line, vec x) noexcept nogil:
    return clamp(vround(x * line.inverse_width) - line.first, 0, 3 * line.cells - 1)


cdef inline vec cell_number(vec box) noexcept nogil:
    return vround((box - 1.0) * (1.0 / 3))


cdef inline void fetch_ahead(
    const Line* line, const double* table, const int32_t* boxes, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t i
    if line.cells * line.folds * line.sheets > CACHED_CELLS:
        for i in range(count):
            prefetch(table + <Py_ssize_t>boxes[i] * POWERS)
