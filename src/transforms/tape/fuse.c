/* Finding the steps that make a fused loop.
 *
 * A step can be a member if it can be cut along its outermost axis. The members of a group are all
 * cut into the same number of rows, which is a common divisor of those axes. Two of them may depend
 * on each other only row by row, so they must reach a buffer at the same offset and pitch.
 *
 * One group is open at a time. Another step that comes along goes before the group if it has
 * nothing to do with it, and otherwise after. Guards and draws never pass each other, and no step
 * moves to before a guard, which may be what makes it safe to run. */
#include "allocators/allocator.h"
#include "kernels/cpu/parallel.h"
#include "kernels/cpu/reduce/sum.h"
#include "transforms/tape/fused_loop.h"
#include "transforms/tape/steps.h"

/* Steps with fewer elements are not worth cutting. */
#define FEWEST_ELEMENTS 256
/* Nor is a group whose largest operand is smaller than this. */
#define FEWEST_BYTES (12 << 10)
/* Of the largest operand in a block: the usual size, and the most that long rows can make it. */
#define BLOCK_TARGET (8 << 10)
#define LARGEST_BLOCK (64 << 10)
/* Each member has at least this many elements in a block, which pays for calling it. */
#define BLOCK_ELEMENTS 64

/* How a step would be cut. */
typedef struct {
    MemberKind kind;
    int64_t outer;
    int64_t elements, nbytes; /* of its largest operand */
    double nanoseconds;
    /* For each operand, its pitch times the number of rows; and whether each row keeps to its own
     * bytes. */
    int64_t extents[MAX_OPERANDS];
    bool keeps_to_rows[MAX_OPERANDS];
} Cut;

static int operand_of(const Step *step, const Use *use) {
    if (step->kernel == &kernel_map)
        return map_operand(use);
    return use->field == offsetof(DimJob, out)     ? DIM_OUT
           : use->field == offsetof(DimJob, in)    ? DIM_IN
           : use->field == offsetof(DimJob, other) ? DIM_OTHER
                                                   : DIM_INDICES;
}

static bool cut_map(Cut *cut, const Step *step, const MapJob *job) {
    const WalkAxis *outer = &job->axes[job->axis_count - 1];
    *cut = (Cut){job->axis_count == 1 && !job->host_inputs ? MEMBER_RUN : MEMBER_MAP, outer->size,
                 map_count(job)};
    cut->nanoseconds = cut->elements * map_nanoseconds(job->kernel, step->dtype);
    cut->nbytes = cut->elements * larger(dtype_size(step->dtype), dtype_size(job->out_dtype));
    FOR_USES (use, step) {
        const int k = map_operand(use);
        cut->extents[k] = outer->size * outer->steps[k] * dtype_size(use->dtype);
        cut->keeps_to_rows[k] = map_span(job, k, job->axis_count - 1) <= outer->steps[k];
        if (outer->steps[k] && !cut->keeps_to_rows[k])
            return false; /* it is transposed, and the iterator's tiles suit it better */
    }
    return cut->keeps_to_rows[0] && first_overlapping_axis(job->axes, job->axis_count) < 0;
}

static bool cut_slices(Cut *cut, const Step *step, const DimJob *job) {
    const bool is_sum = job->outer == 1 && job->kernel == &sum_kernel &&
                        dtype_is_float(step->dtype) && job->inner <= MAX_RUNNING_SUMS;
    *cut = (Cut){is_sum ? MEMBER_SUM : MEMBER_SLICES, is_sum ? job->length : job->outer,
                 job->outer * job->length * job->inner};
    cut->nanoseconds = along_dim_nanoseconds(job->kernel, step->dtype, job);
    cut->nbytes = cut->elements * dtype_size(step->dtype);
    FOR_USES (use, step) {
        const int k = operand_of(step, use);
        const bool is_reduced = job->kernel->reduces && (k == DIM_OUT || k == DIM_INDICES);
        const int64_t count = is_reduced ? job->outer * job->inner : cut->elements;
        cut->keeps_to_rows[k] = !(is_sum && is_reduced);
        cut->extents[k] = cut->keeps_to_rows[k] ? count * dtype_size(use->dtype) : 0;
    }
    return true;
}

/* What decides the size of a group's blocks. */
typedef struct {
    int64_t rows, fewest_elements, most_bytes;
} Extent;

static int64_t block_rows(Extent extent) {
    const int64_t rows = larger(BLOCK_TARGET / (extent.most_bytes / extent.rows),
                                parts_in(BLOCK_ELEMENTS, extent.fewest_elements / extent.rows));
    /* So that vectors stay whole, and aligned. */
    return rows < 16 ? rows : aligned_up(rows, rows < 64 ? 16 : 64);
}

static bool has_small_blocks(Extent extent) {
    return block_rows(extent) * (extent.most_bytes / extent.rows) <= LARGEST_BLOCK;
}

static Extent extent_with(Extent extent, const Cut *cut) {
    int64_t divisor = cut->outer;
    for (int64_t other = extent.rows, rest; other; divisor = other, other = rest)
        rest = divisor % other;
    return (Extent){divisor,
                    extent.rows ? smaller(extent.fewest_elements, cut->elements) : cut->elements,
                    larger(extent.most_bytes, cut->nbytes)};
}

static bool find_cut(Cut *cut, const Step *step) {
    const bool can_cut =
        as_map(step) ? map_count(step->job) >= FEWEST_ELEMENTS && cut_map(cut, step, step->job)
                     : step->kernel == &kernel_along_dim && !has_effects(step) &&
                           cut_slices(cut, step, step->job);
    return can_cut && cut->elements >= FEWEST_ELEMENTS && cut->outer > 1 &&
           has_small_blocks(extent_with((Extent){0}, cut));
}

/* How some steps use a buffer. */
typedef struct {
    Range range;
    bool is_written;
} Contact;

static bool conflicts(const Contact *contact, const Use *use) {
    return (contact->is_written || use_writes(use)) && range_meets(contact->range, use);
}

static void add_contact(Contact *contact, const Use *use) {
    *contact = (Contact){range_with(contact->range, use), contact->is_written || use_writes(use)};
}

/* What the open group does with a buffer. All zeros if nothing. */
typedef struct {
    Contact members, followers;
    int32_t uses, uses_left; /* by members */
    int64_t offset, extent;  /* the extent is 0 unless all of those keep to the same rows */
    int32_t local;           /* 1 + its number among the locals of a block */
} Involvement;

typedef struct {
    Tape *tape;
    StepList *done;
    Life *lives;
    Involvement *buffers;
    /* The open group. */
    Extent extent;
    StepList members, followers;
} Fuser;

static bool can_join(const Fuser *fuser, const Step *step, const Cut *cut) {
    FOR_USES (use, step) {
        const Involvement *buffer = &fuser->buffers[use->buffer];
        const int k = operand_of(step, use);
        const bool is_by_rows = cut->keeps_to_rows[k] && buffer->offset == use->offset &&
                                buffer->extent == cut->extents[k];
        if (conflicts(&buffer->followers, use) || (conflicts(&buffer->members, use) && !is_by_rows))
            return false;
    }
    return has_small_blocks(extent_with(fuser->extent, cut));
}

static void append(StepList *list, const Step *step) {
    list->steps[list->count++] = *step;
}

static void join(Fuser *fuser, const Step *step, const Cut *cut) {
    FOR_USES (use, step) {
        Involvement *buffer = &fuser->buffers[use->buffer];
        const int k = operand_of(step, use);
        const bool agrees =
            !buffer->uses || (buffer->offset == use->offset && buffer->extent == cut->extents[k]);
        buffer->offset = use->offset;
        buffer->extent = agrees && cut->keeps_to_rows[k] ? cut->extents[k] : 0;
        buffer->uses_left = ++buffer->uses;
        add_contact(&buffer->members, use);
    }
    fuser->extent = extent_with(fuser->extent, cut);
    append(&fuser->members, step);
}

/* Making the group's step. */

typedef struct {
    Step step;
    int64_t local_bytes;
    int32_t local_count, free_count;
    int32_t *free_locals; /* the latest is the warmest */
    int64_t sum_count;
} Assembly;

static bool is_local(const Fuser *fuser, const Use *use) {
    const Involvement *buffer = &fuser->buffers[use->buffer];
    return is_temporary(fuser->tape, use) && buffer->uses == fuser->lives[use->buffer].uses &&
           buffer->extent && buffer->extent <= fuser->extent.most_bytes;
}

static void add_member(Fuser *fuser, Assembly *assembly, const Step *step) {
    FusedJob *job = assembly->step.job;
    Member *member = &job->members[job->member_count++];
    Cut cut;
    find_cut(&cut, step);
    *member =
        (Member){cut.kind, step->dtype, step->job, cut.outer / job->rows, assembly->sum_count};
    job->nanoseconds += cut.nanoseconds;
    if (cut.kind == MEMBER_SUM)
        assembly->sum_count += ((const DimJob *)step->job)->inner;
    for (int k = 0; k < MAX_OPERANDS; k++)
        member->operands[k] = (FusedOperand){NULL, cut.extents[k] / job->rows, NOT_LOCAL};
    FOR_USES (use, step) {
        FusedOperand *operand = &member->operands[operand_of(step, use)];
        Involvement *buffer = &fuser->buffers[use->buffer];
        if (!is_local(fuser, use)) {
            Use *outside = &assembly->step.uses[assembly->step.use_count++];
            *outside = *use;
            outside->field = (char *)&operand->data - (char *)job;
            continue;
        }
        if (!buffer->local)
            buffer->local = assembly->free_count ? assembly->free_locals[--assembly->free_count]
                                                 : ++assembly->local_count;
        operand->local = (buffer->local - 1) * assembly->local_bytes;
    }
    FOR_USES (use, step) {
        Involvement *buffer = &fuser->buffers[use->buffer];
        if (buffer->local && !--buffer->uses_left)
            assembly->free_locals[assembly->free_count++] = buffer->local;
    }
}

/* The number of threads may be raised later, so there is scratch memory for all that would pay. */
static bool add_workspace(Tape *tape, Assembly *assembly) {
    FusedJob *job = assembly->step.job;
    const int64_t blocks = parts_in(job->rows, job->block_rows);
    const int64_t shares = smaller(1 + job->nanoseconds / SHARE_NANOSECONDS, MAX_THREADS);
    job->piece_rows = job->block_rows * parts_in(blocks, smaller(4 * shares - 3, MAX_THREADS));
    const int64_t pieces = parts_in(job->rows, job->piece_rows);
    job->max_threads = smaller(shares, pieces);
    job->sum_bytes = aligned_up(assembly->sum_count * sizeof(RunningSum), CPU_ALIGNMENT);
    job->scratch_bytes = assembly->local_count * assembly->local_bytes;
    const int64_t nbytes = pieces * job->sum_bytes + job->max_threads * job->scratch_bytes;
    const int32_t buffer = tape_add_buffer(tape, (Buffer){BUFFER_TEMPORARY, .nbytes = nbytes});
    assembly->step.uses[assembly->step.use_count++] =
        (Use){USE_WORKSPACE, DTYPE_UINT8, buffer, offsetof(FusedJob, workspace), .end = nbytes};
    return buffer >= 0;
}

static bool add_fused_step(Fuser *fuser) {
    const int32_t count = fuser->members.count;
    const Extent extent = fuser->extent;
    FusedJob *job = tape_allocate(fuser->tape, sizeof *job + count * sizeof(Member));
    Use *uses = tape_allocate(fuser->tape, (count * MAX_OPERANDS + 1) * sizeof *uses);
    Assembly assembly = {
        {&kernel_fused, .job = job, .uses = uses, .guard = NO_GUARD},
        aligned_up(block_rows(extent) * (extent.most_bytes / extent.rows), CPU_ALIGNMENT),
        .free_locals = new_table(count * MAX_OPERANDS, sizeof(int32_t))};
    bool ok = job && uses && assembly.free_locals;
    if (ok)
        *job = (FusedJob){extent.rows, block_rows(extent)};
    for (int32_t m = 0; ok && m < count; m++)
        add_member(fuser, &assembly, &fuser->members.steps[m]);
    ok = ok && add_workspace(fuser->tape, &assembly);
    append(fuser->done, &assembly.step);
    free(assembly.free_locals);
    return ok;
}

static void release_steps(Fuser *fuser, StepList *list, bool are_done) {
    for (const Step *step = list->steps; step < list->steps + list->count; step++) {
        FOR_USES (use, step)
            fuser->buffers[use->buffer] = (Involvement){0};
        if (!are_done)
            append(fuser->done, step);
    }
    list->count = 0;
}

static bool close_group(Fuser *fuser) {
    const bool fuses = fuser->members.count > 1 && fuser->extent.most_bytes >= FEWEST_BYTES;
    if (fuses && !add_fused_step(fuser))
        return false;
    release_steps(fuser, &fuser->members, fuses);
    release_steps(fuser, &fuser->followers, false);
    fuser->extent = (Extent){0};
    return true;
}

static bool must_follow(const Fuser *fuser, const Step *step) {
    FOR_USES (use, step) {
        const Involvement *buffer = &fuser->buffers[use->buffer];
        if (conflicts(&buffer->members, use) || conflicts(&buffer->followers, use))
            return true;
    }
    return false;
}

static bool place_step(Fuser *fuser, const Step *step) {
    Cut cut;
    if (!fuser->tape->has_aliases && find_cut(&cut, step)) {
        if (!can_join(fuser, step, &cut) && !close_group(fuser))
            return false;
        join(fuser, step, &cut);
    } else if (!fuser->members.count || !must_follow(fuser, step)) {
        append(fuser->done, step);
    } else if (has_effects(step)) {
        if (!close_group(fuser))
            return false;
        append(fuser->done, step);
    } else {
        FOR_USES (use, step)
            add_contact(&fuser->buffers[use->buffer].followers, use);
        append(&fuser->followers, step);
    }
    return true;
}

bool fuse_loops(Tape *tape, StepList *fused) {
    *fused = (StepList){new_table(tape->step_count, sizeof(Step))};
    Fuser fuser = {tape,
                   fused,
                   find_lives(tape, steps_of(tape)),
                   new_table(tape->buffer_count, sizeof(Involvement)),
                   .members = {new_table(tape->step_count, sizeof(Step))},
                   .followers = {new_table(tape->step_count, sizeof(Step))}};
    bool ok = fused->steps && fuser.lives && fuser.buffers && fuser.members.steps &&
              fuser.followers.steps;
    for (int32_t s = 0; ok && s < tape->step_count; s++)
        ok = place_step(&fuser, &tape->steps[s]);
    ok = ok && close_group(&fuser);
    free(fuser.lives);
    free(fuser.buffers);
    free(fuser.members.steps);
    free(fuser.followers.steps);
    return ok;
}
