#include "transforms/native/arrays.h"

#include <stdlib.h>
#include <string.h>

bool find_operand(const Lowering *l, const void *field, DType dtype, Place *place) {
    const Step *step = l->step;
    for (const Use *use = step->uses; use < step->uses + step->use_count; use++)
        if ((const char *)step->job + use->field == field) {
            *place = (Place){use->buffer, use->offset / dtype_size(dtype)};
            return use->dtype == dtype;
        }
    return false;
}

void read_run(Lowering *l, Place start, int64_t step, int count, Lane *out) {
    for (int i = 0; i < count; i++)
        out[i] = i && !step ? out[0] : cells_read(&l->cells, start, i * step);
}

void write_run(Lowering *l, Place start, int64_t step, int count, const Lane *lanes) {
    for (int i = 0; i < count; i++)
        cells_write(&l->cells, start, i * step, lanes[i]);
}

int read_input(Lowering *l, const Input *input, Lane *out) {
    Place start;
    int64_t offsets[MAX_LANES], count = 1;
    if (!find_operand(l, &input->data, input->dtype, &start))
        return 0;
    offsets[0] = 0;
    for (int d = input->shape.ndim - 1; d >= 0; d--) {
        const int64_t size = smaller(input->shape.sizes[d], input->strides[d] ? INT32_MAX : 1);
        if (size * count > MAX_LANES)
            return 0;
        for (int64_t i = count; i < size * count; i++)
            offsets[i] = offsets[i - count] + input->strides[d];
        count *= size;
    }
    for (int i = 0; i < count; i++)
        out[i] = cells_read(&l->cells, start, offsets[i]);
    return count;
}

/* Formulas. */

typedef struct KnownFormula {
    struct KnownFormula *next;
    const char *text;
    unsigned truths;
    bool is_valid;
    Formula formula;
} KnownFormula;

const Formula *formula_for(Lowering *l, const char *text, unsigned truths) {
    KnownFormula **bucket = &l->formulas[(uintptr_t)text % FORMULA_BUCKETS], *known = *bucket;
    while (known &&
           (known->text != text || known->truths != truths || known->formula.is_wide != l->is_wide))
        known = known->next;
    if (!known) {
        if (!(known = malloc(sizeof *known)))
            return l->ir.has_failed = true, NULL;
        *known = (KnownFormula){*bucket, text, truths};
        known->is_valid = formula_parse(&known->formula, text, l->is_wide, truths);
        *bucket = known;
    }
    return known->is_valid ? &known->formula : NULL;
}

void forget_formulas(Lowering *l) {
    for (int b = 0; b < FORMULA_BUCKETS; b++)
        for (KnownFormula *known = l->formulas[b], *next; known; known = next) {
            next = known->next;
            free(known);
        }
}

static Value instantiate(Ir *ir, const Formula *formula, const Lane *const *in, int first,
                         int count) {
    Value operands[FORMULA_OPERANDS] = {0};
    for (int k = 0; k < FORMULA_OPERANDS && in[k]; k++)
        operands[k] = ir_gather(ir, in[k] + first, count, formula->has_wide_operands);
    return formula_instantiate(formula, ir, operands, count);
}

/* Neighbours with the same operands count once, and a lane inside a vector must be taken out. */
static int cost_as_scalars(const Ir *ir, const Formula *formula, const Lane *const *in, int first,
                           int count) {
    int cost = 0;
    for (int i = first; i < first + count; i++) {
        bool is_new = false;
        for (int k = 0; k < FORMULA_OPERANDS && in[k]; k++) {
            if (i > first && in[k][i] == in[k][i - 1])
                continue;
            is_new = true;
            cost += word_of(in[k][i]) && source_of(ir, in[k][i])->op > OP_LOAD_SPLAT;
        }
        cost += is_new ? formula->cost : 0;
    }
    return cost;
}

/* A vector must win by a margin, since later steps may want its lanes apart. */
static void map_group(Ir *ir, const Formula *formula, Lane *out, const Lane *const *in, int first,
                      int count) {
    const Progress before = ir->at;
    const int limit = count > 2 ? cost_as_scalars(ir, formula, in, first, count) - 2 : 0;
    const Value vector = formula->cost <= limit ? instantiate(ir, formula, in, first, count) : 0;
    if (vector && ir->at.cost - before.cost <= limit) {
        for (int i = 0; i < count; i++)
            out[first + i] = lane_of(ir, vector, i);
        return;
    }
    ir->at = before;
    for (int i = first; i < first + count; i++)
        out[i] = lane_of(ir, instantiate(ir, formula, in, i, 1), 0);
}

/* A lowering's own formula is NULL only for lack of memory. */
void map_lanes(Lowering *l, const Formula *formula, Lane *out, int count, const Lane *const *in) {
    l->ir.has_failed |= !formula;
    if (!formula || formula->result < FORMULA_OPERANDS) {
        memmove(out, in[formula ? formula->result : 0], count * sizeof *out);
        return;
    }
    const int width = lanes_in_vector(&l->ir, formula->is_wide || formula->has_wide_operands);
    for (int first = 0; first < count; first += width)
        map_group(&l->ir, formula, out, in, first, smaller(width, count - first));
}

Lane number_lane(Lowering *l, double number) {
    return ir_number(&l->ir, number, 1, l->is_wide) * MAX_WORDS;
}

Lane *repeat_lane(Lane *out, int count, Lane lane) {
    for (int i = 0; i < count; i++)
        out[i] = lane;
    return out;
}

void convert_lanes(Lowering *l, Lane *lanes, int count, bool is_wide) {
    if (l->is_wide == is_wide)
        return;
    Formula conversion;
    formula_of_node(&conversion, (Node){OP_CONVERT, 0, {0, -1, -1}}, l->is_wide = is_wide);
    map_lanes(l, &conversion, lanes, count, (const Lane *[FORMULA_OPERANDS]){lanes});
}

/* Each round combines what lies beyond a power of two with the start of its slice. */
void reduce_lanes(Lowering *l, const Formula *formula, Lane *lanes, Slices slices) {
    Lane low[MAX_LANES / 2], high[MAX_LANES / 2];
    for (int length = slices.length, half; length > 1; length = half) {
        half = power_of_two_from(length) / 2;
        const int kept = half * slices.inner, pairs = (length - half) * slices.inner;
        for (int o = 0; o < slices.outer; o++) {
            memcpy(low + o * pairs, lanes + o * (kept + pairs), pairs * sizeof *low);
            memcpy(high + o * pairs, lanes + o * (kept + pairs) + kept, pairs * sizeof *high);
        }
        map_lanes(l, formula, low, slices.outer * pairs, (const Lane *[]){low, high, NULL});
        for (int o = 0; o < slices.outer; o++) {
            memmove(lanes + o * kept, lanes + o * (kept + pairs), kept * sizeof *lanes);
            memcpy(lanes + o * kept, low + o * pairs, pairs * sizeof *low);
        }
    }
}

void guard_any(Lowering *l, Lane *masks, int count, bool is_expected) {
    Ir *ir = &l->ir;
    if (l->step->guard == NO_GUARD)
        return;
    const bool is_wide = source_of(ir, masks[0])->is_wide;
    const int width = smaller(count, lanes_in_vector(ir, is_wide));
    Value any = 0;
    for (int done = 0; done < count; done += width) {
        Lane group[MAX_WORDS];
        for (int i = 0; i < width; i++)
            group[i] = masks[smaller(done + i, count - 1)];
        const Value next = ir_gather(ir, group, width, is_wide);
        any = any ? ir_add(ir, (Instruction){OP_OR, width, is_wide, .args = {any, next}}) : next;
    }
    ir_add(ir,
           (Instruction){OP_GUARD, width, is_wide, is_expected, {any}, .number = l->step->guard});
}
