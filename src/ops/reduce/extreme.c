/* The largest and smallest elements: max, min, amax, amin, aminmax, argmax and argmin. */
#include "ops/common/elementwise.h"

#include "dispatch/parts.h"
#include "ops/common/dims.h"
#include "ops/common/jvp.h"
#include "ops/common/named_tuple.h"

/* With no index in the result, tied elements share the gradient equally. */
static Variable *shared_vjp(Backward *b) {
    Variable *x = b->saved[0];
    DimSet dims = dims_of(b);
    Shape shape = input_shape(b);
    Variable *extreme = temp(b, op_spread(b->saved[SLOT_RESULT], dims, shape));
    Variable *chosen = temp(b, op_or(temp(b, op_eq(x, extreme)), temp(b, op_ne(x, x))));
    Variable *count = temp(b, op_sum(chosen, dims, b->grad->ndim == shape.ndim));
    Variable *share = temp(b, op_div(b->grad, temp(b, op_cast(count, b->grad->dtype))));
    return op_where(chosen, temp(b, op_spread(share, dims, shape)), constant(b, 0));
}

/* Otherwise the element at the index gets it all. */
static Variable *indexed_vjp(Backward *b) {
    DimSet dims = dims_of(b);
    Shape shape = input_shape(b);
    int64_t sizes[MAX_DIMS];
    for (int d = 0; d < shape.ndim; d++)
        sizes[d] = dims & single_dim(d) ? shape.sizes[d] : 1;
    Variable *positions = temp(b, op_iota((Shape){shape.ndim, sizes}, b->grad->device));
    Variable *chosen = temp(b, op_eq(positions, temp(b, op_spread(b->saved[0], dims, shape))));
    return op_where(chosen, temp(b, op_spread(b->grad, dims, shape)), constant(b, 0));
}

static Variable *indexed_jvp(Forward *f) {
    f->b.saved[0] = *((const DimParams *)f->b.params)->indices;
    return reduction_jvp(f);
}

static bool save_indices(SAVE_ARGUMENTS) {
    node_save_input(node, 0, *((const DimParams *)params)->indices);
    return true;
}

typedef struct {
    Primitive of_all, of_dims, indexed, only_indices, running;
} Extreme;

#define EXTREME(Name, name)                                                                        \
    .of_all = {Name "Backward1", shared_vjp, ALONG_DIM(name##_kernel), .jvp = reduction_jvp,       \
               .saves = {USES_A | USES_RESULT}},                                                   \
    .of_dims = {"A" #name "Backward0", shared_vjp, ALONG_DIM(name##_kernel), .jvp = reduction_jvp, \
                .saves = {USES_A | USES_RESULT}},                                                  \
    .indexed = {Name "Backward0", indexed_vjp, ALONG_DIM(name##_kernel), .jvp = indexed_jvp,       \
                .save = save_indices},                                                             \
    .only_indices = {"arg" #name, ALONG_DIM(name##_kernel)},                                       \
    .running = {"cum" #name, ALONG_DIM(cum##name##_kernel)}

static const Extreme largest = {EXTREME("Max", max)}, smallest = {EXTREME("Min", min)};

/* `if_empty` is the exception for slices with no elements, which PyTorch chooses by overload. */
static Variable *find(const Primitive *op, Variable *x, DimSet dims, bool keepdim,
                      PyObject *if_empty, Variable **indices) {
    if (reduced_count(shape_of(x), dims) == 0)
        return fail(if_empty, "shape %s has no elements along the dimensions to reduce",
                    SHAPE_TEXT(x));
    return apply_to(op, x, &(DimParams){dims, x->dtype, keepdim, 1, indices});
}

Variable *op_amax(Variable *x, DimSet dims, bool keepdim) {
    return x ? find(&largest.of_dims, x, dims, keepdim, PyExc_IndexError, NULL) : NULL;
}

Variable *op_amin(Variable *x, DimSet dims, bool keepdim) {
    return x ? find(&smallest.of_dims, x, dims, keepdim, PyExc_IndexError, NULL) : NULL;
}

static void *call_of_all(const Call *call) {
    const Extreme *op = call->detail;
    Variable *x = call->args[0].tensor;
    return find(&op->of_all, x, all_dims(x->ndim), false, PyExc_RuntimeError, NULL);
}

static void *call_of_dims(const Call *call) {
    const Extreme *op = call->detail;
    Variable *x = call->args[0].tensor;
    const Argument *dim = &call->args[1];
    DimSet dims;
    if (!reduced_dims(dim, x->ndim, &dims))
        return NULL;
    PyObject *if_empty = dim->is_none || !dim->ints.count ? PyExc_RuntimeError : PyExc_IndexError;
    return find(&op->of_dims, x, dims, call->args[2].flag, if_empty, NULL);
}

static bool one_dim_or_all(const Argument *dim, int ndim, DimSet *dims) {
    *dims = all_dims(ndim);
    return dim->is_none || wrap_dims((Ints){1, &dim->integer}, ndim, dims);
}

static void *call_with_indices(const Call *call) {
    const Extreme *op = call->detail;
    Variable *x = call->args[0].tensor, *indices = NULL;
    DimSet dims;
    if (!one_dim_or_all(&call->args[1], x->ndim, &dims))
        return NULL;
    Variable *values = find(&op->indexed, x, dims, call->args[2].flag, PyExc_IndexError, &indices);
    return values_and_indices(values, indices);
}

static void *call_aminmax(const Call *call) {
    Variable *x = call->args[0].tensor;
    const bool keepdim = call->args[2].flag;
    DimSet dims;
    if (!one_dim_or_all(&call->args[1], x->ndim, &dims))
        return NULL;
    PyObject *if_empty = call->args[1].is_none ? PyExc_RuntimeError : PyExc_IndexError;
    Variable *least = find(&smallest.of_dims, x, dims, keepdim, if_empty, NULL);
    return named_pair(MIN_MAX, least, least ? op_amax(x, dims, keepdim) : NULL);
}

/* The index of the extreme among the parts' own, in the whole that they were cut from. */
static Variable *index_among_parts(const Primitive *op, Tensors values, Tensors indices,
                                   Variable **index) {
    Variable *which = NULL, *all = op_stack(values, 0);
    if (all)
        Py_SETREF(all, find(op, all, single_dim(0), false, PyExc_IndexError, &which));
    Variable *chosen = all ? op_iota((Shape){1, &(int64_t){values.count}}, DEVICE_CPU) : NULL;
    Py_XSETREF(chosen, op_eq(chosen, which));
    *index = chosen ? op_stack(indices, 0) : NULL;
    Py_XSETREF(*index, op_mul(*index, chosen));
    Py_XSETREF(*index, op_sum(*index, single_dim(0), false));
    Py_XDECREF(which);
    Py_XDECREF(chosen);
    return result_if(*index, all);
}

static bool is_searched_whole(const Variable *x) {
    return is_copied_whole(x) || x->flags & IS_CONTIGUOUS;
}

/* The extreme of all elements and its index in row-major order, a part at a time. */
static Variable *find_in_parts(const Primitive *op, Variable *x, Variable **index) {
    if (is_searched_whole(x))
        return find(op, x, all_dims(x->ndim), false, PyExc_IndexError, index);
    const int dim = dim_to_cut(x, 0);
    const int64_t stop = strides_of(x)[dim] ? x->sizes[dim] : 1; /* the first of equals wins */
    Variable *values[MAX_PARTS] = {NULL}, *indices[MAX_PARTS] = {NULL};
    int count = 0;
    bool ok = true;
    for (int64_t start = 0; ok && start < stop; start += part_length(x, dim), count++) {
        const Scalar before = integer_scalar(x->numel / x->sizes[dim] * start);
        if ((values[count] = part_from(x, dim, start)))
            Py_SETREF(values[count], find_in_parts(op, values[count], &indices[count]));
        if (values[count])
            Py_SETREF(indices[count], apply_with_numbers(&add_op, indices[count], &before, false));
        ok = values[count] && indices[count];
    }
    Variable *result =
        ok ? index_among_parts(op, (Tensors){count, values}, (Tensors){count, indices}, index)
           : NULL;
    for (int i = 0; i < count; i++) {
        Py_XDECREF(values[i]);
        Py_XDECREF(indices[i]);
    }
    return result;
}

static void *call_indices_only(const Call *call) {
    const Extreme *op = call->detail;
    Variable *x = call->args[0].tensor, *indices = NULL;
    DimSet dims;
    if (x->dtype == DTYPE_BOOL)
        return fail_unsupported_dtype(x->dtype);
    if (!one_dim_or_all(&call->args[1], x->ndim, &dims))
        return NULL;
    if (UNLIKELY(!is_searched_whole(x)) && call->args[1].is_none) {
        Py_XDECREF(find_in_parts(&op->only_indices, x, &indices));
        for (int d = 0; call->args[2].flag && d < x->ndim; d++)
            Py_XSETREF(indices, no_longer_a_view(op_unsqueeze(indices, 0)));
        return indices;
    }
    Py_XDECREF(find(&op->only_indices, x, dims, call->args[2].flag, PyExc_IndexError, &indices));
    return indices;
}

/* Where cummax and cummin need a gradient, varlib/_composed/reductions.py gathers the values. */
static void *call_running_extreme(const Call *call) {
    Variable *x = call->args[0].tensor, *indices = NULL;
    const Extreme *op = call->args[2].flag ? &largest : &smallest;
    DimSet dims;
    if (!one_dim_or_all(&call->args[1], x->ndim, &dims))
        return NULL;
    Variable *values = apply_to(&op->running, x, &(DimParams){dims, x->dtype, true, 1, &indices});
    return values_and_indices(values, indices);
}

const OpDefinition extreme_ops[] = {
    {"max(input: Tensor) -> Tensor",
     "The largest element; the largest along `dim`, with their indices; or maximum(input, other).",
     WITH_OUT, call_of_all, &largest},
    {"max(input: Tensor, other: Tensor) -> Tensor", NULL, WITH_OUT, call_elementwise, &maximum_op},
    {"max(input: Tensor, dim: int, keepdim: bool = False) -> ValuesIndices", NULL, WITH_OUT,
     call_with_indices, &largest},
    {"min(input: Tensor) -> Tensor",
     "The smallest element; the smallest along `dim`, with their indices; or minimum(input, "
     "other).",
     WITH_OUT, call_of_all, &smallest},
    {"min(input: Tensor, other: Tensor) -> Tensor", NULL, WITH_OUT, call_elementwise, &minimum_op},
    {"min(input: Tensor, dim: int, keepdim: bool = False) -> ValuesIndices", NULL, WITH_OUT,
     call_with_indices, &smallest},
    {"amax(input: Tensor, dim: Ints | None = None, keepdim: bool = False) -> Tensor",
     "The largest elements over the given dimensions, or over all.", WITH_OUT, call_of_dims,
     &largest},
    {"amin(input: Tensor, dim: Ints | None = None, keepdim: bool = False) -> Tensor",
     "The smallest elements over the given dimensions, or over all.", WITH_OUT, call_of_dims,
     &smallest},
    {"aminmax(input: Tensor, *, dim: int | None = None, keepdim: bool = False) -> MinMax",
     "The results of amin and of amax.", WITH_OUT, call_aminmax},
    {"argmax(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor",
     "The index of the first largest element along `dim`, or in the flattened input.", WITH_OUT,
     call_indices_only, &largest},
    {"argmin(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor",
     "The index of the first smallest element along `dim`, or in the flattened input.", WITH_OUT,
     call_indices_only, &smallest},
    {"_running_extreme(input: Tensor, dim: int, largest: bool) -> ValuesIndices",
     "cummax or cummin, with no graph.", FUNCTION, call_running_extreme},
    {0},
};
