/* Answers link requests for one model, and passes on those for boards further down a chain. It
 * never blocks, except to run an inference, which may wait for streamed input, or to write. */
#ifndef MCS_SERVER_H
#define MCS_SERVER_H

#include "mcs_reply.h"

#ifdef __cplusplus
extern "C" {
#endif

void mcs_server_init(mcs_server_t *server, const mcs_server_config_t *config);

/* The same for ports that are polled. `buffers` has a window for each; `onward` may be null. */
void mcs_server_begin(mcs_server_t *server, const mcs_model_t *model, uint8_t address,
                      uint16_t window_bytes, uint8_t *buffers, const mcs_serial_t *back,
                      const mcs_serial_t *onward);

/* Takes what has arrived, up to a window of it. Returns whether a host has a session. */
bool mcs_server_poll(mcs_server_t *server);

/* Each takes one byte from its wire, and acts if that completes a frame. */
void mcs_server_receive(mcs_server_t *server, uint8_t byte);
void mcs_server_receive_onward(mcs_server_t *server, uint8_t byte);

/* For a fault handler: reports the crash now, and again in answer to every later request. */
void mcs_server_fault(mcs_server_t *server, uint32_t address, uint32_t cause);

#ifdef __cplusplus
}
#endif

#endif
