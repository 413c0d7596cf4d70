/* Running a tape. */
#include <stdlib.h>
#include <string.h>

#include "allocators/allocator.h"
#include "transforms/tape/executable.h"

struct Executable {
    char *arena;
    int64_t nbytes;
    int64_t *places; /* in the arena, of each temporary and of each written input's copy; or -1 */
    RandomState **streams, *saved_streams;
    int stream_count;
};

void executable_free(Executable *run) {
    if (!run)
        return;
    free(run->arena);
    free(run->places);
    free(run->streams);
    free(run->saved_streams);
    free(run);
}

int64_t executable_nbytes(const Executable *run) {
    return run ? run->nbytes : 0;
}

Executable *executable_new(Tape *tape) {
    Executable *run = calloc(1, sizeof *run);
    if (!run || !(run->places = malloc((tape->buffer_count + 1) * sizeof(int64_t))) ||
        !(run->streams = malloc((tape->step_count + 1) * sizeof *run->streams)))
        return executable_free(run), NULL;
    memset(run->places, -1, tape->buffer_count * sizeof(int64_t));
    for (const Step *step = tape->steps; step < tape->steps + tape->step_count; step++) {
        for (const Use *use = step->uses; use < step->uses + step->use_count; use++) {
            const Buffer *buffer = &tape->buffers[use->buffer];
            const bool writes = use->kind == USE_FILL || use->kind == USE_UPDATE;
            if (run->places[use->buffer] < 0 &&
                (buffer->kind == BUFFER_TEMPORARY || (buffer->kind == BUFFER_INPUT && writes))) {
                run->places[use->buffer] = run->nbytes;
                run->nbytes += aligned_up(buffer->nbytes, CPU_ALIGNMENT);
            }
        }
        int s = 0;
        while (s < run->stream_count && run->streams[s] != step->random)
            s++;
        if (step->random && s == run->stream_count)
            run->streams[run->stream_count++] = step->random;
    }
    if (!(run->arena = aligned_alloc(CPU_ALIGNMENT, run->nbytes + CPU_ALIGNMENT)) ||
        !(run->saved_streams = malloc((run->stream_count + 1) * sizeof(RandomState))))
        return executable_free(run), NULL;
    return run;
}

static char *start_of(const Tape *tape, int32_t number, char *const *bases) {
    const Buffer *buffer = &tape->buffers[number];
    return buffer->kind == BUFFER_TEMPORARY
               ? tape->executable->arena + tape->executable->places[number]
           : buffer->kind == BUFFER_CONSTANT ? (char *)buffer->data
                                             : bases[buffer->slot] + buffer->start;
}

static void save_or_restore(const Tape *tape, char *const *bases, bool saves) {
    const Executable *run = tape->executable;
    for (int32_t b = 0; b < tape->buffer_count; b++) {
        if (tape->buffers[b].kind != BUFFER_INPUT || run->places[b] < 0)
            continue;
        char *own = start_of(tape, b, bases), *copy = run->arena + run->places[b];
        memcpy(saves ? copy : own, saves ? own : copy, tape->buffers[b].nbytes);
    }
    for (int s = 0; s < run->stream_count; s++) {
        RandomState *own = run->streams[s], *copy = &run->saved_streams[s];
        *(saves ? copy : own) = *(saves ? own : copy);
    }
}

int32_t tape_run(Tape *tape, char *const *bases) {
    save_or_restore(tape, bases, true);
    for (const Step *step = tape->steps; step < tape->steps + tape->step_count; step++) {
        for (const Use *use = step->uses; use < step->uses + step->use_count; use++) {
            const char *data = start_of(tape, use->buffer, bases) + use->offset;
            memcpy((char *)step->job + use->field, use->kind == USE_VALUE ? data : (char *)&data,
                   8);
        }
        const int64_t outcome = step->kernel->on_cpu(step->dtype, step->job);
        if (step->guard == NO_GUARD ||
            outcome == (step->guard == SEVERAL_GUARDS ? 0 : step->outcome))
            continue;
        save_or_restore(tape, bases, false);
        return step->guard == SEVERAL_GUARDS ? outcome - 1 : step->guard;
    }
    return NO_GUARD;
}
