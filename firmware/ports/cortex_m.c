/* Start-up and fault handling for any Cortex-M. */
#include "mcs_start.h"

#define CONFIGURATION MCS_REGISTER(0xE000ED14)
#define TRAP_UNALIGNED_ACCESS 8U
#define COPROCESSOR_ACCESS MCS_REGISTER(0xE000ED88)
#define FAULT_STATUS MCS_REGISTER(0xE000ED28)
#define STACK_OVERFLOWED 0x100000U
#define MPU_CONTROL MCS_REGISTER(0xE000ED94)
#define MPU_REGION_BASE MCS_REGISTER(0xE000ED9C)
#define MPU_REGION_ATTRIBUTES MCS_REGISTER(0xE000EDA0)
#define MPU_ON_WITH_DEFAULT_MAP 5U
#define MPU_FORBID_64_KIB (15U << 1 | 1U)
#define STACKED_WORDS 8
#define STACKED_PC 6

void mcs_reset_handler(void);
void mcs_fault_handler(void);
void mcs_report_fault(const uint32_t *stacked);

void mcs_reset_handler(void) {
#ifdef __ARM_FP
    COPROCESSOR_ACCESS |= UINT32_C(0xF) << 20;
    __asm__ volatile("dsb\n isb");
#endif
#ifdef __ARM_ARCH_6M__
    /* Armv6-M always traps; the larger core that runs its code in QEMU must be told to. */
    CONFIGURATION |= TRAP_UNALIGNED_ACCESS;
#endif
    /* Machines may ignore writes below RAM, so an overflow of the stack is made to fault. */
#if __ARM_ARCH >= 8
    __asm__ volatile("msr msplim, %0" : : "r"(mcs_stack_bottom));
#else
    MPU_REGION_BASE = (uintptr_t)mcs_stack_bottom - 0x10000;
    MPU_REGION_ATTRIBUTES = MPU_FORBID_64_KIB;
    MPU_CONTROL = MPU_ON_WITH_DEFAULT_MAP;
#endif
    mcs_start_main();
}

__attribute__((used)) void mcs_report_fault(const uint32_t *stacked) {
    const bool stack_is_sound = !(FAULT_STATUS & STACK_OVERFLOWED) &&
                                (uintptr_t)stacked >= (uintptr_t)mcs_stack_bottom &&
                                (uintptr_t)(stacked + STACKED_WORDS) <= (uintptr_t)mcs_stack_top;
    mcs_serve_fault(stack_is_sound ? stacked[STACKED_PC] : 0, FAULT_STATUS);
}

/* Moves to the top of the stack first, since an overflow may be the cause. It is no C function,
 * so that no option adds code that uses the stack before that. */
__asm__(".pushsection .text.mcs_fault_handler, \"ax\"\n"
        ".global mcs_fault_handler\n"
        ".balign 2\n"
        ".thumb_func\n"
        "mcs_fault_handler:\n"
        "mov r0, sp\n"
        "ldr r1, =mcs_stack_top\n"
        "mov sp, r1\n"
        "bl mcs_report_fault\n"
        ".ltorg\n"
        ".popsection");

#if MCS_AVOIDS_MEMCPY
/* In place of the C library's, for the link and the other back ends. */
__attribute__((weak, used)) void *memcpy(void *target, const void *source, size_t count) {
    mcs_copy_bytes(target, source, count);
    return target;
}
#endif

/* Faults that are not enabled on their own arrive as a hard fault. */
__attribute__((section(".vectors"), used)) static const struct {
    uint32_t *stack;
    void (*reset)(void), (*nmi)(void), (*hard_fault)(void);
} vectors = {mcs_stack_top, mcs_reset_handler, mcs_fault_handler, mcs_fault_handler};
