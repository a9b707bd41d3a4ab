"""Reads memory use from a built image."""

import json
from dataclasses import dataclass
from pathlib import Path

from elftools.common.exceptions import ELFError
from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile

from mcusplit.target.plan import DevicePlan, elf_path

REPORTED_SIZES_FILE = "sizes.json"


@dataclass(frozen=True)
class Image:
    """Sizes are None where there is no ELF file to read, as for `host` on macOS and Windows."""

    elf: Path | None
    flash_bytes: int | None
    ram_bytes: int | None
    model_flash_bytes: int | None


def measure_image(folder: Path, device: DevicePlan) -> Image:
    path = elf_path(folder, device).resolve()
    found = path if path.is_file() else None
    if device.board.is_python:
        return Image(None, None, None, None)
    if device.board.platformio:
        try:
            flash_bytes, ram_bytes = json.loads(path.with_name(REPORTED_SIZES_FILE).read_bytes())
        except (OSError, ValueError):
            flash_bytes = ram_bytes = None
        # The Pico's platform leaves the model's constants out of its figure for flash.
        return Image(found, (_sizes(path) or [flash_bytes])[0], ram_bytes, None)
    sizes, without_model = _sizes(path), _sizes(path.with_name("no_model.elf"))
    if sizes is None:
        return Image(found, None, None, None)
    # Only our own linker script gives the stack a section.
    ram_bytes = sizes[1] + (device.board.stack_bytes if device.board.uses_arduino else 0)
    return Image(path, sizes[0], ram_bytes, sizes[0] - without_model[0] if without_model else None)


def record_reported_sizes(
    folder: Path, device: DevicePlan, flash_bytes: int | None, ram_bytes: int | None
) -> None:
    """Only a vendor's platform knows which sections of RAM are heap and stack, so its word is kept."""
    path = elf_path(folder, device).with_name(REPORTED_SIZES_FILE)
    path.write_text(json.dumps([flash_bytes, ram_bytes]))


def _sizes(path: Path) -> tuple[int, int] | None:
    """Flash and RAM; initialised data counts in both."""
    try:
        with path.open("rb") as file:
            headers = [section.header for section in ELFFile(file).iter_sections()]
    except (OSError, ELFError):
        return None
    loaded = [header for header in headers if header.sh_flags & SH_FLAGS.SHF_ALLOC]
    return (
        sum(header.sh_size for header in loaded if header.sh_type != "SHT_NOBITS"),
        sum(header.sh_size for header in loaded if header.sh_flags & SH_FLAGS.SHF_WRITE),
    )
