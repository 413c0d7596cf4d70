/* Copies of a Variable in which the part that a view shows is replaced. */
#include "ops/common/dims.h"
#include "ops/common/in_place.h"
#include "ops/ops.h"

/* Consumes the copy and the view of it, either of which may be NULL. */
static Variable *replaced(Variable *copy, Variable *part, Variable *source) {
    bool ok = part && variable_lock_layout(part);
    if (ok) {
        if (!shape_equal(shape_of(part), shape_of(source)))
            ok = fail(PyExc_RuntimeError, "src has shape %s, for a part of %s", SHAPE_TEXT(source),
                      SHAPE_TEXT(part));
        else if (source->device != part->device)
            ok = fail(PyExc_RuntimeError, "src is on %s, but input is on %s",
                      device_name(source->device), device_name(part->device));
        else
            ok = assign(part, source);
        variable_unlock_layout(part);
    }
    Py_XDECREF(part);
    if (!ok)
        Py_CLEAR(copy);
    return copy;
}

static bool wrap_existing_dim(const Variable *x, int64_t dim, int *result) {
    return wrap_dim(dim, x->ndim, result) &&
           (x->ndim || fail(PyExc_IndexError, "the Variable has no dimensions"));
}

static void *call_select_scatter(const Call *call) {
    Variable *x = call->args[0].tensor;
    int64_t index = call->args[3].integer;
    int dim;
    if (!wrap_existing_dim(x, call->args[2].integer, &dim) || !wrap_index(&index, x, dim))
        return NULL;
    Variable *copy = op_clone(x);
    return replaced(copy, op_select(copy, dim, index), call->args[1].tensor);
}

static void *call_slice_scatter(const Call *call) {
    const Argument *args = call->args;
    Variable *x = args[0].tensor;
    Pick pick = {PICK_RANGE, .step = args[5].integer};
    if (pick.step <= 0)
        return fail(PyExc_RuntimeError, "the step must be positive, but is %lld",
                    (long long)pick.step);
    if (!wrap_existing_dim(x, args[2].integer, &pick.dim))
        return NULL;
    Py_ssize_t start = args[3].is_none ? 0 : args[3].integer;
    Py_ssize_t end = args[4].is_none ? PY_SSIZE_T_MAX : args[4].integer;
    pick.length = PySlice_AdjustIndices(x->sizes[pick.dim], &start, &end, pick.step);
    pick.start = start;
    Variable *copy = op_clone(x);
    return replaced(copy, op_pick(copy, &pick, 1), args[1].tensor);
}

static void *call_diagonal_scatter(const Call *call) {
    Variable *x = call->args[0].tensor;
    int dim1, dim2;
    if (!wrap_dim(call->args[3].integer, x->ndim, &dim1) ||
        !wrap_dim(call->args[4].integer, x->ndim, &dim2))
        return NULL;
    if (dim1 == dim2)
        return fail(PyExc_RuntimeError, "dim1 and dim2 are both %d", dim1);
    Variable *copy = op_clone(x);
    return replaced(copy, op_diagonal(copy, call->args[2].integer, dim1, dim2),
                    call->args[1].tensor);
}

#define SCATTER(name, parameters, part, function)                           \
    {name "_scatter(input: Tensor, src: Tensor, " parameters ") -> Tensor", \
     "input, with `src` in place of " part ".", PLAIN | KEEPS_HALVES, function}

const OpDefinition scatter_view_ops[] = {
    SCATTER("select", "dim: int, index: int", "select(dim, index)", call_select_scatter),
    SCATTER("slice",
            "dim: int = 0, start: int | None = None, end: int | None = None, step: int = 1",
            "the slice start:end:step along `dim`", call_slice_scatter),
    SCATTER("diagonal", "offset: int = 0, dim1: int = 0, dim2: int = 1",
            "diagonal(offset, dim1, dim2)", call_diagonal_scatter),
    {0},
};
