/* What differs between platforms: OpenMP, fork, the clock and large pages. */
#pragma once
#include <stdlib.h>
#include <time.h>
#if defined(__linux__)
#include <sys/mman.h>
#endif

#if defined(_OPENMP)
#include <omp.h>
#define HAS_OPENMP 1
#else
#define HAS_OPENMP 0
#define omp_get_max_threads() 1
#define omp_get_num_procs() 1
#endif

static int threads_lost;

#if !defined(_OPENMP) || defined(_WIN32)
#define survive_fork() 0
#else
#include <pthread.h>
/* Only LLVM's runtime has this. The compiler does not tell which is loaded: libgomp can be a link to LLVM's. */
extern int kmp_get_blocktime(void) __attribute__((weak));

/* LLVM's runtime hangs in a forked child if KMP_INIT_AT_FORK is off, as scikit-learn sets it. */
static void lose_threads(void) { threads_lost = 1; }

/* GCC's runtime hangs in a forked child unless its threads are dismissed first. */
static void dismiss_threads(void) { omp_pause_resource_all(omp_pause_soft); }

static int survive_fork(void) {
    return kmp_get_blocktime ? pthread_atfork(NULL, NULL, lose_threads) : pthread_atfork(dismiss_threads, NULL, NULL);
}
#endif

#if defined(_WIN32)
/* Windows counts a thread's own time only in ticks of 16 ms, so the wall clock stands in for it. */
static double seconds_now(void) {
    struct timespec now;
    timespec_get(&now, TIME_UTC);
    return now.tv_sec + 1e-9 * now.tv_nsec;
}
#define seconds_worked seconds_now
#else
static double read_clock(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec + 1e-9 * now.tv_nsec;
}
#define seconds_now() read_clock(CLOCK_MONOTONIC)
#define seconds_worked() read_clock(CLOCK_THREAD_CPUTIME_ID)
#endif

/* Faulting in small pages costs more than a pass over the data. */
static void prefer_large_pages(char *start, size_t size) {
#if defined(MADV_HUGEPAGE)
    madvise(start, size, MADV_HUGEPAGE);
#endif
}

#define count_up(counter, amount) __atomic_fetch_add(counter, amount, __ATOMIC_RELAXED)
#define count_bits __builtin_popcount
#define prefetch(address) __builtin_prefetch(address)
