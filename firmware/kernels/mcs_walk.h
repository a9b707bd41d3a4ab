/* Walks several tensors in step, each with its own strides. A stride of 0 broadcasts. */
#ifndef MCS_WALK_H
#define MCS_WALK_H

#include "mcs_memory.h"

/* The first two axes count rows; the other four lie within a row. */
#define MCS_WALK_AXES 6

typedef struct {
    mcs_operand_t operand;
    mcs_index_t start, strides[MCS_WALK_AXES]; /* in elements */
} mcs_strided_t;

MCS_INLINE mcs_index_t mcs_walk_row(const mcs_index_t sizes[MCS_WALK_AXES],
                                    const mcs_strided_t *tensor, mcs_index_t row) {
    const mcs_index_t outer = sizes[0] > 1 ? row / sizes[1] : 0;
    const mcs_index_t element =
        tensor->start + outer * tensor->strides[0] + (row - outer * sizes[1]) * tensor->strides[1];
    return mcs_row_offset(&tensor->operand, element);
}

/* Runs the statement that follows for each place in a row. */
#define MCS_WALK(sizes)                                                                            \
    for (mcs_index_t walk_2 = 0; walk_2 < (sizes)[2]; ++walk_2)                                    \
        for (mcs_index_t walk_3 = 0; walk_3 < (sizes)[3]; ++walk_3)                                \
            for (mcs_index_t walk_4 = 0; walk_4 < (sizes)[4]; ++walk_4)                            \
                for (mcs_index_t walk_5 = 0; walk_5 < (sizes)[5]; ++walk_5)

/* Within MCS_WALK: the tensor's element, counted from the start of its row. */
#define MCS_WALK_INDEX(tensor)                                                                     \
    (walk_2 * (tensor).strides[2] + walk_3 * (tensor).strides[3] + walk_4 * (tensor).strides[4] +  \
     walk_5 * (tensor).strides[5])

#endif
