/* Shared by the int8 kernels for Helium (Cortex-M55 and M85). Like those for the DSP extension,
 * which these cores have too, they call assembly routines generated for the layer's shape. */
#ifndef MCS_HELIUM_H
#define MCS_HELIUM_H

#ifndef __ARM_FEATURE_MVE
#error "This model was generated for Helium, which needs -mfloat-abi=hard or softfp"
#endif

#include <arm_mve.h>

#include "mcs_dsp.h"

#define MCS_VECTOR_BYTES 16

/* Writes whole vectors, so `target` needs room up to the end of the last one. */
MCS_INLINE void mcs_helium_fill(uint8_t *target, int32_t value, mcs_index_t count) {
    MCS_UNROLL(4)
    for (mcs_index_t at = 0; at < count; at += MCS_VECTOR_BYTES) {
        vstrbq_u8(target + at, vdupq_n_u8((uint8_t)value));
    }
}

/* Touches no byte beyond `count`. */
MCS_INLINE void mcs_helium_copy(uint8_t *target, mcs_source_t source, mcs_index_t count) {
    const mcs_index_t whole = count & -MCS_VECTOR_BYTES;
    MCS_UNROLL(6)
    for (mcs_index_t at = 0; at < whole; at += MCS_VECTOR_BYTES) {
        vstrbq_u8(target + at, vldrbq_u8(source + at));
    }
    if (whole < count) {
        const mve_pred16_t rest = vctp8q((uint32_t)(count - whole));
        vstrbq_p_u8(target + whole, vldrbq_z_u8(source + whole, rest), rest);
    }
}

#endif
