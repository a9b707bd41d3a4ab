/* Depthwise 3x3 convolution on the DSP extension, for channels in multiples of four.
 *
 * For a run of pixels and four channels, the routine copies three words of each column into
 * scratch. It slides along them one channel at a time, and then copies the results out. */
#ifndef MCS_SLIDING_DSP_H
#define MCS_SLIDING_DSP_H

#include "mcs_dsp.h"
#include "mcs_taps.h"

typedef void (*mcs_slide_routine_t)(mcs_source_t stream, uint8_t *scratch, uint8_t *output,
                                    mcs_index_t channels);

typedef struct {
    mcs_window_t window;
    mcs_clamp_t clamp;
    mcs_index_t pixels;
    mcs_slide_routine_t run;
} mcs_sliding_dsp_t;

/* Scratch starts with this. Then come the columns, the results, and a pixel of zero points. */
typedef struct MCS_ALIASING {
    mcs_source_t lines[3];      /* at the first column that is not padding */
    mcs_index_t steps_bytes[3]; /* 0 for a line of padding */
    uint32_t real_ends;         /* bit 0 for the first column, and bit 1 for the last */
} mcs_slide_plan_t;

MCS_INLINE void mcs_sliding_dsp_row(const mcs_sliding_dsp_t *conv, mcs_index_t row, uint8_t *output,
                                    mcs_source_t input, mcs_source_t stream, uint8_t *scratch) {
    const mcs_window_t *window = &conv->window;
    const mcs_axis_t *columns = &window->columns;
    const mcs_index_t channels = window->input_channels, width = columns->output_size;
    const mcs_index_t last = (conv->pixels - 1) * columns->stride + 2;
    const uint32_t zeros = (uint8_t)window->input.zero_point * UINT32_C(0x01010101);
    mcs_slide_plan_t *plan = (mcs_slide_plan_t *)(void *)scratch;
    uint8_t *staged = scratch + sizeof *plan, *padding = staged + 4 * (3 * last + 3 + conv->pixels);
    uint8_t *line = mcs_window_output(window, output, row);
    for (mcs_index_t tap_y = 0; tap_y < 3; ++tap_y) {
        mcs_source_t pixels = padding;
        const bool has_row = mcs_window_row(window, input, row, tap_y, &pixels);
        if (!has_row) {
            mcs_fill_padding(window, padding, channels);
        }
        plan->lines[tap_y] = pixels;
        plan->steps_bytes[tap_y] = has_row ? channels : 0;
    }
    for (mcs_index_t next = 0, at = 0; next < width; next += conv->pixels) {
        /* The last run overlaps the one before it. */
        const mcs_index_t column =
            width % conv->pixels == 0 ? next : mcs_limit(next, 0, width - conv->pixels);
        const mcs_index_t x = mcs_axis_position(columns, column, 0);
        const bool has_first = x >= 0, has_last = mcs_axis_holds(columns, x + last);
        for (mcs_index_t tap_y = 0; tap_y < 3; ++tap_y) {
            plan->lines[tap_y] += (x + !has_first - at) * plan->steps_bytes[tap_y];
            MCS_WRITE(uint32_t, staged, tap_y) = zeros;
            MCS_WRITE(uint32_t, staged, 3 * last + tap_y) = zeros;
        }
        at = x + !has_first;
        plan->real_ends = has_first + 2U * has_last;
        conv->run(stream, scratch, line + column * channels, channels);
    }
    mcs_dsp_clamp_row(window, &conv->clamp, line);
}

#endif
