/* TFLM's Signal operators. A row is one vector of `length` results, or of as many samples. */
#ifndef MCS_SIGNAL_H
#define MCS_SIGNAL_H

#include "mcs_bands.h"
#include "mcs_fft.h"

typedef enum {
    MCS_WINDOW,
    MCS_HEADROOM,
    MCS_RAISE,
    MCS_TRANSFORM,
    MCS_ENERGY,
    MCS_FILTER_BANK,
    MCS_ROOT,
    MCS_SUBTRACT_NOISE,
    MCS_CONTROL_GAIN,
    MCS_LOGARITHM
} mcs_signal_stage_t;

typedef struct {
    mcs_signal_stage_t stage;
    mcs_operand_t input, other;
    mcs_index_t length, first_bin, end_bin;
    int32_t shift, scale;
    mcs_fft_t fft;
    mcs_noise_t noise;
} mcs_signal_t;

MCS_INLINE int32_t mcs_signal_headroom(const mcs_signal_t *layer, mcs_source_t input) {
    /* As in TFLM, -32,768 stays negative, and so makes way for whatever follows it. */
    int32_t largest = 0;
    for (mcs_index_t i = 0; i < layer->length; ++i) {
        const int32_t value = mcs_load(&layer->input, input, i);
        largest = value > largest ? value : -value > largest ? (int16_t)-value : largest;
    }
    return largest <= 0 ? 0 : 15 - mcs_bit_count_wide((uint32_t)largest);
}

MCS_INLINE void mcs_signal_forward(const mcs_signal_t *layer, mcs_index_t row, uint8_t *output,
                                   mcs_source_t input, mcs_source_t twiddles, mcs_source_t places) {
    const mcs_fft_t *fft = &layer->fft;
    const mcs_value_t zero = {0, 0};
    output += row * 2 * (fft->points + 1) * mcs_type_bytes(fft->type);
    for (mcs_index_t i = 0; i < 2 * fft->points; ++i) {
        mcs_put(fft->type, output, 2 * mcs_fft_place(places, i >> 1) + (i & 1),
                i < layer->length ? mcs_fetch(&layer->input, input, row * layer->length + i)
                                  : zero);
    }
    mcs_fft_forward(fft, output, twiddles, fft->points + 1);
}

MCS_INLINE void mcs_signal_inverse(const mcs_signal_t *layer, mcs_index_t row, uint8_t *output,
                                   mcs_source_t input, mcs_source_t twiddles, mcs_source_t places) {
    const mcs_fft_t *fft = &layer->fft;
    const bool is_constant = layer->input.is_constant;
    output += row * 2 * fft->points * mcs_type_bytes(fft->type);
    input += row * 2 * (fft->points + 1) * mcs_type_bytes(fft->type);
    const mcs_value_t first = mcs_fft_read(fft, is_constant, input, 0).x,
                      last = mcs_fft_read(fft, is_constant, input, fft->points).x;
    mcs_fft_write(fft, output, 0, mcs_complex(mcs_plus(first, last), mcs_minus(first, last)));
    mcs_fft_write(fft, output, 0, mcs_fft_operand(fft, output, 0, 2));
    for (mcs_index_t bin = 1; bin <= fft->points / 2; ++bin) {
        mcs_complex_t common, turned;
        mcs_fft_mix(fft, twiddles, bin, mcs_fft_read(fft, is_constant, input, bin),
                    mcs_fft_read(fft, is_constant, input, fft->points - bin), &common, &turned);
        mcs_fft_write(fft, output, mcs_fft_place(places, bin), mcs_complex_plus(common, turned));
        mcs_fft_write(fft, output, mcs_fft_place(places, fft->points - bin),
                      mcs_fft_mirrored(common, turned));
    }
    mcs_fft_stages(fft, output, twiddles);
    for (mcs_index_t i = 0; fft->type == MCS_FLOAT32 && i < 2 * fft->points; ++i) {
        MCS_WRITE(float, output, i) *= 0.5f / (float)fft->points;
    }
}

/* The stages that go value by value. */
MCS_INLINE void mcs_signal_value(const mcs_signal_t *layer, mcs_index_t row, mcs_index_t i,
                                 uint8_t *output, mcs_source_t input, mcs_source_t other,
                                 mcs_source_t table, uint8_t *estimates) {
    const mcs_index_t at = row * layer->length + i;
    const int32_t value = mcs_load(&layer->input, input, layer->stage == MCS_ENERGY ? 2 * i : at);
    if (layer->stage == MCS_WINDOW) {
        const int32_t weighted = value * mcs_load(&layer->other, other, i) >> layer->shift;
        mcs_store(MCS_INT16, output, at, mcs_limit(weighted, INT16_MIN, INT16_MAX));
    } else if (layer->stage == MCS_RAISE) {
        mcs_store(MCS_INT16, output, at, mcs_shift_left(value, mcs_load(&layer->other, other, 0)));
    } else if (layer->stage == MCS_ENERGY) {
        const bool is_wanted = i >= layer->first_bin && i < layer->end_bin;
        MCS_WRITE(uint32_t, output, at) =
            is_wanted ? mcs_energy(value, mcs_load(&layer->input, input, 2 * i + 1)) : 0;
    } else if (layer->stage == MCS_ROOT) {
        MCS_WRITE(uint32_t, output, at) =
            mcs_root((uint64_t)mcs_load_wide(&layer->input, input, at)) >>
            (mcs_load(&layer->other, other, 0) & 31);
    } else if (layer->stage == MCS_SUBTRACT_NOISE) {
        MCS_WRITE(uint32_t, output, at) =
            mcs_without_noise(&layer->noise, i, (uint32_t)value, estimates);
    } else if (layer->stage == MCS_CONTROL_GAIN) {
        MCS_WRITE(uint32_t, output, at) = mcs_against_noise(
            (uint32_t)value, (uint32_t)mcs_load(&layer->other, other, i), table, layer->shift);
    } else {
        const uint32_t logarithm =
            mcs_scaled_logarithm((uint32_t)value << layer->shift, (uint32_t)layer->scale, table);
        mcs_store(MCS_INT16, output, at, logarithm < INT16_MAX ? (int32_t)logarithm : INT16_MAX);
    }
}

MCS_INLINE void mcs_signal_row(const mcs_signal_t *layer, mcs_index_t row, uint8_t *output,
                               mcs_source_t input, mcs_source_t other, mcs_source_t table,
                               mcs_source_t places, uint8_t *estimates) {
    if (layer->stage == MCS_HEADROOM) {
        mcs_store(MCS_INT32, output, 0, mcs_signal_headroom(layer, input));
    } else if (layer->stage == MCS_TRANSFORM && layer->fft.is_inverse) {
        mcs_signal_inverse(layer, row, output, input, table, places);
    } else if (layer->stage == MCS_TRANSFORM) {
        mcs_signal_forward(layer, row, output, input, table, places);
    } else if (layer->stage == MCS_FILTER_BANK) {
        for (mcs_index_t band = 0; band < layer->length; ++band) {
            MCS_WRITE(int64_t, output, band) =
                (int64_t)mcs_band_energy(layer->input.is_constant, input, places, &table, band);
        }
    } else {
        for (mcs_index_t i = 0; i < layer->length; ++i) {
            mcs_signal_value(layer, row, i, output, input, other, table, estimates);
        }
    }
}

#endif
