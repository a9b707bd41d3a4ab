/* Runs a group, and gets any streamed input from the host as it does. See docs/link.md. */
#ifndef MCS_FEED_H
#define MCS_FEED_H

#include "mcs_reply.h"

mcs_status_t mcs_server_run(mcs_server_t *server, uint16_t group);

#endif
