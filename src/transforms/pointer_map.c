#include "transforms/pointer_map.h"

static MapEntry *place_of(const PointerMap *map, const void *key) {
    size_t at = (uintptr_t)key * 0x9e3779b97f4a7c15 >> 32;
    while (map->entries[at &= map->capacity - 1].key && map->entries[at].key != key)
        at++;
    return &map->entries[at];
}

int32_t map_get(const PointerMap *map, const void *key, const void *witness) {
    const MapEntry *entry = map->count ? place_of(map, key) : NULL;
    return entry && entry->key && entry->witness == witness ? entry->number : NONE;
}

static bool grow(PointerMap *map) {
    const size_t capacity = map->capacity ? 4 * map->capacity : 64;
    const PointerMap grown = {PyMem_Calloc(capacity, sizeof(MapEntry)), map->count, capacity};
    if (!grown.entries)
        return false;
    for (size_t i = 0; i < map->capacity; i++)
        if (map->entries[i].key)
            *place_of(&grown, map->entries[i].key) = map->entries[i];
    PyMem_Free(map->entries);
    *map = grown;
    return true;
}

bool map_set(PointerMap *map, const void *key, const void *witness, int32_t number) {
    if (2 * map->count >= map->capacity && !grow(map))
        return false;
    MapEntry *entry = place_of(map, key);
    map->count += !entry->key;
    *entry = (MapEntry){key, witness, number};
    return true;
}

void map_release(PointerMap *map) {
    PyMem_Free(map->entries);
    *map = (PointerMap){0};
}

bool reserve_next(void *array_address, int32_t count, size_t item_size) {
    if (count & (count - 1))
        return true;
    void *items;
    memcpy(&items, array_address, sizeof items);
    if (count > INT32_MAX / 2 ||
        !(items = PyMem_Realloc(items, (count ? 2 * count : 1) * item_size)))
        return false;
    memcpy(array_address, &items, sizeof items);
    return true;
}
