/* TFLite_Detection_PostProcess. It takes the scores from the best down, and decodes only the boxes
 * that it comes to. `turns` holds each anchor's next class, or -1. */
#ifndef MCS_POSTPROCESS_H
#define MCS_POSTPROCESS_H

#include "mcs_precise.h"

typedef struct {
    mcs_by_anchor_t encodings, scores;
    mcs_index_t anchors, classes, most_boxes, most_of_a_class;
    bool is_by_class; /* Otherwise an anchor has only its best class, and hides those of any other.
                       */
    float divisors[4], overlap;
    mcs_value_t threshold;
} mcs_postprocess_t;

MCS_INLINE int16_t mcs_next_class(const mcs_postprocess_t *layer, mcs_source_t scores,
                                  mcs_index_t anchor, mcs_index_t last) {
    const mcs_by_anchor_t *view = &layer->scores;
    const mcs_index_t next = mcs_next_largest(view, scores, anchor, layer->classes, last);
    const bool passes =
        next >= 0 &&
        mcs_reaches(&view->operand, mcs_anchor_value(view, scores, anchor, next), layer->threshold);
    return (int16_t)(passes ? next : -1);
}

MCS_INLINE mcs_index_t mcs_best_anchor(const mcs_postprocess_t *layer, mcs_source_t scores,
                                       const mcs_any_int16_t *turns) {
    const mcs_operand_t *operand = &layer->scores.operand;
    mcs_value_t largest = {0, 0};
    mcs_index_t best = -1;
    for (mcs_index_t anchor = 0; anchor < layer->anchors; ++anchor) {
        if (turns[anchor] < 0) {
            continue;
        }
        const mcs_value_t score = mcs_anchor_value(&layer->scores, scores, anchor, turns[anchor]);
        const bool wins_a_tie = best < 0 || (layer->is_by_class && turns[anchor] < turns[best]);
        if (best < 0 || (wins_a_tie ? mcs_reaches(operand, score, largest)
                                    : mcs_is_above(operand, score, largest))) {
            best = anchor;
            largest = score;
        }
    }
    return best;
}

MCS_INLINE void mcs_postprocess_box(const mcs_postprocess_t *layer, mcs_source_t encodings,
                                    mcs_source_t anchors, mcs_index_t anchor, mcs_any_float *box) {
    for (mcs_index_t axis = 0; axis < 2; ++axis) {
        const mcs_precise_t place = {MCS_READ_CONSTANT(float, anchors, 4 * anchor + axis), 0};
        const mcs_precise_t size = {MCS_READ_CONSTANT(float, anchors, 4 * anchor + 2 + axis), 0};
        const mcs_precise_t shift = {mcs_anchor_real(&layer->encodings, encodings, anchor, axis),
                                     0};
        const mcs_precise_t growth = {
            mcs_anchor_real(&layer->encodings, encodings, anchor, axis + 2), 0};
        const mcs_precise_t way =
            mcs_precise_product(mcs_precise_ratio(shift, layer->divisors[axis]), size);
        const mcs_precise_t factor =
            mcs_precise_exp(mcs_precise_ratio(growth, layer->divisors[axis + 2]));
        const float centre = mcs_precise_sum(way, place).high;
        const float half = 0.5f * mcs_precise_product(factor, size).high;
        box[axis] = centre - half;
        box[axis + 2] = centre + half;
    }
}

MCS_INLINE void mcs_postprocess_row(const mcs_postprocess_t *layer, mcs_index_t row,
                                    uint8_t *output, uint8_t *classes, uint8_t *kept_scores,
                                    uint8_t *total, mcs_source_t encodings, mcs_source_t scores,
                                    mcs_source_t anchors, uint8_t *scratch) {
    mcs_any_int16_t *turns = &MCS_WRITE(int16_t, scratch, 0);
    mcs_index_t count = 0, anchor;
    (void)row;
    for (anchor = 0; anchor < layer->anchors; ++anchor) {
        turns[anchor] = mcs_next_class(layer, scores, anchor, -1);
    }
    while (count < layer->most_boxes && (anchor = mcs_best_anchor(layer, scores, turns)) >= 0) {
        const mcs_index_t own = turns[anchor];
        mcs_any_float *box = &MCS_WRITE(float, output, 4 * count);
        mcs_index_t rivals = 0;
        bool is_hidden = false;
        turns[anchor] = layer->is_by_class ? mcs_next_class(layer, scores, anchor, own) : -1;
        mcs_postprocess_box(layer, encodings, anchors, anchor, box);
        for (mcs_index_t i = 0; !is_hidden && i < count; ++i) {
            if (!layer->is_by_class || MCS_WRITE(float, classes, i) == (float)own) {
                is_hidden =
                    ++rivals == layer->most_of_a_class ||
                    mcs_boxes_overlap(&MCS_WRITE(float, output, 4 * i), box, layer->overlap);
            }
        }
        MCS_WRITE(float, classes, count) = (float)own;
        MCS_WRITE(float, kept_scores, count) = mcs_anchor_real(&layer->scores, scores, anchor, own);
        count += !is_hidden;
    }
    MCS_WRITE(float, total, 0) = (float)count;
    for (mcs_index_t i = 4 * count; i < 4 * layer->most_boxes; ++i) {
        MCS_WRITE(float, output, i) = MCS_WRITE(float, classes, i / 4) = 0;
        MCS_WRITE(float, kept_scores, i / 4) = 0;
    }
}

#endif
