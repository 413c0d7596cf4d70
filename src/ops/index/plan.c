/* Reading and writing through an IndexPlan as ops, and the vjps of both. */
#include "ops/index/plan.h"

#include "ops/common/in_place.h"

typedef struct {
    IndexPlan *plan;
    Combine combine;
} IndexParams;

/* What a node keeps of those. */
typedef struct {
    uint8_t whole_ndim, ndim, first, positions_ndim, combine, starts_neutral;
    int8_t raw_dim;
    int64_t sizes[]; /* the whole's and then the part's, after which comes `along` */
} SavedPlan;

enum { SAVED_POSITIONS, SAVED_WHOLE, SAVED_PART };

bool save_plan(SAVE_ARGUMENTS) {
    IndexPlan *plan = ((const IndexParams *)params)->plan;
    const Combine combine = ((const IndexParams *)params)->combine;
    Variable *positions = in[node->edge_count];
    const int whole_ndim = plan->whole.ndim, ndim = plan->ndim;
    SavedPlan *saved =
        node_reserve_params(node, sizeof *saved + (whole_ndim + ndim) * sizeof(int64_t) + ndim);
    if (!saved)
        return false;
    *saved = (SavedPlan){whole_ndim,           ndim,         plan->first, positions->ndim, combine,
                         plan->starts_neutral, plan->raw_dim};
    for (int d = 0; d < whole_ndim; d++)
        saved->sizes[d] = plan->whole.sizes[d];
    int64_t *part = saved->sizes + whole_ndim;
    for (int d = 0; d < ndim; d++) {
        part[d] = plan->sizes[d];
        ((int8_t *)(part + ndim))[d] = plan->along[d];
    }
    plan->was_saved = true;
    if (combine != ADD || node->edges[1].node) /* the gradient of what is added to is unchanged */
        node_save_input(node, SAVED_POSITIONS, positions);
    if (combine != REPLACE && combine != ADD) {
        node_save_input(node, SAVED_WHOLE, in[0]);
        node_save_input(node, SAVED_PART, in[1]);
    }
    return true;
}

/* The plan borrows from the node, and needs no release. */
static bool load_plan(Backward *b, IndexPlan *plan) {
    const SavedPlan *saved = b->params;
    const int ndim = saved->ndim;
    const int64_t *part = saved->sizes + saved->whole_ndim;
    plan->whole = (Shape){saved->whole_ndim, saved->sizes};
    plan->ndim = ndim;
    plan->first = saved->first;
    plan->raw_dim = saved->raw_dim;
    plan->starts_neutral = saved->starts_neutral;
    plan->was_saved = true;
    for (int d = 0; d < ndim; d++) {
        plan->sizes[d] = part[d];
        plan->along[d] = ((const int8_t *)(part + ndim))[d];
    }
    Variable *positions = b->saved[SAVED_POSITIONS];
    if (positions->dtype != DTYPE_INT64 ||
        !shape_equal(shape_of(positions), (Shape){saved->positions_ndim, part + saved->first}))
        return fail_plan_changed();
    return (plan->positions =
                positions->flags & IS_CONTIGUOUS ? positions : temp(b, op_contiguous(positions))) !=
           NULL;
}

/* Positions that the plan owns move to x's device, where the gradient will want them too. */
static bool bring_positions(IndexPlan *plan, const Variable *x) {
    if (LIKELY(!device_is_cuda(x->device)) || plan->positions->device != DEVICE_CPU ||
        plan->was_saved)
        return true;
    Variable *positions = op_to(plan->positions, DTYPE_INT64, x->device);
    if (!positions)
        return false;
    variable_lock_fitting_layout(positions);
    plan_release(plan);
    plan->positions = positions;
    return true;
}

Variable *index_read_forward(FORWARD_ARGUMENTS) {
    return index_read_values(((const IndexParams *)params)->plan, in[0], in[1]);
}

Variable *index_read(IndexPlan *plan, Variable *x, const Primitive *op) {
    return x && bring_positions(plan, x)
               ? apply(op, (Variable *[]){x, plan->positions}, 2, &(IndexParams){plan, REPLACE})
               : NULL;
}

/* In place of x there may be a number, for a whole that has that value throughout. */
Variable *index_write_forward(FORWARD_ARGUMENTS) {
    const IndexParams *p = params;
    Variable *x = in[0], *part = in[1];
    Variable *result = x->flags & IS_NUMBER
                           ? op_full(p->plan->whole, number_value(x), part->dtype, part->device)
                       : x->flags & IS_CONTIGUOUS ? copy_new(x, x->dtype, x->device)
                                                  : copy_contiguous(x, x->dtype);
    return result_if(result && index_write_values(p->plan, result, part, in[2], p->combine),
                     result);
}

static Variable *write_to_copy(IndexPlan *plan, Variable *x, Variable *part, Combine combine,
                               const Primitive *op) {
    return apply(op, (Variable *[]){x, part, plan->positions}, 3, &(IndexParams){plan, combine});
}

static bool check_same_dtype(const Variable *x, const Variable *part) {
    return x->dtype == part->dtype ||
           fail(PyExc_RuntimeError, "the source has dtype %s, but the destination has %s",
                dtype_name(part->dtype), dtype_name(x->dtype));
}

Variable *index_write(IndexPlan *plan, Variable *x, Variable *part, Combine combine, bool in_place,
                      const Primitive *op) {
    if (!x || !part || !check_same_dtype(x, part))
        return NULL;
    if (!shape_expands_to(shape_of(part), part_shape(plan)))
        return fail(PyExc_RuntimeError, "shape %s cannot be broadcast to the indexed shape %s",
                    SHAPE_TEXT(part), shape_text(part_shape(plan)).text);
    bool recording = should_record((Variable *[]){x, part}, 2);
    if ((in_place && !check_in_place(x, recording)) || !bring_positions(plan, x))
        return NULL;
    if (in_place && !recording && !any_has_tangent((Variable *[]){x, part}, 2)) {
        if (!index_write_values(plan, x, part, plan->positions, combine))
            return NULL;
        bump_version(x);
        return variable_ref(x);
    }
    Variable *result = write_to_copy(plan, x, part, combine, op);
    return in_place ? assigned_result(x, result) : result;
}

Variable *fill_value_for(const Variable *x, Variable *value) {
    return check_fill_value(value, x->dtype) && warn_if_imaginary_is_lost(value, x->dtype)
               ? op_cast(value, x->dtype)
               : NULL;
}

/* Gradients. */

static const Primitive read_op = INDEX_READ("IndexBackward0");
static const Primitive write_op = INDEX_WRITE("IndexPutBackward0");

static Variable *part_of(Backward *b, IndexPlan *plan, Variable *whole) {
    return temp(b, index_read(plan, whole, &read_op));
}

static Variable *combined(IndexPlan *plan, Variable *whole, Variable *part, Combine combine) {
    return index_write(plan, whole, part, combine, false, &write_op);
}

/* The whole, with zeros at the places. */
static Variable *erased(Backward *b, IndexPlan *plan, Variable *whole) {
    Variable *zero = whole ? temp(b, op_zeros((Shape){0}, whole->dtype, DEVICE_CPU)) : NULL;
    return combined(plan, whole, zero, REPLACE);
}

/* A whole of one value, with the part combined into it. */
static Variable *spread_over(IndexPlan *plan, Scalar value, Variable *part, Combine combine) {
    Variable *number = part ? variable_from_number(value) : NULL;
    Py_XSETREF(number, write_to_copy(plan, number, part, combine, &write_op));
    return number;
}

static Variable *totals(IndexPlan *plan, Variable *part) {
    return spread_over(plan, real_scalar(0), part, ADD);
}

Variable *index_read_vjp(Backward *b) {
    IndexPlan plan;
    return load_plan(b, &plan) ? totals(&plan, b->grad) : NULL;
}

/* Elements that tie for a maximum or a minimum share its gradient equally. */
static Variable *extreme_gradient(Backward *b, IndexPlan *plan, Combine combine) {
    Variable *x = b->saved[SAVED_WHOLE], *part = b->saved[SAVED_PART];
    Variable *result = temp(b, combined(plan, x, part, combine));
    Variable *x_won = temp(b, op_cast(temp(b, op_eq(x, result)), x->dtype));
    if (plan->starts_neutral)
        x_won = temp(b, erased(b, plan, x_won));
    Variable *part_won = temp(b, op_eq(part, part_of(b, plan, result)));
    part_won = temp(b, op_cast(part_won, x->dtype));
    Variable *share = temp(b, op_div(b->grad, temp(b, combined(plan, x_won, part_won, ADD))));
    return b->input == 0 ? op_mul(x_won, share) : op_mul(part_won, part_of(b, plan, share));
}

/* For each element of the part, the sum of the others that go to the same place. */
static Variable *sum_of_others(IndexPlan *plan, Variable *part) {
    Variable *sums = totals(plan, part);
    Py_XSETREF(sums, index_read(plan, sums, &read_op));
    Py_XSETREF(sums, op_sub(sums, part));
    return sums;
}

/* Consumes `values`, which have no history, and marks those that are the least at their place. */
static Variable *is_least(IndexPlan *plan, Variable *values, Scalar ceiling) {
    Variable *least = spread_over(plan, ceiling, values, KEEP_SMALLER);
    Py_XSETREF(least, index_read(plan, least, &read_op));
    Py_XSETREF(least, op_eq(values, least));
    Py_XDECREF(values);
    return least;
}

/* Marks one element of the part for each place: the first of those that are nearest to zero. */
static Variable *is_smallest_factor(Backward *b, IndexPlan *plan) {
    Variable *factors = variable_alias(b->saved[SAVED_PART]), *marks = op_abs(factors);
    Py_XDECREF(factors);
    marks = is_least(plan, marks, real_scalar(INFINITY));
    Variable *ranks = marks ? op_iota(part_shape(plan), marks->device) : NULL;
    Variable *last = ranks ? variable_from_number(integer_scalar(INT64_MAX)) : NULL;
    Py_XSETREF(ranks, op_where(marks, ranks, last));
    Py_XDECREF(last);
    Py_XDECREF(marks);
    return is_least(plan, ranks, integer_scalar(INT64_MAX));
}

/* The product of the other factors at the same place. Zeros cannot be divided out, and nor can the
 * smallest factor once the product has underflowed. So those are kept apart: a lone one stays as a
 * factor, for its own derivative, and two zeros give 0. */
static Variable *other_factors(Backward *b, IndexPlan *plan, Variable *scale) {
    Variable *part = b->saved[SAVED_PART], *zero = constant(b, 0), *one = constant(b, 1);
    Variable *is_zero = temp(b, op_eq(part, zero));
    Variable *apart = is_zero ? temp(b, is_smallest_factor(b, plan)) : NULL;
    apart = temp(b, op_or(apart, is_zero));
    Variable *rest = temp(b, op_where(apart, one, part));
    Variable *products = part_of(b, plan, temp(b, combined(plan, scale, rest, MULTIPLY)));
    Variable *count = temp(b, sum_of_others(plan, temp(b, op_cast(apart, part->dtype))));
    Variable *others = temp(b, sum_of_others(plan, temp(b, op_where(apart, part, zero))));
    Variable *factor = temp(b, op_pow(others, count));
    return op_mul(temp(b, op_div(products, rest)), factor);
}

static Variable *product_gradient(Backward *b, IndexPlan *plan) {
    if (b->input == 0)
        return combined(plan, b->grad, b->saved[SAVED_PART], MULTIPLY);
    return other_factors(b, plan, temp(b, op_mul(b->grad, b->saved[SAVED_WHOLE])));
}

/* As in PyTorch, of several values that replace one element, each gets its gradient. */
Variable *index_write_vjp(Backward *b) {
    Combine combine = ((const SavedPlan *)b->params)->combine;
    if (combine == ADD && b->input == 0)
        return same_gradient(b);
    IndexPlan plan;
    if (!load_plan(b, &plan))
        return NULL;
    if (combine == MULTIPLY)
        return product_gradient(b, &plan);
    if (combine == KEEP_LARGER || combine == KEEP_SMALLER)
        return extreme_gradient(b, &plan, combine);
    if (b->input == 1)
        return index_read(&plan, b->grad, &read_op);
    return erased(b, &plan, b->grad);
}

/* Tangents. */

/* The vjp of a product or an extreme, for a Backward whose params are the op's own. */
static Variable *nonlinear_gradient(Backward *b) {
    const IndexParams *p = b->params;
    return p->combine == MULTIPLY ? product_gradient(b, p->plan)
                                  : extreme_gradient(b, p->plan, p->combine);
}

Variable *index_write_jvp(Forward *f) {
    const IndexParams *p = f->b.params;
    if (p->combine == REPLACE || p->combine == ADD)
        return linear_jvp(f);
    f->b.saved[SAVED_WHOLE] = f->in[0];
    f->b.saved[SAVED_PART] = f->in[1];
    Variable *sum = NULL;
    if (f->tangents[0] && !add_term(&sum, times_slopes(f, nonlinear_gradient, 0)))
        return NULL;
    if (f->tangents[1])
        add_term(&sum, totals(p->plan, temp(&f->b, times_slopes(f, nonlinear_gradient, 1))));
    return sum;
}
