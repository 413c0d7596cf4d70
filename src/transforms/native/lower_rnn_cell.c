/* The steps of kernels/rnn_cell_template.h. Here vectors run across rows, and since repeats merge,
 * the gradients find the gates of the forward step. */
#include "kernels/rnn_cell.h"
#include "transforms/native/arrays.h"

#define MAX_GATES 4
#define MAX_UNITS 128 /* rows times width */
#define CALL_BUDGET 96
#define ROW_BUDGET 96

typedef Lane Units[MAX_UNITS];

typedef struct {
    int count, wanted;
    Units in[3][MAX_GATES], grad;
    Units out[MAX_GATES];
} Work;

#define SIGMOID(l, cell, x) COMPUTE(l, x, (cell)->count, "vector_sigmoid(a)", x)
#define TANH(l, cell, x) COMPUTE(l, x, (cell)->count, "vector_tanh(a)", x)
#define THROUGH_SIGMOID "a * b * (c * (1 - c))"
#define THROUGH_TANH "a * b * (1 - c * c)"

static void lower_lstm_cell(Lowering *l, Work *cell) {
    const int n = cell->count;
    Lane *admit = cell->in[0][0], *keep = cell->in[0][1], *candidate = cell->in[0][2];
    const Lane *before = cell->in[1][0], *grad = cell->grad;
    SIGMOID(l, cell, keep);
    if (cell->wanted == 1) {
        COMPUTE(l, cell->out[0], n, "a * b", grad, keep);
        return;
    }
    SIGMOID(l, cell, admit);
    TANH(l, cell, candidate);
    if (cell->wanted == CELL_FORWARD) {
        COMPUTE(l, admit, n, "a * b", admit, candidate);
        COMPUTE(l, cell->out[0], n, "a * b + c", keep, before, admit);
        return;
    }
    COMPUTE(l, cell->out[0], n, THROUGH_SIGMOID, grad, candidate, admit);
    COMPUTE(l, cell->out[1], n, THROUGH_SIGMOID, grad, before, keep);
    COMPUTE(l, cell->out[2], n, THROUGH_TANH, grad, admit, candidate);
    repeat_lane(cell->out[3], n, number_lane(l, 0));
}

static void lower_lstm_hidden(Lowering *l, Work *cell) {
    const int n = cell->count;
    Lane *emit = cell->in[0][3], *squashed = cell->in[1][0];
    SIGMOID(l, cell, emit);
    TANH(l, cell, squashed);
    if (cell->wanted == CELL_FORWARD) {
        COMPUTE(l, cell->out[0], n, "a * b", emit, squashed);
    } else if (cell->wanted == 1) {
        COMPUTE(l, cell->out[0], n, THROUGH_TANH, cell->grad, emit, squashed);
    } else {
        for (int gate = 0; gate < 3; gate++)
            repeat_lane(cell->out[gate], n, number_lane(l, 0));
        COMPUTE(l, cell->out[3], n, THROUGH_SIGMOID, cell->grad, squashed, emit);
    }
}

static void lower_gru(Lowering *l, Work *cell) {
    const int n = cell->count;
    Units *x = cell->in[0], *h = cell->in[1], *out = cell->out;
    Lane *reset = x[0], *keep = x[1], *candidate = x[2], *change = cell->in[2][0];
    COMPUTE(l, keep, n, "vector_sigmoid(a + b)", x[1], h[1]);
    if (cell->wanted == 2) {
        COMPUTE(l, out[0], n, "a * b", cell->grad, keep);
        return;
    }
    COMPUTE(l, reset, n, "vector_sigmoid(a + b)", x[0], h[0]);
    COMPUTE(l, candidate, n, "vector_tanh(a + b * c)", x[2], reset, h[2]);
    COMPUTE(l, change, n, "a - b", change, candidate);
    if (cell->wanted == CELL_FORWARD) {
        COMPUTE(l, out[0], n, "a + b * c", candidate, keep, change);
        return;
    }
    COMPUTE(l, out[2], n, "a * (1 - b) * (1 - c * c)", cell->grad, keep, candidate);
    COMPUTE(l, out[0], n, THROUGH_SIGMOID, out[2], h[2], reset);
    COMPUTE(l, out[1], n, THROUGH_SIGMOID, cell->grad, change, keep);
    if (cell->wanted == 1)
        COMPUTE(l, out[2], n, "a * b", out[2], reset);
}

static const struct {
    void (*lower)(Lowering *l, Work *cell);
    int gates[3]; /* of each input */
} kinds[] = {
    [LSTM_CELL] = {lower_lstm_cell, {4, 1}},
    [LSTM_HIDDEN] = {lower_lstm_hidden, {4, 1}},
    [GRU_HIDDEN] = {lower_gru, {3, 3, 1}},
};

/* Each row has its gates one after another. */
static bool read_gates(Lowering *l, const char *const *field, int gates, Units *lanes) {
    const RnnCellJob *job = l->step->job;
    Place at;
    if (gates && !find_operand(l, field, l->step->dtype, &at))
        return false;
    for (int i = 0; i < job->rows * gates; i++, at.index += job->width)
        read_run(l, at, 1, job->width, lanes[i % gates] + i / gates * job->width);
    return true;
}

bool lower_rnn_cell(Lowering *l) {
    const RnnCellJob *job = l->step->job;
    const int *gates = kinds[job->kind].gates;
    const bool is_forward = job->wanted == CELL_FORWARD;
    Place out;
    if (job->rows < 1 || job->width < 1 || job->rows > MAX_UNITS / job->width ||
        !find_operand(l, &job->out, l->step->dtype, &out))
        return false;
    Work cell = {job->rows * job->width, job->wanted};
    for (int k = 0; k < 3; k++)
        if (!read_gates(l, &job->inputs[k], gates[k], cell.in[k]))
            return false;
    if (!read_gates(l, &job->grad, !is_forward, &cell.grad))
        return false;
    kinds[job->kind].lower(l, &cell);
    if (!is_affordable(l, CALL_BUDGET + ROW_BUDGET * job->rows))
        return false;
    const int out_gates = is_forward ? 1 : gates[job->wanted];
    for (int i = 0; i < job->rows * out_gates; i++, out.index += job->width)
        write_run(l, out, 1, job->width, cell.out[i % out_gates] + i / out_gates * job->width);
    return true;
}
