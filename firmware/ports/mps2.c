/* Arm's MPS2 boards as QEMU models them: CMSDK UART 0 and timer 0. */
#include "mcs_port.h"

#define REGISTER(address) (*(volatile uint32_t *)(address))

#define UART_DATA REGISTER(0x40004000)
#define UART_STATE REGISTER(0x40004004)
#define UART_CONTROL REGISTER(0x40004008)
#define UART_INTERRUPT_CLEAR REGISTER(0x4000400C)
#define UART_BAUD_DIVIDER REGISTER(0x40004010)
#define UART_TX_FULL 1U
#define UART_RX_FULL 2U
#define UART_TX_RX_AND_RX_INTERRUPT 11U
#define UART_RX_IRQ_BIT 1U

#define TIMER_CONTROL REGISTER(0x40000000)
#define TIMER_VALUE REGISTER(0x40000004)
#define TIMER_RELOAD REGISTER(0x40000008)

#define NVIC_ENABLE REGISTER(0xE000E100)
#define NVIC_CLEAR_PENDING REGISTER(0xE000E280)

void mcs_port_init(void) {
    /* The masked receive interrupt only ends `wfi`, which QEMU feeds faster than a polling loop. */
    __asm__ volatile("cpsid i");
    UART_BAUD_DIVIDER = 16;
    UART_CONTROL = UART_TX_RX_AND_RX_INTERRUPT;
    NVIC_ENABLE = UART_RX_IRQ_BIT;
    TIMER_RELOAD = UINT32_MAX;
    TIMER_CONTROL = 1;
}

int mcs_port_read(void) {
    uint32_t active_exception;
    __asm__ volatile("mrs %0, ipsr" : "=r"(active_exception));
    while (!(UART_STATE & UART_RX_FULL)) {
        /* No interrupt outranks a fault handler, so none would wake it. */
        if (active_exception == 0) {
            __asm__ volatile("wfi");
        }
        UART_INTERRUPT_CLEAR = UART_RX_FULL;
        NVIC_CLEAR_PENDING = UART_RX_IRQ_BIT;
    }
    return (int)(UART_DATA & 0xFFU);
}

void mcs_port_write(void *context, const uint8_t *bytes, size_t count) {
    (void)context;
    for (size_t i = 0; i < count; ++i) {
        while (UART_STATE & UART_TX_FULL) {
        }
        UART_DATA = bytes[i];
    }
}

/* Restarting the timer, rather than subtracting, makes a count repeat exactly. */
uint32_t mcs_port_lap_ticks(void *context) {
    (void)context;
    const uint32_t ticks = UINT32_MAX - TIMER_VALUE;
    TIMER_VALUE = UINT32_MAX;
    return ticks;
}
