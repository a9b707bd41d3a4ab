"""Runs groups on one device."""

import contextlib
import struct
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from mcusplit.base.errors import DeviceError, DeviceResetError, StaleFirmwareError
from mcusplit.device.cycles import CycleCounter, Estimate
from mcusplit.device.link.channel import Channel, Pending
from mcusplit.device.link.frames import Frame, payload_capacity, random_payload
from mcusplit.ir.graph import Array
from mcusplit.target.plan import DevicePlan, GroupPlan, Route, TensorPlan
from mcusplit.target.protocol import (
    GREETING,
    GROUP,
    NO_POINT,
    NONCE_BYTES,
    OFFSET,
    PLACE,
    POINT,
    PROTOCOL_VERSION,
    ROUTE,
    Request,
    Trait,
)

SMALLEST_WINDOW_BYTES = 32
TICK_BYTES = 4
LEAVING_SECONDS = 0.5


@dataclass(frozen=True)
class Inference:
    outputs: list[Array]
    ticks: int
    seconds: float
    """How long the host waited for it."""
    traced: dict[int, bytes] = field(default_factory=dict)
    """What came of a watched tensor, by offset."""
    cycles: Estimate | None = None


@dataclass(frozen=True)
class Finished:
    """An inference whose outputs have yet to be read."""

    reply: bytes
    seconds: float
    traced: dict[int, bytes]


class Pattern(NamedTuple):
    """Bytes that start at `first` and rise by `step`."""

    first: int
    step: int


class Point(NamedTuple):
    checksum: int
    ticks: int


class Session:
    def __init__(
        self,
        channel: Channel,
        device: DevicePlan,
        others: Sequence[DevicePlan] = (),
        url: str | None = None,
        counter: CycleCounter | None = None,
    ) -> None:
        """`url` is None where mcusplit runs the emulator."""
        self.channel, self.device, self._others, self.url = channel, device, others, url
        self.build_hash, self._capacity_bytes, self.traits = "", 0, Trait(0)
        self._counter = counter
        self.greet()

    @property
    def is_hardware(self) -> bool:
        return self.device.board.is_real and Trait.IS_FOR_EMULATOR not in self.traits

    @property
    def is_trace_build(self) -> bool:
        return Trait.IS_TRACE_BUILD in self.traits

    @property
    def counts_microseconds(self) -> bool:
        return Trait.COUNTS_MICROSECONDS in self.traits

    @property
    def can_fill(self) -> bool:
        return Trait.CAN_FILL in self.traits

    def greet(self) -> None:
        """A board with a USB port of its own may drop it once more, as opening that resets it."""
        try:
            self._greet()
        except DeviceResetError:
            self._greet()

    def leave(self) -> None:
        """Hands the model back to the firmware's own code, if the board still answers."""
        self.channel.patience_seconds = min(self.channel.patience_seconds, LEAVING_SECONDS)
        with contextlib.suppress(DeviceError):
            self._request(Request.BYE, b"")

    def _greet(self) -> None:
        """The nonce tells this answer from any that an earlier program left in the port."""
        device, nonce = self.device, random_payload(NONCE_BYTES)
        reply = self._wait(self.channel.send(device.address, Request.HELLO, nonce))
        greeting = reply.payload[NONCE_BYTES:]
        if len(greeting) < GREETING.size or greeting[0] != PROTOCOL_VERSION:
            raise StaleFirmwareError(
                f"{device.name} does not speak version {PROTOCOL_VERSION} of the link protocol. "
                "Generate, build and flash the project with this release of mcusplit."
            )
        _, window_bytes, fingerprint = GREETING.unpack_from(greeting)
        found = (fingerprint.hex(), reply.source)
        if found != (device.fingerprint, device.address):
            for other in (
                each for each in self._others if (each.fingerprint, each.address) == found
            ):
                raise StaleFirmwareError(
                    f"{other.name} is where {device.name} should be. Swap the boards, or their ports."
                )
            raise StaleFirmwareError(
                f"{device.name} runs stale or other firmware: it has fingerprint {fingerprint.hex()} "
                f"at address {reply.source}, and the plan has {device.fingerprint} at address "
                f"{device.address}. Run `mcusplit build` again, and flash the board."
            )
        if window_bytes < SMALLEST_WINDOW_BYTES:
            raise DeviceError(
                f"{device.name} has a link window below {SMALLEST_WINDOW_BYTES} bytes."
            )
        self.build_hash, self._capacity_bytes = fingerprint.hex(), payload_capacity(window_bytes)
        self.traits = Trait(int.from_bytes(greeting[GREETING.size :][:1]))

    def reset(self, group: GroupPlan) -> None:
        self._request(Request.RESET, GROUP.pack(group.id))

    def fill(self, pattern: Pattern | None) -> None:
        if pattern and self.can_fill:
            self._request(Request.FILL, bytes(pattern))

    def watch(self, point: int) -> None:
        """A trace build sends that point's tensor during its next inference."""
        self._request(Request.WATCH, GROUP.pack(point))

    def point(self, point: int) -> Point:
        """Of a trace build's last inference, as is the next."""
        return Point(*POINT.unpack(self._request(Request.POINT, GROUP.pack(point), POINT.size)))

    def stack(self) -> tuple[int, int]:
        """The bytes that were used, and those that were painted."""
        return self.point(NO_POINT)

    def infer(self, group: GroupPlan, inputs: Sequence[Array]) -> Inference:
        if group.streams_input:
            return self.collect(group, self.finish(self.stream(group, *inputs)))
        writes = [x for index, each in enumerate(inputs) for x in self._writes(group, index, each)]
        for payload in writes[:-1]:
            self._request(Request.WRITE, payload)
        return self.collect(group, self.finish(self.start(group, *writes[-1:])))

    def write(self, group: GroupPlan, index: int, values: Array) -> None:
        for payload in self._writes(group, index, values):
            self._request(Request.WRITE, payload)

    def _writes(self, group: GroupPlan, index: int, values: Array) -> Iterator[bytes]:
        for offset, piece in self._pieces(group.inputs[index], values, PLACE.size).items():
            yield PLACE.pack(group.id, index, offset) + piece

    def _pieces(self, tensor: TensorPlan, values: Array, header_bytes: int) -> dict[int, bytes]:
        data = values.astype(wire_type(tensor), casting="equiv").tobytes()
        step = self._capacity_bytes - header_bytes
        return {offset: data[offset : offset + step] for offset in range(0, len(data), step)}

    def stream(self, group: GroupPlan, values: Array) -> Pending:
        """Runs a group that asks for its input as it goes, to the end."""
        pending = self._invoke(group, feed=self._pieces(group.inputs[0], values, OFFSET.size))
        self._wait(pending)
        return pending

    def push(self, route: Route) -> None:
        """Has this device write one of its outputs to a board further down the chain."""
        source, target = route.source, route.target
        self._request(
            Request.PUSH,
            ROUTE.pack(source.group, source.index, target.address, target.group, target.index),
        )

    def start(self, group: GroupPlan, last_write: bytes | None = None) -> Pending:
        """With the last of the inputs, the answer also brings the first of the outputs."""
        pending = self._invoke(group, last_write)
        self.channel.wait(pending, until_started=True)
        return pending

    def _invoke(
        self,
        group: GroupPlan,
        last_write: bytes | None = None,
        feed: dict[int, bytes] | None = None,
    ) -> Pending:
        first_bytes = group.outputs[0].size_bytes if last_write and group.outputs else 0
        return self.channel.send(
            self.device.address,
            Request.RUN if last_write else Request.INVOKE,
            last_write or GROUP.pack(group.id),
            reply_bytes=TICK_BYTES + min(first_bytes, self._capacity_bytes - PLACE.size),
            work_seconds=group.work / self.device.board.slowest_macs_per_second,
            feed=feed,
        )

    def finish(self, pending: Pending) -> Finished:
        return Finished(self._payload(pending), time.monotonic() - pending.sent_at, pending.traced)

    def collect(self, group: GroupPlan, finished: Finished) -> Inference:
        ticks, start = finished.reply[:TICK_BYTES], finished.reply[TICK_BYTES:]
        return Inference(
            [
                self._read(group.id, i, t, (start if i == 0 else b""))
                for i, t in enumerate(group.outputs)
            ],
            int.from_bytes(ticks, "little"),
            finished.seconds,
            finished.traced,
            self._counter.take() if self._counter else None,
        )

    def _read(self, group: int, index: int, tensor: TensorPlan, start: bytes) -> Array:
        data = bytearray(start)
        while count := min(self._capacity_bytes, tensor.size_bytes - len(data)):
            data += self._request(
                Request.READ, PLACE.pack(group, index, len(data)) + struct.pack("<H", count), count
            )
        return np.frombuffer(data, wire_type(tensor)).reshape(tensor.shape)

    def _request(self, kind: Request, payload: bytes, reply_bytes: int = 0) -> bytes:
        return self._payload(
            self.channel.send(self.device.address, kind, payload, reply_bytes=reply_bytes)
        )

    def _wait(self, pending: Pending) -> Frame:
        reply = self.channel.wait(pending)
        assert reply is not None
        return reply

    def _payload(self, pending: Pending) -> bytes:
        payload = self._wait(pending).payload
        if len(payload) != pending.reply_bytes:
            raise DeviceError(
                f"{self.device.name} answered {Request(pending.request.kind).name} with {len(payload)} "
                f"bytes instead of {pending.reply_bytes}. Build and flash it again."
            )
        return payload


def wire_type(tensor: TensorPlan) -> np.dtype[np.generic]:
    return np.dtype(tensor.type).newbyteorder("<")
