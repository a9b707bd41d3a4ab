#include "mcs_network.h"

#include <string.h>

#include "mcs_protocol.h"

#define DEFAULT_PATIENCE_MS 3000
#define LONGEST_RETRY_MS 1000

static const mcs_channel_t *channel_of(const mcs_network_t *network, uint8_t node) {
    return network->plan->nodes[node].is_pc ? &network->pc : &network->chain;
}

static bool answers(const uint8_t *reply, size_t length, const uint8_t *request) {
    if (length < HEADER_BYTES || reply[DESTINATION] != HOST_ADDRESS || reply[KIND] < DONE ||
        reply[SEQUENCE] != request[SEQUENCE]) {
        return false;
    }
    if (request[KIND] != HELLO) {
        return reply[SOURCE] == request[DESTINATION];
    }
    return reply[KIND] != DONE ||
           (length >= HEADER_BYTES + GREETING_BYTES &&
            memcmp(reply + HEADER_BYTES, request + HEADER_BYTES, NONCE_BYTES) == 0);
}

/* Repeats the request, whose payload is in place, until it is done with a reply of that length. */
static bool exchange(mcs_network_t *network, uint8_t node, uint8_t kind, size_t payload_bytes,
                     size_t reply_bytes, uint32_t work_ms) {
    const mcs_network_plan_t *plan = network->plan;
    const mcs_channel_t *channel = channel_of(network, node);
    uint8_t *request = plan->request, *reply = plan->reply;
    mcs_frame_t frame = {reply, plan->window_bytes, 0, 0, false, false};
    network->failed_address = plan->nodes[node].address;
    request[DESTINATION] = kind == HELLO ? ANY_ADDRESS : plan->nodes[node].address;
    request[SOURCE] = HOST_ADDRESS;
    request[KIND] = kind;
    request[SEQUENCE] = ++plan->sequences[node];
    uint32_t heard_at = channel->milliseconds(channel->context), sent_at = heard_at;
    uint32_t retry_ms = 0, progress = 0;
    for (uint32_t now = heard_at; now - heard_at < network->patience_ms + work_ms;
         now = channel->milliseconds(channel->context)) {
        if (now - sent_at >= retry_ms) {
            mcs_frame_send(request, HEADER_BYTES + payload_bytes, channel->write, channel->context);
            sent_at = now;
            retry_ms += retry_ms < LONGEST_RETRY_MS ? plan->retry_ms : 0;
        }
        const int byte = channel->read(channel->context);
        const size_t length = byte < 0 ? 0 : mcs_frame_receive(&frame, (uint8_t)byte);
        if (!answers(reply, length, request)) {
            continue;
        }
        if (reply[KIND] != STARTED) {
            if (reply[KIND] == REFUSED && length > HEADER_BYTES + 1) {
                network->failed_address = reply[HEADER_BYTES + 1];
            }
            return reply[KIND] == DONE && (kind == HELLO || length == HEADER_BYTES + reply_bytes);
        }
        if (kind == PUSH && length == HEADER_BYTES + 4) {
            network->failed_address = request[HEADER_BYTES + 4]; /* The sender is alive. */
            if (mcs_frame_get(reply + HEADER_BYTES, 4) > progress) {
                progress = mcs_frame_get(reply + HEADER_BYTES, 4);
                heard_at = now;
                retry_ms = plan->retry_ms;
            }
        }
    }
    return false;
}

static bool greet(mcs_network_t *network, uint8_t node) {
    const mcs_network_plan_t *plan = network->plan;
    const mcs_node_t *peer = &plan->nodes[node];
    const mcs_channel_t *channel = channel_of(network, node);
    uint8_t *payload = plan->request + HEADER_BYTES;
    const uint8_t *greeting = plan->reply + HEADER_BYTES + NONCE_BYTES;
    if (channel->write == NULL) {
        network->failed_address = peer->address;
        return false;
    }
    mcs_frame_put(payload, NONCE_BYTES, channel->milliseconds(channel->context) << 8 | node);
    payload[NONCE_BYTES] = peer->is_pc ? 0 : (uint8_t)(node - 1);
    mcs_copy_bytes(payload + NONCE_BYTES + 1, plan->model->fingerprint, MCS_FINGERPRINT_BYTES);
    return exchange(network, node, HELLO, NONCE_BYTES + 1 + MCS_FINGERPRINT_BYTES, 0, 0) &&
           plan->reply[SOURCE] == peer->address && greeting[0] == PROTOCOL_VERSION &&
           memcmp(greeting + 3, peer->fingerprint, MCS_FINGERPRINT_BYTES) == 0;
}

static bool greet_all(mcs_network_t *network) {
    for (uint8_t node = 1; !network->is_greeted && node < network->plan->node_count; ++node) {
        if (!greet(network, node)) {
            return false;
        }
    }
    return true;
}

static bool is_remote(const mcs_end_t *end) {
    return end->node != 0 && end->node < MCS_SCRATCH;
}

static void put_place(uint8_t *payload, const mcs_end_t *end, uint32_t offset) {
    mcs_frame_put(payload, 2, end->group);
    mcs_frame_put(payload + 2, 2, end->index);
    mcs_frame_put(payload + 4, 4, offset);
}

/* A null pointer stands for the end that is on another device. */
static bool move(mcs_network_t *network, const mcs_task_t *task, const uint8_t *from, uint8_t *to) {
    const mcs_network_plan_t *plan = network->plan;
    uint8_t *payload = plan->request + HEADER_BYTES;
    if (from == NULL && to == NULL && !plan->nodes[task->to.node].is_pc) {
        put_place(payload, &task->from, plan->nodes[task->to.node].address);
        put_place(payload + 5, &task->to, 0);
        return exchange(network, task->from.node, PUSH, PUSH_BYTES, 0, 0);
    }
    const uint32_t most = CHUNK_BYTES(plan->window_bytes);
    for (uint32_t offset = 0; offset < task->bytes; offset += most) {
        const size_t count = (size_t)(task->bytes - offset < most ? task->bytes - offset : most);
        const uint8_t *chunk = from ? from + offset : plan->reply + HEADER_BYTES;
        put_place(payload, &task->from, offset);
        mcs_frame_put(payload + PLACE_BYTES, 2, (uint32_t)count);
        if (from == NULL && !exchange(network, task->from.node, READ, PLACE_BYTES + 2, count, 0)) {
            return false;
        }
        mcs_copy_bytes(to ? to + offset : payload + PLACE_BYTES, chunk, count);
        put_place(payload, &task->to, offset);
        if (to == NULL && !exchange(network, task->to.node, WRITE, PLACE_BYTES + count, 0, 0)) {
            return false;
        }
    }
    return true;
}

static mcs_status_t call(mcs_network_t *network, const mcs_task_t *task, uint8_t kind) {
    const mcs_model_t *model = network->plan->model;
    if (!is_remote(&task->to)) {
        return (kind == INVOKE ? model->invoke : model->reset)(task->to.group);
    }
    mcs_frame_put(network->plan->request + HEADER_BYTES, 2, task->to.group);
    return exchange(network, task->to.node, kind, 2, kind == INVOKE ? 4 : 0, task->work_ms)
               ? MCS_OK
               : MCS_ERROR_LINK;
}

static mcs_status_t copy_row(void *input, uint32_t index, const mcs_tensor_t *row) {
    mcs_copy_bytes(row->data, *(const uint8_t *const *)input + index * row->bytes,
                   (size_t)row->bytes);
    return MCS_OK;
}

static mcs_status_t carry_out(mcs_network_t *network, const mcs_task_t *task,
                              const void *const inputs[], void *const outputs[]) {
    const mcs_network_plan_t *plan = network->plan;
    const mcs_end_t *from = &task->from, *to = &task->to;
    mcs_tensor_t source = {0}, target = {0};
    mcs_status_t status = MCS_OK;
    if (to->node == 0 && to->group == 0 && plan->model->invoke_streamed) {
        const void *input = inputs[0];
        if (task->bytes > 0) { /* The inference itself will fetch them. */
            return input || network->read_row ? MCS_OK : MCS_ERROR_ARGUMENT;
        }
        return input ? plan->model->invoke_streamed(copy_row, &input)
                     : plan->model->invoke_streamed(network->read_row, network->row_context);
    }
    if (task->bytes == 0) {
        return call(network, task, INVOKE);
    }
    if (from->node == 0) {
        status = plan->model->output(from->group, (uint16_t)from->index, &source);
    }
    if (to->node == 0 && status == MCS_OK) {
        status = plan->model->input(to->group, (uint16_t)to->index, &target);
    }
    const void *bytes = from->node == MCS_CALLER    ? inputs[from->index]
                        : from->node == MCS_SCRATCH ? plan->scratch + from->index
                                                    : source.data;
    void *place = to->node == MCS_CALLER    ? outputs[to->index]
                  : to->node == MCS_SCRATCH ? plan->scratch + to->index
                                            : target.data;
    if (status == MCS_OK &&
        ((bytes == NULL) != is_remote(from) || (place == NULL) != is_remote(to))) {
        return MCS_ERROR_ARGUMENT;
    }
    return status != MCS_OK || move(network, task, (const uint8_t *)bytes, (uint8_t *)place)
               ? status
               : MCS_ERROR_LINK;
}

MCS_ONCE void mcs_network_init(mcs_network_t *network, const mcs_network_plan_t *plan,
                               const mcs_channel_t *chain, const mcs_channel_t *pc) {
    memset(network, 0, sizeof *network);
    network->patience_ms = DEFAULT_PATIENCE_MS;
    network->plan = plan;
    network->chain = chain ? *chain : network->chain;
    network->pc = pc ? *pc : network->pc;
}

MCS_ONCE mcs_status_t mcs_network_run(mcs_network_t *network, const void *const inputs[],
                                      void *const outputs[]) {
    mcs_status_t status = greet_all(network) ? MCS_OK : MCS_ERROR_LINK;
    for (uint16_t i = 0; status == MCS_OK && i < network->plan->task_count; ++i) {
        status = carry_out(network, &network->plan->tasks[i], inputs, outputs);
    }
    network->is_greeted = status == MCS_OK;
    return status;
}

MCS_ONCE mcs_status_t mcs_network_reset(mcs_network_t *network) {
    mcs_status_t status = greet_all(network) ? MCS_OK : MCS_ERROR_LINK;
    for (uint16_t i = 0; status == MCS_OK && i < network->plan->task_count; ++i) {
        const mcs_task_t *task = &network->plan->tasks[i];
        status = task->bytes == 0 ? call(network, task, RESET) : MCS_OK;
    }
    network->is_greeted = status == MCS_OK;
    return status;
}
