/* How ops that know nothing of float16 and bfloat16 come to work on them.
 *
 * A call's half operands are converted to float32, and the op runs on those copies. Its float32
 * results are then rounded once, and so is any copy that it wrote to, into the original. The
 * conversions are ordinary ops, so gradients, tangents, vmap and compile need nothing more.
 *
 * Ops that move elements or are elementwise keep their halves. dispatch/map_converting.c and
 * dispatch/along_dim.c widen around a single kernel for them, and for the backward pass. */
#pragma once

#include "bindings/call/operands.h"
#include "bindings/call/signature.h"

/* Given some dtypes joined by |. One test of a bit is all that the plain dtypes pay. */
static inline bool may_have_halves(uint8_t dtype_bits) {
    _Static_assert(DTYPE_FLOAT16 == 8 && DTYPE_BFLOAT16 == 9,
                   "other dtypes, if plain, lack this bit");
    return dtype_bits & DTYPE_FLOAT16;
}

/* KEEPS_HALVES, ONE_DTYPE, LIKE_INPUT or 0. */
unsigned family_rule_for_halves(const OpDefinition *family);

/* As operands_run, for the op that the signature belongs to. */
PyObject *run_in_float32(const Operands *operands, const Signature *signature, const Call *call,
                         Variable *target);
