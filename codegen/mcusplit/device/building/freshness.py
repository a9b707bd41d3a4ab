"""Whether an image was built from the sources that the project holds now."""

import hashlib
from pathlib import Path

import msgspec

from mcusplit.base.records import Record
from mcusplit.target.plan import DevicePlan, Plan, elf_path

# Named like an image, so that it is put back with the images after a failed run.
RECORD_FILE = "firmware.sources.json"
_SOURCES = ("*.ini", "include/**/*", "src/**/*", "lib/**/*", "platform/**/*", "boards/*")
_SUFFIXES = (".c", ".cc", ".cpp", ".h", ".hpp", ".inc", ".ino", ".s", ".ld", ".ini", ".json", ".py")


class _Build(Record, frozen=True):
    version: int
    fingerprint: str
    image: str
    """SHA-256, as for each of the sources."""
    sources: dict[str, str]


def _digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def source_digests(folder: Path, device: DevicePlan) -> dict[str, str]:
    """By path in the project. Other devices' own files are left out."""
    number = device.name.partition("_")[0]
    paths = (path.relative_to(folder) for pattern in _SOURCES for path in folder.glob(pattern))
    return {
        path.as_posix(): _digest(folder / path)
        for path in sorted(paths)
        if path.suffix.lower() in _SUFFIXES
        and (folder / path).is_file()
        and not _is_of_another_device(path, number)
    }


def _is_of_another_device(path: Path, number: str) -> bool:
    owner = path.parts[1].partition("_")[0] if path.parts[0] in ("src", "boards") else ""
    return owner.removeprefix("device").isdigit() and owner != number


def record_build(folder: Path, device: DevicePlan, sources: dict[str, str]) -> None:
    """`sources` are as they were before the compiler read them."""
    if (elf := elf_path(folder, device)).is_file():
        build = _Build(1, device.fingerprint, _digest(elf), sources)
        elf.with_name(RECORD_FILE).write_bytes(msgspec.json.encode(build))


def edited_sources(folder: Path, plan: Plan, device: DevicePlan) -> list[str]:
    """Generated files that are no longer as they were written."""
    if plan.library:
        named = (name for name in plan.files if Path(name).suffix in (".c", ".cpp", ".h"))
        digests = {name: _digest(folder / name) for name in named if (folder / name).is_file()}
    else:
        digests = source_digests(folder, device)
    return [name for name, digest in digests.items() if plan.files.get(name, digest) != digest]


def changed_since_build(folder: Path, plan: Plan, device: DevicePlan) -> list[str]:
    """An image of another plan is not found here, but by its fingerprint on the link."""
    elf = elf_path(folder, device)
    if not elf.is_file():
        return []
    try:
        build = msgspec.json.decode(elf.with_name(RECORD_FILE).read_bytes(), type=_Build)
    except (OSError, msgspec.DecodeError):
        build = None
    if build is None or build.image != _digest(elf):
        # A plain `pio run` leaves no record, so the files' times must tell.
        edited, built_ns = edited_sources(folder, plan, device), elf.stat().st_mtime_ns
        return [name for name in edited if (folder / name).stat().st_mtime_ns > built_ns]
    if build.fingerprint != device.fingerprint:
        return []
    digests = source_digests(folder, device)
    return [name for name, digest in digests.items() if build.sources.get(name) != digest]
