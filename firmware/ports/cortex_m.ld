/* The platform's builder defines the MCS_ symbols from the board's description. */
MEMORY
{
    FLASH (rx) : ORIGIN = MCS_FLASH_ORIGIN, LENGTH = MCS_FLASH_BYTES
    RAM (rw) : ORIGIN = MCS_RAM_ORIGIN, LENGTH = MCS_RAM_BYTES
}

ENTRY(mcs_reset_handler)

SECTIONS
{
    .text : { KEEP(*(.vectors)) *(.text*) *(.rodata*) . = ALIGN(4); } > FLASH
    .ARM.exidx : { *(.ARM.exidx*) } > FLASH

    /* Lowest in RAM, so that an overflow faults instead of changing a tensor. */
    .stack (NOLOAD) : { mcs_stack_bottom = .; . += MCS_STACK_BYTES; mcs_stack_top = .; } > RAM
    .data : ALIGN(4) { mcs_data_start = .; *(.data*) mcs_data_end = .; } > RAM AT > FLASH
    .bss (NOLOAD) : { mcs_bss_start = .; *(.bss*) *(COMMON) mcs_bss_end = .; } > RAM
    mcs_data_load = LOADADDR(.data);
}
