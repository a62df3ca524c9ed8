# The one door to OpenMP, scratch memory and Ctrl-C.
#
# A task's result never depends on the thread that runs it, and tasks are laid out by the input alone.
# That is what gives the same bits at any thread count.

from cpython.ref cimport PyObject, Py_XDECREF
from cython.parallel cimport parallel, threadid
from libc.math cimport fabs
from libc.stdlib cimport free, malloc
from libc.string cimport memset

cdef extern from "system.h" nogil:
    void prefer_large_pages(char* start, size_t size)

cdef extern from "Python.h" nogil:
    unsigned long PyThread_get_thread_ident()
    int check_signals "PyErr_CheckSignals"()
    PyObject* call_function "PyObject_CallFunction"(PyObject* function, const char* format, ...)


survive_fork()


cdef struct Round:  # the tasks of one `run`
    const Team* team
    Task task
    void* context
    Py_ssize_t count, next
    Py_ssize_t worked  # nanoseconds, by all threads

cdef struct Header:  # just before a block of scratch memory
    void* raw
    void** older  # the block before this one

cdef enum:
    LARGE_PAGE = 1 << 21
    LONG_WORK = 50_000_000  # nanoseconds; so much repays even a thread that has to wait for a CPU
    WORK_PER_THREAD = 60_000  # nanoseconds; less does not repay waking a thread on a busy machine


def has_openmp():
    return HAS_OPENMP


cdef int usable_cpus = 1
cdef double cpus_counted = 0


def max_threads(int limit):
    global usable_cpus, cpus_counted
    cdef double now = seconds_now()
    if fabs(now - cpus_counted) > 1e-3:  # asking is a system call, a tenth of the time of a small job
        usable_cpus, cpus_counted = omp_get_num_procs(), now
    return min(omp_get_max_threads(), usable_cpus, limit)


cdef Team begin(Call* call, int threads) noexcept:
    """Start a call from Python. Pair it with `end`, and raise nothing in between."""
    call[0] = Call(NO_FAULT, PyThread_get_thread_ident(), 0.0, NULL, 0.0)
    return Team(call, threads, NULL)


cdef int end(Team* team) except -1:
    release(team, NULL)
    if team.call.fault == PYTHON_ERROR:
        return -1
    if team.call.fault == NO_MEMORY:
        raise MemoryError("loocore could not allocate its working memory")
    if team.call.fault == NOT_FINITE:
        raise FloatingPointError
    return 0


cdef bint poll(const Team* team) noexcept nogil:
    """Whether to stop. Ten times a second, the calling thread lets Python handle signals and progress."""
    cdef Call* call = team.call
    cdef double now
    cdef PyObject* answer
    if not failed(team) and PyThread_get_thread_ident() == call.caller:
        now = seconds_now()
        if call.last_poll == 0:
            call.last_poll = now
        elif fabs(now - call.last_poll) > 0.1:
            call.last_poll = now
            with gil:
                if check_signals() < 0:
                    call.fault = PYTHON_ERROR
                elif call.progress != NULL:
                    answer = call_function(call.progress, "d", call.fraction)
                    if answer == NULL:
                        call.fault = PYTHON_ERROR
                    Py_XDECREF(answer)
    return failed(team)


# On a busy machine a round ends only when its last thread is given a CPU, which can take far longer than the
# work. So the time that threads save or lose is booked, and after a net loss rounds run on one thread for a while.
# Callers on several threads may race for these two; that costs at most some time.
cdef double credit = 0.002, resting_until = 0


cdef void book_round(double saved) noexcept nogil:
    global credit, resting_until
    credit = min(credit + saved, 0.01)
    if credit < 0:
        credit, resting_until = 0.001, seconds_now() + min(-30 * saved, 0.5)


cdef void take_tasks(Round* round, int thread) noexcept nogil:
    cdef double start = seconds_worked()
    cdef Py_ssize_t index = count_up(&round.next, 1)
    while index < round.count and not poll(round.team):
        round.task(round.context, index, thread)
        index = count_up(&round.next, 1)
    count_up(&round.worked, <Py_ssize_t>(1e9 * (seconds_worked() - start)))


cdef void share_tasks(Round* round, int threads) noexcept nogil:
    cdef double start = seconds_now()
    with parallel(num_threads=threads):
        take_tasks(round, threadid())
    book_round(1e-9 * round.worked - (seconds_now() - start))


cdef void run(const Team* team, Task task, void* context, Py_ssize_t count, double work) noexcept nogil:
    """Run tasks 0 to count - 1, which together take about `work` nanoseconds. After a fault it runs none.

    Keep a task under a tenth of a second, or `poll` inside it. `thread` is below `team.threads`.
    """
    cdef int threads = <int>min(<double>team.threads, <double>count, work / <double>WORK_PER_THREAD)
    cdef Py_ssize_t index
    cdef Round round
    for index in range(count):
        if failed(team) or (work > <double>WORK_PER_THREAD and poll(team)):
            return
        if threads > 1 and not threads_lost and (work > <double>LONG_WORK or seconds_now() > resting_until):
            round.team, round.task, round.context = team, task, context
            round.count, round.next, round.worked = count, index, 0
            share_tasks(&round, threads)
            return
        task(context, index, 0)


cdef void* allocate(Team* team, size_t size) noexcept nogil:
    """Uninitialised scratch memory, until `release` or `end`. Check `failed` before use.

    It starts on a cache line, or if it is big on a large page.
    """
    cdef size_t unit = LARGE_PAGE if size >= 2 * LARGE_PAGE else 64, whole = (size + unit - 1) // unit * unit
    cdef char* raw = <char*>malloc(whole + unit + sizeof(Header)) if size < (<size_t>1) << 62 else NULL
    if raw == NULL:
        fail(team, NO_MEMORY)
        return NULL
    cdef char* block = raw + sizeof(Header) + (-<size_t>(raw + sizeof(Header))) % unit
    if unit == LARGE_PAGE:
        prefer_large_pages(block, whole)
    (<Header*>block - 1)[0] = Header(raw, team.newest)
    team.newest = <void**>block
    return block


cdef double* zeros(Team* team, Py_ssize_t count) noexcept nogil:
    cdef double* block = doubles(team, count)
    if block != NULL:
        memset(block, 0, count * sizeof(double))
    return block


cdef void release(Team* team, void** mark) noexcept nogil:
    """Free all that was allocated since `mark = team.newest`."""
    cdef Header header
    while team.newest != mark:
        header = (<Header*>team.newest - 1)[0]
        team.newest = header.older
        free(header.raw)
