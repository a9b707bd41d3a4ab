"""Gets requests to devices and their replies back, over a wire that may lose or change bytes."""

import math
import struct
import time
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Protocol

from mcusplit.base.errors import DeviceError, DeviceFaultError, DeviceHangError, DeviceResetError
from mcusplit.device.link.frames import CRC_BYTES, HEADER_BYTES, Frame, FrameReader
from mcusplit.target.protocol import (
    ANY_ADDRESS,
    BITS_PER_BYTE,
    HOST_ADDRESS,
    OFFSET,
    REFUSALS,
    Refusal,
    Reply,
    Request,
)

FIRST_RETRY_SECONDS = 0.1
SHORTEST_RETRY_SECONDS = 0.005
LONGEST_RETRY_SECONDS = 1.0
# A request that is ignored for this long puts a raised rate in doubt.
SUSPICIOUS_SECONDS = 1.0


class Port(Protocol):
    """The part of pyserial's interface that is used. Reads must time out quickly."""

    returns: int
    """How often it has vanished and come back."""

    @property
    def in_waiting(self) -> int: ...
    def read(self, size: int = 1) -> bytes: ...
    def write(self, data: bytes, /) -> int | None: ...


class SilenceError(DeviceError):
    """Nothing came, so in a chain the fault may lie with any board on the way."""


@dataclass
class Pending:
    """A request that has been sent."""

    address: int
    request: Frame
    reply_bytes: int
    wire_seconds: float
    allowed_seconds: float
    sent_at: float
    is_repeated: bool = False
    has_started: bool = False
    progress: Counter[int] = field(default_factory=Counter)
    """The furthest offset that each kind of reply has named."""
    traced: dict[int, bytes] = field(default_factory=dict)
    """Those, by their offset."""
    feed: Mapping[int, bytes] = field(default_factory=dict)
    """The pieces of a streamed input, by their offset."""
    fed_offset: int | None = None
    """Of the piece that is on its way."""
    reply: Frame | None = None


class Channel:
    def __init__(
        self, port: Port, names: Mapping[int, str], baud: int, patience_seconds: float
    ) -> None:
        """`names` has the devices on this port by address, nearest first."""
        self.retries: Counter[int] = Counter()
        self._restarts: Counter[int] = Counter()
        self.patience_seconds = patience_seconds
        self.mend: Callable[[], bool] = lambda: False
        """Called on silence. Returns whether it has changed something that may end that."""
        self._port, self._names, self._baud = port, names, baud
        self._hops = {address: hops for hops, address in enumerate(names)}
        self._reader = FrameReader()
        self._pending: dict[int, Pending] = {}
        # For each device, so that no other's traffic can bring its number round again.
        self._sequences: Counter[int] = Counter()
        self._retry_seconds: dict[tuple[int, int], float] = {}

    def reset_count(self, address: int) -> int:
        return self._restarts[address] + (self._port.returns if self._hops[address] == 0 else 0)

    def send(
        self,
        address: int,
        kind: Request,
        payload: bytes,
        *,
        reply_bytes: int = 0,
        work_seconds: float = 0,
        feed: Mapping[int, bytes] | None = None,
    ) -> Pending:
        self._sequences[address] = sequence = (self._sequences[address] + 1) % 256
        if kind == Request.HELLO:
            payload += bytes([self._hops[address]])
        request = Frame(
            ANY_ADDRESS if kind == Request.HELLO else address, HOST_ADDRESS, kind, sequence, payload
        )
        wire = request.encode()
        wire_bytes = len(wire) + reply_bytes + (len(feed[0]) if feed else 0)
        wire_seconds = (1 + self._hops[address]) * wire_bytes * BITS_PER_BYTE / self._baud
        allowed_seconds = self.patience_seconds + work_seconds + 4 * wire_seconds
        self._port.write(wire)
        pending = Pending(
            address,
            request,
            reply_bytes,
            wire_seconds,
            allowed_seconds,
            time.monotonic(),
            feed=feed or {},
        )
        self._pending[address] = pending
        return pending

    def ask_once(self, address: int, kind: Request, payload: bytes, answer: bytes = b"") -> bool:
        """Whether the answer comes promptly. It may interrupt the wait for another."""
        interrupted = self._pending.get(address)
        pending = self.send(address, kind, payload, reply_bytes=len(answer))
        deadline = pending.sent_at + FIRST_RETRY_SECONDS + 2 * pending.wire_seconds
        while not pending.reply and time.monotonic() < deadline:
            self._receive(len(answer))
        self._pending[address] = interrupted or pending
        reply = pending.reply
        return reply is not None and (reply.kind, reply.payload) == (Reply.DONE, answer)

    def wait(self, pending: Pending, *, until_started: bool = False) -> Frame | None:
        """Repeats the request until it is answered; the device carries it out once."""
        key, progress = (pending.address, pending.request.kind), 0
        interval = self._retry_seconds.get(key, FIRST_RETRY_SECONDS + 2 * pending.wire_seconds)
        deadline, retry_at = time.monotonic() + pending.allowed_seconds, pending.sent_at + interval
        suspect_at = time.monotonic() + SUSPICIOUS_SECONDS + 4 * pending.wire_seconds
        while not (pending.reply or (until_started and pending.has_started)):
            self._receive(0 if until_started else pending.reply_bytes)
            now = time.monotonic()
            if pending.progress.total() > progress:
                progress, deadline = pending.progress.total(), now + pending.allowed_seconds
                interval = self._retry_seconds.get(key, FIRST_RETRY_SECONDS)
                if pending.feed:
                    interval = FIRST_RETRY_SECONDS + 2 * pending.wire_seconds
                    retry_at = now + interval
            if pending.reply or now < min(retry_at, deadline):
                continue
            if now >= deadline or (now >= suspect_at and not pending.has_started):
                suspect_at = math.inf
                if self._mended(pending):
                    deadline = time.monotonic() + pending.allowed_seconds
                elif now >= deadline:
                    raise self._silence(pending)
            # Once the device has the request, it needs only to be asked for the answer again.
            repeat = (
                replace(pending.request, payload=b"") if pending.has_started else pending.request
            )
            self._port.write(repeat.encode())
            self.retries[pending.address] += not pending.has_started
            pending.is_repeated, pending.fed_offset = True, None
            interval = min(1.5 * interval, LONGEST_RETRY_SECONDS + 2 * pending.wire_seconds)
            retry_at = now + interval
        if pending.reply is None:
            return None
        # Only an answer to a request that was sent once shows how long answers take.
        taken = interval if pending.is_repeated else 2 * (time.monotonic() - pending.sent_at)
        usual = self._retry_seconds.get(key, taken)
        self._retry_seconds[key] = max(
            SHORTEST_RETRY_SECONDS,
            min((usual + taken) / 2, LONGEST_RETRY_SECONDS + 2 * pending.wire_seconds),
        )
        if pending.reply.kind != Reply.DONE:
            raise self._failure(pending, pending.reply)
        return pending.reply

    def _mended(self, pending: Pending) -> bool:
        is_mended = self.mend()
        if is_mended and pending.feed:
            raise DeviceResetError(f"{self._names[pending.address]} lost its streamed input.")
        return is_mended

    def _receive(self, reply_bytes: int) -> None:
        # Asking for no more than is sure to come keeps reads both long and prompt.
        certain_bytes = HEADER_BYTES + reply_bytes + CRC_BYTES + 3 - self._reader.pending_bytes
        for frame in self._reader.feed(
            self._port.read(max(1, certain_bytes - 1, self._port.in_waiting))
        ):
            for pending in self._pending.values():
                if pending.reply is None and _answers(frame, pending):
                    _take(frame, pending)
                    if frame.kind == Reply.NEEDS:
                        self._feed(pending, int.from_bytes(frame.payload, "little"))

    def _feed(self, pending: Pending, offset: int) -> None:
        """Once for each request or repeat, as a device may answer several repeats together."""
        if offset in pending.feed and offset != pending.fed_offset:
            pending.fed_offset = offset
            payload = OFFSET.pack(offset) + pending.feed[offset]
            self._port.write(replace(pending.request, kind=Reply.FEED, payload=payload).encode())

    def _failure(self, pending: Pending, reply: Frame) -> DeviceError:
        name = self._names[pending.address]
        if reply.kind == Reply.FAULTED:
            address, cause = struct.unpack("<II", reply.payload)
            return DeviceFaultError(
                f"{name} hit a hard fault at address 0x{address:08x} (fault status 0x{cause:08x}). "
                "Look the address up in its firmware.elf with addr2line; 0 means the stack overflowed."
            )
        code, *culprit = reply.payload
        address = culprit[0] if culprit and culprit[0] in self._names else pending.address
        name = self._names[address]
        if code == Refusal.NO_SESSION:
            self._restarts[address] += 1
            return DeviceResetError(
                f"{name} restarted during an exchange. Check its power and its watchdog."
                + self._last_words()
            )
        reason, kind = REFUSALS.get(code, f"error {code}"), Request(pending.request.kind)
        return DeviceError(f"{name} refused {kind.name}: {reason}. Build and flash it again.")

    def _silence(self, pending: Pending) -> DeviceError:
        name, seconds = self._names[pending.address], pending.allowed_seconds
        if pending.has_started and pending.request.kind in (Request.INVOKE, Request.RUN):
            return DeviceHangError(
                f"{name} hangs: it started an inference and did not finish in {seconds:.1f} s. "
                "If it is only slow, raise --timeout." + self._last_words()
            )
        hops = self._hops[pending.address]
        way = f"its wires to {list(self._names.values())[hops - 1]}" if hops else "the port"
        return SilenceError(
            f"{name} did not answer in {seconds:.1f} s. Check {way}, and that the board "
            "runs this project's firmware." + self._last_words()
        )

    def _last_words(self) -> str:
        return f" It last sent: {self._reader.noise}" if self._reader.noise else ""


def _take(frame: Frame, pending: Pending) -> None:
    if frame.kind not in (Reply.STARTED, Reply.TRACED, Reply.NEEDS):
        pending.reply = frame
        return
    offset = int.from_bytes(frame.payload[:4], "little")
    pending.has_started = True
    pending.progress[frame.kind] = max(pending.progress[frame.kind], offset)
    if frame.kind == Reply.TRACED:
        pending.traced[offset] = frame.payload[4:]


def _answers(frame: Frame, pending: Pending) -> bool:
    request = pending.request
    if frame.destination != HOST_ADDRESS or frame.sequence != request.sequence:
        return False
    if frame.kind == Reply.FAULTED:
        return len(frame.payload) == 8 and request.destination in (ANY_ADDRESS, frame.source)
    if request.kind == Request.HELLO:  # Its payload is the nonce and the hops.
        return frame.kind == Reply.DONE and frame.payload.startswith(request.payload[:-1])
    is_sound = frame.kind in (Reply.DONE, Reply.STARTED, Reply.TRACED, Reply.NEEDS) or (
        frame.kind == Reply.REFUSED and bool(frame.payload)
    )
    return is_sound and frame.source == pending.address
