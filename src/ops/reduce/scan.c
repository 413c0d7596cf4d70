/* Running sums and products, and prod.
 *
 * No recorded gradient here divides by the input, so zeros need no special case, at any order:
 * products of "all the other elements" come from a linear recurrence, which is its own derivative.
 */
#include "ops/common/dims.h"
#include "ops/common/in_place.h"
#include "ops/common/jvp.h"
#include "ops/reduce/lengths.h"
#include "ops/reduce/shares.h"

static Variable *scan(const Primitive *op, Variable *x, DType dtype, int dim) {
    return apply_to(op, x, &(DimParams){single_dim(dim) & all_dims(x->ndim), dtype, .divisor = 1});
}

/* The one dimension that the node's op ran along, which is 0 if its input had none. */
static int dim_of(const Backward *b) {
    return dims_of(b) ? __builtin_ctzll(dims_of(b)) : 0;
}

/* Whether slices have at most one element, so that a scan changes nothing. */
static bool is_trivial(const Backward *b, const Variable *x) {
    return x->ndim == 0 || x->sizes[dim_of(b)] <= 1;
}

/* Takes a saved value, which `.data =` may have given another shape. */
static bool check_like_input(const Backward *b, const Variable *saved) {
    return shape_equal(shape_of(saved), input_shape(b)) ||
           fail(PyExc_RuntimeError, "a saved Variable's shape has changed to %s",
                SHAPE_TEXT(saved));
}

/* x with each slice moved one place forwards or back, and `value` in the place that this frees. */
static Variable *moved_by_one(Backward *b, Variable *x, int dim, double value, bool back) {
    Variable *rest = x ? temp(b, op_narrow(x, dim, back, x->sizes[dim] - 1)) : NULL;
    if (!rest)
        return NULL;
    int64_t sizes[MAX_DIMS];
    memcpy(sizes, x->sizes, x->ndim * sizeof *sizes);
    sizes[dim] = 1;
    Variable *end =
        temp(b, op_full((Shape){x->ndim, sizes}, real_scalar(value), x->dtype, x->device));
    Variable *pieces[] = {end, rest, end};
    return end ? temp(b, op_cat((Tensors){2, pieces + back}, dim)) : NULL;
}

static Variable *delayed(Backward *b, Variable *x, int dim, double first) {
    return moved_by_one(b, x, dim, first, false);
}

/* The linear recurrence of kernels/along_dim.h. */

static Variable *recurrence(Variable *a, Variable *terms, int dim, bool backward);

static Variable *recurrence_vjp(Backward *b) {
    const int dim = dim_of(b);
    const bool backward = b->node->op->detail == &reverse_recurrence_kernel;
    Variable *of_terms = temp(b, recurrence(b->saved[SLOT_A], b->grad, dim, !backward));
    if (b->input == 1)
        return variable_ref(of_terms);
    Variable *y = b->saved[SLOT_RESULT];
    return op_mul(backward ? y : of_terms, delayed(b, backward ? of_terms : y, dim, 0));
}

static Variable *recurrence_jvp(Forward *f) {
    Backward *b = &f->b;
    const int dim = dim_of(b);
    const bool backward = f->op->detail == &reverse_recurrence_kernel;
    Variable *of_factors = f->tangents[0], *y = f->result, *terms = variable_ref(f->tangents[1]);
    if (of_factors && !is_trivial(b, y)) {
        Variable *moved = backward ? moved_by_one(b, temp(b, op_mul(of_factors, y)), dim, 0, true)
                                   : temp(b, op_mul(of_factors, delayed(b, y, dim, 0)));
        add_term(&terms, variable_ref(moved));
    }
    return recurrence(f->in[0], temp(b, terms), dim, backward);
}

static Variable *recur(FORWARD_ARGUMENTS) {
    return along_dim_new(op->detail, params, in[1], in[0]);
}

#define RECURRENCE(kernel)                                                                  \
    "RecurrenceBackward0", recurrence_vjp, recur, .jvp = recurrence_jvp, .detail = &kernel, \
        .saves = {USES_A | USES_RESULT, USES_A | USES_RESULT}, .params_size = sizeof(DimSet)

static Variable *recurrence(Variable *a, Variable *terms, int dim, bool backward) {
    static const Primitive ops[] = {{RECURRENCE(recurrence_kernel)},
                                    {RECURRENCE(reverse_recurrence_kernel)}};
    return terms ? apply(&ops[backward], (Variable *[]){a, terms}, 2,
                         &(DimParams){single_dim(dim), terms->dtype, .divisor = 1})
                 : NULL;
}

/* cumsum */

static const Primitive cumsum_op, reverse_cumsum_op;

static Variable *cumsum_vjp(Backward *b) {
    return scan(b->node->op == &cumsum_op ? &reverse_cumsum_op : &cumsum_op, b->grad,
                b->grad->dtype, dim_of(b));
}

static const Primitive cumsum_op = {"CumsumBackward0", cumsum_vjp, ALONG_DIM(cumsum_kernel),
                                    .jvp = linear_jvp};
static const Primitive reverse_cumsum_op = {"CumsumBackward1", cumsum_vjp,
                                            ALONG_DIM(reverse_cumsum_kernel), .jvp = linear_jvp};

/* cumprod */

/* For each element of x: the product of those before it, times what comes after it. */
static Variable *through_products(Backward *b, Variable *x, Variable *products, Variable *grad,
                                  int dim) {
    return op_mul(delayed(b, products, dim, 1), temp(b, recurrence(x, grad, dim, true)));
}

static Variable *cumprod_vjp(Backward *b) {
    if (is_trivial(b, b->grad))
        return same_gradient(b);
    return through_products(b, b->saved[0], b->saved[SLOT_RESULT], b->grad, dim_of(b));
}

static Variable *cumprod_jvp(Forward *f) {
    Backward *b = &f->b;
    if (is_trivial(b, f->result))
        return same_tangent(f);
    Variable *terms = temp(b, op_mul(f->tangents[0], delayed(b, f->result, dim_of(b), 1)));
    return recurrence(f->in[0], terms, dim_of(b), false);
}

static const Primitive cumprod_op = {"CumprodBackward0", cumprod_vjp, ALONG_DIM(cumprod_kernel),
                                     .jvp = cumprod_jvp, .saves = {USES_A | USES_RESULT}};

/* logcumsumexp */

/* Each element's share of its own result is carried on to the later ones. */
static Variable *logcumsumexp_vjp(Backward *b) {
    if (is_trivial(b, b->grad))
        return same_gradient(b);
    int dim = dim_of(b);
    Variable *x = b->saved[0], *y = b->saved[SLOT_RESULT], *grad = b->grad;
    Variable *shares = share_of(b, x, y), *decay = share_of(b, delayed(b, y, dim, -INFINITY), y);
    if (!has_sound_shares(y))
        grad = corrected_gradient(b, grad, y, temp(b, recurrence(decay, shares, dim, false)));
    return op_mul(shares, temp(b, recurrence(decay, grad, dim, true)));
}

static Variable *logcumsumexp_jvp(Forward *f) {
    Backward *b = &f->b;
    if (is_trivial(b, f->result))
        return same_tangent(f);
    const int dim = dim_of(b);
    Variable *y = f->result, *shares = share_of(b, f->in[0], y);
    Variable *decay = share_of(b, delayed(b, y, dim, -INFINITY), y);
    Variable *sums =
        temp(b, recurrence(decay, temp(b, op_weigh(f->tangents[0], shares)), dim, false));
    if (sums && !has_sound_shares(y))
        sums = corrected_gradient(b, sums, y, temp(b, recurrence(decay, shares, dim, false)));
    return variable_ref(sums);
}

static void *call_logcumsumexp(const Call *call) {
    static const Primitive op = {"LogcumsumexpBackward0", logcumsumexp_vjp,
                                 ALONG_DIM(logcumsumexp_kernel), .jvp = logcumsumexp_jvp,
                                 .saves = {USES_A | USES_RESULT}};
    Variable *x = call->args[0].tensor;
    int dim;
    return wrap_dim(call->args[1].integer, x->ndim, &dim) ? scan(&op, x, x->dtype, dim) : NULL;
}

/* prod, which is the last element of cumprod. ALL_DIMS stands for the flattened input. */

#define ALL_DIMS (-1)
/* From this many, the gradient first tries the quicker way of dividing. */
#define MANY_FACTORS 64

static const Primitive prod_of_all;

FLOAT_KERNEL(divided_out_kernel, 3, b / c * a);

/* Whether dividing a float64 product by a factor gives that of the others. It does not if there are
 * zeros, or if a small factor is what made the product underflow. */
static bool can_divide_out(const Variable *products, const Variable *x) {
    return are_far_from_limits(products) || (known_within(products, 0, safe_limit(DTYPE_FLOAT64)) &&
                                             known_within(x, 0x1p-24, 0x1p100));
}

static Variable *prod_vjp(Backward *b) {
    Variable *x = b->saved[0];
    int dim = dim_of(b);
    if (!check_like_input(b, x))
        return NULL;
    if (x->numel == 0)
        return zero_gradient(b);
    if (!b->create_graph && dtype_is_float(b->grad->dtype) && x->device == DEVICE_CPU &&
        x->numel >= MANY_FACTORS) {
        const DimParams params = {dims_of(b), DTYPE_FLOAT64, true, .divisor = 1};
        Variable *operands[] = {against_input(b, b->grad, params.dims),
                                temp(b, along_dim_new(&prod_kernel, &params, x, NULL)), x};
        if (!operands[0] || !operands[1])
            return NULL;
        if (can_divide_out(operands[1], x))
            return map_new(&divided_out_kernel, DTYPE_FLOAT64, operands);
    }
    if (b->node->op == &prod_of_all && !(x = temp(b, op_reshape(x, (Shape){1, &x->numel}))))
        return NULL;
    int64_t sizes[MAX_DIMS];
    for (int d = 0; d < x->ndim; d++)
        sizes[d] = d == dim ? x->sizes[d] : 1;
    Variable *positions = temp(b, op_iota((Shape){x->ndim, sizes}, x->device));
    Variable *last = temp(b, variable_from_number(integer_scalar(x->sizes[dim] - 1)));
    Variable *spread = temp(b, op_spread(b->grad, single_dim(dim), shape_of(x)));
    Variable *grad = temp(b, op_where(temp(b, op_eq(positions, last)), spread, constant(b, 0)));
    Variable *products = temp(b, scan(&cumprod_op, x, b->grad->dtype, dim));
    if (products && BY_FLOAT(products->dtype, true, false) && !are_far_from_limits(products)) {
        /* A running product may have left the range where the whole has not. */
        products = temp(b, scan(&cumprod_op, x, DTYPE_FLOAT64, dim));
        grad = temp(b, op_cast(grad, DTYPE_FLOAT64));
    }
    return op_reshape(temp(b, through_products(b, x, products, grad, dim)), input_shape(b));
}

static const Primitive prod_of_all = {"ProdBackward0", prod_vjp, ALONG_DIM(prod_kernel),
                                      .jvp = reduction_jvp, .saves = {USES_A}};
static const Primitive prod_of_one = {"ProdBackward1", prod_vjp, ALONG_DIM(prod_kernel),
                                      .jvp = reduction_jvp, .saves = {USES_A}};

static Variable *prod(Variable *x, DType dtype, int dim, bool keepdim) {
    const bool is_whole = dim == ALL_DIMS || x->ndim == 0;
    const DimSet dims = is_whole ? all_dims(x->ndim) : single_dim(dim);
    return apply_to(is_whole ? &prod_of_all : &prod_of_one, x,
                    &(DimParams){dims, dtype, keepdim, .divisor = 1});
}

/* What the three have in common: `dtype` converts the input, and integers work as int64. */

typedef enum { CUMSUM, CUMPROD, PROD } Accumulation;

static Variable *accumulate(Accumulation kind, Variable *input, int dim, bool keepdim,
                            const Argument *dtype) {
    if (!dtype->is_none && !warn_if_imaginary_is_lost(input, dtype->dtype))
        return NULL;
    Variable *x = op_cast(input, dtype->is_none ? input->dtype : dtype->dtype);
    if (!x)
        return NULL;
    DType wide = dtype_is_inexact(x->dtype) ? x->dtype : DTYPE_INT64;
    Variable *result = kind == PROD ? prod(x, wide, dim, keepdim)
                                    : scan(kind == CUMSUM ? &cumsum_op : &cumprod_op, x, wide, dim);
    Py_DECREF(x);
    if (result && !dtype->is_none)
        Py_SETREF(result, op_cast(result, dtype->dtype));
    return result;
}

/* The input is read from a clone, which the graph may save. */
static Variable *accumulate_in_place(Accumulation kind, Variable *x, int dim,
                                     const Argument *dtype) {
    if (!dtype->is_none && dtype->dtype != x->dtype)
        return fail(PyExc_RuntimeError, "dtype %s is not the target's, %s",
                    dtype_name(dtype->dtype), dtype_name(x->dtype));
    if (x->dtype == DTYPE_BOOL)
        return fail_unsupported_dtype(x->dtype);
    Variable *result = op_clone(x);
    if (result)
        Py_SETREF(result, accumulate(kind, result, dim, false, dtype));
    return assigned(x, result);
}

static void *call_running(const Call *call) {
    Accumulation kind = *(const Accumulation *)call->detail;
    Variable *x = call->args[0].tensor;
    int dim;
    if (!wrap_dim(call->args[1].integer, x->ndim, &dim))
        return NULL;
    return call->in_place ? accumulate_in_place(kind, x, dim, &call->args[2])
                          : accumulate(kind, x, dim, false, &call->args[2]);
}

static void *call_prod(const Call *call) {
    Variable *x = call->args[0].tensor;
    int dim = ALL_DIMS;
    if (!call->args[1].is_none && !wrap_dim(call->args[1].integer, x->ndim, &dim))
        return NULL;
    return accumulate(PROD, x, dim, call->args[2].flag, &call->args[3]);
}

const OpDefinition scan_ops[] = {
    {"cumsum(input: Tensor, dim: int, *, dtype: dtype | None = None) -> Tensor",
     "The running sum along `dim`.", ALL_FORMS, call_running, &(const Accumulation){CUMSUM}},
    {"cumprod(input: Tensor, dim: int, *, dtype: dtype | None = None) -> Tensor",
     "The running product along `dim`.", ALL_FORMS, call_running, &(const Accumulation){CUMPROD}},
    {"logcumsumexp(input: Tensor, dim: int) -> Tensor",
     "log(cumsum(exp(input))) along `dim`, without overflow.", WITH_OUT, call_logcumsumexp},
    {"prod(input: Tensor, dim: int | None = None, keepdim: bool = False, *, "
     "dtype: dtype | None = None) -> Tensor",
     "The product along `dim`, or of all elements.", WITH_OUT, call_prod},
    {0},
};
