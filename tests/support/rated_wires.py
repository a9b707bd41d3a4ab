"""A chain of rated_board.c behind a pty, on wires that carry some rates and not others."""

import contextlib
import os
import socket
import subprocess
import termios
import tty
from collections import Counter
from pathlib import Path

import numpy as np

from support.ports import ticking

BAUDS = {
    getattr(termios, name): int(name[1:])
    for name in dir(termios)
    if name[1:].isdigit() and name[0] == "B"
}


def build_boards(project):
    programs = []
    for sources in sorted(project.glob("src/device*")):
        programs.append(project / f"{sources.name}.elf")
        command = ["cc", "-DMCS_LINK_RATES", "-I", sources, "-I", project / "include"]
        command += [Path(__file__).with_name("rated_board.c"), sources / "net_model.c"]
        subprocess.run(
            [*command, *project.glob("src/link/*.c"), "-lm", "-o", programs[-1]], check=True
        )
    return programs


class Chain:
    """`limits` has each wire's highest rate, away from the PC and towards it."""

    def __init__(self, programs, limits, garbles=False):
        self.limits, self.carried = limits, [Counter() for _ in programs]
        self._programs, self._environment = programs, {"GARBLES": "1"} if garbles else {}
        self._master, self._slave = os.openpty()
        tty.setraw(self._slave)
        os.set_blocking(self._master, False)
        self._backs, self._onwards = ([socket.socketpair() for _ in programs] for _ in range(2))
        self._processes = [self._start(index) for index in range(len(programs))]

    def _start(self, index):
        back, onward = self._backs[index][1], self._onwards[index][1].fileno()
        arguments = [str(onward)] if index + 1 < len(self._programs) else []
        streams = {"stdin": back, "stdout": back, "pass_fds": [onward]}
        return subprocess.Popen(
            [self._programs[index], *arguments], env=self._environment, **streams
        )

    def restart(self, index):
        with self._processes[index] as process:
            process.kill()
        self._processes[index] = self._start(index)

    def carrying(self):
        """Subclasses change things on the way."""

    def _over(self, wire, direction, marked):
        self.carried[wire].update((marked >> 8).tolist())
        return np.where(marked >> 8 > self.limits[wire][direction], marked & 0xFF, marked)

    def _tick(self):
        self.carrying()
        baud, sent = BAUDS[termios.tcgetattr(self._slave)[5]], b""
        with contextlib.suppress(BlockingIOError):
            sent = os.read(self._master, 4096)
        from_pc = np.frombuffer(sent, np.uint8).astype(np.uint32) | baud << 8
        for wire, (far, _) in enumerate(self._backs):
            near = self._onwards[wire - 1][0]
            far.sendall(self._over(wire, 0, _waiting(near) if wire else from_pc).tobytes())
            returned = self._over(wire, 1, _waiting(far))
            if wire:
                near.sendall(returned.tobytes())
            else:
                os.write(self._master, returned[returned >> 8 == baud].astype(np.uint8).tobytes())

    @contextlib.contextmanager
    def running(self):
        try:
            with ticking(self._tick):
                yield os.ttyname(self._slave)
        finally:
            for process in self._processes:
                with process:
                    process.kill()
            for end in (end for pair in (*self._backs, *self._onwards) for end in pair):
                end.close()
            os.close(self._master)
            os.close(self._slave)


def _waiting(connection):
    try:
        return np.frombuffer(connection.recv(1 << 16, socket.MSG_DONTWAIT), np.uint32)
    except BlockingIOError:
        return np.zeros(0, np.uint32)
