/* Portable convolution: plain, grouped, depthwise, transposed and dense. It needs no scratch. */
#ifndef MCS_CONV_H
#define MCS_CONV_H

#include "mcs_sum.h"
#include "mcs_window.h"

typedef struct {
    mcs_window_t window;
    mcs_index_t groups;
    /* Output channels computed together, 1 to 4. Weights are [block][row tap][column
     * tap][depth][lane], with a narrower last block where the channels do not divide. */
    mcs_index_t block;
    mcs_finish_t finish;
    bool is_expanded; /* whether the weights are in scratch */
} mcs_conv_t;

/* `weights` holds `earlier_filters` filters before those of this block. */
MCS_INLINE void mcs_conv_block(const mcs_conv_t *conv, mcs_index_t row, mcs_index_t column,
                               mcs_index_t channel, mcs_index_t lanes, uint8_t *pixel,
                               mcs_source_t input, mcs_source_t weights,
                               mcs_index_t earlier_filters, mcs_source_t biases,
                               mcs_source_t scalings) {
    const mcs_window_t *window = &conv->window;
    const mcs_operand_t *source = &window->input;
    const mcs_type_t sum_type = conv->finish.sum_type;
    const mcs_index_t depth = window->input_channels / conv->groups;
    const mcs_index_t per_group = window->output_channels / conv->groups;
    /* The lanes of a block read the same inputs, or with one output per group, a group each. */
    const mcs_index_t lane_step = per_group == 1 ? depth : 0;
    const mcs_index_t first_input = conv->groups > 1 ? channel / per_group * depth : 0;
    const mcs_index_t first_weight =
        earlier_filters * window->rows.taps * window->columns.taps * depth;
    mcs_sum_t a = {0, 0, 0}, b = a, c = a, d = a;

    for (mcs_index_t tap_y = 0; tap_y < window->rows.taps; ++tap_y) {
        mcs_source_t line;
        if (!mcs_window_row(window, input, row, tap_y, &line)) {
            continue;
        }
        for (mcs_index_t tap_x = 0; tap_x < window->columns.taps; ++tap_x) {
            const mcs_index_t x = mcs_axis_position(&window->columns, column, tap_x);
            if (!mcs_axis_holds(&window->columns, x)) {
                continue;
            }
            mcs_index_t in = x * window->input_channels + first_input;
            mcs_index_t at = first_weight + (tap_y * window->columns.taps + tap_x) * depth * lanes;
            for (const mcs_index_t end = in + depth; in < end; ++in, at += lanes) {
                mcs_sum_add(&a, sum_type, mcs_fetch(source, line, in),
                            mcs_fetch_weight(!conv->is_expanded, sum_type, weights, at));
                if (lanes > 1) {
                    mcs_sum_add(&b, sum_type, mcs_fetch(source, line, in + lane_step),
                                mcs_fetch_weight(!conv->is_expanded, sum_type, weights, at + 1));
                }
                if (lanes > 2) {
                    mcs_sum_add(&c, sum_type, mcs_fetch(source, line, in + 2 * lane_step),
                                mcs_fetch_weight(!conv->is_expanded, sum_type, weights, at + 2));
                }
                if (lanes > 3) {
                    mcs_sum_add(&d, sum_type, mcs_fetch(source, line, in + 3 * lane_step),
                                mcs_fetch_weight(!conv->is_expanded, sum_type, weights, at + 3));
                }
            }
        }
    }
    for (mcs_index_t at = channel; at < channel + lanes; ++at) {
        mcs_put(window->output.type, pixel, at,
                mcs_finish(&conv->finish, a, biases, at, scalings, at));
        a = b;
        b = c;
        c = d;
    }
}

MCS_INLINE void mcs_conv_row(const mcs_conv_t *conv, mcs_index_t row, uint8_t *output,
                             mcs_source_t input, mcs_source_t weights, mcs_source_t biases,
                             mcs_source_t scalings) {
    const mcs_window_t *window = &conv->window;
    const mcs_index_t rest = window->output_channels % conv->block;
    uint8_t *pixel = mcs_window_output(window, output, row);
    for (mcs_index_t column = 0; column < window->columns.output_size; ++column) {
        mcs_index_t channel = 0;
        for (; channel < window->output_channels - rest; channel += conv->block) {
            mcs_conv_block(conv, row, column, channel, conv->block, pixel, input, weights, channel,
                           biases, scalings);
        }
        if (rest > 0) {
            mcs_conv_block(conv, row, column, channel, rest, pixel, input, weights, channel, biases,
                           scalings);
        }
        pixel += window->output_channels * mcs_type_bytes(window->output.type);
    }
}

#endif
