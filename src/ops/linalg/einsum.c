/* einsum, as a series of products of two operands. It is made of recorded ops, and so has no
 * derivative of its own. A step that fails leaves its term's value NULL, which the next passes on.
 */
#include "ops/linalg/einsum_equation.h"

#include "dispatch/launch.h"
#include "graph/history.h"
#include "ops/ops.h"

/* How many of the terms are searched for the cheapest product. */
#define CANDIDATES 16

static void append_those_in(Subscripts *result, const Subscripts *from, LabelSet wanted) {
    for (int d = 0; d < from->count; d++)
        if (wanted & single_label(from->labels[d]))
            subscripts_append(result, from->labels[d]);
}

/* The position of the label's first dimension. */
static int dim_of(const Subscripts *subscripts, int label) {
    return (int)((const uint8_t *)memchr(subscripts->labels, label, subscripts->count) -
                 subscripts->labels);
}

static void keep_only(Subscripts *subscripts, LabelSet kept) {
    Subscripts remaining = {0};
    append_those_in(&remaining, subscripts, kept);
    *subscripts = remaining;
}

static int64_t size_of(const Equation *equation, LabelSet labels) {
    int64_t size = 1;
    for (; labels; labels &= labels - 1)
        if (__builtin_mul_overflow(size, equation->sizes[__builtin_ctzll(labels)], &size))
            return INT64_MAX;
    return size;
}

static void reshape_term(Term *term, Shape shape) {
    if (term->value && !shape_equal(shape_of(term->value), shape))
        Py_SETREF(term->value, op_reshape(term->value, shape));
}

/* Gives the value one dimension for each subscript. */
static void reshape_to_subscripts(Term *term, const Equation *equation) {
    int64_t sizes[MAX_DIMS];
    for (int d = 0; d < term->subscripts.count; d++)
        sizes[d] = equation->sizes[term->subscripts.labels[d]];
    reshape_term(term, (Shape){term->subscripts.count, sizes});
}

/* Puts the dimensions in the order that their labels have in `model`. */
static void permute_term(Term *term, const Subscripts *model) {
    Subscripts ordered = {0};
    append_those_in(&ordered, model, term->subscripts.set);
    if (memcmp(ordered.labels, term->subscripts.labels, ordered.count) == 0)
        return;
    int64_t order[MAX_DIMS];
    for (int d = 0; d < ordered.count; d++)
        order[d] = dim_of(&term->subscripts, ordered.labels[d]);
    Py_XSETREF(term->value, op_permute(term->value, order));
    term->subscripts = ordered;
}

/* Leaves each label on one dimension. */
static void take_diagonals(Term *term) {
    Subscripts *subscripts = &term->subscripts;
    while (subscripts->count > __builtin_popcountll(subscripts->set)) {
        int second = 0, first;
        while ((first = dim_of(subscripts, subscripts->labels[second])) == second)
            second++;
        Py_XSETREF(term->value, op_diagonal(term->value, 0, first, second));
        Subscripts remaining = {0};
        for (int d = 0; d < subscripts->count; d++)
            if (d != first && d != second)
                subscripts_append(&remaining, subscripts->labels[d]);
        subscripts_append(&remaining, subscripts->labels[first]);
        *subscripts = remaining;
    }
}

/* A term does not vary along a dimension in which it is broadcast, so it can lose that label. */
static void drop_broadcast_dims(Term *term, const Equation *equation) {
    LabelSet dropped = 0;
    for (int d = 0; term->value && d < term->subscripts.count; d++)
        if (term->value->sizes[d] != equation->sizes[term->subscripts.labels[d]])
            dropped |= single_label(term->subscripts.labels[d]);
    if (dropped) {
        keep_only(&term->subscripts, ~dropped);
        reshape_to_subscripts(term, equation);
    }
}

/* Integers add up as int64. */
static void sum_all_but(Term *term, LabelSet kept) {
    if (!(term->subscripts.set & ~kept))
        return;
    DimSet dims = 0;
    for (int d = 0; d < term->subscripts.count; d++)
        if (!(kept & single_label(term->subscripts.labels[d])))
            dims |= single_dim(d);
    Py_XSETREF(term->value, op_sum(term->value, dims, false));
    keep_only(&term->subscripts, kept);
}

static void sum_in_own_dtype(Term *term, LabelSet kept) {
    if (!term->value || !(term->subscripts.set & ~kept))
        return;
    DType dtype = term->value->dtype;
    sum_all_but(term, kept);
    Py_XSETREF(term->value, op_cast(term->value, dtype));
}

/* Makes the value broadcast against one that has all of the model's dimensions. */
static void align(Term *term, const Subscripts *model, const Equation *equation) {
    permute_term(term, model);
    int64_t sizes[MAX_DIMS];
    int ndim = 0;
    for (int d = 0; d < model->count; d++) {
        if (term->subscripts.set & single_label(model->labels[d]))
            sizes[ndim++] = equation->sizes[model->labels[d]];
        else if (ndim || d == model->count - 1) /* with no dimensions it would not promote */
            sizes[ndim++] = 1;
    }
    reshape_term(term, (Shape){ndim, sizes});
}

static void multiply_elementwise(Term *a, Term *b, const Equation *equation) {
    const LabelSet labels = a->subscripts.set | b->subscripts.set;
    const bool is_outer = a->subscripts.set != b->subscripts.set && labels == equation->output.set;
    Subscripts all = is_outer ? equation->output : a->subscripts;
    append_those_in(&all, &b->subscripts, ~all.set);
    align(a, &all, equation);
    align(b, &all, equation);
    Py_XSETREF(a->value, op_mul(a->value, b->value));
    a->subscripts = all;
}

/* Folds the value into [batch..., rows, columns]. With no batch, an empty set of rows or columns
 * takes no dimension. */
static void fold(Term *term, const Subscripts *model, const Equation *equation, LabelSet rows,
                 LabelSet columns) {
    permute_term(term, model);
    int batch_ndim = __builtin_popcountll(term->subscripts.set & ~(rows | columns)), ndim = 0;
    int64_t sizes[MAX_DIMS];
    for (; ndim < batch_ndim; ndim++)
        sizes[ndim] = equation->sizes[term->subscripts.labels[ndim]];
    if (rows || batch_ndim)
        sizes[ndim++] = size_of(equation, rows);
    if (columns || batch_ndim)
        sizes[ndim++] = size_of(equation, columns);
    reshape_term(term, (Shape){ndim, sizes});
}

/* Appends the wanted labels: first those of the output, in its order, and then the term's others.
 * A product then lies in memory as PyTorch's does, which `view` and seeded dropout can tell. */
static void append_in_order(Subscripts *result, const Term *term, const Equation *equation,
                            LabelSet wanted) {
    append_those_in(result, &equation->output, wanted);
    append_those_in(result, &term->subscripts, wanted & ~equation->output.set);
}

/* Whether the output has labels of both sets, and all of the first before any of the second. */
static bool come_first(const Subscripts *output, LabelSet first, LabelSet second) {
    LabelSet waiting = first & output->set;
    for (int d = 0; waiting && d < output->count; d++) {
        if (second & single_label(output->labels[d]))
            return false;
        waiting &= ~single_label(output->labels[d]);
    }
    return first & output->set && second & output->set;
}

static void multiply_as_matrices(Term *a, Term *b, const Equation *equation, LabelSet inner) {
    const LabelSet shared = a->subscripts.set & b->subscripts.set;
    if (come_first(&equation->output, b->subscripts.set ^ shared, a->subscripts.set ^ shared)) {
        const Term old_a = *a;
        a->value = b->value, a->subscripts = b->subscripts;
        b->value = old_a.value, b->subscripts = old_a.subscripts;
    }
    const LabelSet left = a->subscripts.set ^ shared, right = b->subscripts.set ^ shared;
    Subscripts all = {0};
    append_in_order(&all, a, equation, shared & ~inner);
    append_in_order(&all, a, equation, left);
    append_those_in(&all, &a->subscripts, inner);
    append_in_order(&all, b, equation, right);
    fold(a, &all, equation, left, inner);
    fold(b, &all, equation, inner, right);
    Py_XSETREF(a->value, op_matmul(a->value, b->value));
    keep_only(&all, ~inner);
    a->subscripts = all;
    reshape_to_subscripts(a, equation);
}

/* Replaces a by its product with b, summed over the labels that are not needed later. */
static bool contract(Term *a, Term *b, const Equation *equation, LabelSet needed) {
    sum_in_own_dtype(a, needed | b->subscripts.set);
    sum_in_own_dtype(b, needed | a->subscripts.set);
    LabelSet shared = a->subscripts.set & b->subscripts.set, inner = shared & ~needed;
    if (!a->value || !b->value || (inner && !check_same_dtype_and_device(a->value, b->value)))
        return false;
    bool is_batch_of_dots = a->subscripts.set == b->subscripts.set && shared != inner;
    if (inner && !is_batch_of_dots) {
        multiply_as_matrices(a, b, equation, inner);
    } else {
        multiply_elementwise(a, b, equation);
        sum_in_own_dtype(a, needed);
    }
    return a->value != NULL;
}

/* The two terms whose product takes the fewest multiplications, with *first < *second. */
static void choose_pair(const Term *terms, Py_ssize_t count, const Equation *equation, int *first,
                        int *second) {
    int64_t least = INT64_MAX;
    *first = 0, *second = 1;
    for (int j = 1; count > 2 && j < count && j < CANDIDATES; j++) {
        for (int i = 0; i < j; i++) {
            int64_t cost = size_of(equation, terms[i].subscripts.set | terms[j].subscripts.set);
            if (cost < least)
                least = cost, *first = i, *second = j;
        }
    }
}

/* Terms beyond the candidates stay as they are until the last of them takes a free place, so it
 * speaks for them all. */
static LabelSet labels_of_others(const Term *terms, Py_ssize_t count, int first, int second) {
    LabelSet labels = count > CANDIDATES ? terms[count - 1].waiting : 0;
    for (int i = 0; i < count && i < CANDIDATES; i++)
        labels |= i == first || i == second ? 0 : terms[i].subscripts.set;
    return labels;
}

/* Leaves the result in terms[0]. The caller releases whatever values the terms hold. */
static bool evaluate(Term *terms, Py_ssize_t count, const Equation *equation) {
    for (Py_ssize_t i = 0; i < count; i++) {
        take_diagonals(&terms[i]);
        drop_broadcast_dims(&terms[i], equation);
        if (!terms[i].value)
            return false;
        terms[i].waiting = i < CANDIDATES ? 0 : terms[i - 1].waiting | terms[i].subscripts.set;
    }
    while (count > 1) {
        int first, second;
        choose_pair(terms, count, equation, &first, &second);
        LabelSet needed = equation->output.set | labels_of_others(terms, count, first, second);
        if (!contract(&terms[first], &terms[second], equation, needed))
            return false;
        Variable *used = terms[second].value;
        terms[second] = terms[--count];
        terms[count].value = NULL;
        Py_DECREF(used);
    }
    sum_all_but(terms, equation->output.set);
    permute_term(terms, &equation->output);
    return terms[0].value != NULL;
}

static void *call_einsum(const Call *call) {
    Tensors operands = call->args[1].tensors;
    if (operands.count == 0)
        return fail(PyExc_ValueError, "expected at least one operand");
    Term few[4];
    Term *terms = operands.count <= COUNT_OF(few) ? few : PyMem_New(Term, operands.count);
    if (!terms)
        return PyErr_NoMemory();
    Equation equation;
    Variable *result = NULL;
    if (parse_equation(call->args[0].text, operands, terms, &equation)) {
        for (Py_ssize_t i = 0; i < operands.count; i++)
            terms[i].value = variable_ref(operands.items[i]);
        if (evaluate(terms, operands.count, &equation))
            result = terms[0].value == operands.items[0]
                         ? op_reshape(terms[0].value, shape_of(terms[0].value))
                         : variable_ref(terms[0].value);
        for (Py_ssize_t i = 0; i < operands.count; i++)
            Py_XDECREF(terms[i].value);
    }
    if (terms != few)
        PyMem_Free(terms);
    return operands.count > 1 ? no_longer_a_view(result) : result;
}

const OpDefinition einsum_ops[] = {
    {"einsum(equation: str, operands: Tensors) -> Tensor",
     "varlib.einsum, with the operands in a list.", FUNCTION, call_einsum},
    {0},
};
