/* The parameters of the kernels that read and write through a table of offsets. */
#pragma once

#include "cuda/kernels/fault.h"
#include "kernels/combine.h"
#include "kernels/indexing_jobs.h"

/* More make every launch larger. The host loops over any others. */
#define INDIRECT_AXES 6

/* The variants, besides one for each Combine. */
enum { INDIRECT_READ = COMBINE_COUNT, INDIRECT_CLAIM, INDIRECT_LINK };

/* An entry of a hash table, which tells the last of the offsets that name one place. */
typedef struct {
    unsigned long long key; /* the place plus 1, or 0 while the entry is free */
    unsigned long long last;
} Claim;

/* The offsets that name one place, as a chain in their order. Linking takes quadratic time. */
#define MAX_LINKS 1024

typedef struct {
    int64_t part; /* how far into the part this offset's elements lie */
    int next;     /* 0 at the end */
    int is_first;
} Link;

typedef struct {
    char *to;
    const char *from; /* NULL for a single value from the host */
    int64_t constant; /* the bytes of that value */
    const int64_t *offsets;
    int64_t limit, count;
    Link *links;    /* one for each offset; NULL to combine by atomic operations instead */
    Claim *claims;  /* NULL if it does not matter which write comes last */
    int claim_bits; /* the table has 2 to this power of entries, and is at most half full */
    int axis_count;
    struct {
        int64_t size, whole_step, part_step, offsets_step;
    } axes[INDIRECT_AXES]; /* innermost first */
    FaultSite fault;
} IndirectParameters;
