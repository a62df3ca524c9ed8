# What other files may use of blocks.pyx, which explains it.

from libc.stdint cimport int32_t

from loocore.native.common.team cimport Team
from loocore.native.gauss.job cimport Job
from loocore.native.gauss.problem cimport Problem

cdef struct Members:  # a range of a list of places in a cloud
    int32_t start, count

cdef struct Block:
    double[3] key
    Members sources, targets
    int32_t grid  # where its sources are spread, or -1
    bint gridded  # whether its targets are served by the lattice

cdef struct Blocks:
    const Problem* p
    Block* items
    Py_ssize_t count, mask
    int32_t* slots  # an open hash table of one more than each block's number
    int32_t* source_places
    int32_t* target_places

cdef void find_blocks(Team* team, Blocks* blocks, const Job* job) noexcept nogil
cdef int find_neighbours(Blocks* blocks, const Block* block, Block** found) noexcept nogil
cdef double choose_blocks(Blocks* blocks, Py_ssize_t fields, double caution, Py_ssize_t* grids) noexcept nogil
