/* Turns a spectrum's bands into a model's input: limits their range, takes their cosine transform,
 * and scales and stores each result. A row is one axis of one frame. */
#ifndef MCS_FEATURES_H
#define MCS_FEATURES_H

#include "mcs_sum.h"

#define MCS_MATRIX_BITS 30

typedef struct {
    mcs_operand_t input, output;
    mcs_index_t rows, bands, results;
    mcs_index_t line_rows; /* how many rows have lines of their own, before they repeat */
    bool has_matrix;
    /* From the largest band of the whole clip, which the scratch holds. */
    bool has_range, is_relative;
    int32_t range;
    float real_range;
    int32_t shift;
    mcs_clamp_t clamp;
} mcs_features_t;

MCS_INLINE mcs_value_t mcs_larger(mcs_value_t a, mcs_value_t b) {
    const mcs_value_t larger = {a.integer > b.integer ? a.integer : b.integer,
                                a.real > b.real ? a.real : b.real};
    return larger;
}

MCS_INLINE mcs_value_t mcs_features_band(const mcs_features_t *layer, mcs_source_t input,
                                         mcs_index_t at, mcs_value_t peak) {
    const mcs_value_t lowest = {peak.integer - layer->range, peak.real - layer->real_range};
    mcs_value_t value = mcs_fetch(&layer->input, input, at);
    value = layer->has_range ? mcs_larger(value, lowest) : value;
    if (layer->is_relative) {
        value.integer -= peak.integer;
        value.real -= peak.real;
    }
    return value;
}

/* `lines` holds a gain and an offset for each result. That offset includes the rounding. */
MCS_INLINE void mcs_features_store(const mcs_features_t *layer, uint8_t *output, mcs_index_t at,
                                   mcs_value_t value, mcs_source_t lines, mcs_index_t line) {
    const int32_t span = layer->clamp.high - layer->clamp.low;
    if (layer->input.type != MCS_FLOAT32 && layer->output.type != MCS_FLOAT32) {
        const int64_t steps =
            ((int64_t)value.integer * (int32_t)MCS_READ_CONSTANT(int64_t, lines, 2 * line) +
             MCS_READ_CONSTANT(int64_t, lines, 2 * line + 1)) >>
            layer->shift;
        mcs_store(layer->output.type, output, at,
                  layer->clamp.low + (steps < 0      ? 0
                                      : steps > span ? span
                                                     : (int32_t)steps));
        return;
    }
    const float real = (layer->input.type == MCS_FLOAT32 ? value.real : (float)value.integer) *
                           MCS_READ_CONSTANT(float, lines, 2 * line) +
                       MCS_READ_CONSTANT(float, lines, 2 * line + 1);
    if (layer->output.type == MCS_FLOAT32) {
        MCS_WRITE(float, output, at) = real;
    } else {
        mcs_store(layer->output.type, output, at,
                  layer->clamp.low + (real > (float)span ? span
                                      : real > 0         ? (int32_t)real
                                                         : 0));
    }
}

MCS_INLINE void mcs_features_row(const mcs_features_t *layer, mcs_index_t row, uint8_t *output,
                                 mcs_source_t input, mcs_source_t matrix, mcs_source_t lines,
                                 uint8_t *scratch) {
    const mcs_operand_t held = {layer->input.type, 0, false, false},
                        stored = {layer->input.type, 0, false, true};
    mcs_value_t peak = {0, 0};
    if (layer->has_range || layer->is_relative) {
        peak = row ? mcs_fetch(&held, MCS_SOURCE(scratch), 0) : mcs_fetch(&layer->input, input, 0);
        for (mcs_index_t i = 1; row == 0 && i < layer->rows * layer->bands; ++i) {
            peak = mcs_larger(peak, mcs_fetch(&layer->input, input, i));
        }
        mcs_put(held.type, scratch, 0, peak);
    }
    input += mcs_row_offset(&layer->input, row * layer->bands);
    for (mcs_index_t result = 0; result < layer->results; ++result) {
        mcs_value_t value = {0, 0};
        if (layer->has_matrix) {
            int64_t sum = INT64_C(1) << (MCS_MATRIX_BITS - 1);
            MCS_EACH(band, layer->bands) {
                const mcs_value_t own = mcs_features_band(layer, input, band, peak);
                const mcs_value_t weight = mcs_fetch(&stored, matrix, result * layer->bands + band);
                sum += (int64_t)own.integer * weight.integer;
                value.real += own.real * weight.real;
            }
            value.integer = (int32_t)(sum >> MCS_MATRIX_BITS);
        } else {
            value = mcs_features_band(layer, input, result, peak);
        }
        mcs_features_store(layer, output, row * layer->results + result, value, lines,
                           layer->line_rows ? row % layer->line_rows * layer->results + result : 0);
    }
}

#endif
