"""Starts a firmware image and gives it a pyserial URL on loopback."""

import contextlib
import os
import re
import socket
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from elftools.elf.elffile import ELFFile

from mcusplit.base import resources
from mcusplit.base.errors import DeviceError
from mcusplit.base.processes import running
from mcusplit.base.tools import find_program
from mcusplit.device.cycles import CycleCounter, start_counter
from mcusplit.target.board import Board, Qemu, Simavr

LOOPBACK = "127.0.0.1"
START_SECONDS = 20
EXIT_SECONDS = 2
CHUNK_BYTES = 1 << 16
LOG_SHOWN_BYTES = 2000


@dataclass(frozen=True)
class Emulation:
    url: str
    process: "subprocess.Popen[bytes]"
    log: Path
    counter: CycleCounter | None = None

    def obituary(self) -> str | None:
        """How the process ended, if it has."""
        try:
            status = self.process.wait(EXIT_SECONDS)
        except subprocess.TimeoutExpired:
            return None
        said = self.log.read_bytes()[:LOG_SHOWN_BYTES].decode(errors="replace").strip()
        ending = f"signal {-status}" if status < 0 else f"exit status {status}"
        return f"{ending}\n{said}".strip()


@contextlib.contextmanager
def emulate(
    board: Board, elf: Path, onward_url: str | None = None, *, counts_cycles: bool = False
) -> Iterator[Emulation]:
    """Its second UART is wired to the onward URL, which is a socket on loopback."""
    with tempfile.TemporaryDirectory(prefix="mcusplit-") as folder:
        log = Path(folder, "log")
        elf = elf.resolve()
        if isinstance(board.emulator, Qemu):
            counter = start_counter(board, elf, Path(folder)) if counts_cycles else None
            starting = _qemu(board.emulator, elf, log, onward_url, counter)
        elif isinstance(board.emulator, Simavr):
            starting = _process(_simavr_command(board, board.emulator, elf, Path(folder)), log)
        else:
            starting = _process([str(elf)], log, onward_url)
        with starting as emulation:
            yield emulation


def _simavr_command(board: Board, simavr: Simavr, elf: Path, scratch: Path) -> list[str]:
    bridge, source = scratch / "bridge", resources.FIRMWARE / "emulators" / "simavr_bridge.c"
    compiling = subprocess.run(
        [str(find_program("cc")), "-O2", source, "-lsimavr", "-lelf", "-o", bridge],
        capture_output=True,
        text=True,
    )
    if compiling.returncode != 0:
        raise DeviceError(
            f"simavr's bridge did not compile. Run `mcusplit doctor`.\n{compiling.stderr}"
        )
    with elf.open("rb") as file:
        data = ELFFile(file).get_section_by_name(".bss")
        assert data is not None
        lowest_stack_address = (data["sh_addr"] + data["sh_size"]) & 0xFFFF
    return [str(each) for each in (bridge, elf, simavr.mcu, board.clock_hz, lowest_stack_address)]


@contextlib.contextmanager
def _qemu(
    qemu: Qemu, elf: Path, log: Path, onward_url: str | None, counter: CycleCounter | None
) -> Iterator[Emulation]:
    command = [qemu.program, "-M", qemu.machine, "-kernel", str(elf), "-icount", "shift=0"]
    command += ["-display", "none", "-monitor", "none", "-nic", "none", *qemu.options]
    command += counter.qemu_options if counter else []
    # With port 0 QEMU picks a free port and names it, so nothing can take it in between.
    command += ["-serial", f"tcp:{LOOPBACK}:0,server=on,wait=on,nodelay=on"]
    if onward_url:
        command += ["-serial", f"tcp:{LOOPBACK}:{urlsplit(onward_url).port},nodelay=on"]
    with log.open("wb") as output, running(command, stdout=output, stderr=output) as process:
        deadline = time.monotonic() + START_SECONDS
        while not (port := re.search(rb"waiting for connection on: \S*:(\d+),", log.read_bytes())):
            if process.poll() is not None or time.monotonic() > deadline:
                raise DeviceError(
                    f"{qemu.program} did not start: {log.read_text(errors='replace')}"
                )
            time.sleep(0.01)
        yield Emulation(f"socket://{LOOPBACK}:{int(port[1])}", process, log, counter)


@contextlib.contextmanager
def _process(command: list[str], log: Path, onward_url: str | None = None) -> Iterator[Emulation]:
    """The program talks on its standard streams, which need no socket code in the firmware."""
    pipes: dict[str, object] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    onward = socket.create_connection((LOOPBACK, urlsplit(onward_url).port)) if onward_url else None
    if onward:
        onward.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        pipes |= {
            "pass_fds": [onward.fileno()],
            "env": os.environ | {"MCS_ONWARD_FD": str(onward.fileno())},
        }
    with (
        onward or contextlib.nullcontext(),
        log.open("wb") as output,
        socket.create_server((LOOPBACK, 0)) as listener,
        running(command, stderr=output, **pipes) as process,
    ):
        listener.settimeout(START_SECONDS)
        threading.Thread(target=_bridge, args=(listener, process), daemon=True).start()
        yield Emulation(f"socket://{LOOPBACK}:{listener.getsockname()[1]}", process, log)


def _bridge(listener: socket.socket, process: "subprocess.Popen[bytes]") -> None:
    assert process.stdin is not None
    assert process.stdout is not None
    with contextlib.suppress(OSError), listener.accept()[0] as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        inbound = (connection.recv, process.stdin.write)
        threading.Thread(target=_copy, args=inbound, daemon=True).start()
        _copy(process.stdout.read, connection.sendall)
        connection.shutdown(socket.SHUT_RDWR)


def _copy(read: Callable[[int], bytes], write: Callable[[bytes], object]) -> None:
    with contextlib.suppress(OSError, ValueError):  # Either end may be closed at any time.
        while data := read(CHUNK_BYTES):
            write(data)
