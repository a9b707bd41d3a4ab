"""The native back end: prunes a board's groups, lowers them, and schedules them to fit."""

import functools
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from mcusplit.base.errors import InputError
from mcusplit.compiler.backends.scheduled import ScheduledDevice
from mcusplit.compiler.costs import load_costs
from mcusplit.compiler.kernels import Lowering, Step, pull_step
from mcusplit.compiler.schedule import Buffers, Fitter
from mcusplit.ir.graph import Graph, Layer, Tensor
from mcusplit.ir.ops import Operation
from mcusplit.model.simplify import Origin, prune
from mcusplit.target.board import Board

Optimize = Literal["speed", "ram"]


@dataclass(frozen=True, kw_only=True)
class Tuning:
    optimize: Optimize = "speed"
    stream_input: bool = False
    prune: bool = True


class NativeMaker:
    def __init__(self, graph: Graph, operations: Mapping[Layer, Operation], tuning: Tuning) -> None:
        if tuning.stream_input and len(graph.inputs) != 1:
            raise InputError(
                f"--stream-input takes a model with one input, and {graph.name} has "
                f"{len(graph.inputs)}. Leave it out, or try --optimize ram."
            )
        self.streamed = graph.inputs[0] if tuning.stream_input else None
        self._operations, self._optimize = operations, tuning.optimize
        self._pruned = prune(graph, operations) if tuning.prune else None
        self._lowering = functools.cache(functools.partial(Lowering, graph, operations))
        lean = self._pruned
        self._lean_layers = dict(
            zip(graph.layers, (lean.graph if lean else graph).layers, strict=True)
        )
        self._originals = {lean: layer for layer, lean in self._lean_layers.items()}
        self._lean_lowering = (
            functools.cache(functools.partial(Lowering, lean.graph, lean.operations))
            if lean
            else self._lowering
        )
        self._overhead = functools.cache(
            lambda costs, *steps: load_costs(costs).loop_overhead(*steps)
        )

    def original(self, layer: Layer) -> Layer:
        """The graph's own, for the layer of one of `steps`."""
        return self._originals.get(layer, layer)

    def merged(self) -> list[tuple[Layer, Layer]]:
        return list(self._lowering("portable").merged())

    def steps(self, board: Board, layers: Sequence[Layer]) -> list[Step]:
        """At their leanest, as if no cut kept a dead channel or parted a layer from its readers."""
        if board.is_native:
            actions = self._lean_lowering(board.kernels).actions(
                [self._lean_layers[x] for x in layers]
            )
        else:
            actions = self._lowering(board.kernels).actions(layers)
        return [action for action in actions if isinstance(action, Step)]

    def device(self, board: Board, graphs: Mapping[int, Graph]) -> ScheduledDevice:
        prepared = {id: self._prepare(board, graph) for id, graph in graphs.items()}
        origins = {t: origin for _, found in prepared.values() for t, origin in found.items()}

        def within(budget_bytes: float) -> ScheduledDevice:
            schedules = {id: fitter.fastest(budget_bytes) for id, (fitter, _) in prepared.items()}
            return ScheduledDevice(board, graphs, schedules, origins)

        if self._optimize == "ram":
            return within(0)
        device = within(math.inf)
        for _ in range(2):  # Where code runs from RAM, the loops themselves take some of the room.
            if device.arena_bytes > device.arena_room_bytes:
                device = within(device.arena_room_bytes)
        needs_psram = board.psram_bytes and (device.arena_in_psram or not device.fits)
        return within(board.psram_bytes) if needs_psram else device

    def may_fit_ram(self, board: Board, group: Graph, free: Collection[Tensor]) -> bool:
        """False if no schedule fits, even with no room for these tensors."""
        fitter, _ = self._prepare(board, group)
        room_bytes = ScheduledDevice(board, {0: group}, {0: fitter.layerwise}).arena_room_bytes
        return fitter.may_fit(max(room_bytes, board.psram_bytes), free)

    def _prepare(self, board: Board, group: Graph) -> tuple[Fitter, Mapping[Tensor, Origin]]:
        pruned, lowering = (
            self._pruned and prune(group, self._operations),
            self._lowering(board.kernels),
        )
        if pruned:
            group, lowering = pruned.graph, Lowering(pruned.graph, pruned.operations, board.kernels)
        actions = lowering.actions(group.layers)
        if self.streamed and self.streamed in group.inputs:
            actions.insert(0, pull_step(self.streamed, group.layers[0]))
        overhead = functools.partial(self._overhead, board.costs)
        fitter = Fitter(Buffers(group, actions), lowering.row_form, overhead)
        return fitter, pruned.origins if pruned else {}
