/* Turns raw readings and pixels into a model's input, exactly as the PC does for calibration and
 * `verify`. Generated NAME_input.h files wrap these with the model's own settings. */
#ifndef MCS_PREPARE_H
#define MCS_PREPARE_H

#include <math.h>
#include <stdbool.h>
#include <string.h>

#include "mcusplit.h"

/* real = (raw - means[channel]) * scales[channel], with channels in the model's order. */
typedef struct {
    const float *means, *scales;
    uint32_t channels;
    bool reverses_channels;
} mcs_preprocessing_t;

/* Stores one real value as the input's element `index`. Returns whether it had to be clipped. */
static inline bool mcs_put_real(const mcs_tensor_t *input, uint32_t index, float real) {
    if (input->type == MCS_FLOAT32) {
        memcpy((uint8_t *)input->data + index * sizeof real, &real, sizeof real);
        return false;
    }
    const float low = input->type == MCS_INT8    ? -128.0f
                      : input->type == MCS_UINT8 ? 0.0f
                                                 : -32768.0f;
    const float high = low + (input->type == MCS_INT16 ? 65535.0f : 255.0f);
    const float steps =
        roundf(real / (input->scale > 0 ? input->scale : 1)) + (float)input->zero_point;
    const int16_t stored = (int16_t)(steps >= high ? high : steps > low ? steps : low);
    if (input->type == MCS_INT16) {
        memcpy((uint8_t *)input->data + index * sizeof stored, &stored, sizeof stored);
    } else {
        ((uint8_t *)input->data)[index] = (uint8_t)stored;
    }
    return !(steps >= low && steps <= high);
}

/* Stores raw channel `channel` of reading or pixel `place`. */
static inline bool mcs_put_raw(const mcs_preprocessing_t *how, const mcs_tensor_t *input,
                               uint32_t place, uint32_t channel, float raw) {
    const uint32_t own = how->reverses_channels ? how->channels - 1 - channel : channel;
    return mcs_put_real(input, place * how->channels + own,
                        (raw - how->means[own]) * how->scales[own]);
}

/* Fills the input from `count` readings that start at reading `oldest` and wrap around. Returns how
 * many values were clipped. */
static inline uint32_t mcs_put_readings(const mcs_preprocessing_t *how, const mcs_tensor_t *input,
                                        const float *readings, uint32_t count, uint32_t oldest) {
    uint32_t clipped = 0;
    for (uint32_t place = 0; place < count; ++place) {
        const float *reading = readings + (oldest + place) % count * how->channels;
        for (uint32_t channel = 0; channel < how->channels; ++channel) {
            clipped += mcs_put_raw(how, input, place, channel, reading[channel]);
        }
    }
    return clipped;
}

/* Fills an image input from RGB or grey pixels of any size, taking the pixel under each centre. */
static inline uint32_t mcs_put_image(const mcs_preprocessing_t *how, const mcs_tensor_t *input,
                                     const uint8_t *pixels, uint32_t width, uint32_t height) {
    const uint32_t rows = input->shape[1], columns = input->shape[2];
    uint32_t clipped = 0;
    for (uint32_t place = 0; place < rows * columns; ++place) {
        const uint32_t y = (2 * (place / columns) + 1) * height / (2 * rows);
        const uint32_t x = (2 * (place % columns) + 1) * width / (2 * columns);
        for (uint32_t channel = 0; channel < how->channels; ++channel) {
            clipped += mcs_put_raw(how, input, place, channel,
                                   pixels[(y * width + x) * how->channels + channel]);
        }
    }
    return clipped;
}

#endif
