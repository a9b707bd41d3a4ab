"""Numbers every call of a chosen set of stretches, and finds when each piece is alive."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from mcusplit.compiler.schedule.buffers import Buffer
from mcusplit.compiler.schedule.fusion import Fusion, Stretch
from mcusplit.compiler.schedule.model import last_writers
from mcusplit.ir.graph import Array

START = -1


class Timeline:
    def __init__(self, fusion: Fusion, stretches: Sequence[Stretch]) -> None:
        self.pieces, self.stretches, self._periods = fusion.pieces, stretches, fusion.ticks.periods
        self.looped = {i for stretch in stretches if stretch.delays for i in stretch.steps}
        self.moments: list[Array] = []
        """Of each call of each step. A whole step is one call."""
        self.end = 0
        for stretch in stretches:
            moments = list(self._in_order(stretch))
            self.moments += [self.end + each for each in moments]
            self.end += sum(map(len, moments))
        self.births: dict[Buffer, Array] = {}
        self.deaths: dict[Buffer, Array] = {}
        self._completions: dict[Buffer, Array] = {}
        self._whole_buffers: set[Buffer] = set()
        self._find_lives()
        self.reports = dict(self._reports())
        """When a trace build reports each piece of a tensor that a loop completes."""
        for buffer, moments_of_pieces in self.reports.items():
            self.deaths[buffer] = np.maximum(self.deaths[buffer], moments_of_pieces)

    def is_scattered(self, buffer: Buffer) -> bool:
        """Only loops use it, so its pieces can go anywhere."""
        return buffer not in self._whole_buffers and len(self.births[buffer]) > 1

    def rhythm(self, stretch: Stretch) -> list[tuple[int, int]]:
        """The delay and period of each stage, in as few ticks as will do."""
        assert stretch.delays is not None
        pairs = [(stretch.delays[index], self._periods[index]) for index in stretch.steps]
        unit = math.gcd(*(number for pair in pairs for number in pair))
        return [(delay // unit, period // unit) for delay, period in pairs]

    def _in_order(self, stretch: Stretch) -> Iterator[Array]:
        if not stretch.delays:
            yield np.zeros(1, np.int64)
            return
        rows = [form.step.rows for index in stretch.steps if (form := self.pieces.forms[index])]
        ticks = [d + p * np.arange(n) for (d, p), n in zip(self.rhythm(stretch), rows, strict=True)]
        ranks = np.argsort(np.argsort(np.concatenate(ticks), kind="stable"))
        yield from np.split(ranks, np.cumsum(rows)[:-1])

    def _find_lives(self) -> None:
        buffers = self.pieces.buffers
        for buffer, edges in self.pieces.edges.items():
            is_given, is_taken = buffer.first_step < 0, buffer.last_step == len(buffers.steps)
            self.births[buffer] = np.full(len(edges) - 1, START if is_given else self.end)
            self.deaths[buffer] = np.full(len(edges) - 1, self.end if is_taken else START)
            self._completions[buffer] = np.full(len(edges) - 1, START)
            self._whole_buffers |= {buffer} if is_given or is_taken else set()
        for index, (step, moments) in enumerate(zip(buffers.steps, self.moments, strict=True)):
            if index not in self.looped:
                for buffer in buffers.touched_by(step):
                    self._use(buffer, slice(None), moments, moments, writes=False)
                    self._whole_buffers.add(buffer)
                continue
            for touch in self.pieces.of_step[index]:
                used = np.isfinite(touch.first_calls)
                first, last = (
                    moments[x[used].astype(int)] for x in (touch.first_calls, touch.last_calls)
                )
                self._use(touch.buffer, used, first, last, writes=touch.writes)

    def _use(
        self, buffer: Buffer, used: Array | slice, first: Array, last: Array, *, writes: bool
    ) -> None:
        self.births[buffer][used] = np.minimum(self.births[buffer][used], first)
        for latest in (self.deaths[buffer], self._completions[buffer])[: 1 + writes]:
            latest[used] = np.maximum(latest[used], last)

    def _reports(self) -> Iterator[tuple[Buffer, Array]]:
        """A checksum takes the pieces in order, so one may have to wait for those before it."""
        buffers = self.pieces.buffers
        indices = {step: index for index, step in enumerate(buffers.steps)}
        for tensor, step in last_writers(buffers.graph, buffers.steps).items():
            if indices[step] in self.looped:
                ready = np.maximum(
                    self._completions[buffers.of[tensor]], self.moments[indices[step]][0]
                )
                yield buffers.of[tensor], np.maximum.accumulate(ready)
