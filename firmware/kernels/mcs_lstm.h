/* An LSTM. Weights are [unit][depth][gate], for the gates input, forget, cell and output. */
#ifndef MCS_LSTM_H
#define MCS_LSTM_H

#include "mcs_cells.h"

typedef struct {
    mcs_cells_t cells;
    mcs_finish_t from_input, from_hidden; /* integers give Q3.12, with one scaling per gate */
} mcs_lstm_t;

/* A vector times one unit's weights, for all its gates, which so share each load. */
MCS_INLINE void mcs_lstm_sums(const mcs_lstm_t *layer, const mcs_operand_t *operand,
                              mcs_source_t values, mcs_source_t weights, mcs_index_t unit,
                              mcs_index_t depth, mcs_sum_t sums[MCS_GATE_COUNT]) {
    const mcs_type_t type = layer->from_input.sum_type;
    mcs_sum_t a = {0, 0, 0}, b = a, c = a, d = a;
    for (mcs_index_t i = 0, at = unit * depth * MCS_GATE_COUNT; i < depth;
         ++i, at += MCS_GATE_COUNT) {
        const mcs_value_t value = mcs_fetch(operand, values, i);
        mcs_sum_add(&a, type, value, mcs_fetch_weight(true, type, weights, at));
        mcs_sum_add(&b, type, value, mcs_fetch_weight(true, type, weights, at + 1));
        mcs_sum_add(&c, type, value, mcs_fetch_weight(true, type, weights, at + 2));
        mcs_sum_add(&d, type, value, mcs_fetch_weight(true, type, weights, at + 3));
    }
    sums[0] = a, sums[1] = b, sums[2] = c, sums[3] = d;
}

MCS_INLINE void mcs_lstm_row(const mcs_lstm_t *layer, mcs_index_t row, uint8_t *output,
                             mcs_source_t input, uint8_t *hidden, uint8_t *cells,
                             mcs_source_t input_weights, mcs_source_t hidden_weights,
                             mcs_source_t biases, mcs_source_t input_scalings,
                             mcs_source_t hidden_scalings, mcs_source_t sigmoid) {
    const mcs_cells_t *lstm = &layer->cells;
    const mcs_type_t type = lstm->input.type;
    const mcs_index_t first_unit = mcs_first_unit(lstm, row);
    output += mcs_row_offset(&lstm->output, row * lstm->units);
    input += mcs_row_offset(&lstm->input, row * lstm->depth);
    hidden += first_unit * mcs_type_bytes(type);
    for (mcs_index_t unit = 0; unit < lstm->units; ++unit) {
        mcs_sum_t fresh[MCS_GATE_COUNT], recalled[MCS_GATE_COUNT];
        mcs_lstm_sums(layer, &lstm->input, input, input_weights, unit, lstm->depth, fresh);
        mcs_lstm_sums(layer, &lstm->hidden, MCS_SOURCE(hidden), hidden_weights, unit, lstm->units,
                      recalled);
        mcs_value_t gates[MCS_GATE_COUNT];
        for (mcs_index_t gate = 0; gate < MCS_GATE_COUNT; ++gate) {
            const mcs_index_t channel = gate * lstm->units + unit;
            const mcs_value_t a =
                mcs_finish(&layer->from_input, fresh[gate], biases, channel, input_scalings, gate);
            const mcs_value_t b = mcs_finish(&layer->from_hidden, recalled[gate], MCS_NO_SOURCE,
                                             channel, hidden_scalings, gate);
            if (type == MCS_FLOAT32) {
                gates[gate].real =
                    gate == MCS_CELL_GATE ? tanhf(a.real + b.real) : mcs_logistic(a.real + b.real);
            } else {
                gates[gate].integer = mcs_integer_gate(sigmoid, gate, a.integer + b.integer);
            }
        }
        mcs_put(type, output, unit,
                mcs_update_cell(lstm, gates, cells, first_unit + unit, sigmoid));
    }
    /* Only now, as every unit had to see the old values. */
    mcs_copy_bytes(hidden, output, (size_t)(lstm->units * mcs_type_bytes(type)));
}

#endif
