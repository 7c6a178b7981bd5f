/* qemu's mps2-an505. qemu loads the data straight into RAM, so nothing has to copy it. */
MEMORY {
    CODE (rx) : ORIGIN = 0x10000000, LENGTH = 4M
    RAM (rw) : ORIGIN = 0x80000000, LENGTH = 16M
}
SECTIONS {
    .text : { KEEP(*(.vectors)) *(.text*) KEEP(*(.init)) KEEP(*(.fini)) *(.rodata*) } > CODE
    .ARM.exidx : { __exidx_start = .; *(.ARM.exidx*) __exidx_end = .; } > CODE
    .init_array : { __init_array_start = .; KEEP(*(.init_array*)) __init_array_end = .; } > CODE
    .data : { *(.data*) } > RAM
    .bss : { __bss_start__ = .; *(.bss*) *(COMMON) __bss_end__ = .; } > RAM
    end = .;
    __end__ = .;
    __stack = ORIGIN(RAM) + LENGTH(RAM);
}
