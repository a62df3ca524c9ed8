# Sums of normal distribution functions in one column, in linear time and with no sort of the rows.
#
# Sources and targets are gathered in boxes a quarter of a bandwidth wide. A box of sources is a set of moments,
# and a box of targets a Taylor series. Boxes live in a table of slots, where a newcomer displaces the box before it.

import numpy as np

cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport M_PI, M_SQRT1_2, NAN, erfc, fabs, rint, sqrt
from libc.stdint cimport int64_t
from libc.string cimport memset

from loocore.native.common.arrays cimport address, new_vector, view
from loocore.native.common.matrix cimport Matrix, entry
from loocore.native.common.simd cimport LANES, load, splat, store, transpose, vec
from loocore.native.gauss.kernel cimport kernel_at

cnp.import_array()

cdef enum:
    TERMS = 24  # whole vectors
    BLOCK = 64  # rows
    MOST_SLOTS = 1 << 15
    BETWEEN_POLLS = 1 << 16
    REACH_BELOW = 9  # bandwidths, beyond which a source counts in full
    REACH_ABOVE = 39  # and beyond which it underflows

cdef struct Boxes:  # of sources, in ascending order
    Py_ssize_t count
    const double* centres
    const double* remainders  # what rounding took from each centre
    const double* moments
    const double* masses_before
    double low, scale

cdef double[TERMS] INVERSE_FACTORIALS


cdef void prepare_tables() noexcept:
    cdef int k
    INVERSE_FACTORIALS[0] = 1
    for k in range(1, TERMS):
        INVERSE_FACTORIALS[k] = INVERSE_FACTORIALS[k - 1] / k


prepare_tables()


cdef Py_ssize_t count_slots(Py_ssize_t rows):
    return min(1 << int(rows).bit_length(), MOST_SLOTS)


cdef inline double centre_of(double x, double width, double inverse, Py_ssize_t slots, Py_ssize_t* slot) noexcept nogil:
    cdef double number = rint(x * inverse)
    if not fabs(number) < 1e15:  # floats are too coarse here for a grid, and each is a box of its own
        slot[0] = (<int64_t*>&x)[0] & (slots - 1)
        return x
    slot[0] = <int64_t>number & (slots - 1)
    return number * width


cdef inline void add_powers(double* moments, const int64_t* boxes, vec weights, vec u) noexcept nogil:
    """Of a vector of rows, each to its own box."""
    cdef vec[LANES] powers
    cdef double* own
    cdef int first, k
    for first from 0 <= first < TERMS by LANES:
        for k in range(LANES):
            powers[k], weights = weights, weights * u
        transpose(powers)
        for k in range(LANES):
            own = moments + boxes[k] * TERMS + first
            store(own, load(own) + powers[k])


cdef inline vec series_at(vec* series, vec u) noexcept nogil:
    """Vector `first + k` holds the coefficients of lane k, from that of u^first on."""
    cdef vec even = splat(0.0), odd = splat(0.0), square = u * u
    cdef int k
    for k from 0 <= k < TERMS by LANES:
        transpose(series + k)
    for k in range(TERMS - 2, -1, -2):
        even, odd = even * square + series[k], odd * square + series[k + 1]
    return even + odd * u


def box_moments(cnp.ndarray x, cnp.ndarray weights, double bandwidth):
    cdef Matrix values = view(x)
    cdef Py_ssize_t i, row, slot, count = 0, slots = count_slots(values.rows)
    cdef const double* w = <double*>address(weights)
    cdef double centre, value, scale = 1 / bandwidth
    cdef cnp.ndarray centres = new_vector(values.rows), moments = np.empty((slots + BLOCK, TERMS))
    cdef int64_t[::1] box_in_slot = np.full(slots, -1, np.int64)
    cdef double* known = <double*>address(centres)
    cdef double* sums = <double*>address(moments)
    cdef double[BLOCK] offsets, shares
    cdef int64_t[BLOCK] boxes
    cdef int k
    for i from 0 <= i < values.rows by BLOCK:
        if count + BLOCK > len(moments):
            moments = np.concatenate([moments, np.empty_like(moments)])
            sums = <double*>address(moments)
        for k in range(BLOCK):
            row = min(i + k, values.rows - 1)
            value = entry(&values, row, 0)[0]
            centre = centre_of(value, bandwidth / 4, 4 * scale, slots, &slot)
            if box_in_slot[slot] < 0 or known[box_in_slot[slot]] != centre:
                box_in_slot[slot], known[count] = count, centre
                memset(sums + count * TERMS, 0, TERMS * sizeof(double))
                count += 1
            boxes[k], offsets[k] = box_in_slot[slot], (centre - value) * scale
            shares[k] = 0 if i + k > row else 1 if w == NULL else w[row]
        for k from 0 <= k < BLOCK by LANES:
            add_powers(sums, boxes + k, load(shares + k), load(offsets + k))
    return centres[:count], moments[:count] * np.array(INVERSE_FACTORIALS)


cdef inline double offset_from(const Boxes* boxes, Py_ssize_t box, double centre) noexcept nogil:
    return ((centre - boxes.centres[box]) - boxes.remainders[box]) * boxes.scale


cdef void expand(const Boxes* boxes, double centre, double* series) noexcept nogil:
    cdef double[2 * TERMS] slopes  # the normal distribution function and its derivatives
    cdef vec[TERMS] total  # with room for any width of vector
    cdef double value
    cdef Py_ssize_t box, middle, first = 0, last = boxes.count
    cdef double u, tail, whole = boxes.masses_before[boxes.count]
    cdef int j, k
    while first < last:
        middle = (first + last) // 2
        if offset_from(boxes, middle, centre) > REACH_BELOW:
            first = middle + 1
        else:
            last = middle
    for k in range(TERMS // LANES):
        total[k] = splat(0.0)
    value = boxes.masses_before[first]  # roughly, to know when the rest is too small to count
    for box in range(first, boxes.count):
        u = offset_from(boxes, box, centre)
        if u < -<double>REACH_ABOVE:
            break
        tail, slopes[1] = erfc(fabs(u) * M_SQRT1_2) / 2, kernel_at(u) / sqrt(2 * M_PI)
        if u < 0 and tail * whole < 1e-19 * fabs(value):
            break
        if boxes.centres[box] < boxes.low:
            slopes[0] = -tail if u > 0 else tail - 1
        else:
            slopes[0] = 1 - tail if u > 0 else tail
        value += boxes.moments[box * TERMS] * slopes[0]
        for k in range(1, 2 * TERMS - 1):
            slopes[k + 1] = -u * slopes[k] - (k - 1) * slopes[k - 1]
        for j in range(TERMS):
            for k in range(TERMS // LANES):
                total[k] += boxes.moments[box * TERMS + j] * load(slopes + j + k * LANES)
    for k in range(TERMS // LANES):
        store(series + k * LANES, total[k] * load(INVERSE_FACTORIALS + k * LANES))
    series[0] += boxes.masses_before[first]


def cumulative_sums(centres, remainders, moments, masses_before, double low, double bandwidth, cnp.ndarray points):
    cdef Boxes boxes = Boxes(
        len(centres), <double*>address(centres), <double*>address(remainders), <double*>address(moments),
        <double*>address(masses_before), low, 1 / bandwidth,
    )
    cdef Matrix targets = view(points)
    cdef Py_ssize_t i, slot, start, slots = count_slots(targets.rows)
    cdef cnp.ndarray sums = new_vector(targets.rows + LANES)
    cdef double* out = <double*>address(sums)
    cdef double[::1] known = np.full(slots, NAN), series = np.empty(slots * TERMS)
    cdef double centre, value
    cdef double[LANES] lanes
    cdef vec[TERMS] terms
    cdef int j, k
    for start from 0 <= start < targets.rows by BETWEEN_POLLS:
        with nogil:
            for i from start <= i < min(start + BETWEEN_POLLS, targets.rows) by LANES:
                for k in range(LANES):
                    value = entry(&targets, min(i + k, targets.rows - 1), 0)[0]
                    centre = centre_of(value, bandwidth / 4, 4 * boxes.scale, slots, &slot)
                    if known[slot] != centre:
                        known[slot] = centre
                        expand(&boxes, centre, &series[slot * TERMS])
                    lanes[k] = (value - centre) * boxes.scale
                    for j from 0 <= j < TERMS by LANES:
                        terms[j + k] = load(&series[slot * TERMS + j])
                store(out + i, series_at(terms, load(lanes)))
        PyErr_CheckSignals()
    return sums[:targets.rows]
