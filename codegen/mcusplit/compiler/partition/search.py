"""Dynamic programming over runs of layers and the boards that take them. See docs/planning.md."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from mcusplit.compiler.partition.runs import RunCosts
from mcusplit.ir.graph import Array
from mcusplit.options.choices import Objective

MAX_BOARD_SETS = 64
ROUNDING = 1 + 1e-9

Used = tuple[int, ...]
"""The boards that are taken or passed over."""


@dataclass(frozen=True)
class Run:
    board: int
    start: int
    end: int


@dataclass(frozen=True)
class _Best:
    """For each number of units placed: the least cost, and the last step of the way to it."""

    costs: Array
    before: Array
    starts: Array
    boards: Array


class Search:
    def __init__(self, boards: Sequence[RunCosts], *, keeps_order: bool) -> None:
        """Boards of one kind share their costs."""
        self._boards = boards
        self._unit_count = len(boards[0].seconds) - 1
        set_count = math.prod(count + 1 for count in Counter(boards).values())
        self._keeps_order = keeps_order or set_count > MAX_BOARD_SETS

    def best(self, objective: Objective, end: int) -> list[Run] | None:
        """Covers the units before `end`. Ties go to fewer boards, and then to less latency."""
        allowed = {kind: kind.may_fit for kind in self._boards}
        if objective != "latency":
            loads = {
                k: k.busy_seconds if objective == "throughput" else k.flash_shares for k in allowed
            }
            allowed = self._within_least_maximum(loads, allowed, end)
        return self._fewest_then_fastest(allowed, end)

    def least_overflow(self) -> list[Run] | None:
        """Ignores what fits, so that the user can be told what is short."""
        allowed = {kind: kind.can_run for kind in self._boards}
        loads = {kind: kind.flash_shares for kind in allowed}
        end = self._unit_count
        return self._fewest_then_fastest(self._within_least_maximum(loads, allowed, end), end)

    def furthest(self, limit: int) -> int:
        """The most units, up to the limit, that the boards may hold."""
        tables = {kind: np.where(kind.may_fit, 0, np.inf) for kind in self._boards}
        reached = [0]
        for level in self._levels(tables, np.add):
            reached += [
                int(i) for best in level.values() for i in np.flatnonzero(np.isfinite(best.costs))
            ]
        return max(count for count in reached if count <= limit)

    def _within_least_maximum(
        self, loads: dict[RunCosts, Array], allowed: dict[RunCosts, Array], end: int
    ) -> dict[RunCosts, Array]:
        tables = {kind: np.where(allowed[kind], loads[kind], np.inf) for kind in allowed}
        levels = self._levels(tables, np.maximum)
        bound = min(
            (best.costs[end] for level in levels for best in level.values()), default=np.inf
        )
        return {kind: allowed[kind] & (loads[kind] <= bound * ROUNDING) for kind in allowed}

    def _fewest_then_fastest(self, allowed: dict[RunCosts, Array], end: int) -> list[Run] | None:
        tables = {kind: np.where(allowed[kind], kind.seconds, np.inf) for kind in allowed}
        levels: list[list[_Best]] = []
        for level in self._levels(tables, np.add):
            levels.append(list(level.values()))
            place = int(np.argmin([best.costs[end] for best in levels[-1]]))
            if np.isfinite(levels[-1][place].costs[end]):
                runs = []
                for best in (each[place] for each in reversed(levels)):
                    runs.append(Run(int(best.boards[end]), int(best.starts[end]), end))
                    place, end = int(best.before[end]), runs[-1].start
                return runs[::-1]
        return None

    def _levels(
        self, tables: dict[RunCosts, Array], combine: np.ufunc
    ) -> Iterator[dict[Used, _Best]]:
        """The best ways with one board, then with two, and so on."""
        size = self._unit_count + 1
        reached: dict[Used, Array] = {(): np.array([0, *[np.inf] * self._unit_count])}
        while reached:
            level: dict[Used, _Best] = {}
            for place, (used, costs) in enumerate(reached.items()):
                starts = np.flatnonzero(np.isfinite(costs[:-1]))
                for board, after in self._choices(used) if starts.size else ():
                    totals = combine(costs[starts, None], tables[self._boards[board]][starts])
                    picks = totals.argmin(0)
                    least = totals[picks, np.arange(size)]
                    best = level.setdefault(
                        after, _Best(np.full(size, np.inf), *np.zeros((3, size), int))
                    )
                    better = least < best.costs
                    best.costs[better], best.starts[better] = least[better], starts[picks[better]]
                    best.before[better], best.boards[better] = place, board
            if level:
                yield level
            reached = {used: best.costs for used, best in level.items()}

    def _choices(self, used: Used) -> Iterator[tuple[int, Used]]:
        """The first free board of each kind."""
        firsts: dict[RunCosts, int] = {}
        for board, kind in enumerate(self._boards):
            if board not in used:
                firsts.setdefault(kind, board)
        for board in firsts.values():
            yield board, tuple(range(board + 1) if self._keeps_order else sorted((*used, board)))
