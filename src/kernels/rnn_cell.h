/* The elementwise part of one step of an LSTM or a GRU, and its gradients. */
#pragma once

#include "kernels/kernel.h"

/* In place of an input's index: compute the step's result, and no gradient. */
#define CELL_FORWARD (-1)

typedef enum { LSTM_CELL, LSTM_HIDDEN, GRU_HIDDEN } RnnCellKind;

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
    RnnCellKind kind;
    int wanted;
    int64_t rows, width;
} RnnCellJob;

extern Kernel kernel_rnn_cell;

static inline double rnn_cell_nanoseconds(const RnnCellJob *job) {
    return 3.0 * job->rows * job->width;
}
