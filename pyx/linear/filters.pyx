# The losses of many responses at many penalties, without ever storing the fitted values.
#
# Within a band of eigenvalues, a few planes span the filters of all penalties. So a strip of rows and a response
# first give a fitted value for each plane of each band, and then each penalty mixes those in its own way.

import numpy as np

cimport numpy as cnp

from loocore.native.common.arrays cimport address, view
from loocore.native.common.matrix cimport Matrix, entry
from loocore.native.common.scores cimport SQUARE, Score
from loocore.native.common.simd cimport LANES, ceil_div, keep, less, load, splat, store, sum_lanes, vabs, vec
from loocore.native.common.team cimport Call, Team, alone, begin, doubles, end, failed, poll, release, run

cnp.import_array()

cdef extern from *:
    enum: STRIP "(2 * LANES)"  # rows
    enum: MAX_PLANES "(LANES == 8 ? 13 : 6)"  # at a time: two vectors for each fill the registers

cdef enum:
    MAX_CHUNKS = 16

cdef struct FilterJob:
    const Team* team
    Matrix y, vectors, coordinates, planes, mixes, gains, weights
    const Py_ssize_t* bands  # each band's first eigenvalue and number of planes, and then where the last ends
    Py_ssize_t band_count
    const double* ones
    bint square
    Py_ssize_t chunk
    Matrix totals  # for each chunk and response, a row

cdef struct Strip:  # columns of STRIP numbers
    double* vectors
    double* gains
    double* weights
    double* y
    double* by_plane
    double* fitted


cdef void copy_strip(const Matrix* source, Py_ssize_t start, Py_ssize_t count, double* target) noexcept nogil:
    cdef Py_ssize_t i, j
    for j in range(source.columns):
        for i in range(STRIP):
            target[j * STRIP + i] = entry(source, start + i, j)[0] if i < count else 0.0


cdef inline int fit_planes(
    const double* vectors, const double* coordinates, const Matrix* planes, Py_ssize_t first, int count, double* out
) noexcept nogil:
    """Returns `count`, which must be a constant."""
    cdef vec[26] sums
    cdef vec upper, lower
    cdef const double* filters = planes.data + first
    cdef Py_ssize_t j, step = planes.row_step
    cdef int k
    for k in range(count):
        sums[2 * k] = sums[2 * k + 1] = splat(0.0)
    for j in range(planes.rows):
        upper = coordinates[j] * load(vectors + j * STRIP)
        lower = coordinates[j] * load(vectors + j * STRIP + LANES)
        for k in range(count):
            sums[2 * k] += filters[j * step + k] * upper
            sums[2 * k + 1] += filters[j * step + k] * lower
    for k in range(count):
        store(out + (first + k) * STRIP, sums[2 * k])
        store(out + (first + k) * STRIP + LANES, sums[2 * k + 1])
    return count


cdef void fit_strip(const double* vectors, const double* coordinates, const Matrix* planes, double* out) noexcept nogil:
    """In groups of about equal size. Each size needs a copy of the loop, to keep its sums in registers."""
    cdef Py_ssize_t left, size, first = 0
    while first < planes.columns:
        left = planes.columns - first
        size = ceil_div(left, ceil_div(left, MAX_PLANES))
        if size >= 13:
            first += fit_planes(vectors, coordinates, planes, first, 13, out)
        elif size >= 12:
            first += fit_planes(vectors, coordinates, planes, first, 12, out)
        elif size >= 11:
            first += fit_planes(vectors, coordinates, planes, first, 11, out)
        elif size >= 10:
            first += fit_planes(vectors, coordinates, planes, first, 10, out)
        elif size >= 9:
            first += fit_planes(vectors, coordinates, planes, first, 9, out)
        elif size >= 8:
            first += fit_planes(vectors, coordinates, planes, first, 8, out)
        elif size >= 7:
            first += fit_planes(vectors, coordinates, planes, first, 7, out)
        elif size >= 6:
            first += fit_planes(vectors, coordinates, planes, first, 6, out)
        elif size >= 5:
            first += fit_planes(vectors, coordinates, planes, first, 5, out)
        elif size >= 4:
            first += fit_planes(vectors, coordinates, planes, first, 4, out)
        elif size >= 3:
            first += fit_planes(vectors, coordinates, planes, first, 3, out)
        else:
            first += fit_planes(vectors, coordinates, planes, first, 1, out)


cdef void fit_response(const FilterJob* job, const Strip* strip, const double* coordinates) noexcept nogil:
    cdef Matrix planes = job.planes
    cdef Py_ssize_t band, first, done = 0
    for band in range(job.band_count):
        first = job.bands[2 * band]
        planes.data = entry(&job.planes, first, 0)
        planes.rows, planes.columns = job.bands[2 * band + 2] - first, job.bands[2 * band + 1]
        fit_strip(strip.vectors + first * STRIP, coordinates + first, &planes, strip.by_plane + done * STRIP)
        done += planes.columns
    fit_strip(strip.by_plane, job.ones, &job.mixes, strip.fitted)


cdef inline void add_losses(const FilterJob* job, const Strip* strip, double* totals) noexcept nogil:
    cdef Py_ssize_t k, i
    cdef vec w, e, total
    for k in range(job.mixes.columns):
        total = splat(0.0)
        for i from 0 <= i < STRIP by LANES:
            w, e = load(strip.weights + i), load(strip.y + i) - load(strip.fitted + k * STRIP + i)
            e = keep(less(splat(0.0), w), e * load(strip.gains + k * STRIP + i))
            total += w * (e * e if job.square else vabs(e))
        totals[k] += sum_lanes(total)


cdef void filter_chunk(void* context, Py_ssize_t index, int thread) noexcept nogil:
    cdef FilterJob* job = <FilterJob*>context
    cdef Team solo = alone(job.team)
    cdef Py_ssize_t start, count, response, stop = min(job.y.rows, (index + 1) * job.chunk)
    cdef Strip strip = Strip(
        doubles(&solo, STRIP * job.vectors.columns), doubles(&solo, STRIP * job.gains.columns), doubles(&solo, STRIP),
        doubles(&solo, STRIP), doubles(&solo, STRIP * job.mixes.rows), doubles(&solo, STRIP * job.mixes.columns),
    )
    cdef Matrix y = job.y
    y.columns = 1
    for start from index * job.chunk <= start < stop by STRIP:
        if failed(&solo) or poll(&solo):
            break
        count = min(<Py_ssize_t>STRIP, stop - start)
        copy_strip(&job.vectors, start, count, strip.vectors)
        copy_strip(&job.gains, start, count, strip.gains)
        copy_strip(&job.weights, start, count, strip.weights)
        for response in range(job.y.columns):
            y.data = entry(&job.y, 0, response)
            copy_strip(&y, start, count, strip.y)
            fit_response(job, &strip, entry(&job.coordinates, 0, response))
            add_losses(job, &strip, entry(&job.totals, index * job.y.columns + response, 0))
    release(&solo, NULL)


def filtered_losses(y, vectors, coordinates, filters, gains, weights, Score score, int threads):
    bands, planes, mixes = filters
    coordinates, ones = np.asfortranarray(coordinates), np.ones(len(mixes))
    cdef Py_ssize_t rows = len(y), chunk = STRIP * max(1, ceil_div(rows, STRIP * MAX_CHUNKS))
    cdef Py_ssize_t chunks = ceil_div(rows, chunk), responses = y.shape[1], penalties = mixes.shape[1]
    totals = np.zeros((chunks * responses, penalties))
    cdef FilterJob job = FilterJob(
        NULL, view(y), view(vectors), view(coordinates), view(planes), view(mixes), view(gains), view(weights),
        <Py_ssize_t*>address(bands), len(bands) // 2, <double*>address(ones), score == SQUARE, chunk, view(totals),
    )
    cdef double work = 0.02 * rows * responses * (job.planes.rows + penalties + 50) * job.planes.columns
    cdef Call call
    cdef Team team = begin(&call, threads)
    job.team = &team
    with nogil:
        run(&team, filter_chunk, &job, chunks, work)
    end(&team)
    return totals.reshape(chunks, responses, penalties).sum(axis=0).T
