"""Chooses a scale and zero point for every float activation."""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from mcusplit.ir.graph import FLOAT32, Graph, Layer, Quantization, Tensor
from mcusplit.ir.ops import Operation
from mcusplit.ir.ops.convolution import Convolution
from mcusplit.ir.ops.movement import Copy, Gather, Reshape
from mcusplit.ir.ops.normalization import Normalization
from mcusplit.ir.ops.pooling import Pool
from mcusplit.ir.ops.recurrent import Lstm
from mcusplit.ir.ops.resize import Resize
from mcusplit.model.quantization.calibration import Calibration, Range, finite_range
from mcusplit.model.quantization.trained import Trained

SMALLEST_SCALE = 1e-9
# TFLM's softmax takes no scale below 2^-26, and an untrained network's logits can be that small.
SMALLEST_LOGIT_RANGE = 255 * 2.0**-24
# TFLM adds with 20 spare bits, and takes no output scale that is finer than those.
SMALLEST_SUM_SHARE = 2.0**-17
_SOFTMAXES = ("SOFTMAX", "LOG_SOFTMAX")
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
    trained: Trained,
    calibration: Calibration | None,
) -> dict[Tensor, Quantization]:
    from networkx.utils import UnionFind

    ties = UnionFind(t for t in graph.tensors() if t.dtype == FLOAT32 and t.data is None)
    seen = (
        {tensor: [bounds] for tensor, bounds in calibration.ranges.items()} if calibration else {}
    )
    for layer, operation in operations.items():
        tied = [] if layer in trained.roundings else sharing_a_scale(layer, operation)
        if variables := [tensor for tensor in tied if tensor.data is None]:
            ties.union(*variables)
            if isinstance(operation, Copy | Gather):
                seen.setdefault(variables[0], []).extend(
                    finite_range(t.data) for t in tied if t.data is not None
                )
        if isinstance(operation, Normalization) and layer.operator in _SOFTMAXES:
            least = SMALLEST_LOGIT_RANGE / (operation.beta or 1)
            ranges = seen.get(operation.sources[0], [])
            if any(0 < high - low < least for low, high in ranges):
                ranges.append((0, least))
        if layer.operator in ("ADD", "SUB") and (ranges := seen.get(operation.output, [])):
            _leave_room_for_terms(ranges, operation, seen)
    for layer, first in _repeats(operations) if not trained.scales else ():
        ties.union(operations[first].sources[0], operations[layer].sources[0])
        ties.union(first.outputs[0], layer.outputs[0])

    given = {ties[tensor]: scale for tensor, scale in trained.scales.items()}
    for layer in (layer for layer, may_share in trained.roundings.items() if may_share):
        sides = [ties[tensor] for tensor in (*layer.activations, *layer.outputs)]
        found = [given[side] for side in sides if side in given]
        if len(set(map(range_of, found))) == 1:
            ties.union(*sides)
            given[ties[sides[0]]] = found[0]

    fixed = {
        x.outputs[0]: FIXED_OUTPUTS[x.operator] for x in graph.layers if x.operator in FIXED_OUTPUTS
    }
    scales: dict[Tensor, Quantization] = {}
    for members in ties.to_sets():
        ranges = [bounds for tensor in members for bounds in seen.get(tensor, [])]
        required = [fixed[tensor] for tensor in members if tensor in fixed]
        chosen = given.get(ties[next(iter(members))])
        if chosen is None and calibration is None and not required:
            raise NeedsCalibration
        scales |= dict.fromkeys(members, chosen or _choose(required, ranges))
    return scales


def _leave_room_for_terms(
    ranges: list[Range], operation: Operation, seen: Mapping[Tensor, list[Range]]
) -> None:
    """Widens the range of a sum whose terms all but cancel."""
    terms = [
        bounds
        for t in operation.sources
        for bounds in (seen.get(t, []) if t.data is None else [finite_range(t.data)])
    ]
    least = SMALLEST_SUM_SHARE * max((high - low or 1 for low, high in terms), default=0)
    if all(255 * covering(bounds).scales[0] < least for bounds in ranges):
        ranges.append((0, least))


def _repeats(operations: Mapping[Layer, Operation]) -> list[tuple[Layer, Layer]]:
    """Each step of an unrolled recurrent layer, with the first. Equal scales store its weights once."""
    steps = [
        x
        for x, each in operations.items()
        if isinstance(each, Convolution) and each.output.dtype == FLOAT32
    ]
    uses = Counter(layer.inputs[1] for layer in steps)
    firsts = {layer.inputs[1]: layer for layer in reversed(steps)}
    return [(layer, firsts[layer.inputs[1]]) for layer in steps if uses[layer.inputs[1]] > 2]


def _choose(fixed: list[Quantization], seen: list[Range]) -> Quantization:
    if len(set(map(range_of, fixed))) == 1:
        (low, high), step = range_of(fixed[0]), float(fixed[0].scales[0])
        if all(low <= least and most <= high + step for least, most in seen):
            return fixed[0]
    lows, highs = zip(*seen, *map(range_of, fixed), strict=True)
    return covering((min(lows), max(highs)))
