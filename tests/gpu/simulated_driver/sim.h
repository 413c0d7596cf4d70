/* A simulated libcuda.so.1, for testing without a GPU. It takes the least convenient reading of
 * each of the driver's rules, so that code which relies on luck fails:
 *
 * - Device addresses cannot be read or written by the host.
 * - A stream's work runs only when something waits for it, and no other stream's runs with it.
 * - Freeing memory waits for nothing, and work that then touches it ruins the context.
 * - Kernels, which ptx/ interprets, run one thread at a time, and every access is checked.
 * - Every call needs the right context to be current on the calling thread.
 *
 * CUDA_SIM_DEVICES (2) and CUDA_SIM_MEMORY_MIB (1024) set the number and size of the devices. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

typedef enum {
    SUCCESS = 0,
    INVALID_VALUE = 1,
    OUT_OF_MEMORY = 2,
    NOT_INITIALIZED = 3,
    DEINITIALIZED = 4,
    NO_DEVICE = 100,
    INVALID_DEVICE = 101,
    INVALID_IMAGE = 200,
    INVALID_CONTEXT = 201,
    NO_BINARY_FOR_GPU = 209,
    INVALID_PTX = 218,
    UNSUPPORTED_PTX_VERSION = 222,
    INVALID_HANDLE = 400,
    NOT_FOUND = 500,
    NOT_READY = 600,
    ILLEGAL_ADDRESS = 700,
    LAUNCH_TIMEOUT = 702,
    ASSERT = 710,
    ILLEGAL_INSTRUCTION = 715,
    MISALIGNED_ADDRESS = 716,
    INVALID_ADDRESS_SPACE = 717,
    LAUNCH_FAILED = 719,
    NOT_SUPPORTED = 801,
    UNKNOWN = 999,
} Result;

#define MAX_DEVICES 8

typedef struct Stream Stream;

/* A device and its primary context, which is the only kind here. */
typedef struct {
    int ordinal;
    int retained;
    size_t capacity, used;
    Result ruined; /* a sticky error, which every later call returns */
    Stream *legacy_stream, *per_thread_stream;
} Context;

/* calls.c: what every entry point begins with. One lock guards the whole driver. */

typedef struct {
    const char *name; /* as cuGetProcAddress knows it */
    int version;      /* the first to have this signature */
    void *function;
} EntryPoint;

/* One table per file, each ending in a zeroed entry. */
extern const EntryPoint context_entries[], memory_entries[], stream_entries[], copy_entries[],
    attribute_entries[], module_entries[], launch_entries[];

typedef enum { NEEDS_NOTHING, NEEDS_INIT, NEEDS_CONTEXT } Needs;

Result begin_call(const char *name, Needs needs);
void end_call(Result *unused);
/* Counts a call to cuLaunchKernel, unless begin_call might refuse it. */
bool count_launch_without_lock(void);

/* Holds the lock until the function returns, and returns at once if the call cannot go ahead. */
#define ENTER(name, needs)                                                        \
    __attribute__((cleanup(end_call))) Result entered = begin_call(#name, needs); \
    if (entered)                                                                  \
    return entered

#define EXPORT __attribute__((visibility("default")))

/* Zeroed. The simulator's own bookkeeping never fails gracefully. */
void *must_allocate(size_t nbytes);

/* controls.c. simulator.py declares both structs too. */

typedef struct {
    int64_t execute, reverse;
    int64_t capability; /* 90 for 9.0 */
    int64_t driver_version;
    int64_t max_jumps; /* in one block, after which it is taken to be in an endless loop */
} Settings;

/* What the number of calls to each entry point does not tell. */
typedef struct {
    int64_t module_loads, instructions, waits;
    int64_t host_to_device, device_to_host, device_to_device;
} Counts;

extern EXPORT Settings cudasim_settings;
extern EXPORT Counts cudasim_counts;

long setting(const char *variable, long otherwise);
/* Says what an error code cannot, on stderr and to cudasim_last_report. */
void report(const char *format, ...) __attribute__((format(printf, 1, 2)));
EXPORT const char *cudasim_last_report(void);

/* contexts.c */

extern bool is_initialized;
Context *current_context(void);
bool is_context(const Context *context);
bool is_device(int device);

/* memory.c */

typedef struct Buffer {
    uintptr_t address;
    size_t size;
    char *bytes;       /* where the contents really are; NULL once freed */
    Context *context;  /* NULL for pinned host memory */
    int references;    /* one for being allocated, and one for each piece of queued work */
    bool is_mapped;    /* pinned host memory that kernels may use */
    struct Pool *pool; /* that cuMemFreeAsync returns it to, if any */
    struct Buffer *next;
} Buffer;

/* The live buffer that holds the address, or NULL. */
Buffer *buffer_at(uintptr_t address);
void buffer_release(Buffer *buffer);
void buffer_free(Buffer *buffer);

/* streams.c */

/* Put this first in a struct from must_allocate, which is freed after it has run. */
typedef struct Work {
    Result (*run)(struct Work *work); /* any error ruins the context */
    struct Work *next;
} Work;

Stream *stream_new(Context *context, bool is_blocking);
/* The stream that a handle names in the current context, or NULL. */
Stream *own_stream(void *handle);
void enqueue(Stream *stream, Work *work);
Result finish_stream(Stream *stream);
/* Of one context, or of all if it is NULL. */
void finish_streams(const Context *context);
