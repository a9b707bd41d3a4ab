/* Convolution and dense layers on Helium.
 *
 * The routines multiply bytes that lie side by side. Where a window's inputs do not, they are
 * copied into scratch, after a pointer for each row of taps. Padding is copied as the zero point,
 * which the biases already account for. */
#ifndef MCS_CONV_HELIUM_H
#define MCS_CONV_HELIUM_H

#include "mcs_helium.h"
#include "mcs_taps.h"

typedef void (*mcs_helium_dot_t)(mcs_source_t stream, mcs_source_t inputs, uint8_t *output);

typedef struct {
    mcs_window_t window;
    mcs_index_t groups, group_stream_bytes;
    mcs_index_t staged_bytes; /* of one window; 0 where `two_pixels` runs along the input itself */
    mcs_helium_dot_t two_pixels, one_pixel;
} mcs_conv_helium_t;

MCS_INLINE void mcs_helium_stage(const mcs_conv_helium_t *conv, const mcs_tap_t *lines,
                                 bool has_all_lines, mcs_index_t column, mcs_index_t group,
                                 uint8_t *staged) {
    const mcs_window_t *window = &conv->window;
    const mcs_axis_t *columns = &window->columns;
    const mcs_index_t channels = window->input_channels, depth = channels / conv->groups;
    const mcs_index_t line_bytes = columns->taps * depth, x = mcs_axis_position(columns, column, 0);
    const bool is_run = conv->groups == 1 && columns->dilation == 1 && columns->spacing == 1;
    if (is_run && has_all_lines && mcs_axis_is_inside(columns, column, column)) {
        MCS_UNROLL(3)
        for (mcs_index_t tap_y = 0; tap_y < window->rows.taps; ++tap_y) {
            mcs_helium_copy(staged + tap_y * line_bytes, lines[tap_y] + x * channels, line_bytes);
        }
        return;
    }
    mcs_helium_fill(staged, window->input.zero_point, conv->staged_bytes);
    const mcs_index_t first = mcs_limit(-x, 0, columns->taps);
    const mcs_index_t count = mcs_limit(columns->input_size - x, 0, columns->taps) - first;
    for (mcs_index_t tap_y = 0; tap_y < window->rows.taps; ++tap_y, staged += line_bytes) {
        const mcs_source_t line = lines[tap_y];
        if (line == MCS_NO_SOURCE) {
            continue;
        }
        if (is_run && line_bytes <= MCS_VECTOR_BYTES) {
            const mve_pred16_t inside = vctp8q((uint32_t)(count * depth));
            vstrbq_p_u8(staged + first * depth, vldrbq_z_u8(line + (x + first) * depth, inside),
                        inside);
            continue;
        }
        for (mcs_index_t tap_x = 0; tap_x < columns->taps; ++tap_x) {
            const mcs_index_t at = mcs_axis_position(columns, column, tap_x);
            if (mcs_axis_holds(columns, at)) {
                mcs_helium_copy(staged + tap_x * depth, line + at * channels + group * depth,
                                depth);
            }
        }
    }
}

/* `line` is where the first of the stream's channels goes. */
MCS_INLINE void mcs_helium_multiply_row(const mcs_conv_helium_t *conv, mcs_index_t row,
                                        mcs_index_t group, uint8_t *line, mcs_source_t input,
                                        mcs_source_t stream, uint8_t *scratch) {
    const mcs_window_t *window = &conv->window;
    const mcs_index_t width = window->columns.output_size, channels = window->output_channels;
    mcs_source_t last = input;
    if (conv->staged_bytes == 0) {
        mcs_window_row(window, input, row, 0, &last);
        last += group * (window->input_channels / conv->groups);
        if (width > 1) {
            conv->two_pixels(stream, last, line);
        }
        last += (width - 1) * window->columns.stride * window->input_channels;
    } else {
        mcs_tap_t *lines = (mcs_tap_t *)(void *)scratch;
        uint8_t *staged = (uint8_t *)(lines + window->rows.taps);
        const bool has_all_lines = mcs_point_lines(window, input, row, lines);
        for (mcs_index_t column = 0; column < width; ++column) {
            mcs_helium_stage(conv, lines, has_all_lines, column, group,
                             staged + (column & 1) * conv->staged_bytes);
            if (column & 1) {
                conv->two_pixels(stream, staged, line + (column - 1) * channels);
            }
        }
        last = staged;
    }
    if (width % 2 != 0) {
        conv->one_pixel(stream, last, line + (width - 1) * channels);
    }
}

MCS_INLINE void mcs_conv_helium_row(const mcs_conv_helium_t *conv, mcs_index_t row, uint8_t *output,
                                    mcs_source_t input, mcs_source_t stream, uint8_t *scratch) {
    uint8_t *line = mcs_window_output(&conv->window, output, row);
    for (mcs_index_t group = 0; group < conv->groups; ++group) {
        mcs_helium_multiply_row(conv, row, group,
                                line + group * (conv->window.output_channels / conv->groups), input,
                                stream + group * conv->group_stream_bytes, scratch);
    }
}

#endif
