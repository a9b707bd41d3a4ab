"""Gets one request to a device and its reply back, over a wire that may lose or change bytes."""

import enum
import struct
import time
from collections import deque
from typing import Protocol

from mcusplit.errors import DeviceError, DeviceFaultError, DeviceHangError, DeviceResetError
from mcusplit.link.frames import CRC_BYTES, HEADER_BYTES, Frame, FrameReader

HOST_ADDRESS = 0
ANY_ADDRESS = 0xFF
FIRST_RETRY_SECONDS = 0.1
LONGEST_RETRY_SECONDS = 1.0
BITS_PER_BYTE = 10


class Request(enum.IntEnum):
    HELLO = 1
    WRITE = 2
    INVOKE = 3
    READ = 4
    RESET = 5


class Reply(enum.IntEnum):
    DONE = 0x80
    STARTED = 0x81
    REFUSED = 0x82
    FAULTED = 0x83


NO_SESSION = 0x40
_REFUSALS = {
    1: "it has no such group or tensor",
    2: "its arena is too small or misaligned",
    3: "its model failed to start",
    4: "the inference failed",
    0x41: "the request was malformed",
    0x42: "its inputs were not all written",
    0x43: "it has no outputs to give",
}


class Port(Protocol):
    """The part of pyserial's interface that is used. Reads must time out quickly."""

    @property
    def in_waiting(self) -> int: ...
    def read(self, size: int = 1) -> bytes: ...
    def write(self, data: bytes, /) -> int | None: ...


class Channel:
    def __init__(self, port: Port, device_name: str, baud: int, patience_seconds: float) -> None:
        self.name = device_name
        self.retries = 0
        self._port = port
        self._baud = baud
        self._patience_seconds = patience_seconds
        self._reader = FrameReader()
        self._frames: deque[Frame] = deque()
        self._sequence = 0

    def exchange(
        self,
        address: int,
        kind: Request,
        payload: bytes,
        *,
        reply_bytes: int = 0,
        reply_prefix: bytes = b"",
        work_seconds: float = 0,
    ) -> Frame:
        """Repeats the request until it is answered; the device carries it out once."""
        self._sequence = (self._sequence + 1) % 256
        request = Frame(address, HOST_ADDRESS, kind, self._sequence, payload).encode()
        wire_seconds = (len(request) + reply_bytes) * BITS_PER_BYTE / self._baud
        allowed_seconds = self._patience_seconds + work_seconds + 4 * wire_seconds
        deadline = time.monotonic() + allowed_seconds
        retry_seconds, has_started = FIRST_RETRY_SECONDS, False
        while True:
            self._port.write(request)
            retry_at = time.monotonic() + retry_seconds + 2 * wire_seconds
            while reply := self._receive(retry_at, reply_bytes):
                is_ours = reply.destination == HOST_ADDRESS and reply.sequence == self._sequence
                if not is_ours or address not in (ANY_ADDRESS, reply.source):
                    continue
                if reply.kind == Reply.STARTED and kind == Request.INVOKE:
                    has_started = True
                    retry_at = time.monotonic() + LONGEST_RETRY_SECONDS
                elif reply.kind == Reply.DONE and reply.payload.startswith(reply_prefix):
                    return reply
                elif reply.kind == Reply.FAULTED and len(reply.payload) == 8:
                    raise self._fault(reply)
                elif reply.kind == Reply.REFUSED and reply.payload and kind != Request.HELLO:
                    raise self._refusal(kind, reply.payload[0])
            if time.monotonic() >= deadline:
                raise self._silence(has_started, allowed_seconds)
            self.retries += not has_started
            retry_seconds = (
                LONGEST_RETRY_SECONDS
                if has_started
                else min(1.5 * retry_seconds, LONGEST_RETRY_SECONDS)
            )

    def _receive(self, until: float, reply_bytes: int) -> Frame | None:
        while not self._frames and time.monotonic() < until:
            # Asking for no more than is sure to come keeps reads both long and prompt.
            certain_bytes = HEADER_BYTES + reply_bytes + CRC_BYTES + 2 - self._reader.pending_bytes
            self._frames += self._reader.feed(
                self._port.read(max(1, certain_bytes, self._port.in_waiting))
            )
        return self._frames.popleft() if self._frames else None

    def _fault(self, reply: Frame) -> DeviceFaultError:
        address, cause = struct.unpack("<II", reply.payload)
        return DeviceFaultError(
            f"{self.name} hit a hard fault at address 0x{address:08x} (fault status 0x{cause:08x}). "
            "Look the address up in its firmware.elf with addr2line; 0 means the stack overflowed."
        )

    def _refusal(self, kind: Request, code: int) -> DeviceError:
        if code == NO_SESSION:
            return DeviceResetError(
                f"{self.name} restarted during an exchange. Check its power and its watchdog."
                + self._last_words()
            )
        reason = _REFUSALS.get(code, f"error {code}")
        return DeviceError(f"{self.name} refused {kind.name}: {reason}. Build and flash it again.")

    def _silence(self, has_started: bool, seconds: float) -> DeviceError:
        if has_started:
            return DeviceHangError(
                f"{self.name} hangs: it started an inference and did not finish in {seconds:.1f} s. "
                "If it is only slow, raise --timeout." + self._last_words()
            )
        return DeviceError(
            f"{self.name} did not answer in {seconds:.1f} s. Check the port, and that the board "
            "runs this project's firmware." + self._last_words()
        )

    def _last_words(self) -> str:
        return f" It last sent: {self._reader.noise}" if self._reader.noise else ""
