/* Convolution and dense layers on the DSP extension.
 *
 * The inputs under a window are widened to 16 bits once, into scratch, and then serve every output
 * channel. Two windows are staged together, in turns of four values, so each weight is loaded once
 * for both. Padding is staged as the zero point, which the biases already account for. */
#ifndef MCS_CONV_DSP_H
#define MCS_CONV_DSP_H

#include "mcs_dsp.h"
#include "mcs_taps.h"

#define MCS_DSP_STRAIGHT_VALUES 100

typedef void (*mcs_dot_routine_t)(mcs_source_t stream, const uint8_t *staged, uint8_t *output);

typedef struct {
    mcs_window_t window;
    mcs_clamp_t clamp;
    mcs_dot_routine_t two_pixels, one_pixel;
} mcs_conv_dsp_t;

/* Stages bytes a, b, c, d as the halfwords a, c, b, d. */
MCS_INLINE void mcs_dsp_widen(uint8_t *staged, uint32_t bytes) {
    uint32_t even, odd;
    __asm__("sxtb16 %0, %1" : "=r"(even) : "r"(bytes));
    __asm__("sxtb16 %0, %1, ror #8" : "=r"(odd) : "r"(bytes));
    MCS_WRITE(uint32_t, staged, 0) = even;
    MCS_WRITE(uint32_t, staged, 1) = odd;
}

/* Stages `count` inputs, or padding, from position `first` of the window on. */
MCS_INLINE void mcs_dsp_stage_run(const mcs_window_t *window, uint8_t *staged, mcs_index_t pixels,
                                  mcs_index_t first, mcs_index_t count, mcs_source_t values,
                                  bool is_padding) {
    const int32_t zero_point = window->input.zero_point;
    if (window->input_channels % 4 != 0) {
        for (mcs_index_t i = 0; i < count; ++i) {
            const mcs_index_t position = first + i;
            MCS_WRITE(int16_t, staged, position + (position & ~3) * (pixels - 1)) =
                (int16_t)(is_padding ? zero_point : MCS_READ(int8_t, values, i));
        }
        return;
    }
    staged += 2 * first * pixels;
    if (is_padding) {
        for (mcs_index_t word = 0; word < count / 4; ++word) {
            mcs_dsp_widen(staged + 8 * pixels * word, (uint8_t)zero_point * UINT32_C(0x01010101));
        }
        return;
    }
    MCS_UNROLL(4)
    for (mcs_index_t word = 0; word < count / 4; ++word) {
        mcs_dsp_widen(staged + 8 * pixels * word, MCS_READ(uint32_t, values, word));
    }
}

/* Values that come singly are staged by straight code, if the window is small and has no padding.
 * Returns whether it was. */
MCS_INLINE bool mcs_dsp_stage_inside(const mcs_window_t *window, mcs_index_t row,
                                     mcs_index_t column, mcs_source_t input, uint8_t *staged,
                                     mcs_index_t pixels) {
    const mcs_axis_t *rows = &window->rows, *columns = &window->columns;
    const mcs_index_t channels = window->input_channels, run = columns->taps * channels;
    const mcs_index_t y = window->batches > 1 ? row % rows->output_size : row;
    if (run > 32 || rows->taps > 12 || rows->taps * run > MCS_DSP_STRAIGHT_VALUES ||
        (pixels == 1 && columns->output_size > 1) || !mcs_axis_is_inside(rows, y, y) ||
        !mcs_axis_is_inside(columns, column, column)) {
        return false;
    }
    MCS_UNROLL(12)
    for (mcs_index_t tap_y = 0; tap_y < rows->taps; ++tap_y) {
        const mcs_index_t element =
            ((row - y) / rows->output_size * rows->input_size + mcs_axis_position(rows, y, tap_y)) *
            columns->input_size * channels;
        const mcs_source_t values = mcs_tapped_row(&window->input, input, tap_y, element) +
                                    mcs_axis_position(columns, column, 0) * channels;
        MCS_UNROLL(32)
        for (mcs_index_t i = 0; i < run; ++i) {
            const mcs_index_t position = tap_y * run + i;
            MCS_WRITE(int16_t, staged, position + (position & ~3) * (pixels - 1)) =
                MCS_READ(int8_t, values, i + i / channels * channels * (columns->dilation - 1));
        }
    }
    return true;
}

MCS_INLINE void mcs_dsp_stage_window(const mcs_window_t *window, mcs_index_t row,
                                     mcs_index_t column, mcs_source_t input, uint8_t *staged,
                                     mcs_index_t pixels) {
    const mcs_index_t channels = window->input_channels;
    if (channels % 4 != 0 && mcs_dsp_stage_inside(window, row, column, input, staged, pixels)) {
        return;
    }
    for (mcs_index_t tap_y = 0; tap_y < window->rows.taps; ++tap_y) {
        mcs_source_t line = input;
        const bool has_row = mcs_window_row(window, input, row, tap_y, &line);
        for (mcs_index_t tap_x = 0; tap_x < window->columns.taps; ++tap_x) {
            const mcs_index_t x = mcs_axis_position(&window->columns, column, tap_x);
            const mcs_index_t first = (tap_y * window->columns.taps + tap_x) * channels;
            if (has_row && mcs_axis_holds(&window->columns, x)) {
                mcs_dsp_stage_run(window, staged, pixels, first, channels, line + x * channels,
                                  false);
            } else {
                mcs_dsp_stage_run(window, staged, pixels, first, channels, line, true);
            }
        }
    }
}

MCS_INLINE void mcs_dsp_multiply_row(const mcs_conv_dsp_t *conv, mcs_index_t row, uint8_t *line,
                                     mcs_source_t input, mcs_source_t stream, uint8_t *scratch,
                                     bool is_staged) {
    const mcs_window_t *window = &conv->window;
    const mcs_index_t width = window->columns.output_size;
    for (mcs_index_t column = 0; column < width - width % 2; ++column) {
        if (!is_staged) {
            mcs_dsp_stage_window(window, row, column, input, scratch + 8 * (column & 1), 2);
        }
        if (column & 1) {
            conv->two_pixels(stream, scratch, line + (column - 1) * window->output_channels);
        }
    }
    if (width % 2 != 0) {
        if (!is_staged) {
            mcs_dsp_stage_window(window, row, width - 1, input, scratch, 1);
        }
        conv->one_pixel(stream, scratch, line + (width - 1) * window->output_channels);
    }
}

MCS_INLINE void mcs_conv_dsp_row(const mcs_conv_dsp_t *conv, mcs_index_t row, uint8_t *output,
                                 mcs_source_t input, mcs_source_t stream, uint8_t *scratch) {
    uint8_t *line = mcs_window_output(&conv->window, output, row);
    mcs_dsp_multiply_row(conv, row, line, input, stream, scratch, false);
    mcs_dsp_clamp_row(&conv->window, &conv->clamp, line);
}

#endif
