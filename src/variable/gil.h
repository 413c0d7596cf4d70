/* Letting other Python threads run during a long kernel on the CPU.
 *
 *     ... allocate, pass the write gate, take the data pointers ...
 *     Unlocked unlocked;
 *     unlock_for(&unlocked, nanoseconds, (Variable *[]){result, a, b}, 3);
 *     ... the kernel, which uses neither Python nor an Allocator ...
 *     relock(&unlocked);
 *
 * In between, the layouts and bytes of the listed Variables stay where they are, whatever other
 * threads do. To the caller it is one more place where Python code can run. */
#pragma once

#include "variable/variable.h"

/* Getting the GIL back from a busy thread takes milliseconds, so shorter kernels keep it. */
#define UNLOCK_NANOSECONDS 30000
#define MAX_UNLOCKED_VARIABLES 8

typedef struct {
    PyThreadState *thread; /* NULL if the GIL was kept */
    int count;
    struct {
        Variable *variable;
        Block *block; /* NULL if its storage owned the bytes */
    } held[MAX_UNLOCKED_VARIABLES];
} Unlocked;

bool unlocked_init(void);

void unlock_holding(Unlocked *unlocked, Variable *const *variables, int count);
void relock_and_let_go(Unlocked *unlocked);

/* Releases the GIL if the kernel will take long and all the Variables are on the CPU. Absent ones
 * (NULL) are passed over. */
static inline void unlock_for(Unlocked *unlocked, double nanoseconds, Variable *const *variables,
                              int count) {
    unlocked->thread = NULL;
    if (UNLIKELY(nanoseconds >= UNLOCK_NANOSECONDS))
        unlock_holding(unlocked, variables, count);
}

static inline void relock(Unlocked *unlocked) {
    if (UNLIKELY(unlocked->thread))
        relock_and_let_go(unlocked);
}

/* While this is above zero, kernels keep the GIL. Raise it around a step that other threads must
 * not see half done. */
extern int gil_keepers;

/* Returns once no other thread is in a kernel, so that what their ops had pinned can be changed.
 * Other threads run meanwhile. */
void await_unlocked_kernels(void);
