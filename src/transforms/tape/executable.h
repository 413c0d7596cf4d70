/* A tape's steps in the form that runs. executable.c makes it, and run.c runs it. */
#pragma once

#include "kernels/map.h"
#include "transforms/tape/tape.h"

/* Most instructions are one call of an elementwise loop. Other small chores have loops of their
 * own, so that the interpreter has only two cases. */
typedef struct {
    Loop loop; /* NULL for a call of a kernel */
    union {
        struct {
            char *out;
            const char *in[MAX_INPUTS];
            const int64_t *steps;
            int64_t count;
        };
        struct {
            int64_t (*on_cpu)(DType dtype, void *job);
            void *job;
            int64_t outcome;
            int32_t guard;
            DType dtype;
        };
    };
} Instruction;

/* A pointer, in an instruction or a job, into an input or an output. */
typedef struct {
    void *pointer;
    int64_t offset;
} Patch;

typedef struct {
    char *base; /* that its patches were last made for */
    Patch *begin, *end;
} Slot;

struct Executable {
    Instruction *instructions;
    Patch *patches;
    Slot *slots;
    int32_t *saves; /* the instructions that a failed guard has to undo, in order */
    int32_t instruction_count, slot_count, save_count;
    char *arena; /* the temporaries, and then the saved values */
    TapeSize size;
};

/* Points the steps' jobs to the new executable's arena. For lack of memory it returns NULL, and the
 * jobs are as they were. */
Executable *executable_new(Tape *tape);
void executable_free(Executable *executable);

/* The chores. */

/* Copies `count` bytes. */
void copy_bytes(char *out, const char *const *in, const int64_t *steps, int64_t count);

/* Sets `count` bytes to 0. */
void clear_bytes(char *out, const char *const *in, const int64_t *steps, int64_t count);

/* Notes in the RandomState at `out` where the one at in[0] stands. It has no need of the words,
 * unless the stream comes to replace them. */
void mark_stream(char *out, const char *const *in, const int64_t *steps, int64_t count);
/* Ends that, once no guard is left. */
void unmark_stream(char *out, const char *const *in, const int64_t *steps, int64_t count);
