/* Int8 ADD, SUB and MUL on Helium, four values at a time. Along the innermost axis each operand has
 * a stride of 1, or 0. Every scaling must shift right, or not at all. */
#ifndef MCS_BINARY_HELIUM_H
#define MCS_BINARY_HELIUM_H

#include "mcs_binary.h"
#include "mcs_helium.h"

typedef mcs_binary_t mcs_binary_helium_t;

/* As mcs_scale. VRSHL rounds halves up, so one is first taken from negative values. */
MCS_INLINE int32x4_t mcs_helium_scale(int32x4_t values, mcs_scaling_t scaling) {
    values = vqrdmulhq_n_s32(values, scaling.multiplier);
    return scaling.shift == 0
               ? values
               : vrshlq_n_s32(vaddq_s32(values, vshrq_n_s32(values, 31)), scaling.shift);
}

MCS_INLINE int32x4_t mcs_helium_combine(const mcs_binary_t *binary, int32x4_t left,
                                        int32x4_t right) {
    const mcs_linear_t *linear = &binary->linear;
    if (binary->function == MCS_LINEAR) {
        left = vmlaq_n_s32(vdupq_n_s32(linear->offset), left, linear->left);
        return vshlq_r_s32(vmlaq_n_s32(left, right, linear->right), -linear->shift);
    }
    left = vsubq_n_s32(left, binary->left.operand.zero_point);
    right = vsubq_n_s32(right, binary->right.operand.zero_point);
    if (binary->function == MCS_MUL) {
        left = vmulq_s32(left, right);
    } else {
        left = mcs_helium_scale(vshlq_r_s32(left, binary->headroom_bits), binary->left_scaling);
        right = mcs_helium_scale(vshlq_r_s32(right, binary->headroom_bits), binary->right_scaling);
        left = binary->function == MCS_ADD ? vaddq_s32(left, right) : vsubq_s32(left, right);
    }
    return vaddq_n_s32(mcs_helium_scale(left, binary->result_scaling),
                       binary->output.operand.zero_point);
}

MCS_INLINE int32x4_t mcs_helium_operand(const mcs_strided_t *tensor, mcs_source_t run,
                                        mcs_index_t at, mcs_index_t count) {
    const int8_t *values = (const int8_t *)run;
    return tensor->strides[5] == 0 ? vdupq_n_s32(*values)
           : count == 4            ? vldrbq_s32(values + at)
                                   : vldrbq_z_s32(values + at, vctp32q((uint32_t)count));
}

/* `count` values from `at` on, 1 to 4. */
MCS_INLINE void mcs_helium_binary_step(const mcs_binary_t *binary, uint8_t *output,
                                       mcs_source_t left, mcs_source_t right, mcs_index_t at,
                                       mcs_index_t count) {
    int32x4_t result =
        mcs_helium_combine(binary, mcs_helium_operand(&binary->left, left, at, count),
                           mcs_helium_operand(&binary->right, right, at, count));
    result = vminq_s32(vmaxq_s32(result, vdupq_n_s32(binary->clamp.low)),
                       vdupq_n_s32(binary->clamp.high));
    if (count == 4) {
        vstrbq_s32((int8_t *)output + at, result);
    } else {
        vstrbq_p_s32((int8_t *)output + at, result, vctp32q((uint32_t)count));
    }
}

MCS_INLINE void mcs_binary_helium_row(const mcs_binary_t *binary, mcs_index_t row, uint8_t *output,
                                      mcs_source_t left, mcs_source_t right) {
    const mcs_index_t *sizes = binary->sizes, whole = sizes[5] & ~3;
    const mcs_index_t runs[MCS_WALK_AXES] = {1, 1, sizes[2], sizes[3], sizes[4], 1};
    output += mcs_walk_row(sizes, &binary->output, row);
    left += mcs_walk_row(sizes, &binary->left, row);
    right += mcs_walk_row(sizes, &binary->right, row);
    MCS_WALK(run, runs) {
        uint8_t *target = output + MCS_WALK_INDEX(run, binary->output);
        const mcs_source_t a = left + MCS_WALK_INDEX(run, binary->left),
                           b = right + MCS_WALK_INDEX(run, binary->right);
        for (mcs_index_t at = 0; at < whole; at += 4) {
            mcs_helium_binary_step(binary, target, a, b, at, 4);
        }
        if (whole < sizes[5]) {
            mcs_helium_binary_step(binary, target, a, b, whole, sizes[5] - whole);
        }
    }
}

#endif
