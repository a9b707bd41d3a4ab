"""Lays a graph out with a row for each layer, and a lane for each tensor while it is needed."""

import heapq
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from mcusplit.ir.graph import Layer, Tensor


@dataclass(frozen=True)
class Crossing:
    """The lanes at one row."""

    node: int
    arriving: list[int]
    leaving: list[int]
    passing: list[int]

    @property
    def below(self) -> list[int]:
        return sorted({*self.leaving, *self.passing})


def lay_out(layers: Sequence[Layer]) -> Iterator[Crossing]:
    """An input of the model enters at its first reader, and an output ends at its last."""
    last_readers = {tensor: layer for layer in layers for tensor in layer.activations}
    lanes: dict[Tensor, int] = {}
    free: list[int] = []

    def take() -> int:
        return heapq.heappop(free) if free else len(lanes)

    for layer in layers:
        for tensor in (each for each in layer.activations if each not in lanes):
            lanes[tensor] = take()
        arriving = [lanes[tensor] for tensor in layer.activations]
        for tensor in (each for each in layer.activations if last_readers[each] is layer):
            heapq.heappush(free, lanes.pop(tensor))
        passing = sorted(lanes.values())
        node = free[0] if free else len(lanes)
        read_later = [tensor for tensor in layer.outputs if tensor in last_readers]
        for tensor in read_later:
            lanes[tensor] = take()
        yield Crossing(node, arriving, [lanes[tensor] for tensor in read_later], passing)
