/* The main loop of the test firmware. */
#include "mcs_port.h"

static mcs_server_t server;
static uint8_t buffers[1 + MCS_LINK_FORWARDS][MCS_LINK_WINDOW_BYTES];

/* A board that is busy passes nothing on. */
static int read_back(void *context) {
    const int byte = mcs_port_read();
    (void)context;
    return byte < 0 ? MCS_WIRE_CLOSED : byte & MCS_FROM_ONWARD ? -1 : byte;
}

static void start(const mcs_model_t *model, uint8_t address) {
    const mcs_server_config_t config = {
        .address = address,
        .window_bytes = MCS_LINK_WINDOW_BYTES,
        .model = model,
        .back = {mcs_port_write, NULL, buffers[0], read_back},
#if MCS_LINK_FORWARDS
        .onward = {mcs_port_write, &server, buffers[1], NULL},
#endif
        .lap_ticks = mcs_port_lap_ticks,
    };
    mcs_port_init();
    mcs_server_init(&server, &config);
}

static void receive_until_closed(void) {
    for (int byte = mcs_port_read(); byte >= 0; byte = mcs_port_read()) {
        if (MCS_LINK_FORWARDS && byte & MCS_FROM_ONWARD) {
            mcs_server_receive_onward(&server, (uint8_t)byte);
        } else {
            mcs_server_receive(&server, (uint8_t)byte);
        }
    }
}

void mcs_serve(const mcs_model_t *model, uint8_t address) {
    start(model, address);
    receive_until_closed();
}

void mcs_serve_fault(uint32_t address, uint32_t cause) {
    if (server.config.window_bytes == 0) { /* The fault came before the link was set up. */
        start(NULL, 0);
    }
    mcs_server_fault(&server, address, cause);
    receive_until_closed();
}
