/* Turns int8 sums into outputs with constants that were folded ahead of time. kernels/folded.py
 * gives the formula, and checks that a layer stays within its bounds. */
#ifndef MCS_FOLDED_H
#define MCS_FOLDED_H

#include "mcs_fixed.h"

typedef struct {
    int32_t multiplier;
    int32_t offset; /* the zero point and both roundings, before the shift */
    int32_t shift;
} mcs_folded_scaling_t;

typedef struct {
    /* Each channel's constants are its bias and, with this, the three words of its scaling. */
    bool per_channel;
    mcs_folded_scaling_t scaling;
    bool is_signed; /* whether results below the zero point survive the activation */
    mcs_clamp_t clamp;
} mcs_folded_t;

MCS_INLINE mcs_index_t mcs_folded_bytes(const mcs_folded_t *finish) {
    return finish->per_channel ? 16 : 4;
}

MCS_INLINE mcs_folded_scaling_t mcs_folded_scaling(const mcs_folded_t *finish,
                                                   mcs_source_t constants) {
    mcs_folded_scaling_t scaling = finish->scaling;
    if (finish->per_channel) {
        scaling.multiplier = MCS_READ(int32_t, constants, 1);
        scaling.offset = MCS_READ(int32_t, constants, 2);
        scaling.shift = MCS_READ(int32_t, constants, 3);
    }
    return scaling;
}

/* `total` includes the bias, and is below 2^29 in magnitude. */
MCS_INLINE uint8_t mcs_folded_output(const mcs_folded_t *finish, mcs_folded_scaling_t scaling,
                                     int32_t total) {
    const uint32_t small = (uint32_t)total, multiplier = (uint32_t)scaling.multiplier;
    int32_t scaled;
#ifdef MCS_LX6 /* Spelt out, so that the twin's compiler uses them too. */
    __asm__("mulsh %0, %1, %2" : "=r"(scaled) : "r"(4 * small), "r"(multiplier));
    scaled =
        (scaled + scaling.offset + (finish->is_signed ? 2 * (total >> 31) : 0)) >> scaling.shift;
    __asm__("min %0, %0, %1" : "+r"(scaled) : "r"(finish->clamp.high));
    __asm__("max %0, %0, %1" : "+r"(scaled) : "r"(finish->clamp.low));
    return (uint8_t)scaled;
#endif
    if (MCS_HAS_LONG_MULTIPLY) {
        scaled = (int32_t)((int64_t)(4 * total) * scaling.multiplier >> 32);
    } else if (!finish->is_signed && total < 0) {
        return (uint8_t)finish->clamp.low;
    } else if (!finish->is_signed && small >> 16 == 0) {
        scaled =
            (int32_t)((small * (multiplier >> 16) + (small * (multiplier & 0xFFFF) >> 16)) >> 14);
    } else if (finish->is_signed && total == (int16_t)total) {
        scaled = mcs_multiply_q30_short(total, scaling.multiplier);
    } else {
        scaled = (int32_t)mcs_multiply_q30_in_halves(total, scaling.multiplier);
    }
    scaled += scaling.offset + (finish->is_signed ? 2 * (total >> 31) : 0);
    scaled >>= scaling.shift;
    scaled = scaled > finish->clamp.high ? finish->clamp.high : scaled;
    return (uint8_t)(scaled < finish->clamp.low ? finish->clamp.low : scaled);
}

#endif
