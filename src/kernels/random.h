/* The distributions that are drawn from a stream of random bits. On the CPU each takes the words
 * that PyTorch's takes, in the same order, so a change of method is a change of results. */
#pragma once

#include "base/scalar.h"
#include "kernels/deferred_error.h"
#include "kernels/kernel.h"

typedef struct RandomState RandomState; /* kernels/twister.h */

/* With the members of Distribution that each one uses. */
typedef enum {
    DRAW_UNIFORM,     /* on [low, high) */
    DRAW_NORMAL,      /* location, scale, is_strided */
    DRAW_LOG_NORMAL,  /* location and scale of the logarithm */
    DRAW_CAUCHY,      /* location, scale */
    DRAW_EXPONENTIAL, /* rate */
    DRAW_GEOMETRIC,   /* probability */
    DRAW_BERNOULLI,   /* probability */
    DRAW_MASK,        /* scale with that probability, and otherwise 0; for floats */
    DRAW_INTEGERS,    /* from first to last, both included; takes_two_words */
    DRAW_PERMUTATION, /* of 0, 1, ..., count - 1 */
} DistributionKind;

/* These fill floats only. */
static inline bool is_continuous(DistributionKind kind) {
    return kind <= DRAW_EXPONENTIAL;
}

typedef struct {
    DistributionKind kind;
    bool is_strided;      /* the draws are for a Variable that is not contiguous */
    bool takes_two_words; /* for each integer, as any range beyond 32 bits must */
    double low, high, location, scale, rate, probability;
    int64_t first, last;
} Distribution;

/* Fills consecutive elements. The parameters are valid, and integers fit the dtype. */
void random_fill(RandomState *state, const Distribution *distribution, char *out, DType dtype,
                 int64_t count);

/* Draws whose parameters are the elements of arrays, and the checks of those. With the members of
 * SampleJob that each one uses. */
typedef enum {
    /* These replace each element of first with its draw. */
    SAMPLE_BERNOULLI, /* first is the probability */
    SAMPLE_POISSON,   /* first is the rate */
    SAMPLE_BINOMIAL,  /* first is the number of trials, and second the probability */
    SAMPLE_GAMMA,     /* first is the shape, and no draw is below bound */
    SAMPLE_LOG_GAMMA, /* the logarithm of such a draw, which does not underflow */

    SAMPLE_CHECK, /* an element of first that is not from 0 to bound is a fault */

    /* Here first has `count` rows of `categories` float64 weights, and is overwritten. */
    SAMPLE_SCALE_ROWS, /* brings each one's largest near 1. One that is all zero is a fault */
    SAMPLE_CATEGORIES, /* `chosen` gets `samples` indices for each row, drawn with replacement */
    SAMPLE_DISTINCT,   /* the same without replacement, on the CPU alone */
} SampleKind;

/* The arrays are dense and not empty, and the floats have one layout and one dtype. */
typedef struct {
    SampleKind kind;
    char *first;
    const char *second;
    int64_t *chosen;
    int64_t count, categories, samples;
    double bound;
    DType weight_dtype; /* the one that the weights came in, and that the CPU sums them in */
    bool by_columns;    /* the order in which SAMPLE_DISTINCT gives each weight a draw */
    void *workspace;
    RandomState *random;
    const DeferredError *error; /* static */
    double fault;               /* the first bad element, or the number of the first bad row */
} SampleJob;

int64_t sample_workspace_bytes(const SampleJob *job);

/* The outcome is whether there is a fault. A CUDA device raises `error` at a later wait instead,
 * so its draws must end whatever their parameters. */
extern Kernel kernel_sample;
