/* What the LSTM kernels share. A row is one time step of one sequence, in the order that the input
 * holds them. */
#ifndef MCS_CELLS_H
#define MCS_CELLS_H

#include "mcs_curves.h"
#include "mcs_sum.h"

typedef struct {
    mcs_operand_t input, hidden, output;
    mcs_index_t depth, units, batches, rows_per_batch;
    mcs_clamp_t cell_limit, clamp;
    int32_t cell_bits; /* how many bits more than Q3.12 the cell has before its point */
    mcs_scaling_t kept_scaling, added_scaling, hidden_scaling;
} mcs_cells_t;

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

/* Of this row's sequence, in the states. */
MCS_INLINE mcs_index_t mcs_first_unit(const mcs_cells_t *lstm, mcs_index_t row) {
    return row / lstm->rows_per_batch % lstm->batches * lstm->units;
}

/* From a sum in Q3.12 to Q0.15. */
MCS_INLINE int32_t mcs_integer_gate(mcs_source_t sigmoid, mcs_index_t gate, int32_t sum) {
    const int32_t position = 3 * mcs_limit16(sum);
    return gate == MCS_CELL_GATE ? mcs_tanh16(sigmoid, position)
                                 : mcs_logistic16(sigmoid, position);
}

/* Updates one unit's cell from its gates, and returns its output. */
MCS_INLINE mcs_value_t mcs_update_cell(const mcs_cells_t *lstm,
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
    const int32_t product = mcs_tanh16(sigmoid, position) * gates[MCS_OUTPUT_GATE].integer;
    result.integer =
        mcs_place(mcs_scale(product, lstm->hidden_scaling), lstm->hidden.zero_point, &lstm->clamp);
    return result;
}

#endif
