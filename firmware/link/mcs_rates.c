#include "mcs_rates.h"

#ifdef MCS_LINK_RATES

#include "mcs_protocol.h"

#define TRIAL_US UINT32_C(250000)
/* So many windows with no sound frame mean that the other end has another rate. */
#define NOISE_WINDOWS 2U

enum {
    BACK,
    ONWARD,
    WIRES
};

static struct {
    mcs_set_baud_t set[WIRES];
    uint32_t first_baud, back_baud, heard_at_us;
    uint16_t noise_bytes;
    bool is_on_trial;
} rates;

void mcs_rates_allow(uint32_t baud, mcs_set_baud_t back, mcs_set_baud_t onward) {
    rates.set[BACK] = back;
    rates.set[ONWARD] = onward;
    rates.first_baud = rates.back_baud = baud;
}

uint8_t mcs_rates_traits(void) {
    return (uint8_t)((rates.set[BACK] ? CAN_RAISE_BACK : 0) |
                     (rates.set[ONWARD] ? CAN_RAISE_ONWARD : 0));
}

static uint32_t now_us(const mcs_server_t *server) {
    return server->config.microseconds(server->config.back.context);
}

static void set_back(uint32_t baud, bool is_on_trial) {
    if (baud != rates.back_baud) {
        rates.back_baud = baud;
        rates.set[BACK](baud);
    }
    rates.is_on_trial = is_on_trial;
}

/* Not as the server does it, which must still know its latest request when the host repeats that.
 */
static void answer(mcs_server_t *server, size_t length) {
    uint8_t *bytes = server->back.bytes;
    bytes[DESTINATION] = bytes[SOURCE];
    bytes[SOURCE] = server->config.address;
    bytes[KIND] = DONE;
    mcs_wire_send(&server->config.back, bytes, length);
}

bool mcs_rates_receive(mcs_server_t *server, size_t length) {
    const uint8_t *bytes = server->back.bytes, *payload = bytes + HEADER_BYTES;
    if (length < HEADER_BYTES) {
        if (++rates.noise_bytes / NOISE_WINDOWS >= server->config.window_bytes) {
            set_back(rates.first_baud, false);
        }
        return false;
    }
    rates.noise_bytes = 0;
    if (bytes[DESTINATION] != server->config.address) {
        return false;
    }
    if (bytes[KIND] == ECHO) {
        answer(server, length);
    } else if (bytes[KIND] == RATE && length == HEADER_BYTES + RATE_BYTES && payload[0] < WIRES &&
               rates.set[payload[0]]) {
        const uint32_t baud = mcs_frame_get(payload + 1, 4);
        const bool is_back = payload[0] == BACK, is_on_trial = payload[5];
        if (!is_back) {
            rates.set[ONWARD](baud);
        }
        answer(server, HEADER_BYTES);
        if (is_back) {
            set_back(baud, is_on_trial);
        }
    } else {
        return false;
    }
    rates.heard_at_us = now_us(server);
    return true;
}

void mcs_rates_poll(const mcs_server_t *server) {
    if (rates.is_on_trial && now_us(server) - rates.heard_at_us > TRIAL_US) {
        set_back(rates.first_baud, false);
    }
}

#endif
