/* unfold and fold, which are each other's gradient. The columns are [planes, kernel..., steps...].
 * Element (tap, step) of an axis is one of the image's, or padding, which is left out. */
#include "ops/nn/sliding.h"

#include "ops/common/elementwise.h"
#include "ops/common/jvp.h"

typedef struct {
    Axis axes[AXES]; /* the last two count */
    bool folds;
} Folding;

/* Some of an axis's taps at some of its steps, all of which are inside the image. */
typedef struct {
    int64_t tap, taps, step, steps;
} Piece;

/* Whether all of an axis can move at once. Otherwise each of its taps is a piece, or each of its
 * steps if those are fewer. */
static bool is_one_piece(const Axis *axis, bool folds) {
    return axis->before == 0 && (!folds || axis->stride >= axis_reach(axis));
}

static int64_t piece_count(const Axis *axis, bool folds) {
    return is_one_piece(axis, folds) ? 1 : smaller(axis->kernel, axis->steps);
}

/* Keeps those of *count positions, `gap` apart from `start` on, that lie inside, and gives the
 * first. */
static int64_t clip(const Axis *axis, int64_t start, int64_t gap, int64_t *count) {
    const int64_t first = start < 0 ? parts_in(-start, gap) : 0;
    *count = smaller(*count, parts_in(larger(axis->size - start, 0), gap)) - first;
    return first;
}

static Piece piece_of(const Axis *axis, bool folds, int64_t index) {
    Piece p = {0, axis->kernel, 0, axis->steps};
    if (is_one_piece(axis, folds))
        return p;
    if (axis->kernel <= axis->steps) {
        p.tap = index, p.taps = 1;
        p.step = clip(axis, index * axis->dilation - axis->before, axis->stride, &p.steps);
    } else {
        p.step = index, p.steps = 1;
        p.tap = clip(axis, index * axis->stride - axis->before, axis->dilation, &p.taps);
    }
    return p;
}

static int64_t position_of(const Axis *axis, const Piece *p) {
    return p->step * axis->stride + p->tap * axis->dilation - axis->before;
}

/* Both are contiguous and not empty. */
static bool move_pieces(const Folding *f, Variable *images, Variable *columns, AccessKind kind) {
    const Axis *h = &f->axes[1], *w = &f->axes[2];
    const int64_t area = h->size * w->size, planes = images->numel / area;
    const int64_t image_strides[] = {area, h->dilation * w->size, w->dilation, h->stride * w->size,
                                     w->stride};
    int64_t strides[5];
    contiguous_strides((Shape){5, (int64_t[]){planes, h->kernel, w->kernel, h->steps, w->steps}},
                       strides);
    for (int64_t i = 0; i < piece_count(h, f->folds); i++) {
        const Piece down = piece_of(h, f->folds, i);
        for (int64_t j = 0; down.taps > 0 && down.steps > 0 && j < piece_count(w, f->folds); j++) {
            const Piece across = piece_of(w, f->folds, j);
            if (across.taps <= 0 || across.steps <= 0)
                continue;
            const Shape shape = {
                5, (int64_t[]){planes, down.taps, across.taps, down.steps, across.steps}};
            const Part of_images = {images, shape, image_strides,
                                    position_of(h, &down) * w->size + position_of(w, &across)};
            const Part of_columns = {columns, shape, strides,
                                     down.tap * strides[1] + across.tap * strides[2] +
                                         down.step * strides[3] + across.step};
            if (!(f->folds ? combine_part(add_op.kernel, &of_images, &of_columns)
                           : copy_part(kind, &of_columns, &of_images)))
                return false;
        }
    }
    return true;
}

static Variable *folding_forward(FORWARD_ARGUMENTS) {
    const Folding *f = params;
    const Axis *h = &f->axes[1], *w = &f->axes[2];
    Variable *x = in[0];
    const int batched = x->ndim - (f->folds ? 2 : 3);
    const int64_t channels = x->sizes[batched];
    const int64_t rows =
        shape_checked_numel((Shape){3, (int64_t[]){h->kernel, w->kernel, f->folds ? 1 : channels}});
    const int64_t windows = shape_checked_numel((Shape){2, (int64_t[]){h->steps, w->steps}});
    if (rows < 0 || windows < 0)
        return fail(PyExc_RuntimeError, "the windows of shape %s have too many elements",
                    SHAPE_TEXT(x));
    if (f->folds && (channels % rows || x->sizes[batched + 1] != windows))
        return fail(PyExc_RuntimeError, "shape %s is not %lld windows of %lld elements",
                    SHAPE_TEXT(x), (long long)windows, (long long)rows);
    const int64_t sizes[] = {x->sizes[0], f->folds ? channels / rows : rows,
                             f->folds ? h->size : windows, w->size};
    const Shape shape = {batched + (f->folds ? 3 : 2), sizes + !batched};
    const bool needs_zeros = f->folds || h->before || w->before;
    Variable *result = needs_zeros ? op_zeros(shape, x->dtype, x->device)
                                   : variable_new(x->dtype, x->device, shape, NULL);
    if (!result || result->numel == 0 || x->numel == 0 || x->device == DEVICE_META)
        return result;
    Variable *values = contiguous_values(x, x->dtype);
    const bool ok = values && move_pieces(f, f->folds ? result : values, f->folds ? values : result,
                                          needs_zeros ? UPDATE : FILL);
    Py_XDECREF(values);
    return result_if(ok, result);
}

static Variable *folding_vjp(Backward *b);

#define FOLDING(name) \
    {name, folding_vjp, folding_forward, .jvp = linear_jvp, .params_size = sizeof(Folding)}

static const Primitive unfold_op = FOLDING("Im2ColBackward0"), fold_op = FOLDING("Col2ImBackward0");

static Variable *folding_vjp(Backward *b) {
    Folding f = *(const Folding *)b->params;
    f.folds = !f.folds;
    return apply_to(f.folds ? &fold_op : &unfold_op, b->grad, &f);
}

/* `windows` are the kernel_size, dilation, padding and stride. */
static Variable *over_windows(Variable *x, Ints size, const Argument *windows, bool folds) {
    Folding f = {.folds = folds};
    if (!read_axes_of(x, size,
                      &(WindowArguments){2, windows[0].ints, windows[3].ints, windows[2].ints,
                                         windows[1].ints},
                      f.axes))
        return NULL;
    for (Axis *axis = f.axes; axis < f.axes + AXES; axis++)
        if (!count_steps(x, axis, axis->before, false))
            return NULL;
    return apply_to(folds ? &fold_op : &unfold_op, x, &f);
}

static void *call_unfold(const Call *call) {
    Variable *x = call->args[0].tensor;
    return check_image_rank(x, 2)
               ? over_windows(x, (Ints){2, x->sizes + x->ndim - 2}, call->args + 1, false)
               : NULL;
}

static void *call_fold(const Call *call) {
    Variable *x = call->args[0].tensor;
    return check_image_rank(x, 1) && check_per_axis("output_size", call->args[1].ints, 2, 1)
               ? over_windows(x, call->args[1].ints, call->args + 2, true)
               : NULL;
}

#define WINDOWS \
    "kernel_size: Ints, dilation: Ints = 1, padding: Ints = 0, stride: Ints = 1) -> Tensor"

const OpDefinition fold_ops[] = {
    {"nn.functional.unfold(input: Tensor, " WINDOWS,
     "The windows of images as columns: [batch, channels * window size, number of windows].",
     FUNCTION, call_unfold},
    {"nn.functional.fold(input: Tensor, output_size: Ints, " WINDOWS,
     "Puts the columns of unfold back into images of this size, adding where windows overlap.",
     FUNCTION, call_fold},
    {0},
};
