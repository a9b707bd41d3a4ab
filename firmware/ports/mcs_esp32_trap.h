/* Runs the instructions that QEMU's stock core lacks, from its illegal-instruction exception. */
#ifndef MCS_ESP32_TRAP_H
#define MCS_ESP32_TRAP_H

#include <stdbool.h>
#include <stdint.h>

#include "mcs_esp32_opcodes.h"

/* The vectors in esp32.c know the order of these members. */
typedef struct {
    uint32_t a[16];
    uint32_t pc, sar, cause;
    uint32_t entry_ticks, exit_ticks;
} mcs_trap_t;

extern mcs_trap_t mcs_trap;

#define MCS_OPERANDS 5

/* The operands are in the assembler's order. */
typedef void (*mcs_behaviour_t)(const int32_t *operands);

#define MCS_FIELD_NAME(name, ...) MCS_FIELD_##name,
enum {
    MCS_FIELDS(MCS_FIELD_NAME) MCS_FIELD_NONE
};

typedef struct {
    mcs_behaviour_t run;
    uint32_t bits;
    uint8_t fields[MCS_OPERANDS];
} mcs_opcode_t;

#define MCS_OPCODE(function, mnemonic, bits, a, b, c, d, e)                                        \
    {function, bits, {MCS_FIELD_##a, MCS_FIELD_##b, MCS_FIELD_##c, MCS_FIELD_##d, MCS_FIELD_##e}},

/* It ends with one that has no function. Only the S3's twin has it. */
extern const mcs_opcode_t mcs_vector_opcodes[] __attribute__((weak));

/* Runs the instruction at `pc` and any such that follow it, and returns how many that was. */
uint32_t mcs_emulate(void);

/* Reports a fault of the current instruction, with the chip's code for its cause. */
void mcs_trap_fault(uint32_t cause) __attribute__((noreturn));

#define MCS_CAUSE_ILLEGAL 0
#define MCS_CAUSE_ALIGNMENT 9
/* Our own: the sources disagree on what the chip gives. */
#define MCS_CAUSE_SATURATION 64

#endif
