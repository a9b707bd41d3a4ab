/* Layer, RMS, group and instance normalisation. A row is [positions][groups][depth], and each of
 * its groups has one mean and variance. The output may be the input. */
#ifndef MCS_STANDARDIZE_H
#define MCS_STANDARDIZE_H

#include "mcs_sum.h"

/* A float holds every sum of this many int8 values exactly. */
#define MCS_EXACTLY_SUMMED (INT32_C(1) << 16)

typedef struct {
    mcs_operand_t input, output;
    mcs_index_t positions, groups, depth;
    bool centres;
    float epsilon;
    mcs_clamp_t clamp;
} mcs_standardize_t;

/* For each value of one group: its channel within the group, and its place in the row. */
#define MCS_EACH_IN_GROUP(layer, group, i, at)                                                     \
    for (mcs_index_t position = 0; position < (layer)->positions; ++position)                      \
        for (mcs_index_t i = 0, at = (position * (layer)->groups + (group)) * (layer)->depth;      \
             i < (layer)->depth; ++i, ++at)

MCS_INLINE float mcs_standardize_value(const mcs_standardize_t *layer, mcs_source_t input,
                                       mcs_index_t at) {
    const mcs_value_t value = mcs_fetch(&layer->input, input, at);
    return layer->input.type == MCS_FLOAT32 ? value.real : (float)value.integer;
}

MCS_INLINE float mcs_standardize_total(const mcs_standardize_t *layer, mcs_source_t input,
                                       mcs_index_t group) {
    const bool is_exact =
        layer->input.type == MCS_INT8 && layer->positions * layer->depth <= MCS_EXACTLY_SUMMED;
    mcs_value_t total = {0, 0};
    MCS_EACH_IN_GROUP(layer, group, i, at) {
        if (is_exact) {
            total.integer += mcs_fetch(&layer->input, input, at).integer;
        } else {
            total.real += mcs_standardize_value(layer, input, at);
        }
    }
    return is_exact ? (float)total.integer : total.real;
}

/* As roundf and a clamp would, without a call. */
MCS_INLINE int32_t mcs_standardize_stored(const mcs_standardize_t *layer, float steps) {
    const int32_t halves = fabsf(steps) < 65536 ? (int32_t)(steps + steps)
                           : steps > 0          ? INT32_C(131072)
                                                : -INT32_C(131072);
    return mcs_place((halves + (halves >= 0)) >> 1, layer->output.zero_point, &layer->clamp);
}

MCS_INLINE void mcs_standardize_row(const mcs_standardize_t *layer, mcs_index_t row,
                                    uint8_t *output, mcs_source_t input, mcs_source_t gains,
                                    mcs_source_t offsets) {
    const mcs_index_t first = row * layer->positions * layer->groups * layer->depth;
    MCS_DIVISOR float count = (float)(layer->positions * layer->depth);
    output += mcs_row_offset(&layer->output, first);
    input += mcs_row_offset(&layer->input, first);
    for (mcs_index_t group = 0; group < layer->groups; ++group) {
        const float mean = layer->centres ? mcs_standardize_total(layer, input, group) / count : 0;
        float squares = 0;
        MCS_EACH_IN_GROUP(layer, group, i, at) {
            const float centred = mcs_standardize_value(layer, input, at) - mean;
            squares += centred * centred;
        }
        MCS_DIVISOR float deviation = sqrtf(squares / count + layer->epsilon);
        const float factor = 1 / deviation;
        MCS_EACH_IN_GROUP(layer, group, i, at) {
            const mcs_index_t channel = group * layer->depth + i;
            const float result = (mcs_standardize_value(layer, input, at) - mean) * factor *
                                     MCS_READ_CONSTANT(float, gains, channel) +
                                 MCS_READ_CONSTANT(float, offsets, channel);
            if (layer->output.type == MCS_FLOAT32) {
                MCS_WRITE(float, output, at) = mcs_limit_real(result, &layer->clamp);
            } else {
                mcs_store(layer->output.type, output, at, mcs_standardize_stored(layer, result));
            }
        }
    }
}

#endif
