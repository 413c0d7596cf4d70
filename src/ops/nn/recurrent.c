/* One step of an LSTM or a GRU after its linear maps, with one node of the graph for each state.
 * An LSTM's hidden state comes from its new cell state, so the gradient of that is the whole one.
 *
 * The kernels take floats of one dtype on one device. varlib/_composed/rnn_cell.py has the same
 * steps in plain ops, which serve for anything else, for tangents and for gradients that are to be
 * differentiated. */
#include "ops/common/vjp.h"

#include "interop/python_module.h"
#include "kernels/rnn_cell.h"
#include "ops/common/named_tuple.h"
#include "variable/c_stack.h"

#define IN_PYTHON(function) {.module = "varlib._composed.rnn_cell", .name = function}

/* The last input is the state, and the result has its shape. */
typedef struct {
    Primitive op; /* first, so that it leads back here */
    RnnCellKind kind;
    int gate_count, input_count;
    LazyImport *by_ops;
} Step;

static bool suits_kernel(const Step *step, Variable *const *inputs) {
    const Variable *state = inputs[step->input_count - 1];
    if (!dtype_is_float(state->dtype) || state->numel == 0 || state->ndim == 0)
        return false;
    int last = state->ndim - 1;
    for (int i = 0; i < step->input_count - 1; i++) {
        const Variable *x = inputs[i];
        if (x->dtype != state->dtype || x->device != state->device || x->ndim != state->ndim ||
            !shape_equal((Shape){last, x->sizes}, (Shape){last, state->sizes}) ||
            x->sizes[last] % step->gate_count ||
            x->sizes[last] / step->gate_count != state->sizes[last])
            return false;
    }
    return true;
}

/* The gradient of inputs[wanted], or the step's result for CELL_FORWARD and a NULL `grad`. */
static Variable *run_kernel(const Step *step, Variable *const *inputs, Variable *grad, int wanted) {
    const Variable *state = inputs[step->input_count - 1];
    RnnCellJob job = {.kind = step->kind, .wanted = wanted, .width = state->sizes[state->ndim - 1]};
    job.rows = state->numel / job.width;
    Variable *out = new_like(grad ? inputs[wanted] : state), *dense[4] = {NULL};
    bool ok = out && (!grad || (dense[3] = contiguous_values(grad, grad->dtype)));
    for (int i = 0; ok && i < step->input_count; i++)
        ok = (dense[i] = contiguous_values(inputs[i], inputs[i]->dtype)) != NULL;
    ok = ok &&
         launch(&(Launch){&kernel_rnn_cell, out->device, out->dtype, &job,
                          ACCESSES(fills(out, &job.out), reads(dense[0], &job.inputs[0]),
                                   reads(dense[1], &job.inputs[1]), reads(dense[2], &job.inputs[2]),
                                   reads(dense[3], &job.grad)),
                          .nanoseconds = rnn_cell_nanoseconds(&job)});
    for (int i = 0; i < COUNT_OF(dense); i++)
        Py_XDECREF(dense[i]);
    return result_if(ok, out);
}

static Variable *step_forward(FORWARD_ARGUMENTS) {
    return run_kernel((const Step *)op, in, NULL, CELL_FORWARD);
}

static Variable *gradient_by_ops(Backward *b, const Step *step) {
    static LazyImport differentiate = IN_PYTHON("differentiate");
    if (!check_c_stack() || !lazy_import(step->by_ops))
        return NULL;
    PyObject *grad = lazy_call(&differentiate, "(ONOi)", step->by_ops->value,
                               tuple_of_variables(b->saved, step->input_count), b->grad, b->input);
    if (grad && !is_variable(grad))
        Py_SETREF(grad, fail(PyExc_TypeError, "the gradient is not a Variable"));
    return (Variable *)grad;
}

static Variable *step_vjp(Backward *b) {
    const Step *step = (const Step *)b->node->op;
    const Variable *state = b->saved[step->input_count - 1];
    /* The dtype or the device of a saved value may have been replaced through `.data`. */
    if (b->create_graph || !suits_kernel(step, b->saved) ||
        state->dtype != b->node->outputs[0].dtype || state->device != b->node->outputs[0].device ||
        !shape_equal(shape_of(state), output_shape(&b->node->outputs[0])))
        return gradient_by_ops(b, step);
    return run_kernel(step, b->saved, b->grad, b->input);
}

static void *call_step(const Call *call) {
    const Step *step = call->detail;
    Variable *inputs[3] = {NULL};
    for (int i = 0; i < step->input_count; i++)
        inputs[i] = call->args[i].tensor;
    if (!suits_kernel(step, inputs) || any_has_tangent(inputs, step->input_count))
        return lazy_call(step->by_ops, "N", tuple_of_variables(inputs, step->input_count));
    return apply(&step->op, inputs, step->input_count, NULL);
}

static LazyImport cell_by_ops = IN_PYTHON("lstm_cell"), hidden_by_ops = IN_PYTHON("lstm_hidden"),
                  gru_by_ops = IN_PYTHON("gru_step");

#define STEP(name) name, step_vjp, step_forward, .saves = {USES_ALL, USES_ALL, USES_ALL}

static const Step lstm_cell = {{STEP("LstmCellBackward0")}, LSTM_CELL, 4, 2, &cell_by_ops};
static const Step lstm_hidden = {{STEP("LstmHiddenBackward0")}, LSTM_HIDDEN, 4, 2, &hidden_by_ops};
static const Step gru = {{STEP("GruStepBackward0")}, GRU_HIDDEN, 3, 3, &gru_by_ops};

const OpDefinition recurrent_ops[] = {
    {"_lstm_cell(gates: Tensor, cell: Tensor) -> Tensor", "The next cell state.", FUNCTION,
     call_step, &lstm_cell},
    {"_lstm_hidden(gates: Tensor, cell: Tensor) -> Tensor",
     "The hidden state that goes with a new cell state.", FUNCTION, call_step, &lstm_hidden},
    {"_gru_step(from_input: Tensor, from_hidden: Tensor, hidden: Tensor) -> Tensor",
     "The next hidden state.", FUNCTION, call_step, &gru},
    {0},
};
