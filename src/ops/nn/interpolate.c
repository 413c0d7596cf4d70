/* interpolate, which resizes one dimension at a time. Each step is a linear map, and its gradient
 * is the same step transposed. */
#include "ops/nn/pooling.h"

#include "kernels/resample.h"
#include "ops/common/elementwise.h"
#include "ops/common/jvp.h"
#include "ops/nn/sliding.h"

enum { INPUT, SIZE, SCALE_FACTOR, MODE, ALIGN_CORNERS, RECOMPUTE, ANTIALIAS };

typedef struct {
    Resampling along;
    int dim;
} Resize;

/* Dense strides with the channels innermost. */
static void channels_last_strides(Shape shape, int64_t *strides) {
    strides[1] = 1;
    int64_t step = shape.sizes[1];
    for (int d = shape.ndim - 1; d > 1; step *= shape.sizes[d--])
        strides[d] = step;
    strides[0] = step;
}

static bool has_channels_last(const Variable *x) {
    int64_t strides[AXES + 2];
    bool has = !(x->flags & IS_CONTIGUOUS) && x->ndim > 3 && x->numel > 0;
    channels_last_strides(shape_of(x), strides);
    for (int d = 0; has && d < x->ndim; d++)
        has = x->sizes[d] == 1 || strides_of(x)[d] == strides[d];
    return has;
}

static Variable *resize_forward(FORWARD_ARGUMENTS) {
    const Resize *p = params;
    Variable *x = in[0];
    int64_t sizes[AXES + 2], strides[AXES + 2];
    const Shape shape = {x->ndim, sizes};
    memcpy(sizes, x->sizes, x->ndim * sizeof(int64_t));
    sizes[p->dim] = length_out(&p->along);
    const bool keeps_layout = has_channels_last(x);
    channels_last_strides(shape, strides);
    Variable *result = variable_new(x->dtype, x->device, shape, keeps_layout ? strides : NULL);
    if (!result || result->numel == 0 || x->device == DEVICE_META)
        return result;
    const int64_t inner = strides_of(result)[p->dim];
    ResampleJob job = {p->along, result->numel / (sizes[p->dim] * inner), inner};
    Variable *values = keeps_layout ? variable_ref(x) : contiguous_values(x, x->dtype);
    const bool ok =
        values && launch(&(Launch){
                      &kernel_resample, x->device, x->dtype, &job,
                      ACCESSES(fills(result, &job.out), reads(values, &job.in),
                               workspace(resample_workspace(&p->along, x->dtype), &job.workspace)),
                      .nanoseconds = resample_nanoseconds(&job)});
    Py_XDECREF(values);
    return result_if(ok, result);
}

static Variable *resize_vjp(Backward *b) {
    Resize p = *(const Resize *)b->params;
    p.along.is_transposed = !p.along.is_transposed;
    return apply_to(b->node->op, b->grad, &p);
}

static const Primitive resize_op = {"UpsampleBackward0", resize_vjp, resize_forward,
                                    .jvp = linear_jvp, .params_size = sizeof(Resize)};

/* Arguments */

typedef struct {
    const char *name;
    int rank;                   /* or 0 for any, in the modes that blend nothing */
    Filter filter, antialiased; /* the second is NEAREST if there is none */
} Method;

static const Method modes[] = {
    {"nearest", 0, NEAREST},
    {"bilinear", 2, LINEAR, SMOOTH_LINEAR},
    {"linear", 1, LINEAR},
    {"trilinear", 3, LINEAR},
    {"bicubic", 2, CUBIC, SMOOTH_CUBIC},
    {"nearest-exact", 0, NEAREST_EXACT},
    {"lanczos", 2, SMOOTH_LANCZOS, SMOOTH_LANCZOS},
    {"area"},
};

static const Method *const area = &modes[COUNT_OF(modes) - 1];

static bool is_true(const Argument *optional) {
    return !optional->is_none && optional->flag;
}

static const Method *read_mode(const Argument *args) {
    const Variable *x = args[INPUT].tensor;
    const bool antialias = args[ANTIALIAS].flag, aligns = is_true(&args[ALIGN_CORNERS]);
    const Method *mode = modes;
    for (; strcmp(mode->name, args[MODE].text) != 0; mode++)
        if (mode == area)
            return fail(PyExc_NotImplementedError, "there is no mode '%s'", args[MODE].text);
    if (!mode->rank && (antialias || !args[ALIGN_CORNERS].is_none))
        return fail(PyExc_ValueError, "mode '%s' takes neither align_corners nor antialias",
                    mode->name);
    if ((antialias && !mode->antialiased) ||
        (mode->filter == SMOOTH_LANCZOS && (aligns || !antialias)))
        return fail(PyExc_ValueError, "mode '%s' cannot have antialias=%s and align_corners=%s",
                    mode->name, antialias ? "True" : "False", aligns ? "True" : "False");
    if (mode->rank ? x->ndim != mode->rank + 2 : x->ndim < 3 || x->ndim > AXES + 2)
        return fail(PyExc_NotImplementedError, "mode '%s' does not suit shape %s", mode->name,
                    SHAPE_TEXT(x));
    const bool takes_bytes = mode != area && (mode->rank == 0 || mode->rank == 2);
    return (takes_bytes && x->dtype == DTYPE_UINT8) || check_float_kernel(x) ? mode : NULL;
}

static bool read_factors(PyObject *given, int rank, double *factors) {
    const bool is_many = PyTuple_Check(given) || PyList_Check(given);
    PyObject *each = is_many ? PySequence_Tuple(given) : Py_NewRef(given);
    bool ok = each && (!is_many || PyTuple_GET_SIZE(each) == rank ||
                       fail(PyExc_ValueError,
                            "the input has %d dimensions to resize, but scale_factor is %.80R",
                            rank, each));
    for (int d = 0; ok && d < rank; d++) {
        factors[d] = PyFloat_AsDouble(is_many ? PyTuple_GET_ITEM(each, d) : each);
        ok = factors[d] != -1 || !PyErr_Occurred();
    }
    Py_XDECREF(each);
    return ok;
}

/* The new sizes, and how far apart neighbours in the result lie in the input. */
static bool read_sizes_and_steps(const Argument *args, Shape old, int64_t *sizes, double *steps) {
    const bool has_size = !args[SIZE].is_none, recomputes = is_true(&args[RECOMPUTE]);
    double factors[AXES];
    if (has_size != args[SCALE_FACTOR].is_none)
        return fail(PyExc_ValueError, "give one of size and scale_factor, not %s",
                    has_size ? "both" : "neither");
    if (has_size && recomputes)
        return fail(PyExc_ValueError, "recompute_scale_factor needs a scale_factor, not a size");
    if (has_size ? !read_output_sizes(args[SIZE].object, old.ndim, NULL, PyExc_ValueError, sizes)
                 : !read_factors(args[SCALE_FACTOR].object, old.ndim, factors))
        return false;
    bool is_empty = false;
    for (int d = 0; d < old.ndim; d++) {
        if (!has_size) {
            const double size = old.sizes[d] * factors[d];
            sizes[d] = !isfinite(size) || size < 0 ? 0 : size < 0x1p63 ? (int64_t)size : INT64_MAX;
        }
        is_empty |= old.sizes[d] < 1 || sizes[d] < 1;
        steps[d] = has_size || recomputes ? (double)old.sizes[d] / sizes[d] : 1 / factors[d];
    }
    return !is_empty || fail(PyExc_RuntimeError, "sizes must be above 0, but %s would become %s",
                             shape_text(old).text, shape_text((Shape){old.ndim, sizes}).text);
}

/* Consumes x. Which sizes ignore the step, and how that is rounded, follows PyTorch. */
static Variable *resize(Variable *x, int dim, int64_t count, double step, Filter filter,
                        bool aligns) {
    const int64_t size = x->sizes[dim];
    if (count == size && (step == 1 || (filter != CUBIC && filter != NEAREST_EXACT)))
        return x;
    if (aligns)
        step = count > 1 ? (size - 1.0) / (count - 1) : 0;
    else if (filter == NEAREST && count - size == size)
        step = 0.5;
    const bool is_single = BY_FLOAT(x->dtype, true, filter < LINEAR && x->ndim > 3);
    const Resize p = {{size, count, is_single ? (float)step : step, filter, aligns, is_single},
                      dim};
    Py_SETREF(x, apply_to(&resize_op, x, &p));
    return x;
}

/* Consumes x, which may be NULL. */
static Variable *rounded_to_bytes(Variable *x) {
    static const struct {
        const Primitive *op;
        double number;
    } steps[] = {{&maximum_op, 0}, {&minimum_op, 255}, {&add_op, 0.5}};
    for (int i = 0; x && i < COUNT_OF(steps); i++)
        Py_SETREF(
            x, apply_with_numbers(steps[i].op, x, (Scalar[]){real_scalar(steps[i].number)}, false));
    return converted_to(DTYPE_UINT8, x);
}

static void *call_interpolate(const Call *call) {
    const Argument *args = call->args;
    Variable *input = args[INPUT].tensor;
    const Method *mode = read_mode(args);
    const int rank = input->ndim - 2;
    int64_t sizes[AXES];
    double steps[AXES];
    if (!mode || !read_sizes_and_steps(args, (Shape){rank, input->sizes + 2}, sizes, steps))
        return NULL;
    if (mode == area)
        return op_adaptive_avg_pool(input, rank, sizes);
    const Filter filter = args[ANTIALIAS].flag ? mode->antialiased : mode->filter;
    const bool is_bytes = input->dtype == DTYPE_UINT8;
    Variable *x = is_bytes ? copy_new(input, DTYPE_FLOAT32, input->device) : variable_ref(input);
    /* All shrinking comes before any growing, so that nothing is larger than both ends. The last
     * dimension costs the most, and has its turn in between. */
    for (int turn = 0; x && turn < 2 * rank; turn++) {
        const int d = turn < rank ? turn : 2 * rank - 1 - turn;
        if ((sizes[d] < input->sizes[d + 2]) == (turn < rank))
            x = resize(x, d + 2, sizes[d], steps[d], filter, is_true(&args[ALIGN_CORNERS]));
    }
    if (x == input)
        Py_SETREF(x, op_clone(x));
    return !is_bytes ? x : filter < LINEAR ? converted_to(DTYPE_UINT8, x) : rounded_to_bytes(x);
}

const OpDefinition interpolate_ops[] = {
    {"nn.functional.interpolate(input: Tensor, size: object | None = None, scale_factor: object | "
     "None = None, mode: str = 'nearest', align_corners: bool | None = None, "
     "recompute_scale_factor: bool | None = None, antialias: bool = False) -> Tensor",
     "Resizes the last dimensions of [batch, channels, ...], to a size or by a factor.\n\n"
     "The mode is 'nearest', 'nearest-exact', 'area', 'linear', 'bilinear', 'trilinear', 'bicubic' "
     "or 'lanczos'. With `align_corners` the centres of the first and last elements stay in place, "
     "and otherwise their outer edges do. `antialias` smooths an image that shrinks.",
     FUNCTION, call_interpolate},
    {0},
};
