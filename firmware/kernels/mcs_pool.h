/* Average and maximum pooling. Padding takes no part in either. */
#ifndef MCS_POOL_H
#define MCS_POOL_H

#include "mcs_fixed.h"
#include "mcs_window.h"

typedef struct {
    mcs_window_t window;
    bool takes_maximum;
    mcs_clamp_t clamp;
} mcs_pool_t;

MCS_INLINE void mcs_pool_value(const mcs_pool_t *pool, mcs_index_t row, mcs_index_t column,
                               mcs_index_t channel, uint8_t *line, mcs_source_t input) {
    const mcs_window_t *window = &pool->window;
    const mcs_type_t type = window->input.type;
    int32_t total = pool->takes_maximum ? pool->clamp.low : 0;
    float real_total = pool->takes_maximum ? pool->clamp.real_low : 0;
    int32_t count = 0;
    for (mcs_index_t tap_y = 0; tap_y < window->rows.taps; ++tap_y) {
        mcs_source_t pixels;
        if (!mcs_window_row(window, input, row, tap_y, &pixels)) {
            continue;
        }
        for (mcs_index_t tap_x = 0; tap_x < window->columns.taps; ++tap_x) {
            const mcs_index_t x = mcs_axis_position(&window->columns, column, tap_x);
            if (!mcs_axis_holds(&window->columns, x)) {
                continue;
            }
            const mcs_index_t index = x * window->input_channels + channel;
            if (type == MCS_FLOAT32) {
                const float value = MCS_READ(float, pixels, index);
                real_total = !pool->takes_maximum ? real_total + value
                             : value > real_total ? value
                                                  : real_total;
            } else {
                const int32_t value = mcs_load(type, pixels, index);
                total = !pool->takes_maximum ? mcs_add_wrapping(total, value)
                        : value > total      ? value
                                             : total;
            }
            ++count;
        }
    }
    const mcs_index_t index = column * window->output_channels + channel;
    if (type == MCS_FLOAT32) {
        const float result = pool->takes_maximum ? real_total : real_total / (float)count;
        MCS_WRITE(float, line, index) = mcs_limit_real(result, &pool->clamp);
    } else {
        const int32_t result = pool->takes_maximum ? total : mcs_divide_rounded(total, count);
        mcs_store(type, line, index, mcs_limit(result, pool->clamp.low, pool->clamp.high));
    }
}

MCS_INLINE void mcs_pool_row(const mcs_pool_t *pool, mcs_index_t row, uint8_t *output,
                             mcs_source_t input) {
    uint8_t *line = mcs_window_output(&pool->window, output, row);
    for (mcs_index_t column = 0; column < pool->window.columns.output_size; ++column) {
        for (mcs_index_t channel = 0; channel < pool->window.output_channels; ++channel) {
            mcs_pool_value(pool, row, column, channel, line, input);
        }
    }
}

#endif
