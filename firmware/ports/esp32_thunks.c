/* Calls Debian's libraries, which have the call0 convention, from windowed code. */
#include "mcs_esp32_macros.h"

/* A thunk's frame holds the save area of its caller's registers above the library's own stack. */
/* clang-format off */
__asm__(".irp name, " MCS_LIBRARY_FUNCTIONS "\n"
        ".pushsection .text.mcs_thunk_\\name, \"ax\"\n"
        ".balign 4\n"
        ".global mcs_thunk_\\name\n"
        "mcs_thunk_\\name: entry sp, 32\n"
        "mov a15, a0\n addi sp, sp, -16\n"
        "call0 \\name\n"
        "addi sp, sp, 16\n mov a0, a15\n"
        "retw.n\n"
        ".popsection\n"
        ".endr");
/* clang-format on */
