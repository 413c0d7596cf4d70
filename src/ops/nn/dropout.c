/* Zeroing at random during training, with the rest scaled up so that the mean is kept. */
#include "ops/common/elementwise.h"

#include "ops/random/random.h"

/* Where everything is dropped, nothing is drawn. */
static Variable *new_mask(const Variable *x, Shape shape, const Variable *layout, double p) {
    if (p == 1)
        return op_zeros((Shape){0}, x->dtype, x->device);
    double scale = BY_FLOAT(dtype_widened(x->dtype), 1 / (float)(1 - p), 1 / (1 - p));
    int64_t strides[MAX_DIMS];
    return drawn(
        variable_new(x->dtype, x->device, shape, strides_in_order_of(layout, shape, strides)),
        &(Distribution){DRAW_MASK, .probability = 1 - p, .scale = scale},
        &(Argument){.is_none = true});
}

static Variable *drop(const Argument *args, Shape mask_shape, const Variable *layout) {
    Variable *x = args[0].tensor;
    double p = args[1].real;
    if (!(0 <= p && p <= 1))
        return fail(PyExc_ValueError, "the probability must be between 0 and 1, not %s",
                    real_text(p).text);
    if (p == 0 || !args[2].flag || x->numel == 0)
        return variable_ref(x);
    Variable *mask = dtype_is_half(x->dtype) || check_floating_dtype(x)
                         ? new_mask(x, mask_shape, layout, p)
                         : NULL;
    if (!mask)
        return NULL;
    Variable *result =
        args[3].flag ? apply_in_place(&mul_op, (Variable *[]){x, mask}) : op_mul(x, mask);
    Py_DECREF(mask);
    return result;
}

static void *call_dropout(const Call *call) {
    return drop(call->args, shape_of(call->args[0].tensor), call->args[0].tensor);
}

static void *call_dropout_by_mask(const Call *call) {
    return drop(call->args, ints_as_shape(call->args[4].ints), NULL);
}

const OpDefinition dropout_ops[] = {
    {"nn.functional.dropout(input: Tensor, p: float = 0.5, training: bool = True, inplace: Flag = "
     "False) -> Tensor",
     "In training, zeroes each element with probability p and divides the others by 1 - p.",
     FUNCTION, call_dropout},
    {"_dropout_by_mask(input: Tensor, p: float, training: bool, inplace: bool, mask_shape: Ints) "
     "-> Tensor",
     "As dropout, with draws of a shape that broadcasts to the input's.", FUNCTION,
     call_dropout_by_mask},
    {0},
};
