/* The one way in which an op runs a kernel. The op fills in a job but for its pointers, and says
 * how the kernel accesses each Variable:
 *
 *     LayerNormJob job = {.rows = rows, .length = length};
 *     launch(&(Launch){&kernel_layer_norm, x->device, x->dtype, &job,
 *                      ACCESSES(reads(x, &job.in), fills(result, &job.out))});
 *
 * So no op holds a data pointer, which any allocation could leave stale, and a mode sees every
 * byte that is read or written. */
#pragma once

#include "dispatch/checks.h"
#include "graph/primitive.h"
#include "kernels/axes.h"
#include "kernels/kernel.h"
#include "variable/gil.h"
#include "variable/modes.h"

typedef enum {
    READ,
    FILL,      /* a fresh result, which nobody else has seen. The kernel does not read it */
    UPDATE,    /* any other Variable, through the write gate */
    OVERWRITE, /* the same, where the kernel cannot fail and writes every byte of the storage */
    WORKSPACE, /* no Variable, but memory for the CPU's function to work in */
} AccessKind;

typedef struct {
    AccessKind kind;
    Variable *variable; /* if NULL, so is the pointer */
    void *pointer;      /* the field of the job that gets the address of its first element */
    int64_t offset;     /* in elements, from that one. For a workspace, its size in bytes */
} Access;

static inline Access reads(const Variable *x, void *pointer) {
    return (Access){READ, (Variable *)x, pointer, 0};
}

static inline Access fills(Variable *x, void *pointer) {
    return (Access){FILL, x, pointer, 0};
}

static inline Access updates(Variable *x, void *pointer) {
    return (Access){UPDATE, x, pointer, 0};
}

/* Aligned to CPU_ALIGNMENT, and NULL if the size is 0. A launch has at most one. */
static inline Access workspace(int64_t nbytes, void *pointer) {
    return (Access){WORKSPACE, NULL, pointer, nbytes};
}

static inline Access at_offset(Access access, int64_t offset) {
    access.offset = offset;
    return access;
}

/* For a job's Input or Output. An access to its `data` completes it. */
static inline Input input_like(const Variable *x) {
    return (Input){NULL, x->dtype, shape_of(x), strides_of(x)};
}

static inline Output output_like(const Variable *x) {
    return (Output){NULL, x->dtype, shape_of(x), strides_of(x)};
}

struct Launch {
    const Kernel *kernel;
    Device device;
    DType dtype;
    void *job;
    const Access *accesses;
    int access_count;
    /* Optional: a rough time on one thread. A long kernel on the CPU lets other Python threads run,
     * unless it writes to an existing Variable, which they must not see half done. */
    double nanoseconds;
    int64_t *outcome; /* optional: gets the kernel's, which is 0 unless the CPU ran it */
};

#define ACCESSES(...) \
    .accesses = (Access[]){__VA_ARGS__}, .access_count = COUNT_OF(((Access[]){__VA_ARGS__}))

/* `launch` for any number of accesses, out of line. */
MUST_CHECK bool launch_any(const Launch *call);

/* The same once vmap has had its turn, and then once the thread's mode has. */
MUST_CHECK bool launch_unbatched(const Launch *call);
MUST_CHECK bool launch_plain(const Launch *call);

/* The stream that the job draws from, or NULL. */
static inline struct RandomState *stream_in(const Launch *call) {
    const size_t offset = call->kernel->stream;
    return offset ? *(struct RandomState **)((char *)call->job + offset) : NULL;
}

ALWAYS_INLINE void bind_pointer(const Access *access) {
    const Variable *x = access->variable;
    const char *data = x ? element_at(x, storage_read(x->storage), access->offset) : NULL;
    memcpy(access->pointer, &data, sizeof data);
}

ALWAYS_INLINE bool is_ready(const Access *access) {
    if (access->kind == WORKSPACE)
        return access->offset == 0;
    return access->kind <= FILL || !access->variable || !access->variable->storage->shared;
}

/* For up to MAX_HELD_VARIABLES accesses. As in an allocation, Python code can run in it. */
ALWAYS_INLINE MUST_CHECK bool launch(const Launch *call) {
    bool is_usual = call->device == DEVICE_CPU && !active_modes && dtype_is_plain(call->dtype) &&
                    call->nanoseconds < RELEASE_GIL_NANOSECONDS;
    UNROLLED
    for (int i = 0; i < call->access_count; i++)
        is_usual &= is_ready(&call->accesses[i]);
    if (UNLIKELY(!is_usual)) {
        /* Only these copies have addresses, so the usual path need not build the originals. */
        Access accesses[MAX_HELD_VARIABLES];
        UNROLLED
        for (int i = 0; i < call->access_count; i++)
            accesses[i] = call->accesses[i];
        return launch_any(&(Launch){call->kernel, call->device, call->dtype, call->job, accesses,
                                    call->access_count, call->nanoseconds, call->outcome});
    }
    UNROLLED
    for (int i = 0; i < call->access_count; i++)
        bind_pointer(&call->accesses[i]);
    const int64_t outcome = call->kernel->on_cpu(call->dtype, call->job);
    if (call->outcome)
        *call->outcome = outcome;
    return outcome != KERNEL_FAILED;
}

/* Uninitialized, in row-major order. */
static inline Variable *new_like(const Variable *x) {
    return variable_new(x->dtype, x->device, shape_of(x), NULL);
}

/* The result if a launch has filled it, and otherwise NULL. Consumes it. */
static inline Variable *result_if(bool is_filled, Variable *result) {
    if (UNLIKELY(!is_filled))
        Py_CLEAR(result);
    return result;
}
