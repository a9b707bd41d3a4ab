/* Int8 pooling on Helium: maxima of 16 channels at a time, and sums of 8. A window has at most 256
 * taps, so that a sum fits in 16 bits. */
#ifndef MCS_POOL_HELIUM_H
#define MCS_POOL_HELIUM_H

#include "mcs_helium.h"
#include "mcs_pool.h"

typedef mcs_pool_t mcs_pool_helium_t;

/* `count` channels from `channel` on. */
MCS_INLINE void mcs_helium_pool(const mcs_pool_t *pool, mcs_index_t row, mcs_index_t column,
                                mcs_index_t channel, mcs_index_t count, uint8_t *pixel,
                                mcs_source_t input) {
    const mcs_window_t *window = &pool->window;
    const mcs_axis_t *columns = &window->columns;
    const mcs_index_t start = mcs_axis_position(columns, column, 0);
    const bool is_inside = mcs_axis_holds(columns, -1);
    const mcs_index_t left = is_inside ? start : mcs_limit(start, 0, columns->input_size);
    const mcs_index_t width =
        is_inside ? columns->taps : mcs_limit(start + columns->taps, 0, columns->input_size) - left;
    int8x16_t most = vdupq_n_s8((int8_t)pool->clamp.low);
    int16x8_t totals = vdupq_n_s16(0);
    int32_t taps = 0;
    for (mcs_index_t tap_y = 0; tap_y < window->rows.taps; ++tap_y) {
        mcs_source_t line;
        if (!mcs_window_row(window, input, row, tap_y, &line)) {
            continue;
        }
        const int8_t *values = (const int8_t *)line + left * window->input_channels + channel;
        for (mcs_index_t x = 0; x < width; ++x, values += window->input_channels) {
            if (pool->takes_maximum) {
                most = vmaxq_s8(most, count == 16 ? vldrbq_s8(values)
                                                  : vldrbq_z_s8(values, vctp8q((uint32_t)count)));
            } else {
                totals =
                    vaddq_s16(totals, count == 8 ? vldrbq_s16(values)
                                                 : vldrbq_z_s16(values, vctp16q((uint32_t)count)));
            }
        }
        taps += width;
    }
    if (pool->takes_maximum) {
        vstrbq_p_s8((int8_t *)pixel + channel, vminq_s8(most, vdupq_n_s8((int8_t)pool->clamp.high)),
                    vctp8q((uint32_t)count));
        return;
    }
    int16_t sums[8];
    vstrhq_s16(sums, totals);
    for (mcs_index_t i = 0; i < count; ++i) {
        pixel[channel + i] = (uint8_t)mcs_place(mcs_divide_rounded(sums[i], taps), 0, &pool->clamp);
    }
}

MCS_INLINE void mcs_pool_helium_row(const mcs_pool_t *pool, mcs_index_t row, uint8_t *output,
                                    mcs_source_t input) {
    const mcs_index_t channels = pool->window.output_channels, lanes = pool->takes_maximum ? 16 : 8;
    const mcs_index_t whole = channels - channels % lanes;
    uint8_t *pixel = mcs_window_output(&pool->window, output, row);
    for (mcs_index_t column = 0; column < pool->window.columns.output_size;
         ++column, pixel += channels) {
        for (mcs_index_t channel = 0; channel < whole; channel += lanes) {
            mcs_helium_pool(pool, row, column, channel, lanes, pixel, input);
        }
        if (whole < channels) {
            mcs_helium_pool(pool, row, column, whole, channels - whole, pixel, input);
        }
    }
}

#endif
