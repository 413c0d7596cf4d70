/* Views that show all of a Variable's elements, in another arrangement. */
#include "ops/common/vjp.h"

#include "ops/common/dims.h"
#include "ops/common/in_place.h"
#include "ops/common/jvp.h"

static Variable *view_with(Variable *x, const Layout *layout) {
    return view_new(x, layout_shape(layout), layout->strides, x->offset);
}

/* view, reshape, flatten, squeeze and unsqueeze keep the order of the elements. */

static Variable *reshape_vjp(Backward *b) {
    return op_reshape(b->grad, input_shape(b));
}

typedef struct {
    Shape wanted;
    bool may_copy;
} Reshaping;

static Variable *reshape_forward(FORWARD_ARGUMENTS) {
    const Reshaping *p = params;
    Variable *x = in[0];
    int64_t sizes[MAX_DIMS], strides[MAX_DIMS];
    if (!resolve_sizes(p->wanted, x->numel, sizes))
        return fail(PyExc_RuntimeError, "shape %s is invalid for the %lld elements of shape %s",
                    shape_text(p->wanted).text, (long long)x->numel, SHAPE_TEXT(x));
    Shape shape = {p->wanted.ndim, sizes};
    if (x->flags & IS_CONTIGUOUS)
        return view_new(x, shape, NULL, x->offset);
    if (strides_for_view(shape_of(x), strides_of(x), shape, strides))
        return view_new(x, shape, strides, x->offset);
    if (!p->may_copy)
        return fail(PyExc_RuntimeError,
                    "shape %s with strides %s cannot be viewed as %s; use reshape, which may copy",
                    SHAPE_TEXT(x), shape_text((Shape){x->ndim, strides_of(x)}).text,
                    shape_text(shape).text);
    Variable *copy = copy_contiguous(x, x->dtype);
    if (copy)
        Py_SETREF(copy, variable_alias_as(copy, shape, NULL, 0));
    return copy;
}

static Variable *reshape(Variable *x, Shape wanted, bool may_copy) {
    static const Primitive op = {"ViewBackward0", reshape_vjp, .forward = reshape_forward,
                                 .jvp = linear_jvp};
    return apply_to(&op, x, &(Reshaping){wanted, may_copy});
}

Variable *op_reshape(Variable *x, Shape shape) {
    return reshape(x, shape, true);
}

static void *call_view(const Call *call) {
    return reshape(call->args[0].tensor, ints_as_shape(call->args[1].ints), false);
}

static void *call_reshape(const Call *call) {
    return reshape(call->args[0].tensor, ints_as_shape(call->args[1].ints), true);
}

static void *call_view_as(const Call *call) {
    return reshape(call->args[0].tensor, shape_of(call->args[1].tensor), false);
}

static void *call_reshape_as(const Call *call) {
    return reshape(call->args[0].tensor, shape_of(call->args[1].tensor), true);
}

static void *call_flatten(const Call *call) {
    Variable *x = call->args[0].tensor;
    int first, last;
    if (!wrap_dim(call->args[1].integer, x->ndim, &first) ||
        !wrap_dim(call->args[2].integer, x->ndim, &last))
        return NULL;
    if (first > last)
        return fail(PyExc_RuntimeError, "start_dim %d comes after end_dim %d", first, last);
    if (first == last && x->ndim)
        return variable_ref(x);
    int64_t sizes[MAX_DIMS] = {1};
    int ndim = 0;
    for (int d = 0; d < x->ndim; d++) {
        if (d > first && d <= last)
            sizes[ndim - 1] *= x->sizes[d];
        else
            sizes[ndim++] = x->sizes[d];
    }
    return op_reshape(x, (Shape){ndim ? ndim : 1, sizes});
}

static Variable *squeeze(FORWARD_ARGUMENTS) {
    Variable *x = in[0];
    Layout layout;
    layout.ndim = 0;
    for (int d = 0; d < x->ndim; d++)
        if (x->sizes[d] != 1 || !(*(const DimSet *)params & single_dim(d)))
            layout_append(&layout, x->sizes[d], strides_of(x)[d]);
    return view_with(x, &layout);
}

static void *call_squeeze(const Call *call) {
    static const Primitive op = {"SqueezeBackward0", reshape_vjp, .forward = squeeze};
    Variable *x = call->args[0].tensor;
    DimSet dims = all_dims(x->ndim);
    if (!call->args[1].is_none && !wrap_dims(call->args[1].ints, x->ndim, &dims))
        return NULL;
    return apply_to(&op, x, &dims);
}

static Variable *unsqueeze(FORWARD_ARGUMENTS) {
    Variable *x = in[0];
    if (!check_ndim(x->ndim + 1))
        return NULL;
    Layout layout;
    layout.ndim = 0;
    for (int d = 0; d <= x->ndim; d++) {
        if (d == *(const int *)params)
            layout_append(&layout, 1, d < x->ndim ? x->sizes[d] * strides_of(x)[d] : 1);
        if (d < x->ndim)
            layout_append(&layout, x->sizes[d], strides_of(x)[d]);
    }
    return view_with(x, &layout);
}

Variable *op_unsqueeze(Variable *x, int dim) {
    static const Primitive op = {"UnsqueezeBackward0", reshape_vjp, .forward = unsqueeze};
    return apply_to(&op, x, &dim);
}

static void *call_unsqueeze(const Call *call) {
    Variable *x = call->args[0].tensor;
    int dim;
    return wrap_dim(call->args[1].integer, x->ndim + 1, &dim) ? op_unsqueeze(x, dim) : NULL;
}

/* permute and transpose. The params are the new order, and a node keeps the one that undoes it. */

static Variable *permute(FORWARD_ARGUMENTS) {
    const int64_t *order = params;
    Variable *x = in[0];
    Layout layout;
    layout.ndim = 0;
    for (int d = 0; d < x->ndim; d++)
        layout_append(&layout, x->sizes[order[d]], strides_of(x)[order[d]]);
    return view_with(x, &layout);
}

static bool save_inverse(SAVE_ARGUMENTS) {
    const int64_t *order = params;
    int64_t *inverse = node_reserve_params(node, result->ndim * sizeof *order);
    for (int d = 0; inverse && d < result->ndim; d++)
        inverse[order[d]] = d;
    return inverse != NULL;
}

static const Primitive permute_op = {"PermuteBackward0", same_op_vjp, permute,
                                     .save = save_inverse};
static const Primitive transpose_op = {"TransposeBackward0", same_op_vjp, permute,
                                       .save = save_inverse};
static const Primitive t_op = {"TBackward0", same_op_vjp, permute, .save = save_inverse};

Variable *op_permute(Variable *x, const int64_t *order) {
    return apply_to(&permute_op, x, order);
}

static void *call_permute(const Call *call) {
    Variable *x = call->args[0].tensor;
    Ints dims = call->args[1].ints;
    DimSet seen;
    if (dims.count != x->ndim)
        return fail(PyExc_RuntimeError, "dims %s do not match the %d dimensions of shape %s",
                    shape_text(ints_as_shape(dims)).text, x->ndim, SHAPE_TEXT(x));
    if (!wrap_dims(dims, x->ndim, &seen))
        return NULL;
    int64_t order[MAX_DIMS];
    for (int d = 0; d < x->ndim; d++)
        order[d] = dims.values[d] + (dims.values[d] < 0 ? x->ndim : 0);
    return op_permute(x, order);
}

Variable *op_transpose(Variable *x, int dim0, int dim1) {
    if (!x)
        return NULL;
    int64_t order[MAX_DIMS];
    for (int d = 0; d < x->ndim; d++)
        order[d] = d == dim0 ? dim1 : d == dim1 ? dim0 : d;
    return apply_to(&transpose_op, x, order);
}

static void *call_transpose(const Call *call) {
    Variable *x = call->args[0].tensor;
    int dim0, dim1;
    if (!wrap_dim(call->args[1].integer, x->ndim, &dim0) ||
        !wrap_dim(call->args[2].integer, x->ndim, &dim1))
        return NULL;
    return op_transpose(x, dim0, dim1);
}

static Variable *reverse_dims(Variable *x, const Primitive *op) {
    int64_t order[MAX_DIMS];
    for (int d = 0; d < x->ndim; d++)
        order[d] = x->ndim - 1 - d;
    return apply_to(op, x, order);
}

Variable *op_reverse_dims(Variable *x) {
    return x ? reverse_dims(x, &permute_op) : NULL;
}

Variable *op_matrix_transpose(Variable *x) {
    if (x && x->ndim == 1)
        return fail(PyExc_RuntimeError, "expected matrices, but got shape %s", SHAPE_TEXT(x));
    return x ? op_transpose(x, x->ndim - 2, x->ndim - 1) : NULL;
}

static void *call_t(const Call *call) {
    Variable *x = call->args[0].tensor;
    if (x->ndim > 2)
        return fail(PyExc_RuntimeError, "expected at most 2 dimensions, but got shape %s",
                    SHAPE_TEXT(x));
    return reverse_dims(x, &t_op);
}

/* expand */

static Variable *expand_forward(FORWARD_ARGUMENTS) {
    const Shape wanted = *(const Shape *)params;
    Variable *x = in[0];
    int extra = wanted.ndim - x->ndim;
    Layout layout;
    layout.ndim = 0;
    for (int d = 0; d < wanted.ndim && extra >= 0; d++) {
        bool is_old = d >= extra;
        int64_t size = wanted.sizes[d] == -1 && is_old ? x->sizes[d - extra] : wanted.sizes[d];
        bool is_kept = is_old && size == x->sizes[d - extra];
        layout_append(&layout, size, is_kept ? strides_of(x)[d - extra] : 0);
    }
    if (extra < 0 || !shape_expands_to(shape_of(x), layout_shape(&layout)))
        return fail(PyExc_RuntimeError, "shape %s cannot be expanded to %s", SHAPE_TEXT(x),
                    shape_text(wanted).text);
    return view_with(x, &layout);
}

static Variable *expand(Variable *x, Shape wanted) {
    static const Primitive op = {"ExpandBackward0", same_gradient, .forward = expand_forward};
    return apply_to(&op, x, &wanted);
}

static void *call_expand(const Call *call) {
    return expand(call->args[0].tensor, ints_as_shape(call->args[1].ints));
}

static void *call_expand_as(const Call *call) {
    return expand(call->args[0].tensor, shape_of(call->args[1].tensor));
}

/* The in-place forms, which change the layout and leave the elements. The detail is the view op.
 * The first argument is an `object`, because a locked Variable could not be changed. */

typedef struct {
    void *(*call)(const Call *call);
} ViewOp;

static void *call_rearrange_in_place(const Call *call) {
    Variable *x = (Variable *)call->args[0].object;
    Call on_tensor = *call;
    on_tensor.args[0].tensor = x;
    if (!variable_lock_layout(x))
        return NULL;
    Variable *view = ((const ViewOp *)call->detail)->call(&on_tensor);
    variable_unlock_layout(x);
    bool done = view && become_view(x, view);
    Py_XDECREF(view);
    return done ? variable_ref(x) : NULL;
}

#define REARRANGE_IN_PLACE(signature, view_op)                                                    \
    {signature " -> Tensor",                                                                      \
     "Gives this Variable the layout of the view that the op without the underscore would make.", \
     METHOD, call_rearrange_in_place, (&(const ViewOp){view_op})}

const OpDefinition reshape_ops[] = {
    {"view(input: Tensor, *size: Ints) -> Tensor",
     "The same memory under another shape, in which one size may be -1.", METHOD, call_view},
    {"reshape(input: Tensor, *shape: Ints) -> Tensor",
     "The same elements under another shape: a view if the strides allow, and otherwise a copy.",
     PLAIN, call_reshape},
    {"flatten(input: Tensor, start_dim: int = 0, end_dim: int = -1) -> Tensor",
     "A reshape that merges a range of dimensions.", PLAIN, call_flatten},
    {"squeeze(input: Tensor, dim: Ints | None = None) -> Tensor",
     "A view without the dimensions of size 1, or without those of them that are given.", PLAIN,
     call_squeeze},
    {"unsqueeze(input: Tensor, dim: int) -> Tensor", "A view with a new dimension of size 1.",
     PLAIN, call_unsqueeze},
    {"permute(input: Tensor, *dims: Ints) -> Tensor", "A view with the dimensions in a new order.",
     PLAIN, call_permute},
    {"transpose(input: Tensor, dim0: int, dim1: int) -> Tensor",
     "A view with two dimensions swapped.", PLAIN, call_transpose},
    {"t(input: Tensor) -> Tensor", "The transpose of a matrix, as a view.", PLAIN, call_t},
    {"expand(input: Tensor, *size: Ints) -> Tensor",
     "A view that repeats dimensions of size 1. A size of -1 keeps a dimension as it is.", METHOD,
     call_expand},
    {"broadcast_to(input: Tensor, *size: Ints) -> Tensor", "Another name for expand.", PLAIN,
     call_expand},
    {"expand_as(input: Tensor, other: Tensor) -> Tensor", "expand, to other's shape.", METHOD,
     call_expand_as},
    {"view_as(input: Tensor, other: Tensor) -> Tensor", "view, with other's shape.", METHOD,
     call_view_as},
    {"reshape_as(input: Tensor, other: Tensor) -> Tensor", "reshape, to other's shape.", METHOD,
     call_reshape_as},
    {"swapaxes(input: Tensor, axis0: int, axis1: int) -> Tensor", "Another name for transpose.",
     PLAIN, call_transpose},
    {"swapdims(input: Tensor, dim0: int, dim1: int) -> Tensor", "Another name for transpose.",
     PLAIN, call_transpose},
    REARRANGE_IN_PLACE("squeeze_(input: object, dim: Ints | None = None)", call_squeeze),
    REARRANGE_IN_PLACE("unsqueeze_(input: object, dim: int)", call_unsqueeze),
    REARRANGE_IN_PLACE("transpose_(input: object, dim0: int, dim1: int)", call_transpose),
    REARRANGE_IN_PLACE("swapaxes_(input: object, axis0: int, axis1: int)", call_transpose),
    REARRANGE_IN_PLACE("swapdims_(input: object, dim0: int, dim1: int)", call_transpose),
    REARRANGE_IN_PLACE("t_(input: object)", call_t),
    {0},
};
