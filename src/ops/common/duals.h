/* Reading and writing the tangents of Variables, views included.
 *
 * Tangents can be shared, so a write changes one in place only while nothing else holds it. */
#pragma once

#include "graph/history.h"

/* Calls `step` for each visible level, from the outermost, until one fails. Each step sees only the
 * levels outside its own, and so finds their work done. */
bool for_each_level(bool (*step)(DualLevel *level, void *context), void *context);

/* The next three are for such a step. */

/* Gives a new reference, or NULL if x has no tangent. */
bool find_tangent(Variable *x, DualLevel *level, Variable **tangent);

/* Stores the tangent of a result that is no view: broadcast, converted, and apart from any other.
 * Consumes it, and it may be NULL for a failure. */
bool give_tangent(Variable *result, DualLevel *level, Variable *tangent);

/* tangent(target)[...] = tangent, where NULL is zero. */
bool write_tangent(Variable *target, DualLevel *level, Variable *tangent);

/* Makes `to` store the tangents of `from`, which has the same elements and may be `to` itself. */
bool share_tangents(Variable *to, Variable *from);

/* An alias that is no view and has x's tangents, with its history if that is asked for. Where
 * elements of x share memory and may need a tangent each, it is a copy. */
Variable *alias_with_tangents(Variable *x, bool keeps_history);

/* copy_into, for the values and for the tangents. */
bool copy_with_tangents(Variable *target, Variable *source);
