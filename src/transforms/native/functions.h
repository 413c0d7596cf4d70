/* The functions of kernels/math that machine code can call with its arguments in registers. */
#pragma once

#include "transforms/native/ir.h"

/* clang passes wide vectors in memory unless the whole file is compiled for them, in a way that
 * depends on its version. So there each vector instance is a Loop, for call_loop. */
#if defined(__clang__)
#define VECTORS_GO_IN_REGISTERS 0
#else
#define VECTORS_GO_IN_REGISTERS 1
#endif

typedef struct {
    const char *name; /* in formulas */
    int arity;
    void (*instances[3][2])(void); /* for 1 lane, 32 bytes and 64 bytes; and then by is_wide */
} MathFunction;

/* NULL if there is none by that name. */
const MathFunction *find_math_function(const char *name, size_t length);

static inline void (*instance_of(const MathFunction *function, int lanes, bool is_wide))(void) {
    const int size = lanes == 1 ? 0 : lanes * lane_bytes(is_wide) <= 32 ? 1 : 2;
    return function->instances[size][is_wide];
}

/* For any other formula. The vectors are the result and then the operands. */
void call_loop(char (*vectors)[MAX_VECTOR_BYTES], void (*loop)(void), int count);
