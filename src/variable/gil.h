/* Letting other Python threads run during a long kernel on the CPU.
 *
 *     ... allocate, pass the write gate, take the data pointers ...
 *     Unlocked unlocked;
 *     release_gil_for(&unlocked, nanoseconds, (Variable *[]){result, a, b}, 3);
 *     ... the kernel, which uses neither Python nor an Allocator ...
 *     relock(&unlocked);
 *
 * In between, the layouts and bytes of the listed Variables stay where they are, whatever other
 * threads do. To the caller it is one more place where Python code can run. */
#pragma once

#include "variable/variable.h"

/* Getting the GIL back from a busy thread takes milliseconds, so shorter kernels keep it. */
#define RELEASE_GIL_NANOSECONDS 30000
#define MAX_HELD_VARIABLES 8

typedef struct {
    PyThreadState *thread; /* NULL if the GIL was kept */
    int count;
    struct {
        Variable *variable;
        Block *block; /* NULL if its storage owned the bytes */
    } held[MAX_HELD_VARIABLES];
} ReleasedGil;

bool gil_init(void);

void release_gil_holding(ReleasedGil *gil, Variable *const *variables, int count);
void reacquire_gil_and_let_go(ReleasedGil *gil);

/* Releases the GIL if the kernel will take long and all the Variables are on the CPU. Absent ones
 * (NULL) are passed over. */
static inline void release_gil_for(ReleasedGil *gil, double nanoseconds, Variable *const *variables,
                                   int count) {
    gil->thread = NULL;
    if (UNLIKELY(nanoseconds >= RELEASE_GIL_NANOSECONDS))
        release_gil_holding(gil, variables, count);
}

static inline void reacquire_gil(ReleasedGil *gil) {
    if (UNLIKELY(gil->thread))
        reacquire_gil_and_let_go(gil);
}

/* While this is above zero, kernels keep the GIL. Raise it around a step that other threads must
 * not see half done. */
extern int gil_keepers;

/* Returns once no other thread is in a kernel, so that what their ops had locked can be changed.
 * Other threads run meanwhile. */
void await_running_kernels(void);
