/* Sums along the first axis of a row, up to each place. The output may be the input. */
#ifndef MCS_RUNNING_SUM_H
#define MCS_RUNNING_SUM_H

#include "mcs_sum.h"

typedef struct {
    mcs_operand_t input, output;
    mcs_index_t length, depth;
    bool is_exclusive, is_reversed;
} mcs_running_sum_t;

MCS_INLINE void mcs_running_sum_row(const mcs_running_sum_t *layer, mcs_index_t row,
                                    uint8_t *output, mcs_source_t input) {
    output += mcs_row_offset(&layer->output, row * layer->length * layer->depth);
    input += mcs_row_offset(&layer->input, row * layer->length * layer->depth);
    for (mcs_index_t channel = 0; channel < layer->depth; ++channel) {
        mcs_value_t sum = {0, 0};
        for (mcs_index_t step = 0; step < layer->length; ++step) {
            const mcs_index_t at =
                (layer->is_reversed ? layer->length - 1 - step : step) * layer->depth + channel;
            const mcs_value_t before = sum, value = mcs_fetch(&layer->input, input, at);
            sum.integer = mcs_add_wrapping(sum.integer, value.integer);
            sum.real += value.real;
            mcs_put(layer->output.type, output, at, layer->is_exclusive ? before : sum);
        }
    }
}

#endif
