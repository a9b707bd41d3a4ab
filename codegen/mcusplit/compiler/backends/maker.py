"""Makes a device from a board and some groups of one graph."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from mcusplit.base.errors import UnsupportedError
from mcusplit.compiler.backends.device import Device
from mcusplit.compiler.backends.native import NativeMaker, Tuning
from mcusplit.compiler.backends.nnom import nnom_actions
from mcusplit.compiler.backends.python import PythonDevice
from mcusplit.compiler.backends.scheduled import ScheduledDevice, step_items
from mcusplit.compiler.backends.tflm import TflmDevice, tflm_problem
from mcusplit.compiler.costs import Item, load_costs
from mcusplit.compiler.kernels import Action, Constant, Step, reset_steps
from mcusplit.compiler.schedule import Buffers, schedule_layerwise
from mcusplit.ir.graph import Graph, Layer
from mcusplit.ir.ops import Unsupported
from mcusplit.ir.ops.registry import describe_unsupported, interpret_each
from mcusplit.target.board import Board

# Instructions on Cortex-M4 against the native kernels; for TFLM, with CMSIS-NN.
SLOWDOWNS = {"native": 1, "tflm": 2.3, "nnom": 7}


class DeviceMaker:
    """Each layer's work is done once for each kind of board, however many groups are tried."""

    def __init__(self, graph: Graph, tuning: Tuning) -> None:
        self.graph, self.tuning = graph, tuning
        self.operations, self._problems = interpret_each(graph)
        self.native = NativeMaker(graph, self.operations, tuning)
        self._nnom_actions: dict[Layer, list[Action]] = {}

    def problem(self, board: Board, layer: Layer) -> str | None:
        """Why the layer cannot run on the board, with what would work."""
        if self.native.streamed in layer.activations and not board.is_native:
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
        if board.backend == "nnom":
            return step_items(board, (x for x in self._nnom(layers) if isinstance(x, Step)))
        return step_items(board, [*self.native.steps(board, layers), *reset_steps(layers)])

    def instructions(self, board: Board, layers: Sequence[Layer]) -> Counter[Layer]:
        """For one inference. Other back ends are taken as a multiple of the native one."""
        costs, slowdown = load_costs(board.costs), SLOWDOWNS[board.backend or "native"]
        counts: Counter[Layer] = Counter()
        for step in self.native.steps(
            board, [layer for layer in layers if layer in self.operations]
        ):
            counts[self.native.original(step.layer)] += round(slowdown * costs.instructions(step))
        return counts

    def fused_places(self) -> set[int]:
        """Indices of the layers after which a cut would part layers that run as one."""
        places = {layer: index for index, layer in enumerate(self.graph.layers)}
        merged = self.native.merged()
        return {index for first, last in merged for index in range(places[first], places[last])}

    def _make(self, board: Board, graphs: Mapping[int, Graph]) -> Device:
        if board.is_python:
            return PythonDevice(board, graphs)
        if board.backend == "tflm":
            return TflmDevice(board, graphs)
        if board.backend == "nnom":
            buffers = {id: Buffers(g, self._nnom(g.layers)) for id, g in graphs.items()}
            return ScheduledDevice(
                board, graphs, {id: schedule_layerwise(x) for id, x in buffers.items()}
            )
        return self.native.device(board, graphs)

    def _nnom(self, layers: Sequence[Layer]) -> list[Action]:
        return [action for layer in layers for action in self._nnom_actions[layer]]
