/* Elementwise operators on two tensors, with broadcasting. The output may be an input. */
#ifndef MCS_BINARY_H
#define MCS_BINARY_H

#include "mcs_curves.h"
#include "mcs_sum.h"
#include "mcs_walk.h"

/* (left * a + right * b + offset) >> shift, on stored values. linear.py has found it equal
 * to an int8 ADD or SUB for every a and b. */
typedef struct {
    int32_t left, right, offset, shift;
} mcs_linear_t;

typedef enum {
    MCS_ADD,
    MCS_SUB,
    MCS_MUL,
    MCS_DIV,
    MCS_MINIMUM,
    MCS_MAXIMUM,
    MCS_SQUARED_DIFFERENCE,
    MCS_PRELU,
    MCS_LINEAR
} mcs_binary_function_t;

typedef struct {
    mcs_binary_function_t function;
    mcs_index_t sizes[MCS_WALK_AXES];
    mcs_strided_t left, right, output;
    /* To be added or subtracted, integers are raised by these bits and scaled to one unit. */
    int32_t headroom_bits;
    mcs_scaling_t left_scaling, right_scaling, result_scaling;
    mcs_linear_t linear;
    mcs_clamp_t clamp;
} mcs_binary_t;

MCS_INLINE int32_t mcs_binary_divide(int32_t left, int32_t right, mcs_scaling_t scaling) {
    if (right < 0) {
        left = -left;
        right = -right;
    }
    const int32_t spare_bits = 31 - mcs_top_bit(2U * (uint32_t)(left < 0 ? ~left : left));
    const int32_t quotient =
        mcs_multiply_q31(mcs_shift_left(left, spare_bits), mcs_reciprocal(right));
    const int32_t bits = mcs_top_bit((uint32_t)right) + spare_bits - scaling.shift;
    return bits > 31
               ? 0
               : mcs_shift_right_rounded(mcs_multiply_q31(quotient, scaling.multiplier), bits);
}

MCS_INLINE int32_t mcs_binary_integer(const mcs_binary_t *binary, int32_t left, int32_t right) {
    const mcs_linear_t *linear = &binary->linear;
    switch (binary->function) {
    case MCS_LINEAR:
        return mcs_add_wrapping(mcs_add_wrapping(linear->offset, left * linear->left),
                                right * linear->right) >>
               linear->shift;
    case MCS_MINIMUM:
        return left < right ? left : right;
    case MCS_MAXIMUM:
        return left > right ? left : right;
    case MCS_MUL:
        return mcs_scale(left * right, binary->result_scaling);
    case MCS_DIV:
        return mcs_binary_divide(left, right, binary->result_scaling);
    case MCS_PRELU:
        return left >= 0 ? mcs_scale(left, binary->left_scaling)
                         : mcs_scale(left * right, binary->result_scaling);
    default:
        left = mcs_scale(mcs_shift_left(left, binary->headroom_bits), binary->left_scaling);
        right = mcs_scale(mcs_shift_left(right, binary->headroom_bits), binary->right_scaling);
        left = binary->function == MCS_ADD ? left + right : left - right;
        return mcs_scale(binary->function == MCS_SQUARED_DIFFERENCE ? left * left : left,
                         binary->result_scaling);
    }
}

MCS_INLINE float mcs_binary_real(const mcs_binary_t *binary, float left, float right) {
    switch (binary->function) {
    case MCS_ADD:
        return left + right;
    case MCS_SUB:
        return left - right;
    case MCS_MUL:
        return left * right;
    case MCS_DIV:
        return left / right;
    case MCS_MINIMUM:
        return left < right ? left : right;
    case MCS_MAXIMUM:
        return left > right ? left : right;
    case MCS_PRELU:
        return left >= 0 ? left : left * right;
    default:
        return (left - right) * (left - right);
    }
}

MCS_INLINE void mcs_binary_row(const mcs_binary_t *binary, mcs_index_t row, uint8_t *output,
                               mcs_source_t left, mcs_source_t right) {
    const mcs_operand_t *result = &binary->output.operand;
    output += mcs_walk_row(binary->sizes, &binary->output, row);
    left += mcs_walk_row(binary->sizes, &binary->left, row);
    right += mcs_walk_row(binary->sizes, &binary->right, row);
    MCS_WALK(at, binary->sizes) {
        const mcs_value_t a =
            mcs_fetch(&binary->left.operand, left, MCS_WALK_INDEX(at, binary->left));
        const mcs_value_t b =
            mcs_fetch(&binary->right.operand, right, MCS_WALK_INDEX(at, binary->right));
        mcs_value_t value = {0, 0};
        if (result->type == MCS_FLOAT32) {
            value.real = mcs_limit_real(mcs_binary_real(binary, a.real, b.real), &binary->clamp);
        } else {
            value.integer = mcs_place(mcs_binary_integer(binary, a.integer, b.integer),
                                      result->zero_point, &binary->clamp);
        }
        mcs_put(result->type, output, MCS_WALK_INDEX(at, binary->output), value);
    }
}

#endif
