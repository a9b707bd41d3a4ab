"""Builds the counter, which is a plugin for QEMU, and reads what it logs."""

import functools
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from mcusplit.base import resources
from mcusplit.base.progress import notice
from mcusplit.base.tools import find_program, install_command
from mcusplit.device.cycles.laps import Estimate, last_inference
from mcusplit.device.cycles.program import Program, read_program
from mcusplit.target.board import Board, Qemu

# QEMU takes the first up to its release 8, and the second from 9.
PLUGIN_VERSIONS = (1, 2)
PROBE_SECONDS = 20


@dataclass
class CycleCounter:
    board_name: str
    qemu_options: list[str]
    _program: Program
    _log: Path
    _read_bytes: int = field(default=0, init=False)

    def take(self) -> Estimate | None:
        """Of the inference that has just ended."""
        with self._log.open("rb") as file:
            file.seek(self._read_bytes)
            records = file.read()
        self._read_bytes += len(records)
        estimate = last_inference(records, self._program.point_tables)
        if estimate is None:
            _note_no_cycles(self.board_name, "it ran code that is not in the image's .text.")
        return estimate


def start_counter(board: Board, elf: Path, scratch: Path) -> CycleCounter | None:
    """None for a board with no timing model, and with a notice where it cannot be used."""
    timing, qemu = board.timing, board.emulator
    if timing is None or not isinstance(qemu, Qemu) or board.build is None:
        return None
    if not (compiler := find_program("cc")):
        reason = f"that needs a C compiler for this PC. To get it: {install_command('cc')}"
    elif not (plugin := _plugin(compiler, qemu.program)):
        reason = f"{qemu.program} does not load the plugin that {compiler} builds here."
    elif not (program := read_program(elf, timing.core)):
        reason = "its image lacks the link's symbols. Build it without stripping or -flto."
    else:
        library, table, log = (scratch / name for name in ("counter.so", "table", "cycles"))
        library.write_bytes(plugin)
        table.write_bytes(program.table)
        settings = {
            "table": table,
            "log": log,
            "table_origin": program.origin,
            "flash_origin": board.build.flash_origin,
            "flash_bytes": board.flash_bytes,
            "wait_cycles": timing.flash_wait_cycles,
            "line_bytes": timing.flash_line_bytes,
            "cache_bytes": timing.cache_bytes,
            "shares_cache": int(timing.code_cache_bytes is None),
            "code_cache_bytes": timing.code_cache_bytes or 0,
        }
        return CycleCounter(board.name, _loading(library, **settings), program, log)
    _note_no_cycles(board.name, reason)
    return None


def _note_no_cycles(board_name: str, reason: str) -> None:
    notice(f"{board_name} counts instructions, and no cycles are estimated: {reason}")


def _loading(library: Path, **settings: object) -> list[str]:
    parts = (f"{key}={value}" for key, value in {"file": library, **settings}.items())
    return ["-plugin", ",".join(part.replace(",", ",,") for part in parts)]


@functools.cache
def _plugin(compiler: str, qemu: str) -> bytes | None:
    """Tried first, so that a QEMU without plugins still runs the firmware."""
    flags = ["-O2", "-shared", "-fPIC"]
    flags += ["-undefined", "dynamic_lookup"] if sys.platform == "darwin" else []
    with tempfile.TemporaryDirectory(prefix="mcusplit-") as scratch:
        source = resources.FIRMWARE / "emulators" / "cycle_counter.c"
        library = Path(scratch, "counter.so")
        probe = [qemu, "-M", "none", "-nodefaults", "-display", "none", *_loading(library)]
        for version in PLUGIN_VERSIONS:
            build = [
                compiler,
                *flags,
                f"-DPLUGIN_VERSION={version}",
                str(source),
                "-o",
                str(library),
            ]
            if _succeeds(build) and _succeeds(probe):
                return library.read_bytes()
    return None


def _succeeds(command: list[str]) -> bool:
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, timeout=PROBE_SECONDS
        )
    except (OSError, subprocess.TimeoutExpired):
        return False
    return done.returncode == 0
