/* Elementwise work on the CPU whose operands, or result, are stored in other dtypes than it
 * computes in. It converts them a tile at a time, and so needs no copy of any. */
#pragma once

#include "kernels/map_job.h"

/* It takes a MapJob with all of its `in_dtypes`, and an output that does not overlap itself. */
extern Kernel kernel_converting_map;
