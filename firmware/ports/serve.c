/* The main loop of the test firmware. */
#include "mcs_port.h"

static mcs_server_t server;

static void receive_until_closed(void) {
    for (int byte = mcs_port_read(); byte >= 0; byte = mcs_port_read()) {
        mcs_server_receive(&server, (uint8_t)byte);
    }
}

void mcs_serve(const mcs_model_t *model, uint8_t address) {
    const mcs_server_config_t config = {address, model, mcs_port_write, mcs_port_lap_ticks, NULL};
    mcs_port_init();
    mcs_server_init(&server, &config);
    receive_until_closed();
}

void mcs_serve_fault(uint32_t address, uint32_t cause) {
    /* The fault may have come before the link was set up. */
    server.config.write = mcs_port_write;
    mcs_port_init();
    mcs_server_fault(&server, address, cause);
    receive_until_closed();
}
