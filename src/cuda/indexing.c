/* The kernels of kernels/indexing.h and kernels/indirect.h on a device. */
#include "cuda/compute.h"

#include "cuda/faults.h"
#include "cuda/kernels/indirect_parameters.h"
#include "cuda/kernels/positions.h"
#include "kernels/indexing.h"

/* Each file's name is written once, since kernels are told apart by its address. */
static bool launch(Device device, const char *file, DType dtype, int variant, Grid grid,
                   const void *parameters) {
    return cuda_launch(device, &(KernelName){file, NULL, dtype, dtype, variant}, grid, parameters);
}

/* A kernel that only moves elements needs one form for each size. A complex number is aligned only
 * as its parts are, so it cannot move as an integer. */
static DType bits_of(DType dtype) {
    int64_t size = dtype_size(dtype);
    return dtype_is_complex(dtype) ? dtype
           : size == 1             ? DTYPE_UINT8
           : size == 2             ? DTYPE_INT16
           : size == 4             ? DTYPE_INT32
                                   : DTYPE_INT64;
}

static bool find_positions(Device device, DType dtype, void *job) {
    PositionsParameters p = {.job = *(const PositionsJob *)job};
    return cuda_fault_site(device, p.job.error, &p.fault) &&
           launch(device, "positions", dtype, 0, grid_for_items(p.job.count), &p);
}

static bool find_coordinates(Device device, DType dtype, void *context) {
    const CoordinatesJob *job = context;
    return launch(device, "coordinates", dtype, 0, grid_for_items(job->count), job);
}

static bool find_nonzero(Device device, DType dtype, void *context) {
    const NonzeroJob *job = context;
    return launch(device, "nonzero", dtype, 0, grid_of_blocks(job->stretches, BLOCK_THREADS), job);
}

static bool fill(Device device, DType dtype, void *context) {
    const FillJob *job = context;
    return copy_elements(device, &(Output){job->out, dtype, {1, &job->count}, &job->step},
                         DEVICE_CPU, &(Input){.data = job->value.bytes, .dtype = dtype});
}

/* Reading and writing through offsets. */

static bool launch_indirect(Device device, DType dtype, int variant, const IndirectParameters *p) {
    Grid grid = grid_for_items(p->count);
    if (variant == INDIRECT_LINK)
        grid.blocks.x = 1;
    return launch(device, "indirect", dtype, variant, grid, p);
}

/* With `offsets_only`, it takes each offset once and leaves out the rest of the part. */
static void set_axes(IndirectParameters *p, const IndirectAxis *axes, int count,
                     bool offsets_only) {
    _Static_assert(sizeof *p->axes == sizeof *axes, "the two have the same members");
    p->count = 1;
    p->axis_count = 0;
    for (int a = count - 1; a >= 0; a--) {
        if (offsets_only && !axes[a].offsets_step)
            continue;
        memcpy(&p->axes[p->axis_count++], &axes[a], sizeof *axes);
        p->count *= axes[a].size;
    }
}

/* As on the CPU, the last of several writes to one place wins. A first pass finds which that is. */
static bool replace_in_order(Device device, DType dtype, IndirectParameters p,
                             const IndirectAxis *axes, int count) {
    set_axes(&p, axes, count, true);
    p.claim_bits = 65 - __builtin_clzll(p.count - 1);
    const int64_t capacity = INT64_C(1) << smaller(p.claim_bits, 62);
    Allocation table;
    if (!cuda_scratch(device, capacity, sizeof(Claim), &table))
        return false;
    p.claims = (Claim *)table.data;
    bool queued = fill(device, DTYPE_UINT8, &(FillJob){table.data, capacity * sizeof(Claim), 1}) &&
                  launch_indirect(device, DTYPE_INT64, INDIRECT_CLAIM, &p);
    set_axes(&p, axes, count, false);
    queued = queued && launch_indirect(device, dtype, REPLACE, &p);
    cuda_release_scratch(&table);
    return queued;
}

/* Rounding makes floats depend on the order. Up to MAX_LINKS offsets keep the CPU's. */
static bool accumulate_floats(Device device, DType dtype, int variant, IndirectParameters p,
                              const IndirectAxis *axes, int count) {
    set_axes(&p, axes, count, true);
    if (p.count > MAX_LINKS) {
        set_axes(&p, axes, count, false);
        return launch_indirect(device, dtype, variant, &p);
    }
    Allocation links;
    if (!cuda_scratch(device, p.count, sizeof(Link), &links))
        return false;
    p.links = (Link *)links.data;
    bool queued = launch_indirect(device, DTYPE_INT64, INDIRECT_LINK, &p);
    set_axes(&p, axes, count, false);
    queued = queued && launch_indirect(device, dtype, variant, &p);
    cuda_release_scratch(&links);
    return queued;
}

/* Whether two offsets that name one place could bring it different values. */
static bool order_matters(const IndirectAxis *axes, int count) {
    for (int a = 0; a < count; a++)
        if (axes[a].offsets_step && axes[a].part_step)
            return true;
    return false;
}

static bool move_along(Device device, DType dtype, int variant, IndirectParameters p,
                       const IndirectAxis *axes, int count) {
    if (LIKELY(count <= INDIRECT_AXES)) {
        if (variant == REPLACE && order_matters(axes, count))
            return replace_in_order(device, dtype, p, axes, count);
        if ((variant == ADD || variant == MULTIPLY) && dtype_is_float(dtype) &&
            order_matters(axes, count))
            return accumulate_floats(device, dtype, variant, p, axes, count);
        set_axes(&p, axes, count, false);
        return launch_indirect(device, dtype, variant, &p);
    }
    const bool reads = variant == INDIRECT_READ;
    for (int64_t i = 0; i < axes->size; i++) {
        if (!move_along(device, dtype, variant, p, axes + 1, count - 1))
            return false;
        p.to += (reads ? axes->part_step : axes->whole_step) * dtype_size(dtype);
        if (p.from)
            p.from += (reads ? axes->whole_step : axes->part_step) * dtype_size(dtype);
        if (p.offsets)
            p.offsets += axes->offsets_step;
    }
    return true;
}

static bool move(Device device, const IndirectJob *job, DType dtype, int variant) {
    static const DeferredError changed = {
        AS_RUNTIME_ERROR, "backward",
        "the Variables that were saved for the gradient have changed: %S is no position"};
    IndirectParameters p = {.to = job->to,
                            .from = job->is_from_host ? NULL : job->from,
                            .offsets = job->offsets,
                            .limit = job->offsets ? job->limit : 1};
    if (job->is_from_host)
        memcpy(&p.constant, job->from, dtype_size(dtype));
    return cuda_fault_site(device, changed, &p.fault) &&
           move_along(device, dtype, variant, p, job->walk.axes, job->walk.count);
}

static bool read_places(Device device, DType dtype, void *job) {
    return move(device, job, bits_of(dtype), INDIRECT_READ);
}

static bool write_places(Device device, DType dtype, void *context) {
    const IndirectJob *job = context;
    return move(device, job, job->combine == REPLACE ? bits_of(dtype) : dtype, job->combine);
}

/* Rearranging. */

/* Enough to fill a device with one piece. Each smaller piece gets as many, which mostly idle. */
#define MAX_BLOCKS_PER_PIECE 1024

static bool join_pieces(Device device, DType dtype, void *context) {
    const JoinJob *job = context;
    int64_t widest = 0;
    for (int64_t i = 0; i < job->count; i++)
        widest = job->pieces[i].columns > widest ? job->pieces[i].columns : widest;
    Grid grid = grid_for_items(job->rows * widest);
    grid.blocks = (Dim3){smaller(grid.blocks.x, MAX_BLOCKS_PER_PIECE), job->count, 1};
    return launch(device, "join", bits_of(dtype), 0, grid, job);
}

static bool zero_triangle(Device device, DType dtype, void *context) {
    const TriangleJob *job = context;
    return launch(device, "triangle", bits_of(dtype), 0, grid_for_items(job->count), job);
}

void cuda_install_indexing(void) {
    kernel_positions.on_cuda = find_positions;
    kernel_coordinates.on_cuda = find_coordinates;
    kernel_nonzero.on_cuda = find_nonzero;
    kernel_fill.on_cuda = fill;
    kernel_indirect_read.on_cuda = read_places;
    kernel_indirect_write.on_cuda = write_places;
    kernel_indirect_read.suits_cuda = kernel_indirect_write.suits_cuda = cuda_suits_real;
    kernel_join.on_cuda = join_pieces;
    kernel_triangle.on_cuda = zero_triangle;
}
