/* Sums of products in whichever type a layer needs, and how they become outputs. */
#ifndef MCS_SUM_H
#define MCS_SUM_H

#include "mcs_fixed.h"

/* Only the member that `mcs_finish_t.sum_type` names is used; the compiler drops the others. */
typedef struct {
    int32_t narrow;
    int64_t wide;
    float real;
} mcs_sum_t;

typedef struct {
    mcs_type_t sum_type; /* MCS_INT32, MCS_INT64 or MCS_FLOAT32; also the type of the biases */
    bool has_biases;
    bool per_channel; /* otherwise `scaling` serves every channel */
    mcs_scaling_t scaling;
    int32_t zero_point;
    mcs_clamp_t clamp;
} mcs_finish_t;

/* A value at hand, which the generated code's constants make either an integer or a float. */
typedef struct {
    int32_t integer;
    float real;
} mcs_value_t;

/* The value less its zero point. */
MCS_INLINE mcs_value_t mcs_fetch(const mcs_operand_t *operand, mcs_source_t values,
                                 mcs_index_t index) {
    mcs_value_t value = {0, 0};
    if (operand->type == MCS_FLOAT32) {
        value.real = mcs_load_real(operand, values, index);
    } else {
        value.integer = mcs_load(operand, values, index) - operand->zero_point;
    }
    return value;
}

/* Weights are int8 with no zero point, unless the sum is real. */
MCS_INLINE mcs_value_t mcs_fetch_weight(bool is_constant, mcs_type_t sum_type, mcs_source_t weights,
                                        mcs_index_t index) {
    mcs_value_t value = {0, 0};
    if (sum_type == MCS_FLOAT32) {
        value.real = MCS_READ_FROM(is_constant, float, weights, index);
    } else {
        value.integer = MCS_READ_FROM(is_constant, int8_t, weights, index);
    }
    return value;
}

MCS_INLINE void mcs_put(mcs_type_t type, uint8_t *target, mcs_index_t index, mcs_value_t value) {
    if (type == MCS_FLOAT32) {
        MCS_WRITE(float, target, index) = value.real;
    } else {
        mcs_store(type, target, index, value.integer);
    }
}

MCS_INLINE void mcs_sum_add(mcs_sum_t *sum, mcs_type_t sum_type, mcs_value_t left,
                            mcs_value_t right) {
    if (sum_type == MCS_FLOAT32) {
        sum->real += left.real * right.real;
    } else if (sum_type == MCS_INT64) {
        sum->wide += left.integer * right.integer;
    } else {
        sum->narrow = mcs_add_wrapping(sum->narrow, left.integer * right.integer);
    }
}

/* A vector times row `row` of a matrix of weights. */
MCS_INLINE mcs_sum_t mcs_dot(mcs_type_t sum_type, const mcs_operand_t *operand, mcs_source_t values,
                             mcs_source_t weights, mcs_index_t row, mcs_index_t depth) {
    mcs_sum_t sum = {0, 0, 0};
    for (mcs_index_t i = 0; i < depth; ++i) {
        mcs_sum_add(&sum, sum_type, mcs_fetch(operand, values, i),
                    mcs_fetch_weight(true, sum_type, weights, row * depth + i));
    }
    return sum;
}

/* Adds the channel's bias, scales and clamps. `scalings` holds pairs of multiplier and shift. */
MCS_INLINE mcs_value_t mcs_finish(const mcs_finish_t *finish, mcs_sum_t sum, mcs_source_t biases,
                                  mcs_index_t channel, mcs_source_t scalings,
                                  mcs_index_t scaling_index) {
    mcs_value_t value = {0, 0};
    if (finish->sum_type == MCS_FLOAT32) {
        const float bias = finish->has_biases ? MCS_READ_CONSTANT(float, biases, channel) : 0;
        value.real = mcs_limit_real(sum.real + bias, &finish->clamp);
        return value;
    }
    mcs_scaling_t scaling = finish->scaling;
    if (finish->per_channel) {
        scaling.multiplier = MCS_READ_CONSTANT(int32_t, scalings, 2 * scaling_index);
        scaling.shift = MCS_READ_CONSTANT(int32_t, scalings, 2 * scaling_index + 1);
    }
    if (finish->sum_type == MCS_INT64) {
        const int64_t bias = finish->has_biases ? MCS_READ_CONSTANT(int64_t, biases, channel) : 0;
        value.integer = mcs_scale_wide((int64_t)((uint64_t)sum.wide + (uint64_t)bias), scaling);
    } else {
        const int32_t bias = finish->has_biases ? MCS_READ_CONSTANT(int32_t, biases, channel) : 0;
        value.integer = mcs_scale(mcs_add_wrapping(sum.narrow, bias), scaling);
    }
    value.integer = mcs_place(value.integer, finish->zero_point, &finish->clamp);
    return value;
}

#endif
