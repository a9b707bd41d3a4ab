/* Fills an image input from a picture of any size, in integers, exactly as the PC does. Generated
 * NAME_input.h files wrap this with the model's own settings. */
#ifndef MCS_PICTURE_H
#define MCS_PICTURE_H

#include "mcs_colours.h"
#include "mcusplit.h"

#define MCS_MOST_BLENDED 64
#define MCS_LONGEST_SIDE 16000
/* Returned for a picture that is empty or beyond those limits. Nothing is written then. */
#define MCS_PICTURE_REFUSED UINT32_MAX

typedef enum {
    MCS_NEAREST,
    MCS_BILINEAR,
    MCS_ANTIALIAS,
    MCS_AREA
} mcs_interpolation_t;
typedef enum {
    MCS_STRETCH,
    MCS_CROP,
    MCS_LETTERBOX
} mcs_fitting_t;

typedef struct {
    mcs_interpolation_t interpolation;
    mcs_fitting_t fitting;
    uint32_t covered_rows, covered_columns; /* by a picture that is to be cropped */
    uint32_t fill;                          /* the level of a letterbox's bars */
    uint32_t channels;
    bool reverses_channels;
    /* What is stored for each of the 256 levels; with no table, the level plus `offset`. */
    const uint8_t *table;
    uint32_t value_bytes, table_step; /* the step from one channel's values to the next's, or 0 */
    uint8_t offset;
    bool may_clip;
    uint16_t first_unclipped[3], unclipped[3];
} mcs_imaging_t;

/* Along one axis, the picture is resized to `scaled`, and its start lies at `offset` in the input.
 */
typedef struct {
    uint32_t source, scaled;
    int32_t offset;
} mcs_extent_t;

/* Halves go to the even side, as in Python. */
static inline uint32_t mcs_rounded_ratio(uint32_t dividend, uint32_t divisor) {
    const uint32_t whole = dividend / divisor;
    return whole + (2 * (dividend % divisor) + whole % 2 > divisor);
}

MCS_PER_PIXEL void mcs_fit_picture(const mcs_imaging_t *how, uint32_t rows, uint32_t columns,
                                   mcs_extent_t *down, mcs_extent_t *across) {
    const uint32_t height = down->source, width = across->source;
    down->scaled = rows;
    across->scaled = columns;
    down->offset = across->offset = 0;
    if (how->fitting == MCS_LETTERBOX) {
        const bool is_wider = width * rows > height * columns;
        mcs_extent_t *less = is_wider ? down : across;
        less->scaled = is_wider ? mcs_rounded_ratio(height * columns, width)
                                : mcs_rounded_ratio(width * rows, height);
        less->scaled += less->scaled == 0;
        less->offset = (int32_t)((is_wider ? rows : columns) - less->scaled) / 2;
    } else if (how->fitting == MCS_CROP) {
        const bool is_wider = width * how->covered_rows > height * how->covered_columns;
        down->scaled = is_wider ? how->covered_rows : height * how->covered_columns / width;
        across->scaled = is_wider ? width * how->covered_rows / height : how->covered_columns;
        down->offset = -(int32_t)mcs_rounded_ratio(down->scaled - rows, 2);
        across->offset = -(int32_t)mcs_rounded_ratio(across->scaled - columns, 2);
    }
}

/* Distances count steps of half a pixel's share: a source pixel is 2 * scaled of them wide. */
MCS_PER_PIXEL uint32_t mcs_blend_reach(mcs_interpolation_t interpolation,
                                       const mcs_extent_t *axis) {
    const bool widens = interpolation == MCS_ANTIALIAS && axis->source > axis->scaled;
    return interpolation == MCS_AREA ? axis->source + axis->scaled
                                     : 2 * (widens ? axis->source : axis->scaled);
}

typedef struct {
    uint32_t first, count;
    uint16_t weights[MCS_MOST_BLENDED];
} mcs_blend_t;

static inline void mcs_find_blend(mcs_interpolation_t interpolation, const mcs_extent_t *axis,
                                  uint32_t place, mcs_blend_t *blend) {
    const uint32_t half = axis->scaled, centre = (2 * place + 1) * axis->source;
    const uint32_t reach = mcs_blend_reach(interpolation, axis);
    const uint32_t least = axis->source < half ? axis->source : half;
    const uint32_t most = interpolation == MCS_AREA ? 2 * least : reach;
    const uint32_t end = (centre + reach + half - 1) / (2 * half);
    blend->first = centre + half > reach ? (centre + half - reach) / (2 * half) : 0;
    blend->count = (end < axis->source ? end : axis->source) - blend->first;
    uint32_t total = 0;
    for (uint32_t tap = 0; tap < blend->count; ++tap) {
        const uint32_t at = (2 * (blend->first + tap) + 1) * half;
        const uint32_t nearness = reach - (at > centre ? at - centre : centre - at);
        total += blend->weights[tap] = (uint16_t)(nearness < most ? nearness : most);
    }
    /* Rounding the running sum keeps the whole at exactly one. */
    for (uint32_t tap = 0, sum = 0, given = 0; tap < blend->count; ++tap) {
        sum += blend->weights[tap];
        blend->weights[tap] = (uint16_t)(((sum << MCS_BLEND_BITS) + total / 2) / total - given);
        given += blend->weights[tap];
    }
}

MCS_PER_PIXEL void mcs_blend(const uint8_t *pixels, mcs_pixel_format_t format, uint32_t width,
                             const mcs_blend_t *down, const mcs_blend_t *across, uint32_t channels,
                             uint32_t levels[3]) {
    uint32_t sums[3] = {0, 0, 0};
    for (uint32_t y = 0; y < down->count; ++y) {
        const uint32_t first = (down->first + y) * width + across->first;
        for (uint32_t x = 0; x < across->count; ++x) {
            mcs_get_levels(pixels, format, first + x, channels, levels);
            mcs_add_weighted(sums, levels, channels,
                             (uint32_t)down->weights[y] * across->weights[x]);
        }
    }
    for (uint32_t channel = 0; channel < 3; ++channel) {
        levels[channel] = mcs_blended(sums[channel]);
    }
}

/* Returns whether it is clipped. */
MCS_PER_PIXEL bool mcs_put_level(const mcs_imaging_t *how, uint8_t *pixel, uint32_t channel,
                                 const uint32_t levels[3]) {
    const uint32_t level = levels[how->reverses_channels ? 2 - channel : channel];
    const uint32_t entry = (channel * how->table_step + level) * how->value_bytes;
    for (uint32_t i = 0; i < how->value_bytes; ++i) {
        pixel[channel * how->value_bytes + i] =
            how->table ? how->table[entry + i] : (uint8_t)(level + how->offset);
    }
    return how->may_clip && level - how->first_unclipped[channel] >= how->unclipped[channel];
}

MCS_PER_PIXEL uint32_t mcs_put_levels(const mcs_imaging_t *how, uint8_t *pixel,
                                      const uint32_t levels[3]) {
    const uint32_t clipped = mcs_put_level(how, pixel, 0, levels);
    return how->channels == 1 ? clipped
                              : clipped + mcs_put_level(how, pixel, 1, levels) +
                                    mcs_put_level(how, pixel, 2, levels);
}

/* Steps from one pixel's centre to the next with no division. */
MCS_PER_PIXEL uint32_t mcs_put_nearest(const mcs_imaging_t *how, uint8_t *target, uint32_t count,
                                       const uint8_t *line, mcs_pixel_format_t format,
                                       const mcs_extent_t *across, uint32_t first) {
    const uint32_t whole = 2 * across->scaled, centre = (2 * first + 1) * across->source;
    const uint32_t step = across->source / across->scaled, part = 2 * across->source % whole;
    const uint32_t pixel_bytes = how->channels * how->value_bytes;
    uint32_t clipped = 0, x = centre / whole, rest = centre % whole, levels[3];
    for (const uint8_t *end = target + count * pixel_bytes; target < end; target += pixel_bytes) {
        mcs_get_levels(line, format, x, how->channels, levels);
        clipped += mcs_put_levels(how, target, levels);
        x += step;
        if ((rest += part) >= whole) {
            rest -= whole;
            ++x;
        }
    }
    return clipped;
}

MCS_PER_PIXEL bool mcs_is_within_limits(const mcs_imaging_t *how, const mcs_extent_t *axis) {
    return axis->scaled <= MCS_LONGEST_SIDE &&
           (how->interpolation == MCS_NEAREST ||
            mcs_blend_reach(how->interpolation, axis) <= MCS_MOST_BLENDED * axis->scaled);
}

/* Returns how many values were clipped. */
MCS_PER_PIXEL uint32_t mcs_put_picture(const mcs_imaging_t *how, const mcs_tensor_t *input,
                                       const uint8_t *pixels, mcs_pixel_format_t format,
                                       uint32_t width, uint32_t height) {
    const uint32_t rows = input->shape[1], columns = input->shape[2];
    mcs_extent_t down = {height, 0, 0}, across = {width, 0, 0};
    if (width - 1 >= MCS_LONGEST_SIDE || height - 1 >= MCS_LONGEST_SIDE ||
        (format >= MCS_YUYV && width % 2)) {
        return MCS_PICTURE_REFUSED;
    }
    mcs_fit_picture(how, rows, columns, &down, &across);
    if (!mcs_is_within_limits(how, &down) || !mcs_is_within_limits(how, &across)) {
        return MCS_PICTURE_REFUSED;
    }
    const uint32_t pixel_bytes = how->channels * how->value_bytes;
    const uint32_t bar[3] = {how->fill, how->fill, how->fill};
    const uint32_t first = across.offset < 0 ? (uint32_t)-across.offset : 0;
    const uint32_t left = across.offset > 0 ? (uint32_t)across.offset : 0;
    const uint32_t count = across.scaled < columns ? across.scaled : columns;
    uint32_t clipped = 0;
    for (uint32_t row = 0; row < rows; ++row) {
        uint8_t *target = (uint8_t *)input->data + row * columns * pixel_bytes;
        const uint32_t y = row - (uint32_t)down.offset;
        for (uint32_t column = 0; how->fitting == MCS_LETTERBOX && column < columns; ++column) {
            if (y >= down.scaled || column - left >= count) {
                clipped += mcs_put_levels(how, target + column * pixel_bytes, bar);
            }
        }
        target += left * pixel_bytes;
        if (y < down.scaled && how->interpolation == MCS_NEAREST) {
            const uint32_t line = (2 * y + 1) * height / (2 * down.scaled);
            clipped +=
                mcs_put_nearest(how, target, count, pixels + line * width * mcs_pixel_bytes(format),
                                format, &across, first);
        } else if (y < down.scaled) {
            mcs_blend_t vertical, horizontal;
            mcs_find_blend(how->interpolation, &down, y, &vertical);
            for (uint32_t x = 0, levels[3]; x < count; ++x) {
                mcs_find_blend(how->interpolation, &across, first + x, &horizontal);
                mcs_blend(pixels, format, width, &vertical, &horizontal, how->channels, levels);
                clipped += mcs_put_levels(how, target + x * pixel_bytes, levels);
            }
        }
    }
    return clipped;
}

#endif
