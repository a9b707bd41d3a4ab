/* An LSTM. A row is one time step of one sequence, in the order that the input holds them.
 * Weights are [gate][unit][depth], for the gates input, forget, cell and output. */
#ifndef MCS_LSTM_H
#define MCS_LSTM_H

#include "mcs_curves.h"
#include "mcs_sum.h"

typedef struct {
    mcs_operand_t input, hidden, output;
    mcs_index_t depth, units, batches, rows_per_batch;
    mcs_finish_t from_input, from_hidden; /* integers give Q3.12, with one scaling per gate */
    mcs_clamp_t cell_limit, clamp;
    int32_t cell_bits; /* how many bits more than Q3.12 the cell has before its point */
    mcs_scaling_t kept_scaling, added_scaling, hidden_scaling;
} mcs_lstm_t;

enum {
    MCS_INPUT_GATE,
    MCS_FORGET_GATE,
    MCS_CELL_GATE,
    MCS_OUTPUT_GATE,
    MCS_GATE_COUNT
};

MCS_INLINE int32_t mcs_limit16(int32_t value) {
    return mcs_limit(value, INT16_MIN, INT16_MAX);
}

/* Updates one unit's cell from its gates, and returns its output. */
MCS_INLINE mcs_value_t mcs_lstm_unit(const mcs_lstm_t *lstm,
                                     const mcs_value_t gates[MCS_GATE_COUNT], uint8_t *cells,
                                     mcs_index_t at, mcs_source_t sigmoid) {
    mcs_value_t result = {0, 0};
    if (lstm->input.type == MCS_FLOAT32) {
        const float kept = gates[MCS_FORGET_GATE].real * MCS_WRITE(float, cells, at);
        const float added = gates[MCS_INPUT_GATE].real * gates[MCS_CELL_GATE].real;
        const float cell = mcs_limit_real(kept + added, &lstm->cell_limit);
        MCS_WRITE(float, cells, at) = cell;
        result.real = tanhf(cell) * gates[MCS_OUTPUT_GATE].real;
        return result;
    }
    const int32_t kept = mcs_scale(gates[MCS_FORGET_GATE].integer * MCS_WRITE(int16_t, cells, at),
                                   lstm->kept_scaling);
    const int32_t added = mcs_scale(gates[MCS_INPUT_GATE].integer * gates[MCS_CELL_GATE].integer,
                                    lstm->added_scaling);
    const int32_t cell = mcs_place(mcs_limit16(kept) + mcs_limit16(added), 0, &lstm->cell_limit);
    MCS_WRITE(int16_t, cells, at) = (int16_t)cell;
    const int32_t up = lstm->cell_bits > 0 ? lstm->cell_bits : 0, down = up - lstm->cell_bits;
    const int32_t position = (mcs_shift_left(3 * cell, up) + (INT32_C(1) << down >> 1)) >> down;
    const int32_t product = mcs_sigmoid16(sigmoid, position, true) * gates[MCS_OUTPUT_GATE].integer;
    result.integer =
        mcs_place(mcs_scale(product, lstm->hidden_scaling), lstm->hidden.zero_point, &lstm->clamp);
    return result;
}

MCS_INLINE void mcs_lstm_row(const mcs_lstm_t *lstm, mcs_index_t row, uint8_t *output,
                             mcs_source_t input, uint8_t *hidden, uint8_t *cells,
                             mcs_source_t input_weights, mcs_source_t hidden_weights,
                             mcs_source_t biases, mcs_source_t input_scalings,
                             mcs_source_t hidden_scalings, mcs_source_t sigmoid) {
    const mcs_type_t type = lstm->input.type, sum_type = lstm->from_input.sum_type;
    const mcs_index_t first_unit = row / lstm->rows_per_batch % lstm->batches * lstm->units;
    output += mcs_row_offset(&lstm->output, row * lstm->units);
    input += mcs_row_offset(&lstm->input, row * lstm->depth);
    hidden += first_unit * mcs_type_bytes(type);
    for (mcs_index_t unit = 0; unit < lstm->units; ++unit) {
        mcs_value_t gates[MCS_GATE_COUNT];
        for (mcs_index_t gate = 0; gate < MCS_GATE_COUNT; ++gate) {
            const mcs_index_t channel = gate * lstm->units + unit;
            const mcs_sum_t fresh =
                mcs_dot(sum_type, &lstm->input, input, input_weights, channel, lstm->depth);
            const mcs_sum_t recalled = mcs_dot(sum_type, &lstm->hidden, MCS_SOURCE(hidden),
                                               hidden_weights, channel, lstm->units);
            const mcs_value_t a =
                mcs_finish(&lstm->from_input, fresh, biases, channel, input_scalings, gate);
            const mcs_value_t b = mcs_finish(&lstm->from_hidden, recalled, MCS_NO_SOURCE, channel,
                                             hidden_scalings, gate);
            if (type == MCS_FLOAT32) {
                gates[gate].real =
                    gate == MCS_CELL_GATE ? tanhf(a.real + b.real) : mcs_logistic(a.real + b.real);
            } else {
                gates[gate].integer = mcs_sigmoid16(sigmoid, 3 * mcs_limit16(a.integer + b.integer),
                                                    gate == MCS_CELL_GATE);
            }
        }
        mcs_put(type, output, unit, mcs_lstm_unit(lstm, gates, cells, first_unit + unit, sigmoid));
    }
    /* Only now, as every unit had to see the old values. */
    mcs_copy_bytes(hidden, output, (size_t)(lstm->units * mcs_type_bytes(type)));
}

#endif
