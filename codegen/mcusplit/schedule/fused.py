"""Makes a schedule with loops from a choice of segments."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from mcusplit.graph import Array, Tensor
from mcusplit.native import Access, Constant, Scratch, Step, reset_steps
from mcusplit.native.rows import NO_ROW
from mcusplit.schedule.buffers import Buffer
from mcusplit.schedule.fusion import Fusion, Segment
from mcusplit.schedule.model import Loop, Schedule, Stage, last_writers
from mcusplit.schedule.row_packing import Run, extent_bytes, pack_rows
from mcusplit.schedule.timeline import Timeline

NO_POINT = 0xFFFF


def schedule_fused(fusion: Fusion, segments: Sequence[Segment], enough_bytes: int) -> Schedule:
    """Packing stops at an arena of `enough_bytes`."""
    timeline, buffers = Timeline(fusion, segments), fusion.pieces.buffers
    layout = _Layout(timeline, enough_bytes)
    steps = [layout.placed(index) for index in range(len(buffers.steps))]
    offsets: dict[Tensor | Step, int] = {
        tensor: int(layout.starts[buffer][0])
        for tensor, buffer in buffers.of.items()
        if not timeline.is_scattered(buffer)
    }
    offsets |= {steps[index]: offset for index, offset in layout.scratch_offsets.items()}
    entries = _trace_entries(timeline, layout)

    def phase(segment: Segment) -> Step | Loop:
        if not segment.delays:
            return steps[segment.steps.start]
        pairs = zip(segment.steps, timeline.rhythm(segment), strict=True)
        moments = np.sort(np.concatenate([timeline.moments[index] for index in segment.steps]))
        trace = np.array([entry for moment in moments.tolist() for entry in entries[moment]], "<u4")
        stages = (Stage(steps[index], *rhythm, buffers.steps[index]) for index, rhythm in pairs)
        return Loop(tuple(stages), Constant.of(trace))

    busiest = max(segments, key=lambda segment: segment.peak_bytes)
    return Schedule(
        buffers.graph,
        tuple(map(phase, segments)),
        buffers.aliases,
        tuple(reset_steps(buffers.graph.layers)),
        offsets,
        layout.arena_bytes,
        max((steps[index] for index in busiest.steps), key=_tensor_bytes).layer,
        min(busiest.peak_bytes, layout.arena_bytes),
        layout.usage,
        fusion.overhead(segments),
    )


def _tensor_bytes(step: Step) -> int:
    return sum(tensor.size_bytes for tensor in (*step.inputs, *step.outputs))


class _Layout:
    """The offset of every piece and scratch buffer."""

    def __init__(self, timeline: Timeline, enough_bytes: int) -> None:
        self._timeline, self._pieces = timeline, timeline.pieces
        buffers = self._pieces.buffers
        self._runs: dict[Buffer, list[Run]] = {}
        for buffer in buffers.all:
            self._runs[buffer] = self._reusing_input(buffer, self._own_runs(buffer))
        scratches = {i: run for x in timeline.segments for i, run in self._scratches(x).items()}
        tensors, rows = (
            {
                run: None
                for b, runs in self._runs.items()
                if timeline.is_scattered(b) == kind
                for run in runs
            }
            for kind in (False, True)
        )
        tensors |= dict.fromkeys(scratches.values())
        offsets = pack_rows(list(tensors), list(rows), buffers.alignment_bytes, enough_bytes)
        self.arena_bytes = extent_bytes(offsets)
        self.usage = _usage(timeline, list(offsets))
        self.scratch_offsets = {index: offsets[run] for index, run in scratches.items()}
        self.starts = {
            buffer: np.array([offsets[run] for run in runs])
            if timeline.is_scattered(buffer)
            else offsets[runs[0]] + self._pieces.edges[buffer][:-1]
            for buffer, runs in self._runs.items()
        }

    def placed(self, index: int) -> Step:
        form = self._pieces.forms[index]
        if form is None or index not in self._timeline.looped:
            return self._pieces.buffers.steps[index]
        apart = (x for x in self._pieces.of_step[index] if self._timeline.is_scattered(x.buffer))
        ordered = sorted(apart, key=lambda touch: touch.access.position)
        return form.scattered({x.access: self._table(x.buffer, x.access) for x in ordered})

    def _table(self, buffer: Buffer, access: Access) -> Array:
        starts = access.starts_bytes
        pieces = self._pieces.holding(buffer, starts.clip(0))
        moved = starts + (self.starts[buffer] - self._pieces.edges[buffer][:-1])[pieces]
        return np.where(starts == NO_ROW, 0, moved)

    def _own_runs(self, buffer: Buffer) -> list[Run]:
        edges = self._pieces.edges[buffer]
        births, deaths = self._timeline.births[buffer].copy(), self._timeline.deaths[buffer].copy()
        if not self._timeline.is_scattered(buffer):
            return [Run(edges, births, deaths)]
        return [
            Run(edges[i : i + 2] - edges[i], births[i : i + 1], deaths[i : i + 1])
            for i in range(len(births))
        ]

    def _reusing_input(self, buffer: Buffer, runs: list[Run]) -> list[Run]:
        """An elementwise step may write over a piece in the very call that last reads it."""
        buffers, timeline, index = self._pieces.buffers, self._timeline, buffer.first_step
        inputs = buffers.steps[index].may_overwrite if index >= 0 else ()
        runs, own = list(runs), set(runs)
        for source in (buffers.of[tensor] for tensor in inputs if tensor in buffers.of):
            is_alike = timeline.is_scattered(source) == timeline.is_scattered(buffer)
            same_edges = np.array_equal(self._pieces.edges[source], self._pieces.edges[buffer])
            if not is_alike or not (same_edges or index not in timeline.looped):
                continue
            for place, (earlier, run) in enumerate(zip(self._runs[source], runs, strict=True)):
                if run in own and _take_over(earlier, run, is_whole=index not in timeline.looped):
                    runs[place] = earlier
        return runs

    def _scratches(self, segment: Segment) -> dict[int, Run]:
        """The stages of a loop share one, unless they keep values in theirs."""
        moments = [self._timeline.moments[index] for index in segment.steps]
        life = np.array([min(x[0] for x in moments)]), np.array([max(x[-1] for x in moments)])
        shared, runs = Run(np.zeros(2, np.int64), *life), {}
        for index in segment.steps:
            form = self._pieces.forms[index] if segment.delays else None
            step = form.step if form else self._pieces.buffers.steps[index]
            for scratch in (x for x in step.arguments if isinstance(x, Scratch) and x.size_bytes):
                runs[index] = Run(np.zeros(2, np.int64), *life) if scratch.lasts else shared
                runs[index].edges[1] = max(runs[index].edges[1], scratch.size_bytes)
        return runs


def _usage(timeline: Timeline, runs: Sequence[Run]) -> tuple[tuple[int, int], ...]:
    changes, steps = np.zeros(timeline.end + 2, np.int64), np.zeros(timeline.end, np.int64)
    sizes = np.concatenate([np.diff(run.edges) for run in runs])
    np.add.at(changes, np.concatenate([run.births for run in runs]).clip(0), sizes)
    np.add.at(changes, np.concatenate([run.deaths for run in runs]) + 1, -sizes)
    for index, moments in enumerate(timeline.moments):
        steps[moments] = index
    return tuple(zip(steps.tolist(), changes.cumsum()[: timeline.end].tolist(), strict=True))


def _take_over(earlier: Run, run: Run, *, is_whole: bool) -> bool:
    """Extends the earlier run's life by the other's, if that begins just as it ends."""
    if not is_whole:
        if not np.array_equal(earlier.edges, run.edges) or (earlier.deaths != run.births).any():
            return False
        earlier.deaths = run.deaths
        return True
    if earlier.deaths.max() != run.births.min():
        return False
    edges = np.union1d(earlier.edges, run.edges)
    before, after = (np.searchsorted(x.edges, edges[:-1], "right") - 1 for x in (earlier, run))
    earlier.edges, earlier.births, earlier.deaths = edges, earlier.births[before], run.deaths[after]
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
