/* Elementwise work: a formula or a copy, over operands of any strides. */
#pragma once

#include "base/scalar.h"
#include "kernels/kernel.h"
#include "kernels/map.h"

/* Up to these, a job is one call of its loop, or one for each row. Beyond them the iterator's
 * tiles and threads pay for their set-up. */
#define SHORT_PATH_ELEMENTS 8192
#define MAX_SHORT_ROWS 16

typedef struct {
    const MapKernel *kernel;
    char *out;
    const char *in[MAX_INPUTS];
    DType out_dtype;
    /* An input that is a single element on the CPU may have any dtype, and goes with any device. */
    DType in_dtypes[MAX_INPUTS];
    uint8_t host_inputs; /* a bit for each of those, except that the CPU needs none for its dtype */
    int axis_count;      /* at least 1 */
    WalkAxis axes[MAX_DIMS];
} MapJob;

extern Kernel kernel_map;

/* A single element as `dtype`, which is in `spare` if it had another. It is rounded once, as in a
 * cast, so a large integer must not pass through a double on its way to float32. */
ALWAYS_INLINE const char *element_as(DType dtype, const char *data, DType own, Element *spare) {
    if (LIKELY(own == dtype))
        return data;
    if (own == DTYPE_FLOAT64 && dtype == DTYPE_FLOAT32) /* other dtypes take a call */
        spare->single = (float)*(const double *)data;
    else if (own == DTYPE_INT64 && dtype == DTYPE_FLOAT32)
        spare->single = (float)*(const int64_t *)data;
    else if (own == DTYPE_INT64 && dtype == DTYPE_FLOAT64)
        spare->real = (double)*(const int64_t *)data;
    else
        element_convert(spare, dtype, data, own);
    return spare->bytes;
}

/* Copies elements of one dtype, or converts them to another. */
const MapKernel *cast_kernel(DType from, DType to);

/* The job that broadcasts and converts `in` into `out`. False if there is no element. */
bool plan_copy(MapJob *job, const Output *out, const Input *in);

/* Such a copy with a CUDA device at one end at least. It runs on that device, or on `to` if both
 * are. */
typedef struct {
    Output out;
    Input in;
    Device to, from;
} TransferJob;

extern Kernel kernel_transfer;

/* Either of the two, for memory that is no op's operand. Only a CUDA device can fail. */
bool copy_elements(Device to, const Output *out, Device from, const Input *in);
