/* Cuts a signal into a model's inputs, and finds events in its outputs, exactly as the PC does for
 * `verify`. Generated NAME_audio.c files wrap these with the model's own settings. */
#ifndef MCS_LISTENER_H
#define MCS_LISTENER_H

#include "mcs_values.h"

typedef struct {
    uint32_t index;    /* of the class */
    const char *label; /* empty if the classes have no names */
    float score;
    uint64_t sample; /* how many had been heard */
    float seconds;   /* the same, with a float's precision */
} mcs_event_t;

/* Neither may push samples. */
typedef void (*mcs_on_event_t)(void *context, const mcs_event_t *event);
typedef void (*mcs_on_output_t)(void *context, const mcs_tensor_t *output);

/* Lengths count values. */
typedef struct {
    int16_t *overlap; /* holds what the next input shares with this one, which may be overwritten */
    uint32_t span, hop, lead;
} mcs_framing_t;

/* All zeros is the starting state, as for mcs_detector_t. */
typedef struct {
    uint64_t heard;
    uint32_t filled, to_skip;
} mcs_feeder_t;

/* Takes values until the input is full, and returns whether it is. */
static inline bool mcs_feed(mcs_feeder_t *feeder, const mcs_framing_t *how, int16_t *input,
                            const int16_t **samples, size_t *count) {
    const uint32_t shared = how->overlap ? how->span - how->hop : 0;
    if (feeder->heard == 0) {
        for (feeder->filled = 0; feeder->filled < how->lead; ++feeder->filled) {
            input[feeder->filled] = 0;
        }
    } else if (feeder->filled == how->span) {
        if (how->overlap) {
            mcs_copy_bytes(input, how->overlap, shared * sizeof *input);
        }
        feeder->filled = shared;
        feeder->to_skip = how->hop + shared - how->span;
    }
    const uint32_t room = feeder->to_skip ? feeder->to_skip : how->span - feeder->filled;
    const uint32_t taken = *count < room ? (uint32_t)*count : room;
    if (feeder->to_skip) {
        feeder->to_skip -= taken;
    } else {
        mcs_copy_bytes(input + feeder->filled, *samples, taken * sizeof *input);
        feeder->filled += taken;
    }
    feeder->heard += taken;
    *samples += taken;
    *count -= taken;
    if (feeder->filled == how->span && how->overlap) {
        mcs_copy_bytes(how->overlap, input + how->hop, shared * sizeof *input);
    }
    return feeder->filled == how->span;
}

typedef struct {
    float *scores; /* `smoothing` of them for each class */
    uint32_t smoothing, pause;
    float threshold;
    bool (*is_background)(uint32_t index);
} mcs_detection_t;

typedef struct {
    uint32_t newest, seen, quiet;
    /* Classes, from 1. One that is held must fall below the threshold before it counts again. */
    uint32_t last, held;
} mcs_detector_t;

/* Returns whether these scores make an event, and then sets its index and score. */
static inline bool mcs_detect(mcs_detector_t *detector, const mcs_detection_t *how,
                              const mcs_tensor_t *output, mcs_event_t *event) {
    const uint32_t classes = mcs_element_count(output);
    detector->newest = (detector->newest + 1) % how->smoothing;
    detector->seen += detector->seen < how->smoothing;
    detector->quiet -= detector->quiet > 0;
    uint32_t top = 0;
    event->score = how->threshold;
    for (uint32_t index = 0; index < classes; ++index) {
        float *own = how->scores + index * how->smoothing, sum = 0;
        own[detector->newest] = mcs_get_real(output, index);
        for (uint32_t age = 1; age <= how->smoothing; ++age) {
            sum += own[(detector->newest + age) % how->smoothing];
        }
        const float mean = sum / (float)how->smoothing;
        if (detector->seen == how->smoothing && mean > event->score && !how->is_background(index)) {
            top = index + 1;
            event->score = mean;
        }
    }
    const bool is_event = top && top != detector->held && detector->quiet == 0;
    if (is_event) {
        event->index = top - 1;
        detector->last = top;
        detector->quiet = how->pause;
    }
    detector->held = top == detector->last ? top : 0;
    return is_event;
}

#endif
