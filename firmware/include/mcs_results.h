/* What a model has found. Generated NAME_results.h files read these from its outputs. */
#ifndef MCS_RESULTS_H
#define MCS_RESULTS_H

#include "mcs_picture.h"
#include "mcs_values.h"

typedef struct {
    uint32_t index;    /* of the class */
    const char *label; /* empty if the classes have no names */
    float score;
} mcs_class_t;

typedef struct {
    uint32_t index;
    const char *label;
    float score;
    float left, top, right, bottom; /* in pixels */
} mcs_box_t;

/* Returns `place * gain + offset`, kept between 0 and `end`. */
static inline float mcs_moved_edge(float place, float gain, float offset, float end) {
    const float moved = place * gain + offset;
    return moved > end ? end : moved > 0 ? moved : 0;
}

static inline void mcs_move_edges(const mcs_extent_t *axis, float *first, float *second) {
    const float gain = (float)axis->source / (float)axis->scaled,
                offset = (float)-axis->offset * gain;
    *first = mcs_moved_edge(*first, gain, offset, (float)axis->source);
    *second = mcs_moved_edge(*second, gain, offset, (float)axis->source);
}

/* Undoes what mcs_put_picture did for an input of that size. */
static inline void mcs_box_to_picture(const mcs_imaging_t *how, uint32_t rows, uint32_t columns,
                                      mcs_box_t *box, uint32_t width, uint32_t height) {
    mcs_extent_t down = {height, 0, 0}, across = {width, 0, 0};
    mcs_fit_picture(how, rows, columns, &down, &across);
    mcs_move_edges(&across, &box->left, &box->right);
    mcs_move_edges(&down, &box->top, &box->bottom);
}

#endif
