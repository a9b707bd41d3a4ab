"""A serial port or pyserial URL, with what real ones do: refuse to open, vanish and return."""

import contextlib
import errno
import socket
import sys
import time
from collections.abc import Iterator

import serial

from mcusplit.base.errors import DeviceError, DeviceFaultError, DeviceResetError, InputError
from mcusplit.device.binding import Binding
from mcusplit.device.link.emulators import Emulation
from mcusplit.target.board.specification import SERIAL_PREFIX
from mcusplit.target.plan import DevicePlan

READ_TIMEOUT_SECONDS = 0.005
REOPEN_INTERVAL_SECONDS = 0.1
_BUSY = "Another program holds it; close any serial monitor."
_ADVICE = {
    errno.EBUSY: _BUSY,
    errno.EAGAIN: _BUSY,  # Its lock is taken.
    errno.EACCES: "You may not use it. Join the group that owns it, usually dialout, and log in again.",
    errno.ENOENT: "There is no such port. Check its name and its cable.",
}


class SerialPort:
    """Names the device when its port fails, and says why if the emulator knows."""

    def __init__(
        self, url: str, device: DevicePlan, emulation: Emulation | None, patience_seconds: float
    ) -> None:
        self.returns, self._baud = 0, device.board.link.baud
        self.has_rate = "://" not in url or url.startswith("rfc2217://")
        self._device, self._emulation = device, emulation
        self._patience_seconds = patience_seconds
        # A USB board may come back under another name.
        number = None if emulation or "://" in url else Binding(url).serial_number
        self._names = [*([SERIAL_PREFIX + number] if number else []), url]
        try:
            self._port = self._open(url)
        except ValueError as error:
            raise InputError(
                f"Cannot use the port {url!r}: {error}. Give a pyserial URL."
            ) from error
        except OSError as error:
            # On Windows a port that is in use is reported as forbidden.
            is_held = sys.platform == "win32" and "PermissionError" in str(error)
            advice = _BUSY if is_held else _ADVICE.get(error.errno or 0, "Check the name.")
            raise DeviceError(
                f"Cannot open {url} for {device.name}: {error.strerror or error}. {advice}"
            ) from error

    def _open(self, url: str) -> serial.SerialBase:
        link = self._device.board.link
        port = serial.serial_for_url(
            url, self._baud, timeout=READ_TIMEOUT_SECONDS, do_not_open=True
        )
        if "://" not in url:
            # Two readers would each get some of the bytes, and a stuck USB port takes none.
            port.exclusive, port.write_timeout = True, self._patience_seconds
        # Before opening, so that the lines never take another state on Windows.
        port.dtr, port.rts = link.dtr, link.rts
        # Elsewhere opening sets both, and pyserial would clear DTR first. RTS alone resets an ESP32.
        is_windows_port = sys.platform == "win32" and "://" not in url
        port.dsrdtr = clears_dtr_last = not (link.dtr or link.rts or is_windows_port)
        port.open()
        if clears_dtr_last:
            with contextlib.suppress(OSError):  # A pty has no such line.
                port.dtr = False
        if connection := getattr(port, "_socket", None):  # pyserial has no option for this.
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if not self._emulation:  # Opening a port may reset the board.
            time.sleep(link.boot_seconds)
        return port

    def _reopen(self) -> bool:
        self.close()
        deadline = time.monotonic() + self._patience_seconds
        while time.monotonic() < deadline:
            time.sleep(REOPEN_INTERVAL_SECONDS)
            with contextlib.suppress(OSError, DeviceError):
                try:
                    url = Binding(self._names[0]).url()
                except InputError:  # Several ports share the serial number.
                    url = self._names[-1]
                self._port = self._open(url)
                return True
        return False

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        name = self._device.name
        try:
            yield
        except OSError as error:
            if self._emulation and (ending := self._emulation.obituary()):
                raise DeviceFaultError(f"{name} crashed with {ending}") from error
            if self._emulation or not self._reopen():
                raise DeviceError(
                    f"The port of {name} failed: {error}. Check its cable."
                ) from error
            self.returns += 1
            # Even if it has not restarted, only a new greeting shows that it is the same board.
            raise DeviceResetError(
                f"The port of {name} vanished and came back. Check its power and its cable."
            ) from error

    @property
    def in_waiting(self) -> int:
        with self._explained():
            return int(self._port.in_waiting)  # type: ignore[attr-defined]

    def read(self, size: int = 1) -> bytes:
        with self._explained():
            return bytes(self._port.read(size))

    def write(self, data: bytes, /) -> int | None:
        with self._explained():
            return self._port.write(data)

    def set_baud(self, baud: int) -> bool:
        """False if the port's driver refuses it."""
        try:
            self._port.baudrate = baud
        except (ValueError, OSError):
            return False
        self._baud = baud
        return True

    def close(self) -> None:
        with contextlib.suppress(OSError):
            if self._emulation and (connection := getattr(self._port, "_socket", None)):
                # pyserial would then wait 0.3 s for the server, which here is about to be stopped.
                self._port.is_open = False
                connection.close()
            self._port.close()
