/* A short-time Fourier transform, its bands and their logarithm. A row is one axis of one frame.
 * The scratch holds the transform, and after it the clip's peak.
 *
 * Floats take only steps that IEEE 754 defines to the last bit. In fixed point, each frame is
 * raised until its samples add up to nearly 2^28, which no bin can exceed, and logarithms are to
 * base 2 with 16 bits of fraction. */
#ifndef MCS_SPECTRUM_H
#define MCS_SPECTRUM_H

#include "mcs_bands.h"
#include "mcs_fft.h"

#define MCS_FRAME_BITS 28
/* A band's weights add up to 2^22 at most. */
#define MCS_WEIGHED_BITS 41
#define MCS_SILENCE (-0x20000000L)

/* Each has 128 steps, and they follow one another in a table. */
enum {
    MCS_LOG2_CURVE = 0,
    MCS_EXP2_CURVE = 129,
    MCS_SOFTPLUS_CURVE = 258,
    MCS_ROOT_CURVE = 387
};

typedef struct {
    mcs_operand_t input;
    mcs_index_t samples, axes, frame, step, before;
    bool is_padded, reflects;
    bool divides_by_peak, peak_has_sign;
    mcs_fft_t fft;
    mcs_index_t power; /* 0 leaves the bins complex */
    mcs_index_t first_bin, end_bin, bands;
    bool has_weights, takes_logarithm;
    float offset, floor;
    /* The logarithms of those two, if they are not 0, and of what a band's 1 stands for. */
    int32_t fixed_offset, fixed_floor, fixed_unit;
} mcs_spectrum_t;

/* `input` starts at the axis's first sample. */
MCS_INLINE mcs_value_t mcs_spectrum_sample(const mcs_spectrum_t *layer, mcs_source_t input,
                                           mcs_index_t at) {
    mcs_value_t value = {0, 0};
    if (layer->is_padded && (at < 0 || at >= layer->samples)) {
        if (!layer->reflects) {
            return value;
        }
        at = at < 0 ? -at : 2 * (layer->samples - 1) - at;
    }
    return mcs_fetch(&layer->input, input, at * layer->axes);
}

MCS_INLINE mcs_value_t mcs_spectrum_windowed(const mcs_spectrum_t *layer, mcs_source_t input,
                                             mcs_index_t start, mcs_source_t window, mcs_index_t i,
                                             int32_t bits) {
    mcs_value_t value = mcs_spectrum_sample(layer, input, start + i);
    if (layer->fft.type == MCS_FLOAT32) {
        value.real = (layer->input.type == MCS_FLOAT32 ? value.real : (float)value.integer) *
                     MCS_READ_CONSTANT(float, window, i);
    } else {
        const int64_t raised = mcs_shift_left(value.integer, bits);
        value.integer =
            (int32_t)((raised * MCS_READ_CONSTANT(int32_t, window, i) + 0x40000000L) >> 31);
    }
    return value;
}

/* Returns by how many bits it raised the samples. */
MCS_INLINE int32_t mcs_spectrum_load(const mcs_spectrum_t *layer, uint8_t *values,
                                     mcs_source_t input, mcs_index_t start, mcs_source_t window,
                                     mcs_source_t places) {
    const mcs_value_t zero = {0, 0};
    uint32_t total = 0;
    for (mcs_index_t i = 0; layer->fft.type != MCS_FLOAT32 && i < layer->frame; ++i) {
        const int32_t value = mcs_spectrum_sample(layer, input, start + i).integer;
        total += (uint32_t)(value < 0 ? -value : value);
    }
    const int32_t bits = MCS_FRAME_BITS - 1 - mcs_top_bit(total);
    for (mcs_index_t i = 0; i < layer->frame / 2; ++i) {
        const mcs_value_t even = mcs_spectrum_windowed(layer, input, start, window, 2 * i, bits);
        const mcs_value_t odd = mcs_spectrum_windowed(layer, input, start, window, 2 * i + 1, bits);
        mcs_fft_write(&layer->fft, values, mcs_fft_place(places, i), mcs_complex(even, odd));
    }
    for (mcs_index_t i = layer->frame / 2; i < layer->fft.points; ++i) {
        const mcs_value_t last =
            layer->frame % 2 && 2 * i < layer->frame
                ? mcs_spectrum_windowed(layer, input, start, window, 2 * i, bits)
                : zero;
        mcs_fft_write(&layer->fft, values, mcs_fft_place(places, i), mcs_complex(last, zero));
    }
    return bits;
}

MCS_INLINE int32_t mcs_spectrum_peak(const mcs_spectrum_t *layer, mcs_source_t input) {
    int32_t peak = 1;
    MCS_EACH(i, layer->samples * layer->axes) {
        int32_t value = mcs_load(&layer->input, input, i);
        value = value < 0 && !layer->peak_has_sign ? -value : value;
        peak = value > peak ? value : peak;
    }
    return peak;
}

/* Of a normal number above zero. Libraries' own differ in the last bit. */
MCS_INLINE float mcs_real_logarithm(float value) {
    union {
        float real;
        uint32_t bits;
    } number;
    number.real = value;
    /* These are the bits of the root of a half, so the rest lies between that and its double. */
    const int32_t octaves = (int32_t)(number.bits - 0x3F3504F3UL) >> 23;
    number.bits -= (uint32_t)octaves << 23;
    MCS_DIVISOR float above = number.real + 1;
    const float ratio = (number.real - 1) / above, square = ratio * ratio;
    const float series = 2 + square * (0.6666667f + square * (0.4f + square * 0.2857143f));
    return (float)octaves * 0.6931472f + ratio * series;
}

MCS_INLINE void mcs_real_bands(const mcs_spectrum_t *layer, uint8_t *output, uint8_t *values,
                               mcs_source_t spans, mcs_source_t weights, int32_t peak) {
    MCS_DIVISOR float divisor = (float)(layer->power == 2 ? peak * peak : peak);
    const float gain = 1 / divisor;
    for (mcs_index_t bin = layer->first_bin; bin < layer->end_bin; ++bin) {
        const float x = MCS_WRITE(float, values, 2 * bin),
                    y = MCS_WRITE(float, values, 2 * bin + 1);
        const float energy = x * x + y * y;
        MCS_WRITE(float, values, bin) = layer->power == 2 ? energy : sqrtf(energy);
    }
    for (mcs_index_t band = 0; band < layer->bands; ++band) {
        float sum = layer->has_weights ? 0 : MCS_WRITE(float, values, band);
        if (layer->has_weights) {
            const mcs_index_t width = mcs_band_width(spans, band);
            const uint8_t *own = values + 4 * mcs_band_start(spans, band);
            for (mcs_index_t i = 0; i < width; ++i) {
                sum += MCS_READ_FROM(false, float, MCS_SOURCE(own), i) *
                       MCS_READ_CONSTANT(float, weights, i);
            }
            weights += 4 * width;
        }
        sum = layer->divides_by_peak ? sum * gain : sum;
        if (layer->takes_logarithm) {
            sum += layer->offset;
            sum = mcs_real_logarithm(sum > layer->floor ? sum : layer->floor);
        }
        MCS_WRITE(float, output, band) = sum;
    }
}

/* `along` has 16 bits. */
MCS_INLINE int32_t mcs_on_curve(mcs_source_t curves, mcs_index_t curve, int32_t along) {
    const int32_t low = MCS_READ_CONSTANT(int32_t, curves, curve + (along >> 9));
    const int32_t high = MCS_READ_CONSTANT(int32_t, curves, curve + (along >> 9) + 1);
    return low + (((high - low) * (along & 511) + 256) >> 9);
}

MCS_SHARED int32_t mcs_fixed_logarithm(uint64_t value, mcs_source_t curves) {
    const int32_t bits = mcs_bit_count_wide(value);
    if (bits == 0) {
        return MCS_SILENCE;
    }
    const int32_t along = (int32_t)(value << (64 - bits) >> 47 & 0xFFFF);
    return (bits - 1) * 0x10000L + mcs_on_curve(curves, MCS_LOG2_CURVE, along);
}

/* To about 15 bits, for a value below 2^60. */
MCS_INLINE uint32_t mcs_fixed_root(uint64_t value, mcs_source_t curves) {
    const int32_t half = (mcs_bit_count_wide(value | 1) + 1) / 2;
    const int32_t along = (int32_t)(value << (64 - 2 * half) >> 48);
    return (uint32_t)mcs_on_curve(curves, MCS_ROOT_CURVE, along) << 14 >> (30 - half);
}

MCS_INLINE int32_t mcs_fixed_finish(const mcs_spectrum_t *layer, int32_t logarithm,
                                    mcs_source_t curves) {
    if (!layer->takes_logarithm) {
        const int32_t octaves = logarithm >> 16;
        const int32_t digits = mcs_on_curve(curves, MCS_EXP2_CURVE, logarithm & 0xFFFF) << 13;
        return octaves > 30 ? INT32_MAX : octaves < 0 ? 0 : (digits + digits) >> (30 - octaves);
    }
    if (layer->offset > 0) {
        const int32_t gap = logarithm - layer->fixed_offset,
                      sixteenths = (gap < 0 ? -gap : gap) >> 4;
        logarithm = gap < 0 ? layer->fixed_offset : logarithm;
        logarithm += sixteenths >> 16 ? 0 : mcs_on_curve(curves, MCS_SOFTPLUS_CURVE, sixteenths);
    }
    return layer->floor > 0 && logarithm < layer->fixed_floor ? layer->fixed_floor : logarithm;
}

/* `unit` is the logarithm of what 1 stands for in this frame. */
MCS_INLINE void mcs_fixed_bands(const mcs_spectrum_t *layer, uint8_t *output, uint8_t *values,
                                mcs_source_t spans, mcs_source_t weights, mcs_source_t curves,
                                int32_t unit) {
    /* The scratch is aligned for words alone, so each bin's result stays in two. */
    for (mcs_index_t bin = layer->first_bin; bin < layer->end_bin; ++bin) {
        const int64_t x = MCS_WRITE(int32_t, values, 2 * bin),
                      y = MCS_WRITE(int32_t, values, 2 * bin + 1);
        const uint64_t energy = (uint64_t)(x * x + y * y);
        const uint64_t result = layer->power == 2 ? energy : mcs_fixed_root(energy, curves);
        MCS_WRITE(uint32_t, values, 2 * bin) = (uint32_t)result;
        MCS_WRITE(uint32_t, values, 2 * bin + 1) = (uint32_t)(result >> 32);
    }
    for (mcs_index_t band = 0; band < layer->bands; ++band) {
        const mcs_index_t width = layer->has_weights ? mcs_band_width(spans, band) : 1;
        uint8_t *own = values + 8 * (layer->has_weights ? mcs_band_start(spans, band) : band);
        uint32_t highs = 0;
        for (mcs_index_t i = 0; layer->power == 2 && i < width; ++i) {
            highs |= MCS_WRITE(uint32_t, own, 2 * i + 1);
        }
        const int32_t excess = mcs_top_bit(highs) + 33 - MCS_WEIGHED_BITS;
        const int32_t dropped = excess > 0 ? excess : 0;
        uint64_t sum = 0;
        for (mcs_index_t i = 0; i < width; ++i) {
            const uint64_t high = layer->power == 2 ? MCS_WRITE(uint32_t, own, 2 * i + 1) : 0;
            sum += ((high << 32 | MCS_WRITE(uint32_t, own, 2 * i)) >> dropped) *
                   (layer->has_weights ? MCS_READ_CONSTANT(uint32_t, weights, i) : 1);
        }
        weights += layer->has_weights ? 4 * width : 0;
        const int32_t logarithm = mcs_fixed_logarithm(sum, curves) + dropped * 0x10000L + unit;
        MCS_WRITE(int32_t, output, band) = mcs_fixed_finish(layer, logarithm, curves);
    }
}

MCS_INLINE void mcs_spectrum_row(const mcs_spectrum_t *layer, mcs_index_t row, uint8_t *output,
                                 mcs_source_t input, mcs_source_t window, mcs_source_t twiddles,
                                 mcs_source_t places, mcs_source_t spans, mcs_source_t weights,
                                 mcs_source_t curves, uint8_t *scratch) {
    const mcs_index_t peak_place = 2 * (layer->fft.points + 1);
    if (layer->divides_by_peak && row == 0) {
        MCS_WRITE(int32_t, scratch, peak_place) = mcs_spectrum_peak(layer, input);
    }
    const int32_t peak = layer->divides_by_peak ? MCS_WRITE(int32_t, scratch, peak_place) : 1;
    output += 4 * row * layer->bands;
    uint8_t *values = layer->power ? scratch : output;
    const int32_t bits =
        mcs_spectrum_load(layer, values, input + mcs_row_offset(&layer->input, row % layer->axes),
                          row / layer->axes * layer->step - layer->before, window, places);
    mcs_fft_forward(&layer->fft, values, twiddles, layer->end_bin);
    if (layer->power && layer->fft.type == MCS_FLOAT32) {
        mcs_real_bands(layer, output, values, spans, weights, peak);
    } else if (layer->power) {
        const int32_t gain =
            bits * 0x10000L +
            (layer->divides_by_peak ? mcs_fixed_logarithm((uint32_t)peak, curves) : 0);
        mcs_fixed_bands(layer, output, values, spans, weights, curves,
                        layer->fixed_unit - layer->power * gain);
    }
}

#endif
