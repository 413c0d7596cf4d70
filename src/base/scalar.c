#include "base/scalar.h"

#include <math.h>

#define LOAD_CASE(dtype, T, make) \
    case dtype:                   \
        return make(*(const T *)element);

#define HALF_SCALAR(x) real_scalar(WIDEN_HALF(x))
#define REAL_PART_SCALAR(z) real_scalar(RE(z))

Scalar scalar_load(const void *element, DType dtype) {
    switch (dtype) {
        FOR_INTEGERS(LOAD_CASE, integer_scalar)
        FOR_FLOATS(LOAD_CASE, real_scalar)
        FOR_HALVES(LOAD_CASE, HALF_SCALAR)
        FOR_COMPLEX(LOAD_CASE, REAL_PART_SCALAR)
    default:
        return bool_scalar(*(const uint8_t *)element != 0);
    }
}

#define STORE_CASE(dtype, T, value) \
    case dtype:                     \
        *(T *)element = value;      \
        return;

#define STORE_HALF_CASE(dtype, T, value) STORE_CASE(dtype, T, HALF_OF(T, value))

static float odd_float_of(Scalar scalar) {
    return scalar.kind == KIND_FLOAT ? odd_float_of_real(scalar.real)
                                     : odd_float_of_integer(scalar.integer);
}

void scalar_store(void *element, DType dtype, Scalar scalar) {
    switch (dtype) {
        FOR_INTEGERS(STORE_CASE, scalar_as_integer(scalar))
        FOR_FLOATS(STORE_CASE, scalar_as_real(scalar))
        FOR_HALVES(STORE_HALF_CASE, odd_float_of(scalar))
        FOR_COMPLEX(STORE_CASE, scalar_as_real(scalar))
    default:
        *(uint8_t *)element = scalar_as_real(scalar) != 0;
    }
}

Complex128 complex_load(const void *element, DType dtype) {
    switch (dtype) {
        FOR_COMPLEX(LOAD_CASE, (Complex128))
    default:
        return scalar_as_real(scalar_load(element, dtype));
    }
}

void complex_store(void *element, DType dtype, Complex128 value) {
    switch (dtype) {
        FOR_COMPLEX(STORE_CASE, value)
    default:
        scalar_store(element, dtype,
                     dtype == DTYPE_BOOL ? bool_scalar(value != 0) : real_scalar(RE(value)));
    }
}

void element_convert(void *to, DType to_dtype, const void *from, DType from_dtype) {
    if (dtype_is_complex(from_dtype))
        complex_store(to, to_dtype, complex_load(from, from_dtype));
    else
        scalar_store(to, to_dtype, scalar_load(from, from_dtype));
}

bool scalar_fits(Scalar scalar, DType dtype) {
    double value = scalar_as_real(scalar);
    const DTypeInfo *info = &dtype_table[dtype];
    if (dtype_is_inexact(dtype))
        return !isfinite(value) || fabs(value) <= info->largest;
    if (dtype == DTYPE_INT64) /* whose last integer is no double */
        return scalar.kind != KIND_FLOAT || (value >= -0x1p63 && value < 0x1p63);
    const bool wraps = info->first_integer == 0 && scalar.kind != KIND_FLOAT;
    return dtype == DTYPE_BOOL || (value >= (wraps ? -info->last_integer : info->first_integer) &&
                                   value <= info->last_integer);
}
