/* Windows: the gradient of any view that shows part of a whole.
 *
 * A window says which elements of the whole a part shows, in terms of a layout for each. Reading
 * the part from a whole, and embedding a part in zeros, are each other's derivative. Erasing the
 * part from a whole is its own. Indexing, and in-place ops on views, are built from those three. */
#pragma once

#include "ops/common/vjp.h"

typedef struct {
    Shape whole, part;
    const int64_t *whole_strides, *part_strides;
    int64_t offset; /* of the part's first element from the whole's */
} Window;

/* The window borrows from both Variables. Raises if the base cannot stand for the view. */
bool window_of_view(const Variable *view, const Variable *base, Window *window);

/* Copies the window into a node's settings, for the gradients below. */
bool window_store(Node *node, const Window *window);

/* Works out a view's layout from its source's, with the offset counted from the source's. */
typedef void (*LayoutRule)(Shape shape, const int64_t *strides, const void *context,
                           Layout *result);

/* Records the view that the rule made of x, for window_read_gradient. Consumes `view`. */
Variable *window_record(const Derivative *derivative, Variable *view, Variable *x, LayoutRule rule,
                        const void *context);

/* The view that the rule makes of x, recorded if need be. */
Variable *window_view(const Derivative *derivative, Variable *x, LayoutRule rule,
                      const void *context);

/* For a node whose output is the part of its one input. */
Variable *window_read_gradient(Backward *b);

/* Does the work of window_read_gradient and of adding its result to *total, at the cost of the part
 * alone. It may replace *total, which must not be NULL. False with no exception if this window
 * needs the usual way. */
bool window_add_gradient(Backward *b, Variable **total);

/* For a node whose output is input 0 with the part overwritten by input 1. */
Variable *window_write_gradient(Backward *b);
