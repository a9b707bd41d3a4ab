/* Tables in scratch that say where a window's taps are, so that inner loops check no bounds. */
#ifndef MCS_TAPS_H
#define MCS_TAPS_H

#include "mcs_window.h"

/* Scratch is aligned only to words, and the host's pointers are longer. */
#if defined(__GNUC__) && __SIZEOF_POINTER__ > 4
typedef mcs_source_t MCS_ALIASING __attribute__((aligned(4))) mcs_tap_t;
#else
typedef mcs_source_t MCS_ALIASING mcs_tap_t;
#endif

MCS_INLINE bool mcs_axis_is_padded(const mcs_axis_t *axis) {
    return !mcs_axis_holds(axis, -1);
}

/* Writes zero points for the taps in the padding to read, in whole words, if there are any. */
MCS_INLINE void mcs_fill_padding(const mcs_window_t *window, uint8_t *padding, mcs_index_t count) {
    if (mcs_axis_is_padded(&window->rows) || mcs_axis_is_padded(&window->columns)) {
        for (mcs_index_t word = 0; word < (count + 3) / 4; ++word) {
            MCS_WRITE(uint32_t, padding, word) =
                (uint8_t)window->input.zero_point * UINT32_C(0x01010101);
        }
    }
}

/* Whether outputs from `first` to `last` read no padding along the axis. */
MCS_INLINE bool mcs_axis_is_inside(const mcs_axis_t *axis, mcs_index_t first, mcs_index_t last) {
    return axis->spacing == 1 && mcs_axis_holds(axis, mcs_axis_position(axis, first, 0)) &&
           mcs_axis_holds(axis, mcs_axis_position(axis, last, axis->taps - 1));
}

/* Finds the input row of each row of taps, or MCS_NO_SOURCE. Returns whether all have one. */
MCS_INLINE bool mcs_point_lines(const mcs_window_t *window, mcs_source_t input, mcs_index_t row,
                                mcs_tap_t *lines) {
    bool has_all = true;
    for (mcs_index_t tap_y = 0; tap_y < window->rows.taps; ++tap_y) {
        mcs_source_t line = MCS_NO_SOURCE;
        has_all &= mcs_window_row(window, input, row, tap_y, &line);
        lines[tap_y] = line;
    }
    return has_all;
}

/* Points each tap of one window at its pixel, or at `padding`. Returns how many windows from this
 * one on are served by moving every pointer along by the stride. */
MCS_INLINE mcs_index_t mcs_point_taps(const mcs_window_t *window, mcs_source_t input,
                                      mcs_index_t row, mcs_index_t column, mcs_source_t padding,
                                      mcs_tap_t *taps) {
    const mcs_axis_t *columns = &window->columns;
    bool is_inside = mcs_axis_is_inside(columns, column, column);
    MCS_UNROLL(3)
    for (mcs_index_t tap_y = 0; tap_y < window->rows.taps; ++tap_y) {
        mcs_source_t line = input;
        const bool has_row = mcs_window_row(window, input, row, tap_y, &line);
        is_inside &= has_row;
        MCS_UNROLL(5)
        for (mcs_index_t tap_x = 0; tap_x < columns->taps; ++tap_x) {
            const mcs_index_t x = mcs_axis_position(columns, column, tap_x);
            *taps++ =
                has_row && mcs_axis_holds(columns, x) ? line + x * window->input_channels : padding;
        }
    }
    const mcs_index_t room =
        columns->input_size - 1 - mcs_axis_position(columns, 0, columns->taps - 1);
    const mcs_index_t end = room / columns->stride + 1;
    return is_inside ? (end < columns->output_size ? end : columns->output_size) - column : 1;
}

#endif
