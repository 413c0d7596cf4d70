/* Laying out the temporaries. Each takes the place that was last given up by one of about its size,
 * which is the likeliest to be still in the cache. */
#include "allocators/allocator.h"
#include "transforms/tape/steps.h"

#define SMALLEST_PLACE 16
/* There are four sizes of place for each power of two. */
#define SIZE_CLASSES (4 * 64)

/* A place is aligned to its size, or to CPU_ALIGNMENT if that is less. */
static int64_t place_size(const Tape *tape, const Use *use) {
    const int64_t nbytes =
        larger(tape->buffers[use->buffer].nbytes, use->kind == USE_WORKSPACE ? CPU_ALIGNMENT : 0);
    if (nbytes <= CPU_ALIGNMENT / 2)
        return nbytes <= SMALLEST_PLACE ? SMALLEST_PLACE : CPU_ALIGNMENT / 2;
    const int power = 63 - __builtin_clzll(nbytes - 1);
    return aligned_up(nbytes, larger(CPU_ALIGNMENT, (int64_t)1 << (power - 2)));
}

static int size_class(int64_t size) {
    const int power = 63 - __builtin_clzll(size);
    return 4 * power + (size >> (power - 2) & 3);
}

/* A step's results never share a place with what it reads. */
int64_t lay_out_arena(const Tape *tape, StepList list, int64_t *places) {
    Life *lives = find_lives(tape, list);
    /* Lists of the dead buffers whose places are free, linked by 1 + their numbers. */
    int32_t *next_free = new_table(tape->buffer_count, sizeof *next_free);
    int32_t first_free[SIZE_CLASSES] = {0};
    int64_t total = lives && next_free ? 0 : -1;
    for (int32_t s = 0; total >= 0 && s < list.count; s++) {
        FOR_USES (use, &list.steps[s]) {
            Life *life = &lives[use->buffer];
            if (!is_temporary(tape, use) || life->first_use != s)
                continue;
            life->first_use = -1;
            const int64_t size = place_size(tape, use);
            int32_t *first = &first_free[size_class(size)];
            if (*first) {
                places[use->buffer] = places[*first - 1];
                *first = next_free[*first - 1];
            } else {
                places[use->buffer] = aligned_up(total, smaller(size, CPU_ALIGNMENT));
                total = places[use->buffer] + size;
            }
        }
        FOR_USES (use, &list.steps[s]) {
            if (!is_temporary(tape, use) || --lives[use->buffer].uses)
                continue;
            int32_t *first = &first_free[size_class(place_size(tape, use))];
            next_free[use->buffer] = *first;
            *first = use->buffer + 1;
        }
    }
    free(lives);
    free(next_free);
    return total;
}
