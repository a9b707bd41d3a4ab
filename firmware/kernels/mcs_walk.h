/* Walks several tensors in step, each with its own strides. A stride of 0 broadcasts. */
#ifndef MCS_WALK_H
#define MCS_WALK_H

#include "mcs_memory.h"

/* The first two axes count rows; the other four lie within a row. */
#define MCS_WALK_AXES 6

typedef struct {
    mcs_operand_t operand;
    mcs_index_t strides[MCS_WALK_AXES]; /* in elements */
} mcs_strided_t;

MCS_INLINE mcs_index_t mcs_walk_row(const mcs_index_t sizes[MCS_WALK_AXES],
                                    const mcs_strided_t *tensor, mcs_index_t row) {
    const mcs_index_t outer = sizes[0] > 1 ? row / sizes[1] : 0;
    const mcs_index_t element =
        outer * tensor->strides[0] + (row - outer * sizes[1]) * tensor->strides[1];
    return mcs_row_offset(&tensor->operand, element);
}

/* Runs the statement that follows for each run along the last axis of a row; `at` prefixes the
 * counters' names. */
#define MCS_WALK_RUNS(at, sizes)                                                                   \
    for (mcs_index_t at##_2 = 0; at##_2 < (sizes)[2]; ++at##_2)                                    \
        for (mcs_index_t at##_3 = 0; at##_3 < (sizes)[3]; ++at##_3)                                \
            for (mcs_index_t at##_4 = 0; at##_4 < (sizes)[4]; ++at##_4)

/* Within MCS_WALK_RUNS, for each place of the run. */
#define MCS_WALK_RUN(at, sizes) MCS_EACH(at##_5, (sizes)[5])

/* For each place in a row, where the statement is too long to unroll. */
#define MCS_WALK(at, sizes)                                                                        \
    MCS_WALK_RUNS(at, sizes) for (mcs_index_t at##_5 = 0; at##_5 < (sizes)[5]; ++at##_5)

/* Within MCS_WALK_RUNS: the tensor's first element of the run, counted from the start of its row.
 */
#define MCS_RUN_INDEX(at, tensor)                                                                  \
    (at##_2 * (tensor).strides[2] + at##_3 * (tensor).strides[3] + at##_4 * (tensor).strides[4])

#define MCS_RUN_OFFSET(at, tensor)                                                                 \
    (MCS_RUN_INDEX(at, tensor) * mcs_type_bytes((tensor).operand.type))

/* Within MCS_WALK: the tensor's element, counted from the start of its row. */
#define MCS_WALK_INDEX(at, tensor) (MCS_RUN_INDEX(at, tensor) + at##_5 * (tensor).strides[5])

#endif
