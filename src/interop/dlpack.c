#include "interop/dlpack.h"

#include "interop/borrowed.h"
#include "interop/buffer_export.h"
#include "interop/python_module.h"
#include "variable/device_object.h"

/* A consumer takes over the duty to call the deleter by renaming the capsule. */
#define LEGACY_NAME "dltensor"
#define VERSIONED_NAME "dltensor_versioned"
#define USED(name) ("used_" name)

bool device_to_dlpack(Device device, DLDevice *result) {
    *result =
        device_is_cuda(device) ? (DLDevice){DL_CUDA, cuda_ordinal(device)} : (DLDevice){DL_CPU, 0};
    return device != DEVICE_META ||
           fail(PyExc_BufferError, "DLPack has no %s device", device_name(device));
}

bool device_from_dlpack(DLDevice device, Device *result) {
    if (device.type == DL_CUDA && device.index >= 0 && device.index < MAX_CUDA_DEVICES)
        return device_open(*result = cuda_device(device.index));
    *result = DEVICE_CPU;
    return device.type == DL_CPU || device.type == DL_CUDA_HOST ||
           fail(PyExc_BufferError, "varlib cannot use the DLPack device (%d, %d)", device.type,
                device.index);
}

static DLDataType dtype_to_dlpack(DType dtype) {
    return (DLDataType){dtype_table[dtype].dlpack_code, 8 * dtype_size(dtype), 1};
}

static bool dtype_from_dlpack(DLDataType type, DType *dtype) {
    for (*dtype = 0; *dtype < DTYPE_COUNT; ++*dtype) {
        DLDataType ours = dtype_to_dlpack(*dtype);
        if (type.code == ours.code && type.bits == ours.bits && type.lanes == ours.lanes)
            return true;
    }
    static const char *const kinds[] = {"int",    "uint",    "float", "handle",
                                        "bfloat", "complex", "bool"};
    if (type.code < COUNT_OF(kinds) && type.lanes == 1)
        return fail(PyExc_TypeError, "varlib has no dtype %s%d", kinds[type.code], type.bits);
    return fail(PyExc_TypeError, "varlib has no dtype with DLPack code %d, %d bits and %d lanes",
                type.code, type.bits, type.lanes);
}

/* Lending. */

typedef struct {
    union {
        DLLegacy legacy;
        DLVersioned versioned;
    };
    Storage *storage;
    int64_t dims[]; /* sizes, and then strides */
} Lent;

/* Consumers call this from any thread, with or without the GIL, and even from the destructors of
 * their globals. Once Python has shut down, the memory is left for the process's exit. */
static void take_back(Lent *lent) {
    if (!Py_IsInitialized())
        return;
    PyGILState_STATE gil = PyGILState_Ensure();
    end_export(lent->storage);
    PyMem_Free(lent);
    PyGILState_Release(gil);
}

static void delete_legacy(DLLegacy *self) {
    take_back(self->context);
}

static void delete_versioned(DLVersioned *self) {
    take_back(self->context);
}

static void destroy_capsule(PyObject *capsule) {
    if (PyCapsule_IsValid(capsule, LEGACY_NAME) || PyCapsule_IsValid(capsule, VERSIONED_NAME))
        take_back(PyCapsule_GetPointer(capsule, PyCapsule_GetName(capsule)));
}

PyObject *dlpack_export(Variable *variable, bool versioned, uint64_t flags) {
    DLTensor tensor = {.ndim = variable->ndim, .dtype = dtype_to_dlpack(variable->dtype)};
    if (!device_to_dlpack(variable->device, &tensor.device))
        return NULL;
    size_t dims_size = 2 * variable->ndim * sizeof(int64_t);
    Lent *lent = PyMem_Malloc(sizeof(Lent) + dims_size);
    if (!lent)
        return PyErr_NoMemory();
    char *data;
    if (!begin_export(variable, &data)) {
        PyMem_Free(lent);
        return NULL;
    }
    lent->storage = variable->storage;
    tensor.data = variable->numel ? data : NULL;
    tensor.shape = memcpy(lent->dims, variable->sizes, dims_size);
    tensor.strides = tensor.shape + tensor.ndim;
    if (versioned)
        lent->versioned =
            (DLVersioned){DLPACK_MAJOR, DLPACK_MINOR, lent, delete_versioned, flags, tensor};
    else
        lent->legacy = (DLLegacy){tensor, lent, delete_legacy};
    PyObject *capsule =
        PyCapsule_New(lent, versioned ? VERSIONED_NAME : LEGACY_NAME, destroy_capsule);
    if (!capsule)
        take_back(lent);
    return capsule;
}

/* Borrowing. */

typedef struct {
    Loan loan;
    DLLegacy *legacy; /* exactly one of these two */
    DLVersioned *versioned;
} CapsuleLoan;

static void give_tensor_back(Loan *loan) {
    CapsuleLoan *self = (CapsuleLoan *)loan;
    if (self->legacy && self->legacy->deleter)
        self->legacy->deleter(self->legacy);
    if (self->versioned && self->versioned->deleter)
        self->versioned->deleter(self->versioned);
    PyMem_Free(self);
}

/* Fills in the loan that consuming the capsule would begin. */
static const DLTensor *open_capsule(PyObject *capsule, CapsuleLoan *terms) {
    *terms = (CapsuleLoan){.loan.give_back = give_tensor_back};
    if (PyCapsule_IsValid(capsule, LEGACY_NAME)) {
        terms->legacy = PyCapsule_GetPointer(capsule, LEGACY_NAME);
        return &terms->legacy->tensor;
    }
    if (PyCapsule_IsValid(capsule, VERSIONED_NAME)) {
        DLVersioned *managed = terms->versioned = PyCapsule_GetPointer(capsule, VERSIONED_NAME);
        if (managed->major != DLPACK_MAJOR)
            return fail(PyExc_BufferError, "the capsule has DLPack %u.%u, but varlib reads %d.x",
                        managed->major, managed->minor, DLPACK_MAJOR);
        terms->loan.read_only = managed->flags & DL_READ_ONLY;
        terms->loan.is_copy = managed->flags & DL_IS_COPIED;
        return &managed->tensor;
    }
    if (PyCapsule_IsValid(capsule, USED(LEGACY_NAME)) ||
        PyCapsule_IsValid(capsule, USED(VERSIONED_NAME)))
        return fail(PyExc_RuntimeError, "the capsule was consumed already, and can be only once");
    return fail(
        PyExc_RuntimeError, "expected a DLPack capsule or an object with __dlpack__, not %s",
        PyCapsule_CheckExact(capsule) ? "another kind of capsule" : Py_TYPE(capsule)->tp_name);
}

static bool describe(const DLTensor *tensor, ForeignArray *array) {
    if (!dtype_from_dlpack(tensor->dtype, &array->dtype))
        return false;
    if (tensor->ndim < 0 || tensor->ndim > MAX_DIMS)
        return fail(PyExc_BufferError, "the capsule has %d dimensions, but the limit is %d",
                    tensor->ndim, MAX_DIMS);
    if (tensor->ndim > 0 && !tensor->shape)
        return fail(PyExc_BufferError, "the capsule has no shape");
    Shape shape = {tensor->ndim, tensor->shape};
    int64_t numel = checked_numel(shape, array->dtype), row_major[MAX_DIMS];
    if (numel < 0)
        return false;
    if (numel > 0 && !tensor->data)
        return fail(PyExc_BufferError, "the capsule has shape %s, but no data",
                    shape_text(shape).text);
    contiguous_strides(shape, row_major);
    const int64_t *strides = tensor->strides && numel > 0 ? tensor->strides : row_major;
    array->data = numel > 0 ? (char *)tensor->data + tensor->byte_offset : NULL;
    array->byte_swapped = false;
    array->ndim = shape.ndim;
    for (int d = 0; d < shape.ndim; d++) {
        array->sizes[d] = shape.sizes[d];
        if (__builtin_mul_overflow(strides[d], dtype_size(array->dtype), &array->byte_strides[d]) &&
            shape.sizes[d] > 1)
            return fail(PyExc_BufferError, "the capsule's stride %lld overflows 64 bits",
                        (long long)strides[d]);
    }
    return true;
}

/* Managed memory has the index 0 whichever device it is of, so the driver is asked. */
static bool find_device(const DLTensor *tensor, Device *result) {
    static LazyImport device_of = {.module = "varlib.cuda._driver", .name = "device_of"};
    DLDevice device = tensor->device;
    if (device.type == DL_CUDA_MANAGED) {
        device.type = DL_CUDA;
        if (tensor->data) {
            PyObject *index = lazy_call(&device_of, "(N)", PyLong_FromVoidPtr(tensor->data));
            bool is_known = index && PyArg_Parse(index, "i", &device.index);
            Py_XDECREF(index);
            if (!is_known)
                return false;
        }
    }
    return device_from_dlpack(device, result);
}

Variable *dlpack_import(PyObject *capsule, bool may_copy) {
    CapsuleLoan terms;
    ForeignArray array;
    Device device;
    const DLTensor *tensor = open_capsule(capsule, &terms);
    if (!tensor || !find_device(tensor, &device))
        return NULL;
    /* Again, because setting a device up runs Python code, which could consume the capsule. */
    if (!(tensor = open_capsule(capsule, &terms)) || !describe(tensor, &array))
        return NULL;
    terms.loan.device = device;
    if (!may_copy && !foreign_array_can_be_shared(&array))
        return fail(PyExc_BufferError,
                    "copy=False, but elements that are unaligned or in reverse order need a copy");
    CapsuleLoan *loan = PyMem_Malloc(sizeof terms);
    if (!loan)
        return (Variable *)PyErr_NoMemory();
    *loan = terms;
    /* No Python code has run since the name was checked, so nobody else has consumed it. */
    PyCapsule_SetName(capsule, terms.legacy ? USED(LEGACY_NAME) : USED(VERSIONED_NAME));
    return variable_borrow(&array, &loan->loan);
}
