#include "bindings/call/halves.h"

#include "dispatch/apply.h"
#include "ops/common/in_place.h"
#include "ops/families.h"
#include "ops/ops.h"

static bool is_among(const OpDefinition *family, const OpDefinition *const *families) {
    while (*families && *families != family)
        families++;
    return *families;
}

unsigned family_rule_for_halves(const OpDefinition *family) {
    static const OpDefinition *const elementwise[] = {
        activation_ops, arithmetic_ops, bit_ops,      clamp_ops,        comparison_ops, guard_ops,
        logarithm_ops,  mask_ops,       rounding_ops, trigonometry_ops, unary_ops,      NULL};
    static const OpDefinition *const moving_or_making[] = {
        copy_ops,   diagonal_ops,  dropout_ops, embedding_ops, factory_ops,   gather_ops,
        join_ops,   nonzero_ops,   random_ops,  rearrange_ops, reorder_ops,   reshape_ops,
        retype_ops, selection_ops, split_ops,   strided_ops,   subscript_ops, NULL};
    static const OpDefinition *const products[] = {
        class_loss_ops, convolution_ops, cross_ops, linear_ops,
        matmul_ops,     recurrent_ops,   solve_ops, NULL};
    if (is_among(family, elementwise) || is_among(family, moving_or_making))
        return KEEPS_HALVES;
    if (family == batch_norm_ops || family == layer_norm_ops) /* their weights may be float32 */
        return LIKE_INPUT;
    return is_among(family, products) ? ONE_DTYPE : 0;
}

/* One call. It has `count` operands, each as it was given and as the op gets it. */
typedef struct {
    const Signature *signature;
    Call call; /* with `wide` for its operands */
    Py_ssize_t count;
    Variable **given, **wide; /* where they differ, the second is owned and locked */
    uint32_t *versions;       /* that the copies began with */
    DType rounded;            /* the dtype that float32 results are to have */
} Widening;

static Tensors operands_in(const Signature *signature, const Call *call, int index) {
    const Argument *arg = &call->args[index];
    const ParameterType type = signature->parameters[index].type;
    if (arg->is_none || (type != TYPE_TENSOR && type != TYPE_OPERAND && type != TYPE_TENSORS))
        return (Tensors){0};
    return type == TYPE_TENSORS ? arg->tensors : (Tensors){1, &arg->tensor};
}

static bool is_dtype_argument(const Signature *signature, const Call *call, int index) {
    return signature->parameters[index].type == TYPE_DTYPE && !call->args[index].is_none;
}

static bool gather_operands(Widening *w, const Call *call) {
    Py_ssize_t total = 0;
    for (int i = 0; i < w->signature->count; i++)
        total += operands_in(w->signature, call, i).count;
    if (!(w->given = PyMem_Malloc(total * (2 * sizeof(Variable *) + sizeof(uint32_t)))))
        return PyErr_NoMemory();
    w->wide = w->given + total;
    w->versions = (uint32_t *)(w->wide + total);
    for (int i = 0; i < w->signature->count; i++) {
        const Tensors operands = operands_in(w->signature, call, i);
        for (Py_ssize_t k = 0; k < operands.count; k++, w->count++)
            w->given[w->count] = w->wide[w->count] = operands.items[k];
    }
    return true;
}

static bool check_one_dtype(const Widening *w) {
    const Variable *first = NULL;
    for (Py_ssize_t i = 0; i < w->count; i++) {
        const Variable *x = w->given[i];
        if (!dtype_is_inexact(x->dtype) || x->flags & IS_NUMBER)
            continue;
        first = first ? first : x;
        if (x->dtype != first->dtype && (dtype_is_half(x->dtype) || dtype_is_half(first->dtype)))
            return fail(PyExc_RuntimeError, "expected one dtype, but got %s and %s",
                        dtype_name(first->dtype), dtype_name(x->dtype));
    }
    return true;
}

/* A dtype argument decides, if there is one, and is widened too. */
static void choose_rounding(Widening *w) {
    if (w->count)
        w->rounded = result_dtype(w->given, w->signature->forms & LIKE_INPUT ? 1 : w->count);
    for (int i = 0; i < w->signature->count; i++) {
        Argument *arg = &w->call.args[i];
        if (is_dtype_argument(w->signature, &w->call, i)) {
            w->rounded = arg->dtype;
            arg->dtype = dtype_widened(arg->dtype);
        }
    }
}

static bool widen_operands(Widening *w) {
    for (Py_ssize_t i = 0; i < w->count; i++) {
        if (!dtype_is_half(w->given[i]->dtype))
            continue;
        Variable *copy = op_cast(w->given[i], DTYPE_FLOAT32);
        if (!copy)
            return false;
        variable_lock_fitting_layout(w->wide[i] = copy);
        w->versions[i] = copy->version->value = w->given[i]->version->value;
    }
    Variable **next = w->wide;
    for (int i = 0; i < w->signature->count; i++) {
        const Py_ssize_t count = operands_in(w->signature, &w->call, i).count;
        if (count && w->signature->parameters[i].type == TYPE_TENSORS)
            w->call.args[i].tensors.items = next;
        else if (count)
            w->call.args[i].tensor = *next;
        next += count;
    }
    return true;
}

static bool is_changed(const Widening *w, Py_ssize_t i) {
    return w->wide[i] != w->given[i] && w->wide[i]->version->value != w->versions[i];
}

static bool write_back(const Widening *w) {
    for (Py_ssize_t i = 0; i < w->count; i++)
        if (is_changed(w, i) && !check_in_place(w->given[i], should_record(&w->wide[i], 1)))
            return false;
    for (Py_ssize_t i = 0; i < w->count; i++)
        if (is_changed(w, i) && !assign(w->given[i], w->wide[i]))
            return false;
    return true;
}

/* The graph has saved the float32 Variables. Once they share version counters with the halves, it
 * notices a write to those, as it would with any other dtype. */
static void share_version(Variable *x, const Variable *other) {
    VersionCounter *own = x->version;
    x->version = version_retain(other->version);
    version_release(own);
}

static void release_copies(const Widening *w) {
    for (Py_ssize_t i = 0; i < w->count; i++) {
        if (w->wide[i] == w->given[i])
            continue;
        if (Py_REFCNT(w->wide[i]) > 1 && w->given[i]->version->value == w->versions[i])
            share_version(w->wide[i], w->given[i]);
        variable_unlock_layout(w->wide[i]);
        Py_DECREF(w->wide[i]);
    }
}

/* Results. */

/* The operand whose copy has the object's memory, or -1. */
static Py_ssize_t copy_behind(const Widening *w, PyObject *object) {
    for (Py_ssize_t i = 0; is_variable(object) && i < w->count; i++)
        if (w->wide[i] != w->given[i] && w->wide[i]->storage == ((Variable *)object)->storage)
            return i;
    return -1;
}

static bool is_sequence(PyObject *result) {
    return PyTuple_Check(result) || PyList_CheckExact(result);
}

/* Whether the op has only taken views, which must be of the operands themselves. */
static bool gave_views(const Widening *w, PyObject *result) {
    if (is_sequence(result) && PySequence_Fast_GET_SIZE(result))
        result = PySequence_Fast_GET_ITEM(result, 0);
    const Py_ssize_t i = copy_behind(w, result);
    return i >= 0 && (PyObject *)w->wide[i] != result && !is_changed(w, i);
}

/* Results of other dtypes than float32, such as indices, stay as they are. */
static PyObject *rounded(const Widening *w, PyObject *object) {
    if (w->call.in_place && w->count && object == (PyObject *)w->wide[0])
        return Py_NewRef(w->given[0]);
    for (Py_ssize_t i = 0; i < w->count; i++)
        if (object == (PyObject *)w->wide[i] &&
            (is_changed(w, i) || w->given[i]->dtype == w->rounded))
            return Py_NewRef(w->given[i]);
    Variable *x = (Variable *)object;
    if (!is_variable(object) || x->dtype != DTYPE_FLOAT32 || !dtype_is_half(w->rounded))
        return Py_NewRef(object);
    if (!variable_lock_layout(x))
        return NULL;
    Variable *result = op_cast(x, w->rounded);
    variable_unlock_layout(x);
    if (result && result->grad_fn)
        share_version(result, x);
    return (PyObject *)result;
}

/* Results lie at most in a sequence within a sequence, as histogramdd's edges do. */
static PyObject *all_rounded(const Widening *w, PyObject *results, int depth) {
    if (depth == 2 || !is_sequence(results))
        return rounded(w, results);
    PyObject *items = list_of_items(results);
    for (Py_ssize_t i = 0; items && i < PyList_GET_SIZE(items); i++) {
        PyObject *item = all_rounded(w, PyList_GET_ITEM(items, i), depth + 1);
        if (!item || PyList_SetItem(items, i, item) < 0)
            Py_CLEAR(items);
    }
    if (items)
        Py_SETREF(items, PyObject_CallOneArg((PyObject *)Py_TYPE(results), items));
    return items;
}

/* The call. */

typedef struct {
    const Signature *signature;
    const Call *call;
} Request;

static bool has_halves(const Signature *signature, const Call *call) {
    for (int i = 0; i < signature->count; i++) {
        const Tensors operands = operands_in(signature, call, i);
        for (Py_ssize_t k = 0; k < operands.count; k++)
            if (dtype_is_half(operands.items[k]->dtype))
                return true;
        if (is_dtype_argument(signature, call, i) && dtype_is_half(call->args[i].dtype))
            return true;
    }
    return false;
}

static void *widen_and_call(const void *context) {
    const Request *request = context;
    const OpDefinition *definition = request->signature->definition;
    if (!has_halves(request->signature, request->call))
        return definition->call(request->call);
    Widening w = {request->signature, *request->call};
    if (!gather_operands(&w, request->call))
        return NULL;
    choose_rounding(&w);
    const bool is_ready =
        (!(w.signature->forms & ONE_DTYPE) || check_one_dtype(&w)) && widen_operands(&w);
    PyObject *result = is_ready ? definition->call(&w.call) : NULL;
    if (result && gave_views(&w, result))
        Py_SETREF(result, definition->call(request->call));
    else if (result)
        Py_SETREF(result, all_rounded(&w, result, 0));
    if (result && !write_back(&w))
        Py_CLEAR(result);
    release_copies(&w);
    PyMem_Free(w.given);
    return result;
}

PyObject *run_in_float32(const Operands *operands, const Signature *signature, const Call *call,
                         Variable *target) {
    return operands_run(operands, widen_and_call, &(Request){signature, call}, target);
}
