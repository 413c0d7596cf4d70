/* The walk behind Module.parameters(), and the swapping of members for func.functional_call.
 *
 * A Module's state is all in its __dict__, where any Python code may change it. So nothing here is
 * cached, and whatever is in use is held. */
#include "bindings/slots.h"

#include "variable/c_stack.h"

static struct {
    PyObject *named_modules, *parameters, *buffers, *modules;
} names;

/* Walking the tree. */

/* One of a module's three dicts of members, as a new reference. */
static PyObject *registry_of(PyObject *module, PyObject *name) {
    PyObject *registry = PyObject_GetAttr(module, name);
    if (registry && !PyDict_Check(registry))
        Py_SETREF(registry, PyErr_Format(PyExc_TypeError, "a Module's %U must be a dict", name));
    return registry;
}

typedef struct Walk Walk;

/* Where a walk stands: at a module, whose members' dotted names begin with the prefix. */
typedef struct {
    Walk *walk;
    PyObject *module, *prefix; /* the prefix is NULL if nobody wants names */
} Position;

typedef bool (*Visit)(const Position *at, PyObject *name, PyObject *member);

struct Walk {
    Visit visit;             /* for each member, None included */
    PyObject *registries[2]; /* the second may be NULL */
    PyObject *found;
    PyObject *seen;          /* modules and members to pass over; NULL to take every path */
    PyObject *named_modules; /* if set, a module with another such method ends the walk */
    bool was_cut_short;
};

static bool visit_registry(const Position *at, PyObject *registry_name, Visit visit) {
    PyObject *registry = registry_of(at->module, registry_name), *name, *member;
    bool ok = registry != NULL;
    for (Py_ssize_t position = 0; ok && PyDict_Next(registry, &position, &name, &member);) {
        Py_INCREF(name);
        Py_INCREF(member);
        ok = visit(at, name, member);
        Py_DECREF(name);
        Py_DECREF(member);
    }
    Py_XDECREF(registry);
    return ok;
}

/* 1 the first time that the walk meets this object, then 0; or -1 with an exception. */
static int is_new(Walk *walk, PyObject *object) {
    if (!walk->seen)
        return 1;
    Py_ssize_t size = PySet_GET_SIZE(walk->seen);
    return PySet_Add(walk->seen, object) < 0 ? -1 : PySet_GET_SIZE(walk->seen) > size;
}

static PyObject *dotted_name(const Position *at, PyObject *name) {
    return PyUnicode_Concat(at->prefix, name);
}

static bool visit_module(const Position *at);

static bool visit_child(const Position *at, PyObject *name, PyObject *child) {
    if (child == Py_None)
        return true;
    Position below = {at->walk, child, NULL};
    if (at->prefix) {
        below.prefix = dotted_name(at, name);
        PyUnicode_AppendAndDel(&below.prefix, below.prefix ? PyUnicode_FromOrdinal('.') : NULL);
        if (!below.prefix)
            return false;
    }
    bool ok = visit_module(&below);
    Py_XDECREF(below.prefix);
    return ok;
}

/* 1 if that is the module's named_modules, 0 if it or its class has another, or -1. */
static int has_usual_walk(PyObject *module, PyObject *usual) {
    PyObject *method = PyObject_GetAttr((PyObject *)Py_TYPE(module), names.named_modules);
    PyObject *attributes = method ? PyObject_GenericGetDict(module, NULL) : NULL;
    int has_own = attributes ? PyDict_Contains(attributes, names.named_modules) : -1;
    int answer = has_own < 0 ? -1 : !has_own && method == usual;
    Py_XDECREF(method);
    Py_XDECREF(attributes);
    return answer;
}

static bool visit_module(const Position *at) {
    Walk *walk = at->walk;
    int fresh = is_new(walk, at->module);
    if (fresh <= 0)
        return fresh == 0;
    if (walk->named_modules) {
        int is_usual = has_usual_walk(at->module, walk->named_modules);
        walk->was_cut_short = is_usual == 0;
        if (is_usual <= 0)
            return false;
    }
    if (!check_c_stack() || Py_EnterRecursiveCall(" in a Module that contains itself"))
        return false;
    bool ok = visit_registry(at, walk->registries[0], walk->visit) &&
              (!walk->registries[1] || visit_registry(at, walk->registries[1], walk->visit)) &&
              visit_registry(at, names.modules, visit_child);
    Py_LeaveRecursiveCall();
    return ok;
}

static bool list_member(const Position *at, PyObject *name, PyObject *member) {
    int fresh = member == Py_None ? 0 : is_new(at->walk, member);
    if (fresh <= 0)
        return fresh == 0;
    PyObject *item =
        at->prefix ? Py_BuildValue("(NO)", dotted_name(at, name), member) : Py_NewRef(member);
    bool ok = item && PyList_Append(at->walk->found, item) == 0;
    Py_XDECREF(item);
    return ok;
}

static PyObject *distinct_members(PyObject *Py_UNUSED(module), PyObject *const *args,
                                  Py_ssize_t count) {
    if (count != 4)
        return PyErr_Format(PyExc_TypeError, "_distinct_members: expected 4 arguments");
    Walk walk = {list_member, {args[1]}, PyList_New(0), .named_modules = args[3]};
    walk.seen = walk.found ? PySet_New(NULL) : NULL;
    if (!walk.seen ||
        !visit_module(&(Position){&walk, args[0], args[2] == Py_None ? NULL : args[2]}))
        Py_CLEAR(walk.found);
    Py_XDECREF(walk.seen);
    return walk.was_cut_short ? Py_NewRef(Py_None) : walk.found;
}

/* Stand-ins for members, for func.functional_call. A place is (owner, name, member). */

static bool note_place(const Position *at, PyObject *name, PyObject *member) {
    PyObject *key = dotted_name(at, name);
    PyObject *place = key ? PyTuple_Pack(3, at->module, name, member) : NULL;
    bool ok = place && PyDict_SetItem(at->walk->found, key, place) == 0;
    Py_XDECREF(key);
    Py_XDECREF(place);
    return ok;
}

/* 1 if some member is in two places, 0 if none is, or -1 with an exception. */
static int has_ties(PyObject *places) {
    Walk walk = {.seen = PySet_New(NULL)};
    PyObject *place;
    int fresh = walk.seen ? 1 : -1;
    for (Py_ssize_t position = 0; fresh > 0 && PyDict_Next(places, &position, NULL, &place);)
        if (PyTuple_GET_ITEM(place, 2) != Py_None)
            fresh = is_new(&walk, PyTuple_GET_ITEM(place, 2));
    Py_XDECREF(walk.seen);
    return fresh < 0 ? -1 : !fresh;
}

static PyObject *member_places(PyObject *Py_UNUSED(module), PyObject *root) {
    Walk walk = {note_place, {names.parameters, names.buffers}, .found = PyDict_New()};
    PyObject *prefix = walk.found ? PyUnicode_New(0, 0) : NULL;
    int tied = prefix && visit_module(&(Position){&walk, root, prefix}) ? has_ties(walk.found) : -1;
    PyObject *result = tied < 0 ? NULL : PyTuple_Pack(2, walk.found, tied ? Py_True : Py_False);
    Py_XDECREF(prefix);
    Py_XDECREF(walk.found);
    return result;
}

/* 1 if the registry has the name, 0 if not, or -1 with an exception. */
static int replace_if_registered(PyObject *owner, PyObject *registry_name, PyObject *name,
                                 PyObject *value) {
    PyObject *registry = registry_of(owner, registry_name);
    int has = registry ? PyDict_Contains(registry, name) : -1;
    if (has > 0 && PyDict_SetItem(registry, name, value) < 0)
        has = -1;
    Py_XDECREF(registry);
    return has;
}

static bool set_member(PyObject *owner, PyObject *name, PyObject *value) {
    int status = replace_if_registered(owner, names.parameters, name, value);
    if (status == 0)
        status = replace_if_registered(owner, names.buffers, name, value);
    PyObject *attributes = status < 0 ? NULL : PyObject_GenericGetDict(owner, NULL);
    /* A class with a __getattr__ of its own does not mirror its members. */
    bool mirrors = status == 0 || Py_TYPE(owner)->tp_getattro == PyObject_GenericGetAttr;
    int is_attribute = !attributes ? -1 : mirrors ? 1 : PyDict_Contains(attributes, name);
    bool ok =
        is_attribute == 0 || (is_attribute > 0 && PyDict_SetItem(attributes, name, value) == 0);
    Py_XDECREF(attributes);
    return ok;
}

static PyObject *replace_member(PyObject *Py_UNUSED(module), PyObject *const *args,
                                Py_ssize_t count) {
    if (count != 3)
        return PyErr_Format(PyExc_TypeError, "_replace_member: expected 3 arguments");
    return set_member(args[0], args[1], args[2]) ? Py_NewRef(Py_None) : NULL;
}

/* A new reference to the attribute or unmirrored member of that name, or to None. */
static PyObject *member_now(PyObject *owner, PyObject *name) {
    PyObject *registries[] = {NULL, names.parameters, names.buffers};
    for (int i = 0; i < COUNT_OF(registries); i++) {
        PyObject *dict =
            i ? registry_of(owner, registries[i]) : PyObject_GenericGetDict(owner, NULL);
        PyObject *member = dict ? Py_XNewRef(PyDict_GetItemWithError(dict, name)) : NULL;
        Py_XDECREF(dict);
        if (member || PyErr_Occurred())
            return member;
    }
    Py_RETURN_NONE;
}

/* Notes in `changed` what stands in the place, unless that is still `value`. */
static bool note_change(PyObject *changed, PyObject *key, PyObject *place, PyObject *value) {
    PyObject *latest = member_now(PyTuple_GET_ITEM(place, 0), PyTuple_GET_ITEM(place, 1));
    bool ok = latest && (latest == value || PyDict_SetItem(changed, key, latest) == 0);
    Py_XDECREF(latest);
    return ok;
}

typedef enum { PUT_VALUES, FIND_CHANGES, PUT_ORIGINALS } PlaceAction;

static bool act_on_place(PlaceAction action, PyObject *places, PyObject *key, PyObject *value,
                         PyObject *changed) {
    PyObject *place = PyObject_GetItem(places, key);
    if (place && !(PyTuple_Check(place) && PyTuple_GET_SIZE(place) == 3))
        Py_SETREF(place, PyErr_Format(PyExc_TypeError, "a place is (owner, name, member)"));
    if (!place)
        return false;
    bool ok = action == FIND_CHANGES
                  ? note_change(changed, key, place, value)
                  : set_member(PyTuple_GET_ITEM(place, 0), PyTuple_GET_ITEM(place, 1),
                               action == PUT_VALUES ? value : PyTuple_GET_ITEM(place, 2));
    Py_DECREF(place);
    return ok;
}

/* The arguments are the places and the values, both by dotted name. */
static bool act_on_places(PlaceAction action, PyObject *const *args, Py_ssize_t count,
                          PyObject *changed) {
    if (count != 2 || !PyDict_Check(args[1]))
        return PyErr_Format(PyExc_TypeError, "functional_call: expected places and values");
    PyObject *key, *value;
    bool ok = true;
    for (Py_ssize_t position = 0; ok && PyDict_Next(args[1], &position, &key, &value);) {
        Py_INCREF(key);
        Py_INCREF(value);
        ok = act_on_place(action, args[0], key, value, changed);
        Py_DECREF(key);
        Py_DECREF(value);
    }
    return ok;
}

static PyObject *put_values(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count) {
    return act_on_places(PUT_VALUES, args, count, NULL) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *put_originals(PyObject *Py_UNUSED(module), PyObject *const *args,
                               Py_ssize_t count) {
    return act_on_places(PUT_ORIGINALS, args, count, NULL) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *changed_values(PyObject *Py_UNUSED(module), PyObject *const *args,
                                Py_ssize_t count) {
    PyObject *changed = PyDict_New();
    if (changed && !act_on_places(FIND_CHANGES, args, count, changed))
        Py_CLEAR(changed);
    return changed;
}

static PyMethodDef functions[] = {
    {"_distinct_members", FAST_CALL(distinct_members),
     "_distinct_members(module, registry, prefix, named_modules, /)\n--\n\n"
     "A list of the tree's members, paired with their names unless the prefix is None. None if a "
     "module in the tree has another named_modules method."},
    {"_member_places", member_places, METH_O,
     "_member_places(module, /)\n--\n\n"
     "(owner, name, member) for the dotted name of each parameter and buffer, and whether any "
     "member is in two places."},
    {"_put_values", FAST_CALL(put_values),
     "_put_values(places, values, /)\n--\n\nPuts each value in the place of its name."},
    {"_put_originals", FAST_CALL(put_originals),
     "_put_originals(places, values, /)\n--\n\nUndoes _put_values."},
    {"_changed_values", FAST_CALL(changed_values),
     "_changed_values(places, values, /)\n--\n\nWhat has been assigned since _put_values, by "
     "name."},
    {"_replace_member", FAST_CALL(replace_member),
     "_replace_member(module, name, value, /)\n--\n\n"
     "Puts any value in the place of a parameter, a buffer or a plain attribute."},
    {0},
};

bool module_members_init(PyObject *module) {
    return (names.named_modules = PyUnicode_InternFromString("named_modules")) &&
           (names.parameters = PyUnicode_InternFromString("_parameters")) &&
           (names.buffers = PyUnicode_InternFromString("_buffers")) &&
           (names.modules = PyUnicode_InternFromString("_modules")) &&
           PyModule_AddFunctions(module, functions) == 0;
}
