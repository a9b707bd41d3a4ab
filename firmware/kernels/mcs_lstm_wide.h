/* An integer LSTM on the DSP extension. Scratch holds, as halfwords, what every gate gets from the
 * hidden state, what one gate gets from the input, and the vector that is being multiplied. */
#ifndef MCS_LSTM_WIDE_H
#define MCS_LSTM_WIDE_H

#include "mcs_cells.h"
#include "mcs_wide.h"

typedef struct {
    mcs_wide_dot_t routine; /* for one gate */
    mcs_index_t gate_bytes; /* of the stream */
} mcs_gates_t;

typedef struct {
    mcs_cells_t cells;
    mcs_gates_t from_input, from_hidden;
} mcs_lstm_wide_t;

MCS_INLINE void mcs_lstm_wide_row(const mcs_lstm_wide_t *layer, mcs_index_t row, uint8_t *output,
                                  mcs_source_t input, uint8_t *hidden, uint8_t *cells,
                                  mcs_source_t input_stream, mcs_source_t hidden_stream,
                                  mcs_source_t sigmoid, uint8_t *scratch) {
    const mcs_cells_t *lstm = &layer->cells;
    const mcs_type_t type = lstm->input.type;
    const mcs_index_t units = lstm->units, first_unit = mcs_first_unit(lstm, row);
    uint8_t *fresh = scratch + 2 * MCS_GATE_COUNT * units, *staged = fresh + (units + 1) / 2 * 4;
    output += mcs_row_offset(&lstm->output, row * units);
    input += mcs_row_offset(&lstm->input, row * lstm->depth);
    hidden += first_unit * mcs_type_bytes(type);

    mcs_wide_stage(&lstm->hidden, staged, 1, hidden, 1, units);
    for (mcs_index_t gate = 0; gate < MCS_GATE_COUNT; ++gate) {
        layer->from_hidden.routine(hidden_stream + gate * layer->from_hidden.gate_bytes, staged,
                                   scratch + 2 * gate * units);
    }
    mcs_wide_stage(&lstm->input, staged, 1, input, 1, lstm->depth);
    for (mcs_index_t gate = 0; gate < MCS_GATE_COUNT; ++gate) {
        uint8_t *values = scratch + 2 * gate * units;
        layer->from_input.routine(input_stream + gate * layer->from_input.gate_bytes, staged,
                                  fresh);
        for (mcs_index_t unit = 0; unit < units; ++unit) {
            const int32_t sum = MCS_WRITE(int16_t, fresh, unit) + MCS_WRITE(int16_t, values, unit);
            MCS_WRITE(int16_t, values, unit) = (int16_t)mcs_integer_gate(sigmoid, gate, sum);
        }
    }
    for (mcs_index_t unit = 0; unit < units; ++unit) {
        mcs_value_t gates[MCS_GATE_COUNT];
        MCS_UNROLL(4)
        for (mcs_index_t gate = 0; gate < MCS_GATE_COUNT; ++gate) {
            gates[gate].integer = MCS_WRITE(int16_t, scratch, gate *units + unit);
            gates[gate].real = 0;
        }
        const mcs_value_t value = mcs_update_cell(lstm, gates, cells, first_unit + unit, sigmoid);
        mcs_put(type, output, unit, value);
        mcs_put(type, hidden, unit, value);
    }
}

#endif
