/* Padding the last dimensions, by pairs of amounts (before, after). A negative amount crops. */
#include "ops/common/elementwise.h"

#include "ops/common/jvp.h"
#include "ops/common/zero_slope.h"
#include "ops/create/reorder.h"

/* With a constant. */

typedef struct {
    Ints amounts;
    Scalar value;
} Padding;

/* A node keeps the number of amounts, and then those that undo them. */
static bool save_padding(SAVE_ARGUMENTS) {
    const Ints amounts = ((const Padding *)params)->amounts;
    int64_t *saved = node_reserve_params(node, (1 + amounts.count) * sizeof *saved);
    if (!saved)
        return false;
    saved[0] = amounts.count;
    for (int i = 0; i < amounts.count; i++)
        saved[1 + i] = -amounts.values[i];
    return true;
}

static const Primitive pad_op;

static Variable *pad_vjp(Backward *b) {
    const int64_t *saved = b->params;
    return apply_to(&pad_op, b->grad, &(Padding){{saved[0], saved + 1}, integer_scalar(0)});
}

/* Copies the elements of x that are not cropped. `starts` are in x, and may be negative. */
static bool copy_inside(Variable *result, Variable *x, const int64_t *starts, Shape kept) {
    int64_t from = 0, to = 0;
    for (int d = 0; d < x->ndim; d++) {
        if (kept.sizes[d] == 0)
            return true;
        if (starts[d] > 0)
            from += starts[d] * strides_of(x)[d];
        else
            to -= starts[d] * strides_of(result)[d];
    }
    return copy_part(FILL, &(Part){result, kept, strides_of(result), to},
                     &(Part){x, kept, strides_of(x), from});
}

static Variable *pad_forward(FORWARD_ARGUMENTS) {
    const Padding *padding = params;
    const Ints amounts = padding->amounts;
    Variable *x = in[0];
    int64_t sizes[MAX_DIMS], starts[MAX_DIMS], kept[MAX_DIMS];
    for (int d = 0; d < x->ndim; d++) {
        int pair = 2 * (x->ndim - 1 - d);
        int64_t before = pair < amounts.count ? amounts.values[pair] : 0;
        int64_t after = pair < amounts.count ? amounts.values[pair + 1] : 0;
        kept[d] = x->sizes[d] + (before < 0 ? before : 0);
        if (kept[d] < 0 || (kept[d] += after < 0 ? after : 0) < 0)
            return fail(PyExc_RuntimeError, "padding (%lld, %lld) crops more than size %lld",
                        (long long)before, (long long)after, (long long)x->sizes[d]);
        if (__builtin_add_overflow(x->sizes[d], before, &sizes[d]) ||
            __builtin_add_overflow(sizes[d], after, &sizes[d]))
            return fail(PyExc_RuntimeError, "padding (%lld, %lld) is too large", (long long)before,
                        (long long)after);
        starts[d] = -before;
    }
    Variable *result = op_full((Shape){x->ndim, sizes}, padding->value, x->dtype, x->device);
    return result_if(result && copy_inside(result, x, starts, (Shape){x->ndim, kept}), result);
}

static Variable *pad_jvp(Forward *f) {
    const Padding *padding = f->b.params;
    return apply_to(f->op, f->tangents[0], &(Padding){padding->amounts, integer_scalar(0)});
}

static const Primitive pad_op = {"ConstantPadNdBackward0", pad_vjp, pad_forward,
                                 .save = save_padding, .jvp = pad_jvp};

static Variable *pad_with_constant(Variable *x, Ints amounts, Scalar value) {
    return scalar_check_fits(value, x->dtype) ? apply_to(&pad_op, x, &(Padding){amounts, value})
                                              : NULL;
}

/* The other modes extend one dimension at a time, with the input's own slices. */

/* The result's slices from `to` on are the input's at from, from + step, and so on. */
typedef struct {
    int64_t to, length, from, step;
} Run;

enum { BEFORE, INSIDE, AFTER, RUN_COUNT };

typedef struct {
    int dim;
    Run runs[RUN_COUNT];
} Extension;

/* A margin's step through the input is all that tells these modes apart. */
enum { REFLECT = -1, REPLICATE = 0, CIRCULAR = 1 };

/* Positions count from the input's first slice, and the result has those from `low` up to `high`.
 */
static Extension plan_extension(int dim, int64_t size, int64_t low, int64_t high, int step) {
    const int64_t start = smaller(larger(0, low), high), end = smaller(larger(size, low), high);
    const int64_t from_left = step == CIRCULAR ? size + low : step * low;
    const int64_t from_right = step == CIRCULAR ? 0 : size - 1 + step * (end - size + 1);
    return (Extension){dim,
                       {{0, start - low, from_left, step},
                        {start - low, end - start, end > start ? start : 0, 1},
                        {end - low, high - end, from_right, step}}};
}

static Variable *extend_forward(FORWARD_ARGUMENTS) {
    const Extension *extension = params;
    const Run *runs = extension->runs;
    const int dim = extension->dim;
    const Variable *x = in[0];
    int64_t sizes[MAX_DIMS], steps[MAX_DIMS];
    memcpy(sizes, x->sizes, x->ndim * sizeof *sizes);
    memcpy(steps, strides_of(x), x->ndim * sizeof *steps);
    sizes[dim] = runs[AFTER].to + runs[AFTER].length;
    Variable *result = variable_new(x->dtype, x->device, (Shape){x->ndim, sizes}, NULL);
    for (const Run *run = runs; result && run < runs + RUN_COUNT; run++) {
        sizes[dim] = run->length;
        steps[dim] = run->step * strides_of(x)[dim];
        result = result_if(copy_block(result, run->to * strides_of(result)[dim], x,
                                      run->from * strides_of(x)[dim], sizes, steps),
                           result);
    }
    return result;
}

/* Adds a margin's gradient to that of the slices which it repeats. */
static bool fold_margin(Backward *b, Variable *total, int dim, const Run *run) {
    if (run->length == 0)
        return true;
    const int64_t width = run->step == REPLICATE ? 1 : run->length;
    Variable *margin = temp(b, op_narrow(b->grad, dim, run->to, run->length));
    if (run->length > 1 && run->step != CIRCULAR)
        margin = temp(b, run->step == REFLECT ? op_flip(margin, single_dim(dim))
                                              : op_sum(margin, single_dim(dim), true));
    const int64_t first = run->step == REFLECT ? run->from - (width - 1) : run->from;
    Variable *edge = margin ? temp(b, op_narrow(total, dim, first, width)) : NULL;
    if (!edge || !variable_lock_layout(edge))
        return false;
    const bool added = temp(b, apply_in_place(&add_op, (Variable *[]){edge, margin})) != NULL;
    variable_unlock_layout(edge);
    return added;
}

static Variable *extend_vjp(Backward *b) {
    const Extension *extension = b->params;
    const Run *runs = extension->runs, *inside = &runs[INSIDE];
    const int dim = extension->dim, pair = 2 * (b->grad->ndim - 1 - dim);
    int64_t cropped[2 * MAX_DIMS];
    memset(cropped, 0, pair * sizeof *cropped);
    cropped[pair] = inside->from;
    cropped[pair + 1] = input_shape(b).sizes[dim] - inside->from - inside->length;
    Variable *total =
        apply_to(&pad_op, temp(b, op_narrow(b->grad, dim, inside->to, inside->length)),
                 &(Padding){{pair + 2, cropped}, integer_scalar(0)});
    total = result_if(total && fold_margin(b, total, dim, &runs[BEFORE]) &&
                          fold_margin(b, total, dim, &runs[AFTER]),
                      total);
    return runs[BEFORE].step == CIRCULAR ? total : with_zero_slope(b, total);
}

static void *fail_padding(int64_t before, int64_t after, const char *fault, int64_t size) {
    return fail(PyExc_RuntimeError, "padding (%lld, %lld) %s size %lld", (long long)before,
                (long long)after, fault, (long long)size);
}

static Variable *extended(Variable *x, int dim, int64_t before, int64_t after, int mode) {
    static const Primitive op = {"PadBackward0", extend_vjp, extend_forward,
                                 .params_size = sizeof(Extension), .jvp = linear_jvp};
    const int64_t size = x->sizes[dim], widest = larger(before, after);
    const __int128 high = (__int128)size + after, length = high + before;
    if (high > INT64_MAX || length > INT64_MAX)
        return fail_padding(before, after, "is too large for", size);
    if (mode != CIRCULAR && (size == 0 || length < 1))
        return fail_padding(before, after, "leaves no elements of", size);
    if (mode == REFLECT && widest >= size)
        return fail_padding(before, after, "must be less than", size);
    if (mode == CIRCULAR && widest > size)
        return fail_padding(before, after, "wraps more than once around", size);
    const Extension extension = plan_extension(dim, size, -before, (int64_t)high, mode);
    return apply_to(&op, x, &extension);
}

/* It is what the cropping leaves that wraps around. */
static Variable *wrapped_around(Variable *x, int dim, int64_t before, int64_t after) {
    const int64_t size = x->sizes[dim], front = smaller(before, 0), back = smaller(after, 0);
    if (size + front < 0 || size + front + back < 0)
        return fail_padding(before, after, "crops more than", size);
    Variable *kept =
        front || back ? op_narrow(x, dim, -front, size + front + back) : variable_ref(x);
    Py_XSETREF(kept, kept ? extended(kept, dim, before - front, after - back, CIRCULAR) : NULL);
    return kept;
}

/* Calls. */

static bool check_pairs(const Variable *x, Ints amounts) {
    return (amounts.count % 2 == 0 && amounts.count <= 2 * x->ndim) ||
           fail(PyExc_RuntimeError, "%s is not a pair each for some dimensions of %s",
                shape_text(ints_as_shape(amounts)).text, SHAPE_TEXT(x));
}

static Variable *pad_with_slices(Variable *x, Ints amounts, const char *name, Scalar value) {
    static const char *const names[] = {"reflect", "replicate", "circular"};
    int mode = REFLECT;
    while (mode <= CIRCULAR && strcmp(name, names[mode - REFLECT]))
        mode++;
    if (mode > CIRCULAR)
        return fail(PyExc_NotImplementedError, "there is no mode '%s'", name);
    if (scalar_as_real(value) != 0)
        return fail(PyExc_RuntimeError, "mode '%s' takes no value", name);
    const int pairs = amounts.count / 2, first = x->ndim - pairs;
    if (first < 1 || first > 2 || pairs < 1 || pairs > 3)
        return fail(PyExc_NotImplementedError,
                    "mode '%s' pads the 1 to 3 dimensions after those of the channels and the "
                    "batch, but got padding %s for shape %s",
                    name, shape_text(ints_as_shape(amounts)).text, SHAPE_TEXT(x));
    Variable *result = variable_ref(x);
    for (int i = 0; result && i < pairs; i++) {
        const int64_t before = amounts.values[2 * i], after = amounts.values[2 * i + 1];
        const int dim = x->ndim - 1 - i;
        Py_SETREF(result, mode == CIRCULAR ? wrapped_around(result, dim, before, after)
                                           : extended(result, dim, before, after, mode));
    }
    return result;
}

static void *call_pad(const Call *call) {
    Variable *x = call->args[0].tensor;
    const Ints amounts = call->args[1].ints;
    const char *mode = call->args[2].text;
    const Scalar value = call->args[3].is_none ? integer_scalar(0) : call->args[3].number;
    if (!check_pairs(x, amounts))
        return NULL;
    return strcmp(mode, "constant") ? pad_with_slices(x, amounts, mode, value)
                                    : pad_with_constant(x, amounts, value);
}

static void *call_constant_pad(const Call *call) {
    Variable *x = call->args[0].tensor;
    const Ints amounts = call->args[1].ints;
    return check_pairs(x, amounts) ? pad_with_constant(x, amounts, call->args[2].number) : NULL;
}

const OpDefinition pad_ops[] = {
    {"nn.functional.pad(input: Tensor, pad: Ints, mode: str = 'constant', value: Number | None = "
     "None) -> Tensor",
     "Pads by pairs (before, after), from the last dimension on; a negative amount crops.\n\n"
     "The mode is 'constant', 'reflect', 'replicate' or 'circular'.",
     FUNCTION | KEEPS_HALVES, call_pad},
    {"_constant_pad(input: Tensor, pad: Ints, value: Number = 0) -> Tensor",
     "nn.functional.pad, in the mode 'constant'.", FUNCTION | KEEPS_HALVES, call_constant_pad},
    {0},
};
