/* Reading and writing places as recorded ops, and the derivatives of both. */
#include "ops/index/plan.h"

#include "ops/common/in_place.h"

/* Recording. The settings are a Header, the whole's sizes, the part's sizes and `along`. */

enum { SAVED_POSITIONS, SAVED_WHOLE, SAVED_PART };

typedef union {
    struct {
        uint8_t whole_ndim, ndim, first, positions_ndim, combine, starts_neutral;
    };
    int64_t setting;
} Header;

static bool store_plan(Node *node, IndexPlan *plan, Combine combine) {
    int whole_ndim = plan->whole.ndim, ndim = plan->ndim;
    int64_t *next =
        plan_settle(plan) ? node_reserve_settings(node, 1 + whole_ndim + 2 * ndim) : NULL;
    if (!next)
        return false;
    Header header = {
        {whole_ndim, ndim, plan->first, plan->positions->ndim, combine, plan->starts_neutral}};
    *next++ = header.setting;
    for (int d = 0; d < whole_ndim; d++)
        *next++ = plan->whole.sizes[d];
    for (int d = 0; d < ndim; d++) {
        next[d] = plan->sizes[d];
        next[ndim + d] = plan->along[d];
    }
    plan->was_saved = true;
    if (combine != ADD || node->edges[1].node) /* the gradient of what is added to is unchanged */
        node_save_input(node, SAVED_POSITIONS, plan->positions);
    return true;
}

/* The places borrow from the node, and need no release. */
static bool load_plan(Backward *b, IndexPlan *plan) {
    Header header = {.setting = b->settings[0]};
    const int64_t *part = b->settings + 1 + header.whole_ndim;
    plan->whole = (Shape){header.whole_ndim, b->settings + 1};
    plan->ndim = header.ndim;
    plan->first = header.first;
    plan->raw_dim = NO_DIM;
    plan->starts_neutral = header.starts_neutral;
    plan->was_saved = true;
    for (int d = 0; d < header.ndim; d++) {
        plan->sizes[d] = part[d];
        plan->along[d] = (int8_t)part[header.ndim + d];
    }
    Variable *positions = b->saved[SAVED_POSITIONS];
    if (positions->dtype != DTYPE_INT64 ||
        !shape_equal(shape_of(positions), (Shape){header.positions_ndim, part + header.first}))
        return fail_plan_changed();
    if (!(positions->flags & IS_CONTIGUOUS))
        positions = temp(b, copy_contiguous(positions, DTYPE_INT64));
    return (plan->positions = positions) != NULL;
}

Variable *index_read(IndexPlan *plan, Variable *x, const Derivative *derivative) {
    /* The node will need positions anyway. */
    const bool is_ready = x && (!should_record(&x, 1) || plan_settle(plan));
    Variable *result = is_ready ? index_read_values(plan, x) : NULL;
    Node *node = record(derivative, &result, &x, 1);
    if (node && !store_plan(node, plan, REPLACE))
        Py_CLEAR(result);
    return result;
}

/* Writes to `result`, a fresh copy of x, which it consumes. */
static Variable *write_to_copy(IndexPlan *plan, Variable *result, Variable *x, Variable *part,
                               Combine combine, const Derivative *derivative) {
    if (result && !index_write_values(plan, result, part, combine))
        Py_CLEAR(result);
    Node *node = record(derivative, &result, (Variable *[]){x, part}, 2);
    if (node && combine != REPLACE && combine != ADD) {
        node_save_input(node, SAVED_WHOLE, x);
        node_save_input(node, SAVED_PART, part);
    }
    if (node && !store_plan(node, plan, combine))
        Py_CLEAR(result);
    return result;
}

static bool check_same_dtype(const Variable *x, const Variable *part) {
    return x->dtype == part->dtype ||
           fail(PyExc_RuntimeError, "the source has dtype %s, but the destination has %s",
                dtype_name(part->dtype), dtype_name(x->dtype));
}

Variable *index_write(IndexPlan *plan, Variable *x, Variable *part, Combine combine, bool in_place,
                      const Derivative *derivative) {
    if (!x || !part || !check_same_dtype(x, part))
        return NULL;
    if (!shape_expands_to(shape_of(part), part_shape(plan)))
        return fail(PyExc_RuntimeError, "shape %s cannot be broadcast to the indexed shape %s",
                    SHAPE_TEXT(part), shape_text(part_shape(plan)).text);
    bool recording = should_record((Variable *[]){x, part}, 2);
    if ((in_place && !check_in_place(x, recording)) || (recording && !plan_settle(plan)))
        return NULL;
    if (in_place && !recording) {
        if (!index_write_values(plan, x, part, combine))
            return NULL;
        bump_version(x);
        return variable_ref(x);
    }
    Variable *result =
        write_to_copy(plan, copy_new(x, x->dtype, x->device), x, part, combine, derivative);
    return in_place ? assigned_result(x, result) : result;
}

Variable *fill_value_for(const Variable *x, Variable *value) {
    return check_fill_value(value, x->dtype) ? op_cast(value, x->dtype) : NULL;
}

/* Derivatives. */

static const Derivative read_derivative = {"IndexBackward0", index_read_vjp};
static const Derivative write_derivative = {"IndexPutBackward0", index_write_vjp};

static Variable *part_of(Backward *b, IndexPlan *plan, Variable *whole) {
    return temp(b, index_read(plan, whole, &read_derivative));
}

static Variable *combined(IndexPlan *plan, Variable *whole, Variable *part, Combine combine) {
    return index_write(plan, whole, part, combine, false, &write_derivative);
}

/* The whole, with zeros at the places. */
static Variable *erased(Backward *b, IndexPlan *plan, Variable *whole) {
    Variable *zero = whole ? temp(b, op_zeros((Shape){0}, whole->dtype, DEVICE_CPU)) : NULL;
    return combined(plan, whole, zero, REPLACE);
}

/* Zeros, with the part added in. */
static Variable *totals(IndexPlan *plan, Variable *part) {
    if (!part)
        return NULL;
    Variable *zeros = op_zeros(plan->whole, part->dtype, part->device);
    return write_to_copy(plan, zeros, zeros, part, ADD, &write_derivative);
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
    Py_XSETREF(sums, index_read(plan, sums, &read_derivative));
    Py_XSETREF(sums, op_sub(sums, part));
    return sums;
}

/* Consumes `values`, which have no history, and marks those that are the least at their place. */
static Variable *is_least(IndexPlan *plan, Variable *values, Scalar ceiling) {
    Variable *least = values ? op_full(plan->whole, ceiling, values->dtype, values->device) : NULL;
    least =
        least ? write_to_copy(plan, least, least, values, KEEP_SMALLER, &write_derivative) : NULL;
    Py_XSETREF(least, index_read(plan, least, &read_derivative));
    Py_XSETREF(least, op_eq(values, least));
    Py_XDECREF(values);
    return least;
}

/* Marks one element of the part for each place: the first of those that are nearest to zero. */
static Variable *is_smallest_factor(Backward *b, IndexPlan *plan) {
    Variable *factors = variable_alias(b->saved[SAVED_PART]), *marks = op_sign(factors);
    Py_XSETREF(marks, op_mul(factors, marks));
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
    Combine combine = (Header){.setting = b->settings[0]}.combine;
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
        return index_read(&plan, b->grad, &read_derivative);
    return erased(b, &plan, b->grad);
}
