"""Compiles a few sources for an emulated board in one call of its compiler, with no PlatformIO."""

import subprocess
from collections.abc import Sequence
from pathlib import Path

from mcusplit.base import resources
from mcusplit.base.errors import BuildError, raise_if_disk_is_full
from mcusplit.base.processes import running
from mcusplit.base.tools import find_program
from mcusplit.device.building.platformio import LOG_LINES_SHOWN
from mcusplit.target.board import Board

PORTS = resources.FIRMWARE / "ports"


def compile_directly(
    board: Board, sources: Sequence[Path], include_folders: Sequence[Path], elf: Path
) -> None:
    """The board's ports and start-up code are added."""
    build = board.build
    assert build is not None
    folders = [*include_folders, PORTS, *(resources.FIRMWARE / x for x in ("include", "link"))]
    command = [str(find_program(build.compiler)), *build.cpu_flags, *build.link_flags]
    command += [
        "-std=c99",
        "-O2",
        "-ffp-contract=off",
        "-DMCS_EMULATED",
        f"-DMCS_LINK_WINDOW_BYTES={board.link.window_bytes}",
    ]
    command += [f"-I{folder}" for folder in folders]
    command += map(str, [*sources, *(PORTS / name for name in build.port_sources)])
    if build.linker_script:
        command += ["-T", str(PORTS / build.linker_script), "-Wl,--gc-sections"]
        command += [f"-Wl,--defsym={name}={value}" for name, value in board.linker_symbols.items()]
    command += ["-lm", "-o", str(elf)]
    with running(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        log = process.communicate()[0].decode(errors="replace")
    if process.returncode != 0:
        raise_if_disk_is_full(log)
        raise BuildError("\n".join(log.splitlines()[-LOG_LINES_SHOWN:]))
