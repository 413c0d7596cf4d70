/* Turning steps into instructions, with every pointer that does not change bound beforehand.
 *
 * The steps are gone through twice by the same code. The first time only counts, so that all the
 * memory is there before any job is changed. */
#include "transforms/tape/executable.h"

#include "allocators/allocator.h"
#include "allocators/system.h"
#include "kernels/indirect.h"
#include "transforms/tape/steps.h"

/* What has been saved of an input so far. */
typedef struct {
    Range latest;
    int64_t nbytes;
} Saved;

typedef struct {
    const Tape *tape;
    StepList list;
    int64_t *places;
    int32_t last_guard; /* no write after this step needs undoing */

    Executable *run;
    bool is_counting;
    int64_t arena_bytes, patch_count;
    int32_t *patch_counts; /* for each slot */
    Saved *saved;
    RandomState **streams; /* that are marked */
    int32_t stream_count;
    Instruction scratch; /* stands for each instruction while counting */
} Builder;

static Instruction *add_instruction(Builder *builder, Instruction instruction) {
    Executable *run = builder->run;
    const int32_t number = run->instruction_count++;
    Instruction *added = builder->is_counting ? &builder->scratch : &run->instructions[number];
    *added = instruction;
    return added;
}

static void bind(Builder *builder, void *pointer, int32_t number, int64_t offset) {
    const Buffer *buffer = &builder->tape->buffers[number];
    Executable *run = builder->run;
    if (buffer->kind == BUFFER_INPUT || buffer->kind == BUFFER_OUTPUT) {
        run->slot_count = larger(run->slot_count, buffer->slot + 1);
        if (builder->is_counting)
            builder->patch_counts[buffer->slot]++, builder->patch_count++;
        else
            *run->slots[buffer->slot].end++ = (Patch){pointer, buffer->start + offset};
    } else if (!builder->is_counting) {
        const char *start =
            buffer->kind == BUFFER_CONSTANT ? buffer->data : run->arena + builder->places[number];
        set_pointer(pointer, 0, start + offset);
    }
}

/* Undo. */

static Instruction *add_save(Builder *builder, Loop loop, int64_t nbytes) {
    Executable *run = builder->run;
    char *place = NULL;
    if (!builder->is_counting) {
        run->saves[run->save_count] = run->instruction_count;
        place = run->arena + builder->arena_bytes;
    }
    run->save_count++;
    builder->arena_bytes += aligned_up(nbytes, CPU_ALIGNMENT);
    return add_instruction(builder, (Instruction){loop, .out = place, .count = nbytes});
}

/* Each range is saved by itself, until they would come to more than the whole buffer. */
static void save_range(Builder *builder, const Use *use) {
    Saved *saved = &builder->saved[use->buffer];
    const int64_t whole = builder->tape->buffers[use->buffer].nbytes;
    if (use->begin == use->end ||
        (saved->latest.begin <= use->begin && use->end <= saved->latest.end))
        return;
    saved->nbytes += use->end - use->begin;
    const Range range = saved->nbytes > whole ? (Range){0, whole} : (Range){use->begin, use->end};
    saved->latest = range;
    bind(builder, add_save(builder, copy_bytes, range.end - range.begin)->in, use->buffer,
         range.begin);
}

static void save_stream(Builder *builder, RandomState *stream) {
    for (int32_t i = builder->stream_count - 1; i >= 0; i--)
        if (builder->streams[i] == stream)
            return;
    builder->streams[builder->stream_count++] = stream;
    add_save(builder, mark_stream, sizeof *stream)->in[0] = (const char *)stream;
}

/* Whether a guard has written nothing when it fails. This one may write little of a large input. */
static bool checks_first(const Step *guard) {
    return guard->kernel == &kernel_indirect_write && guard->outcome == 0;
}

static void save_before(Builder *builder, const Step *step) {
    FOR_USES (use, step)
        if (use_writes(use) && builder->tape->buffers[use->buffer].kind == BUFFER_INPUT)
            save_range(builder, use);
    if (step->random)
        save_stream(builder, step->random);
}

/* Steps. */

/* The usual steps come from one small table, so that a run need not fetch each job. */
static const int64_t *shared_steps(const WalkAxis *axis) {
    static const int64_t usual[][MAX_OPERANDS] = {{1, 0, 0, 0}, {1, 1, 0, 0}, {1, 0, 1, 0},
                                                  {1, 1, 1, 0}, {1, 0, 0, 1}, {1, 1, 0, 1},
                                                  {1, 0, 1, 1}, {1, 1, 1, 1}};
    const int64_t *steps = axis->steps;
    if (steps[0] != 1 || (steps[1] | steps[2] | steps[3]) > 1)
        return steps;
    return usual[steps[1] + 2 * steps[2] + 4 * steps[3]];
}

static void add_loop(Builder *builder, const Step *step, const MapJob *job) {
    Instruction *added = add_instruction(
        builder, (Instruction){job->kernel->loops[cpu_target][step->dtype],
                               .steps = shared_steps(job->axes), .count = job->axes[0].size});
    FOR_USES (use, step) {
        const int operand = map_operand(use);
        bind(builder, operand ? (void *)&added->in[operand - 1] : &added->out, use->buffer,
             use->offset);
    }
}

static bool fills_with_zeros(const Tape *tape, const Step *step, const MapJob *job) {
    const Use *in = map_use(step, 1);
    return is_copy(step) && job->axes[0].steps[0] == 1 && job->axes[0].steps[1] == 0 &&
           constant_at(tape, in) &&
           !memcmp(constant_at(tape, in), &(Element){0}, dtype_size(in->dtype));
}

/* The C library clears long runs faster than a loop can. */
static void add_clearing(Builder *builder, const Use *out) {
    const Instruction clear = {clear_bytes, .count = out->end - out->begin};
    bind(builder, &add_instruction(builder, clear)->out, out->buffer, out->offset);
}

static void add_call(Builder *builder, const Step *step) {
    FOR_USES (use, step) {
        char *field = (char *)step->job + use->field;
        const Instruction fetch = {copy_bytes, .out = field, .count = sizeof(int64_t)};
        bind(builder, use->kind == USE_VALUE ? (void *)add_instruction(builder, fetch)->in : field,
             use->buffer, use->offset);
    }
    add_instruction(builder, (Instruction){.on_cpu = step->kernel->on_cpu,
                                           .job = step->job,
                                           .outcome = step->guard >= 0 ? step->outcome : 0,
                                           .guard = step->guard,
                                           .dtype = step->dtype});
}

static void add_steps(Builder *builder, int64_t temporary_bytes) {
    builder->arena_bytes = aligned_up(temporary_bytes, CPU_ALIGNMENT);
    builder->run->instruction_count = builder->run->save_count = builder->stream_count = 0;
    memset(builder->saved, 0, builder->tape->buffer_count * sizeof(Saved));
    for (int32_t s = 0; s < builder->list.count; s++) {
        const Step *step = &builder->list.steps[s];
        const MapJob *job = as_map(step);
        const bool is_one_run = job && job->axis_count == 1 && !job->host_inputs;
        if (s < builder->last_guard || (s == builder->last_guard && !checks_first(step)))
            save_before(builder, step);
        if (is_one_run && job->axes[0].size <= SHORT_PATH_ELEMENTS)
            add_loop(builder, step, job);
        else if (is_one_run && fills_with_zeros(builder->tape, step, job))
            add_clearing(builder, map_use(step, 0));
        else
            add_call(builder, step);
        for (int32_t i = 0; s == builder->last_guard && i < builder->stream_count; i++)
            add_instruction(builder,
                            (Instruction){unmark_stream, .in = {(char *)builder->streams[i]}});
    }
}

static bool allocate_counted(Builder *builder) {
    Executable *run = builder->run;
    if (!(run->instructions = new_table(run->instruction_count, sizeof(Instruction))) ||
        !(run->patches = new_table(builder->patch_count, sizeof(Patch))) ||
        !(run->slots = new_table(run->slot_count, sizeof(Slot))) ||
        !(run->saves = new_table(run->save_count, sizeof(int32_t))) ||
        !(run->arena = system_allocate(larger(builder->arena_bytes, 1))))
        return false;
    Patch *patches = run->patches;
    for (int32_t s = 0; s < run->slot_count; patches += builder->patch_counts[s++])
        run->slots[s].begin = run->slots[s].end = patches;
    run->size = (TapeSize){builder->list.count, builder->tape->scalar_ops,
                           run->instruction_count * sizeof(Instruction) +
                               builder->patch_count * sizeof(Patch) +
                               run->slot_count * sizeof(Slot) + builder->arena_bytes,
                           builder->tape->scalar_ops > 0};
    return true;
}

static bool build(Builder *builder) {
    const Tape *tape = builder->tape;
    int32_t slot_limit = 0;
    for (const Buffer *buffer = tape->buffers; buffer < tape->buffers + tape->buffer_count;
         buffer++)
        if (buffer->kind == BUFFER_INPUT || buffer->kind == BUFFER_OUTPUT)
            slot_limit = larger(slot_limit, buffer->slot + 1);
    for (int32_t s = 0; s < builder->list.count; s++)
        if (builder->list.steps[s].guard != NO_GUARD)
            builder->last_guard = s;
    if (!(builder->run = new_table(0, sizeof(Executable))) ||
        !(builder->places = new_table(tape->buffer_count, sizeof(int64_t))) ||
        !(builder->saved = new_table(tape->buffer_count, sizeof(Saved))) ||
        !(builder->streams = new_table(builder->last_guard + 1, sizeof(RandomState *))) ||
        !(builder->patch_counts = new_table(slot_limit, sizeof(int32_t))))
        return false;
    const int64_t temporary_bytes = lay_out_arena(tape, builder->list, builder->places);
    if (temporary_bytes < 0)
        return false;
    add_steps(builder, temporary_bytes);
    if (!allocate_counted(builder))
        return false;
    builder->is_counting = false;
    add_steps(builder, temporary_bytes);
    return true;
}

Executable *executable_new(Tape *tape) {
    Builder builder = {tape, .last_guard = -1, .is_counting = true};
    if (!fuse_loops(tape, &builder.list) || !build(&builder)) {
        executable_free(builder.run);
        builder.run = NULL;
    }
    free(builder.list.steps);
    free(builder.places);
    free(builder.saved);
    free(builder.streams);
    free(builder.patch_counts);
    return builder.run;
}

void executable_free(Executable *run) {
    if (!run)
        return;
    free(run->instructions);
    free(run->patches);
    free(run->slots);
    free(run->saves);
    free(run->arena);
    free(run);
}
