# What other files may use of variation.pyx, which explains it.

from loocore.native.common.matrix cimport Lanes
from loocore.native.common.simd cimport bits, vec
from loocore.native.gauss.finishers.tally cimport Tally
from loocore.native.gauss.problem cimport Problem

cdef bits put_variation(const Problem* p, const Tally* t, Lanes rows, vec exponent, bint scaled) noexcept nogil
