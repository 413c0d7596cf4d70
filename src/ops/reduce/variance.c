/* var and std, alone and together with the mean. */
#include "kernels/layer_norm.h"
#include "ops/common/dims.h"
#include "ops/common/elementwise.h"
#include "ops/common/jvp.h"
#include "ops/common/named_tuple.h"
#include "ops/reduce/lengths.h"

static double divisor_of(const Backward *b) {
    return ((const DimParams *)b->params)->divisor;
}

FLOAT_KERNEL(centering_kernel, 3, (a - b) * c);
FLOAT_KERNEL(std_scale_kernel, 3, b == 0 ? 0 : a / b / c);

/* (x - mean(x)) * scale. Far from zero, rounding the mean shifts all the differences, so their own
 * mean is taken off too. */
static Variable *scaled_deviations(Backward *b, Variable *scale) {
    Variable *x = b->saved[0];
    const DimSet dims = dims_of(b) & all_dims(x->ndim);
    const bool is_variance = b->saved[SLOT_B];
    Variable *mean = temp(b, op_mean(x, dims, true));
    if (mean && !known_near_zero(mean, b->saved[is_variance ? SLOT_B : SLOT_RESULT], is_variance)) {
        x = temp(b, op_sub(x, mean));
        mean = temp(b, op_mean(x, dims, true));
    }
    if (!mean || !(scale = against_input(b, scale, dims)))
        return NULL;
    return b->create_graph ? op_mul(temp(b, op_sub(x, mean)), scale)
                           : map_new(&centering_kernel, x->dtype, (Variable *[]){x, mean, scale});
}

static Variable *var_vjp(Backward *b) {
    return scaled_deviations(b, temp(b, op_mul(b->grad, constant(b, 2 / divisor_of(b)))));
}

static Variable *var_jvp(Forward *f) {
    f->b.saved[SLOT_B] = f->result;
    return reduction_jvp(f);
}

/* Where all elements are equal, the gradient is 0. */
static Variable *std_vjp(Backward *b) {
    if (b->create_graph) {
        Variable *offset = temp(b, scaled_deviations(b, constant(b, 1 / divisor_of(b))));
        return recorded_length_gradient(b, offset, b->saved[SLOT_RESULT], dims_of(b));
    }
    Variable *operands[] = {b->grad, b->saved[SLOT_RESULT], constant(b, divisor_of(b))};
    if (!operands[2])
        return NULL;
    return scaled_deviations(b, temp(b, map_new(&std_scale_kernel, b->grad->dtype, operands)));
}

/* As in PyTorch, the result itself may be changed in place. */
static bool save_copy_of_result(SAVE_ARGUMENTS) {
    Variable *copy = copy_contiguous(result, result->dtype);
    if (copy)
        node->saved[SLOT_B] = saved_as_it_is(copy, false);
    return copy != NULL;
}

static const Primitive variance = {"VarBackward0", var_vjp,           ALONG_DIM(variance_kernel),
                                   .jvp = var_jvp, .saves = {USES_A}, .save = save_copy_of_result};
static const Primitive deviation = {"StdBackward0", std_vjp, ALONG_DIM(deviation_kernel),
                                    .jvp = length_jvp, .saves = {USES_A | USES_RESULT}};

/* The variance of complex numbers is the sum of those of their parts. */
static Variable *complex_dispersion(const Primitive *op, Variable *z, DimParams params) {
    params.dtype = dtype_to_real(z->dtype);
    Variable *parts[] = {op_real(z), NULL};
    parts[1] = parts[0] ? op_imag(z) : NULL;
    Py_XSETREF(parts[0], parts[1] ? apply_to(op, parts[0], &params) : NULL);
    Py_XSETREF(parts[1], parts[0] ? apply_to(op, parts[1], &params) : NULL);
    Variable *result = apply_elementwise(op == &variance ? &add_op : &hypot_op, parts);
    Py_XDECREF(parts[0]);
    Py_XDECREF(parts[1]);
    return result;
}

static Variable *dispersion(const Call *call, const Argument *dim, double correction,
                            bool keepdim) {
    const Primitive *op = call->detail;
    Variable *x = call->args[0].tensor;
    DimSet dims;
    const bool is_complex = dtype_is_complex(x->dtype);
    if (!(is_complex || check_floating_dtype(x)) || !reduced_dims(dim, x->ndim, &dims))
        return NULL;
    const int64_t count = reduced_count(shape_of(x), dims);
    const double divisor = fmax(0, count - correction);
    if (UNLIKELY(divisor == 0) &&
        !warn(PyExc_UserWarning,
              "%s(): degrees of freedom is <= 0, with %lld elements and a correction of %s",
              op == &variance ? "var" : "std", (long long)count, real_text(correction).text))
        return NULL;
    const DimParams params = {dims, x->dtype, keepdim, .divisor = divisor};
    return UNLIKELY(is_complex) ? complex_dispersion(op, x, params) : apply_to(op, x, &params);
}

static void *call_with_correction(const Call *call) {
    double correction = call->args[2].is_none ? 1 : call->args[2].real;
    return dispersion(call, &call->args[1], correction, call->args[3].flag);
}

static void *call_with_unbiased(const Call *call) {
    return dispersion(call, &call->args[1], call->args[2].flag, call->args[3].flag);
}

static void *call_with_unbiased_only(const Call *call) {
    return dispersion(call, &(Argument){.is_none = true}, call->args[1].flag, false);
}

/* var_mean and std_mean. Consumes the spread, which may be NULL. */
static PyObject *with_mean(Variable *spread, Variable *x, const Argument *dim, bool keepdim) {
    DimSet dims;
    Variable *pair[] = {
        spread, spread && reduced_dims(dim, x->ndim, &dims) ? op_mean(x, dims, keepdim) : NULL};
    PyObject *tuple = pair[1] ? tuple_of_variables(pair, 2) : NULL;
    Py_XDECREF(pair[0]);
    Py_XDECREF(pair[1]);
    return tuple;
}

static void *call_with_mean(const Call *call) {
    const Argument *dim = &call->args[1], *unbiased = &call->args[2], *given = &call->args[4];
    const bool keepdim = call->args[3].flag;
    if (!unbiased->is_none && !given->is_none)
        return fail(PyExc_TypeError, "give either unbiased or correction, not both");
    const double correction = !given->is_none ? given->real : unbiased->is_none || unbiased->flag;
    return with_mean(dispersion(call, dim, correction, keepdim), call->args[0].tensor, dim,
                     keepdim);
}

static void *call_with_mean_of_all(const Call *call) {
    return with_mean(call_with_unbiased_only(call), call->args[0].tensor,
                     &(Argument){.is_none = true}, false);
}

#define OVER_DIMS "(input: Tensor, dim: Ints | None = None"
#define CORRECTED OVER_DIMS ", *, correction: float | None = None, keepdim: bool = False) -> Tensor"
#define UNBIASED OVER_DIMS ", unbiased: bool = True, keepdim: bool = False) -> Tensor"
#define UNBIASED_ONLY "(input: Tensor, unbiased: bool)"
#define EITHER                                                             \
    OVER_DIMS ", unbiased: bool | None = None, keepdim: bool = False, *, " \
              "correction: float | None = None)"
#define PAIR " -> tuple[Tensor, Tensor]"

const OpDefinition variance_ops[] = {
    {"var" CORRECTED,
     "The variance, with the count less `correction` (by default 1) as its divisor.", WITH_OUT,
     call_with_correction, &variance},
    {"var" UNBIASED, NULL, WITH_OUT, call_with_unbiased, &variance},
    {"var" UNBIASED_ONLY " -> Tensor", NULL, WITH_OUT, call_with_unbiased_only, &variance},
    {"var_mean" EITHER PAIR, "The results of var and of mean.", FUNCTION, call_with_mean,
     &variance},
    {"var_mean" UNBIASED_ONLY PAIR, NULL, FUNCTION, call_with_mean_of_all, &variance},
    {"std" CORRECTED, "The standard deviation: the square root of var.", WITH_OUT,
     call_with_correction, &deviation},
    {"std" UNBIASED, NULL, WITH_OUT, call_with_unbiased, &deviation},
    {"std" UNBIASED_ONLY " -> Tensor", NULL, WITH_OUT, call_with_unbiased_only, &deviation},
    {"std_mean" EITHER PAIR, "The results of std and of mean.", FUNCTION, call_with_mean,
     &deviation},
    {"std_mean" UNBIASED_ONLY PAIR, NULL, FUNCTION, call_with_mean_of_all, &deviation},
    {0},
};
