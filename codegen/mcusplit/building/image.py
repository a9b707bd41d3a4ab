"""Reads memory use from a built image."""

from dataclasses import dataclass
from pathlib import Path

from elftools.common.exceptions import ELFError
from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile

from mcusplit.plan import DevicePlan, elf_path


@dataclass(frozen=True)
class Image:
    """Sizes are None where there is no ELF file to read, as for `host` on macOS and Windows."""

    elf: Path | None
    flash_bytes: int | None
    ram_bytes: int | None
    model_flash_bytes: int | None


def measure_image(folder: Path, device: DevicePlan) -> Image:
    path = elf_path(folder, device).resolve()
    sizes, without_model = _sizes(path), _sizes(path.with_name("no_model.elf"))
    if sizes is None:
        return Image(path if path.is_file() else None, None, None, None)
    return Image(path, *sizes, sizes[0] - without_model[0] if without_model else None)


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
