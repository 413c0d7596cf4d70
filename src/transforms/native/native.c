#include "transforms/native/native.h"

#include "kernels/along_dim.h"
#include "kernels/cross.h"
#include "kernels/factorize.h"
#include "kernels/gemm.h"
#include "kernels/indexing.h"
#include "kernels/map_job.h"
#include "kernels/predicates.h"
#include "kernels/range.h"
#include "kernels/rnn_cell.h"
#include "transforms/native/arrays.h"
#include "transforms/native/segments.h"

/* Beyond about this many instructions, code outgrows the caches, and the rest stay steps. */
#define MAX_COST 150000

static const struct {
    const Kernel *kernel;
    bool (*lower)(Lowering *l);
    bool can_guard;
} lowerings[] = {
    {&kernel_map, lower_map},
    {&kernel_fill, lower_fill},
    {&kernel_copy_rows, lower_copy_rows},
    {&kernel_triangle, lower_triangle},
    {&kernel_indirect_read, lower_indirect_read, true},
    {&kernel_indirect_write, lower_indirect_write, true},
    {&kernel_along_dim, lower_along_dim},
    {&kernel_product, lower_product},
    {&kernel_batched_product, lower_batched_product},
    {&kernel_cross, lower_cross},
    {&kernel_factorize, lower_factorize, true},
    {&kernel_rnn_cell, lower_rnn_cell},
    {&kernel_truth, lower_truth, true},
    {&kernel_any_true, lower_any_true, true},
    {&kernel_within, lower_within, true},
    {&kernel_in_range, lower_in_range, true},
};

/* Machine code rounds in its own way, so it would always fail such a guard. */
static bool guards_bits_of_results(const Cells *cells, const Tape *tape) {
    for (const Step *step = tape->steps; step < tape->steps + tape->step_count; step++)
        if (step->kernel == &kernel_match && dtype_is_float(step->dtype) &&
            cells->buffers[step->uses->buffer].last_write >= 0)
            return true;
    return false;
}

/* 0 where there can be no machine code. */
static int vector_bytes(void) {
#if defined(__x86_64__) && !defined(_WIN32)
    return cpu_target == TARGET_AVX512 ? 64 : cpu_target == TARGET_AVX2 ? 32 : 0;
#else
    return 0;
#endif
}

static bool lower_step(Lowering *l, const Step *step) {
    for (int i = 0; i < step->use_count; i++)
        if (step->uses[i].kind != USE_WORKSPACE && !dtype_is_plain(step->uses[i].dtype))
            return false;
    int found = 0;
    while (found < COUNT_OF(lowerings) && lowerings[found].kernel != step->kernel)
        found++;
    if (found == COUNT_OF(lowerings) || (step->guard != NO_GUARD && !lowerings[found].can_guard) ||
        l->ir.at.cost > MAX_COST || !cells_can_follow(&l->cells, step))
        return false;
    const Progress before = l->ir.at;
    l->step = step;
    l->cost_before = before.cost;
    l->is_wide = dtype_size(step->dtype) == 8;
    if (lowerings[found].lower(l))
        return true;
    l->ir.at = before;
    return false;
}

/* An output is stored as soon as it is complete, which frees its registers. Inputs wait for the
 * last guard, so that there is less to undo. */
static bool lower_tape(Lowering *l, const Tape *tape) {
    for (int32_t s = 0; s < tape->step_count && !l->ir.has_failed; s++) {
        const Step *step = &tape->steps[s];
        if (!lower_step(l, step))
            cells_yield(&l->cells, s);
        for (const Use *use = step->uses; use < step->uses + step->use_count; use++)
            if (tape->buffers[use->buffer].kind == BUFFER_OUTPUT &&
                l->cells.buffers[use->buffer].last_write == s)
                cells_save(&l->cells, use->buffer);
    }
    for (int32_t b = 0; b < tape->buffer_count; b++)
        if (tape->buffers[b].kind == BUFFER_INPUT)
            cells_save(&l->cells, b);
    return !l->ir.has_failed;
}

bool native_rewrite(Tape *tape) {
    if (!vector_bytes() || tape->has_aliases || tape->scalar_ops)
        return false;
    Lowering l = {0};
    const bool is_done = ir_open(&l.ir, tape, vector_bytes()) && cells_open(&l.cells, &l.ir) &&
                         !guards_bits_of_results(&l.cells, tape) && lower_tape(&l, tape) &&
                         install_segments(tape, &l.cells);
    forget_formulas(&l);
    cells_close(&l.cells);
    ir_close(&l.ir);
    return is_done;
}
