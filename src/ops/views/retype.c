/* Views of the same memory in another dtype: the parts of complex numbers, and raw bytes. */
#include "ops/common/dims.h"
#include "ops/common/vjp.h"

/* Whether the offset and the strides can be counted in bytes. Those that lead to no element, as in
 * an empty Variable, are not bounded by the storage. */
static bool has_layout_in_bytes(const Variable *x) {
    const int64_t limit = INT64_MAX / dtype_size(x->dtype);
    for (int d = 0; d < x->ndim; d++)
        if (strides_of(x)[d] > limit)
            return false;
    return x->offset <= limit;
}

#define OVERFLOWS "the offset or a stride overflows 64 bits"

/* From complex numbers to their parts. The detail says which. */

typedef enum { REAL_PART, IMAGINARY_PART, BOTH_PARTS } Parts;

static Variable *parts_forward(FORWARD_ARGUMENTS) {
    Variable *z = in[0];
    const Parts parts = *(const Parts *)op->detail;
    if (!dtype_is_complex(z->dtype))
        return fail(PyExc_RuntimeError, "expected a complex dtype, not %s", dtype_name(z->dtype));
    if (parts == BOTH_PARTS && !check_ndim(z->ndim + 1))
        return NULL;
    if (!has_layout_in_bytes(z))
        return fail(PyExc_RuntimeError, "cannot view the parts of shape %s: " OVERFLOWS,
                    SHAPE_TEXT(z));
    Layout layout;
    layout_of_parts(shape_of(z), strides_of(z), parts == BOTH_PARTS, &layout);
    return view_retyped(z, dtype_to_real(z->dtype), layout_shape(&layout), layout.strides,
                        2 * z->offset + (parts == IMAGINARY_PART));
}

static Variable *imag_vjp(Backward *b) {
    return op_complex(constant(b, 0), b->grad);
}

static Variable *view_as_real_vjp(Backward *b) {
    return op_as_complex(b->grad);
}

#define PARTS_VIEW(name, vjp, parts) {name, vjp, parts_forward, .detail = (&(const Parts){parts})}

static const Primitive real_op = PARTS_VIEW("RealBackward0", same_gradient, REAL_PART);
static const Primitive imag_op = PARTS_VIEW("ImagBackward0", imag_vjp, IMAGINARY_PART);
static const Primitive as_real_op = PARTS_VIEW("ViewAsRealBackward0", view_as_real_vjp, BOTH_PARTS);

Variable *op_real(Variable *x) {
    return x && dtype_is_complex(x->dtype) ? apply_to(&real_op, x, NULL) : variable_ref(x);
}

Variable *op_imag(Variable *z) {
    return apply_to(&imag_op, z, NULL);
}

Variable *op_view_as_real(Variable *z) {
    return apply_to(&as_real_op, z, NULL);
}

/* To another size of element, which the last dimension makes up for. */

/* Why x's bytes cannot be seen as elements of that dtype, or NULL once `layout` has them so. */
static const char *retyped_layout(const Variable *x, DType dtype, Layout *layout) {
    const int64_t from = dtype_size(x->dtype), to = dtype_size(dtype);
    const int last = x->ndim - 1;
    if (!has_layout_in_bytes(x))
        return OVERFLOWS;
    if (from != to && (last < 0 || (strides_of(x)[last] != 1 && x->numel)))
        return "the last dimension must have a stride of 1";
    if (from != to && x->sizes[last] > INT64_MAX / from)
        return "the last size overflows 64 bits";
    if (from != to && x->sizes[last] * from % to)
        return "the last dimension must hold whole elements";
    if (x->offset * from % to)
        return "the storage offset must be a whole number of elements";
    if (address_range(x).start % dtype_size(dtype_to_real(dtype)))
        return "the memory must be aligned for that dtype";
    layout->ndim = 0;
    layout->offset = x->offset * from / to;
    for (int d = 0; d < x->ndim; d++) {
        const int64_t size = x->sizes[d], step = strides_of(x)[d] * from;
        if (d == last && from != to)
            layout_append(layout, size * from / to, 1);
        else if (step % to == 0 || size == 1 || !x->numel)
            layout_append(layout, size, step / to);
        else
            return "each stride but the last must be a whole number of elements";
    }
    return NULL;
}

static bool lay_out_retyped(const Variable *x, DType dtype, Layout *layout) {
    const char *obstacle = retyped_layout(x, dtype, layout);
    return !obstacle || fail(PyExc_RuntimeError,
                             "cannot view %s of shape %s, strides %s and offset %lld as %s: %s",
                             dtype_name(x->dtype), SHAPE_TEXT(x),
                             shape_text((Shape){x->ndim, strides_of(x)}).text, (long long)x->offset,
                             dtype_name(dtype), obstacle);
}

/* As in PyTorch, the result shares the memory and its version, and has no part in the graph. */
static void *call_view_as_dtype(const Call *call) {
    Variable *x = call->args[0].tensor;
    const DType dtype = call->args[1].dtype;
    Layout layout;
    return lay_out_retyped(x, dtype, &layout)
               ? variable_retyped(x, dtype, layout_shape(&layout), layout.strides, layout.offset)
               : NULL;
}

static Variable *as_complex_forward(FORWARD_ARGUMENTS) {
    Variable *x = in[0];
    if (!dtype_is_float(x->dtype) || x->ndim == 0 || x->sizes[x->ndim - 1] != 2)
        return fail(PyExc_RuntimeError,
                    "expected float32 or float64 with a last dimension of 2, not %s of shape %s",
                    dtype_name(x->dtype), SHAPE_TEXT(x));
    const DType dtype = dtype_to_complex(x->dtype);
    Layout layout;
    return lay_out_retyped(x, dtype, &layout)
               ? view_retyped(x, dtype, (Shape){x->ndim - 1, layout.sizes}, layout.strides,
                              layout.offset)
               : NULL;
}

static Variable *as_complex_vjp(Backward *b) {
    return op_view_as_real(b->grad);
}

static const Primitive as_complex_op = {"ViewAsComplexBackward0", as_complex_vjp,
                                        as_complex_forward};

static Variable *view_as_complex(Variable *pairs) {
    return apply_to(&as_complex_op, pairs, NULL);
}

/* vmap steps from one sample's storage to the next by whole elements, so that is to be even too. */
Variable *op_as_complex(Variable *pairs) {
    if (!pairs)
        return NULL;
    const DType dtype = dtype_to_complex(pairs->dtype);
    Layout layout;
    if (!retyped_layout(pairs, dtype, &layout) &&
        pairs->storage->memory.nbytes % dtype_size(dtype) == 0)
        return view_as_complex(pairs);
    Variable *copy = op_copy(pairs, NULL), *result = view_as_complex(copy);
    Py_XDECREF(copy);
    return result;
}

typedef struct {
    Variable *(*view)(Variable *x);
} View;

static void *call_view(const Call *call) {
    return ((const View *)call->detail)->view(call->args[0].tensor);
}

#define VIEW(name, function, doc) \
    {name "(input: Tensor) -> Tensor", doc, FUNCTION, call_view, (&(const View){function})}

const OpDefinition retype_ops[] = {
    VIEW("real", op_real, "A view of the real parts, or the input itself if it is real."),
    VIEW("imag", op_imag, "A view of the imaginary parts of a complex Variable."),
    VIEW("view_as_real", op_view_as_real,
         "A real view of complex numbers, with their two parts in a new last dimension."),
    VIEW("view_as_complex", view_as_complex,
         "A complex view of floats whose last dimension holds the two parts."),
    {"view(input: Tensor, dtype: dtype) -> Tensor",
     "The same bytes as another dtype, outside the graph. The last size makes up for the width.",
     METHOD, call_view_as_dtype},
    {0},
};
