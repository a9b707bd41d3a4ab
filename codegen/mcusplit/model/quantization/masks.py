"""Shrinks attention masks. Beside their -1e9 or minus infinity, no scale could tell the scores apart."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from mcusplit.ir.graph import FLOAT32, Graph, Layer, Tensor
from mcusplit.ir.ops import Reference
from mcusplit.model.samples import Samples
from mcusplit.model.simplify.joining import with_constants

HUGE = 1e4
# A score this far below the highest gets less than half a step of an int16 softmax's output.
UNFELT_GAP = 12
SAMPLES_SEEN = 32
_ON_THE_WAY = (
    *("ADD", "MUL", "SUB", "MAXIMUM", "MINIMUM", "SELECT", "SELECT_V2", "BROADCAST_TO"),
    *("CONCATENATION", "EXPAND_DIMS", "GATHER", "PADV2", "RESHAPE", "SQUEEZE", "TILE", "TRANSPOSE"),
)


def with_gentle_masks(graph: Graph, samples: Samples, keeps_state: bool) -> Graph:
    """Each is just large enough to silence a score. The same graph if it has none."""
    writers = {tensor: layer for layer in graph.layers for tensor in layer.outputs}
    softmaxes = (layer for layer in graph.layers if layer.operator == "SOFTMAX")
    masks = {x: found for x in softmaxes if (found := set(_masks(x, writers)))}
    if not masks:
        return graph
    lows, highs = dict.fromkeys(masks, 0.0), dict.fromkeys(masks, 0.0)
    reference = Reference(graph, keeps_state=keeps_state, estimates=True)
    for values in map(reference.run, samples.first(SAMPLES_SEEN)):
        for layer in masks:
            scores = values[layer.activations[0]]
            is_real = np.abs(scores) < HUGE / 2
            lows[layer] = scores.max(-1).min(initial=lows[layer], where=is_real.any(-1))
            highs[layer] = scores.max(initial=highs[layer], where=is_real)
    sizes: dict[Tensor, float] = {}
    for layer, found in masks.items():
        size = highs[layer] - lows[layer] + UNFELT_GAP / layer.options.values.get("beta", 1)
        sizes |= {mask: max(size, sizes.get(mask, 0)) for mask in found}
    # A test for rows that are all masked must still find them.
    tests = (t for x in graph.layers if x.operator == "LESS_EQUAL" for t in x.weights)
    sizes |= dict.fromkeys(tests, min(sizes.values()) - UNFELT_GAP / 4)
    gentle = {
        mask: replace(
            mask, data=np.where(np.abs(data) < HUGE, data, np.sign(data) * size).astype(FLOAT32)
        )
        for mask, size in sizes.items()
        if (data := mask.data) is not None
    }
    return with_constants(graph, gentle)


def _masks(softmax: Layer, writers: dict[Tensor, Layer]) -> Iterator[Tensor]:
    waiting, seen = list(softmax.activations), set[Layer]()
    while waiting:
        layer = writers.get(waiting.pop())
        if layer and layer not in seen and layer.operator in _ON_THE_WAY:
            seen.add(layer)
            waiting += layer.activations
            yield from (
                t for t in layer.weights if t.data is not None and np.abs(t.data).max() >= HUGE
            )
