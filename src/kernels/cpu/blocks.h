/* What loops need to work a block at a time, where a block is one vector of their CPU target.
 *
 * A loop over exactly one block compiles to straight vector code, with no scalar copy of its body
 * for a tail. A last, partial block is padded instead. */
#pragma once

#include <stdint.h>
#include <string.h>

#include "allocators/poison.h"
#include "base/compiler.h"
#include "kernels/cpu/cpu_target.h"

#define BLOCK_BYTES(target) (16 << (target))
#define MAX_BLOCK_BYTES BLOCK_BYTES(TARGET_COUNT - 1)

/* Written before a loop over one block. Unrolling it first would spoil the vector code. */
#if defined(__clang__)
#define WHOLE_BLOCK _Pragma("clang loop vectorize(assume_safety) unroll(disable)")
#else
#define WHOLE_BLOCK _Pragma("GCC ivdep") _Pragma("GCC unroll 1")
#endif

/* LOAD_PART fills a block with `bytes` bytes and then zeros, and STORE_PART writes a block's first
 * `bytes` bytes. That is a multiple of 4, and less than the size of a block. */
#if POISONING /* AddressSanitizer does not see masked loads and stores */
#define LOAD_PART(target, block, from, bytes) \
    memcpy(memset(block, 0, BLOCK_BYTES(target)), from, bytes)
#define STORE_PART(target, to, block, bytes) memcpy(to, block, bytes)
#else
#define LOAD_PART(target, block, from, bytes) PART_FUNCTION(load_part, target)(block, from, bytes)
#define STORE_PART(target, to, block, bytes) PART_FUNCTION(store_part, target)(to, block, bytes)
#define PART_FUNCTION(function, target) function##_##target
#endif

ALWAYS_INLINE void copy_piece(char **to, const char **from, int64_t bytes, int64_t piece) {
    if (bytes & piece) {
        memcpy(*to, *from, piece);
        *to += piece, *from += piece;
    }
}

/* For less than a block of 16 or 32 bytes, which a call of the C library would take longer over. */
ALWAYS_INLINE void copy_words(char *to, const char *from, int64_t bytes, CpuTarget target) {
    if (target != TARGET_PORTABLE)
        copy_piece(&to, &from, bytes, 16);
    copy_piece(&to, &from, bytes, 8);
    copy_piece(&to, &from, bytes, 4);
}

ALWAYS_INLINE void load_part_TARGET_PORTABLE(void *block, const void *from, int64_t bytes) {
    memset(block, 0, BLOCK_BYTES(TARGET_PORTABLE));
    copy_words(block, from, bytes, TARGET_PORTABLE);
}

ALWAYS_INLINE void store_part_TARGET_PORTABLE(void *to, const void *block, int64_t bytes) {
    copy_words(to, block, bytes, TARGET_PORTABLE);
}

#if defined(__x86_64__)
/* These use the builtins behind <immintrin.h>, which would slow the build of every file. */
typedef int32_t Words8 __attribute__((vector_size(32), may_alias, aligned(4)));
typedef int32_t Words16 __attribute__((vector_size(64), may_alias, aligned(4)));

WITH_AVX2 ALWAYS_INLINE void load_part_TARGET_AVX2(void *block, const void *from, int64_t bytes) {
    Words8 mask = (Words8){0, 4, 8, 12, 16, 20, 24, 28} < (int32_t)bytes;
    *(Words8 *)block = __builtin_ia32_maskloadd256(from, mask);
}

ALWAYS_INLINE void store_part_TARGET_AVX2(void *to, const void *block, int64_t bytes) {
    copy_words(to, block, bytes, TARGET_AVX2); /* some CPUs take long over a masked store */
}

WITH_AVX512 ALWAYS_INLINE void load_part_TARGET_AVX512(void *block, const void *from,
                                                       int64_t bytes) {
    *(Words16 *)block =
        __builtin_ia32_loaddqusi512_mask(from, (Words16){0}, ~(~0u << (bytes >> 2)));
}

WITH_AVX512 ALWAYS_INLINE void store_part_TARGET_AVX512(void *to, const void *block,
                                                        int64_t bytes) {
    __builtin_ia32_storedqusi512_mask(to, *(const Words16 *)block, ~(~0u << (bytes >> 2)));
}
#endif
