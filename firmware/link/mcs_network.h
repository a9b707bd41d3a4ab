/* Lets the first board run a whole model: on itself, on the chain behind it, and on a PC that runs
 * `mcusplit serve`. NAME_network.h holds the plan. See docs/networks.md. */
#ifndef MCS_NETWORK_H
#define MCS_NETWORK_H

#include "mcs_frame.h"
#include "mcusplit.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
    mcs_write_t write;
    int (*read)(void *context); /* a byte, or -1 if none has come */
    uint32_t (*milliseconds)(void *context);
    void *context;
} mcs_channel_t;

typedef struct {
    uint8_t address;
    bool is_pc;
    uint8_t fingerprint[MCS_FINGERPRINT_BYTES];
} mcs_node_t;

/* Values of `node` that are not devices. Node 0 is this board. */
enum {
    MCS_SCRATCH = 0xFE,
    MCS_CALLER = 0xFF
};

typedef struct {
    uint8_t node;
    uint16_t group;
    uint32_t index; /* for MCS_SCRATCH, an offset */
} mcs_end_t;

/* Moves `bytes` between two ends. Where that is 0, it invokes the group of `to`. */
typedef struct {
    mcs_end_t from, to;
    uint32_t bytes, work_ms;
} mcs_task_t;

typedef struct {
    const mcs_model_t *model;
    const mcs_node_t *nodes;
    const mcs_task_t *tasks;
    uint8_t node_count;
    uint16_t task_count, window_bytes, retry_ms;
    uint8_t *request, *reply, *sequences, *scratch;
} mcs_network_plan_t;

typedef struct {
    uint32_t patience_ms;   /* how long a device may stay silent; yours to change */
    uint8_t failed_address; /* after MCS_ERROR_LINK, the device at fault */
    /* Yours to set. It gives the rows of a streamed input whose buffer is null. */
    mcs_read_row_t read_row;
    void *row_context;
    /* Private. */
    const mcs_network_plan_t *plan;
    mcs_channel_t chain, pc;
    bool is_greeted;
} mcs_network_t;

/* Either channel may be null if the plan has no use for it. It sends nothing yet. */
void mcs_network_init(mcs_network_t *network, const mcs_network_plan_t *plan,
                      const mcs_channel_t *chain, const mcs_channel_t *pc);

/* Runs one inference, with a buffer for each of the model's inputs and outputs. After an error the
 * outputs mean nothing, and the next call greets every device again. */
MCS_MUST_CHECK mcs_status_t mcs_network_run(mcs_network_t *network, const void *const inputs[],
                                            void *const outputs[]);

/* Clears the state of every group. Do this after an error too, as some may have moved on. */
MCS_MUST_CHECK mcs_status_t mcs_network_reset(mcs_network_t *network);

#ifdef __cplusplus
}
#endif

#endif
