/* Python's way into autograd: backward and grad. */
#include "bindings/slots.h"

#include "autograd/engine.h"
#include "autograd/jacobian.h"
#include "bindings/call/operands.h"
#include "interop/python_module.h"
#include "ops/ops.h"
#include "variable/limits.h"
#include "variable/tangents.h"

#define SLOTS_ON_STACK 16

/* One Variable, or any iterable of them, or a dict with them as values. */
static bool take_variables(Operands *held, PyObject *object, const char *name, Tensors *result) {
    if (is_variable(object)) {
        *result = (Tensors){1, &held->held[held->count]};
        return operands_hold(held, (Variable *)Py_NewRef(object));
    }
    bool iterable = Py_TYPE(object)->tp_iter || PySequence_Check(object);
    PyObject *items = PyDict_Check(object) ? PyMapping_Values(object)
                      : iterable           ? tuple_from_iterable(object)
                                           : Py_NewRef(object);
    Conversion conversion = items ? operands_take_all(held, items, result) : CONVERSION_FAILED;
    Py_XDECREF(items);
    if (conversion == WRONG_TYPE)
        return fail(PyExc_TypeError, "%s must be a Variable or a sequence of Variables", name);
    return conversion == CONVERTED &&
           (result->count > 0 || fail(PyExc_RuntimeError, "%s cannot be empty", name));
}

/* Owned references, any of which may be NULL. */
typedef struct {
    Variable **items;
    Py_ssize_t count;
    Variable *on_stack[SLOTS_ON_STACK];
} Slots;

static void slots_init(Slots *slots) {
    slots->items = slots->on_stack;
    slots->count = 0;
}

static bool slots_reserve(Slots *slots, Py_ssize_t count) {
    Variable **items = count <= SLOTS_ON_STACK ? slots->on_stack : PyMem_New(Variable *, count);
    if (!items)
        return PyErr_NoMemory();
    slots->items = items;
    for (; slots->count < count; slots->count++)
        items[slots->count] = NULL;
    return true;
}

static void slots_release(Slots *slots, bool locked) {
    for (Py_ssize_t i = 0; i < slots->count; i++) {
        if (slots->items[i] && locked)
            variable_unlock_layout(slots->items[i]);
        Py_XDECREF(slots->items[i]);
    }
    if (slots->items != slots->on_stack)
        PyMem_Free(slots->items);
}

static bool take_seed(PyObject *object, Variable **seed) {
    if (object == Py_None)
        return true;
    if (!is_variable(object))
        return fail(PyExc_TypeError, "a gradient must be a Variable or None, not %s",
                    Py_TYPE(object)->tp_name);
    if (!variable_lock_layout((Variable *)object))
        return false;
    *seed = (Variable *)Py_NewRef(object);
    return true;
}

/* None, one gradient, or a sequence with a gradient or None for each output. */
static bool take_seeds(Slots *seeds, const Argument *given, Py_ssize_t count) {
    if (!slots_reserve(seeds, count))
        return false;
    if (given->is_none)
        return true;
    bool is_sequence = PyList_Check(given->object) || PyTuple_Check(given->object);
    PyObject *items =
        is_sequence ? PySequence_Tuple(given->object) : PyTuple_Pack(1, given->object);
    bool ok = items && (PyTuple_GET_SIZE(items) == count ||
                        fail(PyExc_RuntimeError, "got %zd gradients for %zd outputs",
                             PyTuple_GET_SIZE(items), count));
    for (Py_ssize_t i = 0; ok && i < count; i++)
        ok = take_seed(PyTuple_GET_ITEM(items, i), &seeds->items[i]);
    Py_XDECREF(items);
    return ok;
}

/* The arguments that backward and grad share, and what they come to. */
typedef struct {
    Operands held;
    Slots seeds, results;
    Tensors inputs;
    BackwardRequest request;
} Job;

/* `options` is retain_graph and create_graph. The caller owes job_release, on failure too. */
static bool job_prepare(Job *job, PyObject *outputs, const Argument *seeds,
                        const Argument *options) {
    operands_init(&job->held);
    slots_init(&job->seeds);
    slots_init(&job->results);
    BackwardRequest *request = &job->request;
    request->create_graph = options[1].flag;
    request->retain_graph = options[0].is_none ? request->create_graph : options[0].flag;
    if (!take_variables(&job->held, outputs, "outputs", &request->outputs) ||
        !take_seeds(&job->seeds, seeds, request->outputs.count))
        return false;
    request->seeds = job->seeds.items;
    return true;
}

static void job_release(Job *job) {
    slots_release(&job->results, false);
    slots_release(&job->seeds, true);
    operands_release(&job->held);
}

static void *run_backward(const Call *call, const Argument *seeds, const Argument *inputs) {
    Job job;
    bool ok = job_prepare(&job, call->args[0].object, seeds, &call->args[2]);
    if (ok && inputs->is_none)
        ok = backward_into_leaves(&job.request);
    else if (ok)
        ok = take_variables(&job.held, inputs->object, "inputs", &job.inputs) &&
             backward_into_inputs(&job.request, job.inputs);
    job_release(&job);
    return ok ? Py_NewRef(Py_None) : NULL;
}

static void *call_backward_method(const Call *call) {
    return run_backward(call, &call->args[1], &call->args[4]);
}

static void *call_backward(const Call *call) {
    const Argument *seeds = &call->args[1], *seeds_by_old_name = &call->args[4];
    if (!seeds_by_old_name->is_none) {
        if (!seeds->is_none)
            return fail(PyExc_RuntimeError, "got both grad_tensors and grad_variables");
        if (!warn(PyExc_FutureWarning, "backward: grad_variables is now grad_tensors"))
            return NULL;
        seeds = seeds_by_old_name;
    }
    return run_backward(call, seeds, &call->args[5]);
}

static PyObject *unused_gradient(const Job *job, Py_ssize_t position, bool allow,
                                 bool materialize) {
    const Variable *input = job->inputs.items[position];
    if (!allow)
        return fail(PyExc_RuntimeError,
                    "input %zd appears to not have been used in the graph; pass allow_unused=True "
                    "to get None for it",
                    position);
    if (!materialize)
        return Py_NewRef(Py_None);
    Variable *zeros = op_zeros(shape_of(input), input->dtype, input->device);
    if (zeros && job->request.create_graph)
        zeros->flags |= REQUIRES_GRAD;
    return (PyObject *)zeros;
}

enum {
    OUTPUTS,
    INPUTS,
    GRAD_OUTPUTS,
    RETAIN_GRAPH,
    CREATE_GRAPH,
    ONLY_INPUTS,
    ALLOW_UNUSED,
    IS_GRADS_BATCHED,
    MATERIALIZE_GRADS,
};

/* Batches and dicts come down to plain calls, in Python. */
static PyObject *grad_in_other_form(const Argument *args, bool allow_unused) {
    static LazyImport helper = {.module = "varlib.autograd._grad_forms", .name = "grad_in_form"};
    const Argument *retain = &args[args[RETAIN_GRAPH].is_none ? CREATE_GRAPH : RETAIN_GRAPH];
    return lazy_call(&helper, "(OOOiiiii)", args[OUTPUTS].object, args[INPUTS].object,
                     args[GRAD_OUTPUTS].is_none ? Py_None : args[GRAD_OUTPUTS].object, retain->flag,
                     args[CREATE_GRAPH].flag, allow_unused, args[IS_GRADS_BATCHED].flag,
                     args[MATERIALIZE_GRADS].flag);
}

static void *call_grad(const Call *call) {
    const Argument *args = call->args;
    bool materialize = args[MATERIALIZE_GRADS].flag;
    bool allow_unused = args[ALLOW_UNUSED].is_none ? materialize : args[ALLOW_UNUSED].flag;
    if (materialize && !allow_unused)
        return fail(PyExc_ValueError, "materialize_grads=True cannot go with allow_unused=False");
    if (!args[ONLY_INPUTS].flag &&
        !warn(PyExc_FutureWarning,
              "grad: only_inputs=False no longer fills any .grad; use backward for that"))
        return NULL;
    if (UNLIKELY(args[IS_GRADS_BATCHED].flag || PyDict_Check(args[INPUTS].object)))
        return grad_in_other_form(args, allow_unused);
    Job job;
    bool ok = job_prepare(&job, args[OUTPUTS].object, &args[GRAD_OUTPUTS], &args[RETAIN_GRAPH]) &&
              take_variables(&job.held, args[INPUTS].object, "inputs", &job.inputs) &&
              slots_reserve(&job.results, job.inputs.count) &&
              backward_to_inputs(&job.request, job.inputs, job.results.items);
    PyObject *grads = ok ? PyTuple_New(job.results.count) : NULL;
    for (Py_ssize_t i = 0; grads && i < job.results.count; i++) {
        PyObject *grad = job.results.items[i] ? Py_NewRef(job.results.items[i])
                                              : unused_gradient(&job, i, allow_unused, materialize);
        PyTuple_SET_ITEM(grads, i, grad);
        if (!grad)
            Py_CLEAR(grads);
    }
    job_release(&job);
    return grads;
}

/* Appends x and its tangents of every order, from this level outwards, where they require grad. */
static bool append_tracked(PyObject *list, Variable *x, const DualLevel *level) {
    bool ok = !variable_requires_grad(x) || PyList_Append(list, (PyObject *)x) == 0;
    for (; ok && level; level = level->outer) {
        Variable *tangent = stored_tangent(tangent_owner(x), level);
        ok = !tangent || append_tracked(list, tangent, level->outer);
    }
    return ok;
}

static void *call_graph_leaves(const Call *call) {
    const Tensors outputs = call->args[0].tensors;
    PyObject *tracked = PyList_New(0);
    if (!tracked)
        return NULL;
    bool ok = true;
    for (Py_ssize_t i = 0; ok && i < outputs.count; i++)
        ok = append_tracked(tracked, outputs.items[i], visible_level);
    const Tensors roots = {PyList_GET_SIZE(tracked), (Variable **)PySequence_Fast_ITEMS(tracked)};
    PyObject *leaves = ok ? graph_leaves(roots) : NULL;
    Py_DECREF(tracked);
    return leaves;
}

static void *call_jacobians_at_once(const Call *call) {
    return jacobians_at_once(call->args[0].tensor, call->args[1].tensors);
}

#define PASS_OPTIONS "retain_graph: Flag | None = None, create_graph: Flag = False"

const OpDefinition backward_ops[] = {
    {"backward(input: object, gradient: object | None = None, " PASS_OPTIONS
     ", inputs: object | None = None) -> None",
     "Adds this Variable's gradient to the `grad` of each leaf that it depends on, or of `inputs`.",
     METHOD, call_backward_method},
    {"backward(tensors: object, grad_tensors: object | None = None, " PASS_OPTIONS
     ", grad_variables: object | None = None, inputs: object | None = None) -> None",
     "Adds the gradient of the sum of the tensors to the `grad` of each leaf, or of `inputs`.",
     FUNCTION, call_backward},
    {"grad(outputs: object, inputs: object, grad_outputs: object | None = None, " PASS_OPTIONS
     ", only_inputs: Flag = True, allow_unused: Flag | None = None, is_grads_batched: Flag = "
     "False, materialize_grads: Flag = False) -> tuple[Tensor, ...]",
     "The gradients of the sum of the outputs with respect to the inputs. No `grad` changes.",
     FUNCTION, call_grad},
    {"_graph_leaves(outputs: Tensors) -> list[Tensor]",
     "The leaves in which the graphs of the outputs and of their tangents end.", FUNCTION,
     call_graph_leaves},
    {"_jacobians_at_once(output: Tensor, inputs: Tensors) -> list[Tensor | None] | None",
     "The Jacobian for each input by one batched pass, or None if a loop over the rows should do "
     "it.",
     FUNCTION | ANY_CLASS | KEEPS_HALVES, call_jacobians_at_once},
    {0},
};
