/* A hash table from addresses to small records, which only grows. It starts zeroed. */
#pragma once

#include "variable/errors.h"

enum { NONE = -1 };

typedef struct {
    const void *key;
    const void *witness; /* tells an object from a later one at the same address */
    int32_t number;
} MapEntry;

typedef struct {
    MapEntry *entries;
    size_t count, capacity;
} PointerMap;

/* NONE if the key is absent, or has another witness. */
int32_t map_get(const PointerMap *map, const void *key, const void *witness);

/* False, with no exception, if memory is lacking. */
bool map_set(PointerMap *map, const void *key, const void *witness, int32_t number);

void map_release(PointerMap *map);

/* Makes room for item number `count` in an array from PyMem_Realloc, which grows at powers of two.
 * False, with no exception, if memory is lacking. */
bool reserve_next(void *array_address, int32_t count, size_t item_size);
