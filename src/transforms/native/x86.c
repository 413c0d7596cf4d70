#include "transforms/native/x86.h"

#include <string.h>

/* EVEX counts a displacement of one byte in units of the operand's size, which is a power of two.
 */
static inline bool fits_byte(int32_t displacement, int unit) {
    return !(displacement & (unit - 1)) && displacement >= -128 * unit && displacement < 128 * unit;
}

static inline void add_operands(Code *code, int first, Operand last, int unit) {
    const int numbers = (first & 7) << 3 | (last.number & 7);
    if (!last.nbytes) {
        x86_byte(code, 0xC0 | numbers);
    } else if (last.displacement == 0 && (last.number & 7) != RBP) {
        x86_byte(code, numbers);
    } else if (fits_byte(last.displacement, unit)) {
        x86_byte(code, 0x40 | numbers);
        x86_byte(code, last.displacement >> __builtin_ctz(unit));
    } else {
        x86_byte(code, 0x80 | numbers);
        x86_number(code, last.displacement, 4);
    }
}

/* The prefixes hold the high bits of the registers' numbers, inverted. */
void x86_vector(Code *code, Opcode opcode, int width, int first, int second, Operand last) {
    const int prefix = opcode >> 8 & 3, map = 1 + (opcode >> 10 & 3);
    const int high = (~first & 8) << 4 | (~last.number & 16) << 2 | (~last.number & 8) << 2;
    const int middle = (~second & 15) << 3 | prefix;
    const bool is_shorter = code->has_avx512 && !(opcode & ONLY_VEX) && last.nbytes &&
                            !fits_byte(last.displacement, 1) &&
                            fits_byte(last.displacement, last.nbytes);
    const bool is_evex = opcode & ONLY_EVEX || is_shorter || needs_evex(width, first, second, last);
    if (is_evex) {
        x86_byte(code, 0x62);
        x86_byte(code, high | (~first & 16) | map);
        x86_byte(code, (opcode & W_IN_EVEX ? 0x80 : 0) | middle | 4);
        x86_byte(code, (width / 32) << 5 | last.broadcasts << 4 | (~second & 16) >> 1);
    } else if (map == 1 && !(opcode & W_IN_VEX) && last.number < 8) {
        x86_byte(code, 0xC5);
        x86_byte(code, (high & 0x80) | middle | (width / 32) << 2);
    } else {
        x86_byte(code, 0xC4);
        x86_byte(code, high | map);
        x86_byte(code, (opcode & W_IN_VEX ? 0x80 : 0) | middle | (width / 32) << 2);
    }
    x86_byte(code, opcode);
    add_operands(code, first, last, is_evex ? last.nbytes : 1);
}

void x86_general(Code *code, unsigned opcode, bool is_64_bit, int first, Operand last) {
    const int rex = is_64_bit << 3 | (first & 8) >> 1 | (last.number & 8) >> 3;
    if (rex)
        x86_byte(code, 0x40 | rex);
    if (opcode > 0xFF)
        x86_byte(code, opcode >> 8);
    x86_byte(code, opcode);
    add_operands(code, first, last, 1);
}

void x86_bytes(Code *code, const char *bytes, size_t count) {
    memcpy(code->bytes + code->size, bytes, count);
    code->size += count;
}

/* vmovss, vmovsd or vmovups. */
static Opcode move_of(int nbytes) {
    return nbytes == 4 ? PREFIX_F3 : nbytes == 8 ? PREFIX_F2 | W_IN_EVEX : 0;
}

void x86_load(Code *code, int number, Operand source, int nbytes) {
    if (source.nbytes)
        source.nbytes = nbytes;
    x86_vector(code, 0x10 | (source.nbytes ? move_of(nbytes) : 0), nbytes, number, 0, source);
}

void x86_store(Code *code, Operand target, int number) {
    x86_vector(code, 0x11 | move_of(target.nbytes), target.nbytes, number, 0, target);
}

void x86_broadcast(Code *code, int width, int number, Operand source, bool is_wide) {
    const Opcode opcode = !is_wide     ? PREFIX_66 | MAP_0F38 | 0x18             /* vbroadcastss */
                          : width > 16 ? PREFIX_66 | MAP_0F38 | W_IN_EVEX | 0x19 /* vbroadcastsd */
                                       : PREFIX_F2 | W_IN_EVEX | 0x12;           /* vmovddup */
    if (source.nbytes)
        source = in_memory(source.number, source.displacement, is_wide ? 8 : 4);
    x86_vector(code, opcode, width, number, 0, source);
}
