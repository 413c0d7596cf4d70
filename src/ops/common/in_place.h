/* The rules for changing a Variable: what may be written, its version, and its new history. */
#pragma once

#include "graph/history.h"

/* Raises unless an op may write to the target. `recording` says whether the op will be recorded. */
bool check_in_place(const Variable *target, bool recording);

static inline void bump_version(Variable *target) {
    target->version->value++;
}

/* Whether the caller's reference is the only way to reach these elements, so that it may write to
 * them or give them away. A view counts if it is all that keeps its base alive, and a recorded
 * result if it is no view. */
bool gradient_is_private(const Variable *x);

/* target[...] = source, with broadcasting and conversion, recorded as grad mode asks. */
bool assign(Variable *target, Variable *source);

/* Completes a recorded in-place op, given its out-of-place result, whose own node becomes the
 * target's. check_in_place has passed. */
bool assign_result(Variable *target, Variable *result);

/* The last step of an in-place form that has worked out of place: `assign` or `assign_result`. Each
 * consumes the result, which may be NULL, and returns a new reference to the target. */
static inline Variable *assigned(Variable *target, Variable *result) {
    bool written = result && assign(target, result);
    Py_XDECREF(result);
    return written ? variable_ref(target) : NULL;
}

static inline Variable *assigned_result(Variable *target, Variable *result) {
    bool written = result && assign_result(target, result);
    Py_XDECREF(result);
    return written ? variable_ref(target) : NULL;
}

/* Gives the Variable the layout and history of a fresh view of all its elements, which is then of
 * no further use. The Variable must not be locked. */
bool become_view(Variable *variable, Variable *view);

/* Gives the Variable a new shape in row-major order, and grows its storage if need be. The bytes
 * that were there stay. The Variable must not be locked. */
bool resize_variable(Variable *variable, Shape shape);

/* The same in two steps. The first obtains all the memory, and gives a new alias with the shape,
 * which is of no further use after the second. */
Variable *resize_prepare(Variable *variable, Shape shape);
bool resize_finish(Variable *variable, Variable *resized);
