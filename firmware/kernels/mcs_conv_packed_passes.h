/* mcs_conv_packed.h for filters that do not all fit the flash's cache. Those that do go over the
 * whole image before the next are read. */
#ifndef MCS_CONV_PACKED_PASSES_H
#define MCS_CONV_PACKED_PASSES_H

#include "mcs_conv_packed.h"

typedef struct {
    mcs_conv_packed_t conv;
    mcs_index_t blocks, pass_channels;
} mcs_conv_packed_passes_t;

MCS_INLINE void mcs_conv_packed_passes_row(const mcs_conv_packed_passes_t *layer, mcs_index_t block,
                                           mcs_index_t row, uint8_t *output, mcs_source_t input,
                                           mcs_source_t weights, mcs_source_t constants,
                                           uint8_t *scratch) {
    const mcs_conv_packed_t *conv = &layer->conv;
    const mcs_index_t first = block * layer->pass_channels;
    mcs_packed_multiply_row(
        conv, row, mcs_limit(conv->window.output_channels - first, 1, layer->pass_channels),
        mcs_window_output(&conv->window, output, row) + first, input,
        weights + first * conv->chunks * conv->chunk_depth,
        constants + first * mcs_folded_bytes(&conv->finish), scratch);
}

#endif
