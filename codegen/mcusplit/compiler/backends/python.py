"""The PC as a device, running its groups in the NumPy reference."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from mcusplit.compiler.backends.backend import Backend
from mcusplit.compiler.backends.device import Device, Needs
from mcusplit.compiler.costs import Item
from mcusplit.compiler.rendering.groups import tflite_files
from mcusplit.ir.graph import Graph, Layer
from mcusplit.target.board import Board


@dataclass(frozen=True, eq=False)
class PythonDevice(Device):
    def _needs(self) -> Needs:
        return Needs(sum(layer.weight_bytes for layer in self._layers()), 0, self.ram_floor()[1], 0)


class PythonBackend(Backend[PythonDevice]):
    takes_split_layers = False

    def device(self, board: Board, graphs: Mapping[int, Graph]) -> PythonDevice:
        return PythonDevice(self, board, graphs)

    def items(self, board: Board, layers: Sequence[Layer]) -> Iterable[Item]:
        return ()

    def sources(self, device: PythonDevice, name: str, *, keeps_state: bool) -> dict[str, bytes]:
        return tflite_files(list(device.graphs.values()))
