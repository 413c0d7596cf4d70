/* The parameters of the optimizers' kernel, which updates several of a model's parameters at once.
 */
#pragma once

#include "kernels/update.h"

/* The elements that a block takes at a time. */
#define UPDATE_CHUNK 1024

typedef struct {
    char *arrays[UPDATE_ARRAYS]; /* NULL for a buffer that is not used */
    int64_t count;
    int64_t first_chunk; /* counting those of the members before it */
} UpdateMember;

typedef struct {
    UpdateFactors factors;
    int64_t member_count, chunk_count;
    UpdateMember members[UPDATES_AT_ONCE];
} UpdateParameters;
