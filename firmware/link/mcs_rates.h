/* Lets the host raise the rate of a server's wires. It is built with MCS_LINK_RATES, for one server
 * that is polled and has `microseconds`. See docs/link.md. */
#ifndef MCS_RATES_H
#define MCS_RATES_H

#include "mcs_reply.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Sends what waits to be sent, and then changes the port's rate. */
typedef void (*mcs_set_baud_t)(uint32_t baud);

/* Both wires now run at `baud`. One whose function is null stays so. */
void mcs_rates_allow(uint32_t baud, mcs_set_baud_t back, mcs_set_baud_t onward);

/* For mcs_server.c: the greeting's traits, each byte from the host's side with the length of the
 * frame that it ends, and each poll. The second returns whether it has answered that frame. */
uint8_t mcs_rates_traits(void);
bool mcs_rates_receive(mcs_server_t *server, size_t length);
void mcs_rates_poll(const mcs_server_t *server);

#ifdef __cplusplus
}
#endif

#endif
