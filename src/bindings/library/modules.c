/* Calling an nn.Module, and the loop of a Sequential. Any Python code may change a Module, so
 * nothing here is cached, and whatever is in use is held. */
#include "bindings/slots.h"

#include "base/compiler.h"
#include "variable/c_stack.h"

static struct {
    PyObject *forward, *call_impl, *may_have_hooks;
} names;

static PyTypeObject *base_type; /* kept for the life of the process */

/* 1, 0, or -1 with an exception. */
static int may_have_hooks(PyObject *module) {
    PyObject *flag = PyObject_GetAttr(module, names.may_have_hooks);
    int answer = !flag ? -1 : flag != Py_False;
    Py_XDECREF(flag);
    return answer;
}

/* items[0] is the module, and may be overwritten for the length of the call. */
static PyObject *call_forward(PyObject **items, Py_ssize_t count) {
    return PyObject_VectorcallMethod(names.forward, items, count | PY_VECTORCALL_ARGUMENTS_OFFSET,
                                     NULL);
}

static PyObject *module_call(PyObject *self, PyObject *args, PyObject *kwargs) {
    int hooked = check_c_stack() ? may_have_hooks(self) : -1;
    if (UNLIKELY(hooked < 0))
        return NULL;
    PyObject *items[8] = {self};
    Py_ssize_t count = PyTuple_GET_SIZE(args);
    if (!hooked && !kwargs && count < COUNT_OF(items)) {
        for (Py_ssize_t i = 0; i < count; i++)
            items[1 + i] = PyTuple_GET_ITEM(args, i);
        return call_forward(items, 1 + count);
    }
    PyObject *method = PyObject_GetAttr(self, hooked ? names.call_impl : names.forward);
    PyObject *result = method ? PyObject_Call(method, args, kwargs) : NULL;
    Py_XDECREF(method);
    return result;
}

/* layer(input), with no tuple if the layer is a Module that keeps the usual __call__. */
static PyObject *call_layer(PyObject *layer, PyObject *input) {
    int takes_long_way = Py_TYPE(layer)->tp_call != module_call ? 1 : may_have_hooks(layer);
    if (takes_long_way)
        return takes_long_way < 0 ? NULL : PyObject_CallOneArg(layer, input);
    return call_forward((PyObject *[]){layer, input}, 2);
}

static PyObject *call_in_turn(PyObject *Py_UNUSED(module), PyObject *const *args,
                              Py_ssize_t count) {
    if (count != 2 || !PyDict_Check(args[0]))
        return PyErr_Format(PyExc_TypeError, "Sequential: expected a dict of modules and an input");
    if (!check_c_stack())
        return NULL;
    PyObject *layers = args[0], *value = Py_NewRef(args[1]), *layer;
    Py_ssize_t position = 0, size = PyDict_GET_SIZE(layers);
    while (value && PyDict_Next(layers, &position, NULL, &layer)) {
        Py_INCREF(layer);
        Py_SETREF(value, call_layer(layer, value));
        Py_DECREF(layer);
        if (value && PyDict_GET_SIZE(layers) != size)
            Py_SETREF(value, PyErr_Format(PyExc_RuntimeError,
                                          "Sequential: a module was added or removed in a call"));
    }
    return value;
}

/* A class that has a __getattr__ gets a slot that slows every attribute, and that the interpreter
 * cannot specialize. Python puts that slot back if the class or a base is given another. */
static PyObject *skip_getattr(PyObject *Py_UNUSED(module), PyObject *object) {
    PyTypeObject *type = (PyTypeObject *)object;
    if (!PyType_Check(object) || !PyType_IsSubtype(type, base_type))
        return PyErr_Format(PyExc_TypeError, "_skip_getattr: expected a class of Module");
    type->tp_getattro = PyObject_GenericGetAttr;
    PyType_Modified(type);
    Py_RETURN_NONE;
}

static PyMethodDef functions[] = {
    {"_skip_getattr", skip_getattr, METH_O,
     "_skip_getattr(cls, /)\n--\n\nMakes lookups in the class's instances ignore __getattr__."},
    {"_call_in_turn", FAST_CALL(call_in_turn),
     "_call_in_turn(layers, input, /)\n--\n\nCalls each value of a dict on the last one's result."},
    {0},
};

/* A heap type with no fields and no __new__, so that Modules are laid out, mixed with other bases
 * and pickled as if they came straight from `object`. */
static PyType_Spec base_spec = {
    .name = "varlib._varext._ModuleBase",
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
    .slots = (PyType_Slot[]){{Py_tp_call, module_call},
                             {Py_tp_doc, "Calling one runs its hooks and its forward method."},
                             {0}},
};

bool modules_init(PyObject *module) {
    if (!(names.forward = PyUnicode_InternFromString("forward")) ||
        !(names.call_impl = PyUnicode_InternFromString("_call_impl")) ||
        !(names.may_have_hooks = PyUnicode_InternFromString("_may_have_hooks")))
        return false;
    base_type = (PyTypeObject *)PyType_FromSpec(&base_spec);
    return base_type && PyModule_AddType(module, base_type) == 0 &&
           PyModule_AddFunctions(module, functions) == 0;
}
