/* Drives the allocators, copy-on-write storage and the thread pool from several threads at once,
 * for ThreadSanitizer to watch. A mutex stands in for the GIL, and is let go wherever varlib lets
 * go.
 *
 *     races SCENE [careless]
 *
 * A careless run breaks one of that scene's rules, to show that the checker would notice. */
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "allocators/aligned.h"
#include "allocators/guarded.h"
#include "kernels/cpu/parallel.h"
#include "storage/storage.h"

#define THREADS 4
#define ROUNDS 500
#define SLOTS 3

static pthread_mutex_t gil = PTHREAD_MUTEX_INITIALIZER;
static bool careless;

static void take_gil(void) {
    pthread_mutex_lock(&gil);
}

static void drop_gil(void) {
    pthread_mutex_unlock(&gil);
    sched_yield(); /* so that threads interleave even on one core */
}

static void expect(bool holds, const char *claim) {
    if (!holds && !careless) { /* a careless run is for the checker to stop */
        fprintf(stderr, "untrue: %s\n", claim);
        abort();
    }
}

static unsigned pick(unsigned *seed, unsigned count) {
    return rand_r(seed) % count;
}

static bool is_uniform(const char *bytes, size_t nbytes) {
    for (size_t i = 1; i < nbytes; i++)
        if (bytes[i] != bytes[0])
            return false;
    return true;
}

static Allocation allocate(Allocator *allocator, size_t nbytes) {
    Allocation memory;
    expect(allocator_allocate(allocator, nbytes, &memory), "there is memory");
    return memory;
}

/* Blocks are filled with no lock held, and are released by whichever thread comes next. */

static void use_allocators(unsigned *seed) {
    static Allocator *const allocators[] = {&caching_allocator, &caching_allocator,
                                            &aligned_allocator, &guarded_allocator};
    static Allocation left_behind[SLOTS];
    take_gil();
    Allocation mine = allocate(allocators[pick(seed, COUNT_OF(allocators))], 1 + pick(seed, 700));
    if (careless) /* it goes on to use a block that it has released */
        allocation_release(&mine);
    drop_gil();
    memset(mine.data, (char)*seed, mine.nbytes);
    expect(is_uniform(mine.data, mine.nbytes), "nobody else has this block");
    if (careless)
        return;
    take_gil();
    Allocation *slot = &left_behind[pick(seed, SLOTS)];
    allocation_release(slot);
    *slot = mine;
    if (pick(seed, 100) == 0) {
        caching_flush();
        guarded_flush();
        slabs_trim();
    }
    drop_gil();
}

/* Copy-on-write, by the steps of variable/memory.c and variable/gil.c. Every write fills a
 * whole storage with one value, so a torn copy shows. */

typedef struct {
    const Allocation *target;
    const Block *block;
} BlockCopy;

static void copy_part(const void *job, int64_t begin, int64_t end, int thread) {
    (void)thread;
    const BlockCopy *copy = job;
    Allocator *allocator = copy->target->owner;
    allocator->copy_data(allocator, copy->target->data + begin, copy->block->memory.data + begin,
                         end - begin);
}

static void materialize(Storage *storage) {
    while (storage->shared && !storage_take_over_block(storage)) {
        Block *block = block_retain(storage->shared);
        Allocation memory = allocate(storage_allocator(storage), block->memory.nbytes);
        drop_gil();
        parallel_for(3, memory.nbytes, CPU_ALIGNMENT, copy_part, &(BlockCopy){&memory, block});
        take_gil();
        if (storage->shared == block)
            storage_replace_memory(storage, &memory);
        else
            allocation_release(&memory);
        block_release(block);
    }
}

static void write_to(Storage *storage, char value) {
    materialize(storage);
    expect(is_uniform(storage_read(storage), storage->memory.nbytes), "the copy is whole");
    memset(storage->memory.data, value, storage->memory.nbytes);
}

static void read_as_a_kernel(Storage *storage) {
    Block *block = careless ? NULL : block_retain(storage->shared);
    const char *bytes = storage_read(storage);
    size_t nbytes = storage->memory.nbytes;
    drop_gil();
    expect(is_uniform(bytes, nbytes), "a held Block does not change");
    take_gil();
    if (block)
        block_release(block);
}

static Storage *new_storage(size_t nbytes) {
    Allocation memory = allocate(&caching_allocator, nbytes);
    memset(memory.data, 0, nbytes);
    return storage_adopt(&memory);
}

static void replace(Storage **slot, Storage *storage) {
    expect(storage, "there is a storage");
    if (*slot)
        storage_release(*slot);
    *slot = storage;
}

static void use_lazy_copies(unsigned *seed) {
    static const size_t sizes[] = {8, 200, 4096}; /* the first shares a block with its header */
    static Storage *slots[SLOTS];
    take_gil();
    Storage **slot = &slots[pick(seed, SLOTS)];
    if (!*slot || pick(seed, 50) == 0)
        replace(slot, new_storage(sizes[pick(seed, COUNT_OF(sizes))]));
    Storage *storage = storage_retain(*slot);
    if (pick(seed, 3) == 0)
        replace(&slots[pick(seed, SLOTS)], storage_lazy_clone(storage));
    else if (storage->shared && pick(seed, 2))
        read_as_a_kernel(storage);
    else
        write_to(storage, (char)*seed);
    storage_release(storage);
    drop_gil();
}

/* The pool, with callers that compete for it, nested jobs, workers that doze off, and forks. */

#define MAX_ITEMS 300
#define MAX_WIDTH 6

typedef struct {
    int *visits;
    int64_t *totals; /* one for each thread */
    bool nests;
} Census;

static void count_items(int width, int count, int grain, bool nests);

static void visit_items(const void *job, int64_t begin, int64_t end, int thread) {
    const Census *census = job;
    for (int64_t i = begin; i < end; i++)
        census->visits[i]++;
    sched_yield();
    census->totals[careless ? 0 : thread] += end - begin;
    if (census->nests)
        count_items(2, 5, 1, false);
}

static void count_items(int width, int count, int grain, bool nests) {
    int visits[MAX_ITEMS] = {0};
    int64_t totals[MAX_WIDTH] = {0}, total = 0;
    parallel_for(width, count, grain, visit_items, &(Census){visits, totals, nests});
    for (int i = 0; i < MAX_ITEMS; i++)
        expect(visits[i] == (i < count), "each item is visited once");
    for (int i = 0; i < width; i++)
        total += totals[i];
    expect(total == count, "no two calls at a time have the same thread number");
}

static void fork_and_wait(void) {
    pid_t child = fork();
    if (child == 0)
        _exit(0);
    expect(child > 0 && waitpid(child, NULL, 0) == child, "the child ends");
}

static void use_pool(unsigned *seed) {
    if (pick(seed, 20) == 0)
        parallel_set_thread_limit(1 + pick(seed, MAX_WIDTH));
    count_items(parallel_width(MAX_WIDTH * SHARE_NANOSECONDS), pick(seed, MAX_ITEMS),
                1 + pick(seed, 40), pick(seed, 10) == 0);
    if (pick(seed, 2) == 0)
        usleep(pick(seed, 2000)); /* about as long as a worker stays awake */
    if (pick(seed, 300) == 0)
        fork_and_wait();
}

static const struct {
    const char *name;
    void (*round)(unsigned *seed);
} scenes[] = {{"allocators", use_allocators}, {"lazy_copies", use_lazy_copies}, {"pool", use_pool}};

static int scene;

static void *play(void *number) {
    unsigned seed = (unsigned)(uintptr_t)number;
    for (int i = 0; i < ROUNDS; i++)
        scenes[scene].round(&seed);
    return NULL;
}

int main(int argc, char **argv) {
    while (argc > 1 && scene < COUNT_OF(scenes) && strcmp(argv[1], scenes[scene].name) != 0)
        scene++;
    expect(argc > 1 && scene < COUNT_OF(scenes), "the first argument names a scene");
    careless = argc > 2;
    pthread_t threads[THREADS];
    for (uintptr_t i = 0; i < THREADS; i++)
        expect(pthread_create(&threads[i], NULL, play, (void *)(i + 1)) == 0, "a thread starts");
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    return 0;
}
