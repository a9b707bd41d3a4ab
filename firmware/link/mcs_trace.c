#include "mcs_trace.h"

#include <string.h>

#ifdef MCS_TRACE
#include "mcs_feed.h"
#include "mcs_protocol.h"

/* How much stack is painted. It must be free when the link is polled. */
#ifndef MCS_TRACE_STACK_BYTES
#define MCS_TRACE_STACK_BYTES 768
#endif
#define PAINT 0xA5
#define NO_POINT 0xFFFF
#define POINT_BYTES 8
#define PIECE_BYTES 96 /* of a watched tensor in one frame, if the window has the room */

#ifdef __SANITIZE_ADDRESS__
#define ON_BARE_STACK __attribute__((noinline, no_sanitize_address))
#else
#define ON_BARE_STACK __attribute__((noinline))
#endif

static mcs_server_t *invoker; /* null while the application runs the model itself */
static mcs_trace_point_t *points;
static uint16_t point_count, watched = NO_POINT;
static uint32_t watched_bytes, stack_bytes;
static volatile uintptr_t paint_start;

MCS_ONCE void mcs_trace_start(mcs_trace_point_t *table, uint16_t count) {
    if (invoker != NULL) {
        points = (mcs_trace_point_t *)memset(table, 0, count * sizeof *table);
        point_count = count;
        invoker->ticks += mcs_server_lap(invoker);
    }
}

/* Unacknowledged, as the inference cannot stop to listen. The checksum shows whether all came. */
static void send_watched(const uint8_t *bytes, uint32_t count) {
    static uint8_t frame[HEADER_BYTES + OFFSET_BYTES + PIECE_BYTES + MCS_FRAME_CRC_BYTES];
    const uint32_t room = CHUNK_BYTES(invoker->config.window_bytes);
    const uint32_t most = room < PIECE_BYTES ? room : PIECE_BYTES;
    while (count > 0) {
        const size_t piece = (size_t)(count < most ? count : most);
        mcs_frame_put(frame + HEADER_BYTES, OFFSET_BYTES, watched_bytes);
        mcs_copy_bytes(frame + HEADER_BYTES + OFFSET_BYTES, bytes, piece);
        mcs_server_reply(invoker, frame, TRACED, OFFSET_BYTES + piece);
        watched_bytes += (uint32_t)piece;
        bytes += piece;
        count -= (uint32_t)piece;
    }
}

MCS_ONCE void mcs_trace_bytes(uint16_t point, const uint8_t *bytes, uint32_t count) {
    if (invoker != NULL && point < point_count) {
        const uint32_t ticks = mcs_server_lap(invoker);
        invoker->ticks += ticks;
        points[point].ticks += ticks;
        points[point].checksum = mcs_frame_crc(points[point].checksum, bytes, (size_t)count);
        if (point == watched) {
            send_watched(bytes, count);
        }
        (void)mcs_server_lap(invoker);
    }
}

ON_BARE_STACK static void paint_stack(void) {
    volatile uint8_t area[MCS_TRACE_STACK_BYTES];
    for (size_t i = 0; i < sizeof area; ++i) {
        area[i] = PAINT;
    }
    paint_start = (uintptr_t)area;
}

/* Stacks grow downwards on every core that is supported. */
ON_BARE_STACK static uint32_t paint_lost(void) {
    const volatile uint8_t *area = (const volatile uint8_t *)paint_start;
    size_t intact = 0;
    while (intact < MCS_TRACE_STACK_BYTES && area[intact] == PAINT) {
        ++intact;
    }
    return (uint32_t)(MCS_TRACE_STACK_BYTES - intact);
}

MCS_ONCE mcs_status_t mcs_trace_invoke(mcs_server_t *server, uint16_t group) {
    point_count = 0;
    watched_bytes = 0;
    invoker = server;
    paint_stack();
    (void)mcs_server_lap(server);
    const mcs_status_t status = mcs_server_run(server, group);
    server->ticks += mcs_server_lap(server);
    stack_bytes = paint_lost();
    (void)mcs_server_lap(server);
    invoker = NULL;
    watched = NO_POINT;
    return status;
}

MCS_ONCE uint8_t mcs_trace_serve(mcs_server_t *server, uint8_t *payload, size_t length,
                                 size_t *reply_bytes) {
    const uint16_t point = (uint16_t)mcs_frame_get(payload, 2);
    if (length != 2) {
        return BAD_REQUEST;
    }
    if (server->kind == WATCH) {
        watched = point;
        return MCS_OK;
    }
    if (!server->has_outputs || (point >= point_count && point != NO_POINT)) {
        return NO_OUTPUTS;
    }
    mcs_frame_put(payload, 4, point == NO_POINT ? stack_bytes : points[point].checksum);
    mcs_frame_put(payload + 4, 4, point == NO_POINT ? MCS_TRACE_STACK_BYTES : points[point].ticks);
    *reply_bytes = POINT_BYTES;
    return MCS_OK;
}
#endif
