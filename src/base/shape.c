#include "base/shape.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool is_empty(Shape shape) {
    for (int d = 0; d < shape.ndim; d++)
        if (shape.sizes[d] == 0)
            return true;
    return false;
}

bool strides_are_contiguous(Shape shape, const int64_t *strides) {
    int64_t step = 1;
    for (int d = shape.ndim - 1; d >= 0; d--) {
        if (shape.sizes[d] != 1 && strides[d] != step)
            return is_empty(shape);
        step *= shape.sizes[d];
    }
    return true;
}

/* Lists the dimensions from the smallest stride to the largest. Those that say nothing about the
 * order, having one element or a zero stride, keep their row-major places. */
static void order_by_stride(Shape shape, const int64_t *strides, int *order) {
    for (int i = 0; i < shape.ndim; i++) {
        int d = order[i] = shape.ndim - 1 - i;
        if (shape.sizes[d] < 2 || strides[d] == 0)
            continue;
        for (int at = i, j = i - 1; j >= 0; j--) {
            if (shape.sizes[order[j]] < 2 || strides[order[j]] == 0)
                continue;
            if (strides[order[j]] <= strides[d])
                break;
            order[at] = order[j];
            order[at = j] = d;
        }
    }
}

void dense_strides_like(Shape shape, const int64_t *model, int64_t *strides) {
    int order[MAX_DIMS];
    order_by_stride(shape, model, order);
    int64_t step = 1;
    for (int i = 0; i < shape.ndim; i++) {
        strides[order[i]] = step;
        step *= shape.sizes[order[i]] ? shape.sizes[order[i]] : 1;
    }
}

bool strides_are_dense(Shape shape, const int64_t *strides) {
    int64_t dense[MAX_DIMS];
    dense_strides_like(shape, strides, dense);
    for (int d = 0; d < shape.ndim; d++)
        if (shape.sizes[d] != 1 && strides[d] != dense[d])
            return is_empty(shape);
    return true;
}

int64_t strides_span(Shape shape, const int64_t *strides) {
    if (is_empty(shape))
        return 0;
    int64_t span = 1;
    for (int d = 0; d < shape.ndim; d++) {
        int64_t reach;
        if (__builtin_mul_overflow(shape.sizes[d] - 1, strides[d], &reach) ||
            __builtin_add_overflow(span, reach, &span))
            return -1;
    }
    return span;
}

/* Marks every element reached from `start`. True as soon as one was marked before. */
static bool reaches_twice(Shape shape, const int64_t *strides, int64_t start, uint8_t *seen) {
    if (shape.ndim == 0) {
        bool before = seen[start / 8] >> (start % 8) & 1;
        seen[start / 8] |= 1 << (start % 8);
        return before;
    }
    Shape rest = {shape.ndim - 1, shape.sizes + 1};
    for (int64_t i = 0; i < shape.sizes[0]; i++)
        if (reaches_twice(rest, strides + 1, start + i * strides[0], seen))
            return true;
    return false;
}

/* Whether each dimension steps past everything that the finer ones reach. */
static bool strides_are_nested(Shape shape, const int64_t *strides) {
    int order[MAX_DIMS];
    order_by_stride(shape, strides, order);
    int64_t span = 1;
    for (int i = 0; i < shape.ndim; i++) {
        int d = order[i];
        if (shape.sizes[d] > 1 && strides[d] < span)
            return false;
        span += (shape.sizes[d] - 1) * strides[d];
    }
    return true;
}

int strides_overlap_themselves(Shape shape, const int64_t *strides) {
    if (is_empty(shape) || strides_are_nested(shape, strides))
        return 0;
    int64_t span = strides_span(shape, strides);
    if (shape_checked_numel(shape) > span)
        return 1;
    /* Interleaved dimensions may or may not collide, and only looking tells. */
    uint8_t *seen = calloc((size_t)span / 8 + 1, 1);
    if (!seen)
        return -1;
    bool overlap = reaches_twice(shape, strides, 0, seen);
    free(seen);
    return overlap;
}

bool shape_broadcast(int64_t *sizes, int *ndim, Shape other) {
    int missing = other.ndim - *ndim;
    if (missing > 0) {
        for (int d = other.ndim - 1; d >= 0; d--)
            sizes[d] = d >= missing ? sizes[d - missing] : 1;
        *ndim = other.ndim;
    }
    int64_t *aligned = sizes + (*ndim - other.ndim);
    for (int d = 0; d < other.ndim; d++) {
        if (aligned[d] == 1)
            aligned[d] = other.sizes[d];
        else if (other.sizes[d] != 1 && other.sizes[d] != aligned[d])
            return false;
    }
    return true;
}

bool shape_expands_to(Shape shape, Shape target) {
    int missing = target.ndim - shape.ndim;
    if (missing < 0)
        return false;
    for (int d = 0; d < shape.ndim; d++)
        if (shape.sizes[d] != 1 && shape.sizes[d] != target.sizes[d + missing])
            return false;
    return true;
}

bool strides_for_view(Shape shape, const int64_t *strides, Shape target, int64_t *result) {
    if (strides_are_contiguous(shape, strides)) {
        contiguous_strides(target, result);
        return true;
    }
    /* From the last dimension, each new size takes its factor from a run of evenly spaced
     * elements. A run can be extended only by an old dimension that continues its spacing. */
    int64_t run = 1, step = 1;
    int next = shape.ndim - 1;
    for (int d = target.ndim - 1; d >= 0; d--) {
        for (; run % target.sizes[d] != 0; next--) {
            if (shape.sizes[next] == 1)
                continue;
            if (run == 1)
                step = strides[next];
            else if (strides[next] != step * run)
                return false;
            run *= shape.sizes[next];
        }
        result[d] = step;
        step *= target.sizes[d];
        run /= target.sizes[d];
    }
    return true;
}

ShapeText shape_text(Shape shape) {
    enum { LONGEST_ITEM = 22, LONGEST_ENDING = 7 };
    ShapeText result = {"["};
    size_t used = 1;
    int d = 0;
    for (; d < shape.ndim && used + LONGEST_ITEM + LONGEST_ENDING <= sizeof result.text; d++)
        used += (size_t)snprintf(result.text + used, LONGEST_ITEM + 1, "%s%" PRId64, d ? ", " : "",
                                 shape.sizes[d]);
    strcpy(result.text + used, d < shape.ndim ? ", ...]" : "]");
    return result;
}
