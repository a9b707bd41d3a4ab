/* The integer steps from a spectrum to features, with the results of TFLM's signal library. */
#ifndef MCS_BANDS_H
#define MCS_BANDS_H

#include "mcs_fixed.h"

typedef struct {
    /* The shares of the new value and of the old in the estimate, for even bands and for odd. */
    int32_t fresh[2], kept[2];
    int32_t least_share;
    int32_t share_bits, estimate_bits;
    bool clamps_estimate;
} mcs_noise_t;

/* `spans` holds each band's first bin, and how many it has. Their weights follow one another. */
MCS_INLINE mcs_index_t mcs_band_start(mcs_source_t spans, mcs_index_t band) {
    return MCS_READ_CONSTANT(uint16_t, spans, 2 * band);
}

MCS_INLINE mcs_index_t mcs_band_width(mcs_source_t spans, mcs_index_t band) {
    return MCS_READ_CONSTANT(uint16_t, spans, 2 * band + 1);
}

MCS_INLINE uint64_t mcs_band_energy(bool is_constant, mcs_source_t energies, mcs_source_t spans,
                                    mcs_source_t *weights, mcs_index_t band) {
    const mcs_index_t width = mcs_band_width(spans, band);
    energies += 4 * mcs_band_start(spans, band);
    uint64_t sum = 0;
    for (mcs_index_t i = 0; i < width; ++i) {
        sum += (uint64_t)MCS_READ_FROM(is_constant, uint32_t, energies, i) *
               MCS_READ_CONSTANT(uint16_t, *weights, i);
    }
    *weights += 2 * width;
    return sum;
}

MCS_INLINE uint32_t mcs_energy(int32_t x, int32_t y) {
    return (uint32_t)(x * x) + (uint32_t)(y * y);
}

MCS_INLINE int32_t mcs_bit_count_wide(uint64_t value) {
    const uint32_t high = (uint32_t)(value >> 32), low = (uint32_t)value;
    return high ? 33 + mcs_top_bit(high) : low ? 1 + mcs_top_bit(low) : 0;
}

/* Rounded to the nearest, but a value of 32 or 64 bits gives no more than 16 or 32. */
MCS_SHARED uint32_t mcs_root(uint64_t value) {
    const int32_t bits = mcs_bit_count_wide(value), half = bits > 32 ? (bits - 31) / 2 : 0;
    uint32_t rest = (uint32_t)(value >> 2 * half), root = 0;
    for (uint32_t bit = UINT32_C(1) << (mcs_top_bit(rest) & ~1); bit; bit >>= 2) {
        const uint32_t trial = root + bit;
        root >>= 1;
        if (rest >= trial) {
            rest -= trial;
            root += bit;
        }
    }
    if (half == 0) {
        return root + (rest > root && root < UINT16_MAX);
    }
    /* One step of Newton's method gives the lower bits, or a little more. */
    const uint32_t upper = root << half;
    const uint32_t lower = (uint32_t)((value - (uint64_t)upper * upper) >> (half + 1)) / root;
    root = upper + (lower >> half ? (UINT32_C(1) << half) - 1 : lower);
    while ((uint64_t)root * root > value) {
        --root;
    }
    return root + (value - (uint64_t)root * root > root && root < UINT32_MAX);
}

/* Updates the band's estimate of its noise, and returns the signal without it. */
MCS_INLINE uint32_t mcs_without_noise(const mcs_noise_t *noise, mcs_index_t band, uint32_t signal,
                                      uint8_t *estimates) {
    const uint32_t fresh = (uint32_t)(band & 1 ? noise->fresh[1] : noise->fresh[0]);
    const uint32_t kept = (uint32_t)(band & 1 ? noise->kept[1] : noise->kept[0]);
    const uint32_t fine = signal << noise->estimate_bits;
    const uint64_t mixed =
        (uint64_t)fine * fresh + (uint64_t)MCS_WRITE(uint32_t, estimates, band) * kept;
    const uint32_t estimate = (uint32_t)(mixed >> noise->share_bits);
    const uint32_t taken = estimate < fine ? estimate : fine;
    MCS_WRITE(uint32_t, estimates, band) = noise->clamps_estimate ? taken : estimate;
    const uint32_t least =
        (uint32_t)((uint64_t)signal * (uint32_t)noise->least_share >> noise->share_bits);
    const uint32_t rest = (fine - taken) >> noise->estimate_bits;
    return rest > least ? rest : least;
}

/* PCAN. After the gains for 0 and 1, `gains` has a parabola in four words for each octave. */
MCS_INLINE uint32_t mcs_against_noise(uint32_t signal, uint32_t estimate, mcs_source_t gains,
                                      int32_t shift) {
    int32_t gain;
    if (estimate <= 2) {
        gain = MCS_READ_CONSTANT(int16_t, gains, estimate);
    } else {
        const int32_t octave = mcs_top_bit(estimate), at = 4 * octave - 2;
        const int32_t along = (int32_t)(estimate << (31 - octave) >> 21 & 1023);
        const int32_t slope = (MCS_READ_CONSTANT(int16_t, gains, at + 2) * along >> 5) +
                              MCS_READ_CONSTANT(int16_t, gains, at + 1) * INT32_C(32);
        const int32_t rise = (int32_t)((uint32_t)slope * (uint32_t)along + 0x4000) >> 15;
        gain = (int16_t)(MCS_READ_CONSTANT(int16_t, gains, at) + rise);
    }
    const uint32_t ratio = (uint32_t)((uint64_t)signal * (uint32_t)gain >> shift);
    return ratio < 8192 ? ratio * ratio >> 20 : (ratio >> 6) - 64;
}

/* `scale` times the natural logarithm. `bows` holds how far log2(1 + x) lies above x. */
MCS_INLINE uint32_t mcs_scaled_logarithm(uint32_t value, uint32_t scale, mcs_source_t bows) {
    if (value < 2) {
        return 0;
    }
    const int32_t octave = mcs_top_bit(value);
    const int32_t along = (int32_t)(value << (31 - octave) >> 15 & 0xFFFF);
    const int32_t bow = MCS_READ_CONSTANT(uint16_t, bows, along >> 9);
    const int32_t rise = MCS_READ_CONSTANT(uint16_t, bows, (along >> 9) + 1) - bow;
    /* TFLM takes only a 128th of the rise. */
    const int32_t binary = octave * 0x10000L + along + bow + (rise * (along & 511) >> 16);
    const uint32_t natural = (uint32_t)(((uint64_t)(uint32_t)binary * 45426 + 0x8000) >> 16);
    return (scale * natural + 0x8000) >> 16;
}

#endif
