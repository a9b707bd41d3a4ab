"""What a model is made of, where it can be cut, and whether it fits."""

from collections.abc import Sequence
from dataclasses import dataclass

from mcusplit.board import Board
from mcusplit.errors import InputError
from mcusplit.graph import Cut, Graph, Layer, all_cuts, split
from mcusplit.ops import Unsupported, interpret
from mcusplit.partition.placement import place


@dataclass(frozen=True)
class LayerSummary:
    number: int
    operator: str
    output_shapes: list[tuple[int, ...]]
    parameters: int
    parameter_bytes: int
    macs: int
    unsupported: str | None
    """Why the layer cannot run, if it cannot."""


@dataclass(frozen=True)
class DeviceEstimate:
    board: str
    groups: list[str]
    flash_bytes: int
    flash_limit_bytes: int
    ram_bytes: int
    ram_limit_bytes: int
    arena_bytes: int


@dataclass(frozen=True)
class Analysis:
    name: str
    layers: list[LayerSummary]
    cuts: list[Cut]
    split_at: list[int]
    devices: list[DeviceEstimate]
    fits: bool | None
    """None when no board was named."""
    problem: str | None


def analyze_graph(graph: Graph, boards: Sequence[Board], split_at: Sequence[int]) -> Analysis:
    split(graph, split_at)  # A bad cut is an error with or without boards.
    layers = [_summarize(layer) for layer in graph.layers]
    devices, problem = [], None
    try:
        if boards:
            placement = place(graph, boards, split_at)
            split_at = placement.split_at
            devices = [
                DeviceEstimate(
                    device.board.name,
                    [group.graph.name for group in device.groups.values()],
                    device.flash_bytes,
                    device.board.flash_bytes,
                    device.ram_bytes,
                    device.board.ram_bytes,
                    device.arena_bytes,
                )
                for device in placement.devices
            ]
            placement.require_fit()
    except InputError as error:
        problem = str(error)
    fits = problem is None if boards else None
    return Analysis(graph.name, layers, all_cuts(graph), sorted(split_at), devices, fits, problem)


def _summarize(layer: Layer) -> LayerSummary:
    macs, unsupported = 0, None
    try:
        macs = interpret(layer).macs
    except Unsupported as problem:
        unsupported = str(problem)
    # Plain integer constants are shapes and axes, not something learnt.
    learnt = [
        t
        for t in layer.inputs
        if t and t.data is not None and (t.quantization or t.dtype.kind == "f")
    ]
    return LayerSummary(
        layer.number,
        layer.operator,
        [tensor.shape for tensor in layer.outputs],
        sum(tensor.elements for tensor in learnt),
        sum(tensor.size_bytes for tensor in learnt),
        macs,
        unsupported,
    )
