/* What embedding_bag is made of. Adding scaled rows and multiplying rows are the gradients of one
 * sum over the pairs, of scale * dot(row, bag), so they are also all of each other's gradients. */
#include "kernels/bags.h"

#include "ops/index/plan.h"

/* The pairs are int64 [2, count]: the table's rows, and then their bags. */
enum { TABLE, OTHER, PAIRS };

typedef struct {
    BagStep step;
    bool is_reversed; /* it goes from the bags to the table */
    int64_t to_rows;
} Bags;

/* Hooks may have replaced the saved operands, so the gradients come through here too. */
static bool check_operands(const Bags *p, Variable *const *in) {
    const Variable *table = in[TABLE], *pairs = in[PAIRS];
    if (!check_float_kernel(table) || !check_same_dtype_and_device(in[TABLE], in[OTHER]))
        return false;
    if (table->ndim == 2 && pairs->ndim == 2 && pairs->sizes[0] == 2 &&
        pairs->dtype == DTYPE_INT64 && pairs->device == table->device &&
        in[OTHER]->device == table->device &&
        (p->step == FIND_LARGEST_ROWS ||
         shape_equal(shape_of(in[OTHER]),
                     p->step == ADD_ROWS ? (Shape){1, pairs->sizes + 1}
                                         : (Shape){2, (int64_t[]){p->to_rows, table->sizes[1]}})))
        return true;
    return fail(PyExc_RuntimeError, "a weight of %s does not suit shape %s and pairs of %s",
                SHAPE_TEXT(table), SHAPE_TEXT(in[OTHER]), SHAPE_TEXT(pairs));
}

static Variable *bags_forward(FORWARD_ARGUMENTS) {
    const Bags *p = params;
    if (!check_operands(p, in))
        return NULL;
    const DType dtype = in[TABLE]->dtype;
    const bool finds = p->step == FIND_LARGEST_ROWS;
    BagJob job = {p->step, in[PAIRS]->sizes[1], in[TABLE]->sizes[1], in[TABLE]->sizes[0],
                  p->to_rows};
    Variable *result =
        op_zeros(p->step == MULTIPLY_ROWS ? (Shape){1, &job.pairs}
                                          : (Shape){2, (int64_t[]){p->to_rows, job.width}},
                 finds ? DTYPE_INT64 : dtype, in[TABLE]->device);
    if (!result || !job.pairs || !job.to_rows || !in[TABLE]->numel)
        return result;
    Variable *table = NULL, *other = NULL, *pairs = NULL;
    const bool ok =
        (table = contiguous_values(in[TABLE], dtype)) &&
        (other = finds ? variable_new(dtype, table->device, shape_of(result), NULL)
                       : contiguous_values(in[OTHER], dtype)) &&
        (pairs = contiguous_values(in[PAIRS], DTYPE_INT64)) &&
        launch(&(Launch){
            &kernel_bags, table->device, dtype, &job,
            ACCESSES(updates(result, &job.out), reads(table, &job.in),
                     finds ? fills(other, &job.other) : reads(other, &job.other),
                     reads(pairs, p->is_reversed ? &job.to : &job.from),
                     at_offset(reads(pairs, p->is_reversed ? &job.from : &job.to), job.pairs)),
            .nanoseconds = bag_nanoseconds(&job)});
    Py_XDECREF(table);
    Py_XDECREF(other);
    Py_XDECREF(pairs);
    return result_if(ok, result);
}

static Variable *bags_vjp(Backward *b), *bags_jvp(Forward *f);

static const Primitive bags_op = {"EmbeddingBagBackward0",
                                  bags_vjp,
                                  bags_forward,
                                  .jvp = bags_jvp,
                                  .params_size = sizeof(Bags),
                                  .constant_inputs = 1,
                                  .saves = {USES_B | USES_C, USES_A | USES_C}};

static Variable *bags_vjp(Backward *b) {
    const Bags *p = b->params;
    const bool adds = p->step == ADD_ROWS;
    Variable *in[] = {b->saved[SLOT_A], b->grad, b->saved[SLOT_C]};
    if (b->input == OTHER)
        return apply(&bags_op, in, 3,
                     &(Bags){adds ? MULTIPLY_ROWS : ADD_ROWS, p->is_reversed, p->to_rows});
    in[TABLE] = adds ? b->grad : b->saved[SLOT_B];
    in[OTHER] = adds ? b->saved[SLOT_B] : b->grad;
    return apply(&bags_op, in, 3, &(Bags){ADD_ROWS, !p->is_reversed, input_shape(b).sizes[0]});
}

static Variable *bags_jvp(Forward *f) {
    Variable *sum = NULL;
    for (int i = TABLE; i <= OTHER; i++) {
        Variable *in[] = {f->in[TABLE], f->in[OTHER], f->in[PAIRS]};
        if ((in[i] = f->tangents[i]) && !add_term(&sum, apply(&bags_op, in, 3, f->b.params)))
            return NULL;
    }
    return sum;
}

enum { WEIGHT, INDICES, BAGS, IS_PADDING, COUNT, SCALES };

/* Checks the indices. Those of the padding then name nothing. */
static Variable *pairs_of(const Argument *args) {
    Variable *weight = args[WEIGHT].tensor, *indices = args[INDICES].tensor;
    IndexPlan plan;
    if (weight->ndim != 2)
        return fail(PyExc_RuntimeError, "the weight must be a matrix, but has shape %s",
                    SHAPE_TEXT(weight));
    if (!check_index_dtype(indices, PyExc_RuntimeError) ||
        !plan_slices(&plan, (Shape){1, weight->sizes}, 0, 1, indices,
                     (IndexRule){PyExc_IndexError, .op = "embedding_bag"}))
        return NULL;
    Variable *rows = variable_ref(plan.positions);
    if (!args[IS_PADDING].is_none) {
        Variable *nowhere = variable_from_number(integer_scalar(NOWHERE));
        Py_SETREF(rows, op_where(args[IS_PADDING].tensor, nowhere, rows));
        Py_XDECREF(nowhere);
    }
    Variable *pairs =
        rows ? op_stack((Tensors){2, (Variable *[]){rows, args[BAGS].tensor}}, 0) : NULL;
    Py_XSETREF(pairs, op_to(pairs, DTYPE_INT64, weight->device));
    return plan_finish(&plan, rows, pairs);
}

static void *call_add_bags(const Call *call) {
    const Argument *args = call->args;
    Variable *in[] = {args[WEIGHT].tensor, args[SCALES].tensor, pairs_of(args)};
    Py_XSETREF(in[PAIRS], apply(&bags_op, in, 3, &(Bags){ADD_ROWS, false, args[COUNT].integer}));
    return in[PAIRS];
}

static void *call_find_in_bags(const Call *call) {
    static const Primitive op = {.forward = bags_forward};
    const Argument *args = call->args;
    Variable *in[] = {args[WEIGHT].tensor, args[WEIGHT].tensor, pairs_of(args)};
    Py_XSETREF(in[PAIRS],
               apply(&op, in, 3, &(Bags){FIND_LARGEST_ROWS, false, args[COUNT].integer}));
    return in[PAIRS];
}

/* The inputs are the offsets and the indices. */
static Variable *offsets_forward(FORWARD_ARGUMENTS) {
    BagOffsetsJob job = {in[1]->numel, in[0]->numel};
    if (in[0]->device != in[1]->device)
        return fail_mixed_devices(in[0]->device, in[1]->device);
    Variable *offsets = contiguous_values(in[0], DTYPE_INT64);
    Variable *bags =
        offsets ? variable_new(DTYPE_INT64, offsets->device, (Shape){1, &job.count}, NULL) : NULL;
    int64_t is_wrong;
    const bool ok =
        bags &&
        launch(&(Launch){&kernel_bag_offsets, bags->device, DTYPE_INT64, &job,
                         ACCESSES(fills(bags, &job.out), reads(offsets, &job.offsets)),
                         .outcome = &is_wrong}) &&
        (!is_wrong || fail(PyExc_RuntimeError, "offsets must rise from 0 to at most %lld",
                           (long long)job.count));
    Py_XDECREF(offsets);
    return result_if(ok, bags);
}

static void *call_bags_from_offsets(const Call *call) {
    static const Primitive op = {.forward = offsets_forward};
    return apply(&op, (Variable *[]){call->args[0].tensor, call->args[1].tensor}, 2, NULL);
}

#define PARAMETERS \
    "(weight: Tensor, indices: Tensor, bags: Tensor, is_padding: Tensor | None, count: int"

const OpDefinition bag_ops[] = {
    {"_bags_from_offsets(offsets: Tensor, indices: Tensor) -> Tensor", "The bag of each index.",
     FUNCTION, call_bags_from_offsets},
    {"_add_bags" PARAMETERS ", scales: Tensor) -> Tensor",
     "The sum of the scaled rows in each of `count` bags, given a vector of indices and their "
     "bags.",
     FUNCTION, call_add_bags},
    {"_find_in_bags" PARAMETERS ") -> Tensor",
     "For each bag and column, the index of the largest element, or 0. The bags are in order.",
     FUNCTION, call_find_in_bags},
    {0},
};
