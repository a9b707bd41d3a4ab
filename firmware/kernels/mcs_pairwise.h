/* Comparisons, logic, and arithmetic on numbers with no scale, with broadcasting. Any byte other
 * than 0 is true. */
#ifndef MCS_PAIRWISE_H
#define MCS_PAIRWISE_H

#include "mcs_fixed.h"
#include "mcs_walk.h"

#define MCS_COMPARED_HEADROOM_BITS 8

typedef enum {
    MCS_PAIR_EQUAL,
    MCS_PAIR_NOT_EQUAL,
    MCS_PAIR_LESS,
    MCS_PAIR_LESS_EQUAL,
    MCS_PAIR_GREATER,
    MCS_PAIR_GREATER_EQUAL,
    MCS_PAIR_LOGICAL_AND,
    MCS_PAIR_LOGICAL_OR,
    /* The rest give a number of their operands' type. */
    MCS_PAIR_ADD,
    MCS_PAIR_SUB,
    MCS_PAIR_MUL,
    MCS_PAIR_DIV,
    MCS_PAIR_MINIMUM,
    MCS_PAIR_MAXIMUM,
    MCS_PAIR_FLOOR_DIV,
    MCS_PAIR_FLOOR_MOD,
    MCS_PAIR_POW
} mcs_pairwise_function_t;

typedef struct {
    mcs_pairwise_function_t function;
    mcs_index_t sizes[MCS_WALK_AXES];
    mcs_strided_t left, right, output;
    bool takes_truths, is_scaled;
    mcs_scaling_t left_scaling, right_scaling;
} mcs_pairwise_t;

MCS_INLINE bool mcs_pairwise_holds(mcs_pairwise_function_t function, bool is_less, bool is_equal,
                                   bool is_greater) {
    switch (function) {
    case MCS_PAIR_EQUAL:
        return is_equal;
    case MCS_PAIR_NOT_EQUAL:
        return !is_equal;
    case MCS_PAIR_LESS:
        return is_less;
    case MCS_PAIR_LESS_EQUAL:
        return is_less || is_equal;
    case MCS_PAIR_GREATER:
        return is_greater;
    default:
        return is_greater || is_equal;
    }
}

MCS_INLINE float mcs_pairwise_real(mcs_pairwise_function_t function, float left, float right) {
    if (function < MCS_PAIR_LOGICAL_AND) {
        return mcs_pairwise_holds(function, left<right, left == right, left> right);
    }
    if (function == MCS_PAIR_POW) {
        return powf(left, right);
    }
    /* From the remainder, which is exact, where a quotient could round up to a whole number. */
    MCS_DIVISOR float divisor = right;
    const float rest = fmodf(left, right);
    const bool is_below = rest != 0 && (rest < 0) != (right < 0);
    return function == MCS_PAIR_FLOOR_MOD ? (is_below ? rest + right : rest)
                                          : roundf((left - rest) / divisor) - (float)is_below;
}

/* The divisor has been checked. Results wrap, and are cut to 32 bits later if `is_narrow`. */
MCS_INLINE int64_t mcs_pairwise_divide(mcs_pairwise_function_t function, bool is_narrow,
                                       int64_t left, int64_t right) {
    const int64_t quotient = right == -1 ? (int64_t)(0 - (uint64_t)left)
                             : is_narrow ? (int32_t)left / (int32_t)right
                                         : left / right;
    const int64_t rest = (int64_t)((uint64_t)left - (uint64_t)quotient * (uint64_t)right);
    const bool is_below = function != MCS_PAIR_DIV && rest != 0 && (rest < 0) != (right < 0);
    return function == MCS_PAIR_FLOOR_MOD ? (is_below ? rest + right : rest) : quotient - is_below;
}

MCS_INLINE int64_t mcs_pairwise_integer(const mcs_pairwise_t *pair, int64_t left, int64_t right) {
    switch (pair->function) {
    case MCS_PAIR_LOGICAL_AND:
        return left && right;
    case MCS_PAIR_LOGICAL_OR:
        return left || right;
    case MCS_PAIR_ADD:
        return (int64_t)((uint64_t)left + (uint64_t)right);
    case MCS_PAIR_SUB:
        return (int64_t)((uint64_t)left - (uint64_t)right);
    case MCS_PAIR_MUL:
        return (int64_t)((uint64_t)left * (uint64_t)right);
    case MCS_PAIR_MINIMUM:
        return left < right ? left : right;
    case MCS_PAIR_MAXIMUM:
        return left > right ? left : right;
    case MCS_PAIR_DIV:
    case MCS_PAIR_FLOOR_DIV:
    case MCS_PAIR_FLOOR_MOD:
        return mcs_pairwise_divide(pair->function, pair->left.operand.type != MCS_INT64, left,
                                   right);
    default:
        return mcs_pairwise_holds(pair->function, left<right, left == right, left> right);
    }
}

MCS_INLINE int64_t mcs_pairwise_operand(const mcs_pairwise_t *pair, const mcs_operand_t *operand,
                                        mcs_scaling_t scaling, mcs_source_t values,
                                        mcs_index_t index) {
    const int64_t stored = mcs_load_wide(operand, values, index);
    if (pair->is_scaled) {
        const int32_t steps = (int32_t)stored - operand->zero_point;
        return mcs_scale(mcs_shift_left(steps, MCS_COMPARED_HEADROOM_BITS), scaling);
    }
    return pair->takes_truths ? stored != 0 : stored;
}

MCS_INLINE void mcs_pairwise_row(const mcs_pairwise_t *pair, mcs_index_t row, uint8_t *output,
                                 mcs_source_t left, mcs_source_t right) {
    const mcs_operand_t *first = &pair->left.operand, *second = &pair->right.operand;
    const mcs_type_t type = pair->output.operand.type;
    output += mcs_walk_row(pair->sizes, &pair->output, row);
    left += mcs_walk_row(pair->sizes, &pair->left, row);
    right += mcs_walk_row(pair->sizes, &pair->right, row);
    MCS_WALK(at, pair->sizes) {
        const mcs_index_t a = MCS_WALK_INDEX(at, pair->left), b = MCS_WALK_INDEX(at, pair->right),
                          to = MCS_WALK_INDEX(at, pair->output);
        if (first->type == MCS_FLOAT32) {
            const float result = mcs_pairwise_real(pair->function, mcs_load_real(first, left, a),
                                                   mcs_load_real(second, right, b));
            if (type == MCS_FLOAT32) {
                MCS_WRITE(float, output, to) = result;
            } else {
                mcs_store(type, output, to, result != 0);
            }
            continue;
        }
        const int64_t result = mcs_pairwise_integer(
            pair, mcs_pairwise_operand(pair, first, pair->left_scaling, left, a),
            mcs_pairwise_operand(pair, second, pair->right_scaling, right, b));
        if (type == MCS_FLOAT32) {
            MCS_WRITE(float, output, to) = result ? 1.0f : 0.0f;
        } else if (type == MCS_INT64) {
            MCS_WRITE(int64_t, output, to) = result;
        } else {
            mcs_store(type, output, to, (int32_t)result);
        }
    }
}

#endif
