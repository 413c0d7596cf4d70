/* The work of nll_loss.
 *
 * Scores are [outer, classes, inner], and samples are [outer, inner]. A sample counts unless its
 * label is ignored, and then has the weight of its class. One that is ignored or has no weight
 * gives exactly 0, whatever its scores or gradient. */
#pragma once

#include "kernels/kernel.h"

typedef enum {
    NLL_PICK,  /* from the scores, minus each sample's weighted score */
    NLL_PLACE, /* the transpose of that, into scores that are zeros */
    /* These two are for label smoothing, and read no input. */
    NLL_WEIGH, /* on CUDA, the total weight */
    NLL_SHARE, /* on the CPU, -1 / (classes * the total weight) */
} NllLossTask;

/* Every array is contiguous. */
typedef struct {
    const int64_t *labels;
    const char *weights; /* [classes], or NULL for ones */
    const char *in;
    char *out;
    int64_t samples, classes, inner, ignore_index;
    NllLossTask task;
    bool adds_up;  /* one value stands for all the samples */
    bool averages; /* and is divided by the total weight */
    int64_t bad_label;
} NllLossJob;

/* The outcome is 1 if a label is out of range, and then it is in `bad_label` and nothing is
 * written. On CUDA such a label makes a later wait raise. */
extern Kernel kernel_nll_loss;
