#include "variable/pool.h"

#include "allocators/slabs.h"
#include "base/shape.h"

ObjectPool variable_pool, node_pool;
int64_t longest_backward_pass;

/* Python starts a collection for every 700 new objects and a full one for every hundred of those,
 * so it would go through a growing graph many times. A batch of any size counts for one collection.
 * With batches of this share, a graph triples between two full ones. */
#define BATCH_DIVISOR 100
#define SMALLEST_BATCH 256

/* A graph keeps a node for each op but few of its Variables. Reuse spares a long one its page
 * faults and collections, and a full pool of nodes is about as large as a full cache of bytes. */
#define NODES_PER_VARIABLE 10

static void make_batch(ObjectPool *pool, PyTypeObject *type, int64_t count) {
    bool was_enabled = PyGC_Disable();
    for (; count > 0; count--) {
        IdleObject *object = PyObject_GC_New(IdleObject, type);
        if (!object) {
            PyErr_Clear();
            break;
        }
        idle_push(&pool->unused, object);
        pool->made++;
    }
    if (was_enabled)
        PyGC_Enable();
}

/* A program that has differentiated a huge graph is likely to build another, so up to that size the
 * batches double. Dead cycles cannot raise that size, so they pile up no further than it. */
static int64_t batch_size(const ObjectPool *pool) {
    int64_t usual = pool->made / BATCH_DIVISOR;
    int64_t doubling = smaller(pool->made, longest_backward_pass - pool->made);
    return usual < SMALLEST_BATCH ? 0 : doubling > usual ? doubling : usual;
}

void *pool_make(ObjectPool *pool, PyTypeObject *type) {
    pool->misses++;
    if (pool->unused)
        return idle_pop(&pool->unused);
    IdleObject *object = PyObject_GC_New(IdleObject, type);
    if (!object)
        return NULL;
    pool->made++;
    if (batch_size(pool) && pool->capacity && !PyErr_Occurred())
        make_batch(pool, type, batch_size(pool));
    return object;
}

static void free_all(ObjectPool *pool, IdleObject **list) {
    while (*list) {
        pool->made--;
        PyObject_GC_Del(idle_pop(list));
    }
}

void pool_overflow(ObjectPool *pool, void *dead) {
    pool->made--;
    PyObject_GC_Del(dead);
    free_all(pool, &pool->unused);
}

static void drain(ObjectPool *pool) {
    free_all(pool, &pool->newest);
    free_all(pool, &pool->unused);
    pool->room = pool->capacity;
}

void pools_drain(void) {
    longest_backward_pass = 0;
    drain(&variable_pool);
    drain(&node_pool);
}

void pools_set_capacity(size_t capacity) {
    variable_pool.capacity = capacity;
    node_pool.capacity = NODES_PER_VARIABLE * capacity;
    if (capacity == 0)
        slabs_switch_off();
    pools_drain();
}
