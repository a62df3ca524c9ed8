# What other files may use of sampling.pyx, which explains it.

cimport numpy as cnp

from loocore.native.common.folds cimport bitgen_t
from loocore.native.common.matrix cimport Matrix
from loocore.native.common.simd cimport LANES, round_up
from loocore.native.common.team cimport Team
from loocore.native.studies.table cimport Table

cpdef enum Family:
    NORMAL = 0
    UNIFORM = 1
    SINE_OF_UNIFORM = 2
    GAUSSIAN_LINEAR = 3
    NOISY_SINE = 4

cdef enum:
    STREAM_ROWS = 262144
    DRAW_TILE = 512

cdef struct Recipe:
    Family family
    double location, scale, frequency
    const double* slope
    Py_ssize_t columns

cdef struct Sample:
    const Recipe* recipe
    bitgen_t** streams  # one for each STREAM_ROWS rows
    Matrix x, y  # y.data is NULL unless the law has a response. Columns are contiguous and padded

cdef void draw_normals(bitgen_t* stream, double* out, Py_ssize_t count) noexcept nogil
cdef void draw(const Team* team, Sample* sample) noexcept nogil
cdef void fill_from(const Sample* sample, const double* state, const Table* normal_cdf) noexcept nogil
cdef Sample sample_in(double* memory, const Recipe* recipe, bitgen_t** streams, Py_ssize_t rows) noexcept nogil
cdef Recipe read_recipe(recipe) except *
cdef cnp.ndarray stream_addresses(list generators)


cdef inline Py_ssize_t padded_rows(Py_ssize_t rows) noexcept nogil:
    return round_up(rows, LANES) + 2 * LANES


cdef inline Py_ssize_t state_rows(Py_ssize_t rows) noexcept nogil:
    """Whole vectors on every instruction set."""
    return round_up(rows, 8)


cdef inline Py_ssize_t coordinates(const Recipe* recipe) noexcept nogil:
    return recipe.columns + (recipe.family >= GAUSSIAN_LINEAR)
