/* Depthwise convolution on Helium. With a multiplier, each pass gives one output for each input.
 *
 * Scratch holds a pointer for each tap, then one pixel of zero points for taps in the padding. */
#ifndef MCS_DEPTHWISE_HELIUM_H
#define MCS_DEPTHWISE_HELIUM_H

#include "mcs_helium.h"
#include "mcs_taps.h"

typedef struct {
    mcs_window_t window;
    mcs_index_t pass_stream_bytes;
    void (*pixels)(mcs_source_t stream, const mcs_tap_t *taps, uint8_t *output, mcs_index_t count);
} mcs_depthwise_helium_t;

MCS_INLINE void mcs_depthwise_helium_row(const mcs_depthwise_helium_t *conv, mcs_index_t row,
                                         uint8_t *output, mcs_source_t input, mcs_source_t stream,
                                         uint8_t *scratch) {
    const mcs_window_t *window = &conv->window;
    mcs_tap_t *taps = (mcs_tap_t *)(void *)scratch;
    uint8_t *padding = (uint8_t *)(taps + window->rows.taps * window->columns.taps);
    uint8_t *line = mcs_window_output(window, output, row);
    mcs_helium_fill(padding, window->input.zero_point, window->input_channels);
    for (mcs_index_t column = 0, count; column < window->columns.output_size; column += count) {
        count = mcs_point_taps(window, input, row, column, padding, taps);
        for (mcs_index_t pass = 0; pass < window->output_channels / window->input_channels;
             ++pass) {
            conv->pixels(stream + pass * conv->pass_stream_bytes, taps,
                         line + column * window->output_channels + pass, count);
        }
    }
}

#endif
