#include "cuda/driver.h"

#include <pthread.h>

#include "cuda/allocators.h"

_Static_assert(sizeof(void *) == 8, "device addresses are kept in pointers");

CudaDriver driver;
CUcontext cuda_contexts[DEVICE_COUNT];
bool cuda_is_forked;

static void note_fork(void) {
    cuda_is_forked = true;
}

static void *find_function(PyObject *look_up, const char *name, int version) {
    PyObject *number = PyObject_CallFunction(look_up, "si", name, version);
    void *address = number ? PyLong_AsVoidPtr(number) : NULL;
    Py_XDECREF(number);
    if (!address && !PyErr_Occurred())
        fail(PyExc_RuntimeError, "the CUDA driver is too old: it has no %s", name);
    return address;
}

bool cuda_load_driver(PyObject *look_up) {
    if (driver.cuGetErrorName)
        return true;
    CudaDriver found;
    bool ok = true;
#define FIND(name, version, ...) ok = ok && (found.name = find_function(look_up, #name, version));
    CUDA_FUNCTIONS(FIND)
#undef FIND
    if (!ok)
        return false;
    if (pthread_atfork(NULL, NULL, note_fork) != 0)
        return PyErr_NoMemory();
    driver = found;
    return true;
}

const char *cuda_error_note(CUresult result) {
    /* Those after which the driver's reference says that all further work fails: a contained
     * hardware error, a bad address, a timeout, a failed assertion, a kernel's other exceptions,
     * leaked tensor memory, termination by the MPS server, and an external device's error. */
    static const CUresult sticky[] = {226, 700, 702, 710, 714, 715, 716,
                                      717, 718, 719, 721, 810, 911};
    for (int i = 0; i < COUNT_OF(sticky); i++)
        if (result == sticky[i])
            return "; earlier work may be the cause, and the device is unusable until the process "
                   "restarts";
    return "";
}

bool fail_cuda_call(const char *name, CUresult result) {
    const char *code = NULL, *meaning = NULL;
    driver.cuGetErrorName(result, &code);
    driver.cuGetErrorString(result, &meaning);
    PyObject *type = result == CUDA_ERROR_OUT_OF_MEMORY ? OutOfMemoryError : PyExc_RuntimeError;
    return fail(type, "CUDA error in %s: %s (%s, %d)%s", name, meaning ? meaning : "unknown error",
                code ? code : "no name", result, cuda_error_note(result));
}

bool fail_cuda_forked(void) {
    return fail(PyExc_RuntimeError,
                "CUDA cannot be used in a process that was forked after its parent initialized it; "
                "start workers with multiprocessing's 'spawn' method");
}

bool cuda_enter(Device device) {
    return cuda_is_forked ? fail_cuda_forked() : CUDA_CALL(cuCtxPushCurrent, cuda_contexts[device]);
}

bool cuda_enter_quietly(Device device) {
    return !cuda_is_forked && driver.cuCtxPushCurrent(cuda_contexts[device]) == CUDA_SUCCESS;
}

void cuda_leave(void) {
    CUcontext ours;
    driver.cuCtxPopCurrent(&ours);
}

void cuda_make_room(void) {
    CUcontext current = NULL;
    driver.cuCtxGetCurrent(&current);
    for (Device device = 0; device < DEVICE_COUNT; device++)
        if (device == DEVICE_CPU || cuda_contexts[device] == current)
            cuda_flush_built_in(device);
}
