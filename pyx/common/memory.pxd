# What other files may use of memory.pyx, which explains it.

cimport numpy as cnp

cdef struct Header:  # just before a block
    void* raw
    size_t size
    void** older  # the scratch block before this one

cdef void* new_block(void* context, size_t size) noexcept nogil
cdef void free_block(void* context, void* block, size_t size) noexcept nogil
cdef cnp.ndarray new_array(int dimensions, cnp.npy_intp* shape, int dtype)


cdef inline Header* header_of(void* block) noexcept nogil:
    return <Header*>block - 1
