/* Int8 convolution and dense layers for any 32-bit core, on the loops of mcs_packed.h.
 *
 * Three windows are staged together, or one if the row has no more. They are staged a chunk at a
 * time, which bounds both the scratch and the sums. A chunk is made of runs, each all or part of
 * one tap's channels. Padding is staged as the zero point, which the biases account for. */
#ifndef MCS_CONV_PACKED_H
#define MCS_CONV_PACKED_H

#include "mcs_folded.h"
#include "mcs_packed.h"
#include "mcs_taps.h"

typedef struct {
    mcs_window_t window;
    mcs_folded_t finish;
    mcs_index_t groups;
    mcs_index_t block; /* channels whose totals are held at once */
    mcs_index_t lanes; /* channels whose weights are interleaved, 1 or MCS_PACKED_LANES */
    mcs_index_t run, chunk_runs, chunk_depth, chunks;
    /* Scratch starts with a pointer for each row of taps. */
    mcs_index_t padding_offset, staged_offset, totals_offset;
} mcs_conv_packed_t;

typedef struct {
    mcs_index_t tap_y, tap_x, channel;
} mcs_run_place_t;

MCS_INLINE mcs_index_t mcs_packed_pixels(const mcs_conv_packed_t *conv) {
    return conv->window.columns.output_size > 1 ? 3 : 1;
}

MCS_INLINE void mcs_quad_stage(uint32_t *input_sum, mcs_source_t pixel, uint8_t *staged,
                               mcs_index_t count) {
    uint32_t sum = *input_sum;
    MCS_UNROLL(4)
    for (mcs_index_t i = 0; i < count; ++i) {
        sum += staged[i] = (uint8_t)(MCS_READ(uint8_t, pixel, i) ^ 0x80);
    }
    *input_sum = sum;
}

/* Stages the chunk that starts at `place`, and moves that on. */
MCS_INLINE void mcs_packed_stage(const mcs_conv_packed_t *conv, mcs_index_t column,
                                 mcs_index_t group, mcs_run_place_t *place, uint8_t *scratch,
                                 uint32_t input_sums[2]) {
    const mcs_window_t *window = &conv->window;
    const mcs_axis_t *columns = &window->columns;
    const mcs_index_t depth = window->input_channels / conv->groups;
    const mcs_index_t run_bytes = conv->run * (mcs_packed_pixels(conv) > 1 ? 8 : 1);
    uint8_t *staged = scratch + conv->staged_offset;
    input_sums[0] = input_sums[1] = 0;
    for (mcs_index_t i = 0; i < conv->chunk_runs; ++i, staged += run_bytes) {
        const mcs_source_t line = ((const mcs_tap_t *)(void *)scratch)[place->tap_y];
        const bool has_line = !mcs_axis_is_padded(&window->rows) || line != MCS_NO_SOURCE;
        /* The last run of a tap overlaps the one before it, with weights of zero there. */
        const mcs_index_t channel = group * depth + mcs_limit(place->channel, 0, depth - conv->run);
        mcs_source_t pixels[3];
        MCS_UNROLL(3)
        for (mcs_index_t pixel = 0; pixel < mcs_packed_pixels(conv); ++pixel) {
            const mcs_index_t x = mcs_axis_position(
                columns, column + (pixel < columns->output_size ? pixel : 0), place->tap_x);
            pixels[pixel] = has_line && mcs_axis_holds(columns, x)
                                ? line + x * window->input_channels + channel
                                : scratch + conv->padding_offset;
        }
        if (mcs_packed_pixels(conv) > 1) {
            mcs_triple_stage(input_sums, pixels, staged, conv->run);
        } else {
            mcs_quad_stage(input_sums, pixels[0], staged, conv->run);
        }
        if (conv->run < depth && (place->channel += conv->run) < depth) {
            continue;
        }
        place->channel = 0;
        if (columns->taps > 1 && ++place->tap_x < columns->taps) {
            continue;
        }
        place->tap_x = 0;
        if (window->rows.taps == 1 || ++place->tap_y == window->rows.taps) {
            break;
        }
    }
}

/* Returns the weights that follow those of these channels. */
MCS_INLINE mcs_source_t mcs_packed_multiply(const mcs_conv_packed_t *conv, const mcs_chunk_t *chunk,
                                            mcs_source_t weights, uint8_t *totals,
                                            mcs_index_t channels) {
    if (mcs_packed_pixels(conv) == 1) {
        const mcs_index_t tiles = (channels + 3) >> 2;
        mcs_quads(chunk, weights, totals, tiles);
        return weights + 4 * tiles * conv->chunk_depth;
    }
    const mcs_index_t in_fours = conv->lanes > 1 ? channels & ~3 : 0;
    if (in_fours > 0) {
        mcs_triple_fours(chunk, weights, totals, in_fours >> 2);
    }
    if (conv->lanes == 1 ||
        (conv->window.output_channels / conv->groups % 4 != 0 && in_fours < channels)) {
        mcs_triple_ones(chunk, weights + in_fours * conv->chunk_depth, totals + 12 * in_fours,
                        channels - in_fours);
    }
    return weights + channels * conv->chunk_depth;
}

MCS_INLINE void mcs_packed_finish(const mcs_conv_packed_t *conv, const uint8_t *totals,
                                  mcs_source_t constants, uint8_t *output, mcs_index_t channels) {
    const mcs_window_t *window = &conv->window;
    for (const uint8_t *end = output + channels; output != end; ++output) {
        const mcs_folded_scaling_t scaling = mcs_folded_scaling(&conv->finish, constants);
        const int32_t bias = MCS_READ(int32_t, constants, 0);
        MCS_UNROLL(3)
        for (mcs_index_t pixel = 0; pixel < mcs_limit(window->columns.output_size, 1, 3); ++pixel) {
            output[pixel * window->output_channels] = mcs_folded_output(
                &conv->finish, scaling, mcs_add_wrapping(bias, MCS_READ(int32_t, totals, pixel)));
        }
        totals += 4 * mcs_packed_pixels(conv);
        constants += mcs_folded_bytes(&conv->finish);
    }
}

/* Computes `channels` of each group, the first of them at `line`. */
MCS_INLINE void mcs_packed_multiply_row(const mcs_conv_packed_t *conv, mcs_index_t row,
                                        mcs_index_t channels, uint8_t *line, mcs_source_t input,
                                        mcs_source_t weights, mcs_source_t constants,
                                        uint8_t *scratch) {
    const mcs_window_t *window = &conv->window;
    const mcs_index_t width = window->columns.output_size;
    uint8_t *totals = scratch + conv->totals_offset;
    mcs_chunk_t chunk = {{0, 0}, scratch + conv->staged_offset, conv->chunk_depth, true};
    mcs_point_lines(window, input, row, (mcs_tap_t *)(void *)scratch);
    mcs_fill_padding(window, scratch + conv->padding_offset, conv->run);
    for (mcs_index_t next = 0; next < width; next += 3) {
        /* The last three pixels overlap those before them. */
        const mcs_index_t column = width > 3 ? mcs_limit(next, 0, width - 3) : 0;
        mcs_source_t own_weights = weights;
        for (mcs_index_t group = 0; group < conv->groups; ++group) {
            for (mcs_index_t done = 0; done < channels; done += conv->block) {
                const mcs_index_t first = group * channels + done;
                const mcs_index_t count = window->output_channels / conv->groups % conv->block == 0
                                              ? conv->block
                                              : mcs_limit(channels - done, 1, conv->block);
                mcs_run_place_t place = {0, 0, 0};
                for (mcs_index_t i = 0; i < conv->chunks; ++i) {
                    if (conv->chunks > 1 || done == 0) {
                        mcs_packed_stage(conv, column, group, &place, scratch, chunk.input_sums);
                    }
                    chunk.is_first = i == 0;
                    own_weights = mcs_packed_multiply(conv, &chunk, own_weights, totals, count);
                }
                mcs_packed_finish(conv, totals, constants + first * mcs_folded_bytes(&conv->finish),
                                  line + column * window->output_channels + first, count);
            }
        }
    }
}

MCS_INLINE void mcs_conv_packed_row(const mcs_conv_packed_t *conv, mcs_index_t row, uint8_t *output,
                                    mcs_source_t input, mcs_source_t weights,
                                    mcs_source_t constants, uint8_t *scratch) {
    mcs_packed_multiply_row(conv, row, conv->window.output_channels / conv->groups,
                            mcs_window_output(&conv->window, output, row), input, weights,
                            constants, scratch);
}

#endif
