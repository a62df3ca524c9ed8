# What other files may use of cloud.pyx, which explains it.

from libc.stdint cimport int32_t, uint8_t

from loocore.native.common.matrix cimport Matrix, by_columns
from loocore.native.common.team cimport Team
from loocore.native.gauss.problem cimport Problem

cdef extern from *:
    const double FINEST_ORDER "0.25"  # bandwidths; a bucket narrower than this is left unsorted

cdef struct Cloud:
    Py_ssize_t count, stride
    double* coordinates  # [axis][point]
    int32_t* rows
    int32_t* owners  # for sources; see exclusion.pxd
    double* values  # [channel][point], for sources

cdef Cloud make_cloud(
    Team* team, const Problem* p, const int32_t* rows, Py_ssize_t count, bint sources, bint ordered
) noexcept nogil
cdef Cloud flagged_points(Team* team, const Problem* p, Cloud cloud, const uint8_t* flags) noexcept nogil
cdef Cloud in_fold_order(Team* team, const Problem* p, Cloud cloud) noexcept nogil


cdef inline Matrix coordinates_of(const Cloud* cloud, Py_ssize_t d) noexcept nogil:
    return by_columns(cloud.coordinates, cloud.count, d, cloud.stride)
