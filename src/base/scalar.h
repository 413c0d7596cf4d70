/* Single values, on their way between Python numbers and memory. */
#pragma once

#include "base/dtype.h"

/* A real number. It travels in two registers, and so has no room for a complex one: those go as
 * Complex128, as Elements, or as the Variables that stand for Python numbers. */
typedef struct {
    DTypeKind kind;
    union {
        int64_t integer; /* for bools too */
        double real;
    };
} Scalar;

/* Room for one element of any dtype. */
typedef union {
    char bytes[16];
    int64_t integer;
    double real;
    float single;
} Element;

static inline Scalar real_scalar(double value) {
    Scalar scalar = {.kind = KIND_FLOAT, .real = value};
    return scalar;
}

static inline Scalar integer_scalar(int64_t value) {
    Scalar scalar = {.kind = KIND_INTEGER, .integer = value};
    return scalar;
}

static inline Scalar bool_scalar(bool value) {
    Scalar scalar = {.kind = KIND_BOOL, .integer = value};
    return scalar;
}

/* C leaves the conversion of NaN and of huge values undefined; this gives what x86 gives. */
static inline int64_t truncate_to_integer(double value) {
    return value >= -0x1p63 && value < 0x1p63 ? (int64_t)value : INT64_MIN;
}

static inline double scalar_as_real(Scalar scalar) {
    return scalar.kind == KIND_FLOAT ? scalar.real : (double)scalar.integer;
}

static inline int64_t scalar_as_integer(Scalar scalar) {
    return scalar.kind == KIND_FLOAT ? truncate_to_integer(scalar.real) : scalar.integer;
}

/* Of a complex element, the real part. */
Scalar scalar_load(const void *element, DType dtype);

Complex128 complex_load(const void *element, DType dtype);

/* Into a real dtype goes the real part, except that a bool is true for any number but 0. */
void complex_store(void *element, DType dtype, Complex128 value);

/* One element's cast. */
void element_convert(void *to, DType to_dtype, const void *from, DType from_dtype);

/* Integers wrap around, as in a cast. */
void scalar_store(void *element, DType dtype, Scalar scalar);

/* Whether storing keeps the value, rounding aside. uint8 takes -255 to -1 as well, by wrapping. */
bool scalar_fits(Scalar scalar, DType dtype);

/* Element `index` of an array of a float dtype. */
static inline double load_real(const void *data, DType dtype, int64_t index) {
    return BY_FLOAT(dtype, ((const float *)data)[index], ((const double *)data)[index]);
}

/* scalar_store into element `index` of an array, with the usual dtypes inline. */

static inline void store_real(char *out, DType dtype, int64_t index, double value) {
    if (dtype_is_float(dtype))
        BY_FLOAT(dtype, ((float *)out)[index] = (float)value, ((double *)out)[index] = value);
    else
        scalar_store(out + index * dtype_size(dtype), dtype, real_scalar(value));
}

static inline void store_integer(char *out, DType dtype, int64_t index, int64_t value) {
    if (dtype == DTYPE_INT64)
        ((int64_t *)out)[index] = value;
    else
        scalar_store(out + index * dtype_size(dtype), dtype, integer_scalar(value));
}
