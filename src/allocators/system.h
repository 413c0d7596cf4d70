/* The calls that differ between operating systems and C libraries. Each has a fallback that needs
 * only POSIX, as does every other file. */
#pragma once

#include <stddef.h>

/* CPU_ALIGNMENT-aligned memory for free(), or NULL. */
void *system_allocate(size_t nbytes);

/* Asks the C library to hand its free pages back to the operating system. */
void system_trim(void);

/* The cores that this process can keep busy, within its affinity and its control groups' quotas. */
int system_core_count(void);

/* The calling thread's stack, which grows down towards `lowest`. Empty if the system won't tell. */
typedef struct {
    char *lowest;
    size_t nbytes;
} StackBounds;

StackBounds system_stack_bounds(void);
