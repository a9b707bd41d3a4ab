/* Reads pixels as cameras send them. ir/ops/colours.py does the same on the PC. */
#ifndef MCS_COLOURS_H
#define MCS_COLOURS_H

#include <stdbool.h>
#include <stdint.h>

#ifdef __GNUC__
#define MCS_PER_PIXEL static inline __attribute__((always_inline))
#else
#define MCS_PER_PIXEL static inline
#endif

/* Of the weights that resize a picture, along each axis. */
#define MCS_BLEND_BITS 12

typedef enum {
    MCS_RGB888,
    MCS_GREY8,
    MCS_RGB565_BIG_ENDIAN,    /* as cameras send it, the ESP32's among them */
    MCS_RGB565_LITTLE_ENDIAN, /* an array of uint16_t */
    /* YUV422, in rows of an even width. Its Y goes from 16 to 235, or else as in JPEG. */
    MCS_YUYV,
    MCS_UYVY,
    MCS_YUYV_FULL_RANGE,
    MCS_UYVY_FULL_RANGE
} mcs_pixel_format_t;

MCS_PER_PIXEL uint32_t mcs_pixel_bytes(mcs_pixel_format_t format) {
    return format == MCS_RGB888 ? 3 : format == MCS_GREY8 ? 1 : 2;
}

MCS_PER_PIXEL uint32_t mcs_yuv_level(int32_t thousandths) {
    /* The product divides by 1,000, for cores that cannot. */
    const uint32_t level = thousandths < 0 ? 0 : ((uint32_t)thousandths + 500) * 4194 >> 22;
    return level > 255 ? 255 : level;
}

/* With the factors of ITU-R BT.601. */
MCS_PER_PIXEL void mcs_yuv_to_rgb(const uint8_t *pixels, mcs_pixel_format_t format, uint32_t index,
                                  uint32_t rgb[3]) {
    const bool y_is_first = format == MCS_YUYV || format == MCS_YUYV_FULL_RANGE;
    const bool is_full = format >= MCS_YUYV_FULL_RANGE;
    const uint8_t *pair = pixels + 4 * (index / 2) + y_is_first;
    const int32_t y = pixels[2 * index + !y_is_first], u = pair[0] - 128, v = pair[2] - 128;
    const int32_t light = is_full ? 1000 * y : y < 16 ? 0 : 1164 * (y - 16);
    rgb[0] = mcs_yuv_level(light + (is_full ? 1402 : 1596) * v);
    rgb[1] = mcs_yuv_level(light - (is_full ? 344 : 391) * u - (is_full ? 714 : 813) * v);
    rgb[2] = mcs_yuv_level(light + (is_full ? 1772 : 2018) * u);
}

MCS_PER_PIXEL void mcs_get_rgb(const uint8_t *pixels, mcs_pixel_format_t format, uint32_t index,
                               uint32_t rgb[3]) {
    if (format == MCS_RGB565_BIG_ENDIAN || format == MCS_RGB565_LITTLE_ENDIAN) {
        const bool is_big = format == MCS_RGB565_BIG_ENDIAN;
        const uint32_t high = pixels[2 * index + !is_big], low = pixels[2 * index + is_big];
        /* Each is the whole part of 255 times its share. */
        rgb[0] = (high >> 3) * 1053 >> 7;
        rgb[1] = (((high << 3 | low >> 5) & 63) * 259 + 3) >> 6;
        rgb[2] = (low & 31) * 1053 >> 7;
    } else if (format == MCS_RGB888) {
        rgb[0] = pixels[3 * index];
        rgb[1] = pixels[3 * index + 1];
        rgb[2] = pixels[3 * index + 2];
    } else if (format == MCS_GREY8) {
        rgb[0] = rgb[1] = rgb[2] = pixels[index];
    } else {
        mcs_yuv_to_rgb(pixels, format, index, rgb);
    }
}

/* As red, green and blue, or for one channel as grey. */
MCS_PER_PIXEL void mcs_get_levels(const uint8_t *pixels, mcs_pixel_format_t format, uint32_t index,
                                  uint32_t channels, uint32_t levels[3]) {
    mcs_get_rgb(pixels, format, index, levels);
    if (channels == 1 && format != MCS_GREY8) { /* BT.601's weights, in 16 bits */
        levels[0] = (19595 * levels[0] + 38470 * levels[1] + 7471 * levels[2] + 32768) >> 16;
    }
}

MCS_PER_PIXEL void mcs_add_weighted(uint32_t sums[3], const uint32_t levels[3], uint32_t channels,
                                    uint32_t weight) {
    sums[0] += weight * levels[0];
    if (channels > 1) {
        sums[1] += weight * levels[1];
        sums[2] += weight * levels[2];
    }
}

/* Of a sum that has been weighted along both axes. */
MCS_PER_PIXEL uint32_t mcs_blended(uint32_t sum) {
    return (sum + (UINT32_C(1) << (2 * MCS_BLEND_BITS - 1))) >> 2 * MCS_BLEND_BITS;
}

#endif
