#include "variable/variable.h"

#include "kernels/map_job.h"
#include "variable/gil.h"
#include "variable/modes.h"
#include "variable/overrides.h"
#include "variable/pool.h"
#include "variable/tangents.h"

/* Python's collector counts allocations, and never sees an object reused from the pool. Variables
 * with more bytes than this bypass it, so that dead cycles of them start a collection. */
#define POOLED_BYTES_LIMIT 4096

DType default_dtype = DTYPE_FLOAT32;

int64_t variable_span_bytes(const Variable *variable) {
    int64_t span = variable->flags & IS_CONTIGUOUS
                       ? variable->numel
                       : strides_span(shape_of(variable), strides_of(variable));
    return span * dtype_size(variable->dtype);
}

bool variable_covers_storage(const Variable *variable) {
    return (size_t)(variable->numel * dtype_size(variable->dtype)) ==
               variable->storage->memory.nbytes &&
           (variable->flags & IS_CONTIGUOUS ||
            strides_are_dense(shape_of(variable), strides_of(variable)));
}

static OUT_OF_LINE int64_t fail_shape(Shape shape, DType dtype) {
    for (int d = 0; d < shape.ndim; d++) {
        if (shape.sizes[d] < 0) {
            fail(PyExc_RuntimeError, "shape %s has a negative size", shape_text(shape).text);
            return -1;
        }
    }
    fail(PyExc_RuntimeError, "the size of shape %s in %s overflows 64 bits", shape_text(shape).text,
         dtype_name(dtype));
    return -1;
}

ALWAYS_INLINE int64_t count_elements(Shape shape, DType dtype) {
    int64_t numel = shape_checked_numel(shape), nbytes;
    if (UNLIKELY(numel < 0 || __builtin_mul_overflow(numel, dtype_size(dtype), &nbytes)))
        return fail_shape(shape, dtype);
    return numel;
}

int64_t checked_numel(Shape shape, DType dtype) {
    return count_elements(shape, dtype);
}

ALWAYS_INLINE bool bypasses_pool(int64_t numel, DType dtype) {
    return numel * dtype_size(dtype) > POOLED_BYTES_LIMIT;
}

/* Sets every field, so that a reused object carries nothing over. Consumes the storage. */
ALWAYS_INLINE void initialize(Variable *self, Storage *storage, VersionCounter *version,
                              DType dtype, int64_t numel, int64_t offset) {
    self->storage = storage;
    self->version = version_retain(version);
    self->offset = offset;
    self->numel = numel;
    self->sizes = self->inline_dims;
    self->dtype = dtype;
    self->device = storage->device;
    self->ndim = 0;
    self->flags = IS_CONTIGUOUS;
    self->layout_locks = self->output_nr = self->shape_stamp = 0;
    self->grad_fn = self->accumulator = NULL;
    self->grad = self->base = NULL;
    self->hooks = NULL;
    self->dict = self->weakrefs = NULL;
}

/* Of the sizes and the strides. */
ALWAYS_INLINE size_t dims_bytes(int ndim) {
    return 2 * ndim * sizeof(int64_t);
}

ALWAYS_INLINE bool set_dims(Variable *self, Shape shape, const int64_t *strides) {
    if (UNLIKELY(shape.ndim > INLINE_DIMS)) {
        int64_t *dims = array_take(dims_bytes(shape.ndim));
        if (!dims)
            return PyErr_NoMemory();
        self->sizes = dims;
    }
    self->ndim = shape.ndim;
    int64_t step = 1, *dims = shape.ndim > INLINE_DIMS ? self->sizes : self->inline_dims;
    for (int d = shape.ndim - 1; d >= 0; d--) {
        int64_t size = shape.sizes[d], stride = strides ? strides[d] : step;
        if (stride != step && size != 1 && self->numel)
            self->flags &= ~IS_CONTIGUOUS;
        dims[d] = size;
        dims[shape.ndim + d] = stride;
        step *= size ? size : 1;
    }
    return true;
}

ALWAYS_INLINE Variable *construct(Storage *storage, VersionCounter *version, DType dtype,
                                  Shape shape, const int64_t *strides, int64_t numel,
                                  int64_t offset) {
    Variable *self = UNLIKELY(bypasses_pool(numel, dtype))
                         ? PyObject_GC_New(Variable, &VariableType)
                         : pool_take(&variable_pool, &VariableType);
    if (UNLIKELY(!self)) {
        storage_release(storage);
        return NULL;
    }
    initialize(self, storage, version, dtype, numel, offset);
    if (UNLIKELY(!set_dims(self, shape, strides))) {
        Py_DECREF(self);
        return NULL;
    }
    PyObject_GC_Track(self);
    return self;
}

ALWAYS_INLINE void mark_if_inference(Storage *storage) {
    if (in_inference_mode() && storage->references == 1)
        storage->inference = true;
}

Variable *variable_adopt(Storage *storage, DType dtype, Shape shape, const int64_t *strides,
                         int64_t offset) {
    int64_t numel = count_elements(shape, dtype);
    if (numel < 0) {
        storage_release(storage);
        return NULL;
    }
    mark_if_inference(storage);
    Variable *self = construct(storage, &storage->version, dtype, shape, strides, numel, offset);
    if (self)
        TELL_MODE(made, self, NULL);
    return self;
}

static OUT_OF_LINE Variable *new_of_any_kind(DType dtype, Device device, Shape shape,
                                             const int64_t *strides) {
    int64_t numel = count_elements(shape, dtype);
    if (UNLIKELY(numel < 0))
        return NULL;
    const size_t nbytes = numel * dtype_size(dtype);
    Storage *storage = UNLIKELY(batches_alive) ? storage_from_allocator(device, nbytes)
                                               : storage_new(device, nbytes);
    if (UNLIKELY(!storage))
        return NULL;
    mark_if_inference(storage);
    Variable *self = construct(storage, &storage->version, dtype, shape, strides, numel, 0);
    if (self)
        TELL_MODE(made, self, self);
    return self;
}

/* The short path, for a row-major CPU matrix, vector or scalar. A vector counts as one column. */

static OUT_OF_LINE Variable *new_without_pools(DType dtype, int ndim, int64_t rows,
                                               int64_t columns) {
    return new_of_any_kind(dtype, DEVICE_CPU, (Shape){ndim, (int64_t[]){rows, columns}}, NULL);
}

ALWAYS_INLINE Variable *new_from_pools(DType dtype, int ndim, int64_t rows, int64_t columns,
                                       size_t nbytes, Storage *(*take_storage)(size_t nbytes)) {
    Storage *storage =
        LIKELY(variable_pool.newest && !storage_watchers) ? take_storage(nbytes) : NULL;
    if (UNLIKELY(!storage))
        return new_without_pools(dtype, ndim, rows, columns);
    Variable *self = pool_reuse(&variable_pool, &VariableType);
    initialize(self, storage, &storage->version, dtype, rows * columns, 0);
    self->device = DEVICE_CPU;
    self->ndim = ndim;
    self->inline_dims[0] = rows;
    self->inline_dims[1] = self->inline_dims[2] = columns; /* 1, and the stride, for a vector */
    self->inline_dims[3] = 1;
    PyObject_GC_Track(self);
    return self;
}

/* Each range of sizes has a function to itself, which then needs few registers. */

static OUT_OF_LINE Variable *new_tiny(DType dtype, int ndim, int64_t rows, int64_t columns,
                                      size_t nbytes) {
    ASSUME(nbytes - 1 < TINY_STORAGE_LIMIT);
    return new_from_pools(dtype, ndim, rows, columns, nbytes, storage_from_cache);
}

static OUT_OF_LINE Variable *new_small(DType dtype, int ndim, int64_t rows, int64_t columns,
                                       size_t nbytes) {
    ASSUME(nbytes > TINY_STORAGE_LIMIT && nbytes <= SMALL_BLOCK_BYTES);
    return new_from_pools(dtype, ndim, rows, columns, nbytes, storage_from_cache);
}

static OUT_OF_LINE Variable *new_larger(DType dtype, int ndim, int64_t rows, int64_t columns,
                                        size_t nbytes) {
    return new_from_pools(dtype, ndim, rows, columns, nbytes, storage_from_larger_class);
}

/* The sizes are positive, and too small to overflow. */
ALWAYS_INLINE Variable *new_of_low_rank(DType dtype, int ndim, int64_t rows, int64_t columns) {
    const size_t nbytes = rows * columns * dtype_size(dtype);
    return nbytes <= TINY_STORAGE_LIMIT   ? new_tiny(dtype, ndim, rows, columns, nbytes)
           : nbytes <= SMALL_BLOCK_BYTES  ? new_small(dtype, ndim, rows, columns, nbytes)
           : nbytes <= POOLED_BYTES_LIMIT ? new_larger(dtype, ndim, rows, columns, nbytes)
                                          : new_without_pools(dtype, ndim, rows, columns);
}

Variable *variable_new(DType dtype, Device device, Shape shape, const int64_t *strides) {
    if (UNLIKELY(strides || device != DEVICE_CPU || shape.ndim > INLINE_DIMS))
        return new_of_any_kind(dtype, device, shape, strides);
    const int64_t rows = shape.ndim > 0 ? shape.sizes[0] : 1;
    const int64_t columns = shape.ndim > 1 ? shape.sizes[1] : 1;
    return LIKELY((((uint64_t)rows - 1) | ((uint64_t)columns - 1)) < POOLED_BYTES_LIMIT)
               ? new_of_low_rank(dtype, shape.ndim, rows, columns)
               : new_of_any_kind(dtype, DEVICE_CPU, shape, NULL);
}

Variable *variable_new_like(const Variable *model, DType dtype) {
    if (UNLIKELY(model->ndim > INLINE_DIMS || (uint64_t)model->numel - 1 >= POOLED_BYTES_LIMIT))
        return new_of_any_kind(dtype, DEVICE_CPU, shape_of(model), NULL);
    return model->ndim < 2 ? new_of_low_rank(dtype, model->ndim, model->numel, 1)
                           : new_of_low_rank(dtype, 2, model->sizes[0], model->sizes[1]);
}

OUT_OF_LINE Variable *variable_retyped(Variable *source, DType dtype, Shape shape,
                                       const int64_t *strides, int64_t offset) {
    int64_t numel = count_elements(shape, dtype);
    if (UNLIKELY(numel < 0))
        return NULL;
    /* `shape` is often the source's own, and allocating can run Python code. */
    source->layout_locks++;
    Variable *alias = construct(storage_retain(source->storage), source->version, dtype, shape,
                                strides, numel, offset);
    source->layout_locks--;
    if (alias)
        TELL_MODE(made, alias, source);
    return alias;
}

/* The short path, for a rank that is inline. The pool has an object, so no Python code runs. */
ALWAYS_INLINE Variable *alias_from_pool(Variable *source, Shape shape, const int64_t *strides,
                                        int64_t numel, int64_t offset) {
    Variable *alias = pool_reuse(&variable_pool, &VariableType);
    initialize(alias, storage_retain(source->storage), source->version, source->dtype, numel,
               offset);
    set_dims(alias, shape, strides);
    PyObject_GC_Track(alias);
    return alias;
}

ALWAYS_INLINE bool is_pooled_size(int64_t size, DType dtype) {
    return (uint64_t)size <= POOLED_BYTES_LIMIT && !bypasses_pool(size, dtype);
}

Variable *variable_alias_as(Variable *source, Shape shape, const int64_t *strides, int64_t offset) {
    const int64_t *sizes = shape.sizes;
    if (LIKELY(variable_pool.newest && !active_modes)) {
        if (shape.ndim == 0)
            return alias_from_pool(source, (Shape){0}, NULL, 1, offset);
        if (shape.ndim == 1 && is_pooled_size(sizes[0], source->dtype))
            return alias_from_pool(source, (Shape){1, sizes}, strides, sizes[0], offset);
        if (shape.ndim == 2 && (uint64_t)(sizes[0] | sizes[1]) <= INT32_MAX &&
            is_pooled_size(sizes[0] * sizes[1], source->dtype))
            return alias_from_pool(source, (Shape){2, sizes}, strides, sizes[0] * sizes[1], offset);
    }
    return variable_retyped(source, source->dtype, shape, strides, offset);
}

Variable *variable_new_blank(PyTypeObject *type) {
    const Shape no_elements = {1, (const int64_t[]){0}};
    if (type == &VariableType)
        return variable_new(default_dtype, DEVICE_CPU, no_elements, NULL);
    Storage *storage = storage_new(DEVICE_CPU, 0);
    if (!storage)
        return NULL;
    Variable *self = (Variable *)type->tp_alloc(type, 0);
    if (!self) {
        storage_release(storage);
        return NULL;
    }
    initialize(self, storage, &storage->version, default_dtype, 0, 0);
    set_dims(self, no_elements, NULL);
    set_overrides(self, type_overrides(type));
    TELL_MODE(made, self, self);
    return self;
}

void *fail_no_device_kernel(Device device) {
    return fail(PyExc_NotImplementedError,
                "there is no kernel for %s; move the Variable with .cpu() to compute with it",
                device_name(device));
}

bool variable_check_has_values(const Variable *variable) {
    return variable->device != DEVICE_META ||
           fail(PyExc_RuntimeError, "a Variable on the meta device has no values to read");
}

bool variable_check_readable(const Variable *variable) {
    if (!check_unbatched(variable->storage, "give Python a Variable's values"))
        return false;
    return device_is_cuda(variable->device) ? fail_no_device_kernel(variable->device) != NULL
                                            : variable_check_has_values(variable);
}

bool variable_check_fits_storage(const Variable *variable) {
    size_t needed = variable->offset * dtype_size(variable->dtype) + variable_span_bytes(variable);
    return variable->numel == 0 || needed <= variable->storage->memory.nbytes ||
           fail(PyExc_RuntimeError,
                "a Variable of shape %s needs %zu bytes, but its storage was resized to %zu",
                SHAPE_TEXT(variable), needed, variable->storage->memory.nbytes);
}

bool variable_fetch_first(const Variable *variable, Element *element) {
    if (!variable_check_has_values(variable) || !variable_check_fits_storage(variable) ||
        !check_unbatched(variable->storage, "turn a Variable into a Python number or bool"))
        return false;
    TELL_MODE(read, variable, false);
    if (variable->device == DEVICE_CPU)
        return memcpy(element, variable_read(variable), dtype_size(variable->dtype));
    Input first = {.data = variable_read(variable), .dtype = variable->dtype};
    Output host = {.data = element->bytes, .dtype = variable->dtype};
    return copy_elements(DEVICE_CPU, &host, variable->device, &first);
}

bool variable_load_first(const Variable *variable, Scalar *value) {
    Element first;
    if (!variable_fetch_first(variable, &first))
        return false;
    if (dtype_is_complex(variable->dtype) && IM(complex_load(&first, variable->dtype)) != 0)
        return fail(PyExc_RuntimeError,
                    "expected a real number, but this one has an imaginary part");
    *value = scalar_load(&first, variable->dtype);
    return true;
}

bool variable_check_unlocked(const Variable *variable) {
    if (variable->layout_locks)
        await_running_kernels();
    return variable->layout_locks == 0 ||
           fail(PyExc_RuntimeError,
                "cannot replace the data of a Variable while an op is using it");
}

static void move_data(Variable *to, const Variable *from) {
    to->storage = from->storage;
    to->offset = from->offset;
    to->numel = from->numel;
    to->sizes = from->ndim > INLINE_DIMS ? from->sizes : to->inline_dims;
    memcpy(to->inline_dims, from->inline_dims, sizeof to->inline_dims);
    to->dtype = from->dtype;
    to->device = from->device;
    to->ndim = from->ndim;
    to->flags = (to->flags & ~IS_CONTIGUOUS) | (from->flags & IS_CONTIGUOUS);
}

/* 31 bits, to fit a Saved. */
static uint32_t hash_shape(Shape shape) {
    uint64_t hash = 0;
    for (int d = 0; d < shape.ndim; d++)
        hash = ((hash ^ hash >> 32) + (uint64_t)shape.sizes[d] + 1) * 0x9e3779b97f4a7c15;
    return (uint32_t)(hash >> 34); /* as many bits as a Saved keeps */
}

void variable_swap_data(Variable *target, Variable *donor) {
    assert(!donor->base);
    target->shape_stamp ^= hash_shape(shape_of(target)) ^ hash_shape(shape_of(donor));
    /* Graphs that live on keep the old accumulator, and with it the old shape. */
    if (target->dtype != donor->dtype || target->device != donor->device ||
        !shape_equal(shape_of(target), shape_of(donor)))
        target->accumulator = NULL;
    Variable old = *target;
    move_data(target, donor);
    TELL_MODE(made, target, donor);
    move_data(donor, &old);
    donor->base = target->base;
    target->base = NULL;
    target->flags &= ~(VIEW_UNRECORDED | VIEW_AMONG_MANY);
}

int variable_traverse(PyObject *object, visitproc visit, void *arg) {
    Variable *self = (Variable *)object;
    Py_VISIT(self->grad_fn);
    Py_VISIT(self->grad);
    Py_VISIT(self->base);
    if (self->hooks) {
        Py_VISIT(self->hooks->on_gradient);
        Py_VISIT(self->hooks->post_accumulate);
        Py_VISIT(self->hooks->former);
    }
    Py_VISIT(self->dict);
    return self->hooks ? traverse_tangents(self, visit, arg) : 0;
}

VariableHooks *variable_hooks(Variable *variable) {
    if (!variable->hooks && !(variable->hooks = PyMem_Calloc(1, sizeof(VariableHooks))))
        PyErr_NoMemory();
    return variable->hooks;
}

static OUT_OF_LINE void clear_hooks(Variable *self) {
    drop_tangents(self);
    if (!self->hooks) /* a finalizer closed a level */
        return;
    VariableHooks old = *self->hooks;
    PyMem_Free(self->hooks);
    self->hooks = NULL;
    Py_XDECREF(old.on_gradient);
    Py_XDECREF(old.post_accumulate);
    Py_XDECREF(old.former);
}

int variable_clear(PyObject *object) {
    Variable *self = (Variable *)object;
    Py_CLEAR(self->grad_fn);
    Py_CLEAR(self->grad);
    Py_CLEAR(self->base);
    if (self->hooks)
        clear_hooks(self);
    Py_CLEAR(self->dict);
    return 0;
}

static OUT_OF_LINE void free_unpooled(Variable *self) {
    set_overrides(self, false);
    Py_TYPE(self)->tp_free(self);
}

/* Frees a dead Variable that has let go of everything but its storage. */
static OUT_OF_LINE void destroy(Variable *self) {
    storage_release_with_version(self->storage, self->version);
    if (self->ndim > INLINE_DIMS)
        array_give(self->sizes, dims_bytes(self->ndim));
    if (Py_IS_TYPE(self, &VariableType) && !bypasses_pool(self->numel, self->dtype))
        pool_give(&variable_pool, self);
    else
        free_unpooled(self);
}

/* The same, with a short path for one that goes straight back to the pool. Its storage goes last,
 * as a tail call, so that no register has to be saved. */
ALWAYS_INLINE void destroy_quickly(Variable *self) {
    if (UNLIKELY(!Py_IS_TYPE(self, &VariableType) || self->ndim > INLINE_DIMS ||
                 self->numel > POOLED_BYTES_LIMIT / (int64_t)sizeof(Element) ||
                 !variable_pool.room)) {
        destroy(self);
        return;
    }
    Storage *storage = self->storage;
    VersionCounter *version = self->version;
    pool_give(&variable_pool, self);
    storage_release_with_version(storage, version);
}

#define MAX_CHAIN_DEPTH 16

/* Bounds the recursion along a chain of Variables. Python's own bound will not do, since that of
 * 3.13 is thousands of calls deep, whatever the size of the stack. */
static OUT_OF_LINE void destroy_link_of_chain(Variable *self) {
    static int depth;
    static Variable *dying; /* linked through `accumulator`, which the dead do not have */

    if (self->weakrefs)
        PyObject_ClearWeakRefs((PyObject *)self);
    Py_INCREF(Py_TYPE(self)); /* a subclass's dealloc lets go of it as soon as this returns */
    self->accumulator = (Node *)dying;
    dying = self;
    if (depth >= MAX_CHAIN_DEPTH)
        return;
    depth++;
    while ((self = dying)) {
        PyTypeObject *type = Py_TYPE(self);
        dying = (Variable *)self->accumulator;
        variable_clear((PyObject *)self);
        destroy(self);
        Py_DECREF(type);
    }
    depth--;
}

void variable_dealloc(PyObject *object) {
    Variable *self = (Variable *)object;
    PyObject_GC_UnTrack(self);
    const uintptr_t any_rare = (uintptr_t)self->grad | (uintptr_t)self->hooks |
                               (uintptr_t)self->dict | (uintptr_t)self->weakrefs;
    if (UNLIKELY(any_rare || (self->base && self->base->base))) {
        destroy_link_of_chain(self);
        return;
    }
    Py_XDECREF(self->grad_fn);
    Py_XDECREF(self->base);
    destroy_quickly(self);
}
