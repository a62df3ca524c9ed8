# What other files may use of design.pyx, which explains it.

from libc.string cimport memset

from loocore.native.common.matrix cimport Matrix
from loocore.native.common.simd cimport round_up
from loocore.native.common.team cimport Team, doubles, failed, poll, prefetch
from loocore.native.linear.levels cimport Levels

cdef enum:
    TILE_ROWS = 128
    PITCH = 136  # from one column of a tile to the next; a power of two would crowd a few cache sets
    PROBES = 5  # rows that the shift is a median of
    MAX_CHUNKS = 256

cdef struct Design:
    Matrix X, Y, weights
    bint intercept
    Py_ssize_t rows
    Py_ssize_t terms, width  # the columns before Y, and all of them
    const double* shift  # for the columns of X, then of Y
    const Py_ssize_t* order  # which rows of the arrays to read; NULL is all
    Matrix offsets  # unless None, a row for each sparse column, which is taken from the rows that have that column
    Levels levels  # read only with `offsets`, and then `order` is NULL

cdef struct Ahead:  # the next tile of X, as runs of TILE_ROWS numbers to prefetch between sums
    const double* run
    Py_ssize_t step, remaining

cdef struct Tile:
    double* values
    double* weights
    Py_ssize_t start, count
    Py_ssize_t padded  # up to whole vectors, with zeros
    Ahead ahead

cdef Design as_design(source)
cdef void find_shift(const Design* design, double* shift) noexcept nogil
cdef Py_ssize_t chunk_rows(const Design* design) noexcept nogil
cdef void pack(const Design* design, Tile* tile, Py_ssize_t start, Py_ssize_t stop) noexcept nogil
cdef void weigh(const Design* design, const Tile* tile, double* values, Py_ssize_t columns) noexcept nogil


cdef inline Design new_design(Matrix X, Matrix Y, Matrix weights, bint intercept) noexcept nogil:
    cdef Design design
    design.X, design.Y, design.weights, design.intercept = X, Y, weights, intercept
    design.rows, design.terms = max(X.rows, Y.rows), intercept + X.columns
    design.width = design.terms + Y.columns
    design.shift, design.order, design.offsets.data = NULL, NULL, NULL
    return design


cdef inline Py_ssize_t row_at(const Design* design, Py_ssize_t place) noexcept nogil:
    return place if design.order == NULL else design.order[place]


cdef inline double* tile_columns(Team* team, Py_ssize_t count) noexcept nogil:
    """Room for `count` columns, and for the zero columns that complete a block of four."""
    cdef double* values = doubles(team, round_up(count, 4) * PITCH)
    if values != NULL:
        memset(values + count * PITCH, 0, (-count & 3) * PITCH * sizeof(double))
    return values


cdef inline Tile new_tile(Team* team, const Design* design) noexcept nogil:
    cdef double* values = tile_columns(team, design.width + 1)
    return Tile(values, values + design.width * PITCH, 0, 0, 0, Ahead(NULL, 0, 0))


cdef inline void look_ahead(Ahead* ahead) noexcept nogil:
    cdef int i
    if ahead.remaining > 0:
        for i in range(TILE_ROWS // 8):
            prefetch(ahead.run + 8 * i)
        ahead.run += ahead.step
        ahead.remaining -= 1


cdef inline bint stopped(const Team* team, const Design* design, Py_ssize_t start) noexcept nogil:
    """Whether to stop before this tile. Narrow tiles are too quick to read the clock for each."""
    return poll(team) if design.width > 32 or (start // TILE_ROWS) & 255 == 255 else failed(team)
