"""Replays a schedule with a tag in place of each byte, to prove that every call finds its inputs.

It shares nothing with the scheduler: it reads only what each kernel declares and what becomes C, which
is the tables and the offsets, and works out from those in its own way what each call touches.
"""

import functools
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mcusplit.base.errors import McusplitError
from mcusplit.compiler.kernels import Parameter, Role, Scratch, Step
from mcusplit.compiler.kernels.footprints import Completed, Listed, OwnRow, Tapped, Walked
from mcusplit.compiler.schedule.dependence import combine_the_same_values
from mcusplit.compiler.schedule.model import Loop, Nest, Schedule
from mcusplit.ir.graph import Array, Tensor

UNWRITTEN = 0


class ScheduleError(McusplitError):
    """A fault in mcusplit itself."""


@dataclass(frozen=True)
class _Use:
    """Bytes of the arena, and the tags that belong there."""

    places: Array | slice
    tags: Array


def check_schedule(schedule: Schedule) -> None:
    replay, graph = _Replay(schedule), schedule.graph
    for tensor in graph.inputs if schedule.pull is None else ():
        replay.write(replay.whole(tensor))
    for part in schedule.parts:
        if isinstance(part, Loop):
            replay.loop(part)
            continue
        replay.run(part, 0)
        for step in part.steps if isinstance(part, Nest) else [part]:
            for tensor in (t for t in step.outputs if schedule.last_writers.get(t) is step):
                replay.read(replay.whole(tensor))
    for tensor in (each for each in graph.outputs if each.is_activation):
        replay.read(replay.whole(tensor))


class _Replay:
    def __init__(self, schedule: Schedule) -> None:
        self._schedule, self._doing = schedule, "the start"
        self._arena = np.full(schedule.arena_bytes, UNWRITTEN, np.int32)
        self._sources = {alias.output: alias.source for alias in schedule.aliases}
        self._first_tags: dict[Tensor | Step, int] = {}
        self._next_tag = UNWRITTEN + 1
        self._advances: dict[str, int] = {}
        self._footprint = functools.cache(Step.footprint)

    def _require(self, condition: object, problem: str) -> None:
        if not condition:
            raise ScheduleError(
                f"The schedule of {self._schedule.graph.name} is faulty, so nothing was written: at "
                f"{self._doing}, {problem}. Please report this; another --optimize may avoid it."
            )

    def read(self, use: _Use) -> None:
        self._require(
            (self._arena[use.places] == use.tags).all(), "a live byte is not in its place"
        )

    def write(self, use: _Use) -> None:
        self._arena[use.places] = use.tags

    def whole(self, tensor: Tensor) -> _Use:
        return self._span(tensor, self._schedule.offsets[tensor], 0, tensor.size_bytes)

    def loop(self, loop: Loop) -> None:
        for stage in loop.stages:
            self._doing = stage.step.layer.label
            self._require(
                combine_the_same_values(stage.whole, stage.step),
                "its rows would be made from other values than the whole layer's",
            )
        entries, points = (
            iter(loop.trace.values.reshape(-1, 4).tolist()),
            list(self._schedule.trace_points),
        )
        reported: Counter[Tensor] = Counter()
        calls = sorted(
            (stage.delay + row * stage.period, place, row)
            for place, stage in enumerate(loop.stages)
            for row in range(stage.step.rows)
        )
        self._require(
            calls[0][0] >= 0 and calls[-1][0] < loop.ticks < 2**31, "ticks are out of range"
        )
        for _, place, row in calls:
            self.call(loop.stages[place].step, row)
            for point, offset, count, has_more in entries:
                if count:
                    self.read(self._span(points[point], offset, reported[points[point]], count))
                    reported[points[point]] += count
                if not has_more:
                    break
        steps = {stage.step for stage in loop.stages}
        due = {t: t.size_bytes for t, step in self._schedule.last_writers.items() if step in steps}
        self._require(reported == due, "a trace would miss some rows")

    def run(self, part: Step | Loop | Nest, passes_done: int) -> None:
        """Both sides of a branch run, so neither may harm what the other reads."""
        if isinstance(part, Nest):
            if part.block.condition:
                self.read(self.whole(part.block.condition))
            for done in range(part.block.passes):
                for each in part.parts:
                    self.run(each, done)
            return
        assert isinstance(part, Step)
        self._advances = {name: passes_done * size for name, size in part.advances_bytes.items()}
        self.call(part, None)
        self._advances = {}

    def call(self, step: Step, row: int | None) -> None:
        """One row, or all at once. A kernel may write at any time, so inputs must last throughout."""
        self._doing = step.layer.label + ("" if row is None else f", row {row}")
        reads: list[_Use] = []
        writes: list[_Use] = []
        lasting: list[_Use] = []
        for parameter, argument in step.given():
            if isinstance(argument, Scratch) and argument.size_bytes:
                offset = self._schedule.offsets[step]
                self._require_aligned(offset, parameter)
                use = self._span(step, offset, 0, argument.size_bytes)
                if parameter.role == Role.ADDS_UP_IN and row:
                    self.read(use)
                self.write(use)
                lasting.append(use)
            elif isinstance(argument, Tensor) and argument.is_activation:
                uses = list(self._uses(step, parameter, argument, row))
                if parameter.role == Role.WRITES:
                    writes += uses
                    continue
                reads += uses
                is_in_place = argument in step.may_overwrite and _same_places(uses, writes)
                lasting += [] if is_in_place else uses
        for use in reads:
            self.read(use)
        for use in writes:
            self.write(use)
        for use in lasting:
            self.read(use)

    def _uses(
        self, step: Step, parameter: Parameter, tensor: Tensor, row: int | None
    ) -> Iterator[_Use]:
        table = step.row_table(parameter)
        if table is None:
            self._require_aligned(self._schedule.offsets[tensor], parameter)
        if row is None and not step.kernel.takes_views:
            yield self.whole(tensor)
            return

        def address(start_bytes: int, tap: int = 0) -> int:
            if table is None or row is None:
                return self._schedule.offsets[tensor] + start_bytes
            return int(step.row_tables[table].values[row * table.stride + tap * table.dilation])

        footprint = self._footprint(step, parameter)
        self._require(footprint, "a kernel that runs only whole is called for a row")
        if isinstance(footprint, Walked):
            size = tensor.dtype.itemsize
            axes = [*zip(footprint.sizes, footprint.strides, strict=True), *footprint.further]
            axes = [(count, size * stride) for count, stride in axes]
            start = step.starts_bytes[parameter.name] + self._advances.get(parameter.name, 0)
            if row is not None:
                start += row // axes[1][0] * axes[0][1] + row % axes[1][0] * axes[1][1]
            reach = np.zeros(1, np.int32)
            for count, stride in [*axes[0 if row is None else 2 :], (size, 1)]:
                reach = np.add.outer(
                    reach, stride * np.arange(count if stride else 1, dtype=np.int32)
                )
            places = address(start) + reach.ravel()
            self._require_inside(tensor, address(start) - start, places.min(), places.max() + 1)
            spacings = (axes[0][1], axes[1][1], start, int(places.max() + 1 - places.min()))
            if not any(each % parameter.alignment_bytes for each in spacings):
                self._require_aligned(address(start), parameter)
            yield _Use(places, self._first_tag(tensor) + start + reach.ravel())
            return
        assert row is not None and footprint is not None  # noqa: PT018
        rows, count = _rows_used(footprint, row, step.rows)
        size = tensor.size_bytes // count
        for tap, used in rows:
            if size % parameter.alignment_bytes == 0:
                self._require_aligned(address(used * size, tap), parameter)
            yield self._span(tensor, address(used * size, tap), used * size, size)

    def _require_aligned(self, offset: int, parameter: Parameter) -> None:
        self._require(
            offset % parameter.alignment_bytes == 0, f"its {parameter.name} is misaligned"
        )

    def _span(self, owner: Tensor | Step, offset: int, start_bytes: int, size_bytes: int) -> _Use:
        self._require_inside(owner, offset - start_bytes, offset, offset + size_bytes)
        tags = np.arange(size_bytes, dtype=np.int32) + (self._first_tag(owner) + start_bytes)
        return _Use(slice(offset, offset + size_bytes), tags)

    def _require_inside(self, owner: Tensor | Step, origin: int, start: int, end: int) -> None:
        alignment_bytes = owner.dtype.itemsize if isinstance(owner, Tensor) else 4
        self._require(start >= 0 and end <= len(self._arena), "an access leaves the arena")
        self._require(
            not start < self._schedule.hot.room_bytes < end, "an access lies across its parts"
        )
        self._require(origin % alignment_bytes == 0, "an access is misaligned")

    def _first_tag(self, owner: Tensor | Step) -> int:
        while isinstance(owner, Tensor) and owner in self._sources:
            owner = self._sources[owner]
        if owner not in self._first_tags:
            self._first_tags[owner] = self._next_tag
            self._next_tag += owner.size_bytes if isinstance(owner, Tensor) else owner.scratch_bytes
        return self._first_tags[owner]


def _same_places(reads: list[_Use], writes: list[_Use]) -> bool:
    left, right = reads[0].places, writes[0].places
    if isinstance(left, slice) or isinstance(right, slice):
        return isinstance(left, slice) and isinstance(right, slice) and left == right
    return np.array_equal(left, right)


def _rows_used(
    footprint: OwnRow | Tapped | Listed | Completed, row: int, calls: int
) -> tuple[list[tuple[int, int]], int]:
    """Each tap with its row of the tensor, and how many rows the tensor has."""
    match footprint:
        case OwnRow():
            return [(0, row)], calls
        case Listed(lists, inputs):
            image, y = divmod(row, len(lists))
            listed = [(tap, image * inputs + x) for tap, x in enumerate(lists[y]) if x >= 0]
            return listed, calls // len(lists) * inputs
        case Completed(axis):
            y = (row + axis.padding) // axis.stride if axis.output_size > 1 else 0
            end = min(y * axis.stride - axis.padding + axis.taps, axis.input_size)
            return [(0, y)] if y < axis.output_size and row + 1 == end else [], axis.output_size
        case Tapped(axis):
            image, y = divmod(row, axis.output_size)
            found = []
            for tap in range(axis.taps):
                place = y * axis.stride - axis.padding + tap * axis.dilation
                used, between = divmod(place, axis.spacing)
                if 0 <= used < axis.input_size and not between:
                    found.append((tap, image * axis.input_size + used))
            return found, calls // axis.output_size * axis.input_size
