/* Portable convolution with compressed weights. One block of filters at a time is expanded into
 * scratch, and then serves every row. */
#ifndef MCS_CONV_LUT_H
#define MCS_CONV_LUT_H

#include "mcs_conv.h"
#include "mcs_lut.h"

typedef struct {
    mcs_conv_t conv;
    mcs_index_t blocks;
    mcs_lut_t lut;
} mcs_conv_lut_t;

MCS_INLINE void mcs_conv_lut_load(const mcs_conv_lut_t *layer, mcs_index_t block,
                                  mcs_source_t indices, mcs_source_t tables, uint8_t *scratch) {
    const mcs_window_t *window = &layer->conv.window;
    const mcs_index_t depth = window->rows.taps * window->columns.taps * window->input_channels;
    const mcs_index_t first = block * layer->conv.block;
    const mcs_index_t lanes = mcs_limit(window->output_channels - first, 1, layer->conv.block);
    const mcs_type_t type = layer->conv.finish.sum_type == MCS_FLOAT32 ? MCS_FLOAT32 : MCS_INT8;
    mcs_index_reader_t reader = {
        indices + block * ((layer->conv.block * depth * layer->lut.bits + 7) / 8), 0, 0};
    for (mcs_index_t at = 0; at < depth * lanes; at += lanes) {
        for (mcs_index_t lane = 0; lane < lanes; ++lane) {
            mcs_move(type, scratch, at + lane, tables,
                     (first + lane) * layer->lut.table_stride +
                         mcs_next_index(&layer->lut, &reader));
        }
    }
}

MCS_INLINE void mcs_conv_lut_row(const mcs_conv_lut_t *layer, mcs_index_t block, mcs_index_t row,
                                 uint8_t *output, mcs_source_t input, mcs_source_t indices,
                                 mcs_source_t tables, mcs_source_t biases, mcs_source_t scalings,
                                 uint8_t *scratch) {
    const mcs_conv_t *conv = &layer->conv;
    const mcs_index_t channels = conv->window.output_channels, rest = channels % conv->block;
    uint8_t *pixel = mcs_window_output(&conv->window, output, row);
    (void)indices, (void)tables;
    for (mcs_index_t column = 0; column < conv->window.columns.output_size; ++column) {
        if (rest > 0 && block == layer->blocks - 1) {
            mcs_conv_block(conv, row, column, channels - rest, rest, pixel, input,
                           MCS_SOURCE(scratch), 0, biases, scalings);
        } else {
            mcs_conv_block(conv, row, column, block * conv->block, conv->block, pixel, input,
                           MCS_SOURCE(scratch), 0, biases, scalings);
        }
        pixel += channels * mcs_type_bytes(conv->window.output.type);
    }
}

#endif
