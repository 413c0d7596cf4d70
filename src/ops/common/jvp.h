/* Writing a jvp. Most ops name one of the rules here.
 *
 * A jvp runs after its op, once for each level in which an input has a tangent. Its result may need
 * broadcasting or have another dtype. Written with the ops of ops.h, it is itself differentiable in
 * both modes. `f->b` lends it `temp` and the shorthand of algebra.h. */
#pragma once

#include "ops/common/vjp.h"

/* For an op whose Jacobians are symmetric: the sum of its vjps, each given that input's tangent.
 * It is the default of elementwise ops. */
Variable *symmetric_jvp(Forward *f);

/* The op applied to the tangents. Constant inputs stay as they are. */
Variable *linear_jvp(Forward *f);

/* For an op that is linear in each of two inputs, and adds any third. */
Variable *bilinear_jvp(Forward *f);

/* For a reduction whose params are NULL, for all dimensions, or start with a DimSet. */
Variable *reduction_jvp(Forward *f);

static inline Variable *same_tangent(Forward *f) {
    return variable_ref(f->tangents[0]);
}

static inline Variable *zero_tangent(Forward *Py_UNUSED(f)) {
    return NULL;
}

/* Parts for other rules. */

/* For a Backward of a rule's own, which lends a long formula more temporaries. */
void release_temporaries(Backward *b);

/* What a vjp makes of `grad`, which may be NULL, for one input. It sees `f->b`'s saved values and
 * params, and a node that has only its op and the shapes. */
Variable *through_vjp(Forward *f, Variable *(*vjp)(Backward *b), int input, Variable *grad);

/* An input's tangent times its slopes, for an op each of whose input elements bears on one element
 * of the result. A slope of 0 hides a tangent that is not finite. */
Variable *times_slopes(Forward *f, Variable *(*vjp)(Backward *b), int input);

/* Adds a term, which this consumes and which may be NULL, to a sum that starts as NULL. On failure
 * it releases the sum. */
bool add_term(Variable **sum, Variable *term);

/* For apply_in_levels. */
void *apply_with_tangents(const Primitive *op, Variable *const *in, Py_ssize_t count,
                          const void *params);
