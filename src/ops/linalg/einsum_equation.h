/* Reading the equation of an einsum. Each letter, and each dimension that "..." stands for, becomes
 * a label: a number below MAX_DIMS. */
#pragma once

#include "ops/op.h"

typedef uint64_t LabelSet;

/* The label of each dimension of one operand, or of the result. */
typedef struct {
    int count;
    uint8_t labels[MAX_DIMS];
    LabelSet set;
} Subscripts;

static inline LabelSet single_label(int label) {
    return (LabelSet)1 << label;
}

static inline void subscripts_append(Subscripts *subscripts, int label) {
    subscripts->labels[subscripts->count++] = (uint8_t)label;
    subscripts->set |= single_label(label);
}

typedef struct {
    Variable *value;
    Subscripts subscripts;
    LabelSet
        waiting; /* of a term beyond the candidates: its labels and those of the others before it */
} Term;

typedef struct {
    int64_t sizes[MAX_DIMS]; /* by label, after broadcasting */
    Subscripts output;
} Equation;

/* Checks the text against the operands, and fills in the subscripts of one term for each. */
bool parse_equation(const char *text, Tensors operands, Term *terms, Equation *equation);
