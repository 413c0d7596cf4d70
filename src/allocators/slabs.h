/* Small cells of a few fixed sizes, packed into slabs with no overhead for each cell.
 *
 * A slab is aligned to its size, so a cell's address leads to its slab. Callers serialize every
 * function here. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include "allocators/poison.h"
#include "base/compiler.h"

#define SLAB_BYTES ((size_t)256 << 10)
/* Sizes are multiples of this. A cell whose size is a multiple of 64 is aligned to 64. */
#define CELL_STEP 16
#define MAX_CELL_BYTES 256

/* An idle cell's own bytes link it to the next. */
typedef struct IdleCell {
    struct IdleCell *next;
} IdleCell;

typedef struct Slab {
    IdleCell *idle;
    uint32_t used, cell_bytes;
    char *untouched;              /* cells from here on have never been listed */
    struct Slab *previous, *next; /* among the slabs of one size that have room */
} Slab;

/* The slab that serves each size. Never NULL: a size that has none gets one with no room. */
extern INTERNAL Slab *serving_slabs[MAX_CELL_BYTES / CELL_STEP + 1];

void *cell_take_slowly(size_t nbytes);
void cell_give_slowly(void *cell);

static inline Slab *slab_of(const void *cell) {
    return (Slab *)((uintptr_t)cell & ~(SLAB_BYTES - 1));
}

/* Whether cell_take has one at hand, and so cannot fail. */
ALWAYS_INLINE bool has_idle_cell(size_t nbytes) {
    return serving_slabs[nbytes / CELL_STEP]->idle != NULL;
}

/* NULL if the system has no memory. */
ALWAYS_INLINE void *cell_take(size_t nbytes) {
    Slab *slab = serving_slabs[nbytes / CELL_STEP];
    IdleCell *cell = slab->idle;
    if (UNLIKELY(!cell))
        return cell_take_slowly(nbytes);
    UNPOISON(cell, nbytes);
    slab->idle = cell->next;
    slab->used++;
    return cell;
}

ALWAYS_INLINE void slab_put_back(Slab *slab, IdleCell *cell) {
    cell->next = slab->idle;
    slab->idle = cell;
    slab->used--;
    POISON(cell, slab->cell_bytes);
}

ALWAYS_INLINE void cell_give(void *cell, size_t nbytes) {
    Slab *slab = slab_of(cell);
    if (LIKELY(slab == serving_slabs[nbytes / CELL_STEP]))
        slab_put_back(slab, cell);
    else
        cell_give_slowly(cell);
}

/* For an array of any size but 0, which is a cell if one is large enough. Its owner remembers the
 * size. */

ALWAYS_INLINE size_t cell_bytes_for(size_t nbytes) {
    return (nbytes + CELL_STEP - 1) / CELL_STEP * CELL_STEP;
}

ALWAYS_INLINE void *array_take(size_t nbytes) {
    if (UNLIKELY(nbytes > MAX_CELL_BYTES))
        return malloc(nbytes);
    void *cell = cell_take(cell_bytes_for(nbytes));
    if (cell)
        POISON_SLACK(cell, nbytes, cell_bytes_for(nbytes));
    return cell;
}

ALWAYS_INLINE void array_give(void *array, size_t nbytes) {
    if (UNLIKELY(nbytes > MAX_CELL_BYTES))
        free(array);
    else
        cell_give(array, cell_bytes_for(nbytes));
}

/* Makes each cell an allocation of its own, which memory checkers can watch. It has no effect once
 * a cell has been taken. */
void slabs_switch_off(void);

/* Returns every empty slab to the system. */
void slabs_trim(void);
