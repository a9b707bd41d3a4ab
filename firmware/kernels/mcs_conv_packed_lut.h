/* mcs_conv_packed.h with compressed weights. One block of filters at a time is expanded into
 * scratch, after the totals, and then serves every row. The last block overlaps the one before it.
 *
 * The tables hold weights plus 128. The indices of each chunk of a tile are padded to a multiple of
 * eight. The constants open with the blanks: places that are staged twice or not at all, whose
 * values are in no table. Each is a word of its chunk, its place and its value. */
#ifndef MCS_CONV_PACKED_LUT_H
#define MCS_CONV_PACKED_LUT_H

#include "mcs_conv_packed.h"
#include "mcs_lut.h"

typedef struct {
    mcs_conv_packed_t conv;
    mcs_index_t blocks;
    mcs_lut_t lut;
    mcs_index_t blanks;
} mcs_conv_packed_lut_t;

MCS_INLINE uint8_t *mcs_packed_lut_weights(const mcs_conv_packed_t *conv, uint8_t *scratch) {
    return scratch + conv->totals_offset + 4 * mcs_packed_pixels(conv) * conv->block;
}

MCS_INLINE mcs_index_t mcs_packed_lut_first(const mcs_conv_packed_t *conv, mcs_index_t block) {
    return mcs_limit(block * conv->block, 0, conv->window.output_channels - conv->block);
}

MCS_INLINE void mcs_conv_packed_lut_load(const mcs_conv_packed_lut_t *layer, mcs_index_t block,
                                         mcs_source_t indices, mcs_source_t tables,
                                         mcs_source_t constants, uint8_t *scratch) {
    const mcs_conv_packed_t *conv = &layer->conv;
    const mcs_lut_t *lut = &layer->lut;
    const mcs_index_t lanes = conv->lanes, tile_bytes = lanes * conv->chunk_depth;
    uint8_t *weights = mcs_packed_lut_weights(conv, scratch), *tile = weights;
    indices += block * (conv->block / lanes * conv->chunks * ((tile_bytes + 7) / 8) * lut->bits);
    tables += mcs_packed_lut_first(conv, block) * lut->table_stride;
    for (mcs_index_t chunk = 0; chunk < conv->chunks; ++chunk) {
        for (mcs_index_t channel = 0; channel < conv->block; channel += lanes, tile += tile_bytes) {
            const mcs_source_t own = tables + channel * lut->table_stride;
            /* Eight indices fill whole bytes, so each round knows its shifts when it is compiled.
             */
            for (uint8_t *target = tile; target < tile + tile_bytes; target += 8) {
                mcs_index_reader_t reader = {indices, 0, 0};
                MCS_UNROLL(8)
                for (mcs_index_t i = 0; i < 8; ++i) {
                    target[i] = MCS_READ(uint8_t, own + (i & (lanes - 1)) * lut->table_stride,
                                         mcs_next_index(lut, &reader));
                }
                indices += lut->bits;
            }
        }
    }
    for (mcs_index_t i = 0; i < layer->blanks; ++i) {
        const mcs_index_t blank = MCS_READ(int32_t, constants, i);
        tile =
            weights + (blank >> 16) * conv->block * conv->chunk_depth + (blank >> 8 & 255) * lanes;
        for (mcs_index_t channel = 0; channel < conv->block; channel += lanes, tile += tile_bytes) {
            for (mcs_index_t lane = 0; lane < lanes; ++lane) {
                tile[lane] = (uint8_t)blank;
            }
        }
    }
}

MCS_INLINE void mcs_conv_packed_lut_row(const mcs_conv_packed_lut_t *layer, mcs_index_t block,
                                        mcs_index_t row, uint8_t *output, mcs_source_t input,
                                        mcs_source_t indices, mcs_source_t tables,
                                        mcs_source_t constants, uint8_t *scratch) {
    const mcs_conv_packed_t *conv = &layer->conv;
    const mcs_index_t first = mcs_packed_lut_first(conv, block);
    (void)indices, (void)tables;
    mcs_packed_multiply_row(
        conv, row, conv->block, mcs_window_output(&conv->window, output, row) + first, input,
        mcs_packed_lut_weights(conv, scratch),
        constants + 4 * layer->blanks + first * mcs_folded_bytes(&conv->finish), scratch);
}

#endif
