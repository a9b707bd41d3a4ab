"""Makes a device from a board and some groups of one graph."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Literal

from mcusplit.backends.device import Device
from mcusplit.backends.nnom import nnom_actions
from mcusplit.backends.python import PythonDevice
from mcusplit.backends.scheduled import ScheduledDevice, step_items
from mcusplit.backends.tflm import TflmDevice, tflm_problem
from mcusplit.board import Board
from mcusplit.costs import Item, load_costs
from mcusplit.errors import InputError, UnsupportedError
from mcusplit.graph import Graph, Layer, Tensor
from mcusplit.native import Action, Constant, Lowering, Step, pull_step, reset_steps
from mcusplit.ops import Unsupported
from mcusplit.ops.registry import describe_unsupported, interpret_each
from mcusplit.schedule import Buffers, Fitter, schedule_layerwise

Optimize = Literal["speed", "ram"]

# Instructions on Cortex-M4 against the native kernels; for TFLM, with CMSIS-NN.
SLOWDOWNS = {"native": 1, "tflm": 2.3, "nnom": 7}


class DeviceMaker:
    """Each layer's work is done once for each kind of board, however many groups are tried."""

    def __init__(
        self, graph: Graph, optimize: Optimize = "speed", *, stream_input: bool = False
    ) -> None:
        self.graph, self._optimize = graph, optimize
        if stream_input and len(graph.inputs) != 1:
            raise InputError(
                f"--stream-input takes a model with one input, and {graph.name} has "
                f"{len(graph.inputs)}. Leave it out, or try --optimize ram."
            )
        self.streamed = graph.inputs[0] if stream_input else None
        self.operations, self._problems = interpret_each(graph)
        self._lowerings: dict[str, Lowering] = {}
        self._nnom_actions: dict[Layer, list[Action]] = {}
        self._overheads: dict[tuple[str, Step], int] = {}

    def for_graph(self, graph: Graph) -> "DeviceMaker":
        return DeviceMaker(graph, self._optimize, stream_input=self.streamed is not None)

    def problem(self, board: Board, layer: Layer) -> str | None:
        """Why the layer cannot run on the board, with what would work."""
        if self.streamed in layer.activations and not board.is_native:
            return (
                "reads the input, which only the native back end streams; leave out --stream-input"
            )
        if board.backend == "tflm":
            return tflm_problem(board, self.graph, layer, self.operations.get(layer))
        if layer in self._problems:
            is_in_tflm = tflm_problem(None, self.graph, layer, None) is None
            return self._problems[layer] + "; --backend tflm has this operator" * is_in_tflm
        if board.backend == "nnom" and layer not in self._nnom_actions:
            try:
                self._nnom_actions[layer] = nnom_actions(layer)
            except Unsupported as problem:
                return f"{problem} in NNoM; --backend native runs it"
        return None

    def device(self, board: Board, graphs: Mapping[int, Graph]) -> Device:
        layers = (layer for graph in graphs.values() for layer in graph.layers)
        if problems := {x: problem for x in layers if (problem := self.problem(board, x))}:
            raise UnsupportedError(describe_unsupported(self.graph, problems))
        device = self._make(board, graphs)
        if device.flash_bytes > board.flash_bytes and board.larger_flash_choice:
            return self._make(board.choosing(board.larger_flash_choice), graphs)
        return device

    def may_fit_ram(self, board: Board, group: Graph, free: Collection[Tensor]) -> bool:
        """For the native back end: false if no schedule fits, even with no room for these tensors."""
        fitter = self._fitter(board, group)
        room_bytes = ScheduledDevice(board, {0: group}, {0: fitter.layerwise}).arena_room_bytes
        return fitter.may_fit(max(room_bytes, board.psram_bytes), free)

    def items(self, board: Board, layers: Sequence[Layer]) -> Iterable[Item]:
        """What these layers put in flash; for TFLM, only their weights."""
        if any(self.problem(board, layer) for layer in layers):
            return ()
        if board.backend == "tflm":
            return (
                Item(Constant.of(t.data), t.elements * t.index_bits // 8 or t.size_bytes)
                for layer in layers
                for t in layer.weights
                if t.data is not None
            )
        return step_items(board, [*_steps(self._actions(board, layers)), *reset_steps(layers)])

    def instructions(self, board: Board, layers: Sequence[Layer]) -> int:
        """For one inference. Other back ends are taken as a multiple of the native one."""
        known, costs = (
            [layer for layer in layers if layer in self.operations],
            load_costs(board.costs),
        )
        steps = _steps(self._lowering(board.kernels).actions(known))
        return round(SLOWDOWNS[board.backend or "native"] * sum(map(costs.instructions, steps)))

    def fused_places(self) -> set[int]:
        """Indices of the layers after which a cut would part layers that run as one."""
        places = {layer: index for index, layer in enumerate(self.graph.layers)}
        merged = self._lowering("portable").merged()
        return {index for first, last in merged for index in range(places[first], places[last])}

    def _make(self, board: Board, graphs: Mapping[int, Graph]) -> Device:
        if board.is_python:
            return PythonDevice(board, graphs)
        if board.backend == "tflm":
            return TflmDevice(board, graphs)
        if board.backend == "nnom":
            buffers = {id: Buffers(g, self._actions(board, g.layers)) for id, g in graphs.items()}
            return ScheduledDevice(
                board, graphs, {id: schedule_layerwise(x) for id, x in buffers.items()}
            )
        fitters = {id: self._fitter(board, graph) for id, graph in graphs.items()}

        def within(budget_bytes: float) -> ScheduledDevice:
            return ScheduledDevice(
                board, graphs, {id: x.fastest(budget_bytes) for id, x in fitters.items()}
            )

        if self._optimize == "ram":
            return within(0)
        device = within(math.inf)
        for _ in range(2):  # Where code runs from RAM, the loops themselves take some of the room.
            if device.arena_bytes > device.arena_room_bytes:
                device = within(device.arena_room_bytes)
        needs_psram = board.psram_bytes and (device.arena_in_psram or not device.fits)
        return within(board.psram_bytes) if needs_psram else device

    def _fitter(self, board: Board, group: Graph) -> Fitter:
        actions, lowering = self._actions(board, group.layers), self._lowering(board.kernels)
        if self.streamed and self.streamed in group.inputs:
            actions.insert(0, pull_step(self.streamed, group.layers[0]))

        def overhead(step: Step, row_form: Step) -> int:
            if (key := (board.costs, step)) not in self._overheads:
                self._overheads[key] = load_costs(board.costs).loop_overhead(step, row_form)
            return self._overheads[key]

        return Fitter(Buffers(group, actions), lowering.row_form, overhead)

    def _actions(self, board: Board, layers: Sequence[Layer]) -> list[Action]:
        if board.backend == "nnom":
            return [action for layer in layers for action in self._nnom_actions[layer]]
        return self._lowering(board.kernels).actions(layers)

    def _lowering(self, kernels: str) -> Lowering:
        if kernels not in self._lowerings:
            self._lowerings[kernels] = Lowering(self.graph, self.operations, kernels)
        return self._lowerings[kernels]


def _steps(actions: Iterable[Action]) -> list[Step]:
    return [action for action in actions if isinstance(action, Step)]
