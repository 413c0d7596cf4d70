/* One mapping holds the code of all the segments, and then the pool of constants. It is written,
 * and only then made executable. The frame is a temporary of the tape, which all segments share. */
#include "transforms/native/segments.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "transforms/native/emit.h"

/* The Kernel comes first, so that a step leads back here. */
typedef struct {
    Kernel kernel;
    size_t entry;
    bool touches_frame;
} Segment;

static const char segment_name[] = "native";

typedef struct {
    Tape *tape;
    const Cells *cells;
    Registers registers;
    Step *steps;
    int32_t step_count;
    int64_t operations;
    size_t entry; /* of the open segment, or 0 */
    bool has_guards;
} Builder;

/* Its last use is left for the frame. */
static bool close_segment(Builder *builder) {
    Registers *registers = &builder->registers;
    if (!builder->entry)
        return true;
    const int count = registers->use_count;
    Segment *segment = tape_allocate(builder->tape, sizeof *segment);
    void *job = tape_allocate(builder->tape, sizeof(SegmentJob) + count * sizeof(char *));
    Use *uses = tape_allocate(builder->tape, (count + 1) * sizeof *uses);
    if (!segment || !job || !uses || !emit_make_room(&registers->code))
        return false;
    emit_exit(registers);
    *segment = (Segment){{segment_name}, builder->entry, registers->touches_frame};
    for (int u = 0; u < count; u++) {
        uses[u] = registers->uses[u];
        uses[u].dtype = builder->cells->buffers[uses[u].buffer].dtype;
    }
    memset(job, 0, sizeof(SegmentJob) + count * sizeof(char *));
    builder->steps[builder->step_count++] =
        (Step){&segment->kernel, .job = job, .uses = uses, .use_count = count,
               .guard = builder->has_guards ? SEVERAL_GUARDS : NO_GUARD};
    builder->entry = registers->use_count = 0;
    builder->has_guards = registers->touches_frame = false;
    return true;
}

static bool emit_program(Builder *builder) {
    Registers *registers = &builder->registers;
    const Ir *ir = registers->ir;
    if (!emit_make_room(&registers->code))
        return false;
    emit_failure(&registers->code);
    for (registers->now = 1; registers->now < ir->at.count; registers->now++) {
        const Instruction *in = &ir->instructions[registers->now];
        const Location *location = &registers->locations[registers->now];
        if (in->op == OP_YIELD) {
            if (!close_segment(builder))
                return false;
            builder->steps[builder->step_count++] = builder->tape->steps[in->number];
        } else if (in->op >= OP_STORE ||
                   (location->next_use && in->op != OP_CONSTANT && !location->stays_in_buffer)) {
            if (!emit_make_room(&registers->code))
                return false;
            if (!builder->entry)
                builder->entry = emit_entry(&registers->code);
            emit_instruction(registers);
            builder->has_guards |= in->op == OP_GUARD;
            builder->operations += in->lanes;
        }
    }
    registers->now = 0;
    return close_segment(builder);
}

/* Where the base register points for an area that starts after so many bytes. */
static int64_t base_after(int64_t nbytes, Area area) {
    return parts_in(nbytes + larger(0, -area.begin), MAX_VECTOR_BYTES) * MAX_VECTOR_BYTES;
}

static void unmap(void *memory, size_t nbytes) {
    munmap(memory, nbytes);
}

/* Returns the code, which the tape owns, or NULL. */
static const char *map_code(Tape *tape, const Registers *registers, const char **pool) {
    const Ir *ir = registers->ir;
    const size_t base = base_after(registers->code.size, registers->pool);
    const size_t nbytes = base + registers->pool.end;
    char *memory = mmap(NULL, nbytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        return NULL;
    memcpy(memory, registers->code.bytes, registers->code.size);
    for (Value v = 1; v < ir->at.count; v++)
        if (ir->instructions[v].op == OP_CONSTANT && registers->locations[v].has_home)
            memcpy(memory + base + registers->locations[v].home,
                   ir->pool + ir->instructions[v].offset, value_bytes(&ir->instructions[v]));
    if (mprotect(memory, nbytes, PROT_READ | PROT_EXEC) || !tape_own(tape, memory, nbytes, unmap))
        return unmap(memory, nbytes), NULL;
    *pool = memory + base;
    return memory;
}

static bool link_segments(Builder *builder) {
    const Area area = builder->registers.frame;
    const int64_t base = base_after(0, area), nbytes = base + area.end;
    const int32_t frame =
        tape_add_buffer(builder->tape, (Buffer){BUFFER_TEMPORARY, .nbytes = nbytes});
    const char *pool,
        *code = frame < 0 ? NULL : map_code(builder->tape, &builder->registers, &pool);
    for (Step *step = builder->steps; code && step < builder->steps + builder->step_count; step++) {
        if (step->kernel->name != segment_name)
            continue;
        Segment *segment = (Segment *)step->kernel;
        segment->kernel.on_cpu = (int64_t (*)(DType, void *))(uintptr_t)(code + segment->entry);
        ((SegmentJob *)step->job)->pool = pool;
        if (segment->touches_frame)
            step->uses[step->use_count++] =
                (Use){USE_UPDATE, DTYPE_UINT8, frame, offsetof(SegmentJob, frame), base, 0, nbytes};
    }
    return code != NULL;
}

bool install_segments(Tape *tape, const Cells *cells) {
    Builder builder = {tape, cells, .steps = malloc((2 * tape->step_count + 1) * sizeof(Step))};
    const bool is_done = registers_open(&builder.registers, cells->ir) && builder.steps &&
                         emit_program(&builder) && builder.operations && link_segments(&builder);
    registers_close(&builder.registers);
    if (!is_done)
        return free(builder.steps), false;
    tape_replace_steps(tape, builder.steps, builder.step_count);
    tape->scalar_ops = builder.operations;
    return true;
}
