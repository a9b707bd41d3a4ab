/* Numbers of some 46 bits as the sum of two floats, for results that must round as a double's
 * would. AVR has no doubles, and a Cortex-M4 is faster like this. */
#ifndef MCS_PRECISE_H
#define MCS_PRECISE_H

#include "mcs_boxes.h"

typedef struct {
    float high, low;
} mcs_precise_t;

MCS_INLINE mcs_precise_t mcs_precise(float high, float rest) {
    const float sum = high + rest;
    const mcs_precise_t number = {sum, rest - (sum - high)};
    return number;
}

MCS_SHARED mcs_precise_t mcs_precise_sum(mcs_precise_t a, mcs_precise_t b) {
    const float sum = a.high + b.high, from_b = sum - a.high;
    return mcs_precise(sum, (a.high - (sum - from_b)) + (b.high - from_b) + a.low + b.low);
}

/* Twelve bits, so that a product of two is exact. */
MCS_INLINE float mcs_leading_bits(float real) {
    union {
        float real;
        uint32_t bits;
    } number = {real};
    number.bits &= UINT32_C(0xFFFFF000);
    return number.real;
}

MCS_SHARED mcs_precise_t mcs_precise_product(mcs_precise_t a, mcs_precise_t b) {
    const float product = a.high * b.high;
    const float a_lead = mcs_leading_bits(a.high), a_tail = a.high - a_lead;
    const float b_lead = mcs_leading_bits(b.high), b_tail = b.high - b_lead;
    const float lost =
        a_lead * b_lead - product + a_lead * b_tail + a_tail * b_lead + a_tail * b_tail;
    return mcs_precise(product, lost + a.high * b.low + a.low * b.high);
}

MCS_SHARED mcs_precise_t mcs_precise_ratio(mcs_precise_t a, float divisor) {
    const mcs_precise_t guess = {a.high / divisor, 0}, negative = {-divisor, 0};
    const mcs_precise_t rest = mcs_precise_sum(a, mcs_precise_product(guess, negative));
    return mcs_precise(guess.high, rest.high / divisor);
}

MCS_SHARED mcs_precise_t mcs_precise_exp(mcs_precise_t x) {
    const mcs_precise_t one = {1, 0}, minus_ln2 = {-0.6931472f, 1.9046542e-9f};
    x.high = mcs_least_real(80, mcs_most_real(-80, x.high));
    const mcs_precise_t doublings = {(float)mcs_doublings(x.high), 0};
    const mcs_precise_t power = {mcs_power_of_two(mcs_doublings(x.high)), 0};
    const mcs_precise_t rest = mcs_precise_sum(x, mcs_precise_product(doublings, minus_ln2));
    mcs_precise_t sum = one;
    for (int32_t term = 11; term > 0; --term) {
        sum = mcs_precise_sum(one, mcs_precise_ratio(mcs_precise_product(sum, rest), (float)term));
    }
    return mcs_precise_product(sum, power);
}

#endif
