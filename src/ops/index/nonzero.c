/* Finding the elements that are not zero: nonzero, argwhere and the masks in an index. */
#include "ops/index/plan.h"

#include "interop/python_module.h"

#define SHORTEST_STRETCH 2048

/* One pass of the kernel: the first if there are no positions, and then it sets the job's total. */
static bool run_pass(NonzeroJob *job, Variable *mask, Variable *tallies, Variable *positions) {
    return launch(&(Launch){&kernel_nonzero, mask->device, DTYPE_UINT8, job,
                            ACCESSES(reads(mask, &job->mask), fills(positions, &job->positions),
                                     {positions ? READ : FILL, tallies, &job->tallies, 0}),
                            .outcome = positions ? NULL : &job->total});
}

/* The first pass on a CUDA device, which is waited for. */
static bool count_on_device(NonzeroJob *job, Variable *mask, Variable **tallies) {
    job->stretches = smaller((job->count - 1) / SHORTEST_STRETCH + 1, MAX_STRETCHES);
    *tallies = variable_new(DTYPE_INT64, mask->device, (Shape){1, &job->stretches}, NULL);
    return *tallies && run_pass(job, mask, *tallies, NULL) &&
           launch(&(Launch){&kernel_add_tallies, mask->device, DTYPE_INT64, job,
                            ACCESSES(reads(*tallies, &job->tallies)), .outcome = &job->total});
}

/* The params are a Shape in which to give rows of indices, or NULL for row-major positions. */
static Variable *nonzero_forward(FORWARD_ARGUMENTS) {
    if (!check_unbatched(in[0]->storage, "make a result whose shape depends on values"))
        return NULL;
    /* A private copy, so that nothing can change between counting and listing. */
    Variable *mask = variable_check_has_values(in[0]) ? copy_contiguous(in[0], DTYPE_BOOL) : NULL;
    if (!mask)
        return NULL;
    NonzeroJob job = {.count = mask->numel};
    Variable *tallies = NULL, *result = NULL;
    const bool is_vector = params && ((const Shape *)params)->ndim == 1; /* positions are rows */
    if (job.count == 0 || (mask->device == DEVICE_CPU ? run_pass(&job, mask, NULL, NULL)
                                                      : count_on_device(&job, mask, &tallies)))
        result = variable_new(DTYPE_INT64, mask->device,
                              (Shape){1 + is_vector, (int64_t[]){job.total, 1}}, NULL);
    if (result && job.total && !run_pass(&job, mask, tallies, result))
        Py_CLEAR(result);
    Py_XDECREF(tallies);
    Py_DECREF(mask);
    if (result && params && !is_vector)
        Py_SETREF(result, split_positions(result, *(const Shape *)params, NULL));
    return result;
}

static const Primitive nonzero_op = {"nonzero", .forward = nonzero_forward};

Variable *op_nonzero_positions(Variable *x) {
    return apply_to(&nonzero_op, x, NULL);
}

static Variable *nonzero_rows(Variable *x, Shape shape) {
    return apply_to(&nonzero_op, x, &shape);
}

static void *call_argwhere(const Call *call) {
    static LazyImport of_samples = {.module = "varlib._core.samples", .name = "argwhere"};
    Variable *x = call->args[0].tensor;
    return is_batched(x) ? (void *)lazy_call(&of_samples, "(O)", x) : nonzero_rows(x, shape_of(x));
}

static void *call_where(const Call *call) {
    Variable *x = call->args[0].tensor;
    Variable *rows = nonzero_rows(x, x->ndim ? shape_of(x) : (Shape){1, &x->numel});
    PyObject *columns = rows ? op_unbind(rows, 1) : NULL;
    Py_XDECREF(rows);
    return columns;
}

static void *call_nonzero(const Call *call) {
    Variable *x = call->args[0].tensor;
    return call->args[1].flag ? call_where(call) : nonzero_rows(x, shape_of(x));
}

const OpDefinition nonzero_ops[] = {
    {"nonzero(input: Tensor, *, as_tuple: bool = False) -> object",
     "The indices of the elements that are not zero: a row for each, or a vector per dimension.",
     WITH_OUT, call_nonzero},
    {"argwhere(input: Tensor) -> Tensor",
     "The indices of the elements that are not zero, a row for each.", PLAIN, call_argwhere},
    {"where(condition: Tensor) -> tuple[Tensor, ...]", NULL, FUNCTION | OUT, call_where},
    {0},
};
