"""Asks a trace build for each layer's checksum and time, and then for the tensor that is wrong."""

import zlib
from dataclasses import replace

import numpy as np

from mcusplit.base.errors import DeviceError
from mcusplit.device.cycles import Cycles
from mcusplit.device.link.session import Inference, Pattern, Session, wire_type
from mcusplit.device.verification.cases import Cases
from mcusplit.device.verification.clocks import CYCLES, clock_of
from mcusplit.device.verification.comparer import Wholes
from mcusplit.device.verification.results import Difference, LayerMismatch, LayerTime, Profile
from mcusplit.device.verification.tolerance import Tolerance
from mcusplit.ir.graph import Array
from mcusplit.target.plan import DevicePlan, GroupPlan, Plan, TracePoint

# Frames of a watched tensor are not acknowledged, so a bad wire takes several inferences.
FETCH_ATTEMPTS = 12


class _Replay:
    """Brings one group to the last of the samples, with the right inputs, as often as needed."""

    def __init__(
        self,
        session: Session,
        plan: Plan,
        group: GroupPlan,
        cases: Cases,
        pattern: Pattern | None,
    ) -> None:
        self._session, self._group, self._pattern = session, group, pattern
        graph, count = cases.model.graph, cases.samples.count
        self.wholes = Wholes(graph)
        described = [*group.inputs, *(point.tensor for point in group.trace_points)]
        wanted = {t: None for t in map(self.wholes.find, described) if t and t not in graph.inputs}
        self._inputs: list[list[Array]] = []
        with cases.expected(list(wanted)) as expected:
            for index in range(0 if plan.keeps_state(group) else count - 1, count):
                self.right = cases.samples.make(index) | expected.at(index)
                self._inputs.append([self.wholes.part(t, self.right) for t in group.inputs])

    def run(self, watched: int | None = None) -> Inference:
        self._session.reset(self._group)
        for inputs in self._inputs:
            self._session.fill(self._pattern)
            if watched is not None and inputs is self._inputs[-1]:
                self._session.watch(watched)
            inference = self._session.infer(self._group, inputs)
        return inference

    def fetch(self, index: int, point: TracePoint, like: Array) -> Array:
        pieces: dict[int, bytes] = {}
        for _ in range(FETCH_ATTEMPTS):
            pieces |= self.run(index).traced
            content = b"".join(pieces[offset] for offset in sorted(pieces))
            is_whole = len(content) == like.nbytes
            if is_whole and zlib.crc32(content) == self._session.point(index).checksum:
                return np.frombuffer(content, wire_type(point.tensor)).reshape(like.shape)
        raise DeviceError(
            f"Layer {point.layer} ({point.operator}) has the first wrong checksum, but its tensor "
            f"did not arrive whole in {FETCH_ATTEMPTS} inferences."
        )


def with_first_layer(
    difference: Difference,
    session: Session,
    plan: Plan,
    cases: Cases,
    tolerance: Tolerance,
    pattern: Pattern | None,
) -> Difference:
    """`answers` ends with the sample that went wrong."""
    group = next(group for group in plan.groups if group.name == difference.group)
    replay = _Replay(session, plan, group, cases, pattern)
    replay.run()
    checksums = [session.point(index).checksum for index in range(len(group.trace_points))]
    for index, point in enumerate(group.trace_points):
        if not replay.wholes.find(point.tensor):
            continue
        right = replay.wholes.part(point.tensor, replay.right)
        computed = (..., list(point.channels)) if point.channels else (...,)
        is_sound = not np.isnan(right).any()
        if is_sound and zlib.crc32(right[computed].tobytes()) == checksums[index]:
            continue
        values = right.copy()
        values[computed] = replay.fetch(index, point, right[computed])
        # A float's checksum may differ while its values are within the tolerance.
        if found := tolerance.mismatch(point.tensor.name, values, right):
            layer = LayerMismatch(
                **vars(found), number=point.layer, operator=point.operator, name=point.name
            )
            return replace(difference, layer=layer)
    return replace(
        difference,
        untraced="Every layer is right in the trace build, so the fault depends on the build, on "
        "timing or on what was in memory. Try --repeat.",
    )


def measure_profile(session: Session, plan: Plan, device: DevicePlan, cases: Cases) -> Profile:
    """Of the first sample."""
    clock, stacks = clock_of(device, session), []
    timed, estimated, has_cycles = list[LayerTime](), list[LayerTime](), True
    for group in (plan.groups[id] for id in device.groups):
        inference = _Replay(session, plan, group, cases.leading_to(0), None).run()
        stacks.append(session.stack())
        estimate = inference.cycles
        has_cycles &= estimate is not None
        for layer, points in _points_by_layer(group).items():
            ticks = sum(session.point(i).ticks for i in points) if points else inference.ticks
            timed.append(LayerTime(group.name, *layer, clock.time(ticks)))
            if estimate:
                parts = [estimate.points.get(i, Cycles()) for i in points] or [estimate.whole]
                cycles = sum(parts, Cycles())
                waits = cycles.flash_waits if device.board.waits_for_flash else None
                estimated.append(
                    LayerTime(group.name, *layer, cycles.total, cycles.instructions, waits)
                )
    unit, layers = (CYCLES, estimated) if has_cycles else (clock.unit, timed)
    used_bytes, painted_bytes = max(stacks)
    return Profile(unit, layers, used_bytes, used_bytes == painted_bytes)


def _points_by_layer(group: GroupPlan) -> dict[tuple[int | None, str, str], list[int]]:
    """A layer has a point for each of its outputs. A group with none is timed whole."""
    points: dict[tuple[int | None, str, str], list[int]] = {}
    for index, point in enumerate(group.trace_points):
        points.setdefault((point.layer, point.operator, point.name), []).append(index)
    return points or {(None, "", ""): []}
