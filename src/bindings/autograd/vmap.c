/* What varlib/func/_vmap.py stands on. */
#include "bindings/slots.h"

#include "ops/create/samples.h"

static void *call_in_level(const Call *call) {
    const int64_t size = call->args[1].integer, randomness = call->args[2].integer;
    if (size < 0 || randomness < RANDOM_ERROR || randomness > RANDOM_DIFFERENT)
        return fail(PyExc_ValueError, "cannot have %lld samples with randomness %lld",
                    (long long)size, (long long)randomness);
    const uint64_t id = open_level(size, (Randomness)randomness);
    PyObject *result = id ? PyObject_CallNoArgs(call->args[0].object) : NULL;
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

static void *call_batching_rule(const Call *call) {
    const Level *level = innermost_of(call->args[1].tensor);
    if (!level)
        return NULL;
    const uint64_t id = level->id;
    OpenLevel *open = find_open_level(id);
    const Randomness randomness = open ? open->randomness : RANDOM_ERROR;
    if (open)
        open->randomness = RANDOM_LEFT_TO_RULE;
    PyObject *result = PyObject_CallNoArgs(call->args[0].object);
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
    {"_call_in_level(function: object, size: int, randomness: int) -> Any",
     "Calls a function within a new level of vmap.", FUNCTION, call_in_level},
    {"_into_level(input: Tensor, like: Tensor | None = None) -> Tensor",
     "A copy whose first dimension has become the innermost level, of `like` or of the thread.",
     FUNCTION, call_into_level},
    {"_out_of_level(input: Tensor, like: Tensor | None = None) -> Tensor",
     "A copy in which that level has become the first dimension.", FUNCTION, call_out_of_level},
    {"_level_of(input: Tensor) -> tuple[int, int, int] | None",
     "The depth, size and randomness of a Variable's innermost level. One that has ended is deeper "
     "than any.",
     FUNCTION, call_level_of},
    {"_vmap_depth() -> int", "How many calls of vmap this thread is within.", FUNCTION,
     call_vmap_depth},
    {"_call_batching_rule(function: object, like: Tensor) -> Any",
     "Calls a function whose draws are its own affair, as far as the innermost level of `like` "
     "goes.",
     FUNCTION, call_batching_rule},
    {"_batch_writes(input: Tensor) -> int", "How often a batched Variable has been written to.",
     FUNCTION, call_batch_writes},
    {0},
};
