/* Making new leaves. Each factory builds one object over at most one allocation. */
#include "ops/ops.h"

#include "dispatch/copy.h"
#include "interop/arrays.h"
#include "interop/buffer_import.h"
#include "interop/cuda_array.h"
#include "interop/nested.h"
#include "interop/numbers.h"
#include "interop/python_module.h"
#include "ops/create/factories.h"
#include "variable/device_object.h"
#include "variable/dtype_object.h"

/* Takes a fresh, dense Variable, or NULL, and returns it or releases it. */
static Variable *filled(Variable *fresh, Scalar value) {
    return result_if(fresh && fill_elements(fresh, 0, fresh->numel, 1, value), fresh);
}

Variable *op_full(Shape shape, Scalar value, DType dtype, Device device) {
    return filled(variable_new(dtype, device, shape, NULL), value);
}

Variable *op_iota(Shape shape, Device device) {
    Series series = {SERIES_STEPS, .start = integer_scalar(0), .step = integer_scalar(1)};
    return generated(variable_new(DTYPE_INT64, device, shape, NULL), &series);
}

/* Constants. The detail is the value, or NULL to leave the elements as they come. */

static const Scalar zero = {.kind = KIND_INTEGER, .integer = 0};
static const Scalar one = {.kind = KIND_INTEGER, .integer = 1};

static Variable *constant_leaf(Options options, Shape shape, const int64_t *strides,
                               const Scalar *value) {
    Variable *leaf = new_leaf(options, shape, strides);
    if (leaf && !value)
        TELL_MODE(blank, leaf);
    return value ? filled(leaf, *value) : leaf;
}

static void *call_constant(const Call *call) {
    return constant_leaf(read_options(call->args + 1, default_dtype, DEVICE_CPU),
                         ints_as_shape(call->args[0].ints), NULL, call->detail);
}

/* With no model to follow, either memory format is row-major. */
static void *call_empty(const Call *call) {
    return constant_leaf(read_options(call->args + 2, default_dtype, DEVICE_CPU),
                         ints_as_shape(call->args[0].ints), NULL, NULL);
}

static void *call_constant_like(const Call *call) {
    const Variable *model = call->args[0].tensor;
    int64_t strides[MAX_DIMS];
    Options options = read_like_options(call->args + 1, model, strides);
    return constant_leaf(options, shape_of(model), strides, call->detail);
}

static void *call_new_constant(const Call *call) {
    const Variable *model = call->args[0].tensor;
    return constant_leaf(read_options(call->args + 2, model->dtype, model->device),
                         ints_as_shape(call->args[1].ints), NULL, call->detail);
}

static DType dtype_for(const Argument *number) {
    if (number->is_complex)
        return dtype_to_complex(default_dtype);
    const DTypeKind kind = number->number.kind;
    return kind == KIND_FLOAT ? default_dtype : kind == KIND_BOOL ? DTYPE_BOOL : DTYPE_INT64;
}

/* Consumes the values, which may be NULL, and broadcasts them into a new leaf. */
static Variable *leaf_of(Options options, Shape shape, const int64_t *strides, Variable *values) {
    Variable *leaf = values ? new_leaf(options, shape, strides) : NULL;
    if (leaf) {
        const Part to = all_of(leaf), from = all_of(values);
        leaf = result_if(copy_part(FILL, &to, &from), leaf);
    }
    Py_XDECREF(values);
    return leaf;
}

static Variable *full(Options options, Shape shape, const int64_t *strides, const Argument *value) {
    if (UNLIKELY(value->is_complex))
        return complex_check_fits(value->complex_number, options.dtype)
                   ? leaf_of(options, shape, strides, number_operand(value))
                   : NULL;
    return scalar_check_fits(value->number, options.dtype)
               ? constant_leaf(options, shape, strides, &value->number)
               : NULL;
}

static void *call_full(const Call *call) {
    const Argument *value = &call->args[1];
    return full(read_options(call->args + 2, dtype_for(value), DEVICE_CPU),
                ints_as_shape(call->args[0].ints), NULL, value);
}

static void *call_full_like(const Call *call) {
    const Variable *model = call->args[0].tensor;
    int64_t strides[MAX_DIMS];
    Options options = read_like_options(call->args + 2, model, strides);
    return full(options, shape_of(model), strides, &call->args[1]);
}

static void *call_new_full(const Call *call) {
    const Variable *model = call->args[0].tensor;
    return full(read_options(call->args + 3, model->dtype, model->device),
                ints_as_shape(call->args[1].ints), NULL, &call->args[2]);
}

static void *call_eye(const Call *call) {
    int64_t rows = call->args[0].integer;
    int64_t columns = call->args[1].is_none ? rows : call->args[1].integer;
    Variable *eye = constant_leaf(read_options(call->args + 2, default_dtype, DEVICE_CPU),
                                  (Shape){2, (int64_t[]){rows, columns}}, NULL, &zero);
    return result_if(eye && fill_elements(eye, 0, smaller(rows, columns), columns + 1, one), eye);
}

/* Even steps. */

/* The number of steps from start that stay before end, or -1. */
static int64_t count_steps(Scalar start, Scalar end, Scalar step) {
    bool exact = start.kind != KIND_FLOAT && end.kind != KIND_FLOAT && step.kind != KIND_FLOAT;
    if (!exact) {
        double ratio = (scalar_as_real(end) - scalar_as_real(start)) / scalar_as_real(step);
        return ratio >= 0 && ratio < 0x1p63 ? (int64_t)ceil(ratio) : -1;
    }
    __int128 distance = (__int128)end.integer - start.integer, stride = step.integer;
    if (stride < 0)
        distance = -distance, stride = -stride;
    if (stride == 0 || distance < 0)
        return -1;
    __int128 count = (distance + stride - 1) / stride;
    return count <= INT64_MAX ? (int64_t)count : -1;
}

static Variable *arange(Scalar start, Scalar end, Scalar step, const Argument *option_args) {
    bool has_float = start.kind == KIND_FLOAT || end.kind == KIND_FLOAT || step.kind == KIND_FLOAT;
    Options options =
        read_options(option_args, has_float ? default_dtype : DTYPE_INT64, DEVICE_CPU);
    if (options.dtype == DTYPE_BOOL)
        return fail_unsupported_dtype(DTYPE_BOOL);
    int64_t count = count_steps(start, end, step);
    if (count >= 0 && !dtype_is_inexact(options.dtype)) {
        start = integer_scalar(scalar_as_integer(start));
        step = integer_scalar(scalar_as_integer(step));
        if (step.integer == 0)
            return fail(PyExc_ValueError, "the step is 0 as %s", dtype_name(options.dtype));
        if (options.dtype == DTYPE_INT64) /* PyTorch truncates the end for this dtype alone */
            count = count_steps(start, integer_scalar(scalar_as_integer(end)), step);
    }
    if (count < 0)
        return fail(PyExc_RuntimeError, "cannot go from %s to %s in steps of %s",
                    real_text(scalar_as_real(start)).text, real_text(scalar_as_real(end)).text,
                    real_text(scalar_as_real(step)).text);
    return generated(new_leaf(options, (Shape){1, &count}, NULL),
                     &(Series){SERIES_STEPS, .start = start, .step = step});
}

static void *call_arange_to(const Call *call) {
    return arange(zero, call->args[0].number, call->args[1].number, call->args + 2);
}

static void *call_arange(const Call *call) {
    return arange(call->args[0].number, call->args[1].number, call->args[2].number, call->args + 3);
}

/* The detail of the overloads for ends that Number refuses: complex ones, and Variables that
 * require grad. As in PyTorch, no gradient flows to them. Plain numbers have overloads that
 * allocate nothing. */
static const bool ends_are_operands = true;

static bool has_complex_end(const Call *call) {
    return call->detail == &ends_are_operands && (dtype_is_complex(call->args[0].tensor->dtype) ||
                                                  dtype_is_complex(call->args[1].tensor->dtype));
}

/* The end's real part, and its imaginary one. */
static bool read_end(const Call *call, int index, DType dtype, Scalar *end, Scalar *imaginary) {
    *imaginary = real_scalar(0);
    if (call->detail == &ends_are_operands) {
        const Variable *x = call->args[index].tensor;
        Element value;
        if (x->ndim != 0)
            return fail(PyExc_RuntimeError,
                        "the ends must have no dimensions, but one has shape %s", SHAPE_TEXT(x));
        if (!variable_fetch_first(x, &value))
            return false;
        *end = scalar_load(&value, x->dtype);
        *imaginary = real_scalar(IM(complex_load(&value, x->dtype)));
    } else {
        *end = call->args[index].number;
    }
    *end = number_for(dtype, *end);
    return true;
}

/* The two parts are spaced evenly, each by itself. */
static Variable *complex_series(Series real, const Series *imaginary, Shape shape, Device device) {
    Variable *base =
        real.kind == SERIES_POWERS ? variable_from_number(real_scalar(real.base)) : NULL;
    if (real.kind == SERIES_POWERS && !base)
        return NULL;
    real.kind = SERIES_BETWEEN;
    Variable *x = generated(variable_new(DTYPE_FLOAT64, device, shape, NULL), &real);
    Variable *y = x ? generated(variable_new(DTYPE_FLOAT64, device, shape, NULL), imaginary) : NULL;
    Variable *values = op_complex(x, y);
    if (base)
        Py_XSETREF(values, op_pow(base, values));
    Py_XDECREF(base);
    Py_XDECREF(x);
    Py_XDECREF(y);
    return values;
}

static Variable *spaced_for_each_sample(const Call *call, const Series *series, Options options) {
    static LazyImport spaced = {.module = "varlib._core.samples", .name = "spaced"};
    PyObject *base =
        series->kind == SERIES_POWERS ? PyFloat_FromDouble(series->base) : Py_NewRef(Py_None);
    PyObject *result = base
                           ? lazy_call(&spaced, "(OOLOOO)", call->args[0].tensor,
                                       call->args[1].tensor, (long long)call->args[2].integer, base,
                                       dtype_object(options.dtype), device_object(options.device))
                           : NULL;
    Py_XDECREF(base);
    if (result && !is_variable(result))
        Py_SETREF(result, fail(PyExc_SystemError, "spaced() gave no Variable"));
    return (Variable *)result;
}

/* The call's first arguments are the start, the end and the count. */
static Variable *spaced(const Call *call, Series series, const Argument *option_args) {
    const bool is_complex = has_complex_end(call);
    Options options = read_options(
        option_args, is_complex ? dtype_to_complex(default_dtype) : default_dtype, DEVICE_CPU);
    if (is_complex && !dtype_is_complex(options.dtype))
        return fail(PyExc_RuntimeError, "a complex end needs a complex dtype, not %s",
                    dtype_name(options.dtype));
    if (options.dtype == DTYPE_BOOL)
        return fail_unsupported_dtype(DTYPE_BOOL);
    if (call->detail == &ends_are_operands && !options.requires_grad &&
        (is_batched(call->args[0].tensor) || is_batched(call->args[1].tensor)))
        return spaced_for_each_sample(call, &series, options);
    Series imaginary = {SERIES_BETWEEN};
    if (!read_end(call, 0, options.dtype, &series.start, &imaginary.start) ||
        !read_end(call, 1, options.dtype, &series.end, &imaginary.end))
        return NULL;
    const Shape shape = {1, &call->args[2].integer};
    if (dtype_is_complex(options.dtype))
        return leaf_of(options, shape, NULL,
                       complex_series(series, &imaginary, shape, options.device));
    return generated(new_leaf(options, shape, NULL), &series);
}

static void *call_linspace(const Call *call) {
    return spaced(call, (Series){.kind = SERIES_BETWEEN}, call->args + 3);
}

static void *call_logspace(const Call *call) {
    return spaced(call, (Series){SERIES_POWERS, .base = call->args[3].real}, call->args + 4);
}

/* From data. */

static Variable *copy_of_variable(Variable *source, const DType *dtype, const Device *device) {
    if (variable_requires_grad(source) && !grad_mode_off &&
        !warn(PyExc_UserWarning,
              "to copy construct from a Variable cuts the copy from the graph. Use clone() "
              "to keep it there, or detach().clone() if that is meant"))
        return NULL;
    if ((dtype && !warn_if_imaginary_is_lost(source, *dtype)) || !variable_lock_layout(source))
        return NULL;
    DualLevel *level = swap_visible_level(NULL);
    Variable *copy =
        copy_new(source, dtype ? *dtype : source->dtype, device ? *device : source->device);
    swap_visible_level(level);
    variable_unlock_layout(source);
    return copy;
}

static bool copy_left_element(Variable *result, PyObject *pair) {
    Py_ssize_t position;
    Variable *x;
    if (!PyArg_Parse(pair, "(nO!)", &position, &VariableType, &x) || !variable_lock_layout(x))
        return false;
    const bool ok =
        (x->numel == 1 ||
         fail(PyExc_RuntimeError, "a Variable in the data changed while it was being read")) &&
        copy_part(UPDATE, &(Part){result, .offset = position}, &(Part){x});
    variable_unlock_layout(x);
    return ok;
}

/* A Mode can repeat a copy for other values, but not what the host has read. */
static OUT_OF_LINE Variable *from_nested_by_copies(PyObject *data, const DType *dtype) {
    PyObject *left = PyList_New(0);
    if (left)
        PyObject_GC_UnTrack(left); /* so that no program can find it */
    Variable *result = left ? variable_from_nested_leaving(data, dtype, left) : NULL;
    for (Py_ssize_t i = 0; result && i < PyList_GET_SIZE(left); i++)
        result = result_if(copy_left_element(result, PyList_GET_ITEM(left, i)), result);
    Py_XDECREF(left);
    return result;
}

Variable *op_tensor(PyObject *data, const DType *dtype, const Device *device) {
    if (is_variable(data))
        return copy_of_variable((Variable *)data, dtype, device);
    int is_cuda_array = has_cuda_array_interface(data);
    if (is_cuda_array) {
        Variable *array = is_cuda_array > 0 ? variable_from_cuda_array(data) : NULL;
        if (array)
            Py_SETREF(array, copy_of_variable(array, dtype, device));
        return array;
    }
    Variable *result =
        has_mode() ? from_nested_by_copies(data, dtype) : variable_from_nested(data, dtype);
    if (result && device && *device != DEVICE_CPU)
        Py_SETREF(result, copy_new(result, result->dtype, *device));
    return result;
}

/* Applies the options that op_tensor does not take to its result, which this consumes. */
static Variable *with_options(Variable *leaf, Options options) {
    if (leaf && options.pin_memory)
        Py_SETREF(leaf, op_pin_memory(leaf));
    if (leaf && options.requires_grad) {
        if (check_can_require_grad(leaf->dtype))
            leaf->flags |= REQUIRES_GRAD;
        else
            Py_CLEAR(leaf);
    }
    return leaf;
}

static void *call_tensor(const Call *call) {
    const Argument *dtype = &call->args[1], *device = &call->args[2];
    Variable *leaf = op_tensor(call->args[0].object, dtype->is_none ? NULL : &dtype->dtype,
                               device->is_none ? NULL : &device->device);
    return with_options(leaf, read_options(call->args + 1, default_dtype, DEVICE_CPU));
}

static void *call_new_tensor(const Call *call) {
    const Variable *model = call->args[0].tensor;
    Options options = read_options(call->args + 2, model->dtype, model->device);
    return with_options(op_tensor(call->args[1].object, &options.dtype, &options.device), options);
}

static void *call_from_numpy(const Call *call) {
    PyObject *array = call->args[0].object;
    if (!is_numpy_array(array))
        return fail(PyExc_TypeError, "expected a NumPy array, not %s", Py_TYPE(array)->tp_name);
    return variable_from_array(array);
}

const OpDefinition factory_ops[] = {
    {"empty(*size: Ints, " LIKE_OPTIONS, "A Variable whose elements are not initialized.",
     FUNCTION | OUT, call_empty},
    {"zeros(*size: Ints, " OPTIONS, "A Variable of zeros.", FUNCTION | OUT, call_constant, &zero},
    {"ones(*size: Ints, " OPTIONS, "A Variable of ones.", FUNCTION | OUT, call_constant, &one},
    {"full(size: Ints, fill_value: AnyNumber, *, " OPTIONS, "A Variable with one value throughout.",
     FUNCTION | OUT, call_full},
    {"empty_like(input: Tensor, *, " LIKE_OPTIONS, "empty, with input's shape, dtype and device.",
     FUNCTION, call_constant_like},
    {"zeros_like(input: Tensor, *, " LIKE_OPTIONS, "zeros, with input's shape, dtype and device.",
     FUNCTION, call_constant_like, &zero},
    {"ones_like(input: Tensor, *, " LIKE_OPTIONS, "ones, with input's shape, dtype and device.",
     FUNCTION, call_constant_like, &one},
    {"full_like(input: Tensor, fill_value: AnyNumber, *, " LIKE_OPTIONS,
     "full, with input's shape, dtype and device.", FUNCTION, call_full_like},
    {"new_empty(input: Tensor, *size: Ints, " OPTIONS, "empty, with input's dtype and device.",
     METHOD, call_new_constant},
    {"new_zeros(input: Tensor, *size: Ints, " OPTIONS, "zeros, with input's dtype and device.",
     METHOD, call_new_constant, &zero},
    {"new_ones(input: Tensor, *size: Ints, " OPTIONS, "ones, with input's dtype and device.",
     METHOD, call_new_constant, &one},
    {"new_full(input: Tensor, size: Ints, fill_value: AnyNumber, *, " OPTIONS,
     "full, with input's dtype and device.", METHOD, call_new_full},
    {"eye(n: int, m: int | None = None, *, " OPTIONS,
     "The identity matrix of order n, widened or narrowed to m columns.", FUNCTION | OUT, call_eye},
    {"arange(end: Number, *, step: Number = 1, " OPTIONS,
     "start, start + step, and so on, up to but not including end.", FUNCTION | OUT,
     call_arange_to},
    {"arange(start: Number, end: Number, step: Number = 1, *, " OPTIONS, NULL, FUNCTION | OUT,
     call_arange},
    {"linspace(start: Number, end: Number, steps: int, *, " OPTIONS,
     "Evenly spaced values from start to end, both included.", FUNCTION | OUT, call_linspace},
    {"linspace(start: Operand, end: Operand, steps: int, *, " OPTIONS, NULL, FUNCTION | OUT,
     call_linspace, &ends_are_operands},
    {"logspace(start: Number, end: Number, steps: int, base: float = 10, *, " OPTIONS,
     "base, raised to each value of linspace(start, end, steps).", FUNCTION | OUT, call_logspace},
    {"logspace(start: Operand, end: Operand, steps: int, base: float = 10, *, " OPTIONS, NULL,
     FUNCTION | OUT, call_logspace, &ends_are_operands},
    {"new_tensor(input: Tensor, data: object, *, " OPTIONS,
     "tensor, with input's dtype and device.", METHOD, call_new_tensor},
    {"tensor(data: object, *, " OPTIONS,
     "A copy of a number, an array, a Variable, or nested sequences of numbers.",
     FUNCTION | ANY_CLASS, call_tensor},
    {"from_numpy(ndarray: object) -> Tensor", "A Variable that shares a NumPy array's memory.",
     FUNCTION, call_from_numpy},
    {0},
};
