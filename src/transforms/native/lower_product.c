/* Matrix products and cross products. */
#include "kernels/cross.h"
#include "kernels/gemm.h"
#include "transforms/native/arrays.h"

#define PRODUCT_BUDGET 256
#define MULTIPLY_ADD "REAL_FUNCTION(fma)(a, b, c)"
/* How many instructions could run while one multiply-add waits for the one before. */
#define LATENCY 8

/* A batch of products. Each result is the sum of `length` terms, whose factors start at its own
 * offsets and advance by the steps. */
typedef struct {
    Place a, b;
    int64_t a_step, b_step;
    int count, length;
    int32_t a_offsets[MAX_LANES], b_offsets[MAX_LANES];
} Sums;

static void add_product(Sums *sums, const Product *p, int64_t a_start, int64_t b_start) {
    for (int i = 0; i < p->m; i++)
        for (int j = 0; j < p->n; j++, sums->count++) {
            sums->a_offsets[sums->count] = a_start + i * p->a_row;
            sums->b_offsets[sums->count] = b_start + j * p->b_column;
        }
}

/* Vectors run across the results, each of which takes one term at a time. */
static bool sum_across(Lowering *l, const Sums *sums, Lane *totals) {
    Lane a[MAX_LANES], b[MAX_LANES];
    repeat_lane(totals, sums->count, number_lane(l, 0));
    for (int k = 0; k < sums->length && is_affordable(l, PRODUCT_BUDGET); k++) {
        for (int i = 0; i < sums->count; i++) {
            a[i] = cells_read(&l->cells, sums->a, sums->a_offsets[i] + k * sums->a_step);
            b[i] = cells_read(&l->cells, sums->b, sums->b_offsets[i] + k * sums->b_step);
        }
        COMPUTE(l, totals, sums->count, MULTIPLY_ADD, a, b, totals);
    }
    return is_affordable(l, PRODUCT_BUDGET);
}

/* Vectors run along the terms, and their lanes are added up at the end. */
static bool sum_along(Lowering *l, const Sums *sums, Lane *totals) {
    const int width = smaller(sums->length, lanes_in_vector(&l->ir, l->is_wide));
    Lane a[MAX_LANES], b[MAX_LANES];
    if (width * sums->count > MAX_LANES)
        return false;
    repeat_lane(totals, width * sums->count, number_lane(l, 0));
    for (int k = 0; k < sums->length && is_affordable(l, PRODUCT_BUDGET); k += width) {
        const int terms = smaller(width, sums->length - k);
        for (int i = 0; i < sums->count; i++) {
            const Place x = {sums->a.buffer, sums->a.index + sums->a_offsets[i] + k * sums->a_step};
            const Place y = {sums->b.buffer, sums->b.index + sums->b_offsets[i] + k * sums->b_step};
            read_run(l, x, sums->a_step, terms, a + i * width);
            read_run(l, y, sums->b_step, terms, b + i * width);
        }
        const bool is_dense = terms == width && width == power_of_two_from(width);
        const int run = is_dense ? width * sums->count : terms;
        for (int i = 0; i < width * sums->count; i += is_dense ? run : width)
            COMPUTE(l, totals + i, run, MULTIPLY_ADD, a + i, b + i, totals + i);
    }
    reduce_lanes(l, formula_for(l, "a + b", 0), totals, (Slices){sums->count, width, 1});
    return is_affordable(l, PRODUCT_BUDGET);
}

/* Tries both ways, if the sums are long enough for the second. */
static bool find_sums(Lowering *l, const Sums *sums, Lane *totals) {
    const Progress before = l->ir.at;
    if (sums->length < 4 || !sum_along(l, sums, totals))
        return l->ir.at = before, sum_across(l, sums, totals);
    const int cost_along = larger(l->ir.at.cost - before.cost, 4 * LATENCY);
    l->ir.at = before;
    if (cost_along > LATENCY * sums->length && sum_across(l, sums, totals) &&
        l->ir.at.cost - before.cost < cost_along)
        return true;
    return l->ir.at = before, sum_along(l, sums, totals);
}

static bool open_sums(Lowering *l, Sums *sums, const Product *p, double batch, const void *a,
                      const void *b) {
    const DType dtype = l->step->dtype;
    const double count = batch * p->m * p->n;
    sums->a_step = p->a_column, sums->b_step = p->b_row;
    sums->count = 0, sums->length = p->k;
    return dtype_is_float(dtype) && !p->subtracts && count <= MAX_LANES && p->k > 0 &&
           count * p->k <= PRODUCT_BUDGET * lanes_in_vector(&l->ir, l->is_wide) / 2 &&
           find_operand(l, a, dtype, &sums->a) && find_operand(l, b, dtype, &sums->b);
}

bool lower_product(Lowering *l) {
    const Product *p = l->step->job;
    Lane totals[MAX_LANES], addends[MAX_LANES];
    Place out, addend;
    Sums sums;
    if (!open_sums(l, &sums, p, 1, &p->a, &p->b) || !find_operand(l, &p->out, l->step->dtype, &out))
        return false;
    add_product(&sums, p, 0, 0);
    if (!find_sums(l, &sums, totals))
        return false;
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
    if (!is_affordable(l, PRODUCT_BUDGET / 4))
        return false;
    write_run(l, out, 1, count, a);
    return true;
}
