#include "bindings/call/overriding.h"

#include "bindings/call/operands.h"
#include "bindings/slots.h"
#include "interop/python_module.h"
#include "ops/ops.h"
#include "variable/c_stack.h"

/* As in varlib/overrides.py. */
enum { ALL_ENABLED, ONLY_MODES, ALL_DISABLED };
static _Thread_local int enabled_overrides;

/* The next call that would be overridden runs as it is. */
static _Thread_local bool skips_one_call;

/* Finding the arguments that override. */

#define NESTING 2 /* as in x[:, [y]] */

/* Keeps one object of each class, from left to right but a subclass before its bases. */
static bool add_in_order(PyObject *found, PyObject *object) {
    Py_ssize_t place = PyList_GET_SIZE(found);
    for (Py_ssize_t i = place - 1; i >= 0; i--) {
        PyTypeObject *type = Py_TYPE(PyList_GET_ITEM(found, i));
        if (Py_IS_TYPE(object, type))
            return true;
        if (PyObject_TypeCheck(object, type))
            place = i;
    }
    return PyList_Insert(found, place, object) == 0;
}

static bool search_items(PyObject *sequence, int depth, PyObject *found);

/* Adds whatever overrides to the list `found`, and is true on failure. Without a list, it is true
 * if anything overrides. */
ALWAYS_INLINE bool search(PyObject *object, int depth, PyObject *found) {
    PyTypeObject *type = Py_TYPE(object);
    if (PyType_HasFeature(type, Py_TPFLAGS_HEAPTYPE) &&
        (!is_variable(object) || ((Variable *)object)->flags & OVERRIDES) && type_overrides(type))
        return !found || !add_in_order(found, object);
    return PyType_HasFeature(type, Py_TPFLAGS_LIST_SUBCLASS | Py_TPFLAGS_TUPLE_SUBCLASS) &&
           depth > 0 && search_items(object, depth - 1, found);
}

static bool search_items(PyObject *sequence, int depth, PyObject *found) {
    /* Only an index has lists that matter within it. A long list may repeat another long one. */
    if (PySequence_Fast_GET_SIZE(sequence) > MAX_DIMS)
        depth = 0;
    bool stops = false;
    for (Py_ssize_t i = 0; !stops && i < PySequence_Fast_GET_SIZE(sequence); i++) {
        PyObject *item = Py_NewRef(PySequence_Fast_GET_ITEM(sequence, i));
        stops = search(item, depth, found);
        Py_DECREF(item);
    }
    return stops;
}

static bool has_function_mode(void) {
    return UNLIKELY(overriders) && function_modes && enabled_overrides != ALL_DISABLED;
}

bool has_override(PyObject *const *objects, Py_ssize_t count) {
    bool is_found = has_function_mode();
    for (Py_ssize_t i = 0; !is_found && i < count; i++)
        is_found = search(objects[i], NESTING, NULL);
    if (LIKELY(!is_found))
        return false;
    TELL_MODE(escape, "__torch_function__"); /* a replay could not tell whether it is disabled */
    if (enabled_overrides != ALL_ENABLED && !has_function_mode())
        return false;
    const bool skips = skips_one_call;
    skips_one_call = false;
    return !skips;
}

bool has_one_override(PyObject *self) {
    return (((Variable *)self)->flags & OVERRIDES || active_modes) && has_override(&self, 1);
}

/* Calling them. */

typedef struct {
    PyObject *function, *types, *args, *kwargs;
} Request;

static PyObject *ask(PyObject *overrider, const Request *request) {
    PyObject *args[] = {overrider, request->function, request->types, request->args,
                        request->kwargs};
    return PyObject_VectorcallMethod(override_name, args, COUNT_OF(args), NULL);
}

/* Gives the modes as they were. It allocates nothing, so that a block can always end. */
static PyObject *leave_innermost_mode(void) {
    PyObject *outer =
        PyTuple_GET_SIZE(function_modes) > 1 ? PyTuple_GET_ITEM(function_modes, 1) : NULL;
    return swap_thread_setting(&function_modes, Py_XNewRef(outer));
}

/* The mode is off while it runs, so that it can call the function. */
static PyObject *ask_mode(const Request *request) {
    PyObject *modes = leave_innermost_mode();
    PyObject *result = ask(PyTuple_GET_ITEM(modes, 0), request);
    Py_XDECREF(swap_thread_setting(&function_modes, modes));
    return result;
}

static PyObject *ask_in_turn(PyObject *found, const Request *request) {
    PyObject *result = has_function_mode() ? ask_mode(request) : Py_NewRef(Py_NotImplemented);
    for (Py_ssize_t i = 0; result == Py_NotImplemented && i < PyList_GET_SIZE(found); i++)
        Py_SETREF(result, ask(PyList_GET_ITEM(found, i), request));
    if (result == Py_NotImplemented)
        Py_SETREF(result, PyErr_Format(PyExc_TypeError,
                                       "no implementation found for %R on types that implement "
                                       "__torch_function__: %R",
                                       request->function, request->types));
    return result;
}

static PyObject *types_of(PyObject *found) {
    PyObject *types = PyTuple_New(PyList_GET_SIZE(found));
    for (Py_ssize_t i = 0; types && i < PyTuple_GET_SIZE(types); i++)
        PyTuple_SET_ITEM(types, i, Py_NewRef(Py_TYPE(PyList_GET_ITEM(found, i))));
    return types;
}

/* Asks the mode, and whatever overrides among the relevant objects. */
static PyObject *dispatch(Request request, PyObject *const *relevant, Py_ssize_t count) {
    PyObject *found = check_c_stack() ? PyList_New(0) : NULL, *result = NULL;
    for (Py_ssize_t i = 0; found && enabled_overrides == ALL_ENABLED && i < count; i++)
        if (search(relevant[i], NESTING, found))
            Py_CLEAR(found);
    if (found && (request.types = types_of(found))) {
        result = ask_in_turn(found, &request);
        Py_DECREF(request.types);
    }
    Py_XDECREF(found);
    return result;
}

PyObject *call_override(PyObject *function, PyObject *const *args, Py_ssize_t count,
                        PyObject *keywords) {
    Py_ssize_t total = count + (keywords ? PyTuple_GET_SIZE(keywords) : 0);
    PyObject *positional, *named;
    if (!pack_arguments(args, count, keywords, &positional, &named))
        return NULL;
    PyObject *result = dispatch((Request){function, NULL, positional, named}, args, total);
    Py_DECREF(positional);
    Py_DECREF(named);
    return result;
}

PyObject *call_attribute_override(const char *name, const char *access, PyObject *const *args,
                                  Py_ssize_t count) {
    PyObject *function = PyObject_GetAttrString((PyObject *)&VariableType, name);
    if (function && access)
        Py_SETREF(function, PyObject_GetAttrString(function, access));
    if (function)
        Py_SETREF(function, call_override(function, args, count, NULL));
    return function;
}

PyObject *call_method_override(const char *name, PyObject *const *args, Py_ssize_t count) {
    return call_attribute_override(name, NULL, args, count);
}

PyObject *call_self_override(const char *name, PyObject *self) {
    return call_method_override(name, &self, 1);
}

int truth_of_override(const char *name, PyObject *const *args, Py_ssize_t count) {
    PyObject *result = call_method_override(name, args, count);
    int truth = result && check_c_stack() ? PyObject_IsTrue(result) : -1;
    Py_XDECREF(result);
    return truth;
}

/* Variable.__torch_function__. */

static bool parse_request(PyObject *args, PyObject *kwargs, Request *request) {
    static char *keywords[] = {"func", "types", "args", "kwargs", NULL};
    *request = (Request){.kwargs = Py_None};
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "OO|OO:__torch_function__", keywords,
                                     &request->function, &request->types, &request->args,
                                     &request->kwargs))
        return false;
    return request->kwargs == Py_None || PyDict_Check(request->kwargs) ||
           fail(PyExc_TypeError, "__torch_function__: kwargs must be a dict or None, not %s",
                Py_TYPE(request->kwargs)->tp_name);
}

static PyObject *call_as_plain(const Request *request) {
    PyObject *args = request->args ? PySequence_Tuple(request->args) : PyTuple_New(0);
    if (!args)
        return NULL;
    const int previous = enabled_overrides;
    enabled_overrides = previous == ALL_ENABLED ? ONLY_MODES : previous;
    PyObject *result =
        PyObject_Call(request->function, args, request->kwargs == Py_None ? NULL : request->kwargs);
    enabled_overrides = previous;
    Py_DECREF(args);
    return result;
}

static void *run_alias(const void *source) {
    return op_alias((Variable *)source);
}

/* The value, with a view of class `type` for each Variable in it that is of another. */
static PyObject *in_class(PyObject *value, PyTypeObject *type) {
    if (is_variable(value) && !PyObject_TypeCheck(value, type))
        return (PyObject *)variable_into_type((Variable *)run_on_one(run_alias, (Variable *)value),
                                              type);
    if (!PyTuple_Check(value) && !PyList_Check(value))
        return Py_NewRef(value);
    PyObject *items = check_c_stack() ? list_of_items(value) : NULL;
    bool has_changed = false;
    for (Py_ssize_t i = 0; items && i < PyList_GET_SIZE(items); i++) {
        PyObject *item = in_class(PyList_GET_ITEM(items, i), type);
        has_changed |= item != PyList_GET_ITEM(items, i);
        if (!item || PyList_SetItem(items, i, item) < 0)
            Py_CLEAR(items);
    }
    if (items)
        Py_SETREF(items, has_changed ? PyObject_CallOneArg((PyObject *)Py_TYPE(value), items)
                                     : Py_NewRef(value));
    return items;
}

/* The getters whose result is an attribute that must keep its identity. */
static PyObject *unwrapped_getters;

/* 1, 0, or -1 with an exception. */
static int derives_from_all(PyObject *type, PyObject *types) {
    PyObject *bases = PySequence_Tuple(types);
    int answer = bases ? 1 : -1;
    for (Py_ssize_t i = 0; answer == 1 && i < PyTuple_GET_SIZE(bases); i++)
        answer = PyObject_IsSubclass(type, PyTuple_GET_ITEM(bases, i));
    Py_XDECREF(bases);
    return answer;
}

static PyObject *keep_class(PyObject *type, PyObject *args, PyObject *kwargs) {
    Request request;
    int applies =
        parse_request(args, kwargs, &request) ? derives_from_all(type, request.types) : -1;
    if (applies <= 0)
        return applies < 0 ? NULL : Py_NewRef(Py_NotImplemented);
    int stays = PySequence_Contains(unwrapped_getters, request.function);
    PyObject *result = stays < 0 ? NULL : call_as_plain(&request);
    if (result && !stays)
        Py_SETREF(result, in_class(result, (PyTypeObject *)type));
    return result;
}

static PyMethodDef default_override = {
    "__torch_function__", (PyCFunction)(void (*)(void))keep_class,
    METH_VARARGS | METH_KEYWORDS | METH_CLASS,
    "__torch_function__($type, func, types, args=(), kwargs=None)\n--\n\n"
    "Calls func as on plain Variables, and gives its results this class."};

/* The inner parts of varlib.overrides. */

static PyObject *opt_out(PyObject *Py_UNUSED(module), PyObject *args, PyObject *kwargs) {
    Request request;
    return parse_request(args, kwargs, &request) ? call_as_plain(&request) : NULL;
}

static PyObject *any_overrides(PyObject *Py_UNUSED(module), PyObject *const *args,
                               Py_ssize_t count) {
    return PyBool_FromLong(count > 0 && has_override(args, count));
}

static PyObject *call_overrides(PyObject *Py_UNUSED(module), PyObject *args) {
    Request request;
    PyObject *relevant;
    if (!PyArg_ParseTuple(args, "OO!O!O!:_call_overrides", &request.function, &PyTuple_Type,
                          &relevant, &PyTuple_Type, &request.args, &PyDict_Type, &request.kwargs))
        return NULL;
    return dispatch(request, PySequence_Fast_ITEMS(relevant), PyTuple_GET_SIZE(relevant));
}

static PyObject *push_mode(PyObject *Py_UNUSED(module), PyObject *mode) {
    PyObject *outer = Py_XNewRef(function_modes), *modes = PyTuple_Pack(1 + !!outer, mode, outer);
    Py_XDECREF(outer);
    if (!modes)
        return NULL;
    Py_XDECREF(swap_thread_setting(&function_modes, modes));
    Py_RETURN_NONE;
}

static PyObject *pop_mode(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored)) {
    if (!function_modes)
        return PyErr_Format(PyExc_RuntimeError, "this thread is in no TorchFunctionMode");
    PyObject *modes = leave_innermost_mode(), *mode = Py_NewRef(PyTuple_GET_ITEM(modes, 0));
    Py_DECREF(modes);
    return mode;
}

static PyObject *get_modes(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored)) {
    return Py_NewRef(function_modes ? function_modes : Py_None);
}

static PyObject *get_enabled(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored)) {
    return PyLong_FromLong(enabled_overrides);
}

static PyObject *set_enabled(PyObject *Py_UNUSED(module), PyObject *value) {
    int enabled;
    if (!PyArg_Parse(value, "i:_enable_overrides", &enabled))
        return NULL;
    enabled_overrides = enabled;
    Py_RETURN_NONE;
}

static PyObject *skip_one_override(PyObject *Py_UNUSED(module), PyObject *flag) {
    skips_one_call = flag == Py_True;
    Py_RETURN_NONE;
}

static PyMethodDef functions[] = {
    {"_disabled_torch_function_impl", (PyCFunction)(void (*)(void))opt_out,
     METH_VARARGS | METH_KEYWORDS,
     "_disabled_torch_function_impl(func, types, args=(), kwargs=None)\n--\n\n"
     "The __torch_function__ of a subclass whose instances act as plain Variables."},
    {"_any_overrides", FAST_CALL(any_overrides),
     "_any_overrides(*args)\n--\n\nWhether a mode or one of the arguments would take a call."},
    {"_call_overrides", call_overrides, METH_VARARGS,
     "_call_overrides(function, relevant, args, kwargs, /)\n--\n\nHands a call to them."},
    {"_push_mode", push_mode, METH_O, "_push_mode(mode, /)\n--\n\nMakes it the innermost mode."},
    {"_pop_mode", pop_mode, METH_NOARGS, "_pop_mode()\n--\n\nEnds and returns the innermost mode."},
    {"_function_modes", get_modes, METH_NOARGS,
     "_function_modes()\n--\n\nNone, or a tuple of the innermost mode, and the rest if any."},
    {"_enabled_overrides", get_enabled, METH_NOARGS,
     "_enabled_overrides()\n--\n\nWhich overrides this thread has enabled."},
    {"_enable_overrides", set_enabled, METH_O, "_enable_overrides(which, /)\n--\n\nSets that."},
    {"_skip_one_override", skip_one_override, METH_O,
     "_skip_one_override(skips, /)\n--\n\nHas the next overridden call run as it is."},
    {0},
};

static bool find_unwrapped_getters(PyObject *module) {
    static const char *const names[] = {"grad", "_grad", "_base"};
    PyObject *getters = PyTuple_New(COUNT_OF(names));
    for (int i = 0; getters && i < COUNT_OF(names); i++) {
        PyObject *getter = PyObject_GetAttrString((PyObject *)&VariableType, names[i]);
        if (getter)
            Py_SETREF(getter, PyObject_GetAttrString(getter, "__get__"));
        PyTuple_SET_ITEM(getters, i, getter);
        if (!getter)
            Py_CLEAR(getters);
    }
    return (unwrapped_getters = getters) &&
           PyModule_AddObjectRef(module, "_unwrapped_getters", getters) == 0;
}

bool overriding_init(PyObject *module) {
    PyObject *method = PyDescr_NewClassMethod(&VariableType, &default_override);
    bool ok = method && (override_name = PyUnicode_InternFromString(default_override.ml_name)) &&
              PyDict_SetItem(VariableType.tp_dict, override_name, method) == 0 &&
              PyModule_AddFunctions(module, functions) == 0 &&
              (disabled_override = PyObject_GetAttrString(module, functions[0].ml_name)) &&
              find_unwrapped_getters(module);
    Py_XDECREF(method);
    return ok;
}
