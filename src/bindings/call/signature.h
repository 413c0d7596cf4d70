/* An OpDefinition's signature, parsed. ops/op.h describes the notation. */
#pragma once

#include "ops/op.h"

typedef enum {
    TYPE_TENSOR,
    TYPE_OPERAND,
    TYPE_TENSORS,
    TYPE_NUMBER,
    TYPE_ANY_NUMBER,
    TYPE_INT,
    TYPE_FLOAT,
    TYPE_BOOL,
    TYPE_FLAG,
    TYPE_STR,
    TYPE_INTS,
    TYPE_SIZES,
    TYPE_DTYPE,
    TYPE_DEVICE,
    TYPE_GENERATOR,
    TYPE_MEMORY_FORMAT,
    TYPE_LAYOUT,
    TYPE_OBJECT,
    TYPE_COUNT,
} ParameterType;

typedef struct {
    PyObject *name; /* interned, so that keywords usually match by pointer */
    ParameterType type;
    bool allows_none;
    int64_t default_item; /* what the default of an Ints points to */
} Parameter;

/* Lives for the rest of the process. */
typedef struct Signature {
    const OpDefinition *definition;
    struct Signature *next_overload;
    int count, positional_count;
    int leading_tensors; /* how many of the first positional parameters take Variables */
    unsigned forms;      /* the definition's and its family's */
    bool is_variadic;    /* the last positional parameter takes all remaining arguments */
    unsigned required;   /* a bit for each parameter that has no default */
    Argument defaults[MAX_PARAMETERS]; /* together, so that one copy fills them all in */
    Parameter parameters[];
} Signature;

Signature *signature_parse(const OpDefinition *definition);

/* The op's name, interned. */
PyObject *definition_name(const OpDefinition *definition);

/* How messages speak of a type. */
const char *type_description(ParameterType type);
