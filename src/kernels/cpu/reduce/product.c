/* Each running product is a fraction and a power of two, so it meets neither end of the range, nor
 * the subnormal numbers on which arithmetic is slow. */
#include "kernels/cpu/reduce/product.h"

#include <math.h>
#include <string.h>

#include "kernels/cpu/short_lengths.h"
#include "kernels/map.h"
#include "kernels/spread.h"

/* Neighbouring slices that advance together. */
#define COLUMNS 256
/* A contiguous slice is taken as a matrix with this many columns. */
#define CHAINS 32
#define COMPLEX_CHAINS 16
/* After so many factors, a fraction is brought back to between 1 and 2. */
#define RUN 32

#define EXPONENT_BITS ((uint64_t)0x7ff << 52)
#define BIAS 1023

/* A fraction that is no longer a normal number becomes NaN. */
ALWAYS_INLINE void renormalize(double *fraction, int64_t *exponent) {
    uint64_t bits;
    memcpy(&bits, fraction, sizeof bits);
    const int64_t biased = (bits & EXPONENT_BITS) >> 52;
    bits = (bits & ~EXPONENT_BITS) | (uint64_t)BIAS << 52;
    bits |= -(uint64_t)((biased == 0) | (biased == 0x7ff));
    memcpy(fraction, &bits, sizeof bits);
    *exponent += biased - BIAS;
}

/* The fractions hold a first factor, and the exponents are set. */
ALWAYS_INLINE void multiply_columns(const char *in, DType dtype, int64_t rows, int64_t pitch,
                                    double *restrict fractions, int64_t *restrict exponents,
                                    int64_t count) {
    for (int64_t c = 0; c < count; c++)
        exponents[c] = 0;
    for (int64_t first = 0; first < rows; first += RUN) {
        for (int64_t row = first; row < smaller(rows, first + RUN); row++) {
            for (int64_t c = 0; c < count; c++)
                fractions[c] *= load_real(in, dtype, row * pitch + c);
            KEEP_AS_LOOP;
        }
        for (int64_t c = 0; c < count; c++)
            renormalize(&fractions[c], &exponents[c]);
    }
}

/* Zeros, infinities and extreme factors take the slow way. */
ALWAYS_INLINE double assemble(double fraction, int64_t exponent, const Slice *slice) {
    renormalize(&fraction, &exponent);
    if (UNLIKELY(fraction != fraction))
        return product_of_slice(slice);
    if (LIKELY(exponent > -BIAS && exponent <= BIAS)) { /* ldexp would take as long as the rest */
        const uint64_t bits = (uint64_t)(exponent + BIAS) << 52;
        double power;
        memcpy(&power, &bits, sizeof power);
        return fraction * power;
    }
    return exponent < -BIAS - 53 ? fraction * 0 : ldexp(fraction, (int)smaller(exponent, 2 * BIAS));
}

ALWAYS_INLINE double multiply_row(const char *in, DType dtype, int64_t length) {
    double fractions[CHAINS];
    int64_t exponents[CHAINS], exponent = 0;
    for (int c = 0; c < CHAINS; c++) { /* the elements that fill no row */
        const double x = load_real(in, dtype, length - CHAINS + c);
        fractions[c] = c < CHAINS - (int)(length % CHAINS) ? 1 : x;
    }
    multiply_columns(in, dtype, length / CHAINS, CHAINS, fractions, exponents, CHAINS);
    for (int c = 0; c < CHAINS; c++)
        exponent += exponents[c];
    UNROLLED
    for (int half = CHAINS / 2; half > 0; half /= 2) {
        WHOLE_BLOCK
        for (int c = 0; c < half; c++)
            fractions[c] *= fractions[c + half];
    }
    return assemble(fractions[0], exponent, &(Slice){in, dtype, length, 1});
}

ALWAYS_INLINE void multiply_slices(const DimJob *job, DType dtype) {
    const int64_t length = job->length, inner = job->inner, size = dtype_size(dtype);
    for (int64_t o = 0; inner == 1 && o < job->outer; o++)
        store_real(job->out, dtype, o, multiply_row(job->in + o * length * size, dtype, length));
    for (int64_t o = 0; inner > 1 && o < job->outer; o++)
        for (int64_t first = 0; first < inner; first += COLUMNS) {
            const char *in = job->in + (o * length * inner + first) * size;
            const int64_t count = smaller(inner - first, COLUMNS);
            double fractions[COLUMNS];
            int64_t exponents[COLUMNS];
            for (int64_t c = 0; c < count; c++)
                fractions[c] = 1;
            WITH_SHORT_LENGTHS(count, multiply_columns, in, dtype, length, inner, fractions,
                               exponents);
            for (int64_t c = 0; c < count; c++)
                store_real(job->out, dtype, o * inner + first + c,
                           assemble(fractions[c], exponents[c],
                                    &(Slice){in + c * size, dtype, length, inner}));
        }
}

/* By the plain formula. `in` has the parts side by side, in the real dtype. */
ALWAYS_INLINE Complex128 multiply_pairs(const char *in, DType dtype, int64_t length) {
    double reals[COMPLEX_CHAINS], imaginaries[COMPLEX_CHAINS];
    for (int c = 0; c < COMPLEX_CHAINS; c++)
        reals[c] = 1, imaginaries[c] = 0;
    int64_t i = 0;
    for (; i + COMPLEX_CHAINS <= length; i += COMPLEX_CHAINS) {
        WHOLE_BLOCK
        for (int c = 0; c < COMPLEX_CHAINS; c++) {
            const double a = reals[c], x = load_real(in, dtype, 2 * (i + c));
            const double b = imaginaries[c], y = load_real(in, dtype, 2 * (i + c) + 1);
            reals[c] = a * x - b * y, imaginaries[c] = a * y + b * x;
        }
    }
    Complex128 product = 1;
    for (int c = 0; c < COMPLEX_CHAINS; c++)
        product *= COMPLEX_OF(Complex128, reals[c], imaginaries[c]);
    for (; i < length; i++)
        product *=
            COMPLEX_OF(Complex128, load_real(in, dtype, 2 * i), load_real(in, dtype, 2 * i + 1));
    return product;
}

#define PRODUCT_LOOP(dtype, T, name, attribute)               \
    attribute static void name##_##dtype(const DimJob *job) { \
        multiply_slices(job, dtype);                          \
    }
#define PRODUCT_LOOPS(target, attribute, name) FOR_FLOATS(PRODUCT_LOOP, name##_##target, attribute)

FOR_TARGETS(PRODUCT_LOOPS, multiply)

void multiply_long_slices(const DimJob *job, DType dtype) {
    static const DimKernel table = {FLOAT_ENTRIES(multiply)};
    table.loops[cpu_target][dtype](job);
}

#define PAIRS_LOOP(target, attribute, name)                                                    \
    attribute static Complex128 name##_##target(const char *in, DType dtype, int64_t length) { \
        return BY_FLOAT(dtype, multiply_pairs(in, DTYPE_FLOAT32, length),                      \
                        multiply_pairs(in, DTYPE_FLOAT64, length));                            \
    }

FOR_TARGETS(PAIRS_LOOP, pairs)

bool multiply_complex_row(const char *in, DType dtype, int64_t length, Complex128 *product) {
    static Complex128 (*const loops[TARGET_COUNT])(const char *, DType,
                                                   int64_t) = {FOR_TARGETS(TARGET_ENTRY, pairs)};
    *product = loops[cpu_target](in, dtype_to_real(dtype), length);
    return isnormal(fabs(RE(*product)) + fabs(IM(*product)));
}
