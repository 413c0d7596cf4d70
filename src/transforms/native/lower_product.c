/* Matrix products and cross products. */
#include <string.h>

#include "kernels/cross.h"
#include "kernels/gemm.h"
#include "transforms/native/arrays.h"

#define MATRIX_BUDGET 192
#define VECTOR_BUDGET 512 /* the kernel for one column takes longer to start */
#define CROSS_BUDGET 64
#define MOST_READERS 8
/* How many instructions could run while one multiply-add waits for the one before. */
#define LATENCY 8

/* A batch of products. Each result is the sum of `length` terms, whose factors start at its own
 * offsets and advance by the steps. */
typedef struct {
    Place a, b;
    int64_t a_step, b_step;
    int count, length, columns, budget;
    int32_t a_offsets[MAX_LANES], b_offsets[MAX_LANES];
} Sums;

static void add_product(Sums *sums, const Product *p, int64_t a_start, int64_t b_start) {
    for (int i = 0; i < p->m; i++)
        for (int j = 0; j < p->n; j++, sums->count++) {
            sums->a_offsets[sums->count] = a_start + i * p->a_row;
            sums->b_offsets[sums->count] = b_start + j * p->b_column;
        }
}

/* Gathers the vectors of an operand that other steps read too. They will probably want the same
 * ones, as a recurrence does of its weights, so this step is charged only its share. */
static void gather_shared(Lowering *l, Place operand, const Lane *lanes, int count) {
    const int readers = smaller(l->cells.buffers[operand.buffer].whole_reads / 2, MOST_READERS);
    const int width = lanes_in_vector(&l->ir, l->is_wide), before = l->ir.at.cost;
    if (readers < 2 || l->cells.buffers[operand.buffer].last_write > l->step - l->ir.tape->steps)
        return;
    for (int i = 0; i < count; i += width)
        ir_gather(&l->ir, lanes + i, smaller(width, count - i), l->is_wide);
    l->cost_before += (l->ir.at.cost - before) * (readers - 1) / readers;
}

static void multiply_add(Lowering *l, const Sums *sums, const Lane *a, const Lane *b, Lane *totals,
                         int count) {
    gather_shared(l, sums->a, a, count);
    gather_shared(l, sums->b, b, count);
    COMPUTE(l, totals, count, "REAL_FUNCTION(fma)(a, b, c)", a, b, totals);
}

/* Vectors run across the results, each of which takes one term at a time. */
static void sum_across(Lowering *l, const Sums *sums, Lane *totals, int budget) {
    Lane a[MAX_LANES], b[MAX_LANES];
    repeat_lane(totals, sums->count, number_lane(l, 0));
    for (int k = 0; k < sums->length && is_affordable(l, budget); k++) {
        for (int i = 0; i < sums->count; i++) {
            const int32_t *offsets = sums->a_offsets + i;
            a[i] = i && offsets[0] == offsets[-1]
                       ? a[i - 1]
                       : cells_read(&l->cells, sums->a, *offsets + k * sums->a_step);
            b[i] = i >= sums->columns && sums->b_offsets[i] == sums->b_offsets[i - sums->columns]
                       ? b[i - sums->columns]
                       : cells_read(&l->cells, sums->b, sums->b_offsets[i] + k * sums->b_step);
        }
        multiply_add(l, sums, a, b, totals, sums->count);
    }
}

/* Leaves `width` partial sums for each of some results. */
static void sum_partly(Lowering *l, const Sums *sums, int first, int count, int width,
                       Lane *partials) {
    Lane a[MAX_LANES], b[MAX_LANES];
    repeat_lane(partials, width * count, number_lane(l, 0));
    for (int k = 0; k < sums->length; k += width) {
        const int terms = smaller(width, sums->length - k);
        for (int i = 0; i < count; i++) {
            const Place x = {sums->a.buffer,
                             sums->a.index + sums->a_offsets[first + i] + k * sums->a_step};
            const Place y = {sums->b.buffer,
                             sums->b.index + sums->b_offsets[first + i] + k * sums->b_step};
            read_run(l, x, sums->a_step, terms, a + i * width);
            read_run(l, y, sums->b_step, terms, b + i * width);
        }
        const bool is_dense = terms == width && width == power_of_two_from(width);
        const int run = is_dense ? width * count : terms;
        for (int i = 0; i < width * count; i += is_dense ? run : width)
            multiply_add(l, sums, a + i, b + i, partials + i, run);
    }
}

/* Vectors run along the terms, and their lanes are added up at the end, for a vector of results at
 * a time. */
static void sum_along(Lowering *l, const Sums *sums, Lane *totals, int budget) {
    const int lanes = lanes_in_vector(&l->ir, l->is_wide), width = smaller(sums->length, lanes);
    Lane partials[MAX_WORDS * MAX_WORDS];
    for (int first = 0; first < sums->count && is_affordable(l, budget); first += lanes) {
        const int count = smaller(lanes, sums->count - first);
        sum_partly(l, sums, first, count, width, partials);
        reduce_lanes(l, formula_for(l, "a + b", 0), partials, (Slices){count, width, 1});
        memcpy(totals + first, partials, count * sizeof *totals);
    }
}

/* Tries both ways, if the sums are long enough for the second to have a chance. */
static bool find_sums(Lowering *l, const Sums *sums, Lane *totals) {
    const Progress before = l->ir.at;
    const int wait = LATENCY * sums->length;
    int cost_across = INT32_MAX;
    if (wait <= 2 * sums->budget) {
        sum_across(l, sums, totals, sums->budget);
        if (is_affordable(l, sums->budget))
            cost_across = larger(l->ir.at.cost - l->cost_before, wait);
    }
    const int vectors = parts_in(sums->count * sums->length, lanes_in_vector(&l->ir, l->is_wide));
    if (sums->length < 4 || cost_across <= larger(4 * LATENCY, 3 * vectors))
        return cost_across < INT32_MAX;

    const int budget = smaller(sums->budget, cost_across - 1);
    l->ir.at = before, l->cost_before = before.cost;
    sum_along(l, sums, totals, budget);
    if (is_affordable(l, budget) || cost_across == INT32_MAX)
        return is_affordable(l, budget);
    l->ir.at = before, l->cost_before = before.cost;
    sum_across(l, sums, totals, INT32_MAX);
    return true;
}

static bool open_sums(Lowering *l, Sums *sums, const Product *p, double batch, const void *a,
                      const void *b) {
    const DType dtype = l->step->dtype;
    const double count = batch * p->m * p->n;
    sums->a_step = p->a_column, sums->b_step = p->b_row;
    sums->count = 0, sums->length = p->k, sums->columns = p->n;
    sums->budget = p->n == 1 || p->m == 1 || batch > 1 ? VECTOR_BUDGET : MATRIX_BUDGET;
    return dtype_is_float(dtype) && !p->subtracts && count <= MAX_LANES && p->k > 0 &&
           count * p->k <= sums->budget * lanes_in_vector(&l->ir, l->is_wide) / 2 &&
           find_operand(l, a, dtype, &sums->a) && find_operand(l, b, dtype, &sums->b);
}

bool lower_product(Lowering *l) {
    const Product *p = l->step->job;
    Lane totals[MAX_LANES], addends[MAX_LANES];
    Place out, addend;
    Sums sums;
    if (!open_sums(l, &sums, p, 1, &p->a, &p->b) || !find_operand(l, &p->out, l->step->dtype, &out))
        return false;
    const int64_t form[] = {p->m, p->n, p->k, p->a_row, p->a_column, p->b_row, p->b_column};
    int64_t *refused =
        l->refused_products[(p->m + 3 * p->n + 5 * p->k + p->b_row) % REFUSED_PRODUCTS];
    if (!memcmp(refused, form, sizeof form))
        return false;
    add_product(&sums, p, 0, 0);
    if (!find_sums(l, &sums, totals)) {
        memcpy(refused, form, sizeof form);
        return false;
    }
    if (find_operand(l, &p->addend, l->step->dtype, &addend)) {
        for (int i = 0; i < p->m; i++, addend.index += p->addend_row)
            read_run(l, addend, p->addend_column, p->n, addends + i * p->n);
        COMPUTE(l, totals, sums.count, "a + b", totals, addends);
    }
    write_run(l, out, 1, sums.count, totals);
    return true;
}

bool lower_batched_product(Lowering *l) {
    const BatchedProductJob *job = l->step->job;
    const int64_t batch = shape_checked_numel(job->out.shape);
    Lane totals[MAX_LANES];
    Place out;
    Sums sums;
    if (!open_sums(l, &sums, &job->each, batch, &job->a.data, &job->b.data) ||
        !find_operand(l, &job->out.data, l->step->dtype, &out))
        return false;
    for (int i = 0; i < batch; i++)
        add_product(&sums, &job->each, offset_in_batch(&job->a, 0, job->out.shape, i),
                    offset_in_batch(&job->b, 0, job->out.shape, i));
    if (!find_sums(l, &sums, totals))
        return false;
    write_run(l, out, 1, sums.count, totals);
    return true;
}

bool lower_cross(Lowering *l) {
    const CrossJob *job = l->step->job;
    const DType dtype = l->step->dtype;
    const int64_t inner = job->inner, count = job->outer * 3 * inner;
    Lane a[MAX_LANES], b[MAX_LANES], products[2][MAX_LANES];
    Place left, right, out;
    if (!dtype_is_float(dtype) || count > MAX_LANES || !find_operand(l, &job->left, dtype, &left) ||
        !find_operand(l, &job->right, dtype, &right) || !find_operand(l, &job->out, dtype, &out))
        return false;
    for (int term = 0; term < 2; term++) {
        for (int i = 0; i < count; i++) {
            const int component = i / inner % 3, first = i - component * inner;
            a[i] = cells_read(&l->cells, left, first + (component + 1 + term) % 3 * inner);
            b[i] = cells_read(&l->cells, right, first + (component + 2 - term) % 3 * inner);
        }
        COMPUTE(l, products[term], count, "a * b", a, b);
    }
    COMPUTE(l, a, count, "a - b", products[0], products[1]);
    if (!is_affordable(l, CROSS_BUDGET))
        return false;
    write_run(l, out, 1, count, a);
    return true;
}
