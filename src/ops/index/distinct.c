/* Distinct values and how often they occur: unique, unique_consecutive and bincount. */
#include "ops/index/plan.h"

#include "kernels/cpu/index/distinct.h"
#include "kernels/cpu/index/ordering.h"
#include "ops/common/dims.h"
#include "ops/common/named_tuple.h"

typedef struct {
    int dim; /* NO_DIM for single elements */
    bool sorts;
    bool gives_values;            /* and not the index of each run's first slice */
    Variable **inverse, **counts; /* NULL unless wanted. They are set even after a failure */
} Distinct;

/* A contiguous copy with `dim` first, unless x is that. */
static Variable *rows_of(Variable *x, int dim) {
    if (dim <= 0)
        return contiguous_values(x, x->dtype);
    Layout moved;
    moved.ndim = 0;
    for (int d = 0; d < x->ndim; d++) {
        const int source = d == 0 ? dim : d <= dim ? d - 1 : d;
        layout_append(&moved, x->sizes[source], strides_of(x)[source]);
    }
    Variable *rows = variable_alias_as(x, layout_shape(&moved), moved.strides, x->offset);
    if (rows)
        Py_SETREF(rows, contiguous_values(rows, x->dtype));
    return rows;
}

static Variable *order_of(Variable *rows, int64_t count, int64_t width) {
    RankJob job = {.outer = 1, .length = count, .inner = width, .ranks = {FIRST_RANKS, count}};
    Variable *order = variable_new(DTYPE_INT64, rows->device, (Shape){1, &count}, NULL);
    return result_if(
        order &&
            launch(&(Launch){width == 1 ? &kernel_rank : &kernel_order_rows, rows->device,
                             rows->dtype, &job,
                             ACCESSES(reads(rows, &job.in), fills(order, &job.indices),
                                      workspace(rank_workspace_bytes(count), &job.workspace))}),
        order);
}

/* Consumes a vector, and gives its first elements. They are copied if that frees half of it. */
static Variable *cut_to(Variable *x, int64_t length) {
    const bool is_wasteful = length < x->numel / 2;
    if (length < x->numel)
        Py_SETREF(x, variable_alias_as(x, (Shape){1, &length}, NULL, 0));
    if (x && is_wasteful)
        Py_SETREF(x, copy_contiguous(x, x->dtype));
    return x;
}

/* Returns the number of runs, or -1. */
static int64_t find_runs(Variable *x, const Distinct *p, Variable *heads) {
    RunsJob job = {.count = heads->numel, .width = x->numel / heads->numel};
    Variable *rows = rows_of(x, p->dim);
    Variable *order = rows && p->sorts ? order_of(rows, job.count, job.width) : NULL;
    int64_t runs = 0;
    const bool found =
        rows && (order || !p->sorts) &&
        launch(&(Launch){&kernel_runs, x->device, x->dtype, &job,
                         ACCESSES(reads(rows, &job.rows), reads(order, &job.order),
                                  fills(heads, p->gives_values ? (void *)&job.values : &job.firsts),
                                  fills(p->inverse ? *p->inverse : NULL, &job.inverse),
                                  fills(p->counts ? *p->counts : NULL, &job.counts)),
                         .outcome = &runs});
    Py_XDECREF(rows);
    Py_XDECREF(order);
    return found ? runs : -1;
}

static bool check_values_known(const Variable *x) {
    return check_unbatched(x->storage, "make a result whose shape depends on values") &&
           variable_check_has_values(x);
}

static Variable *distinct_forward(FORWARD_ARGUMENTS) {
    const Distinct *p = params;
    Variable *x = in[0];
    const Shape vector = {1, p->dim == NO_DIM ? &x->numel : &x->sizes[p->dim]};
    if (!check_values_known(x))
        return NULL;
    if (x->numel == 0 && vector.sizes[0])
        return fail(PyExc_RuntimeError, "the slices of shape %s along dim %d are empty",
                    SHAPE_TEXT(x), p->dim);
    if ((p->inverse &&
         !(*p->inverse = variable_new(DTYPE_INT64, x->device,
                                      p->dim == NO_DIM ? shape_of(x) : vector, NULL))) ||
        (p->counts && !(*p->counts = variable_new(DTYPE_INT64, x->device, vector, NULL))))
        return NULL;
    Variable *heads =
        variable_new(p->gives_values ? x->dtype : DTYPE_INT64, x->device, vector, NULL);
    if (!heads || x->numel == 0)
        return heads;
    const int64_t runs = find_runs(x, p, heads);
    if (runs >= 0 && (!p->counts || (*p->counts = cut_to(*p->counts, runs))))
        return cut_to(heads, runs);
    Py_DECREF(heads);
    return NULL;
}

static Variable *slices_at(Variable *x, int dim, Variable *index) {
    static const Primitive op = INDEX_READ("IndexSelectBackward0");
    IndexPlan plan;
    if (!plan_slices(&plan, shape_of(x), dim == NO_DIM ? 0 : dim, dim == NO_DIM ? x->ndim : 1,
                     index, (IndexRule){PyExc_IndexError, .op = "unique"}))
        return NULL;
    return plan_finish(&plan, NULL, index_read(&plan, x, &op));
}

/* The options are return_inverse, return_counts and dim. */
static void *distinct(Variable *x, bool sorts, const Argument *options) {
    static const Primitive op = {"unique", .forward = distinct_forward};
    Variable *results[3] = {0};
    const int count = 1 + options[0].flag + options[1].flag;
    Distinct p = {NO_DIM, sorts, options[2].is_none && !is_differentiated(&x, 1),
                  options[0].flag ? &results[1] : NULL,
                  options[1].flag ? &results[count - 1] : NULL};
    if (!options[2].is_none && x->ndim == 0)
        return fail(PyExc_IndexError, "the Variable has no dimensions");
    if (!options[2].is_none && !wrap_dim(options[2].integer, x->ndim, &p.dim))
        return NULL;
    results[0] = apply_to(&op, x, &p);
    if (results[0] && !p.gives_values)
        Py_SETREF(results[0], slices_at(x, p.dim, results[0]));
    if (count == 1)
        return results[0];
    PyObject *tuple = results[0] ? tuple_of_variables(results, count) : NULL;
    for (int i = 0; i < count; i++)
        Py_XDECREF(results[i]);
    return tuple;
}

static void *call_unique(const Call *call) {
    return distinct(call->args[0].tensor, true, &call->args[2]);
}

static void *call_unique_consecutive(const Call *call) {
    return distinct(call->args[0].tensor, false, &call->args[1]);
}

/* bincount */

/* The bins are a contiguous int64 vector, of which a CUDA device sends only the extremes. */
static bool count_bins(Variable *bins, int64_t *count) {
    *count = 0;
    if (bins->numel == 0)
        return true;
    if (!check_values_known(bins))
        return false;
    Variable *values = variable_ref(bins);
    if (bins->device != DEVICE_CPU) {
        Variable *ends[] = {op_amin(bins, single_dim(0), true), NULL};
        ends[1] = ends[0] ? op_amax(bins, single_dim(0), true) : NULL;
        Py_SETREF(values, ends[1] ? op_cat((Tensors){2, ends}, 0) : NULL);
        Py_XDECREF(ends[0]);
        Py_XDECREF(ends[1]);
    }
    LargestJob job = {.count = values ? values->numel : 0};
    int64_t largest;
    const bool found =
        values && launch(&(Launch){&kernel_largest, values->device, DTYPE_INT64, &job,
                                   ACCESSES(reads(values, &job.values)), .outcome = &largest});
    Py_XDECREF(values);
    if (!found)
        return false;
    if (largest == HAS_NEGATIVE || largest == INT64_MAX)
        return fail(PyExc_RuntimeError, "the values must be from 0 to 2 ** 63 - 2");
    *count = largest + 1;
    return true;
}

/* Consumes the terms, which may be NULL. */
static Variable *add_up(Variable *bins, Variable *terms, int64_t size) {
    static const Primitive op = INDEX_WRITE("ScatterAddBackward0");
    Variable *zeros = terms ? op_zeros((Shape){1, &size}, terms->dtype, bins->device) : NULL;
    const IndexRule rule = {PyExc_RuntimeError, false, "bincount",
                            zeros && !is_differentiated(&terms, 1)};
    const bool in_place = terms && !terms->ndim; /* weights could be batched where zeros are not */
    IndexPlan plan;
    Variable *totals =
        zeros && plan_elements(&plan, zeros, 0, bins, rule)
            ? plan_finish(&plan, NULL, index_write(&plan, zeros, terms, ADD, in_place, &op))
            : NULL;
    Py_XDECREF(zeros);
    Py_XDECREF(terms);
    return totals;
}

static bool check_countable(const Variable *x, const Variable *weights, int64_t minlength) {
    if (dtype_is_inexact(x->dtype) || x->dtype == DTYPE_BOOL)
        return fail_unsupported_dtype(x->dtype);
    if (weights && dtype_is_complex(weights->dtype))
        return fail_unsupported_dtype(weights->dtype);
    if (x->ndim != 1)
        return fail(PyExc_RuntimeError, "the input must be a vector, but has shape %s",
                    SHAPE_TEXT(x));
    if (weights && !shape_equal(shape_of(weights), shape_of(x)))
        return fail(PyExc_RuntimeError, "the weights have shape %s, for %lld values",
                    SHAPE_TEXT(weights), (long long)x->numel);
    return minlength >= 0 || fail(PyExc_RuntimeError, "minlength cannot be negative, but is %lld",
                                  (long long)minlength);
}

static void *call_bincount(const Call *call) {
    Variable *x = call->args[0].tensor, *weights = optional_tensor(&call->args[1]), *totals = NULL;
    const int64_t minlength = call->args[2].integer;
    Variable *bins =
        check_countable(x, weights, minlength) ? contiguous_values(x, DTYPE_INT64) : NULL;
    int64_t size;
    if (bins && count_bins(bins, &size)) {
        Variable *terms =
            !weights || x->numel == 0
                ? op_full((Shape){0}, integer_scalar(1), DTYPE_INT64, x->device)
                : op_cast(weights, dtype_is_float(weights->dtype) ? weights->dtype : DTYPE_FLOAT64);
        totals = add_up(bins, terms, larger(size, minlength));
    }
    Py_XDECREF(bins);
    return totals;
}

#define UNIQUE_OPTIONS \
    "return_inverse: bool = False, return_counts: bool = False, dim: int | None = None) -> object"

const OpDefinition distinct_ops[] = {
    {"unique(input: Tensor, sorted: bool = True, " UNIQUE_OPTIONS,
     "The distinct elements, or slices along `dim`, always in order. No NaN equals another. On "
     "request it also gives where each of input's is among them, and how often each occurs.",
     PLAIN, call_unique},
    {"unique_consecutive(input: Tensor, " UNIQUE_OPTIONS,
     "As unique, but it merges only neighbours, and keeps their order.", PLAIN,
     call_unique_consecutive},
    {"bincount(input: Tensor, weights: Tensor | None = None, minlength: int = 0) -> Tensor",
     "How often each of 0, 1, 2, ... occurs in a vector, or the sum of its weights.",
     PLAIN | KEEPS_HALVES, call_bincount},
    {0},
};
