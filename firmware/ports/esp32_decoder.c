/* Decodes and runs trapped instructions, and the two scalar ones among them. */
#include <stddef.h>

#include "mcs_esp32_trap.h"

#define CACHE_ENTRIES 1024

typedef struct {
    int16_t step, least;
    int8_t places[13]; /* up to one below zero */
} field_t;

typedef struct {
    uint32_t address, next;
    mcs_behaviour_t run; /* null for an instruction that is not ours */
    int32_t operands[MCS_OPERANDS];
} decoded_t;

#define FIELD(name, is_register, step, least, ...) {step, least, {__VA_ARGS__, -1}},
static const field_t fields[] = {MCS_FIELDS(FIELD){0, 0, {-1}}};
static decoded_t cache[CACHE_ENTRIES];

/* From halfwords, as a longer product would trap again. */
static uint32_t high_word(uint32_t left, uint32_t right) {
    const uint32_t first =
        (left >> 16) * (right & 0xFFFF) + ((left & 0xFFFF) * (right & 0xFFFF) >> 16);
    const uint32_t second = (left & 0xFFFF) * (right >> 16) + (first & 0xFFFF);
    return (left >> 16) * (right >> 16) + (first >> 16) + (second >> 16);
}

static void muluh(const int32_t *x) {
    mcs_trap.a[x[0]] = high_word(mcs_trap.a[x[1]], mcs_trap.a[x[2]]);
}

static void mulsh(const int32_t *x) {
    const uint32_t left = mcs_trap.a[x[1]], right = mcs_trap.a[x[2]];
    mcs_trap.a[x[0]] = high_word(left, right) - (left >> 31 ? right : 0) - (right >> 31 ? left : 0);
}

static const mcs_opcode_t scalar_opcodes[] = {MCS_SCALAR_OPCODES(MCS_OPCODE){NULL, 0, {0}}};

static bool matches(const mcs_opcode_t *opcode, uint32_t word, int32_t *operands) {
    if (opcode->bits & ~word) {
        return false;
    }
    for (int i = 0; i < MCS_OPERANDS; ++i) {
        const field_t *field = &fields[opcode->fields[i]];
        int32_t value = 0, span = field->step;
        for (const int8_t *place = field->places; *place >= 0; ++place, span *= 2) {
            value += word >> *place & 1 ? span : 0;
            word &= ~(UINT32_C(1) << *place);
        }
        operands[i] = value < field->least + span ? value : value - span;
    }
    return word == opcode->bits;
}

static mcs_behaviour_t find(const mcs_opcode_t *opcodes, uint32_t word, int32_t *operands) {
    while (opcodes && opcodes->run && !matches(opcodes, word, operands)) {
        ++opcodes;
    }
    return opcodes ? opcodes->run : NULL;
}

static __attribute__((noinline)) void decode(uint32_t address, decoded_t *decoded) {
    const uint8_t *bytes = (const uint8_t *)address;
    const bool is_long = (bytes[0] & 14) == 14;
    const uint32_t word = bytes[0] | (uint32_t)bytes[1] << 8 | (uint32_t)bytes[2] << 16 |
                          (is_long ? (uint32_t)bytes[3] << 24 : 0);
    decoded->address = address;
    decoded->next = address + 3 + is_long;
    decoded->run = find(scalar_opcodes, word, decoded->operands);
    decoded->run = decoded->run ? decoded->run : find(mcs_vector_opcodes, word, decoded->operands);
}

/* The core takes a loop's back edge only for instructions that it ran itself. */
static uint32_t at_loop_end(uint32_t address) {
    uint32_t count;
    __asm__ volatile("rsr.lcount %0" : "=r"(count));
    if (count != 0) {
        __asm__ volatile("wsr.lcount %1\n rsr.lbeg %0" : "=r"(address) : "r"(count - 1));
    }
    return address;
}

uint32_t mcs_emulate(void) {
    uint32_t loop_end;
    __asm__ volatile("rsr.lend %0" : "=r"(loop_end));
    for (uint32_t count = 0;; ++count) {
        decoded_t *decoded = &cache[mcs_trap.pc / 2 % CACHE_ENTRIES];
        if (decoded->address != mcs_trap.pc) {
            decode(mcs_trap.pc, decoded);
        }
        if (decoded->run == NULL) {
            return count;
        }
        decoded->run(decoded->operands);
        mcs_trap.pc = decoded->next == loop_end ? at_loop_end(loop_end) : decoded->next;
    }
}
