/* The loops of mcs_packed.h in assembly for Cortex-M0 and M0+, where compilers leave the high
 * registers idle and spill instead. */
#ifndef MCS_ARMV6M_H
#define MCS_ARMV6M_H

#include "mcs_routine.h"

/* clang-format off */
#define MCS_ENTER                                                                                  \
    "push {r4-r7, lr}\n"                                                                           \
    "mov r4, r8\n mov r5, r9\n mov r6, r10\n mov r7, r11\n"                                        \
    "push {r4-r7}\n"
#define MCS_RESTORE "pop {r4-r7}\n pop {r3}\n mov lr, r3\n"
#define MCS_LEAVE                                                                                  \
    "pop {r4-r7}\n"                                                                                \
    "mov r8, r4\n mov r9, r5\n mov r10, r6\n mov r11, r7\n"                                        \
    MCS_RESTORE

/* r0 staged words, r1 weights, r7 and r8 the two sums, r9 totals, r10 end of the staged words,
 * r11 where to enter the loop, r12 end of the totals, lr mask. The loop has 16 pairs of steps, and
 * its first round skips those that the depth leaves over. */
MCS_SHARED void mcs_triple_ones(const mcs_chunk_t *chunk, mcs_source_t weights, uint8_t *totals,
                                mcs_index_t channels) {
    MCS_ROUTINE(chunk, weights, totals, channels,
            MCS_ENTER
            "mov r9, r2\n"
            "movs r4, #12\n muls r3, r4\n adds r3, r2\n mov r12, r3\n"
            "ldm r0!, {r2-r6}\n"
            "lsls r0, r5, #3\n adds r0, r4\n mov r10, r0\n"
            "negs r5, r5\n movs r0, #31\n ands r5, r0\n"
            "movs r0, #11\n muls r0, r5\n adr r7, 2f\n adds r0, r7\n mov r11, r0\n"
            "movs r7, #1\n lsls r7, #20\n"
            "lsls r2, #7\n subs r0, r7, r2\n"
            "lsls r3, #7\n subs r2, r7, r3\n lsls r3, r7, #10\n adds r2, r3\n"
            "lsls r7, #1\n subs r7, #1\n mov lr, r7\n"
            /* The frame: both starting sums, the staged words, the steps to skip, is_first. */
            "push {r0, r2, r4, r5, r6}\n"
            "1:\n"
            "ldr r7, [sp, #0]\n ldr r2, [sp, #4]\n mov r8, r2\n ldr r0, [sp, #8]\n"
            "ldr r2, [sp, #12]\n subs r1, r2\n"
            "mov pc, r11\n"
            ".balign 4\n"
            "2:\n"
            ".irp at, 0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30\n"
            "ldm r0!, {r3-r6}\n"
            "ldrb r2, [r1, #\\at]\n muls r3, r2\n adds r7, r3\n muls r4, r2\n add r8, r4\n"
            "ldrb r2, [r1, #\\at + 1]\n muls r5, r2\n adds r7, r5\n muls r6, r2\n add r8, r6\n"
            ".endr\n"
            "adds r1, #32\n"
            "cmp r0, r10\n beq 3f\n b 2b\n"
            "3:\n"
            "mov r2, lr\n mov r5, r8\n"
            "lsrs r4, r7, #21\n lsls r3, r4, #10\n subs r5, r3\n"
            "lsrs r3, r5, #21\n lsls r3, #11\n adds r4, r3\n"
            "ands r5, r2\n ands r2, r7\n"
            "mov r0, r9\n"
            "ldr r3, [sp, #16]\n cmp r3, #0\n bne 4f\n"
            "ldm r0!, {r3, r6, r7}\n adds r2, r3\n adds r4, r6\n adds r5, r7\n mov r0, r9\n"
            "4:\n"
            "stm r0!, {r2, r4, r5}\n mov r9, r0\n"
            "cmp r0, r12\n beq 5f\n b 1b\n"
            "5:\n"
            "add sp, #20\n"
            MCS_LEAVE);
}

/* r0-r2 the pixels, r3 an index that rises to 0, r4 staged words, r12 and lr their sums. */
MCS_SHARED void mcs_triple_stage(uint32_t *input_sums, const mcs_source_t *pixels, uint8_t *staged,
                                 mcs_index_t count) {
    MCS_ROUTINE(input_sums, pixels, staged, count,
            "push {r0, r4-r7, lr}\n"
            "ldm r0!, {r4, r5}\n mov r12, r4\n mov lr, r5\n"
            "movs r4, r2\n"
            "ldm r1, {r0-r2}\n adds r0, r3\n adds r1, r3\n adds r2, r3\n"
            "negs r3, r3\n"
            "1:\n"
            ".rept 4\n"
            "ldrsb r7, [r1, r3]\n lsls r7, #10\n"
            "ldrsb r6, [r2, r3]\n adds r6, r7\n lsls r7, #11\n"
            "ldrsb r5, [r0, r3]\n adds r5, r7\n"
            "stm r4!, {r5, r6}\n add r12, r5\n add lr, r6\n"
            "adds r3, #1\n beq 2f\n"
            ".endr\n"
            "b 1b\n"
            "2:\n"
            "pop {r0}\n mov r4, r12\n mov r5, lr\n stm r0!, {r4, r5}\n"
            MCS_RESTORE);
}

/* r0 staged bytes, r1 weights, r8-r10 the sums, r12 end of the bytes. The third sum is of words
 * with the bytes of each half swapped, which takes one instruction less than the odd bytes do. */
MCS_SHARED void mcs_quad_multiply(const uint8_t *staged, mcs_source_t weights, mcs_index_t depth,
                                  uint32_t *packed) {
    MCS_ROUTINE(staged, weights, depth, packed,
            MCS_ENTER
            "mov lr, r3\n adds r2, r0\n mov r12, r2\n"
            "movs r2, #0\n mov r8, r2\n mov r9, r2\n mov r10, r2\n"
            "1:\n"
            "ldm r1!, {r4-r7}\n"
            ".irp word, 4, 5, 6, 7\n"
            "ldrb r2, [r0, #\\word - 4]\n"
            "lsrs r3, r\\word, #16\n muls r3, r2\n add r9, r3\n"
            "rev16 r3, r\\word\n muls r3, r2\n add r10, r3\n"
            "muls r2, r\\word\n add r8, r2\n"
            ".endr\n"
            "adds r0, #4\n cmp r0, r12\n bne 1b\n"
            /* Less 256 times the first sum, it is the sum of the odd bytes times 1 - 2^16. */
            "mov r0, r8\n mov r1, r9\n mov r2, r10\n"
            "lsls r3, r0, #8\n subs r2, r3\n lsls r3, r2, #16\n adds r2, r3\n"
            "mov r3, lr\n stm r3!, {r0-r2}\n"
            MCS_LEAVE);
}
/* clang-format on */

#endif
