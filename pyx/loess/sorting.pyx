# Sort a column, at the speed of NumPy's `sort` rather than its `argsort`.
#
# A key holds the leading bits of a value and then its row. Sorted keys leave only close values out of order.

import numpy as np

cimport numpy as cnp
from libc.stdint cimport int32_t, uint64_t
from libc.string cimport memcpy

from loocore.native.common.arrays cimport address, new_vector, view
from loocore.native.common.matrix cimport Matrix
from loocore.native.common.simd cimport ceil_div
from loocore.native.common.team cimport NOT_FINITE, Call, Task, Team, begin, end, fail, prefetch, run

cnp.import_array()

cdef enum:
    CHUNK = 16384
    AHEAD = 32

cdef struct Job:
    const Team* team
    Py_ssize_t count
    Matrix values
    double origin
    uint64_t row_bits
    uint64_t* keys
    int32_t* rows
    double* gathered


cdef void make_keys(void* context, Py_ssize_t chunk, int thread) noexcept nogil:
    cdef Job job = (<Job*>context)[0]
    cdef Py_ssize_t i
    cdef double value
    cdef uint64_t key
    for i in range(chunk * CHUNK, min(job.count, (chunk + 1) * CHUNK)):
        value = job.values.data[i * job.values.row_step] - job.origin
        memcpy(&key, &value, 8)
        key = ~key if key >> 63 else key | (1ULL << 63)
        job.keys[i] = key & ~job.row_bits | i


cdef void gather_rows(void* context, Py_ssize_t chunk, int thread) noexcept nogil:
    cdef Job job = (<Job*>context)[0]
    cdef Py_ssize_t i, stop = min(job.count, (chunk + 1) * CHUNK)
    cdef double check = 0
    if job.keys != NULL:
        for i in range(chunk * CHUNK, stop):
            job.rows[i] = job.keys[i] & job.row_bits
    for i in range(chunk * CHUNK, stop):
        prefetch(job.values.data + job.rows[min(i + AHEAD, stop - 1)] * job.values.row_step)
        job.gathered[i] = job.values.data[job.rows[i] * job.values.row_step] - job.origin
        check += job.gathered[i] - job.gathered[i]
    if check != 0:
        fail(job.team, NOT_FINITE)


cdef run_chunks(Task task, Job* job, int threads):
    cdef Call call
    cdef Team team = begin(&call, threads)
    job.team = &team
    with nogil:
        run(&team, task, job, ceil_div(job.count, CHUNK), 2.0 * job.count)
    end(&team)


cdef bint finish_sort(double* x, int32_t* rows, Py_ssize_t count, Py_ssize_t* ties) noexcept nogil:
    """By insertion, unless that would take long."""
    cdef Py_ssize_t i, j, moves = 0, equal = 0
    for i in range(1, count):
        j = i
        while j > 0 and x[j - 1] > x[j]:
            x[j - 1], x[j], rows[j - 1], rows[j] = x[j], x[j - 1], rows[j], rows[j - 1]
            j, moves = j - 1, moves + 1
        equal += j > 0 and x[j - 1] == x[j]
        if moves > 4 * count:
            return False
    ties[0] = equal
    return True


def sort_column(values, int threads):
    cdef Py_ssize_t count = len(values), ties = 0
    keys, rows = new_vector(count, cnp.NPY_UINT64), new_vector(count, cnp.NPY_INT32)
    cdef Job job = Job(
        NULL, count, view(values), 0, (1ULL << (count - 1).bit_length()) - 1, <uint64_t*>address(keys),
        <int32_t*>address(rows), NULL,
    )
    job.origin = sorted(values[::count // 3 + 1])[0] if count else 0
    run_chunks(make_keys, &job, threads)
    keys.sort()
    x = keys.view(float)  # a chunk reads its keys before it writes its values
    job.origin, job.gathered = 0, <double*>address(x)
    run_chunks(gather_rows, &job, threads)
    cdef bint is_sorted
    with nogil:
        is_sorted = finish_sort(job.gathered, job.rows, count, &ties)
    if is_sorted:
        return x, rows, ties > 0
    order = np.argsort(x, kind="stable")
    x = x[order]
    return x, rows[order], bool((np.diff(x) == 0).any())


def gather(values, rows, double origin, int threads):
    gathered = new_vector(len(rows))
    cdef Job job = Job(NULL, len(rows), view(values), origin, 0, NULL, <int32_t*>address(rows), <double*>address(gathered))
    run_chunks(gather_rows, &job, threads)
    return gathered


def find_runs(values):
    cdef const double* x = <double*>address(values)
    cdef Py_ssize_t rows = len(values)
    runs, starts = np.empty(rows, np.int32), np.empty(rows + 1, np.int32)
    cdef int32_t* run_of = <int32_t*>address(runs)
    cdef int32_t* start_of = <int32_t*>address(starts)
    cdef Py_ssize_t i, count = 0
    with nogil:
        for i in range(rows):
            start_of[count] = i
            count += i == 0 or x[i] != x[i - 1]
            run_of[i] = count - 1
        start_of[count] = rows
    return runs, starts[:count + 1]
