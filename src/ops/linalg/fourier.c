/* The transforms of varlib.fft. One of several dimensions is a chain of transforms of one. */
#include "ops/common/algebra.h"

#include <math.h>

#include "interop/numpy_fft.h"
#include "ops/common/dims.h"
#include "ops/common/jvp.h"

/* One dimension */

typedef struct {
    Transform transform;
    int dim;
    int64_t n; /* the points of the signal. The input is padded or cropped to suit */
    double scale;
} FourierParams;

static Variable *fourier(Variable *x, FourierParams params);

static bool is_of_real_signal(Transform transform) {
    return transform == RFFT_EVEN || transform == RFFT_ODD;
}

static Transform of_real_signal(int64_t n) {
    return n % 2 ? RFFT_ODD : RFFT_EVEN;
}

static bool fill_by_transform(Variable *result, Variable *x, const FourierParams *p) {
    const DType precision = dtype_to_real(x->dtype);
    const int64_t outer = reduced_count(shape_of(x), all_dims(p->dim));
    FourierJob job = {.outer = outer,
                      .inner = x->numel / outer / x->sizes[p->dim],
                      .in_length = x->sizes[p->dim],
                      .out_length = result->sizes[p->dim],
                      .n = p->n,
                      .scale = p->scale,
                      .transform = p->transform};
    const Kernel *kernel = choose_fourier_kernel(&job, precision);
    Variable *values = kernel ? contiguous_values(x, x->dtype) : NULL;
    int64_t lacked_memory = 0;
    const bool ok =
        values &&
        launch(&(Launch){kernel, x->device, precision, &job,
                         ACCESSES(fills(result, &job.out), reads(values, &job.in)),
                         .nanoseconds = kernel == &kernel_fourier ? 5.0 * result->numel : 0,
                         .outcome = &lacked_memory});
    Py_XDECREF(values);
    return ok && (!lacked_memory ||
                  fail(OutOfMemoryError, "no room to transform %lld points", (long long)p->n));
}

static Variable *fourier_forward(FORWARD_ARGUMENTS) {
    const FourierParams *p = params;
    Variable *x = in[0];
    int64_t sizes[MAX_DIMS];
    memcpy(sizes, x->sizes, x->ndim * sizeof *sizes);
    sizes[p->dim] = is_of_real_signal(p->transform) ? p->n / 2 + 1 : p->n;
    const Shape shape = {x->ndim, sizes};
    const DType dtype =
        p->transform == IRFFT ? dtype_to_real(x->dtype) : dtype_to_complex(x->dtype);
    if (x->numel == 0)
        return op_zeros(shape, dtype, x->device);
    Variable *result = variable_new(dtype, x->device, shape, NULL);
    return result_if(result && fill_by_transform(result, x, p), result);
}

/* How often each frequency of a real signal counts: twice, unless it is its own mirror image. */
static Variable *multiplicities(Backward *b, const FourierParams *p) {
    int64_t sizes[MAX_DIMS];
    for (int d = p->dim; d < b->grad->ndim; d++)
        sizes[d - p->dim] = d == p->dim ? p->n / 2 + 1 : 1;
    Variable *k = temp(b, op_iota((Shape){b->grad->ndim - p->dim, sizes}, b->grad->device));
    Variable *n = temp(b, variable_from_number(integer_scalar(p->n)));
    Variable *is_own_image =
        with_number(b, &eq_op, function_of_pair(b, &remainder_op, plus(b, k, k), n), 0);
    return temp(b, op_where(is_own_image, constant(b, 1), constant(b, 2)));
}

/* Undoes the padding or the cropping of the input. */
static Variable *in_length_of_input(Backward *b, Variable *x, int dim) {
    const Shape input = input_shape(b);
    if (!x || x->sizes[dim] == input.sizes[dim])
        return variable_ref(x);
    if (x->sizes[dim] > input.sizes[dim])
        return op_narrow(x, dim, 0, input.sizes[dim]);
    int64_t sizes[MAX_DIMS];
    memcpy(sizes, x->sizes, x->ndim * sizeof *sizes);
    sizes[dim] = input.sizes[dim] - x->sizes[dim];
    Variable *zeros = temp(b, op_zeros((Shape){x->ndim, sizes}, x->dtype, x->device));
    return zeros ? op_cat((Tensors){2, (Variable *[]){x, zeros}}, dim) : NULL;
}

/* The adjoint of a transform runs in the other direction. That of a real signal is only some rows
 * of the complex one. */
static Variable *fourier_vjp(Backward *b) {
    const FourierParams *p = b->params;
    FourierParams back = *p;
    back.transform = p->transform == IRFFT  ? of_real_signal(p->n)
                     : p->transform == IFFT ? FFT
                                            : IFFT;
    Variable *gradient = temp(b, fourier(b->grad, back));
    if (p->transform == IRFFT)
        gradient = times(b, gradient, multiplicities(b, p));
    else if (is_of_real_signal(p->transform))
        gradient = temp(b, op_real(gradient));
    return in_length_of_input(b, gradient, p->dim);
}

#define FOURIER(name) \
    {name, fourier_vjp, fourier_forward, .params_size = sizeof(FourierParams), .jvp = linear_jvp}

static Variable *fourier(Variable *x, FourierParams params) {
    static const Primitive complex = FOURIER("FftC2CBackward0");
    static const Primitive from_real = FOURIER("FftR2CBackward0");
    static const Primitive to_real = FOURIER("FftC2RBackward0");
    const Primitive *op = params.transform == IRFFT             ? &to_real
                          : is_of_real_signal(params.transform) ? &from_real
                                                                : &complex;
    return apply_to(op, x, &params);
}

/* What the user asked for */

/* Which side of the last dimension's transform is real. */
typedef enum { NEITHER_REAL, INPUT_REAL, OUTPUT_REAL } RealSide;

typedef struct {
    RealSide real_side;
    bool is_inverse;
    int default_count; /* of the last dimensions, or 0 for all */
} Variant;

typedef struct {
    int count;
    int dims[MAX_DIMS];
    int64_t points[MAX_DIMS];
    const char *norm;
} Request;

static bool find_scale(const char *norm, bool is_inverse, int64_t n, double *scale) {
    const bool is_backward = !norm || strcmp(norm, "backward") == 0;
    if (is_backward || strcmp(norm, "forward") == 0)
        *scale = is_backward == is_inverse ? 1.0 / n : 1;
    else if (strcmp(norm, "ortho") == 0)
        *scale = 1 / sqrt(n);
    else
        return fail(PyExc_RuntimeError, "norm must be 'backward', 'forward' or 'ortho', not '%s'",
                    norm);
    return true;
}

/* Adds a dimension, whose signal has `*points`, or by default as many as the input suggests. */
static bool add_dim(Request *request, const Variable *x, int64_t wanted, const int64_t *points,
                    bool holds_half) {
    int dim;
    if (x->ndim == 0)
        return fail(PyExc_IndexError, "there is no dim %lld in a Variable with no dimensions",
                    (long long)wanted);
    if (!wrap_dim(wanted, x->ndim, &dim))
        return false;
    for (int i = 0; i < request->count; i++)
        if (request->dims[i] == dim)
            return fail(PyExc_RuntimeError, "dim %d appears more than once", dim);
    const int64_t n = points ? *points : holds_half ? 2 * (x->sizes[dim] - 1) : x->sizes[dim];
    if (n < 1)
        return fail(PyExc_RuntimeError,
                    "invalid number of data points (%lld) for dim %d of shape %s", (long long)n,
                    dim, SHAPE_TEXT(x));
    request->dims[request->count] = dim;
    request->points[request->count++] = n;
    return true;
}

/* Without the elements that no transform reads, so that nothing copies those. */
static Variable *cropped(Variable *input, RealSide real_side, const Request *request) {
    Variable *x = variable_ref(input);
    for (int i = 0; x && i < request->count; i++) {
        const bool holds_half = real_side == OUTPUT_REAL && i == request->count - 1;
        const int64_t read = holds_half ? request->points[i] / 2 + 1 : request->points[i];
        if (read < x->sizes[request->dims[i]])
            Py_SETREF(x, op_narrow(x, request->dims[i], 0, read));
    }
    return x;
}

/* x in the dtype that the first transform takes. */
static Variable *first_operand(Variable *x, RealSide real_side) {
    if (dtype_is_complex(x->dtype))
        return real_side != INPUT_REAL ? variable_ref(x)
                                       : fail(PyExc_RuntimeError, "expected a real input, not %s",
                                              dtype_name(x->dtype));
    const DType real = dtype_is_float(x->dtype) ? x->dtype : dtype_widened(default_dtype);
    return op_cast(x, real_side == INPUT_REAL ? real : dtype_to_complex(real));
}

/* The last dimension comes first for a real input, and last for a real output. hfft and ihfft run
 * against the direction of NumPy's real transforms, which conjugating their complex side undoes. */
static Variable *transformed(Variable *input, const Variant *variant, const Request *request) {
    const RealSide side = variant->real_side;
    const bool runs_back = side == NEITHER_REAL ? variant->is_inverse : side == OUTPUT_REAL;
    const bool conjugates = runs_back != variant->is_inverse;
    const int last = request->count - 1;
    if (last < 0 && side != NEITHER_REAL)
        return fail(PyExc_RuntimeError, "a real transform needs at least one dimension");
    Variable *x = cropped(input, side, request);
    if (x)
        Py_SETREF(x, first_operand(x, side));
    if (last < 0)
        Py_XSETREF(x, op_clone(x));
    if (conjugates && side == OUTPUT_REAL)
        Py_XSETREF(x, op_conj(x));
    for (int step = 0; x && step <= last; step++) {
        const int i = side == OUTPUT_REAL ? step : last - step;
        FourierParams params = {runs_back ? IFFT : FFT, request->dims[i], request->points[i]};
        if (i == last && side != NEITHER_REAL)
            params.transform = side == OUTPUT_REAL ? IRFFT : of_real_signal(params.n);
        const bool has_scale =
            find_scale(request->norm, variant->is_inverse, params.n, &params.scale);
        Py_SETREF(x, has_scale ? fourier(x, params) : NULL);
    }
    if (conjugates && side == INPUT_REAL)
        Py_XSETREF(x, op_conj(x));
    return x;
}

static void start_request(Request *request, const Argument *norm) {
    request->count = 0;
    request->norm = norm->is_none ? NULL : norm->text;
}

static void *call_along_one(const Call *call) {
    const Variant *variant = call->detail;
    Variable *x = call->args[0].tensor;
    Request request;
    start_request(&request, &call->args[3]);
    return add_dim(&request, x, call->args[2].integer,
                   call->args[1].is_none ? NULL : &call->args[1].integer,
                   variant->real_side == OUTPUT_REAL)
               ? transformed(x, variant, &request)
               : NULL;
}

static void *call_along_several(const Call *call) {
    const Variant *variant = call->detail;
    Variable *x = call->args[0].tensor;
    const Ints *sizes = call->args[1].is_none ? NULL : &call->args[1].ints;
    const Ints *dims = call->args[2].is_none ? NULL : &call->args[2].ints;
    const int count = dims                     ? dims->count
                      : variant->default_count ? variant->default_count
                      : sizes                  ? sizes->count
                                               : x->ndim;
    if (sizes && (sizes->count != count || (count > x->ndim && !dims && !variant->default_count)))
        return fail(PyExc_RuntimeError, "s has %d sizes, for %d dimensions of shape %s",
                    sizes->count, (int)smaller(count, x->ndim), SHAPE_TEXT(x));
    Request request;
    start_request(&request, &call->args[3]);
    for (int i = 0; i < count; i++)
        if (!add_dim(&request, x, dims ? dims->values[i] : i - count,
                     sizes && sizes->values[i] != -1 ? &sizes->values[i] : NULL,
                     i == count - 1 && variant->real_side == OUTPUT_REAL))
            return NULL;
    return transformed(x, variant, &request);
}

#define NORM ", norm: str | None = None) -> Tensor"
#define SEVERAL "(input: Tensor, s: Ints | None = None, dim: Ints | None = None" NORM

#define ALONG_ONE(name, doc, ...)                                                                 \
    {"fft." name "(input: Tensor, n: int | None = None, dim: int = -1" NORM, doc, FUNCTION | OUT, \
     call_along_one, (&(const Variant){__VA_ARGS__})}
#define ALONG_TWO(name, ...)                                                            \
    {"fft." name "2" SEVERAL, "As " name "n, by default over the last two dimensions.", \
     FUNCTION | OUT, call_along_several, (&(const Variant){__VA_ARGS__, 2})}
#define ALONG_ANY(name, ...)                                                                     \
    {"fft." name "n" SEVERAL,                                                                    \
     "As " name ", over the given dimensions or over all. `s` holds the `n` of each, or -1 for " \
     "the default. Only the last of them is ever halved.",                                       \
     FUNCTION | OUT, call_along_several, (&(const Variant){__VA_ARGS__})}
#define TRANSFORMS(name, real_side, is_inverse, doc)                                     \
    ALONG_ONE(name, doc, real_side, is_inverse), ALONG_TWO(name, real_side, is_inverse), \
        ALONG_ANY(name, real_side, is_inverse)

const OpDefinition fourier_ops[] = {
    TRANSFORMS("fft", NEITHER_REAL, false,
               "The discrete Fourier transform of the input, padded with zeros or cropped to `n` "
               "points. `norm` says which direction divides by n: 'backward' (the default) or "
               "'forward'. With 'ortho' both divide by its root."),
    TRANSFORMS("ifft", NEITHER_REAL, true, "The inverse of fft."),
    TRANSFORMS(
        "rfft", INPUT_REAL, false,
        "The first n // 2 + 1 frequencies of fft, from which those of a real signal follow."),
    TRANSFORMS("irfft", OUTPUT_REAL, true,
               "The inverse of rfft. By default the real signal has an even length."),
    TRANSFORMS("hfft", OUTPUT_REAL, false,
               "The real spectrum of a Hermitian signal of `n` points, given its first half."),
    TRANSFORMS("ihfft", INPUT_REAL, true, "The inverse of hfft."),
    {0},
};
