/* Start-up, exceptions and the instruction count of the ESP32's twins. */
#include "mcs_esp32_macros.h"
#include "mcs_esp32_trap.h"
#include "mcs_start.h"

/* From a trap's last reading of the counter to the next one's first, with the one that traps. */
#define TRAP_INSTRUCTIONS 12

/* The compiler makes calls of eight registers. A trap acts as one of four, which needs no room in
 * the interrupted function's frame. It leaves exception mode first, so that reading the registers
 * spills any older frames that they belong to. */
/* clang-format off */
__asm__(".pushsection .vectors, \"ax\"\n"
        ".begin no-transform\n"
        ".balign 1024\n"
        "mcs_vectors:\n"
        ".irp n, 0, 1, 2, 3\n s32e a\\n, a5, 4*\\n-16\n .endr\n"
        "rfwo\n"
        ".org mcs_vectors + 0x40\n"
        ".irp n, 0, 1, 2, 3\n l32e a\\n, a5, 4*\\n-16\n .endr\n"
        "rfwu\n"
        ".org mcs_vectors + 0x80\n"
        ".irp n, 0, 1, 2, 3\n s32e a\\n, a9, 4*\\n-16\n .endr\n"
        "l32e a0, a1, -12\n"
        ".irp n, 4, 5, 6, 7\n s32e a\\n, a0, 4*\\n-48\n .endr\n"
        "rfwo\n"
        ".org mcs_vectors + 0xC0\n"
        "1:\n"
        ".irp n, 0, 1, 2, 3\n l32e a\\n, a9, 4*\\n-16\n .endr\n"
        "l32e a7, a1, -12\n"
        ".irp n, 4, 5, 6, 7\n l32e a\\n, a7, 4*\\n-48\n .endr\n"
        "rfwu\n"
        ".org mcs_vectors + 0x300\n"
        "j 3f\n"
        ".org mcs_vectors + 0x3C0\n"
        "j 4f\n"
        ".end no-transform\n"

        /* MOVSP needs its caller's registers, which are fetched as a return would fetch them. */
        "2: rsr.excsave1 a2\n"
        "rotw -2\n"
        "rsr.windowbase a0\n addi a0, a0, 2\n extui a0, a0, 0, 3\n slli a0, a0, 8\n"
        "rsr.ps a1\n extui a2, a1, 8, 4\n slli a2, a2, 8\n xor a1, a1, a2\n or a1, a1, a0\n"
        "wsr.ps a1\n rsync\n"
        "j 1b\n"

        ".balign 4\n"
        ".irp name, trap, serve_trap, report_fault, start, vectors, stack_top\n"
        ".L\\name: .word mcs_\\name\n"
        ".endr\n"
        ".Lrunning: .word 0x4000F\n" /* PS with windows on, and interrupts masked */
        "3: wsr.excsave1 a2\n"
        "rsr.exccause a2\n"
        "beqi a2, 5, 2b\n"
        "l32r a2, .Ltrap\n"
        "s32i a3, a2, 12\n"
        "rsr.ccount a3\n s32i a3, a2, 76\n"
        "rsr.excsave1 a3\n s32i a3, a2, 8\n"
        "rsr.epc1 a3\n s32i a3, a2, 64\n"
        "rsr.sar a3\n s32i a3, a2, 68\n"
        "rsr.exccause a3\n s32i a3, a2, 72\n"
        "bnez a3, 5f\n"
        "l32r a3, .Lrunning\n wsr.ps a3\n rsync\n"
        ".irp n, 0, 1, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15\n s32i a\\n, a2, 4*\\n\n .endr\n"
        "l32r a4, .Lserve_trap\n callx4 a4\n"
        ".irp n, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15\n l32i a\\n, a2, 4*\\n\n .endr\n"
        "l32r a3, .Lrunning\n addi a3, a3, 16\n wsr.ps a3\n rsync\n"
        "l32i a3, a2, 64\n wsr.epc1 a3\n"
        "l32i a3, a2, 68\n wsr.sar a3\n"
        "rsr.ccount a3\n s32i a3, a2, 80\n"
        "l32i a3, a2, 12\n l32i a2, a2, 8\n"
        "rfe\n"

        /* A fault may have spoilt the stack, so it is reported from a new one, as the start is run. */
        "4: l32r a2, .Ltrap\n"
        "rsr.epc1 a3\n s32i a3, a2, 64\n"
        "rsr.exccause a3\n s32i a3, a2, 72\n"
        "5: l32r a2, .Lreport_fault\n"
        "j 6f\n"
        ".global mcs_reset_handler\n"
        "mcs_reset_handler: l32r a2, .Lstart\n"
        "6: wsr.excsave1 a2\n"
        "movi a2, 0\n wsr.lcount a2\n wsr.windowbase a2\n rsync\n"
        "movi a2, 1\n wsr.windowstart a2\n wsr.cpenable a2\n"
        "l32r a2, .Lvectors\n wsr.vecbase a2\n"
        "l32r a2, .Lstack_top\n addi a1, a2, -32\n addi a3, a1, -12\n s32i a2, a3, 0\n"
        "l32r a2, .Lrunning\n wsr.ps a2\n rsync\n"
        "rsr.excsave1 a8\n"
        "callx8 a8\n"
        ".popsection");
/* clang-format on */

void mcs_start(void);
void mcs_report_fault(void);
void mcs_serve_trap(void);

mcs_trap_t mcs_trap;
static uint32_t counted;

void mcs_start(void) {
    mcs_start_main();
}

void mcs_report_fault(void) {
    mcs_serve_fault(mcs_trap.pc, mcs_trap.cause);
}

void mcs_trap_fault(uint32_t cause) {
    mcs_serve_fault(mcs_trap.pc, cause);
    __builtin_trap();
}

/* The counter runs at 40 MHz and an instruction takes 64 ns, so rounding gives the exact count. */
static uint32_t instructions_until(uint32_t now_ticks) {
    const uint32_t ticks = now_ticks - mcs_trap.exit_ticks;
    return ticks / 64 * 25 + (ticks % 64 * 25 + 32) / 64;
}

void mcs_serve_trap(void) {
    const uint32_t emulated = mcs_emulate();
    if (emulated == 0) {
        mcs_trap_fault(MCS_CAUSE_ILLEGAL);
    }
    counted += instructions_until(mcs_trap.entry_ticks) - TRAP_INSTRUCTIONS + emulated;
}

static uint32_t instructions(void) {
    uint32_t now_ticks;
    __asm__ volatile("rsr.ccount %0" : "=r"(now_ticks));
    counted += instructions_until(now_ticks);
    mcs_trap.exit_ticks = now_ticks;
    return counted;
}

uint32_t mcs_port_lap_ticks(void *context) {
    (void)context;
    return mcs_checked_lap(instructions);
}
