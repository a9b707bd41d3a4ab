/* Turns a camera's frame into an image input. Each of `rows` and `columns` has, for every place of
 * the output that the picture covers, its first source and then a weight for each tap. */
#ifndef MCS_PIXELS_H
#define MCS_PIXELS_H

#include "mcs_colours.h"
#include "mcs_memory.h"

typedef struct {
    mcs_index_t start, count, taps;
} mcs_coverage_t;

typedef struct {
    mcs_operand_t input, output;
    mcs_pixel_format_t format;
    mcs_index_t input_width, width, channels;
    mcs_coverage_t down, across;
    /* How many columns' sums the scratch keeps, as a power of two; 0 where none is used twice. */
    mcs_index_t kept_columns;
    int32_t fill;
    bool reverses_channels, has_table;
    mcs_index_t table_step; /* from one channel's values to the next's */
    int32_t offset;         /* with no table, a level plus this is stored */
} mcs_pixels_t;

MCS_INLINE void mcs_pixels_store(const mcs_pixels_t *layer, uint8_t *output, mcs_index_t channel,
                                 const uint32_t levels[3], mcs_source_t table) {
    const int32_t level = (int32_t)levels[layer->reverses_channels ? 2 - channel : channel];
    if (layer->has_table) {
        mcs_move_from(true, layer->output.type, output, channel, table,
                      channel * layer->table_step + level);
    } else {
        mcs_store(layer->output.type, output, channel, level + layer->offset);
    }
}

MCS_INLINE void mcs_pixels_put(const mcs_pixels_t *layer, uint8_t *output, mcs_index_t column,
                               const uint32_t levels[3], mcs_source_t table) {
    output += column * layer->channels * mcs_type_bytes(layer->output.type);
    mcs_pixels_store(layer, output, 0, levels, table);
    if (layer->channels > 1) {
        mcs_pixels_store(layer, output, 1, levels, table);
        mcs_pixels_store(layer, output, 2, levels, table);
    }
}

MCS_INLINE void mcs_pixels_get(const mcs_pixels_t *layer, mcs_source_t input, mcs_source_t down,
                               mcs_index_t tap, mcs_index_t x, uint32_t levels[3]) {
    const mcs_index_t y = MCS_READ_CONSTANT(uint16_t, down, 0) + tap;
    const mcs_index_t line_bytes = layer->input_width * (mcs_index_t)mcs_pixel_bytes(layer->format);
    const mcs_source_t line = mcs_tapped_row(&layer->input, input, tap, y * line_bytes);
    mcs_get_levels((const uint8_t *)(uintptr_t)line, layer->format, (uint32_t)x,
                   (uint32_t)layer->channels, levels);
}

MCS_INLINE void mcs_pixels_column(const mcs_pixels_t *layer, mcs_source_t input, mcs_source_t down,
                                  mcs_index_t x, uint32_t sums[3]) {
    sums[0] = sums[1] = sums[2] = 0;
    for (mcs_index_t tap = 0; tap < layer->down.taps; ++tap) {
        uint32_t levels[3];
        mcs_pixels_get(layer, input, down, tap, x, levels);
        mcs_add_weighted(sums, levels, (uint32_t)layer->channels,
                         MCS_READ_CONSTANT(uint16_t, down, 1 + tap));
    }
}

MCS_INLINE void mcs_copy_sums(const mcs_pixels_t *layer, mcs_any_uint32_t *target,
                              const mcs_any_uint32_t *sums) {
    target[0] = sums[0];
    if (layer->channels > 1) {
        target[1] = sums[1];
        target[2] = sums[2];
    }
}

/* Columns from `*unsummed` on are not in the scratch yet. */
MCS_INLINE void mcs_pixels_blend(const mcs_pixels_t *layer, mcs_source_t input, mcs_source_t down,
                                 mcs_source_t across, uint8_t *scratch, mcs_index_t *unsummed,
                                 uint32_t levels[3]) {
    uint32_t totals[3] = {0, 0, 0}, sums[3] = {0, 0, 0};
    for (mcs_index_t tap = 0; tap < layer->across.taps; ++tap) {
        const mcs_index_t x = MCS_READ_CONSTANT(uint16_t, across, 0) + tap;
        const bool is_new = !layer->kept_columns || x >= *unsummed;
        if (is_new) {
            mcs_pixels_column(layer, input, down, x, sums);
            *unsummed = x + 1;
        }
        if (layer->kept_columns) {
            mcs_any_uint32_t *kept =
                &MCS_WRITE(uint32_t, scratch, (x & (layer->kept_columns - 1)) * layer->channels);
            if (is_new) {
                mcs_copy_sums(layer, kept, (mcs_any_uint32_t *)sums);
            } else {
                mcs_copy_sums(layer, (mcs_any_uint32_t *)sums, kept);
            }
        }
        mcs_add_weighted(totals, sums, (uint32_t)layer->channels,
                         MCS_READ_CONSTANT(uint16_t, across, 1 + tap));
    }
    levels[0] = mcs_blended(totals[0]);
    levels[1] = mcs_blended(totals[1]);
    levels[2] = mcs_blended(totals[2]);
}

MCS_INLINE void mcs_pixels_row(const mcs_pixels_t *layer, mcs_index_t row, uint8_t *output,
                               mcs_source_t input, mcs_source_t rows, mcs_source_t columns,
                               mcs_source_t table, uint8_t *scratch) {
    const mcs_index_t y = row - layer->down.start, left = layer->across.start;
    const mcs_index_t count = y >= 0 && y < layer->down.count ? layer->across.count : 0;
    const uint32_t fill = (uint32_t)layer->fill, bar[3] = {fill, fill, fill};
    output += mcs_row_offset(&layer->output, row * layer->width * layer->channels);
    for (mcs_index_t column = 0; count < layer->width && column < layer->width; ++column) {
        if (column < left || column >= left + count) {
            mcs_pixels_put(layer, output, column, bar, table);
        }
    }
    for (mcs_index_t x = 0, unsummed = 0; x < count; ++x) {
        const mcs_source_t down = rows + 2 * y * (1 + layer->down.taps);
        const mcs_source_t across = columns + 2 * x * (1 + layer->across.taps);
        uint32_t levels[3];
        if (layer->down.taps == 1 && layer->across.taps == 1) {
            mcs_pixels_get(layer, input, down, 0, MCS_READ_CONSTANT(uint16_t, across, 0), levels);
        } else {
            mcs_pixels_blend(layer, input, down, across, scratch, &unsummed, levels);
        }
        mcs_pixels_put(layer, output, left + x, levels, table);
    }
}

#endif
