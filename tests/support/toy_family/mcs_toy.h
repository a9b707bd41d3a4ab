/* The imagined core faults on any operand that is not at a multiple of 16 bytes. */
#ifndef MCS_TOY_H
#define MCS_TOY_H

#include "mcs_folded.h"
#include "mcs_window.h"

typedef struct {
    mcs_window_t window;
    mcs_folded_t finish;
} mcs_toy_t;

MCS_INLINE void mcs_toy_row(const mcs_toy_t *conv, mcs_index_t row, uint8_t *output,
                            mcs_source_t input, mcs_source_t weights, mcs_source_t constants,
                            uint8_t *scratch) {
    const mcs_window_t *window = &conv->window;
    const mcs_index_t depth = window->input_channels;
    uint8_t *target = mcs_window_output(window, output, row);
    mcs_source_t pixel = input;
    mcs_window_row(window, input, row, 0, &pixel);
    /* Volatile, or the compiler would answer from what the declarations promise. */
    const volatile uintptr_t addresses = (uintptr_t)target | (uintptr_t)pixel | (uintptr_t)weights |
                                         (uintptr_t)constants | (uintptr_t)scratch;
    if (addresses % 16) {
        __builtin_trap();
    }
    for (mcs_index_t column = 0; column < window->columns.output_size; ++column) {
        mcs_copy_bytes(scratch, pixel + column * window->columns.stride * depth, depth);
        for (mcs_index_t channel = 0; channel < window->output_channels; ++channel) {
            const mcs_source_t own = constants + channel * mcs_folded_bytes(&conv->finish);
            int32_t total = MCS_READ(int32_t, own, 0);
            for (mcs_index_t i = 0; i < depth; ++i) {
                total += (int8_t)scratch[i] * MCS_READ(int8_t, weights, channel *depth + i);
            }
            *target++ =
                mcs_folded_output(&conv->finish, mcs_folded_scaling(&conv->finish, own), total);
        }
    }
}

#endif
