/* How C enters the assembly routines for Arm.
 *
 * A routine is the whole body of an ordinary function, and tells the compiler all that it changes.
 * It saves and restores r4-r11, lr and q4-q7 itself, as a build may reserve some of them. The
 * function is not naked: compilers instrument those, and GCC 7 takes them to change no register. */
#ifndef MCS_ROUTINE_H
#define MCS_ROUTINE_H

#include "mcs_memory.h"

#if defined(__PIC__) || defined(__ARM_RWPI)
#pragma message "This model's assembly borrows r9. An interrupt handler that needs a static base " \
                "there must load it first; or set kernels = \"portable\" in the board file"
#endif

#ifdef __ARM_FEATURE_MVE
#ifdef __clang__ /* It has no name for the predicate, and keeps none across a call. */
#define MCS_VECTOR_CLOBBERS , "q0", "q1", "q2", "q3"
#else
#define MCS_VECTOR_CLOBBERS , "q0", "q1", "q2", "q3", "p0"
#endif
#else
#define MCS_VECTOR_CLOBBERS
#endif

/* Runs `assembly` with four values in r0-r3. */
#define MCS_ROUTINE(first, second, third, fourth, assembly)                                        \
    register uintptr_t r0 __asm__("r0") = (uintptr_t)(first);                                      \
    register uintptr_t r1 __asm__("r1") = (uintptr_t)(second);                                     \
    register uintptr_t r2 __asm__("r2") = (uintptr_t)(third);                                      \
    register uintptr_t r3 __asm__("r3") = (uintptr_t)(fourth);                                     \
    __asm__ volatile(".syntax unified\n" assembly                                                  \
                     : "+r"(r0), "+r"(r1), "+r"(r2), "+r"(r3)                                      \
                     :                                                                             \
                     : "r12", "cc", "memory" MCS_VECTOR_CLOBBERS)

#endif
