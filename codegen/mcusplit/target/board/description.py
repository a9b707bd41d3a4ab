"""What a board file holds."""

import re
from typing import Annotated, Literal

import msgspec

from mcusplit.base.records import Record
from mcusplit.options.choices import BackendName
from mcusplit.target.board.runtimes import BACKEND_NAMES, DEFAULT_BACKEND, Runtime, known_runtimes

Size = Annotated[int, msgspec.Meta(ge=0, le=0xFFFFFFFF)]
Positive = Annotated[int, msgspec.Meta(gt=0, le=0xFFFFFFFF)]
Factor = Annotated[float, msgspec.Meta(gt=0, le=1e9)]
# These reach platformio.ini and commands that SCons builds, where anything else could act as syntax.
Word = Annotated[str, msgspec.Meta(pattern=r"\A[A-Za-z0-9_.,:=+/@-]+\Z")]
Words = Annotated[str, msgspec.Meta(pattern=r"\A[A-Za-z0-9_.,:=+/@^~{} -]+\Z")]
Platform = Annotated[str, msgspec.Meta(pattern=r"\A[A-Za-z0-9_.,:=+/@^~{} -]+((?<! )#[\w.-]+)?\Z")]
FileName = Annotated[str, msgspec.Meta(pattern=r"\A[A-Za-z0-9_]+\.[a-z0-9]+\Z")]
Symbol = Annotated[str, msgspec.Meta(pattern=r"\A[A-Za-z0-9_]+\Z")]

TimedCore = Literal["cortex-m0plus", "cortex-m4"]

BOOTLOADER_BAUDS = (134, 1200)


class Build(Record, frozen=True):
    """A build with a compiler on PATH."""

    compiler: Word
    framework: Literal["arduino"] | None = None
    port_sources: tuple[FileName, ...] = ()
    cpu_flags: tuple[Word, ...] = ()
    link_flags: tuple[Word, ...] = ()
    linker_script: FileName | None = None
    flash_origin: Size = 0
    ram_origin: Size = 0


class Vendor(Record, frozen=True):
    """A build with the Arduino framework of a PlatformIO platform."""

    platform: Platform
    board: Word
    flags: tuple[Word, ...] = ()
    options: dict[Word, Words] = msgspec.field(default_factory=dict)


class Uploader(Record, frozen=True):
    finds_board_by: Literal["port", "serial", "nothing"] = "port"
    serial_flags: tuple[Words, ...] = ()
    usb_vendor_id: Size | None = None
    image: FileName = "firmware.bin"
    command: str | None = None

    def __post_init__(self) -> None:
        if self.finds_board_by == "serial" and "{serial}" not in "".join(self.serial_flags):
            raise ValueError("serial_flags must hold {serial}")
        if self.finds_board_by == "nothing" and self.usb_vendor_id is None:
            raise ValueError("usb_vendor_id is needed, to count the boards that could be flashed")


class Link(Record, frozen=True):
    window_bytes: Annotated[int, msgspec.Meta(ge=32, le=32767)] = 256
    receive_buffer_bytes: Positive | None = None
    baud: Positive = 115200
    dtr: bool = True
    rts: bool = True
    boot_seconds: Annotated[float, msgspec.Meta(ge=0, le=60)] = 0
    fastest_baud: Positive | None = None
    """What its UARTs are raised to after the greeting, if that holds."""
    is_usb: bool = False
    """The port to the PC is the chip's own USB, which has no rate."""

    def __post_init__(self) -> None:
        if self.baud in BOOTLOADER_BAUDS:
            raise ValueError(f"opening a port at {self.baud} baud starts many boards' bootloaders")
        if self.window_bytes >= (self.receive_buffer_bytes or self.window_bytes + 1):
            raise ValueError("window_bytes must be less than receive_buffer_bytes")

    @property
    def top_baud(self) -> int:
        return max(self.baud, self.fastest_baud or 0)


class Uart(Record, frozen=True):
    """A port that is free for a wire to another board."""

    serial: Symbol
    rx_pin: Symbol
    tx_pin: Symbol
    receive_buffer_bytes: Annotated[int, msgspec.Meta(gt=32)] = 4097


class Process(Record, frozen=True, tag_field="kind", tag="process"):
    """The firmware is a program for this PC."""


class Qemu(Record, frozen=True, tag_field="kind", tag="qemu"):
    program: Word
    machine: Word
    instructions_per_tick: Factor
    options: tuple[Word, ...] = ()


class Simavr(Record, frozen=True, tag_field="kind", tag="simavr"):
    mcu: Symbol


class Renode(Record, frozen=True, tag_field="kind", tag="renode"):
    platform: FileName
    instructions_per_tick: Factor


class Python(Record, frozen=True, tag_field="kind", tag="python"):
    """There is no firmware: the groups run in mcusplit itself."""


Emulator = Process | Qemu | Simavr | Renode | Python


class Timing(Record, frozen=True):
    """What its cycles are estimated from."""

    core: TimedCore
    flash_wait_cycles: Annotated[int, msgspec.Meta(ge=0, le=10_000)] = 0
    """For each line that is not in a cache."""
    flash_line_bytes: Literal[4, 8, 16, 32, 64, 128] = 4
    cache_bytes: Size = 0
    """For constants, and for code unless that has its own."""
    code_cache_bytes: Size | None = None

    def __post_init__(self) -> None:
        caches = (self.cache_bytes, self.code_cache_bytes or 0)
        if any(size % self.flash_line_bytes for size in caches):
            raise ValueError("a cache must hold whole lines of flash_line_bytes")
        if any(caches) and not self.flash_wait_cycles:
            raise ValueError("a cache has no effect without flash_wait_cycles")


class Twin(Record, frozen=True):
    board: Word
    differences: str


class Choice(Record, frozen=True):
    """Something that `--board NAME:key=value` turns on."""

    description: str
    flash_bytes: Positive | None = None
    psram_bytes: Size = 0
    kernels: Symbol | None = None
    """In place of the board's own."""
    flags: tuple[Word, ...] = ()
    options: dict[Word, Words] = msgspec.field(default_factory=dict)


class Board(Record, frozen=True):
    format: Literal[1]
    flash_bytes: Positive
    ram_bytes: Positive
    name: str = ""
    description: str = ""
    has_run: str = "unknown"
    chip: Symbol | None = None
    """For Espressif's chips, the name of ESP-IDF's target."""
    clock_hz: Positive = 100_000_000
    logic_volts: Factor = 3.3
    kernels: Symbol = "portable"
    other_kernels: tuple[Symbol, ...] = ("portable",)
    """Those that `:kernels=NAME` may choose."""
    chip_cores: Literal[1, 2] = 1
    cores: Literal[1, 2] = 1
    """How many of them share the layers."""
    slowest_macs_per_second: Positive = 100_000

    stack_bytes: Size = 0
    stack_is_apart: bool = False
    firmware_flash_bytes: Size = 0
    firmware_ram_bytes: Size = 0
    reserved_flash_bytes: Size = 0
    reserved_ram_bytes: Size = 0
    psram_bytes: Size = 0
    bluetooth_ram_bytes: Size = 0
    """What the Arduino core keeps out of `ram_bytes` for Bluetooth, and ESP-IDF by default does not."""
    costs: Word = "qemu-m4"
    code_scale: Factor = 1
    cycles_per_instruction: Factor = 1.5
    code_ram_step_bytes: Size = 0
    max_array_bytes: Annotated[int, msgspec.Meta(ge=16)] | None = None

    backends: tuple[BackendName, ...] = BACKEND_NAMES
    tflm_runtime: Word = "tflite-micro"
    advice: str = ""
    backend: BackendName | None = None
    runtime: Word | None = None
    library: str | None = None

    build: Build | None = None
    platformio: Vendor | None = None
    emulator: Emulator | None = None
    twin: Twin | None = None
    timing: Timing | None = None
    upload: Uploader = Uploader()
    link: Link = Link()
    uarts: tuple[Uart, ...] = ()
    choices: dict[str, Choice] = msgspec.field(default_factory=dict)
    port: str | None = None

    def __post_init__(self) -> None:
        if self.build and self.platformio:
            raise ValueError("it takes either [build] or [platformio]")
        if self.is_bare and not self.twin:
            raise ValueError(
                'it needs either [build] or [platformio], or a line like base = "cortex-m4"'
            )
        if self.emulator and (self.twin or self.platformio):
            raise ValueError("a board with [emulator] needs [build], and has no [twin]")
        if self.cores > self.chip_cores:
            raise ValueError("cores cannot be more than chip_cores")
        if self.choices and not self.platformio:
            raise ValueError("[choices] need [platformio]")
        if self.timing and self.build and f"-mcpu={self.timing.core}" not in self.build.cpu_flags:
            raise ValueError(f"its [timing] needs -mcpu={self.timing.core} in build.cpu_flags")

    @property
    def is_real(self) -> bool:
        return self.emulator is None

    @property
    def is_bare(self) -> bool:
        """A core whose user has a build of their own."""
        return not (self.build or self.platformio or self.is_python)

    @property
    def backend_name(self) -> BackendName:
        return self.backend or DEFAULT_BACKEND

    @property
    def used_runtime(self) -> Runtime | None:
        """None where the back end needs no library."""
        return known_runtimes()[self.runtime] if self.runtime else None

    @property
    def uses_cxx(self) -> bool:
        return self.used_runtime is not None and self.used_runtime.is_cxx

    @property
    def is_python(self) -> bool:
        return isinstance(self.emulator, Python)

    @property
    def waits_for_flash(self) -> bool:
        return bool(self.timing and self.timing.flash_wait_cycles)

    @property
    def seconds_per_instruction(self) -> float:
        return self.cycles_per_instruction / self.clock_hz

    @property
    def uses_arduino(self) -> bool:
        return self.build.framework == "arduino" if self.build else self.platformio is not None

    @property
    def build_tools(self) -> list[str]:
        """PlatformIO brings a vendor's own."""
        if self.build is None:
            return []
        cxx = re.sub(r"(gcc|cc)$", lambda m: "g++" if m[0] == "gcc" else "c++", self.build.compiler)
        needed = {cxx: self.uses_cxx, "arduino-core-avr": self.uses_arduino}
        return [self.build.compiler, *(tool for tool, is_needed in needed.items() if is_needed)]

    @property
    def linker_symbols(self) -> dict[str, int]:
        """What our own linker script needs."""
        assert self.build is not None
        return {
            "MCS_FLASH_ORIGIN": self.build.flash_origin,
            "MCS_FLASH_BYTES": self.flash_bytes,
            "MCS_RAM_ORIGIN": self.build.ram_origin,
            "MCS_RAM_BYTES": self.ram_bytes,
            "MCS_STACK_BYTES": self.stack_bytes,
        }

    @property
    def emulator_tools(self) -> list[str]:
        if isinstance(self.emulator, Renode):
            return ["renode"]
        if isinstance(self.emulator, Simavr):
            return ["cc", "libsimavr"]
        return [self.emulator.program] if isinstance(self.emulator, Qemu) else []

    def at_one_rate(self, baud: int) -> "Board":
        link = msgspec.structs.replace(self.link, baud=baud, fastest_baud=None)
        return msgspec.structs.replace(self, link=link)

    def choosing(self, name: str) -> "Board":
        """The other values of the same key, and so a second choice of it, go."""
        choice, key, vendor = self.choices[name], name.partition("=")[0], self.platformio
        assert vendor is not None
        return msgspec.structs.replace(
            self,
            flash_bytes=choice.flash_bytes - self.reserved_flash_bytes
            if choice.flash_bytes
            else self.flash_bytes,
            psram_bytes=choice.psram_bytes or self.psram_bytes,
            kernels=choice.kernels or self.kernels,
            other_kernels=(self.kernels,) * bool(choice.kernels) + self.other_kernels,
            platformio=Vendor(
                vendor.platform,
                vendor.board,
                vendor.flags + choice.flags,
                vendor.options | choice.options,
            ),
            choices={k: v for k, v in self.choices.items() if k.partition("=")[0] != key},
        )

    @property
    def larger_flash_choice(self) -> str | None:
        """The one to take when a model needs more flash."""
        sizes = {name: each.flash_bytes for name, each in self.choices.items() if each.flash_bytes}
        return max(sizes, key=sizes.__getitem__, default=None)
