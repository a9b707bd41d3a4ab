#include "mcs_server.h"

#include <string.h>

#include "mcs_feed.h"
#include "mcs_protocol.h"
#include "mcs_rates.h"
#include "mcs_trace.h"

#ifdef MCS_EMULATED
#define BUILD_TRAITS IS_FOR_EMULATOR
#else
#define BUILD_TRAITS 0
#endif

static void reply_result(mcs_server_t *server, uint8_t *bytes, size_t payload_bytes) {
    if (server->push.is_active) {
        mcs_frame_put(bytes + HEADER_BYTES, 4, server->push.offset);
        mcs_server_reply(server, bytes, STARTED, 4);
    } else if (server->error == MCS_OK) {
        mcs_server_reply(server, bytes, DONE, payload_bytes);
    } else {
        bytes[HEADER_BYTES] = server->error;
        bytes[HEADER_BYTES + 1] = server->culprit;
        mcs_server_reply(server, bytes, REFUSED, server->culprit ? 2 : 1);
    }
}

static void reply_faulted(mcs_server_t *server) {
    mcs_frame_put(server->back.bytes + HEADER_BYTES, 4, server->fault_address);
    mcs_frame_put(server->back.bytes + HEADER_BYTES + 4, 4, server->fault_cause);
    mcs_server_reply(server, server->back.bytes, FAULTED, 8);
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
    mcs_copy_bytes((uint8_t *)tensor.data + offset, payload + PLACE_BYTES, count);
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
    mcs_server_reply(server, server->back.bytes, STARTED, 0);
    server->ticks = 0;
#ifdef MCS_TRACE
    const mcs_status_t status = mcs_trace_invoke(server, group);
#else
    (void)mcs_server_lap(server);
    const mcs_status_t status = mcs_server_run(server, group);
    server->ticks += mcs_server_lap(server);
#endif
    server->has_outputs = status == MCS_OK;
    return (uint8_t)status;
}

static uint8_t find_output(const mcs_server_t *server, const uint8_t *payload,
                           mcs_tensor_t *tensor) {
    const uint16_t group = (uint16_t)mcs_frame_get(payload, 2);
    const uint16_t index = (uint16_t)mcs_frame_get(payload + 2, 2);
    const mcs_status_t status = server->config.model->output(group, index, tensor);
    if (status != MCS_OK) {
        return (uint8_t)status;
    }
    return server->has_outputs && group == server->group ? (uint8_t)MCS_OK : (uint8_t)NO_OUTPUTS;
}

static uint8_t read_output(mcs_server_t *server, uint8_t *payload, size_t length,
                           size_t *reply_bytes) {
    if (length != PLACE_BYTES + 2) {
        return BAD_REQUEST;
    }
    const uint32_t offset = mcs_frame_get(payload + 4, 4);
    const size_t count = (size_t)mcs_frame_get(payload + PLACE_BYTES, 2);
    mcs_tensor_t tensor;
    const uint8_t error = find_output(server, payload, &tensor);
    if (error != MCS_OK) {
        return error;
    }
    if (offset > tensor.bytes || count > tensor.bytes - offset ||
        count > (size_t)server->config.window_bytes - HEADER_BYTES - MCS_FRAME_CRC_BYTES) {
        return BAD_REQUEST;
    }
    mcs_copy_bytes(payload, (const uint8_t *)tensor.data + offset, count);
    *reply_bytes = count;
    return MCS_OK;
}

/* The last WRITE, INVOKE and the first READ in one exchange. */
static uint8_t run(mcs_server_t *server, bool is_repeat, uint8_t *payload, size_t length,
                   size_t *reply_bytes) {
    uint8_t error = is_repeat ? server->error : write_input(server, payload, length);
    if (error == MCS_OK && !is_repeat) {
        error = invoke(server, server->group);
    }
    mcs_tensor_t tensor;
    mcs_frame_put(payload, TICK_BYTES, server->ticks);
    *reply_bytes = TICK_BYTES;
    if (error == MCS_OK && server->config.model->output(server->group, 0, &tensor) == MCS_OK) {
        const uint32_t most = CHUNK_BYTES(server->config.window_bytes);
        const size_t count = (size_t)(tensor.bytes < most ? tensor.bytes : most);
        mcs_copy_bytes(payload + TICK_BYTES, tensor.data, count);
        *reply_bytes += count;
    }
    return error;
}

static uint8_t fill_arena(mcs_server_t *server, const uint8_t *payload) {
    const mcs_model_t *model = server->config.model;
    if (*model->arena == NULL) {
        return MCS_ERROR_NOT_READY;
    }
    start_inputs(server, 0);
    uint8_t value = payload[0];
    for (uint32_t i = 0; i < model->spare_arena_bytes; ++i, value = (uint8_t)(value + payload[1])) {
        (*model->arena)[i] = value;
    }
    return MCS_OK;
}

static void push_chunk(mcs_server_t *server, uint8_t *bytes) {
    mcs_push_t *push = &server->push;
    const uint32_t left = push->bytes - push->offset,
                   most = CHUNK_BYTES(server->config.window_bytes);
    push->count = (uint16_t)(left < most ? left : most);
    bytes[DESTINATION] = push->address;
    bytes[SOURCE] = server->config.address;
    bytes[KIND] = WRITE;
    bytes[SEQUENCE] = push->sequence;
    mcs_frame_put(bytes + HEADER_BYTES, 2, push->group);
    mcs_frame_put(bytes + HEADER_BYTES + 2, 2, push->index);
    mcs_frame_put(bytes + HEADER_BYTES + 4, 4, push->offset);
    mcs_copy_bytes(bytes + HEADER_BYTES + PLACE_BYTES, push->data + push->offset, push->count);
    mcs_wire_send(&server->config.onward, bytes, HEADER_BYTES + PLACE_BYTES + (size_t)push->count);
}

static uint8_t start_push(mcs_server_t *server, const uint8_t *payload, size_t length) {
    mcs_push_t *push = &server->push;
    mcs_tensor_t tensor;
    if (length != PUSH_BYTES || server->config.onward.write == NULL) {
        return BAD_REQUEST;
    }
    const uint8_t error = find_output(server, payload, &tensor);
    if (error == MCS_OK) {
        push->is_active = true;
        push->address = payload[4];
        push->group = (uint16_t)mcs_frame_get(payload + 5, 2);
        push->index = (uint16_t)mcs_frame_get(payload + 7, 2);
        push->data = (const uint8_t *)tensor.data;
        push->bytes = tensor.bytes;
        push->offset = push->offset_when_asked = 0;
        ++push->sequence;
        push_chunk(server, server->back.bytes);
    }
    return error;
}

/* The board needs no clock: whoever asked repeats the request, and so times the retries. */
static uint8_t resume_push(mcs_server_t *server) {
    mcs_push_t *push = &server->push;
    if (push->is_active && push->offset == push->offset_when_asked) {
        push_chunk(server, server->back.bytes);
    }
    push->offset_when_asked = push->offset;
    return server->error;
}

static uint8_t greet(mcs_server_t *server, uint8_t *payload, size_t length, size_t *reply_bytes) {
    if (length < NONCE_BYTES) {
        return BAD_REQUEST;
    }
    server->has_session = true;
    start_inputs(server, 0);
    payload[NONCE_BYTES] = PROTOCOL_VERSION;
    mcs_frame_put(payload + NONCE_BYTES + 1, 2, server->config.window_bytes);
    mcs_copy_bytes(payload + NONCE_BYTES + 3, server->config.model->fingerprint,
                   MCS_FINGERPRINT_BYTES);
    payload[GREETING_BYTES] =
        (uint8_t)(BUILD_TRAITS | (server->config.microseconds ? COUNTS_MICROSECONDS : 0) |
                  (server->config.model->spare_arena_bytes ? CAN_FILL : 0));
#ifdef MCS_TRACE
    payload[GREETING_BYTES] |= IS_TRACE_BUILD;
#endif
#ifdef MCS_LINK_RATES
    payload[GREETING_BYTES] |= mcs_rates_traits();
#endif
    *reply_bytes = GREETING_BYTES + 1;
    return MCS_OK;
}

/* A request that changes something is carried out once; its repeats, which need no payload, get the
 * same result. */
static uint8_t serve(mcs_server_t *server, bool is_repeat, size_t length, size_t *reply_bytes) {
    uint8_t *payload = server->back.bytes + HEADER_BYTES;
    if (server->kind == HELLO) {
        return greet(server, payload, length, reply_bytes);
    }
    if (server->kind == BYE) {
        server->has_session = false;
        return MCS_OK;
    }
    if (!server->has_session) {
        return NO_SESSION;
    }
#ifdef MCS_TRACE
    if (server->kind == WATCH || server->kind == POINT) {
        return mcs_trace_serve(server, payload, length, reply_bytes);
    }
#endif
    if (server->kind == RUN) {
        return run(server, is_repeat, payload, length, reply_bytes);
    }
    if (server->kind == FILL && length == 2) {
        return fill_arena(server, payload);
    }
    if (server->kind == READ) {
        return read_output(server, payload, length, reply_bytes);
    }
    if (server->kind == WRITE) {
        return is_repeat ? server->error : write_input(server, payload, length);
    }
    if (server->kind == PUSH) {
        return is_repeat ? resume_push(server) : start_push(server, payload, length);
    }
    if ((length != 2 && !is_repeat) || (server->kind != INVOKE && server->kind != RESET)) {
        return BAD_REQUEST;
    }
    const uint16_t group = (uint16_t)mcs_frame_get(payload, 2);
    if (server->kind == RESET) {
        return is_repeat ? server->error : (uint8_t)server->config.model->reset(group);
    }
    const uint8_t error = is_repeat ? server->error : invoke(server, group);
    mcs_frame_put(payload, TICK_BYTES, server->ticks);
    *reply_bytes = TICK_BYTES;
    return error;
}

MCS_ONCE void mcs_server_init(mcs_server_t *server, const mcs_server_config_t *config) {
    memset(server, 0, sizeof *server);
    server->config = *config;
    server->back.bytes = config->back.buffer;
    server->onward.bytes = config->onward.buffer;
    server->back.capacity = server->onward.capacity = config->window_bytes;
}

static mcs_wire_t wire_of(const mcs_serial_t *serial, uint8_t *buffer) {
    const mcs_wire_t wire = {serial->write, serial->context, buffer, serial->read};
    return wire;
}

MCS_ONCE void mcs_server_begin(mcs_server_t *server, const mcs_model_t *model, uint8_t address,
                               uint16_t window_bytes, uint8_t *buffers, const mcs_serial_t *back,
                               const mcs_serial_t *onward) {
    mcs_server_config_t config = {.address = address,
                                  .window_bytes = window_bytes,
                                  .model = model,
                                  .back = wire_of(back, buffers),
                                  .microseconds = back->microseconds};
    if (onward != NULL) {
        config.onward = wire_of(onward, buffers + window_bytes);
    }
    mcs_server_init(server, &config);
}

/* A greeting for any address says how many boards to pass, so that it finds who is where. */
static bool goes_onward(const mcs_server_t *server, uint8_t *bytes, size_t length) {
    if (bytes[DESTINATION] != ANY_ADDRESS) {
        return bytes[DESTINATION] != server->config.address;
    }
    uint8_t *hops = bytes + HEADER_BYTES + NONCE_BYTES;
    const bool passes = bytes[KIND] == HELLO && length > HEADER_BYTES + NONCE_BYTES && *hops > 0;
    if (passes) {
        --*hops;
    }
    return passes;
}

MCS_ONCE void mcs_server_receive(mcs_server_t *server, uint8_t byte) {
    const size_t length = mcs_frame_receive(&server->back, byte);
    uint8_t *bytes = server->back.bytes;
#ifdef MCS_LINK_RATES
    if (mcs_rates_receive(server, length)) {
        return;
    }
#endif
    /* Replies are never answered, or a wire that echoes would keep one going for ever. */
    if (length < HEADER_BYTES || bytes[KIND] >= DONE) {
        return;
    }
    if (goes_onward(server, bytes, length)) {
        mcs_wire_send(&server->config.onward, bytes, length);
        return;
    }
    const bool is_repeat = bytes[SOURCE] == server->peer && bytes[SEQUENCE] == server->sequence &&
                           bytes[KIND] == server->kind;
    server->peer = bytes[SOURCE];
    server->sequence = bytes[SEQUENCE];
    server->kind = bytes[KIND];
    if (!is_repeat) {
        server->push.is_active = false;
        server->culprit = 0;
    }
    if (server->has_faulted) {
        reply_faulted(server);
        return;
    }
    size_t reply_bytes = 0;
    server->error = serve(server, is_repeat, length - HEADER_BYTES, &reply_bytes);
    reply_result(server, bytes, reply_bytes);
}

MCS_ONCE void mcs_server_receive_onward(mcs_server_t *server, uint8_t byte) {
    const size_t length = mcs_frame_receive(&server->onward, byte);
    uint8_t *bytes = server->onward.bytes;
    mcs_push_t *push = &server->push;
    if (length < HEADER_BYTES || bytes[KIND] < DONE) {
        return;
    }
    if (bytes[DESTINATION] != server->config.address) {
        mcs_wire_send(&server->config.back, bytes, length);
        return;
    }
    if (!push->is_active || bytes[SOURCE] != push->address || bytes[SEQUENCE] != push->sequence) {
        return;
    }
    if (bytes[KIND] != DONE) {
        const bool has_code =
            bytes[KIND] == REFUSED && length > HEADER_BYTES && bytes[HEADER_BYTES];
        server->error = has_code ? bytes[HEADER_BYTES] : (uint8_t)HAS_FAULTED;
        server->culprit = push->address;
    } else if ((push->offset += push->count) < push->bytes) {
        ++push->sequence;
        push_chunk(server, bytes);
        return;
    }
    push->is_active = false;
    reply_result(server, bytes, 0);
}

static int read_byte(const mcs_wire_t *wire) {
    return wire->read != NULL ? wire->read(wire->context) : -1;
}

MCS_ONCE bool mcs_server_poll(mcs_server_t *server) {
    for (uint16_t count = 0; count < server->config.window_bytes; ++count) {
        const int from_back = read_byte(&server->config.back);
        if (from_back >= 0) {
            mcs_server_receive(server, (uint8_t)from_back);
        }
        const int from_onward = read_byte(&server->config.onward);
        if (from_onward >= 0) {
            mcs_server_receive_onward(server, (uint8_t)from_onward);
        } else if (from_back < 0) {
            break;
        }
    }
#ifdef MCS_LINK_RATES
    mcs_rates_poll(server);
#endif
    return server->has_session;
}

MCS_ONCE void mcs_server_fault(mcs_server_t *server, uint32_t address, uint32_t cause) {
    server->back.length = server->back.block_left = 0;
    server->push.is_active = false;
    server->has_faulted = true;
    server->fault_address = address;
    server->fault_cause = cause;
    reply_faulted(server);
}
