/* Connectionist temporal classification (Graves and others, 2006), in float32 and float64. */
#pragma once

#include "kernels/axes.h"
#include "kernels/kernel.h"

typedef struct {
    int64_t blank;
    int64_t longest; /* of the targets */
    bool zeroes_infinity;
    bool gives_gradient; /* of each loss by its logits, in the shape of `in`, and not the losses */
} CtcOptions;

/* The arrays are contiguous, except `in`. */
typedef struct {
    CtcOptions options;
    int64_t steps, batch, classes; /* the shape of `in`, which is not empty */
    /* For each sequence: its steps, then its number of labels, then where those begin. */
    const int64_t *lengths;
    const int64_t *labels;
    int64_t label_count;
    Input in;
    char *out, *workspace;
    int threads;
} CtcJob;

/* Chooses `threads`, and gives the size of the workspace, or -1 if that overflows. */
int64_t ctc_prepare(CtcJob *job, DType dtype);

static inline double ctc_nanoseconds(const CtcJob *job) {
    return 4.0 * job->steps * job->batch * (job->options.longest + 8);
}

/* The outcome is whether a label or a length is out of range. */
extern Kernel kernel_ctc;
