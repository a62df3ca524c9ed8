# Vectors of LANES doubles. Cython takes them for scalars, so + - * / work, also with a double on one side.

from libc.stdint cimport int32_t, uint64_t

cdef extern from "simd.h" nogil:
    enum: LANES
    ctypedef double vec
    ctypedef uint64_t bits  # a vector's bit patterns; comparisons give all ones or all zeros a lane

    vec splat(double x)
    vec load(const double* source)
    void store(double* target, vec v)
    vec load_ints(const int32_t* source)
    void store_ints(int32_t* target, vec v)  # truncates
    double lane(vec v, int i)
    bits as_bits(vec v)
    vec from_bits(bits b)
    bits less(vec a, vec b)
    bits at_most(vec a, vec b)
    bits equal(vec a, vec b)
    vec where(bits mask, vec a, vec b)
    int lane_flags(bits mask)  # bit i is lane i
    vec vmin(vec a, vec b)  # b if either is NaN
    vec vmax(vec a, vec b)
    vec vsqrt(vec a)
    vec rounded_product(vec a, vec b)
    vec product_error(vec a, vec b, vec product)
    vec fused(vec a, vec b, vec c)  # a b + c, accurate even if it cancels
    vec reverse(vec v)
    void transpose(vec* rows)
    vec sum_each(vec* rows)
    double sum_lanes(vec v)

cdef extern from *:
    # Literals, which the compiler folds; a module-level `cdef double` would be a variable.
    const double LOG2_E "1.4426950408889634"
    const double LN_2 "0.6931471805599453"
    const double ROUNDER "6755399441055744.0"  # adding 1.5 * 2^52 leaves the nearest integer in the low bits
    const double[8] LANE_NUMBERS "((const double[8]){0, 1, 2, 3, 4, 5, 6, 7})"


cdef inline Py_ssize_t ceil_div(Py_ssize_t count, Py_ssize_t step) noexcept nogil:
    return (count + step - 1) // step


cdef inline Py_ssize_t round_up(Py_ssize_t count, Py_ssize_t step) noexcept nogil:
    return ceil_div(count, step) * step


cdef inline bits first_lanes(Py_ssize_t count) noexcept nogil:
    return less(load(LANE_NUMBERS), splat(count))


cdef inline vec keep(bits mask, vec v) noexcept nogil:
    return from_bits(mask & as_bits(v))


cdef inline vec vabs(vec v) noexcept nogil:
    return from_bits(as_bits(v) & ~as_bits(splat(-0.0)))


cdef inline vec vround(vec v) noexcept nogil:
    """The nearest integer, for |v| < 2^51."""
    return (v + ROUNDER) - ROUNDER


cdef inline vec clamp(vec v, double low, double high) noexcept nogil:
    return vmin(vmax(v, splat(low)), splat(high))


cdef inline vec gather(const double* table, const int32_t* places) noexcept nogil:
    cdef double[LANES] values
    cdef int i
    for i in range(LANES):
        values[i] = table[places[i]]
    return load(values)


cdef inline double max_lanes(vec v) noexcept nogil:
    cdef double best = lane(v, 0)
    cdef int i
    for i in range(1, LANES):
        best = max(best, lane(v, i))
    return best


cdef inline double min_lanes(vec v) noexcept nogil:
    return -max_lanes(-v)


cdef inline void add_multiple(
    double* target, double factor, const double* source, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t i, whole = count // LANES * LANES
    for i from 0 <= i < whole by LANES:
        store(target + i, load(target + i) + factor * load(source + i))
    for i in range(whole, count):
        target[i] += factor * source[i]


cdef inline vec vexp2(vec x) noexcept nogil:
    """2^x to 1e-15, for x < 1023. It is 0 below 2^-1000, which keeps slow subnormals out of sums."""
    cdef vec shifted = x + ROUNDER
    cdef vec r = x - (shifted - ROUNDER)
    cdef vec p = 7.070977866508138e-09 * r + 1.0205905413765595e-07
    p = p * r + 1.3215451633221434e-06
    p = p * r + 1.5252672924850737e-05
    p = p * r + 0.00015403530424776529
    p = p * r + 0.0013333558200794592
    p = p * r + 0.009618129107618665
    p = p * r + 0.05550410866465167
    p = p * r + 0.24022650695910075
    p = p * r + 0.6931471805599462
    p = p * r + 1.0
    return keep(less(splat(-1000.0), x), from_bits(as_bits(p) + (as_bits(shifted) << 52)))


cdef inline vec vexp(vec x) noexcept nogil:
    return vexp2(x * LOG2_E)


cdef inline vec vlog(vec x) noexcept nogil:
    """The natural logarithm of positive normal numbers."""
    cdef bits exponent = (as_bits(x) + (as_bits(splat(1.0)) - as_bits(splat(0.7071067811865476)))) >> 52
    cdef vec m = from_bits(as_bits(x) - (exponent << 52) + as_bits(splat(1.0)))
    cdef vec s = (m - 1.0) / (m + 1.0)
    cdef vec z = s * s
    cdef vec p = 0.16621938471804512 * z + 0.18140185772958126
    p = p * z + 0.22222862463799065
    p = p * z + 0.2857142413663627
    p = p * z + 0.4000000001121182
    p = p * z + 0.6666666666666208
    return (from_bits(exponent | as_bits(splat(ROUNDER))) - (ROUNDER + 1023.0)) * LN_2 + s * (p * z + 2.0)
