# What other files may use of leverage.pyx, which explains it.

from libc.string cimport memcpy

from loocore.native.common.arrays cimport address
from loocore.native.common.matrix cimport Matrix
from loocore.native.common.simd cimport LANES, bits, less, load, splat, store, vec
from loocore.native.common.team cimport Team, prefetch
from loocore.native.linear.design cimport PITCH, TILE_ROWS, Design, Tile
from loocore.native.linear.gram cimport Spread

cdef extern from *:
    const double MAX_LEVERAGE "0.99"
    const double MAX_SHARE "0.999999"  # of a response's sum of squares

cdef struct Held:  # outputs; the first two have a contiguous column for each response
    double* predictions
    double* residuals
    double* leverage  # may be NULL

cdef struct Suspects:  # rows to refit, in no order
    Py_ssize_t* rows
    Py_ssize_t count, room

cdef void add_suspects(Suspects* suspects, Py_ssize_t first, int flags) noexcept nogil
cdef list_suspects(const Suspects* suspects)
cdef bint ridge_loo(
    Team* team, Matrix X, Matrix Y, Matrix weights, bint intercept, double alpha,
    Held held, double* coefficients
) noexcept nogil
cdef Spread as_spread(source)


cdef inline Py_ssize_t most_suspects(const Design* design) noexcept nogil:
    """Leverages sum to the rank at most, and two rows at most can each hold a response's spread."""
    return 2 * design.width + 8


cdef inline bits is_suspect(
    const Design* design, const Spread* spread, const Tile* tile, Py_ssize_t i, vec leverage
) noexcept nogil:
    cdef vec w = load(tile.weights + i), t
    cdef vec limit = MAX_SHARE * (1.0 - w * spread.share)
    cdef bits suspect = less(splat(MAX_LEVERAGE), leverage)
    cdef Py_ssize_t j
    for j in range(design.Y.columns):
        t = (load(tile.values + (design.terms + j) * PITCH + i) - spread.centre[j]) * spread.scale[j]
        suspect = suspect | less(limit, w * t * t)
    return suspect


cdef inline void store_first(double* target, vec v, Py_ssize_t count) noexcept nogil:
    cdef double[LANES] lanes
    if count >= LANES:
        prefetch(target + 2 * TILE_ROWS)
        store(target, v)
    else:
        store(lanes, v)
        memcpy(target, lanes, count * sizeof(double))


cdef inline Held held_in(predictions, residuals, leverage):
    return Held(<double*>address(predictions), <double*>address(residuals), <double*>address(leverage))
