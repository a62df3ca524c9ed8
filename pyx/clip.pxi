# Truncation, with the check for infinity that it would otherwise hide.

cdef struct Clipping:
    const Team* team
    const double* values
    double* out
    Py_ssize_t count
    double level


cdef inline bint clip_run(const double* values, double* out, Py_ssize_t count, double level) noexcept nogil:
    """Returns whether all were finite."""
    cdef Py_ssize_t i
    cdef int64_t wild = 0
    for i in range(count):
        wild |= values[i] - values[i] != 0
        out[i] = min(max(values[i], -level), level)
    return not wild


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
