/* Feeds both wires of a forwarding server with seeded noise, damaged frames and sound frames with
 * wild contents. The sanitizers watch the buffers, which are no larger than the window. */
#include <assert.h>
#include <stdio.h>
#include <stdlib.h>

#include "mcs_server.h"
#include "net_model.h"

static mcs_server_t server;
static unsigned long bytes_out[2];
static int damage_one_in;

static void count_bytes(void *counter, const uint8_t *bytes, size_t count) {
    for (size_t i = 0; i < count; ++i) {
        *(unsigned long *)counter += bytes[i] != 0;
    }
}

static void deliver(void *is_onward, const uint8_t *bytes, size_t count) {
    for (size_t i = 0; i < count; ++i) {
        const bool is_damaged = rand() % damage_one_in == 0;
        for (int copies = is_damaged ? rand() % 3 : 1; copies > 0; --copies) {
            (is_onward ? mcs_server_receive_onward
                       : mcs_server_receive)(&server, is_damaged ? (uint8_t)rand() : bytes[i]);
        }
    }
}

static uint8_t pick(const uint8_t *choices, int count) {
    return rand() % 50 ? choices[rand() % count] : (uint8_t)rand();
}

int main(void) {
    static const uint8_t addresses[] = {1, 1, 1, 1, 2, 0, 255},
                         kinds[] = {1, 1, 2, 2, 2, 3, 3, 4, 5, 6, 6, 7, 7, 8, 9, 10, 11};
    static const uint8_t replies[] = {0x80, 0x80, 0x81, 0x82, 0x83}, zeros[] = {0};
    static const size_t lengths[] = {0, 2, 4, 5, 8, 9, 10, 8 + NET_GROUP_0_INPUT_0_BYTES};
    assert(net_init() == MCS_OK);
    for (uint16_t window = 32; window < 700; window = (uint16_t)(window * 2 - 1)) {
        uint8_t *back = malloc(window), *onward = malloc(window), frame[1024];
        const mcs_server_config_t config = {.address = 1,
                                            .window_bytes = window,
                                            .model = &net_model,
                                            .back = {count_bytes, &bytes_out[0], back, NULL},
                                            .onward = {count_bytes, &bytes_out[1], onward, NULL}};
        mcs_server_init(&server, &config);
        for (int round = 0; round < 40000; ++round) {
            const bool is_onward = rand() % 4 == 0;
            const size_t length = 4 + (rand() % 20 ? lengths[rand() % 8] : (size_t)(rand() % 1000));
            damage_one_in = round % 100 ? 1000 : 2;
            frame[0] = pick(addresses, sizeof addresses);
            frame[1] = pick(zeros, 1);
            frame[2] = is_onward ? pick(replies, sizeof replies) : pick(kinds, sizeof kinds);
            frame[3] = (uint8_t)(is_onward ? server.push.sequence : rand() % 4);
            for (size_t i = 4; i < length; ++i) {
                frame[i] = pick(zeros, 1);
            }
            mcs_frame_send(frame, length, deliver, is_onward ? &server : NULL);
        }
        free(back);
        free(onward);
    }
    printf("%lu %lu %d\n", bytes_out[0], bytes_out[1], server.push.sequence != 0);
    return 0;
}
