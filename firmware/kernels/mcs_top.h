/* The largest values of each row, and their places. */
#ifndef MCS_TOP_H
#define MCS_TOP_H

#include "mcs_boxes.h"

typedef struct {
    mcs_by_anchor_t input; /* with a row for each anchor */
    mcs_index_t depth, picks;
} mcs_top_t;

MCS_INLINE void mcs_top_row(const mcs_top_t *top, mcs_index_t row, uint8_t *output, uint8_t *places,
                            mcs_source_t input) {
    const mcs_operand_t *source = &top->input.operand;
    for (mcs_index_t at = row * top->picks, place = -1; at < (row + 1) * top->picks; ++at) {
        place = mcs_next_largest(&top->input, input, row, top->depth, place);
        place = place < 0 ? 0 : place; /* NaN ranks nowhere. */
        mcs_move_from(source->is_constant, source->type, output, at, input,
                      row * top->depth + place);
        MCS_WRITE(int32_t, places, at) = place;
    }
}

#endif
