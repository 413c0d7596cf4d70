/* Finding entry points, counting calls to them, and making them fail. */
#include "sim.h"

#include <pthread.h>

#define MAX_NAMES 128

typedef struct {
    char name[48];
    _Atomic int64_t calls;
    int64_t failures; /* injected, and still to come */
    int64_t successes_first;
    Result error;
} Tally;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Tally tallies[MAX_NAMES] = {{.name = "cuLaunchKernel"}};
static bool is_forked_child;

void *must_allocate(size_t nbytes) {
    void *memory = calloc(1, nbytes);
    if (!memory)
        abort();
    return memory;
}

static Tally *tally_of(const char *name) {
    for (Tally *tally = tallies; tally < tallies + MAX_NAMES; tally++) {
        if (!tally->name[0])
            strncpy(tally->name, name, sizeof tally->name - 1);
        if (strcmp(tally->name, name) == 0)
            return tally;
    }
    abort();
}

static Result injected_failure(Tally *tally) {
    if (tally->failures == 0 || tally->successes_first-- > 0)
        return SUCCESS;
    tally->failures--;
    if (strstr(tally->name, "Synchronize")) /* a wait reports errors when it is over */
        finish_streams(NULL);
    return tally->error;
}

Result begin_call(const char *name, Needs needs) {
    pthread_mutex_lock(&lock);
    Tally *tally = tally_of(name);
    tally->calls++;
    if (needs >= NEEDS_INIT && (!is_initialized || is_forked_child))
        return NOT_INITIALIZED;
    if (is_forked_child && strcmp(name, "cuInit") == 0)
        return NOT_INITIALIZED;
    if (needs >= NEEDS_CONTEXT && !current_context())
        return INVALID_CONTEXT;
    if (needs >= NEEDS_CONTEXT && current_context()->ruined)
        return current_context()->ruined;
    return injected_failure(tally);
}

void end_call(Result *unused) {
    (void)unused;
    pthread_mutex_unlock(&lock);
}

bool count_launch_without_lock(void) {
    Tally *launches = &tallies[0];
    if (launches->failures || is_forked_child)
        return false;
    launches->calls++;
    return true;
}

static void before_fork(void) {
    pthread_mutex_lock(&lock);
}

static void after_fork_in_parent(void) {
    pthread_mutex_unlock(&lock);
}

static void after_fork_in_child(void) {
    is_forked_child = is_initialized;
    pthread_mutex_unlock(&lock);
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

/* The controls, which tests reach through ctypes. */

/* Calls so far to one entry point, or to all if the name is NULL. */
EXPORT int64_t cudasim_calls(const char *name) {
    pthread_mutex_lock(&lock);
    int64_t calls = name ? tally_of(name)->calls : 0;
    for (int i = 0; !name && i < MAX_NAMES; i++)
        calls += tallies[i].calls;
    pthread_mutex_unlock(&lock);
    return calls;
}

/* Lets `after` more calls through, and then makes `count` of them return the error. */
EXPORT void cudasim_fail(const char *name, int error, int64_t after, int64_t count) {
    pthread_mutex_lock(&lock);
    Tally *tally = tally_of(name);
    tally->error = error;
    tally->successes_first = after;
    tally->failures = count;
    pthread_mutex_unlock(&lock);
}

/* Errors. */

static const struct {
    Result code;
    const char *name, *text;
} errors[] = {
    {SUCCESS, "CUDA_SUCCESS", "no error"},
    {INVALID_VALUE, "CUDA_ERROR_INVALID_VALUE", "an argument is wrong"},
    {OUT_OF_MEMORY, "CUDA_ERROR_OUT_OF_MEMORY", "out of memory"},
    {NOT_INITIALIZED, "CUDA_ERROR_NOT_INITIALIZED", "the driver is not initialized"},
    {DEINITIALIZED, "CUDA_ERROR_DEINITIALIZED", "the driver is shutting down"},
    {NO_DEVICE, "CUDA_ERROR_NO_DEVICE", "there is no device"},
    {INVALID_DEVICE, "CUDA_ERROR_INVALID_DEVICE", "there is no such device"},
    {INVALID_CONTEXT, "CUDA_ERROR_INVALID_CONTEXT", "the context is missing or wrong"},
    {INVALID_HANDLE, "CUDA_ERROR_INVALID_HANDLE", "the handle is wrong"},
    {NOT_READY, "CUDA_ERROR_NOT_READY", "the work is not done yet"},
    {ILLEGAL_ADDRESS, "CUDA_ERROR_ILLEGAL_ADDRESS", "work on the device used a bad address"},
    {INVALID_IMAGE, "CUDA_ERROR_INVALID_IMAGE", "the module is neither PTX nor a cubin"},
    {NO_BINARY_FOR_GPU, "CUDA_ERROR_NO_BINARY_FOR_GPU", "the cubin is for another architecture"},
    {INVALID_PTX, "CUDA_ERROR_INVALID_PTX", "the PTX could not be compiled"},
    {UNSUPPORTED_PTX_VERSION, "CUDA_ERROR_UNSUPPORTED_PTX_VERSION",
     "the PTX is newer than the driver"},
    {NOT_FOUND, "CUDA_ERROR_NOT_FOUND", "there is no such name"},
    {LAUNCH_TIMEOUT, "CUDA_ERROR_LAUNCH_TIMEOUT", "a kernel ran for too long"},
    {ASSERT, "CUDA_ERROR_ASSERT", "an assertion in a kernel failed"},
    {ILLEGAL_INSTRUCTION, "CUDA_ERROR_ILLEGAL_INSTRUCTION", "a kernel misused an instruction"},
    {MISALIGNED_ADDRESS, "CUDA_ERROR_MISALIGNED_ADDRESS", "a kernel used a misaligned address"},
    {INVALID_ADDRESS_SPACE, "CUDA_ERROR_INVALID_ADDRESS_SPACE",
     "a kernel used the wrong kind of memory"},
    {LAUNCH_FAILED, "CUDA_ERROR_LAUNCH_FAILED", "a kernel failed"},
    {NOT_SUPPORTED, "CUDA_ERROR_NOT_SUPPORTED", "not supported"},
    {UNKNOWN, "CUDA_ERROR_UNKNOWN", "unknown error"},
};

/* A driver describes every error that it returns, and tests can make this one return any. */
static Result describe_error(Result code, bool wants_name, const char **result) {
    *result = wants_name ? "CUDA_ERROR_INJECTED" : "a test asked for this error";
    for (size_t i = 0; i < sizeof errors / sizeof *errors; i++)
        if (errors[i].code == code)
            *result = wants_name ? errors[i].name : errors[i].text;
    return SUCCESS;
}

EXPORT Result cuGetErrorName(Result code, const char **name) {
    return describe_error(code, true, name);
}

EXPORT Result cuGetErrorString(Result code, const char **text) {
    return describe_error(code, false, text);
}

/* Looking up. */

/* NVRTC calls this without checking that it exists. */
EXPORT Result cuGetExportTable(const void **table, const void *id) {
    (void)id;
    *table = NULL;
    return NOT_SUPPORTED;
}

EXPORT Result cuGetProcAddress_v2(const char *name, void **function, int version, uint64_t flags,
                                  int *status) {
    static const EntryPoint own_entries[] = {
        {"cuGetProcAddress", 12000, cuGetProcAddress_v2},
        {"cuGetErrorName", 6000, cuGetErrorName},
        {"cuGetErrorString", 6000, cuGetErrorString},
        {0},
    };
    static const EntryPoint *const tables[] = {own_entries,    context_entries, memory_entries,
                                               stream_entries, copy_entries,    attribute_entries,
                                               module_entries, launch_entries,  NULL};
    (void)flags;
    const EntryPoint *best = NULL;
    for (const EntryPoint *const *table = tables; *table; table++)
        for (const EntryPoint *entry = *table; entry->name; entry++)
            if (strcmp(entry->name, name) == 0 && entry->version <= version &&
                (!best || entry->version > best->version))
                best = entry;
    *function = best ? best->function : NULL;
    if (status)
        *status = best ? 0 : 1;
    return SUCCESS;
}
