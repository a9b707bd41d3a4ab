/* How C enters the assembly routines for the ESP32 and the ESP32-S3.
 *
 * A routine is the whole body of an ordinary function, as LOOP does not nest, and may change
 * a2-a15. It keeps a7 in a MAC16 register meanwhile, since a build may reserve that for the frame
 * pointer. */
#ifndef MCS_XTENSA_ROUTINE_H
#define MCS_XTENSA_ROUTINE_H

#include "mcs_memory.h"

#ifndef __XTENSA__
#error "This model was generated for an Xtensa ESP32; generate it again for this board"
#endif

/* Runs `assembly` with four values in a2-a5. */
#define MCS_ROUTINE(first, second, third, fourth, assembly)                                        \
    register uintptr_t a2 __asm__("a2") = (uintptr_t)(first);                                      \
    register uintptr_t a3 __asm__("a3") = (uintptr_t)(second);                                     \
    register uintptr_t a4 __asm__("a4") = (uintptr_t)(third);                                      \
    register uintptr_t a5 __asm__("a5") = (uintptr_t)(fourth);                                     \
    __asm__ volatile("wsr.m0 a7\n" assembly "\nrsr.m0 a7"                                          \
                     : "+r"(a2), "+r"(a3), "+r"(a4), "+r"(a5)                                      \
                     :                                                                             \
                     : "a6", "a8", "a9", "a10", "a11", "a12", "a13", "a14", "a15", "memory")

#endif
