"""The cost of every run of consecutive layers on a board, as tables.

A unit is a run that is never cut. Entry [i, j] of a table is for units i up to but not including j.
"""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from mcusplit.compiler.backends import DeviceMaker
from mcusplit.compiler.costs import Item, load_costs
from mcusplit.compiler.costs.model import SAFETY_DEVIATIONS
from mcusplit.compiler.partition.goal import Goal
from mcusplit.ir.graph import Array, Graph, Layer, Tensor
from mcusplit.ir.ops.movement import Reshape
from mcusplit.target.board import Board

Units = Sequence[Sequence[Layer]]


def distinct_totals(unit_count: int, entries: Iterable[tuple[int, Hashable, float]]) -> Array:
    """For each run, the sum of the entries (unit, key, amount) in it, with each key counted once."""
    latest: dict[Hashable, int] = {}
    changes = np.zeros((unit_count + 2, unit_count + 1))
    for unit, key, amount in entries:
        # It counts in the runs that start after its key's last mention, and that reach it.
        changes[latest.get(key, -1) + 1, unit + 1] += amount
        changes[unit + 1, unit + 1] -= amount
        latest[key] = unit
    return np.asarray(changes.cumsum(0).cumsum(1)[:-1])


class Traffic:
    """The tensors that enter and leave each run."""

    def __init__(self, graph: Graph, units: Units) -> None:
        self._graph, self._count = graph, len(units)
        self._touches = [
            (index, tensor, tensor in layer.outputs)
            for index, unit in enumerate(units)
            for layer in unit
            for tensor in (*layer.activations, *layer.outputs)
        ]
        self._writers = {tensor: index for index, tensor, is_written in self._touches if is_written}
        self._last_uses = {tensor: index for index, tensor, _ in self._touches}
        self.held_bytes = cache(self._held_bytes)

    def totals(self, amounts: dict[Tensor, float]) -> Array:
        """Over each run's inputs and outputs: all that it touches, less what never leaves it."""
        touched = distinct_totals(self._count, ((i, t, amounts[t]) for i, t, _ in self._touches))
        return np.asarray(touched - self._inner_totals(amounts))

    def _inner_totals(self, amounts: dict[Tensor, float]) -> Array:
        inner, outputs = np.zeros((self._count + 2, self._count + 1)), set(self._graph.outputs)
        for tensor, writer in self._writers.items():
            if tensor not in outputs:
                inner[0, self._last_uses[tensor] + 1] += amounts[tensor]
                inner[writer + 1, self._last_uses[tensor] + 1] -= amounts[tensor]
        return np.asarray(inner.cumsum(0).cumsum(1)[:-1])

    @property
    def tensors(self) -> Iterable[Tensor]:
        return self._last_uses

    @cached_property
    def run_bytes(self) -> Array:
        return self.totals({tensor: tensor.size_bytes for tensor in self.tensors})

    def _output_totals(self, amounts: dict[Tensor, float]) -> Array:
        written = distinct_totals(
            self._count, ((i, t, amounts[t]) for t, i in self._writers.items())
        )
        return np.asarray(written - self._inner_totals(amounts))

    def _held_bytes(self, streamed: Tensor | None, aliases: frozenset[Tensor]) -> Array:
        """The least RAM that each run needs: its inputs at the start, or its outputs at the end."""
        own: dict[Tensor, float] = {
            t: (t.size_bytes if t not in aliases else 0) for t in self._writers
        }
        input_bytes = self.run_bytes - self._output_totals({t: t.size_bytes for t in self._writers})
        input_bytes[0] -= streamed.size_bytes if streamed else 0
        return np.asarray(np.maximum(input_bytes, self._output_totals(own)))

    @cached_property
    def wire_bytes(self) -> Array:
        """On a chain, what the wire before each unit carries: onward, and outputs on their way back."""
        changes = np.zeros(self._count + 2)
        for tensor, last_use in self._last_uses.items():
            changes[self._writers.get(tensor, -1) + 1] += tensor.size_bytes
            changes[last_use + 1] -= tensor.size_bytes
        for tensor in (t for t in self._graph.outputs if t in self._writers):
            changes[0] += tensor.size_bytes
            changes[self._writers[tensor] + 1] -= tensor.size_bytes
        return changes.cumsum()[:-1]


@dataclass(eq=False)
class RunCosts:
    """For one kind of board."""

    flash_shares: Array
    """Of the board's flash. Until a run has been scheduled, with the leanest kernels."""
    compute_seconds: Array
    """Until a run has been scheduled, as if each layer ran whole and no cut kept a dead channel."""
    seconds: Array
    """What the run adds to an inference."""
    busy_seconds: Array
    """How long it keeps its board from the next sample."""
    can_run: Array
    may_fit: Array
    """The search clears more of these as it finds runs that do not fit."""

    def retime(self, start: int, end: int, compute_seconds: float) -> bool:
        """Returns whether that changes the run's time."""
        change = compute_seconds - self.compute_seconds[start, end]
        for table in (self.compute_seconds, self.seconds, self.busy_seconds):
            table[start, end] += change
        return bool(change)

    def resize(self, start: int, end: int, flash_share: float) -> bool:
        """Returns whether that changes the run's share."""
        before, self.flash_shares[start, end] = self.flash_shares[start, end], flash_share
        return bool(before != flash_share)


def run_costs(
    maker: DeviceMaker, units: Units, traffic: Traffic, board: Board, goal: Goal
) -> RunCosts:
    count = len(units)
    failures = np.cumsum([0, *(any(maker.problem(board, x) for x in unit) for unit in units)])
    can_run = np.triu(failures[None, :] == failures[:, None], 1)
    cycles = np.cumsum([0, *(maker.cycles(board, unit) for unit in units)])
    compute = (cycles[None, :] - cycles[:, None]) / board.clock_hz
    rate = goal.seconds_per_byte(board)
    if goal.link == "chain":
        seconds = compute + traffic.wire_bytes[:, None] * rate
        busy_seconds = seconds + traffic.wire_bytes[None, :] * rate
    else:
        seconds = compute + traffic.run_bytes * rate
        busy_seconds = seconds.copy()

    costs = load_costs(board)
    own = [costs.device_item(), costs.group_item(0)]
    items: list[tuple[int, Item]] = [
        (index, item)
        for index, unit in enumerate(units)
        for item in (*own, *maker.items(board, unit))
    ]
    constants, code, variance = (
        distinct_totals(
            count, ((i, x.key, amount) for i, x in items if (amount := getattr(x, name)))
        )
        for name in ("constant_bytes", "code_bytes", "code_variance")
    )
    code += traffic.totals({t: costs.tensor_item(0, t).code_bytes for t in traffic.tensors})
    code = np.ceil(code + SAFETY_DEVIATIONS * np.sqrt(np.maximum(variance, 0)) - 1e-6)
    flash_bytes = board.firmware_flash_bytes + np.ceil(board.code_scale * code) + constants
    roomiest = board.choosing(board.larger_flash_choice) if board.larger_flash_choice else board
    shares = flash_bytes / roomiest.flash_bytes
    may_fit = can_run & (shares <= 1)
    if maker.backend(board).fuses:
        aliases = frozenset(x.output for x in maker.operations.values() if isinstance(x, Reshape))
        room_bytes = max(board.ram_bytes - board.firmware_ram_bytes, board.psram_bytes)
        may_fit &= traffic.held_bytes(maker.streamed, aliases) <= room_bytes
    return RunCosts(shares, compute, seconds, busy_seconds, can_run, may_fit)
