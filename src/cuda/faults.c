#include "cuda/faults.h"

#include "cuda/compute.h"
#include "cuda/kernels/check.h"
#include "interop/python_module.h"
#include "variable/pauses.h"

enum { CU_MEMHOSTALLOC_DEVICEMAP = 2 };

/* Each is made at its first use, and never freed. */
static FaultRecord *records[DEVICE_COUNT];

/* For each device, a bit for each other one whose results may have reached it. */
static uint32_t suppliers[DEVICE_COUNT];
_Static_assert(DEVICE_COUNT <= 32, "a bit for each device");

/* A bit for each device whose kernels may have yet to report. */
static uint32_t unsettled;

/* With unified addressing, which every 64-bit driver has, the device uses the host's address. */
static bool make_record(Device device) {
    void *memory;
    if (!cuda_enter(device))
        return false;
    bool made = CUDA_CALL(cuMemHostAlloc, &memory, sizeof(FaultRecord), CU_MEMHOSTALLOC_DEVICEMAP);
    cuda_leave();
    if (made)
        records[device] = memset(memory, 0, sizeof(FaultRecord));
    return made;
}

bool cuda_fault_site(Device device, DeferredError error, FaultSite *site) {
    if (UNLIKELY(!records[device]) && !make_record(device))
        return false;
    unsettled |= UINT32_C(1) << device;
    *site = (FaultSite){records[device], error};
    return true;
}

/* Not by fail(), since the op that is waiting must not put its own name on it. */
static void raise_fault(Device device, const FaultRecord *fault) {
    PyObject *bad =
        fault->is_real ? PyFloat_FromDouble(fault->real) : PyLong_FromLongLong(fault->values[0]);
    PyObject *values =
        Py_BuildValue("(NLL)", bad, (long long)fault->values[1], (long long)fault->values[2]);
    if (!values)
        return;
    PyObject *text = PyUnicode_FromFormat(fault->error.message, PyTuple_GET_ITEM(values, 0),
                                          PyTuple_GET_ITEM(values, 1), PyTuple_GET_ITEM(values, 2));
    static LazyImport for_indices = {.module = "varlib.cuda._driver", .name = "DeviceIndexError"};
    PyObject *type = PyExc_RuntimeError;
    if (text && (fault->error.type != AS_INDEX_ERROR || (type = lazy_import(&for_indices))))
        PyErr_Format(type,
                     "%s: %U (%s found this after the op had returned; its result, and any "
                     "Variable that it wrote to, hold wrong values)",
                     fault->error.op, text, device_name(device));
    Py_XDECREF(text);
    Py_DECREF(values);
}

static bool check_record(Device device) {
    FaultRecord *record = records[device];
    if (!record || cuda_is_forked ||
        __atomic_load_n(&record->state, __ATOMIC_ACQUIRE) != FAULT_READY)
        return true;
    const FaultRecord fault = *record;
    __atomic_store_n(&record->state, FAULT_NONE, __ATOMIC_RELEASE);
    raise_fault(device, &fault);
    return false;
}

void cuda_share_faults(Device to, Device from) {
    suppliers[to] |= suppliers[from] | UINT32_C(1) << from;
}

bool cuda_check_faults(Device device) {
    for (uint32_t rest = suppliers[device]; rest; rest &= rest - 1)
        if (!check_record((Device)__builtin_ctz(rest)))
            return false;
    return check_record(device);
}

bool cuda_await_faults(Device device) {
    const uint32_t awaited = unsettled & (suppliers[device] | UINT32_C(1) << device);
    for (uint32_t rest = awaited; rest; rest &= rest - 1)
        streams_finish_quietly((Device)__builtin_ctz(rest));
    if (!is_any_op_paused()) /* which may have its site, and be about to launch */
        unsettled &= ~awaited;
    return cuda_check_faults(device);
}

bool cuda_forbid(Device device, DType dtype, void *context) {
    static const char file[] = "check";
    const ForbidJob *job = context;
    CheckParameters p = {.values = job->run.values, .count = job->run.count};
    const KernelName name = {file, job->predicate->formulas[dtype_kind(dtype)], dtype, dtype, 0};
    return cuda_fault_site(device, job->error, &p.fault) &&
           cuda_launch(device, &name, grid_for_items(p.count), &p);
}
