/* Discrete Fourier transforms along one dimension, by NumPy. A call of numpy.fft costs several
 * times as much as a short transform, so where it can this calls the loops of NumPy's ufuncs
 * itself. */
#pragma once

#include "variable/errors.h"

#include "kernels/kernel.h"

/* NumPy's transforms. A real signal has only the n / 2 + 1 first of its frequencies. */
typedef enum { FFT, IFFT, RFFT_EVEN, RFFT_ODD, IRFFT, TRANSFORM_COUNT } Transform;

/* The inner loop of a generalized ufunc "(i),()->(o)", whose operands are the input, a scale and
 * the output. It pads or crops the input to suit the output's length. */
typedef struct {
    void (*run)(char **operands, const intptr_t *sizes, const intptr_t *steps, void *context);
    void *context;
} FourierLoop;

/* For contiguous operands of shape [outer, length, inner] that are not empty. The kernel's dtype is
 * that of the real parts, and its outcome is 1 if NumPy found no memory. */
typedef struct {
    char *out;
    const char *in;
    int64_t outer, inner, in_length, out_length;
    int64_t n; /* the points of the signal */
    double scale;
    Transform transform;
    FourierLoop loop;
} FourierJob;

/* Gives the job its loop, and imports NumPy at first. The result is kernel_fourier, or for a NumPy
 * that has no such loops (as before 2.0) one that calls numpy.fft. NULL on failure. */
const Kernel *choose_fourier_kernel(FourierJob *job, DType dtype);

extern Kernel kernel_fourier;
