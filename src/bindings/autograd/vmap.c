/* What varlib/func/_vmap.py stands on. */
#include "bindings/slots.h"

#include "ops/create/samples.h"

static PyObject *call_in_level(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *function;
    long long size;
    int randomness;
    if (!PyArg_ParseTuple(args, "OLi", &function, &size, &randomness))
        return NULL;
    if (size < 0 || randomness < RANDOM_ERROR || randomness > RANDOM_DIFFERENT)
        return fail(PyExc_ValueError, "vmap: cannot have %lld samples with randomness %d", size,
                    randomness);
    const uint64_t id = open_level(size, (Randomness)randomness);
    PyObject *result = id ? PyObject_CallNoArgs(function) : NULL;
    close_level(id);
    return result;
}

/* The level that Python means: the innermost of x's, or with NULL of the thread's. */
static const Level *innermost_of(const Variable *x) {
    if (x && is_batched(x))
        return &levels_of(x)->levels[levels_of(x)->count - 1];
    return vmap_depth ? &open_levels[vmap_depth - 1].level
                      : fail(PyExc_RuntimeError, "no call of vmap is in progress");
}

static void *call_into_level(const Call *call) {
    Variable *x = call->args[0].tensor;
    const Level *level = innermost_of(optional_tensor(&call->args[1]));
    if (!level)
        return NULL;
    if (!x->ndim || x->sizes[0] != level->size)
        return fail(PyExc_RuntimeError, "expected %lld samples, but the shape is %s",
                    (long long)level->size, SHAPE_TEXT(x));
    return op_into_level(x, *level);
}

static void *call_out_of_level(const Call *call) {
    const Level *level = innermost_of(optional_tensor(&call->args[1]));
    return level ? op_out_of_level(call->args[0].tensor, *level) : NULL;
}

static void *call_all_samples(const Call *call) {
    Variable *x = call->args[0].tensor;
    x = is_batched(x) ? variable_alias(x) : variable_ref(x);
    while (x && is_batched(x))
        Py_SETREF(x, copy_out_of_level(x, *innermost_of(x)));
    return x;
}

static void *call_level_of(const Call *call) {
    const Variable *x = call->args[0].tensor;
    if (!is_batched(x))
        Py_RETURN_NONE;
    const Level *level = innermost_of(x);
    const OpenLevel *open = find_open_level(level->id);
    /* Replays must get the same answers, so an open level is ranked by its depth and not its id. */
    return Py_BuildValue(
        "(LLi)", open ? (long long)(open - open_levels + 1) : MAX_LEVELS + (long long)level->id,
        (long long)level->size, open ? open->randomness : RANDOM_ERROR);
}

static void *call_vmap_depth(MAYBE_UNUSED const Call *call) {
    return PyLong_FromLong(in_vmap() ? vmap_depth : 0);
}

static PyObject *call_batching_rule(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *function, *like;
    const Level *level = PyArg_ParseTuple(args, "OO!", &function, &VariableType, &like)
                             ? innermost_of((Variable *)like)
                             : NULL;
    if (!level)
        return NULL;
    const uint64_t id = level->id;
    OpenLevel *open = find_open_level(id);
    const Randomness randomness = open ? open->randomness : RANDOM_ERROR;
    if (open)
        open->randomness = RANDOM_LEFT_TO_RULE;
    PyObject *result = PyObject_CallNoArgs(function);
    if ((open = find_open_level(id)))
        open->randomness = randomness;
    return result;
}

/* Unlike `_version`, this is the same in every replay, since the Variable is the call's own. */
static void *call_batch_writes(const Call *call) {
    const Variable *x = call->args[0].tensor;
    return PyLong_FromUnsignedLong(is_batched(x) ? x->version->value : 0);
}

const OpDefinition vmap_ops[] = {
    {"_into_level(input: Tensor, like: Tensor | None = None) -> Tensor",
     "A copy whose first dimension has become the innermost level, of `like` or of the thread.",
     FUNCTION, call_into_level},
    {"_out_of_level(input: Tensor, like: Tensor | None = None) -> Tensor",
     "A copy in which that level has become the first dimension.", FUNCTION, call_out_of_level},
    {"_all_samples(input: Tensor) -> Tensor",
     "For a check that Python reads: the Variable, or if it is batched a copy of every sample.",
     FUNCTION, call_all_samples},
    {"_level_of(input: Tensor) -> tuple[int, int, int] | None",
     "The depth, size and randomness of a Variable's innermost level. One that has ended is deeper "
     "than any.",
     FUNCTION, call_level_of},
    {"_vmap_depth() -> int", "How many calls of vmap this thread is within.", FUNCTION,
     call_vmap_depth},
    {"_batch_writes(input: Tensor) -> int", "How often a batched Variable has been written to.",
     FUNCTION, call_batch_writes},
    {0},
};

/* These are no ops, whose errors would get their names. */
PyMethodDef vmap_functions[] = {
    {"_call_in_level", call_in_level, METH_VARARGS,
     "_call_in_level(function, size, randomness, /)\n--\n\nCalls it within a new level of vmap."},
    {"_call_batching_rule", call_batching_rule, METH_VARARGS,
     "_call_batching_rule(function, like, /)\n--\n\n"
     "Calls a function whose draws are its own affair, as far as like's innermost level goes."},
    {0},
};
