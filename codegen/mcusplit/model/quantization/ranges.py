"""Narrows the ranges that calibration saw to those that are worth their steps."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from mcusplit.ir.graph import Graph, Layer, Tensor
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


def felt_bounds(graph: Graph) -> dict[Tensor, Range]:
    """For each inner tensor but an answer's scores, the values that its readers tell apart."""
    readers: dict[Tensor, list[Layer]] = defaultdict(list)
    for layer in graph.layers:
        for tensor in layer.activations:
            readers[tensor].append(layer)
    whole = {*graph.inputs, *graph.outputs}
    for layer in reversed(graph.layers):
        if layer.operator in _PASSING_ON and not whole.isdisjoint(layer.outputs):
            whole.update(layer.activations)
    return {t: _felt_by(readers[t], readers) for t in list(readers) if t not in whole}


def narrowed_ranges(graph: Graph, calibration: Calibration, *, clips: bool) -> dict[Tensor, Range]:
    """For int8. With `clips`, rare values give way too, but never in an input or an answer."""
    ranges = dict(calibration.ranges)
    for tensor, bounds in felt_bounds(graph).items():
        if histogram := calibration.histograms.get(tensor):
            low, high = map(float, np.clip(ranges[tensor], *bounds))
            ranges[tensor] = histogram.best_range((low, high)) if clips else (low, high)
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
