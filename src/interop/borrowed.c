#include "interop/borrowed.h"

#include "kernels/map_job.h"

/* Giving one loan back can end another, as after `x = from_numpy(x.numpy())` in a long loop. Past
 * this depth they wait in a list. */
#define MAX_RETURN_DEPTH 16

static void end_loan(Loan *loan) {
    static int depth;
    static Loan *ending;

    if (device_is_cuda(loan->device)) /* the lender knows nothing of our queued work */
        cuda_hooks->finish_all_streams(loan->device);
    loan->next_ending = ending;
    ending = loan;
    if (depth >= MAX_RETURN_DEPTH)
        return;
    /* The lender's code must not see, or lose, an exception that is on its way up. */
    PyObject *type, *exception, *traceback;
    PyErr_Fetch(&type, &exception, &traceback);
    depth++;
    while ((loan = ending)) {
        ending = loan->next_ending;
        loan->give_back(loan);
    }
    depth--;
    PyErr_Restore(type, exception, traceback);
}

static void lender_release(Allocator *Py_UNUSED(self), const Allocation *allocation) {
    end_loan(allocation->context);
}

static bool lender_is_simple(const Allocator *Py_UNUSED(self), const Allocation *allocation) {
    return ((const Loan *)allocation->context)->immutable;
}

static Allocator *lender_on(Device device) {
    static Allocator lenders[DEVICE_COUNT];
    if (!lenders[device].name)
        lenders[device] = (Allocator){.name = "borrowed",
                                      .device = device,
                                      .release = lender_release,
                                      .is_simple = lender_is_simple};
    return &lenders[device];
}

Storage *storage_borrow(char *data, size_t nbytes, Loan *loan) {
    Allocation memory = {
        .data = data, .context = loan, .nbytes = nbytes, .owner = lender_on(loan->device)};
    Storage *storage = loan->read_only ? storage_adopt_read_only(&memory) : storage_adopt(&memory);
    return storage ? storage : (Storage *)PyErr_NoMemory();
}

static Shape foreign_shape(const ForeignArray *array) {
    return (Shape){array->ndim, array->sizes};
}

/* Fills in strides in elements. False if the array has none that kernels can use. */
static bool native_strides(const ForeignArray *array, int64_t *strides) {
    int64_t item_size = dtype_size(array->dtype);
    if (array->byte_swapped ||
        (uintptr_t)array->data % dtype_size(dtype_to_real(array->dtype)) != 0)
        return false;
    contiguous_strides(foreign_shape(array), strides);
    for (int d = 0; d < array->ndim; d++) {
        if (array->sizes[d] < 2)
            continue;
        if (array->byte_strides[d] < 0 || array->byte_strides[d] % item_size != 0)
            return false;
        strides[d] = array->byte_strides[d] / item_size;
    }
    return true;
}

bool foreign_array_can_be_shared(const ForeignArray *array) {
    int64_t strides[MAX_DIMS];
    return native_strides(array, strides);
}

/* Returns the end of what it wrote. */
static char *copy_one_by_one(const ForeignArray *array, int dim, const char *in, char *out,
                             DType out_dtype) {
    if (dim < array->ndim) {
        for (int64_t i = 0; i < array->sizes[dim]; i++)
            out =
                copy_one_by_one(array, dim + 1, in + i * array->byte_strides[dim], out, out_dtype);
        return out;
    }
    Element element;
    int64_t item_size = dtype_size(array->dtype);
    /* The bytes of each part are reversed by flipping the low bits of their positions. */
    const int64_t flips = array->byte_swapped ? dtype_size(dtype_to_real(array->dtype)) - 1 : 0;
    /* The second bound is for gcc, which otherwise warns of its own vector loop on aarch64. */
    for (int64_t i = 0; i < item_size && i < (int64_t)sizeof element; i++)
        element.bytes[i] = in[i ^ flips];
    element_convert(out, out_dtype, &element, array->dtype);
    return out + dtype_size(out_dtype);
}

void foreign_array_copy(const ForeignArray *array, char *out, DType out_dtype) {
    Shape shape = foreign_shape(array);
    int64_t in_strides[MAX_DIMS], out_strides[MAX_DIMS];
    if (shape_checked_numel(shape) == 0)
        return;
    if (!native_strides(array, in_strides)) {
        copy_one_by_one(array, 0, array->data, out, out_dtype);
        return;
    }
    contiguous_strides(shape, out_strides);
    copy_elements(DEVICE_CPU, &(Output){out, out_dtype, shape, out_strides}, DEVICE_CPU,
                  &(Input){array->data, array->dtype, shape, in_strides});
}

static Variable *copy_of(const ForeignArray *array) {
    Variable *copy = variable_new(array->dtype, DEVICE_CPU, foreign_shape(array), NULL);
    if (copy)
        foreign_array_copy(array, variable_fresh_data(copy), array->dtype);
    return copy;
}

static bool fail_strides(Shape shape) {
    return fail(PyExc_ValueError, "the strides of an array of shape %s overflow 64 bits",
                shape_text(shape).text);
}

/* Where the array's bytes begin, counted from its element at index 0, and how many there are. */
static bool find_span(const ForeignArray *array, int64_t *start, int64_t *nbytes) {
    *start = 0;
    *nbytes = dtype_size(array->dtype);
    for (int d = 0; d < array->ndim; d++) {
        int64_t reach;
        if (__builtin_mul_overflow(array->byte_strides[d], array->sizes[d] - 1, &reach) ||
            (reach < 0 ? __builtin_sub_overflow(*nbytes, reach, nbytes)
                       : __builtin_add_overflow(*nbytes, reach, nbytes)))
            return fail_strides(foreign_shape(array));
        *start += reach < 0 ? reach : 0;
    }
    return true;
}

/* Into all of a fresh Variable's storage. */
static bool copy_run(Variable *target, Device from, const char *source) {
    int64_t nbytes = target->storage->memory.nbytes, stride = 1;
    Output out = {variable_fresh_data(target), DTYPE_UINT8, {1, &nbytes}, &stride};
    return copy_elements(target->device, &out, from,
                         &(Input){source, DTYPE_UINT8, out.shape, &stride});
}

/* The host puts the elements in order. */
static Variable *copy_of_device_array(const ForeignArray *array, Device device) {
    Shape shape = foreign_shape(array);
    int64_t start, nbytes;
    if (shape_checked_numel(shape) == 0)
        return variable_new(array->dtype, device, shape, NULL);
    if (!find_span(array, &start, &nbytes))
        return NULL;
    Variable *bytes = variable_new(DTYPE_UINT8, DEVICE_CPU, (Shape){1, &nbytes}, NULL);
    Variable *ordered = NULL;
    if (bytes && copy_run(bytes, device, array->data + start)) {
        ForeignArray fetched = *array;
        fetched.data = variable_fresh_data(bytes) - start;
        ordered = copy_of(&fetched);
    }
    Variable *copy = ordered ? variable_new(array->dtype, device, shape, NULL) : NULL;
    if (copy && !copy_run(copy, DEVICE_CPU, variable_read(ordered)))
        Py_CLEAR(copy);
    Py_XDECREF(bytes);
    Py_XDECREF(ordered);
    return copy;
}

Variable *as_stand_in(Variable *copy) {
    if (copy && copy->numel && !storage_make_stand_in(copy->storage))
        Py_SETREF(copy, (Variable *)PyErr_NoMemory());
    return copy;
}

Variable *variable_borrow(const ForeignArray *array, Loan *loan) {
    Shape shape = foreign_shape(array);
    int64_t strides[MAX_DIMS], nbytes;
    Variable *result = NULL;
    if (checked_numel(shape, array->dtype) < 0) {
        /* raised already */
    } else if (!native_strides(array, strides)) {
        result =
            loan->device == DEVICE_CPU ? copy_of(array) : copy_of_device_array(array, loan->device);
        if (!loan->read_only && !loan->is_copy)
            result = as_stand_in(result);
    } else if (__builtin_mul_overflow(strides_span(shape, strides), dtype_size(array->dtype),
                                      &nbytes) ||
               nbytes < 0) {
        fail_strides(shape);
    } else {
        Storage *storage = storage_borrow(array->data, nbytes, loan);
        return storage ? variable_adopt(storage, array->dtype, shape, strides, 0) : NULL;
    }
    end_loan(loan);
    return result;
}
