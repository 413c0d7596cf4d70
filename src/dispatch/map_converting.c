#include "dispatch/map_converting.h"

#include "dispatch/copy.h"
#include "dispatch/map_broadcast.h"
#include "kernels/converting_map.h"
#include "kernels/cpu/parallel.h"

static bool has_large_conversion(int arity, DType dtype, Variable *const *operands) {
    for (int i = 0; i < arity; i++)
        if (operands[i]->dtype != dtype && operands[i]->numel > MAX_COPIED_ELEMENTS)
            return true;
    return false;
}

/* Tiles suit only operands that run along their rows. */
static bool suits_tiles(int arity, const Variable *out, Variable *const *operands) {
    if (out->numel <= MAX_COPIED_ELEMENTS || active_modes || out->device != DEVICE_CPU ||
        !(out->flags & IS_CONTIGUOUS))
        return false;
    for (int i = 0; i < arity; i++) {
        const Variable *x = operands[i];
        if (is_batched(x) || !(x->flags & IS_CONTIGUOUS || strides_of(x)[x->ndim - 1] <= 1))
            return false;
    }
    return !is_batched(out);
}

bool converts_in_tiles(int arity, DType dtype, const Variable *out, Variable *const *operands) {
    return has_large_conversion(arity, dtype, operands) && suits_tiles(arity, out, operands);
}

static bool launch_converting(MapJob *map, DType dtype, AccessKind kind, Variable *out,
                              Variable *const *in) {
    const double nanoseconds = plan_any_axes(map, dtype, out, in);
    ConvertingJob job = {map, parallel_width(nanoseconds)};
    return launch(
        &(Launch){&kernel_converting_map, DEVICE_CPU, dtype, &job,
                  ACCESSES({kind, out, &map->out, 0}, reads(in[0], &map->in[0]),
                           reads(in[1], &map->in[1]), reads(in[2], &map->in[2]),
                           workspace(converting_workspace_bytes(job.width), &job.workspace)),
                  nanoseconds});
}

bool map_in_tiles(const MapKernel *kernel, DType dtype, AccessKind kind, Variable *out,
                  Variable *const *operands) {
    MapJob job = {.kernel = kernel, .out_dtype = out->dtype};
    Variable *in[MAX_INPUTS] = {NULL};
    bool ok = true;
    for (int i = 0; ok && i < kernel->arity; i++) {
        Variable *x = variable_ref(operands[i]);
        if (x->numel == 1)
            job.host_inputs |= (x->dtype != dtype) << i;
        else if (x->numel <= MAX_COPIED_ELEMENTS)
            x = converted_to(dtype, x); /* once, and not for each tile that it is broadcast to */
        if ((ok = (in[i] = x) != NULL))
            job.in_dtypes[i] = x->dtype;
    }
    ok = ok && launch_converting(&job, dtype, kind, out, in);
    for (int i = 0; i < MAX_INPUTS; i++)
        Py_XDECREF(in[i]);
    return ok;
}

static Variable *map_rounded(const MapKernel *kernel, DType half, Variable *const *operands) {
    if (has_large_conversion(kernel->arity, DTYPE_FLOAT32, operands) && !active_modes &&
        kernel->gives != GIVES_COMPLEX) {
        Variable *result = new_broadcast_result(half, kernel->arity, operands);
        if (!result || suits_tiles(kernel->arity, result, operands))
            return result_if(result && map_in_tiles(kernel, DTYPE_FLOAT32, FILL, result, operands),
                             result);
        Py_DECREF(result);
    }
    return converted_to(half, map_planned(kernel, DTYPE_FLOAT32, operands));
}

/* Numbers reach float32 unrounded, except in a predicate: there 0.1 has to equal the half that was
 * made from 0.1. */
Variable *map_widened(const MapKernel *kernel, DType dtype, Variable *const *operands) {
    if (!dtype_is_half(dtype) || !kernel->loops[TARGET_PORTABLE][DTYPE_FLOAT32])
        return fail_unsupported_dtype(dtype);
    if (kernel->gives != GIVES_BOOL)
        return map_rounded(kernel, dtype, operands);
    Variable *in[MAX_INPUTS] = {NULL};
    bool ok = true;
    for (int i = 0; ok && i < kernel->arity; i++)
        ok = (in[i] = converted_to(dtype, variable_ref(operands[i]))) != NULL;
    Variable *result = ok ? map_planned(kernel, DTYPE_FLOAT32, in) : NULL;
    for (int i = 0; i < MAX_INPUTS; i++)
        Py_XDECREF(in[i]);
    return result;
}
