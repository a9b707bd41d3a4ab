/* Copies a tensor, with a part written over it at a place that is known only at run time. It has
 * one row. */
#ifndef MCS_UPDATE_H
#define MCS_UPDATE_H

#include "mcs_walk.h"

typedef struct {
    mcs_operand_t whole, part, starts;
    mcs_index_t rank;
    /* Of the part and of the output, and the output's strides. The axes that they have come first.
     */
    mcs_index_t sizes[MCS_WALK_AXES], whole_sizes[MCS_WALK_AXES], strides[MCS_WALK_AXES];
    mcs_index_t elements, whole_elements;
} mcs_update_t;

MCS_INLINE void mcs_update_row(const mcs_update_t *layer, mcs_index_t row, uint8_t *output,
                               mcs_source_t whole, mcs_source_t part, mcs_source_t starts) {
    mcs_index_t first = 0;
    (void)row;
    for (mcs_index_t i = 0; i < layer->whole_elements; ++i) {
        mcs_move_from(layer->whole.is_constant, layer->whole.type, output, i, whole, i);
    }
    for (mcs_index_t axis = 0; axis < layer->rank; ++axis) {
        const int64_t start = mcs_load_wide(&layer->starts, starts, axis);
        const mcs_index_t last = layer->whole_sizes[axis] - layer->sizes[axis];
        first += layer->strides[axis] * (start < 0 ? 0 : start > last ? last : (mcs_index_t)start);
    }
    for (mcs_index_t from = 0; from < layer->elements; ++from) {
        mcs_index_t to = first, rest = from;
        for (mcs_index_t axis = layer->rank - 1; axis >= 0; --axis) {
            to += rest % layer->sizes[axis] * layer->strides[axis];
            rest /= layer->sizes[axis];
        }
        mcs_move_from(layer->part.is_constant, layer->part.type, output, to, part, from);
    }
}

#endif
