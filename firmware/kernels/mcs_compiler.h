/* What the kernels ask of the compiler, whatever flags the project has. See docs/c-api.md. */
#ifndef MCS_COMPILER_H
#define MCS_COMPILER_H

#include "mcusplit.h"

#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__
#error "This model's constants are little-endian; build without -mbig-endian"
#endif

#define MCS_PRAGMA(text) _Pragma(#text)
#define MCS_EXPANDED_PRAGMA(text) MCS_PRAGMA(text)

/* Kernels need the optimiser to specialise them, and the Arduino IDE builds for size. */
#ifdef MCS_KEEP_OPTIMIZATION
#define MCS_LEVEL
#else
#define MCS_LEVEL "O2",
#endif

/* Floats are rounded as the reference rounds them: at each step, and in order. */
#define MCS_STRICT_FLOATS                                                                          \
    "fp-contract=off", "no-unsafe-math-optimizations", "no-associative-math",                      \
        "no-reciprocal-math", "no-finite-math-only"

/* GCC 12.2 vectorises some loops with several sums wrongly, such as a 4x4 average of 4 channels. */
#define MCS_OPTIONS MCS_LEVEL MCS_STRICT_FLOATS, "no-tree-loop-vectorize"

/* No macro reveals Clang's -freciprocal-math, and no pragma undoes it on Arm. */
#ifdef __clang__
#define MCS_DIVISOR const volatile
#else
#define MCS_DIVISOR const
#endif

/* Compilers would turn loops into calls to memcpy. */
#if MCS_AVOIDS_MEMCPY && defined(__clang__)
#define MCS_KEEP_LOOPS __attribute__((no_builtin("memcpy")))
#else
#define MCS_KEEP_LOOPS
#endif

/* clang-format off */
#ifdef __clang__
#pragma STDC FP_CONTRACT OFF
#if __clang_major__ >= 14
#pragma clang fp reassociate(off)
#endif
#elif defined(__GNUC__) && MCS_AVOIDS_MEMCPY
MCS_EXPANDED_PRAGMA(GCC optimize(MCS_OPTIONS, "no-tree-loop-distribute-patterns"))
#elif defined(__GNUC__)
MCS_EXPANDED_PRAGMA(GCC optimize(MCS_OPTIONS))
#endif
/* clang-format on */

/* A layer's description names its members, and leaves out those that are zero. */
#if defined(__cplusplus) && defined(__GNUC__)
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"
#endif

#if defined(__GNUC__)
#define MCS_INLINE static inline __attribute__((always_inline, no_instrument_function, unused))
#define MCS_SHARED static __attribute__((noinline, unused)) MCS_KEEP_LOOPS
/* The arena is an array of bytes that holds values of every type. */
#define MCS_ALIASING __attribute__((may_alias))
/* For a shortcut that is not worth a test at run time. */
#define MCS_IS_KNOWN(condition) (__builtin_constant_p(condition) && (condition))
#else
#define MCS_INLINE static inline
#define MCS_SHARED static
#define MCS_ALIASING
#define MCS_IS_KNOWN(condition) 0
#endif

#if defined(__GNUC__) && defined(__ARM_FEATURE_DSP) && defined(__thumb2__)
#define MCS_HAS_DSP 1
#else
#define MCS_HAS_DSP 0
#endif

/* The Uno R4's and the Mbed boards' GCC 7 does not know this pragma. */
#if defined(__clang__) || __GNUC__ >= 8
#define MCS_UNROLL(count) MCS_PRAGMA(GCC unroll count)
#else
#define MCS_UNROLL(count)
#endif

#endif
