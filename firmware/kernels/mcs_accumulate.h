/* Pools or reduces one image as its rows arrive. Unlike in other kernels, `row` counts input rows.
 * Each belongs to one window at most, and the last of a window's rows writes its output row. */
#ifndef MCS_ACCUMULATE_H
#define MCS_ACCUMULATE_H

#include "mcs_sum.h"
#include "mcs_window.h"

typedef struct {
    mcs_window_t window;
    bool takes_maximum;
    /* MEAN, SUM and REDUCE_MAX take off the zero point and scale, where pooling only divides. */
    bool is_reduction, is_sum;
    mcs_scaling_t scaling;
    mcs_clamp_t clamp;
} mcs_accumulate_t;

MCS_INLINE mcs_value_t mcs_accumulate_value(const mcs_accumulate_t *layer, mcs_value_t total,
                                            mcs_value_t value) {
    if (!layer->takes_maximum) {
        total.integer = mcs_add_wrapping(total.integer, value.integer);
        total.real += value.real;
        return total;
    }
    total.integer = value.integer > total.integer ? value.integer : total.integer;
    total.real = value.real > total.real ? value.real : total.real;
    return total;
}

MCS_INLINE mcs_value_t mcs_accumulate_result(const mcs_accumulate_t *layer, mcs_value_t total,
                                             int32_t count) {
    const mcs_window_t *window = &layer->window;
    if (window->input.type == MCS_FLOAT32) {
        total.real = layer->takes_maximum || layer->is_sum ? total.real : total.real / (float)count;
        total.real = layer->is_reduction ? total.real : mcs_limit_real(total.real, &layer->clamp);
    } else if (layer->is_reduction) {
        const int32_t steps =
            layer->takes_maximum ? total.integer : mcs_scale(total.integer, layer->scaling);
        total.integer = mcs_place(steps, window->output.zero_point, &layer->clamp);
    } else {
        const int32_t stored =
            layer->takes_maximum ? total.integer : mcs_divide_rounded(total.integer, count);
        total.integer = mcs_place(stored, 0, &layer->clamp);
    }
    return total;
}

MCS_INLINE void mcs_accumulate_row(const mcs_accumulate_t *layer, mcs_index_t row, uint8_t *output,
                                   mcs_source_t input, uint8_t *sums) {
    const mcs_window_t *window = &layer->window;
    const mcs_axis_t *rows = &window->rows, *columns = &window->columns;
    const mcs_index_t channels = window->input_channels;
    const mcs_index_t y = rows->output_size > 1 ? (row + rows->padding) / rows->stride : 0;
    const mcs_index_t top = mcs_axis_position(rows, y, 0);
    const mcs_index_t first = mcs_limit(top, 0, rows->input_size);
    const mcs_index_t end = mcs_limit(top + rows->taps, 0, rows->input_size);
    if (y >= rows->output_size || row >= end) {
        return;
    }
    const bool is_real = window->input.type == MCS_FLOAT32;
    mcs_operand_t source = window->input;
    source.zero_point = layer->is_reduction ? source.zero_point : 0;
    input += mcs_row_offset(&window->input, row * columns->input_size * channels);
    output = mcs_window_output(window, output, y);
    for (mcs_index_t column = 0; column < columns->output_size; ++column) {
        const mcs_index_t start = mcs_axis_position(columns, column, 0);
        const mcs_index_t left = mcs_limit(start, 0, columns->input_size);
        const mcs_index_t width = mcs_limit(start + columns->taps, 0, columns->input_size) - left;
        for (mcs_index_t channel = 0; channel < channels; ++channel) {
            const mcs_index_t at = column * channels + channel;
            mcs_value_t total = {0, 0};
            if (row > first && is_real) {
                total.real = MCS_WRITE(float, sums, at);
            } else if (row > first) {
                total.integer = MCS_WRITE(int32_t, sums, at);
            } else if (layer->takes_maximum && layer->is_reduction) {
                total = mcs_fetch(&source, input, left * channels + channel);
            } else if (layer->takes_maximum) {
                total.integer = layer->clamp.low;
                total.real = layer->clamp.real_low;
            }
            MCS_EACH(x, width) {
                total = mcs_accumulate_value(
                    layer, total, mcs_fetch(&source, input, (left + x) * channels + channel));
            }
            if (row + 1 < end) {
                mcs_put(is_real ? MCS_FLOAT32 : MCS_INT32, sums, at, total);
            } else {
                mcs_put(window->output.type, output, at,
                        mcs_accumulate_result(layer, total, (end - first) * width));
            }
        }
    }
}

#endif
