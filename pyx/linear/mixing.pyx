# The losses at many penalties, from a few planes of fitted values that each penalty mixes in its own way.

cimport numpy as cnp
from libc.string cimport memcpy

from loocore.native.common.arrays cimport view
from loocore.native.common.matrix cimport Matrix, column_run, entry
from loocore.native.common.scores cimport Score, score_of
from loocore.native.common.simd cimport LANES, keep, less, load, round_up, splat, sum_lanes, vec
from loocore.native.common.team cimport Call, Team, alone, begin, end, failed, release, run, zeros
from loocore.native.linear.design cimport PITCH, TILE_ROWS, Ahead, tile_columns
from loocore.native.linear.products cimport combine

cnp.import_array()

cdef struct MixJob:
    const Team* team
    Matrix y, planes, mixes, gains, weights
    Score score
    Matrix totals


cdef void mix_response(void* context, Py_ssize_t response, int thread) noexcept nogil:
    cdef MixJob* job = <MixJob*>context
    cdef Team solo = alone(job.team)
    cdef Py_ssize_t start, count, i, j, penalties = job.mixes.rows, rank = job.mixes.columns
    cdef double* planes = zeros(&solo, rank * PITCH)
    cdef double* fitted = tile_columns(&solo, penalties)
    cdef double[3][TILE_ROWS] buffers
    cdef const double* y
    cdef const double* weights
    cdef const double* gains
    cdef Ahead ahead = Ahead(NULL, 0, 0)
    cdef vec w, e, total
    for start from 0 <= start < job.y.rows by TILE_ROWS:
        if failed(&solo):
            break
        count = min(<Py_ssize_t>TILE_ROWS, job.y.rows - start)
        for j in range(rank):
            memcpy(planes + j * PITCH, entry(&job.planes, start, response * rank + j), count * sizeof(double))
        combine(job.mixes, False, planes, round_up(count, LANES), fitted, &ahead)
        y = column_run(&job.y, response, start, count, buffers[0], 0.0)
        weights = column_run(&job.weights, 0, start, count, buffers[1], 0.0)
        for j in range(penalties):
            gains, total = column_run(&job.gains, j, start, count, buffers[2], 0.0), splat(0.0)
            for i from 0 <= i < count by LANES:
                w, e = load(weights + i), (load(y + i) - load(fitted + j * PITCH + i)) * load(gains + i)
                total += keep(less(splat(0.0), w), w * score_of(e, job.score))
            entry(&job.totals, j, response)[0] += sum_lanes(total)
    release(&solo, NULL)


def add_mixed_losses(y, planes, mixes, gains, weights, Score score, totals, int threads):
    cdef MixJob job = MixJob(NULL, view(y), view(planes), view(mixes), view(gains), view(weights), score, view(totals))
    cdef Call call
    cdef Team team = begin(&call, threads)
    job.team = &team
    with nogil:
        run(&team, mix_response, &job, job.y.columns, 0.03 * job.planes.rows * job.planes.columns * job.mixes.rows)
    end(&team)
