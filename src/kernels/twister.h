/* The stream of random bits: Matsumoto and Nishimura's 32-bit Mersenne Twister (1998), which is
 * PyTorch's on the CPU. It makes 624 words at a time, and tempers each as it is drawn. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/compiler.h"

#define TWISTER_WORDS 624

/* How a seed becomes the first words. */
typedef enum {
    SEEDED,        /* it has */
    FROM_LOW_HALF, /* by the twister's own rule, which takes 32 bits */
    FROM_ALL_BITS, /* by SplitMix64, which gives a stream unrelated to that one */
} Seeding;

typedef struct RandomState {
    uint64_t seed;   /* the one that the stream started from */
    Seeding seeding; /* put off until the words are needed, since most devices never draw */
    int next, end;   /* the words that are yet to be drawn */
    bool has_spare;
    double spare; /* the second of a pair of standard normal draws */
    /* Usually NULL. Otherwise the next twist copies the old words there, and clears it. */
    uint32_t *backup;
    uint32_t words[TWISTER_WORDS];
} RandomState;

static inline void random_seed(RandomState *state, uint64_t seed, Seeding seeding) {
    state->seed = seed;
    state->seeding = seeding;
    state->next = state->end = 0;
    state->has_spare = false;
    state->backup = NULL;
}

/* Makes `words` valid. */
void random_finish_seeding(RandomState *state);

/* Whether the stream would be zeros for ever, so that rejection sampling would never end. */
bool random_is_stuck(const RandomState *state);

/* Replaces all the words. */
void random_twist(RandomState *state);

ALWAYS_INLINE uint32_t tempered(uint32_t word) {
    word ^= word >> 11;
    word ^= word << 7 & 0x9d2c5680;
    word ^= word << 15 & 0xefc60000;
    return word ^ word >> 18;
}

ALWAYS_INLINE uint32_t random_word(RandomState *state) {
    if (UNLIKELY(state->next == state->end))
        random_twist(state);
    return tempered(state->words[state->next++]);
}

/* The next `count` words at once. This is inline so that it gets its caller's vectors. */
ALWAYS_INLINE void random_words(RandomState *state, uint32_t *restrict out, int count) {
    while (count > 0) {
        if (state->next == state->end)
            random_twist(state);
        const int left = state->end - state->next, taken = count < left ? count : left;
        const uint32_t *words = state->words + state->next;
        for (int i = 0; i < taken; i++)
            out[i] = tempered(words[i]);
        state->next += taken;
        out += taken;
        count -= taken;
    }
}

/* Long arrays are drawn this many values at a time, through buffers on the stack. */
#define RANDOM_BATCH 256

ALWAYS_INLINE int batch_of(int64_t remaining) {
    return remaining < RANDOM_BATCH ? (int)remaining : RANDOM_BATCH;
}

ALWAYS_INLINE uint64_t joined_words(uint32_t first, uint32_t second) {
    return (uint64_t)first << 32 | second;
}

ALWAYS_INLINE uint64_t random_bits(RandomState *state) {
    const uint32_t first = random_word(state);
    return joined_words(first, random_word(state));
}

/* On [0, 1): the low 24 bits of one word, or the low 53 of two. Only signed 32-bit integers are
 * converted, since every target has a vector instruction for those. */

ALWAYS_INLINE float single_unit(uint32_t word) {
    return (float)(int32_t)(word & 0xffffff) * 0x1p-24f;
}

ALWAYS_INLINE double double_unit(uint32_t first, uint32_t second) {
    return (int32_t)(first & 0x1fffff) * 0x1p-21 +
           ((int32_t)(second ^ 0x80000000) * 0x1p-53 + 0x1p-22);
}
