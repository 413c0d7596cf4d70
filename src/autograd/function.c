#include "autograd/function.h"

#include "autograd/accumulate.h"
#include "autograd/tuple_index.h"
#include "autograd/watch.h"
#include "graph/node_extras.h"
#include "interop/python_module.h"
#include "ops/common/duals.h"
#include "ops/common/in_place.h"
#include "ops/common/vjp.h"
#include "variable/become.h"
#include "variable/c_stack.h"

/* One call of a Function. */
typedef struct {
    Context *context;
    PyObject *args;
    bool recording, is_volatile;
    TupleIndex arguments, dirty, non_differentiable, results, outputs; /* set after forward */
} Application;

static bool contains(const TupleIndex *index, const Variable *variable) {
    return position_in(index, variable) >= 0;
}

/* Before forward. */

Context *context_new(PyTypeObject *type) {
    static const Primitive unnamed = {.name = "FunctionBackward"};
    Context *self = (Context *)type->tp_alloc(type, 0);
    if (!self)
        return NULL;
    node_initialize(&self->node, &unnamed);
    self->name = PyType_GetName(type);
    self->op.name = self->name ? PyUnicode_AsUTF8(self->name) : NULL;
    if (self->op.name && node_extras(&self->node)) {
        self->node.op = &self->op;
        return self;
    }
    Py_DECREF(self);
    return NULL;
}

static bool survey_arguments(Application *call, Py_ssize_t *variable_count) {
    PyObject *needs = PyTuple_New(PyTuple_GET_SIZE(call->args));
    if (!needs)
        return false;
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(needs); i++) {
        PyObject *arg = PyTuple_GET_ITEM(call->args, i);
        const Variable *x = is_variable(arg) ? (Variable *)arg : NULL;
        *variable_count += x != NULL;
        call->recording |= x && variable_requires_grad(x);
        call->is_volatile |= x && x->flags & IS_VOLATILE;
        call->context->has_tangents |= x && has_tangent(x);
        PyTuple_SET_ITEM(needs, i, PyBool_FromLong(x && variable_requires_grad(x)));
    }
    call->recording &= !call->is_volatile && !grad_mode_off;
    call->context->needs_input_grad = needs;
    return true;
}

/* The edges are taken before forward, which may write to its arguments. */
static bool link_arguments(Application *call) {
    Node *node = &call->context->node;
    Py_ssize_t count = 0;
    if (!survey_arguments(call, &count))
        return false;
    if (!call->recording)
        return true;
    if (!node_reserve_params(node, count * sizeof(int64_t)) || !node_set_edge_count(node, count))
        return false;
    for (Py_ssize_t i = 0, edge = 0; i < PyTuple_GET_SIZE(call->args); i++) {
        PyObject *arg = PyTuple_GET_ITEM(call->args, i);
        if (!is_variable(arg))
            continue;
        ((int64_t *)node->params)[edge] = i;
        if (!gradient_edge((Variable *)arg, &node->edges[edge++]))
            return false;
    }
    return true;
}

static PyObject *call_with_context(PyObject *function, Context *context, PyObject *args) {
    PyObject *items[8] = {(PyObject *)context};
    const Py_ssize_t count = PyTuple_GET_SIZE(args);
    if (count < COUNT_OF(items)) {
        for (Py_ssize_t i = 0; i < count; i++)
            items[1 + i] = PyTuple_GET_ITEM(args, i);
        return PyObject_Vectorcall(function, items, 1 + count, NULL);
    }
    PyObject *method = PyMethod_New(function, (PyObject *)context);
    PyObject *result = method ? PyObject_Call(method, args, NULL) : NULL;
    Py_XDECREF(method);
    return result;
}

static PyObject *run_forward(Application *call, PyObject *forward, PyObject *setup_context) {
    bool previous_mode = set_grad_enabled(false);
    DualLevel *level = in_forward_mode() ? swap_visible_level(NULL) : NULL;
    call->context->in_forward = true;
    PyObject *result = setup_context == Py_None
                           ? call_with_context(forward, call->context, call->args)
                           : PyObject_Call(forward, call->args, NULL);
    if (result && setup_context != Py_None) {
        PyObject *ignored =
            PyObject_CallFunctionObjArgs(setup_context, call->context, call->args, result, NULL);
        if (!ignored)
            Py_CLEAR(result);
        Py_XDECREF(ignored);
    }
    call->context->in_forward = false;
    if (UNLIKELY(level))
        swap_visible_level(level);
    set_grad_enabled(previous_mode);
    return result;
}

/* After forward: tying its results to the node. */

static bool is_differentiable(const Application *call, const Variable *output) {
    return call->recording && dtype_is_inexact(output->dtype) &&
           !contains(&call->non_differentiable, output);
}

static bool check_dirty(const Application *call) {
    PyObject *dirty = call->context->declared[DIRTY];
    for (Py_ssize_t i = 0; dirty && i < PyTuple_GET_SIZE(dirty); i++)
        bump_version((Variable *)PyTuple_GET_ITEM(dirty, i)); /* the write has happened */
    for (Py_ssize_t i = 0; dirty && i < PyTuple_GET_SIZE(dirty); i++) {
        const Variable *x = (Variable *)PyTuple_GET_ITEM(dirty, i);
        if (!contains(&call->results, x))
            return fail(PyExc_RuntimeError, "forward must return what it passes to mark_dirty");
        if (call->recording && dtype_is_inexact(x->dtype) && !check_in_place(x, true))
            return false;
    }
    return true;
}

static bool describe_outputs(Context *context, PyObject *results) {
    Py_ssize_t count = PyTuple_GET_SIZE(results);
    if (!(context->is_variable_output = PyMem_Calloc(count, sizeof(bool))))
        return PyErr_NoMemory();
    if (!node_set_output_count(&context->node, count))
        return false;
    for (int i = 0; i < count; i++) {
        PyObject *output = PyTuple_GET_ITEM(results, i);
        context->is_variable_output[i] = is_variable(output);
        if (is_variable(output) && !node_describe_output(&context->node, i, (Variable *)output))
            return false;
    }
    node_seal(&context->node);
    return true;
}

/* As if the new values, which come from the node if there is one, had been assigned. */
static bool record_as_assignment(Variable *output, Node *node, int output_nr) {
    if (!variable_lock_layout(output))
        return false;
    Variable *values = variable_alias(output);
    if (values && node)
        variable_set_history(values, node, output_nr);
    DualLevel *level = swap_visible_level(NULL); /* the tangents come later */
    bool written = values && assign(output, values);
    swap_visible_level(level);
    variable_unlock_layout(output);
    Py_XDECREF(values);
    return written;
}

static bool record_write(const Application *call, Variable *output, int output_nr) {
    Node *node = is_differentiable(call, output) ? &call->context->node : NULL;
    if (!call->recording || !dtype_is_inexact(output->dtype))
        return true;
    if (view_base(output))
        return record_as_assignment(output, node, output_nr);
    if (!node) /* its views must first come to see that the old values are gone */
        return record_as_assignment(output, NULL, 0) && variable_detach(output);
    variable_set_history(output, node, output_nr);
    return true;
}

/* Recorded writes to it are refused, since they would go round the Function's backward. */
static Variable *unrecorded_view_of(Variable *x) {
    Variable *view = view_new(x, shape_of(x), strides_of(x), x->offset);
    if (view)
        view->flags |= VIEW_UNRECORDED;
    return view;
}

/* The Variable that will stand for a result: itself, unless its present history must stay. */
static Variable *stand_in_for(const Application *call, Variable *output) {
    bool is_argument = contains(&call->arguments, output);
    if (!is_differentiable(call, output)) {
        /* A view stays one, so that a write to it cannot reach a leaf unnoticed. */
        if (output->flags & REQUIRES_GRAD || (is_argument && variable_requires_grad(output)))
            return variable_alias(output);
        return is_argument ? unrecorded_view_of(output) : variable_ref(output);
    }
    if (is_argument || output->grad_fn == &call->context->node)
        return unrecorded_view_of(output);
    if (output->flags & REQUIRES_GRAD)
        return variable_alias(output);
    const Variable *base = view_base(output);
    if (base && Py_REFCNT(base) == 1 && !variable_requires_grad(base))
        return no_longer_a_view(variable_ref(output));
    if (base)
        output->flags |= VIEW_UNRECORDED;
    return variable_ref(output);
}

/* A subclass that ops keep is kept here too, with its attributes. Consumes the stand-in. */
static Variable *in_class_of(const Variable *output, Variable *stand_in) {
    Variable *self = variable_new_blank(Py_TYPE(output));
    if (self && output->dict && !(self->dict = PyDict_Copy(output->dict)))
        Py_CLEAR(self);
    if (self)
        variable_become(self, stand_in);
    else
        Py_DECREF(stand_in);
    return self;
}

static PyObject *attach(const Application *call, PyObject *result, int output_nr) {
    if (!is_variable(result))
        return Py_NewRef(result);
    Variable *output = (Variable *)result;
    if (contains(&call->dirty, output) && output->grad_fn != &call->context->node)
        return record_write(call, output, output_nr) ? Py_NewRef(result) : NULL;
    Variable *stand_in = stand_in_for(call, output);
    if (UNLIKELY(output->flags & OVERRIDES) && stand_in && stand_in != output)
        stand_in = in_class_of(output, stand_in);
    if (stand_in && is_differentiable(call, output))
        variable_set_history(stand_in, &call->context->node, output_nr);
    else if (stand_in && call->is_volatile)
        stand_in->flags |= IS_VOLATILE;
    return (PyObject *)stand_in;
}

/* A result is kept as an alias, since it owns the node. A dirty view does so through its base. */
static bool keep_saved(Application *call, PyObject *outputs) {
    if (!tuple_index_init(&call->outputs, outputs))
        return false;
    Context *context = call->context;
    Node *node = &context->node;
    PyObject *to_save = context->declared[TO_SAVE];
    Py_ssize_t count = to_save ? PyTuple_GET_SIZE(to_save) : 0;
    KeptValue *kept = count ? node_reserve_kept(node, count) : NULL;
    for (Py_ssize_t i = 0; kept && i < count; i++) {
        if (PyTuple_GET_ITEM(to_save, i) == Py_None)
            continue;
        Variable *value = (Variable *)PyTuple_GET_ITEM(to_save, i);
        Py_ssize_t position = position_in(&call->outputs, value);
        bool is_result = position >= 0 && is_differentiable(call, value);
        kept[i].output_nr = is_result ? position : 0;
        if (!(value = is_result ? variable_alias(value) : variable_ref(value)))
            return false;
        kept[i].saved = saved_as_it_is(value, is_result);
    }
    return kept || !count;
}

/* Forward mode. */

/* A tangent or None for each argument. `*has_any` says whether this level has work to do. */
static PyObject *jvp_arguments(const Application *call, DualLevel *level, bool *has_any) {
    PyObject *tangents = PyTuple_New(PyTuple_GET_SIZE(call->args));
    for (Py_ssize_t i = 0; tangents && i < PyTuple_GET_SIZE(tangents); i++) {
        PyObject *arg = PyTuple_GET_ITEM(call->args, i);
        Variable *x = (Variable *)arg, *tangent = NULL;
        bool ok = !is_variable(arg) || find_tangent(x, level, &tangent);
        *has_any |= tangent != NULL;
        if (ok && !tangent && is_variable(arg) && dtype_is_inexact(x->dtype) &&
            !call->context->skips_missing_grads)
            ok = (tangent = op_zeros(shape_of(x), x->dtype, x->device)) != NULL;
        PyTuple_SET_ITEM(tangents, i, tangent ? (PyObject *)tangent : Py_NewRef(Py_None));
        if (!ok)
            Py_CLEAR(tangents);
    }
    return tangents;
}

static PyObject *run_jvp(Context *context, PyObject *tangents, Py_ssize_t expected) {
    PyObject *jvp = PyObject_GetAttrString((PyObject *)Py_TYPE(context), "_apply_jvp");
    context->in_jvp = true;
    PyObject *returned = jvp ? call_with_context(jvp, context, tangents) : NULL;
    context->in_jvp = false;
    Py_XDECREF(jvp);
    if (returned && !PyTuple_Check(returned))
        Py_SETREF(returned, PyTuple_Pack(1, returned));
    if (returned && PyTuple_GET_SIZE(returned) != expected)
        Py_SETREF(returned,
                  fail(PyExc_RuntimeError, "the jvp of %s returned %zd tangents for %zd results",
                       context->op.name, PyTuple_GET_SIZE(returned), expected));
    return returned;
}

static bool take_tangent(const Application *call, DualLevel *level, Variable *output,
                         PyObject *object, bool is_dirty) {
    Variable *tangent = (Variable *)object;
    if (object == Py_None)
        return !is_dirty || write_tangent(output, level, NULL);
    if (!is_variable(object))
        return fail(PyExc_TypeError,
                    "a tangent from the jvp of %s must be a Variable or None, not %s",
                    call->context->op.name, Py_TYPE(object)->tp_name);
    if (!shape_equal(shape_of(tangent), shape_of(output)))
        return fail(PyExc_RuntimeError,
                    "the jvp of %s returned a tangent of shape %s for a result of shape %s",
                    call->context->op.name, SHAPE_TEXT(tangent), SHAPE_TEXT(output));
    return is_dirty ? write_tangent(output, level, tangent)
                    : give_tangent(output, level, variable_ref(tangent));
}

typedef struct {
    const Application *call;
    PyObject *outputs;
} Push;

static bool jvp_step(DualLevel *level, void *context) {
    const Application *call = ((const Push *)context)->call;
    PyObject *outputs = ((const Push *)context)->outputs;
    bool has_any = false;
    PyObject *tangents = jvp_arguments(call, level, &has_any);
    if (tangents && has_any)
        Py_SETREF(tangents, run_jvp(call->context, tangents, PyTuple_GET_SIZE(outputs)));
    bool ok = tangents != NULL;
    for (Py_ssize_t i = 0; ok && has_any && i < PyTuple_GET_SIZE(outputs); i++) {
        Variable *output = (Variable *)PyTuple_GET_ITEM(outputs, i);
        const Variable *result = (Variable *)PyTuple_GET_ITEM(call->results.tuple, i);
        if (!is_variable((PyObject *)output) || !dtype_is_inexact(output->dtype) ||
            !(ok = variable_lock_layout(output)))
            continue;
        ok = take_tangent(
            call, level, output,
            contains(&call->non_differentiable, result) ? Py_None : PyTuple_GET_ITEM(tangents, i),
            contains(&call->dirty, output));
        variable_unlock_layout(output);
    }
    Py_XDECREF(tangents);
    return ok;
}

static bool push_tangents(const Application *call, PyObject *outputs) {
    /* The tangent of a view would be its base's, whatever jvp says. */
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(outputs); i++) {
        Variable *output = (Variable *)PyTuple_GET_ITEM(outputs, i);
        if (is_variable((PyObject *)output) && !contains(&call->dirty, output))
            cut_from_base(output);
    }
    bool ok = for_each_level(jvp_step, &(Push){call, outputs});
    const NodeExtras *extras = call->context->node.extras;
    for (Py_ssize_t i = 0; ok && i < extras->kept_count; i++) {
        const KeptValue *kept = &extras->kept[i];
        Variable *alias = kept->saved.is_result ? variable_ref(kept->saved.value) : NULL;
        ok =
            !alias || share_tangents(alias, (Variable *)PyTuple_GET_ITEM(outputs, kept->output_nr));
        Py_XDECREF(alias);
    }
    return ok;
}

static bool index_tuples(Application *call, PyObject *results) {
    PyObject *const *declared = call->context->declared;
    return tuple_index_init(&call->arguments, call->args) &&
           tuple_index_init(&call->results, results) &&
           tuple_index_init(&call->dirty, declared[DIRTY]) &&
           tuple_index_init(&call->non_differentiable, declared[NON_DIFFERENTIABLE]);
}

static void release_indexes(Application *call) {
    tuple_index_release(&call->arguments);
    tuple_index_release(&call->results);
    tuple_index_release(&call->dirty);
    tuple_index_release(&call->non_differentiable);
    tuple_index_release(&call->outputs);
}

/* From a tuple of forward's results to a tuple of the Function's. */
static PyObject *finish(Application *call, PyObject *results) {
    Context *context = call->context;
    if (!index_tuples(call, results) || !check_dirty(call) ||
        (call->recording && !describe_outputs(context, results)))
        return NULL;
    PyObject *outputs = PyTuple_New(PyTuple_GET_SIZE(results));
    for (Py_ssize_t i = 0; outputs && i < PyTuple_GET_SIZE(results); i++) {
        PyObject *output = attach(call, PyTuple_GET_ITEM(results, i), (int)i);
        PyTuple_SET_ITEM(outputs, i, output);
        if (!output)
            Py_CLEAR(outputs);
    }
    if (outputs && !((!call->recording || keep_saved(call, outputs)) &&
                     (!context->has_tangents || push_tangents(call, outputs)) &&
                     (!call->recording || !active_modes || watch_node(&context->node))))
        Py_CLEAR(outputs);
    /* A dirty argument may already come from the node, which lacks some of its saved values. */
    context->node.freed_saved |= !outputs;
    return outputs;
}

/* The items in a named tuple like the model, if that is one. */
static PyObject *in_kind_of_tuple(PyObject *model, PyObject *items) {
    PyObject *make = PyUnicode_FromString("_make"), *result = NULL;
    int is_named = make ? has_attribute(model, make) : -1;
    if (is_named >= 0)
        result = is_named ? PyObject_CallMethodOneArg(model, make, items) : Py_NewRef(items);
    Py_XDECREF(make);
    return result;
}

static bool is_among(PyObject *tuple, PyObject *object) {
    for (Py_ssize_t i = 0; tuple && i < PyTuple_GET_SIZE(tuple); i++)
        if (PyTuple_GET_ITEM(tuple, i) == object)
            return true;
    return false;
}

/* Under vmap, backward must get each sample's own gradient, even for a result whose values they
 * share. So that comes to vary as the arguments do, or a copy does if others use it too. */
static PyObject *batched_as_arguments(const Application *call, PyObject *result) {
    PyObject *const *declared = call->context->declared;
    if (!is_variable(result) || !dtype_is_inexact(((Variable *)result)->dtype) ||
        is_among(declared[NON_DIFFERENTIABLE], result))
        return Py_NewRef(result);
    Variable *y = variable_ref((Variable *)result);
    for (Py_ssize_t i = 0; y && i < PyTuple_GET_SIZE(call->args); i++) {
        const Variable *x = (Variable *)PyTuple_GET_ITEM(call->args, i);
        if (!is_variable((PyObject *)x) || batch_includes(levels_of(y), levels_of(x)))
            continue;
        if (!is_among(declared[DIRTY], result) &&
            (is_among(call->args, (PyObject *)y) || !can_promote(y, levels_of(x)))) {
            Py_SETREF(y, variable_alias(y)); /* without its tangents */
            if (y)
                Py_SETREF(y, copy_new(y, y->dtype, y->device));
        }
        y = result_if(y && batch_for_write(y, x), y);
    }
    return (PyObject *)y;
}

static OUT_OF_LINE PyObject *all_batched_as_arguments(const Application *call, PyObject *results) {
    PyObject *batched = PyTuple_New(PyTuple_GET_SIZE(results));
    for (Py_ssize_t i = 0; batched && i < PyTuple_GET_SIZE(results); i++) {
        PyObject *result = batched_as_arguments(call, PyTuple_GET_ITEM(results, i));
        PyTuple_SET_ITEM(batched, i, result);
        if (!result)
            Py_CLEAR(batched);
    }
    return batched;
}

/* The result has the form of forward's: one object, a tuple or a named tuple. */
static PyObject *finish_in_kind(Application *call, PyObject *result) {
    PyObject *results = PyTuple_Check(result) ? Py_NewRef(result) : PyTuple_Pack(1, result);
    if (UNLIKELY(batches_alive) && results && call->recording)
        Py_SETREF(results, all_batched_as_arguments(call, results));
    PyObject *outputs = results ? finish(call, results) : NULL;
    Py_XDECREF(results);
    if (outputs && !PyTuple_Check(result))
        Py_SETREF(outputs, Py_NewRef(PyTuple_GET_ITEM(outputs, 0)));
    else if (outputs && !PyTuple_CheckExact(result))
        Py_SETREF(outputs, in_kind_of_tuple(result, outputs));
    return outputs;
}

static void forget_declarations(Context *context) {
    for (int i = 0; i < DECLARATION_COUNT; i++)
        Py_CLEAR(context->declared[i]);
}

PyObject *function_apply(PyTypeObject *context_class, PyObject *forward, PyObject *setup_context,
                         PyObject *args) {
    Application call = {.context = check_c_stack() ? context_new(context_class) : NULL, args};
    if (!call.context)
        return NULL;
    PyObject *result = link_arguments(&call) ? run_forward(&call, forward, setup_context) : NULL;
    if (result)
        Py_SETREF(result, finish_in_kind(&call, result));
    release_indexes(&call);
    forget_declarations(call.context);
    Py_DECREF(call.context);
    return result;
}

/* Backward. */

static PyObject *backward_arguments(const Context *context, Variable *const *grads) {
    PyObject *args = PyTuple_New(context->node.output_count);
    for (int i = 0; args && i < context->node.output_count; i++) {
        PyObject *grad;
        if (grads[i])
            grad = (PyObject *)contiguous_gradient(grads[i]);
        else if (context->is_variable_output[i] && !context->skips_missing_grads)
            grad = (PyObject *)zeros_for(&context->node.outputs[i]);
        else
            grad = Py_NewRef(Py_None);
        PyTuple_SET_ITEM(args, i, grad);
        if (!grad)
            Py_CLEAR(args);
    }
    return args;
}

static Variable *conform_returned(const Node *node, Py_ssize_t position, PyObject *object,
                                  const OutputInfo *info) {
    if (!is_variable(object))
        return fail(PyExc_TypeError, "gradient %zd from %s must be a Variable or None, not %s",
                    position, node->op->name, Py_TYPE(object)->tp_name);
    Variable *grad = (Variable *)object;
    if (!shape_expands_to(output_shape(info), shape_of(grad)))
        return fail(PyExc_RuntimeError,
                    "Function %s returned an invalid gradient at index %zd: got shape %s, but the "
                    "input had shape %s",
                    node->op->name, position, SHAPE_TEXT(grad),
                    shape_text(output_shape(info)).text);
    if (!variable_lock_layout(grad))
        return NULL;
    Variable *conformed = variable_ref(grad);
    for (int i = 0; UNLIKELY(batches_alive) && i < node->output_count; i++)
        conformed = repeat_for_samples(conformed, node->outputs[i].batch);
    conformed = conformed ? conform_gradient(conformed, info) : NULL;
    variable_unlock_layout(grad);
    return conformed;
}

/* Extra gradients are allowed if they are None, for arguments that were left to their defaults. */
static bool take_returned(const Context *context, PyObject *returned, Variable **results) {
    const Node *node = &context->node;
    Py_ssize_t expected = PyTuple_GET_SIZE(context->needs_input_grad);
    Py_ssize_t count = PyTuple_GET_SIZE(returned);
    while (count > expected && PyTuple_GET_ITEM(returned, count - 1) == Py_None)
        count--;
    if (count != expected)
        return fail(PyExc_RuntimeError,
                    "function %s returned an incorrect number of gradients (expected %zd, got %zd)",
                    node->op->name, expected, PyTuple_GET_SIZE(returned));
    for (Py_ssize_t position = 0, next = 0; position < count; position++) {
        PyObject *grad = PyTuple_GET_ITEM(returned, position);
        bool has_edge = next < node->edge_count && ((int64_t *)node->params)[next] == position;
        if (!has_edge && grad != Py_None)
            return fail(PyExc_RuntimeError,
                        "function %s returned a gradient for argument %zd, which was not a "
                        "Variable; return None for it",
                        node->op->name, position);
        if (!has_edge)
            continue;
        const Edge *edge = &node->edges[next];
        if (edge->node && grad != Py_None &&
            !(results[next] = conform_returned(node, position, grad, edge_output(edge))))
            return false;
        next++;
    }
    return true;
}

/* The context's `apply`, or the Function's backward itself if that is all that it would call. A
 * Mode sees only what Python looks up. */
static PyObject *find_backward(Context *context) {
    static PyObject *forward_class, *backward;
    PyObject *type = (PyObject *)Py_TYPE(context);
    if (!grad_mode_off || in_forward_mode() || has_mode())
        return PyObject_GetAttrString(type, "apply");
    if (!(forward_class || (forward_class = PyUnicode_InternFromString("_forward_cls"))) ||
        !(backward || (backward = PyUnicode_InternFromString("backward"))))
        return NULL;
    PyObject *found = PyObject_GetAttr(type, forward_class);
    if (found)
        Py_SETREF(found, PyObject_GetAttr(found, backward));
    return found;
}

bool function_backward(Context *context, Variable *const *grads, Variable **results) {
    PyObject *apply = check_c_stack() ? find_backward(context) : NULL;
    PyObject *args = apply ? backward_arguments(context, grads) : NULL;
    bool mode = !grad_mode_off;
    PyObject *returned = args ? call_with_context(apply, context, args) : NULL;
    set_grad_enabled(mode); /* whatever backward left it as */
    if (returned && !PyTuple_Check(returned))
        Py_SETREF(returned, PyTuple_Pack(1, returned));
    bool ok = returned && take_returned(context, returned, results);
    Py_XDECREF(returned);
    Py_XDECREF(args);
    Py_XDECREF(apply);
    return ok;
}

/* Lifetime. Python's subclasses bound the depth of a chain's release with the trashcan. */

int context_traverse(PyObject *object, visitproc visit, void *arg) {
    for (int i = 0; i < DECLARATION_COUNT; i++)
        Py_VISIT(((Context *)object)->declared[i]);
    return node_traverse(object, visit, arg);
}

int context_clear(PyObject *object) {
    forget_declarations((Context *)object);
    return node_clear(object);
}

void context_dealloc(PyObject *object) {
    Context *self = (Context *)object;
    PyObject_GC_UnTrack(self);
    forget_declarations(self);
    node_release_fields(&self->node);
    Py_XDECREF(self->needs_input_grad);
    Py_XDECREF(self->name);
    PyMem_Free(self->is_variable_output);
    Py_TYPE(self)->tp_free(self);
}
