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

MCS_INLINE void mcs_l2_real(mcs_index_t depth, uint8_t *output, mcs_source_t input) {
    float sum = 0;
    for (mcs_index_t i = 0; i < depth; ++i) {
        sum += MCS_READ(float, input, i) * MCS_READ(float, input, i);
    }
    const float length = sqrtf(sum) < 1e-6f ? 1e-6f : sqrtf(sum);
    for (mcs_index_t i = 0; i < depth; ++i) {
        MCS_WRITE(float, output, i) = MCS_READ(float, input, i) / length;
    }
}

MCS_INLINE void mcs_l2_int8(const mcs_normalize_t *layer, uint8_t *output, mcs_source_t input) {
    int32_t sum = 0;
    for (mcs_index_t i = 0; i < layer->depth; ++i) {
        const int32_t steps = MCS_READ(int8_t, input, i) - layer->input.zero_point;
        sum += steps * steps;
    }
    mcs_scaling_t scaling = mcs_inverse_root(sum);
    scaling.shift += 7;
    for (mcs_index_t i = 0; i < layer->depth; ++i) {
        const int32_t steps = MCS_READ(int8_t, input, i) - layer->input.zero_point;
        output[i] = (uint8_t)mcs_place(mcs_scale(steps, scaling), 0, &layer->clamp);
    }
}

MCS_INLINE void mcs_softmax_real(const mcs_normalize_t *layer, uint8_t *output,
                                 mcs_source_t input) {
    float largest = MCS_READ(float, input, 0), sum = 0;
    for (mcs_index_t i = 1; i < layer->depth; ++i) {
        largest = MCS_READ(float, input, i) > largest ? MCS_READ(float, input, i) : largest;
    }
    for (mcs_index_t i = 0; i < layer->depth; ++i) {
        const float below = MCS_READ(float, input, i) - largest, term = expf(below * layer->beta);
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
    for (mcs_index_t i = 0; i < layer->depth; ++i) {
        largest = mcs_limit(mcs_load(layer->input.type, input, i), largest, INT16_MAX);
    }
    return largest;
}

/* `exponentials` holds e^-d in Q0.31 for each distance d below the row's largest value. */
MCS_INLINE void mcs_softmax_int8(const mcs_normalize_t *layer, uint8_t *output, mcs_source_t input,
                                 mcs_source_t exponentials) {
    const int32_t largest = mcs_largest(layer, input);
    int32_t sum = 0;
    for (mcs_index_t i = 0; i < layer->depth; ++i) {
        const int32_t term = MCS_READ(int32_t, exponentials, largest - MCS_READ(int8_t, input, i));
        const int32_t share = mcs_shift_right_rounded(term, MCS_SOFTMAX_SUM_INTEGER_BITS);
        sum = share > INT32_MAX - sum ? INT32_MAX : sum + share;
    }
    const int32_t divisor =
        layer->function == MCS_SOFTMAX ? mcs_reciprocal(sum) : mcs_logarithm(sum);
    const int32_t bits = mcs_top_bit((uint32_t)sum) + MCS_SOFTMAX_SUM_INTEGER_BITS -
                         8 * mcs_type_bytes(layer->output.type);
    for (mcs_index_t i = 0; i < layer->depth; ++i) {
        const int32_t distance = largest - MCS_READ(int8_t, input, i);
        int32_t steps = layer->clamp.low - layer->output.zero_point;
        if (layer->function == MCS_SOFTMAX && bits <= 31) {
            steps = mcs_shift_right_rounded(
                mcs_multiply_q31(divisor, MCS_READ(int32_t, exponentials, distance)), bits);
        } else if (layer->function == MCS_LOG_SOFTMAX && distance <= layer->reach) {
            /* Anything below -16 gives the lowest output; the limit keeps the difference in range.
             */
            const int32_t scaled =
                mcs_limit(mcs_scale(-distance, layer->scaling), -(INT32_C(1) << 30), 0);
            steps = mcs_shift_right_rounded(scaled - divisor, 22);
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
        const int32_t below = mcs_scale(MCS_READ(int16_t, input, i) - largest, layer->scaling);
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
        mcs_l2_real(layer->depth, output, input);
    } else if (layer->function == MCS_L2_NORMALIZATION) {
        mcs_l2_int8(layer, output, input);
    } else if (type == MCS_FLOAT32) {
        mcs_softmax_real(layer, output, input);
    } else if (type == MCS_INT8) {
        mcs_softmax_int8(layer, output, input, exponentials);
    } else {
        mcs_softmax_int16(layer, output, input, exponentials, reciprocals);
    }
}

#endif
