/* output[b, o, p, i] = table[b, o, indices[b, p], i]; a row is one (b, o).
 * The indices must have been checked. */
#ifndef MCS_GATHER_H
#define MCS_GATHER_H

#include "mcs_memory.h"

typedef struct {
    mcs_operand_t table, indices, output;
    mcs_index_t outer, choices, picks, inner;
} mcs_gather_t;

MCS_INLINE void mcs_gather_row(const mcs_gather_t *gather, mcs_index_t row, uint8_t *output,
                               mcs_source_t table, mcs_source_t indices) {
    output += mcs_row_offset(&gather->output, row * gather->picks * gather->inner);
    table += mcs_row_offset(&gather->table, row * gather->choices * gather->inner);
    for (mcs_index_t pick = 0; pick < gather->picks; ++pick) {
        const mcs_index_t choice =
            mcs_load(&gather->indices, indices, row / gather->outer * gather->picks + pick);
        for (mcs_index_t i = 0; i < gather->inner; ++i) {
            mcs_move_from(gather->table.is_constant, gather->output.type, output,
                          pick * gather->inner + i, table, choice * gather->inner + i);
        }
    }
}

#endif
