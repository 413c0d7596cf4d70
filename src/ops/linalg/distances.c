/* cdist and pdist. The 1-norm, the 2-norm and the max-norm have a kernel on the CPU, which forms no
 * differences. All other cases, and forward mode, are in varlib/_composed/distances.py. */
#include "ops/common/algebra.h"

#include "interop/python_module.h"
#include "kernels/distances.h"
#include "ops/common/jvp.h"
#include "ops/linalg/matrices.h"
#include "ops/reduce/lengths.h"
#include "variable/tangents.h"

#define DIFFERENCES_AT_ONCE (1 << 20)
/* pdist measures blocks of rows against those from there on, so it wastes a share of 1 / blocks. */
#define FEWEST_BLOCK_ROWS 64
#define MOST_BLOCKS 16

/* The last two dimensions swapped, in a view that has no history. */
static Variable *swapped_alias(Variable *x) {
    int64_t sizes[MAX_DIMS], strides[MAX_DIMS];
    for (int d = 0; d < x->ndim; d++) {
        const int from = d < x->ndim - 2 ? d : 2 * x->ndim - 3 - d;
        sizes[d] = x->sizes[from], strides[d] = strides_of(x)[from];
    }
    return variable_alias_as(x, (Shape){x->ndim, sizes}, strides, x->offset);
}

static Variable *swapped_values(Variable *x) {
    Variable *swapped = swapped_alias(x);
    if (swapped)
        Py_SETREF(swapped, contiguous_values(swapped, x->dtype));
    return swapped;
}

/* What PointPairs describes, for two sets of rows. Any weights are contiguous. */
static Variable *compare_points(Variable *points, Variable *others, Variable *weights, Norm norm) {
    int64_t sizes[MAX_DIMS];
    int batch_ndim = 0;
    if (!shape_broadcast(sizes, &batch_ndim, batch_shape(points)) ||
        !shape_broadcast(sizes, &batch_ndim, batch_shape(others)))
        return fail(PyExc_RuntimeError, "the batches of shapes %s and %s do not broadcast",
                    SHAPE_TEXT(points), SHAPE_TEXT(others));
    const int64_t *strides = strides_of(points) + points->ndim - 2;
    const PointPairs each = {.rows = row_count(points),
                             .columns = row_count(others),
                             .depth = column_count(points),
                             .point_row = strides[0],
                             .point_column = strides[1],
                             .norm = norm};
    sizes[batch_ndim] = weights ? each.depth : each.rows;
    sizes[batch_ndim + 1] = each.columns;
    const Shape shape = {batch_ndim + 2, sizes};
    if (points->numel == 0 || others->numel == 0)
        return op_zeros(shape, points->dtype, points->device);
    Variable *result = variable_new(points->dtype, points->device, shape, NULL);
    Variable *columns = result ? swapped_values(others) : NULL;
    if (!columns)
        return result_if(false, result);
    ComparePointsJob job = {output_like(result), batch_input(points), batch_input(columns), each};
    job.out.shape.ndim = batch_ndim;
    const bool ok = launch(
        &(Launch){&kernel_compare_points, result->device, result->dtype, &job,
                  ACCESSES(fills(result, &job.out.data), reads(points, &job.points.data),
                           reads(columns, &job.others.data), reads(weights, &job.each.weights)),
                  .nanoseconds = comparison_nanoseconds(result->dtype, &each) *
                                 shape_checked_numel(job.out.shape)});
    Py_DECREF(columns);
    return result_if(ok, result);
}

/* The params are the Norm. */
static Variable *distances_forward(FORWARD_ARGUMENTS) {
    return compare_points(in[0], in[1], NULL, *(const Norm *)params);
}

/* NaN where the quotient could underflow, which leaves the gradient to the differences. */
FLOAT_KERNEL(weight_kernel, 2, ((a == 0) | (b == 0)) ? 0 : b < (T)0x1p40 ? a / b : (T)NAN);

static Variable *fused_distances_gradient(Backward *b, Norm norm) {
    Variable *weights = norm == EUCLIDEAN_NORM
                            ? temp(b, map_new(&weight_kernel, b->grad->dtype,
                                              (Variable *[]){b->grad, b->saved[SLOT_RESULT]}))
                            : b->grad;
    if (norm == MAX_NORM)
        weights = temp(b, op_cat((Tensors){2, (Variable *[]){weights, b->saved[SLOT_RESULT]}},
                                 b->input == 0 ? -1 : -2));
    if (weights)
        weights = temp(b, b->input == 0 ? swapped_values(weights)
                                        : contiguous_values(weights, weights->dtype));
    if (!weights)
        return NULL;
    return temp(b, compare_points(b->saved[!b->input], b->saved[b->input], weights, norm));
}

/* Moves the last dimension to the front, or back. */
static Variable *rotated(Backward *b, Variable *x, bool to_front) {
    int64_t order[MAX_DIMS];
    for (int d = 0; x && d < x->ndim; d++)
        order[d] = (to_front ? d + x->ndim - 1 : d + 1) % x->ndim;
    return temp(b, op_permute(x, order));
}

static Variable *gradient_of_offsets(Backward *b, Variable *offsets) {
    const Norm norm = *(const Norm *)b->params;
    Variable *lengths = b->saved[SLOT_RESULT];
    if (norm == EUCLIDEAN_NORM)
        return recorded_length_gradient(b, offsets, lengths, 0);
    Variable *signs = temp(b, op_sign(offsets));
    if (norm == MAX_NORM)
        signs = times(b, signs, temp(b, op_eq(times(b, signs, offsets), lengths)));
    return op_mul(signs, b->grad);
}

/* For `count` of the coordinates. They go first, so that the distances broadcast against them. */
static Variable *gradient_by_differences(const Backward *outer, int64_t first, int64_t count) {
    Backward own = *outer, *b = &own;
    own.temporary_count = 0;
    Variable *result, *lengths = b->saved[SLOT_RESULT];
    if (count > 1 && !b->create_graph && (double)count * lengths->numel > DIFFERENCES_AT_ONCE) {
        Variable *halves[2] = {temp(b, gradient_by_differences(b, first, count / 2))};
        if (halves[0])
            halves[1] = temp(b, gradient_by_differences(b, first + count / 2, count - count / 2));
        result = halves[1] ? op_cat((Tensors){2, halves}, -1) : NULL;
    } else {
        Variable *sides[2];
        for (int i = 0; i < 2; i++) {
            const int last = b->saved[i]->ndim - 1;
            sides[i] = i == 0 || sides[0] ? op_narrow(b->saved[i], last, first, count) : NULL;
            sides[i] = temp(b, op_unsqueeze(temp(b, sides[i]), last - i));
        }
        Variable *offsets = rotated(b, minus(b, sides[b->input], sides[!b->input]), true);
        Variable *terms = offsets ? gradient_of_offsets(b, offsets) : NULL;
        const DimSet others = single_dim(lengths->ndim - b->input);
        result = rotated(b, temp(b, op_sum(temp(b, terms), others, false)), false);
        Py_XINCREF(result);
    }
    release_temporaries(b);
    return result;
}

/* An assignment to `data` can put anything in the place of a saved value. */
static bool check_saved(const Backward *b) {
    const Variable *x = b->saved[SLOT_A], *y = b->saved[SLOT_B], *grad = b->grad;
    int64_t sizes[MAX_DIMS];
    int ndim = 0;
    bool fits = x->ndim >= 2 && y->ndim >= 2 && column_count(x) == column_count(y) &&
                row_count(x) == row_count(grad) && row_count(y) == column_count(grad) &&
                shape_broadcast(sizes, &ndim, batch_shape(x)) &&
                shape_broadcast(sizes, &ndim, batch_shape(y)) &&
                shape_equal((Shape){ndim, sizes}, batch_shape(grad)) &&
                shape_equal(shape_of(b->saved[SLOT_RESULT]), shape_of(grad));
    for (int slot = 0; slot < SAVED_SLOTS; slot++)
        fits &= b->saved[slot]->dtype == grad->dtype && b->saved[slot]->device == grad->device;
    return fits ||
           fail(PyExc_RuntimeError, "a value saved for %s has another shape, dtype or device",
                b->node->op->name);
}

static Variable *distances_vjp(Backward *b) {
    if (!check_saved(b))
        return NULL;
    const Norm norm = *(const Norm *)b->params;
    if (!b->create_graph) {
        Variable *columns = fused_distances_gradient(b, norm);
        if (!columns)
            return NULL;
        if (norm != EUCLIDEAN_NORM || known_within(columns, 0, safe_limit(columns->dtype)))
            return swapped_alias(columns);
    }
    return gradient_by_differences(b, 0, column_count(b->saved[SLOT_A]));
}

static Variable *distances(Variable *a, Variable *b, double p) {
    static const Primitive op = {"CdistBackward0", distances_vjp, distances_forward,
                                 .params_size = sizeof(Norm),
                                 .saves = {USES_BOTH | USES_RESULT, USES_BOTH | USES_RESULT}};
    const Norm norm = p == 1 ? SUM_NORM : p == 2 ? EUCLIDEAN_NORM : MAX_NORM;
    return apply(&op, (Variable *[]){a, b}, 2, &norm);
}

static bool suits_kernel(const Variable *x, double p) {
    return (p == 1 || p == 2 || isinf(p)) && x->device == DEVICE_CPU && !newest_dual_level;
}

static bool check_points(const Variable *x, double p) {
    if (!dtype_is_float(x->dtype))
        return fail(PyExc_RuntimeError, "expected a floating point dtype, not %s",
                    dtype_name(x->dtype));
    return p >= 0 ||
           fail(PyExc_RuntimeError, "p must not be negative, but is %s", real_text(p).text);
}

/* An error gets the name of the op that the user called. */
static void *from_python(PyObject *result) {
    if (!result)
        unname_error();
    return result;
}

static void *call_cdist(const Call *call) {
    static LazyImport composed = {.module = "varlib._composed.distances", .name = "all_distances"};
    Variable *a = call->args[0].tensor, *b = call->args[1].tensor;
    const double p = call->args[2].real;
    const char *mode = call->args[3].text;
    if (a->ndim < 2 || b->ndim < 2 || column_count(a) != column_count(b))
        return fail(PyExc_RuntimeError, "shapes %s and %s are not rows of one size", SHAPE_TEXT(a),
                    SHAPE_TEXT(b));
    if (!check_same_dtype_and_device(a, b) || !check_points(a, p))
        return NULL;
    const bool is_free = strcmp(mode, "use_mm_for_euclid_dist_if_necessary") == 0;
    const bool by_product = !is_free && strcmp(mode, "use_mm_for_euclid_dist") == 0;
    if (!is_free && !by_product && strcmp(mode, "donot_use_mm_for_euclid_dist"))
        return fail(PyExc_ValueError,
                    "compute_mode must be 'use_mm_for_euclid_dist_if_necessary', "
                    "'use_mm_for_euclid_dist' or 'donot_use_mm_for_euclid_dist', not '%s'",
                    mode);
    if (suits_kernel(a, p) && !(by_product && p == 2))
        return distances(a, b, p);
    return from_python(lazy_call(&composed, "(OOdO)", a, b, p,
                                 is_free      ? Py_None
                                 : by_product ? Py_True
                                              : Py_False));
}

/* The params are the job, without its pointers. */
static Variable *above_diagonal_forward(FORWARD_ARGUMENTS) {
    AboveDiagonalJob job = *(const AboveDiagonalJob *)params;
    const int64_t above = job.rows * job.columns - job.rows * (job.rows + 1) / 2;
    const Shape shape =
        job.spreads ? (Shape){2, (int64_t[]){job.rows, job.columns}} : (Shape){1, &above};
    if (above == 0)
        return op_zeros(shape, in[0]->dtype, in[0]->device);
    Variable *result = variable_new(in[0]->dtype, in[0]->device, shape, NULL);
    Variable *values = result ? contiguous_values(in[0], result->dtype) : NULL;
    const bool ok =
        values && launch(&(Launch){&kernel_above_diagonal, result->device, result->dtype, &job,
                                   ACCESSES(fills(result, &job.out), reads(values, &job.in))});
    Py_XDECREF(values);
    return result_if(ok, result);
}

static Variable *above_diagonal_vjp(Backward *b) {
    AboveDiagonalJob reverse = *(const AboveDiagonalJob *)b->params;
    reverse.spreads = !reverse.spreads;
    return apply_to(b->node->op, b->grad, &reverse);
}

/* From each of the first rows, which `rows` are, to each later one. */
static Variable *distances_to_later_rows(Variable *rows, Variable *all, double p) {
    static const Primitive op = {"PdistBackward0", above_diagonal_vjp, above_diagonal_forward,
                                 .params_size = sizeof(AboveDiagonalJob), .jvp = linear_jvp};
    Variable *result = distances(rows, all, p);
    if (result)
        Py_SETREF(result,
                  apply_to(&op, result,
                           &(AboveDiagonalJob){.rows = rows->sizes[0], .columns = all->sizes[0]}));
    return result;
}

static Variable *distances_in_blocks(Variable *x, double p) {
    const int64_t count = x->sizes[0],
                  each = larger(FEWEST_BLOCK_ROWS, parts_in(count, MOST_BLOCKS));
    Variable *blocks[MOST_BLOCKS];
    int made = 0;
    for (int64_t first = 0; first < count && (!made || blocks[made - 1]); first += each) {
        Variable *rest = op_narrow(x, 0, first, count - first);
        Variable *rows = op_narrow(rest, 0, 0, smaller(each, count - first));
        blocks[made++] = distances_to_later_rows(rows, rest, p);
        Py_XDECREF(rest);
        Py_XDECREF(rows);
    }
    Variable *result = blocks[made - 1] ? op_cat((Tensors){made, blocks}, 0) : NULL;
    while (made > 0)
        Py_XDECREF(blocks[--made]);
    return result;
}

static void *call_pdist(const Call *call) {
    static LazyImport composed = {.module = "varlib._composed.distances",
                                  .name = "inner_distances"};
    Variable *x = call->args[0].tensor;
    const double p = call->args[1].real;
    if (x->ndim != 2)
        return fail(PyExc_RuntimeError, "expected a matrix, but got shape %s", SHAPE_TEXT(x));
    if (!check_points(x, p))
        return NULL;
    if (!suits_kernel(x, p))
        return from_python(lazy_call(&composed, "(Od)", x, p));
    return x->sizes[0] > FEWEST_BLOCK_ROWS ? distances_in_blocks(x, p)
                                           : distances_to_later_rows(x, x, p);
}

const OpDefinition distance_ops[] = {
    {"cdist(x1: Tensor, x2: Tensor, p: float = 2, "
     "compute_mode: str = 'use_mm_for_euclid_dist_if_necessary') -> Tensor",
     "The p-norm of the difference between each row of x1 and each row of x2.\n\n"
     "For many rows on a GPU the 2-norm comes from a matrix product, except for the pairs that it\n"
     "would get wrong. `compute_mode` can force that (\"use_mm_for_euclid_dist\") or forbid it\n"
     "(\"donot_use_mm_for_euclid_dist\").",
     FUNCTION, call_cdist},
    {"pdist(input: Tensor, p: float = 2.0) -> Tensor",
     "The p-norm distance of each pair of rows, in the order of triu_indices.", FUNCTION,
     call_pdist},
    {0},
};
