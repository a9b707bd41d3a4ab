"""What a model is made of, where it can be cut, and whether it fits."""

from collections.abc import Sequence
from dataclasses import dataclass

from mcusplit.compiler.partition.placement import Placement
from mcusplit.ir.graph import Cut, Layer, all_cuts
from mcusplit.ir.ops.registry import FRONT_END_OPERATORS
from mcusplit.model.compression import CompressionReport
from mcusplit.model.conversion import Converted
from mcusplit.model.frontends import Source
from mcusplit.model.quantization import QuantizationReport
from mcusplit.model.streaming.streamer import Saving


@dataclass(frozen=True)
class LayerSummary:
    number: int
    operator: str
    name: str
    outputs: list[str]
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
    device: int
    """Its place among the boards that were named."""
    instructions: int
    compute_ms: float
    link_ms: float
    cycles: int | None = None
    """For a board with a timing model."""
    baud: int | None = None
    """The rate that `link_ms` counts on."""


@dataclass(frozen=True)
class Pace:
    """Of a model with a front end."""

    hop_ms: float
    """From one inference to the next."""
    real_time_share: float | None
    """Of the busiest board's time."""
    front_end_share: float | None
    """Of an inference's."""


@dataclass(frozen=True)
class Analysis:
    name: str
    layers: list[LayerSummary]
    cuts: list[Cut]
    ranking: list[int]
    """The cuts, from the one that the fewest elements cross."""
    split_at: list[int]
    devices: list[DeviceEstimate]
    fits: bool | None
    """None when no board was named."""
    problem: str | None
    quantization: QuantizationReport | None
    latency_ms: float | None
    period_ms: float | None
    """The least time from one sample to the next."""
    compression: CompressionReport | None = None
    pace: Pace | None = None
    incremental: Saving | None = None
    compute_ms: float | None = None
    link_ms: float | None = None
    """These two make up the latency."""


def analyze_source(
    source: Source,
    split_at: Sequence[int],
    placement: Placement | None,
    problem: str | None,
    converted: Converted | None,
) -> Analysis:
    cuts = all_cuts(source.outline)
    devices = [
        DeviceEstimate(
            device.board.name,
            [graph.name for graph in device.graphs.values()],
            device.flash_bytes,
            device.board.flash_bytes,
            device.ram_bytes,
            device.board.ram_bytes,
            device.arena_bytes,
            index,
            timing.duration.instructions,
            1000 * timing.compute_seconds,
            1000 * timing.link_seconds,
            timing.duration.cycles if device.board.timing else None,
            device.board.link.top_baud if timing.link_seconds else None,
        )
        for index, device in (placement.devices.items() if placement else ())
        if placement and (timing := placement.timing.devices[index])
    ]
    return Analysis(
        source.outline.name,
        [_summarize(source, layer) for layer in source.outline.layers],
        cuts,
        [cut.after for cut in sorted(cuts, key=lambda cut: (cut.elements, cut.after))],
        list(split_at),
        devices,
        problem is None if placement or problem else None,
        problem,
        converted.quantization if converted else None,
        1000 * placement.timing.latency_seconds if placement else None,
        1000 * placement.timing.period_seconds if placement else None,
        converted.compression if converted else None,
        _pace(converted, placement) if converted else None,
        converted.saving if converted else None,
        sum(device.compute_ms for device in devices) if placement else None,
        sum(device.link_ms for device in devices) if placement else None,
    )


def _pace(converted: Converted, placement: Placement | None) -> Pace | None:
    if not (stream := converted.format.stream) or not stream.hop_seconds:
        return None
    if not placement:
        return Pace(1000 * stream.hop_seconds, None, None)
    timing = placement.timing
    spent = timing.seconds_in(FRONT_END_OPERATORS) / sum(
        x.compute_seconds for x in timing.devices.values()
    )
    return Pace(1000 * stream.hop_seconds, timing.busiest_seconds / stream.hop_seconds, spent)


def _summarize(source: Source, layer: Layer) -> LayerSummary:
    return LayerSummary(
        layer.number,
        layer.operator,
        layer.name,
        [tensor.name for tensor in layer.outputs],
        [tensor.shape for tensor in layer.outputs],
        sum(tensor.elements for tensor in layer.weights),
        layer.weight_bytes,
        source.macs(layer),
        source.unsupported(layer),
    )
