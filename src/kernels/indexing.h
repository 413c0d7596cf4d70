/* Kernels that find elements by their positions, or fill and join blocks of them. Counts are above
 * 0, and arrays are dense unless they have steps. */
#pragma once

#include "base/scalar.h"
#include "kernels/indexing_jobs.h"
#include "kernels/indirect.h"

/* The outcome is whether an index is out of range. */
extern Kernel kernel_positions;
extern Kernel kernel_coordinates, kernel_triangle;

/* On the CPU, the outcome of the first pass is the total. A device leaves that to the sum of its
 * tallies, which is the outcome of kernel_add_tallies. */
extern Kernel kernel_nonzero, kernel_add_tallies;

typedef struct {
    char *out;
    int64_t count, step;
    Element value; /* any bytes past the dtype's are 0 */
} FillJob;

extern Kernel kernel_fill;

/* For the CPU alone: copies a matrix to rows that lie `out_step` elements apart. */
typedef struct {
    char *out;
    const char *in;
    int64_t rows, columns, out_step;
} RowsJob;

extern Kernel kernel_copy_rows;

/* For CUDA alone, and only where it can compile. */
extern Kernel kernel_join;
