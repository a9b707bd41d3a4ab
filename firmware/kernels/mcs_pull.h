/* Asks the application for a row of a streamed input. */
#ifndef MCS_PULL_H
#define MCS_PULL_H

#include "mcs_memory.h"

typedef struct {
    mcs_operand_t output;
    mcs_index_t depth; /* elements in a row */
} mcs_pull_t;

/* Set for the length of a streamed inference. */
typedef struct {
    mcs_read_row_t read_row;
    void *context;
    mcs_tensor_t row;
    mcs_status_t status;
} mcs_row_source_t;

static mcs_row_source_t *mcs_row_source;

MCS_INLINE bool mcs_pull_row(const mcs_pull_t *pull, mcs_index_t row, uint8_t *output) {
    mcs_row_source_t *source = mcs_row_source;
    source->row.data = output + mcs_row_offset(&pull->output, row * pull->depth);
    source->status = source->read_row(source->context, (uint32_t)row, &source->row);
    return source->status == MCS_OK;
}

#endif
