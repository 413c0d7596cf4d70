#include "base/scalar.h"

#include <float.h>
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
    switch (dtype) {
    case DTYPE_UINT8:
        return value >= (scalar.kind == KIND_FLOAT ? 0 : -UINT8_MAX) && value <= UINT8_MAX;
    case DTYPE_INT8:
        return value >= INT8_MIN && value <= INT8_MAX;
    case DTYPE_INT16:
        return value >= INT16_MIN && value <= INT16_MAX;
    case DTYPE_INT32:
        return value >= INT32_MIN && value <= INT32_MAX;
    case DTYPE_INT64:
        return scalar.kind != KIND_FLOAT || (value >= -0x1p63 && value < 0x1p63);
    case DTYPE_FLOAT32:
        return !isfinite(value) || fabs(value) <= FLT_MAX;
    default:
        return true;
    }
}
