/* The work of nll_loss, for a device. ops/nn/loss_classes.c has the CPU's loops.
 *
 * Scores are [outer, classes, inner], and samples are [outer, inner]. A sample counts unless its
 * label is ignored, and then has the weight of its class. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef enum {
    NLL_PICK,  /* from the scores, minus each sample's weighted score */
    NLL_PLACE, /* the transpose of that, into scores that are zeros */
    NLL_WEIGH, /* the total weight; there is no input */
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
} NllLossJob;
