"""Makes a schedule with loops from a choice of stretches."""

from collections import defaultdict
from collections.abc import Collection, Sequence

import numpy as np

from mcusplit.compiler.kernels import Access, Constant, Step, reset_steps
from mcusplit.compiler.kernels.arguments import Space
from mcusplit.compiler.kernels.rows import NO_ROW
from mcusplit.compiler.schedule.buffers import Buffer
from mcusplit.compiler.schedule.fusion import Fusion, Stretch
from mcusplit.compiler.schedule.hot import SCRATCH_PASSES, pack_hottest_first
from mcusplit.compiler.schedule.model import Loop, Schedule, Stage, last_writers
from mcusplit.compiler.schedule.row_packing import Strip, extent_bytes, pack_rows
from mcusplit.compiler.schedule.timeline import Timeline
from mcusplit.ir.graph import Array, Tensor

NO_POINT = 0xFFFF


def schedule_fused(
    fusion: Fusion, stretches: Sequence[Stretch], enough_bytes: int, hot_bytes: int = 0
) -> Schedule:
    """Packing stops at an arena of `enough_bytes`."""
    timeline, buffers = Timeline(fusion, stretches), fusion.pieces.buffers
    layout = _Layout(timeline, enough_bytes, hot_bytes)
    steps = [layout.placed(index) for index in range(len(buffers.steps))]
    offsets: dict[Tensor | Step, int] = {
        tensor: int(layout.starts[buffer][0])
        for tensor, buffer in buffers.of.items()
        if not timeline.is_scattered(buffer)
    }
    offsets |= {steps[index]: offset for index, offset in layout.scratch_offsets.items()}
    entries = _trace_entries(timeline, layout)

    def phase(stretch: Stretch) -> Step | Loop:
        if not stretch.delays:
            return steps[stretch.steps.start]
        pairs = zip(stretch.steps, timeline.rhythm(stretch), strict=True)
        moments = np.sort(np.concatenate([timeline.moments[index] for index in stretch.steps]))
        trace = np.array([entry for moment in moments.tolist() for entry in entries[moment]], "<u4")
        stages = (Stage(steps[index], *rhythm, buffers.steps[index]) for index, rhythm in pairs)
        return Loop(tuple(stages), Constant.of(trace))

    busiest = max(stretches, key=lambda stretch: stretch.peak_bytes)
    return Schedule(
        buffers.graph,
        tuple(map(phase, stretches)),
        buffers.aliases,
        tuple(reset_steps(buffers.graph.layers)),
        offsets,
        layout.arena_bytes,
        max((steps[index] for index in busiest.steps), key=_tensor_bytes).layer,
        min(busiest.peak_bytes, layout.arena_bytes),
        layout.usage,
        fusion.overhead(stretches),
        layout.hot,
    )


def _tensor_bytes(step: Step) -> int:
    return sum(tensor.size_bytes for tensor in (*step.inputs, *step.outputs))


class _Layout:
    """The offset of every piece and scratch buffer."""

    def __init__(self, timeline: Timeline, enough_bytes: int, hot_bytes: int) -> None:
        self._timeline, self._pieces = timeline, timeline.pieces
        buffers = self._pieces.buffers
        self._strips: dict[Buffer, list[Strip]] = {}
        for buffer in buffers.all:
            self._strips[buffer] = self._reusing_input(buffer, self._own_strips(buffer))
        scratches = {
            i: strip for x in timeline.stretches for i, strip in self._scratches(x).items()
        }
        tensors, rows = (
            {
                strip: None
                for b, strips in self._strips.items()
                if timeline.is_scattered(b) == kind
                for strip in strips
            }
            for kind in (False, True)
        )
        tensors |= dict.fromkeys(scratches.values())
        # A step may get another kernel in a loop.
        asked = (x for i in timeline.looped for x in self._form(i).kernel.parameters)
        alignment_bytes = max(
            [
                buffers.alignment_bytes,
                *(x.alignment_bytes for x in asked if Space.ARENA in x.spaces),
            ]
        )

        def pack_rest(left: Collection[Strip]) -> dict[Strip, int]:
            kinds = ([strip for strip in each if strip in left] for each in (tensors, rows))
            return pack_rows(next(kinds), next(kinds), alignment_bytes, enough_bytes)

        passes = dict.fromkeys([*tensors, *rows], 0) | dict.fromkeys(
            scratches.values(), SCRATCH_PASSES
        )
        for buffer, count in buffers.passes().items() if hot_bytes else ():
            for strip in self._strips[buffer]:
                passes[strip] += count
        offsets, self.hot = pack_hottest_first(passes, hot_bytes, alignment_bytes, pack_rest)
        self.arena_bytes = extent_bytes(offsets)
        self.usage = _usage(timeline, list(offsets))
        self.scratch_offsets = {index: offsets[strip] for index, strip in scratches.items()}
        self.starts = {
            buffer: np.array([offsets[strip] for strip in strips])
            if timeline.is_scattered(buffer)
            else offsets[strips[0]] + self._pieces.edges[buffer][:-1]
            for buffer, strips in self._strips.items()
        }

    def _form(self, index: int) -> Step:
        """The step as it will run, before its rows have their places."""
        form = self._pieces.forms[index] if index in self._timeline.looped else None
        return form.step if form else self._pieces.buffers.steps[index]

    def placed(self, index: int) -> Step:
        form = self._pieces.forms[index]
        if form is None or index not in self._timeline.looped:
            return self._pieces.buffers.steps[index]
        apart = (x for x in self._pieces.of_step[index] if self._timeline.is_scattered(x.buffer))
        return form.scattered({x.access: self._table(x.buffer, x.access) for x in apart})

    def _table(self, buffer: Buffer, access: Access) -> Array:
        starts = access.starts_bytes
        pieces = self._pieces.holding(buffer, starts.clip(0))
        moved = starts + (self.starts[buffer] - self._pieces.edges[buffer][:-1])[pieces]
        return np.where(starts == NO_ROW, 0, moved)

    def _own_strips(self, buffer: Buffer) -> list[Strip]:
        edges = self._pieces.edges[buffer]
        births, deaths = self._timeline.births[buffer].copy(), self._timeline.deaths[buffer].copy()
        if not self._timeline.is_scattered(buffer):
            return [Strip(edges, births, deaths)]
        return [
            Strip(edges[i : i + 2] - edges[i], births[i : i + 1], deaths[i : i + 1])
            for i in range(len(births))
        ]

    def _reusing_input(self, buffer: Buffer, strips: list[Strip]) -> list[Strip]:
        """An elementwise step may write over a piece in the very call that last reads it."""
        buffers, timeline, index = self._pieces.buffers, self._timeline, buffer.first_step
        inputs = buffers.steps[index].may_overwrite if index >= 0 else ()
        strips, own = list(strips), set(strips)
        for source in (buffers.of[tensor] for tensor in inputs if tensor in buffers.of):
            is_alike = timeline.is_scattered(source) == timeline.is_scattered(buffer)
            same_edges = np.array_equal(self._pieces.edges[source], self._pieces.edges[buffer])
            if not is_alike or not (same_edges or index not in timeline.looped):
                continue
            for place, (earlier, strip) in enumerate(
                zip(self._strips[source], strips, strict=True)
            ):
                if strip in own and _take_over(
                    earlier, strip, is_whole=index not in timeline.looped
                ):
                    strips[place] = earlier
        return strips

    def _scratches(self, stretch: Stretch) -> dict[int, Strip]:
        """The stages of a loop share one, unless they keep values in theirs."""
        moments = [self._timeline.moments[index] for index in stretch.steps]
        life = np.array([min(x[0] for x in moments)]), np.array([max(x[-1] for x in moments)])
        shared, strips = Strip(np.zeros(2, np.int64), *life), {}
        for index in stretch.steps:
            step = self._form(index)
            if step.scratch_bytes:
                strips[index] = (
                    Strip(np.zeros(2, np.int64), *life) if step.keeps_scratch else shared
                )
                strips[index].edges[1] = max(strips[index].edges[1], step.scratch_bytes)
        return strips


def _usage(timeline: Timeline, strips: Sequence[Strip]) -> tuple[tuple[int, int], ...]:
    changes, steps = np.zeros(timeline.end + 2, np.int64), np.zeros(timeline.end, np.int64)
    sizes = np.concatenate([np.diff(strip.edges) for strip in strips])
    np.add.at(changes, np.concatenate([strip.births for strip in strips]).clip(0), sizes)
    np.add.at(changes, np.concatenate([strip.deaths for strip in strips]) + 1, -sizes)
    for index, moments in enumerate(timeline.moments):
        steps[moments] = index
    return tuple(zip(steps.tolist(), changes.cumsum()[: timeline.end].tolist(), strict=True))


def _take_over(earlier: Strip, strip: Strip, *, is_whole: bool) -> bool:
    """Extends the earlier strip's life by the other's, if that begins just as it ends."""
    if not is_whole:
        if not np.array_equal(earlier.edges, strip.edges) or (earlier.deaths != strip.births).any():
            return False
        earlier.deaths = strip.deaths
        return True
    if earlier.deaths.max() != strip.births.min():
        return False
    edges = np.union1d(earlier.edges, strip.edges)
    before, after = (np.searchsorted(x.edges, edges[:-1], "right") - 1 for x in (earlier, strip))
    earlier.edges, earlier.births, earlier.deaths = (
        edges,
        earlier.births[before],
        strip.deaths[after],
    )
    return True


def _trace_entries(timeline: Timeline, layout: _Layout) -> dict[int, list[list[int]]]:
    """By moment. A call's first entry is for its own layer, so that its time counts there."""
    pieces, buffers = timeline.pieces, timeline.pieces.buffers
    points = {buffers.of[t]: i for i, t in enumerate(last_writers(buffers.graph, buffers.steps))}
    entries: dict[int, list[list[int]]] = defaultdict(list)
    for buffer, moments in timeline.reports.items():
        columns = (moments, layout.starts[buffer], np.diff(pieces.edges[buffer]))
        for moment, offset, size_bytes in np.stack(columns, 1).tolist():
            entries[moment].append([points[buffer], offset, size_bytes, 1])
    for index in timeline.looped:
        point = points.get(buffers.of[buffers.steps[index].outputs[0]], NO_POINT)
        for moment in timeline.moments[index].tolist():
            if not entries[moment] or entries[moment][0][0] != point:
                entries[moment].insert(0, [point, 0, 0, 1])
            entries[moment][-1][-1] = 0
    return entries
