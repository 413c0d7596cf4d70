#include "ops/common/jvp.h"

#include "ops/common/duals.h"
#include "ops/common/elementwise.h"

#define INPUTS_ON_STACK 4

void release_temporaries(Backward *b) {
    while (b->temporary_count > 0) {
        Variable *temporary = b->temporaries[--b->temporary_count];
        Py_XDECREF(temporary);
    }
}

/* Room for a Variable for each input: `few`, or from PyMem_Malloc. */
static Variable **array_for(Py_ssize_t count, Variable **few) {
    Variable **items = count <= INPUTS_ON_STACK ? few : PyMem_New(Variable *, count);
    return items ? items : (Variable **)PyErr_NoMemory();
}

bool add_term(Variable **sum, Variable *term) {
    if (term && *sum)
        Py_SETREF(term, op_add(*sum, term));
    Py_XSETREF(*sum, term);
    return term != NULL;
}

/* Rules that go through the vjp. */

static void describe(OutputInfo *info, const Variable *x) {
    info->dtype = x->dtype;
    info->device = x->device;
    info->ndim = x->ndim;
    info->sizes = x->sizes;
}

Variable *through_vjp(Forward *f, Variable *(*vjp)(Backward *b), int input, Variable *grad) {
    if (!(grad = op_cast(grad, f->result->dtype)))
        return NULL;
    /* The node is its own input's node, with that input as a second output. */
    Node node;
    OutputInfo infos[2];
    Edge edges[SAVED_SLOTS] = {0};
    describe(&infos[0], f->result);
    describe(&infos[1], f->in[input]);
    edges[input] = (Edge){&node, 1};
    node.op = f->op;
    node.edges = edges;
    node.edge_count = (int32_t)f->count - f->op->constant_inputs;
    node.outputs = infos;

    Backward b;
    b.node = &node;
    b.input = input;
    b.grad = grad;
    b.grads = &b.grad;
    b.params = f->b.params;
    b.create_graph = f->b.create_graph;
    b.is_last_use = false;
    b.temporary_count = 0;
    memcpy(b.saved, f->b.saved, sizeof b.saved);
    Variable *product = vjp(&b);
    release_temporaries(&b);
    Py_DECREF(grad);
    return product;
}

Variable *symmetric_jvp(Forward *f) {
    Variable *sum = NULL;
    for (int i = 0; i < f->count; i++)
        if (f->tangents[i] && !add_term(&sum, through_vjp(f, f->op->vjp, i, f->tangents[i])))
            return NULL;
    return sum;
}

Variable *times_slopes(Forward *f, Variable *(*vjp)(Backward *b), int input) {
    const Variable *y = f->result;
    Variable *ones = temp(&f->b, op_full(shape_of(y), integer_scalar(1), y->dtype, y->device));
    Variable *slopes = temp(&f->b, through_vjp(f, vjp, input, ones));
    return apply_binary(&masked_product_op, slopes, f->tangents[input]);
}

Variable *reduction_jvp(Forward *f) {
    const int ndim = f->in[0]->ndim;
    const DimSet dims = f->b.params ? dims_of(&f->b) & all_dims(ndim) : all_dims(ndim);
    return op_sum(temp(&f->b, times_slopes(f, f->op->vjp, 0)), dims, f->result->ndim == ndim);
}

/* Rules that apply the op again. */

static Variable *zeros_like(const Variable *x) {
    return x->flags & IS_NUMBER ? variable_from_number(real_scalar(0))
                                : op_zeros(shape_of(x), x->dtype, x->device);
}

Variable *linear_jvp(Forward *f) {
    Variable *few[INPUTS_ON_STACK], **in = array_for(f->count, few);
    if (!in)
        return NULL;
    Py_ssize_t ready = 0;
    for (; ready < f->count; ready++) {
        Variable *given =
            ready < f->count - f->op->constant_inputs ? f->tangents[ready] : f->in[ready];
        if (!(in[ready] = given ? variable_ref(given) : zeros_like(f->in[ready])))
            break;
    }
    Variable *tangent = ready == f->count ? apply(f->op, in, f->count, f->b.params) : NULL;
    while (ready > 0)
        Py_DECREF(in[--ready]);
    if (in != few)
        PyMem_Free(in);
    return tangent;
}

Variable *bilinear_jvp(Forward *f) {
    Variable *const *tangents = f->tangents;
    Variable *added = f->count > 2 ? tangents[2] : NULL, *sum = NULL;
    if (!tangents[0] && !tangents[1])
        return linear_jvp(f);
    for (int i = 0; i < 2; i++) {
        if (!tangents[i])
            continue;
        Variable *in[] = {f->in[0], f->in[1], added};
        in[i] = tangents[i];
        if (!add_term(&sum, apply(f->op, in, added ? 3 : 2, f->b.params)))
            return NULL;
        added = NULL;
    }
    return sum;
}

/* Running an op and then its rule. */

/* Gives the rule its tangents, locked, and says whether there are any. The caller releases the
 * first `*found`. */
static bool find_tangents(Forward *f, DualLevel *level, Variable **tangents, Py_ssize_t *found,
                          bool *has_any) {
    bool needs_grad = false;
    for (; *found < f->count; ++*found) {
        Variable *x = f->in[*found], **tangent = &tangents[*found];
        *tangent = NULL;
        if (*found < f->count - f->op->constant_inputs && !find_tangent(x, level, tangent))
            return false;
        if (*tangent && !variable_lock_layout(*tangent)) {
            Py_DECREF(*tangent);
            return false;
        }
        *has_any |= *tangent != NULL;
        needs_grad |= variable_requires_grad(x) || (*tangent && variable_requires_grad(*tangent));
    }
    f->tangents = tangents;
    f->b.create_graph =
        visible_level || (needs_grad && !grad_mode_off) || dtype_is_complex(f->result->dtype);
    return true;
}

static Variable *run_rule(Forward *f) {
    const Primitive *op = f->op;
    if (!op->jvp && !op->kernel)
        return fail(PyExc_NotImplementedError, "forward mode has no rule for %s", op->name);
    for (int slot = 0; slot < SAVED_SLOTS; slot++)
        f->b.saved[slot] = slot < f->count ? f->in[slot] : NULL;
    if (f->count <= SLOT_RESULT || op->saves[0] & USES_RESULT)
        f->b.saved[SLOT_RESULT] = f->result;
    Variable *tangent = (op->jvp ? op->jvp : symmetric_jvp)(f);
    release_temporaries(&f->b);
    return tangent;
}

/* A node keeps its result as an alias, whose tangent a backward pass in this level will use. */
static bool share_with_saved_result(Variable *result, DualLevel *level) {
    Node *node = result->grad_fn;
    for (int slot = 0; node && slot < SAVED_SLOTS; slot++) {
        Saved *saved = &node->saved[slot];
        if (saved->value && saved->is_result &&
            !store_tangent(saved->value, level, variable_ref(stored_tangent(result, level))))
            return false;
    }
    return true;
}

static bool rule_step(DualLevel *level, void *context) {
    Forward *f = context;
    Variable *few[INPUTS_ON_STACK], **tangents = array_for(f->count, few);
    if (!tangents)
        return false;
    Py_ssize_t found = 0;
    bool has_any = false;
    const bool are_found = find_tangents(f, level, tangents, &found, &has_any);
    Variable *tangent = are_found && has_any ? run_rule(f) : NULL;
    for (Py_ssize_t i = 0; i < found; i++) {
        if (tangents[i]) {
            variable_unlock_layout(tangents[i]);
            Py_DECREF(tangents[i]);
        }
    }
    if (tangents != few)
        PyMem_Free(tangents);
    if (!tangent)
        return !PyErr_Occurred();
    return give_tangent(f->result, level, tangent) && share_with_saved_result(f->result, level);
}

void *apply_with_tangents(const Primitive *op, Variable *const *in, Py_ssize_t count,
                          const void *params) {
    DualLevel *level = swap_visible_level(NULL);
    Variable *result = apply_in_modes(op, in, count, params);
    swap_visible_level(level);
    /* Views find their tangents through their base, and a forward_many gives only views. */
    if (!result || PyTuple_Check(result) || !op->vjp || !dtype_is_inexact(result->dtype) ||
        (view_base(result) && result->storage == in[0]->storage))
        return result;
    cut_from_base(result);
    Forward f; /* no initializer, which would first clear it all */
    f.op = op, f.in = in, f.count = count, f.result = result;
    f.b.node = NULL, f.b.params = params, f.b.is_last_use = false, f.b.temporary_count = 0;
    variable_lock_fitting_layout(result);
    const bool ok = for_each_level(rule_step, &f);
    variable_unlock_layout(result);
    return result_if(ok, result);
}
