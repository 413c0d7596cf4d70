/* Running sums and products, and prod. Their nodes keep the dimension in settings[0].
 *
 * No gradient here divides by the input, so zeros need no special case, at any order: products of
 * "all the other elements" come from a linear recurrence, which is its own derivative. */
#include "ops/common/algebra.h"

#include "dispatch/record.h"
#include "ops/common/dims.h"
#include "ops/common/in_place.h"
#include "ops/common/ranges.h"
#include "ops/reduce/shares.h"

static Variable *scan(const DimKernel *kernel, const Derivative *derivative, Variable *x,
                      DType dtype, int dim) {
    DimSet dims = single_dim(dim) & all_dims(x->ndim);
    Variable *result = along_dim_new(&(DimRequest){kernel, dtype, dims, true, 1}, x, NULL);
    Node *node = record(derivative, &result, &x, 1);
    if (node)
        node->settings[0] = dim;
    return result;
}

/* Takes the result of `scan`, and saves what most gradients here use. */
static Variable *saving_both(Variable *result, Variable *x) {
    if (result && result->grad_fn) {
        node_save_input(result->grad_fn, 0, x);
        save_result(result->grad_fn, 1, &result);
    }
    return result;
}

/* Whether slices have at most one element, so that a scan changes nothing. */
static bool is_trivial(const Backward *b) {
    return b->grad->ndim == 0 || b->grad->sizes[b->settings[0]] <= 1;
}

/* Takes a saved value, which `.data =` may have given another shape. */
static bool check_like_input(const Backward *b, const Variable *saved) {
    return shape_equal(shape_of(saved), input_shape(b)) ||
           fail(PyExc_RuntimeError, "a saved Variable's shape has changed to %s",
                SHAPE_TEXT(saved));
}

/* x with `first` put before each slice, in place of the slice's last element. */
static Variable *delayed(Backward *b, Variable *x, int dim, double first) {
    Variable *rest = x ? temp(b, op_narrow(x, dim, 0, x->sizes[dim] - 1)) : NULL;
    if (!rest)
        return NULL;
    int64_t sizes[MAX_DIMS];
    memcpy(sizes, x->sizes, x->ndim * sizeof *sizes);
    sizes[dim] = 1;
    Variable *head =
        temp(b, op_full((Shape){x->ndim, sizes}, real_scalar(first), x->dtype, x->device));
    return head ? temp(b, op_cat((Tensors){2, (Variable *[]){head, rest}}, dim)) : NULL;
}

/* The linear recurrence of kernels/along_dim.h. settings[1] says whether it runs backward. */

static Variable *recurrence(Variable *a, Variable *terms, int dim, bool backward);

static Variable *recurrence_vjp(Backward *b) {
    int dim = (int)b->settings[0];
    bool backward = b->settings[1];
    Variable *of_terms = temp(b, recurrence(b->saved[0], b->grad, dim, !backward));
    if (b->input == 1)
        return variable_ref(of_terms);
    Variable *y = b->saved[1];
    return op_mul(backward ? y : of_terms, delayed(b, backward ? of_terms : y, dim, 0));
}

static Variable *recurrence(Variable *a, Variable *terms, int dim, bool backward) {
    static const Derivative derivative = {"RecurrenceBackward0", recurrence_vjp};
    Variable *operands[] = {a, terms};
    if (!a || !terms)
        return NULL;
    if (!shape_equal(shape_of(a), shape_of(terms)))
        return fail(PyExc_RuntimeError, "a saved Variable's shape has changed to %s",
                    SHAPE_TEXT(a));
    const DimRequest request = {backward ? &reverse_recurrence_kernel : &recurrence_kernel,
                                terms->dtype, single_dim(dim), true, 1};
    Variable *result = along_dim_of_pair_new(&request, terms, a);
    Node *node = record(&derivative, &result, operands, 2);
    if (node) {
        node->settings[0] = dim;
        node->settings[1] = backward;
    }
    return saving_both(result, a);
}

/* cumsum */

static Variable *cumsum_vjp(Backward *b);
static Variable *reverse_cumsum_vjp(Backward *b);

static const Derivative cumsum_derivative = {"CumsumBackward0", cumsum_vjp};
static const Derivative reverse_cumsum_derivative = {"CumsumBackward1", reverse_cumsum_vjp};

static Variable *cumsum_vjp(Backward *b) {
    return scan(&reverse_cumsum_kernel, &reverse_cumsum_derivative, b->grad, b->grad->dtype,
                (int)b->settings[0]);
}

static Variable *reverse_cumsum_vjp(Backward *b) {
    return scan(&cumsum_kernel, &cumsum_derivative, b->grad, b->grad->dtype, (int)b->settings[0]);
}

static Variable *cumsum(Variable *x, DType dtype, int dim) {
    return scan(&cumsum_kernel, &cumsum_derivative, x, dtype, dim);
}

/* cumprod */

/* For each element of x: the product of those before it, times what comes after it. */
static Variable *through_products(Backward *b, Variable *x, Variable *products, Variable *grad,
                                  int dim) {
    return op_mul(delayed(b, products, dim, 1), temp(b, recurrence(x, grad, dim, true)));
}

static Variable *cumprod_vjp(Backward *b) {
    if (is_trivial(b))
        return same_gradient(b);
    return through_products(b, b->saved[0], b->saved[1], b->grad, (int)b->settings[0]);
}

static Variable *cumprod(Variable *x, DType dtype, int dim) {
    static const Derivative derivative = {"CumprodBackward0", cumprod_vjp};
    return saving_both(scan(&cumprod_kernel, &derivative, x, dtype, dim), x);
}

/* logcumsumexp */

/* Each element's share of its own result is carried on to the later ones. */
static Variable *logcumsumexp_vjp(Backward *b) {
    if (is_trivial(b))
        return same_gradient(b);
    int dim = (int)b->settings[0];
    Variable *x = b->saved[0], *y = b->saved[1], *grad = b->grad;
    Variable *shares = share_of(b, x, y), *decay = share_of(b, delayed(b, y, dim, -INFINITY), y);
    if (!has_sound_shares(y))
        grad = corrected_gradient(b, grad, y, temp(b, recurrence(decay, shares, dim, false)));
    return op_mul(shares, temp(b, recurrence(decay, grad, dim, true)));
}

static void *call_logcumsumexp(const Call *call) {
    static const Derivative derivative = {"LogcumsumexpBackward0", logcumsumexp_vjp};
    Variable *x = call->args[0].tensor;
    int dim;
    if (!wrap_dim(call->args[1].integer, x->ndim, &dim))
        return NULL;
    return saving_both(scan(&logcumsumexp_kernel, &derivative, x, x->dtype, dim), x);
}

/* prod, which is the last element of cumprod. ALL_DIMS stands for the flattened input. */

#define ALL_DIMS (-1)

static Variable *prod_vjp(Backward *b) {
    Variable *x = b->saved[0];
    int dim = (int)b->settings[0];
    if (!check_like_input(b, x))
        return NULL;
    if (x->numel == 0)
        return zero_gradient(b);
    if (dim == ALL_DIMS) {
        dim = 0;
        if (!(x = temp(b, op_reshape(x, (Shape){1, &x->numel}))))
            return NULL;
    }
    int64_t sizes[MAX_DIMS];
    for (int d = 0; d < x->ndim; d++)
        sizes[d] = d == dim ? x->sizes[d] : 1;
    Variable *positions = temp(b, op_iota((Shape){x->ndim, sizes}, x->device));
    Variable *last = temp(b, variable_from_number(integer_scalar(x->sizes[dim] - 1)));
    Variable *spread = temp(b, op_spread(b->grad, single_dim(dim), shape_of(x)));
    Variable *grad = temp(b, op_where(temp(b, op_eq(positions, last)), spread, constant(b, 0)));
    Variable *products = temp(b, cumprod(x, b->grad->dtype, dim));
    if (products && products->dtype == DTYPE_FLOAT32 && !are_far_from_limits(products)) {
        /* A running product may have left the range where the whole has not. */
        products = temp(b, cumprod(x, DTYPE_FLOAT64, dim));
        grad = temp(b, op_cast(grad, DTYPE_FLOAT64));
    }
    return op_reshape(temp(b, through_products(b, x, products, grad, dim)), input_shape(b));
}

static Variable *prod(Variable *x, DType dtype, int dim, bool keepdim) {
    static const Derivative of_all = {"ProdBackward0", prod_vjp};
    static const Derivative of_one = {"ProdBackward1", prod_vjp};
    dim = x->ndim ? dim : ALL_DIMS;
    DimSet dims = dim == ALL_DIMS ? all_dims(x->ndim) : single_dim(dim);
    Variable *result = along_dim_new(&(DimRequest){&prod_kernel, dtype, dims, keepdim, 1}, x, NULL);
    Node *node = record(dim == ALL_DIMS ? &of_all : &of_one, &result, &x, 1);
    if (node) {
        node->settings[0] = dim;
        node_save_input(node, 0, x);
    }
    return result;
}

/* What the three have in common: `dtype` converts the input, and integers work as int64. */

typedef enum { CUMSUM, CUMPROD, PROD } Accumulation;

static Variable *accumulate(Accumulation kind, Variable *input, int dim, bool keepdim,
                            const Argument *dtype) {
    Variable *x = op_cast(input, dtype->is_none ? input->dtype : dtype->dtype);
    if (!x)
        return NULL;
    DType wide = dtype_is_float(x->dtype) ? x->dtype : DTYPE_INT64;
    Variable *result = kind == PROD ? prod(x, wide, dim, keepdim)
                                    : (kind == CUMSUM ? cumsum : cumprod)(x, wide, dim);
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
     "log(cumsum(exp(input))) along `dim`, without overflow.", WITH_OUT, call_logcumsumexp, NULL},
    {"prod(input: Tensor, dim: int | None = None, keepdim: bool = False, *, "
     "dtype: dtype | None = None) -> Tensor",
     "The product along `dim`, or of all elements.", WITH_OUT, call_prod, NULL},
    {0},
};
