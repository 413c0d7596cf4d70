#include "variable/size_object.h"

#include "variable/format_object.h"
#include "variable/limits.h"

/* Its items are NULL. */
static PyObject *new_tuple(PyTypeObject *type, Py_ssize_t count) {
    PyObject *tuple = type == &PyTuple_Type ? PyTuple_New(count) : type->tp_alloc(type, count);
#if PY_VERSION_HEX >= 0x030E0000
    if (tuple && type != &PyTuple_Type)
        ((PyTupleObject *)tuple)->ob_hash = -1; /* not computed yet */
#endif
    return tuple;
}

static PyObject *pack(PyTypeObject *type, const int64_t *values, int count) {
    int64_t copied[MAX_DIMS];
    for (int i = 0; i < count; i++)
        copied[i] = values[i];
    PyObject *tuple = new_tuple(type, count);
    for (int i = 0; tuple && i < count; i++) {
        PyObject *item = PyLong_FromLongLong(copied[i]);
        if (!item)
            Py_CLEAR(tuple);
        else
            PyTuple_SET_ITEM(tuple, i, item);
    }
    return tuple;
}

PyObject *size_from_shape(Shape shape) {
    return pack(&SizeType, shape.sizes, shape.ndim);
}

PyObject *tuple_from_integers(const int64_t *values, int count) {
    return pack(&PyTuple_Type, values, count);
}

static PyObject *size_new(PyTypeObject *type, PyObject *args, PyObject *kwargs) {
    PyObject *given = PyTuple_GET_SIZE(args) == 1 ? PyTuple_GET_ITEM(args, 0) : NULL;
    args = given && !PyTuple_Check(given) ? Py_BuildValue("(N)", tuple_from_iterable(given))
                                          : Py_NewRef(args);
    PyObject *self = args ? PyTuple_Type.tp_new(type, args, kwargs) : name_error("Size");
    Py_XDECREF(args);
    for (Py_ssize_t i = 0; self && i < PyTuple_GET_SIZE(self); i++) {
        PyObject *size = PyNumber_Index(PyTuple_GET_ITEM(self, i));
        if (!size)
            Py_CLEAR(self);
        else
            Py_SETREF(((PyTupleObject *)self)->ob_item[i], size);
    }
    return self;
}

static bool holds_only_ints(PyObject *tuple) {
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(tuple); i++)
        if (!PyLong_CheckExact(PyTuple_GET_ITEM(tuple, i)))
            return false;
    return true;
}

/* Consumes the result of a tuple's operation. */
static PyObject *as_size(PyObject *result) {
    if (!result || !PyTuple_CheckExact(result))
        return result;
    PyObject *size = holds_only_ints(result) ? new_tuple(&SizeType, PyTuple_GET_SIZE(result))
                                             : PyObject_CallOneArg((PyObject *)&SizeType, result);
    for (Py_ssize_t i = 0; size && i < PyTuple_GET_SIZE(size) && !PyTuple_GET_ITEM(size, i); i++)
        PyTuple_SET_ITEM(size, i, Py_NewRef(PyTuple_GET_ITEM(result, i)));
    Py_DECREF(result);
    return size;
}

static PyObject *size_subscript(PyObject *self, PyObject *key) {
    return as_size(PyTuple_Type.tp_as_mapping->mp_subscript(self, key));
}

static PyObject *size_concat(PyObject *self, PyObject *other) {
    return as_size(PyTuple_Type.tp_as_sequence->sq_concat(self, other));
}

/* Python asks this before a tuple's own concatenation, so that `(1,) + size` is a Size too. A
 * tuple of other things, such as slices or labels, stays a tuple. */
static PyObject *size_add(PyObject *left, PyObject *right) {
    if (!PyTuple_Check(left) || !PyTuple_Check(right))
        Py_RETURN_NOTIMPLEMENTED;
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(left); i++)
        if (!PyLong_Check(PyTuple_GET_ITEM(left, i)))
            Py_RETURN_NOTIMPLEMENTED;
    return size_concat(left, right);
}

static PyObject *size_repeat(PyObject *self, Py_ssize_t count) {
    return as_size(PyTuple_Type.tp_as_sequence->sq_repeat(self, count));
}

static PyObject *size_repr(PyObject *self) {
    PyObject *list = PySequence_List(self);
    if (list)
        Py_SETREF(list, PyUnicode_FromFormat("%s.Size(%R)", package_in_reprs, list));
    return list;
}

static PyObject *size_numel(PyObject *self, PyObject *Py_UNUSED(ignored)) {
    PyObject *product = PyLong_FromLong(1);
    for (Py_ssize_t i = 0; product && i < PyTuple_GET_SIZE(self); i++)
        Py_SETREF(product, PyNumber_Multiply(product, PyTuple_GET_ITEM(self, i)));
    return product;
}

static PyObject *size_reduce(PyObject *self, PyObject *Py_UNUSED(ignored)) {
    return Py_BuildValue("O(N)", &SizeType, PySequence_List(self));
}

PyTypeObject SizeType = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "varlib.Size",
    .tp_doc = "Size(sizes=(), /)\n--\n\nA shape: a tuple of integers.",
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = size_new,
    .tp_repr = size_repr,
    .tp_as_number = &(PyNumberMethods){.nb_add = size_add},
    .tp_as_mapping = &(PyMappingMethods){.mp_subscript = size_subscript},
    .tp_as_sequence = &(PySequenceMethods){.sq_concat = size_concat, .sq_repeat = size_repeat},
    .tp_methods =
        (PyMethodDef[]){
            {"numel", size_numel, METH_NOARGS, "numel($self)\n--\n\nThe product of the sizes."},
            {"__reduce__", size_reduce, METH_NOARGS, NULL},
            {0},
        },
};

bool size_init(PyObject *module) {
    SizeType.tp_base = &PyTuple_Type;
    return PyModule_AddType(module, &SizeType) == 0;
}
