/* The levels of forward mode, and the tangent that a Variable has in each.
 *
 * A tangent is an ordinary Variable, so it has a history, and tangents of the levels outside its
 * own. A view stores none: its tangent is the same region of its base's (ops/common/duals.h). */
#pragma once

#include "variable/modes.h"
#include "variable/variable.h"

typedef struct DualLevel {
    struct DualLevel *outer; /* the level that was visible when this one opened */
    struct DualLevel *below; /* the one that was newest then, visible or not */
    Tangent *tangents;       /* all of its own, which closing it frees */
    bool is_inference;       /* it opened in inference mode, which otherwise stops its tangents */
    bool meets_origin;       /* a length of 0 has had a tangent; see ops/reduce/lengths.h */
} DualLevel;

/* The innermost level that this thread's ops can see, with those outside it. A forward runs with
 * none visible, and a level's rules with only the outer ones. NULL unless active_modes counts it.
 */
extern _Thread_local DualLevel *visible_level;

/* The top of the thread's stack of open levels. */
extern _Thread_local DualLevel *newest_dual_level;

static inline bool in_forward_mode(void) {
    return UNLIKELY(active_modes) && visible_level;
}

/* Returns the previous one, which the caller must put back. */
static inline DualLevel *swap_visible_level(DualLevel *level) {
    DualLevel *previous = visible_level;
    visible_level = level;
    return previous;
}

/* NULL on failure. */
DualLevel *open_dual_level(void);

/* Closes any newer levels too. It can run Python code. */
void close_dual_level(DualLevel *level);

/* The Variable that stores x's tangents: x itself, or its base. */
Variable *tangent_owner(const Variable *x);

/* Borrowed, or NULL. */
Variable *stored_tangent(const Variable *owner, const DualLevel *level);

/* Consumes the tangent, which may be NULL for a failure. It can run Python code. */
bool store_tangent(Variable *owner, DualLevel *level, Variable *tangent);

bool has_visible_tangent(const Variable *x);

static inline bool has_tangent(const Variable *x) {
    return UNLIKELY(active_modes) && has_visible_tangent(x);
}

static inline bool any_has_tangent(Variable *const *xs, Py_ssize_t count) {
    for (Py_ssize_t i = 0; UNLIKELY(active_modes) && i < count; i++)
        if (has_visible_tangent(xs[i]))
            return true;
    return false;
}

/* These are about the tangents of every level and thread. */

static inline bool stores_tangents(const Variable *x) {
    return UNLIKELY(x->hooks) && x->hooks->tangents;
}

/* Both store some. */
void swap_tangents(Variable *a, Variable *b);

/* It can run Python code. */
void drop_tangents(Variable *owner);

int traverse_tangents(const Variable *owner, visitproc visit, void *arg);
