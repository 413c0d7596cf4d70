/* Elementwise work on the CPU whose operands, or result, are stored in other dtypes than it
 * computes in. It converts them a tile at a time, and so needs no copy of any. */
#pragma once

#include "kernels/map_job.h"

typedef struct {
    const MapJob *map; /* with all of its `in_dtypes`, and an output that does not overlap itself */
    int width;         /* the most threads to use */
    void *workspace;
} ConvertingJob;

int64_t converting_workspace_bytes(int width);

/* For eager mode alone, since its job points to another. */
extern Kernel kernel_converting_map;
