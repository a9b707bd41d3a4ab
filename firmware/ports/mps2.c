/* Arm's MPS2 and MPS3 boards as QEMU models them: two CMSDK UARTs, and a counter. */
#include "mcs_start.h"

#ifdef MCS_MPS3
#define UART_BASE 0x59303000
#define UART_RX_IRQ 33
#else
#define UART_BASE 0x40004000
#define UART_RX_IRQ 0
#endif

#define UART(uart, offset) MCS_REGISTER(UART_BASE + 0x1000U * (uart) + (offset))
#define UART_DATA(uart) UART(uart, 0x00)
#define UART_STATE(uart) UART(uart, 0x04)
#define UART_CONTROL(uart) UART(uart, 0x08)
#define UART_INTERRUPT_CLEAR(uart) UART(uart, 0x0C)
#define UART_BAUD_DIVIDER(uart) UART(uart, 0x10)
#define UART_TX_FULL 1U
#define UART_RX_FULL 2U
#define UART_TX_RX_AND_RX_INTERRUPT 11U

#define FPGA_COUNTER MCS_REGISTER(0x59302018) /* of the MPS3, which has no CMSDK timer */
#define TIMER_CONTROL MCS_REGISTER(0x40000000)
#define TIMER_VALUE MCS_REGISTER(0x40000004)
#define TIMER_RELOAD MCS_REGISTER(0x40000008)

void mcs_port_init(void) {
    __asm__ volatile("cpsid i");
    for (uint32_t uart = 0; uart <= MCS_LINK_FORWARDS; ++uart) {
        UART_BAUD_DIVIDER(uart) = 16;
        UART_CONTROL(uart) = UART_TX_RX_AND_RX_INTERRUPT;
        MCS_NVIC_ENABLE(UART_RX_IRQ + 2 * uart);
    }
#ifndef MCS_MPS3
    TIMER_RELOAD = UINT32_MAX;
    TIMER_CONTROL = 1;
#endif
}

int mcs_port_read(void) {
    for (;; mcs_await_interrupt()) {
        for (uint32_t uart = 0; uart <= MCS_LINK_FORWARDS; ++uart) {
            UART_INTERRUPT_CLEAR(uart) = UART_RX_FULL;
            MCS_NVIC_CLEAR(UART_RX_IRQ + 2 * uart);
            if (UART_STATE(uart) & UART_RX_FULL) {
                return (int)((UART_DATA(uart) & 0xFFU) | uart * MCS_FROM_ONWARD);
            }
        }
    }
}

void mcs_port_write(void *context, const uint8_t *bytes, size_t count) {
    const uint32_t uart = context != NULL;
    for (size_t i = 0; i < count; ++i) {
        while (UART_STATE(uart) & UART_TX_FULL) {
        }
        UART_DATA(uart) = bytes[i];
    }
}

/* Restarting the timer, rather than subtracting, makes a count repeat exactly. */
#ifndef MCS_MPS3
static inline uint32_t timer_ticks(void) {
    return UINT32_MAX - TIMER_VALUE;
}
#endif

uint32_t mcs_port_lap_ticks(void *context) {
    (void)context;
#ifdef MCS_MPS3
    const uint32_t ticks = FPGA_COUNTER;
    FPGA_COUNTER = 0;
#else
    const uint32_t ticks = timer_ticks() - mcs_take_overlap(timer_ticks);
    TIMER_VALUE = UINT32_MAX;
#endif
    return ticks;
}
