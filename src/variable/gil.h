/* Letting other Python threads run during a long kernel on the CPU, for dispatch/launch.c.
 *
 * Meanwhile the layouts and bytes of its Variables stay where they are, whatever other threads do.
 * The kernel uses neither Python nor an Allocator. */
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

/* Releases the GIL if all the Variables are on the CPU. Absent ones (NULL) are passed over. */
void release_gil(ReleasedGil *gil, Variable *const *variables, int count);
void reacquire_gil(ReleasedGil *gil);

/* While this is above zero, kernels keep the GIL. Raise it around a step that other threads must
 * not see half done. */
extern INTERNAL int gil_keepers;

/* Returns once no other thread is in a kernel, so that what their ops had locked can be changed.
 * Other threads run meanwhile. */
void await_running_kernels(void);
