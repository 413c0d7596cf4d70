/* Kernels that list positions, as int64. They run on the CPU alone. */
#pragma once

#include "kernels/kernel.h"

/* The rows, and after them the columns, of the `count` elements of a triangle. */
typedef struct {
    int64_t *out;
    int64_t count, columns;
    int64_t diagonal; /* from minus the number of rows up to `columns` */
    bool upper;
} TrianglePlacesJob;

/* The first `count` ways to choose `length` of the positions below `size`, in increasing order. */
typedef struct {
    int64_t *out;
    int64_t count, length, size;
    bool repeats;
} ChoicesJob;

extern Kernel kernel_triangle_places, kernel_choices;
