#include "dispatch/widen.h"

#include "interop/numpy_fft.h"
#include "kernels/along_dim.h"
#include "kernels/convolution.h"
#include "kernels/cpu/index/ordering.h"
#include "kernels/cross.h"
#include "kernels/decompose.h"
#include "kernels/factorize.h"
#include "kernels/gemm.h"
#include "kernels/generate.h"
#include "kernels/indexing.h"
#include "kernels/layer_norm.h"
#include "kernels/lu.h"
#include "kernels/map_job.h"
#include "kernels/pooling.h"
#include "kernels/predicates.h"
#include "kernels/range.h"
#include "kernels/resample.h"
#include "kernels/rnn_cell.h"

/* A launch with its own copies of the job and the accesses, for a rule to change. */
typedef struct {
    Launch call;
    const SampleAxis *axis; /* that the rule is to add */
    Access accesses[MAX_WIDE_ACCESSES];
    Layout layouts[3]; /* for the job's Inputs and Outputs */
    union {
        MapJob map;
        TransferJob transfer;
        DimJob along_dim;
        Product product;
        BatchedProductJob products;
        FactorizeJob factorize;
        DecomposeJob decompose;
        LuJob lu;
        LdlSolveJob ldl_solve;
        SwapRowsJob swap_rows;
        FourierJob fourier;
        LayerNormJob layer_norm;
        GenerateJob generate;
        FillJob fill;
        RowsJob rows;
        TriangleJob triangle;
        RunJob run;
        MeansJob means;
        WithinJob within;
        RangeJob range;
        PositionsJob positions;
        IndirectJob indirect;
        RankJob rank;
        SearchJob search;
        CrossJob cross;
        RnnCellJob rnn_cell;
        PoolingJob pooling;
        ResampleJob resample;
        ConvolutionJob convolution;
    } job;
} Wide;

/* What rules are made of. */

static Access *access_to(Wide *w, const void *field) {
    for (int i = 0; i < w->call.access_count; i++)
        if (w->accesses[i].pointer == field)
            return &w->accesses[i];
    return NULL;
}

/* In elements, from one sample to the next. */
static int64_t step_of(Wide *w, const void *field) {
    const Access *access = access_to(w, field);
    return access ? w->axis->steps[access - w->accesses] : 0;
}

/* Whether each sample's elements start where those of the one before end, or there are none. */
static bool follows_on(Wide *w, const void *field, int64_t count) {
    const Access *access = access_to(w, field);
    return !access || !access->variable || step_of(w, field) == count;
}

/* Whether a Variable's elements are all of its sample's, in order. */
static bool fills_its_sample(const Wide *w, const Access *access) {
    const Variable *x = access->variable;
    return x->flags & IS_CONTIGUOUS && w->axis->steps[access - w->accesses] == x->numel;
}

/* For a job that works on *count independent parts of each of its operands, which are contiguous.
 */
static bool multiply_parts(Wide *w, int64_t *count) {
    for (const Access *a = w->accesses; a < w->accesses + w->call.access_count; a++)
        if (a->variable && !fills_its_sample(w, a))
            return false;
    *count *= w->axis->size;
    return true;
}

/* For a job whose operands are all runs of *count elements, in any order of dimensions. */
static bool lengthen(Wide *w, int64_t *count) {
    for (int i = 0; i < w->call.access_count; i++)
        if (w->accesses[i].variable && w->axis->steps[i] != *count)
            return false;
    *count *= w->axis->size;
    return true;
}

/* Gives an operand a first dimension, and after it enough of size 1 to have `ndim` in all. */
static void prepend(Layout *room, Shape *shape, const int64_t **strides, int ndim, int64_t size,
                    int64_t step) {
    const int added = ndim - shape->ndim;
    for (int d = ndim - 1; d >= 0; d--) { /* backwards, since it may lie in `room` already */
        room->sizes[d] = d >= added ? shape->sizes[d - added] : d ? 1 : size;
        room->strides[d] = d >= added ? (*strides)[d - added] : d ? 0 : step;
    }
    *shape = (Shape){ndim, room->sizes};
    *strides = room->strides;
}

static void widen_output(Wide *w, Output *out) {
    prepend(&w->layouts[0], &out->shape, &out->strides, out->shape.ndim + 1, w->axis->size,
            step_of(w, &out->data));
}

/* One that all samples share is broadcast. */
static void widen_input(Wide *w, int number, Input *in, int ndim) {
    const int64_t step = step_of(w, &in->data);
    if (step)
        prepend(&w->layouts[number], &in->shape, &in->strides, ndim, w->axis->size, step);
}

/* The rules. One that returns false has changed nothing. */

static bool widen_map(Wide *w) {
    MapJob *job = &w->job.map;
    WalkAxis added = {w->axis->size, {step_of(w, &job->out)}};
    WalkAxis *last = &job->axes[job->axis_count - 1];
    bool continues = added.steps[0] == last->steps[0] * last->size;
    for (int i = 0; i < job->kernel->arity; i++) {
        added.steps[1 + i] = step_of(w, &job->in[i]);
        continues &= added.steps[1 + i] == last->steps[1 + i] * last->size;
        if (job->host_inputs >> i & 1 && added.steps[1 + i])
            return false;
    }
    if (last->size == 1)
        *last = added;
    else if (continues)
        last->size *= added.size;
    else if (job->axis_count < MAX_DIMS)
        job->axes[job->axis_count++] = added;
    else
        return false;
    return true;
}

static bool widen_transfer(Wide *w) {
    TransferJob *job = &w->job.transfer;
    if (larger(job->out.shape.ndim, job->in.shape.ndim) >= MAX_DIMS ||
        job->in.shape.ndim > job->out.shape.ndim)
        return false;
    widen_output(w, &job->out);
    widen_input(w, 1, &job->in, job->out.shape.ndim);
    return true;
}

static bool widen_along_dim(Wide *w) {
    return multiply_parts(w, &w->job.along_dim.outer);
}

static bool widen_rank(Wide *w) {
    return multiply_parts(w, &w->job.rank.outer);
}

static bool widen_cross(Wide *w) {
    return multiply_parts(w, &w->job.cross.outer);
}

static bool widen_rnn_cell(Wide *w) {
    return multiply_parts(w, &w->job.rnn_cell.rows);
}

static bool widen_pooling(Wide *w) {
    return multiply_parts(w, &w->job.pooling.sizes.planes);
}

static bool widen_resample(Wide *w) {
    return multiply_parts(w, &w->job.resample.outer);
}

static bool widen_positions(Wide *w) {
    return lengthen(w, &w->job.positions.count);
}

static bool widen_search(Wide *w) {
    SearchJob *job = &w->job.search;
    if (job->rows != 1 || step_of(w, &job->sorted))
        return multiply_parts(w, &job->rows);
    if (!follows_on(w, &job->values, job->count) || !follows_on(w, &job->indices, job->count))
        return false;
    job->count *= w->axis->size;
    return true;
}

static bool widen_indirect(Wide *w) {
    IndirectJob *job = &w->job.indirect;
    IndirectWalk *walk = &job->walk;
    if (walk->count == 0 || walk->count == MAX_DIMS || job->is_from_host)
        return false;
    const bool writes = w->call.kernel == &kernel_indirect_write;
    const int64_t to = step_of(w, &job->to), from = step_of(w, &job->from);
    memmove(walk->axes + 1, walk->axes, walk->count++ * sizeof *walk->axes);
    walk->axes[0] = (IndirectAxis){w->axis->size, writes ? to : from, writes ? from : to,
                                   step_of(w, &job->offsets)};
    return true;
}

/* Where the samples share the filters, their images are one batch. */
static bool widen_convolution(Wide *w) {
    ConvolutionJob *job = &w->job.convolution;
    if (job->wanted == FILTERS || step_of(w, &job->given[FILTERS]) || step_of(w, &job->bias) ||
        !fills_its_sample(w, access_to(w, &job->out)) ||
        !fills_its_sample(w, access_to(w, &job->given[job->wanted == IMAGE ? RESPONSE : IMAGE])))
        return false;
    ConvolutionSizes sizes = job->sizes;
    sizes.batch *= w->axis->size;
    const ConvolutionNeeds needs = convolution_needs(w->call.dtype, &sizes, job->wanted);
    if (needs.workspace_bytes > 0x1p48)
        return false;
    job->sizes = sizes, job->needs = needs;
    access_to(w, &job->workspace)->offset = (int64_t)needs.workspace_bytes;
    return true;
}

static bool widen_products(Wide *w) {
    BatchedProductJob *job = &w->job.products;
    const int64_t count = shape_checked_numel(job->out.shape) * job->each.m * job->each.n;
    if (job->out.shape.ndim >= MAX_DIMS || !follows_on(w, &job->out.data, count))
        return false;
    widen_output(w, &job->out);
    widen_input(w, 1, &job->a, job->out.shape.ndim);
    widen_input(w, 2, &job->b, job->out.shape.ndim);
    return true;
}

/* Where the samples share the right operand, theirs on the left are the rows of one matrix. */
static bool stack_rows(Wide *w, Product *p) {
    const int64_t step = step_of(w, &p->a);
    if (step_of(w, &p->b) || step_of(w, &p->addend) || (p->addend_row && p->m > 1) ||
        (p->m > 1 && step != p->m * p->a_row))
        return false;
    p->a_row = p->m > 1 ? p->a_row : step;
    p->out_row = p->n, p->addend_row = 0;
    p->m *= w->axis->size;
    return true;
}

static bool has_addend(Wide *w) {
    const Access *access = access_to(w, &w->job.product.addend);
    return access && access->variable;
}

static bool widen_product(Wide *w) {
    Product *p = &w->job.product;
    Access *out = access_to(w, &p->out), *a = access_to(w, &p->a), *b = access_to(w, &p->b);
    if (!follows_on(w, &p->out, p->m * p->n))
        return false;
    if (stack_rows(w, p))
        return true;
    if (has_addend(w))
        return false;
    if (p->n == 1 && !step_of(w, &p->a)) { /* a shared matrix times vectors: the transpose */
        a->pointer = &p->b, b->pointer = &p->a;
        *p = (Product){.m = w->axis->size,
                       .n = p->m,
                       .k = p->k,
                       .out_row = p->m,
                       .a_row = step_of(w, &p->a),
                       .a_column = p->b_row,
                       .b_row = p->a_column,
                       .b_column = p->a_row,
                       .addend_column = 1};
        return true;
    }
    Access *addend = access_to(w, &p->addend);
    BatchedProductJob *job = &w->job.products;
    const DType dtype = w->call.dtype;
    *job = (BatchedProductJob){{.dtype = dtype}, {.dtype = dtype}, {.dtype = dtype}, *p};
    job->each.addend = NULL;
    out->pointer = &job->out.data, a->pointer = &job->a.data, b->pointer = &job->b.data;
    if (addend)
        addend->pointer = &job->each.addend;
    w->call.kernel = &kernel_batched_product;
    return widen_products(w);
}

static bool widen_factorize(Wide *w) {
    FactorizeJob *job = &w->job.factorize;
    const int64_t matrices =
        shape_checked_numel((Shape){job->a.shape.ndim - 2, job->a.shape.sizes});
    if (job->batch_ndim + 2 >= MAX_DIMS || !follows_on(w, &job->logs, job->count) ||
        !follows_on(w, &job->out.data, shape_checked_numel(job->out.shape)) ||
        (access_to(w, &job->info)->variable &&
         !(step_of(w, &job->a.data) && follows_on(w, &job->info, matrices))))
        return false;
    widen_output(w, &job->out);
    widen_input(w, 1, &job->a, ++job->batch_ndim + 2);
    widen_input(w, 2, &job->b, job->out.shape.ndim);
    double nanoseconds;
    access_to(w, &job->workspace)->offset = plan_factorize(job, &nanoseconds);
    return true;
}

static bool widen_decompose(Wide *w) {
    DecomposeJob *job = &w->job.decompose;
    Input *in = &job->in;
    const int64_t count = shape_checked_numel((Shape){in->shape.ndim - 2, in->shape.sizes});
    for (int i = 0; i < job->factor_count; i++)
        if (!follows_on(w, &job->out[i], count * job->factors[i].rows * job->factors[i].columns))
            return false;
    if (in->shape.ndim >= MAX_DIMS || !step_of(w, &in->data))
        return false;
    widen_input(w, 1, in, in->shape.ndim + 1);
    return true;
}

static bool widen_lu(Wide *w) {
    return multiply_parts(w, &w->job.lu.count);
}

static bool widen_ldl_solve(Wide *w) {
    return multiply_parts(w, &w->job.ldl_solve.count);
}

static bool widen_swap_rows(Wide *w) {
    SwapRowsJob *job = &w->job.swap_rows;
    if (job->out.shape.ndim >= MAX_DIMS ||
        !follows_on(w, &job->out.data, shape_checked_numel(job->out.shape)))
        return false;
    widen_output(w, &job->out);
    widen_input(w, 1, &job->in, job->out.shape.ndim);
    widen_input(w, 2, &job->pivots, job->out.shape.ndim - 1);
    return true;
}

static bool widen_fourier(Wide *w) {
    return multiply_parts(w, &w->job.fourier.outer);
}

static bool widen_layer_norm(Wide *w) {
    LayerNormJob *job = &w->job.layer_norm;
    const int64_t count = job->rows * job->length;
    if (!follows_on(w, &job->in, count) || !follows_on(w, &job->grad, count) ||
        !follows_on(w, &job->out, count) || !follows_on(w, &job->weight_terms, count) ||
        !follows_on(w, &job->statistics, -1) || step_of(w, &job->weight) || step_of(w, &job->bias))
        return false;
    job->rows *= w->axis->size;
    return true;
}

/* One run of draws for the whole batch is also what PyTorch makes. */
static bool widen_generate(Wide *w) {
    const Series *series = &w->job.generate.series;
    return series->kind == SERIES_RANDOM && series->distribution.kind != DRAW_PERMUTATION &&
           lengthen(w, &w->job.generate.count);
}

static bool widen_fill(Wide *w) {
    FillJob *job = &w->job.fill;
    if (job->count == 1)
        job->step = step_of(w, &job->out);
    else if (!follows_on(w, &job->out, job->count * job->step))
        return false;
    job->count *= w->axis->size;
    return true;
}

static bool widen_rows(Wide *w) {
    RowsJob *job = &w->job.rows;
    if (!follows_on(w, &job->in, job->rows * job->columns) ||
        (job->rows > 1 && !follows_on(w, &job->out, job->rows * job->out_step)))
        return false;
    job->out_step = job->rows > 1 ? job->out_step : step_of(w, &job->out);
    job->rows *= w->axis->size;
    return true;
}

static bool widen_triangle(Wide *w) {
    TriangleJob *job = &w->job.triangle;
    if (!follows_on(w, &job->data, job->count * job->rows * job->columns))
        return false;
    job->count *= w->axis->size;
    return true;
}

static bool widen_run(Wide *w) {
    return lengthen(w, &w->job.run.count);
}

static bool widen_means(Wide *w) {
    return lengthen(w, &w->job.means.count);
}

static bool widen_tested(Wide *w, Input *in) {
    if (in->shape.ndim >= MAX_DIMS)
        return false;
    widen_input(w, 1, in, in->shape.ndim + 1);
    return true;
}

static bool widen_within(Wide *w) {
    WithinJob *job = &w->job.within;
    job->is_dense &= follows_on(w, &job->in.data, shape_checked_numel(job->in.shape));
    return widen_tested(w, &job->in);
}

static bool widen_range(Wide *w) {
    return widen_tested(w, &w->job.range.in);
}

typedef bool (*Rule)(Wide *w);

static Rule rule_for(const Kernel *kernel) {
    static const struct {
        const Kernel *kernel;
        Rule rule;
    } rules[] = {
        {&kernel_map, widen_map},
        {&kernel_along_dim, widen_along_dim},
        {&kernel_product, widen_product},
        {&kernel_batched_product, widen_products},
        {&kernel_fill, widen_fill},
        {&kernel_copy_rows, widen_rows},
        {&kernel_factorize, widen_factorize},
        {&kernel_decompose, widen_decompose},
        {&kernel_lu, widen_lu},
        {&kernel_ldl_solve, widen_ldl_solve},
        {&kernel_swap_rows, widen_swap_rows},
        {&kernel_fourier, widen_fourier},
        {&kernel_layer_norm, widen_layer_norm},
        {&kernel_positions, widen_positions},
        {&kernel_indirect_read, widen_indirect},
        {&kernel_indirect_write, widen_indirect},
        {&kernel_rank, widen_rank},
        {&kernel_search, widen_search},
        {&kernel_cross, widen_cross},
        {&kernel_rnn_cell, widen_rnn_cell},
        {&kernel_pool, widen_pooling},
        {&kernel_resample, widen_resample},
        {&kernel_convolve, widen_convolution},
        {&kernel_generate, widen_generate},
        {&kernel_triangle, widen_triangle},
        {&kernel_any_true, widen_run},
        {&kernel_near_zero, widen_means},
        {&kernel_within, widen_within},
        {&kernel_in_range, widen_range},
        {&kernel_transfer, widen_transfer},
    };
    for (int i = 0; i < COUNT_OF(rules); i++)
        if (rules[i].kernel == kernel)
            return rules[i].rule;
    return NULL;
}

bool outcome_needs_every_sample(const Kernel *kernel) {
    return kernel == &kernel_within || kernel == &kernel_near_zero || kernel == &kernel_in_range;
}

static void copy_launch(Wide *w, const Launch *call) {
    const Kernel *kernel = call->kernel;
    memcpy(&w->job, call->job,
           kernel == &kernel_transfer ? sizeof(TransferJob)
           : kernel->used_size        ? kernel->used_size(call->job)
                                      : kernel->job_size);
    w->call = *call;
    w->call.job = &w->job;
    w->call.accesses = w->accesses;
    for (int i = 0; i < call->access_count; i++) {
        w->accesses[i] = call->accesses[i];
        w->accesses[i].pointer =
            (char *)&w->job + ((char *)call->accesses[i].pointer - (char *)call->job);
    }
}

bool run_widened(const Launch *call, const SampleAxis *axes, int axis_count,
                 bool (*run)(const Launch *call, const SampleAxis *axes, int axis_count)) {
    if (!axis_count || !rule_for(call->kernel))
        return run(call, axes, axis_count);
    Wide w;
    copy_launch(&w, call);
    int left = axis_count;
    for (; left && (w.axis = &axes[left - 1], rule_for(w.call.kernel)(&w)); left--)
        w.call.nanoseconds *= w.axis->size;
    if (!run(&w.call, axes, left))
        return false;
    /* The op reads what went wrong from its own job, which must describe one sample. */
    const bool has_details = call->kernel == &kernel_factorize || call->kernel == &kernel_positions;
    return !(has_details && *call->outcome) || run(call, axes, axis_count);
}
