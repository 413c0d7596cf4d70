#include "cuda/launch.h"

#include "variable/memory.h"
#include "variable/pauses.h"

#define BUCKET_BITS 11

/* Loaded kernels stay for the life of the process. */
typedef struct LoadedKernel {
    KernelName name;
    Device device;
    CUfunction function;
    struct LoadedKernel *next;
} LoadedKernel;

static LoadedKernel *buckets[1 << BUCKET_BITS];

static LoadedKernel **bucket_of(const KernelName *name) {
    uint64_t key = ((uintptr_t)name->file ^ (uintptr_t)name->formula) +
                   ((uint64_t)name->variant << 40 | (uint64_t)name->t << 32 | name->u << 24);
    return &buckets[key * 0x9e3779b97f4a7c15 >> (64 - BUCKET_BITS)];
}

static bool is_same_name(const KernelName *a, const KernelName *b) {
    return a->file == b->file && a->formula == b->formula && a->t == b->t && a->u == b->u &&
           a->variant == b->variant;
}

PyObject *cuda_call_python(LazyImport *function, PyObject *arguments) {
    if (!arguments)
        return NULL;
    int was_collecting = PyGC_Disable();
    pause_begin();
    PyObject *result = lazy_call(function, "O", arguments);
    pause_end();
    if (was_collecting)
        PyGC_Enable();
    Py_DECREF(arguments);
    return result;
}

static OUT_OF_LINE CUfunction load(Device device, const KernelName *name) {
    static LazyImport loader = {.module = "varlib.cuda._kernels", .name = "load"};
    if (cuda_is_forked)
        return fail_cuda_forked(), NULL;
    if (PyErr_Occurred()) /* from an earlier step of the same formula */
        return NULL;
    PyObject *address = cuda_call_python(
        &loader, Py_BuildValue("(iszssi)", cuda_ordinal(device), name->file, name->formula,
                               dtype_name(name->t), dtype_name(name->u), name->variant));
    CUfunction function = address ? PyLong_AsVoidPtr(address) : NULL;
    Py_XDECREF(address);
    if (!function)
        return PyErr_Occurred() ? NULL : fail(PyExc_RuntimeError, "%s did not load", name->file);
    LoadedKernel *loaded = PyMem_RawMalloc(sizeof *loaded), **bucket = bucket_of(name);
    if (!loaded)
        return PyErr_NoMemory();
    *loaded = (LoadedKernel){*name, device, function, *bucket};
    *bucket = loaded;
    return function;
}

static CUfunction find(Device device, const KernelName *name) {
    for (const LoadedKernel *each = *bucket_of(name); each; each = each->next)
        if (each->device == device && is_same_name(&each->name, name))
            return each->function;
    return load(device, name);
}

bool cuda_load(Device device, const KernelName *name) {
    return find(device, name) != NULL;
}

bool cuda_launch(Device device, const KernelName *name, Grid grid, const void *parameters) {
    CUfunction function = find(device, name);
    if (!function || !cuda_enter(device))
        return false;
    void *arguments[] = {(void *)parameters};
    bool queued = CUDA_CALL(cuLaunchKernel, function, grid.blocks.x, grid.blocks.y, grid.blocks.z,
                            grid.threads.x, grid.threads.y, grid.threads.z, 0,
                            current_stream(device)->handle, arguments, NULL);
    cuda_leave();
    return queued;
}

bool cuda_can_compile(void) {
    static LazyImport probe = {.module = "varlib.cuda._compiler", .name = "is_installed"};
    static enum { UNKNOWN, YES, NO } answer;
    if (answer == UNKNOWN && !PyErr_Occurred()) {
        PyObject *result = cuda_call_python(&probe, PyTuple_New(0));
        if (result)
            answer = result == Py_True ? YES : NO;
        else
            PyErr_WriteUnraisable(NULL);
        Py_XDECREF(result);
    }
    return answer == YES;
}

bool cuda_scratch(Device device, int64_t count, size_t item_size, Allocation *scratch) {
    size_t nbytes;
    if (count < 0 || __builtin_mul_overflow((size_t)count, item_size, &nbytes))
        return PyErr_NoMemory();
    pause_begin();
    const bool allocated = memory_allocate(device_allocators[device], nbytes, scratch);
    pause_end();
    return allocated;
}

bool cuda_spare_scratch(Device device, size_t nbytes, Allocation *scratch) {
    pause_begin();
    const bool allocated = allocator_allocate(device_allocators[device], nbytes, scratch);
    pause_end();
    return allocated;
}

void cuda_release_scratch(Allocation *scratch) {
    pause_begin(); /* a pluggable allocator may be written in Python */
    allocation_release(scratch);
    pause_end();
}

/* Pairs of a path and a text, and then NULL. setup.py generates the definition. */
extern const char *const embedded_kernel_sources[];

PyObject *cuda_kernel_sources(void) {
    PyObject *sources = PyDict_New();
    for (const char *const *pair = embedded_kernel_sources; sources && *pair; pair += 2) {
        PyObject *text = PyBytes_FromString(pair[1]);
        if (!text || PyDict_SetItemString(sources, pair[0], text) < 0)
            Py_CLEAR(sources);
        Py_XDECREF(text);
    }
    return sources;
}
