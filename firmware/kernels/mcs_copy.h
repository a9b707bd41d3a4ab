/* A strided copy. It slices, joins, transposes, pads and fills. It goes upwards, so it can also
 * move values down within one tensor. */
#ifndef MCS_COPY_H
#define MCS_COPY_H

#include "mcs_walk.h"

typedef struct {
    mcs_index_t sizes[MCS_WALK_AXES];
    mcs_strided_t input, output;
    mcs_index_t run_words;
} mcs_copy_t;

MCS_INLINE void mcs_copy_row(const mcs_copy_t *copy, mcs_index_t row, uint8_t *output,
                             mcs_source_t input) {
    output += mcs_walk_row(copy->sizes, &copy->output, row);
    input += mcs_walk_row(copy->sizes, &copy->input, row);
    MCS_WALK_RUNS(at, copy->sizes) {
        if (copy->run_words) {
            MCS_EACH(word, copy->run_words) {
                mcs_move_from(copy->input.operand.is_constant, MCS_INT32,
                              output + MCS_RUN_OFFSET(at, copy->output), word,
                              input + MCS_RUN_OFFSET(at, copy->input), word);
            }
            continue;
        }
        MCS_WALK_RUN(at, copy->sizes) {
            mcs_move_from(copy->input.operand.is_constant, copy->output.operand.type, output,
                          MCS_WALK_INDEX(at, copy->output), input, MCS_WALK_INDEX(at, copy->input));
        }
    }
}

#endif
