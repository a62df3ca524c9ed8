# Products with thin matrices, and elimination in small ones. BLAS would be little faster, and its idle threads
# would then spin against ours.

import numpy as np

cimport numpy as cnp
from libc.stdint cimport uint8_t

from loocore.native.common.arrays cimport address, view
from loocore.native.common.matrix cimport Matrix, entry
from loocore.native.common.simd cimport (
    LANES, add_multiple, ceil_div, first_lanes, keep, load, round_up, splat, store, vec,
)
from loocore.native.common.team cimport Call, Task, Team, begin, end, run
from loocore.native.linear.levels cimport Sparse, as_sparse, load_row

cnp.import_array()

cdef enum:
    CHUNK = 2048  # rows
    GROUP = 4  # rows or columns that share a load

cdef struct ThinJob:
    Matrix left, right, result  # the result's rows are padded to whole vectors
    Sparse sparse  # in place of `left`
    Py_ssize_t chunk  # of its rows


cdef void times_chunk(void* context, Py_ssize_t index, int thread) noexcept nogil:
    cdef ThinJob job = (<ThinJob*>context)[0]
    cdef Py_ssize_t i, j, k, last = min(job.left.rows, (index + 1) * CHUNK) - 1
    cdef vec[GROUP] sums
    cdef vec right
    cdef int a
    for i from index * CHUNK <= i <= last by GROUP:
        for j from 0 <= j < job.right.columns by LANES:
            for a in range(GROUP):
                sums[a] = splat(0.0)
            for k in range(job.right.rows):
                right = load(entry(&job.right, k, j))
                for a in range(GROUP):
                    sums[a] += entry(&job.left, min(i + a, last), k)[0] * right
            for a in range(GROUP):
                store(entry(&job.result, min(i + a, last), j), sums[a])


cdef void cross_chunk(void* context, Py_ssize_t index, int thread) noexcept nogil:
    cdef ThinJob job = (<ThinJob*>context)[0]
    cdef Py_ssize_t i, j, k, last = job.left.columns - 1
    cdef vec[GROUP] sums
    cdef vec right
    cdef int a
    for k from 0 <= k <= last by GROUP:
        for j from 0 <= j < job.right.columns by LANES:
            for a in range(GROUP):
                sums[a] = splat(0.0)
            for i in range(index * CHUNK, min(job.left.rows, (index + 1) * CHUNK)):
                right = load_row(&job.right, i, j)
                for a in range(GROUP):
                    sums[a] += entry(&job.left, i, min(k + a, last))[0] * right
            for a in range(GROUP):
                store(entry(&job.result, index * job.left.columns + min(k + a, last), j), sums[a])


cdef run_dense(Task task, left, right, result, int threads):
    cdef ThinJob job = ThinJob(view(left), view(right), view(result), as_sparse(None), CHUNK)
    cdef Call call
    cdef Team team = begin(&call, threads)
    with nogil:
        run(&team, task, &job, ceil_div(job.left.rows, CHUNK), 0.05 * job.left.rows * job.left.columns * job.result.columns)
    end(&team)


def thin_times(left, right, int threads):
    padded = np.zeros((len(right), round_up(right.shape[1], LANES)))
    padded[:, :right.shape[1]] = right
    result = np.empty((len(left), padded.shape[1]))
    run_dense(times_chunk, left, padded, result, threads)
    return result[:, :right.shape[1]]


def thin_cross(left, right, int threads):
    if right.strides[1] != 8:
        right = np.ascontiguousarray(right)
    parts = np.empty((ceil_div(len(left), CHUNK), left.shape[1], round_up(right.shape[1], LANES)))
    if parts.size:
        run_dense(cross_chunk, left, right, parts.reshape(-1, parts.shape[2]), threads)
    return parts[:, :, :right.shape[1]].sum(axis=0)


cdef void sparse_times_chunk(void* context, Py_ssize_t index, int thread) noexcept nogil:
    cdef ThinJob job = (<ThinJob*>context)[0]
    cdef Py_ssize_t i, j, place
    cdef vec even, odd
    for i in range(index * job.chunk, min(job.sparse.rows, (index + 1) * job.chunk)):
        for j from 0 <= j < job.right.columns by LANES:
            even = odd = splat(0.0)
            for place in range(job.sparse.starts[i], job.sparse.starts[i + 1]):
                even, odd = odd, even + job.sparse.values[place] * load_row(&job.right, job.sparse.columns[place], j)
            store(entry(&job.result, i, j), even + odd)


cdef void sparse_cross_chunk(void* context, Py_ssize_t index, int thread) noexcept nogil:
    cdef ThinJob job = (<ThinJob*>context)[0]
    cdef Py_ssize_t i, j, place
    cdef double* sums
    cdef vec right
    for i in range(index * job.chunk, min(job.sparse.rows, (index + 1) * job.chunk)):
        for j from 0 <= j < job.right.columns by LANES:
            right = keep(first_lanes(job.right.columns - j), load_row(&job.right, i, j))
            for place in range(job.sparse.starts[i], job.sparse.starts[i + 1]):
                sums = job.result.data + (index * job.sparse.width + job.sparse.columns[place]) * job.result.row_step + j
                store(sums, load(sums) + job.sparse.values[place] * right)


cdef run_sparse(Task task, left, right, result, Py_ssize_t chunks, int threads):
    if right.strides[1] != 8:
        right = np.ascontiguousarray(right)
    cdef ThinJob job = ThinJob(view(None), view(right), view(result), as_sparse(left), ceil_div(left.shape[0], chunks))
    cdef double work = 0.1 * left.nnz * job.result.columns
    cdef Call call
    cdef Team team = begin(&call, threads)
    with nogil:
        run(&team, task, &job, chunks, work)
    end(&team)


def sparse_times(left, right, int threads):
    result = np.empty((left.shape[0], round_up(right.shape[1], LANES)))
    run_sparse(sparse_times_chunk, left, right, result, 16, threads)
    return result[:, :right.shape[1]]


def sparse_cross(left, right, int threads):
    cdef Py_ssize_t chunks = 4 if left.nnz > 64 * left.shape[1] else 1, width = round_up(right.shape[1], LANES)
    parts = np.zeros((chunks * left.shape[1], width))
    run_sparse(sparse_cross_chunk, left, right, parts, chunks, threads)
    return parts.reshape(chunks, left.shape[1], width)[:, :, :right.shape[1]].sum(axis=0)


def sweep(square, double least_pivot):
    cdef Matrix m = view(square)
    is_swept_array = np.zeros(m.rows, np.uint8)
    cdef uint8_t* is_swept = <uint8_t*>address(is_swept_array)
    cdef Py_ssize_t i, best, size = m.rows
    cdef double* row
    cdef double pivot, factor
    with nogil:
        while True:
            best, pivot = -1, least_pivot
            for i in range(size):
                if not is_swept[i] and entry(&m, i, i)[0] > pivot:
                    best, pivot = i, entry(&m, i, i)[0]
            if best < 0:
                break
            row, is_swept[best] = entry(&m, best, 0), True
            row[best] = 1
            for i in range(size):
                row[i] /= pivot
            for i in range(size):
                factor = entry(&m, i, best)[0]
                if i != best and factor != 0:
                    entry(&m, i, best)[0] = 0
                    add_multiple(entry(&m, i, 0), -factor, row, size)
    return is_swept_array.view(bool)
