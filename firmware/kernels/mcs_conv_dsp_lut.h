/* mcs_conv_dsp.h with compressed weights. The stream of one block of filters at a time is rebuilt
 * in scratch, after the staged inputs, and then serves every row. */
#ifndef MCS_CONV_DSP_LUT_H
#define MCS_CONV_DSP_LUT_H

#include "mcs_conv_dsp.h"
#include "mcs_lut.h"

typedef struct {
    mcs_conv_dsp_t conv;
    mcs_index_t blocks;
    mcs_lut_t lut;
    mcs_index_t block;
    bool is_merged;
    mcs_index_t own_words; /* of each channel's constants: all four, or with one scaling its bias */
} mcs_conv_dsp_lut_t;

MCS_INLINE uint8_t *mcs_dsp_lut_stream(const mcs_conv_dsp_t *conv, uint8_t *scratch) {
    return scratch + 2 * conv->lanes * conv->lane_depth;
}

MCS_INLINE mcs_index_t mcs_dsp_lut_first(const mcs_conv_dsp_lut_t *layer, mcs_index_t block) {
    return mcs_limit(block * layer->block, 0, layer->conv.window.output_channels - layer->block);
}

MCS_INLINE void mcs_conv_dsp_lut_load(const mcs_conv_dsp_lut_t *layer, mcs_index_t block,
                                      mcs_source_t indices, mcs_source_t tables,
                                      mcs_source_t constants, uint8_t *scratch) {
    const mcs_lut_t *lut = &layer->lut;
    const mcs_conv_dsp_t *conv = &layer->conv;
    const mcs_index_t depth =
        conv->lane_depth * (conv->shares_columns ? conv->window.columns.taps : 1);
    const mcs_index_t opening_words = 4 - layer->own_words, first = mcs_dsp_lut_first(layer, block);
    uint8_t *stream = mcs_dsp_lut_stream(conv, scratch);
    for (mcs_index_t word = 0; word < opening_words; ++word, stream += 4) {
        MCS_WRITE(uint32_t, stream, 0) = MCS_READ(uint32_t, constants, word);
    }
    indices += block * layer->block * depth * lut->bits / 8;
    for (mcs_index_t channel = first; channel < first + layer->block; channel += 2) {
        const mcs_source_t lows = tables + channel * lut->table_stride,
                           highs = lows + lut->table_stride;
        /* Four pairs fill whole bytes, so each round knows its shifts when it is compiled. */
        for (mcs_index_t at = 0; at < depth; at += 4, indices += lut->bits) {
            mcs_index_reader_t reader = {indices, 0, 0};
            MCS_UNROLL(4)
            for (mcs_index_t i = 0; i < 4; ++i) {
                const int32_t low = MCS_READ(int8_t, lows, mcs_next_index(lut, &reader));
                const int32_t high = MCS_READ(int8_t, highs, mcs_next_index(lut, &reader));
                MCS_WRITE(int16_t, stream, at + i) =
                    (int16_t)(256 * high + (layer->is_merged ? low : low & 0xFF));
            }
        }
        stream += 2 * depth;
        for (mcs_index_t word = 0; word < 2 * layer->own_words; ++word, stream += 4) {
            MCS_WRITE(uint32_t, stream, 0) =
                MCS_READ(uint32_t, constants, opening_words + channel * layer->own_words + word);
        }
    }
}

MCS_INLINE void mcs_conv_dsp_lut_row(const mcs_conv_dsp_lut_t *layer, mcs_index_t block,
                                     mcs_index_t row, uint8_t *output, mcs_source_t input,
                                     mcs_source_t indices, mcs_source_t tables,
                                     mcs_source_t constants, uint8_t *scratch) {
    const mcs_window_t *window = &layer->conv.window;
    /* A layer whose inputs are all staged at once need not stage them again. */
    const bool is_staged = block > 0 && window->batches * window->rows.output_size == 1 &&
                           window->columns.output_size == layer->conv.pixels;
    uint8_t *line = mcs_window_output(window, output, row);
    (void)indices, (void)tables, (void)constants;
    mcs_dsp_multiply_row(&layer->conv, row, line + mcs_dsp_lut_first(layer, block), input,
                         mcs_dsp_lut_stream(&layer->conv, scratch), scratch, is_staged);
    if (block == layer->blocks - 1) {
        mcs_dsp_clamp_row(window, &layer->conv.clamp, line);
    }
}

#endif
