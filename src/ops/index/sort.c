/* Ordering along a dimension: sort, topk, kthvalue, mode, the medians, and searching what is
 * sorted. The kernel finds indices, and the values are gathered from those, which gives their
 * gradient. */
#include "ops/index/plan.h"

#include "dispatch/along_dim.h"
#include "dispatch/parts.h"
#include "kernels/cpu/index/ordering.h"
#include "ops/common/dims.h"
#include "ops/common/jvp.h"
#include "ops/common/named_tuple.h"

typedef struct {
    int dim;
    Ranks ranks;
} RankParams;

static Variable *rank_forward(FORWARD_ARGUMENTS);

static bool rank_in_parts(Variable *indices, Variable *x, int cut, const RankParams *p) {
    bool ok = true;
    for (int64_t start = 0; ok && start < x->sizes[cut]; start += part_length(x, cut)) {
        Variable *part = part_from(x, cut, start);
        if (part)
            Py_SETREF(part, rank_forward(NULL, &part, 1, p));
        ok = part && put_part(indices, cut, start, part);
        Py_XDECREF(part);
    }
    return ok;
}

/* Shaped as x, but with ranks.count along `dim`. */
static Variable *rank_forward(FORWARD_ARGUMENTS) {
    const RankParams *p = params;
    Variable *x = in[0];
    RankJob job = {.outer = 1, .length = size_at(x, p->dim), .inner = 1, .ranks = p->ranks};
    int64_t sizes[MAX_DIMS];
    for (int d = 0; d < x->ndim; d++) {
        sizes[d] = d == p->dim ? p->ranks.count : x->sizes[d];
        job.outer *= d < p->dim ? x->sizes[d] : 1;
        job.inner *= d > p->dim ? x->sizes[d] : 1;
    }
    Variable *indices = variable_new(DTYPE_INT64, x->device, (Shape){x->ndim, sizes}, NULL);
    if (!indices || indices->numel == 0)
        return indices;
    const int cut =
        is_copied_whole(x) || x->flags & IS_CONTIGUOUS ? -1 : dim_to_cut(x, single_dim(p->dim));
    if (UNLIKELY(cut >= 0))
        return result_if(rank_in_parts(indices, x, cut, p), indices);
    x = contiguous_values(x, x->dtype);
    const bool found =
        x &&
        launch(&(Launch){&kernel_rank, x->device, x->dtype, &job,
                         ACCESSES(reads(x, &job.in), fills(indices, &job.indices),
                                  workspace(rank_workspace_bytes(job.length), &job.workspace))});
    Py_XDECREF(x);
    return result_if(found, indices);
}

static Variable *rank_indices(Variable *x, int dim, Ranks ranks) {
    static const Primitive op = {"argsort", .forward = rank_forward};
    return apply_to(&op, x, &(RankParams){dim, ranks});
}

static Variable *values_at(Variable *x, int dim, Variable *indices, const Primitive *op) {
    /* Only a sorter can be out of range. */
    const IndexRule rule = {PyExc_RuntimeError, false, "searchsorted", !is_differentiated(&x, 1)};
    IndexPlan plan;
    if (!indices || !plan_elements(&plan, x, dim, indices, rule))
        return NULL;
    return plan_finish(&plan, NULL, index_read(&plan, x, op));
}

/* The elements as a vector with no history. */
static Variable *flat_values(Variable *x) {
    Variable *flat = contiguous_values(x, x->dtype);
    if (flat)
        Py_SETREF(flat, variable_alias_as(flat, (Shape){1, &x->numel}, NULL, flat->offset));
    return flat;
}

/* Consumes x, which may be NULL. */
static Variable *without_dim(Variable *x, int dim) {
    if (x && x->ndim)
        Py_SETREF(x, no_longer_a_view(op_select(x, dim, 0)));
    return x;
}

static PyObject *ranked(Variable *x, int dim, Ranks ranks, bool keepdim, const Primitive *op) {
    Variable *indices = rank_indices(x, dim, ranks);
    Variable *values = values_at(x, dim, indices, op);
    if (values && !keepdim && (values = without_dim(values, dim)))
        indices = without_dim(indices, dim);
    return values_and_indices(values, indices);
}

/* sort and argsort, which are stable whether or not that is asked for. */

static bool read_sort(const Call *call, int *dim, Ranks *ranks) {
    const Variable *x = call->args[0].tensor;
    if (!wrap_dim(call->args[1].integer, x->ndim, dim))
        return false;
    *ranks = (Ranks){FIRST_RANKS, size_at(x, *dim), .descending = call->args[2].flag};
    return true;
}

static void *call_sort(const Call *call) {
    static const Primitive op = INDEX_READ("SortBackward0");
    int dim;
    Ranks ranks;
    return read_sort(call, &dim, &ranks) ? ranked(call->args[0].tensor, dim, ranks, true, &op)
                                         : NULL;
}

static void *call_argsort(const Call *call) {
    int dim;
    Ranks ranks;
    return read_sort(call, &dim, &ranks) ? rank_indices(call->args[0].tensor, dim, ranks) : NULL;
}

/* topk, kthvalue and mode */

static bool check_k(const Variable *x, int dim, int64_t k, int64_t least) {
    if (x->dtype == DTYPE_BOOL)
        return fail_unsupported_dtype(x->dtype);
    return (k >= least && k <= size_at(x, dim)) ||
           fail(PyExc_RuntimeError, "k = %lld is out of range for dim %d of shape %s", (long long)k,
                dim, SHAPE_TEXT(x));
}

static bool check_slices_filled(const Variable *x, int dim) {
    return size_at(x, dim) > 0 ||
           fail(PyExc_IndexError, "shape %s has no elements along dim %d", SHAPE_TEXT(x), dim);
}

static void *call_topk(const Call *call) {
    static const Primitive op = INDEX_READ("TopkBackward0");
    Variable *x = call->args[0].tensor;
    int64_t k = call->args[1].integer;
    int dim;
    if (!wrap_dim(call->args[2].integer, x->ndim, &dim) || !check_k(x, dim, k, 0))
        return NULL;
    Ranks ranks = {FIRST_RANKS, x->ndim ? k : 1, .descending = call->args[3].flag};
    return ranked(x, dim, ranks, true, &op);
}

static void *call_kthvalue(const Call *call) {
    static const Primitive op = INDEX_READ("KthvalueBackward0");
    Variable *x = call->args[0].tensor;
    int64_t k = call->args[1].integer;
    int dim;
    if (!wrap_dim(call->args[2].integer, x->ndim, &dim) || !check_slices_filled(x, dim) ||
        !check_k(x, dim, k, 1))
        return NULL;
    return ranked(x, dim, (Ranks){ONE_RANK, 1, .rank = k - 1}, call->args[3].flag, &op);
}

static void *call_mode(const Call *call) {
    static const Primitive op = INDEX_READ("ModeBackward0");
    Variable *x = call->args[0].tensor;
    int dim;
    if (!wrap_dim(call->args[1].integer, x->ndim, &dim) || !check_slices_filled(x, dim))
        return NULL;
    return ranked(x, dim, (Ranks){MODE, .count = 1}, call->args[2].flag, &op);
}

/* median and nanmedian */

/* With no index in the result, the elements that equal it share the gradient, as for max. */
static Variable *shared_vjp(Backward *b) {
    Variable *x = b->saved[SLOT_A], *median = b->saved[SLOT_RESULT];
    Variable *both_nan = temp(b, op_and(temp(b, op_ne(x, x)), temp(b, op_ne(median, median))));
    Variable *chosen = temp(b, op_or(temp(b, op_eq(x, median)), both_nan));
    Variable *count = temp(b, op_sum(chosen, all_dims(x->ndim), false));
    return op_where(chosen, temp(b, op_div(b->grad, count)), constant(b, 0));
}

typedef struct {
    RankChoice choice;
    Primitive indexed;
} Median;

static const Median median = {MEDIAN, INDEX_READ("MedianBackward1")};
static const Median nanmedian = {MEDIAN_OF_REAL, INDEX_READ("NanmedianBackward1")};

/* The op's detail is a Median. */
static Variable *median_forward(FORWARD_ARGUMENTS) {
    const Median *kind = op->detail;
    Variable *x = in[0];
    if (x->dtype == DTYPE_BOOL)
        return fail_unsupported_dtype(x->dtype);
    if (x->numel == 0 && !dtype_is_floating(x->dtype))
        return fail(PyExc_RuntimeError, "shape %s has no elements, and %s has no NaN",
                    SHAPE_TEXT(x), dtype_name(x->dtype));
    if (x->numel == 0)
        return op_full((Shape){0}, real_scalar(NAN), x->dtype, x->device);
    Variable *flat = flat_values(x);
    if (!flat)
        return NULL;
    Variable *index = rank_indices(flat, 0, (Ranks){kind->choice, .count = 1});
    if (index)
        Py_SETREF(index, variable_alias_as(index, (Shape){0}, NULL, 0));
    Variable *value = values_at(flat, 0, index, &kind->indexed);
    Py_XDECREF(index);
    Py_XDECREF(flat);
    return value;
}

static const Primitive median_op = {"MedianBackward0",
                                    shared_vjp,
                                    median_forward,
                                    .detail = &median,
                                    .saves = {USES_A | USES_RESULT},
                                    .jvp = reduction_jvp};
static const Primitive nanmedian_op = {"NanmedianBackward0",
                                       shared_vjp,
                                       median_forward,
                                       .detail = &nanmedian,
                                       .saves = {USES_A | USES_RESULT},
                                       .jvp = reduction_jvp};

static void *call_median_of_all(const Call *call) {
    return apply_to(call->detail, call->args[0].tensor, NULL);
}

static void *call_median(const Call *call) {
    const Median *op = call->detail;
    Variable *x = call->args[0].tensor;
    int dim;
    if (x->dtype == DTYPE_BOOL)
        return fail_unsupported_dtype(x->dtype);
    if (!wrap_dim(call->args[1].integer, x->ndim, &dim) || !check_slices_filled(x, dim))
        return NULL;
    return ranked(x, dim, (Ranks){op->choice, .count = 1}, call->args[2].flag, &op->indexed);
}

/* searchsorted and bucketize */

static bool check_searchable(const Variable *sorted, const Variable *values) {
    if (sorted->ndim == 0)
        return fail(PyExc_RuntimeError, "the sorted sequence has no dimensions");
    return sorted->ndim == 1 ||
           shape_equal((Shape){sorted->ndim - 1, sorted->sizes},
                       (Shape){values->ndim - 1, values->sizes}) ||
           fail(PyExc_RuntimeError,
                "sorted sequences of shape %s and values of shape %s may differ only in the last "
                "dimension",
                SHAPE_TEXT(sorted), SHAPE_TEXT(values));
}

/* Rounded to the promoted dtype, so that 0.1 finds the half that was made from 0.1. */
static Variable *values_to_compare(Variable *x, DType dtype) {
    return converted_to(dtype_widened(dtype), contiguous_values(x, dtype));
}

/* For (sorted, values). The params are the flag `right`. */
static Variable *search_forward(FORWARD_ARGUMENTS) {
    Device device;
    Variable *indices = common_device(in, 2, &device)
                            ? variable_new(DTYPE_INT64, device, shape_of(in[1]), NULL)
                            : NULL;
    if (!indices || indices->numel == 0)
        return indices;
    const DType dtype = result_dtype(in, 2);
    Variable *sorted = values_to_compare(in[0], dtype);
    Variable *values = sorted ? values_to_compare(in[1], dtype) : NULL;
    const int last = in[0]->ndim - 1;
    SearchJob job = {.length = in[0]->sizes[last],
                     .count = last ? in[1]->sizes[last] : in[1]->numel,
                     .after_equals = *(const bool *)params};
    job.rows = indices->numel / job.count;
    const bool found =
        values && launch(&(Launch){&kernel_search, device, sorted->dtype, &job,
                                   ACCESSES(reads(sorted, &job.sorted), reads(values, &job.values),
                                            fills(indices, &job.indices))});
    Py_XDECREF(sorted);
    Py_XDECREF(values);
    return result_if(found, indices);
}

static Variable *search(Variable *sorted, Variable *values, bool as_int32, bool right) {
    static const Primitive op = {"searchsorted", .forward = search_forward};
    if (!sorted || !check_searchable(sorted, values))
        return NULL;
    if (as_int32 && sorted->sizes[sorted->ndim - 1] > INT32_MAX)
        return fail(PyExc_RuntimeError, "positions in shape %s do not fit in int32",
                    SHAPE_TEXT(sorted));
    Variable *indices = apply(&op, (Variable *[]){sorted, values}, 2, &right);
    if (as_int32)
        Py_XSETREF(indices, op_cast(indices, DTYPE_INT32));
    return indices;
}

static Variable *in_order_of(Variable *sequence, Variable *sorter) {
    static const Primitive op = INDEX_READ("GatherBackward0");
    if (!shape_equal(shape_of(sequence), shape_of(sorter)))
        return fail(PyExc_RuntimeError, "the sorter has shape %s, but the sequence has shape %s",
                    SHAPE_TEXT(sorter), SHAPE_TEXT(sequence));
    if (!check_index_dtype(sorter, PyExc_RuntimeError))
        return NULL;
    return values_at(sequence, sequence->ndim ? sequence->ndim - 1 : 0, sorter, &op);
}

static void *call_searchsorted(const Call *call) {
    Variable *sequence = call->args[0].tensor;
    const Argument *side = &call->args[4], *sorter = &call->args[5];
    bool right = call->args[3].flag || (!side->is_none && strcmp(side->text, "right") == 0);
    if (!side->is_none && strcmp(side->text, right ? "right" : "left") != 0)
        return fail(PyExc_RuntimeError, "side must be %s, not '%s'",
                    right ? "'right' when right is True" : "'left' or 'right'", side->text);
    Variable *sorted =
        sorter->is_none ? variable_ref(sequence) : in_order_of(sequence, sorter->tensor);
    Py_XSETREF(sorted, search(sorted, call->args[1].tensor, call->args[2].flag, right));
    return sorted;
}

static void *call_bucketize(const Call *call) {
    Variable *boundaries = call->args[1].tensor;
    if (boundaries->ndim != 1)
        return fail(PyExc_RuntimeError, "the boundaries must be a vector, but have shape %s",
                    SHAPE_TEXT(boundaries));
    return search(boundaries, call->args[0].tensor, call->args[2].flag, call->args[3].flag);
}

/* isin */

/* Up to this many pairs are all compared, and so is a single element with every test. */
#define FEW_PAIRS 1024

/* The tests are a vector. */
static Variable *equals_any(Variable *elements, Variable *tests) {
    static const Primitive any_op = {"any", ALONG_DIM(max_kernel)};
    int64_t sizes[MAX_DIMS];
    for (int d = 0; d <= elements->ndim; d++)
        sizes[d] = d ? 1 : tests->numel;
    Variable *found =
        variable_alias_as(tests, (Shape){elements->ndim + 1, sizes}, NULL, tests->offset);
    Py_XSETREF(found, op_eq(found, elements));
    Py_XSETREF(found,
               apply_to(&any_op, found, &(DimParams){single_dim(0), DTYPE_BOOL, .divisor = 1}));
    return found;
}

/* An element is compared with the first test that is not below it, or else with the last. */
static Variable *equals_nearest(Variable *elements, Variable *tests) {
    static const Primitive op = INDEX_READ("SortBackward0");
    Variable *sorted = values_to_compare(tests, tests->dtype);
    Py_XSETREF(sorted, rank_indices(sorted, 0, (Ranks){FIRST_RANKS, .count = tests->numel}));
    Py_XSETREF(sorted, values_at(tests, 0, sorted, &op));
    Variable *found = op_narrow(sorted, 0, 0, tests->numel - 1);
    Py_XSETREF(found, search(found, elements, false, false));
    IndexPlan plan;
    if (found)
        Py_SETREF(found, plan_slices(&plan, shape_of(sorted), 0, 1, found,
                                     (IndexRule){PyExc_IndexError, .op = "isin"})
                             ? plan_finish(&plan, NULL, index_read(&plan, sorted, &op))
                             : NULL);
    Py_XDECREF(sorted);
    Py_XSETREF(found, op_eq(found, elements));
    return found;
}

static Variable *is_in(Variable *elements, Variable *tests) {
    if (tests->ndim == 0)
        return op_eq(elements, tests);
    Variable *operands[] = {elements, tests};
    const DType dtype = result_dtype(operands, 2);
    Device device;
    if (!common_device(operands, 2, &device))
        return NULL;
    if (dtype_is_complex(dtype))
        return fail_unsupported_dtype(dtype);
    if (tests->numel == 0 || elements->numel == 0)
        return op_zeros(shape_of(elements), DTYPE_BOOL, device);
    const bool are_few = (elements->numel == 1 || tests->numel <= FEW_PAIRS / elements->numel) &&
                         elements->ndim < MAX_DIMS;
    Variable *found = converted_to(dtype, flat_values(tests));
    if (found)
        Py_SETREF(found, (are_few ? equals_any : equals_nearest)(elements, found));
    return found;
}

static void *call_isin(const Call *call) {
    Variable *elements = call->args[0].tensor, *tests = call->args[1].tensor;
    if (elements->flags & tests->flags & IS_NUMBER)
        return fail(PyExc_TypeError, "expected at least one Variable");
    for (const Argument *x = call->args; x < call->args + 2; x++)
        if (x->tensor->dtype == DTYPE_BOOL && !(x->tensor->flags & IS_NUMBER))
            return fail_unsupported_dtype(DTYPE_BOOL);
    Variable *found = is_in(elements, tests);
    if (found && call->args[3].flag) {
        Variable *no = variable_from_number(bool_scalar(false));
        Py_SETREF(found, op_eq(found, no));
        Py_XDECREF(no);
    }
    return found;
}

#define SORT_OPTIONS "dim: int = -1, descending: bool = False, *, stable: bool | None = False)"
#define SEARCH_OPTIONS "*, out_int32: bool = False, right: bool = False"

const OpDefinition sort_ops[] = {
    {"sort(input: Tensor, " SORT_OPTIONS " -> ValuesIndices",
     "The elements in order along `dim`, and their indices. NaN counts as the largest, and equal "
     "elements always keep their order.",
     WITH_OUT, call_sort},
    {"argsort(input: Tensor, " SORT_OPTIONS " -> Tensor", "The indices that sort gives.", WITH_OUT,
     call_argsort},
    {"topk(input: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> "
     "ValuesIndices",
     "The k largest or smallest elements along `dim`, always in order, and their indices.",
     WITH_OUT, call_topk},
    {"kthvalue(input: Tensor, k: int, dim: int = -1, keepdim: bool = False) -> ValuesIndices",
     "The k-th smallest element along `dim`, counting from 1, and its index.", WITH_OUT,
     call_kthvalue},
    {"mode(input: Tensor, dim: int = -1, keepdim: bool = False) -> ValuesIndices",
     "The most frequent element along `dim`, or the smallest of several, and its last index.",
     WITH_OUT, call_mode},
    {"median(input: Tensor) -> Tensor",
     "The middle element, or the lower of two; along `dim`, with its index. Any NaN gives NaN.",
     WITH_OUT, call_median_of_all, &median_op},
    {"median(input: Tensor, dim: int, keepdim: bool = False) -> ValuesIndices", NULL, WITH_OUT,
     call_median, &median},
    {"nanmedian(input: Tensor) -> Tensor", "As median, but of the elements that are not NaN.",
     WITH_OUT, call_median_of_all, &nanmedian_op},
    {"nanmedian(input: Tensor, dim: int, keepdim: bool = False) -> ValuesIndices", NULL, WITH_OUT,
     call_median, &nanmedian},
    {"searchsorted(sorted_sequence: Tensor, input: Operand, " SEARCH_OPTIONS
     ", side: str | None = None, sorter: Tensor | None = None) -> Tensor",
     "Where each element would go in the last dimension of the sequence: before those that equal "
     "it, or with `right`, after them.",
     FUNCTION | OUT | KEEPS_HALVES, call_searchsorted},
    {"bucketize(input: Operand, boundaries: Tensor, " SEARCH_OPTIONS ") -> Tensor",
     "searchsorted(boundaries, input), for a vector of boundaries.", FUNCTION | OUT | KEEPS_HALVES,
     call_bucketize},
    {"isin(elements: Operand, test_elements: Operand, *, assume_unique: bool = False, invert: bool "
     "= False) -> Tensor",
     "Whether each element equals one of `test_elements`, or with `invert`, none of them.",
     FUNCTION | OUT | KEEPS_HALVES, call_isin},
    {0},
};
