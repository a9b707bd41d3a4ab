/* Elementwise operators on one tensor. The output may be the input, if it is as wide. */
#ifndef MCS_UNARY_H
#define MCS_UNARY_H

#include "mcs_curves.h"
#include "mcs_walk.h"

typedef enum {
    /* From integers to integers. */
    MCS_LOOKUP, /* `table` has the output for each byte */
    MCS_RESCALE,
    MCS_RESCALE_MAGNITUDE,
    MCS_LOGISTIC16,
    MCS_TANH16,
    /* Between types. */
    MCS_QUANTIZE,
    MCS_DEQUANTIZE,
    MCS_CAST,
    /* From floats to floats. */
    MCS_ABS,
    MCS_CEIL,
    MCS_COS,
    MCS_ELU,
    MCS_EXP,
    MCS_FLOOR,
    MCS_GELU,
    MCS_GELU_TANH,
    MCS_HARD_SWISH,
    MCS_LEAKY_RELU,
    MCS_LOG,
    MCS_LOGISTIC,
    MCS_NEG,
    MCS_RELU,
    MCS_RELU6,
    MCS_ROUND,
    MCS_RSQRT,
    MCS_SIGN,
    MCS_SIN,
    MCS_SQRT,
    MCS_SQUARE,
    MCS_TANH
} mcs_unary_function_t;

typedef struct {
    mcs_index_t sizes[MCS_WALK_AXES];
    mcs_strided_t input, output;
    mcs_unary_function_t function;
    /* Slopes on each side of zero. The sigmoids take (x * multiplier) >> shift of `above`. */
    mcs_scaling_t above, below;
    bool negates_below;
    float factor; /* the slope of LEAKY_RELU, or the scale of the quantised side */
    mcs_clamp_t clamp;
} mcs_unary_t;

/* Within 6e-7. Not every C library has erff. */
MCS_INLINE float mcs_erf(float x) {
    const float s = x * x;
    const float high = -5.6321816e-4f + s * (6.8403339e-5f + s * -2.8588727e-6f);
    const float factor = 1.1283752f + s * (0.10280347f + s * (-2.6369234e-4f + s * high));
    return s < 16 ? tanhf(x * factor) : x < 0 ? -1 : 1;
}

MCS_INLINE float mcs_round_to_even(float x) {
    const float away = roundf(x);
    return fabsf(away - x) == 0.5f ? 2 * roundf(x / 2) : away;
}

MCS_INLINE float mcs_unary_real(const mcs_unary_t *unary, float x) {
    switch (unary->function) {
    case MCS_ABS:
        return fabsf(x);
    case MCS_CEIL:
        return ceilf(x);
    case MCS_COS:
        return cosf(x);
    case MCS_ELU:
        return x < 0 ? expm1f(x) : x;
    case MCS_EXP:
        return expf(x);
    case MCS_FLOOR:
        return floorf(x);
    case MCS_GELU:
        return x / 2 * (1 + mcs_erf(x * 0.70710678f));
    case MCS_GELU_TANH:
        return x / 2 * (1 + tanhf(0.79788456f * (x + 0.044715f * x * x * x)));
    case MCS_HARD_SWISH:
        return x * (x < -3 ? 0 : x > 3 ? 6 : x + 3) / 6;
    case MCS_LEAKY_RELU:
        return x > 0 ? x : x * unary->factor;
    case MCS_LOG:
        return logf(x);
    case MCS_LOGISTIC:
        return mcs_logistic(x);
    case MCS_NEG:
        return -x;
    case MCS_RELU:
        return x < 0 ? 0 : x;
    case MCS_RELU6:
        return x < 0 ? 0 : x > 6 ? 6 : x;
    case MCS_ROUND:
        return mcs_round_to_even(x);
    case MCS_RSQRT:
        return 1 / sqrtf(x);
    case MCS_SIGN:
        return (float)((x > 0) - (x < 0));
    case MCS_SIN:
        return sinf(x);
    case MCS_SQRT:
        return sqrtf(x);
    case MCS_SQUARE:
        return x * x;
    default:
        return tanhf(x);
    }
}

MCS_INLINE int32_t mcs_unary_integer(const mcs_unary_t *unary, int32_t stored, mcs_source_t table) {
    if (unary->function == MCS_LOOKUP) {
        return mcs_load_from(true, unary->output.operand.type, table, (uint8_t)stored);
    }
    if (unary->function == MCS_LOGISTIC16 || unary->function == MCS_TANH16) {
        const int32_t half = (int32_t)(UINT32_C(1) << unary->above.shift >> 1);
        const int32_t position = (stored * unary->above.multiplier + half) >> unary->above.shift;
        return unary->function == MCS_TANH16 ? mcs_tanh16(table, position)
                                             : mcs_logistic16(table, position);
    }
    int32_t x = (int32_t)((uint32_t)stored - (uint32_t)unary->input.operand.zero_point);
    x = unary->function == MCS_RESCALE_MAGNITUDE && x < 0 ? -x : x;
    const bool has_one_slope = unary->above.multiplier == unary->below.multiplier &&
                               unary->above.shift == unary->below.shift;
    const int32_t scaled =
        has_one_slope || x >= 0 ? mcs_scale(x, unary->above) : mcs_scale(x, unary->below);
    return mcs_place(x < 0 && unary->negates_below ? -scaled : scaled,
                     unary->output.operand.zero_point, &unary->clamp);
}

/* Truncates. Converting a float that is out of range, or not a number, would be undefined. */
MCS_INLINE int32_t mcs_saturate(float x, int32_t low, int32_t high) {
    return x >= (float)high ? high : x > (float)low ? (int32_t)x : low;
}

MCS_INLINE void mcs_unary_value(const mcs_unary_t *unary, uint8_t *output, mcs_index_t to,
                                mcs_source_t input, mcs_index_t from, mcs_source_t table) {
    const mcs_operand_t *source = &unary->input.operand, *result = &unary->output.operand;
    if (source->type == MCS_FLOAT32) {
        const float x = mcs_load_real(source, input, from);
        if (result->type == MCS_FLOAT32) {
            MCS_WRITE(float, output, to) =
                unary->function == MCS_CAST ? x : mcs_unary_real(unary, x);
        } else if (unary->function == MCS_CAST) {
            mcs_store(result->type, output, to,
                      mcs_saturate(x, unary->clamp.low, unary->clamp.high));
        } else {
            MCS_DIVISOR float scale = unary->factor;
            const float stored = roundf(x / scale) + (float)result->zero_point;
            mcs_store(result->type, output, to,
                      mcs_saturate(stored, unary->clamp.low, unary->clamp.high));
        }
        return;
    }
    const int32_t stored = mcs_load(source, input, from);
    if (unary->function == MCS_DEQUANTIZE) {
        MCS_WRITE(float, output, to) = (float)(stored - source->zero_point) * unary->factor;
    } else if (unary->function != MCS_CAST) {
        mcs_store(result->type, output, to, mcs_unary_integer(unary, stored, table));
    } else if (result->type == MCS_FLOAT32) {
        MCS_WRITE(float, output, to) = (float)mcs_load_wide(source, input, from);
    } else if (result->type == MCS_INT64) {
        MCS_WRITE(int64_t, output, to) = mcs_load_wide(source, input, from);
    } else {
        mcs_store(result->type, output, to, stored);
    }
}

MCS_INLINE void mcs_unary_row(const mcs_unary_t *unary, mcs_index_t row, uint8_t *output,
                              mcs_source_t input, mcs_source_t table) {
    output += mcs_walk_row(unary->sizes, &unary->output, row);
    input += mcs_walk_row(unary->sizes, &unary->input, row);
    MCS_WALK_RUNS(at, unary->sizes) {
        MCS_WALK_RUN(at, unary->sizes) {
            mcs_unary_value(unary, output, MCS_WALK_INDEX(at, unary->output), input,
                            MCS_WALK_INDEX(at, unary->input), table);
        }
    }
}

#endif
