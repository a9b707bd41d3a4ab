"""Estimates of how long a placement takes, by the same model that the planner searches."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from mcusplit.compiler.backends import Device, DeviceMaker
from mcusplit.compiler.costs import Duration
from mcusplit.compiler.partition.goal import Goal
from mcusplit.compiler.partition.runs import Traffic
from mcusplit.ir.graph import Graph, Layer


@dataclass(frozen=True)
class DeviceTiming:
    duration: Duration
    compute_seconds: float
    link_seconds: float
    """On the wire that leads to it from the host's side."""
    onward_seconds: float
    layers: Mapping[Layer, Duration]

    def seconds_of(self, layer: Layer) -> float:
        return (
            self.compute_seconds
            * self.layers.get(layer, Duration()).cycles
            / (self.duration.cycles or 1)
        )


@dataclass(frozen=True)
class Timing:
    devices: Mapping[int, DeviceTiming]

    @property
    def latency_seconds(self) -> float:
        return sum(each.compute_seconds + each.link_seconds for each in self.devices.values())

    @property
    def period_seconds(self) -> float:
        """The busiest device's time for one sample, which bounds the throughput."""
        return max(
            x.compute_seconds + x.link_seconds + x.onward_seconds for x in self.devices.values()
        )

    @property
    def busiest_seconds(self) -> float:
        """The same where the first device has the input itself, and no PC sends it."""
        first, *others = self.devices.values()
        later = (x.compute_seconds + x.link_seconds + x.onward_seconds for x in others)
        return max([first.compute_seconds + first.onward_seconds, *later])

    def seconds_in(self, operators: Collection[str]) -> float:
        own = ((x, layer) for x in self.devices.values() for layer in x.layers)
        return sum(x.seconds_of(layer) for x, layer in own if layer.operator in operators)


def time_devices(
    maker: DeviceMaker, groups: Sequence[Graph], devices: Mapping[int, Device], goal: Goal
) -> Timing:
    timings, wire_bytes = {}, Traffic(maker.graph, [group.layers for group in groups]).wire_bytes
    for index, device in devices.items():
        board, graphs = device.board, device.graphs
        if goal.link == "chain":
            link_bytes, onward_bytes = wire_bytes[min(graphs)], wire_bytes[max(graphs) + 1]
        else:
            tensors = (t for graph in graphs.values() for t in (*graph.inputs, *graph.outputs))
            link_bytes, onward_bytes = sum(tensor.size_bytes for tensor in tensors), 0
        rate = goal.seconds_per_byte(board)
        timings[index] = DeviceTiming(
            device.duration,
            device.duration.cycles / board.clock_hz,
            float(link_bytes * rate),
            float(onward_bytes * rate),
            device.durations,
        )
    return Timing(timings)
