/* Sliding windows over NHWC images. Rows are counted through all the images of a batch. */
#ifndef MCS_WINDOW_H
#define MCS_WINDOW_H

#include "mcs_memory.h"

/* Output i reads inputs i * stride - padding + tap * dilation; those outside are padding.
 * Transposed convolution has its inputs `spacing` apart, with padding between them too. */
typedef struct {
    mcs_index_t input_size, output_size, taps, stride, dilation, padding, spacing;
} mcs_axis_t;

typedef struct {
    mcs_operand_t input, output;
    mcs_index_t batches, input_channels, output_channels;
    mcs_axis_t rows, columns;
} mcs_window_t;

MCS_INLINE mcs_index_t mcs_axis_position(const mcs_axis_t *axis, mcs_index_t output,
                                         mcs_index_t tap) {
    const mcs_index_t position = output * axis->stride - axis->padding + tap * axis->dilation;
    if (axis->spacing > 1) {
        return position % axis->spacing == 0 ? position / axis->spacing : -1;
    }
    return position;
}

/* Folds to true for an axis whose windows never reach the padding. */
MCS_INLINE bool mcs_axis_holds(const mcs_axis_t *axis, mcs_index_t position) {
    const mcs_index_t last = mcs_axis_position(axis, axis->output_size - 1, axis->taps - 1);
    return (axis->padding == 0 && axis->spacing == 1 && last < axis->input_size) ||
           (uint32_t)position < (uint32_t)axis->input_size;
}

/* Finds the input row that this tap of an output row reads; false where it reads padding. */
MCS_INLINE bool mcs_window_row(const mcs_window_t *window, mcs_source_t input, mcs_index_t row,
                               mcs_index_t tap, mcs_source_t *found) {
    const mcs_index_t image = window->batches > 1 ? row / window->rows.output_size : 0;
    const mcs_index_t y =
        mcs_axis_position(&window->rows, row - image * window->rows.output_size, tap);
    if (!mcs_axis_holds(&window->rows, y)) {
        return false;
    }
    const mcs_index_t row_elements = window->columns.input_size * window->input_channels;
    *found = mcs_tapped_row(&window->input, input, tap,
                            (image * window->rows.input_size + y) * row_elements);
    return true;
}

MCS_INLINE uint8_t *mcs_window_output(const mcs_window_t *window, uint8_t *output,
                                      mcs_index_t row) {
    const mcs_index_t row_elements = window->columns.output_size * window->output_channels;
    return output + mcs_row_offset(&window->output, row * row_elements);
}

#endif
