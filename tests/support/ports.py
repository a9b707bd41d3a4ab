"""Real firmware behind ports with the habits of real ones, on ptys and loopback."""

import contextlib
import os
import select
import socket
import subprocess
import threading
import time
import tty
from types import SimpleNamespace

import serial
import serial.rfc2217

BOOT_TEXT = b"ets Jun  8 2016 00:22:57\r\nrst:0x1 (POWERON_RESET),boot:0x13\r\n\xf0\xf0\r"
TICK_SECONDS = 0.001


class Firmware:
    """A `host` image that can be restarted, and is then deaf for a while."""

    def __init__(self, elf):
        self.elf, self._process = elf, None
        self.restart()

    def restart(self, deaf_seconds=0):
        self.stop()
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
        self._process = subprocess.Popen([self.elf], **pipes)
        os.set_blocking(self._process.stdout.fileno(), False)
        self._hears_from, self._unsent = time.monotonic() + deaf_seconds, BOOT_TEXT

    def exchange(self, data):
        if data and time.monotonic() >= self._hears_from:
            self._process.stdin.write(data)
        said, self._unsent = self._unsent + (self._process.stdout.read(4096) or b""), b""
        return said

    def stop(self):
        if self._process:
            with self._process:
                self._process.kill()


@contextlib.contextmanager
def ticking(tick):
    stopped = threading.Event()

    def loop():
        while not stopped.wait(TICK_SECONDS):
            tick()

    thread = threading.Thread(target=loop)
    thread.start()
    try:
        yield
    finally:
        stopped.set()
        thread.join()


class PtyBoard:
    """Subclasses change what happens on opening, and to the bytes on their way."""

    def __init__(self, elf, path):
        self.firmware, self.path = Firmware(elf), path
        self._master, self._was_open, self._returns_at = None, False, 0
        self._plug_in()

    def opened(self):
        pass

    def inbound(self, data):
        return data

    def outbound(self, data):
        return data

    def unplug(self, seconds):
        self.path.unlink(missing_ok=True)
        if self._master is not None:
            os.close(self._master)
        self._master, self._was_open, self._returns_at = None, False, time.monotonic() + seconds

    def _plug_in(self):
        self._master, slave = os.openpty()
        tty.setraw(slave)
        self.path.symlink_to(os.ttyname(slave))
        os.close(slave)

    def _tick(self):
        if self._master is None:
            if time.monotonic() >= self._returns_at:
                self._plug_in()
            return
        poll = select.poll()
        poll.register(self._master, select.POLLIN)
        events = sum(flags for _, flags in poll.poll(0))
        is_open = not events & select.POLLHUP
        was_open, self._was_open = self._was_open, is_open
        if is_open and not was_open:
            self.opened()
        with contextlib.suppress(OSError):  # The host may close its end at any time.
            if is_open and self._master is not None:
                data = os.read(self._master, 4096) if events & select.POLLIN else b""
                said = self.outbound(self.firmware.exchange(data and self.inbound(data)))
                if self._master is not None:
                    os.write(self._master, said)

    @contextlib.contextmanager
    def running(self):
        try:
            with ticking(self._tick):
                yield str(self.path)
        finally:
            self.unplug(0)
            self.firmware.stop()


@contextlib.contextmanager
def remote_board(elf, is_awake=lambda lines: True):
    """An RFC 2217 server, which unlike a pty carries DTR and RTS. Yields its URL and its lines."""
    firmware, lines = Firmware(elf), serial.serial_for_url("loop://")
    lines.dtr = lines.rts = False
    client = SimpleNamespace(socket=None, manager=None)

    def tick():
        if client.socket is None:
            if select.select([listener], [], [], 0)[0]:
                client.socket = listener.accept()[0]
                client.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                client.manager = serial.rfc2217.PortManager(
                    lines, SimpleNamespace(write=client.socket.sendall)
                )
            return
        with contextlib.suppress(OSError):
            raw = client.socket.recv(4096) if select.select([client.socket], [], [], 0)[0] else b""
            data = b"".join(client.manager.filter(raw))
            if is_awake(lines):
                client.socket.sendall(b"".join(client.manager.escape(firmware.exchange(data))))

    with socket.create_server(("127.0.0.1", 0)) as listener:
        try:
            with ticking(tick):
                yield f"rfc2217://127.0.0.1:{listener.getsockname()[1]}", lines
        finally:
            firmware.stop()
            if client.socket:
                client.socket.close()
