/* Ordering along a dimension: sort, topk, kthvalue, mode and the medians. The kernel finds indices,
 * and the values are gathered from those, which gives their gradient. */
#include "ops/index/sort.h"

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

Variable *rank_indices(Variable *x, int dim, Ranks ranks) {
    static const Primitive op = {"argsort", .forward = rank_forward};
    return apply_to(&op, x, &(RankParams){dim, ranks});
}

Variable *values_at(Variable *x, int dim, Variable *indices, const Primitive *op) {
    /* Only a sorter can be out of range. */
    const IndexRule rule = {PyExc_RuntimeError, false, "searchsorted", !is_differentiated(&x, 1)};
    IndexPlan plan;
    if (!indices || !plan_elements(&plan, x, dim, indices, rule))
        return NULL;
    return plan_finish(&plan, NULL, index_read(&plan, x, op));
}

Variable *flat_values(Variable *x) {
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

#define SORT_OPTIONS "dim: int = -1, descending: bool = False, *, stable: bool | None = False)"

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
    {0},
};
