# Truncation, with the check for infinity that it would otherwise hide.

cimport numpy as cnp

from loocore.native.common.arrays cimport address, new_vector
from loocore.native.common.simd cimport ceil_div
from loocore.native.common.team cimport NOT_FINITE, Call, Team, begin, end, fail, run

cnp.import_array()

cdef struct Clipping:
    const Team* team
    const double* values
    double* out
    Py_ssize_t count
    double level


cdef void clip_block(void* context, Py_ssize_t block, int thread) noexcept nogil:
    cdef const Clipping* job = <Clipping*>context
    cdef Py_ssize_t start = block << 18
    if not clip_run(job.values + start, job.out + start, min(job.count - start, 1 << 18), job.level):
        fail(job.team, NOT_FINITE)


def clipped(cnp.ndarray values, double level, int threads):
    cdef cnp.ndarray out = new_vector(len(values))
    cdef Call call
    cdef Team team = begin(&call, threads)
    cdef Clipping job = Clipping(&team, <double*>address(values), <double*>address(out), len(values), level)
    with nogil:
        run(&team, clip_block, &job, ceil_div(job.count, 1 << 18), 0.5 * job.count)
    end(&team)
    return out
