/* How threads share the slices of contiguous data [outer, length, inner].
 *
 * A team is the `width` threads of a block that work on one slice. Neighbouring threads read
 * neighbouring elements: `side` teams are interleaved, so it is 1 for slices that are rows.
 *
 * Slices that are too few to fill the device are cut into pieces, with a team for each. A first
 * launch then leaves a summary of each piece, and a second merges those and writes the results. */
#pragma once

#include <stdint.h>

#define TEAM_BLOCK_THREADS 256
/* The room for one piece's summary. */
#define SUMMARY_BYTES 48

typedef enum { PASS_WHOLE, PASS_SUMMARIZE, PASS_FINISH } Pass;

typedef struct {
    int64_t slices, length, inner;
    int64_t pieces, piece_length;
    char *summaries;               /* [slices, pieces] */
    int32_t side_bits, width_bits; /* base-2 logarithms */
    Pass pass;
} Teams;
