/* What the passes ask about steps and buffers. */
#pragma once

#include <stdlib.h>

#include "kernels/map_job.h"
#include "transforms/tape/passes.h"

#define FOR_USES(use, step) \
    for (Use *use = (step)->uses; use < (step)->uses + (step)->use_count; use++)

static inline StepList steps_of(const Tape *tape) {
    return (StepList){tape->steps, tape->step_count};
}

static inline int64_t aligned_up(int64_t nbytes, int64_t alignment) {
    return (nbytes + alignment - 1) & -alignment;
}

/* Zeros, for free(). It is NULL only for lack of memory, even with no items. */
static inline void *new_table(int64_t count, size_t item_size) {
    return calloc(count + 1, item_size);
}

static inline bool use_writes(const Use *use) {
    return use->kind != USE_READ && use->kind != USE_VALUE;
}

static inline bool is_temporary(const Tape *tape, const Use *use) {
    return tape->buffers[use->buffer].kind == BUFFER_TEMPORARY;
}

/* NULL unless the use is of a constant. */
static inline const char *constant_at(const Tape *tape, const Use *use) {
    const Buffer *buffer = &tape->buffers[use->buffer];
    return buffer->kind == BUFFER_CONSTANT ? buffer->data + use->offset : NULL;
}

/* Whether the step does more than write to its buffers. */
static inline bool has_effects(const Step *step) {
    return step->guard != NO_GUARD || step->random;
}

static inline void set_pointer(void *job, uint32_t field, const void *pointer) {
    memcpy((char *)job + field, &pointer, sizeof pointer);
}

/* Some bytes of a buffer. All zeros is an empty range. */
typedef struct {
    int64_t begin, end;
} Range;

static inline bool range_meets(Range range, const Use *use) {
    return range.begin < use->end && use->begin < range.end;
}

static inline Range range_with(Range range, const Use *use) {
    return range.begin < range.end
               ? (Range){smaller(range.begin, use->begin), larger(range.end, use->end)}
               : (Range){use->begin, use->end};
}

/* Elementwise steps. */

/* NULL if the step is of another kind. */
static inline MapJob *as_map(const Step *step) {
    return step->kernel == &kernel_map && !has_effects(step) ? step->job : NULL;
}

static inline bool is_copy(const Step *step) {
    const MapJob *job = as_map(step);
    return job && job->kernel == cast_kernel(step->dtype, step->dtype) && !job->host_inputs;
}

/* Which operand of a MapJob a use is: 0 for the output, and 1 + i for input i. */
static inline int map_operand(const Use *use) {
    return use->field == offsetof(MapJob, out)
               ? 0
               : 1 + (use->field - offsetof(MapJob, in)) / sizeof(char *);
}

static inline Use *map_use(const Step *step, int operand) {
    Use *use = step->uses;
    while (map_operand(use) != operand)
        use++;
    return use;
}

/* From an operand's first element to just after its last, along the innermost `axis_count` axes. */
static inline int64_t map_span(const MapJob *job, int operand, int axis_count) {
    int64_t span = 1;
    for (int a = 0; a < axis_count; a++)
        span += (job->axes[a].size - 1) * job->axes[a].steps[operand];
    return span;
}

static inline int64_t map_count(const MapJob *job) {
    int64_t count = 1;
    for (int a = 0; a < job->axis_count; a++)
        count *= job->axes[a].size;
    return count;
}

/* Buffers. */

/* The numbers of the steps that use a buffer. They mean nothing if there is no such use. */
typedef struct {
    int32_t uses, writes;
    int32_t first_use, last_use, last_write;
    int32_t widest; /* the size of the largest elements that it is used as */
} Life;

/* One for each buffer, for free(). */
Life *find_lives(const Tape *tape, StepList list);

/* Where a buffer's contents have gone. All zeros means nowhere. */
typedef struct {
    bool has_moved;
    int32_t buffer;
    int64_t shift;
} Move;

static inline void follow_move(const Move *moves, Use *use) {
    const Move move = moves[use->buffer];
    if (move.has_moved) {
        use->buffer = move.buffer;
        use->offset += move.shift, use->begin += move.shift, use->end += move.shift;
    }
}

/* A pass drops steps as it goes, and closes the gaps at its end. */
static inline void drop_step(Step *step) {
    step->kernel = NULL;
}

void close_gaps(Tape *tape);
