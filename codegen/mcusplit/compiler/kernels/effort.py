"""How much memory the choice of kernels may spend on speed."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import accumulate

from mcusplit.ir.graph import Graph, Layer

# Of the most bytes that are alive at a layer with weights, which no layer-by-layer arena is below.
SPARE_SCRATCH_SHARE = 0.04
SPARE_SCRATCH_BYTES_IN_LOOPS = 256
FEWEST_ODD_ROWS_TO_SHARE = 16


@dataclass(frozen=True)
class Allowance:
    """For one layer."""

    scratch_bytes: int = 0
    """Beyond what its leanest kernel takes."""
    idle_bytes: int = 0
    """Of the arena, which only busier layers fill."""
    is_lavish: bool = False
    """Whether its weights may grow several times, and its scratch as it needs."""
    cache_bytes: int = 0
    """Of the flash."""
    cores: int = 1
    wants_halves: bool = False
    """Whether two cores are to share its channels, since they cannot share its rows evenly."""

    def in_loop(self) -> "Allowance":
        scratch_bytes = min(self.scratch_bytes, SPARE_SCRATCH_BYTES_IN_LOOPS)
        return Allowance(scratch_bytes, cache_bytes=self.cache_bytes, cores=self.cores)

    def for_calls_of(self, rows: int) -> "Allowance":
        is_uneven = rows % 2 == 1 and rows < FEWEST_ODD_ROWS_TO_SHARE
        return replace(self, wants_halves=self.cores > 1 and is_uneven)


@dataclass(frozen=True)
class Effort:
    is_lean: bool = False
    """For a board that holds nothing larger."""
    spares_ram: bool = False
    lavish_layers: frozenset[int] = frozenset()
    """By their numbers."""
    cache_bytes: int = 0
    cores: int = 1

    def lavish_for(self, layers: Iterable[Layer]) -> "Effort":
        return replace(self, lavish_layers=self.lavish_layers | {x.number for x in layers})


USUAL, LEAN = Effort(), Effort(is_lean=True)


class Allowances:
    """For the layers of one graph."""

    def __init__(self, graph: Graph) -> None:
        self._live_bytes = _live_bytes(graph)
        weighted = (size for layer, size in self._live_bytes.items() if layer.weight_bytes)
        self._most_bytes = max(weighted, default=0)

    def of(self, layer: Layer, effort: Effort) -> Allowance | None:
        if effort.is_lean:
            return None
        roomy = Allowance(
            int(SPARE_SCRATCH_SHARE * self._most_bytes),
            max(0, self._most_bytes - self._live_bytes[layer]),
            layer.number in effort.lavish_layers,
            effort.cache_bytes,
            effort.cores,
        )
        return roomy.in_loop() if effort.spares_ram else roomy


def _live_bytes(graph: Graph) -> dict[Layer, int]:
    firsts = dict.fromkeys(graph.inputs, 0)
    lasts = dict(firsts)
    for place, layer in enumerate(graph.layers):
        firsts |= dict.fromkeys(layer.outputs, place)
        lasts |= dict.fromkeys((*layer.activations, *layer.outputs), place)
    changes = [0] * (len(graph.layers) + 2)
    for tensor, first in firsts.items():
        changes[first] += tensor.size_bytes
        changes[lasts[tensor] + 1] -= tensor.size_bytes
    return dict(zip(graph.layers, accumulate(changes), strict=False))
