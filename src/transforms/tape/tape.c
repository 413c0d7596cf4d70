/* Building a tape, and taking it through the passes. */
#include "transforms/tape/tape.h"

#include <stdlib.h>

#include "transforms/native/native.h"
#include "transforms/tape/executable.h"
#include "transforms/tape/steps.h"

#define ALLOCATION_ALIGNMENT 16
#define FIRST_CHUNK_BYTES 2048
#define LARGEST_CHUNK_BYTES (1 << 20)

/* tape_allocate cuts pieces from these. */
typedef struct Chunk {
    struct Chunk *previous;
    size_t used, capacity;
    _Alignas(ALLOCATION_ALIGNMENT) char bytes[];
} Chunk;

typedef struct Possession {
    struct Possession *previous;
    void *memory;
    size_t nbytes;
    void (*release)(void *, size_t);
} Possession;

Tape *tape_new(void) {
    return calloc(1, sizeof(Tape));
}

void tape_free(Tape *tape) {
    if (!tape)
        return;
    executable_free(tape->executable);
    for (Possession *owned = tape->possessions; owned; owned = owned->previous)
        owned->release(owned->memory, owned->nbytes);
    for (Chunk *chunk = tape->chunks, *previous; chunk; chunk = previous) {
        previous = chunk->previous;
        free(chunk);
    }
    free(tape->buffers);
    free(tape->steps);
    free(tape);
}

/* A piece too large for an ordinary chunk gets its own, behind the one that is being cut. */
static Chunk *add_chunk(Tape *tape, size_t nbytes) {
    const size_t usual = smaller(FIRST_CHUNK_BYTES + tape->nbytes / 4, LARGEST_CHUNK_BYTES);
    const size_t capacity = nbytes > usual ? nbytes : usual;
    Chunk *chunk = malloc(sizeof *chunk + capacity);
    if (!chunk)
        return NULL;
    Chunk **link = tape->chunks && nbytes > usual ? &tape->chunks->previous : &tape->chunks;
    *chunk = (Chunk){*link, 0, capacity};
    tape->nbytes += sizeof *chunk + capacity;
    return *link = chunk;
}

void *tape_allocate(Tape *tape, size_t nbytes) {
    if (nbytes > INT64_MAX / 2)
        return NULL;
    nbytes = aligned_up(nbytes, ALLOCATION_ALIGNMENT);
    Chunk *chunk = tape->chunks;
    if ((!chunk || chunk->capacity - chunk->used < nbytes) && !(chunk = add_chunk(tape, nbytes)))
        return NULL;
    chunk->used += nbytes;
    return chunk->bytes + chunk->used - nbytes;
}

bool tape_own(Tape *tape, void *memory, size_t nbytes, void (*release)(void *, size_t)) {
    Possession *owned = tape_allocate(tape, sizeof *owned);
    if (!owned)
        return false;
    *owned = (Possession){tape->possessions, memory, nbytes, release};
    tape->possessions = owned;
    tape->nbytes += nbytes;
    return true;
}

/* The array with room for one more item, or NULL, which leaves it as it was. */
static void *with_room(void *items, int32_t count, int32_t *capacity, size_t item_size) {
    if (count < *capacity)
        return items;
    if (count > INT32_MAX / 4 || !(items = realloc(items, (2 * count + 16) * item_size)))
        return NULL;
    *capacity = 2 * count + 16;
    return items;
}

int32_t tape_add_buffer(Tape *tape, Buffer buffer) {
    Buffer *buffers =
        with_room(tape->buffers, tape->buffer_count, &tape->buffer_capacity, sizeof buffer);
    if (!buffers)
        return -1;
    (tape->buffers = buffers)[tape->buffer_count] = buffer;
    return tape->buffer_count++;
}

bool tape_add_step(Tape *tape, Step step) {
    Step *steps = with_room(tape->steps, tape->step_count, &tape->step_capacity, sizeof step);
    if (steps)
        (tape->steps = steps)[tape->step_count++] = step;
    return steps != NULL;
}

void tape_replace_steps(Tape *tape, Step *steps, int32_t count) {
    free(tape->steps);
    tape->steps = steps;
    tape->step_count = tape->step_capacity = count;
}

bool tape_finish(Tape *tape) {
    return tidy_maps(tape) && shrink_uniform_buffers(tape) && fold_constants(tape) &&
           simplify_maps(tape) && forward_copies(tape) && merge_repeats(tape) &&
           remove_dead_steps(tape) && coalesce_copies(tape) &&
           (tape->executable = executable_new(tape));
}

/* The old executable does not depend on the array of steps, so it serves until there is a new one.
 */
bool tape_go_native(Tape *tape) {
    if (tape_size(tape).is_native)
        return true;
    Executable *native = tape->scalar_ops || native_rewrite(tape) ? executable_new(tape) : NULL;
    if (!native)
        return false;
    executable_free(tape->executable);
    tape->executable = native;
    return true;
}

TapeSize tape_size(const Tape *tape) {
    TapeSize size = tape->executable ? tape->executable->size : (TapeSize){tape->step_count};
    size.nbytes +=
        tape->nbytes + tape->buffer_capacity * sizeof(Buffer) + tape->step_capacity * sizeof(Step);
    return size;
}
