/* Int8 dense layers on the MAC16 unit of the ESP32 and the S3, whose operands are halfwords.
 *
 * A halfword of weights is 256 times an odd one, plus the even one before it, which is stored plus
 * 128. It is multiplied as it is, and again with the odd one masked away. The inputs are staged so
 * that the two products add up to 256 times what is wanted. */
#ifndef MCS_DENSE_MAC16_H
#define MCS_DENSE_MAC16_H

#include "mcs_folded.h"
#include "mcs_window.h"
#include "mcs_xtensa_routine.h"

typedef struct {
    mcs_window_t window;
    mcs_folded_t finish;
    mcs_index_t rounds; /* of 16 weights, for each filter */
    mcs_index_t blocks;
} mcs_dense_mac16_t;

/* clang-format off */
#define MCS_MAC16_WORDS(count, words)                                                              \
    ".irp word, " words "\n"                                                                       \
    "l32i a6, a3, 4*\\word\n l32i a7, a2, 8*\\word\n l32i a8, a2, 8*\\word+4\n"                    \
    "mula.aa.ll a6, a7\n and a9, a6, a5\n mula.aa.hh a6, a7\n"                                     \
    "mula.aa.ll a9, a8\n mula.aa.hh a9, a8\n"                                                      \
    ".endr\n"                                                                                      \
    "addi a2, a2, 8*" count "\n addi a3, a3, 4*" count "\n"

MCS_SHARED int32_t mcs_mac16_dot(const uint8_t *staged, mcs_source_t weights, mcs_index_t rounds) {
    MCS_ROUTINE(staged, weights, rounds, 0x00FF00FF,
            "movi a6, 0\n wsr.acclo a6\n wsr.acchi a6\n"
            "bbci a4, 0, 2f\n"
            MCS_MAC16_WORDS("4", "0, 1, 2, 3")
            "2: srli a4, a4, 1\n"
            "loopnez a4, 1f\n"
            MCS_MAC16_WORDS("8", "0, 1, 2, 3, 4, 5, 6, 7")
            "1: rsr.acclo a2\n rsr.acchi a3\n ssai 8\n src a2, a3, a2");
    return (int32_t)a2;
}
/* clang-format on */

/* Returns the sum of the even inputs. The odd ones are staged less 127, which the biases account
 * for. */
MCS_INLINE int32_t mcs_mac16_stage(mcs_source_t pixel, mcs_index_t count, mcs_index_t rounds,
                                   uint8_t *staged) {
    int32_t sum = 0;
    for (mcs_index_t pair = 0; pair < 8 * rounds; ++pair) {
        const bool is_whole = count % 16 == 0;
        const int32_t even = is_whole || 2 * pair < count ? MCS_READ(int8_t, pixel, 2 * pair) : 0;
        const int32_t odd =
            (is_whole || 2 * pair + 1 < count ? MCS_READ(int8_t, pixel, 2 * pair + 1) : 0) - 127;
        MCS_WRITE(int16_t, staged, 2 * pair - pair % 2) = (int16_t)odd;
        MCS_WRITE(int16_t, staged, 2 * pair - pair % 2 + 2) = (int16_t)(256 * even - odd);
        sum += even;
    }
    return sum;
}

MCS_INLINE void mcs_dense_mac16_row(const mcs_dense_mac16_t *dense, mcs_index_t block,
                                    mcs_index_t row, uint8_t *output, mcs_source_t input,
                                    mcs_source_t weights, mcs_source_t constants,
                                    uint8_t *scratch) {
    const mcs_window_t *window = &dense->window;
    const mcs_index_t channels = window->output_channels / dense->blocks;
    mcs_source_t pixel = input;
    mcs_window_row(window, input, row, 0, &pixel);
    const int32_t excess =
        128 * mcs_mac16_stage(pixel, window->input_channels, dense->rounds, scratch);
    output = mcs_window_output(window, output, row);
    for (mcs_index_t channel = block * channels; channel < (block + 1) * channels; ++channel) {
        const mcs_source_t own = constants + channel * mcs_folded_bytes(&dense->finish);
        const int32_t sum =
            mcs_mac16_dot(scratch, weights + channel * 16 * dense->rounds, dense->rounds);
        output[channel] = mcs_folded_output(
            &dense->finish, mcs_folded_scaling(&dense->finish, own),
            mcs_add_wrapping(mcs_add_wrapping(sum, -excess), MCS_READ(int32_t, own, 0)));
    }
}

#endif
