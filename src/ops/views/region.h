/* View regions: the gradient of any view that shows part of a whole.
 *
 * A region says which elements of the whole a part shows, in terms of a layout for each. Reading
 * the part from a whole, and embedding a part in zeros, are each other's derivative. Erasing the
 * part from a whole is its own. Indexing, and in-place ops on views, are built from those three. */
#pragma once

#include "ops/common/vjp.h"

/* Between complex numbers and their parts, a region is one of reals: the complex side has the
 * layout of its view_as_real. */
typedef enum { SAME_DTYPE, COMPLEX_WHOLE, COMPLEX_PART } RegionKind;

typedef struct {
    Shape whole, part;
    const int64_t *whole_strides, *part_strides;
    int64_t offset; /* of the part's first element from the whole's */
    RegionKind kind;
} ViewRegion;

/* The region borrows from both Variables and from `spare`. Raises if the base cannot stand for the
 * view. */
bool region_of_view(const Variable *view, const Variable *base, ViewRegion *region, Layout *spare);

/* Two saves for the vjps below: of the params, which are a ViewRegion, and of the region that the
 * result shows of the first input. */
bool save_region(SAVE_ARGUMENTS);
bool save_region_of_view(SAVE_ARGUMENTS);

/* A whole in the region's layout, gaps and all, that is zero throughout. */
Variable *zero_whole(const ViewRegion *region, const Variable *like);

/* For node_for_view. */
Node *region_node_for_view(Variable *view, Variable *base);

/* Works out a view's layout from its source's, with the offset counted from the source's. */
typedef void (*LayoutRule)(Shape shape, const int64_t *strides, const void *context,
                           Layout *result);

bool save_region_by_rule(Node *node, const Variable *x, LayoutRule rule, const void *context);

Variable *view_by_rule(FORWARD_ARGUMENTS);
bool save_view_by_rule(SAVE_ARGUMENTS);

/* A Primitive for the view that a rule makes. Its params are the rule's context. */
#define VIEW_BY_RULE(name, rule)                                               \
    {name, region_read_vjp, view_by_rule, .detail = &(const LayoutRule){rule}, \
     .save = save_view_by_rule}

/* For a node whose output is the part of its one input. */
Variable *region_read_vjp(Backward *b);

/* Does the work of region_read_vjp and of adding its result to *total, at the cost of the part
 * alone. It may replace *total, which must not be NULL. False with no exception if this region
 * needs the usual way. */
bool region_add_gradient(Backward *b, Variable **total);

/* For a node whose output is input 0 with the part overwritten by input 1. */
Variable *region_write_vjp(Backward *b);
