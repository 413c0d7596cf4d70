/* Recording instructions. Each is folded if it can be, and otherwise looked up among the recent
 * ones. That table forgets on a collision, which only costs a repeat. */
#include "transforms/native/ir.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/scalar.h"

#define KEY_BYTES offsetof(Instruction, has_no_negative_zero)
/* Stands in for any value that there was no memory for. */
#define PLACEHOLDER 1

typedef union {
    float singles[MAX_WORDS];
    double doubles[MAX_WORDS / 2];
    uint32_t words[MAX_WORDS];
    uint64_t pairs[MAX_WORDS / 2];
} Vector;

static bool make_room(Ir *ir) {
    if (ir->at.count == ir->capacity) {
        const int32_t capacity = 2 * ir->capacity + 256;
        Instruction *grown = capacity > INT32_MAX / MAX_VECTOR_BYTES / 4
                                 ? NULL
                                 : realloc(ir->instructions, capacity * sizeof *grown);
        if (!grown)
            return false;
        ir->instructions = grown, ir->capacity = capacity;
    }
    if (ir->at.pool_bytes + 2 * MAX_VECTOR_BYTES > ir->pool_capacity) {
        const int32_t capacity = 2 * ir->pool_capacity + 1024;
        char *grown = realloc(ir->pool, capacity);
        if (!grown)
            return false;
        ir->pool = grown, ir->pool_capacity = capacity;
    }
    return true;
}

bool ir_open(Ir *ir, const Tape *tape, int vector_bytes) {
    const int slots = power_of_two_from(smaller(1024 + 32 * (int64_t)tape->step_count, 1 << 16));
    *ir = (Ir){tape, vector_bytes, .hash_mask = slots - 1};
    if (!(ir->epochs = calloc(tape->buffer_count + 1, sizeof *ir->epochs)) ||
        !(ir->recent = calloc(slots, sizeof *ir->recent)) || !make_room(ir))
        return false;
    ir->instructions[0] = ir->instructions[PLACEHOLDER] = (Instruction){OP_CONSTANT, MAX_WORDS};
    memset(ir->pool, 0, MAX_VECTOR_BYTES);
    ir->at = (Progress){PLACEHOLDER + 1, MAX_VECTOR_BYTES};
    return true;
}

void ir_close(Ir *ir) {
    free(ir->instructions);
    free(ir->pool);
    free(ir->epochs);
    free(ir->recent);
}

static inline Value *slot_for(const Ir *ir, const void *key, int nbytes) {
    uint64_t hash = nbytes;
    for (int i = 0; i < nbytes; i += 8) {
        uint64_t part = 0;
        memcpy(&part, (const char *)key + i, nbytes - i < 8 ? WORD_BYTES : 8);
        hash = (hash ^ part ^ hash >> 29) * 0x9e3779b97f4a7c15;
    }
    return &ir->recent[hash >> 48 & ir->hash_mask];
}

static Value append(Ir *ir, const Instruction *instruction) {
    if (ir->has_failed || !make_room(ir))
        return ir->has_failed = true, PLACEHOLDER;
    ir->instructions[ir->at.count] = *instruction;
    ir->at.cost += cost_of(instruction->op);
    return ir->at.count++;
}

/* Constants. */

static inline uint64_t sign_bit(bool is_wide) {
    return (uint64_t)1 << (is_wide ? 63 : 31);
}

static inline uint64_t bits_at(const char *bytes, int lane, bool is_wide) {
    uint64_t pair;
    uint32_t word;
    if (is_wide)
        return memcpy(&pair, bytes + 8 * lane, 8), pair;
    return memcpy(&word, bytes + 4 * lane, 4), word;
}

static inline double as_number(uint64_t bits, bool is_wide) {
    const Vector vector = is_wide ? (Vector){.pairs = {bits}} : (Vector){.words = {bits}};
    return is_wide ? vector.doubles[0] : vector.singles[0];
}

static inline uint64_t as_bits(double number, bool is_wide) {
    const Element element = is_wide ? (Element){.real = number} : (Element){.single = number};
    return bits_at(element.bytes, 0, is_wide);
}

static inline void set_bits(Vector *vector, int lane, bool is_wide, uint64_t bits) {
    if (is_wide)
        vector->pairs[lane] = bits;
    else
        vector->words[lane] = bits;
}

Value ir_constant(Ir *ir, const void *bytes, int lanes, bool is_wide) {
    const int nbytes = lanes * lane_bytes(is_wide);
    Value *slot = slot_for(ir, bytes, nbytes);
    const Instruction *known = &ir->instructions[*slot];
    if (*slot && *slot < ir->at.count && known->op == OP_CONSTANT && known->lanes == lanes &&
        known->is_wide == is_wide && !memcmp(ir->pool + known->offset, bytes, nbytes))
        return *slot;
    Instruction constant = {OP_CONSTANT, lanes, is_wide, .offset = ir->at.pool_bytes,
                            .has_no_negative_zero = true};
    for (int i = 0; i < lanes; i++)
        constant.has_no_negative_zero &= bits_at(bytes, i, is_wide) != sign_bit(is_wide);
    *slot = append(ir, &constant);
    if (!ir->has_failed) {
        memset(ir->pool + constant.offset, 0, MAX_VECTOR_BYTES);
        memcpy(ir->pool + constant.offset, bytes, nbytes);
        ir->at.pool_bytes += value_bytes(&constant);
    }
    return *slot;
}

Value ir_bits(Ir *ir, uint64_t bits, int lanes, bool is_wide) {
    Vector vector;
    for (int i = 0; i < lanes; i++)
        set_bits(&vector, i, is_wide, bits);
    return ir_constant(ir, &vector, lanes, is_wide);
}

Value ir_number(Ir *ir, double number, int lanes, bool is_wide) {
    return ir_bits(ir, as_bits(number, is_wide), lanes, is_wide);
}

Value ir_load(Ir *ir, Op op, int lanes, bool is_wide, int32_t buffer, int64_t offset) {
    return ir_add(ir, (Instruction){op, lanes, is_wide, .buffer = buffer, .offset = offset,
                                    .epoch = ir->epochs[buffer]});
}

/* Folding. Each rule returns the value, or 0 if it does not apply. */

static inline bool is_constant(const Ir *ir, Value value) {
    return ir->instructions[value].op == OP_CONSTANT;
}

static inline uint64_t constant_bits(const Ir *ir, Value value, int lane, bool is_wide) {
    return bits_at(ir->pool + ir->instructions[value].offset, lane, is_wide);
}

/* Whether `user` sees a constant with the same bits in every lane, and which. */
static bool is_uniform(const Ir *ir, const Instruction *user, Value value, uint64_t *bits) {
    if (!is_constant(ir, value))
        return false;
    *bits = constant_bits(ir, value, 0, user->is_wide);
    for (int i = 1; i < user->lanes; i++)
        if (constant_bits(ir, value, i, user->is_wide) != *bits)
            return false;
    return true;
}

static inline bool is_number(const Ir *ir, const Instruction *user, Value value, double number) {
    uint64_t bits;
    return is_uniform(ir, user, value, &bits) && bits == as_bits(number, user->is_wide);
}

static inline uint64_t all_ones(bool is_wide) {
    return 2 * sign_bit(is_wide) - 1;
}

static Value like(Ir *ir, const Instruction *model, Op op, Value a, Value b) {
    return ir_add(ir, (Instruction){op, model->lanes, model->is_wide, .args = {a, b}});
}

/* Rounding a double's result to float32 is the same as working in float32, for these operations. */
static uint64_t evaluate(const Instruction *in, uint64_t a, uint64_t b) {
    const double x = as_number(a, in->is_wide ^ (in->op == OP_CONVERT));
    const double y = as_number(b, in->is_wide);
    switch (in->op) {
    case OP_ADD:
        return as_bits(x + y, in->is_wide);
    case OP_SUBTRACT:
        return as_bits(x - y, in->is_wide);
    case OP_MULTIPLY:
        return as_bits(x * y, in->is_wide);
    case OP_DIVIDE:
        return as_bits(x / y, in->is_wide);
    case OP_SQRT:
        return as_bits(sqrt(x), in->is_wide);
    case OP_CONVERT:
        return as_bits(x, in->is_wide);
    case OP_MINIMUM:
        return x < y ? a : b;
    case OP_MAXIMUM:
        return x > y ? a : b;
    case OP_AND:
        return a & b;
    case OP_OR:
        return a | b;
    case OP_XOR:
        return a ^ b;
    default:
        return -(uint64_t)((in->mode & LESS && x < y) || (in->mode & LESS_OR_EQUAL && x <= y) ||
                           (!(in->mode & ~NEGATED) && x == y)) ^
               -(uint64_t)(in->mode >= NEGATED);
    }
}

static Value fold_constants(Ir *ir, const Instruction *in) {
    Vector result;
    for (int i = 0; i < in->lanes; i++) {
        const uint64_t a = constant_bits(ir, in->args[0], i, in->is_wide ^ (in->op == OP_CONVERT));
        set_bits(&result, i, in->is_wide,
                 evaluate(in, a, constant_bits(ir, in->args[1], i, in->is_wide)));
    }
    return ir_constant(ir, &result, in->lanes, in->is_wide);
}

/* A power of two whose inverse is a normal number in either precision. */
static bool has_exact_inverse(double x) {
    int exponent;
    return fabs(frexp(x, &exponent)) == 0.5 && abs(exponent) < 100;
}

/* For an instruction whose second operand has these bits in every lane. */
static Value fold_identity(Ir *ir, const Instruction *in, uint64_t bits) {
    const Value a = in->args[0];
    Instruction left = ir->instructions[a];
    const double y = as_number(bits, in->is_wide);
    switch (in->op) {
    case OP_ADD:
        return y == 0 && (bits || left.has_no_negative_zero) ? a : 0;
    case OP_SUBTRACT:
        return bits == 0 ? a : 0;
    case OP_MULTIPLY:
        return y == 1 ? a : 0;
    case OP_DIVIDE:
        return has_exact_inverse(y)
                   ? like(ir, in, OP_MULTIPLY, a, ir_number(ir, 1 / y, in->lanes, in->is_wide))
                   : 0;
    case OP_AND:
        return bits == 0 ? in->args[1] : bits == all_ones(in->is_wide) ? a : 0;
    case OP_OR:
        return bits == 0 ? a : bits == all_ones(in->is_wide) ? in->args[1] : 0;
    case OP_XOR:
        if (left.op == OP_COMPARE && bits == all_ones(in->is_wide))
            return left.mode ^= NEGATED, ir_add(ir, left);
        return bits == 0 ? a : left.op == OP_XOR && left.args[1] == in->args[1] ? left.args[0] : 0;
    case OP_COMPARE: /* a truth that became 0 or 1, and turns back */
        return in->mode == NOT_EQUAL && y == 0 && left.op == OP_AND && left.mode &&
                       is_number(ir, in, left.args[1], 1)
                   ? left.args[0]
                   : 0;
    default:
        return 0;
    }
}

static Value fold_select(Ir *ir, const Instruction *in) {
    const Value mask = in->args[0], yes = in->args[1], no = in->args[2];
    const Instruction test = ir->instructions[mask];
    uint64_t bits;
    if (yes == no)
        return yes;
    if (is_uniform(ir, in, mask, &bits))
        return bits ? yes : no;
    if (is_number(ir, in, no, 0))
        return ir_add(ir, (Instruction){OP_AND, in->lanes, in->is_wide, .mode = 1, {mask, yes}});
    if (test.op != OP_COMPARE || test.mode != LESS || test.is_wide != in->is_wide)
        return 0;
    if (test.args[0] == yes && test.args[1] == no)
        return like(ir, in, OP_MINIMUM, yes, no);
    return test.args[0] == no && test.args[1] == yes ? like(ir, in, OP_MAXIMUM, yes, no) : 0;
}

/* It also puts the operands in their usual order, with a constant last. */
static Value fold(Ir *ir, Instruction *in) {
    Value *args = in->args;
    const bool commutes =
        (in->op >= OP_ADD && in->op < OP_SUBTRACT && !in->mode) || in->op == OP_MULTIPLY_ADD;
    if (commutes && !is_constant(ir, args[1]) && (is_constant(ir, args[0]) || args[0] > args[1])) {
        const Value first = args[0];
        args[0] = args[1], args[1] = first;
    }
    if (in->op == OP_SELECT)
        return fold_select(ir, in);
    if (in->op == OP_MULTIPLY_ADD)
        return is_number(ir, in, args[1], 1) ? like(ir, in, OP_ADD, args[0], args[2]) : 0;
    if (in->op < OP_ADD || in->op > OP_CONVERT || in->op == OP_ROUND || !is_constant(ir, args[1]))
        return 0;
    uint64_t bits;
    if (is_constant(ir, args[0]))
        return fold_constants(ir, in);
    return args[1] && is_uniform(ir, in, args[1], &bits) ? fold_identity(ir, in, bits) : 0;
}

static bool has_no_negative_zero(const Ir *ir, const Instruction *in) {
    const bool a = ir->instructions[in->args[0]].has_no_negative_zero;
    const bool b = ir->instructions[in->args[1]].has_no_negative_zero;
    switch (in->op) {
    case OP_ADD:
        return a || b;
    case OP_SUBTRACT:
    case OP_SPLAT:
    case OP_SHIFT:
    case OP_PERMUTE:
        return a;
    case OP_CONCAT:
    case OP_SHUFFLE:
        return a && b;
    case OP_SELECT:
        return b && ir->instructions[in->args[2]].has_no_negative_zero;
    case OP_AND:
        return in->mode && b;
    default:
        return false;
    }
}

Value ir_add(Ir *ir, Instruction instruction) {
    if (instruction.op >= OP_STORE)
        return append(ir, &instruction);
    const Value folded = fold(ir, &instruction);
    if (folded)
        return folded;
    Value *slot = slot_for(ir, &instruction, KEY_BYTES);
    if (*slot < ir->at.count && !memcmp(&ir->instructions[*slot], &instruction, KEY_BYTES))
        return *slot;
    instruction.has_no_negative_zero = has_no_negative_zero(ir, &instruction);
    return *slot = append(ir, &instruction);
}
