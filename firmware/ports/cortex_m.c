/* Start-up and fault handling for any Cortex-M. Goes with cortex_m.ld. */
#include <string.h>

#include "mcs_port.h"

#define COPROCESSOR_ACCESS (*(volatile uint32_t *)0xE000ED88)
#define FAULT_STATUS (*(volatile uint32_t *)0xE000ED28)
#define STACKED_WORDS 8
#define STACKED_PC 6

extern uint32_t mcs_stack_bottom[], mcs_stack_top[];
extern uint8_t mcs_data_load[], mcs_data_start[], mcs_data_end[], mcs_bss_start[], mcs_bss_end[];

int main(void);
void mcs_reset_handler(void);
void mcs_report_fault(const uint32_t *stacked);

void mcs_reset_handler(void) {
#ifdef __ARM_FP
    COPROCESSOR_ACCESS |= UINT32_C(0xF) << 20;
    __asm__ volatile("dsb\n isb");
#endif
    memcpy(mcs_data_start, mcs_data_load, (uintptr_t)mcs_data_end - (uintptr_t)mcs_data_start);
    memset(mcs_bss_start, 0, (uintptr_t)mcs_bss_end - (uintptr_t)mcs_bss_start);
    main();
    __builtin_trap();
}

__attribute__((used)) void mcs_report_fault(const uint32_t *stacked) {
    const bool stack_is_sound = (uintptr_t)stacked >= (uintptr_t)mcs_stack_bottom &&
                                (uintptr_t)(stacked + STACKED_WORDS) <= (uintptr_t)mcs_stack_top;
    mcs_serve_fault(stack_is_sound ? stacked[STACKED_PC] : 0, FAULT_STATUS);
}

/* Moves to the top of the stack first, since an overflow may be the cause. */
__attribute__((naked)) static void fault_handler(void) {
    __asm__("mov r0, sp\n"
            "ldr r1, =mcs_stack_top\n"
            "mov sp, r1\n"
            "bl mcs_report_fault\n"
            ".ltorg");
}

/* Faults that are not enabled on their own arrive as a hard fault. */
__attribute__((section(".vectors"), used)) static const struct {
    uint32_t *stack;
    void (*reset)(void), (*nmi)(void), (*hard_fault)(void);
} vectors = {mcs_stack_top, mcs_reset_handler, fault_handler, fault_handler};
