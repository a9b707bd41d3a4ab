/* Runs a group on recorded inputs, and compares its outputs with the recorded ones. */
#ifndef MCS_SELFTEST_H
#define MCS_SELFTEST_H

#include <math.h>
#include <stdbool.h>
#include <string.h>

#include "mcusplit.h"

#if defined(__AVR__)
#include <avr/pgmspace.h>
typedef uint32_t mcs_recorded_t;
/* Not PROGMEM, which would push the Arduino core's own tables beyond the 64 KiB that it reads. */
#define MCS_RECORDED_ATTRIBUTE __attribute__((section(".text.mcs_recorded")))
#define MCS_RECORDED(array) pgm_get_far_address(array)
#ifdef RAMPZ
#define MCS_RECORDED_BYTE(address) pgm_read_byte_far(address)
#else
#define MCS_RECORDED_BYTE(address) pgm_read_byte((uint16_t)(address))
#endif
#else
typedef const uint8_t *mcs_recorded_t;
#ifdef __IMXRT1062__ /* Teensy 4 copies all other constants into RAM. */
#define MCS_RECORDED_ATTRIBUTE __attribute__((section(".progmem.mcs_recorded")))
#else
#define MCS_RECORDED_ATTRIBUTE
#endif
#define MCS_RECORDED(array) (array)
#define MCS_RECORDED_BYTE(address) (*(address))
#endif

static inline void mcs_recorded_take(mcs_recorded_t *recorded, void *target, uint32_t count) {
    for (uint32_t i = 0; i < count; ++i, ++*recorded) {
        ((uint8_t *)target)[i] = MCS_RECORDED_BYTE(*recorded);
    }
}

/* NaN matches nothing. */
static inline bool mcs_recorded_matches(mcs_recorded_t *recorded, const mcs_tensor_t *tensor,
                                        float rtol, float atol) {
    const uint32_t step = tensor->type == MCS_FLOAT32 ? sizeof(float) : 1;
    for (uint32_t at = 0; at < tensor->bytes; at += step) {
        float right = 0, found = 0;
        mcs_recorded_take(recorded, &right, step);
        memcpy(&found, (const uint8_t *)tensor->data + at, (size_t)step);
        const bool is_close =
            step == 1 ? memcmp(&found, &right, 1) == 0
                      : found == right ||
                            (!isinf(right) && fabsf(found - right) <= atol + rtol * fabsf(right));
        if (!is_close) {
            return false;
        }
    }
    return true;
}

static inline mcs_status_t mcs_first_error(mcs_status_t earlier, mcs_status_t later) {
    return earlier != MCS_OK ? earlier : later;
}

static inline mcs_status_t mcs_recorded_row(void *recorded, uint32_t index,
                                            const mcs_tensor_t *row) {
    (void)index;
    mcs_recorded_take((mcs_recorded_t *)recorded, row->data, row->bytes);
    return MCS_OK;
}

/* `recorded` holds the group's inputs and then its outputs. */
static inline mcs_status_t mcs_selftest(const mcs_model_t *model, uint16_t group,
                                        mcs_recorded_t recorded, float rtol, float atol) {
    mcs_tensor_t tensor;
    for (uint16_t index = 0; model->input(group, index, &tensor) == MCS_OK; ++index) {
        mcs_recorded_take(&recorded, tensor.data, tensor.bytes);
    }
    const mcs_status_t status = group == 0 && model->invoke_streamed
                                    ? model->invoke_streamed(mcs_recorded_row, &recorded)
                                    : model->invoke(group);
    for (uint16_t index = 0; status == MCS_OK && model->output(group, index, &tensor) == MCS_OK;
         ++index) {
        if (!mcs_recorded_matches(&recorded, &tensor, rtol, atol)) {
            return MCS_ERROR_SELFTEST;
        }
    }
    return status;
}

#endif
