/* Fixed-point reciprocals, roots, logarithms and sigmoids, equal to TFLM's in every bit. */
#ifndef MCS_CURVES_H
#define MCS_CURVES_H

#include "mcs_fixed.h"

#define MCS_ROOT_HALF_Q31 INT32_C(1518500250)

/* 1/f in Q0.31 for f in [1, 2), given f/2 in Q0.31. */
MCS_SHARED int32_t mcs_invert(int32_t half) {
    /* Newton's method in Q2.29, from the line 48/17 - 32/17 x. */
    int32_t estimate = INT32_C(1515870810) + mcs_multiply_fraction(-INT32_C(1010580540), half);
    for (int step = 0; step < 3; ++step) {
        const int32_t error = (INT32_C(1) << 29) - mcs_multiply_fraction(estimate, half);
        estimate += mcs_shift_left_saturated(mcs_multiply_fraction(error, estimate), 2);
    }
    return mcs_shift_left_saturated(estimate, 1);
}

/* 1/f in Q0.31, where the positive value is f * 2^n with f in [1, 2). */
MCS_INLINE int32_t mcs_reciprocal(int32_t value) {
    return mcs_invert(mcs_shift_left(value, 30 - mcs_top_bit((uint32_t)value)));
}

/* 1 / sqrt(value) for values below 2^31, by five Newton steps in Q3.28. */
MCS_SHARED mcs_scaling_t mcs_inverse_root(int32_t value) {
    mcs_scaling_t root = {INT32_MAX, 0};
    if (value <= 1) {
        return root;
    }
    const int32_t pairs = (mcs_top_bit((uint32_t)value) - 27) >> 1;
    const int32_t normalised = pairs > 0 ? value >> 2 * pairs : value << -2 * pairs;
    const int32_t half = mcs_shift_right_rounded(normalised >> 1, 1);
    int32_t x = INT32_C(1) << 28;
    for (int step = 0; step < 5; ++step) {
        const int32_t cube =
            mcs_shift_left_saturated(mcs_multiply_q31(mcs_multiply_q31(x, x), x), 6);
        x = mcs_shift_left_saturated(
            mcs_multiply_q31(INT32_C(3) << 27, x) - mcs_multiply_q31(half, cube), 3);
    }
    root.multiplier = mcs_multiply_q31(x, MCS_ROOT_HALF_Q31);
    root.shift = -11 - pairs;
    if (root.shift > 0) {
        root.multiplier = mcs_shift_left(root.multiplier, root.shift);
        root.shift = 0;
    }
    return root;
}

/* ln x in Q5.26 for x >= 1 in Q12.19. With k = 2^(1/4), it is a rational function about 1/k. */
MCS_SHARED int32_t mcs_logarithm(int32_t x) {
    const int32_t centre = INT32_C(1805811301);
    /* x = r * 2^(quarters / 4) in two ways, half an octave apart; take the smaller r. */
    const int32_t bits = 30 - mcs_top_bit((uint32_t)x);
    const int32_t other_bits = 30 - mcs_top_bit((uint32_t)mcs_multiply_q31(x, MCS_ROOT_HALF_Q31));
    const int32_t raised =
        mcs_shift_left_saturated(mcs_multiply_q31(x << bits, MCS_ROOT_HALF_Q31), 1);
    const int32_t r = mcs_limit(raised, 0, mcs_shift_left_saturated(x, other_bits));
    const int32_t quarters = mcs_limit(45 - 4 * bits, 47 - 4 * other_bits, INT32_MAX);

    const int32_t q = 2 * (r - centre);
    const int32_t square = mcs_multiply_q31(q, q);
    const int32_t cube_term =
        mcs_multiply_q31(mcs_multiply_q31(q, square), INT32_C(117049297)); /* 11k/240 */
    const int32_t numerator = mcs_shift_right_rounded(mcs_multiply_q31(q, r) + cube_term, 6);
    /* 2/k - k, then k/20, then k/4. */
    const int32_t series = INT32_C(1057819769) + q + mcs_multiply_q31(square, INT32_C(127690142));
    const int32_t middle = (int32_t)(((uint32_t)r + (uint32_t)centre + 1) >> 1);
    const int32_t excess =
        mcs_multiply_q31(middle, series) + mcs_multiply_q31(q, INT32_C(638450708));
    const int32_t fraction =
        mcs_multiply_q31(numerator, mcs_invert((excess >> 1) + (INT32_C(1) << 30)));
    const int32_t whole =
        mcs_multiply_q31(mcs_shift_left(quarters, 23), INT32_C(1488522236)); /* ln 2 */
    return mcs_shift_left_saturated(whole + fraction, 1);
}

/* The logistic function or tanh, from x * 3 * 2^12 to Q0.15. `table` holds the logistic function
 * in Q0.16 at 256 steps of 1/24; tanh x is 2 * logistic(2x) - 1. */
MCS_INLINE int32_t mcs_sigmoid16(mcs_source_t table, int32_t position, bool is_tanh) {
    const int32_t bits = is_tanh ? 8 : 9;
    const uint32_t magnitude = position < 0 ? 0U - (uint32_t)position : (uint32_t)position;
    const mcs_index_t index = (mcs_index_t)(magnitude >> bits);
    int32_t curve = is_tanh ? INT32_C(0xFFFF00) : INT32_C(0x1FFFC00);
    if (index < 255) {
        const int32_t low = MCS_READ_CONSTANT(uint16_t, table, index);
        const int32_t rise = MCS_READ_CONSTANT(uint16_t, table, index + 1) - low;
        curve = (low << bits) + rise * (int32_t)(magnitude & ((1U << bits) - 1));
    }
    if (position < 0) {
        curve = (INT32_C(0x10000) << bits) - 1 - curve;
    }
    return is_tanh ? ((curve + 128) >> 8) - 32768 : (curve + 512) >> 10;
}

MCS_SHARED int32_t mcs_logistic16(mcs_source_t table, int32_t position) {
    return mcs_sigmoid16(table, position, false);
}

MCS_SHARED int32_t mcs_tanh16(mcs_source_t table, int32_t position) {
    return mcs_sigmoid16(table, position, true);
}

/* Reads between 513 samples that span the int16 range. */
MCS_INLINE int32_t mcs_interpolate(mcs_source_t table, int32_t value) {
    const int32_t place = mcs_limit(value, INT16_MIN, INT16_MAX) + 32768;
    const int32_t low = MCS_READ_CONSTANT(int16_t, table, place >> 7);
    return low +
           (((MCS_READ_CONSTANT(int16_t, table, (place >> 7) + 1) - low) * (place & 127) + 64) >>
            7);
}

MCS_INLINE float mcs_logistic(float x) {
    return 1 / (1 + expf(-x));
}

#endif
