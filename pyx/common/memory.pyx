# Blocks that start on a cache line, or if they are big on a large page: for scratch, and for results.

cimport numpy as cnp
from cpython.pycapsule cimport PyCapsule_New
from libc.stdint cimport uint8_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy, memset

cnp.import_array()

cdef extern from "system.h" nogil:
    void prefer_large_pages(char* start, size_t size)

cdef extern from "numpy/arrayobject.h":
    ctypedef struct PyDataMemAllocator:
        void* ctx
        void* (*malloc)(void* ctx, size_t size) noexcept nogil
        void* (*calloc)(void* ctx, size_t count, size_t size) noexcept nogil
        void* (*realloc)(void* ctx, void* block, size_t size) noexcept nogil
        void (*free)(void* ctx, void* block, size_t size) noexcept nogil
    ctypedef struct PyDataMem_Handler:
        char name[127]
        uint8_t version
        PyDataMemAllocator allocator
    object PyDataMem_SetHandler(object handler)

cdef enum:
    LARGE_PAGE = 1 << 21


cdef void* new_block(void* context, size_t size) noexcept nogil:
    cdef size_t unit = LARGE_PAGE if size >= 2 * LARGE_PAGE else 64, whole = (size + unit - 1) // unit * unit
    cdef char* raw = <char*>malloc(whole + unit + sizeof(Header)) if size < (<size_t>1) << 62 else NULL
    if raw == NULL:
        return NULL
    cdef char* block = raw + sizeof(Header) + (-<size_t>(raw + sizeof(Header))) % unit
    if unit == LARGE_PAGE:
        prefer_large_pages(block, whole)
    header_of(block)[0] = Header(raw, size, NULL)
    return block


cdef void free_block(void* context, void* block, size_t size) noexcept nogil:
    if block != NULL:
        free(header_of(block).raw)


cdef void* zeroed_block(void* context, size_t count, size_t size) noexcept nogil:
    cdef void* block = new_block(context, count * size)
    return block if block == NULL else memset(block, 0, count * size)


cdef void* resized_block(void* context, void* old, size_t size) noexcept nogil:
    cdef void* block = new_block(context, size)
    if block != NULL and old != NULL:
        memcpy(block, old, min(size, header_of(old).size))
        free_block(context, old, 0)
    return block


cdef PyDataMem_Handler block_handler
memcpy(block_handler.name, b"loocore", 8)
block_handler.version = 1
block_handler.allocator = PyDataMemAllocator(NULL, new_block, zeroed_block, resized_block, free_block)

cdef object block_policy = PyCapsule_New(&block_handler, "mem_handler", NULL)


cdef cnp.ndarray new_array(int dimensions, cnp.npy_intp* shape, int dtype):
    """An uninitialised array whose columns are contiguous. It owns its memory, as any other does."""
    if shape[0] < 4096:
        return cnp.PyArray_EMPTY(dimensions, shape, dtype, 1)
    usual = PyDataMem_SetHandler(block_policy)
    try:
        return cnp.PyArray_EMPTY(dimensions, shape, dtype, 1)
    finally:
        PyDataMem_SetHandler(usual)
