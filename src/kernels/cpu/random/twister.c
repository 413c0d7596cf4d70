#include "kernels/twister.h"

#include <string.h>

#include "kernels/cpu/cpu_target.h"

/* A new word comes from the word that it replaces, the next, and the one this far on. */
#define REACH 397
#define TOP_BIT 0x80000000u

static void seed_from_low_half(uint32_t *words, uint32_t word) {
    for (uint32_t i = 0; i < TWISTER_WORDS; i++) {
        words[i] = word;
        word = 1812433253u * (word ^ word >> 30) + i + 1;
    }
}

static void seed_from_all_bits(uint32_t *words, uint64_t seed) {
    for (int i = 0; i < TWISTER_WORDS; i += 2) {
        uint64_t z = seed += 0x9e3779b97f4a7c15;
        z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
        z = (z ^ z >> 27) * 0x94d049bb133111eb;
        z ^= z >> 31;
        words[i] = (uint32_t)z;
        words[i + 1] = (uint32_t)(z >> 32);
    }
}

void random_finish_seeding(RandomState *state) {
    if (state->seeding == FROM_LOW_HALF)
        seed_from_low_half(state->words, (uint32_t)state->seed);
    else if (state->seeding == FROM_ALL_BITS)
        seed_from_all_bits(state->words, state->seed);
    state->seeding = SEEDED;
}

bool random_is_stuck(const RandomState *state) {
    uint32_t any_bits = state->words[0] & TOP_BIT; /* a twist drops that word's others */
    for (int i = 1; i < TWISTER_WORDS; i++)
        any_bits |= state->words[i];
    return !any_bits;
}

ALWAYS_INLINE uint32_t twisted(uint32_t word, uint32_t next, uint32_t far) {
    return far ^ ((word & TOP_BIT) | (next & ~TOP_BIT)) >> 1 ^ (-(next & 1) & 0x9908b0df);
}

/* The words form a ring. With a copy of its first new ones after its end, both loops are whole
 * vectors and need no remainders. */
ALWAYS_INLINE void twist(uint32_t *restrict words) {
    enum { LEAD = 16, BEFORE_WRAP = 240, RING = TWISTER_WORDS };
    uint32_t old[RING + LEAD];
    memcpy(old, words, RING * sizeof *words);
    for (int i = 0; i < LEAD; i++)
        words[i] = old[RING + i] = twisted(old[i], old[i + 1], old[i + REACH]);
    for (int i = LEAD; i < BEFORE_WRAP; i++)
        words[i] = twisted(old[i], old[i + 1], old[i + REACH]);
    for (int i = BEFORE_WRAP; i < RING; i++)
        words[i] = twisted(old[i], old[i + 1], words[i + REACH - RING]);
}

#define DEFINE_TWIST(target, attribute, name)                \
    attribute static void name##_##target(uint32_t *words) { \
        name(words);                                         \
    }
FOR_TARGETS(DEFINE_TWIST, twist)

void random_twist(RandomState *state) {
    static void (*const twists[])(uint32_t *) = {FOR_TARGETS(TARGET_ENTRY, twist)};
    if (state->backup)
        memcpy(state->backup, state->words, sizeof state->words);
    state->backup = NULL;
    random_finish_seeding(state);
    twists[cpu_target](state->words);
    state->next = 0;
    state->end = TWISTER_WORDS;
}
