/* The CUDA driver, through function pointers that cuda-python looks up. Building varlib needs no
 * CUDA header or library, and these calls run no Python code. */
#pragma once

#include "variable/errors.h"

#include "base/compiler.h"
#include "base/device.h"

typedef int CUresult;
typedef void *CUcontext, *CUstream, *CUevent, *CUfunction;

enum { CUDA_SUCCESS = 0, CUDA_ERROR_OUT_OF_MEMORY = 2, CUDA_ERROR_NOT_READY = 600 };
enum { CU_EVENT_DISABLE_TIMING = 2 };
enum { CU_MEMORYTYPE_HOST = 1, CU_MEMORYTYPE_DEVICE = 2 };
#define CU_STREAM_LEGACY ((CUstream)1)

/* A CUDA_MEMCPY2D is two of these and the extent. */
typedef struct {
    size_t x, y;
    int memory_type;
    const void *host, *device, *array;
    size_t pitch;
} CudaPlane;

typedef struct {
    CudaPlane from, to;
    size_t width, height;
} CudaCopy2D;

/* Name, the version that introduced this signature, and parameters. Device addresses are 64-bit
 * integers to the driver, which every supported ABI passes as it does pointers. */
#define CUDA_FUNCTIONS(X)                                                                    \
    X(cuGetErrorName, 6000, CUresult, const char **)                                         \
    X(cuGetErrorString, 6000, CUresult, const char **)                                       \
    X(cuCtxPushCurrent, 4000, CUcontext)                                                     \
    X(cuCtxPopCurrent, 4000, CUcontext *)                                                    \
    X(cuCtxGetCurrent, 4000, CUcontext *)                                                    \
    X(cuMemGetInfo, 3020, size_t *, size_t *)                                                \
    X(cuMemFree, 3020, void *)                                                               \
    X(cuMemHostAlloc, 2020, void **, size_t, unsigned)                                       \
    X(cuMemFreeHost, 2000, void *)                                                           \
    X(cuMemFreeAsync, 11020, void *, CUstream)                                               \
    X(cuMemcpyHtoDAsync, 3020, void *, const void *, size_t, CUstream)                       \
    X(cuMemcpyDtoHAsync, 3020, void *, const void *, size_t, CUstream)                       \
    X(cuMemcpyDtoDAsync, 3020, void *, const void *, size_t, CUstream)                       \
    X(cuMemcpyPeerAsync, 4000, void *, CUcontext, const void *, CUcontext, size_t, CUstream) \
    X(cuMemcpy2DAsync, 3020, const CudaCopy2D *, CUstream)                                   \
    X(cuMemsetD8Async, 3020, void *, uint8_t, size_t, CUstream)                              \
    X(cuMemsetD16Async, 3020, void *, uint16_t, size_t, CUstream)                            \
    X(cuMemsetD32Async, 3020, void *, uint32_t, size_t, CUstream)                            \
    X(cuLaunchKernel, 4000, CUfunction, unsigned, unsigned, unsigned, unsigned, unsigned,    \
      unsigned, unsigned, CUstream, void **, void **)                                        \
    X(cuStreamSynchronize, 2000, CUstream)                                                   \
    X(cuStreamWaitEvent, 3020, CUstream, CUevent, unsigned)                                  \
    X(cuEventCreate, 2000, CUevent *, unsigned)                                              \
    X(cuEventDestroy, 4000, CUevent)                                                         \
    X(cuEventRecord, 2000, CUevent, CUstream)                                                \
    X(cuEventQuery, 2000, CUevent)                                                           \
    X(cuEventSynchronize, 2000, CUevent)

#define DECLARE_FUNCTION(name, version, ...) CUresult (*name)(__VA_ARGS__);
typedef struct {
    CUDA_FUNCTIONS(DECLARE_FUNCTION)
} CudaDriver;
#undef DECLARE_FUNCTION

extern CudaDriver driver;

/* Each device's primary context, retained for the life of the process; NULL until it is opened. */
extern CUcontext cuda_contexts[DEVICE_COUNT];

/* The driver is dead in a child that was forked after it was loaded. */
extern bool cuda_is_forked;

/* Fills in `driver`, once. `look_up(name, version)` gives an address. */
bool cuda_load_driver(PyObject *look_up);

/* What to add to an error's message: that the device is lost, or else nothing. */
const char *cuda_error_note(CUresult result);

/* Each raises RuntimeError and returns false. */
bool fail_cuda_call(const char *name, CUresult result);
bool fail_cuda_forked(void);

static inline bool cuda_check(const char *name, CUresult result) {
    return LIKELY(result == CUDA_SUCCESS) || fail_cuda_call(name, result);
}

/* Gives back the idle memory of the current context's device, and idle pinned memory. */
void cuda_make_room(void);

/* Launches, events and libraries take memory for themselves, and varlib's caches may hold all that
 * there is. So a call whose status says `no_room` is made once more, after emptying those. */
#define CUDA_WITH_ROOM(call, no_room)                                          \
    ({                                                                         \
        const int status_ = (call);                                            \
        UNLIKELY(status_ == (no_room)) ? (cuda_make_room(), (call)) : status_; \
    })

#define CUDA_CHECKED(label, call) cuda_check(label, CUDA_WITH_ROOM(call, CUDA_ERROR_OUT_OF_MEMORY))

/* Calls the driver, and raises if it fails. Where nothing may be raised, as when memory is being
 * released, call `driver.name` directly. */
#define CUDA_CALL(name, ...) CUDA_CHECKED(#name, driver.name(__VA_ARGS__))

/* Contexts are current per thread, and other libraries have their own ideas about which should be.
 * So all calls stand between a successful enter and a leave, which puts the previous one back. */
MUST_CHECK bool cuda_enter(Device device);
MUST_CHECK bool cuda_enter_quietly(Device device); /* raises nothing */
void cuda_leave(void);
