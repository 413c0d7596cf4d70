/* grid_sample (Jaderberg and others, 2015). Taking samples and spreading them are each other's
 * gradient, and their derivatives by the grid are the same two with higher `orders`. */
#include "ops/nn/sliding.h"

#include "kernels/grid_sample.h"
#include "ops/common/algebra.h"
#include "ops/common/jvp.h"

enum { VALUES, GRID };

/* The shape of the images or of the samples. `sizes` has room for AXES + 2. */
static Shape shape_for(const Sampling *how, Variable *const *in, bool of_images, int64_t *sizes) {
    sizes[0] = in[GRID]->sizes[0], sizes[1] = in[VALUES]->sizes[1];
    for (int d = 0; d < how->rank; d++)
        sizes[d + 2] = of_images ? how->sizes[how->rank - 1 - d] : in[GRID]->sizes[d + 1];
    return (Shape){how->rank + 2, sizes};
}

/* Hooks may have replaced the saved operands, so the gradients come through here too. */
static bool check_operands(const Sampling *how, Variable *const *in) {
    const Variable *x = in[VALUES], *grid = in[GRID];
    int64_t sizes[AXES + 2];
    if (x->device != grid->device)
        return fail_mixed_devices(x->device, grid->device);
    if (x->ndim == how->rank + 2 && grid->ndim == x->ndim && grid->dtype == x->dtype &&
        grid->sizes[how->rank + 1] == how->rank &&
        shape_equal(shape_of(x), shape_for(how, in, !how->spreads, sizes)))
        return check_float_kernel(x);
    return fail(PyExc_RuntimeError, "a %s grid of %s does not suit a %s input of %s",
                dtype_name(grid->dtype), SHAPE_TEXT(grid), dtype_name(x->dtype), SHAPE_TEXT(x));
}

/* Writes the slopes if they are given, and otherwise the images or the samples. Any that is written
 * is contiguous. */
static bool run_kernel(const Sampling *how, Variable *images, Variable *samples, Variable *grid,
                       Variable *slopes) {
    const int64_t *strides = strides_of(images);
    GridSampleJob job = {*how,
                         images->sizes[0],
                         images->sizes[1],
                         shape_checked_numel((Shape){how->rank, grid->sizes + 1}),
                         strides[0],
                         strides[1]};
    for (int axis = 0; axis < how->rank; axis++)
        job.strides[axis] = strides[how->rank + 1 - axis];
    samples = contiguous_values(samples, samples->dtype);
    grid = samples ? contiguous_values(grid, grid->dtype) : NULL;
    const bool ok =
        grid &&
        launch(&(Launch){&kernel_grid_sample, grid->device, grid->dtype, &job,
                         ACCESSES(reads(grid, &job.grid), fills(slopes, &job.slopes),
                                  {how->spreads ? UPDATE : READ, images, &job.images},
                                  {how->spreads || slopes ? READ : FILL, samples, &job.samples}),
                         .nanoseconds = grid_sample_nanoseconds(&job)});
    Py_XDECREF(samples);
    Py_XDECREF(grid);
    return ok;
}

static Variable *sampling_forward(FORWARD_ARGUMENTS) {
    const Sampling *how = params;
    Variable *x = in[VALUES];
    int64_t sizes[AXES + 2];
    if (!check_operands(how, in))
        return NULL;
    const Shape shape = shape_for(how, in, how->spreads, sizes);
    Variable *result = how->spreads ? op_zeros(shape, x->dtype, x->device)
                                    : variable_new(x->dtype, x->device, shape, NULL);
    if (!result || result->numel == 0 || x->numel == 0)
        return result;
    return result_if(
        run_kernel(how, how->spreads ? result : x, how->spreads ? x : result, in[GRID], NULL),
        result);
}

/* The grid's gradient in one pass. The third input is the gradient of the samples. */
static Variable *slopes_forward(FORWARD_ARGUMENTS) {
    int64_t sizes[AXES + 2];
    if (!check_operands(params, in) || !check_still_like(in[2], shape_for(params, in, false, sizes),
                                                         in[GRID]->dtype, in[GRID]->device))
        return NULL;
    Variable *slopes = new_like(in[GRID]);
    return result_if(slopes && run_kernel(params, in[VALUES], in[2], in[GRID], slopes), slopes);
}

static Variable *sampling_vjp(Backward *b), *sampling_jvp(Forward *f);

static const Primitive sampling_op = {"GridSamplerBackward0",
                                      sampling_vjp,
                                      sampling_forward,
                                      .jvp = sampling_jvp,
                                      .params_size = sizeof(Sampling),
                                      .saves = {USES_B, USES_BOTH}};

#define NO_AXIS (-1)

/* The node's op or its transpose, differentiated once more along any axis. */
static Variable *sampled(const Backward *b, Variable *values, bool spreads, int axis) {
    Sampling how = *(const Sampling *)b->params;
    how.spreads = spreads;
    if (axis != NO_AXIS)
        how.orders[axis]++;
    return apply(&sampling_op, (Variable *[]){values, b->saved[SLOT_B]}, 2, &how);
}

static Variable *sampling_vjp(Backward *b) {
    static const Primitive fused = {.forward = slopes_forward};
    const Sampling *how = b->params;
    if (b->input == VALUES)
        return sampled(b, b->grad, !how->spreads, NO_AXIS);
    if (!b->create_graph && !how->spreads && b->grad->device == DEVICE_CPU && b->grad->numel)
        return apply(&fused, (Variable *[]){b->saved[SLOT_A], b->saved[SLOT_B], b->grad}, 3, how);
    Variable *images = how->spreads ? b->grad : b->saved[SLOT_A];
    Variable *samples = how->spreads ? b->saved[SLOT_A] : b->grad, *slopes[AXES];
    for (int axis = 0; axis < how->rank; axis++) {
        Variable *terms = sampled(b, images, false, axis);
        Py_XSETREF(terms, op_mul(terms, samples));
        Py_XSETREF(terms, op_sum(terms, single_dim(1), false));
        if (!(slopes[axis] = temp(b, terms)))
            return NULL;
    }
    return op_stack((Tensors){how->rank, slopes}, how->rank + 1);
}

static Variable *sampling_jvp(Forward *f) {
    Backward *b = &f->b;
    const Sampling *how = b->params;
    Variable *sum = NULL, *x = f->in[VALUES];
    if (f->tangents[VALUES] && !(sum = sampled(b, f->tangents[VALUES], how->spreads, NO_AXIS)))
        return NULL;
    for (int axis = 0; f->tangents[GRID] && axis < how->rank; axis++) {
        Variable *moves = temp(b, op_select(f->tangents[GRID], how->rank + 1, axis));
        moves = temp(b, op_unsqueeze(moves, 1));
        Variable *term = !moves         ? NULL
                         : how->spreads ? sampled(b, times(b, x, moves), true, axis)
                                        : op_mul(temp(b, sampled(b, x, false, axis)), moves);
        if (!add_term(&sum, term))
            return NULL;
    }
    return sum;
}

/* Its index among three names, or -1 with an exception set. */
static int read_choice(const char *parameter, const char *given, const char *const *names) {
    for (int i = 0; i < 3; i++)
        if (strcmp(given, names[i]) == 0)
            return i;
    raise_unnamed(PyExc_ValueError, "there is no %s '%s'", parameter, given);
    return -1;
}

static void *call_grid_sample(const Call *call) {
    static const char *const modes[] = {"nearest", "bilinear", "bicubic"};
    static const char *const paddings[] = {"zeros", "border", "reflection"};
    const Argument *args = call->args;
    Variable *x = args[VALUES].tensor;
    const int mode = read_choice("mode", args[2].text, modes);
    const int padding = mode < 0 ? -1 : read_choice("padding_mode", args[3].text, paddings);
    if (padding < 0 || !check_float_kernel(x))
        return NULL;
    Sampling how = {.rank = x->ndim - 2,
                    .taps_along = 1 << mode,
                    .padding = padding,
                    .aligns_corners = !args[4].is_none && args[4].flag};
    if (how.rank < 2 || how.rank > (how.taps_along == 4 ? 2 : AXES) ||
        shape_checked_numel((Shape){how.rank, x->sizes + 2}) == 0)
        return fail(PyExc_RuntimeError, "mode '%s' does not suit shape %s", modes[mode],
                    SHAPE_TEXT(x));
    for (int axis = 0; axis < how.rank; axis++)
        how.sizes[axis] = x->sizes[x->ndim - 1 - axis];
    return apply(&sampling_op, (Variable *[]){x, args[GRID].tensor}, 2, &how);
}

const OpDefinition grid_sample_ops[] = {
    {"nn.functional.grid_sample(input: Tensor, grid: Tensor, mode: str = 'bilinear', padding_mode: "
     "str = 'zeros', align_corners: bool | None = None) -> Tensor",
     "The values of [batch, channels, ...] at the places [batch, ..., 2 or 3] in `grid`.\n\n"
     "A place is (x, y) or (x, y, z), from the last dimension on, and runs from -1 to 1 across the "
     "input. The mode is 'bilinear', 'nearest' or 'bicubic'. Outside lie 'zeros', the 'border' or "
     "a 'reflection'. With `align_corners`, -1 and 1 are the centres of the outermost elements.",
     FUNCTION, call_grid_sample},
    {0},
};
