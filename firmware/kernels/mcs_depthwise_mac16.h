/* Int8 depthwise layers of up to nine taps on the MAC16 unit of the ESP32 and the S3.
 *
 * Scratch holds a pointer for each tap, then one pixel of zero points for taps in the padding. */
#ifndef MCS_DEPTHWISE_MAC16_H
#define MCS_DEPTHWISE_MAC16_H

#include "mcs_taps.h"
#include "mcs_xtensa_routine.h"

typedef struct {
    mcs_window_t window;
    mcs_index_t blocks, block_bytes;
    void (*pixel)(mcs_source_t stream, const mcs_tap_t *taps, uint8_t *output, mcs_index_t offset);
} mcs_depthwise_mac16_t;

MCS_INLINE void mcs_depthwise_mac16_row(const mcs_depthwise_mac16_t *conv, mcs_index_t block,
                                        mcs_index_t row, uint8_t *output, mcs_source_t input,
                                        mcs_source_t stream, uint8_t *scratch) {
    const mcs_window_t *window = &conv->window;
    const mcs_index_t channels = window->input_channels, first = block * (channels / conv->blocks);
    mcs_tap_t *taps = (mcs_tap_t *)(void *)scratch;
    uint8_t *padding = (uint8_t *)(taps + window->rows.taps * window->columns.taps);
    uint8_t *pixel = mcs_window_output(window, output, row) + first;
    mcs_fill_padding(window, padding, channels);
    for (mcs_index_t column = 0, count; column < window->columns.output_size; column += count) {
        count = mcs_point_taps(window, input, row, column, padding, taps);
        for (mcs_index_t i = 0; i < count; ++i, pixel += channels) {
            conv->pixel(stream + block * conv->block_bytes, taps, pixel,
                        first + i * window->columns.stride * channels);
        }
    }
}

#endif
