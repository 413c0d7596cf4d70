/* The batching rules: for each kernel, how one job comes to do the work of many samples. */
#pragma once

#include "dispatch/launch.h"

#define MAX_WIDE_ACCESSES MAX_HELD_VARIABLES

/* The samples along one level, and how many elements lie between two for each access. */
typedef struct {
    int64_t size;
    int64_t steps[MAX_WIDE_ACCESSES];
} SampleAxis;

/* Widens the launch along as many of the last axes as its kernel's rule allows, and gives it to
 * `run` with the number of axes that are left. The launch itself stays as it is. */
bool run_widened(const Launch *call, const SampleAxis *axes, int axis_count,
                 bool (*run)(const Launch *call, const SampleAxis *axes, int axis_count));

/* Whether the outcome for a batch is 1 only if it is for every sample. Otherwise it is that of the
 * first sample for which it is not 0. */
bool outcome_needs_every_sample(const Kernel *kernel);
