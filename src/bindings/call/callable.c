#include "bindings/call/callable.h"

#include "bindings/call/halves.h"
#include "bindings/call/out.h"
#include "bindings/call/overriding.h"
#include "bindings/call/usual_call.h"
#include "interop/python_module.h"

/* Lives for the rest of the process. */
typedef struct {
    PyObject_HEAD
    vectorcallfunc vectorcall;
    PyObject *name;
    Signature *overloads;
    PyObject *home; /* the module that has yet to define the overloads, or NULL */
    bool in_place, takes_out;
    bool writes;         /* to its first argument */
    bool is_overridable; /* it takes or makes Variables */
    int device_position; /* of a factory's `device` among its parameters, or -1 */
} Callable;

/* Two types, because only methods may bind to an instance. */
static PyTypeObject FunctionType, MethodType;

static PyObject *joined_signatures(const Callable *self, const char *separator) {
    PyObject *text = PyUnicode_FromString("");
    for (const Signature *s = self->overloads; s && text; s = s->next_overload)
        Py_SETREF(text, PyUnicode_FromFormat("%U%U%s%s", text, self->name,
                                             strchr(s->definition->signature, '('),
                                             s->next_overload ? separator : ""));
    return text;
}

static bool is_call_overridden(const Callable *self, PyObject *const *args, Py_ssize_t count,
                               PyObject *keywords) {
    if (!self->is_overridable)
        return false;
    if (self->overloads->definition->forms & ANY_CLASS)
        return has_override(NULL, 0);
    return has_override(args, count + (keywords ? PyTuple_GET_SIZE(keywords) : 0));
}

static void fail_no_overload(const Callable *self, const Misfit *last_misfit) {
    if (!self->overloads->next_overload) {
        fail_misfit(self->overloads, last_misfit);
        return;
    }
    PyObject *choices = joined_signatures(self, "\n  ");
    if (choices)
        fail(PyExc_TypeError, "the arguments match none of\n  %U", choices);
    Py_XDECREF(choices);
}

/* The last resort of a call that fits no overload. Older programs write x.add_(alpha, y). */
static OUT_OF_LINE PyObject *call_misfit(const Callable *self, PyObject *const *args,
                                         Py_ssize_t count, PyObject *keywords,
                                         const Misfit *last_misfit) {
    static LazyImport reordered = {.module = "varlib._compat.deprecated", .name = "scales_first"};
    const char *name = PyUnicode_DATA(self->name);
    if (count > self->overloads->positional_count && (strstr(name, "add") || strstr(name, "sub"))) {
        PyObject *positional, *named;
        if (!pack_arguments(args, count, keywords, &positional, &named))
            return NULL;
        PyObject *result = lazy_call(&reordered, "(ONN)", self, positional, named);
        if (result != Py_None)
            return result;
        Py_DECREF(result);
    }
    fail_no_overload(self, last_misfit);
    return name_error(name);
}

typedef struct {
    const OpDefinition *definition;
    const Call *call;
} Invocation;

static inline void *invoke(const void *context) {
    const Invocation *invocation = context;
    return invocation->definition->call(invocation->call);
}

ALWAYS_INLINE PyObject *run(const Callable *self, const Signature *signature, BoundCall *bound) {
    const OpDefinition *definition = signature->definition;
    if (UNLIKELY(bound->call.out) && !prepare_out(bound, signature))
        return NULL;
    bound->call.detail = definition->detail;
    bound->call.in_place = self->in_place;
    Variable *target = self->writes ? bound->call.args[0].tensor : NULL;
    if (UNLIKELY(may_have_halves(bound->operands.dtype_bits)) && !(signature->forms & KEEPS_HALVES))
        return run_in_float32(&bound->operands, signature, &bound->call, target);
    return operands_run(&bound->operands, invoke, &(Invocation){definition, &bound->call}, target);
}

ALWAYS_INLINE bool lacks_receiver(const Callable *self, PyObject *const *args, Py_ssize_t count) {
    return Py_IS_TYPE(self, &MethodType) && UNLIKELY(count == 0 || !is_variable(args[0]));
}

static OUT_OF_LINE PyObject *call_overloads(PyObject *object, PyObject *const *args,
                                            Py_ssize_t count, PyObject *keywords) {
    const Callable *self = (Callable *)object;
    if (lacks_receiver(self, args, count))
        return PyErr_Format(PyExc_TypeError, "%U: the method needs a Variable", self->name);

    BoundCall bound;
    PyObject *result = NULL;
    Conversion conversion;
    const Signature *s = self->overloads;
    do {
        conversion = bind_arguments(&bound, s, self->takes_out, args, count, keywords);
        if (conversion == CONVERTED)
            result = run(self, s, &bound);
        operands_release(&bound.operands);
    } while (UNLIKELY(conversion == WRONG_TYPE) && (s = s->next_overload));
    if (UNLIKELY(conversion == WRONG_TYPE)) {
        if (!overriders && is_call_overridden(self, args, count, keywords))
            return call_override(object, args, count, keywords);
        return call_misfit(self, args, count, keywords, &bound.misfit);
    }
    if (UNLIKELY(result && bound.call.out))
        result = deliver_out(result, bound.call.out);
    return LIKELY(result) ? result : name_error(PyUnicode_DATA(self->name));
}

typedef PyObject *UsualCaller(PyObject *self, PyObject *const *args, Py_ssize_t count,
                              PyObject *keywords, const Signature *signature);

ALWAYS_INLINE PyObject *call_usually(PyObject *object, PyObject *const *args, Py_ssize_t count,
                                     PyObject *keywords, const Signature *signature, int tensors) {
    const Callable *self = (Callable *)object;
    UsualCall usual;
    if (UNLIKELY(!bind_usual_call(&usual, signature, tensors, args, count, keywords)))
        return call_overloads(object, args, count, keywords);
    PyObject *result =
        run_usual_call(&usual, signature->definition, tensors, self->in_place, self->writes);
    return LIKELY(result) ? result : name_error(PyUnicode_DATA(self->name));
}

/* Each number of Variables has code of its own, and so has x.f(). */
#define USUAL_CALLER(name, tensors, count_, keywords_)                          \
    static OUT_OF_LINE PyObject *name(                                          \
        PyObject *self, PyObject *const *args, MAYBE_UNUSED Py_ssize_t count,   \
        MAYBE_UNUSED PyObject *keywords, const Signature *signature) {          \
        return call_usually(self, args, count_, keywords_, signature, tensors); \
    }
USUAL_CALLER(call_on_none, 0, count, keywords)
USUAL_CALLER(call_on_one_alone, 1, 1, NULL)
USUAL_CALLER(call_on_one, 1, count, keywords)
USUAL_CALLER(call_on_two, 2, count, keywords)
USUAL_CALLER(call_on_three, 3, count, keywords)

ALWAYS_INLINE bool has_usual_tensor_at(int i, const Signature *signature, PyObject *const *args,
                                       Py_ssize_t count) {
    return i < count && i < signature->leading_tensors && is_usual_argument(args[i]);
}

/* For a call that nothing overrides. The short path tries only the first overload that has room
 * for the arguments, since a later one must not take what an earlier one would. */
ALWAYS_INLINE PyObject *call_op(PyObject *object, PyObject *const *args, Py_ssize_t count,
                                PyObject *keywords) {
    const Callable *self = (Callable *)object;
    const Signature *s = self->overloads;
    while (UNLIKELY(count > s->positional_count) && !s->is_variadic && s->next_overload)
        s = s->next_overload;
    if (!has_usual_tensor_at(0, s, args, count)) {
        /* Lists never bind shortly. A usual Variable would have ruled out the other two. */
        if (s->parameters[0].type == TYPE_TENSORS || active_modes ||
            lacks_receiver(self, args, count))
            return call_overloads(object, args, count, keywords);
        return call_on_none(object, args, count, keywords, s);
    }
    UsualCaller *caller = count == 1 && !keywords                   ? call_on_one_alone
                          : !has_usual_tensor_at(1, s, args, count) ? call_on_one
                          : !has_usual_tensor_at(2, s, args, count) ? call_on_two
                                                                    : call_on_three;
    return caller(object, args, count, keywords, s);
}

/* Passes this thread's default device to a factory, unless the call names one. */
static PyObject *call_on_default_device(const Callable *self, PyObject *const *args,
                                        Py_ssize_t count, PyObject *keywords) {
    PyObject *name = self->overloads->parameters[self->device_position].name;
    const Py_ssize_t named = keywords ? PyTuple_GET_SIZE(keywords) : 0;
    Py_ssize_t place = self->device_position;
    if (place >= count || place >= self->overloads->positional_count)
        for (place = count; place < count + named; place++)
            if (PyUnicode_Compare(PyTuple_GET_ITEM(keywords, place - count), name) == 0)
                break;
    const bool is_added = place == count + named;
    PyObject *all[MAX_DIMS + MAX_PARAMETERS + 2];
    if ((!is_added && args[place] != Py_None) || count + named >= COUNT_OF(all))
        return call_op((PyObject *)self, args, count, keywords);
    PyObject *names = PyTuple_New(named + is_added);
    if (!names)
        return NULL;
    for (Py_ssize_t i = 0; i < named + is_added; i++)
        PyTuple_SET_ITEM(names, i, Py_NewRef(i < named ? PyTuple_GET_ITEM(keywords, i) : name));
    for (Py_ssize_t i = 0; i < count + named; i++)
        all[i] = args[i];
    all[place] = Py_NewRef(default_device ? default_device : Py_None);
    PyObject *result = call_op((PyObject *)self, all, count, names);
    Py_DECREF(all[place]);
    Py_DECREF(names);
    return result;
}

static OUT_OF_LINE PyObject *call_among_overriders(PyObject *object, PyObject *const *args,
                                                   Py_ssize_t count, PyObject *keywords) {
    const Callable *self = (Callable *)object;
    if (is_call_overridden(self, args, count, keywords))
        return call_override(object, args, count, keywords);
    if (self->device_position >= 0 && default_device)
        return call_on_default_device(self, args, count, keywords);
    return call_op(object, args, count, keywords);
}

static PyObject *callable_vectorcall(PyObject *self, PyObject *const *args, size_t nargsf,
                                     PyObject *keywords) {
    const Py_ssize_t count = PyVectorcall_NARGS(nargsf);
    return UNLIKELY(overriders) ? call_among_overriders(self, args, count, keywords)
                                : call_op(self, args, count, keywords);
}

/* For an op that reads or changes the state of the process. */
static PyObject *escaping_vectorcall(PyObject *self, PyObject *const *args, size_t nargsf,
                                     PyObject *keywords) {
    TELL_MODE(escape, PyUnicode_DATA(((Callable *)self)->name));
    return callable_vectorcall(self, args, nargsf, keywords);
}

/* Deferred ops. One keeps its first vectorcall until its module is wholly imported, so another
 * thread never sees only some of the overloads. */

static bool load_overloads(Callable *self) {
    if (!self->home)
        return true;
    PyObject *home = Py_NewRef(self->home), *module = PyImport_Import(home);
    if (module && !self->overloads) {
        fail(PyExc_ImportError, "%U does not define the op %U", home, self->name);
    } else if (module) {
        self->vectorcall = callable_vectorcall;
        Py_CLEAR(self->home);
    }
    Py_XDECREF(module);
    Py_DECREF(home);
    return !PyErr_Occurred();
}

static PyObject *load_and_call(PyObject *self, PyObject *const *args, size_t nargsf,
                               PyObject *keywords) {
    return load_overloads((Callable *)self) ? PyObject_Vectorcall(self, args, nargsf, keywords)
                                            : NULL;
}

/* What introspection sees. */

static bool is_method(PyObject *self) {
    return Py_IS_TYPE(self, &MethodType);
}

static PyObject *get_name(PyObject *self, void *Py_UNUSED(closure)) {
    const char *name = PyUnicode_DATA(((Callable *)self)->name), *dot = strrchr(name, '.');
    return PyUnicode_FromString(dot ? dot + 1 : name);
}

/* The name as an attribute of the module or of Variable. */
static PyObject *flat_name(PyObject *name) {
    if (!strchr(PyUnicode_DATA(name), '.'))
        return Py_NewRef(name);
    return PyObject_CallMethod(name, "replace", "ss", ".", "_");
}

static PyObject *get_qualified_name(PyObject *self, void *Py_UNUSED(closure)) {
    PyObject *name = ((Callable *)self)->name;
    return is_method(self) ? PyUnicode_FromFormat("Variable.%U", name) : flat_name(name);
}

static PyObject *get_module(PyObject *Py_UNUSED(self), void *Py_UNUSED(closure)) {
    return PyUnicode_FromString("varlib._varext");
}

/* A merged signature cannot show which arguments go together, so the overloads follow the text. */
static PyObject *get_doc(PyObject *object, void *Py_UNUSED(closure)) {
    Callable *self = (Callable *)object;
    if (!load_overloads(self))
        return NULL;
    const char *summary = self->overloads->definition->doc;
    PyObject *doc = PyUnicode_FromFormat("%s%s", summary ? summary : "",
                                         self->in_place ? " The result replaces input." : "");
    if (!doc || !self->overloads->next_overload)
        return doc;
    PyObject *overloads = joined_signatures(self, "\n    ");
    Py_SETREF(doc,
              overloads ? PyUnicode_FromFormat("%U\n\nOverloads:\n    %U", doc, overloads) : NULL);
    Py_XDECREF(overloads);
    return doc;
}

static PyObject *get_signature(PyObject *self, void *Py_UNUSED(closure)) {
    static LazyImport signature_of = {.module = "varlib._core.signatures", .name = "signature_of"};
    return lazy_call(&signature_of, "(O)", self);
}

/* pydoc and inspect.isroutine take an object for a function only if it binds or is built in.
 * Binding would change what an op means in the body of a class, such as an Enum, so a function
 * passes for a built-in one instead. Code that believes it goes on to ask for __self__. */
static PyObject *get_class(PyObject *Py_UNUSED(self), void *Py_UNUSED(closure)) {
    return Py_NewRef(&PyCFunction_Type);
}

static PyObject *get_self(PyObject *Py_UNUSED(self), void *Py_UNUSED(closure)) {
    Py_RETURN_NONE;
}

/* The signatures in the notation of ops/op.h. */
static PyObject *get_overloads(PyObject *self, void *Py_UNUSED(closure)) {
    if (!load_overloads((Callable *)self))
        return NULL;
    PyObject *text = joined_signatures((Callable *)self, "\n");
    if (text)
        Py_SETREF(text, PyUnicode_Splitlines(text, 0));
    return text;
}

static PyObject *get_takes_out(PyObject *self, void *Py_UNUSED(closure)) {
    return load_overloads((Callable *)self) ? PyBool_FromLong(((Callable *)self)->takes_out) : NULL;
}

static PyObject *get_is_overridable(PyObject *object, void *Py_UNUSED(closure)) {
    Callable *self = (Callable *)object;
    return load_overloads(self) ? PyBool_FromLong(self->is_overridable) : NULL;
}

static PyObject *callable_repr(PyObject *self) {
    return PyUnicode_FromFormat(is_method(self) ? "<method '%U' of varlib.Variable>"
                                                : "<function varlib.%U>",
                                ((Callable *)self)->name);
}

static PyObject *callable_reduce(PyObject *self, PyObject *Py_UNUSED(ignored)) {
    return get_qualified_name(self, NULL);
}

static PyObject *method_get(PyObject *self, PyObject *instance, PyObject *Py_UNUSED(type)) {
    return instance && instance != Py_None ? PyMethod_New(self, instance) : Py_NewRef(self);
}

/* Methods have all but the first two. */
static PyGetSetDef function_getset[] = {
    {.name = "__class__", .get = get_class},
    {.name = "__self__", .get = get_self},
    {.name = "__name__", .get = get_name},
    {.name = "__qualname__", .get = get_qualified_name},
    {.name = "__module__", .get = get_module},
    {.name = "__doc__", .get = get_doc},
    {.name = "__signature__", .get = get_signature},
    {.name = "_overloads", .get = get_overloads},
    {.name = "_takes_out", .get = get_takes_out},
    {.name = "_is_overridable", .get = get_is_overridable},
    {0},
};

static PyMethodDef callable_methods[] = {{"__reduce__", callable_reduce, METH_NOARGS, NULL}, {0}};

#define CALLABLE_FLAGS \
    (Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_DISALLOW_INSTANTIATION)

static PyTypeObject FunctionType = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "varlib._varext.OpFunction",
    .tp_basicsize = sizeof(Callable),
    .tp_flags = CALLABLE_FLAGS,
    .tp_vectorcall_offset = offsetof(Callable, vectorcall),
    .tp_call = PyVectorcall_Call,
    .tp_repr = callable_repr,
    .tp_getset = function_getset,
    .tp_methods = callable_methods,
};

static PyTypeObject MethodType = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "varlib._varext.OpMethod",
    .tp_basicsize = sizeof(Callable),
    .tp_flags = CALLABLE_FLAGS | Py_TPFLAGS_METHOD_DESCRIPTOR, /* x.f() makes no bound method */
    .tp_vectorcall_offset = offsetof(Callable, vectorcall),
    .tp_call = PyVectorcall_Call,
    .tp_descr_get = method_get,
    .tp_repr = callable_repr,
    .tp_getset = function_getset + 2,
    .tp_methods = callable_methods,
};

/* Registration. */

/* The callable of that name in the namespace, made if it is new. Borrowed. */
static Callable *find_or_add(PyObject *namespace, PyObject *key, PyObject *name,
                             PyTypeObject *type) {
    PyObject *existing = PyDict_GetItemWithError(namespace, key);
    if (existing && !Py_IS_TYPE(existing, type))
        return fail(PyExc_ValueError, "the op name %U is taken", name);
    if (existing || PyErr_Occurred())
        return (Callable *)existing;
    Callable *self = PyObject_New(Callable, type);
    if (!self)
        return NULL;
    self->vectorcall = callable_vectorcall;
    self->name = Py_NewRef(name);
    self->overloads = NULL;
    self->home = NULL;
    return PyDict_SetItem(namespace, key, (PyObject *)self) == 0 ? self : NULL;
}

/* A factory is a function that has an optional `device`, and no Tensor to take one from. */
static int find_factory_device(const Signature *signature) {
    int position = -1;
    for (int i = 0; i < signature->count; i++) {
        const Parameter *parameter = &signature->parameters[i];
        if (parameter->type == TYPE_TENSOR)
            return -1;
        if (parameter->type == TYPE_DEVICE && parameter->allows_none)
            position = i;
    }
    return position;
}

static bool add_form(PyObject *module, const OpDefinition *definition, unsigned form,
                     unsigned shared) {
    if (!(definition->forms & form))
        return true;
    PyObject *name = definition_name(definition);
    if (name && form == IN_PLACE)
        Py_SETREF(name, PyUnicode_FromFormat("%U_", name));
    if (!name)
        return false;
    PyUnicode_InternInPlace(&name);
    PyObject *namespace = form == FUNCTION ? PyModule_GetDict(module) : VariableType.tp_dict;
    PyObject *key = flat_name(name);
    Callable *self =
        key ? find_or_add(namespace, key, name, form == FUNCTION ? &FunctionType : &MethodType)
            : NULL;
    Py_XDECREF(key);
    Py_DECREF(name);
    if (!self)
        return false;
    if (shared & ESCAPES)
        self->vectorcall = escaping_vectorcall;
    self->in_place = form == IN_PLACE;
    self->writes = self->in_place || definition->forms & MUTATES;
    self->takes_out = form == FUNCTION && definition->forms & OUT;
    Signature **end = &self->overloads;
    while (*end)
        end = &(*end)->next_overload;
    if (!(*end = signature_parse(definition)))
        return false;
    const unsigned for_halves = KEEPS_HALVES | ONE_DTYPE | LIKE_INPUT; /* its own rule wins */
    (*end)->forms =
        definition->forms | (definition->forms & for_halves ? shared & ~for_halves : shared);
    const Signature *first = self->overloads;
    self->is_overridable =
        form != FUNCTION || (!(shared & ESCAPES) && strstr(first->definition->signature, "Tensor"));
    self->device_position =
        form == FUNCTION && self->is_overridable ? find_factory_device(first) : -1;
    return true;
}

bool defer_op(PyObject *module, PyObject *name, unsigned form, PyObject *home) {
    PyObject *namespace = form == FUNCTION ? PyModule_GetDict(module) : VariableType.tp_dict;
    PyTypeObject *type = form == FUNCTION ? &FunctionType : &MethodType;
    PyObject *key = flat_name(name);
    if (key)
        PyUnicode_InternInPlace(&key);
    Callable *self = key ? find_or_add(namespace, key, name, type) : NULL;
    Py_XDECREF(key);
    if (!self)
        return false;
    Py_XSETREF(self->home, Py_NewRef(home));
    self->vectorcall = load_and_call;
    PyType_Modified(&VariableType);
    return true;
}

bool register_op(PyObject *module, const OpDefinition *definition, unsigned shared) {
    PyType_Modified(&VariableType);
    return add_form(module, definition, FUNCTION, shared) &&
           add_form(module, definition, METHOD, shared) &&
           add_form(module, definition, IN_PLACE, shared);
}

bool register_ops(PyObject *module, const OpDefinition *const *families, int count,
                  unsigned shared) {
    for (int i = 0; i < count; i++) {
        const unsigned all = shared | family_rule_for_halves(families[i]);
        for (const OpDefinition *definition = families[i]; definition->signature; definition++)
            if (!register_op(module, definition, all))
                return false;
    }
    return true;
}

bool callables_init(PyObject *module) {
    return PyModule_AddType(module, &FunctionType) == 0 &&
           PyModule_AddType(module, &MethodType) == 0;
}
