/* Inner loops for 32-bit cores with no vector instructions. Each multiply serves more than one sum.
 *
 * Several values are packed into a word, and words are multiplied and added modulo 2^32. The sums
 * overlap there, but they are packed in more than one way, so they can be parted at the end.
 * Weights are stored plus 128, as unsigned bytes load fastest. A stored 0 cancels any input. */
#ifndef MCS_PACKED_H
#define MCS_PACKED_H

#include "mcs_memory.h"

#define MCS_PACKED_LANES 4

/* Pixels a, b and c are staged as the words a + (b << 21) and c + (b << 10). Their sums must lie
 * within 2^20 of zero, and come out plus 2^20. The first word then holds the sum of a below the low
 * 11 bits of the sum of b. Without those, the second holds the sum of c below the rest. */
#define MCS_TRIPLE_BITS 21
#define MCS_TRIPLE_OFFSET (UINT32_C(1) << 20)

/* The assembly in mcs_armv6m.h knows the order of these members. */
typedef struct {
    uint32_t input_sums[2]; /* of the staged words, or of the staged bytes in the first */
    const uint8_t *staged;
    mcs_index_t depth;    /* even for triples, and a multiple of four for quads */
    mcs_index_t is_first; /* whether to set the totals rather than add to them */
} mcs_chunk_t;

/* Without this, compilers move all the loads of an unrolled loop up and run out of registers. */
#ifdef __GNUC__
#define MCS_SETTLE(value) __asm__ volatile("" : "+r"(value) : : "memory")
#else
#define MCS_SETTLE(value)
#endif

MCS_INLINE void mcs_add_totals(uint8_t *totals, const uint32_t *sums, mcs_index_t count,
                               bool is_first) {
    if (is_first) {
        MCS_UNROLL(12)
        for (mcs_index_t i = 0; i < count; ++i) {
            MCS_WRITE(uint32_t, totals, i) = sums[i];
        }
    } else {
        MCS_UNROLL(12)
        for (mcs_index_t i = 0; i < count; ++i) {
            MCS_WRITE(uint32_t, totals, i) += sums[i];
        }
    }
}

MCS_INLINE void mcs_triple_steps(uint32_t *firsts, uint32_t *seconds, mcs_index_t lanes,
                                 mcs_index_t steps, const uint8_t *staged, mcs_source_t weights) {
    MCS_UNROLL(8)
    for (mcs_index_t step = 0; step < steps; ++step) {
        const uint32_t first = MCS_READ(uint32_t, staged, 2 * step);
        const uint32_t second = MCS_READ(uint32_t, staged, 2 * step + 1);
        MCS_UNROLL(4)
        for (mcs_index_t lane = 0; lane < lanes; ++lane) {
            const uint32_t weight = MCS_READ(uint8_t, weights, step *lanes + lane);
            firsts[lane] += first * weight;
            MCS_SETTLE(firsts[lane]);
            seconds[lane] += second * weight;
            MCS_SETTLE(seconds[lane]);
        }
    }
}

/* Weights are [tile][depth][lane], and totals [channel][pixel]. */
MCS_INLINE void mcs_triple_tiles(const mcs_chunk_t *chunk, mcs_source_t weights, uint8_t *totals,
                                 mcs_index_t tiles, mcs_index_t lanes) {
    const uint32_t mask = (UINT32_C(1) << MCS_TRIPLE_BITS) - 1;
    for (const uint8_t *end = totals + 12 * lanes * tiles; totals != end; totals += 12 * lanes) {
        uint32_t firsts[MCS_PACKED_LANES], seconds[MCS_PACKED_LANES], sums[3 * MCS_PACKED_LANES];
        const uint8_t *staged = chunk->staged;
        MCS_UNROLL(4)
        for (mcs_index_t lane = 0; lane < lanes; ++lane) {
            firsts[lane] = MCS_TRIPLE_OFFSET - 128 * chunk->input_sums[0];
            seconds[lane] = MCS_TRIPLE_OFFSET * (1 + (1 << 10)) - 128 * chunk->input_sums[1];
        }
        for (const uint8_t *stop = staged + 8 * (chunk->depth & ~7); staged != stop;
             staged += 64, weights += 8 * lanes) {
            mcs_triple_steps(firsts, seconds, lanes, 8, staged, weights);
        }
        for (const uint8_t *stop = staged + 8 * (chunk->depth & 7); staged != stop;
             staged += 16, weights += 2 * lanes) {
            mcs_triple_steps(firsts, seconds, lanes, 2, staged, weights);
        }
        MCS_UNROLL(4)
        for (mcs_index_t lane = 0; lane < lanes; ++lane) {
            const uint32_t low_bits = firsts[lane] >> MCS_TRIPLE_BITS;
            const uint32_t rest = seconds[lane] - (low_bits << 10);
            sums[3 * lane] = firsts[lane] & mask;
            sums[3 * lane + 1] = (rest >> MCS_TRIPLE_BITS << 11) + low_bits;
            sums[3 * lane + 2] = rest & mask;
        }
        mcs_add_totals(totals, sums, 3 * lanes, chunk->is_first);
    }
}

MCS_SHARED void mcs_triple_fours(const mcs_chunk_t *chunk, mcs_source_t weights, uint8_t *totals,
                                 mcs_index_t tiles) {
    mcs_triple_tiles(chunk, weights, totals, tiles, MCS_PACKED_LANES);
}

#ifdef MCS_LX6
#include "mcs_lx6.h"
#define mcs_triple_fours mcs_lx6_triple_fours
#endif

/* A library that was generated for another core comes without the assembly. */
#if defined(__ARM_ARCH_6M__) && defined(__GNUC__) && defined(__has_include)
#if __has_include("mcs_armv6m.h")
#define MCS_HAS_ARMV6M_LOOPS
#endif
#endif

#ifdef MCS_HAS_ARMV6M_LOOPS
#include "mcs_armv6m.h"
#else
MCS_SHARED void mcs_triple_ones(const mcs_chunk_t *chunk, mcs_source_t weights, uint8_t *totals,
                                mcs_index_t channels) {
    mcs_triple_tiles(chunk, weights, totals, channels, 1);
}

/* Stages `count` values of each of three pixels. */
MCS_INLINE void mcs_triple_stage(uint32_t input_sums[2], const mcs_source_t pixels[3],
                                 uint8_t *staged, mcs_index_t count) {
#ifdef MCS_LX6
    if (count % 4 == 0 && count > 4) {
        mcs_lx6_stage(input_sums, pixels, staged, count / 4);
        return;
    }
#endif
    uint32_t first_sum = input_sums[0], second_sum = input_sums[1];
    MCS_UNROLL(4)
    for (mcs_index_t i = 0; i < count; ++i) {
        const uint32_t middle = (uint32_t)MCS_READ(int8_t, pixels[1], i);
        const uint32_t first = (uint32_t)MCS_READ(int8_t, pixels[0], i) + (middle << 21);
        const uint32_t second = (uint32_t)MCS_READ(int8_t, pixels[2], i) + (middle << 10);
        first_sum += MCS_WRITE(uint32_t, staged, 2 * i) = first;
        second_sum += MCS_WRITE(uint32_t, staged, 2 * i + 1) = second;
    }
    input_sums[0] = first_sum;
    input_sums[1] = second_sum;
}

/* The sums of inputs times the words of weights, their upper halves, and their odd bytes. */
MCS_INLINE void mcs_quad_multiply(const uint8_t *staged, mcs_source_t weights, mcs_index_t depth,
                                  uint32_t packed[3]) {
    uint32_t whole = 0, upper = 0, odd = 0;
    MCS_UNROLL(4)
    for (const uint8_t *end = staged + depth; staged != end; staged += 4, weights += 16) {
        MCS_UNROLL(4)
        for (mcs_index_t step = 0; step < 4; ++step) {
            const uint32_t value = staged[step], word = MCS_READ(uint32_t, weights, step);
            whole += value * word;
            upper += value * (word >> 16);
            odd += value * (word >> 8 & UINT32_C(0x00FF00FF));
            MCS_SETTLE(odd);
        }
    }
    packed[0] = whole;
    packed[1] = upper;
    packed[2] = odd;
}
#endif

/* One pixel, staged as bytes plus 128, against words that hold the weights of four channels. A
 * depth of up to 256 keeps each sum within 24 bits. `both` is the first plus 256 times the second,
 * and the low half of `second` is that of the second. */
MCS_INLINE void mcs_quad_part(uint32_t both, uint32_t second, uint32_t sums[2]) {
    sums[0] = (both - (second << 8)) & UINT32_C(0xFFFFFF);
    sums[1] = (both - sums[0]) >> 8;
}

MCS_SHARED void mcs_quads(const mcs_chunk_t *chunk, mcs_source_t weights, uint8_t *totals,
                          mcs_index_t tiles) {
    for (; tiles > 0; --tiles, weights += 4 * chunk->depth, totals += 16) {
        uint32_t packed[3], sums[4];
        mcs_quad_multiply(chunk->staged, weights, chunk->depth, packed);
        mcs_quad_part(packed[0] - (packed[1] << 16), packed[2], sums);
        mcs_quad_part(packed[1], (packed[2] - sums[1]) >> 16, sums + 2);
        MCS_UNROLL(4)
        for (mcs_index_t lane = 0; lane < 4; ++lane) {
            sums[lane] -= 128 * chunk->input_sums[0];
        }
        mcs_add_totals(totals, sums, 4, chunk->is_first);
    }
}

#endif
