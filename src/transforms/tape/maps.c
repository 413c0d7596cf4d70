/* The passes that rewrite elementwise steps. */
#include "kernels/indexing.h"
#include "transforms/tape/steps.h"

static bool continues(const WalkAxis *inner, const WalkAxis *outer) {
    for (int k = 0; k < MAX_OPERANDS; k++)
        if (outer->steps[k] != inner->steps[k] * inner->size)
            return false;
    return true;
}

/* Afterwards two jobs that walk alike have the same bytes in their axes. */
static void tidy_axes(MapJob *job) {
    int count = 0;
    for (int a = 0; a < job->axis_count; a++) {
        WalkAxis axis = {job->axes[a].size};
        for (int k = 0; k <= job->kernel->arity; k++)
            axis.steps[k] = job->axes[a].steps[k];
        if (count && continues(&job->axes[count - 1], &axis))
            job->axes[count - 1].size *= axis.size;
        else if (axis.size > 1)
            job->axes[count++] = axis;
    }
    if (!count)
        job->axes[count++] = (WalkAxis){1, {1}};
    job->axis_count = count;
}

static void tidy_map(const Step *step, MapJob *job) {
    tidy_axes(job);
    FOR_USES (use, step) {
        const int operand = map_operand(use);
        use->kind = operand ? USE_READ : USE_FILL;
        use->begin = use->offset;
        use->end = use->offset + map_span(job, operand, job->axis_count) * dtype_size(use->dtype);
    }
}

/* Makes the use a read of one element, of which the tape keeps a copy. */
static bool read_constant(Tape *tape, Use *use, DType dtype, const void *element) {
    const int64_t size = dtype_size(dtype);
    char *data = tape_allocate(tape, size);
    if (!data)
        return false;
    const Buffer constant = {BUFFER_CONSTANT, .nbytes = size, .data = memcpy(data, element, size)};
    *use = (Use){USE_READ, dtype, tape_add_buffer(tape, constant), use->field, .end = size};
    return use->buffer >= 0;
}

/* Fills and the copies of a join have kernels of their own, which only saves eager calls a plan. */
static bool make_map_of_block(Tape *tape, Step *step) {
    MapJob *job = tape_allocate(tape, offsetof(MapJob, axes[2]));
    Use *uses = tape_allocate(tape, 2 * sizeof *uses);
    if (!job || !uses)
        return false;
    memset(job, 0, offsetof(MapJob, axes[2]));
    job->kernel = cast_kernel(step->dtype, step->dtype);
    job->out_dtype = job->in_dtypes[0] = step->dtype;
    FOR_USES (use, step)
        uses[!use_writes(use)] = *use;
    uses[0].field = offsetof(MapJob, out);
    uses[1].field = offsetof(MapJob, in);
    if (step->kernel == &kernel_fill) {
        const FillJob *fill = step->job;
        job->axes[job->axis_count++] = (WalkAxis){fill->count, {fill->step}};
        if (!read_constant(tape, &uses[1], step->dtype, &fill->value))
            return false;
    } else {
        const RowsJob *rows = step->job;
        job->axes[job->axis_count++] = (WalkAxis){rows->columns, {1, 1}};
        job->axes[job->axis_count++] = (WalkAxis){rows->rows, {rows->out_step, rows->columns}};
    }
    *step = (Step){&kernel_map, step->dtype, job, uses, 2, NO_GUARD};
    return true;
}

bool tidy_maps(Tape *tape) {
    for (Step *step = tape->steps; step < tape->steps + tape->step_count; step++) {
        if ((step->kernel == &kernel_fill || step->kernel == &kernel_copy_rows) &&
            !make_map_of_block(tape, step))
            return false;
        MapJob *job = as_map(step);
        if (job && map_count(job))
            tidy_map(step, job);
        else if (job)
            drop_step(step);
    }
    close_gaps(tape);
    return true;
}

static bool is_single(const MapJob *job, int operand) {
    return map_span(job, operand, job->axis_count) == 1;
}

/* Uniform buffers. The gradient of a sum is one value, expanded, and so is much that is computed
 * from it. */

/* Short formulas of three operands have vector loops only if the single values come last. */
static bool suits_single_value(const Step *step, const Use *use) {
    const MapJob *job = as_map(step);
    return job && (job->kernel->arity < 3 || map_operand(use) == 3 || job->kernel->extra_cost ||
                   map_count(job) < MAP_LONG_ROW / 4);
}

typedef struct {
    bool must_stay, has_shrunk;
    DType dtype;
} Uniformity;

static void shrink_if_uniform(Tape *tape, const Step *step, MapJob *job, Uniformity *buffers) {
    FOR_USES (use, step) {
        if (!buffers[use->buffer].has_shrunk)
            continue;
        use->offset = 0;
        for (int a = 0; a < job->axis_count; a++)
            job->axes[a].steps[map_operand(use)] = 0;
    }
    Use *out = map_use(step, 0);
    bool shrinks = is_temporary(tape, out) && !buffers[out->buffer].must_stay;
    for (int k = 1; k <= job->kernel->arity; k++)
        shrinks &= is_single(job, k);
    if (shrinks) {
        buffers[out->buffer].has_shrunk = true;
        tape->buffers[out->buffer].nbytes = dtype_size(out->dtype);
        out->offset = 0;
        job->axis_count = job->axes[0].size = 1;
    }
    tidy_map(step, job);
}

bool shrink_uniform_buffers(Tape *tape) {
    Uniformity *buffers = new_table(tape->buffer_count, sizeof *buffers);
    Life *lives = find_lives(tape, steps_of(tape));
    const bool ok = buffers && lives;
    for (int32_t s = 0; ok && s < tape->step_count; s++) {
        const Step *step = &tape->steps[s];
        FOR_USES (use, step) {
            Uniformity *buffer = &buffers[use->buffer];
            const Life *life = &lives[use->buffer];
            if (use_writes(use))
                buffer->dtype = use->dtype;
            else
                buffer->must_stay |= s <= life->last_write || use->dtype != buffer->dtype ||
                                     !suits_single_value(step, use);
            buffer->must_stay |= life->writes != 1;
        }
    }
    for (Step *step = tape->steps; ok && step < tape->steps + tape->step_count; step++)
        if (as_map(step))
            shrink_if_uniform(tape, step, step->job, buffers);
    free(buffers);
    free(lives);
    return ok;
}

/* Constant operands. */

static bool convert_constant(Tape *tape, const Step *step, MapJob *job, Use *use) {
    const int input = map_operand(use) - 1;
    Element spare;
    job->in_dtypes[input] = step->dtype;
    job->host_inputs &= ~(1 << input);
    return read_constant(tape, use, step->dtype,
                         element_as(step->dtype, constant_at(tape, use), use->dtype, &spare));
}

static bool is_formula(const char *formula, const char *without_spaces) {
    for (; *formula; formula++)
        if (*formula != ' ' && *formula != *without_spaces++)
            return false;
    return !*without_spaces;
}

/* Whether a float operation with this constant gives its other operand. x + 0 does not, for -0. */
static bool is_neutral(const Tape *tape, const Step *step, const MapJob *job, int operand) {
    const char *data = constant_at(tape, map_use(step, operand));
    if (!data || !is_single(job, operand) || scalar_as_real(scalar_load(data, step->dtype)) != 1)
        return false;
    const char *formula = job->kernel->formulas[KIND_FLOAT];
    return formula && (is_formula(formula, "a*b") || (operand == 2 && is_formula(formula, "a/b")));
}

static void make_copy_of(Step *step, MapJob *job, int operand) {
    const Use out = *map_use(step, 0), in = *map_use(step, operand);
    step->uses[0] = out;
    step->uses[1] = in;
    step->uses[1].field = offsetof(MapJob, in);
    step->use_count = 2;
    job->kernel = cast_kernel(step->dtype, step->dtype);
    for (int a = 0; a < job->axis_count; a++)
        job->axes[a].steps[1] = job->axes[a].steps[operand];
    tidy_axes(job);
}

bool simplify_maps(Tape *tape) {
    for (Step *step = tape->steps; step < tape->steps + tape->step_count; step++) {
        MapJob *job = as_map(step);
        for (int i = 0; job && i < job->kernel->arity; i++) {
            Use *use = map_use(step, 1 + i);
            if (job->host_inputs >> i & 1 && constant_at(tape, use) &&
                !convert_constant(tape, step, job, use))
                return false;
        }
        if (!job || job->kernel->arity != 2 || job->host_inputs || !dtype_is_float(step->dtype))
            continue;
        if (is_neutral(tape, step, job, 2))
            make_copy_of(step, job, 1);
        else if (is_neutral(tape, step, job, 1))
            make_copy_of(step, job, 2);
    }
    return true;
}
