/* The instruction sets that loops are compiled for, and the choice among them at run time. */
#pragma once

#include <stdbool.h>

#include "base/compiler.h"

/* FOR_TARGETS(X, ...) is X(target, function attribute, ...) for each of them. */
#if defined(__x86_64__)
typedef enum { TARGET_PORTABLE, TARGET_AVX2, TARGET_AVX512, TARGET_COUNT } CpuTarget;
#define WITH_AVX2 __attribute__((target("avx2,fma")))
#define AVX512_FEATURES "avx2,fma,avx512f,avx512dq,avx512bw,avx512vl"
#if defined(__clang__)
#define WITH_AVX512 __attribute__((target(AVX512_FEATURES), min_vector_width(512)))
#else
#define WITH_AVX512 __attribute__((target(AVX512_FEATURES ",prefer-vector-width=512")))
#endif
#define FOR_TARGETS(X, ...)                \
    X(TARGET_PORTABLE, , __VA_ARGS__)      \
    X(TARGET_AVX2, WITH_AVX2, __VA_ARGS__) \
    X(TARGET_AVX512, WITH_AVX512, __VA_ARGS__)
#else
typedef enum { TARGET_PORTABLE, TARGET_COUNT } CpuTarget;
#define FOR_TARGETS(X, ...) X(TARGET_PORTABLE, , __VA_ARGS__)
#endif

/* {FOR_TARGETS(TARGET_ENTRY, name)} is a table, by target, of the functions name_<target>. */
#define TARGET_ENTRY(target, attribute, name) [target] = name##_##target,

/* Whether the functions of vector_math.h fuse their multiply-adds. They do not, except in a loop
 * that shadows this with TARGET_FUSES(target) and sends every element through the same code. */
enum { FUSES = false };
#if defined(__FP_FAST_FMA)
#define TARGET_FUSES(target) true
#else
#define TARGET_FUSES(target) ((target) != TARGET_PORTABLE)
#endif

/* Lets the next loop be vectorized without a check for overlap. An output may be the very same
 * elements as an input, but never a shifted copy of them. */
#if defined(__clang__)
#define INDEPENDENT_ITERATIONS _Pragma("clang loop vectorize(assume_safety)")
/* Loop hints are meant as permissions, but clang warns of each that it does not act on. */
#pragma clang diagnostic ignored "-Wpass-failed"
#else
#define INDEPENDENT_ITERATIONS _Pragma("GCC ivdep")
#endif

/* For a loop of a constant length over a small array, which can then stay in registers. Given a
 * count, clang would unroll before inlining has made the length known, and leave a loop behind. */
#ifdef INSTRUMENTED
#define UNROLLED
#elif defined(__clang__)
#define UNROLLED _Pragma("clang loop unroll(full)")
#else
#define UNROLLED _Pragma("GCC unroll 16")
#endif

extern INTERNAL CpuTarget cpu_target;

const char *cpu_target_name(CpuTarget target);
bool cpu_target_is_usable(CpuTarget target);

/* Selects the named target, or the best one for NULL. False if this CPU cannot run it. */
bool cpu_target_select(const char *name);
