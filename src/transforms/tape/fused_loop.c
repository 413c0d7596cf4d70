#include "transforms/tape/fused_loop.h"

#include "kernels/cpu/parallel.h"
#include "kernels/cpu/reduce/sum.h"

static OUT_OF_LINE void run_map_part(const Member *member, char *const *at, int64_t count) {
    const MapJob *whole = member->job;
    MapJob part;
    memcpy(&part, whole, offsetof(MapJob, axes) + whole->axis_count * sizeof(WalkAxis));
    part.axes[part.axis_count - 1].size = count;
    part.out = at[0];
    memcpy(part.in, at + 1, sizeof part.in);
    kernel_map.on_cpu(member->dtype, &part);
}

static void run_slices(const Member *member, char *const *at, int64_t count) {
    DimJob part = *(const DimJob *)member->job;
    part.outer = count;
    part.out = at[DIM_OUT], part.in = at[DIM_IN], part.other = at[DIM_OTHER];
    part.indices = (int64_t *)at[DIM_INDICES];
    part.kernel->loops[cpu_target][member->dtype](&part);
}

static void run_block(const FusedJob *job, int64_t row, char *scratch, RunningSum *sums) {
    const int64_t rows = smaller(job->block_rows, job->rows - row);
    for (const Member *member = job->members; member < job->members + job->member_count; member++) {
        const int64_t count = rows * member->per_row;
        char *at[MAX_OPERANDS];
        UNROLLED
        for (int k = 0; k < MAX_OPERANDS; k++) {
            const FusedOperand *operand = &member->operands[k];
            at[k] = operand->data                 ? operand->data + row * operand->pitch
                    : operand->local != NOT_LOCAL ? scratch + operand->local
                                                  : NULL;
        }
        if (LIKELY(member->kind == MEMBER_RUN)) {
            const MapJob *map = member->job;
            map->kernel->loops[cpu_target][member->dtype](at[0], (const char *const *)at + 1,
                                                          map->axes[0].steps, count);
        } else if (member->kind == MEMBER_MAP) {
            run_map_part(member, at, count);
        } else if (member->kind == MEMBER_SLICES) {
            run_slices(member, at, count);
        } else {
            add_to_sums(sums + member->first_sum, member->dtype, at[DIM_IN], count,
                        ((const DimJob *)member->job)->inner);
        }
    }
}

static RunningSum *sums_of(const FusedJob *job, int64_t piece) {
    return (RunningSum *)(job->workspace + piece * job->sum_bytes);
}

static void run_pieces(const void *context, int64_t begin, int64_t end, int thread) {
    const FusedJob *job = context;
    char *scratch =
        (char *)sums_of(job, parts_in(job->rows, job->piece_rows)) + thread * job->scratch_bytes;
    for (int64_t piece = begin; piece < end; piece++) {
        RunningSum *sums = memset(sums_of(job, piece), 0, job->sum_bytes);
        const int64_t stop = smaller(job->rows, (piece + 1) * job->piece_rows);
        for (int64_t row = piece * job->piece_rows; row < stop; row += job->block_rows)
            run_block(job, row, scratch, sums);
    }
}

static int64_t run_fused(MAYBE_UNUSED DType dtype, void *context) {
    const FusedJob *job = context;
    const int64_t pieces = parts_in(job->rows, job->piece_rows);
    parallel_for(smaller(parallel_width(job->nanoseconds), job->max_threads), pieces, 1, run_pieces,
                 job);
    for (int m = 0; job->sum_bytes && m < job->member_count; m++) {
        const Member *member = &job->members[m];
        if (member->kind != MEMBER_SUM)
            continue;
        const DimJob *whole = member->job;
        RunningSum *sums = sums_of(job, 0) + member->first_sum;
        for (int64_t piece = 1; piece < pieces; piece++)
            merge_sums(sums, sums_of(job, piece) + member->first_sum, whole->inner);
        store_sums(member->operands[DIM_OUT].data, member->dtype, sums, whole->inner,
                   whole->divisor);
    }
    return 0;
}

const Kernel kernel_fused = {"fused", .on_cpu = run_fused};
