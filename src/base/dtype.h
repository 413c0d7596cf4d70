/* The element types: one table of their facts, and the rules for mixing them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/complex.h"
#include "base/half.h"

/* The table, in a part for each kind. A row has the dtype, its C type, its name, and then the
 * fields of DTypeInfo from `rank` on. The parts' order is that of FOR_DTYPES, and files store
 * names.
 *
 * A bool is read as a byte, because borrowed memory can hold values other than 0 and 1, which C's
 * bool must not. */
/* clang-format off */
#define BOOL_ROWS(ROW, ...) \
    ROW(DTYPE_BOOL,    uint8_t, "bool",    (0, DL_BOOL,  "?",  0, 1), __VA_ARGS__)
#define INTEGER_ROWS(ROW, ...) \
    ROW(DTYPE_UINT8,   uint8_t, "uint8",   (1, DL_UINT,  "B",  0, UINT8_MAX), __VA_ARGS__) \
    ROW(DTYPE_INT8,    int8_t,  "int8",    (1, DL_INT,   "b",  INT8_MIN, INT8_MAX), __VA_ARGS__) \
    ROW(DTYPE_INT16,   int16_t, "int16",   (2, DL_INT,   "h",  INT16_MIN, INT16_MAX), __VA_ARGS__) \
    ROW(DTYPE_INT32,   int32_t, "int32",   (3, DL_INT,   "li", INT32_MIN, INT32_MAX), __VA_ARGS__) \
    ROW(DTYPE_INT64,   int64_t, "int64",   (4, DL_INT,   sizeof(long) == 8 ? "nql" : "nlq", \
                                            INT64_MIN, INT64_MAX), __VA_ARGS__)
#define FLOAT_ROWS(ROW, ...) \
    ROW(DTYPE_FLOAT32, float,   "float32", (6, DL_FLOAT, "f",  -(1LL << 24), 1LL << 24, \
                                            FLT_MAX, FLT_MIN, FLT_EPSILON), __VA_ARGS__) \
    ROW(DTYPE_FLOAT64, double,  "float64", (7, DL_FLOAT, "d",  -(1LL << 53), 1LL << 53, \
                                            DBL_MAX, DBL_MIN, DBL_EPSILON), __VA_ARGS__)
#define HALF_ROWS(ROW, ...) \
    ROW(DTYPE_FLOAT16,    Float16,    "float16",    (5, DL_FLOAT,   "e", -(1 << 11), 1 << 11, \
                                                     65504, 0x1p-14, 0x1p-10), __VA_ARGS__) \
    ROW(DTYPE_BFLOAT16,   BFloat16,   "bfloat16",   (5, DL_BFLOAT,  "", -(1 << 8), 1 << 8, \
                                                     0x1.fep127, FLT_MIN, 0x1p-7), __VA_ARGS__)
#define COMPLEX_ROWS(ROW, ...) \
    ROW(DTYPE_COMPLEX64,  Complex64,  "complex64",  (8, DL_COMPLEX, "F", -(1LL << 24), 1LL << 24, \
                                                     FLT_MAX, FLT_MIN, FLT_EPSILON), __VA_ARGS__) \
    ROW(DTYPE_COMPLEX128, Complex128, "complex128", (9, DL_COMPLEX, "D", -(1LL << 53), 1LL << 53, \
                                                     DBL_MAX, DBL_MIN, DBL_EPSILON), __VA_ARGS__)
/* clang-format on */

/* Floats and halves are of one kind. */
typedef enum { KIND_BOOL, KIND_INTEGER, KIND_FLOAT, KIND_COMPLEX } DTypeKind;

enum { DL_INT, DL_UINT, DL_FLOAT, DL_HANDLE, DL_BFLOAT, DL_COMPLEX, DL_BOOL }; /* DLPack's codes */

typedef struct {
    const char *name;
    DTypeKind kind;
    uint8_t rank; /* in promotion: the higher wins, and two of one rank give the one of the next */
    uint8_t dlpack_code;
    const char *formats;                   /* a buffer may have any; ours have the last */
    int64_t first_integer, last_integer;   /* it holds these and all between them exactly */
    double largest, least_normal, epsilon; /* of a float, or of a complex number's parts */
} DTypeInfo;

/* X(dtype, C type, ...) for each member of a group. */
#define WITH_C_TYPE(dtype, T, name, facts, X, ...) X(dtype, T, __VA_ARGS__)
#define FOR_BOOL(...) BOOL_ROWS(WITH_C_TYPE, __VA_ARGS__)
#define FOR_INTEGERS(...) INTEGER_ROWS(WITH_C_TYPE, __VA_ARGS__)
#define FOR_FLOATS(...) FLOAT_ROWS(WITH_C_TYPE, __VA_ARGS__)
#define FOR_HALVES(...) HALF_ROWS(WITH_C_TYPE, __VA_ARGS__)
#define FOR_COMPLEX(...) COMPLEX_ROWS(WITH_C_TYPE, __VA_ARGS__)
#define FOR_PLAIN(...) FOR_BOOL(__VA_ARGS__) FOR_INTEGERS(__VA_ARGS__) FOR_FLOATS(__VA_ARGS__)
#define FOR_DTYPES(...) FOR_PLAIN(__VA_ARGS__) FOR_HALVES(__VA_ARGS__) FOR_COMPLEX(__VA_ARGS__)

#define DTYPE_ITSELF(dtype, T, unused) dtype,
typedef enum __attribute__((packed)) { FOR_DTYPES(DTYPE_ITSELF, 0) DTYPE_COUNT } DType;

/* A group as a set, with a bit for each member: DTYPE_SET(FOR_COMPLEX). */
#define OR_BIT(dtype, T, unused) | 1 << dtype
#define DTYPE_SET(group) (0 group(OR_BIT, 0))

/* Every op asks some of these, so they are made from the rows in forms that the compiler folds. */

#define OR_IS(member, T, dtype) || (dtype) == member
#define IS_FLOAT_DTYPE(dtype) (false FOR_FLOATS(OR_IS, dtype))

/* float32 or float64: the real floats that kernels compute in. */
static inline bool dtype_is_float(DType dtype) {
    return IS_FLOAT_DTYPE(dtype);
}

static inline bool dtype_is_half(DType dtype) {
    return false FOR_HALVES(OR_IS, dtype);
}

static inline bool dtype_is_complex(DType dtype) {
    return false FOR_COMPLEX(OR_IS, dtype);
}

/* A float or a half, as in is_floating_point(). */
static inline bool dtype_is_floating(DType dtype) {
    return false FOR_FLOATS(OR_IS, dtype) FOR_HALVES(OR_IS, dtype);
}

/* Neither an integer nor a bool. These are the dtypes that have gradients. */
static inline bool dtype_is_inexact(DType dtype) {
    return dtype >= DTYPE_FLOAT32;
}

/* Neither a half nor complex. */
static inline bool dtype_is_plain(DType dtype) {
    return dtype <= DTYPE_FLOAT64;
}

/* The dtype that kernels compute in: float32 for a half, and any other's own. */
static inline DType dtype_widened(DType dtype) {
    return dtype_is_half(dtype) ? DTYPE_FLOAT32 : dtype;
}

/* The dtype of a complex number's parts. Any other dtype is its own. */
static inline DType dtype_to_real(DType dtype) {
    return dtype == DTYPE_COMPLEX64    ? DTYPE_FLOAT32
           : dtype == DTYPE_COMPLEX128 ? DTYPE_FLOAT64
                                       : dtype;
}

/* The narrowest complex dtype whose parts are as precise as an inexact one. */
static inline DType dtype_to_complex(DType dtype) {
    return dtype_to_real(dtype) == DTYPE_FLOAT64 ? DTYPE_COMPLEX128 : DTYPE_COMPLEX64;
}

#define SIZE_OF_TYPE(dtype, T, unused) sizeof(T),
static inline int64_t dtype_size(DType dtype) {
    static const uint8_t sizes[DTYPE_COUNT] = {FOR_DTYPES(SIZE_OF_TYPE, 0)};
    return sizes[dtype];
}

/* The way to choose by a float dtype, where the table has no column for the choice. A new float
 * dtype stops the build in dtype.c until this has an argument for it, and so every use has. */
#define BY_FLOAT(dtype, for_float32, for_float64) \
    ((dtype) == DTYPE_FLOAT32 ? (for_float32) : (for_float64))

#ifndef __CUDACC_RTC__ /* the table is in the host's memory */
extern const DTypeInfo dtype_table[DTYPE_COUNT];

static inline DTypeKind dtype_kind(DType dtype) {
    return dtype_table[dtype].kind;
}

static inline const char *dtype_name(DType dtype) {
    return dtype_table[dtype].name;
}

static inline DType dtype_promote(DType a, DType b) {
    if (dtype_is_complex(a) || dtype_is_complex(b))
        return dtype_to_complex(dtype_to_real(a) == DTYPE_FLOAT64 ? a : b);
    const int rank = dtype_table[a].rank;
    if (rank != dtype_table[b].rank || a == b)
        return rank > dtype_table[b].rank ? a : b;
    DType next = 0;
    while (dtype_table[next].rank != rank + 1)
        next++;
    return next;
}

/* Whether a result may be written into a target, as by an in-place op: never to a lower kind. */
static inline bool dtype_can_cast(DType from, DType to) {
    return from == to || dtype_kind(from) <= dtype_kind(to);
}
#endif
