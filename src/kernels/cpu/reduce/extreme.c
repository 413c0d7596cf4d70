/* The largest and the smallest element of each slice, and of each slice so far. */
#include "kernels/along_dim.h"
#include "kernels/cpu/short_lengths.h"
#include "kernels/map.h"

/* A contiguous slice is taken a chunk at a time. Its extreme is found with WIDTH candidates side by
 * side, as vectors, and only the winning chunk is searched for the place. */
#define CHUNK 2048
#define WIDTH 32

/* For any type. */
#define IS_NAN(x) ((x) != (x))

#define T uint8_t
#define NAME(function) function##_DTYPE_BOOL
#include "kernels/cpu/reduce/extreme_template.h"

#define T uint8_t
#define NAME(function) function##_DTYPE_UINT8
#include "kernels/cpu/reduce/extreme_template.h"

#define T int8_t
#define NAME(function) function##_DTYPE_INT8
#include "kernels/cpu/reduce/extreme_template.h"

#define T int16_t
#define NAME(function) function##_DTYPE_INT16
#include "kernels/cpu/reduce/extreme_template.h"

#define T int32_t
#define NAME(function) function##_DTYPE_INT32
#include "kernels/cpu/reduce/extreme_template.h"

#define T int64_t
#define NAME(function) function##_DTYPE_INT64
#include "kernels/cpu/reduce/extreme_template.h"

#define T float
#define NAME(function) function##_DTYPE_FLOAT32
#include "kernels/cpu/reduce/extreme_template.h"

#define T double
#define NAME(function) function##_DTYPE_FLOAT64
#include "kernels/cpu/reduce/extreme_template.h"

#define EXTREME_LOOP(dtype, T, name, attribute, is_max)                                      \
    attribute static void name##_columns_##dtype(const T *in, int64_t rows, int64_t columns, \
                                                 T *restrict best, int64_t *restrict at) {   \
        of_columns_##dtype(in, rows, columns, best, at, is_max);                             \
    }                                                                                        \
    attribute static void name##_##dtype(const DimJob *job) {                                \
        of_slices_##dtype(name##_columns_##dtype, job, is_max);                              \
    }

#define NUMBER_LOOPS(target, attribute, name, is_max)            \
    FOR_FLOATS(EXTREME_LOOP, name##_##target, attribute, is_max) \
    FOR_INTEGERS(EXTREME_LOOP, name##_##target, attribute, is_max)

#define EXTREME_KERNEL(name, is_max)               \
    FOR_TARGETS(NUMBER_LOOPS, name, is_max)        \
    FOR_BOOL(EXTREME_LOOP, name, , is_max)         \
    const DimKernel name = {.reduces = true,       \
                            .gives_indices = true, \
                            FLOAT_ENTRIES(name) MAP_INTEGER_ENTRIES(name) BOOL_ENTRIES(name)}

EXTREME_KERNEL(max_kernel, true);
EXTREME_KERNEL(min_kernel, false);

#define RUNNING_LOOP(dtype, T, name, is_max)        \
    static void name##_##dtype(const DimJob *job) { \
        running_##dtype(job, is_max);               \
    }

#define RUNNING_KERNEL(name, is_max)      \
    FOR_PLAIN(RUNNING_LOOP, name, is_max) \
    const DimKernel name = {.gives_indices = true, FOR_TARGETS(SHARED_ENTRIES, FOR_PLAIN, name)}

RUNNING_KERNEL(cummax_kernel, true);
RUNNING_KERNEL(cummin_kernel, false);
