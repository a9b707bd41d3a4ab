/* The encodings of the ESP32's instructions that our code uses and Debian's assembler lacks. The
 * twins' macros and their decoder are both made from these lists. */
#ifndef MCS_ESP32_OPCODES_H
#define MCS_ESP32_OPCODES_H

/* clang-format off */

/* Where an operand goes: its name, whether it is a register, the step and the least of its values,
 * and the instruction's bits that hold it, from its lowest. They count from a least that is above 0. */
#define MCS_FIELDS(X)                                                                              \
    X(R, 1, 1, 0, 12, 13, 14, 15)                                                                  \
    X(S, 1, 1, 0, 8, 9, 10, 11)                                                                    \
    X(T, 1, 1, 0, 4, 5, 6, 7)                                                                      \
    X(QU, 1, 1, 0, 15, 20, 21)                                                                     \
    X(QX, 1, 1, 0, 8, 9, 10)                                                                       \
    X(QY, 1, 1, 0, 11, 12, 14)                                                                     \
    X(QLOW, 1, 1, 0, 4, 5, 6)                                                                      \
    X(QHIGH, 1, 1, 0, 12, 13, 14)                                                                  \
    X(BITS_QX, 1, 1, 0, 4, 6, 7)                                                                   \
    X(BITS_QY, 1, 1, 0, 5, 10, 11)                                                                 \
    X(LONG_QU, 1, 1, 0, 19, 24, 25)                                                                \
    X(LONG_QX, 1, 1, 0, 14, 15, 0)                                                                 \
    X(LONG_QY, 1, 1, 0, 23, 12, 13)                                                                \
    X(STEP_4, 0, 4, -512, 8, 9, 10, 11, 12, 13, 14, 22)                                            \
    X(STEP_8, 0, 8, -1024, 8, 9, 10, 11, 12, 13, 14, 22)                                           \
    X(STEP_16, 0, 16, -2048, 8, 9, 10, 11, 12, 13, 14, 22)                                         \
    X(LONG_STEP, 0, 16, -512, 8, 9, 10, 11, 26, 27)                                                \
    X(OFFSET, 0, 16, -128, 8, 9, 10, 11)                                                           \
    X(WORD, 0, 1, 0, 10, 11)                                                                       \
    X(BYTE_LANE, 0, 1, 0, 20, 16, 17, 18)                                                          \
    X(HALF_LANE, 0, 1, 0, 15, 20, 21)                                                              \
    X(LONG_HALF_LANE, 0, 1, 0, 16, 17, 18)                                                         \
    X(FRAME, 0, 8, 0, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23)                              \
    X(SPILL, 0, 4, -64, 12, 13, 14, 15)                                                            \
    X(SIGN_BIT, 0, 1, 7, 4, 5, 6, 7)                                                               \
    X(ROTATION, 0, 1, -8, 4, 5, 6, 7)

/* Each has a mnemonic, its bits with every operand zero, and its operands. NONE, like an operand
 * that is left out, must be 0. QEMU's core runs these itself. */
#define MCS_STOCK_OPCODES(X)                                                                       \
    X(, "entry", 0x000036, S, FRAME, NONE, NONE, NONE)                                             \
    X(, "callx4", 0x0000D0, S, NONE, NONE, NONE, NONE)                                             \
    X(, "callx8", 0x0000E0, S, NONE, NONE, NONE, NONE)                                             \
    X(, "retw", 0x000090, NONE, NONE, NONE, NONE, NONE)                                            \
    X(, "movsp", 0x001000, T, S, NONE, NONE, NONE)                                                 \
    X(, "l32e", 0x090000, T, S, SPILL, NONE, NONE)                                                 \
    X(, "s32e", 0x490000, T, S, SPILL, NONE, NONE)                                                 \
    X(, "rfwo", 0x003400, NONE, NONE, NONE, NONE, NONE)                                            \
    X(, "rfwu", 0x003500, NONE, NONE, NONE, NONE, NONE)                                            \
    X(, "rotw", 0x408000, ROTATION, NONE, NONE, NONE, NONE)                                        \
    X(, "min", 0x430000, R, S, T, NONE, NONE)                                                      \
    X(, "max", 0x530000, R, S, T, NONE, NONE)                                                      \
    X(, "sext", 0x230000, R, S, SIGN_BIT, NONE, NONE)                                              \
    X(, "clamps", 0x330000, R, S, SIGN_BIT, NONE, NONE)                                            \
    X(, "quou", 0xC20000, R, S, T, NONE, NONE)                                                     \
    X(, "quos", 0xD20000, R, S, T, NONE, NONE)                                                     \
    X(, "remu", 0xE20000, R, S, T, NONE, NONE)                                                     \
    X(, "rems", 0xF20000, R, S, T, NONE, NONE)                                                     \
    X(, "mula.aa.ll", 0x780004, S, T, NONE, NONE, NONE)                                            \
    X(, "mula.aa.lh", 0x7A0004, S, T, NONE, NONE, NONE)                                            \
    X(, "mula.aa.hh", 0x7B0004, S, T, NONE, NONE, NONE)                                            \
    X(, "wfr", 0xFA0050, R, S, NONE, NONE, NONE)                                                   \
    X(, "rfr", 0xFA0040, R, S, NONE, NONE, NONE)                                                   \
    X(, "add.s", 0x0A0000, R, S, T, NONE, NONE)                                                    \
    X(, "sub.s", 0x1A0000, R, S, T, NONE, NONE)                                                    \
    X(, "mul.s", 0x2A0000, R, S, T, NONE, NONE)                                                    \
    X(, "float.s", 0xCA0000, R, S, NONE, NONE, NONE)                                               \
    X(, "ufloat.s", 0xDA0000, R, S, NONE, NONE, NONE)                                              \
    X(, "rsr.lbeg", 0x030000, T, NONE, NONE, NONE, NONE)                                           \
    X(, "rsr.lend", 0x030100, T, NONE, NONE, NONE, NONE)                                           \
    X(, "rsr.lcount", 0x030200, T, NONE, NONE, NONE, NONE)                                         \
    X(, "wsr.lcount", 0x130200, T, NONE, NONE, NONE, NONE)                                         \
    X(, "rsr.acclo", 0x031000, T, NONE, NONE, NONE, NONE)                                          \
    X(, "wsr.acclo", 0x131000, T, NONE, NONE, NONE, NONE)                                          \
    X(, "rsr.acchi", 0x031100, T, NONE, NONE, NONE, NONE)                                          \
    X(, "wsr.acchi", 0x131100, T, NONE, NONE, NONE, NONE)                                          \
    X(, "rsr.m0", 0x032000, T, NONE, NONE, NONE, NONE)                                             \
    X(, "wsr.m0", 0x132000, T, NONE, NONE, NONE, NONE)                                             \
    X(, "rsr.m1", 0x032100, T, NONE, NONE, NONE, NONE)                                             \
    X(, "wsr.m1", 0x132100, T, NONE, NONE, NONE, NONE)                                             \
    X(, "rsr.windowbase", 0x034800, T, NONE, NONE, NONE, NONE)                                     \
    X(, "wsr.windowbase", 0x134800, T, NONE, NONE, NONE, NONE)                                     \
    X(, "wsr.windowstart", 0x134900, T, NONE, NONE, NONE, NONE)                                    \
    X(, "wsr.cpenable", 0x13E000, T, NONE, NONE, NONE, NONE)

/* These trap, and the function of the first name runs them. */
#define MCS_SCALAR_OPCODES(X)                                                                      \
    X(mulsh, "mulsh", 0xB20000, R, S, T, NONE, NONE)                                               \
    X(muluh, "muluh", 0xA20000, R, S, T, NONE, NONE)

/* So do these, of the S3's vector unit. */
#define MCS_VECTOR_OPCODES(X)                                                                      \
    X(load, "ee.vld.128.ip", 0x830004, QU, T, STEP_16, NONE, NONE)                                 \
    X(load_around, "ee.ld.128.usar.ip", 0x810004, QU, T, STEP_16, NONE, NONE)                      \
    X(load_low, "ee.vld.l.64.ip", 0x890004, QU, T, STEP_8, NONE, NONE)                             \
    X(load_high, "ee.vld.h.64.ip", 0x880004, QU, T, STEP_8, NONE, NONE)                            \
    X(load_byte, "ee.vldbc.8", 0xCD3B04, QU, T, NONE, NONE, NONE)                                  \
    X(load_beside, "ld.qr", 0xCD2004, QU, T, OFFSET, NONE, NONE)                                   \
    X(store, "ee.vst.128.ip", 0x8A0004, QU, T, STEP_16, NONE, NONE)                                \
    X(store_low, "ee.vst.l.64.ip", 0x840004, QU, T, STEP_8, NONE, NONE)                            \
    X(store_high, "ee.vst.h.64.ip", 0x8B0004, QU, T, STEP_8, NONE, NONE)                           \
    X(move_word, "ee.movi.32.a", 0xCD7104, QU, T, WORD, NONE, NONE)                                \
    X(set_byte_shift, "wur.sar_byte", 0xF30D00, T, NONE, NONE, NONE, NONE)                         \
    X(shift_bytes, "ee.src.q", 0xCC0304, QLOW, QHIGH, QU, NONE, NONE)                              \
    X(zip_8, "ee.vzip.8", 0xCC03D4, QHIGH, QU, NONE, NONE, NONE)                                   \
    X(zip_16, "ee.vzip.16", 0xCC03B4, QHIGH, QU, NONE, NONE, NONE)                                 \
    X(unzip_8, "ee.vunzip.8", 0xCC03A4, QHIGH, QU, NONE, NONE, NONE)                               \
    X(unzip_16, "ee.vunzip.16", 0xCC0384, QHIGH, QU, NONE, NONE, NONE)                             \
    X(zero, "ee.zero.q", 0xCD7FA4, QU, NONE, NONE, NONE, NONE)                                     \
    X(and_bits, "ee.andq", 0xCD3004, QU, BITS_QX, BITS_QY, NONE, NONE)                             \
    X(xor_bits, "ee.xorq", 0xCD3104, QU, BITS_QX, BITS_QY, NONE, NONE)                             \
    X(add_16, "ee.vadds.s16", 0x8E0064, QU, QX, QY, NONE, NONE)                                    \
    X(multiply_16, "ee.vmul.s16", 0x8E2084, QU, QX, QY, NONE, NONE)                                \
    X(max_8, "ee.vmax.s8", 0x8E2044, QU, QX, QY, NONE, NONE)                                       \
    X(min_8, "ee.vmin.s8", 0x8E2074, QU, QX, QY, NONE, NONE)                                       \
    X(max_16, "ee.vmax.s16", 0x8E2024, QU, QX, QY, NONE, NONE)                                     \
    X(min_16, "ee.vmin.s16", 0x8E2054, QU, QX, QY, NONE, NONE)                                     \
    X(less_8, "ee.vcmp.lt.s8", 0x8E2014, QU, QX, QY, NONE, NONE)                                   \
    X(less_16, "ee.vcmp.lt.s16", 0x8E00F4, QU, QX, QY, NONE, NONE)                                 \
    X(zero_sum, "ee.zero.accx", 0x250804, NONE, NONE, NONE, NONE, NONE)                            \
    X(dot_and_load, "ee.vmulas.s8.accx.ld.ip", 0xF002000E, LONG_QU, T, LONG_STEP, LONG_QX, LONG_QY) \
    X(read_sum, "rur.accx_0", 0xE30000, R, NONE, NONE, NONE, NONE)                                 \
    X(zero_lanes, "ee.zero.qacc", 0x250844, NONE, NONE, NONE, NONE, NONE)                          \
    X(products_8, "ee.vmulas.s8.qacc", 0x1A20C4, QX, QY, NONE, NONE, NONE)                         \
    X(products_8_and_load, "ee.vmulas.s8.qacc.ld.ip", 0xF003000E, LONG_QU, T, LONG_STEP, LONG_QX, LONG_QY) \
    X(products_16_and_load, "ee.vmulas.s16.qacc.ld.ip", 0xF001000E, LONG_QU, T, LONG_STEP, LONG_QX, LONG_QY) \
    X(multiples_8_and_load, "ee.vsmulas.s8.qacc.ld.incp", 0xE0200C0E, LONG_QU, T, LONG_QX, LONG_QY, BYTE_LANE) \
    X(multiples_16, "ee.vsmulas.s16.qacc", 0x8E20C4, QX, QY, HALF_LANE, NONE, NONE)                \
    X(multiples_16_and_load, "ee.vsmulas.s16.qacc.ld.incp", 0xE0700C0E, LONG_QU, T, LONG_QX, LONG_QY, LONG_HALF_LANE) \
    X(shift_lanes, "ee.srcmb.s16.qacc", 0xCD7204, QU, T, NONE, NONE, NONE)                         \
    X(store_low_lanes, "ee.st.qacc_l.l.128.ip", 0x0C0004, T, STEP_16, NONE, NONE, NONE)            \
    X(store_low_lanes_end, "ee.st.qacc_l.h.32.ip", 0x1D0004, T, STEP_4, NONE, NONE, NONE)          \
    X(store_high_lanes, "ee.st.qacc_h.l.128.ip", 0x0D0004, T, STEP_16, NONE, NONE, NONE)           \
    X(store_high_lanes_end, "ee.st.qacc_h.h.32.ip", 0x120004, T, STEP_4, NONE, NONE, NONE)

/* clang-format on */

#endif
