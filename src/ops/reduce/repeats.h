/* The elementwise step before a reduction, for an input that may be expanded. */
#pragma once

#include "ops/common/elementwise.h"

/* As apply_with_numbers, but the result is expanded wherever a large x is, unless a derivative is
 * wanted for each of the repeats. */
static inline Variable *apply_to_distinct(const Primitive *op, Variable *x, const Scalar *numbers) {
    DimSet repeated = 0;
    for (int d = 0; x && x->numel >= 1024 && d < x->ndim; d++)
        repeated |= strides_of(x)[d] == 0 && x->sizes[d] > 1 ? single_dim(d) : 0;
    if (LIKELY(!repeated) || is_differentiated(&x, 1))
        return x ? apply_with_numbers(op, x, numbers, false) : NULL;
    Variable *result = variable_ref(x);
    for (int d = 0; d < x->ndim; d++)
        if (repeated & single_dim(d))
            Py_XSETREF(result, op_narrow(result, d, 0, 1));
    if (result)
        Py_SETREF(result, apply_with_numbers(op, result, numbers, false));
    Py_XSETREF(result, op_spread(result, repeated, shape_of(x)));
    return result;
}
