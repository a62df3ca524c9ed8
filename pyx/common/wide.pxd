# Numbers with twice the digits of a double, each the sum of two (Dekker's arithmetic).

from loocore.native.common.simd cimport bits, keep, product_error, rounded_product, splat, vec

cdef struct Wide:
    vec high, low


cdef inline Wide wide(vec high, vec low) noexcept nogil:
    cdef Wide result
    result.high, result.low = high, low
    return result


cdef inline Wide widen(vec value) noexcept nogil:
    return wide(value, splat(0.0))


cdef inline Wide exact_sum(vec a, vec b) noexcept nogil:
    cdef vec total = a + b, part = total - a
    return wide(total, (a - (total - part)) + (b - part))


cdef inline Wide wide_sum(Wide a, Wide b) noexcept nogil:
    cdef Wide total = exact_sum(a.high, b.high)
    return exact_sum(total.high, total.low + (a.low + b.low))


cdef inline Wide wide_product(Wide a, Wide b) noexcept nogil:
    cdef vec high = rounded_product(a.high, b.high)
    return wide(high, product_error(a.high, b.high, high) + (a.high * b.low + a.low * b.high))


cdef inline Wide wide_scaled(Wide a, double power_of_two) noexcept nogil:
    return wide(a.high * power_of_two, a.low * power_of_two)


cdef inline Wide wide_reciprocal(Wide a) noexcept nogil:
    cdef vec guess = splat(1.0) / a.high
    cdef Wide one = wide_product(a, widen(guess))
    return wide(guess, guess * ((1.0 - one.high) - one.low))


cdef inline Wide wide_keep(bits mask, Wide a) noexcept nogil:
    return wide(keep(mask, a.high), keep(mask, a.low))
