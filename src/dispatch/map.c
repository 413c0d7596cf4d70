/* Elementwise kernels: each call takes the shortest of several paths that suits its operands. */
#include "dispatch/launch.h"

#include "dispatch/short_map.h"
#include "variable/gil.h"

/* The short path: one call of a loop, for CPU operands that can each be walked with one stride. */

typedef struct {
    int64_t steps[1 + MAX_INPUTS];
    const char *data[MAX_INPUTS];
    Element converted[MAX_INPUTS];
} FlatCall;

ALWAYS_INLINE bool find_step(const Variable *x, const Variable *model, DType dtype, int64_t *step) {
    if (x->device != DEVICE_CPU)
        return false;
    *step = 0;
    if (x->numel == 1)
        return x->ndim <= model->ndim;
    if (x->dtype != dtype || (x != model && !shape_equal(shape_of(x), shape_of(model))))
        return false;
    if (LIKELY(x->flags & IS_CONTIGUOUS) || x->ndim == 1 || (x->ndim == 2 && x->sizes[1] == 1)) {
        *step = x->flags & IS_CONTIGUOUS ? 1 : strides_of(x)[0];
        return true;
    }
    return strides_span(shape_of(x), strides_of(x)) == 1;
}

ALWAYS_INLINE bool plan_flat(FlatCall *call, int arity, DType dtype, Variable *const *operands,
                             const Variable *model) {
    if (UNLIKELY(model->numel > SHORT_PATH_ELEMENTS))
        return false;
    call->steps[0] = 1;
    for (int i = 0; i < arity; i++)
        if (!find_step(operands[i], model, dtype, &call->steps[1 + i]))
            return false;
    return true;
}

ALWAYS_INLINE void run_flat(FlatCall *call, const MapKernel *kernel, int arity, DType dtype,
                            Variable *const *operands, char *out, int64_t count) {
    if (UNLIKELY(count == 0))
        return;
    for (int i = 0; i < arity; i++) {
        const Variable *x = operands[i];
        call->data[i] = variable_read(x);
        if (x->dtype == dtype)
            continue;
        if (x->dtype == DTYPE_FLOAT64 && dtype == DTYPE_FLOAT32)
            call->converted[i].single = (float)*(const double *)call->data[i];
        else
            scalar_store(&call->converted[i], dtype, scalar_load(call->data[i], x->dtype));
        call->data[i] = call->converted[i].bytes;
    }
    kernel->loops[cpu_target][dtype](out, call->data, call->steps, count);
}

/* The path for a small matrix and operands that broadcast to it: one call of a loop for each row.
 */

/* Beyond this the iterator's merging of dimensions can pay for its set-up. */
#define MAX_SHORT_ROWS 16

/* False unless the operand is at most a matrix on the CPU, and agrees with sizes[0] by sizes[1]. */
ALWAYS_INLINE bool widen_to_fit(const Variable *x, DType dtype, int64_t *sizes, int64_t *steps) {
    if (x->ndim > 2 || x->dtype != dtype || x->device != DEVICE_CPU || x->numel == 0)
        return false;
    for (int axis = 0; axis < 2; axis++) {
        int d = x->ndim - 2 + axis;
        int64_t size = d < 0 ? 1 : x->sizes[d];
        steps[axis] = size == 1 ? 0 : strides_of(x)[d];
        if (sizes[axis] == 1)
            sizes[axis] = size;
        else if (size != 1 && size != sizes[axis])
            return false;
    }
    /* Any other order of memory would be passed on to the result. */
    return x->ndim < 2 || x->flags & IS_CONTIGUOUS || !strides_of(x)[0] ||
           strides_of(x)[0] > strides_of(x)[1];
}

/* False if the operands are of another kind. */
ALWAYS_INLINE bool map_by_rows(const MapKernel *kernel, int arity, DType dtype,
                               Variable *const *operands, Variable **result) {
    int64_t sizes[2] = {1, 1}, steps[MAX_INPUTS][2], along_row[1 + MAX_INPUTS] = {1};
    bool is_matrix = false;
    for (int i = 0; i < arity; i++) {
        if (!widen_to_fit(operands[i], dtype, sizes, steps[i]))
            return false;
        is_matrix |= operands[i]->ndim == 2;
        along_row[1 + i] = steps[i][1];
    }
    if (!is_matrix || sizes[0] > MAX_SHORT_ROWS || sizes[1] == 1 ||
        sizes[1] > SHORT_PATH_ELEMENTS / MAX_SHORT_ROWS)
        return false;
    DType result_dtype = kernel->gives_bool ? DTYPE_BOOL : dtype;
    if (!(*result = variable_new(result_dtype, DEVICE_CPU, (Shape){2, sizes}, NULL)))
        return true;
    Loop loop = kernel->loops[cpu_target][dtype];
    char *out = variable_fresh_data(*result);
    const char *data[MAX_INPUTS];
    for (int i = 0; i < arity; i++)
        data[i] = variable_read(operands[i]);
    int64_t item_size = dtype_size(dtype), row_bytes = sizes[1] * dtype_size(result_dtype);
    for (int64_t rows = sizes[0]; rows > 0; rows--, out += row_bytes) {
        loop(out, data, along_row, sizes[1]);
        for (int i = 0; i < arity; i++)
            data[i] += steps[i][0] * item_size;
    }
    return true;
}

/* The general path. */

static bool broadcast_shapes(int arity, Variable *const *operands, Layout *result) {
    result->ndim = 0;
    for (int i = 0; i < arity; i++) {
        if (!shape_broadcast(result->sizes, &result->ndim, shape_of(operands[i]))) {
            const Variable *earlier = operands[0];
            return fail(PyExc_RuntimeError, "shapes %s%s%s and %s cannot be broadcast together",
                        SHAPE_TEXT(earlier), i > 1 ? ", " : "",
                        i > 1 ? SHAPE_TEXT(operands[1]) : "", SHAPE_TEXT(operands[i]));
        }
    }
    return true;
}

/* An expanded operand, such as the gradient of a sum, may have no two dimensions to order. */
static bool has_memory_order(const Variable *x) {
    int strided = 0;
    for (int d = 0; d < x->ndim; d++)
        strided += strides_of(x)[d] != 0;
    return strided >= 2;
}

/* As in PyTorch, a result keeps the memory order of its first operand of full shape with one. */
static const int64_t *choose_strides(int arity, Variable *const *operands, Layout *result) {
    for (int i = 0; i < arity; i++) {
        if (!shape_equal(shape_of(operands[i]), layout_shape(result)) ||
            !has_memory_order(operands[i]))
            continue;
        if (operands[i]->flags & IS_CONTIGUOUS)
            return NULL;
        dense_strides_like(layout_shape(result), strides_of(operands[i]), result->strides);
        return result->strides;
    }
    return NULL;
}

static bool convert_operands(int arity, DType dtype, Variable *const *operands,
                             Variable **converted) {
    for (int i = 0; i < arity; i++) {
        Variable *x = operands[i];
        converted[i] = x->dtype == dtype ? variable_ref(x) : copy_new(x, dtype, x->device);
        if (!converted[i])
            return false;
    }
    return true;
}

/* `out` is write access to the result. */
static bool run_general(const MapKernel *kernel, Device device, Variable *result, const Output *out,
                        Variable *const operands[MAX_INPUTS]) {
    Input inputs[MAX_INPUTS];
    unsigned host_inputs = 0;
    for (int i = 0; i < kernel->arity; i++) {
        inputs[i] = input_of(operands[i]);
        host_inputs |= (operands[i]->device == DEVICE_CPU) << i;
    }
    ReleasedGil gil;
    release_gil_for(&gil, result->numel * map_nanoseconds(kernel, operands[0]->dtype),
                    (Variable *[]){result, operands[0], operands[1], operands[2]}, 1 + MAX_INPUTS);
    bool done = backend_map(device, kernel, out, inputs, host_inputs);
    reacquire_gil(&gil);
    return done;
}

static void release_operands(Variable **operands) {
    for (int i = 0; i < MAX_INPUTS; i++)
        Py_XDECREF(operands[i]);
}

static OUT_OF_LINE Variable *map_general(const MapKernel *kernel, DType dtype,
                                         Variable *const *operands) {
    Layout layout;
    Device device;
    if (!broadcast_shapes(kernel->arity, operands, &layout) ||
        !common_device(operands, kernel->arity, &device))
        return NULL;
    Variable *converted[MAX_INPUTS] = {0}, *result = NULL;
    if (convert_operands(kernel->arity, dtype, operands, converted))
        result =
            variable_new(kernel->gives_bool ? DTYPE_BOOL : dtype, device, layout_shape(&layout),
                         choose_strides(kernel->arity, operands, &layout));
    if (result) {
        Output out = fresh_output_of(result);
        if (!run_general(kernel, device, result, &out, converted))
            Py_CLEAR(result);
    }
    release_operands(converted);
    return result;
}

ALWAYS_INLINE Variable *map_with_arity(const MapKernel *kernel, int arity, DType dtype,
                                       Variable *const *operands) {
    const Variable *model = operands[0];
    for (int i = 1; i < arity; i++)
        if (model->numel == 1 && operands[i]->ndim >= model->ndim)
            model = operands[i];
    FlatCall call;
    Variable *result;
    if (!plan_flat(&call, arity, dtype, operands, model))
        return map_by_rows(kernel, arity, dtype, operands, &result)
                   ? result
                   : map_general(kernel, dtype, operands);
    result =
        variable_new(kernel->gives_bool ? DTYPE_BOOL : dtype, DEVICE_CPU, shape_of(model), NULL);
    if (LIKELY(result))
        run_flat(&call, kernel, arity, dtype, operands, variable_fresh_data(result), result->numel);
    return result;
}

/* Such as the condition of `where`. Once it is converted, a short path may suit. */
static bool is_small_misfit(const Variable *x, DType dtype) {
    return x->dtype != dtype && x->device == DEVICE_CPU && x->flags & IS_CONTIGUOUS &&
           x->numel > 1 && x->numel <= SHORT_PATH_ELEMENTS;
}

static Variable *map_after_converting(const MapKernel *kernel, DType dtype,
                                      Variable *const *operands, int misfit) {
    Variable *changed[MAX_INPUTS], *result = NULL;
    for (int i = 0; i < kernel->arity; i++)
        changed[i] = operands[i];
    if ((changed[misfit] = copy_contiguous(operands[misfit], dtype)))
        result = map_new(kernel, dtype, changed);
    Py_XDECREF(changed[misfit]);
    return result;
}

static OUT_OF_LINE Variable *map_unlike(const MapKernel *kernel, DType dtype,
                                        Variable *const *operands) {
    for (int i = 0; i < kernel->arity; i++)
        if (UNLIKELY(is_small_misfit(operands[i], dtype)))
            return map_after_converting(kernel, dtype, operands, i);
    if (kernel->arity == 2)
        return map_with_arity(kernel, 2, dtype, operands);
    return kernel->arity == 1 ? map_with_arity(kernel, 1, dtype, operands)
                              : map_with_arity(kernel, 3, dtype, operands);
}

ALWAYS_INLINE Variable *map_any(const MapKernel *kernel, int arity, DType dtype,
                                Variable *const *operands) {
    const Variable *model = short_map_model(arity, operands);
    return model && model->dtype == dtype ? short_map_new(kernel, arity, operands, model)
                                          : map_unlike(kernel, dtype, operands);
}

Variable *map_new(const MapKernel *kernel, DType dtype, Variable *const *operands) {
    if (UNLIKELY(!kernel->loops[TARGET_PORTABLE][dtype]))
        return fail_unsupported_dtype(dtype);
    if (kernel->arity == 2)
        return map_any(kernel, 2, dtype, operands);
    return kernel->arity == 1 ? map_any(kernel, 1, dtype, operands)
                              : map_any(kernel, 3, dtype, operands);
}

/* Writing into an existing Variable. It keeps the GIL, since other threads' ops trust indices and
 * masks to stay as they were when they were checked or counted. */

static bool can_write_directly(const MapKernel *kernel, DType dtype, Variable *const *operands) {
    const Variable *target = operands[0];
    if (target->dtype != dtype || (kernel->gives_bool && dtype != DTYPE_BOOL) ||
        !kernel->loops[TARGET_PORTABLE][dtype])
        return false;
    for (int i = 1; i < kernel->arity; i++)
        if (write_could_disturb(target, operands[i]))
            return false;
    return true;
}

bool map_in_place(const MapKernel *kernel, DType dtype, Variable *const *operands) {
    Variable *target = operands[0];
    Output out;
    FlatCall call;
    bool direct = can_write_directly(kernel, dtype, operands);
    if (direct && target->flags & IS_CONTIGUOUS &&
        plan_flat(&call, kernel->arity, dtype, operands, target)) {
        if (!begin_write(target, KEEP_CONTENTS, &out))
            return false;
        run_flat(&call, kernel, kernel->arity, dtype, operands, out.data, target->numel);
        return true;
    }

    Device device;
    if (!common_device(operands, kernel->arity, &device))
        return false;
    if (target->device == DEVICE_CPU && device_is_cuda(device)) /* it is no scalar to be read */
        return fail_mixed_devices(DEVICE_CPU, device);
    for (int i = 1; i < kernel->arity; i++)
        if (!check_assignable(target, operands[i]))
            return false;
    if (!direct) {
        Variable *result = map_new(kernel, dtype, operands);
        bool copied = result && copy_into(target, result);
        Py_XDECREF(result);
        return copied;
    }
    Variable *converted[MAX_INPUTS] = {0};
    gil_keepers++;
    bool done = convert_operands(kernel->arity, dtype, operands, converted) &&
                begin_write(target, KEEP_CONTENTS, &out) &&
                run_general(kernel, device, target, &out, converted);
    gil_keepers--;
    release_operands(converted);
    return done;
}

/* Predicates. */

bool find_any_true(Variable *mask, bool *found) {
    *found = false;
    if (!mask || mask->numel == 0 || mask->device == DEVICE_META)
        return mask != NULL;
    mask = mask->device == DEVICE_CPU ? variable_ref(mask) : copy_new(mask, DTYPE_BOOL, DEVICE_CPU);
    if (!mask)
        return false;
    *found = memchr(variable_read(mask), 1, mask->numel);
    Py_DECREF(mask);
    return true;
}

bool find_forbidden(const MapKernel *predicate, DType dtype, Variable *x,
                    const DeferredError *error, bool *found) {
    if (!device_is_cuda(x->device) || x->numel == 0 || !predicate->loops[TARGET_PORTABLE][dtype]) {
        Variable *mask = map_new(predicate, dtype, (Variable *[MAX_INPUTS]){x});
        bool is_known = find_any_true(mask, found);
        Py_XDECREF(mask);
        return is_known;
    }
    *found = false;
    bool is_ready = x->dtype == dtype && strides_are_dense(shape_of(x), strides_of(x));
    x = is_ready ? variable_ref(x) : copy_new(x, dtype, x->device);
    bool queued = x && backends[x->device].forbid(x->device, predicate, variable_read(x), dtype,
                                                  x->numel, error);
    Py_XDECREF(x);
    return queued;
}
