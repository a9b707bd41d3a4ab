"""Asks each board's back end about one graph."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from mcusplit.base.errors import UnsupportedError
from mcusplit.compiler.backends.backend import Backend, Interpreted, Tuning
from mcusplit.compiler.backends.device import Device
from mcusplit.compiler.backends.native import Native
from mcusplit.compiler.backends.nnom import Nnom
from mcusplit.compiler.backends.python import PythonBackend
from mcusplit.compiler.backends.tflm import Tflm
from mcusplit.compiler.costs import Item
from mcusplit.ir.graph import Graph, Layer
from mcusplit.ir.ops.registry import describe_unsupported
from mcusplit.options.choices import BackendName
from mcusplit.target.board import Board

BACKENDS: dict[BackendName, type[Backend[Any]]] = {"native": Native, "tflm": Tflm, "nnom": Nnom}


def backend_of(board: Board) -> type[Backend[Any]]:
    return PythonBackend if board.is_python else BACKENDS[board.backend_name]


class DeviceMaker:
    def __init__(self, graph: Graph, tuning: Tuning) -> None:
        self._model = model = Interpreted(graph, tuning)
        self.graph, self.tuning, self.operations = graph, tuning, model.operations
        self.streamed = model.streamed
        kinds: list[type[Backend[Any]]] = [*BACKENDS.values(), PythonBackend]
        self._backends = {kind: kind(model) for kind in kinds}

    def backend(self, board: Board) -> Backend[Any]:
        return self._backends[backend_of(board)]

    def problem(self, board: Board, layer: Layer) -> str | None:
        """Why the layer cannot run on the board, with what would work."""
        backend = self.backend(board)
        if self.streamed in layer.activations and not backend.fuses:
            able = " or ".join(name for name, kind in BACKENDS.items() if kind.fuses)
            return (
                f"reads the input, which only the {able} back end streams; leave out --stream-input"
            )
        problem = backend.problem(board, layer)
        if problem and layer not in self.operations and not backend.has_operator(layer):
            others = (
                name for name, kind in BACKENDS.items() if self._backends[kind].has_operator(layer)
            )
            problem += "".join(f"; --backend {name} has this operator" for name in others)
        return problem

    def device(self, board: Board, graphs: Mapping[int, Graph]) -> Device:
        layers = (layer for graph in graphs.values() for layer in graph.layers)
        if problems := {x: problem for x in layers if (problem := self.problem(board, x))}:
            raise UnsupportedError(describe_unsupported(self.graph, problems))
        device: Device = self.backend(board).device(board, graphs)
        if device.flash_bytes > board.flash_bytes and board.larger_flash_choice:
            device = self.backend(board).device(board.choosing(board.larger_flash_choice), graphs)
        return device

    def items(self, board: Board, layers: Sequence[Layer]) -> Iterable[Item]:
        can_run = not any(self.problem(board, layer) for layer in layers)
        return self.backend(board).items(board, layers) if can_run else ()

    def cycles(self, board: Board, layers: Sequence[Layer]) -> int:
        """With each layer run whole."""
        return sum(each.cycles for each in self.backend(board).durations(board, layers).values())

    def fused_places(self) -> set[int]:
        """Indices of the layers after which a cut would part layers that run as one."""
        places = {layer: index for index, layer in enumerate(self.graph.layers)}
        merged = self._model.lowering("portable").merged()
        return {index for first, last in merged for index in range(places[first], places[last])}
