/* Takes each value from one of two tensors, with broadcasting. */
#ifndef MCS_SELECT_H
#define MCS_SELECT_H

#include "mcs_walk.h"

typedef struct {
    mcs_index_t sizes[MCS_WALK_AXES];
    mcs_strided_t condition, chosen, other, output;
} mcs_select_t;

MCS_INLINE void mcs_select_row(const mcs_select_t *layer, mcs_index_t row, uint8_t *output,
                               mcs_source_t condition, mcs_source_t chosen, mcs_source_t other) {
    const mcs_type_t type = layer->output.operand.type;
    output += mcs_walk_row(layer->sizes, &layer->output, row);
    condition += mcs_walk_row(layer->sizes, &layer->condition, row);
    chosen += mcs_walk_row(layer->sizes, &layer->chosen, row);
    other += mcs_walk_row(layer->sizes, &layer->other, row);
    MCS_WALK(at, layer->sizes) {
        const mcs_index_t to = MCS_WALK_INDEX(at, layer->output);
        if (mcs_load(&layer->condition.operand, condition, MCS_WALK_INDEX(at, layer->condition))) {
            mcs_move_from(layer->chosen.operand.is_constant, type, output, to, chosen,
                          MCS_WALK_INDEX(at, layer->chosen));
        } else {
            mcs_move_from(layer->other.operand.is_constant, type, output, to, other,
                          MCS_WALK_INDEX(at, layer->other));
        }
    }
}

#endif
