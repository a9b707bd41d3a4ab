/* What the start-up code of every core shares. Goes with bare.ld. */
#ifndef MCS_START_H
#define MCS_START_H

#include <string.h>

#include "mcs_port.h"

#define MCS_REGISTER(address) (*(volatile uint32_t *)(address))
#define MCS_STACK_GUARD_WORDS 4096

extern uint32_t mcs_stack_bottom[], mcs_stack_top[];
extern uint8_t mcs_data_load[], mcs_data_start[], mcs_data_end[], mcs_bss_start[], mcs_bss_end[];

extern void (*const mcs_constructors[])(void), (*const mcs_constructors_end[])(void);

int main(void);

static inline void mcs_start_main(void) {
    /* Calls no function of ours: one that checks the stack would see its guard change. */
    mcs_copy_bytes(mcs_data_start, mcs_data_load,
                   (uintptr_t)mcs_data_end - (uintptr_t)mcs_data_start);
    memset(mcs_bss_start, 0, (uintptr_t)mcs_bss_end - (uintptr_t)mcs_bss_start);
    for (void (*const *construct)(void) = mcs_constructors; construct < mcs_constructors_end;
         ++construct) {
        (*construct)();
    }
    main();
    __builtin_trap();
}

#ifdef __arm__
#define MCS_NVIC_ENABLE(irq) (MCS_REGISTER(0xE000E100 + (irq) / 32 * 4) = UINT32_C(1) << (irq) % 32)
#define MCS_NVIC_CLEAR(irq) (MCS_REGISTER(0xE000E280 + (irq) / 32 * 4) = UINT32_C(1) << (irq) % 32)

/* Interrupts are masked and only end the sleep, which emulators run faster than a polling loop. */
static inline void mcs_await_interrupt(void) {
    uint32_t active_exception;
    __asm__ volatile("mrs %0, ipsr" : "=r"(active_exception));
    if (active_exception == 0) { /* No interrupt outranks a fault handler, so none would wake it. */
        __asm__ volatile("wfi");
    }
}
#endif

/* For machines with unused memory below the stack, which starts as zeros and cannot fault. */
static inline void mcs_check_stack(void) {
    for (uint32_t word = 1; word <= MCS_STACK_GUARD_WORDS; ++word) {
        if (MCS_REGISTER((uintptr_t)mcs_stack_bottom - 4 * word) != 0) {
            mcs_serve_fault(0, 0);
        }
    }
}

/* The ticks since the last call in which two cores would both have run. mcs_cores.h counts them. */
#ifdef MCS_TWO_CORES
__attribute__((weak)) uint32_t (*mcs_cores_counter)(void);
__attribute__((weak)) uint32_t mcs_cores_overlap_ticks;

static inline uint32_t mcs_take_overlap(uint32_t (*counter)(void)) {
    const uint32_t ticks = mcs_cores_overlap_ticks;
    mcs_cores_overlap_ticks = 0;
    mcs_cores_counter = counter;
    return ticks;
}
#else
#define mcs_take_overlap(counter) 0
#endif

/* The ticks of a rising counter since the last call. Checking the stack is left out of them. */
static inline uint32_t mcs_checked_lap(uint32_t (*counter)(void)) {
    static uint32_t start;
    const uint32_t ticks = counter() - start - mcs_take_overlap(counter);
    mcs_check_stack();
    start = counter();
    return ticks;
}

#endif
