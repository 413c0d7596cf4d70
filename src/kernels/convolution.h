/* Convolution and its two gradients, in float32, float64 and int64. */
#pragma once

#include "kernels/cpu/linalg/dense/loops.h"
#include "kernels/kernel.h"
#include "kernels/sliding.h"

/* The three contiguous arrays that a convolution relates:
 *
 *     IMAGE     [batch, groups * channels, size...]
 *     FILTERS   [groups * filters, channels, kernel...]
 *     RESPONSE  [batch, groups * filters, steps...]
 *
 * Any one is computed from the other two, as the gradient of sum(response * conv(image, filters)).
 * So the image is the transposed convolution of the response. */
typedef enum { IMAGE, FILTERS, RESPONSE } ConvolutionRole;

typedef struct {
    int64_t batch, groups, channels, filters;
    Axis axes[AXES];
} ConvolutionSizes;

/* How the CPU would go about a job. */
typedef struct {
    double nanoseconds, workspace_bytes;
    int threads;
    const DenseLoops *direct_loops; /* NULL unless it copies no windows */
} ConvolutionNeeds;

typedef struct {
    ConvolutionSizes sizes; /* none of the arrays is empty */
    ConvolutionRole wanted;
    char *out;
    const char *given[3]; /* by role; NULL for the wanted one */
    const char *bias;     /* NULL, or one for each channel of a wanted image or response */
    /* For the CPU alone. */
    ConvolutionNeeds needs;
    char *workspace;
} ConvolutionJob;

ConvolutionNeeds convolution_needs(DType dtype, const ConvolutionSizes *sizes,
                                   ConvolutionRole wanted);

extern Kernel kernel_convolve;
