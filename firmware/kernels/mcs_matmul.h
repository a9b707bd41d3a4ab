/* Products of matrices that may both be computed at run time. */
#ifndef MCS_MATMUL_H
#define MCS_MATMUL_H

#include "mcs_sum.h"
#include "mcs_walk.h"

typedef struct {
    mcs_index_t sizes[MCS_WALK_AXES];
    mcs_strided_t left, right, output;
    mcs_index_t columns, depth, left_step, right_step;
    mcs_finish_t finish;
} mcs_matmul_t;

MCS_INLINE void mcs_matmul_row(const mcs_matmul_t *matmul, mcs_index_t row, uint8_t *output,
                               mcs_source_t left, mcs_source_t right, mcs_source_t biases,
                               mcs_source_t scalings) {
    output += mcs_walk_row(matmul->sizes, &matmul->output, row);
    left += mcs_walk_row(matmul->sizes, &matmul->left, row);
    right += mcs_walk_row(matmul->sizes, &matmul->right, row);
    MCS_WALK(at, matmul->sizes) {
        mcs_sum_t sum = {0, 0, 0};
        for (mcs_index_t i = 0; i < matmul->depth; ++i) {
            const mcs_index_t in_left = MCS_WALK_INDEX(at, matmul->left) + i * matmul->left_step;
            const mcs_index_t in_right = MCS_WALK_INDEX(at, matmul->right) + i * matmul->right_step;
            mcs_sum_add(&sum, matmul->finish.sum_type,
                        mcs_fetch(&matmul->left.operand, left, in_left),
                        mcs_fetch(&matmul->right.operand, right, in_right));
        }
        const mcs_index_t index = MCS_WALK_INDEX(at, matmul->output),
                          column = index % matmul->columns;
        mcs_put(matmul->output.operand.type, output, index,
                mcs_finish(&matmul->finish, sum, biases, column, scalings, column));
    }
}

#endif
