#include "kernels/map_job.h"

#include <string.h>

#include "base/scalar.h"

/* Below this many bytes, a call to the C library costs more than it saves. */
#define LIBRARY_COPY_BYTES 256

/* Within one dtype only the width matters. A zero step makes this a fill. */
#define COPY_LOOP(target, attribute, name, T)                                                     \
    attribute static void name##_##target(char *out, const char *const *in, const int64_t *steps, \
                                          int64_t count) {                                        \
        typedef T __attribute__((may_alias)) Bits;                                                \
        const Bits *source = (const Bits *)in[0], first = *source;                                \
        const int64_t out_step = steps[0], in_step = steps[1];                                    \
        if (out_step == 1 && in_step == 1 && count * sizeof(T) >= LIBRARY_COPY_BYTES)             \
            memmove(out, source, count * sizeof(T));                                              \
        else if (out_step == 1 && in_step == 0)                                                   \
            for (int64_t i = 0; i < count; i++)                                                   \
                ((Bits *)out)[i] = first;                                                         \
        else if (out_step == 1 && in_step == 2) /* as for a part of complex numbers */            \
            for (int64_t i = 0; i < count; i++)                                                   \
                ((Bits *)out)[i] = source[2 * i];                                                 \
        else                                                                                      \
            for (int64_t i = 0; i < count; i++)                                                   \
                ((Bits *)out)[i * out_step] = source[i * in_step];                                \
    }

FOR_TARGETS(COPY_LOOP, copy_1_byte, uint8_t)
FOR_TARGETS(COPY_LOOP, copy_2_bytes, uint16_t)
FOR_TARGETS(COPY_LOOP, copy_4_bytes, uint32_t)

/* A complex number is aligned only as its parts are. */
typedef uint64_t Word __attribute__((aligned(4)));
FOR_TARGETS(COPY_LOOP, copy_8_bytes, Word)

typedef uint64_t TwoWords __attribute__((vector_size(16), aligned(8)));
FOR_TARGETS(COPY_LOOP, copy_16_bytes, TwoWords)

#define COPY_ENTRY(dtype, T, target)                                 \
    .loops[target][dtype] = sizeof(T) == 1   ? copy_1_byte_##target  \
                            : sizeof(T) == 2 ? copy_2_bytes_##target \
                            : sizeof(T) == 4 ? copy_4_bytes_##target \
                            : sizeof(T) == 8 ? copy_8_bytes_##target \
                                             : copy_16_bytes_##target,
#define COPY_ENTRIES(target, attribute, unused) FOR_DTYPES(COPY_ENTRY, target)

static const MapKernel copy = {
    .arity = 1, .formulas = {"a", "a", "a", "a"}, FOR_TARGETS(COPY_ENTRIES, 0)};

/* A kernel per result type R, whose loops are indexed by the source's dtype. `of_real(R, x)`
 * converts a half once it is widened. On a device, where halves are classes, the text for floats
 * serves them too. */
#define CAST_LOOPS(name, R, of_real, of_complex)                  \
    FOR_HALVES(MAP_LOOP, name, , R, 1, of_real(R, WIDEN_HALF(a))) \
    FOR_COMPLEX(MAP_LOOP, name, , R, 1, of_complex)
#define CAST_ENTRIES(name) \
    FOR_TARGETS(SHARED_ENTRIES, FOR_HALVES, name) FOR_TARGETS(SHARED_ENTRIES, FOR_COMPLEX, name)

#define AS_IT_IS(R, x) (x)
#define AS_TRUTH(R, x) ((x) != 0)
#define AS_INTEGER(R, x) truncate_to_integer(x)
/* As on x86, so that NaN does not become a good index. */
#define AS_INT32(R, x) ((x) >= -0x1p31f && (x) < 0x1p31f ? (int32_t)(x) : -0x7fffffff - 1)
#define AS_HALF(R, x) HALF_OF(R, _Generic(x, float: (x), default: odd_float_of_real(x)))

#define CAST_KERNEL(name, R, of_real, float_formula, integer_formula, complex_formula) \
    MAP_FLOAT_LOOPS(name, R, 1, float_formula)                                         \
    MAP_INTEGER_LOOPS(name, R, 1, integer_formula)                                     \
    MAP_BOOL_LOOPS(name, R, 1, a != 0)                                                 \
    CAST_LOOPS(name, R, of_real, complex_formula)                                      \
    static const MapKernel name = {                                                    \
        .arity = 1,                                                                    \
        .formulas = {"a != 0", #integer_formula, #float_formula, #complex_formula},    \
        FLOAT_ENTRIES(name) MAP_INTEGER_ENTRIES(name) MAP_BOOL_ENTRIES(name) CAST_ENTRIES(name)}
/* The step between expands the formulas, whose text a device compiles. */
#define EXPANDED_CAST_KERNEL(...) CAST_KERNEL(__VA_ARGS__)
#define INTEGER_CAST_KERNEL(name, R, of_real) \
    EXPANDED_CAST_KERNEL(name, R, of_real, of_real(R, a), a, of_real(R, RE(a)))

/* The rarer casts have one loop for all CPUs. */
#define HALF_CAST_KERNEL(name, R)                                                                \
    MAP_FLOAT_LOOPS(name, R, 1, AS_HALF(R, a))                                                   \
    FOR_INTEGERS(MAP_SCALAR_LOOP, name, R, 1, HALF_OF(R, odd_float_of_integer(a)))               \
    FOR_BOOL(MAP_SCALAR_LOOP, name, R, 1, HALF_OF(R, a != 0))                                    \
    CAST_LOOPS(name, R, AS_HALF, AS_HALF(R, RE(a)))                                              \
    static const MapKernel name = {.arity = 1,                                                   \
                                   .formulas = {"(float)(a != 0)", "(int64_t)a", "+a", "RE(a)"}, \
                                   FLOAT_ENTRIES(name) INTEGER_ENTRIES(name) BOOL_ENTRIES(name)  \
                                       CAST_ENTRIES(name)}
#define COMPLEX_CAST_KERNEL(name, R)                                       \
    FOR_FLOATS(MAP_LOOP, name, , R, 1, a)                                  \
    FOR_INTEGERS(MAP_SCALAR_LOOP, name, R, 1, a)                           \
    FOR_BOOL(MAP_SCALAR_LOOP, name, R, 1, a != 0)                          \
    CAST_LOOPS(name, R, AS_IT_IS, a)                                       \
    static const MapKernel name = {.arity = 1,                             \
                                   .formulas = {"a != 0", "a", "+a", "a"}, \
                                   FOR_TARGETS(SHARED_ENTRIES, FOR_DTYPES, name)}

CAST_KERNEL(to_bool, uint8_t, AS_TRUTH, a != 0, a != 0, IS_NONZERO(a));
INTEGER_CAST_KERNEL(to_8_bits, uint8_t, AS_INTEGER);
INTEGER_CAST_KERNEL(to_int16, int16_t, AS_INTEGER);
INTEGER_CAST_KERNEL(to_int32, int32_t, AS_INT32);
INTEGER_CAST_KERNEL(to_int64, int64_t, AS_INTEGER);
CAST_KERNEL(to_float32, float, AS_IT_IS, a, a, RE(a));
CAST_KERNEL(to_float64, double, AS_IT_IS, a, a, RE(a));
HALF_CAST_KERNEL(to_float16, Float16);
HALF_CAST_KERNEL(to_bfloat16, BFloat16);
COMPLEX_CAST_KERNEL(to_complex64, Complex64);
COMPLEX_CAST_KERNEL(to_complex128, Complex128);

static const MapKernel *const casts[DTYPE_COUNT] = {
    [DTYPE_BOOL] = &to_bool,           [DTYPE_UINT8] = &to_8_bits,
    [DTYPE_INT8] = &to_8_bits,         [DTYPE_INT16] = &to_int16,
    [DTYPE_INT32] = &to_int32,         [DTYPE_INT64] = &to_int64,
    [DTYPE_FLOAT32] = &to_float32,     [DTYPE_FLOAT64] = &to_float64,
    [DTYPE_FLOAT16] = &to_float16,     [DTYPE_BFLOAT16] = &to_bfloat16,
    [DTYPE_COMPLEX64] = &to_complex64, [DTYPE_COMPLEX128] = &to_complex128};

/* Every op on float16 converts from and to float32, which x86 has instructions for. */
#if defined(__x86_64__)
#include <immintrin.h>

__attribute__((target("avx2,f16c"))) static void
widen_by_f16c(char *out, const char *const *in, const int64_t *steps, int64_t count) {
    const Float16 *from = (const Float16 *)in[0];
    float *to = (float *)out;
    for (; steps[0] == 1 && steps[1] == 1 && count >= 8; count -= 8, from += 8, to += 8)
        _mm256_storeu_ps(to, _mm256_cvtph_ps(_mm_loadu_si128((const __m128i *)from)));
    for (int64_t i = 0; i < count; i++)
        to[i * steps[0]] = _cvtsh_ss(from[i * steps[1]].bits);
}

__attribute__((target("avx2,f16c"))) static void
round_by_f16c(char *out, const char *const *in, const int64_t *steps, int64_t count) {
    const float *from = (const float *)in[0];
    Float16 *to = (Float16 *)out;
    for (; steps[0] == 1 && steps[1] == 1 && count >= 8; count -= 8, from += 8, to += 8)
        _mm_storeu_si128((__m128i *)to,
                         _mm256_cvtps_ph(_mm256_loadu_ps(from), _MM_FROUND_TO_NEAREST_INT));
    for (int64_t i = 0; i < count; i++)
        to[i * steps[0]].bits = _cvtss_sh(from[i * steps[1]], _MM_FROUND_TO_NEAREST_INT);
}

#define F16C_KERNEL(name, source, portable, formula)                                               \
    static const MapKernel name##_kernel = {.arity = 1,                                            \
                                            .formulas[KIND_FLOAT] = formula,                       \
                                            .loops[TARGET_PORTABLE][source] = portable##_##source, \
                                            .loops[TARGET_AVX2][source] = name,                    \
                                            .loops[TARGET_AVX512][source] = name}

F16C_KERNEL(widen_by_f16c, DTYPE_FLOAT16, to_float32, "a");
F16C_KERNEL(round_by_f16c, DTYPE_FLOAT32, to_float16_TARGET_PORTABLE, "+a");
#endif

const MapKernel *cast_kernel(DType from, DType to) {
#if defined(__x86_64__)
    if (UNLIKELY(from == DTYPE_FLOAT16) && to == DTYPE_FLOAT32)
        return &widen_by_f16c_kernel;
    if (UNLIKELY(to == DTYPE_FLOAT16) && from == DTYPE_FLOAT32)
        return &round_by_f16c_kernel;
#endif
    return from == to ? &copy : casts[to];
}

bool plan_copy(MapJob *job, const Output *out, const Input *in) {
    job->kernel = cast_kernel(in->dtype, out->dtype);
    job->out = out->data;
    job->in[0] = in->data;
    job->out_dtype = out->dtype;
    job->host_inputs = 0;
    return (job->axis_count = plan_axes(job->axes, out, in, 1)) > 0;
}

Kernel kernel_transfer = {.name = "transfer", TAKES_ANY_DTYPE};

bool copy_elements(Device to, const Output *out, Device from, const Input *in) {
    if (to != DEVICE_CPU || from != DEVICE_CPU)
        return run_on_device(&kernel_transfer, to == DEVICE_CPU ? from : to, in->dtype,
                             &(TransferJob){*out, *in, to, from}) != KERNEL_FAILED;
    MapJob job;
    return !plan_copy(&job, out, in) || kernel_map.on_cpu(in->dtype, &job) == 0;
}
