/* TensorFlow's "micro" front end. A row is one frame. The scratch holds the transform, and after it
 * the estimates of the noise, unless those last from one inference to the next. */
#ifndef MCS_MICRO_SPECTRUM_H
#define MCS_MICRO_SPECTRUM_H

#include "mcs_bands.h"
#include "mcs_fft.h"

#define MCS_MICRO_WINDOW_BITS 12

typedef struct {
    mcs_operand_t input;
    mcs_index_t frame, step, bands, first_bin, end_bin;
    mcs_fft_t fft;
    mcs_noise_t noise;
    bool keeps_noise, controls_gain;
    int32_t gain_shift;
    int32_t raising_bits, lowering_bits, scale; /* of the logarithm, if `scale` is not 0 */
} mcs_micro_spectrum_t;

MCS_INLINE int32_t mcs_micro_sample(const mcs_micro_spectrum_t *layer, mcs_source_t input,
                                    mcs_source_t window, mcs_index_t i, uint32_t *magnitudes) {
    const int32_t value =
        mcs_load(&layer->input, input, i) * MCS_READ_CONSTANT(int16_t, window, i) >>
        MCS_MICRO_WINDOW_BITS;
    *magnitudes |= (uint32_t)(value < 0 ? -value : value);
    return value;
}

/* Returns by how many bits it raised the windowed samples. */
MCS_INLINE int32_t mcs_micro_load(const mcs_micro_spectrum_t *layer, uint8_t *values,
                                  mcs_source_t input, mcs_source_t window, mcs_source_t places) {
    uint32_t magnitudes = 0;
    for (mcs_index_t i = 0; i < layer->frame / 2; ++i) {
        const mcs_index_t place = 2 * mcs_fft_place(places, i);
        mcs_store(MCS_INT16, values, place,
                  mcs_micro_sample(layer, input, window, 2 * i, &magnitudes));
        mcs_store(MCS_INT16, values, place + 1,
                  mcs_micro_sample(layer, input, window, 2 * i + 1, &magnitudes));
    }
    for (mcs_index_t i = layer->frame / 2; i < layer->fft.points; ++i) {
        MCS_WRITE(uint32_t, values, mcs_fft_place(places, i)) =
            2 * i < layer->frame
                ? (uint16_t)mcs_micro_sample(layer, input, window, 2 * i, &magnitudes)
                : 0;
    }
    /* As in TensorFlow, -32,768 does not count. */
    const int32_t bits = 15 - mcs_bit_count_wide(magnitudes & INT16_MAX);
    const uint32_t own_bits = UINT32_MAX << (16 + bits) | UINT16_MAX;
    for (mcs_index_t i = 0; bits && i < layer->fft.points; ++i) {
        MCS_WRITE(uint32_t, values, i) = MCS_WRITE(uint32_t, values, i) << bits & own_bits;
    }
    return bits;
}

MCS_INLINE void mcs_micro_spectrum_row(const mcs_micro_spectrum_t *layer, mcs_index_t row,
                                       uint8_t *output, mcs_source_t input, mcs_source_t window,
                                       mcs_source_t twiddles, mcs_source_t places,
                                       mcs_source_t spans, mcs_source_t weights, mcs_source_t gains,
                                       mcs_source_t bows, uint8_t *estimates, uint8_t *scratch) {
    if (!layer->keeps_noise) {
        estimates = scratch + 4 * (layer->fft.points + 1);
        for (mcs_index_t band = 0; row == 0 && band < layer->bands; ++band) {
            MCS_WRITE(uint32_t, estimates, band) = 0;
        }
    }
    const int32_t bits =
        mcs_micro_load(layer, scratch, input + 2 * row * layer->step, window, places);
    mcs_fft_forward(&layer->fft, scratch, twiddles, layer->end_bin);
    for (mcs_index_t bin = layer->first_bin; bin < layer->end_bin; ++bin) {
        MCS_WRITE(uint32_t, scratch, bin) = mcs_energy(MCS_WRITE(int16_t, scratch, 2 * bin),
                                                       MCS_WRITE(int16_t, scratch, 2 * bin + 1));
    }
    for (mcs_index_t band = 0; band < layer->bands; ++band) {
        uint32_t value =
            mcs_root(mcs_band_energy(false, MCS_SOURCE(scratch), spans, &weights, band)) >> bits;
        value = mcs_without_noise(&layer->noise, band, value, estimates);
        if (layer->controls_gain) {
            value = mcs_against_noise(value, MCS_WRITE(uint32_t, estimates, band), gains,
                                      layer->gain_shift);
        }
        if (layer->scale) {
            value = mcs_scaled_logarithm(value << layer->raising_bits >> layer->lowering_bits,
                                         (uint32_t)layer->scale, bows);
        }
        MCS_WRITE(uint32_t, output, row * layer->bands + band) =
            value < UINT16_MAX ? value : UINT16_MAX;
    }
}

#endif
