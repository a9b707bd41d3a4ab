/* Products of matrices that may both be computed at run time. */
#ifndef MCS_MATMUL_H
#define MCS_MATMUL_H

#include "mcs_sum.h"
#include "mcs_walk.h"

typedef struct {
    mcs_index_t sizes[MCS_WALK_AXES];
    mcs_strided_t left, right, output;
    mcs_index_t columns, depth, left_step, right_step;
    mcs_index_t lanes; /* outputs computed together: 1, 2 or 4, which divides the last axis */
    mcs_finish_t finish;
} mcs_matmul_t;

MCS_INLINE void mcs_matmul_add(const mcs_matmul_t *matmul, mcs_sum_t *sum, mcs_index_t lane,
                               mcs_source_t left, mcs_index_t in_left, mcs_source_t right,
                               mcs_index_t in_right) {
    if (lane < matmul->lanes) {
        mcs_sum_add(
            sum, matmul->finish.sum_type,
            mcs_fetch(&matmul->left.operand, left, in_left + lane * matmul->left.strides[5]),
            mcs_fetch(&matmul->right.operand, right, in_right + lane * matmul->right.strides[5]));
    }
}

MCS_INLINE void mcs_matmul_row(const mcs_matmul_t *matmul, mcs_index_t row, uint8_t *output,
                               mcs_source_t left, mcs_source_t right, mcs_source_t biases,
                               mcs_source_t scalings) {
    output += mcs_walk_row(matmul->sizes, &matmul->output, row);
    left += mcs_walk_row(matmul->sizes, &matmul->left, row);
    right += mcs_walk_row(matmul->sizes, &matmul->right, row);
    MCS_WALK_RUNS(at, matmul->sizes) {
        for (mcs_index_t first = 0; first < matmul->sizes[5]; first += matmul->lanes) {
            mcs_index_t in_left = MCS_RUN_INDEX(at, matmul->left) + first * matmul->left.strides[5];
            mcs_index_t in_right =
                MCS_RUN_INDEX(at, matmul->right) + first * matmul->right.strides[5];
            mcs_sum_t a = {0, 0, 0}, b = a, c = a, d = a;
            for (mcs_index_t i = 0; i < matmul->depth; ++i) {
                mcs_matmul_add(matmul, &a, 0, left, in_left, right, in_right);
                mcs_matmul_add(matmul, &b, 1, left, in_left, right, in_right);
                mcs_matmul_add(matmul, &c, 2, left, in_left, right, in_right);
                mcs_matmul_add(matmul, &d, 3, left, in_left, right, in_right);
                in_left += matmul->left_step;
                in_right += matmul->right_step;
            }
            for (mcs_index_t place = first; place < first + matmul->lanes; ++place) {
                const mcs_index_t index =
                    MCS_RUN_INDEX(at, matmul->output) + place * matmul->output.strides[5];
                const mcs_index_t column = index % matmul->columns;
                mcs_put(matmul->output.operand.type, output, index,
                        mcs_finish(&matmul->finish, a, biases, column, scalings, column));
                a = b;
                b = c;
                c = d;
            }
        }
    }
}

#endif
