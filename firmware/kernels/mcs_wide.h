/* Shared by the kernels that multiply halfwords with Arm's DSP extension. */
#ifndef MCS_WIDE_H
#define MCS_WIDE_H

#if !defined(__ARM_FEATURE_DSP) || !defined(__thumb2__)
#error "This model was generated for a core with Arm's DSP extension; generate it for this board"
#endif

#include "mcs_routine.h"

/* Vectors start on words. One of an odd length is read to the end of its last word. */
typedef void (*mcs_wide_dot_t)(mcs_source_t stream, mcs_source_t vectors, uint8_t *output);

/* Stages values that lie `stride` apart as halfwords, less their zero point. Each two make a word,
 * and the words lie `word_stride` apart. */
MCS_INLINE void mcs_wide_stage(const mcs_operand_t *operand, uint8_t *staged,
                               mcs_index_t word_stride, mcs_source_t values, mcs_index_t stride,
                               mcs_index_t count) {
    MCS_EACH(word, count / 2) {
        const int32_t first = mcs_load(operand, values, 2 * word * stride);
        const int32_t second = mcs_load(operand, values, (2 * word + 1) * stride);
        uint32_t both;
        __asm__("pkhbt %0, %1, %2, lsl #16" : "=r"(both) : "r"(first), "r"(second));
        if (operand->zero_point != 0) {
            const uint32_t zero_points = (uint16_t)operand->zero_point * UINT32_C(0x10001);
            __asm__("qsub16 %0, %1, %2" : "=r"(both) : "r"(both), "r"(zero_points));
        }
        MCS_WRITE(uint32_t, staged, word *word_stride) = both;
    }
    if (count % 2 != 0) {
        MCS_WRITE(uint32_t, staged, count / 2 * word_stride) =
            (uint16_t)(mcs_load(operand, values, (count - 1) * stride) - operand->zero_point);
    }
}

#endif
