/* Copies, conversions and overwriting. */
#include "ops/common/vjp.h"

#include "ops/common/in_place.h"
#include "ops/common/jvp.h"
#include "ops/create/transfer.h"

/* Below this, copying at once costs less than sharing now and separating later. */
#define LAZY_CLONE_BYTES ((size_t)16 << 10)

/* clone */

/* The same layout over a clone of the whole storage. */
static Variable *share_storage(FORWARD_ARGUMENTS) {
    Variable *x = in[0];
    if (has_mode() || is_batched(x)) /* a launch must move the bytes */
        return copy_new(x, x->dtype, x->device);
    Storage *storage = storage_clone(x->storage);
    return storage ? variable_adopt(storage, x->dtype, shape_of(x), strides_of(x), x->offset)
                   : NULL;
}

static Variable *clone_forward(FORWARD_ARGUMENTS) {
    Variable *x = in[0];
    bool lazy = x->storage->memory.nbytes >= LAZY_CLONE_BYTES && variable_covers_storage(x) &&
                storage_can_share(x->storage);
    return lazy ? share_storage(op, in, count, params) : copy_new(x, x->dtype, x->device);
}

/* The params are the strides. */
static Variable *copy_forward(FORWARD_ARGUMENTS) {
    return copy_with_strides(in[0], in[0]->dtype, in[0]->device, params);
}

static const Primitive clone_op = {"CloneBackward0", same_gradient, .forward = clone_forward,
                                   .jvp = linear_jvp};
static const Primitive lazy_clone_op = {"CloneBackward0", same_gradient, .forward = share_storage,
                                        .jvp = linear_jvp};
static const Primitive copy_op = {"CloneBackward0", same_gradient, .forward = copy_forward,
                                  .jvp = linear_jvp};

Variable *op_clone(Variable *x) {
    return apply_to(&clone_op, x, NULL);
}

Variable *op_copy(Variable *x, const int64_t *strides) {
    return apply_to(&copy_op, x, strides);
}

static bool wants_row_major(const Argument *format) {
    return !format->is_none && format->format == CONTIGUOUS_FORMAT;
}

static void *call_clone(const Call *call) {
    Variable *x = call->args[0].tensor;
    bool reorders = wants_row_major(&call->args[1]) && !(x->flags & IS_CONTIGUOUS);
    return reorders ? op_contiguous(x) : op_clone(x);
}

static void *call_lazy_clone(const Call *call) {
    return apply_to(&lazy_clone_op, call->args[0].tensor, NULL);
}

Variable *op_contiguous(Variable *x) {
    return !x || x->flags & IS_CONTIGUOUS ? variable_ref(x) : op_copy(x, NULL);
}

static void *call_contiguous(const Call *call) {
    Variable *x = call->args[0].tensor;
    if (!call->args[1].is_none && !wants_row_major(&call->args[1]) && !(x->flags & IS_CONTIGUOUS))
        return fail(PyExc_RuntimeError, "cannot reorder the elements under preserve_format");
    return op_contiguous(x);
}

static Variable *alias_forward(FORWARD_ARGUMENTS) {
    return view_new(in[0], shape_of(in[0]), strides_of(in[0]), in[0]->offset);
}

Variable *op_alias(Variable *x) {
    static const Primitive op = {"AliasBackward0", same_gradient, .forward = alias_forward};
    return apply_to(&op, x, NULL);
}

static void *call_detach(const Call *call) {
    return variable_alias(call->args[0].tensor);
}

/* to */

typedef struct {
    DType dtype;
    Device device;
} Destination;

static Variable *to_forward(FORWARD_ARGUMENTS) {
    const Destination *to = params;
    return copy_new(in[0], to->dtype, to->device);
}

Variable *op_to(Variable *x, DType dtype, Device device) {
    static const Primitive op = {"ToCopyBackward0", same_gradient, .forward = to_forward,
                                 .jvp = linear_jvp};
    if (!x || (x->dtype == dtype && x->device == device))
        return variable_ref(x);
    return apply_to(&op, x, &(Destination){dtype, device});
}

/* The options are non_blocking and copy. */
static Variable *convert(Variable *x, DType dtype, Device device, const Argument *options) {
    if (!warn_if_imaginary_is_lost(x, dtype))
        return NULL;
    if (options[1].flag && x->dtype == dtype && x->device == device)
        return op_clone(x);
    return options[0].flag ? op_to_without_waiting(x, dtype, device) : op_to(x, dtype, device);
}

/* Consumes a result, which may be NULL. */
static Variable *in_format(Variable *result, const Argument *format) {
    if (result && wants_row_major(format))
        Py_SETREF(result, op_contiguous(result));
    return result;
}

static void *call_to_dtype(const Call *call) {
    Variable *x = call->args[0].tensor;
    return in_format(convert(x, call->args[1].dtype, x->device, call->args + 2), &call->args[4]);
}

static void *call_to_device(const Call *call) {
    Variable *x = call->args[0].tensor;
    const Argument *device = &call->args[1], *dtype = &call->args[2];
    return in_format(convert(x, dtype->is_none ? x->dtype : dtype->dtype,
                             device->is_none ? x->device : device->device, call->args + 3),
                     &call->args[5]);
}

static void *call_to_match(const Call *call) {
    const Variable *other = call->args[1].tensor;
    return in_format(convert(call->args[0].tensor, other->dtype, other->device, call->args + 2),
                     &call->args[4]);
}

static void *call_type_as(const Call *call) {
    const Variable *other = call->args[1].tensor;
    Variable *x = call->args[0].tensor;
    return warn_if_imaginary_is_lost(x, other->dtype) ? op_to(x, other->dtype, other->device)
                                                      : NULL;
}

static void *call_cast(const Call *call) {
    Variable *x = call->args[0].tensor;
    const DType dtype = *(const DType *)call->detail;
    return warn_if_imaginary_is_lost(x, dtype) ? op_cast(x, dtype) : NULL;
}

static void *call_cpu(const Call *call) {
    return op_to(call->args[0].tensor, call->args[0].tensor->dtype, DEVICE_CPU);
}

/* copy_, fill_ and zero_ */

static void *call_copy(const Call *call) {
    Variable *target = call->args[0].tensor;
    bool done =
        (call->args[2].flag ? assign_without_waiting : assign)(target, call->args[1].tensor);
    return done ? variable_ref(target) : NULL;
}

static void *call_fill(const Call *call) {
    Variable *target = call->args[0].tensor, *value = call->args[1].tensor;
    return check_fill_value(value, target->dtype) && assign(target, value) ? variable_ref(target)
                                                                           : NULL;
}

static void *call_zero(const Call *call) {
    Variable *target = call->args[0].tensor;
    return assigned(target, op_zeros((Shape){0}, target->dtype, DEVICE_CPU));
}

#define FORMAT "memory_format: memory_format | None = None) -> Tensor"
#define TO_OPTIONS "non_blocking: bool = False, copy: bool = False, *, " FORMAT
#define CAST(name, dtype, long_name)                                                         \
    {name "(input: Tensor) -> Tensor", "This Variable as " long_name ".", METHOD, call_cast, \
     (&(const DType){dtype})}

const OpDefinition copy_ops[] = {
    {"clone(input: Tensor, *, " FORMAT,
     "An independent copy that gradients flow through. A large one is made at the first write.",
     PLAIN, call_clone},
    {"_lazy_clone(input: Tensor) -> Tensor",
     "A clone that shares the whole storage until the first write, at any size.", PLAIN,
     call_lazy_clone},
    {"contiguous(input: Tensor, *, " FORMAT,
     "This Variable if it is in row-major order, and otherwise a copy that is.", METHOD,
     call_contiguous},
    {"detach(input: Tensor) -> Tensor", "A leaf over the same memory, outside the graph.", PLAIN,
     call_detach},
    {"to(input: Tensor, dtype: dtype, " TO_OPTIONS,
     "This Variable in another dtype or on another device; itself if nothing changes.", METHOD,
     call_to_dtype},
    {"to(input: Tensor, device: Device | None = None, dtype: dtype | None = None, " TO_OPTIONS,
     NULL, METHOD, call_to_device},
    {"to(input: Tensor, other: Tensor, " TO_OPTIONS, NULL, METHOD, call_to_match},
    {"type_as(input: Tensor, other: Tensor) -> Tensor",
     "This Variable in the dtype and on the device of other.", METHOD, call_type_as},
    {"cpu(input: Tensor) -> Tensor", "This Variable on the CPU.", METHOD, call_cpu},
    CAST("bool", DTYPE_BOOL, "bool"),
    CAST("byte", DTYPE_UINT8, "uint8"),
    CAST("char", DTYPE_INT8, "int8"),
    CAST("short", DTYPE_INT16, "int16"),
    CAST("int", DTYPE_INT32, "int32"),
    CAST("long", DTYPE_INT64, "int64"),
    CAST("float", DTYPE_FLOAT32, "float32"),
    CAST("double", DTYPE_FLOAT64, "float64"),
    CAST("half", DTYPE_FLOAT16, "float16"),
    CAST("bfloat16", DTYPE_BFLOAT16, "bfloat16"),
    CAST("cfloat", DTYPE_COMPLEX64, "complex64"),
    CAST("cdouble", DTYPE_COMPLEX128, "complex128"),
    {"copy_(input: Tensor, other: Operand, non_blocking: bool = False) -> Tensor",
     "Overwrites the elements with other's, broadcast and converted.", METHOD | MUTATES, call_copy},
    {"fill_(input: Tensor, value: Operand) -> Tensor", "Sets every element to one value.",
     METHOD | MUTATES, call_fill},
    {"zero_(input: Tensor) -> Tensor", "Sets every element to 0.", METHOD | MUTATES, call_zero},
    {0},
};
