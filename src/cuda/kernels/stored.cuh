/* What scalar_store makes of a value in an array of T. */
#pragma once

#include "base/scalar.h"

static inline T stored(int64_t value) {
    return T_DTYPE == DTYPE_BOOL ? (T)(value != 0) : (T)value;
}

static inline T stored(double value) {
    if constexpr (T_DTYPE == DTYPE_BOOL)
        return value != 0;
    return dtype_is_float(T_DTYPE) ? (T)value : (T)truncate_to_integer(value);
}

static inline T stored(float value) {
    return T_DTYPE == DTYPE_FLOAT32 ? (T)value : stored((double)value);
}
