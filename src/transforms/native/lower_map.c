/* Elementwise formulas, and the kernels that only move elements. */
#include "kernels/indexing.h"
#include "kernels/map_job.h"
#include "transforms/native/arrays.h"

/* With more vectors, a kernel's loop has paid for its call. It does so sooner if each vector would
 * be a call too. */
#define MAX_VECTORS 24
#define MAX_FUNCTION_CALLS 16
#define MAX_LOOP_CALLS 2
#define CALL_BUDGET 48
#define ROW_BUDGET 24

static bool is_small(const Lowering *l, int64_t count) {
    return count <= smaller(MAX_LANES, MAX_VECTORS * lanes_in_vector(&l->ir, l->is_wide));
}

static int most_vectors(const Formula *formula) {
    int most = MAX_LANES;
    for (const Node *node = formula->nodes; node < formula->nodes + formula->node_count; node++)
        most = node->op == OP_CALL        ? MAX_FUNCTION_CALLS
               : node->op == OP_CALL_LOOP ? MAX_LOOP_CALLS
                                          : most;
    return most;
}

static int64_t element_count(const MapJob *job) {
    int64_t count = 1;
    for (int a = 0; a < job->axis_count; a++)
        count = smaller(count * smaller(job->axes[a].size, INT32_MAX), INT32_MAX);
    return count;
}

/* Of one operand's elements, in the order of the walk. */
static void find_offsets(const MapJob *job, int operand, int64_t *offsets) {
    int count = 1;
    offsets[0] = 0;
    for (const WalkAxis *axis = job->axes; axis < job->axes + job->axis_count; axis++) {
        for (int i = count; i < count * axis->size; i++)
            offsets[i] = offsets[i - count] + axis->steps[operand];
        count *= axis->size;
    }
}

/* A single element of another dtype. */
static bool read_host_input(Lowering *l, const MapJob *job, int k, Lane *lane) {
    const DType dtype = l->step->dtype, own = job->in_dtypes[k];
    Place place;
    if (!dtype_is_float(dtype) || !find_operand(l, &job->in[k], own, &place))
        return false;
    const Buffer *buffer = &l->ir.tape->buffers[place.buffer];
    if (buffer->kind == BUFFER_CONSTANT) {
        Element spare;
        const char *bytes =
            element_as(dtype, buffer->data + place.index * dtype_size(own), own, &spare);
        *lane = ir_constant(&l->ir, bytes, 1, l->is_wide) * MAX_WORDS;
        return true;
    }
    *lane = cells_read(&l->cells, place, 0);
    if (own == DTYPE_BOOL) {
        COMPUTE_TRUTHS(l, TRUTH_A, lane, 1, "(T)a", lane);
    } else if (dtype_is_float(own)) {
        l->is_wide = has_wide_lanes(own);
        convert_lanes(l, lane, 1, has_wide_lanes(dtype));
    }
    return dtype_kind(own) != KIND_INTEGER;
}

static bool read_operand(Lowering *l, const MapJob *job, int k, int count, Lane *lanes) {
    if (job->host_inputs >> k & 1 && job->in_dtypes[k] != l->step->dtype)
        return read_host_input(l, job, k, lanes) && repeat_lane(lanes, count, lanes[0]);
    Place start;
    int64_t offsets[MAX_LANES];
    if (!find_operand(l, &job->in[k], l->step->dtype, &start))
        return false;
    find_offsets(job, 1 + k, offsets);
    for (int i = 0; i < count; i++)
        lanes[i] = i && offsets[i] == offsets[i - 1] ? lanes[i - 1]
                                                     : cells_read(&l->cells, start, offsets[i]);
    return true;
}

/* A formula that cannot be followed is a call of the kernel's own loop. NULL if it cannot be that
 * either. Masks keep the width that they have. */
static const Formula *formula_of(Lowering *l, const MapJob *job, Lane first, Formula *spare) {
    const DType from = l->step->dtype, to = job->out_dtype;
    const char *text = job->kernel->formulas[dtype_kind(from)];
    if (text && !strcmp(text, "a") && dtype_kind(from) == dtype_kind(to)) {
        if (from == to)
            return formula_for(l, "a", 0);
        formula_of_node(spare, (Node){OP_CONVERT, 0, {0, -1, -1}}, has_wide_lanes(to));
        return dtype_is_float(to) ? spare : NULL;
    }
    if (dtype_kind(from) == KIND_INTEGER || dtype_kind(to) == KIND_INTEGER)
        return NULL;
    if (from == DTYPE_BOOL)
        l->is_wide = to == DTYPE_BOOL ? source_of(&l->ir, first)->is_wide : has_wide_lanes(to);
    const unsigned truths =
        (from == DTYPE_BOOL ? TRUTH_OPERANDS : 0) | (to == DTYPE_BOOL ? TRUTH_RESULT : 0);
    const Formula *formula = text ? formula_for(l, text, truths) : NULL;
    if (formula || truths || from != to)
        return formula;
    const int arity = job->kernel->arity;
    formula_of_node(spare,
                    (Node){OP_CALL_LOOP,
                           0,
                           {0, arity > 1 ? 1 : -1, arity > 2 ? 2 : -1},
                           .loop = (void (*)(void))job->kernel->loops[cpu_target][from]},
                    l->is_wide);
    return spare;
}

bool lower_map(Lowering *l) {
    const MapJob *job = l->step->job;
    const int64_t count = element_count(job);
    Lane operands[MAX_INPUTS][MAX_LANES], results[MAX_LANES];
    const Lane *in[FORMULA_OPERANDS] = {0};
    Place out;
    if (!is_small(l, count) || first_overlapping_axis(job->axes, job->axis_count) >= 0 ||
        !find_operand(l, &job->out, job->out_dtype, &out))
        return false;
    for (int k = 0; k < job->kernel->arity; k++) {
        if (!read_operand(l, job, k, count, operands[k]))
            return false;
        in[k] = operands[k];
    }
    Formula spare;
    const Formula *formula = formula_of(l, job, *in[0], &spare);
    const int vectors = parts_in(count, lanes_in_vector(&l->ir, l->is_wide));
    if (!formula || vectors > most_vectors(formula))
        return false;
    map_lanes(l, formula, results, count, in);
    if (!is_affordable(l, CALL_BUDGET + ROW_BUDGET * (count / job->axes->size) +
                              vectors * (formula->cost + 2)))
        return false;
    int64_t offsets[MAX_LANES];
    find_offsets(job, 0, offsets);
    for (int i = 0; i < count; i++)
        cells_write(&l->cells, out, offsets[i], results[i]);
    return true;
}

static Lane constant_lane(Lowering *l, Element element) {
    if (l->step->dtype == DTYPE_BOOL)
        element.integer = element.bytes[0] ? -1 : 0;
    return ir_constant(&l->ir, element.bytes, 1, l->is_wide) * MAX_WORDS;
}

bool lower_fill(Lowering *l) {
    const FillJob *job = l->step->job;
    Lane lanes[MAX_LANES];
    Place out;
    if (!is_small(l, job->count) || !find_operand(l, &job->out, l->step->dtype, &out))
        return false;
    write_run(l, out, job->step, job->count,
              repeat_lane(lanes, job->count, constant_lane(l, job->value)));
    return true;
}

bool lower_copy_rows(Lowering *l) {
    const RowsJob *job = l->step->job;
    Lane lanes[MAX_LANES];
    Place in, out;
    if (!is_small(l, job->rows * job->columns) || !find_operand(l, &job->in, l->step->dtype, &in) ||
        !find_operand(l, &job->out, l->step->dtype, &out))
        return false;
    read_run(l, in, 1, job->rows * job->columns, lanes);
    for (int row = 0; row < job->rows; row++, out.index += job->out_step)
        write_run(l, out, 1, job->columns, lanes + row * job->columns);
    return true;
}

bool lower_triangle(Lowering *l) {
    const TriangleJob *job = l->step->job;
    Place data;
    if (!is_small(l, job->count) || !find_operand(l, &job->data, l->step->dtype, &data))
        return false;
    const Lane zero = constant_lane(l, (Element){0});
    for (int i = 0; i < job->count; i++) {
        const int64_t diagonal = i % job->columns - i / job->columns % job->rows;
        if (job->keeps_upper ? diagonal < job->diagonal : diagonal > job->diagonal)
            cells_write(&l->cells, data, i, zero);
    }
    return true;
}
