/* Searching what is sorted: searchsorted, bucketize and isin. */
#include "ops/index/sort.h"

#include "dispatch/along_dim.h"
#include "ops/common/dims.h"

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

#define SEARCH_OPTIONS "*, out_int32: bool = False, right: bool = False"

const OpDefinition search_ops[] = {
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
