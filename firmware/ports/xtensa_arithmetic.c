/* Debian's Xtensa compiler is the ESP8266's, and its libgcc leaves out what that chip has in ROM.
 * The emulated core has instructions for most of it, as an ESP32 does, but the assembler does not
 * know them, so they are spelt out as bytes. */
#include <math.h>
#include <stdint.h>

__asm__(".macro rrr op2, op1, r, s, t\n"
        ".byte \\t << 4, \\r << 4 | \\s, \\op2 << 4 | \\op1\n"
        ".endm\n"
        ".macro begin name\n"
        ".section .text.\\name, \"ax\"\n"
        ".balign 4\n"
        ".global \\name\n"
        "\\name:\n"
        ".endm\n"
        ".macro to_float f, a\n rrr 15, 10, \\f, \\a, 5\n .endm\n"
        ".macro return_float\n rrr 15, 10, 2, 0, 4\n ret\n .endm\n"

        ".macro integers name, op2\n"
        "begin \\name\n rrr \\op2, 2, 2, 2, 3\n ret\n"
        ".endm\n"
        ".macro floats name, op2\n"
        "begin \\name\n to_float 0, 2\n to_float 1, 3\n rrr \\op2, 10, 0, 0, 1\n return_float\n"
        ".endm\n"
        ".macro conversion name, op2\n"
        "begin \\name\n rrr \\op2, 10, 0, 2, 0\n return_float\n"
        ".endm\n"

        "integers __udivsi3, 12\n"
        "integers __divsi3, 13\n"
        "integers __umodsi3, 14\n"
        "floats __addsf3, 0\n"
        "floats __subsf3, 1\n"
        "floats __mulsf3, 2\n"
        "conversion __floatsisf, 12\n"
        "conversion __floatunsisf, 13\n"
        ".text");

#ifdef __XTENSA_WINDOWED_ABI__
/* C would get the other calling convention than the library's. logf passes only infinities and NaN.
 */
__asm__("begin __truncdfsf2\n"
        "extui a4, a3, 20, 11\n addmi a4, a4, -2048\n beqi a4, -1, 1f\n ill\n"
        "1: slli a2, a3, 4\n srli a2, a2, 1\n extui a3, a3, 31, 1\n slli a3, a3, 31\n"
        "or a2, a2, a3\n ret\n"
        ".text");
#else
uint64_t __muldi3(uint64_t left, uint64_t right) {
    const uint32_t a = (uint32_t)left, b = (uint32_t)right;
    const uint32_t first = (a >> 16) * (b & 0xFFFF) + ((a & 0xFFFF) * (b & 0xFFFF) >> 16);
    const uint32_t second = (a & 0xFFFF) * (b >> 16) + (first & 0xFFFF);
    const uint32_t high = (a >> 16) * (b >> 16) + (first >> 16) + (second >> 16) +
                          a * (uint32_t)(right >> 32) + b * (uint32_t)(left >> 32);
    return (uint64_t)high << 32 | a * b;
}

/* Only logf needs this, for its special values. */
float __truncdfsf2(double value) {
    const union {
        double real;
        uint64_t bits;
    } given = {value};
    const int exponent = (int)(given.bits >> 52 & 0x7FF);
    const uint64_t fraction = given.bits & ((UINT64_C(1) << 52) - 1);
    const float magnitude = exponent == 0x7FF && fraction != 0
                                ? NAN
                                : ldexpf((float)(fraction | UINT64_C(1) << 52), exponent - 1075);
    return given.bits >> 63 ? -magnitude : magnitude;
}
#endif

int64_t __divdi3(int64_t left, int64_t right) {
    const uint64_t divisor = right < 0 ? 0 - (uint64_t)right : (uint64_t)right;
    uint64_t quotient = left < 0 ? 0 - (uint64_t)left : (uint64_t)left, rest = 0;
    for (int bit = 0; bit < 64; ++bit) {
        rest = rest << 1 | quotient >> 63;
        quotient <<= 1;
        if (rest >= divisor) {
            rest -= divisor;
            ++quotient;
        }
    }
    return (int64_t)((left < 0) != (right < 0) ? 0 - quotient : quotient);
}
