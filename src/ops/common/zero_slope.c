#include "ops/common/zero_slope.h"

#include "graph/history.h"
#include "ops/common/jvp.h"

static Variable *unchanged_forward(FORWARD_ARGUMENTS) {
    return copy_new(in[0], in[0]->dtype, in[0]->device);
}

static Variable *unchanged_vjp(Backward *b) {
    return b->input == 0 ? same_gradient(b) : zero_gradient(b);
}

static Variable *unchanged_jvp(Forward *f) {
    return unchanged_forward(f->op, f->tangents, 1, NULL);
}

/* The node has not kept its input, so one zero with the input's shape and edge stands for it. */
static Variable *stand_in_for_input(Backward *b) {
    static const int64_t strides[MAX_DIMS];
    const OutputInfo *info = input_info(b);
    Variable *zero = temp(b, op_zeros((Shape){0, strides}, info->dtype, info->device));
    Variable *input = zero ? temp(b, variable_alias_as(zero, input_shape(b), strides, 0)) : NULL;
    const Edge edge = b->node->edges[b->input];
    if (input)
        variable_set_history(input, edge.node, edge.output_nr);
    return input;
}

Variable *record_zero_slope(Backward *b, Variable *gradient) {
    static const Primitive op = {"ZeroSlopeBackward0", unchanged_vjp, unchanged_forward,
                                 .jvp = unchanged_jvp};
    if (grad_mode_off)
        return gradient;
    Variable *input = stand_in_for_input(b);
    Py_SETREF(gradient, input ? apply(&op, (Variable *[]){gradient, input}, 2, NULL) : NULL);
    return gradient;
}
