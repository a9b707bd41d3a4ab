/* Convolution and dense layers on the DSP extension.
 *
 * The inputs under a tile of up to four windows are widened to 16 bits once, into scratch, and then
 * serve every output channel, so each weight is loaded once for the tile. They are staged in lanes
 * that take turns word by word: one for each window, or for each column where windows share those.
 * Padding is staged as the zero point, which the biases already account for. */
#ifndef MCS_CONV_DSP_H
#define MCS_CONV_DSP_H

#include "mcs_dsp.h"
#include "mcs_taps.h"

#define MCS_DSP_MOST_LANES 12

typedef void (*mcs_dot_routine_t)(mcs_source_t stream, const uint8_t *staged, uint8_t *output,
                                  mcs_index_t staged_bytes);

typedef struct {
    mcs_window_t window;
    mcs_clamp_t clamp;
    mcs_index_t pixels, lanes;
    bool shares_columns;
    mcs_index_t lane_depth; /* in halfwords */
    /* The last tile of a row overlaps the one before it. `rest` takes only its new pixels. */
    mcs_dot_routine_t whole, rest;
} mcs_conv_dsp_t;

typedef struct {
    mcs_index_t count, all; /* those to stage, of all that take turns */
    mcs_index_t step;       /* in columns of the input */
    /* The first so many may lie in the padding, and those from this one on. */
    mcs_index_t early, late;
} mcs_dsp_lanes_t;

MCS_INLINE uint32_t mcs_dsp_even_bytes(uint32_t bytes) {
    uint32_t halfwords;
    __asm__("sxtb16 %0, %1" : "=r"(halfwords) : "r"(bytes));
    return halfwords;
}

MCS_INLINE uint32_t mcs_dsp_odd_bytes(uint32_t bytes) {
    uint32_t halfwords;
    __asm__("sxtb16 %0, %1, ror #8" : "=r"(halfwords) : "r"(bytes));
    return halfwords;
}

/* Keeps the loads before it together, where they overlap. */
#define MCS_DSP_FENCE() __asm__ volatile("" : : : "memory")
/* Has two values computed here, as the compiler would put that off and run out of registers. */
#define MCS_DSP_SETTLE(one, other) __asm__ volatile("" : "+r"(one), "+r"(other) : : "memory")

MCS_INLINE uint8_t *mcs_dsp_staged_at(uint8_t *staged, mcs_index_t lanes, mcs_index_t place) {
    return staged + 4 * lanes * (place >> 1) + 2 * (place & 1);
}

/* Stages one pixel's channels in every lane, from `place` on. The first lane has column `x` of the
 * line, or all have padding. The bytes a, b, c, d of a whole word become a, c, b, d. */
MCS_INLINE void mcs_dsp_stage_tap(const mcs_window_t *window, mcs_dsp_lanes_t lanes, bool has_line,
                                  mcs_source_t line, mcs_index_t x, uint8_t *staged,
                                  mcs_index_t place) {
    const mcs_index_t channels = window->input_channels, unit = channels % 4 == 0 ? 4 : 1;
    const uint32_t zeros = unit == 4 ? (uint8_t)window->input.zero_point * UINT32_C(0x01010101)
                                     : (uint32_t)window->input.zero_point;
    uint8_t *target = mcs_dsp_staged_at(staged, lanes.all, unit == 4 ? place & ~1 : place);
    if (!has_line) {
        for (mcs_index_t channel = 0; channel < channels; channel += unit == 4 ? 2 : 1) {
            target = mcs_dsp_staged_at(staged, lanes.all, place + channel);
            MCS_UNROLL(12)
            for (mcs_index_t lane = 0; lane < lanes.count; ++lane) {
                if (unit == 4) {
                    MCS_WRITE(uint32_t, target, lane) = mcs_dsp_even_bytes(zeros);
                } else {
                    MCS_WRITE(uint16_t, target, 2 * lane) = (uint16_t)zeros;
                }
            }
        }
        return;
    }
    for (mcs_index_t channel = 0; channel < channels; channel += unit) {
        const mcs_source_t first = line + (x * channels + channel);
        uint32_t values[MCS_DSP_MOST_LANES];
        MCS_UNROLL(12)
        for (mcs_index_t lane = 0; lane < lanes.count; ++lane) {
            const mcs_source_t source = first + lane * lanes.step * channels;
            const bool is_padding =
                (lane < lanes.early || lane >= lanes.late) &&
                (uint32_t)(x + lane * lanes.step) >= (uint32_t)window->columns.input_size;
            values[lane] = is_padding  ? zeros
                           : unit == 4 ? MCS_READ(uint32_t, source, 0)
                                       : (uint32_t)MCS_READ(int8_t, source, 0);
        }
        MCS_DSP_FENCE();
        MCS_UNROLL(12)
        for (mcs_index_t lane = 0; lane < lanes.count; ++lane) {
            if (unit == 4) {
                MCS_WRITE(uint32_t, target, lane) = mcs_dsp_even_bytes(values[lane]);
                MCS_WRITE(uint32_t, target, lanes.all + lane) = mcs_dsp_odd_bytes(values[lane]);
            } else {
                MCS_WRITE(uint16_t, target, 2 * lane) = (uint16_t)values[lane];
            }
        }
        target += unit == 4 ? 8 * lanes.all : (place + channel) & 1 ? 4 * lanes.all - 2 : 2;
    }
}

/* A transposed convolution that is compressed, or has no room for its own kernel, stages its gaps.
 */
MCS_INLINE void mcs_dsp_stage_spaced(const mcs_conv_dsp_t *conv, bool has_line, mcs_source_t line,
                                     mcs_index_t column, mcs_index_t tap_x, uint8_t *staged,
                                     mcs_index_t place) {
    const mcs_window_t *window = &conv->window;
    for (mcs_index_t lane = 0; lane < conv->lanes; ++lane) {
        const mcs_index_t x = mcs_axis_position(&window->columns, column + lane, tap_x);
        const mcs_dsp_lanes_t one = {1, conv->lanes, 0, 0, 1};
        mcs_dsp_stage_tap(window, one, has_line && mcs_axis_holds(&window->columns, x), line, x,
                          staged + 4 * lane, place);
    }
}

MCS_INLINE void mcs_dsp_stage_tile(const mcs_conv_dsp_t *conv, mcs_index_t row, mcs_index_t column,
                                   mcs_source_t input, uint8_t *staged) {
    const mcs_window_t *window = &conv->window;
    const mcs_axis_t *columns = &window->columns;
    const mcs_index_t taps = conv->shares_columns ? 1 : columns->taps;
    const mcs_index_t step = conv->shares_columns ? 1 : columns->stride;
    const mcs_index_t room =
        columns->input_size -
        mcs_axis_position(columns, columns->output_size - conv->pixels, taps - 1);
    const mcs_dsp_lanes_t lanes = {conv->lanes, conv->lanes, step,
                                   (columns->padding + step - 1) / step, (room + step - 1) / step};
    mcs_index_t place = 0;
    for (mcs_index_t tap_y = 0; tap_y < window->rows.taps; ++tap_y) {
        mcs_source_t line = input;
        const bool has_line = mcs_window_row(window, input, row, tap_y, &line);
        for (mcs_index_t tap_x = 0; tap_x < taps; ++tap_x, place += window->input_channels) {
            if (columns->spacing == 1) {
                mcs_dsp_stage_tap(window, lanes, has_line, line,
                                  mcs_axis_position(columns, column, tap_x), staged, place);
            } else {
                mcs_dsp_stage_spaced(conv, has_line, line, column, tap_x, staged, place);
            }
        }
    }
    for (; place < conv->lane_depth; ++place) {
        MCS_UNROLL(12)
        for (mcs_index_t lane = 0; lane < conv->lanes; ++lane) {
            MCS_WRITE(uint16_t, mcs_dsp_staged_at(staged, conv->lanes, place), 2 * lane) = 0;
        }
    }
}

MCS_INLINE void mcs_dsp_multiply_row(const mcs_conv_dsp_t *conv, mcs_index_t row, uint8_t *line,
                                     mcs_source_t input, mcs_source_t stream, uint8_t *scratch,
                                     bool is_staged) {
    const mcs_window_t *window = &conv->window;
    const mcs_index_t width = window->columns.output_size, last = width - conv->pixels;
    const mcs_index_t staged_bytes = 2 * conv->lanes * conv->lane_depth;
    for (mcs_index_t next = 0; next < width; next += conv->pixels) {
        const bool overlaps = width % conv->pixels != 0 && next > last;
        if (!is_staged) {
            mcs_dsp_stage_tile(conv, row, overlaps ? last : next, input, scratch);
        }
        if (overlaps && conv->rest) {
            const mcs_index_t lanes_done = (conv->pixels - width % conv->pixels) *
                                           (conv->shares_columns ? window->columns.stride : 1);
            conv->rest(stream, scratch + 4 * lanes_done, line + next * window->output_channels,
                       staged_bytes);
        } else {
            conv->whole(stream, scratch, line + (overlaps ? last : next) * window->output_channels,
                        staged_bytes);
        }
    }
}

MCS_INLINE void mcs_conv_dsp_row(const mcs_conv_dsp_t *conv, mcs_index_t row, uint8_t *output,
                                 mcs_source_t input, mcs_source_t stream, uint8_t *scratch) {
    uint8_t *line = mcs_window_output(&conv->window, output, row);
    mcs_dsp_multiply_row(conv, row, line, input, stream, scratch, false);
    mcs_dsp_clamp_row(&conv->window, &conv->clamp, line);
}

#endif
