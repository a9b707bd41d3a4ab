"""Chooses which runs of steps become loops, by how many bytes each run keeps alive."""

import functools
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from mcusplit.compiler.schedule.buffers import Buffer
from mcusplit.compiler.schedule.pieces import Pieces
from mcusplit.compiler.schedule.ticks import MAX_STAGES, Ticks
from mcusplit.ir.graph import Array


@dataclass(frozen=True)
class Stretch:
    steps: range
    delays: Mapping[int, int] | None
    """None for one step that runs whole."""
    peak_bytes: int


class Fusion:
    """Every tensor is whole between two stretches, so each stretch's peak is its own affair."""

    def __init__(
        self, pieces: Pieces, overheads: Sequence[int], free: Collection[Buffer] = ()
    ) -> None:
        """`overheads` are the cycles that each step costs more in a loop. Buffers that are
        `free` count for nothing."""
        self.pieces, self.ticks = pieces, Ticks(pieces)
        self._buffers, self._count = pieces.buffers, len(pieces.forms)
        self._overheads = [0, *accumulate(overheads)]
        self._sizes = {
            buffer: np.zeros(len(edges) - 1, int) if buffer in free else np.diff(edges)
            for buffer, edges in pieces.edges.items()
        }
        self._bytes = {
            buffer: (buffer.size_bytes if buffer not in free else 0) for buffer in self._sizes
        }
        changes = [0] * (self._count + 2)
        for buffer, size_bytes in self._bytes.items():
            changes[buffer.first_step + 1] += size_bytes
            changes[buffer.last_step + 1] -= size_bytes
        self._held_bytes = list(accumulate(changes))[:-1]
        """Before each step, and at the end."""
        self._wholes = [self._whole(index) for index in range(self._count)]
        self._loop = functools.cache(self._best_loop)
        self._least_refused_bytes = math.inf

    def overhead(self, stretches: Sequence[Stretch]) -> int:
        loops = (each.steps for each in stretches if each.delays)
        return sum(self._overheads[steps.stop] - self._overheads[steps.start] for steps in loops)

    def smallest(self) -> list[Stretch]:
        """The fastest of the choices with the lowest peak."""
        best, low = self._wholes, max(self._held_bytes[0], self._held_bytes[-1])
        while low < (high := peak_bytes(best)):
            if found := self.fastest((low + high) // 2):
                best = found
            else:
                low = int(min(self._least_refused_bytes, high))
        return best

    def fastest(self, budget_bytes: int, roomy_bytes: float = math.inf) -> list[Stretch] | None:
        """More than `roomy_bytes` are held in whole tensors only where they must be."""
        self._least_refused_bytes = math.inf

        def fits(size_bytes: int) -> bool:
            if size_bytes > budget_bytes:
                self._least_refused_bytes = min(self._least_refused_bytes, size_bytes)
            return size_bytes <= budget_bytes

        costs, chosen, first_fusable = {0: 0}, dict[int, Stretch](), 0
        for end, whole in enumerate(self._wholes, 1):
            first_fusable = first_fusable if self.pieces.forms[end - 1] else end
            if not fits(self._held_bytes[end]):
                continue
            options = [
                (costs[start] + self._overheads[end] - self._overheads[start], end - start)
                for start in range(max(first_fusable, end - MAX_STAGES), end)
                if start in costs
            ]
            if end - 1 in costs:
                penalty = self._overheads[-1] if whole.peak_bytes > roomy_bytes else 0
                options.append((costs[end - 1] + penalty, 0))
            for cost, length in sorted(options):
                stretch = self._loop(range(end - length, end)) if length else whole
                if fits(stretch.peak_bytes):
                    costs[end] = cost + (
                        self._overheads[-1] if self._held_bytes[end] > roomy_bytes else 0
                    )
                    chosen[end] = stretch
                    break
        if self._count not in costs:
            return None
        stretches, end = [], self._count
        while end:
            stretches.append(chosen[end])
            end = chosen[end].steps.start
        return stretches[::-1]

    def _whole(self, index: int) -> Stretch:
        buffers, step = self._buffers, self._buffers.steps[index]
        born = sum(self._bytes[b] for b in buffers.touched_by(step) if b.first_step == index)
        reused = self._bytes[spent] if (spent := buffers.overwritten_by(index)) else 0
        peak = self._held_bytes[index] + max(born - reused, 0) + step.scratch_bytes
        return Stretch(range(index, index + 1), None, peak)

    def _best_loop(self, steps: range) -> Stretch:
        loops = (Stretch(steps, x, self._loop_peak(steps, x)) for x in self.ticks.choices(steps))
        return min(loops, key=lambda loop: loop.peak_bytes)

    def _loop_peak(self, steps: range, delays: Mapping[int, int]) -> int:
        births: dict[Buffer, Array] = {}
        deaths: dict[Buffer, Array] = {}
        shared_bytes = own_bytes = 0
        for index in steps:
            form = self.pieces.forms[index]
            assert form is not None
            # Each tick has a moment for each stage, and one between stages for pieces to die in.
            period = 2 * MAX_STAGES * self.ticks.periods[index]
            start = 2 * (MAX_STAGES * delays[index] + index - steps.start)
            for touch in self.pieces.of_step[index]:
                buffer = touch.buffer
                if buffer.first_step >= steps.start and touch.writes:
                    born = touch.first_calls * period + (
                        start + (1.5 if form.step.may_overwrite else 0)
                    )
                    births[buffer] = np.minimum(births[buffer], born) if buffer in births else born
                if buffer.last_step < steps.stop:
                    spent = touch.last_calls * period + (start + 1)
                    deaths[buffer] = (
                        np.maximum(deaths[buffer], spent) if buffer in deaths else spent
                    )
            if form.step.keeps_scratch:
                own_bytes += form.step.scratch_bytes
            else:
                shared_bytes = max(shared_bytes, form.step.scratch_bytes)
        moments = np.concatenate([*births.values(), *deaths.values(), [0]])
        changes = np.concatenate(
            [*(self._sizes[b] for b in births), *(-self._sizes[b] for b in deaths), [0]]
        )
        growth_bytes = int(changes[np.argsort(moments, kind="stable")].cumsum().max())
        return self._held_bytes[steps.start] + max(growth_bytes, 0) + shared_bytes + own_bytes


def peak_bytes(stretches: Sequence[Stretch]) -> int:
    return max((stretch.peak_bytes for stretch in stretches), default=0)
