/* x[...], x[...] = value, len(x) and iteration. */
#include "bindings/slots.h"

#include "bindings/call/arguments.h"
#include "bindings/call/overriding.h"
#include "bindings/tensor/index_arrays.h"
#include "ops/common/dims.h"
#include "ops/common/in_place.h"
#include "ops/index/subscript.h"
#include "variable/c_stack.h"

/* An index is read as picks, which give a view, and then as subscripts of that view. */
typedef struct {
    Variable *source;
    Variable *value; /* to assign, or NULL to read */
    int count, subscript_count;
    Pick picks[MAX_INDEX_ITEMS];
    Subscript *subscripts;
} Selection;

/* The usual bounds are None and small integers, which need none of PySlice_Unpack's care. */
static inline bool read_bound(PyObject *bound, Py_ssize_t *value) {
    int64_t small;
    if (!read_small_int(bound, &small))
        return bound == Py_None;
    *value = small;
    return true;
}

static bool pick_range(PyObject *object, int64_t size, Pick *pick) {
    const PySliceObject *slice = (PySliceObject *)object;
    Py_ssize_t start = 0, stop = size, step = 1;
    if (!(slice->step == Py_None && read_bound(slice->start, &start) &&
          read_bound(slice->stop, &stop)) &&
        (!check_c_stack() || PySlice_Unpack(object, &start, &stop, &step) < 0))
        return false;
    if (step < 0)
        return fail(PyExc_ValueError, "step must be greater than zero, but is %zd", step);
    pick->kind = PICK_RANGE;
    pick->length = PySlice_AdjustIndices(size, &start, &stop, step);
    pick->start = start;
    pick->step = step;
    return true;
}

static bool pick_index(PyObject *item, const Variable *x, Pick *pick) {
    pick->kind = PICK_INDEX;
    Conversion conversion = integer_from_object(item, &pick->start);
    if (LIKELY(conversion == CONVERTED))
        return wrap_index(&pick->start, x, pick->dim);
    if (conversion == WRONG_TYPE)
        return fail(PyExc_IndexError,
                    "an index must be an integer, a slice, None, ..., or an array of integers or "
                    "bools, not %s",
                    Py_TYPE(item)->tp_name);
    return PyErr_ExceptionMatches(PyExc_OverflowError) &&
           fail(PyExc_IndexError, "an index does not fit in 64 bits");
}

/* The items of an index. `arrays` is NULL on the short path, which takes none. */
typedef struct {
    PyObject *const *items;
    Py_ssize_t count;
    Variable *const *arrays;
} Items;

enum { BAD_INDEX = -1, HAS_ARRAYS = -2 };

/* How many of the source's dimensions the items leave alone, or one of the above. */
ALWAYS_INLINE int count_unnamed_dims(const Variable *x, Items index) {
    Py_ssize_t named = 0, ellipses = 0, view_ndim = x->ndim;
    for (Py_ssize_t i = 0; i < index.count; i++) {
        PyObject *item = index.items[i];
        if (index.arrays && index.arrays[i])
            named += dims_indexed_by(index.arrays[i]);
        else if (PySlice_Check(item))
            named++;
        else if (item == Py_None)
            view_ndim++;
        else if (item == Py_Ellipsis)
            ellipses++;
        else if (!index.arrays && !PyLong_CheckExact(item) && is_index_array(item))
            return HAS_ARRAYS;
        else
            named++, view_ndim--;
    }
    if (named > x->ndim)
        fail(PyExc_IndexError, "too many indices (%zd) for shape %s", named, SHAPE_TEXT(x));
    else if (ellipses > 1)
        fail(PyExc_IndexError, "an index can have only one ellipsis");
    else if (view_ndim > MAX_DIMS)
        fail(PyExc_IndexError, "the result would have more than %d dimensions", MAX_DIMS);
    else
        return x->ndim - (int)named;
    return BAD_INDEX;
}

/* The source is locked, since an item's __index__ can run any code. */
ALWAYS_INLINE bool parse_items(Selection *selection, Items index, int unnamed) {
    const Variable *x = selection->source;
    selection->count = 0;
    for (int i = 0, dim = 0, extra_view_dims = 0; i < index.count; i++) {
        PyObject *item = index.items[i];
        if (item == Py_Ellipsis) {
            dim += unnamed;
            continue;
        }
        if (index.arrays && index.arrays[i]) {
            selection->subscripts[selection->subscript_count++] = (Subscript){
                index.arrays[i], dim + extra_view_dims, is_single_integer(index.arrays[i])};
            dim += dims_indexed_by(index.arrays[i]);
            continue;
        }
        Pick *pick = &selection->picks[selection->count++];
        pick->dim = dim;
        if (item == Py_None)
            pick->kind = PICK_NEW_DIM;
        else if (!(PySlice_Check(item) ? pick_range(item, x->sizes[dim], pick)
                                       : pick_index(item, x, pick)))
            return false;
        if (index.arrays && pick->kind == PICK_RANGE && pick->length == x->sizes[dim])
            selection->count--; /* x[:, i] needs no view */
        extra_view_dims += (pick->kind == PICK_NEW_DIM) - (pick->kind == PICK_INDEX);
        dim += item != Py_None;
    }
    return true;
}

static inline void *read_selection(const void *context) {
    const Selection *selection = context;
    return op_pick(selection->source, selection->picks, selection->count);
}

static void *write_selection(const void *context) {
    const Selection *selection = context;
    Variable *value = selection->value;
    if (!check_number_fits(value, selection->source->dtype))
        return NULL;
    Variable *target = read_selection(selection);
    value = target ? without_extra_dims(value, target->ndim) : NULL;
    bool written = value && assign(target, value);
    Py_XDECREF(target);
    Py_XDECREF(value);
    return written ? Py_NewRef(Py_None) : NULL;
}

static void *use_subscripts(const void *context) {
    const Selection *s = context;
    if (s->subscript_count == 0) /* what looked like an array stood for something simpler */
        return s->value ? write_selection(s) : read_selection(s);
    Variable *view = s->count ? read_selection(s) : variable_ref(s->source);
    void *result = NULL;
    if (view && !s->value)
        result = op_index(view, s->subscripts, s->subscript_count);
    else if (view && assign_index(view, s->subscripts, s->subscript_count, s->value))
        result = Py_NewRef(Py_None);
    Py_XDECREF(view);
    return result;
}

static OUT_OF_LINE PyObject *index_with_arrays(Selection *selection, Operands *held,
                                               PyObject *index) {
    IndexArrays taken;
    Subscript subscripts[MAX_INDEX_ITEMS];
    selection->subscripts = subscripts;
    selection->subscript_count = 0;
    if (!check_c_stack())
        return NULL;
    PyObject *result = NULL;
    if (index_arrays_take(&taken, index, held)) {
        Items items = {PySequence_Fast_ITEMS(taken.items), taken.count, taken.arrays};
        int unnamed = count_unnamed_dims(selection->source, items);
        if (unnamed >= 0 && parse_items(selection, items, unnamed))
            result = operands_run(held, use_subscripts, selection,
                                  selection->value ? selection->source : NULL);
    }
    index_arrays_release(&taken);
    return result;
}

/* Gives the selection, or None after writing to it. */
ALWAYS_INLINE PyObject *apply_index(Selection *selection, Operands *held, PyObject *index,
                                    bool writes) {
    Items items = PyTuple_Check(index)
                      ? (Items){((PyTupleObject *)index)->ob_item, PyTuple_GET_SIZE(index), NULL}
                      : (Items){&index, 1, NULL};
    int unnamed = count_unnamed_dims(selection->source, items);
    if (UNLIKELY(unnamed < 0))
        return unnamed == HAS_ARRAYS ? index_with_arrays(selection, held, index) : NULL;
    if (!parse_items(selection, items, unnamed))
        return NULL;
    return writes ? operands_run(held, write_selection, selection, selection->source)
                  : operands_run(held, read_selection, selection, NULL);
}

/* `value` is NULL to read. */
static OUT_OF_LINE bool is_index_overridden(PyObject *self, PyObject *index, PyObject *value) {
    return has_override((PyObject *[]){self, index, value}, value ? 3 : 2);
}

static OUT_OF_LINE PyObject *override_index(PyObject *self, PyObject *index, PyObject *value) {
    PyErr_Clear(); /* from refusing an object that overrides */
    return call_method_override(value ? "__setitem__" : "__getitem__",
                                (PyObject *[]){self, index, value}, value ? 3 : 2);
}

static OUT_OF_LINE PyObject *read_any_index(PyObject *self, PyObject *index) {
    if (UNLIKELY(overriders) && is_index_overridden(self, index, NULL))
        return override_index(self, index, NULL);
    Selection selection;
    Operands held;
    operands_init(&held);
    selection.value = NULL;
    PyObject *result = NULL;
    if ((selection.source = operands_hold(&held, (Variable *)Py_NewRef(self))))
        result = apply_index(&selection, &held, index, false);
    operands_release(&held);
    if (LIKELY(result))
        return result;
    return !overriders && is_index_overridden(self, index, NULL) ? override_index(self, index, NULL)
                                                                 : name_error("index");
}

/* The short paths, for a small integer in range, or a slice of such with no step, for each of the
 * leading dimensions. */

#define MAX_SHORT_ITEMS 4

ALWAYS_INLINE bool pick_position(PyObject *item, int64_t size, Pick *pick) {
    if (!read_small_int(item, &pick->start))
        return false;
    pick->kind = PICK_INDEX;
    pick->start += pick->start < 0 ? size : 0;
    return (uint64_t)pick->start < (uint64_t)size;
}

ALWAYS_INLINE bool pick_plain_range(PyObject *item, int64_t size, Pick *pick) {
    const PySliceObject *slice = (PySliceObject *)item;
    Py_ssize_t start = 0, stop = size;
    if (!PySlice_Check(item) || slice->step != Py_None || !read_bound(slice->start, &start) ||
        !read_bound(slice->stop, &stop))
        return false;
    start += start < 0 ? size : 0;
    stop += stop < 0 ? size : 0;
    *pick = (Pick){PICK_RANGE, pick->dim, start, stop - start, 1};
    return 0 <= start && start <= stop && stop <= size;
}

/* How many picks the index comes to, or 0 if it is of another kind. */
ALWAYS_INLINE int pick_shortly(const Variable *x, PyObject *index, bool takes_ranges, Pick *picks) {
    bool is_tuple = PyTuple_CheckExact(index);
    Py_ssize_t count = is_tuple ? PyTuple_GET_SIZE(index) : 1;
    if (count > x->ndim || count > MAX_SHORT_ITEMS || !is_usual_operand(x))
        return 0;
    for (int d = 0; d < count; d++) {
        PyObject *item = is_tuple ? PyTuple_GET_ITEM(index, d) : index;
        picks[d].dim = d;
        if (!pick_position(item, x->sizes[d], &picks[d]) &&
            !(takes_ranges && pick_plain_range(item, x->sizes[d], &picks[d])))
            return 0;
    }
    return (int)count;
}

ALWAYS_INLINE PyObject *read_index(PyObject *self, PyObject *index) {
    Variable *x = (Variable *)self;
    Pick picks[MAX_SHORT_ITEMS];
    int count = pick_shortly(x, index, true, picks);
    if (!count)
        return read_any_index(self, index);
    variable_lock_fitting_layout(x);
    Variable *result = op_pick(x, picks, count);
    variable_unlock_layout(x);
    return LIKELY(result) ? (PyObject *)result : name_error("index");
}

static OUT_OF_LINE PyObject *read_tuple_index(PyObject *self, PyObject *index) {
    return read_index(self, index);
}

/* A single item gets code with no loop. */
static PyObject *variable_subscript(PyObject *self, PyObject *index) {
    return PyTuple_CheckExact(index) ? read_tuple_index(self, index) : read_index(self, index);
}

/* Stores a Python float as one element, if that needs no view, record or copy. Like every short
 * path it gives way to a mode, which has to see a launch. */
static bool store_element(Variable *x, PyObject *index, double value) {
    Pick picks[MAX_SHORT_ITEMS];
    if (!dtype_is_float(x->dtype) || x->device != DEVICE_CPU || x->storage->shared || !x->ndim ||
        variable_requires_grad(x) || pick_shortly(x, index, false, picks) != x->ndim ||
        !scalar_fits(real_scalar(value), x->dtype))
        return false;
    char *data = variable_write_unshared(x);
    for (int d = 0; d < x->ndim; d++)
        data += picks[d].start * strides_of(x)[d] * dtype_size(x->dtype);
    scalar_store(data, x->dtype, real_scalar(value));
    bump_version(x);
    return true;
}

/* As in PyTorch, a number too large for a half is assigned as infinity: `scores[mask] = -1e9`. */
static OUT_OF_LINE bool round_number_to_half(Operands *held, Selection *selection) {
    const Variable *value = selection->value;
    if (!(value->flags & IS_NUMBER) || dtype_is_complex(value->dtype))
        return true;
    const DType dtype = selection->source->dtype;
    Element half;
    scalar_store(&half, dtype, number_value(value));
    return (selection->value =
                operands_hold(held, variable_from_number(scalar_load(&half, dtype))));
}

static bool take_value(Operands *held, PyObject *value, Selection *selection) {
    if (!value)
        return fail(PyExc_TypeError, "elements cannot be deleted");
    Conversion conversion = operands_take(held, value, &selection->value);
    if (conversion == WRONG_TYPE)
        fail(PyExc_TypeError, "can assign a Variable or a number, but not a %s",
             Py_TYPE(value)->tp_name);
    if (UNLIKELY(dtype_is_half(selection->source->dtype)) && conversion == CONVERTED)
        return round_number_to_half(held, selection);
    return conversion == CONVERTED;
}

static OUT_OF_LINE PyObject *write_any_index(PyObject *self, PyObject *index, PyObject *value) {
    if (UNLIKELY(overriders) && value && is_index_overridden(self, index, value))
        return override_index(self, index, value);
    Selection selection;
    Operands held;
    operands_init(&held);
    PyObject *done = NULL;
    if ((selection.source = operands_hold(&held, (Variable *)Py_NewRef(self))) &&
        take_value(&held, value, &selection))
        done = apply_index(&selection, &held, index, true);
    operands_release(&held);
    if (LIKELY(done))
        return done;
    return !overriders && value && is_index_overridden(self, index, value)
               ? override_index(self, index, value)
               : name_error("index");
}

static int variable_assign_subscript(PyObject *self, PyObject *index, PyObject *value) {
    if (value && PyFloat_CheckExact(value) &&
        store_element((Variable *)self, index, PyFloat_AS_DOUBLE(value)))
        return 0;
    PyObject *done = write_any_index(self, index, value);
    Py_XDECREF(done);
    return done ? 0 : -1;
}

static OUT_OF_LINE Py_ssize_t override_length(PyObject *self) {
    PyObject *result = call_self_override("__len__", self);
    Py_ssize_t length = result ? PyLong_AsSsize_t(result) : -1;
    Py_XDECREF(result);
    if (length < 0 && !PyErr_Occurred())
        PyErr_Format(PyExc_ValueError, "len: __torch_function__ gave %zd", length);
    return length < 0 ? -1 : length;
}

static Py_ssize_t variable_length(PyObject *object) {
    if (is_self_overridden(object))
        return override_length(object);
    const Variable *self = (Variable *)object;
    if (self->ndim > 0)
        return self->sizes[0];
    PyErr_SetString(PyExc_TypeError, "len: the Variable has no dimensions");
    return -1;
}

static PyObject *variable_item(PyObject *self, Py_ssize_t position) {
    if (position < 0) /* Python has counted it from the end already */
        return PyErr_Format(PyExc_IndexError, "index: out of bounds for dim 0");
    PyObject *index = PyLong_FromSsize_t(position);
    if (index)
        Py_SETREF(index, variable_subscript(self, index));
    return index;
}

PyMappingMethods variable_as_mapping = {
    .mp_length = variable_length,
    .mp_subscript = variable_subscript,
    .mp_ass_subscript = variable_assign_subscript,
};

PySequenceMethods variable_as_sequence = {
    .sq_length = variable_length,
    .sq_item = variable_item,
    .sq_contains = variable_contains,
};

static void *unbind_rows(const void *self) {
    return op_unbind((Variable *)self, 0);
}

/* The rows share one node, so that a loop over them has a backward pass of linear cost. */
PyObject *variable_iter(PyObject *self) {
    if (((Variable *)self)->ndim == 0)
        return PyErr_Format(PyExc_TypeError, "iter: the Variable has no dimensions");
    PyObject *rows = is_self_overridden(self) ? call_self_override("unbind", self)
                                              : run_on_one(unbind_rows, (Variable *)self);
    if (!rows)
        return name_error("iter");
    Py_SETREF(rows, PyObject_GetIter(rows));
    return rows;
}
