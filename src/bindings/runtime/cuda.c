/* The methods of Variable that concern CUDA, and the functions behind varlib.cuda. */
#include "bindings/slots.h"

#include "cuda/allocators.h"
#include "cuda/device.h"
#include "cuda/faults.h"
#include "cuda/history.h"
#include "cuda/launch.h"
#include "dispatch/copy.h"
#include "interop/borrowed.h"
#include "interop/python_module.h"
#include "ops/create/transfer.h"
#include "ops/ops.h"
#include "variable/device_object.h"

static bool check_cuda(Device device) {
    return device_is_cuda(device) ||
           fail(PyExc_RuntimeError, "expected a CUDA device, not %s", device_name(device));
}

/* Methods. */

static void *call_cuda(const Call *call) {
    Variable *x = call->args[0].tensor;
    Device device =
        call->args[1].is_none ? cuda_device(current_cuda_ordinal) : call->args[1].device;
    if (!check_cuda(device) || !device_open(device))
        return NULL;
    return (call->args[2].flag ? op_to_without_waiting : op_to)(x, x->dtype, device);
}

static void *call_pin_memory(const Call *call) {
    return op_pin_memory(call->args[0].tensor);
}

static void *call_is_pinned(const Call *call) {
    return PyBool_FromLong(variable_is_pinned(call->args[0].tensor));
}

static Stream *stream_from_object(PyObject *object) {
    static LazyImport identify = {.module = "varlib.cuda.streams", .name = "identify"};
    PyObject *pair = lazy_call(&identify, "(O)", object), *name;
    unsigned long long number;
    Device device;
    bool is_valid = pair && PyArg_ParseTuple(pair, "OK", &name, &number) &&
                    device_from_object(name, &device) && check_cuda(device);
    Py_XDECREF(pair);
    return is_valid ? stream_from_number(device, number) : NULL;
}

static void *call_record_stream(const Call *call) {
    const Variable *x = call->args[0].tensor;
    Stream *stream = stream_from_object(call->args[1].object);
    if (!stream)
        return NULL;
    if (!device_is_cuda(x->device) && !variable_is_pinned(x))
        return fail(PyExc_NotImplementedError, "no stream can use unpinned memory on %s",
                    device_name(x->device));
    Allocation memory = storage_allocation(x->storage);
    return allocation_record_stream(&memory, stream) ? Py_NewRef(Py_None) : NULL;
}

/* Devices and streams. */

static void *call_install(const Call *call) {
    int64_t ordinal = call->args[0].integer;
    if (ordinal < 0 || ordinal >= MAX_CUDA_DEVICES || !call->args[1].integer)
        return fail(PyExc_RuntimeError, "cannot use device %lld", (long long)ordinal);
    if (!cuda_load_driver(call->args[2].object))
        return NULL;
    cuda_install_device(cuda_device(ordinal), (CUcontext)call->args[1].integer);
    Py_RETURN_NONE;
}

static void *call_kernel_sources(const Call *Py_UNUSED(call)) {
    return cuda_kernel_sources();
}

static void *call_check_faults(const Call *call) {
    return cuda_check_faults(call->args[0].device) ? Py_NewRef(Py_None) : NULL;
}

static void *call_await_faults(const Call *call) {
    return cuda_await_faults(call->args[0].device) ? Py_NewRef(Py_None) : NULL;
}

static void *call_error_note(const Call *call) {
    return PyUnicode_FromString(cuda_error_note((CUresult)call->args[0].integer));
}

static void *call_current_device(const Call *Py_UNUSED(call)) {
    return PyLong_FromLong(current_cuda_ordinal);
}

static void *call_set_device(const Call *call) {
    int64_t ordinal = call->args[0].integer;
    if (ordinal < 0 || ordinal >= MAX_CUDA_DEVICES)
        return fail(PyExc_RuntimeError, "cannot use device %lld", (long long)ordinal);
    current_cuda_ordinal = (int)ordinal;
    Py_RETURN_NONE;
}

static void *call_current_stream(const Call *call) {
    Device device = call->args[0].device;
    return check_cuda(device) ? PyLong_FromSize_t(stream_number(current_stream(device))) : NULL;
}

static void *call_set_stream(const Call *call) {
    Stream *stream = stream_from_object(call->args[0].object);
    if (!stream)
        return NULL;
    thread_streams[cuda_ordinal(stream->device)] = stream;
    side_streams_used |= stream->id != 0;
    Py_RETURN_NONE;
}

static void *call_empty_cache(const Call *Py_UNUSED(call)) {
    for (Device device = 0; device < DEVICE_COUNT; device++)
        cuda_flush(device);
    Py_RETURN_NONE;
}

static void *call_make_room(const Call *Py_UNUSED(call)) {
    if (cuda_hooks) /* or the driver has not been loaded */
        cuda_make_room();
    Py_RETURN_NONE;
}

/* Snapshots. */

static void *call_record_history(const Call *call) {
    static LazyImport deque = {.module = "collections", .name = "deque"};
    if (call->args[0].is_none) {
        history_record(NULL, NULL);
        Py_RETURN_NONE;
    }
    PyObject *trace = lazy_call(&deque, "(()L)", (long long)call->args[0].integer);
    PyObject *origins = trace ? PyDict_New() : NULL;
    PyObject *both = origins ? PyTuple_Pack(2, trace, origins) : NULL;
    if (both)
        history_record(trace, origins);
    Py_XDECREF(trace);
    Py_XDECREF(origins);
    return both;
}

static void *call_segments(const Call *Py_UNUSED(call)) {
    return describe_segments();
}

/* Memory from __cuda_array_interface__. */

typedef struct {
    Loan loan;
    PyObject *owner;
} OwnerLoan;

static void release_owner(Loan *loan) {
    Py_DECREF(((OwnerLoan *)loan)->owner);
    PyMem_Free(loan);
}

enum { OWNER, DEVICE, ADDRESS, DTYPE, SIZES, BYTE_STRIDES, READ_ONLY, BYTE_SWAPPED };

static void *call_borrow(const Call *call) {
    const Argument *args = call->args;
    Ints sizes = args[SIZES].ints, strides = args[BYTE_STRIDES].ints;
    if (!check_cuda(args[DEVICE].device))
        return NULL;
    if (sizes.count != strides.count)
        return fail(PyExc_ValueError, "got %d sizes but %d strides", sizes.count, strides.count);
    ForeignArray array = {.data = (char *)args[ADDRESS].integer,
                          .dtype = args[DTYPE].dtype,
                          .byte_swapped = args[BYTE_SWAPPED].flag,
                          .ndim = sizes.count};
    for (int d = 0; d < sizes.count; d++) {
        array.sizes[d] = sizes.values[d];
        array.byte_strides[d] = strides.values[d];
    }
    OwnerLoan *loan = PyMem_Malloc(sizeof(OwnerLoan));
    if (!loan)
        return PyErr_NoMemory();
    *loan = (OwnerLoan){{.give_back = release_owner,
                         .device = args[DEVICE].device,
                         .read_only = args[READ_ONLY].flag},
                        Py_NewRef(args[OWNER].object)};
    Variable *result = variable_borrow(&array, &loan->loan);
    return result ? result : name_error("__cuda_array_interface__");
}

const OpDefinition cuda_ops[] = {
    {"cuda(input: Tensor, device: Device | None = None, non_blocking: bool = False) -> Tensor",
     "This Variable on a CUDA device, by default the current one.", METHOD, call_cuda},
    {"pin_memory(input: Tensor) -> Tensor",
     "This Variable in pinned memory, which devices can copy to and from while the host goes on.",
     METHOD, call_pin_memory},
    {"is_pinned(input: Tensor) -> bool", "Whether this Variable is in varlib's pinned memory.",
     METHOD, call_is_pinned},
    {"record_stream(input: Tensor, s: object) -> None",
     "Keeps the memory from being reused until the stream has done the work it has by its release.",
     METHOD, call_record_stream},
    {"_cuda_install(ordinal: int, context: int, look_up: object) -> None",
     "Makes a device usable. look_up(name, version) gives the address of a driver function.",
     FUNCTION, call_install},
    {"_cuda_kernel_sources() -> Any", "The files that kernels are compiled from, by their paths.",
     FUNCTION, call_kernel_sources},
    {"_cuda_check_faults(device: Device) -> None",
     "Raises, once, any bad value that a kernel has reported.", FUNCTION, call_check_faults},
    {"_cuda_await_faults(device: Device) -> None",
     "Likewise, after waiting for any kernel that may yet report one.", FUNCTION,
     call_await_faults},
    {"_cuda_error_note(code: int) -> Any", "What to add to the message of a driver's error.",
     FUNCTION, call_error_note},
    {"_cuda_current_device() -> int", "This thread's current device.", FUNCTION,
     call_current_device},
    {"_cuda_set_device(ordinal: int) -> None", "Sets this thread's current device.", FUNCTION,
     call_set_device},
    {"_cuda_current_stream(device: Device) -> int", "This thread's current stream on the device.",
     FUNCTION, call_current_stream},
    {"_cuda_set_stream(stream: object) -> None",
     "Makes the stream this thread's current one on its device.", FUNCTION, call_set_stream},
    {"_cuda_empty_cache() -> None", "Returns idle device and pinned memory to the driver.",
     FUNCTION, call_empty_cache},
    {"_cuda_make_room() -> None", "As _cuda_empty_cache, for the current context's device alone.",
     FUNCTION, call_make_room},
    {"_cuda_record_history(max_entries: int | None) -> Any",
     "Starts a history and returns its trace and origins, or stops it.", FUNCTION,
     call_record_history},
    {"_cuda_segments() -> Any", "Every device's segments and their blocks.", FUNCTION,
     call_segments},
    {"_cuda_borrow(owner: object, device: Device, address: int, dtype: dtype, size: Ints, "
     "byte_strides: Ints, read_only: bool, byte_swapped: bool) -> Tensor",
     "A Variable over device memory that `owner` keeps valid.", FUNCTION, call_borrow},
    {0},
};
