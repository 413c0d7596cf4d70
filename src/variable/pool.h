/* A bounded free list of garbage-collected objects of one exact type. */
#pragma once

#include "variable/errors.h"

#include "allocators/poison.h"
#include "base/compiler.h"

#define POOL_CAPACITY 100000

/* An idle object is untracked and holds no reference; its first field links it to the next. */
typedef struct IdleObject {
    PyObject_HEAD
    struct IdleObject *next;
} IdleObject;

typedef struct {
    IdleObject *newest;
    int64_t capacity, room; /* for more idle objects */
    uint64_t hits, misses;
    IdleObject *unused; /* the rest of the last batch from Python's allocator */
    int64_t made;       /* less those freed, so roughly how many exist */
} ObjectPool;

extern INTERNAL ObjectPool variable_pool, node_pool;

/* In nodes, since the pools were last drained. The engine raises it. */
extern int64_t longest_backward_pass;

ALWAYS_INLINE void idle_push(IdleObject **list, IdleObject *object) {
    object->next = *list;
    *list = object;
    POISON(object, Py_TYPE(object)->tp_basicsize);
}

ALWAYS_INLINE IdleObject *idle_pop(IdleObject **list) {
    IdleObject *object = *list;
    UNPOISON(object, sizeof *object); /* first as far as its type, which knows the rest */
    UNPOISON(object, Py_TYPE(object)->tp_basicsize);
    *list = object->next;
    return object;
}

/* An untracked object whose fields are all garbage. The pool must have one. */
ALWAYS_INLINE void *pool_reuse(ObjectPool *pool, PyTypeObject *type) {
    IdleObject *object = idle_pop(&pool->newest);
    /* The objects of a large graph have left the nearest caches by the time they are reused. */
    PREFETCH(object->next, -16); /* the collector's header */
    PREFETCH(object->next, 48);
    PREFETCH(object->next, 112);
    PREFETCH(object->next, 176);
    pool->room++;
    pool->hits++;
#if defined(Py_REF_DEBUG) || defined(Py_GIL_DISABLED)
    return PyObject_Init((PyObject *)object, type);
#else
    /* All that PyObject_Init does for a static type, but for telling tracemalloc of the reuse. */
    Py_SET_TYPE(object, type);
    Py_SET_REFCNT(object, 1);
    return object;
#endif
}

void *pool_make(ObjectPool *pool, PyTypeObject *type);

/* As pool_reuse, but from Python's allocator if the pool is empty. NULL on failure. */
ALWAYS_INLINE void *pool_take(ObjectPool *pool, PyTypeObject *type) {
    return LIKELY(pool->newest) ? pool_reuse(pool, type) : pool_make(pool, type);
}

/* Frees an object that the pool has no room for, and the rest of the last batch with it. */
void pool_overflow(ObjectPool *pool, void *dead);

/* Takes an untracked object whose fields have been released. */
ALWAYS_INLINE void pool_give(ObjectPool *pool, void *dead) {
    IdleObject *object = dead;
    if (UNLIKELY(pool->room == 0)) {
        pool_overflow(pool, object);
        return;
    }
    idle_push(&pool->newest, object);
    pool->room--;
}

/* Frees every idle Variable and node. */
void pools_drain(void);

/* Drains the pools and sets the capacity for Variables; 0 switches them off, and the slabs too. */
void pools_set_capacity(size_t capacity);
