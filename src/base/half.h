/* The two floats of 16 bits, which are stored as such and computed on as float32. Conversions to
 * them round once, to the nearest and then to even. NVRTC compiles this file too. */
#pragma once

#include <math.h>
#include <stdint.h>
#include <string.h>

static inline uint32_t float32_bits(float x) {
    uint32_t bits;
    memcpy(&bits, &x, sizeof bits);
    return bits;
}

static inline float float32_with_bits(uint32_t bits) {
    float x;
    memcpy(&x, &bits, sizeof x);
    return x;
}

#define FLOAT16_REBIAS ((127u - 15) << 23)

static inline float widen_float16(uint16_t bits) {
    const uint32_t sign = (bits & 0x8000u) << 16, magnitude = bits & 0x7fffu;
    const uint32_t normal = (magnitude << 13) + (magnitude >= 0x7c00 ? 2 : 1) * FLOAT16_REBIAS;
    const uint32_t subnormal = float32_bits((float)(int32_t)magnitude * 0x1p-24f);
    return float32_with_bits(sign | (magnitude < 0x400 ? subnormal : normal));
}

static inline uint16_t round_to_float16(float x) {
    const uint32_t sign = float32_bits(x) >> 16 & 0x8000, magnitude = float32_bits(x) & 0x7fffffff;
    const uint32_t normal = (magnitude - FLOAT16_REBIAS + 0xfff + (magnitude >> 13 & 1)) >> 13;
    /* Floats next to 0.5 are as far apart as the subnormals, so the addition rounds. */
    const uint32_t subnormal = float32_bits(fabsf(x) + 0.5f) - float32_bits(0.5f);
    return sign | (magnitude > 0x7f800000    ? 0x7e00
                   : magnitude >= 0x47800000 ? 0x7c00
                   : magnitude >= 0x38800000 ? normal
                                             : subnormal);
}

static inline float widen_bfloat16(uint16_t bits) {
    return float32_with_bits((uint32_t)bits << 16);
}

static inline uint16_t round_to_bfloat16(float x) {
    const uint32_t bits = float32_bits(x);
    return x != x ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

/* Rounding to odd: towards zero, with the last bit set if anything is lost. A further rounding to
 * two or more bits fewer then gives what rounding x itself would (Boldo and Melquiond, 2008). */
static inline float odd_float_of_real(double x) {
    const float nearest = (float)x;
    const uint32_t truncated = float32_bits(nearest) - (fabs((double)nearest) > fabs(x));
    return float32_with_bits(truncated | (nearest != x));
}

static inline float odd_float_of_integer(int64_t x) {
    const int64_t lost = x > -(1LL << 53) && x < 1LL << 53 ? 0 : x & 0x7ff;
    return odd_float_of_real((double)((x - lost) | (lost ? 0x800 : 0)));
}

#ifdef __CUDACC_RTC__
/* In C++ a cast does what these functions do. */
template <float widen(uint16_t), uint16_t narrow(float)> struct Half {
    uint16_t bits;

    Half() = default;
    explicit Half(float x) : bits(narrow(x)) {}
    explicit Half(double x) : Half(odd_float_of_real(x)) {}
    explicit Half(int64_t x) : Half(odd_float_of_integer(x)) {}
    operator float() const {
        return widen(bits);
    }
};
typedef Half<widen_float16, round_to_float16> Float16;
typedef Half<widen_bfloat16, round_to_bfloat16> BFloat16;
#else
/* Structs, so that no formula can take their bits for a number. */
typedef struct {
    uint16_t bits;
} Float16;

typedef struct {
    uint16_t bits;
} BFloat16;

#define WIDEN_HALF(x) _Generic(x, Float16: widen_float16, BFloat16: widen_bfloat16)((x).bits)
#define HALF_OF(T, x) \
    ((T){_Generic((T){0}, Float16: round_to_float16, BFloat16: round_to_bfloat16)(x)})
#endif
