/* The widest vector of doubles that the instruction set has, which Cython cannot declare. */
#pragma once
#include <stdint.h>
#include <string.h>
#if defined(__x86_64__)
#include <immintrin.h>
#endif

#if defined(__AVX512F__)
#define LANES 8
#define NATIVE(op) _mm512_##op##_pd
#elif defined(__AVX2__)
#define LANES 4
#define NATIVE(op) _mm256_##op##_pd
#else
#define LANES 2
#if defined(__x86_64__)
#define NATIVE(op) _mm_##op##_pd
#endif
#endif

typedef double vec __attribute__((vector_size(8 * LANES)));
typedef uint64_t bits __attribute__((vector_size(8 * LANES)));
typedef double unaligned_vec __attribute__((vector_size(8 * LANES), aligned(1)));
typedef int32_t unaligned_ints __attribute__((vector_size(4 * LANES), aligned(1)));

#define SIMD static inline __attribute__((always_inline, unused))

SIMD vec splat(double x) { return x - (vec){0}; }
SIMD vec load(const double *from) { return *(const unaligned_vec *)from; }
SIMD void store(double *to, vec v) { *(unaligned_vec *)to = v; }
SIMD vec load_ints(const int32_t *from) { return __builtin_convertvector(*(const unaligned_ints *)from, vec); }
SIMD void store_ints(int32_t *to, vec v) { *(unaligned_ints *)to = __builtin_convertvector(v, unaligned_ints); }
#define lane(v, i) ((v)[i])
#define as_bits(v) ((bits)(v))
#define from_bits(b) ((vec)(b))

#define less(a, b) ((bits)((a) < (b)))
#define at_most(a, b) ((bits)((a) <= (b)))
#define equal(a, b) ((bits)((a) == (b)))

SIMD vec where(bits mask, vec a, vec b) { return (vec)((mask & (bits)a) | (~mask & (bits)b)); }

#if LANES == 8
#define lane_flags(mask) ((int)_mm512_movepi64_mask((__m512i)(mask)))
#elif defined(NATIVE)
#define lane_flags(mask) NATIVE(movemask)((vec)(mask))
#else
SIMD int lane_flags(bits mask) { return (mask[0] & 1) | (mask[1] & 2); }
#endif

#if defined(NATIVE)
#define vmin NATIVE(min)
#define vmax NATIVE(max)
#define vsqrt NATIVE(sqrt)
#else
SIMD vec vmin(vec a, vec b) { return where(less(a, b), a, b); }
SIMD vec vmax(vec a, vec b) { return where(less(b, a), a, b); }
SIMD vec vsqrt(vec a) { return (vec){__builtin_sqrt(a[0]), __builtin_sqrt(a[1])}; }
#endif

/* A product that the compiler cannot fuse into a later sum, and what its rounding left out. */
SIMD vec rounded_product(vec a, vec b) {
    vec product = a * b;
    __asm__("" : "+m"(product));
    return product;
}

#if LANES > 2
#define product_error NATIVE(fmsub)
#define fused NATIVE(fmadd)
#else
/* Without the instruction, split each factor into halves whose products are exact. */
SIMD vec product_error(vec a, vec b, vec product) {
    vec a1 = (vec)((bits)a >> 27 << 27), b1 = (vec)((bits)b >> 27 << 27), a2 = a - a1, b2 = b - b1;
    return (a1 * b1 - product) + a1 * b2 + a2 * b1 + a2 * b2;
}

SIMD vec fused(vec a, vec b, vec c) {
    vec product = rounded_product(a, b);
    return (product + c) + product_error(a, b, product);
}
#endif

#if defined(__clang__)
#define SHUFFLE __builtin_shufflevector
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (bits){__VA_ARGS__})
#endif

#if LANES == 8
#define reverse(a) SHUFFLE(a, a, 7, 6, 5, 4, 3, 2, 1, 0)
#define EVENS(a, b) SHUFFLE(a, b, 0, 2, 4, 6, 8, 10, 12, 14)
#define ODDS(a, b) SHUFFLE(a, b, 1, 3, 5, 7, 9, 11, 13, 15)
#elif LANES == 4
#define reverse(a) SHUFFLE(a, a, 3, 2, 1, 0)
#define EVENS(a, b) SHUFFLE(a, b, 0, 2, 4, 6)
#define ODDS(a, b) SHUFFLE(a, b, 1, 3, 5, 7)
#else
#define reverse(a) SHUFFLE(a, a, 1, 0)
#define EVENS(a, b) SHUFFLE(a, b, 0, 2)
#define ODDS(a, b) SHUFFLE(a, b, 1, 3)
#endif

/* Transpose LANES vectors in place. */
SIMD void transpose(vec *rows) {
#if LANES == 4
    vec a = SHUFFLE(rows[0], rows[1], 0, 4, 2, 6), b = SHUFFLE(rows[0], rows[1], 1, 5, 3, 7);
    vec c = SHUFFLE(rows[2], rows[3], 0, 4, 2, 6), d = SHUFFLE(rows[2], rows[3], 1, 5, 3, 7);
    rows[0] = SHUFFLE(a, c, 0, 1, 4, 5), rows[1] = SHUFFLE(b, d, 0, 1, 4, 5);
    rows[2] = SHUFFLE(a, c, 2, 3, 6, 7), rows[3] = SHUFFLE(b, d, 2, 3, 6, 7);
#else
    _Pragma("GCC unroll 3") for (int width = 1; width < LANES; width *= 2) {
        vec next[LANES];
        _Pragma("GCC unroll 4") for (int i = 0; i < LANES / 2; i++) {
            next[i] = EVENS(rows[2 * i], rows[2 * i + 1]);
            next[LANES / 2 + i] = ODDS(rows[2 * i], rows[2 * i + 1]);
        }
        _Pragma("GCC unroll 8") for (int i = 0; i < LANES; i++) rows[i] = next[i];
    }
#endif
}

/* Lane i of the result is the sum of the lanes of rows[i], which are overwritten. */
SIMD vec sum_each(vec *rows) {
    _Pragma("GCC unroll 3") for (int count = LANES / 2; count; count /= 2) {
        _Pragma("GCC unroll 4") for (int i = 0; i < count; i++)
            rows[i] = EVENS(rows[2 * i], rows[2 * i + 1]) + ODDS(rows[2 * i], rows[2 * i + 1]);
    }
    return rows[0];
}

SIMD double sum_lanes(vec v) {
    _Pragma("GCC unroll 3") for (int width = 1; width < LANES; width *= 2) v = EVENS(v, v) + ODDS(v, v);
    return v[0];
}
