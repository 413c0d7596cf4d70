#include "interop/nested.h"

#include "graph/history.h"
#include "interop/arrays.h"
#include "interop/numbers.h"
#include "variable/c_stack.h"
#include "variable/limits.h"

/* The data is walked once to infer the dtype, if need be, and once to copy it. Python code can
 * change the data at any time, so each walk checks every length against the shape. */
typedef struct {
    int ndim;
    int64_t sizes[MAX_DIMS];
    DType dtype;
    const DType *wanted; /* the caller's, or NULL */
    bool has_elements;
    char *out, *start; /* NULL while inferring */
    PyObject *left;    /* NULL, or as for variable_from_nested_leaving */
} Reader;

static bool is_sequence(PyObject *object) {
    if (PyList_Check(object) || PyTuple_Check(object))
        return true;
    return PySequence_Check(object) && !PyUnicode_Check(object) && !PyBytes_Check(object);
}

static bool is_plain(PyObject *object) {
    return PyFloat_CheckExact(object) || PyLong_Check(object) || PyList_CheckExact(object) ||
           PyTuple_CheckExact(object);
}

/* Such an object is never read as a sequence, since `[0]` of a pandas Series looks up a label.
 * Gives -1 with an exception. */
static int is_array(PyObject *object) {
    return is_plain(object) || is_variable(object) ? 0 : has_array_method(object);
}

static bool append_size(Reader *reader, int64_t size) {
    if (reader->ndim == MAX_DIMS)
        return fail(PyExc_ValueError, "the data is nested more than %d deep", MAX_DIMS);
    reader->sizes[reader->ndim++] = size;
    return true;
}

static bool measure_array(Reader *reader, PyObject *object) {
    Py_buffer view;
    ForeignArray array;
    if (!array_open(object, reader->wanted, &view, &array))
        return false;
    PyBuffer_Release(&view);
    for (int d = 0; d < array.ndim; d++)
        if (!append_size(reader, array.sizes[d]))
            return false;
    return true;
}

/* `sizes` are the lengths of sequences within sequences. A level after an empty one has no items.
 */
static bool check_item_count(Shape sizes) {
    int64_t count = 1;
    for (int d = 0; d < sizes.ndim; d++)
        if (__builtin_mul_overflow(count, sizes.sizes[d], &count) || count > MAX_NESTED_ITEMS)
            return fail(PyExc_ValueError, "sequences of lengths %s have more than %lld items",
                        shape_text(sizes).text, (long long)MAX_NESTED_ITEMS);
    return true;
}

/* Finds the shape by following first items. A Variable inside a sequence counts as a number. */
static bool measure(Reader *reader, PyObject *object) {
    int array = is_array(object);
    if (array)
        return array > 0 && measure_array(reader, object);
    if (!is_sequence(object) || is_variable(object))
        return true;
    Py_ssize_t length = PySequence_Size(object);
    if (length < 0 || !append_size(reader, length) ||
        !check_item_count((Shape){reader->ndim, reader->sizes}))
        return false;
    if (length == 0)
        return true;
    PyObject *first = PySequence_GetItem(object, 0);
    bool measured = first && measure(reader, first);
    Py_XDECREF(first);
    return measured;
}

static void note_dtype(Reader *reader, DType dtype) {
    reader->dtype = reader->has_elements ? dtype_promote(reader->dtype, dtype) : dtype;
    reader->has_elements = true;
}

static bool open_for_cast(PyObject *object, const DType *dtype, Py_buffer *view,
                          ForeignArray *array) {
    if (!array_open(object, dtype, view, array))
        return false;
    const bool loses_a_part = dtype && dtype_is_complex(array->dtype) &&
                              !dtype_is_complex(*dtype) && *dtype != DTYPE_BOOL;
    static bool given;
    if (!loses_a_part ||
        warn_once(&given, "Casting complex values to real discards the imaginary part of an array"))
        return true;
    PyBuffer_Release(view);
    return false;
}

static bool read_array(Reader *reader, PyObject *object, int dim) {
    Py_buffer view;
    ForeignArray array;
    if (!open_for_cast(object, reader->wanted, &view, &array))
        return false;
    Shape found = {array.ndim, array.sizes}, expected = {reader->ndim - dim, reader->sizes + dim};
    bool fits =
        shape_equal(found, expected) ||
        fail(PyExc_ValueError, "expected shape %s at dim %d, but found an array of shape %s",
             shape_text(expected).text, dim, shape_text(found).text);
    if (fits && reader->out) {
        foreign_array_copy(&array, reader->out, reader->dtype);
        reader->out += shape_checked_numel(found) * dtype_size(reader->dtype);
    } else if (fits) {
        note_dtype(reader, array.dtype);
    }
    PyBuffer_Release(&view);
    return fits;
}

static bool check_is_element(Variable *variable) {
    if (!warn_if_gradient_is_lost(variable))
        return false;
    return variable->numel == 1 ||
           fail(PyExc_ValueError,
                "a Variable inside a sequence must have one element, but has shape %s; use "
                "stack to join Variables",
                SHAPE_TEXT(variable));
}

/* Whether a plain copy gives what reading it would. */
static bool can_leave(const Reader *reader, const Variable *x) {
    return reader->left && x->device == DEVICE_CPU && !is_batched(x) && !x->storage->shrunk &&
           (!reader->out || x->dtype == reader->dtype ||
            (dtype_is_float(reader->dtype) && dtype_is_float(x->dtype)));
}

static bool leave(const Reader *reader, Variable *x, Scalar *value) {
    *value = real_scalar(0);
    if (!reader->out)
        return true;
    const Py_ssize_t position = (reader->out - reader->start) / dtype_size(reader->dtype);
    PyObject *pair = Py_BuildValue("(nO)", position, x);
    const bool is_listed = pair && PyList_Append(reader->left, pair) == 0;
    Py_XDECREF(pair);
    return is_listed;
}

static bool read_other_element(const Reader *reader, PyObject *object, Scalar *value,
                               DType *dtype) {
    /* An integer too large for int64 is still a good float. */
    bool stores_floats = reader->out && dtype_is_inexact(reader->dtype);
    if (PyLong_Check(object) && (stores_floats || !reader->out)) {
        *dtype = PyBool_Check(object) ? DTYPE_BOOL : DTYPE_INT64;
        *value = real_scalar(stores_floats ? PyLong_AsDouble(object) : 0);
        return value->real != -1 || !PyErr_Occurred();
    }
    if (is_variable(object)) {
        Variable *variable = (Variable *)object;
        const bool is_read = check_is_element(variable) &&
                             (can_leave(reader, variable) ? leave(reader, variable, value)
                                                          : variable_load_first(variable, value));
        *dtype = variable->dtype;
        return is_read;
    }
    *dtype = default_dtype;
    Conversion conversion = scalar_from_object(object, value);
    if (conversion == CONVERSION_FAILED && PyErr_ExceptionMatches(PyExc_OverflowError))
        return fail(PyExc_ValueError, "an integer in the data does not fit in 64 bits");
    if (conversion != WRONG_TYPE)
        return conversion == CONVERTED;
    PyObject *error = is_sequence(object) || reader->out ? PyExc_TypeError
                      : PyUnicode_Check(object)          ? PyExc_ValueError
                                                         : PyExc_RuntimeError;
    return fail(error, "expected a number at dim %d, but found %s", reader->ndim,
                Py_TYPE(object)->tp_name);
}

/* Reads a complex number, or a complex Variable of one element. */
static Conversion read_complex_element(Reader *reader, PyObject *object) {
    Complex128 value;
    DType dtype = dtype_to_complex(default_dtype);
    if (is_variable(object)) {
        Variable *variable = (Variable *)object;
        Element first;
        if (!dtype_is_complex(variable->dtype))
            return WRONG_TYPE;
        if (!check_is_element(variable) || !variable_fetch_first(variable, &first))
            return CONVERSION_FAILED;
        value = complex_load(&first, dtype = variable->dtype);
    } else {
        const Conversion conversion = complex_from_object(object, &value);
        if (conversion != CONVERTED)
            return conversion;
    }
    if (!reader->out) {
        note_dtype(reader, dtype);
        return CONVERTED;
    }
    if (!dtype_is_complex(reader->dtype) && reader->dtype != DTYPE_BOOL) {
        fail(PyExc_TypeError, "a complex number cannot be converted to %s",
             dtype_name(reader->dtype));
        return CONVERSION_FAILED;
    }
    complex_store(reader->out, reader->dtype, value);
    reader->out += dtype_size(reader->dtype);
    return CONVERTED;
}

static inline bool read_element(Reader *reader, PyObject *object) {
    const Conversion as_complex =
        is_plain(object) ? WRONG_TYPE : read_complex_element(reader, object);
    if (as_complex != WRONG_TYPE)
        return as_complex == CONVERTED;
    Scalar value;
    DType dtype = default_dtype;
    if (LIKELY(PyFloat_CheckExact(object)))
        value = real_scalar(PyFloat_AS_DOUBLE(object));
    else if (!read_other_element(reader, object, &value, &dtype))
        return false;
    if (!reader->out) {
        note_dtype(reader, dtype);
        return true;
    }
    if (!dtype_is_inexact(reader->dtype) && !scalar_check_fits(value, reader->dtype))
        return false;
    scalar_store(reader->out, reader->dtype, value);
    reader->out += dtype_size(reader->dtype);
    return true;
}

static bool read_sequence(Reader *reader, PyObject *sequence, int dim);

static inline bool read_item(Reader *reader, PyObject *object, int dim) {
    int array = is_array(object);
    if (array)
        return array > 0 && read_array(reader, object, dim);
    return dim == reader->ndim ? read_element(reader, object) : read_sequence(reader, object, dim);
}

/* Reads the Python floats at the start of a last dimension, which runs no code, and counts them. */
static Py_ssize_t read_floats(Reader *reader, PyObject *const *items, Py_ssize_t length) {
    Py_ssize_t count = 0;
    if (reader->out && !dtype_is_float(reader->dtype))
        return 0;
    for (; count < length && PyFloat_CheckExact(items[count]); count++)
        if (reader->out)
            store_real(reader->out, reader->dtype, count, PyFloat_AS_DOUBLE(items[count]));
    if (reader->out)
        reader->out += count * dtype_size(reader->dtype);
    else if (count)
        note_dtype(reader, default_dtype);
    return count;
}

static bool read_sequence(Reader *reader, PyObject *sequence, int dim) {
    if (!is_sequence(sequence))
        return fail(PyExc_TypeError, "expected a sequence at dim %d, but found %s", dim,
                    Py_TYPE(sequence)->tp_name);
    bool is_builtin = PyList_CheckExact(sequence) || PyTuple_CheckExact(sequence);
    Py_ssize_t length = is_builtin ? Py_SIZE(sequence) : PySequence_Size(sequence);
    if (length != reader->sizes[dim])
        return length >= 0 &&
               fail(PyExc_ValueError, "expected a sequence of length %lld at dim %d, but found %zd",
                    (long long)reader->sizes[dim], dim, length);
    Py_ssize_t i = 0;
    if (is_builtin && dim + 1 == reader->ndim)
        i = read_floats(reader, PySequence_Fast_ITEMS(sequence), length);
    for (; i < length; i++) {
        PyObject *item = PySequence_GetItem(sequence, i);
        bool done = item && read_item(reader, item, dim + 1);
        Py_XDECREF(item);
        if (!done || !heed_signals(i))
            return false;
    }
    /* A few shared lists can stand for a vast amount of data. */
    return dim == 0 || PyErr_CheckSignals() == 0;
}

/* An array alone is opened only once, since that can be a conversion, or the reading of a file. */
static Variable *copy_of_array(PyObject *object, const DType *dtype) {
    Py_buffer view;
    ForeignArray array;
    if (!open_for_cast(object, dtype, &view, &array))
        return NULL;
    Variable *result = variable_new(dtype ? *dtype : array.dtype, DEVICE_CPU,
                                    (Shape){array.ndim, array.sizes}, NULL);
    if (result)
        foreign_array_copy(&array, variable_fresh_data(result), result->dtype);
    PyBuffer_Release(&view);
    return result;
}

Variable *variable_from_nested_leaving(PyObject *data, const DType *dtype, PyObject *left) {
    int array = is_array(data);
    if (array)
        return array > 0 && check_c_stack() ? copy_of_array(data, dtype) : NULL;
    Reader reader;
    reader.wanted = dtype;
    reader.ndim = 0;
    reader.dtype = dtype ? *dtype : default_dtype;
    reader.has_elements = false;
    reader.out = NULL;
    reader.left = left;
    if (PyUnicode_Check(data))
        return fail(PyExc_TypeError, "expected numbers, but found a str");
    if (!check_c_stack() || !measure(&reader, data))
        return NULL;
    Shape shape = {reader.ndim, reader.sizes};
    if (checked_numel(shape, DTYPE_FLOAT64) < 0 || (!dtype && !read_item(&reader, data, 0)))
        return NULL;
    Variable *result = variable_new(reader.dtype, DEVICE_CPU, shape, NULL);
    if (!result)
        return NULL;
    Element nothing;
    reader.start = reader.out = result->numel ? variable_fresh_data(result) : nothing.bytes;
    if (!read_item(&reader, data, 0))
        Py_CLEAR(result);
    return result;
}

/* Making a float runs no code, so here the pointer stays good. */
static bool fill_with_floats(PyObject *list, const Variable *variable, int64_t offset) {
    const char *data = variable_read(variable);
    const int64_t step = strides_of(variable)[variable->ndim - 1];
    for (Py_ssize_t i = 0, count = PyList_GET_SIZE(list); i < count; i++, offset += step) {
        PyObject *item = PyFloat_FromDouble(load_real(data, variable->dtype, offset));
        if (!item)
            return false;
        PyList_SET_ITEM(list, i, item);
    }
    return true;
}

static PyObject *nested_from(Variable *variable, int dim, int64_t offset) {
    /* The pointer is taken anew each time, since making a list can run code that moves it. */
    if (dim == variable->ndim)
        return element_to_object(variable_read(variable) + offset * dtype_size(variable->dtype),
                                 variable->dtype);
    PyObject *list = PyList_New(variable->sizes[dim]);
    if (list && dim == variable->ndim - 1 && dtype_is_float(variable->dtype)) {
        if (!fill_with_floats(list, variable, offset))
            Py_CLEAR(list);
        return list;
    }
    for (int64_t i = 0; list && i < variable->sizes[dim]; i++) {
        PyObject *item = nested_from(variable, dim + 1, offset + i * strides_of(variable)[dim]);
        PyList_SET_ITEM(list, i, item);
        if (!item || (dim + 1 < variable->ndim ? PyErr_CheckSignals() < 0 : !heed_signals(i)))
            Py_CLEAR(list);
    }
    return list;
}

PyObject *variable_to_nested(Variable *variable) {
    bool can_read = variable_check_readable(variable) && check_item_count(shape_of(variable));
    if (can_read)
        TELL_MODE(read, variable, false);
    return can_read ? nested_from(variable, 0, 0) : NULL;
}
