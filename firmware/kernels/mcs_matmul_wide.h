/* Integer products of matrices on the DSP extension. A row of this kernel is one whole product.
 *
 * Scratch holds a few rows of the left side, and then the stream of the routine: its constants and
 * a block of the right side's columns. The last block overlaps the one before it. */
#ifndef MCS_MATMUL_WIDE_H
#define MCS_MATMUL_WIDE_H

#include "mcs_wide.h"

#define MCS_BATCH_AXES 3

/* Strides are in elements. A vector is a row on the left, and a column on the right. */
typedef struct {
    mcs_operand_t operand;
    mcs_index_t batch_strides[MCS_BATCH_AXES], vector_stride, depth_stride;
} mcs_matrices_t;

typedef struct {
    mcs_matrices_t left, right;
    mcs_operand_t output;
    mcs_index_t batches[MCS_BATCH_AXES], rows, columns, depth;
    mcs_index_t tile_rows, block_columns, constant_words;
    mcs_wide_dot_t tile, rest;
} mcs_matmul_wide_t;

MCS_INLINE mcs_index_t mcs_matrix_offset(const mcs_matmul_wide_t *matmul,
                                         const mcs_matrices_t *side, mcs_index_t batch) {
    const mcs_index_t *sizes = matmul->batches, *strides = side->batch_strides;
    const mcs_index_t element = batch / (sizes[1] * sizes[2]) * strides[0] +
                                batch / sizes[2] % sizes[1] * strides[1] +
                                batch % sizes[2] * strides[2];
    return mcs_row_offset(&side->operand, element);
}

MCS_INLINE void mcs_matmul_wide_stage(const mcs_matmul_wide_t *matmul, const mcs_matrices_t *side,
                                      mcs_source_t matrix, mcs_index_t vector, uint8_t *staged,
                                      mcs_index_t word_stride) {
    mcs_wide_stage(&side->operand, staged, word_stride,
                   matrix + mcs_row_offset(&side->operand, vector * side->vector_stride),
                   side->depth_stride, matmul->depth);
}

MCS_INLINE void mcs_matmul_wide_row(const mcs_matmul_wide_t *matmul, mcs_index_t batch,
                                    uint8_t *output, mcs_source_t left, mcs_source_t right,
                                    mcs_source_t constants, uint8_t *scratch) {
    const mcs_index_t block = matmul->block_columns, vector_bytes = (matmul->depth + 1) / 2 * 4;
    const mcs_index_t rest = matmul->rows % matmul->tile_rows;
    uint8_t *stream = scratch + matmul->tile_rows * vector_bytes;
    uint8_t *pairs = stream + 4 * matmul->constant_words;
    output += mcs_row_offset(&matmul->output, batch * matmul->rows * matmul->columns);
    left += mcs_matrix_offset(matmul, &matmul->left, batch);
    right += mcs_matrix_offset(matmul, &matmul->right, batch);
    for (mcs_index_t word = 0; word < matmul->constant_words; ++word) {
        MCS_WRITE(uint32_t, stream, word) = MCS_READ(uint32_t, constants, word);
    }
    for (mcs_index_t start = 0; start < matmul->columns; start += block) {
        const mcs_index_t first = start + block > matmul->columns ? matmul->columns - block : start;
        for (mcs_index_t i = 0; i < block + block % 2; ++i) {
            /* The last pair of an odd number overlaps the one before it. */
            const mcs_index_t column = block % 2 != 0 && i > 0 && i >= block - 1 ? i - 1 : i;
            mcs_matmul_wide_stage(matmul, &matmul->right, right, first + column,
                                  pairs + (i & ~1) * vector_bytes + 4 * (i & 1), 2);
        }
        for (mcs_index_t row = 0; row < matmul->rows; row += matmul->tile_rows) {
            const bool is_rest = rest > 0 && row == matmul->rows - rest;
            uint8_t *tile = output + mcs_row_offset(&matmul->output, row * matmul->columns + first);
            for (mcs_index_t i = 0; i < (is_rest ? rest : matmul->tile_rows); ++i) {
                mcs_matmul_wide_stage(matmul, &matmul->left, left, row + i,
                                      scratch + i * vector_bytes, 1);
            }
            if (is_rest) {
                matmul->rest(stream, scratch, tile);
            } else {
                matmul->tile(stream, scratch, tile);
            }
        }
    }
}

#endif
