/* A tape: kernel launches over numbered buffers, which can run again on other values with no
 * Python, no Variables and no graph. Nothing here raises or runs Python code.
 *
 * The recorder fills one in, and tape_finish makes it ready to run. */
#pragma once

#include "kernels/kernel.h"
#include "kernels/twister.h"

typedef enum {
    BUFFER_TEMPORARY, /* means nothing before the first write, or after the last read */
    BUFFER_CONSTANT,  /* never written */
    BUFFER_INPUT,     /* the caller's elements, which steps may also write to */
    BUFFER_OUTPUT,    /* fresh memory, which the caller keeps */
} BufferKind;

/* Buffers that are written overlap no others, unless the tape `has_aliases`. Each is aligned for
 * its elements. */
typedef struct {
    BufferKind kind;
    int32_t slot; /* an input or an output starts at bases[slot] + start in each run */
    int64_t start;
    int64_t nbytes;
    const char *data; /* of a constant */
} Buffer;

typedef enum {
    USE_READ,
    USE_FILL,      /* only writes, though perhaps not to the whole range */
    USE_UPDATE,    /* reads and writes */
    USE_WORKSPACE, /* a temporary of the step's own, aligned to CPU_ALIGNMENT */
    USE_VALUE,     /* the field is no pointer, and gets the 8 bytes themselves */
} UseKind;

/* How a step gets at one buffer. All positions are bytes from the buffer's start. */
typedef struct {
    UseKind kind;
    DType dtype;
    int32_t buffer;
    uint32_t field;     /* where the pointer goes in the job */
    int64_t offset;     /* what it points to */
    int64_t begin, end; /* the kernel stays within these */
} Use;

#define NO_GUARD (-1)
/* The step stands for several guards. Its outcome is 0, or 1 + the number of the one that failed.
 */
#define SEVERAL_GUARDS (-2)

typedef struct {
    const Kernel *kernel;
    DType dtype;
    void *job; /* and what it points to, from tape_allocate. Pointers without a Use are NULL */
    Use *uses;
    int use_count;
    /* Unless it is NO_GUARD, the recorder's number for this step, and the run goes on only if the
     * kernel gives the same outcome again. A kernel that writes may be a guard too. */
    int32_t guard;
    int64_t outcome;
    RandomState *random; /* the stream that it draws from, or NULL. Such steps keep their order */
} Step;

typedef struct Executable Executable;

typedef struct {
    Buffer *buffers;
    Step *steps; /* from malloc */
    int32_t buffer_count, step_count;
    bool has_aliases; /* some inputs overlap and are written, so no access may be moved or merged */
    int64_t scalar_ops; /* how many are in machine code */

    /* The rest is private. */
    int32_t buffer_capacity, step_capacity;
    struct Chunk *chunks;
    struct Possession *possessions;
    int64_t nbytes; /* of those two */
    Executable *executable;
} Tape;

/* Building. Each fails only for lack of memory, with NULL, -1 or false. */

Tape *tape_new(void);
void tape_free(Tape *tape);

/* Memory that lasts as long as the tape, aligned for any job. */
void *tape_allocate(Tape *tape, size_t nbytes);
int32_t tape_add_buffer(Tape *tape, Buffer buffer);
bool tape_add_step(Tape *tape, Step step);

/* The tape will call `release(memory, nbytes)` when it is freed, unless this fails. */
bool tape_own(Tape *tape, void *memory, size_t nbytes, void (*release)(void *, size_t));

/* Gives the tape other steps, in an array from malloc, which it consumes. It cannot fail. */
void tape_replace_steps(Tape *tape, Step *steps, int32_t count);

/* Runs the passes, and lays out the temporaries. */
bool tape_finish(Tape *tape);

/* Running. */

/* NO_GUARD, or the guard that failed. In that case inputs and random streams are as they were. A
 * tape has one set of temporaries, so one run must end before the next starts. */
int32_t tape_run(Tape *tape, char *const *bases);

/* Turns a finished tape's small steps into machine code. If that cannot be done here, it returns
 * false and the tape runs as before. */
bool tape_go_native(Tape *tape);

typedef struct {
    int64_t steps;      /* calls of kernels that are left */
    int64_t scalar_ops; /* in machine code */
    int64_t nbytes;     /* all the memory that it holds */
    bool is_native;
} TapeSize;

TapeSize tape_size(const Tape *tape);
