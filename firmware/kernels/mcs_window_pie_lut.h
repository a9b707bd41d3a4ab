/* mcs_window_pie.h with compressed weights. One block's stream at a time is rebuilt in scratch.
 *
 * A unit's weights are [place][lane]. Its indices are [lane][place], each lane's padded to a
 * multiple of eight, and the tables are in the same order. The constants are all else that the
 * streams hold. */
#ifndef MCS_WINDOW_PIE_LUT_H
#define MCS_WINDOW_PIE_LUT_H

#include "mcs_lut.h"
#include "mcs_window_pie.h"

typedef struct {
    mcs_window_pie_t conv;
    mcs_index_t blocks;
    mcs_lut_t lut;
    mcs_index_t units, lanes, depth;
    mcs_index_t entry_bytes; /* 2 where each index stands for two weights of the only lane */
    mcs_index_t head_bytes, rest_bytes, stream_offset;
} mcs_window_pie_lut_t;

/* Up to eight indices, which fill whole bytes, so that the compiler knows every shift. */
MCS_INLINE void mcs_pie_expand(const mcs_window_pie_lut_t *layer, uint8_t *target,
                               mcs_source_t indices, mcs_source_t table, mcs_index_t count) {
    mcs_index_reader_t reader = {indices, 0, 0};
    MCS_UNROLL(8)
    for (mcs_index_t i = 0; i < count; ++i) {
        const uint8_t index = mcs_next_index(&layer->lut, &reader);
        if (layer->entry_bytes == 2) {
            MCS_WRITE(uint16_t, target, i) = MCS_READ(uint16_t, table, index);
        } else {
            target[i * layer->lanes] = MCS_READ(uint8_t, table, index);
        }
    }
}

MCS_INLINE void mcs_window_pie_lut_load(const mcs_window_pie_lut_t *layer, mcs_index_t block,
                                        mcs_source_t indices, mcs_source_t tables,
                                        mcs_source_t constants, uint8_t *scratch) {
    const mcs_lut_t *lut = &layer->lut;
    const mcs_index_t lanes = layer->lanes, depth = layer->depth, filters = layer->units * lanes;
    uint8_t *stream = scratch + layer->stream_offset;
    indices += block * filters * ((depth + 7) / 8) * lut->bits;
    tables += block * filters * lut->table_stride;
    constants += block * (layer->head_bytes + layer->units * layer->rest_bytes);
    memcpy(stream, constants, (size_t)layer->head_bytes);
    stream += layer->head_bytes;
    constants += layer->head_bytes;
    for (mcs_index_t unit = 0; unit < layer->units; ++unit) {
        for (mcs_index_t lane = 0; lane < lanes; ++lane, tables += lut->table_stride) {
            uint8_t *target = stream + lane;
            for (mcs_index_t round = 0; round < depth / 8; ++round, indices += lut->bits) {
                mcs_pie_expand(layer, target, indices, tables, 8);
                target += 8 * lanes * layer->entry_bytes;
            }
            mcs_pie_expand(layer, target, indices, tables, depth % 8);
            indices += depth % 8 ? lut->bits : 0;
        }
        stream += lanes * depth * layer->entry_bytes;
        memcpy(stream, constants, (size_t)layer->rest_bytes);
        stream += layer->rest_bytes;
        constants += layer->rest_bytes;
    }
}

MCS_INLINE void mcs_window_pie_lut_row(const mcs_window_pie_lut_t *layer, mcs_index_t block,
                                       mcs_index_t row, uint8_t *output, mcs_source_t input,
                                       mcs_source_t indices, mcs_source_t tables,
                                       mcs_source_t constants, uint8_t *scratch) {
    (void)block, (void)indices, (void)tables, (void)constants;
    mcs_pie_slide(&layer->conv, row, output, input, scratch + layer->stream_offset, scratch);
}

#endif
