/* Fixed-point arithmetic with TFLM's rounding. Signed right shifts must be arithmetic, and
 * conversions to a signed type must wrap, as they do with every compiler for these cores. */
#ifndef MCS_FIXED_H
#define MCS_FIXED_H

#include "mcs_memory.h"

#define MCS_HALF_Q31 (INT32_C(1) << 30)

/* The real factor multiplier * 2^(shift - 31). */
typedef struct {
    int32_t multiplier;
    int32_t shift;
} mcs_scaling_t;

/* Bounds of a fused activation: `low` and `high` for integers, the others for floats. */
typedef struct {
    int32_t low, high;
    float real_low, real_high;
} mcs_clamp_t;

/* Sums that overflow wrap, as TFLM's do in practice, but without undefined behaviour. */
MCS_INLINE int32_t mcs_add_wrapping(int32_t left, int32_t right) {
    return (int32_t)((uint32_t)left + (uint32_t)right);
}

MCS_INLINE int32_t mcs_shift_left(int32_t value, int32_t bits) {
    return (int32_t)((uint32_t)value << bits);
}

MCS_INLINE int32_t mcs_limit(int32_t value, int32_t low, int32_t high) {
#if MCS_HAS_DSP /* Compilers seldom find these instructions in a loop. */
    if (MCS_IS_KNOWN(value >= low) && MCS_IS_KNOWN(value <= high)) {
        return value;
    }
    if (MCS_IS_KNOWN(low == INT8_MIN && high == INT8_MAX)) {
        __asm__("ssat %0, #8, %1" : "=r"(value) : "r"(value));
        return value;
    }
    if (MCS_IS_KNOWN(low == INT16_MIN && high == INT16_MAX)) {
        __asm__("ssat %0, #16, %1" : "=r"(value) : "r"(value));
        return value;
    }
    if (MCS_IS_KNOWN(low == 0 && high >= 0 && high <= INT16_MAX)) {
        __asm__("usat %0, #15, %1" : "=r"(value) : "r"(value));
        return high < INT16_MAX && value > high ? high : value;
    }
#endif
    return value < low ? low : value > high ? high : value;
}

/* Turns steps from zero into a stored value. */
MCS_INLINE int32_t mcs_place(int32_t steps, int32_t zero_point, const mcs_clamp_t *clamp) {
    return mcs_limit(mcs_add_wrapping(steps, zero_point), clamp->low, clamp->high);
}

MCS_INLINE float mcs_limit_real(float value, const mcs_clamp_t *clamp) {
    return value < clamp->real_low    ? clamp->real_low
           : value > clamp->real_high ? clamp->real_high
                                      : value;
}

/* Armv6-M, Armv8-M Baseline and the smallest Xtensa cores multiply only to 32 bits. */
#ifndef MCS_HAS_LONG_MULTIPLY
#if (defined(__thumb__) && !defined(__thumb2__)) || defined(__XTENSA_CALL0_ABI__)
#define MCS_HAS_LONG_MULTIPLY 0
#else
#define MCS_HAS_LONG_MULTIPLY 1
#endif
#endif

/* left * right / 2^30, rounded down, from products of halfwords. */
MCS_SHARED int64_t mcs_multiply_q30_in_halves(int32_t left, int32_t right) {
    const int32_t left_low = left & 0xFFFF, right_low = right & 0xFFFF;
    const uint32_t lowest = (uint32_t)left_low * (uint32_t)right_low;
    const int32_t first = (left >> 16) * right_low + (int32_t)(lowest >> 16);
    const int32_t second = left_low * (right >> 16) + (first & 0xFFFF);
    const int32_t high = (left >> 16) * (right >> 16) + (first >> 16) + (second >> 16);
    return (int64_t)high * 4 | (second >> 14 & 3);
}

/* The same for a `left` that fits in 16 bits. */
MCS_INLINE int32_t mcs_multiply_q30_short(int32_t left, int32_t right) {
    return (left * (right >> 16) + (left * (right & 0xFFFF) >> 16)) >> 14;
}

/* left * right / 2^31, with halves rounded up. The two must not both be INT32_MIN. */
MCS_INLINE int32_t mcs_multiply_q31(int32_t left, int32_t right) {
    if (MCS_HAS_LONG_MULTIPLY) {
        return (int32_t)(((int64_t)left * right + INT32_C(0x40000000)) >> 31);
    }
    if (left == (int16_t)left) {
        return (mcs_multiply_q30_short(left, right) + 1) >> 1;
    }
    return (int32_t)((mcs_multiply_q30_in_halves(left, right) + 1) >> 1);
}

/* The same for a `fraction` that is not negative. Doubled, it puts the result in the product's high
 * word. If it then reads as 2^32 less, the value is added back. */
MCS_INLINE int32_t mcs_multiply_fraction(int32_t value, int32_t fraction) {
    if (MCS_IS_KNOWN(fraction == MCS_HALF_Q31)) {
        return value - (value >> 1);
    }
    if (!MCS_HAS_LONG_MULTIPLY) {
        return mcs_multiply_q31(value, fraction);
    }
    const int32_t doubled = mcs_shift_left(fraction, 1);
    int32_t result = value & (doubled >> 31);
#if MCS_HAS_DSP
    __asm__("smmlar %0, %1, %2, %3" : "=r"(result) : "r"(value), "r"(doubled), "r"(result));
    return result;
#else
    const int64_t product = (int64_t)value * doubled;
    return result + (int32_t)(product >> 32) + (int32_t)((uint32_t)product >> 31);
#endif
}

/* value / 2^bits for 0 to 31 bits, with halves rounded away from zero. */
MCS_INLINE int32_t mcs_shift_right_rounded(int32_t value, int32_t bits) {
    if (bits == 0) {
        return value;
    }
    /* Taking one from a negative value turns rounding up into rounding away. */
    const int32_t halves = mcs_add_wrapping(value, value >> 31) >> (bits - 1);
    return halves - (halves >> 1);
}

MCS_INLINE int32_t mcs_shift_left_saturated(int32_t value, int32_t bits) {
    const int32_t largest = INT32_MAX >> bits;
    return value > largest ? INT32_MAX : value < -largest ? INT32_MIN : mcs_shift_left(value, bits);
}

/* Rounds twice: after the multiply and in the shift. */
MCS_INLINE int32_t mcs_scale(int32_t value, mcs_scaling_t scaling) {
    if (scaling.shift > 0) {
        return mcs_multiply_fraction(mcs_shift_left(value, scaling.shift), scaling.multiplier);
    }
    return mcs_shift_right_rounded(mcs_multiply_fraction(value, scaling.multiplier),
                                   -scaling.shift);
}

/* Scales a 48-bit sum by the multiplier's top 16 bits, rounding once. */
MCS_INLINE int32_t mcs_scale_wide(int64_t value, mcs_scaling_t scaling) {
    const int32_t short_multiplier = mcs_limit(((scaling.multiplier >> 15) + 1) >> 1, 0, 0x7FFF);
    const int32_t bits = 15 - scaling.shift;
    const uint64_t product = (uint64_t)value * (uint32_t)short_multiplier;
    return (int32_t)((int64_t)(product + (UINT64_C(1) << (bits - 1))) >> bits);
}

/* total / count, with halves rounded away from zero. */
MCS_INLINE int32_t mcs_divide_rounded(int32_t total, int32_t count) {
    const uint32_t magnitude = total < 0 ? 0U - (uint32_t)total : (uint32_t)total;
    const uint32_t quotient = (magnitude + (uint32_t)count / 2) / (uint32_t)count;
    return (int32_t)(total < 0 ? 0U - quotient : quotient);
}

/* Position of the highest set bit; 0 for 0. */
MCS_INLINE int32_t mcs_top_bit(uint32_t value) {
#if defined(__GNUC__) && defined(__ARM_FEATURE_CLZ) && defined(__thumb2__)
    return 31 - __builtin_clz(value | 1);
#else
    int32_t position = 0;
    for (int32_t step = 16; step > 0; step /= 2) {
        if (value >> step) {
            value >>= step;
            position += step;
        }
    }
    return position;
#endif
}

#endif
