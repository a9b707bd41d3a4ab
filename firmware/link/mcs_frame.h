/* Frames of the link protocol: a CRC-32, COBS, and a zero byte on each side. See docs/link.md. */
#ifndef MCS_FRAME_H
#define MCS_FRAME_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Each library brings the link, so a program with two models links one copy of it. */
#if defined(__GNUC__) && !defined(_WIN32)
#define MCS_ONCE __attribute__((weak))
#else
#define MCS_ONCE
#endif

#define MCS_FRAME_CRC_BYTES 4

#ifdef __cplusplus
extern "C" {
#endif

typedef void (*mcs_write_t)(void *context, const uint8_t *bytes, size_t count);

/* All but the buffer and its size start as zero. */
typedef struct {
    uint8_t *bytes;
    uint16_t capacity, length;
    uint8_t block_left; /* bytes that the current COBS block has yet to bring */
    bool owes_zero;
    bool overflowed;
} mcs_frame_t;

/* Takes one byte from the wire. When it ends a sound frame, returns the length of the content in
 * `frame->bytes`; otherwise 0. */
size_t mcs_frame_receive(mcs_frame_t *frame, uint8_t byte);

/* Sends `length` bytes of content. The buffer needs room for the CRC after them. */
void mcs_frame_send(uint8_t *content, size_t length, mcs_write_t write, void *context);

/* The CRC-32 of these bytes after others whose CRC was `earlier`, or 0 if there were none. */
uint32_t mcs_frame_crc(uint32_t earlier, const uint8_t *bytes, size_t count);

/* Numbers on the wire are little-endian, of one to four bytes. */
uint32_t mcs_frame_get(const uint8_t *bytes, size_t count);
void mcs_frame_put(uint8_t *bytes, size_t count, uint32_t value);

#ifdef __cplusplus
}
#endif

#endif
