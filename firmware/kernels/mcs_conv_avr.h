/* int8 convolution, depthwise convolution and dense layers on AVR. For each pixel, C lists where
 * its taps lie in RAM, and assembly reads the weights from flash. See avr_pixel.j2. */
#ifndef MCS_CONV_AVR_H
#define MCS_CONV_AVR_H

#ifndef __AVR_HAVE_MUL__
#error "This model was generated for an AVR that can multiply; generate it for this board"
#endif

#include "mcs_window.h"

/* A longer list is kept in scratch. */
#define MCS_AVR_STACK_TAPS 64

typedef mcs_any_uint16_t mcs_address_t;
typedef void (*mcs_avr_pixel_t)(mcs_source_t stream, const mcs_address_t *taps, uint8_t *output);

typedef struct {
    mcs_window_t window;
    mcs_index_t rest_channel, rest_bytes; /* where `rest` starts in a pixel, and in the stream */
    mcs_avr_pixel_t whole, rest;          /* for blocks of four channels, and for those left */
} mcs_conv_avr_t;

#ifdef __AVR_HAVE_ELPMX__
#define MCS_LOAD_FLASH "elpm"
#define MCS_SET_FLASH_PAGE(page) (RAMPZ = (uint8_t)(page))
#else
#define MCS_LOAD_FLASH "lpm"
#define MCS_SET_FLASH_PAGE(page) (void)0
#endif

/* Runs `assembly` with the stream in Z, whose next byte `mcs_next` loads, and two addresses in r20
 * and r22. The routine saves r2-r17 and Y itself. An XMEGA's compiler expects page 0 afterwards. */
#define MCS_ROUTINE(stream, second, third, unused, assembly)                                       \
    MCS_SET_FLASH_PAGE((stream) >> 16);                                                            \
    register uint16_t r30 __asm__("r30") = (uint16_t)(stream);                                     \
    register uint16_t r20 __asm__("r20") = (uint16_t)(second);                                     \
    register uint16_t r22 __asm__("r22") = (uint16_t)(third);                                      \
    __asm__ volatile(".macro mcs_next target\n" MCS_LOAD_FLASH " \\target, Z+\n.endm\n" assembly   \
                     ".purgem mcs_next\n"                                                          \
                     : "+r"(r30), "+r"(r20), "+r"(r22)                                             \
                     :                                                                             \
                     : "r18", "r19", "r24", "r25", "r26", "r27", "cc", "memory");                  \
    MCS_SET_FLASH_PAGE(0)

MCS_INLINE void mcs_conv_avr_list_taps(const mcs_window_t *window, mcs_index_t row, int16_t column,
                                       mcs_source_t input, mcs_address_t *taps) {
    for (int16_t tap_y = 0; tap_y < window->rows.taps; ++tap_y) {
        mcs_source_t line = input;
        const bool has_row = mcs_window_row(window, input, row, tap_y, &line);
        for (int16_t tap_x = 0; tap_x < window->columns.taps; ++tap_x) {
            const mcs_index_t x = mcs_axis_position(&window->columns, column, tap_x);
            const uint16_t offset = (uint16_t)x * (uint16_t)window->input_channels;
            *taps++ = has_row && mcs_axis_holds(&window->columns, x) ? (uint16_t)line + offset : 0;
        }
    }
}

MCS_INLINE void mcs_conv_avr_row(const mcs_conv_avr_t *conv, mcs_index_t row, uint8_t *output,
                                 mcs_source_t input, mcs_source_t stream, uint8_t *scratch) {
    const mcs_window_t *window = &conv->window;
    const mcs_index_t channels = window->output_channels;
    mcs_address_t few[MCS_AVR_STACK_TAPS];
    mcs_address_t *taps = window->rows.taps * window->columns.taps > MCS_AVR_STACK_TAPS
                              ? (mcs_address_t *)(void *)scratch
                              : few;
    output = mcs_window_output(window, output, row);
    for (int16_t column = 0; column < window->columns.output_size; ++column, output += channels) {
        mcs_conv_avr_list_taps(window, row, column, input, taps);
        if (channels >= 4) {
            conv->whole(stream, taps, output);
        }
        if (channels % 4 != 0) {
            conv->rest(stream + conv->rest_bytes, taps, output + conv->rest_channel);
        }
    }
}

#endif
