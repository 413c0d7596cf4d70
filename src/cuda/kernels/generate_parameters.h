/* The parameters of the kernels that make values: steps.cu, random.cu and sample.cu. */
#pragma once

#include "cuda/kernels/fault.h"
#include "kernels/generate.h"

typedef struct {
    char *out;
    int64_t count;
    Series series;
    double spacing; /* of a series between two ends */
} StepsParameters;

/* An item of random.cu makes four values, which lie a warp's width apart so that stores coalesce.
 */
#define DRAWS_PER_ITEM 4
#define DRAW_STRIDE 32

static inline int64_t items_for_draws(int64_t count) {
    return ((count - 1) / (DRAWS_PER_ITEM * DRAW_STRIDE) + 1) * DRAW_STRIDE;
}

typedef struct {
    char *out;
    int64_t count;
    uint64_t key;
    /* Floats for a float32 result, and otherwise doubles. Each distribution's draws are standard
     * ones times `scale`, plus `location`; uniform ones stay below `high`. */
    Element location, scale, high;
    /* A trial succeeds if its 32 bits, or 53 for a float64 result, are below the threshold. */
    uint64_t threshold;
    uint64_t first, span; /* of integers */
} RandomParameters;

typedef struct {
    SampleJob job;
    uint64_t key;
    FaultSite fault;
} SampleParameters;

/* The most threads in a block of sample.cu that works on rows. */
#define ROW_THREADS 256
