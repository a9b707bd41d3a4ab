"""Builds devices' firmware, and explains why not."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from mcusplit.base.errors import (
    BuildError,
    DoesNotFitError,
    InputError,
    McusplitError,
    MissingToolError,
    raise_if_disk_is_full,
)
from mcusplit.base.progress import Progress
from mcusplit.base.tools import require_programs
from mcusplit.device.building.freshness import record_build, source_digests
from mcusplit.device.building.image import measure_image, record_reported_sizes
from mcusplit.device.building.platformio import LOG_LINES_SHOWN, run_kind, running_platformio
from mcusplit.target.board import Board, runtime_of
from mcusplit.target.board.runtimes import known_runtimes
from mcusplit.target.plan import DevicePlan

FLASH_REGIONS = re.compile(r"flash|text|[id]rom", re.IGNORECASE)


def require_own_build(board: Board) -> None:
    if board.is_bare:
        raise InputError(
            f"{board.name} is a bare core, which only your own build can make firmware for. Give "
            "--emulate to use its twin, or write a library with `mcusplit generate --as cmake`."
        )


def require_build_tools(devices: Sequence[DevicePlan]) -> None:
    for device in devices:
        require_own_build(device.board)
    require_programs(tool for device in devices for tool in device.board.build_tools)
    for device in (device for device in devices if device.board.runtime):
        _require_runtime(device)


def _require_runtime(device: DevicePlan) -> None:
    """Emulated boards download nothing, and PlatformIO can fetch only some runtimes for the others."""
    board, runtime = device.board, runtime_of(device.board)
    if runtime.framework and not board.uses_arduino:
        runtime = known_runtimes()["tflite-micro"]
    elif board.library:
        if Path(board.library, runtime.marker).exists():
            return
    elif board.platformio and runtime.is_fetched:
        return
    raise MissingToolError(
        f"{device.name} needs a copy of {runtime.description}, which mcusplit does not bring. "
        f"Get one ({runtime.how_to_get}), and generate again with --library PATH."
    )


def build_devices(folder: Path, devices: Sequence[DevicePlan], progress: Progress) -> None:
    require_build_tools(devices)
    done, sources = 0, {device.name: source_digests(folder, device) for device in devices}
    for kind in dict.fromkeys(map(run_kind, devices)):
        progress("Building", done, len(devices))
        for device, log in _build(folder, [d for d in devices if run_kind(d) == kind]):
            if device.board.platformio:
                _check_reported_sizes(folder, device, log)
            record_build(folder, device, sources[device.name])
            done += 1
            progress("Building", done, len(devices))


def _build(folder: Path, devices: list[DevicePlan]) -> Iterator[tuple[DevicePlan, str]]:
    """Each device as it succeeds, with its log."""
    waiting, log = list(devices), []
    with running_platformio(folder, devices) as process:
        assert process.stdout is not None
        for raw in process.stdout:
            log.append(raw.decode(errors="replace").rstrip())
            if "[FAILED] Took" in log[-1]:
                break
            if "[SUCCESS] Took" in log[-1]:
                yield waiting.pop(0), "\n".join(log)
                log = []
        else:
            if process.wait() == 0:
                return
    raise _explain((waiting or devices)[0], log)


def _check_reported_sizes(folder: Path, device: DevicePlan, log: str) -> None:
    """A vendor's linker knows neither tightened limits nor the room kept for the application."""
    used = {m[1]: int(m[2]) for m in re.finditer(r"^(RAM|Flash): .*\(used (\d+) bytes", log, re.M)}
    board = device.board
    record_reported_sizes(folder, device, used.get("Flash"), used.get("RAM"))
    image = measure_image(folder, device)
    flash_bytes, ram_bytes = image.flash_bytes, image.ram_bytes
    if (flash_bytes or 0) > board.flash_bytes:
        raise _too_large(device, "flash", (flash_bytes or 0) - board.flash_bytes)
    if (ram_bytes or 0) > board.ram_bytes:
        raise _too_large(device, "RAM", (ram_bytes or 0) - board.ram_bytes)


def _too_large(device: DevicePlan, memory: str, excess_bytes: int | None) -> DoesNotFitError:
    available = device.board.flash_bytes if memory == "flash" else device.board.ram_bytes
    needed = f"{available + excess_bytes:,}" if excess_bytes else "more"
    return DoesNotFitError(
        f"{device.name} does not fit: linked, it needs {needed} bytes of {memory} and has "
        f"{available:,}. Move a cut with --split-at, or use a larger board."
    )


def _explain(device: DevicePlan, log: list[str]) -> McusplitError:
    text = "\n".join(log)
    raise_if_disk_is_full(text)
    if overflow := re.search(r"region [`'](\w+)' overflowed by (\d+) bytes", text) or re.search(
        r"is not within region [`'](\w+)'()", text
    ):
        memory = "flash" if FLASH_REGIONS.search(overflow[1]) else "RAM"
        return _too_large(device, memory, int(overflow[2] or 0))
    if device.board.platformio and re.search("HTTPClientError|InternetConnectionError", text):
        return BuildError(
            f"PlatformIO could not download {device.board.platformio.platform} for {device.name}. "
            "Connect to the internet once, or give --emulate to use the board's twin."
        )
    if re.search(r"fatal error: (new|c[a-z]+): No such file", text):
        return MissingToolError(
            f"The compiler for {device.name} has no C++ library, which TFLM needs. For Arm on Debian "
            "or Ubuntu: sudo apt-get install libstdc++-arm-none-eabi-newlib"
        )
    if device.board.runtime and re.search("VCSBaseException|UnknownPackageError", text):
        return BuildError(
            f"PlatformIO could not fetch {runtime_of(device.board).description}. Get a copy "
            f"({runtime_of(device.board).how_to_get}), and generate again with --library PATH."
        )
    return BuildError(
        "\n".join([f"PlatformIO could not build {device.name}:", *log[-LOG_LINES_SHOWN:]])
    )
