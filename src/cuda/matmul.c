/* Matrix products and cross products on a device. */
#include "cuda/compute.h"

#include "cuda/contraction.h"
#include "cuda/cublas.h"
#include "cuda/kernels/matmul.h"

/* The steps of `axes` are those of the result, a and b. */
static bool launch_batch(Device device, DType dtype, MatmulParameters p, const WalkAxis *axes,
                         int count) {
    Contraction *c = &p.contraction;
    if (count > BATCH_AXES) {
        const WalkAxis *outer = &axes[count - 1];
        for (int64_t i = 0; i < outer->size; i++) {
            if (!launch_batch(device, dtype, p, axes, count - 1))
                return false;
            c->out += outer->steps[0] * dtype_size(dtype);
            c->a += outer->steps[1] * dtype_size(dtype);
            c->b += outer->steps[2] * dtype_size(dtype);
        }
        return true;
    }
    c->entries = 1;
    p.axis_count = count;
    for (int d = 0; d < count; d++) {
        p.axes[d] = (BatchAxis){axes[d].size, axes[d].steps[1], axes[d].steps[2]};
        c->entries *= axes[d].size;
    }
    c->out_count = c->entries * c->rows * c->columns;
    return launch_contraction(device, "matmul", NULL, dtype, c);
}

static bool multiply_batch(Device device, DType dtype, const Product *first, const WalkAxis *axes,
                           int count) {
    const CublasOutcome outcome = cublas_multiply(device, dtype, first, axes, count);
    if (outcome != CUBLAS_DECLINED)
        return outcome == CUBLAS_QUEUED;
    MatmulParameters p = {
        .contraction = {.out = first->out,
                        .a = first->a,
                        .b = first->b,
                        .bias = first->addend,
                        .entries = 1,
                        .rows = first->m,
                        .columns = first->n,
                        .depth = first->k,
                        .a_runs_along_terms = first->m == 1 || first->a_column <= first->a_row,
                        .b_runs_along_terms = first->n == 1 || first->b_row < first->b_column},
        .a_row = first->a_row,
        .a_column = first->a_column,
        .b_row = first->b_row,
        .b_column = first->b_column,
    };
    for (int d = 0; d < count; d++)
        p.contraction.entries *= axes[d].size;
    plan_contraction(&p.contraction, dtype);
    return launch_batch(device, dtype, p, axes, count);
}

bool cuda_product(Device device, DType dtype, void *job) {
    return multiply_batch(device, dtype, job, NULL, 0);
}

bool cuda_batched_product(Device device, DType dtype, void *context) {
    const BatchedProductJob *job = context;
    const Product first = first_product(job);
    WalkAxis axes[MAX_DIMS];
    const int count = plan_axes(axes, &job->out, (Input[]){job->a, job->b}, 2);
    return multiply_batch(device, dtype, &first, axes, count);
}

bool cuda_cross(Device device, DType dtype, void *context) {
    const CrossJob *job = context;
    return cuda_launch(device, &(KernelName){"cross", NULL, dtype, dtype, 0},
                       grid_for_items(job->outer * job->inner), job);
}
