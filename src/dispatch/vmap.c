#include "dispatch/vmap.h"

#include "dispatch/widen.h"
#include "kernels/map_job.h"

_Thread_local OpenLevel open_levels[MAX_LEVELS];
_Thread_local int vmap_depth;

static bool fail_too_deep(void) {
    return fail(PyExc_RuntimeError, "vmap cannot nest more than %d deep", MAX_LEVELS);
}

uint64_t open_level(int64_t size, Randomness randomness) {
    if (vmap_depth == MAX_LEVELS)
        return fail_too_deep();
    const Level level = {newest_level_id + 1, size};
    Batch *batch = batch_new(&level, 1);
    if (!batch)
        return PyErr_NoMemory(), 0;
    open_levels[vmap_depth++] = (OpenLevel){level, randomness, batch};
    return ++newest_level_id;
}

/* It is the innermost, unless coroutines with stacks of their own take turns on the thread. */
void close_level(uint64_t id) {
    OpenLevel *open = find_open_level(id);
    if (!open)
        return;
    batch_release(open->batch);
    memmove(open, open + 1, (open_levels + --vmap_depth - open) * sizeof *open);
}

OpenLevel *find_open_level(uint64_t id) {
    for (int depth = vmap_depth - 1; depth >= 0; depth--)
        if (open_levels[depth].level.id == id)
            return &open_levels[depth];
    return NULL;
}

/* Sets of levels. Each function replaces *batch, which is owned, and leaves it if it fails. */

static bool replace_batch(Batch **batch, const Level *levels, int count) {
    Batch *next = count ? batch_new(levels, count) : NULL;
    if (count && !next)
        return PyErr_NoMemory();
    batch_release(*batch);
    *batch = next;
    return true;
}

static bool add_levels(Batch **batch, Batch *other) {
    if (batch_includes(*batch, other))
        return true;
    if (batch_includes(other, *batch)) {
        batch_release(*batch);
        return (*batch = batch_retain(other));
    }
    Level levels[2 * MAX_LEVELS];
    const Level *a = (*batch)->levels, *a_end = a + (*batch)->count;
    const Level *b = other->levels, *b_end = b + other->count;
    int count = 0;
    while (a < a_end || b < b_end) {
        levels[count] = b == b_end || (a < a_end && a->id < b->id) ? *a : *b;
        a += a < a_end && a->id == levels[count].id;
        b += b < b_end && b->id == levels[count].id;
        count++;
    }
    return count <= MAX_LEVELS ? replace_batch(batch, levels, count) : fail_too_deep();
}

static bool add_level(Batch **batch, Level level) {
    if (batch_has(*batch, level.id))
        return true;
    const OpenLevel *open = find_open_level(level.id);
    Batch *own = open ? batch_retain(open->batch) : batch_new(&level, 1);
    const bool ok = (own || PyErr_NoMemory()) && add_levels(batch, own);
    batch_release(own);
    return ok;
}

static bool remove_level(Batch **batch, uint64_t id) {
    Level levels[MAX_LEVELS];
    int count = 0;
    for (int i = 0; i < level_count(*batch); i++)
        if ((*batch)->levels[i].id != id)
            levels[count++] = (*batch)->levels[i];
    return count == level_count(*batch) || replace_batch(batch, levels, count);
}

/* Running a job for every sample. */

static int64_t elements_per_sample(const Variable *x) {
    return x->storage->memory.nbytes / dtype_size(x->dtype);
}

/* Only a view in a wider dtype than its storage was made for can fail this. */
static bool check_whole_elements(const Variable *x) {
    return !is_batched(x) || x->storage->memory.nbytes % dtype_size(x->dtype) == 0 ||
           fail(PyExc_RuntimeError,
                "under vmap, a view as %s needs a whole number of those in each sample; clone() "
                "the Variable before viewing it",
                dtype_name(x->dtype));
}

/* Moves on to the next sample, and with it each access's offset. False after the last. */
ALWAYS_INLINE bool next_sample(const SampleAxis *axes, int axis_count, int64_t *position,
                               Access *accesses, int access_count) {
    for (int a = axis_count - 1; a >= 0; a--) {
        const bool wraps = ++position[a] == axes[a].size;
        for (int i = 0; i < access_count; i++)
            accesses[i].offset += axes[a].steps[i] * (wraps ? 1 - axes[a].size : 1);
        if (!wraps)
            return true;
        position[a] = 0;
    }
    return false;
}

static bool is_decided(const Launch *call) {
    return call->outcome && (*call->outcome != 0) != outcome_needs_every_sample(call->kernel);
}

/* The fallback: the kernel runs once for each sample, and the op's own job is left as the one that
 * decided the outcome had it. */
static bool run_each_sample(const Launch *call, const SampleAxis *axes, int axis_count) {
    if (!axis_count)
        return launch_unbatched(call);
    Access accesses[MAX_WIDE_ACCESSES];
    memcpy(accesses, call->accesses, call->access_count * sizeof *accesses);
    Launch each = *call;
    each.accesses = accesses;
    int64_t position[MAX_LEVELS] = {0};
    do {
        if (!launch_unbatched(&each))
            return false;
    } while (!is_decided(call) &&
             next_sample(axes, axis_count, position, accesses, call->access_count));
    return true;
}

/* An axis for each level. Returns how many. */
static int find_axes(SampleAxis *axes, const Launch *call, const Batch *batch) {
    for (int a = 0; a < level_count(batch); a++) {
        axes[a].size = batch->levels[a].size;
        for (int i = 0; i < call->access_count; i++) {
            const Variable *x = call->accesses[i].variable;
            axes[a].steps[i] = x && is_batched(x) ? level_step(levels_of(x), batch->levels[a].id) *
                                                        elements_per_sample(x)
                                                  : 0;
        }
    }
    return level_count(batch);
}

/* Otherwise its samples have no bytes, however many they are, and one run does for them all. */
static bool moves_anything(const Launch *call, const SampleAxis *axis) {
    for (int i = 0; call->device != DEVICE_META && i < call->access_count; i++)
        if (axis->steps[i])
            return true;
    return false;
}

static bool run_over(const Launch *call, SampleAxis *axes, int axis_count) {
    int kept = 0;
    for (int a = 0; a < axis_count; a++) {
        if (axes[a].size == 0) {
            if (call->outcome)
                *call->outcome = outcome_needs_every_sample(call->kernel);
            return true;
        }
        if (axes[a].size > 1 && moves_anything(call, &axes[a]) && kept++ != a)
            axes[kept - 1] = axes[a];
    }
    return run_widened(call, axes, kept, run_each_sample);
}

/* Copies one sample's elements for each of the batch. Along the `exchanged` level, if there is one,
 * the operand that lacks it moves by `step`. */
static bool copy_samples(Variable *to, Output out, Variable *from, Input in, const Batch *batch,
                         uint64_t exchanged, int64_t step) {
    MapJob map;
    TransferJob transfer = {out, in, to->device, from->device};
    const bool on_cpu = to->device == DEVICE_CPU;
    if (!check_whole_elements(from))
        return false;
    if (!plan_copy(&map, &out, &in))
        return true;
    const Launch call = {on_cpu ? &kernel_map : &kernel_transfer, to->device, from->dtype,
                         on_cpu ? (void *)&map : &transfer,
                         ACCESSES(fills(to, on_cpu ? &map.out : &transfer.out.data),
                                  reads(from, on_cpu ? &map.in[0] : &transfer.in.data))};
    SampleAxis axes[MAX_LEVELS];
    const int axis_count = find_axes(axes, &call, batch);
    for (int a = 0; a < axis_count; a++)
        if (batch->levels[a].id == exchanged)
            axes[a].steps[batch_has(levels_of(to), exchanged)] = step;
    note_written(to->storage, false);
    return run_over(&call, axes, axis_count);
}

/* Promotion. */

static Variable *new_batched(DType dtype, Device device, Shape shape, Batch *batch) {
    if (!batch)
        return variable_new(dtype, device, shape, NULL);
    int64_t numel = checked_numel(shape, dtype), room = numel;
    if (numel < 0)
        return NULL;
    int64_t samples = 1;
    for (int i = 0; i < batch->count; i++)
        if (__builtin_mul_overflow(samples, level_room(batch->levels[i]), &samples) ||
            __builtin_mul_overflow(room, level_room(batch->levels[i]), &room))
            return fail(PyExc_RuntimeError, "a batch of shape %s overflows 64 bits",
                        shape_text(shape).text);
    Variable *all = variable_new(dtype, device, (Shape){1, &room}, NULL);
    if (!all)
        return NULL;
    storage_divide(all->storage, batch);
    Py_SETREF(all, variable_alias_as(all, shape, NULL, 0));
    return all;
}

static bool fail_shared_target(const Variable *x) {
    return fail(PyExc_RuntimeError,
                "under vmap, values that differ between samples cannot be written to a Variable of "
                "shape %s that all of them share; use the form that is not in place, or pass the "
                "Variable to vmap with a batch dimension",
                SHAPE_TEXT(x));
}

bool can_hold_batch(const Variable *x, const Batch *batch) {
    for (int i = 0; i < level_count(batch); i++)
        if (!batch_has(levels_of(x), batch->levels[i].id) &&
            storage_birth(x->storage) < batch->levels[i].id)
            return false;
    return true;
}

bool check_can_hold(const Variable *x, const Variable *value, const char *what) {
    return can_hold_batch(x, levels_of(value)) ||
           fail(PyExc_RuntimeError,
                "under vmap, a Variable from outside cannot be given %s for each sample", what);
}

bool can_promote(const Variable *x, const Batch *batch) {
    const Storage *storage = x->storage;
    return can_hold_batch(x, batch) && !storage->exports && !storage->escaped &&
           !storage->wrapped && !storage->shrunk && !storage->stands_in &&
           (storage->shared || !storage_is_borrowed(storage));
}

/* `batch` includes the storage's own. */
static bool promote(Variable *x, Batch *batch, bool keeps_contents) {
    if (!can_promote(x, batch) || x->storage->memory.nbytes % dtype_size(x->dtype))
        return fail_shared_target(x);
    const Shape all = {1, (int64_t[]){elements_per_sample(x)}};
    Batch *const before = levels_of(x);
    Variable *old = variable_alias_as(x, all, NULL, 0);
    if (!old || !variable_lock_layout(old))
        return result_if(false, old);
    Variable *wide = new_batched(old->dtype, old->device, all, batch);
    bool ok = wide && (!keeps_contents ||
                       copy_samples(wide, output_like(wide), old, input_like(old), batch, 0, 0));
    /* Allocating can run Python code. */
    ok = ok && ((can_promote(x, batch) && x->storage == old->storage && levels_of(x) == before) ||
                fail_shared_target(x));
    if (ok) {
        TELL_MODE(moved, x, wide);
        storage_swap_bytes(x->storage, wide->storage);
        /* Even a write through `.data` must show, since a node that saved the shared value has no
         * gradient for each sample to go with it. */
        x->storage->version.value += x->version != &x->storage->version;
    }
    variable_unlock_layout(old);
    Py_DECREF(old);
    Py_XDECREF(wide);
    return ok;
}

bool batch_for_write(Variable *target, const Variable *source) {
    if (batch_includes(levels_of(target), levels_of(source)))
        return true;
    Batch *batch = batch_retain(levels_of(target));
    const bool ok = add_levels(&batch, levels_of(source)) && promote(target, batch, true);
    batch_release(batch);
    return ok;
}

/* Into and out of a level. */

Variable *copy_into_level(Variable *x, Level level) {
    Batch *batch = batch_retain(levels_of(x));
    const Input sample = {NULL, x->dtype, {x->ndim - 1, x->sizes + 1}, strides_of(x) + 1};
    Variable *result = NULL;
    if (batch_has(batch, level.id))
        fail(PyExc_RuntimeError, "this Variable is batched already");
    else if (add_level(&batch, level))
        result = new_batched(x->dtype, x->device, sample.shape, batch);
    result = result_if(result && copy_samples(result, output_like(result), x, sample, batch,
                                              level.id, strides_of(x)[0]),
                       result);
    batch_release(batch);
    return result;
}

Variable *copy_out_of_level(Variable *x, Level level) {
    if (x->ndim == MAX_DIMS)
        return fail(PyExc_RuntimeError, "a result has no room for the dimension of the batch");
    int64_t sizes[MAX_DIMS] = {level.size};
    memcpy(sizes + 1, x->sizes, x->ndim * sizeof *sizes);
    Batch *batch = batch_retain(levels_of(x)), *rest = batch_retain(batch);
    Variable *result = add_level(&batch, level) && remove_level(&rest, level.id)
                           ? new_batched(x->dtype, x->device, (Shape){x->ndim + 1, sizes}, rest)
                           : NULL;
    if (result) {
        const Output sample = {NULL, x->dtype, shape_of(x), strides_of(result) + 1};
        result = result_if(
            copy_samples(result, sample, x, input_like(x), batch, level.id, strides_of(result)[0]),
            result);
    }
    batch_release(rest);
    batch_release(batch);
    return result;
}

/* Launches. */

/* Draws that are to differ make the result vary over that level. */
static bool add_random_levels(Batch **batch) {
    for (const OpenLevel *open = open_levels; open < open_levels + vmap_depth; open++) {
        if (open->randomness == RANDOM_ERROR)
            return fail(
                PyExc_RuntimeError,
                "vmap: the function draws random numbers, so say whether the samples are to "
                "get the same ones, with randomness='same' or randomness='different'");
        if (open->randomness == RANDOM_SAME && batch_has(*batch, open->level.id))
            return fail(PyExc_RuntimeError,
                        "vmap: with randomness='same', the parameters of a draw cannot be batched");
        if (open->randomness == RANDOM_DIFFERENT && !add_levels(batch, open->batch))
            return false;
    }
    return true;
}

/* The levels that the launch runs over. Whatever it writes to comes to vary over all of them. */
static bool prepare_batch(const Launch *call, Batch **batch) {
    const Access *const end = call->accesses + call->access_count;
    for (const Access *access = call->accesses; access < end; access++)
        if (access->variable && !(check_whole_elements(access->variable) &&
                                  add_levels(batch, levels_of(access->variable))))
            return false;
    if (stream_in(call) && !add_random_levels(batch))
        return false;
    for (const Access *access = call->accesses; access < end; access++) {
        Variable *x = access->variable;
        if (!x || access->kind == READ)
            continue;
        if (!batch_includes(levels_of(x), *batch) &&
            !promote(x, *batch, access->kind != FILL || was_written(x->storage)))
            return false;
        note_written(x->storage, access->kind != FILL);
    }
    return true;
}

static OUT_OF_LINE bool launch_over(const Launch *call, const Batch *batch) {
    if (call->access_count > MAX_WIDE_ACCESSES)
        return fail(PyExc_NotImplementedError, "vmap cannot batch the kernel %s",
                    call->kernel->name);
    SampleAxis axes[MAX_LEVELS];
    return run_over(call, axes, find_axes(axes, call, batch));
}

bool launch_batched(const Launch *call) {
    Batch *batch = NULL;
    const bool ok =
        prepare_batch(call, &batch) && (batch ? launch_over(call, batch) : launch_unbatched(call));
    batch_release(batch);
    return ok;
}
