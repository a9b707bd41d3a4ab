/* Int8 depthwise convolution for any 32-bit core. With a multiplier, each pass gives one output for
 * each input.
 *
 * Scratch holds a pointer for each tap, then one pixel of zero points for taps in the padding. */
#ifndef MCS_DEPTHWISE_PACKED_H
#define MCS_DEPTHWISE_PACKED_H

#include "mcs_folded.h"
#include "mcs_packed.h"
#include "mcs_taps.h"

typedef struct {
    mcs_window_t window;
    mcs_folded_t finish;
    /* Weights are [pass][tile][tap][lane], with a narrower last tile where lanes do not divide the
     * channels. Constants are [pass][input channel]. */
    mcs_index_t lanes;
    mcs_index_t padding_offset;
} mcs_depthwise_packed_t;

MCS_INLINE void mcs_depthwise_tile(const mcs_depthwise_packed_t *conv, mcs_index_t lanes,
                                   const mcs_tap_t *taps, mcs_index_t offset, mcs_source_t weights,
                                   mcs_source_t constants, uint8_t *output) {
    const mcs_window_t *window = &conv->window;
    const mcs_index_t constant_bytes = mcs_folded_bytes(&conv->finish);
    int32_t totals[MCS_PACKED_LANES];
    MCS_UNROLL(4)
    for (mcs_index_t lane = 0; lane < lanes; ++lane) {
        totals[lane] = MCS_READ(int32_t, constants + lane * constant_bytes, 0);
    }
    MCS_UNROLL(9)
    for (mcs_index_t tap = 0; tap < window->rows.taps * window->columns.taps; ++tap) {
        const mcs_source_t values = taps[tap] + offset;
        MCS_UNROLL(4)
        for (mcs_index_t lane = 0; lane < lanes; ++lane) {
            totals[lane] += (int32_t)MCS_READ(int8_t, values, lane) *
                            MCS_READ(int8_t, weights, tap *lanes + lane);
            MCS_SETTLE(totals[lane]);
        }
    }
    MCS_UNROLL(4)
    for (mcs_index_t lane = 0; lane < lanes; ++lane) {
        output[lane * (window->output_channels / window->input_channels)] = mcs_folded_output(
            &conv->finish, mcs_folded_scaling(&conv->finish, constants + lane * constant_bytes),
            totals[lane]);
    }
}

MCS_INLINE void mcs_depthwise_pixel(const mcs_depthwise_packed_t *conv, const mcs_tap_t *taps,
                                    mcs_index_t offset, mcs_source_t weights,
                                    mcs_source_t constants, uint8_t *output) {
    const mcs_window_t *window = &conv->window;
    const mcs_index_t channels = window->input_channels, rest = channels % conv->lanes;
    const mcs_index_t passes = window->output_channels / channels;
    const mcs_index_t tap_count = window->rows.taps * window->columns.taps;
    for (mcs_index_t pass = 0; pass < passes; ++pass) {
        uint8_t *target = output + pass;
        mcs_index_t at = offset;
        for (; at != offset + channels - rest; at += conv->lanes) {
            mcs_depthwise_tile(conv, conv->lanes, taps, at, weights, constants, target);
            weights += conv->lanes * tap_count;
            constants += conv->lanes * mcs_folded_bytes(&conv->finish);
            target += conv->lanes * passes;
        }
        if (rest > 0) {
            mcs_depthwise_tile(conv, rest, taps, at, weights, constants, target);
            weights += rest * tap_count;
            constants += rest * mcs_folded_bytes(&conv->finish);
        }
    }
}

MCS_INLINE void mcs_depthwise_packed_row(const mcs_depthwise_packed_t *conv, mcs_index_t row,
                                         uint8_t *output, mcs_source_t input, mcs_source_t weights,
                                         mcs_source_t constants, uint8_t *scratch) {
    const mcs_window_t *window = &conv->window;
    mcs_tap_t *taps = (mcs_tap_t *)(void *)scratch;
    uint8_t *pixel = mcs_window_output(window, output, row);
    mcs_fill_padding(window, scratch + conv->padding_offset, window->input_channels);
    for (mcs_index_t column = 0, count; column < window->columns.output_size; column += count) {
        count = mcs_point_taps(window, input, row, column, scratch + conv->padding_offset, taps);
        for (mcs_index_t i = 0; i < count; ++i, pixel += window->output_channels) {
            mcs_depthwise_pixel(conv, taps, i * window->columns.stride * window->input_channels,
                                weights, constants, pixel);
        }
    }
}

#endif
