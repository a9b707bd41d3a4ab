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

/* In the unit that both operands share, where the function needs one. */
MCS_INLINE mcs_value_t mcs_binary_operand(const mcs_binary_t *binary, const mcs_operand_t *operand,
                                          mcs_scaling_t scaling, mcs_source_t values,
                                          mcs_index_t index) {
    mcs_value_t value = mcs_fetch(operand, values, index);
    if (binary->function == MCS_ADD || binary->function == MCS_SUB ||
        binary->function == MCS_SQUARED_DIFFERENCE) {
        /* The coarser operand is halved, which only takes back a bit of the headroom. */
        const int32_t bits = binary->headroom_bits + scaling.shift - 1;
        value.integer =
            scaling.multiplier == MCS_HALF_Q31 && bits >= 0
                ? mcs_shift_left(value.integer, bits)
                : mcs_scale(mcs_shift_left(value.integer, binary->headroom_bits), scaling);
    }
    return value;
}

/* A run along the last axis. An operand that stays the same along it is fetched once. */
MCS_INLINE void mcs_binary_run(const mcs_binary_t *binary, uint8_t *output, mcs_source_t left,
                               mcs_source_t right) {
    const mcs_operand_t *result = &binary->output.operand;
    const mcs_index_t left_stride = binary->left.strides[5],
                      right_stride = binary->right.strides[5];
    mcs_value_t a =
        mcs_binary_operand(binary, &binary->left.operand, binary->left_scaling, left, 0);
    mcs_value_t b =
        mcs_binary_operand(binary, &binary->right.operand, binary->right_scaling, right, 0);
    MCS_EACH(i, binary->sizes[5]) {
        if (left_stride != 0) {
            a = mcs_binary_operand(binary, &binary->left.operand, binary->left_scaling, left,
                                   i * left_stride);
        }
        if (right_stride != 0) {
            b = mcs_binary_operand(binary, &binary->right.operand, binary->right_scaling, right,
                                   i * right_stride);
        }
        mcs_value_t value = {0, 0};
        if (result->type == MCS_FLOAT32) {
            value.real = mcs_limit_real(mcs_binary_real(binary, a.real, b.real), &binary->clamp);
        } else {
            value.integer = mcs_place(mcs_binary_integer(binary, a.integer, b.integer),
                                      result->zero_point, &binary->clamp);
        }
        mcs_put(result->type, output, i * binary->output.strides[5], value);
    }
}

MCS_INLINE void mcs_binary_row(const mcs_binary_t *binary, mcs_index_t row, uint8_t *output,
                               mcs_source_t left, mcs_source_t right) {
    output += mcs_walk_row(binary->sizes, &binary->output, row);
    left += mcs_walk_row(binary->sizes, &binary->left, row);
    right += mcs_walk_row(binary->sizes, &binary->right, row);
    MCS_WALK_RUNS(at, binary->sizes) {
        mcs_binary_run(binary, output + MCS_RUN_OFFSET(at, binary->output),
                       left + MCS_RUN_OFFSET(at, binary->left),
                       right + MCS_RUN_OFFSET(at, binary->right));
    }
}

#endif
