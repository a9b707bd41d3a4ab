/* Transposed convolution on the DSP extension, a phase at a time, as kernels/phases.py
 * explains. Neighbours in a phase read neighbouring inputs.
 *
 * The stream opens with two words for each phase, by its first taps: where its own stream starts,
 * and how many staged bytes it takes. Those beyond its taps have weights of zero. */
#ifndef MCS_TRANSPOSED_DSP_H
#define MCS_TRANSPOSED_DSP_H

#include "mcs_conv_dsp.h"
#include "mcs_phases.h"

typedef struct {
    mcs_window_t window;
    mcs_clamp_t clamp;
    mcs_index_t pixels;
    mcs_dot_routine_t whole;
} mcs_transposed_dsp_t;

MCS_INLINE void mcs_transposed_dsp_row(const mcs_transposed_dsp_t *conv, mcs_index_t row,
                                       uint8_t *output, mcs_source_t input, mcs_source_t stream,
                                       uint8_t *scratch) {
    const mcs_window_t *window = &conv->window;
    const mcs_axis_t *rows = &window->rows, *columns = &window->columns;
    const mcs_index_t spacing = columns->spacing, width = columns->output_size;
    const mcs_index_t span = (conv->pixels - 1) * spacing;
    const mcs_index_t first_y =
        mcs_first_real_tap(rows, window->batches > 1 ? row % rows->output_size : row);
    /* The last window's last tap is the furthest that any lane reaches. */
    const mcs_index_t reach = (width + columns->taps - 2 - columns->padding) / spacing;
    const mcs_dsp_lanes_t lanes = {conv->pixels, conv->pixels, 1, columns->padding / spacing,
                                   columns->input_size + conv->pixels - 1 - reach};
    uint8_t *line = mcs_window_output(window, output, row);
    for (mcs_index_t start = 0; start < spacing; ++start) {
        const mcs_index_t first_x = mcs_first_real_tap(columns, start);
        const mcs_source_t phase = stream + 8 * (first_y * spacing + first_x);
        for (mcs_index_t next = start; next < width; next += span + spacing) {
            mcs_index_t column = next, place = 0;
            while (column + span >= width) { /* The last tile overlaps the one before it. */
                column -= spacing;
            }
            for (mcs_index_t tap_y = first_y; tap_y < rows->taps; tap_y += rows->spacing) {
                mcs_source_t pixels = input;
                const bool has_line = mcs_window_row(window, input, row, tap_y, &pixels);
                mcs_index_t x = (column - columns->padding + first_x) / spacing;
                for (mcs_index_t tap_x = first_x; tap_x < columns->taps; tap_x += spacing, ++x) {
                    mcs_dsp_stage_tap(window, lanes, has_line, pixels, x, scratch, place);
                    place += window->input_channels;
                }
            }
            conv->whole(stream + MCS_READ(int32_t, phase, 0), scratch,
                        line + column * window->output_channels, MCS_READ(int32_t, phase, 1));
        }
    }
    mcs_dsp_clamp_row(window, &conv->clamp, line);
}

#endif
