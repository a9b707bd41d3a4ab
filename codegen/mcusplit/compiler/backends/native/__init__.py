"""The native back end: prunes a board's groups, lowers them to our kernels, and schedules them to fit."""

import functools
import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from mcusplit.compiler.backends.backend import Backend, Interpreted
from mcusplit.compiler.backends.native.efforts import effort_remark, fitted_device, wanted_effort
from mcusplit.compiler.backends.native.psram import cycles_with_psram, in_two_parts
from mcusplit.compiler.backends.native.remarks import cores_remark, portable_remark, unit_remark
from mcusplit.compiler.backends.native.sharing import Sharer
from mcusplit.compiler.backends.scheduled import ScheduledDevice
from mcusplit.compiler.backends.source_names import SourceNames
from mcusplit.compiler.costs import Duration, Item, load_costs, load_speed
from mcusplit.compiler.kernels import (
    LEAN,
    Effort,
    Lowering,
    Step,
    family_named,
    pull_step,
    reset_steps,
)
from mcusplit.compiler.rendering.templates import render
from mcusplit.compiler.schedule import Buffers, Fitter
from mcusplit.ir.graph import Graph, Layer, Tensor
from mcusplit.model.simplify import Origin, prune
from mcusplit.target.board import Board


class _Leanest:
    """The graph for one family of kernels, as if no cut kept a dead channel."""

    def __init__(self, model: Interpreted, kernels: str) -> None:
        family, graph = family_named(kernels), model.graph
        lean = prune(graph, model.operations, family.channel_step) if model.tuning.prune else None
        self.has_dead_channels = lean is not None
        self.lowering = (
            Lowering(lean.graph, lean.operations, family) if lean else model.lowering(kernels)
        )
        self._layers = dict(zip(graph.layers, (lean.graph if lean else graph).layers, strict=True))
        self._originals = {lean: layer for layer, lean in self._layers.items()}

    def steps(self, layers: Sequence[Layer], effort: Effort) -> list[tuple[Layer, Step]]:
        actions = self.lowering.actions([self._layers[layer] for layer in layers], effort)
        return [(self._originals[step.layer], step) for step in actions if isinstance(step, Step)]


@dataclass(frozen=True)
class _Prepared:
    """A group without its dead channels."""

    graph: Graph
    lowering: Lowering
    origins: Mapping[Tensor, Origin]


class Native(Backend[ScheduledDevice]):
    fuses = True

    def __init__(self, model: Interpreted) -> None:
        super().__init__(model)
        self._leanest = functools.cache(functools.partial(_Leanest, model))
        self._sharer = functools.lru_cache(64)(Sharer)
        self._overhead = functools.cache(lambda speed, *steps: speed.loop_overhead(*steps))

    def timed_steps(self, board: Board, layers: Sequence[Layer]) -> list[tuple[Layer, Step]]:
        leanest = self._leanest(board.kernels)
        steps = leanest.steps(layers, wanted_effort(self.model, board))
        sharer = self._sharer(leanest.lowering, load_speed(board))
        return [(layer, sharer.whole(step) if board.cores > 1 else step) for layer, step in steps]

    def device_durations(self, device: ScheduledDevice) -> Mapping[Layer, Duration]:
        speed, durations = load_speed(device.board), defaultdict[Layer, Duration](Duration)
        for id, schedule in device.groups.items():
            originals = dict(zip(schedule.graph.layers, device.graphs[id].layers, strict=True))
            for step, duration in speed.durations(schedule):
                durations[originals[step.layer]] += duration
        return durations

    def items(self, board: Board, layers: Sequence[Layer]) -> Iterable[Item]:
        lean = self._leanest(board.kernels).steps(layers, LEAN)
        steps = [*(step for _, step in lean), *reset_steps(layers)]
        return (item for step in steps for item in load_costs(board).items(step))

    def device(self, board: Board, graphs: Mapping[int, Graph]) -> ScheduledDevice:
        prepared = {id: self._prepare(board, graph) for id, graph in graphs.items()}
        scheduled = functools.partial(self._scheduled, board, graphs, prepared)
        return fitted_device(wanted_effort(self.model, board), scheduled)

    def _scheduled(
        self,
        board: Board,
        graphs: Mapping[int, Graph],
        prepared: Mapping[int, _Prepared],
        effort: Effort,
        may_fuse: bool,
    ) -> ScheduledDevice:
        fitters = {id: self._fitter(board, group, effort) for id, group in prepared.items()}
        origins = {t: origin for group in prepared.values() for t, origin in group.origins.items()}

        def within(budget_bytes: float) -> ScheduledDevice:
            schedules = {id: fitter.fastest(budget_bytes) for id, fitter in fitters.items()}
            return ScheduledDevice(self, board, graphs, schedules, origins, effort)

        if self.model.tuning.optimize == "ram":
            return in_two_parts(within(0), fitters)
        device = within(math.inf)
        if not may_fuse:
            return device
        for _ in range(2):  # Where code runs from RAM, the loops themselves take some of the room.
            if device.arena_bytes > device.arena_room_bytes:
                device = within(device.arena_room_bytes)
        if not board.psram_bytes or (device.fits and not device.arena_in_psram):
            return device
        parted = (in_two_parts(each, fitters) for each in (within(board.psram_bytes), device))
        return min(parted, key=lambda each: (not each.fits, cycles_with_psram(each)))

    def may_fit_ram(self, board: Board, group: Graph, free: Collection[Tensor]) -> bool:
        fitter = self._fitter(board, self._prepare(board, group), LEAN)
        room_bytes = ScheduledDevice(
            self, board, {0: group}, {0: fitter.layerwise}
        ).arena_room_bytes
        return fitter.may_fit(max(room_bytes, board.psram_bytes), free)

    def remarks_on_kernels(self, device: ScheduledDevice) -> Iterator[str]:
        board, leanest = device.board, self._leanest(device.board.kernels)
        layers = [layer for graph in device.graphs.values() for layer in graph.layers]

        def differ(one: Effort, other: Effort) -> int:
            pairs = zip(leanest.steps(layers, one), leanest.steps(layers, other), strict=True)
            return sum(a.kernel != b.kernel for (_, a), (_, b) in pairs)

        wanted = replace(wanted_effort(self.model, board), cores=device.effort.cores)
        remark = effort_remark(board.name, device.effort, wanted, differ)
        remark = remark or unit_remark(device) or portable_remark(device)
        yield from filter(None, (remark, cores_remark(device)))

    def sources(self, device: ScheduledDevice, name: str, *, keeps_state: bool) -> dict[str, bytes]:
        values = SourceNames(device, device.steps()).template_values(name, keeps_state)
        return {f"{name}_model.c": render("native/model.c", **values).encode()}

    def _prepare(self, board: Board, group: Graph) -> _Prepared:
        family = family_named(board.kernels)
        if self._leanest(board.kernels).has_dead_channels and (
            pruned := prune(group, self.model.operations, family.channel_step)
        ):
            lowering = Lowering(pruned.graph, pruned.operations, family)
            return _Prepared(pruned.graph, lowering, pruned.origins)
        return _Prepared(group, self.model.lowering(board.kernels), {})

    def _fitter(self, board: Board, group: _Prepared, effort: Effort) -> Fitter:
        graph, streamed = group.graph, self.model.streamed
        actions = group.lowering.actions(graph.layers, effort)
        if streamed and streamed in graph.inputs:
            actions.insert(0, pull_step(streamed, graph.layers[0]))
        overhead = functools.partial(self._overhead, load_speed(board))
        if effort.cores == 1:
            return Fitter(Buffers(graph, actions), group.lowering.row_form, overhead)
        sharer = self._sharer(group.lowering, load_speed(board))
        return Fitter(
            Buffers(graph, [sharer.whole(x) if isinstance(x, Step) else x for x in actions]),
            sharer.row_form,
            overhead,
        )
