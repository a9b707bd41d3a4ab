/* What a trace build (-DMCS_TRACE) records for each layer. In any other build the macros are empty.
 * See docs/link.md. */
#ifndef MCS_TRACE_H
#define MCS_TRACE_H

#ifdef MCS_TRACE
#include "mcs_reply.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
    uint32_t checksum, ticks;
} mcs_trace_point_t;

/* For a model. Each output of a layer is a point, whose bytes may come in any number of pieces. The
 * time since the last piece counts as this one's. */
void mcs_trace_start(mcs_trace_point_t *points, uint16_t count);
void mcs_trace_bytes(uint16_t point, const uint8_t *bytes, uint32_t count);

/* For the server. */
mcs_status_t mcs_trace_invoke(mcs_server_t *server, uint16_t group);
uint8_t mcs_trace_serve(mcs_server_t *server, uint8_t *payload, size_t length, size_t *reply_bytes);

#ifdef __cplusplus
}
#endif

#define MCS_TRACE_START(count)                                                                     \
    static mcs_trace_point_t mcs_trace_points[count];                                              \
    mcs_trace_start(mcs_trace_points, count)
#define MCS_TRACE_BYTES(point, bytes, count) mcs_trace_bytes(point, bytes, count)
#else
#define MCS_TRACE_START(count) (void)0
#define MCS_TRACE_BYTES(point, bytes, count) (void)0
#endif

#endif
