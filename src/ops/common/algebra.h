/* Shorthand that keeps the derivatives of elementwise ops close to their formulas. Each result is
 * a temporary of the Backward (see `temp`), and NULL passes through. */
#pragma once

#include "ops/common/elementwise.h"

static inline Variable *plus(Backward *b, Variable *x, Variable *y) {
    return temp(b, op_add(x, y));
}

static inline Variable *minus(Backward *b, Variable *x, Variable *y) {
    return temp(b, op_sub(x, y));
}

static inline Variable *times(Backward *b, Variable *x, Variable *y) {
    return temp(b, op_mul(x, y));
}

static inline Variable *over(Backward *b, Variable *x, Variable *y) {
    return temp(b, op_div(x, y));
}

static inline Variable *function_of(Backward *b, const Primitive *op, Variable *x) {
    return temp(b, apply_elementwise(op, &x));
}

static inline Variable *function_of_pair(Backward *b, const Primitive *op, Variable *x,
                                         Variable *y) {
    return temp(b, apply_elementwise(op, (Variable *[]){x, y}));
}

static inline Variable *with_number(Backward *b, const Primitive *op, Variable *x, double y) {
    Variable *number = x ? variable_from_number(real_scalar(y)) : NULL;
    Variable *result = function_of_pair(b, op, x, number);
    Py_XDECREF(number);
    return result;
}

static inline Variable *scaled(Backward *b, Variable *x, double factor) {
    return with_number(b, &mul_op, x, factor);
}

static inline Variable *shifted(Backward *b, Variable *x, double term) {
    return with_number(b, &add_op, x, term);
}

static inline Variable *conjugated(Backward *b, Variable *x) {
    return temp(b, op_conj(x));
}

static inline Variable *one_minus(Backward *b, Variable *x) {
    return minus(b, constant(b, 1), x);
}

/* A saved operand in the dtype that the op computed in, which a mixed pair needs. */
static inline Variable *promoted(Backward *b, int slot) {
    return temp(b, op_cast(b->saved[slot], b->grad->dtype));
}

/* The incoming gradient where the mask holds, or where it does not, and 0 elsewhere. Unlike the
 * rest, these two return a new reference. */
static inline Variable *gradient_where(Backward *b, Variable *mask) {
    return op_where(mask, b->grad, constant(b, 0));
}

static inline Variable *gradient_unless(Backward *b, Variable *mask) {
    return op_where(mask, constant(b, 0), b->grad);
}
