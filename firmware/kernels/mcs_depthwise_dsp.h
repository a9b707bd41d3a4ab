/* Depthwise convolution on the DSP extension, for channels in multiples of four.
 *
 * Scratch holds a pointer for each tap, then one pixel of zero points for taps in the padding, so
 * the routine treats borders like any other place. */
#ifndef MCS_DEPTHWISE_DSP_H
#define MCS_DEPTHWISE_DSP_H

#include "mcs_dsp.h"
#include "mcs_taps.h"

typedef void (*mcs_taps_routine_t)(mcs_source_t stream, const mcs_tap_t *taps, uint8_t *output,
                                   mcs_index_t channels);

typedef struct {
    mcs_window_t window;
    mcs_clamp_t clamp;
    mcs_taps_routine_t one_pixel;
} mcs_depthwise_dsp_t;

MCS_INLINE void mcs_depthwise_dsp_row(const mcs_depthwise_dsp_t *conv, mcs_index_t row,
                                      uint8_t *output, mcs_source_t input, mcs_source_t stream,
                                      uint8_t *scratch) {
    const mcs_window_t *window = &conv->window;
    const mcs_index_t channels = window->input_channels;
    mcs_tap_t *taps = (mcs_tap_t *)(void *)scratch;
    uint8_t *padding = (uint8_t *)(taps + window->rows.taps * window->columns.taps);
    uint8_t *line = mcs_window_output(window, output, row);
    mcs_fill_padding(window, padding, channels);
    for (mcs_index_t column = 0; column < window->columns.output_size; ++column) {
        mcs_tap_t *tap = taps;
        for (mcs_index_t tap_y = 0; tap_y < window->rows.taps; ++tap_y) {
            mcs_source_t pixels = input;
            const bool has_row = mcs_window_row(window, input, row, tap_y, &pixels);
            MCS_UNROLL(3)
            for (mcs_index_t tap_x = 0; tap_x < window->columns.taps; ++tap_x) {
                const mcs_index_t x = mcs_axis_position(&window->columns, column, tap_x);
                *tap++ = has_row && mcs_axis_holds(&window->columns, x) ? pixels + x * channels
                                                                        : padding;
            }
        }
        conv->one_pixel(stream, taps, line + column * channels, channels);
    }
    mcs_dsp_clamp_row(window, &conv->clamp, line);
}

#endif
