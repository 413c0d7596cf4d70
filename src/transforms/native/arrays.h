/* What the lowerings are written in: arrays of lanes, and formulas over them. Each formula runs as
 * vectors where its operands lie well for that, and as scalars elsewhere.
 *
 * A lowering reads its operands, computes, asks is_affordable, and only then writes or guards. If
 * it returns false instead, what it computed is forgotten and the step keeps its kernel. */
#pragma once

#include "kernels/axes.h"
#include "transforms/native/cells.h"
#include "transforms/native/formula.h"

/* Of an array. */
#define MAX_LANES 256
#define FORMULA_BUCKETS 64
#define REFUSED_PRODUCTS 13

typedef struct {
    Ir ir;
    Cells cells;
    const Step *step;
    int32_t cost_before; /* the step */
    bool is_wide;        /* the precision of formulas, which is at first the step's */
    struct KnownFormula *formulas[FORMULA_BUCKETS];
    /* Sizes and strides that proved too costly, which is itself costly to find out. */
    int64_t refused_products[REFUSED_PRODUCTS][7];
} Lowering;

bool lower_map(Lowering *l);
bool lower_fill(Lowering *l);
bool lower_copy_rows(Lowering *l);
bool lower_triangle(Lowering *l);
bool lower_indirect_read(Lowering *l);
bool lower_indirect_write(Lowering *l);
bool lower_along_dim(Lowering *l);
bool lower_truth(Lowering *l);
bool lower_any_true(Lowering *l);
bool lower_within(Lowering *l);
bool lower_in_range(Lowering *l);
bool lower_product(Lowering *l);
bool lower_batched_product(Lowering *l);
bool lower_cross(Lowering *l);
bool lower_factorize(Lowering *l);
bool lower_rnn_cell(Lowering *l);

/* The budget is about what the kernel would take, in machine instructions. */
static inline bool is_affordable(const Lowering *l, int64_t budget) {
    return l->ir.at.cost - l->cost_before <= budget;
}

/* Operands. */

/* Where a pointer in the step's job points. False if it is NULL, or to another dtype. */
bool find_operand(const Lowering *l, const void *field, DType dtype, Place *place);

void read_run(Lowering *l, Place start, int64_t step, int count, Lane *out);
void write_run(Lowering *l, Place start, int64_t step, int count, const Lane *lanes);
/* In row-major order, and a repeated element only once. Returns their number, or 0 if too many. */
int read_input(Lowering *l, const Input *input, Lane *out);

/* Computing. The result may replace an operand. */

/* NULL if the text cannot be followed. It must last as long as the lowering. */
const Formula *formula_for(Lowering *l, const char *text, unsigned truths);
void forget_formulas(Lowering *l);

void map_lanes(Lowering *l, const Formula *formula, Lane *out, int count, const Lane *const *in);

/* COMPUTE(l, out, count, "a * b + c", x, y, z), with `truths` as for formula_parse. */
#define COMPUTE(l, out, count, text, ...) COMPUTE_TRUTHS(l, 0, out, count, text, __VA_ARGS__)
#define COMPUTE_TRUTHS(l, truths, out, count, text, ...)   \
    map_lanes(l, formula_for(l, text, truths), out, count, \
              (const Lane *[FORMULA_OPERANDS]){__VA_ARGS__})

Lane number_lane(Lowering *l, double number);
/* Returns `out`. */
Lane *repeat_lane(Lane *out, int count, Lane lane);

/* Converts floats from the current precision to this one, which becomes the current one. */
void convert_lanes(Lowering *l, Lane *lanes, int count, bool is_wide);

/* Slices of an array, as in kernels/along_dim.h. */
typedef struct {
    int outer, length, inner;
} Slices;

/* Combines each slice into one lane, in pairs, and leaves those at the start of the array. */
void reduce_lanes(Lowering *l, const Formula *formula, Lane *lanes, Slices slices);

/* Makes the step's guard, if it has one, fail unless (one of the masks is true) == `is_expected`.
 */
void guard_any(Lowering *l, Lane *masks, int count, bool is_expected);
