/* The driver can copy runs and rectangles of bytes, and fill runs. Any other copy or fill within a
 * device is a kernel, and so is the packing of scattered elements for the host. Between devices, or
 * where NVRTC is missing, another dtype or another order is dealt with on the host, in a staging
 * buffer. */
#include "cuda/copy.h"

#include "base/scalar.h"
#include "cuda/compute.h"
#include "cuda/faults.h"
#include "kernels/map_job.h"

#define MAX_PITCH INT32_MAX
/* Reading up to this many times the elements, gaps and all, beats picking them out. */
#define READ_THROUGH_FACTOR 4
/* More calls to the driver than this cost more than packing the elements on the device. */
#define MOST_PIECES 8

/* Runs of bytes. */

/* In the context of the target, or of the source if the target is the CPU. */
static bool queue_run(Device to, void *target, Device from, const void *source, size_t nbytes) {
    CUstream stream = current_stream(to == DEVICE_CPU ? from : to)->handle;
    if (to == DEVICE_CPU)
        return CUDA_CALL(cuMemcpyDtoHAsync, target, source, nbytes, stream);
    if (from == DEVICE_CPU)
        return CUDA_CALL(cuMemcpyHtoDAsync, target, source, nbytes, stream);
    if (from == to)
        return target == source || CUDA_CALL(cuMemcpyDtoDAsync, target, source, nbytes, stream);
    return CUDA_CALL(cuMemcpyPeerAsync, target, cuda_contexts[to], source, cuda_contexts[from],
                     nbytes, stream);
}

bool cuda_queue_copy(Device to, void *target, Device from, const void *source, size_t nbytes) {
    /* A copy between devices takes its place in the order of both their streams. */
    bool is_peer = device_is_cuda(to) && device_is_cuda(from) && to != from;
    if (is_peer)
        cuda_share_faults(to, from);
    if (is_peer && !stream_wait_for(current_stream(to), current_stream(from)))
        return false;
    if (!cuda_enter(to == DEVICE_CPU ? from : to))
        return false;
    bool queued = queue_run(to, target, from, source, nbytes);
    cuda_leave();
    return queued && (!is_peer || stream_wait_for(current_stream(from), current_stream(to)));
}

static bool queue_whole(Device Py_UNUSED(device), DType dtype, void *context) {
    const TransferJob *job = context;
    return cuda_queue_copy(job->to, job->out.data, job->from, job->in.data,
                           shape_checked_numel(job->in.shape) * dtype_size(dtype));
}

Kernel kernel_queue_transfer = {"queue_transfer", .on_cuda = queue_whole, TAKES_ANY_DTYPE};

/* The driver fills with patterns of one, two or four bytes. */
static bool can_fill_with(const Element *element, DType dtype) {
    return dtype_size(dtype) <= 4 ||
           !memcmp(element->bytes, element->bytes + 4, dtype_size(dtype) - 4);
}

static bool queue_fill(Device device, void *target, const Element *element, DType dtype,
                       size_t count) {
    CUstream stream = current_stream(device)->handle;
    uint16_t half;
    uint32_t word;
    memcpy(&half, element, sizeof half);
    memcpy(&word, element, sizeof word);
    if (!cuda_enter(device))
        return false;
    size_t size = dtype_size(dtype);
    bool queued = size == 1 ? CUDA_CALL(cuMemsetD8Async, target, element->bytes[0], count, stream)
                  : size == 2
                      ? CUDA_CALL(cuMemsetD16Async, target, half, count, stream)
                      : CUDA_CALL(cuMemsetD32Async, target, word, count * (size / 4), stream);
    cuda_leave();
    return queued;
}

/* Packing: the distinct elements of a layout on the device, side by side in their memory order. */

typedef struct {
    int64_t count;
    int64_t packed_strides[MAX_DIMS]; /* for the layout's own dimensions */
    /* The device's side, merged as far as it goes. The innermost dimension comes first. */
    int ndim;
    int64_t sizes[MAX_DIMS], strides[MAX_DIMS];
} Packing;

static void plan_packing(Shape shape, const int64_t *strides, Packing *packing) {
    int order[MAX_DIMS], used = 0;
    for (int d = 0; d < shape.ndim; d++) {
        packing->packed_strides[d] = 0;
        if (shape.sizes[d] == 1 || strides[d] == 0)
            continue;
        int at = used++;
        for (; at > 0 && strides[order[at - 1]] > strides[d]; at--)
            order[at] = order[at - 1];
        order[at] = d;
    }
    packing->count = 1;
    packing->ndim = 0;
    for (int i = 0; i < used; i++) {
        int d = order[i], last = packing->ndim - 1;
        packing->packed_strides[d] = packing->count;
        packing->count *= shape.sizes[d];
        if (last >= 0 && strides[d] == packing->strides[last] * packing->sizes[last]) {
            packing->sizes[last] *= shape.sizes[d];
        } else {
            packing->sizes[packing->ndim] = shape.sizes[d];
            packing->strides[packing->ndim++] = strides[d];
        }
    }
}

static Packing one_run(int64_t count) {
    return (Packing){.count = count, .ndim = 1, .sizes = {count}, .strides = {1}};
}

static bool is_one_run(const Packing *packing) {
    return packing->ndim == 0 || (packing->ndim == 1 && packing->strides[0] == 1);
}

/* Whether each element of the input lies as far from the first as the output's does. */
static bool lie_alike(Shape out, const int64_t *out_strides, Shape in, const int64_t *in_strides) {
    for (int d = out.ndim - 1, e = in.ndim - 1; d >= 0; d--, e--)
        if (out.sizes[d] > 1 && (e < 0 || in.sizes[e] == 1 || in_strides[e] != out_strides[d]))
            return false;
    return true;
}

/* Between a device and packed host memory. */

typedef struct {
    Device device;
    bool is_upload;
    char *host; /* moves on as pieces are queued */
    size_t item_size, width, height, pitch;
    int piece_ndim; /* the packing's dimensions that one driver call covers */
} Transfer;

static bool queue_piece(Transfer *transfer, char *address) {
    Device device = transfer->device;
    char *host = transfer->host;
    transfer->host += transfer->width * transfer->height;
    if (transfer->height == 1)
        return transfer->is_upload ? queue_run(device, address, DEVICE_CPU, host, transfer->width)
                                   : queue_run(DEVICE_CPU, host, device, address, transfer->width);
    CudaPlane near = {.memory_type = CU_MEMORYTYPE_HOST, .host = host, .pitch = transfer->width};
    CudaPlane far = {
        .memory_type = CU_MEMORYTYPE_DEVICE, .device = address, .pitch = transfer->pitch};
    CudaCopy2D copy = {transfer->is_upload ? near : far, transfer->is_upload ? far : near,
                       transfer->width, transfer->height};
    return CUDA_CALL(cuMemcpy2DAsync, &copy, current_stream(device)->handle);
}

static bool queue_pieces(Transfer *transfer, const Packing *packing, int ndim, char *address) {
    if (ndim == transfer->piece_ndim)
        return queue_piece(transfer, address);
    size_t step = packing->strides[ndim - 1] * transfer->item_size;
    for (int64_t i = 0; i < packing->sizes[ndim - 1]; i++)
        if (!queue_pieces(transfer, packing, ndim - 1, address + i * step))
            return false;
    return true;
}

/* False with no exception if the kernel or the memory cannot be had: copies need neither. */
static bool prepare_to_pack(Device device, DType dtype, size_t nbytes, Allocation *scratch) {
    if (PyErr_Occurred() || !cuda_can_compile())
        return false;
    if (cuda_load_copy(device, dtype))
        return cuda_spare_scratch(device, nbytes, scratch);
    if (PyErr_ExceptionMatches(PyExc_RuntimeError))
        PyErr_Clear();
    return false;
}

/* One run of bytes between the host and `scratch`, and a kernel between that and the elements. */
static bool queue_packed(const Transfer *transfer, const Packing *packing, DType dtype,
                         char *address, char *scratch) {
    const Device device = transfer->device;
    const Shape shape = {packing->ndim, packing->sizes};
    const size_t nbytes = packing->count * transfer->item_size;
    int64_t packed[MAX_DIMS];
    for (int d = 0; d < shape.ndim; d++)
        packed[d] = d ? packed[d - 1] * shape.sizes[d - 1] : 1;
    if (transfer->is_upload)
        return queue_run(device, scratch, DEVICE_CPU, transfer->host, nbytes) &&
               cuda_convert(device, &(Output){address, dtype, shape, packing->strides},
                            &(Input){scratch, dtype, shape, packed}, false);
    return cuda_convert(device, &(Output){scratch, dtype, shape, packed},
                        &(Input){address, dtype, shape, packing->strides}, false) &&
           queue_run(DEVICE_CPU, transfer->host, device, scratch, nbytes);
}

/* Packs in `scratch` unless that is NULL. */
static bool run_transfer(Transfer *plan, const Packing *packing, DType dtype, char *address,
                         char *scratch) {
    if (!cuda_enter(plan->device))
        return false;
    bool queued = scratch ? queue_packed(plan, packing, dtype, address, scratch)
                          : queue_pieces(plan, packing, packing->ndim, address);
    /* Even after a failure, since the pieces before it still use the host's memory. */
    CUresult waited = driver.cuStreamSynchronize(current_stream(plan->device)->handle);
    cuda_leave();
    return queued && cuda_check("cuStreamSynchronize", waited) &&
           (plan->is_upload || cuda_check_faults(plan->device));
}

/* Touches none of the gaps, which another stream may be writing to, and waits until it is done. */
static bool transfer(Device device, bool is_upload, const char *address, const char *host,
                     DType dtype, const Packing *packing) {
    size_t item_size = dtype_size(dtype);
    Transfer plan = {device, is_upload, (char *)host, item_size, .width = item_size, .height = 1};
    if (packing->ndim > 0 && packing->strides[0] == 1)
        plan.width *= packing->sizes[plan.piece_ndim++];
    if (plan.piece_ndim < packing->ndim) {
        plan.pitch = packing->strides[plan.piece_ndim] * item_size;
        if (plan.pitch >= plan.width && plan.pitch <= MAX_PITCH)
            plan.height = packing->sizes[plan.piece_ndim++];
    }
    const size_t nbytes = packing->count * item_size;
    if (LIKELY(nbytes <= MOST_PIECES * plan.width * plan.height))
        return run_transfer(&plan, packing, dtype, (char *)address, NULL);
    Allocation scratch;
    if (!prepare_to_pack(device, dtype, nbytes, &scratch))
        return !PyErr_Occurred() && run_transfer(&plan, packing, dtype, (char *)address, NULL);
    bool done = run_transfer(&plan, packing, dtype, (char *)address, scratch.data);
    cuda_release_scratch(&scratch);
    return done;
}

/* Not from an allocator, which could run Python code and so move the operands' bytes. */
static char *staging_new(int64_t count, DType dtype) {
    char *staging = PyMem_RawMalloc(count * dtype_size(dtype));
    return staging ? staging : (char *)PyErr_NoMemory();
}

static void copy_on_host(const Output *out, const Input *in) {
    copy_elements(DEVICE_CPU, out, DEVICE_CPU, in);
}

static bool upload(Device device, const Output *out, const Input *in) {
    Packing packing;
    plan_packing(out->shape, out->strides, &packing);
    if (strides_span(in->shape, in->strides) == 1) {
        Element element = {0};
        copy_on_host(&(Output){.data = element.bytes, .dtype = out->dtype},
                     &(Input){.data = in->data, .dtype = in->dtype});
        if (is_one_run(&packing) && can_fill_with(&element, out->dtype))
            return queue_fill(device, out->data, &element, out->dtype, packing.count);
        if (cuda_can_compile())
            return cuda_convert(device, out, &(Input){.data = element.bytes, .dtype = out->dtype},
                                true);
    }
    if (in->dtype == out->dtype &&
        lie_alike(out->shape, packing.packed_strides, in->shape, in->strides))
        return transfer(device, true, out->data, in->data, out->dtype, &packing);
    char *staging = staging_new(packing.count, out->dtype);
    if (!staging)
        return false;
    copy_on_host(&(Output){staging, out->dtype, out->shape, packing.packed_strides}, in);
    bool done = transfer(device, true, out->data, staging, out->dtype, &packing);
    PyMem_RawFree(staging);
    return done;
}

static bool copy_through_staging(Device to, const Output *out, Device from, const Input *in,
                                 const Packing *packing) {
    int64_t span = strides_span(in->shape, in->strides);
    bool reads_through = span / READ_THROUGH_FACTOR <= packing->count;
    Packing fetched = reads_through ? one_run(span) : *packing;
    char *staging = staging_new(fetched.count, in->dtype);
    bool done = staging && transfer(from, false, in->data, staging, in->dtype, &fetched);
    Input staged = {staging, in->dtype, in->shape,
                    reads_through ? in->strides : packing->packed_strides};
    if (done && to == DEVICE_CPU)
        copy_on_host(out, &staged);
    else if (done)
        done = upload(to, out, &staged);
    PyMem_RawFree(staging);
    return done;
}

bool cuda_transfer(Device Py_UNUSED(device), DType Py_UNUSED(dtype), void *context) {
    const TransferJob *job = context;
    const Output *out = &job->out;
    const Input *in = &job->in;
    const Device to = job->to, from = job->from;
    if (shape_checked_numel(out->shape) == 0)
        return true;
    if (from == DEVICE_CPU)
        return upload(to, out, in);
    Packing packing;
    plan_packing(in->shape, in->strides, &packing);
    if (in->dtype == out->dtype &&
        lie_alike(out->shape, out->strides, in->shape, packing.packed_strides)) {
        if (to == DEVICE_CPU)
            return transfer(from, false, in->data, out->data, in->dtype, &packing);
        if (is_one_run(&packing))
            return cuda_queue_copy(to, out->data, from, in->data,
                                   packing.count * dtype_size(in->dtype));
    }
    return to == from && cuda_can_compile() ? cuda_convert(to, out, in, false)
                                            : copy_through_staging(to, out, from, in, &packing);
}
