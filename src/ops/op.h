/* How an op is defined for Python.
 *
 * A definition's signature is written as in a stub. The argument parser, the docstring and the
 * stub all come from it. Its types, and the member of Argument that each one fills:
 *
 *     Tensor    tensor     a Variable, locked for the call
 *     Operand   tensor     the same, or a number wrapped by variable_from_number
 *     Tensors   tensors    a list or tuple of Variables
 *     Number    number     int  integer     float  real     bool  flag     str  text
 *     AnyNumber number, or complex_number if is_complex     Flag  flag, the truth of any object
 *     Ints      ints       an integer or a sequence of them; as `*name`, several arguments too
 *     Sizes     ints       a sequence of integers, where one alone would be a mistake
 *     dtype     dtype      Device  device   object  object (borrowed)
 *     Generator generator  (borrowed)        memory_format  format
 *     layout    nothing, since the only one is strided
 *
 * Add `| None` to allow None. A default is None, a bool, a number or a 'string'. Definitions with
 * one name are overloads, tried in order. A function outside the top level has a dotted name:
 * linalg.solve is _varext.linalg_solve, for varlib.linalg to import. */
#pragma once

#include "variable/format_object.h"
#include "variable/generator_object.h"
#include "variable/variable.h"

#define MAX_PARAMETERS 12

typedef struct {
    int count;
    const int64_t *values;
} Ints;

typedef struct {
    Py_ssize_t count;
    Variable *const *items;
} Tensors;

typedef struct {
    bool is_none;
    bool is_complex; /* of an AnyNumber */
    union {
        Variable *tensor;
        Tensors tensors;
        Scalar number;
        Complex128 complex_number;
        int64_t integer;
        double real;
        bool flag;
        const char *text;
        Ints ints;
        DType dtype;
        Device device;
        MemoryFormat format;
        Generator *generator;
        PyObject *object;
    };
} Argument;

enum {
    FUNCTION = 1 << 0,  /* varlib.name(...) */
    METHOD = 1 << 1,    /* x.name(...), with x as the first argument */
    IN_PLACE = 1 << 2,  /* x.name_(...), which runs with Call.in_place set */
    OUT = 1 << 3,       /* the function takes out= */
    MUTATES = 1 << 4,   /* every form writes to its first argument */
    ANY_CLASS = 1 << 5, /* no argument's __torch_function__ takes the call */
    /* An op gets its half operands as float32, and its results are rounded to the operands'
     * promoted dtype (bindings/call/halves.h), unless it or its family has one of these. */
    KEEPS_HALVES = 1 << 6, /* it gets them as they are */
    ONE_DTYPE = 1 << 7,    /* halves do not mix with other floats */
    LIKE_INPUT = 1 << 8,   /* the results have the dtype of the first operand */
    PLAIN = FUNCTION | METHOD,
    WITH_OUT = PLAIN | OUT,
    ALL_FORMS = WITH_OUT | IN_PLACE,
};

typedef struct {
    const void *detail; /* the definition's */
    bool in_place;
    Argument args[MAX_PARAMETERS];
    PyObject *out; /* borrowed, or NULL. The caller checks it and writes the result to it. */
} Call;

typedef struct {
    const char *signature;
    const char *doc;
    unsigned forms;
    void *(*call)(const Call *call); /* returns a new reference to any object, or NULL */
    const void *detail;              /* lets several ops share one `call` */
} OpDefinition;

/* A `Number` as an op of that dtype takes it: integers get only its whole part, as in PyTorch. */
static inline Scalar number_for(DType dtype, Scalar number) {
    return dtype_is_inexact(dtype) ? number : integer_scalar(scalar_as_integer(number));
}

/* An `AnyNumber` as an operand. */
static inline Variable *number_operand(const Argument *argument) {
    return UNLIKELY(argument->is_complex) ? variable_from_complex(argument->complex_number)
                                          : variable_from_number(argument->number);
}

static inline Shape ints_as_shape(Ints ints) {
    return (Shape){ints.count, ints.values};
}

/* Of a `Tensor | None`. */
static inline Variable *optional_tensor(const Argument *argument) {
    return argument->is_none ? NULL : argument->tensor;
}

/* The keyword of every random op, and the stream that its argument stands for on a device. */
#define GENERATOR "generator: Generator | None = None"

static inline RandomState *stream_of(const Argument *generator, Device device) {
    return &(generator->is_none ? default_generators[device] : generator->generator)->state;
}
