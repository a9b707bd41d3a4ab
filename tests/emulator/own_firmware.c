/* An application for qemu-m4 with work of its own, which polls the link between its inferences. */
#include "mcs_port.h"
#include "net_link.h"
#include "net_selftest.h"

#define UART_DATA (*(volatile uint32_t *)0x40004000)
#define UART_STATE (*(volatile uint32_t *)0x40004004)
#define UART_RX_FULL 2U

static int read_byte(void *context) {
    (void)context;
    return UART_STATE & UART_RX_FULL ? (int)(UART_DATA & 0xFF) : -1;
}

void mcs_serve_fault(uint32_t address, uint32_t cause) {
    (void)address, (void)cause;
    for (;;) {
    }
}

int main(void) {
    static net_link_t link;
    const mcs_serial_t serial = {mcs_port_write, read_byte, NULL, NULL};
    mcs_port_init();
    (void)UART_DATA; /* QEMU does not look at the port until this is read or the core sleeps. */
    net_link_begin(&link, &serial);
    if (net_init() != MCS_OK) {
        return 1;
    }
    for (uint32_t round = 0;; ++round) {
        if (!net_link_poll(&link) && round % 4096 == 0) {
            const uint8_t verdict[] = {(uint8_t)('0' + net_selftest()), '\n'};
            mcs_port_write(NULL, verdict, sizeof verdict);
        }
    }
}
