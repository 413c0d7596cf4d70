/* The places where bytes can live. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define MAX_CUDA_DEVICES 16

typedef uint8_t Device;

enum {
    DEVICE_CPU,
    DEVICE_META, /* shapes and dtypes, but no bytes */
    DEVICE_CUDA, /* cuda:0, with the others after it. The host cannot touch their bytes. */
    DEVICE_COUNT = DEVICE_CUDA + MAX_CUDA_DEVICES,
};

static inline bool device_is_cuda(Device device) {
    return device >= DEVICE_CUDA;
}

static inline Device cuda_device(int ordinal) {
    return (Device)(DEVICE_CUDA + ordinal);
}

static inline int cuda_ordinal(Device device) {
    return device - DEVICE_CUDA;
}

const char *device_name(Device device);
