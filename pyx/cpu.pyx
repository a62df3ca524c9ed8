# cython: language_level=3
"""Ask the CPU what it can run. Merely importing kernels that it cannot run is fatal.

`__builtin_cpu_supports` would be shorter, but it needs a runtime library that clang-cl does not link.
"""

cdef extern from *:
    """
    typedef struct { unsigned eax, ebx, ecx, edx; } Registers;

    static Registers cpu_facts(unsigned leaf) {
        Registers r = {0, 0, 0, 0};
    #if defined(__x86_64__)
        __asm__ volatile("cpuid" : "=a"(r.eax), "=b"(r.ebx), "=c"(r.ecx), "=d"(r.edx) : "a"(leaf), "c"(0));
    #endif
        return r;
    }

    static unsigned saved_registers(void) {
        unsigned low = 0;
    #if defined(__x86_64__)
        __asm__ volatile("xgetbv" : "=a"(low) : "c"(0) : "edx");
    #endif
        return low;
    }
    """
    ctypedef struct Registers:
        unsigned eax, ebx, ecx, edx
    Registers cpu_facts(unsigned leaf)  # zeros, on other architectures
    unsigned saved_registers()  # those that the operating system keeps when it switches threads

cdef enum:  # bit numbers
    FMA = 12  # of leaf 1, ecx
    OSXSAVE = 27
    AVX = 28
    AVX2 = 5  # of leaf 7, ebx
    AVX512F = 16
    AVX512DQ = 17
    AVX512BW = 30
    AVX512VL = 31
    XMM = 1  # of the saved registers
    YMM = 2
    MASKS = 5
    ZMM_UPPER_HALVES = 6
    ZMM_16_TO_31 = 7


def has_bits(word, *bits):
    return all(word & (1 << bit) for bit in bits)


def instruction_sets():
    """The fastest first."""
    highest_leaf = cpu_facts(0).eax
    if highest_leaf < 7 or not has_bits(cpu_facts(1).ecx, FMA, OSXSAVE, AVX):
        return ["baseline"]
    features, saved = cpu_facts(7).ebx, saved_registers()
    if not has_bits(features, AVX2) or not has_bits(saved, XMM, YMM):
        return ["baseline"]
    has_avx512 = has_bits(features, AVX512F, AVX512DQ, AVX512BW, AVX512VL)
    if not has_avx512 or not has_bits(saved, MASKS, ZMM_UPPER_HALVES, ZMM_16_TO_31):
        return ["avx2", "baseline"]
    return ["avx512", "avx2", "baseline"]
