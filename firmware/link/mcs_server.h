/* Answers link requests for one model. It never blocks, except to run an inference or to write. */
#ifndef MCS_SERVER_H
#define MCS_SERVER_H

#include "mcs_frame.h"
#include "mcusplit.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
    uint8_t address;
    const mcs_model_t *model;
    mcs_write_t write;
    /* Returns the ticks since it was last called; may be null. */
    uint32_t (*lap_ticks)(void *context);
    void *context;
} mcs_server_config_t;

/* Private; declared here so that the caller can own the memory. */
typedef struct {
    mcs_server_config_t config;
    mcs_frame_t frame;
    bool has_session, has_outputs, has_faulted;
    uint8_t peer, sequence, kind; /* of the latest request */
    uint8_t error;                /* its result, kept for a repeat of it */
    uint16_t group, next_input;
    uint32_t next_offset, ticks, fault_address, fault_cause;
} mcs_server_t;

void mcs_server_init(mcs_server_t *server, const mcs_server_config_t *config);

/* Takes one byte from the wire, and answers if it completes a request. */
void mcs_server_receive(mcs_server_t *server, uint8_t byte);

/* For a fault handler: reports the crash now, and again in answer to every later request. */
void mcs_server_fault(mcs_server_t *server, uint32_t address, uint32_t cause);

#ifdef __cplusplus
}
#endif

#endif
