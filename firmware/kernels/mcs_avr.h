/* The part of mcs_memory.h for AVR, where flash is an address space apart and may exceed 64 KiB. */
#ifndef MCS_AVR_H
#define MCS_AVR_H

#include <avr/pgmspace.h>

/* A flash address, or a RAM address with this bit set. */
typedef uint32_t mcs_source_t;
#define MCS_IN_RAM UINT32_C(0x80000000)

#define MCS_CONSTANT(array) pgm_get_far_address(array)
#define MCS_SOURCE(pointer) (MCS_IN_RAM | (uint16_t)(pointer))
#define MCS_IS_CONSTANT(source) (((source) & MCS_IN_RAM) == 0)

/* Among the code and not PROGMEM, which comes first in flash and would push the Arduino core's own
 * tables beyond the 64 KiB that it reads. The pieces of a long array share a section, in order. */
#define MCS_IN_FLASH(symbol) __attribute__((section(".text." #symbol), no_reorder))

#ifdef RAMPZ
#define MCS_FLASH(unit, address) pgm_read_##unit##_far(address)
#else
#define MCS_FLASH(unit, address) pgm_read_##unit((uint16_t)(address))
#endif

#define mcs_flash_int8_t(address) MCS_FLASH(byte, address)
#define mcs_flash_uint8_t(address) MCS_FLASH(byte, address)
#define mcs_flash_int16_t(address) MCS_FLASH(word, address)
#define mcs_flash_uint16_t(address) MCS_FLASH(word, address)
#define mcs_flash_int32_t(address) MCS_FLASH(dword, address)
#define mcs_flash_uint32_t(address) MCS_FLASH(dword, address)
#define mcs_flash_float(address) MCS_FLASH(float, address)

MCS_SHARED uint64_t mcs_flash_int64_t(mcs_source_t address) {
    return (uint64_t)MCS_FLASH(dword, address + 4) << 32 | MCS_FLASH(dword, address);
}

#define MCS_READ_FROM(is_constant, type, source, index)                                            \
    ((is_constant) ? (type)mcs_flash_##type((source) + (uint32_t)(index) * sizeof(type))           \
                   : ((const mcs_any_##type *)(uint16_t)(source))[(int16_t)(index)])
#define MCS_READ(type, source, index) MCS_READ_FROM(MCS_IS_CONSTANT(source), type, source, index)

/* avr-libc lacks this. Its error is near 1e-7, far inside any tolerance that `verify` uses. */
#define expm1f(x) (expf(x) - 1)

#endif
