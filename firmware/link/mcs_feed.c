#include "mcs_feed.h"

#include <string.h>

#include "mcs_protocol.h"

/* After this much silence the host is taken to have gone, where there is a clock to tell. */
#define PATIENCE_US UINT32_C(10000000)

typedef struct {
    mcs_server_t *server;
    uint32_t offset; /* of the first byte that has not come */
    /* What is left of the latest FEED, in the server's buffer. */
    const uint8_t *bytes;
    size_t count;
} feed_t;

static void ask(const feed_t *feed) {
    uint8_t frame[HEADER_BYTES + OFFSET_BYTES + MCS_FRAME_CRC_BYTES];
    mcs_frame_put(frame + HEADER_BYTES, OFFSET_BYTES, feed->offset);
    mcs_server_reply(feed->server, frame, NEEDS, OFFSET_BYTES);
}

/* False if the host has gone, or has made another request, which it will repeat. */
static bool refill(feed_t *feed) {
    mcs_server_t *server = feed->server;
    const mcs_wire_t *wire = &server->config.back;
    const uint8_t *frame = server->back.bytes;
    ask(feed);
    for (uint32_t waited_us = 0; wire->read != NULL && waited_us < PATIENCE_US;) {
        const int byte = wire->read(wire->context);
        if (byte == MCS_WIRE_CLOSED) {
            break;
        }
        waited_us += server->config.microseconds ? mcs_server_lap(server) : 0;
        const size_t length = byte < 0 ? 0 : mcs_frame_receive(&server->back, (uint8_t)byte);
        if (length < HEADER_BYTES || frame[SOURCE] != server->peer ||
            (frame[DESTINATION] != server->config.address && frame[DESTINATION] != ANY_ADDRESS)) {
            continue;
        }
        const bool is_current = frame[SEQUENCE] == server->sequence;
        if (is_current && frame[KIND] == server->kind) {
            waited_us = 0;
            ask(feed);
        } else if (frame[KIND] < DONE) {
            break;
        } else if (is_current && frame[KIND] == FEED && length > HEADER_BYTES + OFFSET_BYTES &&
                   mcs_frame_get(frame + HEADER_BYTES, OFFSET_BYTES) == feed->offset) {
            feed->bytes = frame + HEADER_BYTES + OFFSET_BYTES;
            feed->count = length - HEADER_BYTES - OFFSET_BYTES;
            feed->offset += (uint32_t)feed->count;
            return true;
        }
    }
    return false;
}

static mcs_status_t read_row(void *context, uint32_t index, const mcs_tensor_t *row) {
    feed_t *feed = (feed_t *)context;
    (void)index;
    /* Like all the link's time, this is no part of the inference's. */
    feed->server->ticks += mcs_server_lap(feed->server);
    for (uint32_t done = 0; done < row->bytes;) {
        if (feed->count == 0 && !refill(feed)) {
            return MCS_ERROR_LINK;
        }
        const size_t count =
            (size_t)(row->bytes - done < feed->count ? row->bytes - done : feed->count);
        mcs_copy_bytes((uint8_t *)row->data + done, feed->bytes, count);
        feed->bytes += count;
        feed->count -= count;
        done += (uint32_t)count;
    }
    (void)mcs_server_lap(feed->server);
    return MCS_OK;
}

MCS_ONCE mcs_status_t mcs_server_run(mcs_server_t *server, uint16_t group) {
    const mcs_model_t *model = server->config.model;
    feed_t feed = {server, 0, NULL, 0};
    return group == 0 && model->invoke_streamed ? model->invoke_streamed(read_row, &feed)
                                                : model->invoke(group);
}
