/* Running a tape, and undoing a run whose guard has failed. */
#include <string.h>

#include "transforms/tape/executable.h"

void copy_bytes(char *out, const char *const *in, MAYBE_UNUSED const int64_t *steps,
                int64_t count) {
    if (count == sizeof(int64_t))
        memcpy(out, in[0], sizeof(int64_t));
    else
        memcpy(out, in[0], count);
}

void clear_bytes(char *out, MAYBE_UNUSED const char *const *in, MAYBE_UNUSED const int64_t *steps,
                 int64_t count) {
    memset(out, 0, count);
}

void mark_stream(char *out, const char *const *in, MAYBE_UNUSED const int64_t *steps,
                 MAYBE_UNUSED int64_t count) {
    RandomState *mark = (RandomState *)out, *stream = (RandomState *)in[0];
    memcpy(mark, stream, offsetof(RandomState, words));
    stream->backup = mark->words;
}

void unmark_stream(MAYBE_UNUSED char *out, const char *const *in, MAYBE_UNUSED const int64_t *steps,
                   MAYBE_UNUSED int64_t count) {
    ((RandomState *)in[0])->backup = NULL;
}

static void rewind_stream(RandomState *stream, const RandomState *mark) {
    memcpy(stream, mark, stream->backup ? offsetof(RandomState, words) : sizeof *mark);
}

/* Latest first, so that bytes which were saved twice end up with their first value. */
static OUT_OF_LINE void undo_before(const Executable *run, const Instruction *failed) {
    for (int32_t s = run->save_count - 1; s >= 0; s--) {
        const Instruction *save = &run->instructions[run->saves[s]];
        if (save > failed)
            continue;
        if (save->loop == mark_stream)
            rewind_stream((RandomState *)save->in[0], (const RandomState *)save->out);
        else
            memcpy((char *)save->in[0], save->out, save->count);
    }
}

/* Parameters and optimizer state stay where they are from one run to the next. */
static inline void bind_slots(const Executable *run, char *const *bases) {
    for (int32_t s = 0; s < run->slot_count; s++) {
        Slot *slot = &run->slots[s];
        char *base = bases[s];
        if (slot->base == base)
            continue;
        slot->base = base;
        for (const Patch *patch = slot->begin, *end = slot->end; patch < end; patch++) {
            const char *pointer = base + patch->offset;
            memcpy(patch->pointer, &pointer, sizeof pointer);
        }
    }
}

int32_t tape_run(Tape *tape, char *const *bases) {
    const Executable *run = tape->executable;
    bind_slots(run, bases);
    const Instruction *end = run->instructions + run->instruction_count;
    for (const Instruction *next = run->instructions; next < end; next++) {
        if (LIKELY(next->loop)) {
            next->loop(next->out, next->in, next->steps, next->count);
            continue;
        }
        const int64_t outcome = next->on_cpu(next->dtype, next->job);
        if (UNLIKELY(outcome != next->outcome) && next->guard != NO_GUARD) {
            undo_before(run, next);
            return next->guard == SEVERAL_GUARDS ? outcome - 1 : next->guard;
        }
    }
    return NO_GUARD;
}
