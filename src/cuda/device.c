#include "cuda/device.h"

#include "cuda/allocators.h"
#include "cuda/compute.h"
#include "cuda/history.h"
#include "kernels/bags.h"
#include "kernels/convolution.h"
#include "kernels/generate.h"
#include "kernels/grid_sample.h"
#include "kernels/layer_norm.h"
#include "kernels/nll_loss.h"
#include "kernels/pooling.h"
#include "kernels/resample.h"
#include "kernels/rnn_cell.h"
#include "variable/variable.h"

/* Lazy copies. An eager copy would have had memory of its own, and so would have needed no care
 * about the streams of the others. An extent's recorded streams therefore serve a second purpose:
 * they are those on which some holder may still be reading. */

static Stream *stream_for(const Allocation *memory) {
    return current_stream(memory->owner->device);
}

static bool note_use(const Allocation *memory) {
    return allocation_record_stream(memory, stream_for(memory));
}

static bool await_users(const Allocation *memory) {
    const Extent *extent = extent_of(memory);
    if (!extent)
        return true;
    for (const StreamUse *use = extent->uses; use; use = use->next)
        if (!stream_wait_for(stream_for(memory), use->stream))
            return false;
    return stream_wait_for(stream_for(memory), extent->stream) && note_use(memory);
}

static bool inherit_users(const Allocation *heir, const Allocation *memory) {
    const Extent *extent = extent_of(memory);
    if (!extent)
        return true;
    for (const StreamUse *use = extent->uses; use; use = use->next)
        if (!allocation_record_stream(heir, use->stream))
            return false;
    return allocation_record_stream(heir, extent->stream);
}

static bool has_other_users(const Allocation *memory) {
    const Extent *extent = extent_of(memory);
    return extent && extent->uses;
}

static uint32_t current_stream_id(Device device) {
    return current_stream(device)->id;
}

static bool hold_other_streams(Device device) {
    return streams_wait_for(current_stream(device));
}

static bool finish_current_stream(Device device) {
    return stream_finish(current_stream(device));
}

/* Running out. */

typedef struct {
    char text[24];
} SizeText;

static SizeText size_text(double nbytes) {
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    int unit = 0;
    for (; nbytes >= 1024; unit++)
        nbytes /= 1024;
    SizeText result;
    snprintf(result.text, sizeof result.text, "%.*f %s", unit ? 2 : 0, nbytes, units[unit]);
    return result;
}

static void *fail_out_of_memory(const Allocator *allocator, size_t nbytes) {
    Device device = allocator->device;
    size_t available, total;
    if (!cuda_enter(device))
        return NULL;
    bool is_known = CUDA_CALL(cuMemGetInfo, &available, &total);
    cuda_leave();
    if (!is_known)
        return NULL;
    history_note_refusal(current_stream(device), nbytes, available);
    const MemoryStats *stats = &device_stats[device];
    size_t allocated = statistic_current(&stats->block_bytes);
    size_t cached = statistic_current(&stats->segment_bytes) - allocated;
    char limit[96] = "";
    if (stats->limit != SIZE_MAX)
        snprintf(limit, sizeof limit, ", under a limit of %s (set_per_process_memory_fraction)",
                 size_text(stats->limit).text);
    const char *advice =
        cached >= nbytes
            ? "The cached memory lies in pieces between live Variables or on other streams: try "
              "making long-lived Variables first, or set_allocator('stream_ordered')"
            : "Try a smaller batch, or deleting Variables and graphs that are no longer needed";
    return fail(OutOfMemoryError,
                "CUDA out of memory: the %s allocator could not provide %s (%zu bytes) on %s. "
                "varlib has %s allocated and %s cached%s, and the device has %s free of %s. %s. "
                "varlib.cuda.draw_memory(path) shows what is there.",
                allocator->name, size_text(nbytes).text, nbytes, device_name(device),
                size_text(allocated).text, size_text(cached).text, limit, size_text(available).text,
                size_text(total).text, advice);
}

void cuda_install_device(Device device, CUcontext context) {
    static const CudaHooks hooks = {
        .flush = cuda_flush,
        .fail_out_of_memory = fail_out_of_memory,
        .note_use = note_use,
        .await_users = await_users,
        .inherit_users = inherit_users,
        .hold_other_streams = hold_other_streams,
        .finish_current_stream = finish_current_stream,
        .finish_all_streams = streams_finish_quietly,
        .has_other_users = has_other_users,
        .current_stream_id = current_stream_id,
    };
    if (cuda_contexts[device])
        return;
    cuda_hooks = &hooks;
    cuda_contexts[device] = context;
    kernel_product.on_cuda = cuda_product;
    kernel_batched_product.on_cuda = cuda_batched_product;
    kernel_cross.on_cuda = cuda_cross;
    kernel_batched_product.suits_cuda = kernel_cross.suits_cuda = cuda_suits_real;
    kernel_update_batch.on_cuda = cuda_update_batch;
    kernel_map.on_cuda = cuda_map;
    kernel_map.suits_cuda = cuda_suits_map;
    kernel_layer_norm.on_cuda = cuda_layer_norm;
    kernel_convolve.on_cuda = cuda_convolve;
    kernel_pool.on_cuda = cuda_pool;
    kernel_resample.on_cuda = cuda_resample;
    kernel_grid_sample.on_cuda = cuda_grid_sample;
    kernel_bags.on_cuda = cuda_bags;
    kernel_rnn_cell.on_cuda = cuda_rnn_cell;
    kernel_nll_loss.on_cuda = cuda_nll_loss;
    kernel_transfer.on_cuda = cuda_transfer;
    kernel_generate.on_cuda = cuda_generate;
    kernel_sample.on_cuda = cuda_sample;
    kernel_along_dim.on_cuda = cuda_along_dim;
    kernel_along_dim.suits_cuda = cuda_suits_real;
    kernel_forbid.on_cuda = cuda_forbid;
    cuda_install_indexing();
    streams_open(device);
    cuda_allocators_open(device);
}
