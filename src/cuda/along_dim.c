/* Kernels along slices on a device. The order of their arithmetic depends on the shape alone. */
#include "cuda/compute.h"

#include "cuda/faults.h"
#include "cuda/kernels/along_dim_parameters.h"
#include "cuda/kernels/layer_norm_parameters.h"
#include "cuda/kernels/nll_loss_parameters.h"
#include "variable/variable.h"

#define WARP 32
/* About as many as the largest devices run at once. */
#define BUSY_BLOCKS 1024
#define BUSY_THREADS (BUSY_BLOCKS * TEAM_BLOCK_THREADS)
/* A thread's share of a slice is split no further than the first. Past the second, the slice is
 * worth a second launch. */
#define SHORT_SHARE 8
#define LONG_SHARE 64

/* A few columns are taken 8 at a time, which still fills each 32-byte read, to have more blocks. */
static int choose_side_bits(const Teams *teams) {
    const int widest = teams->slices < BUSY_BLOCKS * 4 ? 8 : WARP;
    int bits = 0;
    while (1 << bits < widest && 1 << bits < teams->inner)
        bits++;
    return bits;
}

/* A wider team spends longer combining its values, so it needs a reason: to read whole warps of
 * neighbours, to occupy the device, or to get back to an element while it is in the cache. */
static int choose_width_bits(const Teams *teams) {
    int bits = 0;
    for (; 1 << (teams->side_bits + bits) < TEAM_BLOCK_THREADS; bits++) {
        const int64_t share = parts_in(teams->length, 1 << bits);
        const bool has_reason = 1 << (teams->side_bits + bits) < WARP ||
                                teams->slices < BUSY_THREADS >> bits || share > LONG_SHARE;
        if (share <= SHORT_SHARE || !has_reason)
            break;
    }
    return bits;
}

/* Each team may read all the summaries of its slice, so they must not outnumber its elements. */
static void cut_into_pieces(Teams *teams, int64_t blocks) {
    const int64_t width = 1 << teams->width_bits;
    teams->pieces = 1;
    teams->piece_length = teams->length;
    if (teams->length <= LONG_SHARE * width || blocks > BUSY_BLOCKS / 2)
        return;
    int64_t pieces = BUSY_BLOCKS / blocks;
    while (teams->length / pieces < pieces || teams->length / pieces < LONG_SHARE / 4 * width)
        pieces = parts_in(pieces, 2);
    teams->piece_length = parts_in(teams->length, pieces * width) * width;
    teams->pieces = parts_in(teams->length, teams->piece_length);
}

static Grid form_teams(Teams *teams) {
    teams->side_bits = choose_side_bits(teams);
    teams->width_bits = choose_width_bits(teams);
    int threads = WARP;
    while (threads < TEAM_BLOCK_THREADS && (threads >> teams->width_bits < teams->slices ||
                                            threads >> teams->width_bits < 1 << teams->side_bits))
        threads *= 2;
    const int64_t blocks = parts_in(teams->slices, threads >> teams->width_bits);
    cut_into_pieces(teams, blocks);
    Grid grid = grid_of_blocks(blocks, threads);
    grid.blocks.y = (uint32_t)teams->pieces;
    return grid;
}

/* `teams` is the first member of the kernel's parameters, and has its first three sizes set. */
static bool launch_teams(Device device, const KernelName *name, Teams *teams, bool reduces) {
    Grid grid = form_teams(teams);
    teams->pass = PASS_WHOLE;
    if (teams->pieces == 1)
        return cuda_launch(device, name, grid, teams);
    Allocation scratch;
    if (!cuda_scratch(device, teams->slices * teams->pieces, SUMMARY_BYTES, &scratch))
        return false;
    teams->summaries = scratch.data;
    teams->pass = PASS_SUMMARIZE;
    bool queued = cuda_launch(device, name, grid, teams);
    teams->pass = PASS_FINISH;
    if (reduces)
        grid.blocks.y = 1;
    queued = queued && cuda_launch(device, name, grid, teams);
    cuda_release_scratch(&scratch);
    return queued;
}

static const char reduce_file[] = "reduce", softmax_file[] = "softmax", scan_file[] = "scan";

static const struct {
    const DimKernel *kernel;
    const char *file, *operation;
    bool is_backward;
} forms[] = {
    {&sum_kernel, reduce_file, "Sum", false},
    {&nansum_kernel, reduce_file, "NanSum", false},
    {&max_kernel, reduce_file, "Max", false},
    {&min_kernel, reduce_file, "Min", false},
    {&variance_kernel, reduce_file, "Variance", false},
    {&deviation_kernel, reduce_file, "Deviation", false},
    {&euclidean_norm_kernel, reduce_file, "EuclideanNorm", false},
    {&prod_kernel, reduce_file, "Prod", false},
    {&softmax_kernel, softmax_file, "Softmax", false},
    {&log_softmax_kernel, softmax_file, "LogSoftmax", false},
    {&logsumexp_kernel, softmax_file, "LogSumExp", false},
    {&softmax_gradient_kernel, softmax_file, "SoftmaxGradient", false},
    {&log_softmax_gradient_kernel, softmax_file, "LogSoftmaxGradient", false},
    {&cumsum_kernel, scan_file, "Cumsum", false},
    {&reverse_cumsum_kernel, scan_file, "Cumsum", true},
    {&cumprod_kernel, scan_file, "Cumprod", false},
    {&logcumsumexp_kernel, scan_file, "LogSum<T>", false},
    {&cummax_kernel, scan_file, "Record<true>", false},
    {&cummin_kernel, scan_file, "Record<false>", false},
    {&recurrence_kernel, scan_file, "Recurrence<T>", false},
    {&reverse_recurrence_kernel, scan_file, "Recurrence<T>", true},
};

bool cuda_along_dim(Device device, DType dtype, void *context) {
    const DimJob *job = context;
    const DimKernel *kernel = job->kernel;
    for (int i = 0; i < COUNT_OF(forms); i++) {
        if (forms[i].kernel != kernel)
            continue;
        const DType of_sums = dtype_is_float(dtype) ? DTYPE_FLOAT64 : DTYPE_INT64;
        const KernelName name = {forms[i].file, forms[i].operation, dtype, of_sums,
                                 forms[i].is_backward};
        DimParameters p = {
            .teams = {.slices = job->outer * job->inner,
                      .length = job->length,
                      .inner = job->inner},
            .in = job->in,
            .other = job->other,
            .out = job->out,
            .indices = job->indices,
            .divisor = job->divisor,
        };
        return launch_teams(device, &name, &p.teams, kernel->reduces);
    }
    return fail_no_device_kernel(device);
}

bool cuda_layer_norm(Device device, DType dtype, void *data) {
    const LayerNormJob *job = data;
    static const char file[] = "layer_norm";
    LayerNormParameters p = {{.slices = job->rows, .length = job->length, .inner = 1}, *job};
    const KernelName name = {file, NULL, dtype, dtype, job->grad != NULL};
    return launch_teams(device, &name, &p.teams, false);
}

bool cuda_nll_loss(Device device, DType dtype, void *data) {
    const NllLossJob *job = data;
    static const char file[] = "nll_loss";
    static const DeferredError error = {AS_INDEX_ERROR, "nll_loss or cross_entropy",
                                        "target %S is out of bounds for %S classes"};
    NllLossParameters p = {.teams = {.slices = 1, .length = job->samples, .inner = 1}, .job = *job};
    const KernelName name = {file, NULL, dtype, dtype, job->task};
    return cuda_fault_site(device, error, &p.fault) &&
           launch_teams(device, &name, &p.teams, job->task != NLL_PLACE && job->adds_up);
}
