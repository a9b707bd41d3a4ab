/* Convolutions, dense layers and pooling on the ESP32-S3's vector unit.
 *
 * The routines read each tap through a table, so no input is copied. Each block of channels has a
 * stream of its own, which goes over all the rows of a call while the flash's cache holds it. */
#ifndef MCS_WINDOW_PIE_H
#define MCS_WINDOW_PIE_H

#include "mcs_taps.h"
#include "mcs_xtensa_routine.h"

typedef void (*mcs_pie_pixels_t)(mcs_source_t stream, uint8_t *scratch, uint8_t *output,
                                 mcs_index_t count);

typedef struct {
    mcs_window_t window;
    mcs_index_t blocks;
    /* The second reads each line of taps as one run, so it serves only where no column is padding.
     */
    mcs_pie_pixels_t pixels, inner_pixels;
    mcs_index_t block_bytes;
    /* Scratch holds what the routines keep, the table, and zero points for taps in the padding. */
    mcs_index_t taps_offset, padding_offset, padding_bytes;
} mcs_window_pie_t;

MCS_INLINE void mcs_pie_slide(const mcs_window_pie_t *layer, mcs_index_t row, uint8_t *output,
                              mcs_source_t input, mcs_source_t stream, uint8_t *scratch) {
    const mcs_window_t *window = &layer->window;
    mcs_tap_t *taps = (mcs_tap_t *)(void *)(scratch + layer->taps_offset);
    uint8_t *line = mcs_window_output(window, output, row);
    mcs_fill_padding(window, scratch + layer->padding_offset, layer->padding_bytes);
    for (mcs_index_t column = 0, count; column < window->columns.output_size; column += count) {
        const bool is_inner =
            !layer->pixels ||
            (layer->inner_pixels && mcs_axis_is_inside(&window->columns, column, column));
        count = mcs_point_taps(window, input, row, column, scratch + layer->padding_offset, taps);
        (is_inner ? layer->inner_pixels
                  : layer->pixels)(stream, scratch, line + column * window->output_channels, count);
    }
}

MCS_INLINE void mcs_window_pie_row(const mcs_window_pie_t *layer, mcs_index_t block,
                                   mcs_index_t row, uint8_t *output, mcs_source_t input,
                                   mcs_source_t stream, uint8_t *scratch) {
    mcs_pie_slide(layer, row, output, input, stream + block * layer->block_bytes, scratch);
}

#endif
