# A byte for each row or point, which says that it is still to be served.

from libc.stdint cimport int32_t, uint64_t, uint8_t

from loocore.native.common.simd cimport LANES, ceil_div
from loocore.native.common.team cimport Team, allocate, zeros


cdef inline void flag_lanes(uint8_t* pending, int lanes) noexcept nogil:
    cdef int i
    if lanes:
        for i in range(LANES):
            if lanes >> i & 1:
                pending[i] = 1


cdef inline uint8_t* new_flags(Team* team, Py_ssize_t count) noexcept nogil:
    return <uint8_t*>zeros(team, count // 8 + 1)


cdef inline Py_ssize_t list_flags(const uint8_t* flags, Py_ssize_t count, int32_t* places) noexcept nogil:
    """Count the flags that are set, and list them unless `places` is NULL."""
    cdef const uint64_t* words = <const uint64_t*>flags
    cdef Py_ssize_t word, i, found = 0
    if places == NULL:
        for word in range(ceil_div(count, 8)):
            found += (words[word] * 0x0101010101010101ULL) >> 56
        return found
    for word in range(ceil_div(count, 8)):
        if words[word]:
            for i in range(8 * word, 8 * word + 8):
                places[found] = i
                found += flags[i]
    return found


cdef inline int32_t* flagged_places(
    Team* team, const uint8_t* flags, Py_ssize_t count, Py_ssize_t* found
) noexcept nogil:
    found[0] = list_flags(flags, count, NULL)
    cdef int32_t* places = <int32_t*>allocate(team, 4 * (found[0] + 1))
    if places != NULL and found[0]:
        list_flags(flags, count, places)
    return places
