/* Teaches the ESP8266's assembler the ESP32's mnemonics. The twins' builds include it first in
 * every source, so the models themselves hold only what Espressif's own assembler takes. */
#ifndef MCS_ESP32_MACROS_H
#define MCS_ESP32_MACROS_H

#include "mcs_esp32_opcodes.h"

/* Debian's libraries have the other calling convention, so each of these is called through a thunk.
 */
#define MCS_LIBRARY_FUNCTIONS                                                                      \
    "memcmp, memcpy, memmove, memset, strlen, strncmp, malloc, calloc, free, abs, ceilf, expf, "   \
    "cosf, expm1f, fabsf, floorf, fmodf, ldexpf, logf, powf, roundf, sinf, sqrtf, tanhf, "         \
    "__ashldi3, __ashrdi3, __lshrdi3, "                                                            \
    "__bswapsi2, __moddi3, __divsf3, __negsf2, __eqsf2, __gesf2, __gtsf2, __lesf2, __ltsf2, "      \
    "__nesf2, __unordsf2, __fixsfsi, __fixsfdi, __fixunssfdi, __floatdisf, __floatundisf"

/* clang-format off */
#define MCS_FIELD_MACRO(name, is_register, step, least, ...)                                       \
    ".macro mcs_" #name " operand\n"                                                               \
    ".if " #is_register "\n .set .Lvalue, .Lregister_\\operand\n"                                  \
    ".else\n .set .Lvalue, \\operand\n .endif\n"                                                   \
    "mcs_scatter " #step ", " #least ", " #__VA_ARGS__ "\n"                                        \
    ".endm\n"

#define MCS_OPCODE_MACRO(function, mnemonic, bits, a, b, c, d, e)                                  \
    ".macro " mnemonic " a=0, b=0, c=0, d=0, e=0\n"                                                \
    ".set .Lword, " #bits "\n"                                                                     \
    "mcs_" #a " \\a\n mcs_" #b " \\b\n mcs_" #c " \\c\n mcs_" #d " \\d\n mcs_" #e " \\e\n"         \
    ".byte .Lword & 255, .Lword >> 8 & 255, .Lword >> 16 & 255\n"                                  \
    ".if (.Lword & 14) == 14\n .byte .Lword >> 24 & 255\n .endif\n"                                \
    ".endm\n"

__asm__(".irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15\n"
        ".set .Lregister_a\\n, \\n\n .set .Lregister_f\\n, \\n\n .set .Lregister_q\\n, \\n\n"
        ".endr\n"
        ".set .Lregister_sp, 1\n"

        ".macro mcs_scatter step, least, places:vararg\n"
        ".set .Lcount, 1\n .set .Lsteps, .Lvalue / \\step\n"
        ".if \\least > 0\n .set .Lsteps, .Lsteps - \\least\n .endif\n"
        ".irp place, \\places\n"
        ".if .Lsteps & .Lcount\n .set .Lword, .Lword | (1 << \\place)\n .endif\n"
        ".set .Lcount, 2 * .Lcount\n"
        ".endr\n"
        ".if (.Lvalue % \\step) || (.Lvalue < \\least) || (.Lvalue >= (\\least + \\step * .Lcount))\n"
        ".error \"operand out of range\"\n"
        ".endif\n"
        ".endm\n"
        ".macro mcs_NONE operand\n .if \\operand\n .error \"operand must be 0\"\n .endif\n .endm\n"
        MCS_FIELDS(MCS_FIELD_MACRO)
        MCS_STOCK_OPCODES(MCS_OPCODE_MACRO)
        MCS_SCALAR_OPCODES(MCS_OPCODE_MACRO)
        MCS_VECTOR_OPCODES(MCS_OPCODE_MACRO)

        ".macro retw.n\n .byte 0x1D, 0xF0\n .endm\n"
        ".macro mcs_loop kind, count, end\n"
        ".byte 0x76, \\kind | .Lregister_\\count\n .byte \\end - . - 2\n"
        ".endm\n"
        ".macro loop count, end\n mcs_loop 0x80, \\count, \\end\n .endm\n"
        ".macro loopnez count, end\n mcs_loop 0x90, \\count, \\end\n .endm\n"

        /* The compiler calls a helper where the ESP32 has an instruction. */
        ".macro mcs_inline name, lines:vararg\n"
        ".set .Linline\\name, 1\n"
        ".macro mcs_inline\\name\n \\lines\n .endm\n"
        ".endm\n"
        ".macro mcs_floats mnemonic\n"
        "wfr f0, a10\n wfr f1, a11\n \\mnemonic f0, f0, f1\n rfr a10, f0\n"
        ".endm\n"
        ".macro mcs_to_float mnemonic\n \\mnemonic f0, a10\n rfr a10, f0\n .endm\n"
        ".macro mcs_long_product\n"
        "mull a11, a11, a12\n mull a13, a13, a10\n add a11, a11, a13\n"
        "muluh a13, a10, a12\n mull a10, a10, a12\n add a11, a11, a13\n"
        ".endm\n"
        "mcs_inline __udivsi3, quou a10, a10, a11\n"
        "mcs_inline __divsi3, quos a10, a10, a11\n"
        "mcs_inline __umodsi3, remu a10, a10, a11\n"
        "mcs_inline __modsi3, rems a10, a10, a11\n"
        "mcs_inline __muldi3, mcs_long_product\n"
        "mcs_inline __addsf3, mcs_floats add.s\n"
        "mcs_inline __subsf3, mcs_floats sub.s\n"
        "mcs_inline __mulsf3, mcs_floats mul.s\n"
        "mcs_inline __floatsisf, mcs_to_float float.s\n"
        "mcs_inline __floatunsisf, mcs_to_float ufloat.s\n"

        /* The linker cannot relocate a CALL8, so every call is a long one. */
        ".irp name, " MCS_LIBRARY_FUNCTIONS "\n .set .Lthunked\\name, 1\n .endr\n"
        ".macro call8 target\n"
        ".ifdef .Linline\\target\n mcs_inline\\target\n .exitm\n .endif\n"
        ".ifdef .Lthunked\\target\n movi a8, mcs_thunk_\\target\n"
        ".else\n movi a8, \\target\n .endif\n"
        "callx8 a8\n"
        ".endm");
/* clang-format on */

#endif
