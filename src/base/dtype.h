/* The element types, and the rules for mixing them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* In promotion order. */
typedef enum __attribute__((packed)) {
    DTYPE_BOOL,
    DTYPE_UINT8,
    DTYPE_INT8,
    DTYPE_INT16,
    DTYPE_INT32,
    DTYPE_INT64,
    DTYPE_FLOAT32,
    DTYPE_FLOAT64,
    DTYPE_COUNT,
} DType;

/* X(dtype, C type, ...) for each member of a group. A bool is read as a byte, because borrowed
 * memory can hold values other than 0 and 1, which C's bool must not. */
#define FOR_BOOL(X, ...) X(DTYPE_BOOL, uint8_t, __VA_ARGS__)
#define FOR_INTEGERS(X, ...)             \
    X(DTYPE_UINT8, uint8_t, __VA_ARGS__) \
    X(DTYPE_INT8, int8_t, __VA_ARGS__)   \
    X(DTYPE_INT16, int16_t, __VA_ARGS__) \
    X(DTYPE_INT32, int32_t, __VA_ARGS__) \
    X(DTYPE_INT64, int64_t, __VA_ARGS__)
#define FOR_FLOATS(X, ...)               \
    X(DTYPE_FLOAT32, float, __VA_ARGS__) \
    X(DTYPE_FLOAT64, double, __VA_ARGS__)

#define FOR_DTYPES(X, ...) \
    FOR_BOOL(X, __VA_ARGS__) FOR_INTEGERS(X, __VA_ARGS__) FOR_FLOATS(X, __VA_ARGS__)

typedef enum { KIND_BOOL, KIND_INTEGER, KIND_FLOAT } DTypeKind;

static inline bool dtype_is_float(DType dtype) {
    return dtype >= DTYPE_FLOAT32;
}

static inline DTypeKind dtype_kind(DType dtype) {
    return dtype_is_float(dtype) ? KIND_FLOAT : dtype == DTYPE_BOOL ? KIND_BOOL : KIND_INTEGER;
}

static inline int64_t dtype_size(DType dtype) {
    static const uint8_t sizes[DTYPE_COUNT] = {1, 1, 1, 2, 4, 8, 4, 8};
    return sizes[dtype];
}

static inline const char *dtype_name(DType dtype) {
    static const char *const names[DTYPE_COUNT] = {"bool",  "uint8", "int8",    "int16",
                                                   "int32", "int64", "float32", "float64"};
    return names[dtype];
}

static inline DType dtype_promote(DType a, DType b) {
    if ((a == DTYPE_UINT8 && b == DTYPE_INT8) || (a == DTYPE_INT8 && b == DTYPE_UINT8))
        return DTYPE_INT16;
    return a > b ? a : b;
}

/* Whether a result may be written into a target, as by an in-place op: never to a lower kind. */
static inline bool dtype_can_cast(DType from, DType to) {
    return dtype_kind(from) <= dtype_kind(to);
}
