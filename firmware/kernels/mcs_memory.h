/* How kernels reach tensors and constants.
 *
 * A kernel is an inline function that computes one output row. Generated code calls it with a
 * constant description of the layer, so the compiler keeps only the types and loops in use. */
#ifndef MCS_MEMORY_H
#define MCS_MEMORY_H

#include "mcs_compiler.h" /* first, as its settings apply to what follows */

#include <math.h>
#include <stdbool.h>
#include <string.h>

#include "mcusplit.h"

typedef int32_t mcs_index_t;

typedef int8_t mcs_any_int8_t;
typedef uint8_t mcs_any_uint8_t;
typedef int16_t MCS_ALIASING mcs_any_int16_t;
typedef uint16_t MCS_ALIASING mcs_any_uint16_t;
typedef int32_t MCS_ALIASING mcs_any_int32_t;
typedef uint32_t MCS_ALIASING mcs_any_uint32_t;
typedef int64_t MCS_ALIASING mcs_any_int64_t;
typedef float MCS_ALIASING mcs_any_float;

#define MCS_WRITE(type, target, index) (((mcs_any_##type *)(void *)(target))[index])

#ifdef __AVR__
#include "mcs_avr.h"
#else
/* The address of something to read, from MCS_CONSTANT for an array in flash or from MCS_SOURCE. */
typedef const uint8_t *mcs_source_t;
#define MCS_CONSTANT(array) ((mcs_source_t)(array))
#define MCS_SOURCE(pointer) ((mcs_source_t)(pointer))
#define MCS_IS_CONSTANT(source) false /* Here that makes no difference. */

/* Every read goes through one of these. Arrays and tensors are aligned for their type. Kernels that
 * run on AVR say whether the source is a constant, as MCS_READ has to test that there. */
#define MCS_READ(type, source, index) (((const mcs_any_##type *)(const void *)(source))[index])
#define MCS_READ_FROM(is_constant, type, source, index)                                            \
    ((void)(is_constant), MCS_READ(type, source, index))

#ifdef __IMXRT1062__ /* Teensy 4 copies all other constants into RAM. */
#define MCS_IN_FLASH(symbol) __attribute__((section(".progmem." #symbol)))
#else
#define MCS_IN_FLASH(symbol)
#endif
#endif

#define MCS_READ_CONSTANT(type, source, index) MCS_READ_FROM(true, type, source, index)
#define MCS_NO_SOURCE ((mcs_source_t)0)

/* Counts from 0 to below `count`. With the DSP extension a value takes so few instructions that the
 * loop is worth unrolling. That is by a divisor, as compilers write much code for a remainder. */
#if MCS_HAS_DSP
MCS_INLINE mcs_index_t mcs_unrolling(mcs_index_t count) {
    return MCS_IS_KNOWN(count % 4 == 0)   ? 4
           : MCS_IS_KNOWN(count % 3 == 0) ? 3
           : MCS_IS_KNOWN(count % 5 == 0) ? 5
           : MCS_IS_KNOWN(count % 2 == 0) ? 2
                                          : 1;
}

/* clang-format off */
#define MCS_EACH(i, count)                                                                         \
    for (mcs_index_t i##_first = 0; i##_first < (count); i##_first += mcs_unrolling(count))        \
        MCS_UNROLL(5)                                                                              \
        for (mcs_index_t i = i##_first; i < i##_first + mcs_unrolling(count); ++i)
/* clang-format on */
#else
#define MCS_EACH(i, count) for (mcs_index_t i = 0; i < (count); ++i)
#endif

typedef struct {
    mcs_type_t type;
    int32_t zero_point;
    /* Its rows lie apart, so the kernel is given the one that it needs in place of the tensor. A
     * kernel that reads several is given a list of them. */
    bool is_by_row;
    bool is_constant;
} mcs_operand_t;

MCS_INLINE mcs_index_t mcs_type_bytes(mcs_type_t type) {
    switch (type) {
    case MCS_INT8:
    case MCS_UINT8:
        return 1;
    case MCS_INT16:
        return 2;
    case MCS_INT64:
        return 8;
    default:
        return 4;
    }
}

/* Byte offset of the row that starts at this element of the tensor. */
MCS_INLINE mcs_index_t mcs_row_offset(const mcs_operand_t *operand, mcs_index_t element) {
    return operand->is_by_row ? 0 : element * mcs_type_bytes(operand->type);
}

/* The same row for a kernel that reads several, of which this is number `tap`. */
MCS_INLINE mcs_source_t mcs_tapped_row(const mcs_operand_t *operand, mcs_source_t input,
                                       mcs_index_t tap, mcs_index_t element) {
    return operand->is_by_row ? ((const mcs_source_t *)(uintptr_t)input)[tap]
                              : input + mcs_row_offset(operand, element);
}

MCS_INLINE int32_t mcs_load_from(bool is_constant, mcs_type_t type, mcs_source_t source,
                                 mcs_index_t index) {
    switch (type) {
    case MCS_INT8:
        return MCS_READ_FROM(is_constant, int8_t, source, index);
    case MCS_UINT8:
        return MCS_READ_FROM(is_constant, uint8_t, source, index);
    case MCS_INT16:
        return MCS_READ_FROM(is_constant, int16_t, source, index);
    case MCS_INT64:
        return (int32_t)MCS_READ_FROM(is_constant, int64_t, source, index);
    default:
        return MCS_READ_FROM(is_constant, int32_t, source, index);
    }
}

MCS_INLINE int32_t mcs_load(const mcs_operand_t *operand, mcs_source_t source, mcs_index_t index) {
    return mcs_load_from(operand->is_constant, operand->type, source, index);
}

MCS_INLINE int64_t mcs_load_wide(const mcs_operand_t *operand, mcs_source_t source,
                                 mcs_index_t index) {
    return operand->type == MCS_INT64 ? MCS_READ_FROM(operand->is_constant, int64_t, source, index)
                                      : mcs_load(operand, source, index);
}

MCS_INLINE float mcs_load_real(const mcs_operand_t *operand, mcs_source_t source,
                               mcs_index_t index) {
    return MCS_READ_FROM(operand->is_constant, float, source, index);
}

MCS_INLINE void mcs_store(mcs_type_t type, uint8_t *target, mcs_index_t index, int32_t value) {
    switch (type) {
    case MCS_INT8:
    case MCS_UINT8:
        target[index] = (uint8_t)value;
        break;
    case MCS_INT16:
        MCS_WRITE(int16_t, target, index) = (int16_t)value;
        break;
    case MCS_INT64:
        MCS_WRITE(int64_t, target, index) = value;
        break;
    default:
        MCS_WRITE(int32_t, target, index) = value;
    }
}

MCS_INLINE void mcs_move_from(bool is_constant, mcs_type_t type, uint8_t *target, mcs_index_t to,
                              mcs_source_t source, mcs_index_t from) {
    if (type == MCS_INT64) {
        MCS_WRITE(int64_t, target, to) = MCS_READ_FROM(is_constant, int64_t, source, from);
    } else {
        mcs_store(type, target, to, mcs_load_from(is_constant, type, source, from));
    }
}

MCS_INLINE void mcs_move(mcs_type_t type, uint8_t *target, mcs_index_t to, mcs_source_t source,
                         mcs_index_t from) {
    mcs_move_from(MCS_IS_CONSTANT(source), type, target, to, source, from);
}

#endif
