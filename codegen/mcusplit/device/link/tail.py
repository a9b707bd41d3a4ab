"""The PC's side of the protocol, for a device that hands it the last groups."""

from pathlib import Path

import numpy as np

from mcusplit.base.errors import InputError
from mcusplit.base.progress import notice
from mcusplit.device.link.frames import Frame, payload_capacity
from mcusplit.device.link.local import LocalSession
from mcusplit.device.link.session import TICK_BYTES, wire_type
from mcusplit.target.plan import GroupPlan, Plan
from mcusplit.target.protocol import (
    ANY_ADDRESS,
    GREETING,
    GROUP,
    NONCE_BYTES,
    PLACE,
    PROTOCOL_VERSION,
    Refusal,
    Reply,
    Request,
)


class _Refused(Exception):
    pass


class Tail:
    """One connection's side of the protocol, with state of its own."""

    def __init__(self, folder: Path, plan: Plan) -> None:
        self._plan, self._device = plan, plan.devices[-1]
        self._session = LocalSession(folder, plan)
        self.has_session = False
        self._latest: tuple[Frame, Frame] | None = None
        self._group, self._inputs, self._outputs = 0, [bytearray()], list[bytes]()

    def answer(self, request: Frame) -> Frame | None:
        if request.kind >= Reply.DONE or request.destination not in (
            ANY_ADDRESS,
            self._device.address,
        ):
            return None
        if not self._latest or self._latest[0] != request:
            try:
                kind, payload = Reply.DONE, self._serve(request.kind, request.payload)
            except _Refused as refusal:
                kind, payload = Reply.REFUSED, bytes(refusal.args)
            self._latest = (
                request,
                Frame(request.source, self._device.address, kind, request.sequence, payload),
            )
        return self._latest[1]

    def _serve(self, kind: int, payload: bytes) -> bytes:
        if kind == Request.HELLO:
            return self._greet(payload)
        _require(self.has_session, Refusal.NO_SESSION)
        least_bytes = PLACE.size if kind in (Request.WRITE, Request.READ) else GROUP.size
        _require(
            Request.WRITE <= kind <= Request.RESET and len(payload) >= least_bytes,
            Refusal.BAD_REQUEST,
        )
        (id,) = GROUP.unpack_from(payload)
        _require(id in self._device.groups, Refusal.ARGUMENT)
        group = self._plan.groups[id]
        if kind == Request.RESET:
            self._session.reset(group)
            return b""
        if kind == Request.INVOKE:
            return self._invoke(group)
        _, index, offset = PLACE.unpack_from(payload)
        if kind == Request.WRITE:
            return self._write(group, index, offset, payload[PLACE.size :])
        _require(id == self._group and index < len(self._outputs), Refusal.NO_OUTPUTS)
        count = int.from_bytes(payload[PLACE.size :], "little")
        capacity = payload_capacity(self._device.board.link.window_bytes)
        _require(count <= min(capacity, len(self._outputs[index]) - offset), Refusal.BAD_REQUEST)
        return bytes(self._outputs[index][offset : offset + count])

    def _greet(self, payload: bytes) -> bytes:
        theirs, first = payload[NONCE_BYTES + 1 :].hex(), self._plan.devices[0]
        self.has_session, self._inputs, self._outputs = (
            theirs == first.fingerprint,
            [bytearray()],
            [],
        )
        if not self.has_session:
            notice(
                f"A device that does not run this plan's {first.name} was refused. Flash it again."
            )
            raise _Refused(Refusal.OTHER_PLAN)
        fingerprint = bytes.fromhex(self._device.fingerprint)
        return payload[:NONCE_BYTES] + GREETING.pack(
            PROTOCOL_VERSION, self._device.board.link.window_bytes, fingerprint
        )

    def _write(self, group: GroupPlan, index: int, offset: int, data: bytes) -> bytes:
        _require(index < len(group.inputs), Refusal.ARGUMENT)
        if (index, offset) == (0, 0):
            self._group, self._inputs, self._outputs = group.id, [bytearray()], []
        expected = (self._group, len(self._inputs) - 1, len(self._inputs[-1]))
        _require((group.id, index, offset) == expected, Refusal.INPUTS_MISSING)
        _require(offset + len(data) <= group.inputs[index].size_bytes, Refusal.BAD_REQUEST)
        self._inputs[-1] += data
        if len(self._inputs[-1]) == group.inputs[index].size_bytes:
            self._inputs.append(bytearray())
        return b""

    def _invoke(self, group: GroupPlan) -> bytes:
        _require(
            group.id == self._group and len(self._inputs) > len(group.inputs),
            Refusal.INPUTS_MISSING,
        )
        pairs = zip(group.inputs, self._inputs, strict=False)
        inputs = [
            np.frombuffer(data, wire_type(tensor)).reshape(tensor.shape) for tensor, data in pairs
        ]
        self._inputs = [bytearray()]
        try:
            self._outputs = [
                array.tobytes() for array in self._session.infer(group, inputs).outputs
            ]
        except InputError as error:
            raise _Refused(Refusal.BACKEND) from error
        return bytes(TICK_BYTES)


def _require(condition: bool, refusal: Refusal) -> None:
    if not condition:
        raise _Refused(refusal)
