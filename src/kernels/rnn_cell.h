/* The elementwise part of one step of an LSTM or a GRU, and its gradients. */
#pragma once

#include "base/dtype.h"

/* In place of an input's index: compute the step's result, and no gradient. */
#define GATES_FORWARD (-1)

typedef enum { GATES_OF_LSTM_CELL, GATES_OF_LSTM_HIDDEN, GATES_OF_GRU } GatesKind;

/* Every array is contiguous, with `rows` rows of a multiple of `width` floats.
 *
 *                   inputs                                        result, and its `grad`
 *     LSTM_CELL     gates [4 width], previous cell [width]        cell
 *     LSTM_HIDDEN   gates [4 width], cell                         hidden
 *     GRU           from input, from hidden [3 width], hidden     hidden
 */
typedef struct {
    const char *inputs[3], *grad;
    char *out; /* the result, or else the gradient of inputs[wanted] */
    GatesKind kind;
    int wanted;
    int64_t rows, width;
} GatesJob;

/* On the CPU. */
void run_gates(DType dtype, const GatesJob *job);

static inline double gates_nanoseconds(const GatesJob *job) {
    return 3.0 * job->rows * job->width;
}
