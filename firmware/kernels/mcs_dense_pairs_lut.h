/* A dense layer whose weights are indices of up to four bits, on any 32-bit core.
 *
 * Scratch holds a word for every pair of weights, and then the inputs in pairs. Two neighbouring
 * indices pick such a word, and one multiply makes both of its products. A round is four pairs,
 * which fill whole bytes. The indices are [tile][pair][lane]. */
#ifndef MCS_DENSE_PAIRS_LUT_H
#define MCS_DENSE_PAIRS_LUT_H

#include "mcs_folded.h"
#include "mcs_window.h"

#define MCS_ROUND_PAIRS 4

typedef struct {
    mcs_window_t window;
    mcs_folded_t finish;
    mcs_index_t bits, entries, lanes, rounds;
} mcs_dense_pairs_lut_t;

#ifdef __GNUC__
/* Has the value loaded here, beside the other loads, with which it overlaps on Cortex-M4. */
#define MCS_HOLD(value) __asm__ volatile("" : "+r"(value))
#else
#define MCS_HOLD(value)
#endif

#if MCS_HAS_DSP
MCS_INLINE uint32_t mcs_pair_of_weights(int32_t first, int32_t second) {
    return (uint16_t)first | (uint32_t)second << 16;
}

MCS_INLINE uint32_t mcs_pair_of_inputs(int32_t first, int32_t second) {
    return mcs_pair_of_weights(first, second);
}

MCS_INLINE int32_t mcs_add_pair(int32_t sum, uint32_t weights, uint32_t inputs) {
    __asm__ volatile("smlad %0, %1, %2, %0" : "+r"(sum) : "r"(weights), "r"(inputs));
    return sum;
}
#else
MCS_INLINE uint32_t mcs_pair_of_weights(int32_t first, int32_t second) {
    return (uint32_t)first + ((uint32_t)second << 16);
}

MCS_INLINE uint32_t mcs_pair_of_inputs(int32_t first, int32_t second) {
    return mcs_pair_of_weights(second, first);
}

/* With the inputs crossed, the product's upper half is the sum, and its lower half is signed. */
MCS_INLINE int32_t mcs_add_pair(int32_t sum, uint32_t weights, uint32_t inputs) {
    sum += (int32_t)(weights * inputs + 0x8000) >> 16;
    MCS_HOLD(sum);
    return sum;
}
#endif

MCS_SHARED void mcs_fill_pairs(uint8_t *pairs, mcs_source_t table, mcs_index_t entries,
                               mcs_index_t bits) {
    MCS_HOLD(entries); /* or the compiler writes the loops out, in a copy for each table */
    for (mcs_index_t first = 0; first < entries; ++first, pairs += 4 << bits) {
        const int32_t weight = MCS_READ(int8_t, table, first);
        for (mcs_index_t second = 0; second < entries; ++second) {
            MCS_WRITE(uint32_t, pairs, second) =
                mcs_pair_of_weights(weight, MCS_READ(int8_t, table, second));
        }
    }
}

MCS_SHARED void mcs_stage_pairs(uint8_t *staged, mcs_source_t pixel, mcs_index_t depth,
                                mcs_index_t count) {
    for (mcs_index_t pair = 0; pair < depth / 2; ++pair) {
        MCS_WRITE(uint32_t, staged, pair) = mcs_pair_of_inputs(
            MCS_READ(int8_t, pixel, 2 * pair), MCS_READ(int8_t, pixel, 2 * pair + 1));
    }
    int32_t odd = depth % 2 ? MCS_READ(int8_t, pixel, depth - 1) : 0;
    for (mcs_index_t pair = depth / 2; pair < count; ++pair, odd = 0) {
        MCS_WRITE(uint32_t, staged, pair) = mcs_pair_of_inputs(odd, 0);
    }
}

MCS_INLINE uint32_t mcs_pair_code(mcs_index_t bits, mcs_source_t round, mcs_index_t place) {
    uint32_t fields = 0;
    if (bits == 4) {
        return MCS_READ(uint8_t, round, place);
    }
    MCS_UNROLL(3)
    for (mcs_index_t byte = 0; byte < bits; ++byte) {
        fields = fields << 8 | MCS_READ(uint8_t, round, byte);
    }
    return fields >> (2 * bits * (MCS_ROUND_PAIRS - 1 - place)) & ((UINT32_C(1) << 2 * bits) - 1);
}

MCS_INLINE void mcs_pairs_round(mcs_index_t bits, mcs_index_t lanes, const uint8_t *pairs,
                                mcs_source_t indices, const uint8_t *staged, int32_t *sums) {
    const mcs_index_t steps = MCS_ROUND_PAIRS / lanes;
    MCS_UNROLL(4)
    for (mcs_index_t step = 0; step < steps; ++step) {
        uint32_t values[MCS_ROUND_PAIRS];
        MCS_UNROLL(4)
        for (mcs_index_t lane = 0; lane < lanes; ++lane) {
            values[lane] = mcs_pair_code(bits, indices, step * lanes + lane);
            MCS_HOLD(values[lane]);
        }
        uint32_t inputs = MCS_READ(uint32_t, staged, step);
        MCS_HOLD(inputs);
        MCS_UNROLL(4)
        for (mcs_index_t lane = 0; lane < lanes; ++lane) {
            values[lane] = MCS_READ(uint32_t, pairs, values[lane]);
            MCS_HOLD(values[lane]);
        }
        MCS_UNROLL(4)
        for (mcs_index_t lane = 0; lane < lanes; ++lane) {
            sums[lane] = mcs_add_pair(sums[lane], values[lane], inputs);
        }
    }
}

MCS_INLINE void mcs_pairs_tile(mcs_index_t bits, mcs_index_t lanes, const uint8_t *pairs,
                               mcs_source_t indices, const uint8_t *staged, mcs_index_t rounds,
                               int32_t *totals) {
    const mcs_index_t round_bytes = 4 * MCS_ROUND_PAIRS / lanes;
    int32_t sums[MCS_ROUND_PAIRS] = {0, 0, 0, 0};
    MCS_HOLD(rounds); /* or the compiler writes the loop out for a short layer */
    for (const uint8_t *end = staged + (rounds & ~1) * round_bytes; staged != end;
         staged += 2 * round_bytes, indices += 2 * bits) {
        MCS_HOLD(indices);
        mcs_pairs_round(bits, lanes, pairs, indices, staged, sums);
        mcs_pairs_round(bits, lanes, pairs, indices + bits, staged + round_bytes, sums);
    }
    if (rounds & 1) {
        mcs_pairs_round(bits, lanes, pairs, indices, staged, sums);
    }
    MCS_UNROLL(4)
    for (mcs_index_t lane = 0; lane < lanes; ++lane) {
        totals[lane] = sums[lane];
    }
}

/* Layers share these, which so have all the registers to themselves. */
#define MCS_PAIRS_TILE(bits, lanes)                                                                \
    MCS_SHARED void mcs_pairs_##bits##_##lanes(const uint8_t *pairs, mcs_source_t indices,         \
                                               const uint8_t *staged, mcs_index_t rounds,          \
                                               int32_t *totals) {                                  \
        mcs_pairs_tile(bits, lanes, pairs, indices, staged, rounds, totals);                       \
    }
#define MCS_PAIRS_FOR(bits, lanes)                                                                 \
    ((bits) == 1   ? mcs_pairs_1_##lanes                                                           \
     : (bits) == 2 ? mcs_pairs_2_##lanes                                                           \
     : (bits) == 3 ? mcs_pairs_3_##lanes                                                           \
                   : mcs_pairs_4_##lanes)
MCS_PAIRS_TILE(1, 1)
MCS_PAIRS_TILE(2, 1)
MCS_PAIRS_TILE(3, 1)
MCS_PAIRS_TILE(4, 1)
MCS_PAIRS_TILE(1, 4)
MCS_PAIRS_TILE(2, 4)
MCS_PAIRS_TILE(3, 4)
MCS_PAIRS_TILE(4, 4)

MCS_INLINE void mcs_dense_pairs_lut_row(const mcs_dense_pairs_lut_t *layer, mcs_index_t row,
                                        uint8_t *output, mcs_source_t input, mcs_source_t indices,
                                        mcs_source_t tables, mcs_source_t constants,
                                        uint8_t *scratch) {
    const mcs_window_t *window = &layer->window;
    const mcs_index_t depth = window->input_channels, channels = window->output_channels;
    const mcs_index_t lanes = layer->lanes;
    uint8_t *staged = scratch + 4 * (layer->entries << layer->bits);
    mcs_source_t pixel = input;
    output = mcs_window_output(window, output, row);
    (void)mcs_window_row(window, input, row, 0, &pixel);
    mcs_fill_pairs(scratch, tables, layer->entries, layer->bits);
    mcs_stage_pairs(staged, pixel, depth, layer->rounds * MCS_ROUND_PAIRS / lanes);
    for (mcs_index_t first = 0; first < channels; first += lanes) {
        int32_t sums[MCS_ROUND_PAIRS];
        (lanes == 1 ? MCS_PAIRS_FOR(layer->bits, 1)
                    : MCS_PAIRS_FOR(layer->bits, 4))(scratch, indices, staged, layer->rounds, sums);
        indices += layer->rounds * layer->bits;
        MCS_UNROLL(4)
        for (mcs_index_t lane = 0; lane < lanes; ++lane) {
            if (channels % lanes == 0 || first + lane < channels) {
                output[first + lane] = mcs_folded_output(
                    &layer->finish, mcs_folded_scaling(&layer->finish, constants),
                    mcs_add_wrapping(MCS_READ(int32_t, constants, 0), sums[lane]));
                constants += mcs_folded_bytes(&layer->finish);
            }
        }
    }
}

#endif
