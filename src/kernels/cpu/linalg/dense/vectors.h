/* Vectors of VECTOR_BYTES that hold floats of REAL_BYTES: all that differs between CPU targets. */
#pragma once

#include <math.h>
#include <string.h>

#include "allocators/poison.h"
#include "base/compiler.h"
#include "kernels/cpu/linalg/dense/loops.h"

#define LANES (VECTOR_BYTES / REAL_BYTES)

#if REAL_BYTES == 4
typedef float Real;
typedef int32_t Bits;
#define BY_PRECISION(for_float32, for_float64) for_float32
#else
typedef double Real;
typedef int64_t Bits;
#define BY_PRECISION(for_float32, for_float64) for_float64
#endif

typedef Real Vector __attribute__((vector_size(VECTOR_BYTES)));
typedef Real UnalignedVector
    __attribute__((vector_size(VECTOR_BYTES), aligned(REAL_BYTES), may_alias));
/* Also what comparisons give: all ones in each lane where they hold. */
typedef Bits BitsVector __attribute__((vector_size(VECTOR_BYTES)));

#if VECTOR_BYTES == 64
#define FOR_TARGET WITH_AVX512
#elif VECTOR_BYTES == 32
#define FOR_TARGET WITH_AVX2
#else
#define FOR_TARGET
#endif
#define VECTOR_INLINE FOR_TARGET ALWAYS_INLINE
#define VECTOR_FUNCTION FOR_TARGET OUT_OF_LINE static

/* EACH_LANE(f) is f(0), f(1), ... */
#define FOUR_LANES(f, first) f(first), f((first + 1)), f((first + 2)), f((first + 3))
#if LANES == 16
#define EACH_LANE(f) FOUR_LANES(f, 0), FOUR_LANES(f, 4), FOUR_LANES(f, 8), FOUR_LANES(f, 12)
#elif LANES == 8
#define EACH_LANE(f) FOUR_LANES(f, 0), FOUR_LANES(f, 4)
#elif LANES == 4
#define EACH_LANE(f) FOUR_LANES(f, 0)
#else
#define EACH_LANE(f) f(0), f(1)
#endif

#define LANE_NUMBERS ((BitsVector){EACH_LANE(+)})

/* Lane i of the result is element source(i) of a followed by b. */
#if defined(__clang__)
#define SHUFFLE(a, b, source) __builtin_shufflevector(a, b, EACH_LANE(source))
#else
#define SHUFFLE(a, b, source) __builtin_shuffle(a, b, (BitsVector){EACH_LANE(source)})
#endif
#define EVEN(i) (2 * i)
#define ODD(i) (2 * i + 1)
#define FIRST_HALVES_IN_TURN(i) (i / 2 + i % 2 * LANES)
#define SECOND_HALVES_IN_TURN(i) (FIRST_HALVES_IN_TURN(i) + LANES / 2)

VECTOR_INLINE Vector load(const Real *from) {
    return *(const UnalignedVector *)from;
}

VECTOR_INLINE void store(Real *to, Vector value) {
    *(UnalignedVector *)to = value;
}

VECTOR_INLINE Vector broadcast(Real value) {
    return value - (Vector){0};
}

VECTOR_INLINE Vector choose(BitsVector condition, Vector a, Vector b) {
    return (Vector)((condition & (BitsVector)a) | (~condition & (BitsVector)b));
}

/* AddressSanitizer does not see masked loads and stores, so it is shown a plain read of each lane.
 */
static inline void show_lanes(const volatile Real *at, unsigned lanes) {
    for (; POISONING && lanes; lanes &= lanes - 1)
        (void)at[__builtin_ctz(lanes)];
}

/* A Part is some of the lanes. Memory under the others is not touched, and loads as 0.
 * multiply_add is a * b + c, rounded once if the CPU can. lanes_where has a bit for each lane. */
#if VECTOR_BYTES == 64
#include <immintrin.h>

typedef BY_PRECISION(__mmask16, __mmask8) Part;

VECTOR_INLINE Part first_lanes(int64_t count) {
    return (Part)((1u << count) - 1);
}

VECTOR_INLINE Part lanes_of_bits(const uint16_t *bits) {
    return (Part)_load_mask16((__mmask16 *)bits);
}

VECTOR_INLINE Vector load_part(const Real *from, Part part) {
    show_lanes(from, part);
    return BY_PRECISION(_mm512_maskz_loadu_ps, _mm512_maskz_loadu_pd)(part, from);
}

VECTOR_INLINE void store_part(Real *to, Vector value, Part part) {
    show_lanes(to, part);
    BY_PRECISION(_mm512_mask_storeu_ps, _mm512_mask_storeu_pd)(to, part, value);
}

VECTOR_INLINE Vector multiply_add(Vector a, Vector b, Vector c) {
    return BY_PRECISION(_mm512_fmadd_ps, _mm512_fmadd_pd)(a, b, c);
}

VECTOR_INLINE Vector square_root(Vector a) {
    return BY_PRECISION(_mm512_sqrt_ps, _mm512_sqrt_pd)(a);
}

VECTOR_INLINE unsigned lanes_where(BitsVector condition) {
    return BY_PRECISION(_mm512_movepi32_mask, _mm512_movepi64_mask)((__m512i)condition);
}

#elif VECTOR_BYTES == 32
#include <immintrin.h>

typedef __m256i Part;

VECTOR_INLINE Part first_lanes(int64_t count) {
    return (Part)(LANE_NUMBERS < (Bits)count);
}

/* Only the top bit of each lane matters. */
VECTOR_INLINE Part lanes_of_bits(const uint16_t *bits) {
    return (Part)(((BitsVector){0} + *bits) << (8 * REAL_BYTES - 1 - LANE_NUMBERS));
}

VECTOR_INLINE unsigned bits_of_lanes(Part part) {
    return BY_PRECISION(_mm256_movemask_ps, _mm256_movemask_pd)((Vector)part);
}

VECTOR_INLINE Vector load_part(const Real *from, Part part) {
    show_lanes(from, bits_of_lanes(part));
    return BY_PRECISION(_mm256_maskload_ps, _mm256_maskload_pd)(from, part);
}

VECTOR_INLINE void store_part(Real *to, Vector value, Part part) {
    show_lanes(to, bits_of_lanes(part));
    BY_PRECISION(_mm256_maskstore_ps, _mm256_maskstore_pd)(to, part, value);
}

VECTOR_INLINE Vector multiply_add(Vector a, Vector b, Vector c) {
    return BY_PRECISION(_mm256_fmadd_ps, _mm256_fmadd_pd)(a, b, c);
}

VECTOR_INLINE Vector square_root(Vector a) {
    return BY_PRECISION(_mm256_sqrt_ps, _mm256_sqrt_pd)(a);
}

VECTOR_INLINE unsigned lanes_where(BitsVector condition) {
    return bits_of_lanes((Part)condition);
}

#else
typedef int Part;

VECTOR_INLINE Part first_lanes(int64_t count) {
    return (Part)count;
}

VECTOR_INLINE Vector load_part(const Real *from, Part part) {
#define IF_IN_PART(i) (i < part ? from[i] : 0)
    return part == LANES ? load(from) : (Vector){EACH_LANE(IF_IN_PART)};
}

VECTOR_INLINE void store_part(Real *to, Vector value, Part part) {
    for (int i = 0; i < LANES; i++)
        if (i < part)
            to[i] = value[i];
}

VECTOR_INLINE Vector multiply_add(Vector a, Vector b, Vector c) {
#if defined(__aarch64__)
#define FUSED(i) BY_PRECISION(fmaf, fma)(a[i], b[i], c[i])
    return (Vector){EACH_LANE(FUSED)};
#else
    return a * b + c;
#endif
}

VECTOR_INLINE Vector square_root(Vector a) {
#define ROOT(i) BY_PRECISION(sqrtf, sqrt)(a[i])
    return (Vector){EACH_LANE(ROOT)};
}

VECTOR_INLINE unsigned lanes_where(BitsVector condition) {
    unsigned lanes = 0;
    for (int i = 0; i < LANES; i++)
        lanes |= (condition[i] & 1u) << i;
    return lanes;
}
#endif

/* The lanes that `count` remaining elements fill, however many or few those are. */
VECTOR_INLINE Part lanes_for(int64_t count) {
    return first_lanes(larger(0, smaller(count, LANES)));
}
