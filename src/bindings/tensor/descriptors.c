/* Variable's attributes. Each setter checks everything before it changes anything. */
#include "bindings/slots.h"

#include "autograd/hooks.h"
#include "bindings/call/operands.h"
#include "bindings/call/overriding.h"
#include "dispatch/copy.h"
#include "dispatch/record.h"
#include "dispatch/vmap.h"
#include "interop/cuda_array.h"
#include "ops/common/duals.h"
#include "ops/ops.h"
#include "variable/device_object.h"
#include "variable/dtype_object.h"
#include "variable/size_object.h"

static PyObject *or_none(void *object) {
    return Py_NewRef(object ? object : Py_None);
}

static bool check_bool(PyObject *value) {
    return PyBool_Check(value) ||
           fail(PyExc_RuntimeError, "expected a bool, not %s", Py_TYPE(value)->tp_name);
}

/* data */

static PyObject *get_data(Variable *self) {
    VersionCounter *own_version = version_new();
    if (!own_version)
        return PyErr_NoMemory();
    Variable *data = variable_alias(self);
    version_release(data ? data->version : own_version);
    if (data)
        data->version = own_version;
    return (PyObject *)data;
}

static bool set_data(Variable *self, PyObject *value) {
    if (!is_variable(value))
        return fail(PyExc_TypeError, "expected a Variable, not %s", Py_TYPE(value)->tp_name);
    if (shows_same_elements(self, (Variable *)value)) { /* as after x.data += 1 */
        if ((Variable *)value != self)
            TELL_MODE(made, self, (Variable *)value);
        return true;
    }
    bool can_leave = refresh_history(self) && (!self->version->value || variable_keep_former(self));
    Variable *donor = can_leave ? variable_alias((Variable *)value) : NULL;
    /* A history that is each sample's own must keep getting each sample's own gradient. */
    bool ok = donor && check_can_hold(self, donor, "data") &&
              (!self->grad_fn || batch_for_write(donor, self)) && variable_check_unlocked(self) &&
              (!variable_requires_grad(self) || check_can_require_grad(donor->dtype));
    if (ok)
        variable_swap_data(self, donor);
    Py_XDECREF(donor);
    return ok;
}

/* grad */

static PyObject *get_grad(Variable *self) {
    if (UNLIKELY(!self->grad && !variable_is_leaf(self) && !variable_retains_grad(self)) &&
        !warn(PyExc_UserWarning,
              "this Variable is not a leaf, so backward does not fill in its .grad. Read "
              "that of the leaf it came from, or call retain_grad() on it first"))
        return NULL;
    return or_none(self->grad);
}

bool check_grad_matches(const Variable *grad, const Variable *owner) {
    if (grad == owner)
        return fail(PyExc_RuntimeError, "a Variable cannot be its own gradient");
    if (grad->dtype == owner->dtype && grad->device == owner->device &&
        shape_equal(shape_of(grad), shape_of(owner)))
        return true;
    return fail(PyExc_RuntimeError,
                "a gradient of %s %s on %s does not match a Variable of %s %s on %s",
                dtype_name(grad->dtype), SHAPE_TEXT(grad), device_name(grad->device),
                dtype_name(owner->dtype), SHAPE_TEXT(owner), device_name(owner->device));
}

static bool set_grad(Variable *self, PyObject *value) {
    if (value == Py_None) {
        Py_CLEAR(self->grad);
        return true;
    }
    if (!is_variable(value))
        return fail(PyExc_TypeError, "expected a Variable or None, not %s",
                    Py_TYPE(value)->tp_name);
    if (!check_grad_matches((Variable *)value, self) ||
        !check_can_hold(self, (Variable *)value, "a gradient"))
        return false;
    Py_XSETREF(self->grad, (Variable *)Py_NewRef(value));
    return true;
}

/* requires_grad and volatile */

bool check_flags(DType dtype, bool requires_grad, bool is_volatile) {
    if (requires_grad && is_volatile)
        return fail(PyExc_ValueError, "a Variable cannot be both volatile and require grad");
    return !requires_grad || check_can_require_grad(dtype);
}

static PyObject *get_requires_grad(Variable *self) {
    return PyBool_FromLong(variable_requires_grad(self));
}

static bool leave_base(Variable *self) {
    if (view_base(self) && !share_tangents(self, self))
        return false;
    cut_from_base(self);
    return true;
}

bool set_requires_grad(Variable *self, bool requires_grad) {
    if (!check_flags(self->dtype, requires_grad, self->flags & IS_VOLATILE))
        return false;
    if (!variable_is_leaf(self))
        return requires_grad || fail(PyExc_RuntimeError,
                                     "only a leaf can stop requiring grad; use detach() instead");
    self->flags = requires_grad ? self->flags | REQUIRES_GRAD : self->flags & ~REQUIRES_GRAD;
    return requires_grad || !variable_requires_grad(self) /* through its base */ ||
           leave_base(self);
}

static bool set_requires_grad_object(Variable *self, PyObject *value) {
    return check_bool(value) && set_requires_grad(self, value == Py_True);
}

static PyObject *get_volatile(Variable *self) {
    return PyBool_FromLong(self->flags & IS_VOLATILE);
}

static bool set_volatile(Variable *self, PyObject *value) {
    if (!check_bool(value) ||
        !check_flags(self->dtype, variable_requires_grad(self), value == Py_True))
        return false;
    self->flags = value == Py_True ? self->flags | IS_VOLATILE : self->flags & ~IS_VOLATILE;
    return true;
}

/* grad_fn */

static PyObject *get_grad_fn(Variable *self) {
    if (!refresh_history(self))
        return NULL;
    if (self->grad_fn)
        TELL_MODE(node, self->grad_fn);
    return node_for_python(self->grad_fn);
}

/* None cuts a result from its graph, as detach() does for a copy. */
static bool set_grad_fn(Variable *self, PyObject *value) {
    if (value == Py_None)
        return variable_is_leaf(self) || variable_detach(self);
    if (!check_creator(value) || !check_flags(self->dtype, true, self->flags & IS_VOLATILE))
        return false;
    if ((Node *)value == self->grad_fn)
        return true;
    if (!leave_base(self))
        return false;
    variable_set_history(self, (Node *)value, 0);
    return true;
}

/* backward_hooks */

static PyObject *get_hooks(Variable *self) {
    return refresh_history(self) ? or_none(gradient_hooks_of(self)) : NULL;
}

static bool set_hooks_object(Variable *self, PyObject *value) {
    if (value != Py_None && !PyDict_Check(value))
        return fail(PyExc_TypeError, "expected a dict or None, not %s", Py_TYPE(value)->tp_name);
    return refresh_history(self) && set_hooks(self, value == Py_None ? NULL : value);
}

static PyObject *get_post_accumulate_hooks(Variable *self) {
    return or_none(self->hooks ? self->hooks->post_accumulate : NULL);
}

static bool set_post_accumulate_hooks(Variable *self, PyObject *value) {
    if (value != Py_None && !PyDict_Check(value))
        return fail(PyExc_TypeError, "expected a dict or None, not %s", Py_TYPE(value)->tp_name);
    if (!variable_hooks(self))
        return false;
    Py_XSETREF(self->hooks->post_accumulate, value == Py_None ? NULL : Py_NewRef(value));
    return true;
}

/* Read-only attributes. */

static PyObject *get_output_nr(Variable *self) {
    return refresh_history(self) ? PyLong_FromUnsignedLong(self->grad_fn ? self->output_nr : 0)
                                 : NULL;
}

static PyObject *get_version(Variable *self) {
    TELL_MODE(escape, "a tensor's _version");
    return PyLong_FromUnsignedLong(self->version->value);
}

static PyObject *get_is_leaf(Variable *self) {
    return PyBool_FromLong(variable_is_leaf(self));
}

static PyObject *get_retains_grad(Variable *self) {
    return PyBool_FromLong(variable_retains_grad(self));
}

static PyObject *get_base(Variable *self) {
    TELL_MODE(escape, "a tensor's _base");
    return or_none(view_base(self));
}

static PyObject *get_shape(Variable *self) {
    return size_from_shape(shape_of(self));
}

static PyObject *get_ndim(Variable *self) {
    return PyLong_FromLong(self->ndim);
}

static PyObject *get_dtype(Variable *self) {
    return Py_NewRef(dtype_object(self->dtype));
}

static bool set_grad_dtype(Variable *self, PyObject *value) {
    return value == dtype_object(self->dtype) ||
           fail(PyExc_NotImplementedError, "a gradient always has its Variable's dtype, %s, not %R",
                dtype_name(self->dtype), value);
}

static PyObject *get_device(Variable *self) {
    return Py_NewRef(device_object(self->device));
}

static PyObject *get_itemsize(Variable *self) {
    return PyLong_FromLongLong(dtype_size(self->dtype));
}

static PyObject *get_nbytes(Variable *self) {
    PyObject *count = PyLong_FromLongLong(self->numel), *size = get_itemsize(self);
    PyObject *nbytes = count && size ? PyNumber_Multiply(count, size) : NULL;
    Py_XDECREF(count);
    Py_XDECREF(size);
    return nbytes;
}

static PyObject *get_layout(Variable *Py_UNUSED(self)) {
    return Py_NewRef(strided_object);
}

static PyObject *get_identity(Variable *self) {
    return PyLong_FromVoidPtr(self);
}

static PyObject *get_false(Variable *Py_UNUSED(self)) {
    Py_RETURN_FALSE;
}

static void *run_real(const void *self) {
    return op_real((Variable *)self);
}

static void *run_imag(const void *self) {
    return op_imag((Variable *)self);
}

static PyObject *get_real(Variable *self) {
    return run_on_one(run_real, self);
}

static PyObject *get_imag(Variable *self) {
    return run_on_one(run_imag, self);
}

/* Consumes the view, which may be NULL. */
static bool overwrite(PyObject *view, PyObject *value) {
    const bool written =
        view && variable_as_mapping.mp_ass_subscript(view, Py_Ellipsis, value) == 0;
    Py_XDECREF(view);
    return written;
}

static bool set_real(Variable *self, PyObject *value) {
    return overwrite(get_real(self), value);
}

static bool set_imag(Variable *self, PyObject *value) {
    return overwrite(get_imag(self), value);
}

static PyObject *get_is_meta(Variable *self) {
    return PyBool_FromLong(self->device == DEVICE_META);
}

static PyObject *get_is_cpu(Variable *self) {
    return PyBool_FromLong(self->device == DEVICE_CPU);
}

static PyObject *get_is_cuda(Variable *self) {
    return PyBool_FromLong(device_is_cuda(self->device));
}

static void *run_reverse_dims(const void *self) {
    return op_reverse_dims((Variable *)self);
}

static void *run_matrix_transpose(const void *self) {
    return op_matrix_transpose((Variable *)self);
}

static PyObject *get_reversed(Variable *self) {
    static bool has_warned;
    if (self->ndim != 2 && self->ndim != 0 &&
        !warn_once(&has_warned,
                   "x.T reverses all the dimensions, so it does not turn a vector or transpose a "
                   "batch of matrices. Use unsqueeze or mT for those, or permute if this is meant. "
                   "This warning is given only once"))
        return NULL;
    return run_on_one(run_reverse_dims, self);
}

static void *run_conj(const void *self) {
    return op_conj((Variable *)self);
}

/* Consumes the view, which may be NULL. */
static PyObject *conjugate_of(PyObject *view) {
    if (view)
        Py_SETREF(view, run_on_one(run_conj, (Variable *)view));
    return view;
}

static PyObject *get_hermitian(Variable *self) {
    if (self->ndim != 0 && self->ndim != 2)
        return fail(PyExc_RuntimeError, "expected a matrix, not %d dimensions; mH takes batches",
                    (int)self->ndim);
    return conjugate_of(get_reversed(self));
}

static PyObject *get_matrix_transpose(Variable *self) {
    return run_on_one(run_matrix_transpose, self);
}

static PyObject *get_matrix_hermitian(Variable *self) {
    return conjugate_of(get_matrix_transpose(self));
}

/* One getter and one setter serve them all, and do what they have in common. */

typedef struct {
    const char *name;
    PyObject *(*get)(Variable *self);
    bool (*set)(Variable *self, PyObject *value);
} Attribute;

static PyObject *get_attribute(PyObject *self, void *closure) {
    const Attribute *attribute = closure;
    if (is_self_overridden(self))
        return call_attribute_override(attribute->name, "__get__", (PyObject *[]){self}, 1);
    PyObject *value = attribute->get((Variable *)self);
    return LIKELY(value) ? value : name_error(attribute->name);
}

static int set_attribute(PyObject *self, PyObject *value, void *closure) {
    const Attribute *attribute = closure;
    if (is_self_overridden(self)) {
        PyObject *done = call_attribute_override(attribute->name, value ? "__set__" : "__delete__",
                                                 (PyObject *[]){self, value}, value ? 2 : 1);
        Py_XDECREF(done);
        return done ? 0 : -1;
    }
    if (!value && attribute->set == set_grad)
        value = Py_None;
    if (value ? attribute->set((Variable *)self, value)
              : (bool)fail(PyExc_RuntimeError, "this attribute cannot be deleted"))
        return 0;
    name_error(attribute->name);
    return -1;
}

/* __class__ is object's, but the new class may differ in whether it overrides. */

static PyObject *get_class(PyObject *self, void *Py_UNUSED(closure)) {
    return Py_NewRef(Py_TYPE(self));
}

static int set_class(PyObject *self, PyObject *value, void *Py_UNUSED(closure)) {
    const PyGetSetDef *inherited = PyBaseObject_Type.tp_getset;
    while (strcmp(inherited->name, "__class__") != 0)
        inherited++;
    if (inherited->set(self, value, inherited->closure) < 0)
        return -1;
    set_overrides((Variable *)self, type_overrides(Py_TYPE(self)));
    return 0;
}

#define GUARDED(name, get, set, doc) \
    {name, get_attribute, set_attribute, doc, (&(Attribute){name, get, set})}
#define READ_ONLY(name, get, doc) {name, get_attribute, NULL, doc, (&(Attribute){name, get, NULL})}

PyGetSetDef variable_getset[] = {
    GUARDED("data", get_data, set_data, "The same memory, outside the graph and its checks."),
    GUARDED("grad", get_grad, set_grad,
            "The gradient that backward passes have added up, or None."),
    GUARDED("_grad", get_grad, set_grad, "Another name for grad."),
    GUARDED("grad_dtype", get_dtype, set_grad_dtype,
            "The dtype of grad, which is always this one's."),
    GUARDED("requires_grad", get_requires_grad, set_requires_grad_object,
            "Whether ops on this Variable are recorded."),
    GUARDED("_requires_grad", get_requires_grad, set_requires_grad_object,
            "Another name for requires_grad."),
    GUARDED("volatile", get_volatile, set_volatile,
            "Marks inference data: ops on it record nothing and give volatile results."),
    GUARDED("grad_fn", get_grad_fn, set_grad_fn, "The graph node that made this result, or None."),
    GUARDED("_grad_fn", get_grad_fn, set_grad_fn, "Another name for grad_fn."),
    GUARDED("creator", get_grad_fn, set_grad_fn, "Another name for grad_fn."),
    GUARDED("backward_hooks", get_hooks, set_hooks_object, "The dict of gradient hooks, or None."),
    GUARDED("_backward_hooks", get_hooks, set_hooks_object, "Another name for backward_hooks."),
    GUARDED("_post_accumulate_grad_hooks", get_post_accumulate_hooks, set_post_accumulate_hooks,
            "The dict of hooks that run once grad has been added to, or None."),
    READ_ONLY("output_nr", get_output_nr, "Which of its grad_fn's outputs this is."),
    READ_ONLY("_version", get_version, "The number of in-place writes so far."),
    READ_ONLY("is_leaf", get_is_leaf, "Whether no recorded op made this Variable."),
    READ_ONLY("retains_grad", get_retains_grad, "Whether this result's grad is filled in."),
    READ_ONLY("_base", get_base, "The Variable that this is a view of, or None."),
    READ_ONLY("shape", get_shape, "The size of each dimension."),
    READ_ONLY("ndim", get_ndim, "The number of dimensions."),
    READ_ONLY("dtype", get_dtype, "The type of the elements."),
    READ_ONLY("itemsize", get_itemsize, "The bytes in one element."),
    READ_ONLY("nbytes", get_nbytes, "The bytes that a contiguous copy would take."),
    READ_ONLY("layout", get_layout, "Always varlib.strided."),
    READ_ONLY("is_sparse", get_false, "Always False."),
    READ_ONLY("is_sparse_csr", get_false, "Always False."),
    READ_ONLY("is_nested", get_false, "Always False."),
    READ_ONLY("is_quantized", get_false, "Always False."),
    READ_ONLY("is_mkldnn", get_false, "Always False."),
    READ_ONLY("is_mps", get_false, "Always False."),
    READ_ONLY("is_xpu", get_false, "Always False."),
    READ_ONLY("is_xla", get_false, "Always False."),
    READ_ONLY("_cdata", get_identity, "An int that tells this Variable from all others."),
    GUARDED("real", get_real, set_real,
            "A view of the real parts, or this Variable if it is real."),
    GUARDED("imag", get_imag, set_imag, "A view of the imaginary parts of a complex Variable."),
    READ_ONLY("device", get_device, "Where the elements are."),
    READ_ONLY("is_meta", get_is_meta, "Whether this Variable is on the meta device."),
    READ_ONLY("is_cpu", get_is_cpu, "Whether this Variable is on the CPU."),
    READ_ONLY("is_cuda", get_is_cuda, "Whether this Variable is on a CUDA device."),
    READ_ONLY("__cuda_array_interface__", variable_cuda_array_interface,
              "Lends the memory of a Variable on a CUDA device to another library."),
    READ_ONLY("T", get_reversed, "A view with the dimensions in reverse order."),
    READ_ONLY("H", get_hermitian, "The conjugate of T, for a matrix only."),
    READ_ONLY("mT", get_matrix_transpose, "A view with the last two dimensions swapped."),
    READ_ONLY("mH", get_matrix_hermitian, "The conjugate of mT."),
    {"__class__", get_class, set_class, NULL, NULL},
    {"__dict__", PyObject_GenericGetDict, PyObject_GenericSetDict, NULL, NULL},
    {0},
};
