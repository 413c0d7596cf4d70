/* A flat program in static single-assignment form. Each value is a scalar or one vector register of
 * floats, of which the first `lanes` mean something. A truth is a *mask*, a lane of all zeros or
 * all ones. Integers are only ever moved, as the floats that have their bits.
 *
 * Folding must keep every result's bits, apart from which NaN it is. */
#pragma once

#include "base/shape.h"
#include "transforms/tape/tape.h"

#define WORD_BYTES 4
#define MAX_VECTOR_BYTES 64
#define MAX_WORDS (MAX_VECTOR_BYTES / WORD_BYTES)

/* The position of the instruction that gives it, or 0 for none. */
typedef int32_t Value;

/* One number: its value times MAX_WORDS, plus the word at which it starts there. */
typedef int32_t Lane;

typedef enum __attribute__((packed)) {
    OP_CONSTANT,   /* at `offset` in the pool */
    OP_LOAD,       /* 4 bytes times a power of two */
    OP_LOAD_SPLAT, /* one element into every lane */
    OP_LOAD_BYTES, /* 1, 4, 8 or 16 of them, each as a float32 */

    /* These move words. The `mode` of the first three counts bytes. */
    OP_SPLAT,   /* the lane at `mode`, into every lane */
    OP_SHIFT,   /* what follows the first `mode` bytes */
    OP_CONCAT,  /* the first `mode` bytes of a, and then b */
    OP_PERMUTE, /* the words of a that b numbers */
    OP_SHUFFLE, /* the words of a and b that c numbers, for AVX-512 */
    OP_SELECT,  /* b where the mask a is true, and otherwise c */

    OP_ADD,
    OP_MULTIPLY,
    OP_AND, /* a `mode` of 1 tells that a is a mask */
    OP_OR,
    OP_XOR,
    OP_SUBTRACT, /* from here on, the order of the operands matters */
    OP_DIVIDE,
    OP_MINIMUM, /* a < b ? a : b */
    OP_MAXIMUM, /* a > b ? a : b */
    OP_COMPARE, /* `mode` is a Comparison */
    OP_SQRT,
    OP_ROUND,        /* `mode` is a Rounding */
    OP_CONVERT,      /* from the other precision */
    OP_MULTIPLY_ADD, /* a b + c, rounded once */
    OP_CALL,         /* of a `function` from functions.h */
    OP_CALL_LOOP,    /* of a `function` that is an elementwise kernel's Loop */

    /* The rest have effects, and give no value. */
    OP_STORE,
    OP_STORE_BYTES, /* 1 or 4 masks, as bools */
    OP_GUARD,       /* fails the guard `number` unless (some lane of a is true) == `mode` */
    OP_YIELD,       /* to the tape, which runs the step `number` and then comes back */
} Op;

/* Both are numbered as x86 does. */
typedef enum { EQUAL, LESS, LESS_OR_EQUAL, NEGATED = 4, NOT_EQUAL = NEGATED | EQUAL } Comparison;
typedef enum { TO_NEAREST = 8, DOWNWARD, UPWARD, TOWARD_ZERO } Rounding;

typedef struct {
    Op op;
    uint8_t lanes;
    bool is_wide; /* its lanes have 8 bytes, and otherwise 4 */
    uint8_t mode;
    Value args[3];
    union {
        struct {
            int32_t buffer, offset; /* in bytes */
        };
        int32_t number;
        void (*function)(void);
    };
    int32_t epoch;             /* of a load's buffer */
    bool has_no_negative_zero; /* so adding 0 changes nothing */
} Instruction;

/* How far a program has come, and a rough count of its machine instructions. */
typedef struct {
    int32_t count, pool_bytes, cost;
} Progress;

typedef struct {
    const Tape *tape;
    int vector_bytes;
    Instruction *instructions; /* they move whenever one is added */
    char *pool;
    Progress
        at; /* putting back an earlier one forgets what came since, which must have no effects */
    int32_t capacity, pool_capacity;
    int32_t *epochs; /* for each buffer, how often its memory has been written to */
    Value *recent;   /* by hash, for merging repeats */
    uint32_t hash_mask;
    bool has_failed; /* for lack of memory. Values are then safe to use, and mean nothing */
} Ir;

bool ir_open(Ir *ir, const Tape *tape, int vector_bytes);
void ir_close(Ir *ir);

/* The instruction's value, which may be an earlier one, and may have more lanes. */
Value ir_add(Ir *ir, Instruction instruction);
Value ir_constant(Ir *ir, const void *bytes, int lanes, bool is_wide);
/* The number, or the bits, in every lane. */
Value ir_number(Ir *ir, double number, int lanes, bool is_wide);
Value ir_bits(Ir *ir, uint64_t bits, int lanes, bool is_wide);
Value ir_load(Ir *ir, Op op, int lanes, bool is_wide, int32_t buffer, int64_t offset);

/* A value that starts with these lanes, which fit one vector. Only masks may change their width. */
Value ir_gather(Ir *ir, const Lane *lanes, int count, bool is_wide);

/* Loads and constants mostly become operands of other instructions. */

static inline int cost_of(Op op) {

    return op <= OP_LOAD_SPLAT                   ? 0
           : op == OP_DIVIDE || op == OP_SQRT    ? 3
           : op == OP_CALL || op == OP_CALL_LOOP ? 16
                                                 : 1;
}

static inline int lane_bytes(bool is_wide) {
    return is_wide ? 8 : 4;
}

static inline int lanes_in_vector(const Ir *ir, bool is_wide) {
    return ir->vector_bytes >> (2 + is_wide);
}

/* Of the other dtypes, a bool takes the width of what it came from, and the rest are only moved. */
static inline bool has_wide_lanes(DType dtype) {
    return dtype == DTYPE_FLOAT64;
}

static inline int power_of_two_from(int n) {
    return n <= 1 ? 1 : 2 << (31 - __builtin_clz(n - 1));
}

static inline int power_of_two_within(int n) {
    return 1 << (31 - __builtin_clz(n));
}

/* What the value takes up in memory. */
static inline int value_bytes(const Instruction *instruction) {
    return power_of_two_from(instruction->lanes) * lane_bytes(instruction->is_wide);
}

static inline Value value_of(Lane lane) {
    return (uint32_t)lane / MAX_WORDS;
}

static inline int word_of(Lane lane) {
    return (uint32_t)lane % MAX_WORDS;
}

static inline const Instruction *source_of(const Ir *ir, Lane lane) {
    return &ir->instructions[value_of(lane)];
}

static inline Lane lane_of(const Ir *ir, Value value, int index) {
    const Instruction *source = &ir->instructions[value];
    if (source->op == OP_SPLAT)
        return source->args[0] * MAX_WORDS + source->mode / WORD_BYTES;
    return value * MAX_WORDS + (source->op == OP_LOAD_SPLAT ? 0 : index << source->is_wide);
}

/* Whether the value is a load from memory that still holds it. */
static inline bool is_in_memory(const Ir *ir, const Instruction *source) {
    return (source->op == OP_LOAD || source->op == OP_LOAD_SPLAT) &&
           source->epoch == ir->epochs[source->buffer];
}
