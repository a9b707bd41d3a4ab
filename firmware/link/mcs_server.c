#include "mcs_server.h"

#include <string.h>

#define PROTOCOL_VERSION 1
#define ANY_ADDRESS 0xFF
#define NONCE_BYTES 4
#define PLACE_BYTES 8 /* group, index and offset */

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
    RESET
};
enum {
    DONE = 0x80,
    STARTED,
    REFUSED,
    FAULTED
};
/* Values below these are the model's own mcs_status_t. */
enum {
    NO_SESSION = 0x40,
    BAD_REQUEST,
    INPUTS_MISSING,
    NO_OUTPUTS
};

static void reply(mcs_server_t *server, uint8_t kind, size_t payload_bytes) {
    uint8_t *bytes = server->frame.bytes;
    bytes[DESTINATION] = server->peer;
    bytes[SOURCE] = server->config.address;
    bytes[KIND] = kind;
    bytes[SEQUENCE] = server->sequence;
    mcs_frame_send(bytes, HEADER_BYTES + payload_bytes, server->config.write,
                   server->config.context);
}

static void reply_faulted(mcs_server_t *server) {
    mcs_frame_put(server->frame.bytes + HEADER_BYTES, 4, server->fault_address);
    mcs_frame_put(server->frame.bytes + HEADER_BYTES + 4, 4, server->fault_cause);
    reply(server, FAULTED, 8);
}

static uint32_t lap_ticks(const mcs_server_t *server) {
    return server->config.lap_ticks ? server->config.lap_ticks(server->config.context) : 0;
}

static void start_inputs(mcs_server_t *server, uint16_t group) {
    server->group = group;
    server->next_input = 0;
    server->next_offset = 0;
    server->has_outputs = false;
}

/* Inputs arrive whole and in order, so an inference never sees a gap. */
static uint8_t write_input(mcs_server_t *server, const uint8_t *payload, size_t length) {
    if (length < PLACE_BYTES) {
        return BAD_REQUEST;
    }
    const uint16_t group = (uint16_t)mcs_frame_get(payload, 2);
    const uint16_t index = (uint16_t)mcs_frame_get(payload + 2, 2);
    const uint32_t offset = mcs_frame_get(payload + 4, 4);
    const size_t count = length - PLACE_BYTES;
    mcs_tensor_t tensor;
    const mcs_status_t status = server->config.model->input(group, index, &tensor);
    if (status != MCS_OK) {
        return (uint8_t)status;
    }
    if (index == 0 && offset == 0) {
        start_inputs(server, group);
    }
    if (group != server->group || index != server->next_input || offset != server->next_offset) {
        return INPUTS_MISSING;
    }
    if (count > tensor.bytes - offset) {
        return BAD_REQUEST;
    }
    memcpy((uint8_t *)tensor.data + offset, payload + PLACE_BYTES, count);
    server->next_offset += (uint32_t)count;
    if (server->next_offset == tensor.bytes) {
        ++server->next_input;
        server->next_offset = 0;
    }
    return MCS_OK;
}

static uint8_t invoke(mcs_server_t *server, uint16_t group) {
    const uint16_t written = group == server->group ? server->next_input : 0;
    mcs_tensor_t unwritten;
    if (server->config.model->input(group, written, &unwritten) == MCS_OK) {
        return INPUTS_MISSING;
    }
    start_inputs(server, group);
    reply(server, STARTED, 0);
    (void)lap_ticks(server);
    const mcs_status_t status = server->config.model->invoke(group);
    server->ticks = lap_ticks(server);
    server->has_outputs = status == MCS_OK;
    return (uint8_t)status;
}

static uint8_t read_output(mcs_server_t *server, uint8_t *payload, size_t length,
                           size_t *reply_bytes) {
    if (length != PLACE_BYTES + 2) {
        return BAD_REQUEST;
    }
    const uint16_t group = (uint16_t)mcs_frame_get(payload, 2);
    const uint16_t index = (uint16_t)mcs_frame_get(payload + 2, 2);
    const uint32_t offset = mcs_frame_get(payload + 4, 4);
    const size_t count = (size_t)mcs_frame_get(payload + PLACE_BYTES, 2);
    mcs_tensor_t tensor;
    const mcs_status_t status = server->config.model->output(group, index, &tensor);
    if (status != MCS_OK) {
        return (uint8_t)status;
    }
    if (!server->has_outputs || group != server->group) {
        return NO_OUTPUTS;
    }
    if (offset > tensor.bytes || count > tensor.bytes - offset ||
        count > MCS_LINK_WINDOW_BYTES - HEADER_BYTES - MCS_FRAME_CRC_BYTES) {
        return BAD_REQUEST;
    }
    memcpy(payload, (const uint8_t *)tensor.data + offset, count);
    *reply_bytes = count;
    return MCS_OK;
}

static uint8_t greet(mcs_server_t *server, uint8_t *payload, size_t length, size_t *reply_bytes) {
    if (length < NONCE_BYTES) {
        return BAD_REQUEST;
    }
    server->has_session = true;
    start_inputs(server, 0);
    payload[NONCE_BYTES] = PROTOCOL_VERSION;
    mcs_frame_put(payload + NONCE_BYTES + 1, 2, MCS_LINK_WINDOW_BYTES);
    memcpy(payload + NONCE_BYTES + 3, server->config.model->fingerprint, MCS_FINGERPRINT_BYTES);
    *reply_bytes = NONCE_BYTES + 3 + MCS_FINGERPRINT_BYTES;
    return MCS_OK;
}

/* A request that changes something is carried out once; its repeats get the same result. */
static uint8_t serve(mcs_server_t *server, bool is_repeat, size_t length, size_t *reply_bytes) {
    uint8_t *payload = server->frame.bytes + HEADER_BYTES;
    if (server->kind == HELLO) {
        return greet(server, payload, length, reply_bytes);
    }
    if (!server->has_session) {
        return NO_SESSION;
    }
    if (server->kind == READ) {
        return read_output(server, payload, length, reply_bytes);
    }
    if (server->kind == WRITE) {
        return is_repeat ? server->error : write_input(server, payload, length);
    }
    if (length != 2 || (server->kind != INVOKE && server->kind != RESET)) {
        return BAD_REQUEST;
    }
    const uint16_t group = (uint16_t)mcs_frame_get(payload, 2);
    if (server->kind == RESET) {
        return is_repeat ? server->error : (uint8_t)server->config.model->reset(group);
    }
    const uint8_t error = is_repeat ? server->error : invoke(server, group);
    mcs_frame_put(payload, 4, server->ticks);
    *reply_bytes = 4;
    return error;
}

void mcs_server_init(mcs_server_t *server, const mcs_server_config_t *config) {
    memset(server, 0, sizeof *server);
    server->config = *config;
}

void mcs_server_receive(mcs_server_t *server, uint8_t byte) {
    const size_t length = mcs_frame_receive(&server->frame, byte);
    uint8_t *bytes = server->frame.bytes;
    /* Replies are never answered, or a wire that echoes would keep one going for ever. */
    if (length < HEADER_BYTES || bytes[KIND] >= DONE ||
        (bytes[DESTINATION] != server->config.address && bytes[DESTINATION] != ANY_ADDRESS)) {
        return;
    }
    const bool is_repeat = bytes[SOURCE] == server->peer && bytes[SEQUENCE] == server->sequence &&
                           bytes[KIND] == server->kind;
    server->peer = bytes[SOURCE];
    server->sequence = bytes[SEQUENCE];
    server->kind = bytes[KIND];
    if (server->has_faulted) {
        reply_faulted(server);
        return;
    }
    size_t reply_bytes = 0;
    server->error = serve(server, is_repeat, length - HEADER_BYTES, &reply_bytes);
    if (server->error == MCS_OK) {
        reply(server, DONE, reply_bytes);
    } else {
        bytes[HEADER_BYTES] = server->error;
        reply(server, REFUSED, 1);
    }
}

void mcs_server_fault(mcs_server_t *server, uint32_t address, uint32_t cause) {
    memset(&server->frame, 0, sizeof server->frame);
    server->has_faulted = true;
    server->fault_address = address;
    server->fault_cause = cause;
    reply_faulted(server);
}
