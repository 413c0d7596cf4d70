/* Writing a vjp, and all that an op's file needs of dispatch/.
 *
 * The engine calls a node's vjp once for each input that needs a gradient. The result may have a
 * broadcast shape or another dtype: the engine sums and casts it to suit the input. Written with
 * the ops of ops.h, a vjp is itself differentiable, so every order works. */
#pragma once

#include "dispatch/along_dim.h"
#include "dispatch/apply.h"
#include "dispatch/copy.h"
#include "dispatch/map.h"
#include "dispatch/predicates.h"
#include "ops/ops.h"

/* Consumes an intermediate result, which may be NULL, and lends it back until the vjp returns. */
static inline Variable *temp(Backward *b, Variable *value) {
    if (UNLIKELY(b->temporary_count == MAX_TEMPORARIES)) {
        Py_XDECREF(value);
        return fail(PyExc_SystemError, "the derivative needs more than MAX_TEMPORARIES");
    }
    return b->temporaries[b->temporary_count++] = value;
}

/* A node that saves nothing in this slot can keep there what all its inputs' gradients use. */
enum { SHARED_SLOT = SAVED_SLOTS - 1 };

/* Consumes the value, which may be NULL. The engine releases it with the saved values. */
static inline bool share_between_inputs(Backward *b, Variable *value) {
    if (value && !variable_lock_layout(value))
        Py_CLEAR(value);
    return (b->saved[SHARED_SLOT] = value) != NULL;
}

static inline Variable *constant(Backward *b, double value) {
    return temp(b, variable_from_number(real_scalar(value)));
}

/* Of an op whose params start with its dimensions, as DimParams do. */
static inline DimSet dims_of(const Backward *b) {
    return *(const DimSet *)b->params;
}

/* What the current input was like in the forward pass. */
static inline const OutputInfo *input_info(const Backward *b) {
    return edge_output(&b->node->edges[b->input]);
}

static inline Shape input_shape(const Backward *b) {
    return output_shape(input_info(b));
}

static inline Variable *zeros_for(const OutputInfo *info) {
    return op_zeros(output_shape(info), info->dtype, info->device);
}

static inline Variable *zero_gradient(Backward *b) {
    return zeros_for(input_info(b));
}

/* For a linear op whose transpose is the op itself, with the params that its node keeps. */
static inline Variable *same_op_vjp(Backward *b) {
    return apply_to(b->node->op, b->grad, b->params);
}
