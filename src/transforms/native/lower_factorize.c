/* Solves, inverses, determinants and Cholesky factors of small matrices, in float64.
 *
 * The pivots and the order of the arithmetic are those of the kernel, so the same matrices turn out
 * to be singular. Rows are swapped by selects. */
#include <string.h>

#include "kernels/factorize.h"
#include "kernels/gemm.h"
#include "kernels/spread.h"
#include "transforms/native/arrays.h"

#define MAX_ORDER 6
#define MAX_COLUMNS 8
#define MAX_BATCH 4
#define BUDGET_PER_ROW 128

typedef struct {
    int rows, columns;
    Lane at[MAX_ORDER][MAX_COLUMNS];
} Grid;

/* What the whole batch gives. */
typedef struct {
    Lane out[MAX_BATCH * MAX_ORDER * MAX_COLUMNS], logs[MAX_BATCH], faults[MAX_BATCH * MAX_ORDER];
    int out_count, log_count, fault_count;
} Results;

static Lane compute_one(Lowering *l, unsigned truths, const char *text, Lane a, Lane b, Lane c) {
    COMPUTE_TRUTHS(l, truths, &a, 1, text, &a, b ? &b : NULL, c ? &c : NULL);
    return a;
}

/* The matrix at a position of the batch, which is a single column if `ndim` is 1. */
static void read_grid(Lowering *l, const Input *input, int ndim, int64_t position, Grid *grid) {
    const FactorizeJob *job = l->step->job;
    const int64_t *strides = input->strides + input->shape.ndim - ndim;
    Place row;
    find_operand(l, &input->data, input->dtype, &row);
    row.index +=
        offset_in_batch(input, ndim, (Shape){job->batch_ndim, job->out.shape.sizes}, position);
    for (int i = 0; i < grid->rows; i++, row.index += strides[0]) {
        read_run(l, row, strides[ndim - 1], grid->columns, grid->at[i]);
        l->is_wide = has_wide_lanes(input->dtype);
        convert_lanes(l, grid->at[i], grid->columns, true);
    }
}

/* row -= factor * source, from a column on. */
static void subtract_row(Lowering *l, Grid *grid, int row, Lane factor, int source, int first) {
    Lane factors[MAX_COLUMNS], *target = grid->at[row] + first;
    COMPUTE(l, target, grid->columns - first, "a - b * c", target,
            repeat_lane(factors, MAX_COLUMNS, factor), grid->at[source] + first);
}

/* Swaps row j with the later one whose mask is true, if there is one, from a column on. */
static void swap_rows(Lowering *l, Grid *grid, int j, const Lane *is_chosen, int first) {
    const int count = grid->columns - first;
    Lane masks[MAX_COLUMNS], held[MAX_COLUMNS], *top = grid->at[j] + first;
    memcpy(held, top, count * sizeof *top);
    for (int i = j + 1; i < grid->rows; i++) {
        Lane *row = grid->at[i] + first;
        repeat_lane(masks, count, is_chosen[i]);
        COMPUTE_TRUTHS(l, TRUTH_A, top, count, "a ? b : c", masks, row, top);
        COMPUTE_TRUTHS(l, TRUTH_A, row, count, "a ? b : c", masks, held, row);
    }
}

/* Returns whether any later row is chosen. */
static Lane choose_pivot(Lowering *l, const Grid *a, int j, Lane *is_chosen) {
    const unsigned all_truths = TRUTH_OPERANDS | TRUTH_RESULT;
    Lane largest = compute_one(l, 0, "REAL_FUNCTION(fabs)(a)", a->at[j][j], 0, 0);
    for (int i = j + 1; i < a->rows; i++) {
        const Lane size = compute_one(l, 0, "REAL_FUNCTION(fabs)(a)", a->at[i][j], 0, 0);
        is_chosen[i] = compute_one(l, TRUTH_RESULT, "(a > b) | (a != a)", size, largest, 0);
        largest = compute_one(l, TRUTH_A, "a ? b : c", is_chosen[i], size, largest);
    }
    Lane any = number_lane(l, 0);
    for (int i = a->rows - 1; i > j; i--) {
        is_chosen[i] = compute_one(l, all_truths, "a & !b", is_chosen[i], any, 0);
        any = compute_one(l, all_truths, "a | b", is_chosen[i], any, 0);
    }
    return any;
}

/* Makes `a` upper triangular, and does the same to the right sides. Returns the swaps' parity. */
static Lane eliminate(Lowering *l, Grid *a, Grid *b, bool can_be_singular) {
    Lane parity = number_lane(l, 1);
    for (int j = 0; j < a->rows - 1; j++) {
        Lane is_chosen[MAX_ORDER];
        parity = compute_one(l, TRUTH_A, "a ? -b : b", choose_pivot(l, a, j, is_chosen), parity, 0);
        swap_rows(l, a, j, is_chosen, j);
        swap_rows(l, b, j, is_chosen, 0);
        const Lane pivot =
            compute_one(l, 0, can_be_singular ? "a == 0 ? 1 : a" : "a", a->at[j][j], 0, 0);
        for (int i = j + 1; i < a->rows; i++) {
            const Lane multiplier = compute_one(l, 0, "a / b", a->at[i][j], pivot, 0);
            subtract_row(l, a, i, multiplier, j, j + 1);
            subtract_row(l, b, i, multiplier, j, 0);
        }
    }
    return parity;
}

static void substitute(Lowering *l, const Grid *a, unsigned system, Grid *b) {
    const int n = a->rows, step = system & UPPER ? -1 : 1;
    Lane divisors[MAX_COLUMNS];
    for (int j = step < 0 ? n - 1 : 0; j >= 0 && j < n; j += step) {
        if (!(system & UNIT_DIAGONAL))
            COMPUTE(l, b->at[j], b->columns, "a / b", b->at[j],
                    repeat_lane(divisors, MAX_COLUMNS, a->at[j][j]));
        for (int i = j + step; i >= 0 && i < n; i += step)
            subtract_row(l, b, i, a->at[i][j], j, 0);
    }
}

static void add_result(Results *results, const Grid *grid) {
    for (int i = 0; i < grid->rows; i++, results->out_count += grid->columns)
        memcpy(results->out + results->out_count, grid->at[i], grid->columns * sizeof(Lane));
}

static bool is_guarded(const Lowering *l) {
    return ((const FactorizeJob *)l->step->job)->reports_fault && l->step->guard != NO_GUARD;
}

static void solve(Lowering *l, Grid *a, int64_t position, Results *results) {
    const FactorizeJob *job = l->step->job;
    Grid b = {job->n, job->k};
    Place place;
    if (find_operand(l, &job->b.data, job->b.dtype, &place))
        read_grid(l, &job->b, job->system & VECTORS ? 1 : 2, position, &b);
    else
        for (int i = 0; i < b.rows; i++)
            repeat_lane(b.at[i], b.columns, number_lane(l, 0))[i] = number_lane(l, 1);
    if (job->system & GENERAL) {
        eliminate(l, a, &b, !is_guarded(l));
        for (int j = 0; j < a->rows; j++)
            results->faults[results->fault_count++] =
                compute_one(l, TRUTH_RESULT, "a == 0", a->at[j][j], 0, 0);
    }
    substitute(l, a, job->system & GENERAL ? UPPER : job->system, &b);
    add_result(results, &b);
}

static void cholesky(Lowering *l, Grid *a, Results *results) {
    for (int j = 0; j < a->rows; j++)
        for (int i = j; i < a->rows; i++) {
            Lane rest = a->at[i][j];
            for (int s = 0; s < j; s++)
                rest = compute_one(l, 0, "a - b * c", rest, a->at[j][s], a->at[i][s]);
            if (i == j)
                results->faults[results->fault_count++] =
                    compute_one(l, TRUTH_RESULT, "!(a > 0)", rest, 0, 0);
            a->at[j][i] = number_lane(l, 0);
            a->at[i][j] = i == j ? compute_one(l, 0, "REAL_FUNCTION(sqrt)(a)", rest, 0, 0)
                                 : compute_one(l, 0, "a / b", rest, a->at[j][j], 0);
        }
    add_result(results, a);
}

/* A Loop that leaves the product of its operand in the first element, whatever happens on the way.
 */
static void multiply_all(char *out, const char *const *in, MAYBE_UNUSED const int64_t *steps,
                         int64_t count) {
    double product = 1;
    for (int i = 0; i < count; i++)
        product *= ((const double *)in[0])[i];
    *(double *)out =
        isnormal(product) ? product : product_of_slice(&(Slice){in[0], DTYPE_FLOAT64, count, 1});
}

static void determinant(Lowering *l, Grid *a, bool has_logs, Results *results) {
    const int n = a->rows;
    Lane product = eliminate(l, a, &(Grid){n, 0}, true), pivots[MAX_ORDER], logs[MAX_ORDER];
    for (int j = 0; j < n; j++)
        pivots[j] = a->at[j][j];
    int factors = n;
    if (has_logs) {
        COMPUTE(l, logs, n, "vector_log(REAL_FUNCTION(fabs)(a))", pivots);
        reduce_lanes(l, formula_for(l, "a + b", 0), logs, (Slices){1, n, 1});
        results->logs[results->log_count++] = logs[0];
        COMPUTE(l, pivots, n, "(T)(a > 0) - (T)(a < 0)", pivots);
    } else if (n > 2) {
        const Instruction call = {OP_CALL_LOOP, n, true,
                                  .args = {ir_gather(&l->ir, pivots, n, true)},
                                  .function = (void (*)(void))multiply_all};
        pivots[0] = ir_add(&l->ir, call) * MAX_WORDS, factors = 1;
    }
    for (int j = 0; j < factors; j++)
        product = compute_one(l, 0, "a * b", product, pivots[j], 0);
    results->out[results->out_count++] = product;
}

static bool can_lower(const Lowering *l, int64_t batch, bool has_logs) {
    const FactorizeJob *job = l->step->job;
    Place info;
    if (job->n < 1 || job->n > MAX_ORDER || job->k > MAX_COLUMNS || batch > MAX_BATCH ||
        find_operand(l, &job->info, DTYPE_INT32, &info) || (is_guarded(l) && l->step->outcome))
        return false;
    switch (job->kind) {
    case FACTORIZE_SOLVE:
        return true;
    case FACTORIZE_CHOLESKY:
        return is_guarded(l);
    case FACTORIZE_DETERMINANT:
        return has_logs || job->n <= lanes_in_vector(&l->ir, true);
    default:
        return false;
    }
}

bool lower_factorize(Lowering *l) {
    const FactorizeJob *job = l->step->job;
    const DType dtype = job->a.dtype;
    const int64_t batch = shape_checked_numel((Shape){job->batch_ndim, job->out.shape.sizes});
    Place out, logs;
    const bool has_logs = find_operand(l, &job->logs, dtype, &logs);
    if (!can_lower(l, batch, has_logs) || !find_operand(l, &job->out.data, dtype, &out))
        return false;

    Results results = {0};
    for (int64_t position = 0; position < batch; position++) {
        Grid a = {job->n, job->n};
        read_grid(l, &job->a, 2, position, &a);
        if (job->kind == FACTORIZE_SOLVE)
            solve(l, &a, position, &results);
        else if (job->kind == FACTORIZE_CHOLESKY)
            cholesky(l, &a, &results);
        else
            determinant(l, &a, has_logs, &results);
    }
    convert_lanes(l, results.logs, results.log_count, has_wide_lanes(dtype));
    l->is_wide = true;
    convert_lanes(l, results.out, results.out_count, has_wide_lanes(dtype));
    if (!is_affordable(l, batch * job->n * BUDGET_PER_ROW))
        return false;
    if (is_guarded(l) && results.fault_count)
        guard_any(l, results.faults, results.fault_count, false);
    write_run(l, out, 1, results.out_count, results.out);
    if (has_logs)
        write_run(l, logs, 1, results.log_count, results.logs);
    return true;
}
