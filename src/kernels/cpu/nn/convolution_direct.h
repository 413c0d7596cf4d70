/* The way of convolving that copies no windows, for floats and strides of 1. */
#pragma once

#include "kernels/convolution.h"

/* False if laying windows out as a matrix is the quicker or the only way. */
bool direct_convolution_needs(DType dtype, const ConvolutionSizes *sizes, ConvolutionRole wanted,
                              ConvolutionNeeds *needs);

void convolve_directly(DType dtype, const ConvolutionJob *job);
