/* Average and maximum pooling. Padding takes no part in either. */
#ifndef MCS_POOL_H
#define MCS_POOL_H

#include "mcs_sum.h"
#include "mcs_window.h"

typedef struct {
    mcs_window_t window;
    bool takes_maximum;
    mcs_clamp_t clamp;
} mcs_pool_t;

/* Channels that go through a window together. Compilers write out a tiny window with no loop. */
MCS_INLINE mcs_index_t mcs_pool_lanes(const mcs_pool_t *pool) {
    const mcs_window_t *window = &pool->window;
    const mcs_index_t channels =
        window->rows.taps * window->columns.taps > 4 ? window->output_channels : 1;
    return channels % 4 == 0 ? 4 : channels % 2 == 0 ? 2 : 1;
}

MCS_INLINE void mcs_pool_add(const mcs_pool_t *pool, mcs_value_t *total, mcs_source_t pixels,
                             mcs_index_t index, mcs_index_t lane) {
    const mcs_operand_t *source = &pool->window.input;
    if (lane < mcs_pool_lanes(pool) && source->type == MCS_FLOAT32) {
        const float value = mcs_load_real(source, pixels, index + lane);
        total->real = !pool->takes_maximum  ? total->real + value
                      : value > total->real ? value
                                            : total->real;
    } else if (lane < mcs_pool_lanes(pool)) {
        const int32_t value = mcs_load(source, pixels, index + lane);
        total->integer = !pool->takes_maximum     ? mcs_add_wrapping(total->integer, value)
                         : value > total->integer ? value
                                                  : total->integer;
    }
}

MCS_INLINE void mcs_pool_put(const mcs_pool_t *pool, mcs_value_t total, int32_t count,
                             uint8_t *line, mcs_index_t index, mcs_index_t lane) {
    const mcs_type_t type = pool->window.output.type;
    const mcs_clamp_t *clamp = &pool->clamp;
    if (lane >= mcs_pool_lanes(pool)) {
        return;
    }
    if (type == MCS_FLOAT32) {
        total.real =
            mcs_limit_real(pool->takes_maximum ? total.real : total.real / (float)count, clamp);
    } else if (pool->takes_maximum) {
        total.integer = total.integer > clamp->high ? clamp->high : total.integer;
    } else {
        total.integer =
            mcs_limit(mcs_divide_rounded(total.integer, count), clamp->low, clamp->high);
    }
    mcs_put(type, line, index + lane, total);
}

MCS_INLINE void mcs_pool_block(const mcs_pool_t *pool, mcs_index_t row, mcs_index_t column,
                               mcs_index_t channel, uint8_t *line, mcs_source_t input) {
    const mcs_window_t *window = &pool->window;
    mcs_value_t a = {pool->takes_maximum ? pool->clamp.low : 0,
                     pool->takes_maximum ? pool->clamp.real_low : 0};
    mcs_value_t b = a, c = a, d = a;
    int32_t count = 0;
    for (mcs_index_t tap_y = 0; tap_y < window->rows.taps; ++tap_y) {
        mcs_source_t pixels;
        if (!mcs_window_row(window, input, row, tap_y, &pixels)) {
            continue;
        }
        for (mcs_index_t tap_x = 0; tap_x < window->columns.taps; ++tap_x) {
            const mcs_index_t x = mcs_axis_position(&window->columns, column, tap_x);
            if (mcs_axis_holds(&window->columns, x)) {
                const mcs_index_t index = x * window->input_channels + channel;
                mcs_pool_add(pool, &a, pixels, index, 0);
                mcs_pool_add(pool, &b, pixels, index, 1);
                mcs_pool_add(pool, &c, pixels, index, 2);
                mcs_pool_add(pool, &d, pixels, index, 3);
                ++count;
            }
        }
    }
    const mcs_index_t index = column * window->output_channels + channel;
    mcs_pool_put(pool, a, count, line, index, 0);
    mcs_pool_put(pool, b, count, line, index, 1);
    mcs_pool_put(pool, c, count, line, index, 2);
    mcs_pool_put(pool, d, count, line, index, 3);
}

MCS_INLINE void mcs_pool_row(const mcs_pool_t *pool, mcs_index_t row, uint8_t *output,
                             mcs_source_t input) {
    uint8_t *line = mcs_window_output(&pool->window, output, row);
    for (mcs_index_t column = 0; column < pool->window.columns.output_size; ++column) {
        for (mcs_index_t channel = 0; channel < pool->window.output_channels;
             channel += mcs_pool_lanes(pool)) {
            mcs_pool_block(pool, row, column, channel, line, input);
        }
    }
}

#endif
