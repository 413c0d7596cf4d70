/* The binary layout that DLPack 1.0 specifies (https://dmlc.github.io/dlpack/). */
#pragma once

#include <stdint.h>

#define DLPACK_MAJOR 1
#define DLPACK_MINOR 0

enum { DL_CPU = 1, DL_CUDA = 2, DL_CUDA_HOST = 3, DL_CUDA_MANAGED = 13 };
enum { DL_READ_ONLY = 1 << 0, DL_IS_COPIED = 1 << 1 };

typedef struct {
    int32_t type, index;
} DLDevice;

typedef struct {
    uint8_t code, bits;
    uint16_t lanes;
} DLDataType;

typedef struct {
    void *data;
    DLDevice device;
    int32_t ndim;
    DLDataType dtype;
    int64_t *shape;
    int64_t *strides; /* in elements; NULL for row-major order */
    uint64_t byte_offset;
} DLTensor;

/* What a capsule named "dltensor" points to. */
typedef struct DLLegacy {
    DLTensor tensor;
    void *context;
    void (*deleter)(struct DLLegacy *self);
} DLLegacy;

/* What a capsule named "dltensor_versioned" points to. Under another major version, only the
 * fields up to the deleter may be read. */
typedef struct DLVersioned {
    uint32_t major, minor;
    void *context;
    void (*deleter)(struct DLVersioned *self);
    uint64_t flags;
    DLTensor tensor;
} DLVersioned;
