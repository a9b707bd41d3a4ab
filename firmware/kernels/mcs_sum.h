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
    bool per_channel;    /* otherwise `scaling` serves every channel */
    mcs_scaling_t scaling;
    mcs_clamp_t clamp;
} mcs_finish_t;

/* Adds values[index] * weights[weight_index]. Weights are int8 unless the sum is real. */
MCS_INLINE void mcs_sum_add(mcs_sum_t *sum, mcs_type_t sum_type, const mcs_operand_t *operand,
                            mcs_source_t values, mcs_index_t index, mcs_source_t weights,
                            mcs_index_t weight_index) {
    if (sum_type == MCS_FLOAT32) {
        sum->real += MCS_READ(float, values, index) * MCS_READ(float, weights, weight_index);
        return;
    }
    const int32_t value = mcs_load(operand->type, values, index) - operand->zero_point;
    const int32_t product = value * MCS_READ(int8_t, weights, weight_index);
    if (sum_type == MCS_INT64) {
        sum->wide += product;
    } else {
        sum->narrow = mcs_add_wrapping(sum->narrow, product);
    }
}

/* Adds the channel's bias, scales, clamps, and stores the result as pixel[channel].
 * `scalings` holds a multiplier and a shift for each channel. */
MCS_INLINE void mcs_sum_store(const mcs_sum_t *sum, const mcs_finish_t *finish,
                              const mcs_operand_t *output, uint8_t *pixel, mcs_index_t channel,
                              mcs_source_t biases, mcs_source_t scalings) {
    if (finish->sum_type == MCS_FLOAT32) {
        const float total = sum->real + MCS_READ(float, biases, channel);
        MCS_WRITE(float, pixel, channel) = mcs_limit_real(total, &finish->clamp);
        return;
    }
    mcs_scaling_t scaling = finish->scaling;
    if (finish->per_channel) {
        scaling.multiplier = MCS_READ(int32_t, scalings, 2 * channel);
        scaling.shift = MCS_READ(int32_t, scalings, 2 * channel + 1);
    }
    int32_t value;
    if (finish->sum_type == MCS_INT64) {
        const uint64_t total = (uint64_t)sum->wide + (uint64_t)MCS_READ(int64_t, biases, channel);
        value = mcs_scale_wide((int64_t)total, scaling);
    } else {
        value =
            mcs_scale(mcs_add_wrapping(sum->narrow, MCS_READ(int32_t, biases, channel)), scaling);
    }
    value = mcs_add_wrapping(value, output->zero_point);
    mcs_store(output->type, pixel, channel,
              mcs_limit(value, finish->clamp.low, finish->clamp.high));
}

#endif
