# Random moves of Markov chains over samples, for splitting. Each leaves the standard normal law as it is.
#
# A state is the standard normals behind one sample: a column of `state_rows` for each coordinate, with the
# noise last. Each chain has its own stream, so its path does not depend on which chains move beside it.

import numpy as np

cimport numpy as cnp
from libc.math cimport sqrt
from libc.stdint cimport int32_t
from libc.string cimport memcpy

from loocore.native.common.arrays cimport address
from loocore.native.common.folds cimport bitgen_t
from loocore.native.common.simd cimport LANES, load, store
from loocore.native.common.team cimport Call, Team, allocate, alone, begin, end, failed, release, run
from loocore.native.studies.sampling cimport DRAW_TILE, draw_normals, state_rows, stream_addresses

cnp.import_array()

cdef enum:
    TASKS_PER_THREAD = 4

cdef struct Moves:
    const Team* team
    bitgen_t** streams
    const double* states
    double* proposals
    Py_ssize_t chains, tasks, rows, coordinates
    double share  # of fresh noise in every row, if no rows are redrawn
    Py_ssize_t redrawn


cdef void shake(const Moves* job, bitgen_t* stream, const double* state, double* proposal) noexcept nogil:
    """The preconditioned Crank-Nicolson move."""
    cdef double[DRAW_TILE + LANES] noise
    cdef double share = job.share, kept = sqrt(1 - share * share)
    cdef Py_ssize_t i, start, count, size = job.coordinates * state_rows(job.rows)
    for start from 0 <= start < size by DRAW_TILE:
        count = min(<Py_ssize_t>DRAW_TILE, size - start)
        draw_normals(stream, noise, count)
        for i from 0 <= i < count by LANES:
            store(proposal + start + i, kept * load(state + start + i) + share * load(noise + i))


cdef void redraw(
    const Moves* job, bitgen_t* stream, const double* state, double* proposal, int32_t* order
) noexcept nogil:
    """Fresh values for the first rows of a shuffle."""
    cdef double[DRAW_TILE + LANES] fresh
    cdef Py_ssize_t i, other, column, start, count, rows = job.rows, step = state_rows(rows)
    memcpy(proposal, state, job.coordinates * step * sizeof(double))
    for i in range(rows):
        order[i] = <int32_t>i
    for i in range(job.redrawn):
        other = i + <Py_ssize_t>((stream.next_uint64(stream.state) >> 32) * (rows - i) >> 32)
        order[i], order[other] = order[other], order[i]
    for column in range(job.coordinates):
        for start from 0 <= start < job.redrawn by DRAW_TILE:
            count = min(<Py_ssize_t>DRAW_TILE, job.redrawn - start)
            draw_normals(stream, fresh, count)
            for i in range(count):
                proposal[column * step + order[start + i]] = fresh[i]


cdef void move_some(void* context, Py_ssize_t task, int thread) noexcept nogil:
    cdef const Moves* job = <Moves*>context
    cdef Team solo = alone(job.team)
    cdef int32_t* order = <int32_t*>allocate(&solo, job.rows * sizeof(int32_t))
    cdef Py_ssize_t chain, size = job.coordinates * state_rows(job.rows)
    for chain in range(task * job.chains // job.tasks, (task + 1) * job.chains // job.tasks):
        if failed(&solo):
            break
        if job.redrawn:
            redraw(job, job.streams[chain], job.states + chain * size, job.proposals + chain * size, order)
        else:
            shake(job, job.streams[chain], job.states + chain * size, job.proposals + chain * size)
    release(&solo, NULL)


cdef class Mover:
    """Proposes moves for as many chains as it has generators."""

    cdef list generators  # which own the streams
    cdef cnp.ndarray streams
    cdef Py_ssize_t rows, coordinates
    cdef int threads

    def __init__(self, list generators, Py_ssize_t rows, Py_ssize_t coordinates, int threads):
        self.generators, self.streams = generators, stream_addresses(generators)
        self.rows, self.coordinates, self.threads = rows, coordinates, threads

    def fresh(self):
        return self.shaken(np.zeros((len(self.generators), self.coordinates, state_rows(self.rows))), 1.0)

    def shaken(self, cnp.ndarray states, double share):
        return self.moved(states, share, 0)

    def redrawn(self, cnp.ndarray states, Py_ssize_t count):
        return self.moved(states, 0.0, count)

    cdef moved(self, cnp.ndarray states, double share, Py_ssize_t redrawn):
        cdef cnp.ndarray proposals = np.empty_like(states)
        cdef Py_ssize_t chains = len(self.generators), tasks = min(chains, TASKS_PER_THREAD * self.threads)
        cdef Call call
        cdef Team team = begin(&call, self.threads)
        cdef Moves job = Moves(
            &team, <bitgen_t**>address(self.streams), <double*>address(states), <double*>address(proposals),
            chains, tasks, self.rows, self.coordinates, share, redrawn,
        )
        with nogil:
            run(&team, move_some, &job, tasks, chains * (100.0 + 2.0 * job.rows * job.coordinates))
        end(&team)
        return proposals
