"""The native back end: prunes a board's groups, lowers them to our kernels, and schedules them to fit."""

import functools
import math
from collections.abc import Collection, Iterable, Mapping, Sequence

from mcusplit.compiler.backends.backend import Backend, Interpreted
from mcusplit.compiler.backends.scheduled import ScheduledDevice
from mcusplit.compiler.backends.source_names import SourceNames
from mcusplit.compiler.costs import Item, load_costs
from mcusplit.compiler.kernels import Lowering, Step, family_named, pull_step, reset_steps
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
        self._lowering = (
            Lowering(lean.graph, lean.operations, family) if lean else model.lowering(kernels)
        )
        self._layers = dict(zip(graph.layers, (lean.graph if lean else graph).layers, strict=True))
        self._originals = {lean: layer for layer, lean in self._layers.items()}

    def steps(self, layers: Sequence[Layer]) -> list[tuple[Layer, Step]]:
        actions = self._lowering.actions([self._layers[layer] for layer in layers])
        return [(self._originals[step.layer], step) for step in actions if isinstance(step, Step)]


class Native(Backend[ScheduledDevice]):
    fuses = True

    def __init__(self, model: Interpreted) -> None:
        super().__init__(model)
        self._leanest = functools.cache(functools.partial(_Leanest, model))
        self._overhead = functools.cache(lambda costs, *steps: costs.loop_overhead(*steps))

    def timed_steps(self, board: Board, layers: Sequence[Layer]) -> list[tuple[Layer, Step]]:
        return self._leanest(board.kernels).steps(layers)

    def items(self, board: Board, layers: Sequence[Layer]) -> Iterable[Item]:
        steps = [*(step for _, step in self.timed_steps(board, layers)), *reset_steps(layers)]
        return (item for step in steps for item in load_costs(board).items(step))

    def device(self, board: Board, graphs: Mapping[int, Graph]) -> ScheduledDevice:
        prepared = {id: self._prepare(board, graph) for id, graph in graphs.items()}
        origins = {t: origin for _, found in prepared.values() for t, origin in found.items()}

        def within(budget_bytes: float) -> ScheduledDevice:
            schedules = {id: fitter.fastest(budget_bytes) for id, (fitter, _) in prepared.items()}
            return ScheduledDevice(self, board, graphs, schedules, origins)

        if self.model.tuning.optimize == "ram":
            return within(0)
        device = within(math.inf)
        for _ in range(2):  # Where code runs from RAM, the loops themselves take some of the room.
            if device.arena_bytes > device.arena_room_bytes:
                device = within(device.arena_room_bytes)
        needs_psram = board.psram_bytes and (device.arena_in_psram or not device.fits)
        return within(board.psram_bytes) if needs_psram else device

    def may_fit_ram(self, board: Board, group: Graph, free: Collection[Tensor]) -> bool:
        fitter, _ = self._prepare(board, group)
        room_bytes = ScheduledDevice(
            self, board, {0: group}, {0: fitter.layerwise}
        ).arena_room_bytes
        return fitter.may_fit(max(room_bytes, board.psram_bytes), free)

    def sources(self, device: ScheduledDevice, name: str, *, keeps_state: bool) -> dict[str, bytes]:
        values = SourceNames(device, device.steps()).template_values(name, keeps_state)
        return {f"{name}_model.c": render("native/model.c", **values).encode()}

    def _prepare(self, board: Board, group: Graph) -> tuple[Fitter, Mapping[Tensor, Origin]]:
        family, lowering, pruned = (
            family_named(board.kernels),
            self.model.lowering(board.kernels),
            None,
        )
        if self._leanest(board.kernels).has_dead_channels:
            pruned = prune(group, self.model.operations, family.channel_step)
        if pruned:
            group, lowering = pruned.graph, Lowering(pruned.graph, pruned.operations, family)
        actions, streamed = lowering.actions(group.layers), self.model.streamed
        if streamed and streamed in group.inputs:
            actions.insert(0, pull_step(streamed, group.layers[0]))
        overhead = functools.partial(self._overhead, load_costs(board))
        fitter = Fitter(Buffers(group, actions), lowering.row_form, overhead)
        return fitter, pruned.origins if pruned else {}
