/* The main loops of mcs_packed.h in assembly for the ESP32 and the S3. Their sums, operands and
 * pointers take every register, so compilers spill. They never wait for a load or a product. */
#ifndef MCS_LX6_H
#define MCS_LX6_H

#include "mcs_xtensa_routine.h"

typedef struct {
    uint32_t starts[2];
    const uint8_t *staged;
    mcs_index_t depth, is_first;
    uint32_t mask;
    uint8_t *totals, *end;
} mcs_lx6_tiles_t;

/* clang-format off */
/* One lane. The weight is in `w`, and the next is loaded into the other register. */
#define MCS_LANE(first, second, w, other, between)                                                 \
    "mull " other ", a6, " w "\n mull " w ", a7, " w "\n add " first ", " first ", " other "\n"    \
    between "add " second ", " second ", " w "\n"
#define MCS_STEP(at, before_last)                                                                  \
    MCS_LANE("a8", "a9", "a4", "a5", "l8ui a5, a3, 4*" at "+1\n")                                  \
    MCS_LANE("a10", "a11", "a5", "a4", "l8ui a4, a3, 4*" at "+2\n")                                \
    MCS_LANE("a12", "a13", "a4", "a5", "l8ui a5, a3, 4*" at "+3\n")                                \
    MCS_LANE("a14", "a15", "a5", "a4", "l8ui a4, a3, 4*" at "+4\n"                                 \
             "l32i a6, a2, 8*" at "+8\n l32i a7, a2, 8*" at "+12\n" before_last)
/* Parts a lane's two words into three sums, as mcs_triple_tiles does. */
#define MCS_PART(first, second, lane, keep)                                                        \
    "extui a4, " first ", 21, 11\n slli a5, a4, 10\n sub " second ", " second ", a5\n"             \
    "extui a5, " second ", 21, 11\n slli a5, a5, 11\n add a4, a4, a5\n"                            \
    "and " first ", " first ", a7\n and " second ", " second ", a7\n"                              \
    keep(first, "12*" lane) keep("a4", "12*" lane "+4") keep(second, "12*" lane "+8")
#define MCS_PARTS(keep)                                                                            \
    MCS_PART("a8", "a9", "0", keep) MCS_PART("a10", "a11", "1", keep)                              \
    MCS_PART("a12", "a13", "2", keep) MCS_PART("a14", "a15", "3", keep)
#define MCS_SET_TOTAL(sum, at) "s32i " sum ", a6, " at "\n"
#define MCS_ADD_TOTAL(sum, at) "l32i a5, a6, " at "\n add a5, a5, " sum "\n s32i a5, a6, " at "\n"

/* a2 staged words, a3 weights, a6 and a7 a step's inputs, a8-a15 the sums, and m1 `tiles`. It loads
 * one weight and one step more than it uses. */
MCS_SHARED void mcs_lx6_tiles(mcs_lx6_tiles_t *tiles, mcs_source_t weights) {
    MCS_ROUTINE(tiles, weights, 0, 0,
            "wsr.m1 a2\n"
            "1: l32i a8, a2, 0\n l32i a9, a2, 4\n l32i a5, a2, 12\n l32i a2, a2, 8\n"
            "mov a10, a8\n mov a11, a9\n mov a12, a8\n mov a13, a9\n mov a14, a8\n mov a15, a9\n"
            "l8ui a4, a3, 0\n l32i a6, a2, 0\n l32i a7, a2, 4\n"
            "bbci a5, 1, 5f\n"
            "wsr.acclo a5\n"
            MCS_STEP("0", "") MCS_STEP("1", "addi a2, a2, 16\n addi a3, a3, 8\n")
            "rsr.acclo a5\n"
            "5: srli a5, a5, 2\n"
            "loopnez a5, 2f\n"
            MCS_STEP("0", "") MCS_STEP("1", "") MCS_STEP("2", "")
            MCS_STEP("3", "addi a2, a2, 32\n addi a3, a3, 16\n")
            "2: rsr.m1 a2\n"
            "l32i a5, a2, 16\n l32i a7, a2, 20\n l32i a6, a2, 24\n"
            "beqz a5, 3f\n"
            MCS_PARTS(MCS_SET_TOTAL)
            "j 4f\n"
            "3:\n" MCS_PARTS(MCS_ADD_TOTAL)
            "4: l32i a7, a2, 28\n addi a6, a6, 48\n s32i a6, a2, 24\n"
            "sub a7, a7, a6\n bnez a7, 1b");
}

/* As mcs_triple_stage, for so many rounds of four values. */
MCS_SHARED void mcs_lx6_stage(uint32_t *input_sums, const mcs_source_t *pixels, uint8_t *staged,
                              mcs_index_t rounds) {
    MCS_ROUTINE(input_sums, pixels, staged, rounds,
            "l32i a6, a3, 0\n l32i a7, a3, 4\n l32i a8, a3, 8\n l32i a9, a2, 0\n l32i a10, a2, 4\n"
            "loop a5, 1f\n"
            ".irp at, 0, 1, 2, 3\n"
            "l8ui a12, a7, \\at\n l8ui a11, a6, \\at\n l8ui a13, a8, \\at\n"
            "sext a12, a12, 7\n sext a11, a11, 7\n sext a13, a13, 7\n"
            "slli a14, a12, 21\n slli a12, a12, 10\n add a11, a11, a14\n add a13, a13, a12\n"
            "s32i a11, a4, 8*\\at\n s32i a13, a4, 8*\\at+4\n add a9, a9, a11\n add a10, a10, a13\n"
            ".endr\n"
            "addi a6, a6, 4\n addi a7, a7, 4\n addi a8, a8, 4\n addi a4, a4, 32\n"
            "1: s32i a9, a2, 0\n s32i a10, a2, 4");
}
/* clang-format on */

MCS_INLINE void mcs_lx6_triple_fours(const mcs_chunk_t *chunk, mcs_source_t weights,
                                     uint8_t *totals, mcs_index_t count) {
    mcs_lx6_tiles_t tiles = {
        {MCS_TRIPLE_OFFSET - 128 * chunk->input_sums[0],
         MCS_TRIPLE_OFFSET * (1 + (1 << 10)) - 128 * chunk->input_sums[1]},
        chunk->staged,
        chunk->depth,
        chunk->is_first,
        (UINT32_C(1) << MCS_TRIPLE_BITS) - 1,
        totals,
        totals + 12 * MCS_PACKED_LANES * count,
    };
    mcs_lx6_tiles(&tiles, weights);
}

#endif
