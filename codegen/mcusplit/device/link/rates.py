"""Raises each wire to the highest rate that holds, and lowers one that stops holding."""

import contextlib
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from mcusplit.base.errors import DeviceError
from mcusplit.base.progress import notice
from mcusplit.device.link.channel import Channel
from mcusplit.device.link.frames import payload_capacity, random_payload
from mcusplit.device.link.port import SerialPort
from mcusplit.target.plan import DevicePlan
from mcusplit.target.protocol import RATE, Request, Trait

USUAL_BAUDS = (230_400, 500_000, 921_600, 1_000_000)
ECHOES = 8
ATTEMPTS = 3
SWITCHING_SECONDS = 0.02
# A little more than a board waits at a rate that is on trial.
TRIAL_SECONDS = 0.3


@dataclass
class _Wire:
    near: DevicePlan | None
    """None for the PC."""
    far: DevicePlan
    faster_bauds: list[int]
    """Those that have not failed, from the highest."""
    baud: int
    is_known: bool = False
    """A run that was cut short may have left it at any rate."""

    @property
    def first_baud(self) -> int:
        return self.far.board.link.baud

    @property
    def is_in_doubt(self) -> bool:
        return self.baud != self.first_baud or not self.is_known


class Rates:
    def __init__(self, channel: Channel, port: SerialPort, devices: Sequence[DevicePlan]) -> None:
        """`devices` are those on the port, nearest first."""
        self._channel, self._port = channel, port
        self._wires = []
        for near, far in zip((None, *devices), devices, strict=False):
            link = far.board.link
            bauds = {x for x in (*USUAL_BAUDS, link.top_baud) if link.baud < x <= link.top_baud}
            if bauds and (near or (port.has_rate and not link.is_usb)):
                self._wires.append(_Wire(near, far, sorted(bauds, reverse=True), link.baud))
        channel.mend = self._mend

    def agree(self, traits: Mapping[int, Trait]) -> None:
        """After the greetings, which gave each address's traits."""
        self._wires = [
            wire
            for wire in self._wires
            if Trait.CAN_RAISE_BACK in traits[wire.far.address]
            and (not wire.near or Trait.CAN_RAISE_ONWARD in traits[wire.near.address])
        ]
        for wire in self._wires:
            wire.is_known = True
            self._raise(wire)

    def restore(self) -> None:
        """So that any program finds the boards at the rate that they start with."""
        self._channel.mend = lambda: False
        with contextlib.suppress(DeviceError):
            for wire in reversed(self._wires):
                if wire.baud != wire.first_baud:
                    self._lower(wire, [wire.baud])

    def _mend(self) -> bool:
        for wire in (each for each in self._wires if each.is_in_doubt):
            failed, was_known = wire.baud, wire.is_known
            if self._holds(wire):
                continue
            if not self._lower(wire, [failed] if was_known else wire.faster_bauds):
                return False
            wire.is_known = True
            if was_known:
                wire.faster_bauds = [baud for baud in wire.faster_bauds if baud < failed]
                self._raise(wire)
            return True
        return False

    def _raise(self, wire: _Wire) -> None:
        while wire.faster_bauds and not self._try(wire, wire.faster_bauds[0]):
            del wire.faster_bauds[0]
        if wire.baud != (top_baud := wire.far.board.link.top_baud):
            notice(
                f"The wire to {wire.far.name} runs at {wire.baud:,} baud, as {top_baud:,} did not "
                f"hold. --baud {wire.baud} plans for that rate, and tries no other."
            )

    def _try(self, wire: _Wire, baud: int) -> bool:
        if (
            self._set_far(wire, baud, is_on_trial=True)
            and self._set_near(wire, baud)
            and self._holds(wire)
        ):
            if any(self._set_far(wire, baud) for _ in range(ATTEMPTS)):
                return True
            self._lower(wire, [baud])  # It may have heard, and only its answers were lost.
        self._set_near(wire, wire.first_baud)
        time.sleep(TRIAL_SECONDS)
        return False

    def _holds(self, wire: _Wire) -> bool:
        count = payload_capacity(wire.far.board.link.window_bytes)
        patterns = (random_payload(count) for _ in range(ECHOES))
        return all(self._channel.ask_once(wire.far.address, Request.ECHO, x, x) for x in patterns)

    def _lower(self, wire: _Wire, likely_bauds: Sequence[int]) -> bool:
        """Whether both ends are at the first rate again."""
        first = wire.first_baud
        for baud in likely_bauds:
            if self._set_near(wire, baud) and any(self._set_far(wire, first) for _ in range(2)):
                break
        if not self._set_near(wire, first):
            return False
        # A board that heard none of that takes these for noise, and falls back by itself.
        return any(self._holds(wire) for _ in range(ATTEMPTS))

    def _set_far(self, wire: _Wire, baud: int, *, is_on_trial: bool = False) -> bool:
        request = RATE.pack(False, baud, is_on_trial)
        return self._channel.ask_once(wire.far.address, Request.RATE, request)

    def _set_near(self, wire: _Wire, baud: int) -> bool:
        if near := wire.near:
            request = RATE.pack(True, baud, False)
            answers = (
                self._channel.ask_once(near.address, Request.RATE, request) for _ in range(ATTEMPTS)
            )
            is_set = any(answers)
        else:
            is_set = self._port.set_baud(baud)
        wire.baud = baud if is_set else wire.baud
        time.sleep(SWITCHING_SECONDS)
        return is_set
