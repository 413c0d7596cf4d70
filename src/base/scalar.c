#include "base/scalar.h"

#include <math.h>

#define LOAD_CASE(dtype, T, make) \
    case dtype:                   \
        return make(*(const T *)element);

Scalar scalar_load(const void *element, DType dtype) {
    switch (dtype) {
        FOR_INTEGERS(LOAD_CASE, integer_scalar)
        FOR_FLOATS(LOAD_CASE, real_scalar)
    default:
        return bool_scalar(*(const uint8_t *)element != 0);
    }
}

#define STORE_CASE(dtype, T, value) \
    case dtype:                     \
        *(T *)element = value;      \
        return;

void scalar_store(void *element, DType dtype, Scalar scalar) {
    switch (dtype) {
        FOR_INTEGERS(STORE_CASE, scalar_as_integer(scalar))
        FOR_FLOATS(STORE_CASE, scalar_as_real(scalar))
    default:
        *(uint8_t *)element = scalar_as_real(scalar) != 0;
    }
}

bool scalar_fits(Scalar scalar, DType dtype) {
    double value = scalar_as_real(scalar);
    const DTypeInfo *info = &dtype_table[dtype];
    if (dtype_is_float(dtype))
        return !isfinite(value) || fabs(value) <= info->largest;
    if (dtype == DTYPE_INT64) /* whose last integer is no double */
        return scalar.kind != KIND_FLOAT || (value >= -0x1p63 && value < 0x1p63);
    const bool wraps = info->first_integer == 0 && scalar.kind != KIND_FLOAT;
    return dtype == DTYPE_BOOL || (value >= (wraps ? -info->last_integer : info->first_integer) &&
                                   value <= info->last_integer);
}
