/* Transposed convolution on the loops of mcs_packed.h, a phase at a time, as kernels/phases.py
 * explains. Three neighbours in a phase are staged together, in runs of one tap's channels.
 *
 * The constants open with where each phase's weights start, and then each phase has its own. */
#ifndef MCS_TRANSPOSED_PACKED_H
#define MCS_TRANSPOSED_PACKED_H

#include "mcs_folded.h"
#include "mcs_packed.h"
#include "mcs_phases.h"
#include "mcs_taps.h"

typedef struct {
    mcs_window_t window;
    mcs_folded_t finish;
    mcs_index_t block, lanes; /* as in mcs_conv_packed_t */
    mcs_index_t run, chunk_runs;
    /* Scratch starts with a run of zero points. */
    mcs_index_t staged_offset, totals_offset;
} mcs_transposed_packed_t;

/* Multiplies and empties the chunk. Returns the weights that follow its own. */
MCS_INLINE mcs_source_t mcs_phase_multiply(const mcs_transposed_packed_t *conv, mcs_chunk_t *chunk,
                                           mcs_source_t weights, uint8_t *totals,
                                           mcs_index_t channels) {
    const mcs_index_t in_fours = conv->lanes > 1 ? channels & ~3 : 0;
    chunk->depth += chunk->depth & 1;
    if (in_fours > 0) {
        mcs_triple_fours(chunk, weights, totals, in_fours >> 2);
    }
    if (conv->lanes == 1 || (conv->window.output_channels % 4 != 0 && in_fours < channels)) {
        mcs_triple_ones(chunk, weights + in_fours * chunk->depth, totals + 12 * in_fours,
                        channels - in_fours);
    }
    weights += channels * chunk->depth;
    chunk->input_sums[0] = chunk->input_sums[1] = 0;
    chunk->depth = chunk->is_first = 0;
    return weights;
}

/* Leaves the sums of three columns in the totals. */
MCS_INLINE mcs_source_t mcs_phase_sums(const mcs_transposed_packed_t *conv, mcs_index_t row,
                                       const mcs_index_t columns[3], mcs_index_t first_y,
                                       mcs_index_t first_x, mcs_index_t channels,
                                       mcs_source_t input, mcs_source_t weights, uint8_t *scratch) {
    const mcs_window_t *window = &conv->window;
    const mcs_axis_t *across = &window->columns;
    uint8_t *staged = scratch + conv->staged_offset, *totals = scratch + conv->totals_offset;
    mcs_chunk_t chunk = {{0, 0}, staged, 0, true};
    for (mcs_index_t tap_y = first_y; tap_y < window->rows.taps; tap_y += window->rows.spacing) {
        mcs_source_t line = input;
        const bool has_line = mcs_window_row(window, input, row, tap_y, &line);
        for (mcs_index_t tap_x = first_x; tap_x < across->taps; tap_x += across->spacing) {
            for (mcs_index_t first = 0; first < window->input_channels; first += conv->run) {
                mcs_source_t pixels[3];
                for (mcs_index_t i = 0; i < 3; ++i) {
                    const mcs_index_t x = (columns[i] - across->padding + tap_x) / across->spacing;
                    pixels[i] = has_line && (uint32_t)x < (uint32_t)across->input_size
                                    ? line + x * window->input_channels + first
                                    : scratch;
                }
                if (chunk.depth == conv->chunk_runs * conv->run) {
                    weights = mcs_phase_multiply(conv, &chunk, weights, totals, channels);
                }
                mcs_triple_stage(chunk.input_sums, pixels, staged + 8 * chunk.depth, conv->run);
                chunk.depth += conv->run;
            }
        }
    }
    return mcs_phase_multiply(conv, &chunk, weights, totals, channels);
}

MCS_INLINE void mcs_transposed_packed_row(const mcs_transposed_packed_t *conv, mcs_index_t row,
                                          uint8_t *output, mcs_source_t input, mcs_source_t weights,
                                          mcs_source_t constants, uint8_t *scratch) {
    const mcs_window_t *window = &conv->window;
    const mcs_index_t spacing = window->columns.spacing, width = window->columns.output_size;
    const mcs_index_t channels = window->output_channels,
                      own_bytes = mcs_folded_bytes(&conv->finish);
    const mcs_index_t first_y = mcs_first_real_tap(
        &window->rows, window->batches > 1 ? row % window->rows.output_size : row);
    uint8_t *line = mcs_window_output(window, output, row);
    mcs_fill_padding(window, scratch, conv->run);
    for (mcs_index_t start = 0; start < spacing; ++start) {
        const mcs_index_t first_x = mcs_first_real_tap(&window->columns, start);
        const mcs_index_t phase = first_y * spacing + first_x;
        for (mcs_index_t next = start; next < width; next += 3 * spacing) {
            /* Beyond the row's end, the first column is computed again. */
            const mcs_index_t columns[3] = {next, next + spacing < width ? next + spacing : next,
                                            next + 2 * spacing < width ? next + 2 * spacing : next};
            mcs_source_t own_weights = weights + MCS_READ(int32_t, constants, phase);
            mcs_source_t own =
                constants + 4 * window->rows.spacing * spacing + phase * channels * own_bytes;
            for (mcs_index_t done = 0; done < channels; done += conv->block) {
                const mcs_index_t count = mcs_limit(channels - done, 1, conv->block);
                const uint8_t *totals = scratch + conv->totals_offset;
                own_weights = mcs_phase_sums(conv, row, columns, first_y, first_x, count, input,
                                             own_weights, scratch);
                for (mcs_index_t at = done; at < done + count;
                     ++at, own += own_bytes, totals += 12) {
                    const mcs_folded_scaling_t scaling = mcs_folded_scaling(&conv->finish, own);
                    const int32_t bias = MCS_READ(int32_t, own, 0);
                    MCS_UNROLL(3)
                    for (mcs_index_t i = 0; i < 3; ++i) {
                        line[columns[i] * channels + at] =
                            mcs_folded_output(&conv->finish, scaling,
                                              mcs_add_wrapping(bias, MCS_READ(int32_t, totals, i)));
                    }
                }
            }
        }
    }
}

#endif
