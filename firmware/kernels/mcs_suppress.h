/* Keeps each candidate that no better one overlaps, or joins the cells that touch. `counts` gets
 * how many boxes there are, and then 1 if further ones may have had no room. */
#ifndef MCS_SUPPRESS_H
#define MCS_SUPPRESS_H

#include "mcs_boxes.h"

typedef struct {
    mcs_index_t candidates, most_boxes;
    bool joins, ignores_classes;
    float overlap;
    /* Into the picture's own pixels, for x and then y. */
    float gains[2], offsets[2], ends[2];
} mcs_suppress_t;

enum {
    MCS_BOX_WAITING,
    MCS_BOX_REACHED,
    MCS_BOX_TAKEN
};

MCS_INLINE void mcs_join_touching(const mcs_suppress_t *layer, const mcs_any_float *list,
                                  uint8_t *marks, mcs_any_float *whole) {
    for (mcs_index_t i = 0; i < layer->candidates; ++i) {
        if (marks[i] != MCS_BOX_REACHED) {
            continue;
        }
        const mcs_any_float *cell = list + i * MCS_BOX_VALUES;
        marks[i] = MCS_BOX_TAKEN;
        for (int axis = 0; axis < 2; ++axis) {
            whole[axis] = mcs_least_real(whole[axis], cell[axis]);
            whole[axis + 2] = mcs_most_real(whole[axis + 2], cell[axis + 2]);
        }
        for (mcs_index_t j = 0; j < layer->candidates; ++j) {
            const mcs_any_float *other = list + j * MCS_BOX_VALUES;
            if (marks[j] == MCS_BOX_WAITING && other[MCS_BOX_CLASS] == cell[MCS_BOX_CLASS] &&
                mcs_shared_length(cell, other, 0) >= 0 && mcs_shared_length(cell, other, 1) >= 0) {
                marks[j] = MCS_BOX_REACHED;
                i = j <= i ? j - 1 : i;
            }
        }
    }
}

MCS_INLINE mcs_index_t mcs_best_waiting(const mcs_suppress_t *layer, const mcs_any_float *list,
                                        const uint8_t *marks) {
    mcs_index_t best = -1;
    for (mcs_index_t i = 0; i < layer->candidates; ++i) {
        if (marks[i] == MCS_BOX_WAITING &&
            (best < 0 || list[i * MCS_BOX_VALUES + MCS_BOX_SCORE] >
                             list[best * MCS_BOX_VALUES + MCS_BOX_SCORE])) {
            best = i;
        }
    }
    return best;
}

MCS_INLINE void mcs_suppress_row(const mcs_suppress_t *layer, mcs_index_t row, uint8_t *output,
                                 uint8_t *counts, mcs_source_t input, uint8_t *marks) {
    const mcs_any_float *list = (const mcs_any_float *)(uintptr_t)input;
    mcs_any_float *kept = &MCS_WRITE(float, output, 0);
    mcs_index_t count = 0, best;
    (void)row;
    for (mcs_index_t i = 0; i < layer->candidates; ++i) {
        const bool is_empty = list[i * MCS_BOX_VALUES + MCS_BOX_CLASS] == MCS_NO_BOX;
        marks[i] = is_empty ? MCS_BOX_TAKEN : MCS_BOX_WAITING;
    }
    while ((best = mcs_best_waiting(layer, list, marks)) >= 0) {
        const mcs_any_float *box = list + best * MCS_BOX_VALUES;
        if (box[MCS_BOX_CLASS] == MCS_FURTHER_BOXES) {
            break;
        }
        bool is_hidden = false;
        for (mcs_index_t i = 0; !layer->joins && !is_hidden && i < count; ++i) {
            const mcs_any_float *better = kept + i * MCS_BOX_VALUES;
            is_hidden = (layer->ignores_classes || better[MCS_BOX_CLASS] == box[MCS_BOX_CLASS]) &&
                        mcs_boxes_overlap(better, box, layer->overlap);
        }
        if (!is_hidden && count == layer->most_boxes) {
            break;
        }
        marks[best] = layer->joins ? MCS_BOX_REACHED : MCS_BOX_TAKEN;
        for (mcs_index_t i = 0; !is_hidden && i < MCS_BOX_VALUES; ++i) {
            kept[count * MCS_BOX_VALUES + i] = box[i];
        }
        if (layer->joins) {
            mcs_join_touching(layer, list, marks, kept + count * MCS_BOX_VALUES);
        }
        count += !is_hidden;
    }
    for (mcs_index_t box = 0; box < layer->most_boxes; ++box, kept += MCS_BOX_VALUES) {
        for (mcs_index_t i = 0; i < MCS_BOX_VALUES; ++i) {
            if (box >= count) {
                kept[i] = 0;
            } else if (i < MCS_BOX_SCORE) {
                const float place = kept[i] * layer->gains[i % 2] + layer->offsets[i % 2];
                kept[i] = mcs_least_real(mcs_most_real(0, place), layer->ends[i % 2]);
            }
        }
    }
    MCS_WRITE(int32_t, counts, 0) = count;
    MCS_WRITE(int32_t, counts, 1) = best >= 0;
}

#endif
