#include "dispatch/launch.h"

#include "dispatch/copy.h"
#include "dispatch/vmap.h"
#include "variable/tangents.h"

static bool writes_to_existing(const Access *access) {
    return access->variable && (access->kind == UPDATE || access->kind == OVERWRITE);
}

/* Obtains all the memory, which can run Python code, and only then takes the pointers. */
static bool bind_pointers(const Launch *call, Storage **workspace) {
    const Access *const end = call->accesses + call->access_count;
    for (const Access *access = call->accesses; access < end; access++)
        if (access->kind == WORKSPACE && access->offset && call->device == DEVICE_CPU &&
            !(*workspace = storage_new(DEVICE_CPU, access->offset)))
            return false;
    /* Separating one lazy copy may let other code clone one that came before it. */
    for (const Access *next = call->accesses; next < end;) {
        const Access *access = next++;
        if (!writes_to_existing(access) || !access->variable->storage->shared)
            continue;
        gil_keepers++;
        const bool is_separate =
            storage_materialize(access->variable->storage,
                                access->kind == OVERWRITE ? DISCARD_CONTENTS : KEEP_CONTENTS);
        gil_keepers--;
        if (!is_separate)
            return false;
        next = call->accesses;
    }
    for (const Access *access = call->accesses; access < end; access++) {
        bind_pointer(access);
        if (access->kind == WORKSPACE && *workspace)
            memcpy(access->pointer, &(*workspace)->memory.data, sizeof(char *));
    }
    return true;
}

static void release_gil_if_long(ReleasedGil *gil, const Launch *call) {
    Variable *variables[MAX_HELD_VARIABLES];
    gil->thread = NULL;
    if (call->nanoseconds < RELEASE_GIL_NANOSECONDS || call->access_count > MAX_HELD_VARIABLES)
        return;
    for (int i = 0; i < call->access_count; i++) {
        if (writes_to_existing(&call->accesses[i]))
            return;
        variables[i] = call->accesses[i].variable;
    }
    release_gil(gil, variables, call->access_count);
}

/* All the memory from x's first element to its last, so that the job's strides hold for a copy. */
static Variable *span_of(Variable *x) {
    const int64_t span = variable_span_bytes(x) / dtype_size(x->dtype);
    return variable_alias_as(x, (Shape){1, &span}, NULL, x->offset);
}

/* The CPU's function runs on copies, for which the host waits. It must fill all of a result. */
static bool cpu_fallback(const Launch *call, bool (*run)(const Launch *call)) {
    Access accesses[MAX_HELD_VARIABLES];
    Variable *spans[MAX_HELD_VARIABLES] = {0}, *copies[MAX_HELD_VARIABLES] = {0};
    bool ok = call->access_count <= MAX_HELD_VARIABLES || fail_no_device_kernel(call->device);
    for (int i = 0; ok && i < call->access_count; i++) {
        accesses[i] = call->accesses[i];
        Variable *x = accesses[i].variable;
        if (!x || x->device == DEVICE_CPU || !(ok = (spans[i] = span_of(x)) != NULL))
            continue;
        accesses[i].variable = copies[i] =
            accesses[i].kind == FILL ? variable_new(x->dtype, DEVICE_CPU, shape_of(spans[i]), NULL)
                                     : copy_new(spans[i], x->dtype, DEVICE_CPU);
        ok = copies[i] != NULL;
    }
    Launch on_cpu = *call;
    on_cpu.device = DEVICE_CPU;
    on_cpu.accesses = accesses;
    ok = ok && run(&on_cpu);
    for (int i = 0; i < MAX_HELD_VARIABLES; i++) {
        if (ok && copies[i] && accesses[i].kind != READ)
            ok = copy_into(spans[i], copies[i]);
        Py_XDECREF(spans[i]);
        Py_XDECREF(copies[i]);
    }
    return ok;
}

static bool needs_cpu_fallback(const Launch *call) {
    const Kernel *kernel = call->kernel;
    return device_is_cuda(call->device) &&
           (!kernel->on_cuda ||
            (kernel->suits_cuda && !kernel->suits_cuda(call->dtype, call->job)));
}

bool launch_plain(const Launch *call) {
    if (needs_cpu_fallback(call))
        return cpu_fallback(call, launch_plain);
    Storage *workspace = NULL;
    int64_t outcome = KERNEL_FAILED;
    if (bind_pointers(call, &workspace)) {
        ReleasedGil gil;
        release_gil_if_long(&gil, call);
        outcome = run_on_device(call->kernel, call->device, call->dtype, call->job);
        reacquire_gil(&gil);
    }
    if (workspace)
        storage_release(workspace);
    if (call->outcome)
        *call->outcome = outcome;
    return outcome != KERNEL_FAILED;
}

bool launch_unbatched(const Launch *call) {
    return has_mode() ? current_mode->launch(call) : launch_plain(call);
}

/* Only `apply` and `assign` pass tangents on, and they hide the levels from their kernels. Any
 * other kernel that writes floats would leave a tangent out, or out of date. */
static bool check_loses_no_tangent(const Launch *call) {
    bool meets_tangent = false, writes_floats = false;
    for (int i = 0; i < call->access_count; i++) {
        const Variable *x = call->accesses[i].variable;
        meets_tangent |= x && has_visible_tangent(x);
        writes_floats |= x && call->accesses[i].kind != READ && dtype_is_inexact(x->dtype);
    }
    return !meets_tangent || !writes_floats ||
           fail(PyExc_NotImplementedError,
                "forward mode cannot follow this operation; detach() its operands if they are to "
                "be constants");
}

bool launch_any(const Launch *call) {
    if (!dtype_is_plain(call->dtype) && !(call->kernel->extra_dtypes >> call->dtype & 1))
        return fail_unsupported_dtype(call->dtype);
    if (in_forward_mode() && !check_loses_no_tangent(call))
        return false;
    if (LIKELY(!batches_alive))
        return launch_unbatched(call);
    /* The copies come first, since their samples lie at other distances than the originals'. */
    return needs_cpu_fallback(call) ? cpu_fallback(call, launch_batched) : launch_batched(call);
}
