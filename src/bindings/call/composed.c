/* Ops whose body is a Python function (see varlib/_composed/compose.py). They go through the same
 * parser and forms as any other, and the function gets the checked arguments back as plain objects.
 */
#include "bindings/slots.h"

#include "bindings/call/callable.h"
#include "bindings/call/signature.h"
#include "dispatch/checks.h"
#include "interop/numbers.h"
#include "ops/common/in_place.h"
#include "ops/common/named_tuple.h"
#include "ops/ops.h"
#include "variable/device_object.h"
#include "variable/dtype_object.h"
#include "variable/overrides.h"
#include "variable/size_object.h"

/* Lives for the rest of the process, and so do the objects that it points into. */
typedef struct {
    OpDefinition definition;
    Signature *signature;
    PyObject *function;
    PyObject *keywords; /* the names of the keyword-only parameters, or NULL if there are none */
} Composed;

static PyObject *number_to_object(const Variable *number) {
    if (!dtype_is_complex(number->dtype))
        return scalar_to_object(number_value(number));
    return element_to_object(&(Complex128){complex_number_value(number)}, DTYPE_COMPLEX128);
}

static PyObject *argument_to_object(const Argument *arg, ParameterType type) {
    if (arg->is_none)
        Py_RETURN_NONE;
    switch (type) {
    case TYPE_TENSOR:
    case TYPE_OPERAND:
        return arg->tensor->flags & IS_NUMBER ? number_to_object(arg->tensor)
                                              : Py_NewRef(arg->tensor);
    case TYPE_TENSORS:
        return tuple_of_variables(arg->tensors.items, arg->tensors.count);
    case TYPE_NUMBER:
        return scalar_to_object(arg->number);
    case TYPE_ANY_NUMBER:
        return arg->is_complex ? element_to_object(&arg->complex_number, DTYPE_COMPLEX128)
                               : scalar_to_object(arg->number);
    case TYPE_INT:
        return PyLong_FromLongLong(arg->integer);
    case TYPE_FLOAT:
        return PyFloat_FromDouble(arg->real);
    case TYPE_BOOL:
    case TYPE_FLAG:
        return PyBool_FromLong(arg->flag);
    case TYPE_STR:
        return PyUnicode_FromString(arg->text);
    case TYPE_INTS:
    case TYPE_SIZES:
        return tuple_from_integers(arg->ints.values, arg->ints.count);
    case TYPE_DTYPE:
        return Py_NewRef(dtype_object(arg->dtype));
    case TYPE_DEVICE:
        return Py_NewRef(device_object(arg->device));
    case TYPE_MEMORY_FORMAT:
        return Py_NewRef(format_objects[arg->format]);
    case TYPE_LAYOUT:
        return Py_NewRef(strided_object);
    case TYPE_GENERATOR:
        return Py_NewRef(arg->generator);
    default:
        return Py_NewRef(arg->object);
    }
}

/* Calls with the items of the last positional argument, which is a tuple, in its place. */
static PyObject *call_spread(const Composed *op, PyObject *const *args) {
    const int count = op->signature->count, last = op->signature->positional_count - 1;
    if (!PyTuple_Check(args[last]))
        return fail(PyExc_TypeError, "expected integers, not %s", Py_TYPE(args[last])->tp_name);
    const Py_ssize_t spread = PyTuple_GET_SIZE(args[last]);
    PyObject **all = PyMem_New(PyObject *, count + spread);
    if (!all)
        return PyErr_NoMemory();
    memcpy(all, args, last * sizeof *all);
    memcpy(all + last, PySequence_Fast_ITEMS(args[last]), spread * sizeof *all);
    memcpy(all + last + spread, args + last + 1, (count - last - 1) * sizeof *all);
    PyObject *result = PyObject_Vectorcall(op->function, all, last + spread, op->keywords);
    PyMem_Free(all);
    return result;
}

/* As when a function ends in squeeze. Users could not detach such a result in place. */
static bool is_view_of_temporary(PyObject *result) {
    const Variable *x = (Variable *)result;
    return is_variable(result) && x->base && Py_REFCNT(x) == 1 && Py_REFCNT(x->base) == 1 &&
           x->numel == x->base->numel && !view_history_is_stale(x);
}

static PyObject *run_function(const Composed *op, const Call *call) {
    const Signature *signature = op->signature;
    PyObject *args[MAX_PARAMETERS] = {NULL}, *result = NULL;
    int count = 0;
    while (count < signature->count && (args[count] = argument_to_object(
                                            &call->args[count], signature->parameters[count].type)))
        count++;
    if (count == signature->count)
        result = signature->is_variadic
                     ? call_spread(op, args)
                     : PyObject_Vectorcall(op->function, args, signature->positional_count,
                                           op->keywords);
    while (count > 0)
        Py_DECREF(args[--count]);
    if (!result)
        unname_error();
    else if (is_view_of_temporary(result))
        no_longer_a_view((Variable *)result);
    return result;
}

static bool write_back(Variable *target, PyObject *object) {
    if (!is_variable(object))
        return fail(PyExc_TypeError, "the result is not a Variable");
    Variable *result = (Variable *)object;
    if (!dtype_can_cast(result->dtype, target->dtype))
        return fail(PyExc_RuntimeError, "result type %s can't be cast to the target's dtype %s",
                    dtype_name(result->dtype), dtype_name(target->dtype));
    if (!variable_lock_layout(result))
        return false;
    bool written = assign(target, result);
    variable_unlock_layout(result);
    return written;
}

/* The function works on a clone, since the graph may save what it is given. */
static Variable *run_in_place(const Composed *op, const Call *call) {
    Variable *target = call->args[0].tensor;
    Call on_clone = *call;
    Variable *clone = on_clone.args[0].tensor = op_clone(target);
    PyObject *result = clone ? run_function(op, &on_clone) : NULL;
    Py_XDECREF(clone);
    bool written = result && write_back(target, result);
    Py_XDECREF(result);
    return written ? variable_ref(target) : NULL;
}

static void *call_composed(const Call *call);

/* The default device is for the user's factories, and not for those within an op. */
static OUT_OF_LINE void *call_without_default_device(const Call *call) {
    PyObject *device = swap_thread_setting(&default_device, NULL);
    void *result = call_composed(call);
    Py_XDECREF(swap_thread_setting(&default_device, device));
    return result;
}

static void *call_composed(const Call *call) {
    if (UNLIKELY(overriders) && default_device)
        return call_without_default_device(call);
    return call->in_place ? (void *)run_in_place(call->detail, call)
                          : (void *)run_function(call->detail, call);
}

static bool name_keywords(Composed *op) {
    const Signature *signature = op->signature;
    const int first = signature->positional_count;
    if (first < signature->count && !(op->keywords = PyTuple_New(signature->count - first)))
        return false;
    for (int i = first; i < signature->count; i++)
        PyTuple_SET_ITEM(op->keywords, i - first, Py_NewRef(signature->parameters[i].name));
    return true;
}

static PyObject *define_op(PyObject *module, PyObject *args) {
    Composed *op = PyMem_RawCalloc(1, sizeof(Composed));
    if (!op)
        return PyErr_NoMemory();
    OpDefinition *definition = &op->definition;
    *definition = (OpDefinition){.call = call_composed, .detail = op};
    if (!PyArg_ParseTuple(args, "szIO:_define_op", &definition->signature, &definition->doc,
                          &definition->forms, &op->function) ||
        !(op->signature = signature_parse(definition))) {
        PyMem_RawFree(op);
        return NULL;
    }
    Py_INCREF(args);
    const Signature *signature = op->signature;
    if (definition->forms & (IN_PLACE | MUTATES) &&
        (signature->count == 0 || signature->parameters[0].type != TYPE_TENSOR ||
         signature->parameters[0].allows_none))
        return fail(PyExc_ValueError, "%s has no Tensor to write to", definition->signature);
    return name_keywords(op) && register_op(module, definition, 0) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *defer_ops(PyObject *module, PyObject *args) {
    PyObject *home, *text;
    int are_methods;
    if (!PyArg_ParseTuple(args, "UUp:_defer_ops", &home, &text, &are_methods))
        return NULL;
    if (!PyUnicode_IS_ASCII(text))
        return fail(PyExc_ValueError, "_defer_ops: the names %R are not ASCII", text);
    PyObject *names = PyUnicode_Split(text, NULL, -1);
    for (Py_ssize_t i = 0; names && i < PyList_GET_SIZE(names); i++)
        if (!defer_op(module, PyList_GET_ITEM(names, i), are_methods ? METHOD : FUNCTION, home))
            Py_CLEAR(names);
    if (names)
        Py_SETREF(names, Py_NewRef(Py_None));
    return names;
}

PyMethodDef composed_functions[] = {
    {"_defer_ops", defer_ops, METH_VARARGS,
     "_defer_ops(module, names, are_methods, /)\n--\n\nAdds ops that the module will define."},
    {"_define_op", define_op, METH_VARARGS,
     "_define_op(signature, doc, forms, function, /)\n--\n\nMakes a Python function an op."},
    {0},
};
