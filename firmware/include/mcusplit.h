/* Types that every generated model shares, whichever back end runs it. See docs/c-api.md. */
#ifndef MCUSPLIT_H
#define MCUSPLIT_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* Generated files refuse to compile against another version. */
#define MCS_API_VERSION 1

#define MCS_MAX_RANK 8
#define MCS_FINGERPRINT_BYTES 8

#if defined(__GNUC__)
#define MCS_MUST_CHECK __attribute__((warn_unused_result))
#define MCS_ALIGNED(bytes) __attribute__((aligned(bytes)))
#elif !defined(MCS_ALIGNED)
#error "Define MCS_ALIGNED(bytes) as this compiler's alignment attribute"
#else
#define MCS_MUST_CHECK
#endif

/* Newlib's memcpy for Thumb-2 makes unaligned accesses, even in a project that is built with
 * -mno-unaligned-access because it traps them. */
#if defined(__thumb2__) && !defined(__ARM_FEATURE_UNALIGNED)
#define MCS_AVOIDS_MEMCPY 1
static inline __attribute__((always_inline)) void mcs_copy_bytes(void *target, const void *source,
                                                                 size_t count) {
    for (size_t i = 0; i < count; ++i) {
        ((volatile uint8_t *)target)[i] = ((const uint8_t *)source)[i];
    }
}
#else
#define MCS_AVOIDS_MEMCPY 0
#define mcs_copy_bytes memcpy
#endif

#ifdef __cplusplus
extern "C" {
#endif

typedef enum {
    MCS_OK = 0,
    MCS_ERROR_ARGUMENT = 1,  /* no such group or index, or a null pointer */
    MCS_ERROR_ARENA = 2,     /* the arena is too small or misaligned */
    MCS_ERROR_NOT_READY = 3, /* init has not succeeded */
    MCS_ERROR_BACKEND = 4,   /* the inference failed, and the outputs mean nothing */
    MCS_ERROR_LINK = 5,      /* another device of a network gave no trustworthy answer */
    MCS_ERROR_SELFTEST = 6,  /* an output differs from the recording */
    MCS_ERROR_STREAMED = 7   /* the input has no place of its own; call NAME_invoke_streamed */
} mcs_status_t;

typedef enum {
    MCS_INT8 = 0,
    MCS_UINT8 = 1,
    MCS_INT16 = 2,
    MCS_INT32 = 3,
    MCS_INT64 = 4,
    MCS_FLOAT32 = 5
} mcs_type_t;

/* A row-major tensor in the arena. real = scale * (stored - zero_point); scale is 0 where the
 * values are not quantised. */
typedef struct {
    void *data;
    uint32_t bytes;
    mcs_type_t type;
    float scale;
    int32_t zero_point;
    uint8_t rank;
    uint32_t shape[MCS_MAX_RANK];
} mcs_tensor_t;

/* Runs between rows of an inference. It must leave the model and its arena alone. */
typedef void (*mcs_yield_t)(void *context);

/* Fills row `index` of a streamed input. `row` is that input with one row. Any status but MCS_OK
 * ends the inference, which returns it. It must leave the model and the rest of its arena alone. */
typedef mcs_status_t (*mcs_read_row_t)(void *context, uint32_t index, const mcs_tensor_t *row);

/* A model's functions as one value, for code that serves any model. */
typedef struct {
    uint8_t fingerprint[MCS_FINGERPRINT_BYTES];
    mcs_status_t (*input)(uint16_t group, uint16_t index, mcs_tensor_t *tensor);
    mcs_status_t (*output)(uint16_t group, uint16_t index, mcs_tensor_t *tensor);
    mcs_status_t (*invoke)(uint16_t group);
    mcs_status_t (*reset)(uint16_t group);
    /* Where the arena is; null before init. It has no bytes to spare if the back end keeps records
     * there. */
    uint8_t *const *arena;
    uint32_t spare_arena_bytes;
    /* Null unless group 0 is here, and streams its input. */
    mcs_status_t (*invoke_streamed)(mcs_read_row_t read_row, void *context);
} mcs_model_t;

#ifdef __cplusplus
}
#endif

#endif
