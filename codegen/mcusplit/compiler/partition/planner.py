"""Chooses the cuts, and which board takes each group."""

import bisect
import functools
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import msgspec

from mcusplit.compiler.backends import DeviceMaker, backend_of
from mcusplit.compiler.kernels import family_named
from mcusplit.compiler.partition.channels import Part, can_split, split_by_channels
from mcusplit.compiler.partition.goal import Goal
from mcusplit.compiler.partition.runs import RunCosts, Traffic, run_costs
from mcusplit.compiler.partition.search import Run, Search
from mcusplit.ir.graph import Graph, Layer, Tensor, regroup
from mcusplit.ir.graph.cuts import spanning_states
from mcusplit.target.board import Board

# The tables grow with the square of this.
MAX_UNITS = 1200
# After this many runs that fail only as they are, it assumes that those around them fail too.
MAX_SINGLE_STRIKES = 16
# After this many answers that fit and are slower than they seemed, it chooses among the runs it knows.
MAX_RETIMINGS = 24
# A layer that must be split is tried in the fewest parts, and then in these times as many.
FINER_PARTS = (1, 2, 4)


@dataclass(frozen=True)
class Proposal:
    maker: DeviceMaker
    groups: Sequence[Graph]
    holders: Sequence[int]
    """The board of each group."""
    parts: Mapping[Tensor, Part]


class Planner:
    def __init__(
        self, maker: DeviceMaker, boards: Sequence[Board], goal: Goal, parts: Mapping[Tensor, Part]
    ) -> None:
        self._maker, self._goal, self._parts = maker, goal, parts
        self._has_tail = boards[-1].is_python
        self._boards = boards[: len(boards) - self._has_tail]
        self.units = _units(maker, parts)
        traffic, kinds = Traffic(maker.graph, self.units), {}
        self._costs: list[RunCosts] = []
        for board in self._boards:
            key = msgspec.json.encode(msgspec.structs.replace(board, port=None))
            if key not in kinds:
                kinds[key] = run_costs(maker, self.units, traffic, board, goal)
            self._costs.append(kinds[key])
        self._search = Search(self._costs, keeps_order=goal.link == "chain")
        self._single_strikes = 0
        self._fitting: dict[tuple[RunCosts, int, int], bool] = {}
        self._retimed_runs = 0

    def best(self) -> Proposal | None:
        """RAM, and what fusing costs, are known only by scheduling. So each answer is tried, until
        one fits and takes as long as the tables said."""
        retimings = 0
        while True:
            end = len(self.units)
            end = self._search.furthest(end - 1) if self._has_tail else end
            runs = self._search.best(self._goal.objective, end) if end else None
            if runs is None:
                return None
            retimed_before = self._retimed_runs
            if failures := [run for run in runs if not self.fits(run)]:
                for run in failures:
                    self._strike_out(run)
            elif self._retimed_runs == retimed_before:
                return self._proposal(runs)
            else:
                retimings += 1
            if retimings == MAX_RETIMINGS:
                self._strike_out_untried()

    def least_overflow(self) -> Proposal | None:
        runs = self._search.least_overflow()
        return self._proposal(runs) if runs else None

    def fits(self, run: Run) -> bool:
        key = (self._costs[run.board], run.start, run.end)
        if key not in self._fitting:
            board = self._boards[run.board]
            device = self._maker.device(board, {0: self._group(run)})
            self._fitting[key] = device.fits
            if device.fits:
                seconds = device.duration.cycles / board.clock_hz
                self._retimed_runs += key[0].retime(run.start, run.end, seconds)
            if device.fits and self._goal.objective == "balance":
                share = device.flash_bytes / board.flash_bytes
                self._retimed_runs += key[0].resize(run.start, run.end, share)
        return self._fitting[key]

    def _strike_out_untried(self) -> None:
        for costs in self._costs:
            costs.may_fit[:] = False
        for (costs, start, end), fits in self._fitting.items():
            costs.may_fit[start, end] = fits

    def _strike_out(self, run: Run) -> None:
        """Strikes out as many other runs with it as must fail too.

        A fused run holds its inputs and outputs whole, and a longer one may need only rows of them.
        So its failure speaks for longer runs only if it fails with those tensors left uncounted.
        """
        if backend_of(self._boards[run.board]).fuses and self._single_strikes < MAX_SINGLE_STRIKES:
            for sides in ((True, True), (False, True), (True, False)):
                if (fails := functools.partial(self._lacks_ram, *sides))(run):
                    self._strike_around(run, fails, *sides)
                    return
            self._single_strikes += 1
            self._costs[run.board].may_fit[run.start, run.end] = False
        else:
            self._strike_around(run, lambda run: not self.fits(run), True, True)

    def _lacks_ram(self, frees_inputs: bool, frees_outputs: bool, run: Run) -> bool:
        group = self._group(run)
        free = (group.inputs if frees_inputs else ()) + (group.outputs if frees_outputs else ())
        board = self._boards[run.board]
        return not self._maker.backend(board).may_fit_ram(board, group, free)

    def _strike_around(
        self, run: Run, fails: Callable[[Run], bool], moves_start: bool, moves_end: bool
    ) -> None:
        """Narrows it to a shortest run that fails, and strikes out those that hold that one."""
        start, end = run.start, run.end
        if moves_end:
            ends = range(start + 1, end + 1)
            end = ends[_first(ends, lambda end: fails(Run(run.board, start, end)))]
        if moves_start:
            starts = range(end - 1, start - 1, -1)
            start = starts[_first(starts, lambda start: fails(Run(run.board, start, end)))]
        may_fit = self._costs[run.board].may_fit
        may_fit[0 if moves_start else start : start + 1, end : None if moves_end else end + 1] = (
            False
        )

    def _group(self, run: Run) -> Graph:
        return self._groups([run.start, run.end])[run.start > 0]

    def _groups(self, bounds: Sequence[int]) -> list[Graph]:
        pairs = pairwise(sorted({0, *bounds, len(self.units)}))
        members = [
            [layer for unit in self.units[start:end] for layer in unit] for start, end in pairs
        ]
        return regroup(self._maker.graph, members)

    def _proposal(self, runs: Sequence[Run]) -> Proposal:
        groups = self._groups([run.end for run in runs])
        holders = [*(run.board for run in runs), len(self._boards)][: len(groups)]
        return Proposal(self._maker, groups, holders, self._parts)


def _first(candidates: range, fails: Callable[[int], bool]) -> int:
    """The last candidate is known to fail. Short runs are tried first, as they are quick to try."""
    reach = 1
    while reach < len(candidates) and not fails(candidates[reach - 1]):
        reach *= 2
    return bisect.bisect_left(
        candidates, True, reach // 2, min(reach, len(candidates)) - 1, key=fails
    )


def _units(maker: DeviceMaker, parts: Collection[Tensor]) -> list[Sequence[Layer]]:
    layers, spanning, fused = maker.graph.layers, spanning_states(maker.graph), maker.fused_places()
    # A streamed input goes to one board.
    last_pull = max((i for i, x in enumerate(layers) if maker.streamed in x.activations), default=0)
    ends = [
        index + 1
        for index, (layer, following) in enumerate(pairwise(layers))
        if spanning[index] is None
        and index not in fused
        and index >= last_pull
        and (layer.number != following.number or any(tensor in parts for tensor in layer.outputs))
    ]
    if len(ends) >= MAX_UNITS:
        size = -(-len(ends) // (MAX_UNITS - 1))
        crossing = Traffic(maker.graph, [[layer] for layer in layers]).wire_bytes
        ends = [
            min(ends[i : i + size], key=crossing.__getitem__) for i in range(0, len(ends), size)
        ]
    return [layers[start:end] for start, end in pairwise([0, *ends, len(layers)])]


def planners(maker: DeviceMaker, boards: Sequence[Board], goal: Goal) -> Iterator[Planner]:
    """With no layer split unless one must be, and then with ever finer parts."""
    fewest = _fewest_parts(maker, [board for board in boards if not board.is_python])
    if not fewest or not all(backend_of(board).takes_split_layers for board in boards):
        yield Planner(maker, boards, goal, {})
        return
    channel_step = max(family_named(board.kernels).channel_step for board in boards)
    for factor in FINER_PARTS:
        counts = {layer: count * factor for layer, count in fewest.items()}
        graph, parts = split_by_channels(maker.graph, counts, channel_step)
        yield Planner(DeviceMaker(graph, maker.tuning), boards, goal, parts)


def _fewest_parts(maker: DeviceMaker, boards: Sequence[Board]) -> dict[Layer, int]:
    """For each layer whose weights are too large for any one board."""
    counts = {}
    smallest_bytes = min(board.flash_bytes - board.firmware_flash_bytes for board in boards)
    for layer in maker.graph.layers:
        if 4 * layer.weight_bytes < smallest_bytes or not can_split(
            layer, maker.operations.get(layer)
        ):
            continue
        alone = Graph("layer", (layer,), layer.activations, layer.outputs)
        devices = [maker.device(b, {0: alone}) for b in boards if not maker.problem(b, layer)]
        rooms = [(d.board.flash_bytes - d.flash_bytes + d.needs.constant_bytes, d) for d in devices]
        if rooms and all(device.flash_bytes > device.board.flash_bytes for device in devices):
            room_bytes, device = max(rooms, key=lambda each: each[0])
            if room_bytes > 0:
                counts[layer] = max(2, -(-device.needs.constant_bytes // room_bytes))
    return counts
