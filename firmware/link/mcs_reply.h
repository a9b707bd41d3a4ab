/* A server's state, its replies and its clock: what mcs_feed.c, mcs_trace.c and mcs_server.c share.
 * Each of those uses only the ones before it. */
#ifndef MCS_REPLY_H
#define MCS_REPLY_H

#include "mcs_frame.h"
#include "mcusplit.h"

#ifdef __cplusplus
extern "C" {
#endif

/* From a `read`, where no byte will ever come. */
#define MCS_WIRE_CLOSED (-2)

typedef struct {
    mcs_write_t write;
    void *context;
    uint8_t *buffer;            /* of window_bytes */
    int (*read)(void *context); /* for mcs_server_poll and streamed input */
} mcs_wire_t;

/* A port of the application's. */
typedef struct {
    mcs_write_t write;
    int (*read)(void *context);              /* a byte, or -1 at once if none has come */
    uint32_t (*microseconds)(void *context); /* may be null */
    void *context;
} mcs_serial_t;

typedef struct {
    uint8_t address;
    uint16_t window_bytes;
    const mcs_model_t *model;
    /* Towards the host, and away from it. The last board has no onward wire: leave it zero. */
    mcs_wire_t back, onward;
    /* The ticks since it was last called, or a running clock, or neither. Each gets the context of
     * `back`. */
    uint32_t (*lap_ticks)(void *context), (*microseconds)(void *context);
} mcs_server_config_t;

/* An output on its way to an input of another board. */
typedef struct {
    bool is_active;
    uint8_t address, sequence;
    uint16_t group, index, count;
    const uint8_t *data;
    uint32_t bytes, offset, offset_when_asked;
} mcs_push_t;

/* Private; declared here so that the caller can own the memory. */
typedef struct {
    mcs_server_config_t config;
    mcs_frame_t back, onward;
    mcs_push_t push;
    bool has_session, has_outputs, has_faulted;
    uint8_t peer, sequence, kind; /* of the latest request */
    uint8_t error, culprit;       /* its result, kept for a repeat of it */
    uint16_t group, next_input;
    uint32_t next_offset, ticks, lap_start_us, fault_address, fault_cause;
} mcs_server_t;

/* Sends nothing on a wire that is not there. */
static inline void mcs_wire_send(const mcs_wire_t *wire, uint8_t *bytes, size_t length) {
    if (wire->write != NULL) {
        mcs_frame_send(bytes, length, wire->write, wire->context);
    }
}

/* `bytes` has its payload in place, and room for a CRC. */
void mcs_server_reply(mcs_server_t *server, uint8_t *bytes, uint8_t kind, size_t payload_bytes);

/* The ticks, or microseconds, since the last call. */
uint32_t mcs_server_lap(mcs_server_t *server);

#ifdef __cplusplus
}
#endif

#endif
