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

/* A program meets few shapes, and asks for them again and again. So the latest Size for each hash
 * of the usual ranks is kept, and handed out again. */
#define MOST_KEPT_DIMS 5
#define HASH_BITS 8

typedef struct {
    PyObject *size;
    int64_t values[MOST_KEPT_DIMS];
} KeptSize;

PyObject *size_from_shape(Shape shape) {
    static KeptSize table[1 << HASH_BITS];
    if (shape.ndim > MOST_KEPT_DIMS)
        return pack(&SizeType, shape.sizes, shape.ndim);
    uint64_t hash = 0;
    for (int d = 0; d < shape.ndim; d++)
        hash = (hash + shape.sizes[d] + 1) * 0x9E3779B97F4A7C15;
    KeptSize *kept = &table[hash >> (64 - HASH_BITS)];
    if (LIKELY(kept->size && shape_equal(shape, (Shape){Py_SIZE(kept->size), kept->values})))
        return Py_NewRef(kept->size);
    KeptSize fresh = {NULL}; /* allocating can run code that changes the shape, or the table */
    for (int d = 0; d < shape.ndim; d++)
        fresh.values[d] = shape.sizes[d];
    if (!(fresh.size = pack(&SizeType, fresh.values, shape.ndim)))
        return NULL;
    PyObject *evicted = kept->size;
    *kept = fresh;
    Py_XDECREF(evicted);
    return Py_NewRef(fresh.size);
}

/* Sizes that are being gathered from tuples, as long as they are few and plain. */
typedef struct {
    int count;
    int64_t values[MOST_KEPT_DIMS];
} Gathered;

static bool gather(Gathered *sizes, PyObject *const *items, Py_ssize_t count) {
    if (count > MOST_KEPT_DIMS - sizes->count)
        return false;
    int overflow = 0;
    for (Py_ssize_t i = 0; !overflow && i < count; i++) {
        if (!PyLong_CheckExact(items[i]))
            return false;
        sizes->values[sizes->count++] = PyLong_AsLongLongAndOverflow(items[i], &overflow);
    }
    return !overflow;
}

static bool gather_all(Gathered *sizes, PyObject *sequence) {
    return (PyTuple_CheckExact(sequence) || Py_IS_TYPE(sequence, &SizeType) ||
            PyList_CheckExact(sequence)) &&
           gather(sizes, PySequence_Fast_ITEMS(sequence), Py_SIZE(sequence));
}

static PyObject *size_from_gathered(const Gathered *sizes) {
    return size_from_shape((Shape){sizes->count, sizes->values});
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

static PyObject *size_vectorcall(PyObject *Py_UNUSED(type), PyObject *const *args, size_t nargsf,
                                 PyObject *keywords) {
    const Py_ssize_t count = PyVectorcall_NARGS(nargsf);
    if (count > 1 || (keywords && PyTuple_GET_SIZE(keywords)))
        return PyErr_Format(PyExc_TypeError, "Size: expected one sequence of sizes, by position");
    Gathered sizes = {0};
    if (count == 0 || gather_all(&sizes, args[0]))
        return size_from_gathered(&sizes);
    PyObject *packed = PyTuple_Pack(1, args[0]);
    if (packed)
        Py_SETREF(packed, size_new(&SizeType, packed, NULL));
    return packed;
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
    if (!PySlice_Check(key))
        return PyTuple_Type.tp_as_mapping->mp_subscript(self, key);
    Py_ssize_t start, stop, step;
    if (PySlice_Unpack(key, &start, &stop, &step) < 0)
        return NULL;
    const Py_ssize_t count = PySlice_AdjustIndices(PyTuple_GET_SIZE(self), &start, &stop, step);
    Gathered sizes = {0};
    if (step == 1 && gather(&sizes, PySequence_Fast_ITEMS(self) + start, count))
        return size_from_gathered(&sizes);
    return as_size(PyTuple_Type.tp_as_mapping->mp_subscript(self, key));
}

static PyObject *size_concat(PyObject *self, PyObject *other) {
    Gathered sizes = {0};
    if (PyTuple_Check(other) && gather_all(&sizes, self) && gather_all(&sizes, other))
        return size_from_gathered(&sizes);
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
    .tp_vectorcall = size_vectorcall,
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
