# What other files may use of team.pyx, which explains it.

from cpython.ref cimport PyObject

cdef extern from "system.h" nogil:
    bint HAS_OPENMP, threads_lost
    int omp_get_max_threads()
    int omp_get_num_procs()
    int survive_fork()
    double seconds_now()
    double seconds_worked()  # by this thread
    Py_ssize_t count_up(Py_ssize_t* counter, Py_ssize_t amount)  # atomic; returns the old value
    int count_bits(unsigned int word)
    void prefetch(const void* address)

cdef enum Fault:
    NO_FAULT
    PYTHON_ERROR  # already set on the calling thread, as by Ctrl-C
    NO_MEMORY
    NOT_FINITE

cdef struct Call:  # shared by all threads of one call from Python
    Fault fault
    unsigned long caller
    double last_poll
    PyObject* progress  # called with `fraction` at each poll, unless NULL
    double fraction

cdef struct Team:
    Call* call
    int threads
    void** newest  # the last scratch block

ctypedef void (*Task)(void* context, Py_ssize_t index, int thread) noexcept nogil

cdef Team begin(Call* call, int threads) noexcept
cdef int end(Team* team) except -1
cdef bint poll(const Team* team) noexcept nogil
cdef void run(const Team* team, Task task, void* context, Py_ssize_t count, double work) noexcept nogil
cdef void* allocate(Team* team, size_t size) noexcept nogil
cdef double* zeros(Team* team, Py_ssize_t count) noexcept nogil
cdef void release(Team* team, void** mark) noexcept nogil


cdef inline Team alone(const Team* team) noexcept nogil:
    """A team of one, for a task that runs whole kernels. The task releases what it allocates."""
    cdef Team solo
    solo.call, solo.threads, solo.newest = team.call, 1, NULL
    return solo


cdef inline bint failed(const Team* team) noexcept nogil:
    return team.call.fault != NO_FAULT


cdef inline void fail(const Team* team, Fault fault) noexcept nogil:
    if not failed(team):
        team.call.fault = fault


cdef inline double* doubles(Team* team, Py_ssize_t count) noexcept nogil:
    return <double*>allocate(team, count * sizeof(double))
