"""Finds sets of layers that compute one tensor from one other, and that nothing else looks into."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from mcusplit.ir.graph.model import Graph, Layer, Tensor

MOST_LAYERS = 48


@dataclass(frozen=True, eq=False)
class Region:
    source: Tensor
    layers: tuple[Layer, ...]
    """In run order."""

    @property
    def output(self) -> Tensor:
        return self.layers[-1].outputs[0]


class Regions:
    def __init__(self, graph: Graph, admits: Callable[[Layer], bool]) -> None:
        self._readers, self._outputs = graph.readers(), set(graph.outputs)
        self._places = {t: place for place, x in enumerate(graph.layers) for t in x.outputs}
        self._writers = {
            layer.outputs[0]: layer
            for layer in graph.layers
            if len(layer.outputs) == 1 and not layer.states and admits(layer)
        }

    def largest(self, suits: Callable[[Region], object]) -> Iterator[Region]:
        """They do not overlap, and the last comes first."""
        taken: set[Layer] = set()
        for last in reversed(self._writers.values()):
            larger_first = [] if last in taken else list(self._ending_at(last))[::-1]
            if region := next(filter(suits, larger_first), None):
                taken.update(region.layers)
                yield region

    def _ending_at(self, last: Layer) -> Iterator[Region]:
        layers, needed = [last], set(last.activations)
        while needed and len(layers) <= MOST_LAYERS:
            latest = max(needed, key=lambda tensor: self._places.get(tensor, -1))
            if len(needed) == 1:
                yield Region(latest, tuple(layers[::-1]))
            is_private = latest not in self._outputs and set(self._readers[latest]) <= set(layers)
            if not is_private or latest not in self._writers:
                return
            layers.append(self._writers[latest])
            needed = needed - {latest} | set(layers[-1].activations)
