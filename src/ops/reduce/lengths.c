#include "ops/reduce/lengths.h"

#include "interop/python_module.h"
#include "ops/common/algebra.h"
#include "ops/common/jvp.h"

enum { OFFSET, SLOPE, LENGTH };

/* The derivative of the slope by the length where that is 0. Elsewhere it means nothing. */
static Variable *curvature(Backward *b) {
    static LazyImport grad = {.module = "varlib._varext", .name = "grad"};
    Variable *slope = b->saved[SLOPE], *length = b->saved[LENGTH];
    Variable *seed = temp(b, op_cast(with_number(b, &eq_op, length, 0), slope->dtype));
    /* The flags are retain_graph, create_graph, only_inputs and allow_unused. */
    PyObject *found = seed ? lazy_call(&grad, "(OOOOOOO)", slope, length, seed, Py_True,
                                       b->create_graph ? Py_True : Py_False, Py_True, Py_True)
                           : NULL;
    if (!found)
        return NULL;
    PyObject *item = PySequence_GetItem(found, 0);
    Py_DECREF(found);
    if (!item || is_variable(item))
        return temp(b, (Variable *)item);
    Py_DECREF(item);
    return temp(b, op_zeros(shape_of(length), length->dtype, length->device));
}

static Variable *spread_curvature(Backward *b) {
    return variable_ref(against_input(b, curvature(b), dims_of(b)));
}

/* The incoming gradient is 0 except where the length is. It is 0 there too if the offset cannot
 * move, as on the diagonal of cdist(x, x). */
static Variable *origin_vjp(Backward *b) {
    bool moves = is_differentiated(&b->grad, 1);
    if (!moves && !find_any_true(with_number(b, &ne_op, b->grad, 0), &moves))
        return NULL;
    return moves ? op_weigh(temp(b, spread_curvature(b)), b->grad) : same_gradient(b);
}

static Variable *origin_jvp(Forward *f) {
    Variable *tangent = f->tangents[OFFSET];
    if (!variable_requires_grad(f->in[LENGTH]))
        return NULL;
    return op_weigh(temp(&f->b, through_vjp(f, spread_curvature, OFFSET, tangent)), tangent);
}

typedef struct {
    DimSet dims; /* all that the node keeps */
    const Variable *model;
} Origin;

static Variable *zeros_like_model(FORWARD_ARGUMENTS) {
    const Variable *model = ((const Origin *)params)->model;
    return op_zeros(shape_of(model), model->dtype, model->device);
}

/* Zeros like `model`, which stand for the offset times the curvature. */
static Variable *at_origin(Backward *b, const Variable *model, Variable *offset, Variable *length,
                           DimSet dims) {
    static const Primitive op = {"CurvatureBackward0",       origin_vjp,
                                 zeros_like_model,           .params_size = sizeof dims,
                                 .saves = {USES_B | USES_C}, .constant_inputs = 2,
                                 .jvp = origin_jvp};
    if (!should_record(&b->grad, 1))
        return constant(b, 0);
    return temp(b, apply(&op, (Variable *[]){offset, b->grad, length}, 3, &(Origin){dims, model}));
}

Variable *recorded_length_gradient(Backward *b, Variable *offset, Variable *length, DimSet dims) {
    Variable *slope = against_input(b, b->grad, dims), *divisor = against_input(b, length, dims);
    if (are_far_from_limits(length))
        return op_mul(slope, over(b, offset, divisor));
    /* A length of 0 is replaced before it divides, or the next derivative would meet 0 * inf. */
    Variable *is_zero = with_number(b, &eq_op, divisor, 0);
    divisor = temp(b, op_where(is_zero, constant(b, 1), divisor));
    Variable *elsewhere = temp(b, op_weigh(over(b, offset, divisor), slope));
    return elsewhere ? op_where(is_zero, at_origin(b, elsewhere, offset, length, dims), elsewhere)
                     : NULL;
}

Variable *length_jvp(Forward *f) {
    if (f->result->grad_fn && !are_far_from_limits(f->result))
        for (DualLevel *level = newest_dual_level; level; level = level->below)
            level->meets_origin = true;
    return (f->op->kernel ? symmetric_jvp : reduction_jvp)(f);
}
