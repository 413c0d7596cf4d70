/* The C text of an elementwise formula, as a template for instructions. */
#pragma once

#include "transforms/native/functions.h"

#define MAX_NODES 64
#define FORMULA_OPERANDS 3

/* The first nodes are the operands a, b and c. */
typedef struct {
    Op op;
    uint8_t mode;
    int8_t args[3]; /* earlier nodes, or -1 */
    union {
        uint64_t bits; /* of a constant */
        const MathFunction *function;
        void (*loop)(void);
    };
} Node;

/* Which of a formula's operands, and whether its result, are masks. */
enum { TRUTH_A = 1, TRUTH_OPERANDS = 7, TRUTH_RESULT = 8 };

typedef struct {
    bool is_wide, has_wide_operands;
    int node_count, result;
    int cost; /* as in Progress */
    Node nodes[MAX_NODES];
} Formula;

/* False if the text has something that instructions cannot do exactly as C would. Besides what
 * kernels use, it knows fma(a, b, c). */
bool formula_parse(Formula *formula, const char *text, bool is_wide, unsigned truths);

/* A formula of one instruction, whose operands have the same precision unless it converts. */
void formula_of_node(Formula *formula, Node node, bool is_wide);

Value formula_instantiate(const Formula *formula, Ir *ir, const Value *operands, int lanes);
