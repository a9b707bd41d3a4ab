"""Turns the ranges that calibration saw into those that are worth their steps."""

from collections import ChainMap
from collections.abc import Sequence

import numpy as np

from mcusplit.ir.graph import Graph, Layer, Tensor
from mcusplit.model.quantization.answers import endings
from mcusplit.model.quantization.calibration import Calibration
from mcusplit.model.quantization.formats import Range

# Beyond these inputs, the operator's result no longer changes in 8 bits.
_SATURATES = {
    "ELU": (-8, np.inf),
    "HARD_SWISH": (-3, np.inf),
    "LOGISTIC": (-7, 7),
    "RELU": (0, np.inf),
    "RELU6": (0, 6),
    "TANH": (-4, 4),
}
_SWISH_SATURATES = (-8, np.inf)
_PASSING_ON = ("ARG_MAX", "LOG_SOFTMAX", "RESHAPE", "SOFTMAX")
TAIL_SAMPLES = 8
# Most tails are thinner than the exponential one that the margin is worked out for.
TAIL_SHARE = 0.6
LARGEST_MARGIN = 0.25


def felt_bounds(graph: Graph) -> dict[Tensor, Range]:
    """For each inner tensor but an answer's scores, the values that its readers tell apart."""
    readers = graph.readers()
    whole = {*graph.inputs, *graph.outputs}
    inner = [felt_bounds(body) for layer in graph.layers for body in layer.bodies]
    for layer in reversed(graph.layers):
        if layer.operator in _PASSING_ON and not whole.isdisjoint(layer.outputs):
            whole.update(layer.activations)
    own = {t: _felt_by(readers[t], readers) for t in list(readers) if t not in whole}
    return dict(ChainMap(*inner, own))


def expected_ranges(graph: Graph, calibration: Calibration) -> dict[Tensor, Range]:
    """For int8. A tensor that has shown few values will go farther on samples to come.

    Each end moves to where the error of clipping, with an exponential tail, falls as fast as that of
    rounding grows. Scores before a softmax stay, as clipping the highest changes no answer.
    """
    ranges, count = dict(calibration.ranges), len(calibration.peaks)
    if count <= 2 * TAIL_SAMPLES:
        return ranges
    farthest = np.sort(calibration.peaks, 0)[-TAIL_SAMPLES - 1 :].astype(np.float64)
    scores = {end.scores for end in endings(graph) if end.scores is not end.output}
    for (tensor, (low, high)), excesses in zip(
        calibration.ranges.items(), farthest[1:].mean(0) - farthest[0], strict=True
    ):
        if tensor.is_activation and tensor not in scores and high > low:
            gains = excesses / (high - low) * 12 * 255**2 / (count * tensor.elements)
            margins = TAIL_SHARE * excesses * np.log(np.maximum(gains, 1))
            below, above = np.minimum(margins, LARGEST_MARGIN * (high - low)).tolist()
            ranges[tensor] = low - below, high + above
    return ranges


def narrowed_ranges(graph: Graph, calibration: Calibration, *, clips: bool) -> dict[Tensor, Range]:
    """For int8. With `clips`, rare values give way too, but never in an input or an answer."""
    ranges = expected_ranges(graph, calibration)
    for tensor, bounds in felt_bounds(graph).items():
        if histogram := calibration.histograms.get(tensor):
            is_known = ranges[tensor] == calibration.ranges[tensor]
            low, high = map(float, np.clip(ranges[tensor], *bounds))
            ranges[tensor] = (
                histogram.best_range((low, high)) if clips and is_known else (low, high)
            )
    return ranges


def _felt_by(layers: Sequence[Layer], readers: dict[Tensor, list[Layer]]) -> Range:
    if [layer.operator for layer in layers] == ["LOGISTIC", "MUL"] and (
        readers[layers[0].outputs[0]] == [layers[1]]
    ):
        return _SWISH_SATURATES
    bounds = [_SATURATES.get(layer.operator, (-np.inf, np.inf)) for layer in layers]
    return min((low for low, _ in bounds), default=-np.inf), max(
        (high for _, high in bounds), default=np.inf
    )
