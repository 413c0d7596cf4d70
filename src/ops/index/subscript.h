/* Indexing with integer arrays and masks. */
#pragma once

#include "ops/index/plan.h"

/* Raises unless the dtype suits a subscript, and warns of a uint8 mask. */
bool check_subscript(const Variable *index);

/* x[subscripts] and x[subscripts] = value, on the terms of plan_subscripts. */
Variable *op_index(Variable *x, const Subscript *subscripts, int count);
bool assign_index(Variable *x, const Subscript *subscripts, int count, Variable *value);

/* Unlike other broadcasting, assignment ignores extra leading dimensions of size 1. */
static inline Variable *without_extra_dims(Variable *value, int ndim) {
    int extra = 0;
    while (value->ndim - extra > ndim && value->sizes[extra] == 1)
        extra++;
    return extra ? op_reshape(value, (Shape){value->ndim - extra, value->sizes + extra})
                 : variable_ref(value);
}
