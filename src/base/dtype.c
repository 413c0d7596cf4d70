#include "base/dtype.h"

#include <float.h>

#define FIELDS(...) __VA_ARGS__
#define ENTRY(dtype, T, name, facts, kind) [dtype] = {name, kind, FIELDS facts},
const DTypeInfo dtype_table[DTYPE_COUNT] = {
    BOOL_ROWS(ENTRY, KIND_BOOL) INTEGER_ROWS(ENTRY, KIND_INTEGER) FLOAT_ROWS(ENTRY, KIND_FLOAT)
        HALF_ROWS(ENTRY, KIND_FLOAT) COMPLEX_ROWS(ENTRY, KIND_COMPLEX)};

_Static_assert(sizeof (DType[]){FOR_FLOATS(DTYPE_ITSELF, 0)} == 2 * sizeof(DType),
               "BY_FLOAT needs an argument for each float dtype");
