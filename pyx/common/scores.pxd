# What other files may use of scores.pyx, which explains it.

from libc.math cimport INFINITY

from loocore.native.common.matrix cimport Matrix
from loocore.native.common.simd cimport LANES, first_lanes, keep, less, load, splat, sum_lanes, vabs, vec, vexp, where
from loocore.native.common.team cimport Team

cpdef enum Score:  # what is averaged
    PLAIN = 0
    SQUARE = 1
    MAGNITUDE = 2
    EXPONENTIAL = 3

cdef struct Scored:  # `factor * score(values)`, summed over columns
    Matrix values
    Score score
    double factor

cdef double average(Team* team, Matrix values, Matrix weights, Score score) noexcept nogil
cdef Scored as_scored(source)


cdef inline vec score_of(vec v, Score score) noexcept nogil:
    if score == SQUARE:
        return v * v
    if score == MAGNITUDE:
        return vabs(v)
    if score == EXPONENTIAL:
        return where(less(v, splat(709.0)), vexp(v), splat(INFINITY))
    return v


cdef inline double sum_scores(
    const double* values, const double* weights, Py_ssize_t count, Score score
) noexcept nogil:
    cdef vec total = splat(0.0), other = splat(0.0), w
    cdef Py_ssize_t i
    for i from 0 <= i < count by LANES:
        w = keep(first_lanes(count - i), splat(1.0)) if weights == NULL else load(weights + i)
        total, other = other, total + keep(less(splat(0.0), w), w * score_of(load(values + i), score))
    return sum_lanes(total + other)
