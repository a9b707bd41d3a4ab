/* Lists the best boxes of one of a detector's heads, as its rows arrive. The list grows in the
 * scratch, and the last row writes it out. ir/ops/candidates.py says what each coding means. */
#ifndef MCS_CANDIDATES_H
#define MCS_CANDIDATES_H

#include "mcs_boxes.h"

typedef enum {
    MCS_BOX_CENTRES,
    MCS_BOX_CORNERS,
    MCS_BOX_EXPONENTS,
    MCS_BOX_SIGMOIDS,
    MCS_BOX_DOUBLED_SIGMOIDS,
    MCS_BOX_DISTANCES,
    MCS_BOX_CELLS
} mcs_box_coding_t;

typedef enum {
    MCS_SCORE_PLAIN,
    MCS_SCORE_SIGMOID,
    MCS_SCORE_SOFTMAX,
    MCS_SCORE_NUMBERED
} mcs_score_coding_t;

typedef struct {
    mcs_by_anchor_t boxes, scores;
    mcs_box_coding_t box_coding;
    mcs_score_coding_t score_coding;
    mcs_index_t calls, anchors_per_call, columns, anchors_per_cell;
    mcs_index_t classes, bins, capacity;
    bool has_objectness; /* just before the first class */
    bool is_y_first;
    float cell_width, cell_height, centre_gain, size_gain, threshold;
    mcs_value_t gate; /* No stored score below this can pass the threshold. */
} mcs_candidates_t;

/* The C library's differs from one core to the next, and a last bit can decide which box stays. */
MCS_SHARED float mcs_plain_exp(float power) {
    const float x = mcs_least_real(30, mcs_most_real(-30, power));
    const int32_t doublings = mcs_doublings(x);
    const float rest = x - (float)doublings * 0.693359375f + (float)doublings * 2.1219444e-4f;
    const float tail = 1.0f / 24 + rest * (1.0f / 120 + rest * (1.0f / 720));
    const float sum = 1 + rest * (1 + rest * (0.5f + rest * (1.0f / 6 + rest * tail)));
    return sum * mcs_power_of_two(doublings);
}

MCS_INLINE float mcs_plain_sigmoid(float x) {
    return 1 / (1 + mcs_plain_exp(-x));
}

/* The sum of exp(value - largest), and in `moment` that of each times its place. */
MCS_INLINE float mcs_softmax_sum(const mcs_by_anchor_t *view, mcs_source_t values,
                                 mcs_index_t anchor, mcs_index_t count, float *moment) {
    const mcs_index_t top = mcs_next_largest(view, values, anchor, count, -1);
    const float largest = mcs_anchor_real(view, values, anchor, top);
    float sum = *moment = 0;
    for (mcs_index_t i = 0; i < count; ++i) {
        const float share = mcs_plain_exp(mcs_anchor_real(view, values, anchor, i) - largest);
        sum += share;
        *moment += share * (float)i;
    }
    return sum;
}

/* Returns false where it does not pass the threshold. */
MCS_INLINE bool mcs_score_anchor(const mcs_candidates_t *layer, mcs_source_t scores,
                                 mcs_index_t anchor, float box[MCS_BOX_VALUES]) {
    const mcs_by_anchor_t *view = &layer->scores;
    const mcs_score_coding_t coding = layer->score_coding;
    const bool is_logit = coding == MCS_SCORE_SIGMOID || coding == MCS_SCORE_SOFTMAX;
    float objectness = 1, moment;
    if (layer->has_objectness) {
        const mcs_value_t stored = mcs_anchor_value(view, scores, anchor, -1);
        if (!mcs_reaches(&view->operand, stored, layer->gate)) {
            return false;
        }
        objectness = mcs_as_real(view, stored);
        objectness = is_logit ? mcs_plain_sigmoid(objectness) : objectness;
    }
    const mcs_index_t best = mcs_next_largest(view, scores, anchor, layer->classes, -1);
    const mcs_value_t stored = mcs_anchor_value(view, scores, anchor, best);
    if (!layer->has_objectness && !mcs_reaches(&view->operand, stored, layer->gate)) {
        return false;
    }
    const float real = mcs_as_real(view, stored);
    const float score = coding == MCS_SCORE_SOFTMAX
                            ? 1 / mcs_softmax_sum(view, scores, anchor, layer->classes, &moment)
                        : is_logit ? mcs_plain_sigmoid(real)
                                   : real;
    box[MCS_BOX_SCORE] = objectness * score;
    box[MCS_BOX_CLASS] = (float)best;
    if (coding == MCS_SCORE_NUMBERED) {
        const float number = mcs_most_real(0, mcs_anchor_real(view, scores, anchor, 1));
        box[MCS_BOX_CLASS] = (float)(int32_t)(mcs_least_real(65535, number) + 0.5f);
    }
    return objectness > layer->threshold && box[MCS_BOX_SCORE] > layer->threshold;
}

MCS_INLINE float mcs_box_value(const mcs_candidates_t *layer, mcs_source_t boxes,
                               mcs_index_t anchor, mcs_index_t index) {
    mcs_by_anchor_t side = layer->boxes;
    side.start += (layer->is_y_first ? index ^ 1 : index) * layer->bins * side.stride;
    if (layer->bins == 1) {
        return mcs_anchor_real(&side, boxes, anchor, 0);
    }
    float moment;
    const float sum = mcs_softmax_sum(&side, boxes, anchor, layer->bins, &moment);
    return moment / sum;
}

/* `place` is the anchor's among all of the head's, and `shapes` has an x, y, width and height for
 * each one of a cell. */
MCS_INLINE void mcs_decode_box(const mcs_candidates_t *layer, mcs_source_t boxes,
                               mcs_index_t anchor, mcs_index_t place, mcs_source_t shapes,
                               float box[MCS_BOX_VALUES]) {
    const mcs_box_coding_t coding = layer->box_coding;
    const mcs_index_t cell = place / layer->anchors_per_cell;
    const mcs_index_t shape = 4 * (place % layer->anchors_per_cell);
    for (mcs_index_t axis = 0; axis < 2; ++axis) {
        const float step = axis ? layer->cell_height : layer->cell_width;
        const float origin = (float)(axis ? cell / layer->columns : cell % layer->columns) * step +
                             MCS_READ_CONSTANT(float, shapes, shape + axis);
        const float unit = MCS_READ_CONSTANT(float, shapes, shape + 2 + axis);
        float pair[2] = {0, 1};
        for (mcs_index_t i = 0; coding != MCS_BOX_CELLS && i < 2; ++i) {
            pair[i] = mcs_box_value(layer, boxes, anchor, axis + 2 * i);
        }
        float centre = pair[0] * layer->centre_gain * unit, size = pair[1] * layer->size_gain;
        if (coding == MCS_BOX_SIGMOIDS) {
            centre = mcs_plain_sigmoid(pair[0]) * step;
        }
        if (coding == MCS_BOX_SIGMOIDS || coding == MCS_BOX_EXPONENTS) {
            size = mcs_plain_exp(size);
        } else if (coding == MCS_BOX_DOUBLED_SIGMOIDS) {
            centre = (2 * mcs_plain_sigmoid(pair[0]) - 0.5f) * step;
            size = 2 * mcs_plain_sigmoid(pair[1]);
            size *= size;
        }
        if (coding == MCS_BOX_DISTANCES || coding == MCS_BOX_CORNERS || coding == MCS_BOX_CELLS) {
            box[axis] = origin + (coding == MCS_BOX_DISTANCES ? -pair[0] : pair[0]) * unit;
            box[axis + 2] = origin + pair[1] * unit;
        } else {
            box[axis] = origin + centre - size * unit * 0.5f;
            box[axis + 2] = origin + centre + size * unit * 0.5f;
        }
    }
}

MCS_INLINE void mcs_candidates_row(const mcs_candidates_t *layer, mcs_index_t row, uint8_t *output,
                                   mcs_source_t boxes, mcs_source_t scores, mcs_source_t shapes,
                                   uint8_t *scratch) {
    mcs_any_float *list = &MCS_WRITE(float, scratch, 0);
    const mcs_index_t last = (layer->capacity - 1) * MCS_BOX_VALUES;
    const mcs_index_t first = row * layer->anchors_per_call;
    for (mcs_index_t i = 0; row == 0 && i < last + MCS_BOX_VALUES; ++i) {
        list[i] = i % MCS_BOX_VALUES == MCS_BOX_CLASS ? MCS_NO_BOX : 0;
    }
    boxes += mcs_row_offset(&layer->boxes.operand, first * layer->boxes.anchor_stride);
    scores += mcs_row_offset(&layer->scores.operand, first * layer->scores.anchor_stride);
    for (mcs_index_t anchor = 0; anchor < layer->anchors_per_call; ++anchor) {
        float box[MCS_BOX_VALUES];
        if (!mcs_score_anchor(layer, scores, anchor, box) ||
            box[MCS_BOX_SCORE] <= list[last + MCS_BOX_SCORE]) {
            continue;
        }
        mcs_decode_box(layer, boxes, anchor, first + anchor, shapes, box);
        /* It sinks to its place, and pushes each later box on. */
        bool is_placed = false;
        for (mcs_index_t at = 0; at <= last && box[MCS_BOX_CLASS] != MCS_NO_BOX;
             at += MCS_BOX_VALUES) {
            is_placed = is_placed || box[MCS_BOX_SCORE] > list[at + MCS_BOX_SCORE];
            for (mcs_index_t i = 0; is_placed && i < MCS_BOX_VALUES; ++i) {
                const float pushed = list[at + i];
                list[at + i] = box[i];
                box[i] = pushed;
            }
        }
    }
    if (row == layer->calls - 1) {
        list[last + MCS_BOX_CLASS] =
            list[last + MCS_BOX_CLASS] < 0 ? MCS_NO_BOX : MCS_FURTHER_BOXES;
        for (mcs_index_t i = 0; i < last + MCS_BOX_VALUES; ++i) {
            MCS_WRITE(float, output, i) = list[i];
        }
    }
}

#endif
