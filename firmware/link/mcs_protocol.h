/* The numbers of the link protocol, which a server and a client share. See docs/link.md. */
#ifndef MCS_PROTOCOL_H
#define MCS_PROTOCOL_H

#define PROTOCOL_VERSION 1
#define HOST_ADDRESS 0
#define ANY_ADDRESS 0xFF
#define NONCE_BYTES 4
#define GREETING_BYTES (NONCE_BYTES + 3 + MCS_FINGERPRINT_BYTES)
#define PLACE_BYTES 8 /* group, index and offset */
#define PUSH_BYTES 9
#define RATE_BYTES 6
#define TICK_BYTES 4
#define OFFSET_BYTES 4

enum {
    DESTINATION,
    SOURCE,
    KIND,
    SEQUENCE,
    HEADER_BYTES
};
enum {
    HELLO = 1,
    WRITE,
    INVOKE,
    READ,
    RESET,
    PUSH,
    RUN,
    FILL,
    BYE,
    WATCH,
    POINT,
    RATE,
    ECHO
};
enum {
    DONE = 0x80,
    STARTED,
    REFUSED,
    FAULTED,
    TRACED,
    NEEDS,
    FEED /* the host's answer to that */
};
/* The byte after a greeting. */
enum {
    IS_TRACE_BUILD = 1,
    IS_FOR_EMULATOR = 2,
    COUNTS_MICROSECONDS = 4,
    CAN_FILL = 8,
    CAN_RAISE_BACK = 16,
    CAN_RAISE_ONWARD = 32
};
/* Values below these are the model's own mcs_status_t. */
enum {
    NO_SESSION = 0x40,
    BAD_REQUEST,
    INPUTS_MISSING,
    NO_OUTPUTS,
    HAS_FAULTED
};

/* The most data that a WRITE can carry in this window, once it is encoded. */
#define CHUNK_BYTES(window)                                                                        \
    ((window) - 3U - ((window) - 2U) / 255U - HEADER_BYTES - PLACE_BYTES - MCS_FRAME_CRC_BYTES)

#endif
