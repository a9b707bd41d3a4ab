#include "mcs_reply.h"

#include "mcs_protocol.h"

/* `bytes` is the buffer of the frame that has just ended; the other may be filling. */
MCS_ONCE void mcs_server_reply(mcs_server_t *server, uint8_t *bytes, uint8_t kind,
                               size_t payload_bytes) {
    bytes[DESTINATION] = server->peer;
    bytes[SOURCE] = server->config.address;
    bytes[KIND] = kind;
    bytes[SEQUENCE] = server->sequence;
    mcs_wire_send(&server->config.back, bytes, HEADER_BYTES + payload_bytes);
}

MCS_ONCE uint32_t mcs_server_lap(mcs_server_t *server) {
    const mcs_server_config_t *config = &server->config;
    if (config->microseconds != NULL) {
        const uint32_t elapsed_us =
            config->microseconds(config->back.context) - server->lap_start_us;
        server->lap_start_us += elapsed_us;
        return elapsed_us;
    }
    return config->lap_ticks ? config->lap_ticks(config->back.context) : 0;
}
