/* Comparisons, the bitwise operators, and choosing between two elements. */
#include "ops/common/elementwise.h"

#include "kernels/complex_map.h"

SCALAR_COMPLEX_LOOPS(eq_complex, uint8_t, 2, a == b);
COMPARISON_KERNEL(eq_kernel, ==, SCALAR_COMPLEX_ENTRIES(eq_complex));
SCALAR_COMPLEX_LOOPS(ne_complex, uint8_t, 2, a != b);
COMPARISON_KERNEL(ne_kernel, !=, SCALAR_COMPLEX_ENTRIES(ne_complex));
COMPARISON_KERNEL(lt_kernel, <);
COMPARISON_KERNEL(le_kernel, <=);
COMPARISON_KERNEL(gt_kernel, >);
COMPARISON_KERNEL(ge_kernel, >=);
BITWISE_KERNEL(and_kernel, 2, a & b, (a != 0) & (b != 0));
BITWISE_KERNEL(or_kernel, 2, a | b, (a | b) != 0);
BITWISE_KERNEL(xor_kernel, 2, a ^ b, !a != !b);

const Primitive eq_op = {"eq", .kernel = &eq_kernel};
const Primitive ne_op = {"ne", .kernel = &ne_kernel};
const Primitive lt_op = {"lt", .kernel = &lt_kernel};
const Primitive le_op = {"le", .kernel = &le_kernel};
const Primitive gt_op = {"gt", .kernel = &gt_kernel};
const Primitive ge_op = {"ge", .kernel = &ge_kernel};
const Primitive and_op = {"and", .kernel = &and_kernel};
const Primitive or_op = {"or", .kernel = &or_kernel};
const Primitive xor_op = {"xor", .kernel = &xor_kernel};

Variable *op_eq(Variable *a, Variable *b) {
    return apply_elementwise(&eq_op, (Variable *[]){a, b});
}

Variable *op_ne(Variable *a, Variable *b) {
    return apply_elementwise(&ne_op, (Variable *[]){a, b});
}

Variable *op_lt(Variable *a, Variable *b) {
    return apply_elementwise(&lt_op, (Variable *[]){a, b});
}

Variable *op_le(Variable *a, Variable *b) {
    return apply_elementwise(&le_op, (Variable *[]){a, b});
}

Variable *op_and(Variable *a, Variable *b) {
    return apply_elementwise(&and_op, (Variable *[]){a, b});
}

Variable *op_or(Variable *a, Variable *b) {
    return apply_elementwise(&or_op, (Variable *[]){a, b});
}

/* equal */

static void *call_equal(const Call *call) {
    Variable *a = call->args[0].tensor, *b = call->args[1].tensor;
    if (!variable_check_has_values(a) || !variable_check_has_values(b) ||
        !check_unbatched((is_batched(a) ? a : b)->storage, "compare Variables for a Python bool"))
        return NULL;
    if (!shape_equal(shape_of(a), shape_of(b)))
        Py_RETURN_FALSE;
    Variable *differences = op_ne(a, b);
    bool differ, is_known = find_any_true(differences, &differ);
    Py_XDECREF(differences);
    return is_known ? PyBool_FromLong(!differ) : NULL;
}

/* where. The condition is converted to the dtype of the choices. */

COMPLEX_LOOPS(where_complex, 3,
              COMPLEX_OF(T, RE(a) != 0 ? RE(b) : RE(c), RE(a) != 0 ? IM(b) : IM(c)));
ANY_KERNEL(where_kernel, 3, a != 0 ? b : c, a ? b : c, a ? b : c, COMPLEX_ENTRIES(where_complex));

static Variable *where_vjp(Backward *b) {
    Variable *condition = b->saved[SLOT_A], *zero = constant(b, 0);
    return b->input == 1 ? op_where(condition, b->grad, zero) : op_where(condition, zero, b->grad);
}

static const Primitive where_op = {"WhereBackward0", where_vjp, .kernel = &where_kernel,
                                   .saves = {0, USES_A, USES_A}};

Variable *op_where(Variable *condition, Variable *a, Variable *b) {
    if (condition && condition->dtype != DTYPE_BOOL)
        return fail(PyExc_RuntimeError, "the condition must be bool, not %s",
                    dtype_name(condition->dtype));
    return apply_elementwise(&where_op, (Variable *[]){condition, a, b});
}

/* Users may also give the condition as uint8. */
static Variable *where_nonzero(Variable *condition, Variable *a, Variable *b) {
    if (LIKELY(condition->dtype != DTYPE_UINT8))
        return op_where(condition, a, b);
    Variable *mask = op_cast(condition, DTYPE_BOOL), *result = op_where(mask, a, b);
    Py_XDECREF(mask);
    return result;
}

static void *call_where(const Call *call) {
    return where_nonzero(call->args[0].tensor, call->args[1].tensor, call->args[2].tensor);
}

static void *call_where_method(const Call *call) {
    return where_nonzero(call->args[1].tensor, call->args[0].tensor, call->args[2].tensor);
}

/* maximum and minimum. NaN wins, and a tie shares the gradient equally. */

ANY_KERNEL(maximum_kernel, 2, ((a > b) | (a != a)) ? a : b, a > b ? a : b, a || b);
ANY_KERNEL(minimum_kernel, 2, ((a < b) | (a != a)) ? a : b, a < b ? a : b, a && b);

static Variable *choice_gradient(Backward *b, Variable *lost) {
    Variable *tied = temp(b, op_eq(b->saved[SLOT_A], b->saved[SLOT_B]));
    Variable *share = temp(b, op_where(tied, temp(b, op_div(b->grad, constant(b, 2))), b->grad));
    return op_where(lost, constant(b, 0), share);
}

static Variable *maximum_vjp(Backward *b) {
    return choice_gradient(b, temp(b, op_lt(b->saved[b->input], b->saved[1 - b->input])));
}

static Variable *minimum_vjp(Backward *b) {
    return choice_gradient(b, temp(b, op_lt(b->saved[1 - b->input], b->saved[b->input])));
}

const Primitive maximum_op = {"MaximumBackward0", maximum_vjp, .kernel = &maximum_kernel,
                              .saves = {USES_A | USES_B, USES_A | USES_B}};
const Primitive minimum_op = {"MinimumBackward0", minimum_vjp, .kernel = &minimum_kernel,
                              .saves = {USES_A | USES_B, USES_A | USES_B}};

#define COMPARISON(name, op, doc) \
    {name "(input: Tensor, other: Operand) -> Tensor", doc, ALL_FORMS, call_elementwise, op}
#define BITWISE(name, op, doc) \
    {name "(input: Operand, other: Operand) -> Tensor", doc, ALL_FORMS, call_elementwise, op}

const OpDefinition comparison_ops[] = {
    COMPARISON("eq", &eq_op, "input == other, element by element."),
    COMPARISON("ne", &ne_op, "input != other, element by element."),
    COMPARISON("lt", &lt_op, "input < other, element by element."),
    COMPARISON("le", &le_op, "input <= other, element by element."),
    COMPARISON("gt", &gt_op, "input > other, element by element."),
    COMPARISON("ge", &ge_op, "input >= other, element by element."),
    COMPARISON("not_equal", &ne_op, "Another name for ne."),
    COMPARISON("less", &lt_op, "Another name for lt."),
    COMPARISON("less_equal", &le_op, "Another name for le."),
    COMPARISON("greater", &gt_op, "Another name for gt."),
    COMPARISON("greater_equal", &ge_op, "Another name for ge."),
    BITWISE("bitwise_and", &and_op, "input & other, for integers and bools."),
    BITWISE("bitwise_or", &or_op, "input | other, for integers and bools."),
    BITWISE("bitwise_xor", &xor_op, "input ^ other, for integers and bools."),
    {"equal(input: Tensor, other: Tensor) -> bool", "Whether shapes and elements are all equal.",
     PLAIN, call_equal},
    {"where(condition: Tensor, input: Operand, other: Operand) -> Tensor",
     "input where the condition holds, and other elsewhere.", FUNCTION | OUT, call_where},
    {"where(input: Tensor, condition: Tensor, other: Operand) -> Tensor",
     "This Variable where the condition holds, and other elsewhere.", METHOD, call_where_method},
    {"maximum(input: Tensor, other: Tensor) -> Tensor", "The larger of each pair of elements.",
     WITH_OUT, call_elementwise, &maximum_op},
    {"minimum(input: Tensor, other: Tensor) -> Tensor", "The smaller of each pair of elements.",
     WITH_OUT, call_elementwise, &minimum_op},
    {0},
};
