/* Chooses the machine instructions. A comment gives the name of each opcode, in its form for packed
 * float32. RAX and the mask register K1 hold nothing from one instruction to the next. */
#include "transforms/native/emit.h"

#include <stdlib.h>

#include "transforms/native/functions.h"

/* A call may have to save every register. */
#define MOST_BYTES 1024
#define K1 1

/* Before any code that may have no VEX encodings, such as the C library's. */
#define VZEROUPPER "\xC5\xF8\x77"
#define MOVE_TO_EAX 0xB8
#define AND_EAX 0x25

bool emit_make_room(Code *code) {
    if (code->size + MOST_BYTES <= code->capacity)
        return true;
    uint8_t *grown = realloc(code->bytes, 2 * code->capacity + 4 * MOST_BYTES);
    if (grown)
        code->bytes = grown, code->capacity = 2 * code->capacity + 4 * MOST_BYTES;
    return grown != NULL;
}

void emit_failure(Code *code) {
    X86_LITERAL(code, VZEROUPPER "\x41\x5E\x5D\x5B\xC3"); /* pop r14, rbp and rbx; ret */
}

size_t emit_entry(Code *code) {
    while (code->size % 16)
        x86_byte(code, 0xCC);
    const size_t start = code->size;
    X86_LITERAL(code, "\xF3\x0F\x1E\xFA\x53\x55\x41\x56"); /* endbr64; push rbx, rbp and r14 */
    x86_general(code, 0x8B, true, JOB, in_register(RSI));
    x86_general(code, 0x8B, true, POOL, in_memory(RSI, offsetof(SegmentJob, pool), 8));
    x86_general(code, 0x8B, true, FRAME, in_memory(RSI, offsetof(SegmentJob, frame), 8));
    return start;
}

void emit_exit(Registers *registers) {
    save_registers(registers);
    forget_registers(registers);
    X86_LITERAL(&registers->code, "\x31\xC0"); /* xor eax, eax */
    emit_failure(&registers->code);
}

/* Arithmetic. */

static int packed_width(const Instruction *in) {
    return larger(16, value_bytes(in));
}

/* What an arithmetic instruction reads of an operand. */
static int arithmetic_width(const Instruction *in) {
    return in->lanes == 1 ? lane_bytes(in->is_wide) : packed_width(in);
}

/* Turns a ps opcode of the map 0F into ss, sd or pd, as the instruction needs. */
static Opcode typed(Opcode opcode, int lanes, bool is_wide) {
    return opcode | (is_wide ? W_IN_EVEX : 0) |
           (lanes == 1 ? (is_wide ? PREFIX_F2 : PREFIX_F3)
            : is_wide  ? PREFIX_66
                       : 0);
}

static void emit_binary(Registers *registers, const Instruction *in) {
    static const uint8_t opcodes[] = {
        [OP_ADD] = 0x58,     [OP_MULTIPLY] = 0x59, [OP_SUBTRACT] = 0x5C,
        [OP_MINIMUM] = 0x5D, [OP_DIVIDE] = 0x5E,   [OP_MAXIMUM] = 0x5F,
        [OP_AND] = 0x54,     [OP_OR] = 0x56,       [OP_XOR] = 0x57};
    const bool is_bitwise = in->op >= OP_AND && in->op <= OP_XOR;
    const int width = is_bitwise ? packed_width(in) : arithmetic_width(in);
    const bool swaps = in->op < OP_SUBTRACT && is_memory_operand(registers, 0, width, !is_bitwise);
    const int left = operand_register(registers, swaps);
    const Operand right = operand_anywhere(registers, !swaps, width, !is_bitwise);
    const Opcode opcode =
        is_bitwise ? opcodes[in->op] : typed(opcodes[in->op], in->lanes, in->is_wide);
    x86_vector(&registers->code, opcode, width, result_register(registers), left, right);
}

static void emit_compare(Registers *registers, const Instruction *in) {
    Code *code = &registers->code;
    const int width = arithmetic_width(in), left = operand_register(registers, 0);
    const Operand right = operand_anywhere(registers, 1, width, false);
    const int result = result_register(registers);
    const bool uses_k1 = needs_evex(width, result, left, right);
    x86_vector(code, typed(0xC2, in->lanes, in->is_wide) | (uses_k1 ? ONLY_EVEX : ONLY_VEX), width,
               uses_k1 ? K1 : result, left, right); /* vcmpps */
    x86_byte(code, in->mode);
    if (uses_k1) /* vpmovm2d */
        x86_vector(code, PREFIX_F3 | MAP_0F38 | ONLY_EVEX | (in->is_wide ? W_IN_EVEX : 0) | 0x38,
                   width, result, 0, in_register(K1));
}

/* A scalar form fills its other lanes from a second operand. The source is ready soonest. */
static void emit_unary(Registers *registers, const Instruction *in) {
    const int source = operand_register(registers, 0), result = result_register(registers);
    const bool is_scalar = in->lanes == 1;
    Opcode opcode = typed(0x51, in->lanes, in->is_wide); /* vsqrtps */
    int width = packed_width(in);
    if (in->op == OP_CONVERT) { /* vcvtps2pd */
        opcode = typed(0x5A, in->lanes, !in->is_wide);
        width = power_of_two_from(in->lanes) * 8;
    } else if (in->op == OP_ROUND) { /* vroundps */
        opcode = PREFIX_66 | MAP_0F3A | (in->is_wide ? W_IN_EVEX : 0) |
                 (0x08 + 2 * is_scalar + in->is_wide);
    }
    x86_vector(&registers->code, opcode, width, result, is_scalar ? source : 0,
               in_register(source));
    if (in->op == OP_ROUND)
        x86_byte(&registers->code, in->mode);
}

/* For three operands that may come in any order, of which the first is overwritten. */
typedef struct {
    int indices[3];
    int result, second;
    Operand last;
} Arrangement;

static Arrangement arrange(Registers *registers, const Instruction *in, int width,
                           bool can_broadcast) {
    const Location *locations = registers->locations, *own = &locations[registers->now];
    int first = 2;
    for (int i = 0; i < 3; i++)
        if (locations[in->args[i]].number >= 0 && !own->later_uses[i])
            first = i;
    const int next = (first + 1) % 3, other = (first + 2) % 3;
    const bool swaps = is_memory_operand(registers, next, width, can_broadcast);
    Arrangement order = {{first, swaps ? other : next, swaps ? next : other}};
    order.second = operand_register(registers, order.indices[1]);
    order.result = result_register_from(registers, first);
    order.last = operand_anywhere(registers, order.indices[2], width, can_broadcast);
    return order;
}

static void emit_multiply_add(Registers *registers, const Instruction *in) {
    const int width = arithmetic_width(in);
    const Arrangement order = arrange(registers, in, width, true);
    /* vfmadd231ps, 132 or 213, by where the addend is. */
    const Opcode form = order.indices[0] == 2 ? 0xB8 : order.indices[1] == 2 ? 0x98 : 0xA8;
    x86_vector(&registers->code,
               PREFIX_66 | MAP_0F38 | (in->is_wide ? W_IN_EVEX | W_IN_VEX : 0) |
                   (form + (in->lanes == 1)),
               width, order.result, order.second, order.last);
}

/* Moving words. */

static void emit_select(Registers *registers, const Instruction *in) {
    Code *code = &registers->code;
    const int width = packed_width(in);
    if (!code->has_avx512) { /* vblendvps */
        const int mask = operand_register(registers, 0), no = operand_register(registers, 2);
        const Operand yes = operand_anywhere(registers, 1, width, false);
        x86_vector(code, PREFIX_66 | MAP_0F3A | 0x4A, width, result_register(registers), no, yes);
        x86_byte(code, mask << 4);
        return;
    }
    /* vpternlogd takes a truth table, in which each position has its own column. */
    const Arrangement order = arrange(registers, in, width, false);
    uint8_t columns[3];
    columns[order.indices[0]] = 0xF0, columns[order.indices[1]] = 0xCC,
    columns[order.indices[2]] = 0xAA;
    x86_vector(code, PREFIX_66 | MAP_0F3A | ONLY_EVEX | 0x25, width, order.result, order.second,
               order.last);
    x86_byte(code, (columns[0] & columns[1]) | (~columns[0] & columns[2]));
}

/* The operand's home, from `mode` bytes on. */
static Operand part_of_home(Registers *registers, const Instruction *in) {
    Operand memory = home_of(registers, in->args[0]);
    memory.displacement += memory.broadcasts ? 0 : in->mode;
    memory.broadcasts = false;
    return memory;
}

/* Only the first lane can be spread from a register. */
static void emit_splat(Registers *registers, const Instruction *in) {
    const bool is_at_hand = in->mode == 0 && registers->locations[in->args[0]].number >= 0;
    const Operand source =
        is_at_hand ? in_register(operand_register(registers, 0)) : part_of_home(registers, in);
    x86_broadcast(&registers->code, packed_width(in), result_register(registers), source,
                  in->is_wide);
}

static void emit_shift(Registers *registers, const Instruction *in) {
    Code *code = &registers->code;
    const Instruction *whole = &registers->ir->instructions[in->args[0]];
    const int shift = in->mode, nbytes = value_bytes(in);
    const int end = shift + in->lanes * lane_bytes(in->is_wide), width = power_of_two_from(end);
    if (registers->locations[in->args[0]].number < 0 && shift + nbytes <= value_bytes(whole) &&
        whole->op != OP_LOAD_SPLAT) {
        const Operand memory = part_of_home(registers, in);
        x86_load(code, result_register(registers), memory, nbytes);
        return;
    }
    const int source = operand_register(registers, 0), result = result_register(registers);
    const Opcode family = PREFIX_66 | MAP_0F3A;
    const uint32_t rotations = 0xE4E4; /* 0, 1, 2 and 3 in two bits each, twice */
    if (end <= 16) {                   /* vpermilps */
        x86_vector(code, family | 0x04, 16, result, 0, in_register(source));
        x86_byte(code, rotations >> shift / 2);
    } else if (shift % 16 == 0 && nbytes <= 16) { /* vextractf128 */
        x86_vector(code, family | 0x19, width, source, 0, in_register(result));
        x86_byte(code, shift / 16);
    } else if (shift == 32) { /* vextractf32x8 */
        x86_vector(code, family | 0x1B, 64, source, 0, in_register(result));
        x86_byte(code, 1);
    } else if (code->has_avx512) { /* valignd */
        x86_vector(code, family | ONLY_EVEX | 0x03, width, result, source, in_register(source));
        x86_byte(code, shift / WORD_BYTES);
    } else { /* vpermpd */
        x86_vector(code, family | W_IN_VEX | 0x01, 32, result, 0, in_register(source));
        x86_byte(code, rotations >> shift / 4);
    }
}

static void emit_concat(Registers *registers, const Instruction *in) {
    const int half = in->mode, low = operand_register(registers, 0);
    const Operand high = operand_anywhere(registers, 1, larger(half, 16), false);
    const Opcode opcode = half == 4    ? 0x14                         /* vunpcklps */
                          : half == 8  ? PREFIX_66 | W_IN_EVEX | 0x14 /* vunpcklpd */
                          : half == 16 ? PREFIX_66 | MAP_0F3A | 0x18  /* vinsertf128 */
                                       : PREFIX_66 | MAP_0F3A | 0x1A; /* vinsertf32x8 */
    x86_vector(&registers->code, opcode, 2 * half, result_register(registers), low, high);
    if (half >= 16)
        x86_byte(&registers->code, 1);
}

static void emit_permute(Registers *registers, const Instruction *in) {
    const int width = packed_width(in), order = operand_register(registers, 1);
    const Operand source = operand_anywhere(registers, 0, width, false);
    x86_vector(&registers->code, PREFIX_66 | MAP_0F38 | 0x16, width, result_register(registers),
               order, source); /* vpermps */
}

/* vpermt2ps overwrites the first source, and vpermi2ps the numbers. */
static void emit_shuffle(Registers *registers, const Instruction *in) {
    const bool first_dies = !registers->locations[registers->now].later_uses[0];
    const int second = operand_register(registers, first_dies ? 2 : 0);
    const int result = result_register_from(registers, first_dies ? 0 : 2);
    x86_vector(&registers->code, PREFIX_66 | MAP_0F38 | ONLY_EVEX | (first_dies ? 0x7F : 0x77),
               packed_width(in), result, second,
               operand_anywhere(registers, 1, packed_width(in), false));
}

/* Bools and guards. */

static void emit_load_bytes(Registers *registers, const Instruction *in) {
    Code *code = &registers->code;
    const Operand memory = reach_buffer(registers, in, in->lanes, USE_READ);
    const int result = result_register(registers), width = packed_width(in);
    if (in->lanes == 1) {
        x86_general(code, 0x0FB6, false, RAX, memory);                       /* movzx */
        x86_vector(code, PREFIX_66 | 0x6E, 16, result, 0, in_register(RAX)); /* vmovd */
    } else {
        x86_vector(code, PREFIX_66 | MAP_0F38 | 0x31, width, result, 0, memory); /* vpmovzxbd */
    }
    x86_vector(code, 0x5B, width, result, 0, in_register(result)); /* vcvtdq2ps */
}

/* Leaves a bit for each lane of the mask in EAX, and the zero flag set if there is none. */
static void emit_mask_bits(Registers *registers, const Instruction *in) {
    Code *code = &registers->code;
    const Operand mask = in_register(operand_register(registers, 0));
    const int width = packed_width(in);
    if (needs_evex(width, 0, 0, mask)) {
        x86_vector(code, PREFIX_F3 | MAP_0F38 | (in->is_wide ? W_IN_EVEX : 0) | 0x39, width, K1, 0,
                   mask);                                    /* vpmovd2m */
        x86_vector(code, 0x93, 16, RAX, 0, in_register(K1)); /* kmovw */
    } else {
        x86_vector(code, (in->is_wide ? PREFIX_66 : 0) | 0x50, width, RAX, 0, mask); /* vmovmskps */
    }
    x86_byte(code, AND_EAX);
    x86_number(code, (1 << in->lanes) - 1, 4);
}

static void emit_store_bytes(Registers *registers, const Instruction *in) {
    Code *code = &registers->code;
    emit_mask_bits(registers, in);
    if (in->lanes == 4) { /* a product copies bit i to byte i */
        x86_general(code, 0x69, false, RAX, in_register(RAX));
        x86_number(code, 0x00204081, 4);
        x86_byte(code, AND_EAX);
        x86_number(code, 0x01010101, 4);
    }
    x86_general(code, in->lanes == 4 ? 0x89 : 0x88, false, RAX,
                reach_buffer(registers, in, in->lanes, USE_FILL));
}

static void emit_guard(Registers *registers, const Instruction *in) {
    Code *code = &registers->code;
    emit_mask_bits(registers, in);
    x86_byte(code, MOVE_TO_EAX);
    x86_number(code, in->number + 1, 4);
    x86_byte(code, 0x0F);
    x86_byte(code, in->mode ? 0x84 : 0x85); /* jz or jnz, to the start of the code */
    x86_number(code, -(code->size + 4), 4);
}

/* Calls. */

static void emit_call_to(Registers *registers, void (*function)(void)) {
    X86_LITERAL(&registers->code, "\x48\xB8"); /* mov rax */
    x86_number(&registers->code, (uintptr_t)function, 8);
    X86_LITERAL(&registers->code, "\xFF\xD0"); /* call rax */
    forget_registers(registers);
}

static void emit_call(Registers *registers, const Instruction *in) {
    const Value a = in->args[0], b = in->args[1];
    save_registers(registers);
    if (b && registers->locations[b].number == 0) { /* where a goes */
        const int spare = registers->locations[a].number == 2 ? 3 : 2;
        copy_value(registers, spare, b);
        copy_value(registers, 0, a);
        x86_load(&registers->code, 1, in_register(spare), value_bytes(in));
    } else {
        copy_value(registers, 0, a);
        if (b)
            copy_value(registers, 1, b);
    }
    if (in->lanes == 1)
        X86_LITERAL(&registers->code, VZEROUPPER);
    emit_call_to(registers, in->function);
    assign_register(registers, registers->now, 0);
}

static void emit_call_loop(Registers *registers, const Instruction *in) {
    Code *code = &registers->code;
    const int nbytes = value_bytes(in);
    registers->touches_frame = true;
    for (int i = 0; i < 3 && in->args[i]; i++)
        x86_store(code, in_memory(FRAME, LOOP_VECTORS + (1 + i) * MAX_VECTOR_BYTES, nbytes),
                  operand_register(registers, i));
    save_registers(registers);
    X86_LITERAL(code, VZEROUPPER);
    x86_general(code, 0x8D, true, RDI, in_memory(FRAME, LOOP_VECTORS, 8)); /* lea */
    X86_LITERAL(code, "\x48\xBE");                                         /* mov rsi */
    x86_number(code, (uintptr_t)in->function, 8);
    x86_byte(code, MOVE_TO_EAX + RDX);
    x86_number(code, in->lanes, 4);
    emit_call_to(registers, (void (*)(void))call_loop);
    x86_load(code, 0, in_memory(FRAME, LOOP_VECTORS, nbytes), nbytes);
    assign_register(registers, registers->now, 0);
}

static void emit_load(Registers *registers, MAYBE_UNUSED const Instruction *in) {
    const int number = scratch_register(registers);
    copy_value(registers, number, registers->now);
    assign_register(registers, registers->now, number);
}

static void emit_store(Registers *registers, const Instruction *in) {
    const int source = operand_register(registers, 0);
    x86_store(&registers->code, reach_buffer(registers, in, value_bytes(in), USE_FILL), source);
}

void emit_instruction(Registers *registers) {
    static void (*const emitters[OP_YIELD])(Registers *, const Instruction *) = {
        [OP_LOAD] = emit_load,
        [OP_LOAD_SPLAT] = emit_load,
        [OP_LOAD_BYTES] = emit_load_bytes,
        [OP_SPLAT] = emit_splat,
        [OP_SHIFT] = emit_shift,
        [OP_CONCAT] = emit_concat,
        [OP_PERMUTE] = emit_permute,
        [OP_SHUFFLE] = emit_shuffle,
        [OP_SELECT] = emit_select,
        [OP_COMPARE] = emit_compare,
        [OP_SQRT] = emit_unary,
        [OP_ROUND] = emit_unary,
        [OP_CONVERT] = emit_unary,
        [OP_MULTIPLY_ADD] = emit_multiply_add,
        [OP_CALL] = emit_call,
        [OP_CALL_LOOP] = emit_call_loop,
        [OP_STORE] = emit_store,
        [OP_STORE_BYTES] = emit_store_bytes,
        [OP_GUARD] = emit_guard,
    };
    const Instruction *in = &registers->ir->instructions[registers->now];
    (emitters[in->op] ? emitters[in->op] : emit_binary)(registers, in);
    finish_instruction(registers);
}
