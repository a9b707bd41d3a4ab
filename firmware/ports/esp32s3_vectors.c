/* What the S3's vector instructions do, for those that our kernels use.
 *
 * It is stricter than the chip. An address whose low bits the chip would drop faults, and so does a
 * sum that would saturate. Where a result that is read out would, it is rubbish instead. */
#include <stddef.h>

#include "mcs_esp32_trap.h"

#define RUBBISH 0x5A5A
#define ADDRESS(operand) mcs_trap.a[operand]
#define EACH(i, count) _Pragma("GCC unroll 16") for (int i = 0; i < (count); ++i)

typedef union {
    int8_t s8[16];
    int16_t s16[8];
    uint32_t words[4];
} __attribute__((may_alias)) vector_t;

static vector_t q[8];
static uint32_t sar_byte;
static int32_t accx;
/* QACC is 16 lanes of 20 bits, or 8 of 40. Our kernels clear it before they change the width. */
static int32_t narrow_lanes[16];
static int64_t wide_lanes[8];
static int lane_bits;

static inline void require(bool condition, uint32_t cause) {
    if (!condition) {
        mcs_trap_fault(cause);
    }
}

static inline void copy_words(uint32_t *target, const uint32_t *source, int count) {
    EACH(i, count) {
        target[i] = source[i];
    }
}

static inline uint32_t *at(uint32_t address, uint32_t bytes) {
    require(address % bytes == 0, MCS_CAUSE_ALIGNMENT);
    return (uint32_t *)address;
}

/* The memory at a register, which then moves on. */
static inline uint32_t *stepping(int32_t operand, uint32_t bytes, int32_t step) {
    uint32_t *place = at(ADDRESS(operand), bytes);
    ADDRESS(operand) += (uint32_t)step;
    return place;
}

static inline void load_next(const int32_t *x, int32_t step) {
    copy_words(q[x[0]].words, stepping(x[1], 16, step), 4);
}

static void load(const int32_t *x) {
    load_next(x, x[2]);
}

static void load_around(const int32_t *x) {
    sar_byte = ADDRESS(x[1]) % 16;
    copy_words(q[x[0]].words, at(ADDRESS(x[1]) - sar_byte, 16), 4);
    ADDRESS(x[1]) += (uint32_t)x[2];
}

static void load_low(const int32_t *x) {
    copy_words(q[x[0]].words, stepping(x[1], 8, x[2]), 2);
}

static void load_high(const int32_t *x) {
    copy_words(q[x[0]].words + 2, stepping(x[1], 8, x[2]), 2);
}

static void load_byte(const int32_t *x) {
    EACH(i, 4) {
        q[x[0]].words[i] = *(const uint8_t *)ADDRESS(x[1]) * UINT32_C(0x01010101);
    }
}

static void load_beside(const int32_t *x) {
    copy_words(q[x[0]].words, at(ADDRESS(x[1]) + (uint32_t)x[2], 16), 4);
}

static void store(const int32_t *x) {
    copy_words(stepping(x[1], 16, x[2]), q[x[0]].words, 4);
}

static void store_low(const int32_t *x) {
    copy_words(stepping(x[1], 8, x[2]), q[x[0]].words, 2);
}

static void store_high(const int32_t *x) {
    copy_words(stepping(x[1], 8, x[2]), q[x[0]].words + 2, 2);
}

static void move_word(const int32_t *x) {
    ADDRESS(x[1]) = q[x[0]].words[x[2]];
}

static void set_byte_shift(const int32_t *x) {
    sar_byte = ADDRESS(x[0]) % 16;
}

typedef union {
    int8_t s8[32];
    int16_t s16[16];
    uint32_t words[8];
} pair_t;

static inline void join(pair_t *pair, int32_t low, int32_t high) {
    copy_words(pair->words, q[low].words, 4);
    copy_words(pair->words + 4, q[high].words, 4);
}

static void shift_bytes(const int32_t *x) {
    pair_t pair;
    join(&pair, x[1], x[2]);
    const int8_t *first = pair.s8 + sar_byte;
    EACH(i, 16) {
        q[x[0]].s8[i] = first[i];
    }
}

/* Lane i of the two registers, taken as one of twice the length, gets the lane `source`. */
#define SHUFFLE(name, lanes, count, source)                                                        \
    static void name(const int32_t *x) {                                                           \
        pair_t pair;                                                                               \
        vector_t *targets[2] = {&q[x[0]], &q[x[1]]};                                               \
        join(&pair, x[0], x[1]);                                                                   \
        _Pragma("GCC unroll 32") for (int i = 0; i < 2 * count; ++i) {                             \
            targets[i / count]->lanes[i % count] = pair.lanes[source];                             \
        }                                                                                          \
    }

SHUFFLE(zip_8, s8, 16, i % 2 * 16 + i / 2)
SHUFFLE(zip_16, s16, 8, i % 2 * 8 + i / 2)
SHUFFLE(unzip_8, s8, 16, i % 16 * 2 + i / 16)
SHUFFLE(unzip_16, s16, 8, i % 8 * 2 + i / 8)

static inline int32_t unsaturated_16(int32_t value) {
    require(value == (int16_t)value, MCS_CAUSE_SATURATION);
    return value;
}

/* A result that is too wide loses its high bits. */
#define LANEWISE(name, lanes, count, result)                                                       \
    static void name(const int32_t *x) {                                                           \
        vector_t *target = &q[x[0]], *left = &q[x[1]], *right = &q[x[2]];                          \
        EACH(i, count) {                                                                           \
            const int32_t a = (int32_t)left->lanes[i], b = (int32_t)right->lanes[i];               \
            target->lanes[i] = (__typeof__(target->lanes[i]))(result);                             \
        }                                                                                          \
    }

/* clang-format off */
LANEWISE(and_bits, words, 4, a & b)
LANEWISE(xor_bits, words, 4, a ^ b)
LANEWISE(add_16, s16, 8, unsaturated_16(a + b))
LANEWISE(multiply_16, s16, 8, a * b >> mcs_trap.sar)
LANEWISE(max_8, s8, 16, a > b ? a : b)
LANEWISE(min_8, s8, 16, a < b ? a : b)
LANEWISE(max_16, s16, 8, a > b ? a : b)
LANEWISE(min_16, s16, 8, a < b ? a : b)
LANEWISE(less_8, s8, 16, -(a < b))
LANEWISE(less_16, s16, 8, -(a < b))
/* clang-format on */

static void zero(const int32_t *x) {
    EACH(i, 4) {
        q[x[0]].words[i] = 0;
    }
}

static void zero_sum(const int32_t *x) {
    (void)x;
    accx = 0;
}

/* ACCX has 40 bits, of which our kernels need and read 32. */
static inline void add_dot(const vector_t *left, const vector_t *right) {
    int32_t sum = 0;
    EACH(i, 16) {
        sum += left->s8[i] * right->s8[i];
    }
    require(!__builtin_add_overflow(accx, sum, &accx), MCS_CAUSE_SATURATION);
}

static void dot_and_load(const int32_t *x) {
    add_dot(&q[x[3]], &q[x[4]]);
    load_next(x, x[2]);
}

static void read_sum(const int32_t *x) {
    ADDRESS(x[0]) = (uint32_t)accx;
}

static void zero_lanes(const int32_t *x) {
    (void)x;
    lane_bits = 0;
}

static inline void use_lanes(int bits) {
    if (lane_bits != bits) {
        require(lane_bits == 0, MCS_CAUSE_ILLEGAL);
        EACH(i, 8) {
            wide_lanes[i] = narrow_lanes[i] = narrow_lanes[i + 8] = 0;
        }
        lane_bits = bits;
    }
}

/* With a stride of 0, one factor serves every lane. The least value counts as saturated too. */
static inline void add_narrow(const int8_t *values, const int8_t *factors, int stride) {
    uint32_t excess = 0;
    use_lanes(20);
    EACH(i, 16) {
        const int32_t sum = narrow_lanes[i] += values[i] * factors[i * stride];
        excess |= (uint32_t)(sum < 0 ? -sum : sum);
    }
    require(excess >> 19 == 0, MCS_CAUSE_SATURATION);
}

static inline void add_wide(const int16_t *values, const int16_t *factors, int stride) {
    uint32_t excess = 0;
    use_lanes(40);
    EACH(i, 8) {
        const int64_t sum = wide_lanes[i] += values[i] * factors[i * stride];
        excess |= (uint32_t)(sum >> 32) + 128;
    }
    require(excess >> 8 == 0, MCS_CAUSE_SATURATION);
}

static void products_8(const int32_t *x) {
    add_narrow(q[x[0]].s8, q[x[1]].s8, 1);
}

static void products_8_and_load(const int32_t *x) {
    products_8(x + 3);
    load_next(x, x[2]);
}

static void products_16_and_load(const int32_t *x) {
    add_wide(q[x[3]].s16, q[x[4]].s16, 1);
    load_next(x, x[2]);
}

static void multiples_8_and_load(const int32_t *x) {
    add_narrow(q[x[2]].s8, &q[x[3]].s8[x[4]], 0);
    load_next(x, 16);
}

static void multiples_16(const int32_t *x) {
    add_wide(q[x[0]].s16, &q[x[1]].s16[x[2]], 0);
}

static void multiples_16_and_load(const int32_t *x) {
    multiples_16(x + 2);
    load_next(x, 16);
}

static void shift_lanes(const int32_t *x) {
    const uint32_t bits = ADDRESS(x[1]);
    use_lanes(40);
    require(bits < 32, MCS_CAUSE_ILLEGAL);
    EACH(i, 8) {
        const int64_t value = wide_lanes[i] >>= bits % 32;
        q[x[0]].s16[i] = value > INT16_MIN && value <= INT16_MAX ? (int16_t)value : RUBBISH;
    }
}

/* Each half of QACC is five words, with its lanes end to end from the lowest bit. */
static inline void store_lanes(const int32_t *x, int half, int first_word, int count) {
    uint32_t words[5] = {0, 0, 0, 0, 0};
    use_lanes(20);
    EACH(i, 8) {
        const uint32_t lane = (uint32_t)narrow_lanes[8 * half + i] & 0xFFFFF;
        words[20 * i / 32] |= lane << 20 * i % 32;
        if (20 * i % 32 > 12) {
            words[20 * i / 32 + 1] |= lane >> (32 - 20 * i % 32);
        }
    }
    copy_words(stepping(x[0], 4 * (uint32_t)count, x[1]), words + first_word, count);
}

static void store_low_lanes(const int32_t *x) {
    store_lanes(x, 0, 0, 4);
}

static void store_low_lanes_end(const int32_t *x) {
    store_lanes(x, 0, 4, 1);
}

static void store_high_lanes(const int32_t *x) {
    store_lanes(x, 1, 0, 4);
}

static void store_high_lanes_end(const int32_t *x) {
    store_lanes(x, 1, 4, 1);
}

const mcs_opcode_t mcs_vector_opcodes[] = {MCS_VECTOR_OPCODES(MCS_OPCODE){NULL, 0, {0}}};
