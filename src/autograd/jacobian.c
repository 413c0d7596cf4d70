#include "autograd/jacobian.h"

#include "autograd/engine.h"
#include "autograd/pruning.h"
#include "autograd/watch.h"
#include "dispatch/record.h"
#include "ops/create/factories.h"
#include "ops/create/samples.h"
#include "ops/ops.h"
#include "variable/overrides.h"
#include "variable/tangents.h"

/* A batched op costs about two plain ones. */
#define FEWEST_ROWS 3
/* For all rows together. Beyond this the loop's own cost no longer shows. */
#define MOST_ELEMENTS (1 << 20)

/* A replay of the loop is quicker than one of a batched pass. */
static bool suits_one_pass(const Variable *output, Tensors inputs) {
    if (output->numel < FEWEST_ROWS || !output->grad_fn || output->flags & IS_VOLATILE ||
        !dtype_is_float(output->dtype) || output->device != DEVICE_CPU || overriders ||
        batches_alive || has_mode() || in_forward_mode() || anomaly_mode.enabled)
        return false;
    for (Py_ssize_t i = 0; i < inputs.count; i++)
        if (output->ndim + inputs.items[i]->ndim >= MAX_DIMS)
            return false;
    return inputs.count > 0; /* so the output too has room for the dimension of the rows */
}

/* 1, 0, or -1 with an exception. */
static int has_small_plain_graph(Variable *output) {
    Edge root;
    if (!gradient_edge(output, &root))
        return -1;
    int answer = root.node ? is_plain_graph(root.node, MOST_ELEMENTS / output->numel) : 0;
    Py_XDECREF(root.node);
    return answer;
}

/* Each sample has the output's shape, and a 1 at its own position. */
static Variable *unit_vectors(const Variable *output, Level level) {
    const int64_t count = output->numel;
    int64_t sizes[MAX_DIMS] = {count};
    memcpy(sizes + 1, output->sizes, output->ndim * sizeof *sizes);
    Variable *eye = op_zeros((Shape){output->ndim + 1, sizes}, output->dtype, DEVICE_CPU);
    Variable *units = eye && fill_elements(eye, 0, count, count + 1, integer_scalar(1))
                          ? copy_into_level(eye, level)
                          : NULL;
    Py_XDECREF(eye);
    return units;
}

static PyObject *jacobian_from(Variable *rows, Level level, const Variable *output) {
    if (!rows)
        Py_RETURN_NONE;
    int64_t sizes[MAX_DIMS];
    memcpy(sizes, output->sizes, output->ndim * sizeof *sizes);
    memcpy(sizes + output->ndim, rows->sizes, rows->ndim * sizeof *sizes);
    Variable *matrix = copy_out_of_level(rows, level);
    if (matrix && output->ndim != 1)
        Py_SETREF(matrix, op_reshape(matrix, (Shape){output->ndim + rows->ndim, sizes}));
    return (PyObject *)matrix;
}

static PyObject *run_in_level(Variable *output, Tensors inputs, Level level) {
    Variable **rows = PyMem_Calloc(inputs.count, sizeof *rows);
    if (!rows)
        return PyErr_NoMemory();
    Variable *units = unit_vectors(output, level);
    const BackwardRequest request = {{1, &output}, &units, .retain_graph = true};
    PyObject *found = units && backward_to_inputs(&request, inputs, rows) ? PyList_New(0) : NULL;
    for (Py_ssize_t i = 0; i < inputs.count; i++) {
        PyObject *jacobian = found ? jacobian_from(rows[i], level, output) : NULL;
        if (!jacobian || PyList_Append(found, jacobian) < 0)
            Py_CLEAR(found);
        Py_XDECREF(jacobian);
        Py_XDECREF(rows[i]);
    }
    Py_XDECREF(units);
    PyMem_Free(rows);
    return found;
}

PyObject *jacobians_at_once(Variable *output, Tensors inputs) {
    const int suits = suits_one_pass(output, inputs) ? has_small_plain_graph(output) : 0;
    if (suits <= 0)
        return suits < 0 ? NULL : Py_NewRef(Py_None);
    const Level level = {open_level(output->numel, RANDOM_ERROR), output->numel};
    PyObject *found = level.id ? run_in_level(output, inputs, level) : NULL;
    close_level(level.id);
    /* The pass has had no effects. If only vmap has refused it, the loop will succeed. */
    if (!found && PyErr_ExceptionMatches(PyExc_RuntimeError)) {
        PyErr_Clear();
        Py_RETURN_NONE;
    }
    return found;
}
