/* The Variable object: a typed, strided window on a Storage, and its place in the graph. */
#pragma once

#include "variable/errors.h"

#include "base/scalar.h"
#include "base/shape.h"
#include "variable/memory.h"
#include "variable/modes.h"

#define INLINE_DIMS 2

enum {
    IS_CONTIGUOUS = 1 << 0,
    REQUIRES_GRAD = 1 << 1, /* by its own right; see variable_requires_grad */
    IS_VOLATILE = 1 << 2,
    IS_NUMBER = 1 << 3,       /* stands for a Python number, so it ranks lowest in promotion */
    VIEW_UNRECORDED = 1 << 4, /* a view made while recording was off */
    VIEW_AMONG_MANY = 1 << 5, /* one of several views that an op returned together */
    OVERRIDES = 1 << 6,       /* its class has a __torch_function__; see variable/overrides.h */
    STANDS_IN = 1 << 7, /* for another, whose history or tangents a write to it would outdate */
};

typedef struct Tangent Tangent;

/* The hooks, and what else few Variables need. */
typedef struct {
    PyObject *on_gradient, *post_accumulate; /* each a dict of callables, or NULL */
    struct Variable *former;                 /* see variable_keep_former */
    Tangent *tangents;                       /* see variable/tangents.h */
    uint32_t former_version;                 /* when that was made */
    bool retains_grad;                       /* a result's `grad` is filled in as a leaf's is */
} VariableHooks;

/* A Variable is valid from its first moment to its last: `storage` and `version` are never NULL,
 * not even after tp_clear. All references are strong unless noted. */
struct Variable {
    PyObject_HEAD
    Storage *storage;
    VersionCounter *version;
    int64_t offset; /* in elements */
    int64_t numel;
    int64_t *sizes; /* ndim sizes and then ndim strides, inline for the lowest ranks */
    DType dtype;
    Device device;
    uint8_t ndim;
    uint8_t flags;
    uint32_t layout_locks; /* ops in progress that rely on all of the above staying as it is */
    Node *grad_fn;
    Node *accumulator; /* borrowed: the node through which live graphs reach this leaf */
    struct Variable *grad;
    struct Variable *base; /* of a view */
    VariableHooks *hooks;  /* NULL until it has had one */
    PyObject *dict;
    PyObject *weakrefs;
    union {
        uint32_t output_nr;         /* if it has a grad_fn */
        uint32_t version_when_made; /* of a view that has none */
    };
    uint32_t shape_stamp; /* changes when new data has another shape, and changes back with it */
    int64_t inline_dims[2 * INLINE_DIMS];
};

extern PyTypeObject VariableType;
extern DType default_dtype;

/* The dtype that a Python number gets, given the one that holds it exactly. */
static inline DType default_dtype_like(DType dtype) {
    return dtype_is_complex(dtype)    ? dtype_to_complex(default_dtype)
           : dtype_is_floating(dtype) ? default_dtype
                                      : dtype;
}

static inline bool is_variable(PyObject *object) {
    /* A type with Variable's fields has it on its chain of bases. */
    for (PyTypeObject *type = Py_TYPE(object); UNLIKELY(type != &VariableType);)
        if (!(type = type->tp_base))
            return false;
    return true;
}

static inline Variable *variable_ref(Variable *variable) {
    Py_XINCREF(variable);
    return variable;
}

static inline Shape shape_of(const Variable *variable) {
    return (Shape){variable->ndim, variable->sizes};
}

static inline const int64_t *strides_of(const Variable *variable) {
    return variable->sizes + variable->ndim;
}

/* The calls of vmap that it varies over. Borrowed. */
static inline Batch *levels_of(const Variable *variable) {
    return storage_batch(variable->storage);
}

static inline bool is_batched(const Variable *variable) {
    return levels_of(variable) != NULL;
}

/* Borrowed, or NULL. */
static inline PyObject *gradient_hooks_of(const Variable *variable) {
    return variable->hooks ? variable->hooks->on_gradient : NULL;
}

static inline bool variable_retains_grad(const Variable *variable) {
    return UNLIKELY(variable->hooks) && variable->hooks->retains_grad;
}

/* Made on first need, which runs no Python code. NULL on failure. */
VariableHooks *variable_hooks(Variable *variable);

/* The shape as text, for one error message. */
#define SHAPE_TEXT(variable) (shape_text(shape_of(variable)).text)

/* Bytes from the first element to the end of the last. */
int64_t variable_span_bytes(const Variable *variable);

/* Whether the elements are exactly the storage's bytes, each once. */
bool variable_covers_storage(const Variable *variable);

/* Construction. `strides` may be NULL for row-major order. */

/* Consumes the storage, even on failure. The caller vouches that the layout lies within it. */
Variable *variable_adopt(Storage *storage, DType dtype, Shape shape, const int64_t *strides,
                         int64_t offset);

/* Uninitialized elements in a new storage. The strides must be dense. */
Variable *variable_new(DType dtype, Device device, Shape shape, const int64_t *strides);

/* variable_new for a row-major CPU Variable of the model's shape. */
Variable *variable_new_like(const Variable *model, DType dtype);

/* A leaf with another layout over the source's storage and version counter. */
Variable *variable_alias_as(Variable *source, Shape shape, const int64_t *strides, int64_t offset);

/* The same in another dtype, in whose elements the layout counts. */
Variable *variable_retyped(Variable *source, DType dtype, Shape shape, const int64_t *strides,
                           int64_t offset);

static inline Variable *variable_alias(Variable *source) {
    return variable_alias_as(source, shape_of(source), strides_of(source), source->offset);
}

/* An instance of `type`, Variable or a subclass, with no elements. */
Variable *variable_new_blank(PyTypeObject *type);

/* A zero-dimensional stand-in for a Python number. It may be shared, so it is only to be read. */
Variable *variable_from_number(Scalar number);
Variable *variable_from_complex(Complex128 number);

/* The element count of a shape, or -1 with an exception if no Variable can have that shape. */
int64_t checked_numel(Shape shape, DType dtype);

/* Access to the elements. */

/* An element's address, given the storage's. An empty view may have any offset, and a meta
 * storage has no address, so this is arithmetic on integers: on pointers it would be undefined. */
static inline char *element_at(const Variable *variable, const char *start, int64_t offset) {
    return (char *)((uintptr_t)start +
                    ((uintptr_t)variable->offset + offset) * dtype_size(variable->dtype));
}

static inline char *first_element(const Variable *variable, const char *start) {
    return element_at(variable, start, 0);
}

static inline const char *variable_read(const Variable *variable) {
    return first_element(variable, storage_read(variable->storage));
}

/* Write access, on the terms of storage_write. */
static inline bool variable_write(Variable *variable, WriteIntent intent, char **data) {
    if (!storage_write(variable->storage, intent, data))
        return false;
    *data = first_element(variable, *data);
    return true;
}

/* The same, for a caller that has just seen that the storage is not shared. */
static inline char *variable_write_unshared(Variable *variable) {
    return first_element(variable, variable->storage->memory.data);
}

/* Write access to a result of variable_new that nobody else has seen, so it cannot be shared. */
static inline char *variable_fresh_data(Variable *variable) {
    return variable->storage->memory.data;
}

/* Raises NotImplementedError: there is no kernel for this CUDA device. Returns NULL. */
void *fail_no_device_kernel(Device device);

/* Raises on the meta device. */
bool variable_check_has_values(const Variable *variable);

/* Raises unless the elements can be read on the host: on the meta device and on CUDA. */
bool variable_check_readable(const Variable *variable);

/* The first element, from whichever device it is on. It runs no Python code. */
bool variable_fetch_first(const Variable *variable, Element *element);
/* The same as a real number. It raises for a complex one that has an imaginary part. */
bool variable_load_first(const Variable *variable, Scalar *value);

/* Layout locks. Python code can run in the middle of an op: in __index__, a finalizer or another
 * thread. So whoever takes a Variable from Python locks it for the length of the op, and whoever
 * would change a layout or a storage's size refuses to while it is locked. */

bool variable_check_fits_storage(const Variable *variable);

/* For a Variable that is known to fit its storage. */
ALWAYS_INLINE void variable_lock_fitting_layout(Variable *variable) {
    variable->layout_locks++;
    variable->storage->layout_locks++;
}

/* Fails if the storage has shrunk beneath the Variable. The caller keeps a reference alive. */
ALWAYS_INLINE bool variable_lock_layout(Variable *variable) {
    if (UNLIKELY(variable->storage->shrunk) && !variable_check_fits_storage(variable))
        return false;
    variable_lock_fitting_layout(variable);
    return true;
}

ALWAYS_INLINE void variable_unlock_layout(Variable *variable) {
    variable->layout_locks--;
    variable->storage->layout_locks--;
}

/* It first waits for the kernels of other threads, so Python code can run. */
bool variable_check_unlocked(const Variable *variable);

/* Swaps storage, dtype and layout with a private leaf, whose release then frees the old ones.
 * The target must be unlocked, and stops being a view. Runs no Python code. */
void variable_swap_data(Variable *target, Variable *donor);

/* Type slots. */
void variable_dealloc(PyObject *self);
int variable_traverse(PyObject *self, visitproc visit, void *arg);
int variable_clear(PyObject *self);
