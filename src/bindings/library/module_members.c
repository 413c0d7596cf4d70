/* The walk behind Module.parameters(), and the swapping of members for func.functional_call.
 *
 * A Module's state is all in its __dict__, where any Python code may change it. So none of it is
 * cached, and whatever is in use is held. */
#include "bindings/slots.h"

#include "autograd/tuple_index.h"
#include "variable/c_stack.h"

static struct {
    PyObject *named_modules, *parameters, *buffers, *modules, *dot;
} names;

/* Walking the tree. */

/* A new reference. NULL if it is absent, and also on failure. */
static PyObject *own_attribute(PyObject *module, PyObject *name) {
    PyObject *attributes = PyObject_GenericGetDict(module, NULL);
    PyObject *found = attributes ? Py_XNewRef(PyDict_GetItemWithError(attributes, name)) : NULL;
    Py_XDECREF(attributes);
    return found;
}

/* One of a module's three dicts of members, as a new reference. A wrapper may lend another's. */
static PyObject *registry_of(PyObject *module, PyObject *name) {
    PyObject *registry = own_attribute(module, name);
    if (!registry && !PyErr_Occurred())
        registry = PyObject_GetAttr(module, name);
    if (registry && !PyDict_Check(registry))
        Py_SETREF(registry, PyErr_Format(PyExc_TypeError, "a Module's %U must be a dict", name));
    return registry;
}

static PyObject *registry_with(PyObject *Py_UNUSED(module), PyObject *const *args,
                               Py_ssize_t count) {
    if (count != 2)
        return PyErr_Format(PyExc_TypeError, "_registry_with: expected 2 arguments");
    PyObject *const registries[] = {names.parameters, names.buffers, names.modules};
    for (int i = 0; i < COUNT_OF(registries); i++) {
        PyObject *registry = own_attribute(args[0], registries[i]);
        int has = !registry                ? (PyErr_Occurred() ? -1 : 0)
                  : PyDict_Check(registry) ? PyDict_Contains(registry, args[1])
                                           : PySequence_Contains(registry, args[1]);
        Py_XDECREF(registry);
        if (has)
            return has < 0 ? NULL : Py_NewRef(registries[i]);
    }
    Py_RETURN_NONE;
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
    for (Py_ssize_t position = 0;
         ok && PyDict_GET_SIZE(registry) && PyDict_Next(registry, &position, &name, &member);) {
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
        if (below.prefix)
            PyUnicode_Append(&below.prefix, names.dot);
        if (!below.prefix)
            return false;
    }
    bool ok = visit_module(&below);
    Py_XDECREF(below.prefix);
    return ok;
}

/* 1 if that is the module's named_modules, 0 if it or its class has another, or -1. */
static int has_usual_walk(PyObject *module, PyObject *usual) {
    if (_PyType_Lookup(Py_TYPE(module), names.named_modules) != usual)
        return 0;
    PyObject *own = own_attribute(module, names.named_modules);
    Py_XDECREF(own);
    return own ? 0 : PyErr_Occurred() ? -1 : 1;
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
    PyObject *item = at->prefix ? dotted_name(at, name) : Py_NewRef(member);
    if (item && at->prefix)
        Py_SETREF(item, PyTuple_Pack(2, item, member));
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

static bool note_member(const Position *at, PyObject *name, PyObject *member) {
    PyObject *key = dotted_name(at, name);
    PyObject *entry = key ? PyTuple_Pack(3, at->module, name, member) : NULL;
    bool ok = entry && PyDict_SetItem(at->walk->found, key, entry) == 0;
    Py_XDECREF(key);
    Py_XDECREF(entry);
    return ok;
}

static PyObject *all_members(PyObject *Py_UNUSED(module), PyObject *root) {
    Walk walk = {note_member, {names.parameters, names.buffers}, .found = PyDict_New()};
    PyObject *prefix = walk.found ? PyUnicode_New(0, 0) : NULL;
    if (!prefix || !visit_module(&(Position){&walk, root, prefix}))
        Py_CLEAR(walk.found);
    Py_XDECREF(prefix);
    return walk.found;
}

static bool collect_member(const Position *at, PyObject *Py_UNUSED(name), PyObject *member) {
    return member == Py_None || PyList_Append(at->walk->found, member) == 0;
}

static PyObject *has_ties(PyObject *Py_UNUSED(module), PyObject *root) {
    Walk walk = {collect_member, {names.parameters, names.buffers}, .found = PyList_New(0)};
    PyObject *members =
        walk.found && visit_module(&(Position){&walk, root}) ? PyList_AsTuple(walk.found) : NULL;
    TupleIndex index = {0};
    bool ok = members && tuple_index_init(&index, members), is_tied = false;
    for (Py_ssize_t i = 0; ok && !is_tied && i < PyTuple_GET_SIZE(members); i++)
        is_tied = position_in(&index, PyTuple_GET_ITEM(members, i)) != i;
    tuple_index_release(&index);
    Py_XDECREF(members);
    Py_XDECREF(walk.found);
    return ok ? PyBool_FromLong(is_tied) : NULL;
}

/* Replacing one member. */

/* 1 if the registry has the name, 0 if not, or -1 with an exception. */
static int replace_if_registered(PyObject *owner, PyObject *registry_name, PyObject *name,
                                 PyObject *value) {
    PyObject *registry = registry_of(owner, registry_name);
    int has = registry ? PyDict_Contains(registry, name) : -1;
    /* One that several modules share must tell them all. Its class is not straight below dict. */
    const bool is_plain = has > 0 && Py_TYPE(registry)->tp_base == &PyDict_Type;
    if (has > 0 && (is_plain ? PyDict_SetItem : PyObject_SetItem)(registry, name, value) < 0)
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

/* Stand-ins for members, for func.functional_call. Each is a tuple of these. */

enum { OWNER, NAME, ORIGINAL, VALUE, KEY, FIELD_COUNT };

#define MOST_PATHS 4096

/* The parts of a dotted name, as a new reference to a tuple. The same names come
 * with every call, and splitting and hashing them would cost more than all the rest. */
static PyObject *path_of(PyObject *key) {
    static PyObject *paths;
    if (!paths && !(paths = PyDict_New()))
        return NULL;
    PyObject *path = Py_XNewRef(PyDict_GetItemWithError(paths, key));
    if (path || PyErr_Occurred() || !(path = PyUnicode_Split(key, names.dot, -1)))
        return path;
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(path); i++)
        PyUnicode_InternInPlace(&PySequence_Fast_ITEMS(path)[i]);
    Py_SETREF(path, PyList_AsTuple(path));
    if (PyDict_GET_SIZE(paths) >= MOST_PATHS)
        PyDict_Clear(paths);
    if (path && PyUnicode_CheckExact(key) && PyDict_SetItem(paths, key, path) < 0)
        Py_CLEAR(path);
    return path;
}

/* From one of the owner's registries. A new reference, or NULL if it is absent and on failure. */
static PyObject *find_in(PyObject *owner, PyObject *registry_name, PyObject *name) {
    PyObject *dict = registry_of(owner, registry_name);
    PyObject *found = dict ? Py_XNewRef(PyDict_GetItemWithError(dict, name)) : NULL;
    Py_XDECREF(dict);
    return found;
}

/* The same, for a parameter or else a buffer. */
static PyObject *find_registered(PyObject *owner, PyObject *name) {
    PyObject *member = find_in(owner, names.parameters, name);
    return member || PyErr_Occurred() ? member : find_in(owner, names.buffers, name);
}

/* The same, for what a stand-in can replace. Any other attribute of that name is an error, since
 * the call would go on to use it in place of the value. */
static PyObject *find_original(PyObject *owner, PyObject *name) {
    PyObject *member = find_registered(owner, name);
    if (member || PyErr_Occurred())
        return member;
    if (!(member = own_attribute(owner, name)) && !PyErr_Occurred())
        member = Py_XNewRef(_PyType_Lookup(Py_TYPE(owner), name));
    if (!member || member == Py_None || is_variable(member))
        return member;
    if (PyObject_TypeCheck(member, &PyProperty_Type))
        PyErr_Format(PyExc_RuntimeError,
                     "functional_call: %R is computed by a parametrization or a property; give "
                     "values for what it is computed from, as named_parameters() names them",
                     name);
    else
        PyErr_Format(PyExc_TypeError, "functional_call: the attribute %R is a %s, not a Variable",
                     name, Py_TYPE(member)->tp_name);
    Py_DECREF(member);
    return NULL;
}

/* Appends nothing if the key names nothing. */
static bool append_stand_in(PyObject *list, PyObject *root, PyObject *key, PyObject *value) {
    if (!PyUnicode_Check(key))
        return PyErr_Format(PyExc_TypeError, "functional_call: a name must be a str, not %R", key);
    if (value != Py_None && !is_variable(value))
        return PyErr_Format(PyExc_TypeError, "functional_call: %R is a %s, not a Variable", key,
                            Py_TYPE(value)->tp_name);
    PyObject *path = path_of(key);
    if (!path)
        return false;
    const Py_ssize_t last = PyTuple_GET_SIZE(path) - 1;
    PyObject *owner = Py_NewRef(root), *name = PyTuple_GET_ITEM(path, last);
    for (Py_ssize_t i = 0; owner && owner != Py_None && i < last; i++)
        Py_SETREF(owner, find_in(owner, names.modules, PyTuple_GET_ITEM(path, i)));
    PyObject *original = owner && owner != Py_None ? find_original(owner, name) : NULL;
    PyObject *stand_in =
        original ? PyTuple_Pack(FIELD_COUNT, owner, name, original, value, key) : NULL;
    bool ok = stand_in ? PyList_Append(list, stand_in) == 0 : !PyErr_Occurred();
    Py_XDECREF(stand_in);
    Py_XDECREF(original);
    Py_XDECREF(owner);
    Py_DECREF(path);
    return ok;
}

static PyObject *find_stand_ins(PyObject *Py_UNUSED(module), PyObject *const *args,
                                Py_ssize_t count) {
    if (count != 2 || !PyDict_Check(args[1]))
        return PyErr_Format(PyExc_TypeError, "functional_call: expected a module and a dict");
    PyObject *list = PyList_New(0), *key, *value;
    for (Py_ssize_t position = 0; list && PyDict_Next(args[1], &position, &key, &value);) {
        Py_INCREF(key);
        Py_INCREF(value);
        if (!append_stand_in(list, args[0], key, value))
            Py_CLEAR(list);
        Py_DECREF(key);
        Py_DECREF(value);
    }
    return list;
}

typedef bool (*Action)(PyObject *const *fields, PyObject *values);

static bool put_value(PyObject *const *fields, PyObject *Py_UNUSED(values)) {
    return set_member(fields[OWNER], fields[NAME], fields[VALUE]);
}

static bool put_original(PyObject *const *fields, PyObject *Py_UNUSED(values)) {
    return set_member(fields[OWNER], fields[NAME], fields[ORIGINAL]);
}

static bool note_change(PyObject *const *fields, PyObject *values) {
    PyObject *latest = own_attribute(fields[OWNER], fields[NAME]);
    if (!latest && !PyErr_Occurred())
        latest = find_registered(fields[OWNER], fields[NAME]);
    int is_wanted = latest == fields[VALUE] ? 0
                    : PyErr_Occurred()      ? -1
                                            : PySequence_Contains(values, fields[KEY]);
    if (is_wanted > 0)
        is_wanted = PyObject_SetItem(values, fields[KEY], latest ? latest : Py_None);
    Py_XDECREF(latest);
    return is_wanted == 0;
}

static PyObject *for_each_stand_in(PyObject *list, Action action, PyObject *values) {
    if (!PyList_Check(list))
        return PyErr_Format(PyExc_TypeError, "functional_call: expected a list of stand-ins");
    bool ok = true;
    for (Py_ssize_t i = 0; ok && i < PyList_GET_SIZE(list); i++) {
        PyObject *stand_in = Py_NewRef(PyList_GET_ITEM(list, i));
        ok = PyTuple_Check(stand_in) && PyTuple_GET_SIZE(stand_in) == FIELD_COUNT
                 ? action(PySequence_Fast_ITEMS(stand_in), values)
                 : PyErr_Format(PyExc_TypeError, "functional_call: expected a stand-in") != NULL;
        Py_DECREF(stand_in);
    }
    return ok ? Py_NewRef(Py_None) : NULL;
}

static PyObject *put_values(PyObject *Py_UNUSED(module), PyObject *list) {
    return for_each_stand_in(list, put_value, NULL);
}

static PyObject *put_originals(PyObject *Py_UNUSED(module), PyObject *list) {
    return for_each_stand_in(list, put_original, NULL);
}

static PyObject *note_changes(PyObject *Py_UNUSED(module), PyObject *const *args,
                              Py_ssize_t count) {
    if (count != 2 || !PyDict_Check(args[1]))
        return PyErr_Format(PyExc_TypeError, "functional_call: expected stand-ins and a dict");
    return for_each_stand_in(args[0], note_change, args[1]);
}

static PyMethodDef functions[] = {
    {"_registry_with", FAST_CALL(registry_with),
     "_registry_with(module, name, /)\n--\n\nThe name of the registry with that member, or None."},
    {"_distinct_members", FAST_CALL(distinct_members),
     "_distinct_members(module, registry, prefix, named_modules, /)\n--\n\n"
     "A list of the tree's members, paired with their names unless the prefix is None. None if a "
     "module in the tree has another named_modules method."},
    {"_all_members", all_members, METH_O,
     "_all_members(module, /)\n--\n\n"
     "(owner, name, member) for the dotted name of each parameter and buffer."},
    {"_has_ties", has_ties, METH_O,
     "_has_ties(module, /)\n--\n\nWhether any parameter or buffer has two dotted names."},
    {"_find_stand_ins", FAST_CALL(find_stand_ins),
     "_find_stand_ins(module, values, /)\n--\n\n"
     "A list with a stand-in for each key that names a member or a plain Variable attribute."},
    {"_put_values", put_values, METH_O,
     "_put_values(stand_ins, /)\n--\n\nPuts each value in the place of its name."},
    {"_put_originals", put_originals, METH_O,
     "_put_originals(stand_ins, /)\n--\n\nUndoes _put_values."},
    {"_note_changes", FAST_CALL(note_changes),
     "_note_changes(stand_ins, values, /)\n--\n\n"
     "Gives the dict's keys what has been assigned to them since _put_values."},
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
           (names.dot = PyUnicode_InternFromString(".")) &&
           PyModule_AddFunctions(module, functions) == 0;
}
