/* Softmax; a row is one vector. The output may be the input. */
#ifndef MCS_SOFTMAX_H
#define MCS_SOFTMAX_H

#include "mcs_fixed.h"

#define MCS_SOFTMAX_SUM_INTEGER_BITS 12

typedef struct {
    mcs_operand_t input, output;
    mcs_index_t depth;
} mcs_softmax_t;

/* `exponentials` holds e^-d in Q0.31 for each distance d below the row's largest value. */
MCS_INLINE void mcs_softmax_row(const mcs_softmax_t *softmax, mcs_index_t row, uint8_t *output,
                                mcs_source_t input, mcs_source_t exponentials) {
    output += mcs_row_offset(&softmax->output, row * softmax->depth);
    input += mcs_row_offset(&softmax->input, row * softmax->depth);
    int32_t largest = INT8_MIN;
    for (mcs_index_t i = 0; i < softmax->depth; ++i) {
        largest = mcs_limit(MCS_READ(int8_t, input, i), largest, INT8_MAX);
    }
    int32_t sum = 0;
    for (mcs_index_t i = 0; i < softmax->depth; ++i) {
        const int32_t term = MCS_READ(int32_t, exponentials, largest - MCS_READ(int8_t, input, i));
        const int32_t share = mcs_shift_right_rounded(term, MCS_SOFTMAX_SUM_INTEGER_BITS);
        sum = share > INT32_MAX - sum ? INT32_MAX : sum + share;
    }
    const int32_t inverse = mcs_reciprocal(sum);
    const int32_t bits = mcs_top_bit((uint32_t)sum) + MCS_SOFTMAX_SUM_INTEGER_BITS - 8;
    for (mcs_index_t i = 0; i < softmax->depth; ++i) {
        const int32_t term = MCS_READ(int32_t, exponentials, largest - MCS_READ(int8_t, input, i));
        const int32_t steps =
            bits > 31 ? 0 : mcs_shift_right_rounded(mcs_multiply_q31(inverse, term), bits);
        output[i] = (uint8_t)mcs_limit(steps + INT8_MIN, INT8_MIN, INT8_MAX);
    }
}

#endif
