/* Softmax, its logarithm, and the L2 norm. A row is one vector. The output may be the input, if it
 * is as wide. */
#ifndef MCS_NORMALIZE_H
#define MCS_NORMALIZE_H

#include "mcs_curves.h"

#define MCS_SOFTMAX_SUM_INTEGER_BITS 12

typedef enum {
    MCS_SOFTMAX,
    MCS_LOG_SOFTMAX,
    MCS_L2_NORMALIZATION
} mcs_normalize_function_t;

typedef struct {
    mcs_normalize_function_t function;
    mcs_operand_t input, output;
    mcs_index_t depth;
    float beta;
    mcs_scaling_t scaling; /* of a distance below the row's largest value */
    int32_t reach;         /* the greatest distance that LOG_SOFTMAX tells from the lowest output */
    mcs_clamp_t clamp;
} mcs_normalize_t;

MCS_INLINE void mcs_l2_real(const mcs_normalize_t *layer, uint8_t *output, mcs_source_t input) {
    float sum = 0;
    for (mcs_index_t i = 0; i < layer->depth; ++i) {
        sum += mcs_load_real(&layer->input, input, i) * mcs_load_real(&layer->input, input, i);
    }
    const float length = sqrtf(sum) < 1e-6f ? 1e-6f : sqrtf(sum);
    for (mcs_index_t i = 0; i < layer->depth; ++i) {
        MCS_WRITE(float, output, i) = mcs_load_real(&layer->input, input, i) / length;
    }
}

MCS_INLINE void mcs_l2_int8(const mcs_normalize_t *layer, uint8_t *output, mcs_source_t input) {
    int32_t sum = 0;
    for (mcs_index_t i = 0; i < layer->depth; ++i) {
        const int32_t steps = mcs_load(&layer->input, input, i) - layer->input.zero_point;
        sum += steps * steps;
    }
    mcs_scaling_t scaling = mcs_inverse_root(sum);
    scaling.shift += 7;
    for (mcs_index_t i = 0; i < layer->depth; ++i) {
        const int32_t steps = mcs_load(&layer->input, input, i) - layer->input.zero_point;
        output[i] = (uint8_t)mcs_place(mcs_scale(steps, scaling), 0, &layer->clamp);
    }
}

MCS_INLINE void mcs_softmax_real(const mcs_normalize_t *layer, uint8_t *output,
                                 mcs_source_t input) {
    float largest = mcs_load_real(&layer->input, input, 0), sum = 0;
    for (mcs_index_t i = 1; i < layer->depth; ++i) {
        largest = mcs_load_real(&layer->input, input, i) > largest
                      ? mcs_load_real(&layer->input, input, i)
                      : largest;
    }
    for (mcs_index_t i = 0; i < layer->depth; ++i) {
        const float below = mcs_load_real(&layer->input, input, i) - largest,
                    term = expf(below * layer->beta);
        MCS_WRITE(float, output, i) = layer->function == MCS_SOFTMAX ? term : below;
        sum += term;
    }
    const float log_sum = layer->function == MCS_SOFTMAX ? 0 : logf(sum);
    for (mcs_index_t i = 0; i < layer->depth; ++i) {
        const float kept = MCS_WRITE(float, output, i);
        MCS_WRITE(float, output, i) = layer->function == MCS_SOFTMAX ? kept / sum : kept - log_sum;
    }
}

MCS_INLINE int32_t mcs_largest(const mcs_normalize_t *layer, mcs_source_t input) {
    int32_t largest = INT16_MIN;
    MCS_EACH(i, layer->depth) {
        const int32_t value = mcs_load(&layer->input, input, i);
        largest = value > largest ? value : largest;
    }
    return largest;
}

/* e^(value - largest) in Q0.31, from the table of that for each distance. */
MCS_INLINE int32_t mcs_exponential(mcs_source_t exponentials, int32_t largest, int32_t value) {
    return MCS_READ_CONSTANT(int32_t, exponentials, largest - value);
}

/* It saturates, which takes more terms than its integer bits can count. */
MCS_INLINE int32_t mcs_sum_exponentials(const mcs_normalize_t *layer, mcs_source_t input,
                                        mcs_source_t exponentials, int32_t largest) {
    const uint32_t one = UINT32_C(1) << MCS_SOFTMAX_SUM_INTEGER_BITS;
    uint32_t sum = 0;
    MCS_EACH(i, layer->depth) {
        const int32_t term =
            mcs_exponential(exponentials, largest, mcs_load(&layer->input, input, i));
        sum += ((uint32_t)term + one / 2) / one;
        sum = (uint32_t)layer->depth >= one && sum > INT32_MAX ? INT32_MAX : sum;
    }
    return (int32_t)sum;
}

MCS_INLINE void mcs_softmax_int8(const mcs_normalize_t *layer, uint8_t *output, mcs_source_t input,
                                 mcs_source_t exponentials) {
    const int32_t largest = mcs_largest(layer, input);
    const int32_t sum = mcs_sum_exponentials(layer, input, exponentials, largest);
    const int32_t wanted_bits = mcs_top_bit((uint32_t)sum) + MCS_SOFTMAX_SUM_INTEGER_BITS -
                                8 * mcs_type_bytes(layer->output.type);
    const int32_t inverse = wanted_bits > 31 ? 0 : mcs_reciprocal(sum);
    const int32_t bits = wanted_bits > 31 ? 31 : wanted_bits;
    MCS_EACH(i, layer->depth) {
        const int32_t term =
            mcs_exponential(exponentials, largest, mcs_load(&layer->input, input, i));
        const uint32_t share = (uint32_t)mcs_multiply_fraction(term, inverse);
        const int32_t steps = (int32_t)((share + (UINT32_C(1) << (bits - 1))) >> bits);
        mcs_store(layer->output.type, output, i,
                  mcs_place(steps, layer->output.zero_point, &layer->clamp));
    }
}

MCS_INLINE void mcs_log_softmax_int8(const mcs_normalize_t *layer, uint8_t *output,
                                     mcs_source_t input, mcs_source_t exponentials) {
    const int32_t largest = mcs_largest(layer, input);
    const int32_t logarithm =
        mcs_logarithm(mcs_sum_exponentials(layer, input, exponentials, largest));
    for (mcs_index_t i = 0; i < layer->depth; ++i) {
        const int32_t distance = largest - mcs_load(&layer->input, input, i);
        int32_t steps = layer->clamp.low - layer->output.zero_point;
        if (distance <= layer->reach) {
            /* Anything below -16 gives the lowest output; the limit keeps the difference in range.
             */
            const int32_t scaled =
                mcs_limit(mcs_scale(-distance, layer->scaling), -(INT32_C(1) << 30), 0);
            steps = mcs_shift_right_rounded(scaled - logarithm, 22);
        }
        mcs_store(layer->output.type, output, i,
                  mcs_place(steps, layer->output.zero_point, &layer->clamp));
    }
}

/* The tables sample e^x over [-10, 0] and 1 / (1 + x) over [0, 1]. */
MCS_INLINE void mcs_softmax_int16(const mcs_normalize_t *layer, uint8_t *output, mcs_source_t input,
                                  mcs_source_t exponentials, mcs_source_t reciprocals) {
    const int32_t largest = mcs_largest(layer, input);
    int32_t sum = 0;
    for (mcs_index_t i = 0; i < layer->depth; ++i) {
        const int32_t below =
            mcs_scale(mcs_load(&layer->input, input, i) - largest, layer->scaling);
        const int32_t term = mcs_interpolate(exponentials, below + INT16_MAX);
        MCS_WRITE(int16_t, output, i) = (int16_t)term;
        sum += term;
    }
    const int32_t top_bit = mcs_top_bit((uint32_t)sum);
    const int32_t fraction = mcs_shift_right_rounded(sum << (30 - top_bit), 14);
    const int32_t inverse = mcs_interpolate(reciprocals, fraction - 3 * INT32_C(32768));
    for (mcs_index_t i = 0; i < layer->depth; ++i) {
        const int32_t steps =
            mcs_shift_right_rounded(MCS_WRITE(int16_t, output, i) * inverse, top_bit);
        MCS_WRITE(int16_t, output, i) = (int16_t)mcs_place(steps, 0, &layer->clamp);
    }
}

MCS_INLINE void mcs_normalize_row(const mcs_normalize_t *layer, mcs_index_t row, uint8_t *output,
                                  mcs_source_t input, mcs_source_t exponentials,
                                  mcs_source_t reciprocals) {
    const mcs_type_t type = layer->input.type;
    output += mcs_row_offset(&layer->output, row * layer->depth);
    input += mcs_row_offset(&layer->input, row * layer->depth);
    if (layer->function == MCS_L2_NORMALIZATION && type == MCS_FLOAT32) {
        mcs_l2_real(layer, output, input);
    } else if (layer->function == MCS_L2_NORMALIZATION) {
        mcs_l2_int8(layer, output, input);
    } else if (type == MCS_FLOAT32) {
        mcs_softmax_real(layer, output, input);
    } else if (layer->function == MCS_LOG_SOFTMAX) {
        mcs_log_softmax_int8(layer, output, input, exponentials);
    } else if (type == MCS_INT8) {
        mcs_softmax_int8(layer, output, input, exponentials);
    } else {
        mcs_softmax_int16(layer, output, input, exponentials, reciprocals);
    }
}

#endif
