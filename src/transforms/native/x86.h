/* The encoding of the x86-64 instructions that emit.c needs. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Whoever adds an instruction has made room for it. */
typedef struct {
    uint8_t *bytes;
    size_t size, capacity;
    bool has_avx512;
} Code;

/* General registers. */
enum { RAX, RCX, RDX, RBX, RSP, RBP, RSI, RDI, R8, R9, R10, R11, R14 = 14 };

/* A register, or `nbytes` of memory at a displacement from a general one other than RSP. */
typedef struct {
    int8_t number;
    uint8_t nbytes;  /* 0 for a register */
    bool broadcasts; /* one element to all the lanes */
    int32_t displacement;
} Operand;

static inline Operand in_register(int number) {
    return (Operand){number};
}

static inline Operand in_memory(int base, int32_t displacement, int nbytes) {
    return (Operand){base, nbytes, false, displacement};
}

/* A vector opcode is its last byte with some of these. It is in the map 0F unless one says so. */
typedef uint32_t Opcode;
enum {
    PREFIX_66 = 1 << 8,
    PREFIX_F3 = 2 << 8,
    PREFIX_F2 = 3 << 8,
    MAP_0F38 = 1 << 10,
    MAP_0F3A = 2 << 10,
    W_IN_EVEX = 1 << 12,
    W_IN_VEX = 1 << 13,
    ONLY_EVEX = 1 << 14,
    ONLY_VEX = 1 << 15,
};

/* Whether these registers, or this many bytes, are beyond AVX2. */
static inline bool needs_evex(int width, int first, int second, Operand last) {
    return width > 32 || last.broadcasts ||
           (first | second | (last.nbytes ? 0 : last.number)) >= 16;
}

/* In the shorter of VEX and EVEX that can say it. `second` is 0 if the instruction has none. */
void x86_vector(Code *code, Opcode opcode, int width, int first, int second, Operand last);

/* An instruction on general registers, of one opcode byte or of 0F and another. */
void x86_general(Code *code, unsigned opcode, bool is_64_bit, int first, Operand last);

static inline void x86_byte(Code *code, unsigned byte) {
    code->bytes[code->size++] = byte;
}

static inline void x86_number(Code *code, uint64_t number, int nbytes) {
    for (int i = 0; i < nbytes; i++)
        x86_byte(code, number >> 8 * i);
}

/* The bytes of a string literal. */
#define X86_LITERAL(code, literal) x86_bytes(code, literal, sizeof literal - 1)
void x86_bytes(Code *code, const char *bytes, size_t count);

/* Between a vector register and memory, or for a load another register. */
void x86_load(Code *code, int number, Operand source, int nbytes);
void x86_store(Code *code, Operand target, int number);
/* Fills `width` bytes with one element of 4 or 8. */
void x86_broadcast(Code *code, int width, int number, Operand source, bool is_wide);
