/* Indexing with integer arrays and masks, and the ops that do the same under other names. */
#include "ops/index/subscript.h"

#include "interop/python_module.h"
#include "ops/common/elementwise.h"
#include "ops/common/in_place.h"

bool check_subscript(const Variable *index) {
    if (index->dtype == DTYPE_UINT8)
        return warn(PyExc_UserWarning,
                    "a uint8 index acts as a mask, which is deprecated; use dtype bool");
    return index->dtype == DTYPE_BOOL || index->dtype == DTYPE_INT32 ||
           index->dtype == DTYPE_INT64 ||
           fail(PyExc_IndexError, "an index must have dtype int64, int32 or bool, not %s",
                dtype_name(index->dtype));
}

Variable *op_index(Variable *x, const Subscript *subscripts, int count) {
    static const Primitive op = INDEX_READ("IndexBackward0");
    IndexPlan plan;
    if (!plan_subscripts(&plan, shape_of(x), subscripts, count))
        return NULL;
    return plan_finish(&plan, NULL, index_read(&plan, x, &op));
}

/* As in PyTorch, only a number, or a single value for a single mask, changes its dtype. */
static Variable *value_to_put(const Variable *x, const Subscript *subscripts, int count,
                              Variable *value) {
    if (value->flags & IS_NUMBER)
        return fill_value_for(x, value);
    bool fills = count == 1 && is_mask(subscripts[0].index) && value->numel == 1;
    bool are_integers = true; /* with which this would be a plain assignment */
    for (int i = 0; i < count; i++)
        are_integers &= subscripts[i].is_integer;
    if (!fills && !are_integers)
        return variable_ref(value);
    return warn_if_imaginary_is_lost(value, x->dtype) ? op_cast(value, x->dtype) : NULL;
}

/* One value for one mask needs no positions, whose count a device would have to be waited for, and
 * which under vmap differs between samples. */
static bool is_fill_without_positions(const Variable *x, const Subscript *subscripts, int count,
                                      const Variable *value) {
    return count == 1 && (device_is_cuda(x->device) || is_batched(subscripts->index)) &&
           is_mask(subscripts->index) && subscripts->index->device == x->device &&
           value->numel == 1;
}

static Variable *fill_under_mask(Variable *x, const Subscript *subscript, Variable *value,
                                 bool in_place) {
    if (!check_mask_fits(subscript, shape_of(x)))
        return NULL;
    int64_t sizes[MAX_DIMS];
    const Shape aligned = {x->ndim - subscript->dim, sizes};
    for (int d = 0; d < aligned.ndim; d++)
        sizes[d] = d < subscript->index->ndim ? subscript->index->sizes[d] : 1;
    /* The gradient must not see later changes to the user's mask. */
    Variable *mask = is_differentiated((Variable *[]){x, value}, 2)
                         ? copy_contiguous(subscript->index, DTYPE_BOOL)
                         : op_cast(subscript->index, DTYPE_BOOL);
    Py_XSETREF(mask, op_reshape(mask, aligned));
    Variable *single = mask ? value_to_put(x, subscript, 1, value) : NULL;
    if (single)
        Py_SETREF(single, without_extra_dims(single, 0));
    Variable *result = single ? run_elementwise(&(Call){.in_place = in_place}, &masked_fill_op,
                                                (Variable *[]){x, mask, single})
                              : NULL;
    Py_XDECREF(mask);
    Py_XDECREF(single);
    return result;
}

static Variable *index_put(Variable *x, const Subscript *subscripts, int count, Variable *value,
                           Combine combine, bool in_place) {
    static const Primitive op = INDEX_WRITE("IndexPutBackward0");
    if (combine == REPLACE && is_fill_without_positions(x, subscripts, count, value))
        return fill_under_mask(x, subscripts, value, in_place);
    IndexPlan plan;
    if (!plan_subscripts(&plan, shape_of(x), subscripts, count))
        return NULL;
    Variable *part = value_to_put(x, subscripts, count, value);
    if (part)
        Py_SETREF(part, without_extra_dims(part, plan.ndim));
    return plan_finish(&plan, part, index_write(&plan, x, part, combine, in_place, &op));
}

bool assign_index(Variable *x, const Subscript *subscripts, int count, Variable *value) {
    Variable *result = index_put(x, subscripts, count, value, REPLACE, true);
    Py_XDECREF(result);
    return result != NULL;
}

static void *call_index_put(const Call *call) {
    Variable *x = call->args[0].tensor;
    Tensors indices = call->args[1].tensors;
    if (indices.count == 0)
        return fail(PyExc_RuntimeError, "expected at least one index");
    Subscript subscripts[MAX_DIMS];
    for (int i = 0, dim = 0; i < indices.count; i++) {
        Variable *index = indices.items[i];
        if (i == MAX_DIMS || dim + dims_indexed_by(index) > x->ndim)
            return fail(PyExc_IndexError, "too many indices for shape %s", SHAPE_TEXT(x));
        if (!check_subscript(index))
            return NULL;
        subscripts[i] = (Subscript){index, dim};
        dim += dims_indexed_by(index);
    }
    return index_put(x, subscripts, (int)indices.count, call->args[2].tensor,
                     call->args[3].flag ? ADD : REPLACE, call->in_place);
}

/* take and put, which index the flattened input. */

static bool flat_plan(const Call *call, const char *op, IndexPlan *plan) {
    Variable *x = call->args[0].tensor, *index = call->args[1].tensor;
    return check_index_dtype(index, PyExc_RuntimeError) &&
           plan_slices(plan, shape_of(x), 0, x->ndim, index,
                       (IndexRule){PyExc_IndexError, .wraps = true, .op = op});
}

static void *call_take(const Call *call) {
    static const Primitive op = INDEX_READ("TakeBackward0");
    IndexPlan plan;
    if (!flat_plan(call, "take", &plan))
        return NULL;
    return plan_finish(&plan, NULL, index_read(&plan, call->args[0].tensor, &op));
}

static void *call_put(const Call *call) {
    static const Primitive op = INDEX_WRITE("PutBackward0");
    Variable *index = call->args[1].tensor, *source = call->args[2].tensor;
    if (index->numel != source->numel)
        return fail(PyExc_IndexError, "the index has %lld elements, but the source has %lld",
                    (long long)index->numel, (long long)source->numel);
    IndexPlan plan;
    if (!flat_plan(call, "put", &plan))
        return NULL;
    Variable *part = op_reshape(source, shape_of(index));
    return plan_finish(&plan, part,
                       index_write(&plan, call->args[0].tensor, part,
                                   call->args[3].flag ? ADD : REPLACE, call->in_place, &op));
}

/* The mask has x's shape. */
static Variable *scatter_under(Variable *x, Variable *mask, Variable *source, bool in_place) {
    static const Primitive op = INDEX_WRITE("MaskedScatterBackward0");
    IndexPlan plan;
    if (!plan_subscripts(&plan, shape_of(x), &(Subscript){mask, 0}, 1))
        return NULL;
    const int64_t count = plan.positions->numel;
    Variable *part =
        count <= source->numel
            ? op_reshape(source, (Shape){1, &source->numel})
            : fail(PyExc_RuntimeError, "the mask selects %lld elements, but source has %lld",
                   (long long)count, (long long)source->numel);
    Py_XSETREF(part, op_narrow(part, 0, 0, count));
    return plan_finish(&plan, part, index_write(&plan, x, part, REPLACE, in_place, &op));
}

static void *call_masked_scatter(const Call *call) {
    static LazyImport general = {.module = "varlib._composed.indexing", .name = "masked_scatter"};
    Variable *x = call->args[0].tensor, *mask = call->args[1].tensor,
             *source = call->args[2].tensor;
    if (mask->dtype == DTYPE_BOOL && x->ndim && shape_equal(shape_of(x), shape_of(mask)) &&
        !storage_batch(mask->storage))
        return scatter_under(x, mask, source, call->in_place);
    PyObject *result = lazy_call(&general, "(OOO)", x, mask, source);
    if (result && !is_variable(result))
        Py_SETREF(result, fail(PyExc_SystemError, "expected a Variable, but got %R", result));
    return call->in_place ? (void *)assigned(x, (Variable *)result) : result;
}

const OpDefinition subscript_ops[] = {
    {"index_put(input: Tensor, indices: Tensors, values: Tensor, accumulate: bool = False) -> "
     "Tensor",
     "input after input[indices] = values. With `accumulate`, every value is added instead.",
     PLAIN | IN_PLACE, call_index_put},
    {"take(input: Tensor, index: Tensor) -> Tensor",
     "The elements at the given positions of the flattened input.", WITH_OUT, call_take},
    {"put(input: Tensor, index: Tensor, source: Tensor, accumulate: bool = False) -> Tensor",
     "input, with `source` written or added at the given positions of the flattened input.",
     PLAIN | IN_PLACE, call_put},
    {"masked_scatter(input: Tensor, mask: Tensor, source: Tensor) -> Tensor",
     "input, with the first elements of `source`, in order, where the mask holds.",
     PLAIN | IN_PLACE, call_masked_scatter},
    {0},
};
