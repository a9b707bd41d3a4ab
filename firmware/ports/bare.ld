/* For every core with no framework. The platform's builder defines the MCS_ symbols from the board's
 * description. */
MEMORY
{
    FLASH (rx) : ORIGIN = MCS_FLASH_ORIGIN, LENGTH = MCS_FLASH_BYTES
    RAM (rw) : ORIGIN = MCS_RAM_ORIGIN, LENGTH = MCS_RAM_BYTES
}

ENTRY(mcs_reset_handler)

SECTIONS
{
    .vectors (DEFINED(MCS_BOOT_ORIGIN) ? MCS_BOOT_ORIGIN : ORIGIN(FLASH)) : { KEEP(*(.vectors)) }
    .text (ORIGIN(FLASH) + (SIZEOF(.vectors) + 7) / 8 * 8) : { *(.literal* .text*) *(.rodata* .srodata*) . = ALIGN(4); } > FLASH
    .got : { *(.got.plt .got) } > FLASH
    .init_array : { mcs_constructors = .; KEEP(*(SORT(.init_array*))) mcs_constructors_end = .; } > FLASH
    .ARM.exidx : { *(.ARM.exidx*) } > FLASH

    /* Lowest in RAM, so that an overflow is caught instead of changing a tensor. */
    .stack (NOLOAD) : { mcs_stack_bottom = .; . += MCS_STACK_BYTES; mcs_stack_top = .; } > RAM
    .data : ALIGN(4) { mcs_data_start = .; *(.data* .sdata*) mcs_data_end = .; } > RAM AT > FLASH
    .bss (NOLOAD) : { mcs_bss_start = .; *(.bss* .sbss*) *(COMMON) mcs_bss_end = .; } > RAM
    mcs_data_load = LOADADDR(.data);
    /DISCARD/ : { *(.eh_frame*) }
}
