/* Elementwise operators on two tensors, with broadcasting. The output may be an input. */
#ifndef MCS_BINARY_H
#define MCS_BINARY_H

#include "mcs_fixed.h"
#include "mcs_walk.h"

typedef struct {
    mcs_index_t sizes[MCS_WALK_AXES];
    mcs_strided_t left, right, output;
    /* Integer operands are raised by these bits, scaled to a common unit, then combined. */
    int32_t headroom_bits;
    mcs_scaling_t left_scaling, right_scaling, result_scaling;
    mcs_clamp_t clamp;
} mcs_binary_t;

MCS_INLINE int32_t mcs_binary_integer(const mcs_binary_t *binary, int32_t left, int32_t right) {
    left = mcs_shift_left(left - binary->left.operand.zero_point, binary->headroom_bits);
    right = mcs_shift_left(right - binary->right.operand.zero_point, binary->headroom_bits);
    const int32_t sum =
        mcs_scale(left, binary->left_scaling) + mcs_scale(right, binary->right_scaling);
    const int32_t result =
        mcs_scale(sum, binary->result_scaling) + binary->output.operand.zero_point;
    return mcs_limit(result, binary->clamp.low, binary->clamp.high);
}

MCS_INLINE void mcs_binary_row(const mcs_binary_t *binary, mcs_index_t row, uint8_t *output,
                               mcs_source_t left, mcs_source_t right) {
    const mcs_type_t type = binary->output.operand.type;
    output += mcs_walk_row(binary->sizes, &binary->output, row);
    left += mcs_walk_row(binary->sizes, &binary->left, row);
    right += mcs_walk_row(binary->sizes, &binary->right, row);
    MCS_WALK(binary->sizes) {
        const mcs_index_t at_left = MCS_WALK_INDEX(binary->left);
        const mcs_index_t at_right = MCS_WALK_INDEX(binary->right);
        const mcs_index_t at = MCS_WALK_INDEX(binary->output);
        if (type == MCS_FLOAT32) {
            const float sum = MCS_READ(float, left, at_left) + MCS_READ(float, right, at_right);
            MCS_WRITE(float, output, at) = mcs_limit_real(sum, &binary->clamp);
        } else {
            mcs_store(type, output, at,
                      mcs_binary_integer(binary, mcs_load(type, left, at_left),
                                         mcs_load(type, right, at_right)));
        }
    }
}

#endif
