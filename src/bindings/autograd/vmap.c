/* What varlib/func/_vmap.py stands on. */
#include "bindings/slots.h"

#include "dispatch/copy.h"
#include "ops/create/samples.h"
#include "variable/tangents.h"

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

/* Writes to arguments. */

static void *call_written_sample(const Call *call) {
    Variable *sample = call->args[0].tensor, *original = call->args[1].tensor;
    if (!was_updated(original->storage))
        Py_RETURN_NONE;
    const bool is_recorded = (sample->grad_fn && !is_fresh_sample(sample)) || has_tangent(sample);
    if (shows_same_elements(sample, original))
        return Py_BuildValue("(OO)", sample, is_recorded ? Py_True : Py_False);
    if (is_recorded)
        return fail(PyExc_RuntimeError,
                    "vmap cannot differentiate a write to an argument that the function also "
                    "rearranges in place; clone() it first");
    return Py_BuildValue("(OO)", original, Py_False);
}

/* Sets the bit of each element, or without `marks` tells whether any has been set. */
static bool visit(Shape shape, const int64_t *strides, int64_t at, uint8_t *seen, bool marks) {
    if (!shape.ndim && marks)
        seen[at / 8] |= 1 << at % 8;
    if (!shape.ndim)
        return !marks && seen[at / 8] >> at % 8 & 1;
    const Shape rest = {shape.ndim - 1, shape.sizes + 1};
    for (int64_t i = 0; i < (strides[0] ? shape.sizes[0] : 1); i++)
        if (visit(rest, strides + 1, at + i * strides[0], seen, marks))
            return true;
    return false;
}

static void *call_share_elements(const Call *call) {
    const Variable *a = call->args[0].tensor, *b = call->args[1].tensor;
    const bool may_share = a->numel && b->numel && may_overlap(a, b);
    const AddressRange one = address_range(a), other = address_range(b);
    const uintptr_t start = Py_MIN(one.start, other.start), size = dtype_size(a->dtype);
    if (!may_share || a->dtype != b->dtype || (one.start - other.start) % size)
        return PyBool_FromLong(may_share);
    uint8_t *seen = PyMem_Calloc((Py_MAX(one.end, other.end) - start) / size / 8 + 1, 1);
    if (!seen)
        return PyErr_NoMemory();
    visit(shape_of(a), strides_of(a), (one.start - start) / size, seen, true);
    const bool share = visit(shape_of(b), strides_of(b), (other.start - start) / size, seen, false);
    PyMem_Free(seen);
    return PyBool_FromLong(share);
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
    {"_written_sample(input: Tensor, original: Tensor) -> tuple[Tensor, bool] | None",
     "For an argument of vmap and an earlier alias: what was written, and whether that was "
     "recorded.",
     FUNCTION, call_written_sample},
    {"_share_elements(input: Tensor, other: Tensor) -> bool",
     "Whether a write to one would change the other.", FUNCTION, call_share_elements},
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
