/* Int8 ADD, SUB and MUL on the ESP32-S3's vector unit. A routine computes one run. */
#ifndef MCS_BINARY_PIE_H
#define MCS_BINARY_PIE_H

#include "mcs_walk.h"
#include "mcs_xtensa_routine.h"

typedef struct {
    mcs_index_t sizes[MCS_WALK_AXES];
    mcs_strided_t left, right, output;
    void (*run)(mcs_source_t stream, mcs_source_t left, uint8_t *output, mcs_source_t right);
} mcs_binary_pie_t;

MCS_INLINE void mcs_binary_pie_row(const mcs_binary_pie_t *binary, mcs_index_t row, uint8_t *output,
                                   mcs_source_t left, mcs_source_t right, mcs_source_t stream) {
    output += mcs_walk_row(binary->sizes, &binary->output, row);
    left += mcs_walk_row(binary->sizes, &binary->left, row);
    right += mcs_walk_row(binary->sizes, &binary->right, row);
    MCS_WALK_RUNS(at, binary->sizes) {
        binary->run(stream, left + MCS_RUN_OFFSET(at, binary->left),
                    output + MCS_RUN_OFFSET(at, binary->output),
                    right + MCS_RUN_OFFSET(at, binary->right));
    }
}

#endif
