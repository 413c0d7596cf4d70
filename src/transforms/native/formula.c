/* A recursive-descent parser for the expressions in kernels' formulas. It follows C's conversions,
 * and works in one precision: what would need another, or integer arithmetic, is UNKNOWN. That
 * spreads to whatever uses it, so it does no harm in a branch that is never taken. */
#include "transforms/native/formula.h"

#include <ctype.h>

#include "kernels/math/formulas.h"

typedef enum {
    UNKNOWN,
    INTEGER, /* a constant */
    DOUBLE,  /* a constant, in a formula for float32 */
    REAL,    /* of the type T */
    TRUTH,
} Kind;

typedef struct {
    Kind kind;
    int node; /* or -1 for a constant */
    double number;
} Term;

typedef struct {
    Formula *formula;
    const char *at;
    Term operands[FORMULA_OPERANDS];
} Parser;

static const Term unknown = {UNKNOWN};

static Term parse_conditional(Parser *parser);

/* Making nodes. */

static Term constant(Kind kind, double number) {
    return (Term){kind, -1, number};
}

static Term double_constant(const Parser *parser, double number) {
    return constant(parser->formula->is_wide ? REAL : DOUBLE, number);
}

static Term add_node(Parser *parser, Kind kind, Node node) {
    Formula *formula = parser->formula;
    if (formula->node_count == MAX_NODES)
        return unknown;
    formula->nodes[formula->node_count] = node;
    return (Term){kind, formula->node_count++};
}

static Term add_bits(Parser *parser, uint64_t bits) {
    return add_node(parser, REAL, (Node){OP_CONSTANT, 0, {-1, -1, -1}, .bits = bits});
}

static Term sign_bit(Parser *parser, bool is_inverted) {
    const uint64_t sign = (uint64_t)1 << (parser->formula->is_wide ? 63 : 31);
    return add_bits(parser, is_inverted ? ~sign : sign);
}

static Term as_node(Parser *parser, Term x) {
    if (x.kind == UNKNOWN || x.node >= 0)
        return x;
    const float single = x.number;
    uint64_t bits = -(uint64_t)(x.number != 0);
    uint32_t word;
    if (x.kind != TRUTH && parser->formula->is_wide)
        memcpy(&bits, &x.number, sizeof bits);
    else if (x.kind != TRUTH)
        memcpy(&word, &single, sizeof word), bits = word;
    return add_bits(parser, bits);
}

static Term combine(Parser *parser, Kind kind, Node node, const Term *args, int count) {
    for (int i = 0; i < COUNT_OF(node.args); i++) {
        const Term arg = i < count ? as_node(parser, args[i]) : constant(REAL, 0);
        if (arg.kind == UNKNOWN)
            return unknown;
        node.args[i] = arg.node;
    }
    return add_node(parser, kind, node);
}

static Term binary(Parser *parser, Kind kind, Op op, int mode, Term x, Term y) {
    return combine(parser, kind, (Node){op, mode}, (Term[]){x, y}, 2);
}

/* (T)x */
static Term as_real(Parser *parser, Term x) {
    if (x.kind == UNKNOWN || x.kind == REAL)
        return x;
    if (x.node >= 0)
        return binary(parser, REAL, OP_AND, 1, x, constant(REAL, 1));
    return constant(REAL, parser->formula->is_wide ? x.number : (float)x.number);
}

/* The same where C does it by itself, which it would not for a double. */
static Term promoted(Parser *parser, Term x) {
    return x.kind == DOUBLE ? unknown : as_real(parser, x);
}

static Term compare(Parser *parser, Comparison comparison, Term x, Term y) {
    const bool is_exact = y.kind == DOUBLE && (float)y.number == y.number;
    return binary(parser, TRUTH, OP_COMPARE, comparison, promoted(parser, x),
                  is_exact ? as_real(parser, y) : promoted(parser, y));
}

static Term as_truth(Parser *parser, Term x) {
    return x.kind == TRUTH ? x : compare(parser, NOT_EQUAL, x, constant(INTEGER, 0));
}

static Term arithmetic(Parser *parser, Op op, Term x, Term y) {
    const bool has_real = x.kind == REAL || y.kind == REAL;
    const bool has_double = x.kind == DOUBLE || y.kind == DOUBLE;
    if (x.kind == UNKNOWN || y.kind == UNKNOWN || !(has_real || has_double))
        return unknown;
    if (x.node >= 0 || y.node >= 0 || !has_double)
        return binary(parser, REAL, op, 0, promoted(parser, x), promoted(parser, y));
    return constant(DOUBLE, op == OP_ADD        ? x.number + y.number
                            : op == OP_SUBTRACT ? x.number - y.number
                            : op == OP_MULTIPLY ? x.number * y.number
                                                : x.number / y.number);
}

static Term negated(Parser *parser, Term x) {
    if (x.node < 0 && x.kind != TRUTH)
        return constant(x.kind, x.kind == INTEGER ? 0 - x.number : -x.number);
    return x.kind == REAL ? binary(parser, REAL, OP_XOR, 0, x, sign_bit(parser, false)) : unknown;
}

static Term choice(Parser *parser, Term test, Term yes, Term no) {
    if (test.kind == TRUTH && test.node < 0)
        return test.number ? yes : no;
    const Kind kind = yes.kind == TRUTH && no.kind == TRUTH ? TRUTH : REAL;
    if (kind == REAL && yes.kind != REAL && no.kind != REAL)
        return unknown;
    const Term args[] = {as_truth(parser, test), kind == REAL ? promoted(parser, yes) : yes,
                         kind == REAL ? promoted(parser, no) : no};
    return combine(parser, kind, (Node){OP_SELECT}, args, 3);
}

/* Names. The preprocessor supplies the text of macros, with a, b and c for their parameters. */

#undef REAL_FUNCTION
#undef INFINITY
#define QUOTED(...) #__VA_ARGS__
#define EXPANDED(...) QUOTED(__VA_ARGS__)

static const struct {
    const char *name, *text;
} macros[] = {
    {"AT_LEAST", EXPANDED(AT_LEAST(a, b))},   {"AT_MOST", EXPANDED(AT_MOST(a, b))},
    {"WEIGHED", EXPANDED(WEIGHED(a, b))},     {"MASKED_PRODUCT", EXPANDED(MASKED_PRODUCT(a, b))},
    {"LOG_RATIO", EXPANDED(LOG_RATIO(a, b))}, {"VALUE_OR_ONE", EXPANDED(VALUE_OR_ONE(a, b))},
    {"FLOORED", EXPANDED(FLOORED(a))},        {"DISTANCE", EXPANDED(DISTANCE)},
};

static const struct {
    const char *name;
    double number;
} doubles[] = {
    {"LOG_SQRT_2PI", LOG_SQRT_2PI}, {"SELU_SCALE", SELU_SCALE}, {"SELU_DEPTH", SELU_DEPTH}};

static bool is_named(const char *name, size_t length, const char *wanted) {
    return !strncmp(wanted, name, length) && !wanted[length];
}

static Term expand(Parser *parser, const char *text, const Term *args, int count) {
    Parser inner = *parser;
    inner.at = text;
    memcpy(inner.operands, args, count * sizeof *args);
    const Term result = parse_conditional(&inner);
    return *inner.at ? unknown : result;
}

/* Of the C library, in the precision of T. */
static Term library_call(Parser *parser, const char *name, size_t length, Term *args, int count) {
    static const struct {
        const char *name;
        int arity;
        Node node;
    } instructions[] = {
        {"sqrt", 1, {OP_SQRT}},
        {"rint", 1, {OP_ROUND, TO_NEAREST}},
        {"floor", 1, {OP_ROUND, DOWNWARD}},
        {"ceil", 1, {OP_ROUND, UPWARD}},
        {"trunc", 1, {OP_ROUND, TOWARD_ZERO}},
        {"fma", 3, {OP_MULTIPLY_ADD}},
    };
    for (int i = 0; i < count; i++)
        args[i] = as_real(parser, args[i]);
    for (int i = 0; i < COUNT_OF(instructions); i++)
        if (is_named(name, length, instructions[i].name) && count == instructions[i].arity)
            return combine(parser, REAL, instructions[i].node, args, count);
    const bool copies_sign = is_named(name, length, "copysign") && count == 2;
    if (!copies_sign && !(is_named(name, length, "fabs") && count == 1))
        return unknown;
    const Term size = binary(parser, REAL, OP_AND, 0, args[0], sign_bit(parser, true));
    if (!copies_sign)
        return size;
    const Term sign = binary(parser, REAL, OP_AND, 0, args[1], sign_bit(parser, false));
    return binary(parser, REAL, OP_OR, 0, size, sign);
}

static Term named(Parser *parser, const char *name, size_t length, Term *args, int count) {
    if (length == 1 && *name >= 'a' && *name <= 'c')
        return parser->operands[*name - 'a'];
    if (is_named(name, length, "INFINITY"))
        return constant(REAL, HUGE_VAL);
    /* Unlike the kernels' own, the circular functions of functions.c take any angle. */
    if (is_named(name, length, "vector_is_moderate_angle"))
        return constant(TRUTH, 1);
    for (int i = 0; i < COUNT_OF(macros); i++)
        if (is_named(name, length, macros[i].name))
            return expand(parser, macros[i].text, args, count);
    for (int i = 0; i < COUNT_OF(doubles); i++)
        if (is_named(name, length, doubles[i].name))
            return double_constant(parser, doubles[i].number);
    const MathFunction *function = find_math_function(name, length);
    if (!function || count != function->arity || args[0].kind != REAL)
        return unknown;
    args[count - 1] = as_real(parser, args[count - 1]);
    return combine(parser, REAL, (Node){OP_CALL, .function = function}, args, count);
}

/* The grammar. What breaks it stops the parser short of the end of the text. */

static bool accept(Parser *parser, const char *token) {
    while (*parser->at == ' ')
        parser->at++;
    const size_t length = strlen(token);
    if (strncmp(parser->at, token, length))
        return false;
    parser->at += length;
    return true;
}

static Term closed(Parser *parser, Term inside) {
    return accept(parser, ")") ? inside : unknown;
}

static size_t parse_name(Parser *parser) {
    const char *start = parser->at;
    while (isalnum((unsigned char)*parser->at) || *parser->at == '_')
        parser->at++;
    return parser->at - start;
}

static Term parse_call(Parser *parser) {
    const bool is_library = accept(parser, "REAL_FUNCTION(");
    const char *name = parser->at;
    const size_t length = parse_name(parser);
    if (length == 0 || (is_library && !accept(parser, ")")))
        return unknown;
    Term args[FORMULA_OPERANDS];
    int count = 0;
    if (accept(parser, "(")) {
        do
            args[count++] = parse_conditional(parser);
        while (count < FORMULA_OPERANDS && accept(parser, ","));
        if (!accept(parser, ")"))
            return unknown;
    }
    return (is_library ? library_call : named)(parser, name, length, args, count);
}

/* strtod would heed the locale. Few enough digits, over an exact power of ten, round only once. */
static Term parse_number(Parser *parser) {
    double digits = 0, scale = 1;
    bool has_point = false;
    for (; isdigit((unsigned char)*parser->at) || *parser->at == '.'; parser->at++) {
        if (*parser->at == '.')
            has_point = true;
        else
            digits = 10 * digits + (*parser->at - '0'), scale *= has_point ? 10 : 1;
    }
    if (parse_name(parser) || digits >= 0x1p53 || scale > 1e22)
        return unknown;
    return has_point ? double_constant(parser, digits / scale) : constant(INTEGER, digits);
}

static Term parse_unary(Parser *parser) {
    if (accept(parser, "-"))
        return negated(parser, parse_unary(parser));
    if (accept(parser, "!")) {
        const Term truth = as_truth(parser, parse_unary(parser));
        return binary(parser, TRUTH, OP_XOR, 0, truth, constant(TRUTH, 1));
    }
    if (accept(parser, "(T)"))
        return as_real(parser, parse_unary(parser));
    if (accept(parser, "("))
        return closed(parser, parse_conditional(parser));
    return isdigit((unsigned char)*parser->at) ? parse_number(parser) : parse_call(parser);
}

typedef struct {
    const char *token;
    int precedence;
    Op op;
    Comparison comparison;
    bool is_swapped;
} Operator;

/* A token comes before those that it starts with. */
static const Operator operators[] = {
    {"||", 1, OP_OR},
    {"&&", 2, OP_AND},
    {"|", 3, OP_OR},
    {"&", 4, OP_AND},
    {"==", 5, OP_COMPARE, EQUAL},
    {"!=", 5, OP_COMPARE, NOT_EQUAL},
    {"<=", 6, OP_COMPARE, LESS_OR_EQUAL},
    {">=", 6, OP_COMPARE, LESS_OR_EQUAL, true},
    {"<", 6, OP_COMPARE, LESS},
    {">", 6, OP_COMPARE, LESS, true},
    {"+", 7, OP_ADD},
    {"-", 7, OP_SUBTRACT},
    {"*", 8, OP_MULTIPLY},
    {"/", 8, OP_DIVIDE},
};

static Term operate(Parser *parser, const Operator *by, Term x, Term y) {
    if (by->op == OP_COMPARE)
        return compare(parser, by->comparison, by->is_swapped ? y : x, by->is_swapped ? x : y);
    if (by->op != OP_AND && by->op != OP_OR)
        return arithmetic(parser, by->op, x, y);
    if (by->token[1])
        x = as_truth(parser, x), y = as_truth(parser, y);
    return x.kind == TRUTH && y.kind == TRUTH ? binary(parser, TRUTH, by->op, 0, x, y) : unknown;
}

static Term parse_binary(Parser *parser, int lowest_precedence) {
    for (Term left = parse_unary(parser);;) {
        const char *before = parser->at;
        const Operator *by = operators, *end = operators + COUNT_OF(operators);
        while (by < end && !accept(parser, by->token))
            by++;
        if (by == end || by->precedence < lowest_precedence)
            return parser->at = before, left;
        left = operate(parser, by, left, parse_binary(parser, by->precedence + 1));
    }
}

static Term parse_conditional(Parser *parser) {
    const Term test = parse_binary(parser, 1);
    if (!accept(parser, "?"))
        return test;
    const Term yes = parse_conditional(parser);
    return accept(parser, ":") ? choice(parser, test, yes, parse_conditional(parser)) : unknown;
}

/* Formulas. */

static void count_cost(Formula *formula) {
    for (int i = FORMULA_OPERANDS; i < formula->node_count; i++)
        formula->cost += cost_of(formula->nodes[i].op);
}

bool formula_parse(Formula *formula, const char *text, bool is_wide, unsigned truths) {
    *formula = (Formula){is_wide, is_wide, FORMULA_OPERANDS};
    Parser parser = {formula};
    for (int i = 0; i < FORMULA_OPERANDS; i++)
        parser.operands[i] = (Term){truths >> i & 1 ? TRUTH : REAL, i};
    Term result = expand(&parser, text, parser.operands, 0);
    result = truths & TRUTH_RESULT ? as_truth(&parser, result) : as_real(&parser, result);
    result = as_node(&parser, result);
    formula->result = result.node;
    count_cost(formula);
    return result.kind != UNKNOWN;
}

void formula_of_node(Formula *formula, Node node, bool is_wide) {
    *formula = (Formula){is_wide, is_wide ^ (node.op == OP_CONVERT), FORMULA_OPERANDS + 1,
                         FORMULA_OPERANDS};
    formula->nodes[FORMULA_OPERANDS] = node;
    count_cost(formula);
}

Value formula_instantiate(const Formula *formula, Ir *ir, const Value *operands, int lanes) {
    const bool is_wide = formula->is_wide;
    Value none_and_values[1 + MAX_NODES], *values = none_and_values + 1;
    values[-1] = 0;
    memcpy(values, operands, FORMULA_OPERANDS * sizeof *values);
    for (int i = FORMULA_OPERANDS; i < formula->node_count; i++) {
        const Node *node = &formula->nodes[i];
        Instruction instruction = {
            node->op,
            lanes,
            is_wide,
            node->mode,
            {values[node->args[0]], values[node->args[1]], values[node->args[2]]}};
        if (node->op == OP_CALL)
            instruction.function = instance_of(node->function, lanes, is_wide);
        else if (node->op == OP_CALL_LOOP)
            instruction.function = node->loop;
        if (node->op == OP_CALL && lanes > 1 && !VECTORS_GO_IN_REGISTERS)
            instruction.op = OP_CALL_LOOP;
        values[i] = node->op == OP_CONSTANT ? ir_bits(ir, node->bits, lanes, is_wide)
                                            : ir_add(ir, instruction);
    }
    return values[formula->result];
}
