/* Nearest and bilinear resizing. `taps` has three words for each output row and then for each
 * column: two inputs, and the share of the second, as a float or with 10 fraction bits. */
#ifndef MCS_RESIZE_H
#define MCS_RESIZE_H

#include "mcs_fixed.h"

#define MCS_RESIZE_FRACTION_BITS 10

typedef struct {
    mcs_operand_t input, output;
    mcs_index_t input_height, input_width, output_height, output_width, channels;
    bool interpolates;
} mcs_resize_t;

MCS_INLINE void mcs_resize_row(const mcs_resize_t *resize, mcs_index_t row, uint8_t *output,
                               mcs_source_t input, mcs_source_t taps) {
    const mcs_operand_t *source = &resize->input;
    const mcs_type_t type = resize->output.type;
    const mcs_index_t channels = resize->channels, row_elements = resize->input_width * channels;
    const mcs_index_t first_row = row / resize->output_height * resize->input_height;
    const mcs_index_t y = 3 * (row % resize->output_height);
    const mcs_source_t upper = mcs_tapped_row(
        source, input, 0, (first_row + MCS_READ_CONSTANT(int32_t, taps, y)) * row_elements);
    const mcs_source_t lower = mcs_tapped_row(
        source, input, 1, (first_row + MCS_READ_CONSTANT(int32_t, taps, y + 1)) * row_elements);
    output += mcs_row_offset(&resize->output, row * resize->output_width * channels);
    for (mcs_index_t column = 0; column < resize->output_width; ++column) {
        const mcs_index_t x = 3 * (resize->output_height + column);
        mcs_index_t left = MCS_READ_CONSTANT(int32_t, taps, x) * channels;
        mcs_index_t right = MCS_READ_CONSTANT(int32_t, taps, x + 1) * channels;
        for (mcs_index_t at = column * channels; at < (column + 1) * channels;
             ++at, ++left, ++right) {
            if (!resize->interpolates) {
                mcs_move_from(source->is_constant, type, output, at, upper, left);
            } else if (type == MCS_FLOAT32) {
                const float down = MCS_READ_CONSTANT(float, taps, y + 2),
                            across = MCS_READ_CONSTANT(float, taps, x + 2);
                MCS_WRITE(float, output, at) =
                    mcs_load_real(source, upper, left) * (1 - down) * (1 - across) +
                    mcs_load_real(source, lower, left) * down * (1 - across) +
                    mcs_load_real(source, upper, right) * (1 - down) * across +
                    mcs_load_real(source, lower, right) * down * across;
            } else {
                const int32_t one = INT32_C(1) << MCS_RESIZE_FRACTION_BITS;
                const int32_t down = MCS_READ_CONSTANT(int32_t, taps, y + 2),
                              across = MCS_READ_CONSTANT(int32_t, taps, x + 2);
                const int32_t top = mcs_load(source, upper, left) * (one - across) +
                                    mcs_load(source, upper, right) * across;
                const int32_t bottom = mcs_load(source, lower, left) * (one - across) +
                                       mcs_load(source, lower, right) * across;
                const int32_t total = top * (one - down) + bottom * down;
                mcs_store(type, output, at,
                          mcs_shift_right_rounded(total, 2 * MCS_RESIZE_FRACTION_BITS));
            }
        }
    }
}

#endif
