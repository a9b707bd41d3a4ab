/* Runs two models on the cases in cases.h, and ends QEMU with a status that says how they did. */
#include <string.h>

#include "cases.h"
#include "mcs_start.h"
#include "rows_model.h"
#include "whole_model.h"

#define UNWATCHED __attribute__((used, no_instrument_function))

enum {
    EXACT,
    DIFFERENT = 10,
    FAULTED,
    REFUSED,
    STACK_SMASHED
};

UNWATCHED __attribute__((noreturn)) static void finish(uint32_t status) {
    const uint32_t application_exit[2] = {0x20026, status};
    __asm__ volatile("movs r0, #0x20\n mov r1, %0\n bkpt 0xAB"
                     :
                     : "r"(application_exit)
                     : "r0", "r1", "memory");
    __builtin_unreachable();
}

void mcs_serve_fault(uint32_t address, uint32_t cause) {
    (void)cause;
    finish(address != 0 ? FAULTED : STACK_SMASHED);
}

/* What instrumented code calls. The hooks spoil every register that a function may. */
__attribute__((used)) uintptr_t __stack_chk_guard = 0x5AFEC0DE;
UNWATCHED void __stack_chk_fail(void) {
    finish(STACK_SMASHED);
}
#define HOOK(name) ".global " #name "\n.thumb_func\n" #name ":\n"
/* clang-format off */
__asm__(".pushsection .text.hooks, \"ax\"\n.syntax unified\n"
        HOOK(__cyg_profile_func_enter) HOOK(__cyg_profile_func_exit)
        HOOK(__gcov_init) HOOK(__gcov_exit) HOOK(__gcov_merge_add)
        "movs r0, #1\n movs r1, #1\n movs r2, #1\n movs r3, #1\n mov r12, r0\n bx lr\n"
        HOOK(__gnu_mcount_nc)
        "mov r12, lr\n push {r0}\n ldr r0, [sp, #4]\n mov lr, r0\n pop {r0}\n add sp, #4\n bx r12\n"
        ".popsection");
/* clang-format on */

/* Each case is the bytes of the inputs, and then those of the outputs. */
static void check(const mcs_model_t *model, const uint8_t *cases, size_t bytes) {
    mcs_tensor_t tensor;
    for (const volatile uint8_t *next = cases; next < cases + bytes;) {
        for (uint16_t index = 0; model->input(0, index, &tensor) == MCS_OK; ++index) {
            for (uint32_t i = 0; i < tensor.bytes; ++i) {
                ((uint8_t *)tensor.data)[i] = *next++;
            }
        }
        if (model->invoke(0) != MCS_OK) {
            finish(REFUSED);
        }
        for (uint16_t index = 0; model->output(0, index, &tensor) == MCS_OK; ++index) {
            for (uint32_t i = 0; i < tensor.bytes; ++i) {
                if (((uint8_t *)tensor.data)[i] != *next++) {
                    finish(DIFFERENT);
                }
            }
        }
    }
}

int main(void) {
#ifdef TRAP_UNALIGNED
    MCS_REGISTER(0xE000ED14) |= 8;
#endif
#ifdef STATIC_BASE_IN_R9
    __asm__ volatile("ldr r0, =got_start\n mov r9, r0" : : : "r0");
#endif
#ifdef FAULT
    __asm__ volatile("udf #0");
#endif
    if (whole_init() != MCS_OK || rows_init() != MCS_OK) {
        finish(REFUSED);
    }
    check(&whole_model, whole_cases, sizeof whole_cases);
    check(&rows_model, rows_cases, sizeof rows_cases);
    finish(EXACT);
}
