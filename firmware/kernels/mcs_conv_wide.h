/* int16 convolution and dense layers on the DSP extension.
 *
 * A window that is one run of whole words is read where it lies. Others are staged in scratch
 * column by column, so that the windows of neighbouring pixels overlap there as they do in the
 * image. */
#ifndef MCS_CONV_WIDE_H
#define MCS_CONV_WIDE_H

#include "mcs_wide.h"
#include "mcs_window.h"

typedef struct {
    mcs_window_t window;
    mcs_index_t pixels; /* of a tile; `rest` takes those that are left of a row */
    mcs_index_t column_values, columns_per_pixel; /* in scratch; 0 if nothing is staged */
    mcs_wide_dot_t tile, rest;
} mcs_conv_wide_t;

MCS_INLINE void mcs_conv_wide_stage_pixel(mcs_index_t channels, uint8_t *staged,
                                          mcs_source_t values, bool is_padding) {
    const mcs_type_t unit = channels % 2 == 0 ? MCS_INT32 : MCS_INT16;
    const mcs_index_t count = channels % 2 == 0 ? channels / 2 : channels;
    MCS_EACH(i, count) {
        mcs_store(unit, staged, i, is_padding ? 0 : mcs_load_from(false, unit, values, i));
    }
}

MCS_INLINE void mcs_conv_wide_stage(const mcs_conv_wide_t *conv, mcs_index_t row,
                                    mcs_index_t column, mcs_index_t pixels, mcs_source_t input,
                                    uint8_t *scratch) {
    const mcs_window_t *window = &conv->window;
    const mcs_axis_t *columns = &window->columns;
    const mcs_index_t channels = window->input_channels;
    const mcs_index_t count = (pixels - 1) * conv->columns_per_pixel + columns->taps;
    const bool is_even = columns->dilation == 1 && conv->columns_per_pixel == columns->stride;
    for (mcs_index_t tap_y = 0; tap_y < window->rows.taps; ++tap_y) {
        mcs_source_t line = input;
        const bool has_row = mcs_window_row(window, input, row, tap_y, &line);
        uint8_t *staged = scratch + 2 * tap_y * channels;
        for (mcs_index_t i = 0; i < count; ++i, staged += 2 * conv->column_values) {
            const mcs_index_t x =
                is_even ? mcs_axis_position(columns, column, i)
                        : mcs_axis_position(columns, column + i / columns->taps, i % columns->taps);
            if (has_row && mcs_axis_holds(columns, x)) {
                mcs_conv_wide_stage_pixel(channels, staged, line + 2 * x * channels, false);
            } else {
                mcs_conv_wide_stage_pixel(channels, staged, line, true);
            }
        }
    }
}

MCS_INLINE void mcs_conv_wide_row(const mcs_conv_wide_t *conv, mcs_index_t row, uint8_t *output,
                                  mcs_source_t input, mcs_source_t stream, uint8_t *scratch) {
    const mcs_window_t *window = &conv->window;
    const mcs_index_t width = window->columns.output_size, rest = width % conv->pixels;
    output = mcs_window_output(window, output, row);
    for (mcs_index_t column = 0; column < width; column += conv->pixels) {
        const bool is_rest = rest > 0 && column == width - rest;
        mcs_source_t vectors = scratch;
        if (conv->column_values > 0) {
            mcs_conv_wide_stage(conv, row, column, is_rest ? rest : conv->pixels, input, scratch);
        } else {
            mcs_window_row(window, input, row, 0, &vectors);
            vectors += 2 * column * window->columns.stride * window->input_channels;
        }
        if (is_rest) {
            conv->rest(stream, vectors, output + 2 * column * window->output_channels);
        } else {
            conv->tile(stream, vectors, output + 2 * column * window->output_channels);
        }
    }
}

#endif
