/* Norms of vectors and of matrices. At 0, where every norm has a kink, the gradient is 0,
 * except for the norms of singular values. */
#include "ops/common/elementwise.h"

#include "interop/python_module.h"
#include "ops/common/dims.h"
#include "ops/common/in_place.h"
#include "ops/common/jvp.h"
#include "ops/reduce/lengths.h"
#include "ops/reduce/repeats.h"

#define NODE_NAME "LinalgVectorNormBackward0"

static Variable *absolute(Variable *x) {
    return apply_to_distinct(&abs_op, x, NULL);
}

/* A norm of 0 is replaced before it divides, or the next derivative would meet 0 * inf. */
static Variable *ones_for_zeros(Backward *b, Variable *is_zero, Variable *x) {
    return temp(b, op_where(is_zero, constant(b, 1), x));
}

FLOAT_KERNEL(euclidean_gradient_kernel, 3, ((a == 0) | (c == 0)) ? 0 : a * (b / c));

static Variable *euclidean_vjp(Backward *b) {
    const DimSet dims = dims_of(b);
    if (b->create_graph)
        return recorded_length_gradient(b, b->saved[0], b->saved[SLOT_RESULT], dims);
    Variable *grad = against_input(b, b->grad, dims),
             *norm = against_input(b, b->saved[SLOT_RESULT], dims);
    if (!norm || !grad)
        return NULL;
    return map_new(&euclidean_gradient_kernel, grad->dtype,
                   (Variable *[]){grad, b->saved[0], norm});
}

typedef struct {
    DimSet dims;
    bool keepdim;
    double p;
} NormParams;

FLOAT_KERNEL(share_of_norm_kernel, 2, ((a == 0) | (b == 0)) ? 1 : (a < 0 ? -a : a) / b);
FLOAT_KERNEL(unless_zero_kernel, 2, b == 0 ? 0 : a);
FLOAT_KERNEL(signed_product_kernel, 3, ((b == 0) | (c == 0)) ? 0 : (b < 0 ? -a : a) * c);

/* The same as below, with two arrays the size of x. */
static Variable *fused_power_gradient(Backward *b) {
    Variable *x = b->saved[0], *norm = b->saved[SLOT_RESULT];
    Variable *grad = temp(b, map_new(&unless_zero_kernel, x->dtype, (Variable *[]){b->grad, norm}));
    if (!(grad = against_input(b, grad, dims_of(b))) ||
        !(norm = against_input(b, norm, dims_of(b))))
        return NULL;
    Variable *exponent = constant(b, ((const NormParams *)b->params)->p - 1);
    Variable *result =
        exponent ? map_new(&share_of_norm_kernel, x->dtype, (Variable *[]){x, norm}) : NULL;
    Py_XSETREF(result, op_pow(result, exponent));
    if (result)
        Py_SETREF(result,
                  map_new(&signed_product_kernel, x->dtype, (Variable *[]){result, x, grad}));
    return result;
}

/* sign(x) * (|x| / norm) ** (p - 1). */
static Variable *power_vjp(Backward *b) {
    if (!b->create_graph)
        return fused_power_gradient(b);
    const DimSet dims = dims_of(b);
    Variable *x = b->saved[0], *norm = against_input(b, b->saved[SLOT_RESULT], dims),
             *zero = constant(b, 0);
    Variable *at_kink = temp(b, op_or(temp(b, op_eq(x, zero)), temp(b, op_eq(norm, zero))));
    Variable *ratio = temp(b, op_div(ones_for_zeros(b, at_kink, temp(b, absolute(x))),
                                     ones_for_zeros(b, at_kink, norm)));
    Variable *exponent = constant(b, ((const NormParams *)b->params)->p - 1);
    Variable *slope = temp(b, op_mul(temp(b, op_sign(x)), temp(b, op_pow(ratio, exponent))));
    return op_where(at_kink, zero, temp(b, op_weigh(slope, against_input(b, b->grad, dims))));
}

static Variable *length_of_reals(Variable *x, DimSet dims, bool keepdim) {
    static const Primitive op = {NODE_NAME, euclidean_vjp, ALONG_DIM(euclidean_norm_kernel),
                                 .saves = {USES_A | USES_RESULT}, .jvp = length_jvp};
    return apply_to(&op, x, &(DimParams){dims, x->dtype, keepdim, .divisor = 1});
}

/* A complex element counts as its two parts, and not as its magnitude, which has a kink at 0. */
static Variable *euclidean_norm(Variable *x, DimSet dims, bool keepdim) {
    if (!dtype_is_complex(x->dtype))
        return length_of_reals(x, dims, keepdim);
    Variable *norm = op_view_as_real(x);
    if (norm)
        Py_SETREF(norm, length_of_reals(norm, dims | single_dim(x->ndim), keepdim));
    if (keepdim)
        Py_XSETREF(norm, op_sum(norm, single_dim(x->ndim), false));
    return norm;
}

/* Consumes x. */
static Variable *raised(Variable *x, double exponent) {
    Py_XSETREF(x, apply_to_distinct(&pow_op, x, (Scalar[]){real_scalar(exponent)}));
    return x;
}

static Variable *sum_of_powers(Variable *sizes, double p, DimSet dims, bool keepdim) {
    Variable *sums = raised(variable_ref(sizes), p);
    Py_XSETREF(sums, op_sum(sums, dims, keepdim));
    return sums;
}

FLOAT_KERNEL(unit_kernel, 2, ((a > 0) & (a < (T)INFINITY) & ((a > b) | (a * b < 1))) ? a : 1);

/* A slice whose largest power is near the limits is measured in units of that element. */
static Variable *rescaled_norm(Variable *sizes, double p, DimSet dims, bool keepdim) {
    static const Primitive unit_op = {"unit", .kernel = &unit_kernel};
    const Scalar limit = real_scalar(pow(safe_limit(sizes->dtype), 1 / fabs(p)));
    Variable *units = (p > 0 ? op_amax : op_amin)(sizes, dims, true);
    if (units)
        Py_SETREF(units, apply_with_numbers(&unit_op, units, &limit, false));
    Variable *norm = op_div(sizes, units);
    Py_XSETREF(norm, raised(sum_of_powers(norm, p, dims, keepdim), 1 / p));
    if (norm)
        Py_SETREF(units, op_reshape(units, shape_of(norm)));
    Py_XSETREF(norm, op_mul(norm, units));
    Py_XDECREF(units);
    return norm;
}

/* Of magnitudes that have no history. */
static Variable *norm_of_sizes(Variable *sizes, double p, DimSet dims, bool keepdim) {
    if (sizes->numel && device_is_cuda(sizes->device))
        return rescaled_norm(sizes, p, dims, keepdim);
    Variable *sums = sum_of_powers(sizes, p, dims, keepdim);
    if (!sums || sizes->numel == 0 || are_far_from_limits(sums))
        return raised(sums, 1 / p);
    Py_DECREF(sums);
    return rescaled_norm(sizes, p, dims, keepdim);
}

static Variable *power_norm(FORWARD_ARGUMENTS) {
    const NormParams *p = params;
    Variable *norm = variable_alias(in[0]);
    Py_XSETREF(norm, absolute(norm));
    if (norm)
        Py_SETREF(norm, norm_of_sizes(norm, p->p, p->dims, p->keepdim));
    return norm;
}

static Variable *count_nonzeros(FORWARD_ARGUMENTS) {
    const NormParams *p = params;
    Variable *norm = apply_to_distinct(&ne_op, in[0], (Scalar[]){integer_scalar(0)});
    Py_XSETREF(norm, op_sum(norm, p->dims, p->keepdim));
    Py_XSETREF(norm, op_cast(norm, in[0]->dtype));
    return norm;
}

static const Primitive power_norm_op = {NODE_NAME,
                                        power_vjp,
                                        power_norm,
                                        .params_size = sizeof(NormParams),
                                        .saves = {USES_A | USES_RESULT},
                                        .jvp = reduction_jvp};
static const Primitive zero_norm_op = {NODE_NAME, zero_gradient, .forward = count_nonzeros,
                                       .jvp = zero_tangent};

/* The norm of order 1, inf or -inf, of values that are not negative. */
static Variable *sum_or_extreme(Variable *x, double p, DimSet dims, bool keepdim) {
    if (!x || p == 1 || reduced_count(shape_of(x), dims) == 0)
        return op_sum(x, dims, keepdim);
    return (p > 0 ? op_amax : op_amin)(x, dims, keepdim);
}

/* sum(|x| ** p) ** (1 / p), and its limits. */
static Variable *p_norm(Variable *x, double p, DimSet dims, bool keepdim) {
    if (p == 2)
        return euclidean_norm(x, dims, keepdim);
    const bool is_power = p != 1 && !isinf(p);
    Variable *norm = is_power && !dtype_is_complex(x->dtype) ? variable_ref(x) : absolute(x);
    Py_XSETREF(norm, is_power ? apply_to(p == 0 ? &zero_norm_op : &power_norm_op, norm,
                                         &(NormParams){dims, keepdim, p})
                              : sum_or_extreme(norm, p, dims, keepdim));
    return norm;
}

/* Matrix norms. Each is a vector norm of the elements, of their sums, or of the singular values,
 * and keeps both dimensions. */

static Variable *norm_of_sums(Variable *x, int summed, int other, bool largest) {
    Variable *norm = p_norm(x, 1, single_dim(summed), true);
    Py_XSETREF(norm, sum_or_extreme(norm, largest ? INFINITY : -INFINITY, single_dim(other), true));
    return norm;
}

static Variable *norm_of_singular_values(Variable *x, DimSet dims, double p) {
    static LazyImport svdvals = {.module = "varlib._composed.decompositions", .name = "svdvals"};
    int64_t order[MAX_DIMS], sizes[MAX_DIMS];
    for (int d = 0, batch = 0, matrix = x->ndim - 2; d < x->ndim; d++) {
        order[dims & single_dim(d) ? matrix++ : batch++] = d;
        sizes[d] = dims & single_dim(d) ? 1 : x->sizes[d];
    }
    Variable *moved = op_permute(x, order);
    PyObject *values = moved ? lazy_call(&svdvals, "(O)", moved) : NULL;
    Py_XDECREF(moved);
    Variable *norm = NULL;
    if (values && is_variable(values) && ((Variable *)values)->ndim == x->ndim - 1)
        norm = sum_or_extreme((Variable *)values, p, single_dim(x->ndim - 2), false);
    else if (values)
        fail(PyExc_SystemError, "svdvals gave %R", values);
    Py_XDECREF(values);
    Py_XSETREF(norm, op_reshape(norm, (Shape){x->ndim, sizes}));
    return no_longer_a_view(norm);
}

/* What the user asked for. The four functions have the same parameters, under their own names. */
typedef struct {
    const char *name; /* "fro" or "nuc", or NULL if the order is p */
    double p;
    bool has_order, has_dims, keepdim;
    Ints dims;
} NormRequest;

static Variable *matrix_norm_keeping_dims(Variable *x, const NormRequest *request, int row,
                                          int column) {
    DimSet dims = single_dim(row) | single_dim(column);
    double p = request->p;
    if (request->name && strcmp(request->name, "fro") == 0)
        return euclidean_norm(x, dims, true);
    if (request->name && strcmp(request->name, "nuc") == 0)
        return norm_of_singular_values(x, dims, 1);
    if (request->name)
        return fail(PyExc_RuntimeError, "there is no matrix norm '%s'", request->name);
    if (fabs(p) != 1 && fabs(p) != 2 && !isinf(p))
        return fail(PyExc_RuntimeError,
                    "the order of a matrix norm is 'fro', 'nuc', 1, 2, inf or minus one of those");
    bool no_candidates = fabs(p) == 2 ? reduced_count(shape_of(x), dims) == 0
                                      : x->sizes[isinf(p) ? row : column] == 0;
    if (p < 0 && no_candidates)
        return fail(PyExc_IndexError, "shape %s has nothing to take the smallest of",
                    SHAPE_TEXT(x));
    if (fabs(p) == 2)
        return norm_of_singular_values(x, dims, p * INFINITY);
    return isinf(p) ? norm_of_sums(x, column, row, p > 0) : norm_of_sums(x, row, column, p > 0);
}

static Variable *matrix_norm(Variable *x, const NormRequest *request) {
    Ints dims = request->has_dims ? request->dims : (Ints){2, (const int64_t[]){-2, -1}};
    int row, column;
    if (x->ndim < 2 || dims.count != 2)
        return fail(PyExc_RuntimeError, "a matrix norm needs 2 dimensions, but got %d of shape %s",
                    x->ndim < 2 ? x->ndim : dims.count, SHAPE_TEXT(x));
    if (!wrap_dim(dims.values[0], x->ndim, &row) || !wrap_dim(dims.values[1], x->ndim, &column))
        return NULL;
    if (row == column)
        return fail(PyExc_RuntimeError, "dim %d appears more than once", row);
    Variable *norm = matrix_norm_keeping_dims(x, request, row, column);
    if (!request->keepdim)
        Py_XSETREF(norm, op_sum(norm, single_dim(row) | single_dim(column), false));
    return norm;
}

static Variable *vector_norm(Variable *x, const NormRequest *request) {
    DimSet dims = all_dims(x->ndim);
    if (request->has_dims && request->dims.count && !wrap_dims(request->dims, x->ndim, &dims))
        return NULL;
    if ((request->p < 0 || isinf(request->p)) && reduced_count(shape_of(x), dims) == 0)
        return fail(PyExc_RuntimeError,
                    "an infinite or negative order needs elements, but shape %s has none along the "
                    "dimensions to reduce",
                    SHAPE_TEXT(x));
    return p_norm(x, request->p, dims, request->keepdim);
}

/* linalg.norm tells vectors from matrices by the number of dimensions. */
static Variable *either_norm(Variable *x, const NormRequest *request) {
    int count = request->has_dims ? request->dims.count : x->ndim;
    if ((request->has_dims || request->has_order) && count != 1 && count != 2)
        return fail(PyExc_RuntimeError, "expected 1 or 2 dimensions, but got %d of shape %s", count,
                    SHAPE_TEXT(x));
    if (request->name || (request->has_order && count == 2))
        return matrix_norm(x, request);
    return vector_norm(x, request);
}

/* The older `norm` flattens whatever it is given, except for 'nuc'. */
static Variable *flat_norm(Variable *x, const NormRequest *request) {
    if (!request->name ||
        (strcmp(request->name, "fro") == 0 && (!request->has_dims || request->dims.count <= 2)))
        return vector_norm(x, request);
    return request->has_dims || x->ndim <= 2
               ? matrix_norm(x, request)
               : fail(PyExc_RuntimeError, "'%s' needs `dim` for shape %s", request->name,
                      SHAPE_TEXT(x));
}

typedef struct {
    Variable *(*compute)(Variable *x, const NormRequest *request);
    bool order_is_text;
} NormOverload;

static void *call_norm(const Call *call) {
    const NormOverload *overload = call->detail;
    Variable *x = call->args[0].tensor;
    const Argument *order = &call->args[1], *dims = &call->args[2], *dtype = &call->args[4];
    NormRequest request = {
        .name = overload->order_is_text ? order->text : NULL,
        .p = overload->order_is_text || order->is_none ? 2 : order->real,
        .has_order = !order->is_none,
        .has_dims = !dims->is_none,
        .keepdim = call->args[3].flag,
        .dims = dims->is_none ? (Ints){0} : dims->ints,
    };
    const bool is_complex = dtype_is_complex(x->dtype);
    if (!is_complex && !check_floating_dtype(x))
        return NULL;
    if (dtype->is_none)
        return overload->compute(x, &request);
    /* An `out` stands in for the dtype, and is real. */
    const DType wanted = is_complex && call->out ? dtype_to_complex(dtype->dtype) : dtype->dtype;
    if (dtype_promote(x->dtype, wanted) != wanted || dtype_is_complex(wanted) != is_complex)
        return fail(PyExc_RuntimeError, "dtype %s is %s than the input's %s", dtype_name(wanted),
                    dtype_is_complex(wanted) == is_complex ? "narrower" : "of another kind",
                    dtype_name(x->dtype));
    Variable *wide = op_cast(x, wanted);
    Variable *norm = wide ? overload->compute(wide, &request) : NULL;
    Py_XDECREF(wide);
    return norm;
}

/* renorm */

/* The factor for a slice whose norm is a, under the limit b. */
FLOAT_KERNEL(shrinking_kernel, 2, a > b ? b / (a + (T)1e-7) : 1);

/* Slices that stay are kept out of the division, whose gradient could be NaN for them. */
static Variable *shrinking_vjp(Backward *b) {
    Variable *norm = b->saved[SLOT_A], *shrinks = temp(b, op_lt(b->saved[SLOT_B], norm));
    norm = temp(b, op_add(temp(b, op_where(shrinks, norm, constant(b, 1))), constant(b, 1e-7)));
    Variable *slope = temp(b, op_neg(temp(b, op_div(b->saved[SLOT_RESULT], norm))));
    return op_where(shrinks, temp(b, op_mul(b->grad, slope)), constant(b, 0));
}

static void *call_renorm(const Call *call) {
    static const Primitive op = {"RenormBackward0", shrinking_vjp, .kernel = &shrinking_kernel,
                                 .saves = {USES_BOTH | USES_RESULT}};
    Variable *x = call->args[0].tensor;
    const double p = call->args[1].real, limit = call->args[3].real;
    int dim;
    if (x->ndim < 2 || !(p > 0 && limit >= 0))
        return fail(PyExc_RuntimeError,
                    "expected 2 or more dimensions, p > 0 and maxnorm >= 0, but got shape %s, p=%s "
                    "and maxnorm=%s",
                    SHAPE_TEXT(x), real_text(p).text, real_text(limit).text);
    if (!wrap_dim(call->args[2].integer, x->ndim, &dim) ||
        !(dtype_is_complex(x->dtype) || check_floating_dtype(x)))
        return NULL;
    const Scalar number = real_scalar(limit);
    Variable *source = call->in_place ? op_clone(x) : variable_ref(x); /* the graph may save it */
    Variable *result =
        source ? p_norm(source, p, all_dims(x->ndim) & ~single_dim(dim), true) : NULL;
    if (result)
        Py_SETREF(result, apply_with_numbers(&op, result, &number, false));
    Py_XSETREF(result, op_mul(source, result));
    Py_XDECREF(source);
    return call->in_place ? assigned(x, result) : made_row_major(result);
}

#define NORM_OPTIONS ", dim: Ints | None = None, keepdim: bool = False, "
#define NORM_DTYPE "dtype: dtype | None = None) -> Tensor"

const OpDefinition norm_ops[] = {
    {"norm(input: Tensor, p: float | None = None" NORM_OPTIONS NORM_DTYPE,
     "The p-norm over the given dimensions, or over all. None and 'fro' mean 2, and 'nuc' is the "
     "sum of the singular values.",
     WITH_OUT, call_norm, &(const NormOverload){flat_norm, false}},
    {"norm(input: Tensor, p: str" NORM_OPTIONS NORM_DTYPE, NULL, WITH_OUT, call_norm,
     &(const NormOverload){flat_norm, true}},
    {"linalg.norm(input: Tensor, ord: float | None = None" NORM_OPTIONS "*, " NORM_DTYPE,
     "vector_norm over one dimension and matrix_norm over two. By default, the 2-norm of all the "
     "elements.",
     FUNCTION | OUT, call_norm, &(const NormOverload){either_norm, false}},
    {"linalg.norm(input: Tensor, ord: str" NORM_OPTIONS "*, " NORM_DTYPE, NULL, FUNCTION | OUT,
     call_norm, &(const NormOverload){either_norm, true}},
    {"linalg.vector_norm(x: Tensor, ord: float = 2" NORM_OPTIONS "*, " NORM_DTYPE,
     "sum(abs(x) ** ord) ** (1 / ord) over the given dimensions, or over all. inf and -inf give "
     "the largest and smallest magnitude, and 0 counts the nonzero elements.",
     FUNCTION | OUT, call_norm, &(const NormOverload){vector_norm, false}},
    {"linalg.matrix_norm(input: Tensor, ord: str = 'fro'" NORM_OPTIONS "*, " NORM_DTYPE,
     "A norm of each matrix, by default in the last two dimensions: 'fro', 'nuc', or the largest "
     "column sum (1), singular value (2) or row sum (inf). A negative order takes the smallest.",
     FUNCTION | OUT, call_norm, &(const NormOverload){matrix_norm, true}},
    {"linalg.matrix_norm(input: Tensor, ord: float" NORM_OPTIONS "*, " NORM_DTYPE, NULL,
     FUNCTION | OUT, call_norm, &(const NormOverload){matrix_norm, false}},
    {"renorm(input: Tensor, p: float, dim: int, maxnorm: float) -> Tensor",
     "Scales down each slice along `dim` whose p-norm is above `maxnorm`.", ALL_FORMS, call_renorm},
    {0},
};
