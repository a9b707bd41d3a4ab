/* Shared by the int8 kernels for Arm's DSP extension (Cortex-M4, M7 and M33). These kernels gather
 * operands in C, then call an assembly routine that was generated for the layer's shape. */
#ifndef MCS_DSP_H
#define MCS_DSP_H

#if !defined(__ARM_FEATURE_DSP) || !defined(__thumb2__)
#error "This model was generated for a core with Arm's DSP extension; generate it for this board"
#endif

#include "mcs_fixed.h"
#include "mcs_routine.h"
#include "mcs_window.h"

/* The routines saturate to int8. An activation with tighter bounds takes this second pass. */
MCS_INLINE void mcs_dsp_clamp_row(const mcs_window_t *window, const mcs_clamp_t *clamp,
                                  uint8_t *row) {
    if (clamp->low > INT8_MIN || clamp->high < INT8_MAX) {
        for (mcs_index_t i = 0; i < window->columns.output_size * window->output_channels; ++i) {
            row[i] = (uint8_t)mcs_limit((int8_t)row[i], clamp->low, clamp->high);
        }
    }
}

#endif
