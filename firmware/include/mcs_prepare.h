/* Turns raw readings and pixels into a model's input, exactly as the PC does for calibration and
 * `verify`. Generated NAME_input.h files wrap these with the model's own settings. */
#ifndef MCS_PREPARE_H
#define MCS_PREPARE_H

#include "mcs_colours.h"
#include "mcs_values.h"

/* real = (raw - means[channel]) * scales[channel], with channels in the model's order. */
typedef struct {
    const float *means, *scales;
    uint32_t settings; /* how many of each there are: one for all channels, or one for each */
    uint32_t channels;
    bool reverses_channels;
} mcs_preprocessing_t;

/* Stores raw channel `channel` of reading or pixel `place`. */
static inline bool mcs_put_raw(const mcs_preprocessing_t *how, const mcs_tensor_t *input,
                               uint32_t place, uint32_t channel, float raw) {
    const uint32_t own = how->reverses_channels ? how->channels - 1 - channel : channel;
    const uint32_t setting = how->settings > 1 ? own : 0;
    return mcs_put_real(input, place * how->channels + own,
                        (raw - how->means[setting]) * how->scales[setting]);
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

/* Fills any image tensor, taking the pixel under each centre. It works in floats, and is far slower
 * than NAME_put_pixels, which knows its tensor's scale. */
static inline uint32_t mcs_put_pixels(const mcs_preprocessing_t *how, const mcs_tensor_t *input,
                                      const uint8_t *pixels, mcs_pixel_format_t format,
                                      uint32_t width, uint32_t height) {
    const uint32_t rows = input->shape[1], columns = input->shape[2];
    uint32_t clipped = 0;
    for (uint32_t place = 0; place < rows * columns; ++place) {
        const uint32_t y = (2 * (place / columns) + 1) * height / (2 * rows);
        const uint32_t x = (2 * (place % columns) + 1) * width / (2 * columns);
        uint32_t rgb[3];
        mcs_get_levels(pixels, format, y * width + x, how->channels, rgb);
        for (uint32_t channel = 0; channel < how->channels; ++channel) {
            clipped += mcs_put_raw(how, input, place, channel, (float)rgb[channel]);
        }
    }
    return clipped;
}

#endif
