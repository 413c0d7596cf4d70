/* The array API's __dlpack__ protocol. The consumer's half is in varlib/utils/dlpack.py. */
#include "bindings/slots.h"

#include "cuda/faults.h"
#include "cuda/streams.h"
#include "dispatch/copy.h"
#include "graph/history.h"
#include "interop/dlpack.h"

enum { INPUT, STREAM, MAX_VERSION, DL_DEVICE, COPY };

#define NO_SYNCHRONIZATION (-1)

static bool check_pair(const Argument *pair, const char *name) {
    return pair->is_none ||
           (pair->ints.count == 2 && pair->ints.values[0] == (int32_t)pair->ints.values[0] &&
            pair->ints.values[1] == (int32_t)pair->ints.values[1]) ||
           fail(PyExc_TypeError, "%s must be None or a pair of 32-bit integers, not %s", name,
                shape_text(ints_as_shape(pair->ints)).text);
}

/* Finds the device that the consumer wants, and checks its stream. */
static bool prepare_device(const Call *call, Device *device) {
    const Argument *stream = &call->args[STREAM], *wanted = &call->args[DL_DEVICE];
    DLDevice dl_device;
    if (!device_to_dlpack(call->args[INPUT].tensor->device, &dl_device))
        return false;
    if (!wanted->is_none)
        dl_device = (DLDevice){wanted->ints.values[0], wanted->ints.values[1]};
    if (dl_device.type == DL_CUDA_HOST)
        return fail(PyExc_BufferError, "varlib cannot provide pinned memory");
    if (!device_from_dlpack(dl_device, device))
        return false;
    if (stream->is_none || stream->integer == NO_SYNCHRONIZATION)
        return true;
    if (*device == DEVICE_CPU)
        return fail(PyExc_BufferError, "the CPU has no streams, but got stream=%lld",
                    (long long)stream->integer);
    return stream->integer > 0 ||
           fail(PyExc_BufferError, "stream=%lld is not allowed; the default stream is 1",
                (long long)stream->integer);
}

/* Makes the consumer's stream wait for the work that is queued on ours. */
static bool make_ready(Variable *x, const Argument *stream) {
    if (!device_is_cuda(x->device))
        return true;
    if (!storage_materialize_and_wait(x->storage))
        return false;
    Stream consumer = {.device = x->device,
                       .handle = stream->is_none ? CU_STREAM_LEGACY : (CUstream)stream->integer};
    return (!stream->is_none && stream->integer == NO_SYNCHRONIZATION) ||
           (cuda_await_faults(x->device) && stream_wait_for(&consumer, current_stream(x->device)));
}

static PyObject *lend(Variable *x, const Argument *stream, bool versioned) {
    bool read_only = x->storage->stands_in;
    if (read_only && !versioned)
        return fail(PyExc_BufferError, "the Variable cannot be written to, which a capsule before "
                                       "DLPack 1.0 cannot say; clone() it first");
    return make_ready(x, stream) ? dlpack_export(x, versioned, read_only ? DL_READ_ONLY : 0) : NULL;
}

static void *call_dlpack(const Call *call) {
    Variable *x = call->args[INPUT].tensor;
    const Argument *max_version = &call->args[MAX_VERSION], *copy = &call->args[COPY];
    Device device;
    if (!check_pair(max_version, "max_version") || !check_pair(&call->args[DL_DEVICE], "dl_device"))
        return NULL;
    if (variable_requires_grad(x) || has_tangent(x))
        return fail(PyExc_BufferError,
                    "cannot export a Variable that %s; call detach() on it first",
                    has_tangent(x) ? "has a tangent" : "requires grad");
    if (!prepare_device(call, &device))
        return NULL;
    bool versioned = !max_version->is_none && max_version->ints.values[0] >= DLPACK_MAJOR;
    if (device == x->device && (copy->is_none || !copy->flag))
        return lend(x, &call->args[STREAM], versioned);
    if (!copy->is_none && !copy->flag)
        return fail(PyExc_BufferError, "copy=False, but going from %s to %s needs a copy",
                    device_name(x->device), device_name(device));
    Variable *copied = copy_new(x, x->dtype, device);
    /* The consumer cannot have waited for this copy itself, even if it says that it has. */
    bool is_ready = copied && (!device_is_cuda(device) || (stream_finish(current_stream(device)) &&
                                                           cuda_check_faults(device)));
    PyObject *capsule = is_ready ? dlpack_export(copied, versioned, DL_IS_COPIED) : NULL;
    Py_XDECREF(copied);
    return capsule;
}

static void *call_dlpack_device(const Call *call) {
    DLDevice device;
    return device_to_dlpack(call->args[INPUT].tensor->device, &device)
               ? Py_BuildValue("(ii)", device.type, device.index)
               : NULL;
}

static void *call_from_capsule(const Call *call) {
    Variable *result = dlpack_import(call->args[0].object, call->args[1].flag);
    return result ? result : name_error("from_dlpack");
}

const OpDefinition dlpack_ops[] = {
    {"__dlpack__(input: Tensor, *, stream: int | None = None, max_version: Ints | None = None, "
     "dl_device: Ints | None = None, copy: bool | None = None) -> Any",
     "A DLPack capsule over the same memory, or over a copy.", METHOD, call_dlpack},
    {"__dlpack_device__(input: Tensor) -> Any", "The device's type and index, as DLPack has them.",
     METHOD, call_dlpack_device},
    {"_from_capsule(capsule: object, may_copy: bool) -> Tensor", "Consumes a DLPack capsule.",
     FUNCTION, call_from_capsule},
    {0},
};
