/* Hints to the compiler, shared by every layer. */
#pragma once

#include <stdint.h>

#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)
/* A build with checks or counters makes no extra copies of code, each of which would get them all.
 */
#ifdef INSTRUMENTED
#define ALWAYS_INLINE static inline
#else
#define ALWAYS_INLINE static inline __attribute__((always_inline))
#endif
/* For the rare half of a function, so that the common half stays small enough to inline. */
#define OUT_OF_LINE __attribute__((noinline))
/* Tells the compiler what the caller has checked. */
#define ASSUME(condition) ((condition) ? (void)0 : __builtin_unreachable())
/* In the body of a loop of very few rounds, which memcpy or vector code would only slow down. */
#define KEEP_AS_LOOP __asm__("")
/* Starts to fetch a cache line for writing. Any address will do, NULL included. */
#define PREFETCH(base, offset) __builtin_prefetch((const void *)((uintptr_t)(base) + (offset)), 1)
/* For the declaration of a variable that every op reads, which then takes one step and not two. */
#define INTERNAL __attribute__((visibility("hidden")))
#define MAYBE_UNUSED __attribute__((unused))
#define MUST_CHECK __attribute__((warn_unused_result))
#define COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))
