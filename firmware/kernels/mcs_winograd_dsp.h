/* 3x3 convolution at stride 1 on the DSP extension, as Winograd's F(2x2, 3x3) in exact integers.
 *
 * A tile is 2x2 outputs. Its 4x4 inputs are transformed into 16 places, each of which the routine
 * multiplies by its own weights, and the 16 sums are transformed into four times the outputs' sums.
 * A row of this kernel is two rows of output, and the last pair of an image overlaps the one
 * before.
 *
 * Scratch holds the sums as [place][filter][tile], the inputs as [place][two channels][tile], and a
 * line of zero points. For each two filters, the stream holds their weights and their constants. */
#ifndef MCS_WINOGRAD_DSP_H
#define MCS_WINOGRAD_DSP_H

#include "mcs_conv_dsp.h"

#define MCS_WINOGRAD_MOST_COLUMNS 10

typedef struct {
    mcs_window_t window;
    mcs_clamp_t clamp;
    bool is_signed;
    mcs_index_t tiles; /* side by side in a strip, which may be a column wider than the output */
    mcs_dot_routine_t multiply;
} mcs_winograd_dsp_t;

MCS_INLINE uint32_t mcs_dsp_add_halves(uint32_t left, uint32_t right) {
    uint32_t sums;
    __asm__("qadd16 %0, %1, %2" : "=r"(sums) : "r"(left), "r"(right));
    return sums;
}

MCS_INLINE uint32_t mcs_dsp_subtract_halves(uint32_t left, uint32_t right) {
    uint32_t differences;
    __asm__("qsub16 %0, %1, %2" : "=r"(differences) : "r"(left), "r"(right));
    return differences;
}

/* Transforms four values along one axis, for two channels. */
MCS_INLINE void mcs_winograd_spread(uint32_t a, uint32_t b, uint32_t c, uint32_t d, uint8_t *target,
                                    mcs_index_t step_words) {
    MCS_WRITE(uint32_t, target, 0) = mcs_dsp_subtract_halves(a, c);
    MCS_WRITE(uint32_t, target, step_words) = mcs_dsp_add_halves(b, c);
    MCS_WRITE(uint32_t, target, 2 * step_words) = mcs_dsp_subtract_halves(c, b);
    MCS_WRITE(uint32_t, target, 3 * step_words) = mcs_dsp_subtract_halves(b, d);
}

/* `lines` point at column `x`. Four channels at a time go down the columns into `between`, as
 * [place][two channels][column], and from there along the rows. */
MCS_INLINE void mcs_winograd_stage(const mcs_winograd_dsp_t *conv, const mcs_source_t lines[4],
                                   mcs_index_t x, uint8_t *between, uint8_t *staged) {
    const mcs_window_t *window = &conv->window;
    const mcs_index_t channels = window->input_channels, tiles = conv->tiles, count = 2 * tiles + 2;
    const mcs_index_t place_words = tiles * channels / 2;
    const uint32_t zeros = (uint8_t)window->input.zero_point * UINT32_C(0x01010101);
    const mcs_index_t first = mcs_limit(-x, 0, count);
    const mcs_index_t end = mcs_limit(window->columns.input_size - x, first, count);
    for (mcs_index_t column = 0; column < count; ++column) {
        if (column < first || column >= end) {
            const uint32_t pair = mcs_dsp_even_bytes(zeros);
            mcs_winograd_spread(pair, pair, pair, pair, between + 4 * column, 2 * count);
            mcs_winograd_spread(pair, pair, pair, pair, between + 4 * (count + column), 2 * count);
        }
    }
    for (mcs_index_t channel = 0; channel < channels; channel += 4, staged += 8 * tiles) {
        mcs_index_t at = first * channels + channel;
        for (uint8_t *target = between + 4 * first; target != between + 4 * end; target += 4) {
            const uint32_t a = MCS_READ(uint32_t, lines[0] + at, 0);
            const uint32_t b = MCS_READ(uint32_t, lines[1] + at, 0);
            const uint32_t c = MCS_READ(uint32_t, lines[2] + at, 0);
            const uint32_t d = MCS_READ(uint32_t, lines[3] + at, 0);
            MCS_DSP_FENCE();
            mcs_winograd_spread(mcs_dsp_even_bytes(a), mcs_dsp_even_bytes(b), mcs_dsp_even_bytes(c),
                                mcs_dsp_even_bytes(d), target, 2 * count);
            MCS_DSP_FENCE();
            mcs_winograd_spread(mcs_dsp_odd_bytes(a), mcs_dsp_odd_bytes(b), mcs_dsp_odd_bytes(c),
                                mcs_dsp_odd_bytes(d), target + 4 * count, 2 * count);
            at += channels;
        }
        for (mcs_index_t line = 0; line < 8; ++line) {
            const uint8_t *source = between + 4 * count * line;
            uint8_t *target = staged + 4 * ((line >> 1) * 4 * place_words + (line & 1) * tiles);
            uint32_t values[MCS_WINOGRAD_MOST_COLUMNS];
            MCS_UNROLL(4)
            for (mcs_index_t tile = 0; tile < tiles; ++tile) {
                const uint32_t *own = values + 2 * tile;
                MCS_UNROLL(4)
                for (mcs_index_t i = tile > 0 ? 2 * tile + 2 : 0; i < 2 * tile + 4; ++i) {
                    values[i] = MCS_READ(uint32_t, source, i);
                }
                MCS_DSP_FENCE();
                mcs_winograd_spread(own[0], own[1], own[2], own[3], target + 4 * tile, place_words);
            }
        }
    }
}

/* As kernels/folded.py has it, for four times the sum. */
MCS_INLINE uint8_t mcs_winograd_output(bool is_signed, const int32_t constants[4], uint32_t sum) {
    const int32_t doubled = constants[0] + ((int32_t)sum >> 1);
    int32_t value;
    __asm__("smmlar %0, %1, %2, %3"
            : "=r"(value)
            : "r"(doubled), "r"(constants[1]), "r"(constants[2]));
    value = (value + (is_signed ? doubled >> 31 : 0)) >> constants[3];
    __asm__("ssat %0, #8, %0" : "+r"(value));
    return (uint8_t)value;
}

/* Transforms the sums of one filter, and stores its outputs. Sums may wrap on the way. */
MCS_INLINE void mcs_winograd_finish(const mcs_winograd_dsp_t *conv, const uint8_t *sums,
                                    mcs_source_t own, uint8_t *output) {
    const mcs_index_t channels = conv->window.output_channels, tiles = conv->tiles;
    const mcs_index_t width = conv->window.columns.output_size;
    const int32_t constants[4] = {MCS_READ(int32_t, own, 0), MCS_READ(int32_t, own, 1),
                                  MCS_READ(int32_t, own, 2), MCS_READ(int32_t, own, 3)};
    for (const uint8_t *end = sums + 4 * tiles; sums != end; sums += 4, output += 2 * channels) {
        uint32_t totals[2][2] = {{0, 0}, {0, 0}};
        MCS_UNROLL(4)
        for (mcs_index_t y = 0; y < 4; ++y) {
            const uint32_t a = MCS_READ(uint32_t, sums, 2 * tiles * (4 * y));
            const uint32_t b = MCS_READ(uint32_t, sums, 2 * tiles * (4 * y + 1));
            const uint32_t c = MCS_READ(uint32_t, sums, 2 * tiles * (4 * y + 2));
            const uint32_t d = MCS_READ(uint32_t, sums, 2 * tiles * (4 * y + 3));
            MCS_DSP_FENCE();
            const uint32_t parts[2] = {a + b + c, b - c - d};
            MCS_UNROLL(2)
            for (mcs_index_t x = 0; x < 2; ++x) {
                totals[0][x] += y < 3 ? parts[x] : 0;
                totals[1][x] += y == 0 ? 0 : y == 1 ? parts[x] : 0 - parts[x];
            }
            MCS_DSP_SETTLE(totals[0][0], totals[0][1]);
            if (y > 0) {
                MCS_DSP_SETTLE(totals[1][0], totals[1][1]);
            }
        }
        MCS_UNROLL(4)
        for (mcs_index_t i = 0; i < 4; ++i) {
            if (i % 2 == 0 || 2 * tiles <= width || sums + 4 != end) {
                output[(i / 2 * width + i % 2) * channels] =
                    mcs_winograd_output(conv->is_signed, constants, totals[i / 2][i % 2]);
            }
        }
    }
}

MCS_INLINE void mcs_winograd_dsp_row(const mcs_winograd_dsp_t *conv, mcs_index_t pair,
                                     uint8_t *output, mcs_source_t input, mcs_source_t stream,
                                     uint8_t *scratch) {
    const mcs_window_t *window = &conv->window;
    const mcs_index_t inputs = window->input_channels, channels = window->output_channels;
    const mcs_index_t height = window->rows.output_size, width = window->columns.output_size;
    const mcs_index_t image = window->batches > 1 ? pair / ((height + 1) / 2) : 0;
    const mcs_index_t row =
        image * height + mcs_limit(2 * (pair - image * ((height + 1) / 2)), 0, height - 2);
    const mcs_index_t strip = 2 * conv->tiles, place_bytes = strip * inputs;
    uint8_t *staged = scratch + 64 * strip, *padding = staged + 16 * place_bytes;
    uint8_t *line = mcs_window_output(window, output, row);
    if (!mcs_axis_is_inside(&window->rows, row - image * height, row - image * height + 1)) {
        mcs_fill_padding(window, padding, (strip + 2) * inputs);
    }
    for (mcs_index_t next = 0; next < width; next += strip) {
        const mcs_index_t column = strip < width ? mcs_limit(next, 0, width - strip) : 0;
        const mcs_index_t x = column - window->columns.padding;
        mcs_source_t lines[4], own = stream;
        MCS_UNROLL(4)
        for (mcs_index_t y = 0; y < 4; ++y) {
            const bool has_line = mcs_window_row(window, input, row, y, &lines[y]);
            lines[y] = has_line ? lines[y] + x * inputs : padding;
        }
        /* The sums are not needed until the inputs are staged. */
        mcs_winograd_stage(conv, lines, x, scratch, staged);
        for (mcs_index_t done = 0; done < channels; done += 2) {
            const mcs_index_t channel = channels % 2 ? mcs_limit(done, 0, channels - 2) : done;
            conv->multiply(own, staged, scratch, place_bytes);
            own += 64 * inputs;
            for (mcs_index_t filter = 0; filter < 2; ++filter, own += 16) {
                mcs_winograd_finish(conv, scratch + 2 * strip * filter, own,
                                    line + column * channels + channel + filter);
            }
        }
    }
    mcs_dsp_clamp_row(window, &conv->clamp, line);
    mcs_dsp_clamp_row(window, &conv->clamp, line + width * channels);
}

#endif
