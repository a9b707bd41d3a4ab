/* The phases of a transposed convolution, which kernels/phases.py explains. */
#ifndef MCS_PHASES_H
#define MCS_PHASES_H

#include "mcs_window.h"

/* The first tap of an output that lies on an input, or on where one would be. */
MCS_INLINE mcs_index_t mcs_first_real_tap(const mcs_axis_t *axis, mcs_index_t output) {
    return (mcs_index_t)((uint32_t)(axis->padding + (axis->spacing - 1) * output) %
                         (uint32_t)axis->spacing);
}

#endif
