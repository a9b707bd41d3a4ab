#include "mcs_frame.h"

#define LONGEST_BLOCK_BYTES 254

MCS_ONCE uint32_t mcs_frame_get(const uint8_t *bytes, size_t count) {
    uint32_t value = 0;
    while (count > 0) {
        value = value << 8 | bytes[--count];
    }
    return value;
}

MCS_ONCE void mcs_frame_put(uint8_t *bytes, size_t count, uint32_t value) {
    for (size_t i = 0; i < count; ++i, value >>= 8) {
        bytes[i] = (uint8_t)value;
    }
}

/* Bit by bit: a table would cost more flash than the rest of the link, and a UART is slower. */
MCS_ONCE uint32_t mcs_frame_crc(uint32_t earlier, const uint8_t *bytes, size_t count) {
    uint32_t crc = ~earlier;
    for (size_t i = 0; i < count; ++i) {
        crc ^= bytes[i];
        for (int bit = 0; bit < 8; ++bit) {
            crc = crc >> 1 ^ (UINT32_C(0xEDB88320) & (0U - (crc & 1U)));
        }
    }
    return ~crc;
}

static void append(mcs_frame_t *frame, uint8_t byte) {
    if (frame->length < frame->capacity) {
        frame->bytes[frame->length++] = byte;
    } else {
        frame->overflowed = true;
    }
}

static size_t finish(mcs_frame_t *frame) {
    const bool is_whole =
        !frame->overflowed && frame->block_left == 0 && frame->length > MCS_FRAME_CRC_BYTES;
    const size_t length = is_whole ? (size_t)frame->length - MCS_FRAME_CRC_BYTES : 0;
    frame->length = 0;
    frame->block_left = 0;
    frame->owes_zero = frame->overflowed = false;
    const uint32_t claimed = mcs_frame_get(frame->bytes + length, MCS_FRAME_CRC_BYTES);
    return claimed == mcs_frame_crc(0, frame->bytes, length) ? length : 0;
}

MCS_ONCE size_t mcs_frame_receive(mcs_frame_t *frame, uint8_t byte) {
    if (byte == 0) {
        return finish(frame);
    }
    if (frame->block_left > 0) {
        append(frame, byte);
        --frame->block_left;
    } else {
        if (frame->owes_zero) {
            append(frame, 0);
        }
        frame->block_left = (uint8_t)(byte - 1);
        frame->owes_zero = frame->block_left < LONGEST_BLOCK_BYTES;
    }
    return 0;
}

MCS_ONCE void mcs_frame_send(uint8_t *content, size_t length, mcs_write_t write, void *context) {
    const uint8_t delimiter = 0;
    mcs_frame_put(content + length, MCS_FRAME_CRC_BYTES, mcs_frame_crc(0, content, length));
    length += MCS_FRAME_CRC_BYTES;
    write(context, &delimiter, 1);
    for (size_t start = 0; start <= length;) {
        size_t count = 0;
        while (start + count < length && count < LONGEST_BLOCK_BYTES &&
               content[start + count] != 0) {
            ++count;
        }
        const uint8_t code = (uint8_t)(count + 1);
        write(context, &code, 1);
        write(context, content + start, count);
        /* A block that is not full stands for its bytes and the zero after them. */
        start += count + (count < LONGEST_BLOCK_BYTES);
    }
    write(context, &delimiter, 1);
}
