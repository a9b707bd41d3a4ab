/* What the kernels that find boxes share. */
#ifndef MCS_BOXES_H
#define MCS_BOXES_H

#include "mcs_sum.h"

/* A box in a list is its two corners, its score and its class, as floats. */
enum {
    MCS_BOX_SCORE = 4,
    MCS_BOX_CLASS,
    MCS_BOX_VALUES
};
/* In place of a class: the list has ended, or it has had no room from this box on. */
#define MCS_NO_BOX (-1.0f)
#define MCS_FURTHER_BOXES (-2.0f)

/* A value of each anchor, with others after it. */
typedef struct {
    mcs_operand_t operand;
    float scale;
    mcs_index_t start, anchor_stride, stride;
} mcs_by_anchor_t;

MCS_INLINE mcs_value_t mcs_anchor_value(const mcs_by_anchor_t *view, mcs_source_t values,
                                        mcs_index_t anchor, mcs_index_t index) {
    return mcs_fetch(&view->operand, values,
                     view->start + anchor * view->anchor_stride + index * view->stride);
}

MCS_INLINE float mcs_as_real(const mcs_by_anchor_t *view, mcs_value_t value) {
    return view->operand.type == MCS_FLOAT32 ? value.real : (float)value.integer * view->scale;
}

MCS_INLINE float mcs_anchor_real(const mcs_by_anchor_t *view, mcs_source_t values,
                                 mcs_index_t anchor, mcs_index_t index) {
    return mcs_as_real(view, mcs_anchor_value(view, values, anchor, index));
}

MCS_INLINE bool mcs_is_above(const mcs_operand_t *operand, mcs_value_t a, mcs_value_t b) {
    return operand->type == MCS_FLOAT32 ? a.real > b.real : a.integer > b.integer;
}

MCS_INLINE bool mcs_reaches(const mcs_operand_t *operand, mcs_value_t a, mcs_value_t b) {
    return operand->type == MCS_FLOAT32 ? a.real >= b.real : a.integer >= b.integer;
}

/* The place of the largest of `count` values, the first of equals, among those that rank below the
 * one at `last`; or -1. With a `last` of -1, among all. */
MCS_INLINE mcs_index_t mcs_next_largest(const mcs_by_anchor_t *view, mcs_source_t values,
                                        mcs_index_t anchor, mcs_index_t count, mcs_index_t last) {
    const mcs_operand_t *operand = &view->operand;
    const mcs_value_t bound = mcs_anchor_value(view, values, anchor, last < 0 ? 0 : last);
    mcs_value_t largest = bound;
    mcs_index_t best = -1;
    for (mcs_index_t i = 0; i < count; ++i) {
        const mcs_value_t value = mcs_anchor_value(view, values, anchor, i);
        const bool is_left = last < 0 || (i > last ? !mcs_is_above(operand, value, bound)
                                                   : mcs_is_above(operand, bound, value));
        if (is_left && (best < 0 || mcs_is_above(operand, value, largest))) {
            best = i;
            largest = value;
        }
    }
    return best;
}

MCS_INLINE float mcs_least_real(float a, float b) {
    return b < a ? b : a;
}
MCS_INLINE float mcs_most_real(float a, float b) {
    return b > a ? b : a;
}

/* Negative where they lie apart. */
MCS_INLINE float mcs_shared_length(const mcs_any_float *a, const mcs_any_float *b, int axis) {
    return mcs_least_real(a[axis + 2], b[axis + 2]) - mcs_most_real(a[axis], b[axis]);
}

/* Whether their intersection is more than that share of their union. */
MCS_SHARED bool mcs_boxes_overlap(const mcs_any_float *a, const mcs_any_float *b, float share) {
    const float one = (a[2] - a[0]) * (a[3] - a[1]), other = (b[2] - b[0]) * (b[3] - b[1]);
    const float common =
        mcs_most_real(mcs_shared_length(a, b, 0), 0) * mcs_most_real(mcs_shared_length(a, b, 1), 0);
    return one > 0 && other > 0 && common / (one + other - common) > share;
}

MCS_INLINE float mcs_power_of_two(int32_t exponent) {
    const union {
        uint32_t bits;
        float real;
    } power = {(uint32_t)(exponent + 127) << 23};
    return power.real;
}

/* How many times ln 2 goes into x, to the nearest, for x from -88 on. */
MCS_INLINE int32_t mcs_doublings(float x) {
    return (int32_t)(x * 1.442695f + 128.5f) - 128;
}

#endif
