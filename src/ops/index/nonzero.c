/* Finding the elements that are not zero: nonzero, argwhere and the masks in an index. */
#include "dispatch/launch.h"
#include "ops/ops.h"

/* As positions in row-major order. */

#define SHORTEST_STRETCH 2048

/* The sum of a vector on a device, or -1. */
static int64_t fetch_total(Variable *tallies) {
    Variable *fetched = copy_new(tallies, DTYPE_INT64, DEVICE_CPU);
    if (!fetched)
        return -1;
    int64_t total = 0;
    for (int64_t i = 0; i < fetched->numel; i++)
        total += ((const int64_t *)variable_read(fetched))[i];
    Py_DECREF(fetched);
    return total;
}

static Variable *nonzero_on_device(const Variable *mask) {
    const Device device = mask->device;
    const IndexingKernels *kernels = backends[device].indexing;
    NonzeroJob job = {.mask = (const uint8_t *)variable_read(mask), .count = mask->numel};
    job.stretches = smaller((mask->numel + SHORTEST_STRETCH - 1) / SHORTEST_STRETCH, MAX_STRETCHES);
    Variable *tallies = variable_new(DTYPE_INT64, device, (Shape){1, &job.stretches}, NULL);
    if (!tallies || mask->numel == 0)
        return tallies;
    job.tallies = (int64_t *)variable_fresh_data(tallies);
    const int64_t count = kernels->nonzero(device, &job) ? fetch_total(tallies) : -1;
    Variable *result =
        count < 0 ? NULL : variable_new(DTYPE_INT64, device, (Shape){1, &count}, NULL);
    if (result && count) {
        job.positions = (int64_t *)variable_fresh_data(result);
        if (!kernels->nonzero(device, &job))
            Py_CLEAR(result);
    }
    Py_DECREF(tallies);
    return result;
}

Variable *op_nonzero_positions(Variable *x) {
    /* A private copy, so that nothing can change between counting and listing. */
    Variable *mask = variable_check_has_values(x) ? copy_contiguous(x, DTYPE_BOOL) : NULL;
    if (!mask)
        return NULL;
    if (mask->device != DEVICE_CPU) {
        Py_SETREF(mask, nonzero_on_device(mask));
        return mask;
    }
    const uint8_t *is_set = (const uint8_t *)variable_read(mask);
    int64_t count = 0;
    for (int64_t i = 0; i < mask->numel; i++)
        count += is_set[i] != 0;
    Variable *result = variable_new(DTYPE_INT64, DEVICE_CPU, (Shape){1, &count}, NULL);
    if (result) {
        int64_t *positions = (int64_t *)variable_fresh_data(result);
        for (int64_t i = 0, found = 0; found < count; i++) { /* with no branch to mispredict */
            positions[found] = i;
            found += is_set[i] != 0;
        }
    }
    Py_DECREF(mask);
    return result;
}

/* As rows of indices. */

static bool fill_rows_on_device(Variable *rows, const Variable *flat, Shape shape) {
    CoordinatesJob job = {.count = flat->numel, .out_step = shape.ndim, .step = 1, .scale = 1};
    for (int d = shape.ndim - 1; d >= 0; job.step *= shape.sizes[d--]) {
        job.out = (int64_t *)variable_fresh_data(rows) + d;
        job.positions = (const int64_t *)variable_read(flat);
        job.size = shape.sizes[d];
        if (!backends[rows->device].indexing->coordinates(rows->device, &job))
            return false;
    }
    return true;
}

/* The indices of the elements that are not zero, one row for each. */
static Variable *nonzero_rows(Variable *x, Shape shape) {
    Variable *flat = op_nonzero_positions(x);
    if (!flat)
        return NULL;
    Variable *rows = variable_new(DTYPE_INT64, flat->device,
                                  (Shape){2, (int64_t[]){flat->numel, shape.ndim}}, NULL);
    if (rows && rows->numel && rows->device != DEVICE_CPU) {
        if (!fill_rows_on_device(rows, flat, shape))
            Py_CLEAR(rows);
    } else if (rows && rows->numel) {
        const int64_t *positions = (const int64_t *)variable_read(flat);
        int64_t *row = (int64_t *)variable_fresh_data(rows);
        for (int64_t i = 0; i < flat->numel; i++, row += shape.ndim) {
            row[0] = positions[i];
            for (int d = shape.ndim - 1; d > 0; d--) {
                row[d] = row[0] % shape.sizes[d];
                row[0] /= shape.sizes[d];
            }
        }
    }
    Py_DECREF(flat);
    return rows;
}

static void *call_argwhere(const Call *call) {
    return nonzero_rows(call->args[0].tensor, shape_of(call->args[0].tensor));
}

static void *call_where(const Call *call) {
    Variable *x = call->args[0].tensor;
    Variable *rows = nonzero_rows(x, x->ndim ? shape_of(x) : (Shape){1, &x->numel});
    PyObject *columns = rows ? op_unbind(rows, 1) : NULL;
    Py_XDECREF(rows);
    return columns;
}

static void *call_nonzero(const Call *call) {
    return call->args[1].flag ? call_where(call) : call_argwhere(call);
}

const OpDefinition nonzero_ops[] = {
    {"nonzero(input: Tensor, *, as_tuple: bool = False) -> object",
     "The indices of the elements that are not zero: a row for each, or a vector per dimension.",
     WITH_OUT, call_nonzero, NULL},
    {"argwhere(input: Tensor) -> Tensor",
     "The indices of the elements that are not zero, a row for each.", PLAIN, call_argwhere, NULL},
    {"where(condition: Tensor) -> tuple[Tensor, ...]", NULL, FUNCTION | OUT, call_where, NULL},
    {0},
};
