#include "allocators/selection.h"

#include <string.h>

#include "allocators/aligned.h"
#include "allocators/caching.h"
#include "allocators/guarded.h"
#include "base/compiler.h"

static Allocator *process_choice = &caching_allocator;
static _Thread_local Allocator *thread_choice;
static int threads_with_a_choice;

Allocator *builtin_cpu_allocator(const char *name) {
    Allocator *const builtins[] = {&caching_allocator, &aligned_allocator, &guarded_allocator};
    for (int i = 0; i < COUNT_OF(builtins); i++)
        if (strcmp(name, builtins[i]->name) == 0)
            return builtins[i];
    return NULL;
}

Allocator *selected_cpu_allocator(void) {
    return thread_choice ? thread_choice : process_choice;
}

static bool allocate_by_thread(MAYBE_UNUSED Allocator *self, Allocation *allocation) {
    allocation->owner = selected_cpu_allocator();
    return allocation->owner->allocate(allocation->owner, allocation);
}

/* Stands in only while some thread has a choice, so that others pay for no thread-local read. */
static Allocator by_thread = {
    .name = "selected",
    .device = DEVICE_CPU,
    .allocate = allocate_by_thread,
    .copy_data = allocator_copy_host_data,
};

static void publish(void) {
    device_allocators[DEVICE_CPU] = threads_with_a_choice ? &by_thread : process_choice;
}

Allocator *select_process_allocator(Allocator *allocator) {
    Allocator *previous = process_choice;
    process_choice = allocator;
    publish();
    return previous;
}

Allocator *select_thread_allocator(Allocator *allocator) {
    Allocator *previous = thread_choice;
    thread_choice = allocator;
    threads_with_a_choice += (allocator != NULL) - (previous != NULL);
    publish();
    return previous;
}
