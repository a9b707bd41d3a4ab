/* int16 depthwise convolution on the DSP extension. The routine knows which columns are padding,
 * and is told in scratch how to move among the lines that are not. See wide_taps.j2. */
#ifndef MCS_DEPTHWISE_WIDE_H
#define MCS_DEPTHWISE_WIDE_H

#include "mcs_wide.h"
#include "mcs_window.h"

typedef struct {
    mcs_window_t window;
    mcs_index_t line_bytes; /* of a block's weights, for one line of taps */
    void (*routine)(mcs_source_t stream, mcs_source_t line, uint8_t *output, const uint8_t *moves);
} mcs_depthwise_wide_t;

MCS_INLINE void mcs_depthwise_wide_row(const mcs_depthwise_wide_t *conv, mcs_index_t row,
                                       uint8_t *output, mcs_source_t input, mcs_source_t stream,
                                       uint8_t *scratch) {
    mcs_source_t first = input, last = input;
    mcs_index_t lines = 0;
    for (mcs_index_t tap_y = 0; tap_y < conv->window.rows.taps; ++tap_y) {
        mcs_source_t line = input;
        if (mcs_window_row(&conv->window, input, row, tap_y, &line)) {
            MCS_WRITE(int32_t, scratch, lines) =
                lines == 0 ? tap_y * conv->line_bytes : 2 * (int32_t)(line - last) + 1;
            first = lines++ == 0 ? line : first;
            last = line;
        }
    }
    MCS_WRITE(int32_t, scratch, lines) = 2 * (int32_t)(first - last);
    conv->routine(stream, first, mcs_window_output(&conv->window, output, row), scratch);
}

#endif
