/* Constant folding.
 *
 * A temporary may take several steps to make, such as zeros and then a diagonal. So each step is
 * run on trial, in a pool. A temporary becomes a constant after its last write, unless a step that
 * could not be run has used it by then. Only steps whose results did so are dropped. */
#include "allocators/allocator.h"
#include "transforms/tape/steps.h"

/* A larger constant would take more time to fetch than most take to make. */
#define LARGEST_CONSTANT (64 << 10)
#define POOL_BYTES (4 << 20)

typedef struct {
    char *data; /* in the pool */
    bool is_spoilt, is_kept;
} Trial;

typedef struct {
    Tape *tape;
    Life *lives;
    Trial *trials;
    char *pool;
    int64_t used;
} Folder;

static bool is_written_by(const Step *step, int32_t buffer) {
    FOR_USES (use, step)
        if (use->buffer == buffer && use_writes(use))
            return true;
    return false;
}

/* With several results, one might be spoilt after another has become a constant. */
static bool is_foldable(const Folder *folder, const Step *step) {
    int results = 0;
    bool are_final = true;
    FOR_USES (use, step) {
        const Buffer *buffer = &folder->tape->buffers[use->buffer];
        if (buffer->kind == BUFFER_CONSTANT)
            continue;
        if (buffer->kind != BUFFER_TEMPORARY || buffer->nbytes > LARGEST_CONSTANT ||
            folder->trials[use->buffer].is_spoilt || !is_written_by(step, use->buffer))
            return false;
        results += use_writes(use) && use->kind != USE_WORKSPACE;
        are_final &= folder->lives[use->buffer].writes == 1;
    }
    return !step->random && (results <= 1 || are_final);
}

/* NULL once the pool is full. */
static const char *trial_memory(Folder *folder, int32_t number) {
    const Buffer *buffer = &folder->tape->buffers[number];
    Trial *trial = &folder->trials[number];
    if (buffer->kind == BUFFER_CONSTANT)
        return buffer->data;
    const int64_t start = aligned_up(folder->used, CPU_ALIGNMENT);
    if (!trial->data && start + buffer->nbytes <= POOL_BYTES) {
        trial->data = memset(folder->pool + start, 0, buffer->nbytes);
        folder->used = start + buffer->nbytes;
    }
    return trial->data;
}

static bool run_on_trial(Folder *folder, const Step *step) {
    FOR_USES (use, step) {
        const char *data = trial_memory(folder, use->buffer);
        if (!data)
            return false;
        if (use->kind == USE_VALUE)
            memcpy((char *)step->job + use->field, data + use->offset, sizeof(int64_t));
        else
            set_pointer(step->job, use->field, data + use->offset);
    }
    const int64_t outcome = step->kernel->on_cpu(step->dtype, step->job);
    return step->guard == NO_GUARD || outcome == step->outcome;
}

static void try_step(Folder *folder, int32_t number) {
    Step *step = &folder->tape->steps[number];
    const bool has_run = is_foldable(folder, step) && run_on_trial(folder, step);
    bool has_results = false;
    FOR_USES (use, step) {
        Buffer *buffer = &folder->tape->buffers[use->buffer];
        Trial *trial = &folder->trials[use->buffer];
        trial->is_spoilt |= !has_run;
        if (!has_run || !use_writes(use) || use->kind == USE_WORKSPACE)
            continue;
        has_results = true;
        if (folder->lives[use->buffer].last_write == number)
            *buffer = (Buffer){BUFFER_CONSTANT, .nbytes = buffer->nbytes, .data = trial->data};
    }
    if (has_run && !has_results)
        drop_step(step);
}

/* Drops the step if it made a constant, and otherwise moves those that it reads out of the pool. */
static bool settle_step(Folder *folder, Step *step) {
    Buffer *buffers = folder->tape->buffers;
    FOR_USES (use, step)
        if (use_writes(use) && buffers[use->buffer].kind == BUFFER_CONSTANT)
            drop_step(step);
    FOR_USES (use, step) {
        Buffer *buffer = &buffers[use->buffer];
        Trial *trial = &folder->trials[use->buffer];
        if (!step->kernel || buffer->kind != BUFFER_CONSTANT || !trial->data || trial->is_kept)
            continue;
        char *kept = tape_allocate(folder->tape, buffer->nbytes);
        if (!kept)
            return false;
        buffer->data = memcpy(kept, trial->data, buffer->nbytes);
        trial->is_kept = true;
    }
    return true;
}

bool fold_constants(Tape *tape) {
    Folder folder = {tape, find_lives(tape, steps_of(tape)),
                     new_table(tape->buffer_count, sizeof(Trial)),
                     aligned_alloc(CPU_ALIGNMENT, POOL_BYTES)};
    bool ok = folder.lives && folder.trials && folder.pool;
    for (int32_t s = 0; ok && s < tape->step_count; s++)
        try_step(&folder, s);
    for (int32_t s = 0; ok && s < tape->step_count; s++)
        ok = settle_step(&folder, &tape->steps[s]);
    /* Those that only other constants came from. */
    for (int32_t b = 0; ok && b < tape->buffer_count; b++)
        if (folder.trials[b].data && !folder.trials[b].is_kept)
            tape->buffers[b] = (Buffer){BUFFER_TEMPORARY, .nbytes = tape->buffers[b].nbytes};
    close_gaps(tape);
    free(folder.lives);
    free(folder.trials);
    free(folder.pool);
    return ok;
}
