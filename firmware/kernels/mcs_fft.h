/* The Fourier transform of real values, in place, as a complex one of half as many points.
 *
 * Where it divides, each step rounds as TFLM's does. `twiddles` holds a turn of the unit circle in
 * `points` steps, and then the factors that part the even values' spectrum from the odd ones'. */
#ifndef MCS_FFT_H
#define MCS_FFT_H

#include "mcs_sum.h"

#define MCS_FFT_LARGEST_RADIX 31

typedef struct {
    mcs_type_t type; /* MCS_INT16, MCS_INT32 or MCS_FLOAT32 */
    bool divides;    /* by each stage's radix, so that nothing overflows */
    bool is_inverse;
    mcs_index_t points;
    mcs_index_t odd_points, two_points; /* `points` is their product, times a power of four */
} mcs_fft_t;

typedef struct {
    mcs_value_t x, y;
} mcs_complex_t;

MCS_INLINE mcs_complex_t mcs_fft_read(const mcs_fft_t *fft, bool is_constant, mcs_source_t values,
                                      mcs_index_t index) {
    const mcs_operand_t operand = {fft->type, 0, false, is_constant};
    const mcs_complex_t value = {mcs_fetch(&operand, values, 2 * index),
                                 mcs_fetch(&operand, values, 2 * index + 1)};
    return value;
}

MCS_INLINE void mcs_fft_write(const mcs_fft_t *fft, uint8_t *values, mcs_index_t index,
                              mcs_complex_t value) {
    mcs_put(fft->type, values, 2 * index, value.x);
    mcs_put(fft->type, values, 2 * index + 1, value.y);
}

MCS_INLINE mcs_value_t mcs_plus(mcs_value_t a, mcs_value_t b) {
    const mcs_value_t sum = {mcs_add_wrapping(a.integer, b.integer), a.real + b.real};
    return sum;
}

MCS_INLINE mcs_value_t mcs_minus(mcs_value_t a, mcs_value_t b) {
    const mcs_value_t rest = {(int32_t)((uint32_t)a.integer - (uint32_t)b.integer),
                              a.real - b.real};
    return rest;
}

MCS_INLINE mcs_complex_t mcs_complex(mcs_value_t x, mcs_value_t y) {
    const mcs_complex_t value = {x, y};
    return value;
}

MCS_INLINE mcs_complex_t mcs_complex_plus(mcs_complex_t a, mcs_complex_t b) {
    return mcs_complex(mcs_plus(a.x, b.x), mcs_plus(a.y, b.y));
}

MCS_INLINE mcs_complex_t mcs_complex_minus(mcs_complex_t a, mcs_complex_t b) {
    return mcs_complex(mcs_minus(a.x, b.x), mcs_minus(a.y, b.y));
}

/* a * b + sign * c * d, where b and d are fractions. */
MCS_INLINE mcs_value_t mcs_fft_products(const mcs_fft_t *fft, mcs_value_t a, mcs_value_t b,
                                        int sign, mcs_value_t c, mcs_value_t d) {
    mcs_value_t sum = {0, 0};
    if (fft->type == MCS_FLOAT32) {
        sum.real = sign > 0 ? a.real * b.real + c.real * d.real : a.real * b.real - c.real * d.real;
    } else if (fft->type == MCS_INT16) {
        sum.integer = (a.integer * b.integer + sign * c.integer * d.integer + 0x4000) >> 15;
    } else {
        const int64_t wide = (int64_t)a.integer * b.integer + 0x40000000L;
        sum.integer = (int32_t)((wide + (int64_t)c.integer * (sign * d.integer)) >> 31);
    }
    return sum;
}

MCS_INLINE mcs_complex_t mcs_fft_turned(const mcs_fft_t *fft, mcs_complex_t a, mcs_complex_t by) {
    return mcs_complex(mcs_fft_products(fft, a.x, by.x, -1, a.y, by.y),
                       mcs_fft_products(fft, a.x, by.y, 1, a.y, by.x));
}

MCS_INLINE mcs_complex_t mcs_fft_divided(const mcs_fft_t *fft, mcs_complex_t a, int32_t radix) {
    const mcs_value_t zero = {0, 0};
    const mcs_value_t share = {(fft->type == MCS_INT16 ? INT16_MAX : INT32_MAX) / radix, 0};
    return fft->divides ? mcs_complex(mcs_fft_products(fft, a.x, share, 0, zero, zero),
                                      mcs_fft_products(fft, a.y, share, 0, zero, zero))
                        : a;
}

MCS_INLINE mcs_complex_t mcs_fft_operand(const mcs_fft_t *fft, const uint8_t *values,
                                         mcs_index_t index, int32_t radix) {
    return mcs_fft_divided(fft, mcs_fft_read(fft, false, MCS_SOURCE(values), index), radix);
}

/* The butterflies of one stage that share the twiddles `turn`, `2 * turn` and `3 * turn`. */
MCS_INLINE void mcs_fft_fours(const mcs_fft_t *fft, uint8_t *values, mcs_source_t twiddles,
                              mcs_index_t first, mcs_index_t span, mcs_index_t turn, bool turns) {
    const mcs_complex_t once = mcs_fft_read(fft, true, twiddles, turn),
                        twice = mcs_fft_read(fft, true, twiddles, 2 * turn),
                        thrice = mcs_fft_read(fft, true, twiddles, 3 * turn);
    for (mcs_index_t at = first; at < fft->points; at += 4 * span) {
        const mcs_complex_t a = mcs_fft_operand(fft, values, at, 4);
        mcs_complex_t b = mcs_fft_operand(fft, values, at + span, 4),
                      c = mcs_fft_operand(fft, values, at + 2 * span, 4),
                      d = mcs_fft_operand(fft, values, at + 3 * span, 4);
        if (turns) {
            b = mcs_fft_turned(fft, b, once);
            c = mcs_fft_turned(fft, c, twice);
            d = mcs_fft_turned(fft, d, thrice);
        }
        const mcs_complex_t even = mcs_complex_plus(a, c), odd = mcs_complex_plus(b, d),
                            along = mcs_complex_minus(a, c), across = mcs_complex_minus(b, d);
        mcs_fft_write(fft, values, at, mcs_complex_plus(even, odd));
        mcs_fft_write(fft, values, at + 2 * span, mcs_complex_minus(even, odd));
        mcs_fft_write(fft, values, at + (fft->is_inverse ? 3 : 1) * span,
                      mcs_complex(mcs_plus(along.x, across.y), mcs_minus(along.y, across.x)));
        mcs_fft_write(fft, values, at + (fft->is_inverse ? 1 : 3) * span,
                      mcs_complex(mcs_minus(along.x, across.y), mcs_plus(along.y, across.x)));
    }
}

MCS_INLINE void mcs_fft_twos(const mcs_fft_t *fft, uint8_t *values, mcs_source_t twiddles,
                             mcs_index_t span) {
    for (mcs_index_t first = 0; first < span; ++first) {
        const mcs_complex_t by =
            mcs_fft_read(fft, true, twiddles, first * (fft->points / (2 * span)));
        for (mcs_index_t at = first; at < fft->points; at += 2 * span) {
            const mcs_complex_t a = mcs_fft_operand(fft, values, at, 2);
            mcs_complex_t b = mcs_fft_operand(fft, values, at + span, 2);
            b = fft->divides || span > 1 ? mcs_fft_turned(fft, b, by) : b;
            mcs_fft_write(fft, values, at, mcs_complex_plus(a, b));
            mcs_fft_write(fft, values, at + span, mcs_complex_minus(a, b));
        }
    }
}

/* Only for transforms that do not divide. */
MCS_INLINE void mcs_fft_odds(const mcs_fft_t *fft, uint8_t *values, mcs_source_t twiddles,
                             mcs_index_t span, mcs_index_t radix) {
    const mcs_index_t step = fft->points / (radix * span);
    int32_t words[2 * MCS_FFT_LARGEST_RADIX];
    uint8_t *turned = (uint8_t *)words;
    for (mcs_index_t first = 0; first < span; ++first) {
        for (mcs_index_t at = first; at < fft->points; at += radix * span) {
            const mcs_complex_t a = mcs_fft_operand(fft, values, at, 1);
            for (mcs_index_t i = 1; i < radix; ++i) {
                const mcs_complex_t by = mcs_fft_read(fft, true, twiddles, i * first * step);
                const mcs_complex_t b = mcs_fft_operand(fft, values, at + i * span, 1);
                mcs_fft_write(fft, turned, i, mcs_fft_turned(fft, b, by));
            }
            for (mcs_index_t result = 0; result < radix; ++result) {
                mcs_complex_t sum = a;
                for (mcs_index_t i = 1, turn = 0; i < radix; ++i) {
                    turn += result * span * step;
                    turn -= turn >= fft->points ? fft->points : 0;
                    const mcs_complex_t b = mcs_fft_operand(fft, turned, i, 1);
                    const mcs_complex_t by = mcs_fft_read(fft, true, twiddles, turn);
                    sum = mcs_complex_plus(sum, result ? mcs_fft_turned(fft, b, by) : b);
                }
                mcs_fft_write(fft, values, at + result * span, sum);
            }
        }
    }
}

/* Complex value i must lie at place i of the layer's table of places. */
MCS_INLINE void mcs_fft_stages(const mcs_fft_t *fft, uint8_t *values, mcs_source_t twiddles) {
    for (mcs_index_t span = 1, radix = 3; span < fft->odd_points;) {
        if (fft->odd_points / span % radix == 0) {
            mcs_fft_odds(fft, values, twiddles, span, radix);
            span *= radix;
        } else {
            radix += 2;
        }
    }
    if (fft->two_points > 1) {
        mcs_fft_twos(fft, values, twiddles, fft->odd_points);
    }
    mcs_index_t span = fft->odd_points * fft->two_points;
    for (mcs_index_t step = fft->points / span / 4; step > 0; span *= 4, step /= 4) {
        /* The first twiddle is one, but as a fraction it falls short, and TFLM multiplies by it. */
        if (!fft->divides) {
            mcs_fft_fours(fft, values, twiddles, 0, span, 0, false);
        }
        for (mcs_index_t first = !fft->divides; first < span; ++first) {
            mcs_fft_fours(fft, values, twiddles, first, span, first * step, true);
        }
    }
}

/* What two bins that mirror each other have in common, and their turned difference. */
MCS_INLINE void mcs_fft_mix(const mcs_fft_t *fft, mcs_source_t twiddles, mcs_index_t bin,
                            mcs_complex_t low, mcs_complex_t high, mcs_complex_t *common,
                            mcs_complex_t *turned) {
    const mcs_value_t zero = {0, 0};
    high.y = mcs_minus(zero, high.y);
    high.y.integer = fft->type == MCS_INT16 ? (int16_t)high.y.integer : high.y.integer;
    low = mcs_fft_divided(fft, low, 2);
    high = mcs_fft_divided(fft, high, 2);
    *common = mcs_complex_plus(low, high);
    *turned = mcs_fft_turned(fft, mcs_complex_minus(low, high),
                             mcs_fft_read(fft, true, twiddles, fft->points + bin - 1));
    if (fft->type == MCS_INT16) {
        turned->x.integer = (int16_t)turned->x.integer;
        turned->y.integer = (int16_t)turned->y.integer;
    }
}

MCS_INLINE mcs_complex_t mcs_fft_halved(mcs_complex_t a) {
    const mcs_complex_t half = {{a.x.integer >> 1, a.x.real * 0.5f},
                                {a.y.integer >> 1, a.y.real * 0.5f}};
    return half;
}

MCS_INLINE mcs_complex_t mcs_fft_mirrored(mcs_complex_t common, mcs_complex_t turned) {
    return mcs_complex(mcs_minus(common.x, turned.x), mcs_minus(turned.y, common.y));
}

/* Leaves the bins below `end_bin`, of `points + 1`. */
MCS_INLINE void mcs_fft_forward(const mcs_fft_t *fft, uint8_t *values, mcs_source_t twiddles,
                                mcs_index_t end_bin) {
    const mcs_value_t zero = {0, 0};
    mcs_fft_stages(fft, values, twiddles);
    const mcs_complex_t ends = mcs_fft_operand(fft, values, 0, 2);
    mcs_fft_write(fft, values, 0, mcs_complex(mcs_plus(ends.x, ends.y), zero));
    mcs_fft_write(fft, values, fft->points, mcs_complex(mcs_minus(ends.x, ends.y), zero));
    for (mcs_index_t bin = 1; bin <= fft->points / 2 && bin < end_bin; ++bin) {
        mcs_complex_t common, turned;
        mcs_fft_mix(fft, twiddles, bin, mcs_fft_read(fft, false, MCS_SOURCE(values), bin),
                    mcs_fft_read(fft, false, MCS_SOURCE(values), fft->points - bin), &common,
                    &turned);
        mcs_fft_write(fft, values, bin, mcs_fft_halved(mcs_complex_plus(common, turned)));
        if (2 * end_bin > fft->points) {
            mcs_fft_write(fft, values, fft->points - bin,
                          mcs_fft_halved(mcs_fft_mirrored(common, turned)));
        }
    }
}

MCS_INLINE mcs_index_t mcs_fft_place(mcs_source_t places, mcs_index_t index) {
    return MCS_READ_CONSTANT(uint16_t, places, index);
}

#endif
