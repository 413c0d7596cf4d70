/* Variable(data, creator=None, volatile=False, requires_grad=False).
 *
 * Every route builds a complete, private Variable first, and only then touches the object at hand,
 * so a bad argument changes nothing. */
#include "bindings/slots.h"

#include "bindings/call/arguments.h"
#include "interop/arrays.h"
#include "interop/buffer_import.h"
#include "ops/ops.h"
#include "variable/become.h"
#include "variable/size_object.h"

enum { DATA, CREATOR, VOLATILE, REQUIRES_GRAD_ARG, ARGUMENT_COUNT };

static const char *const names[ARGUMENT_COUNT] = {"data", "creator", "volatile", "requires_grad"};

typedef struct {
    PyObject *const *positional;
    Py_ssize_t count;
    PyObject *values[ARGUMENT_COUNT]; /* borrowed; NULL if not given */
    bool has_sizes;                   /* the positional arguments are integers alone */
} Arguments;

static bool is_size(PyObject *object) {
    return PyIndex_Check(object) && !PyBool_Check(object) && !is_variable(object) &&
           !is_numpy_array(object);
}

static bool take_positional(Arguments *arguments, PyObject *const *args, Py_ssize_t count) {
    *arguments = (Arguments){args, count, .has_sizes = count > 0 && is_size(args[0])};
    if (count > ARGUMENT_COUNT && !arguments->has_sizes)
        return fail(PyExc_TypeError, "takes at most %d arguments, but got %zd", ARGUMENT_COUNT,
                    count);
    for (Py_ssize_t i = 0; i < (arguments->has_sizes ? 1 : count); i++)
        arguments->values[i] = args[i];
    return true;
}

static bool take_keyword(Arguments *arguments, PyObject *keyword, PyObject *value) {
    for (int i = ARGUMENT_COUNT - 1; i >= 0 && PyUnicode_Check(keyword); i--) {
        if (PyUnicode_CompareWithASCIIString(keyword, names[i]) != 0)
            continue;
        if (arguments->values[i])
            return fail(PyExc_TypeError, "got multiple values for argument '%s'", names[i]);
        arguments->values[i] = value;
        return true;
    }
    return fail(PyExc_TypeError, "unexpected keyword argument %R", keyword);
}

static bool read_flag(const Arguments *arguments, int index, bool *flag) {
    PyObject *value = arguments->values[index];
    *flag = value == Py_True;
    return !value || PyBool_Check(value) ||
           fail(PyExc_TypeError, "argument '%s' must be a bool, not %s", names[index],
                Py_TYPE(value)->tp_name);
}

static Variable *with_sizes(PyObject *const *items, Py_ssize_t count) {
    int64_t sizes[MAX_DIMS];
    if (count > MAX_DIMS)
        return fail(PyExc_RuntimeError, "got %zd dimensions, but the limit is %d", count, MAX_DIMS);
    for (Py_ssize_t i = 0; i < count; i++) {
        Conversion conversion = integer_from_object(items[i], &sizes[i]);
        if (conversion == WRONG_TYPE)
            return fail(PyExc_TypeError, "sizes must be integers, not %s",
                        Py_TYPE(items[i])->tp_name);
        if (conversion == CONVERSION_FAILED)
            return NULL;
    }
    return variable_new(default_dtype, DEVICE_CPU, (Shape){(int)count, sizes}, NULL);
}

static Variable *with_data(const Arguments *arguments) {
    PyObject *data = arguments->values[DATA];
    if (!data)
        return variable_new_blank(&VariableType);
    if (is_variable(data))
        return variable_alias((Variable *)data);
    if (arguments->has_sizes)
        return with_sizes(arguments->positional, arguments->count);
    if (Py_IS_TYPE(data, &SizeType))
        return with_sizes(PySequence_Fast_ITEMS(data), PyTuple_GET_SIZE(data));
    int is_data = PySequence_Check(data)  ? !PyUnicode_Check(data)
                  : is_numpy_scalar(data) ? 0
                                          : has_array_method(data);
    if (is_data < 0)
        return NULL;
    if (!is_data)
        return fail(PyExc_TypeError,
                    "data must be a Variable, an array, a sequence or sizes, not %s",
                    Py_TYPE(data)->tp_name);
    return op_tensor(data, &default_dtype, NULL);
}

static void *run_alias(const void *source) {
    return op_alias((Variable *)source);
}

static bool asks_for_alias(const Arguments *arguments) {
    PyObject *const *values = arguments->values;
    return values[DATA] && is_variable(values[DATA]) && !values[CREATOR] && !values[VOLATILE] &&
           !values[REQUIRES_GRAD_ARG];
}

static Variable *build(const Arguments *arguments) {
    if (asks_for_alias(arguments))
        return (Variable *)run_on_one(run_alias, (Variable *)arguments->values[DATA]);
    PyObject *creator = arguments->values[CREATOR] == Py_None ? NULL : arguments->values[CREATOR];
    bool is_volatile, requires_grad;
    if (!read_flag(arguments, VOLATILE, &is_volatile) ||
        !read_flag(arguments, REQUIRES_GRAD_ARG, &requires_grad))
        return NULL;
    if (creator && !check_creator(creator))
        return NULL;
    requires_grad |= creator != NULL;
    Variable *built = with_data(arguments);
    if (!built || !check_flags(built->dtype, requires_grad, is_volatile)) {
        Py_XDECREF(built);
        return NULL;
    }
    built->flags |= (requires_grad ? REQUIRES_GRAD : 0) | (is_volatile ? IS_VOLATILE : 0);
    built->grad_fn = (Node *)Py_XNewRef(creator);
    return built;
}

static Variable *build_from_tuple(PyObject *args, PyObject *kwargs) {
    Arguments arguments;
    PyObject *own_kwargs = kwargs ? PyDict_Copy(kwargs) : NULL; /* keeps the values alive */
    bool ok = (own_kwargs || !kwargs) &&
              take_positional(&arguments, PySequence_Fast_ITEMS(args), PyTuple_GET_SIZE(args));
    PyObject *keyword, *value;
    for (Py_ssize_t at = 0; ok && own_kwargs && PyDict_Next(own_kwargs, &at, &keyword, &value);)
        ok = take_keyword(&arguments, keyword, value);
    Variable *built = ok ? build(&arguments) : NULL;
    Py_XDECREF(own_kwargs);
    return built;
}

PyObject *variable_vectorcall(PyObject *Py_UNUSED(type), PyObject *const *args, size_t nargsf,
                              PyObject *keywords) {
    Arguments arguments;
    Py_ssize_t count = PyVectorcall_NARGS(nargsf);
    bool ok = take_positional(&arguments, args, count);
    for (Py_ssize_t i = 0; ok && keywords && i < PyTuple_GET_SIZE(keywords); i++)
        ok = take_keyword(&arguments, PyTuple_GET_ITEM(keywords, i), args[count + i]);
    Variable *built = ok ? build(&arguments) : NULL;
    return built ? (PyObject *)built : name_error("Variable");
}

/* What __new__ has just built in full, which leaves the __init__ that follows nothing to do. It is
 * never dereferenced, and is forgotten before another instance could take its address. */
static const Variable *just_built;

Variable *variable_into_type(Variable *leaf, PyTypeObject *type) {
    just_built = NULL;
    if (!leaf || type == &VariableType)
        return leaf;
    Variable *self = variable_new_blank(type);
    if (self)
        variable_become(self, leaf);
    else
        Py_DECREF(leaf);
    return self;
}

static bool has_arguments(PyObject *args, PyObject *kwargs) {
    return PyTuple_GET_SIZE(args) > 0 || (kwargs && PyDict_GET_SIZE(kwargs) > 0);
}

/* A subclass may pass its data to __new__, as subclasses of torch.Tensor do, or to __init__. One
 * that overrides only __init__ may take other arguments, and then starts out blank. */
PyObject *variable_tp_new(PyTypeObject *type, PyObject *args, PyObject *kwargs) {
    just_built = NULL;
    if (!has_arguments(args, kwargs))
        return (PyObject *)variable_new_blank(type);
    bool own_new = type->tp_new != variable_tp_new, own_init = type->tp_init != variable_tp_init;
    Variable *built = build_from_tuple(args, kwargs);
    if (!built && own_init && !own_new && PyErr_ExceptionMatches(PyExc_Exception) &&
        !PyErr_ExceptionMatches(PyExc_MemoryError)) {
        PyErr_Clear();
        return (PyObject *)variable_new_blank(type);
    }
    Variable *self = variable_into_type(built, type);
    if (!own_init && type != &VariableType)
        just_built = self;
    return self ? (PyObject *)self : name_error("Variable");
}

int variable_tp_init(PyObject *object, PyObject *args, PyObject *kwargs) {
    Variable *self = (Variable *)object;
    PyTypeObject *type = Py_TYPE(self);
    bool meant_for_new = type->tp_new != variable_tp_new && type->tp_init == variable_tp_init;
    if ((self == just_built && type != &VariableType) || meant_for_new ||
        !has_arguments(args, kwargs)) {
        just_built = NULL;
        return 0;
    }
    Variable *built = build_from_tuple(args, kwargs);
    if (!built || !variable_keep_former(self) || !variable_check_unlocked(self)) {
        Py_XDECREF(built);
        name_error("Variable");
        return -1;
    }
    variable_become(self, built);
    return 0;
}
