"""Chooses a scale and zero point for every float activation."""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from mcusplit.graph import FLOAT32, Graph, Layer, Quantization, Tensor
from mcusplit.ops import Operation
from mcusplit.ops.convolution import Convolution
from mcusplit.ops.movement import Copy, Gather, Reshape
from mcusplit.ops.pooling import Pool
from mcusplit.ops.recurrent import Lstm
from mcusplit.ops.resize import Resize
from mcusplit.quantization.calibration import Calibration, Range, finite_range

SMALLEST_SCALE = 1e-9
_KEEP_THE_SCALE = ("MAXIMUM", "MINIMUM", "REDUCE_MAX", "RELU6")


class NeedsCalibration(Exception):
    """Training did not give every tensor a scale."""


def per_tensor(scale: float, zero_point: int = 0) -> Quantization:
    return Quantization(np.array([scale], np.float32), np.array([zero_point], np.int64))


FIXED_OUTPUTS = {
    "L2_NORMALIZATION": per_tensor(1 / 128),
    "LOGISTIC": per_tensor(1 / 256, -128),
    "LOG_SOFTMAX": per_tensor(1 / 16, 127),
    "SOFTMAX": per_tensor(1 / 256, -128),
    "TANH": per_tensor(1 / 128),
}


def covering(bounds: Range) -> Quantization:
    low, high = bounds
    scale = max((high - low) / 255, SMALLEST_SCALE) if high > low else 1 / 255
    return per_tensor(scale, int(np.clip(round(-128 - low / scale), -128, 127)))


def range_of(quantization: Quantization) -> Range:
    scale, zero_point = float(quantization.scales[0]), int(quantization.zero_points[0])
    return (-128 - zero_point) * scale, (127 - zero_point) * scale


def sharing_a_scale(layer: Layer, operation: Operation) -> list[Tensor]:
    """The layer's tensors whose stored values it copies or compares."""
    if isinstance(operation, Lstm):
        return [operation.sources[1], operation.output]
    if (
        isinstance(operation, Copy | Gather | Pool | Reshape | Resize)
        or layer.operator in _KEEP_THE_SCALE
    ):
        return [t for t in (*layer.inputs, *layer.outputs) if t and t.dtype == FLOAT32]
    return []


def choose_scales(
    graph: Graph,
    operations: Mapping[Layer, Operation],
    trained: Mapping[Tensor, Quantization],
    calibration: Calibration | None,
) -> dict[Tensor, Quantization]:
    import networkx as nx

    ties: nx.Graph[Tensor] = nx.Graph()
    ties.add_nodes_from(t for t in graph.tensors() if t.dtype == FLOAT32 and t.data is None)
    # The steps of an unrolled recurrent layer share their scales, so that its weights are stored once.
    convolutions = [layer for layer, each in operations.items() if isinstance(each, Convolution)]
    uses = Counter(layer.inputs[1] for layer in convolutions)
    first_uses: dict[Tensor | None, Layer] = {}
    for layer in convolutions:
        if uses[layer.inputs[1]] > 2 and layer.outputs[0].dtype == FLOAT32:
            first = first_uses.setdefault(layer.inputs[1], layer)
            ties.add_edge(operations[first].sources[0], operations[layer].sources[0])
            ties.add_edge(first.outputs[0], layer.outputs[0])
    constant_ranges: dict[Tensor, list[Range]] = {}
    for layer, operation in operations.items():
        tied = sharing_a_scale(layer, operation)
        variables = [tensor for tensor in tied if tensor.data is None]
        nx.add_path(ties, variables)
        if variables and isinstance(operation, Copy | Gather):
            constant_ranges.setdefault(variables[0], []).extend(
                finite_range(t.data) for t in tied if t.data is not None
            )

    fixed = {
        x.outputs[0]: FIXED_OUTPUTS[x.operator] for x in graph.layers if x.operator in FIXED_OUTPUTS
    }
    scales: dict[Tensor, Quantization] = {}
    for members in nx.connected_components(ties):
        seen = [bounds for tensor in members for bounds in constant_ranges.get(tensor, [])]
        if calibration:
            seen += [calibration.ranges[tensor] for tensor in members]
        chosen = _choose(
            [trained[t] for t in members if t in trained],
            [fixed[t] for t in members if t in fixed],
            seen,
            calibration is not None,
        )
        scales |= dict.fromkeys(members, chosen)
    return scales


def _choose(
    trained: list[Quantization], fixed: list[Quantization], seen: list[Range], is_calibrated: bool
) -> Quantization:
    def union(ranges: list[Range]) -> Range:
        return min(low for low, _ in ranges), max(high for _, high in ranges)

    if trained:
        ranges = list(set(map(range_of, trained)))
        return trained[0] if len(ranges) == 1 else covering(union(ranges))
    if not is_calibrated and not fixed:
        raise NeedsCalibration
    if len(set(map(range_of, fixed))) == 1:
        (low, high), step = range_of(fixed[0]), float(fixed[0].scales[0])
        if all(low <= least and most <= high + step for least, most in seen):
            return fixed[0]
    return covering(union([*seen, *map(range_of, fixed)]))
