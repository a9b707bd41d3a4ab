"""Recognises normalisations, softmax and GELU in a float graph by what they compute, however spelt."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from mcusplit.ir.graph import FLOAT32, Array, Graph, Layer, Options, Tensor
from mcusplit.ir.graph.regions import Region, Regions
from mcusplit.ir.ops import interpret
from mcusplit.ir.ops.curves import curves_in, traced
from mcusplit.ir.ops.registry import interpret_each
from mcusplit.ir.ops.running import Operations, run_in_order
from mcusplit.ir.ops.standardizing import Standardize, standardizations
from mcusplit.ir.ops.transcendental import gelu
from mcusplit.model.simplify.joining import with_distinct_names

_ROOTS = ("RSQRT", "SQRT")
_IN_NORMALISATIONS = (
    *("ADD", "DIV", "MEAN", "MUL", "NEG", "RESHAPE", "SQUARE", "SQUARED_DIFFERENCE", "SUB", "SUM"),
    *("ABS", "BROADCAST_TO", "EXPAND_DIMS", "MAXIMUM", "SQUEEZE", "TRANSPOSE", *_ROOTS),
)
_IN_SOFTMAX = ("DIV", "EXP", "LOG", "REDUCE_MAX", "SUB", "SUM")
_SOFTMAX_OPTIONS = Options("SoftmaxOptions", {"beta": 1.0})
_ACTIVATION = "fused_activation_function"
FITTED_SAMPLES = 6
# Of the largest value. GELU by tanh differs from the exact form by 5e-4, and stays as it is.
NORMALISATION_TOLERANCE, GELU_TOLERANCE = 1e-4, 5e-6


def with_known_forms(graph: Graph) -> Graph:
    """The same graph if it has none."""
    operations, _ = interpret_each(graph)
    done: set[Layer] = set()
    found: dict[Region, Sequence[Layer]] = {}

    def made_of(operators: Sequence[str]) -> Regions:
        real = {x for x in operations if x.outputs and x.outputs[0].dtype == FLOAT32} - done
        return Regions(graph, lambda layer: layer in real and layer.operator in operators)

    def take(regions: Regions, replacer: Callable[[Region, Operations], Sequence[Layer]]) -> None:
        def suits(region: Region) -> bool:
            is_free = region.source.dtype == FLOAT32 and done.isdisjoint(region.layers)
            if layers := replacer(region, operations) if is_free else ():
                found[region] = layers
            return bool(layers)

        done.update([layer for region in regions.largest(suits) for layer in region.layers])

    take(made_of(_IN_NORMALISATIONS), _as_normalisation)
    take(made_of(_IN_SOFTMAX), _as_softmax)
    take(curves_in(graph, operations), _as_gelu)
    known = {region.layers for region, _ in standardizations(graph)}
    found = {region: layers for region, layers in found.items() if region.layers not in known}
    if not found:
        return graph
    replacements = {layer: () for region in found for layer in region.layers}
    chosen = {**replacements, **{region.layers[-1]: new for region, new in found.items()}}
    layers = tuple(new for layer in graph.layers for new in chosen.get(layer, [layer]))
    return with_distinct_names(replace(graph, layers=layers))


def _as_gelu(curve: Region, operations: Operations) -> list[Layer]:
    if len(curve.layers) < 3 or all(layer.operator != "TANH" for layer in curve.layers):
        return []
    points = np.sinh(np.linspace(-6, 6, 601, dtype=FLOAT32))
    values, right = traced(curve, operations, points), gelu(points.astype(np.float64))
    if values is None or not np.allclose(
        values, right, 0, GELU_TOLERANCE * np.maximum(1, abs(points))
    ):
        return []
    last = curve.layers[-1]
    return [replace(last, operator="GELU", inputs=(curve.source,), options=Options("GeluOptions"))]


def _as_softmax(region: Region, operations: Operations) -> list[Layer]:
    """Along the last axis."""
    source, names = region.source, [layer.operator for layer in region.layers]
    if not {"EXP", "SUM"} <= set(names) or source.shape != region.output.shape or not source.shape:
        return []
    name, settings = ("LOG_SOFTMAX", Options()) if "LOG" in names else ("SOFTMAX", _SOFTMAX_OPTIONS)
    whole = replace(region.layers[-1], operator=name, inputs=(source,), options=settings)
    sample = np.random.default_rng(0).normal(0, 2, source.shape).astype(FLOAT32)
    own, right = (
        run_in_order(steps, {source: sample})[region.output]
        for steps in ({x: operations[x] for x in region.layers}, {whole: interpret(whole)})
    )
    return [whole] if np.allclose(own, right, 1e-4, 1e-6) else []


def _as_normalisation(region: Region, operations: Operations) -> list[Layer]:
    """The variance is the one thing that has its root taken, after epsilon is added."""
    source, last = region.source, region.layers[-1]
    roots = [layer for layer in region.layers if layer.operator in _ROOTS]
    if len(roots) != 1 or not source.shape or source.elements != region.output.elements:
        return []
    if any(
        x.operator == "MAXIMUM" and x.outputs[0].elements == source.elements for x in region.layers
    ):
        return []  # A clamp may lie beyond where the samples go.
    (variance,) = roots[0].activations
    epsilon, activation = _epsilon(region, variance), last.options.values.get(_ACTIVATION, 0)
    if not epsilon > 0:
        return []
    plain = replace(
        last, options=Options(last.options.table, {**last.options.values, _ACTIVATION: 0})
    )
    steps = {x: operations[x] for x in region.layers[:-1]} | {plain: interpret(plain)}
    random = np.random.default_rng(0)
    # The last two are near epsilon, and far from zero.
    spreads = np.array([*[(0, 1)] * FITTED_SAMPLES, (0, max(epsilon**0.5, 1e-6)), (3, 2)])
    samples = np.array([random.normal(mid, width, source.shape) for mid, width in spreads], FLOAT32)
    results = np.array(
        [run_in_order(steps, {source: x}, estimates=True)[region.output] for x in samples]
    )
    for shape in dict.fromkeys(_groupings(region, variance.elements)):
        for centres in (True, False):
            x = samples.reshape(-1, *shape).astype(np.float64)
            x = x - centres * x.mean((2, 4), keepdims=True)
            x /= np.sqrt(np.square(x).mean((2, 4), keepdims=True) + epsilon)
            if line := _fitted_line(x, results.reshape(x.shape)):
                ends = (source,), (region.output,)
                found = Standardize(*ends, shape, centres, epsilon, *line, activation)
                return [replace(x, origin=last.origin) for x in found.layers(last.number)]
    return []


def _epsilon(region: Region, variance: Tensor) -> float:
    """0 if it has none. PyTorch's `normalize` has a floor under the norm instead, too low to matter."""
    for layer in region.layers:
        values = [t.data.item() for t in layer.weights if t.data is not None and t.elements == 1]
        if values and layer.operator == "ADD" and variance in layer.outputs:
            return float(values[0])
        if values and layer.operator == "MAXIMUM" and 1e-15 < values[0] < 1e-9:
            return float(values[0] ** 2 * variance.elements / region.source.elements)
    return 0


def _groupings(region: Region, count: int) -> Iterator[tuple[int, ...]]:
    """[rows, positions, groups, depth] with this many groups in all: by channels, and by rows."""
    elements, batches = region.source.elements, region.source.shape[0]
    if elements % count or elements // count < 3:
        return
    groups, size = count // batches, elements // count
    tensors = (region.source, *(layer.outputs[0] for layer in region.layers))
    lasts = sorted({t.shape[-1] for t in tensors if t.elements == elements and len(t.shape) > 2})
    for depth in (*(last // max(groups, 1) for last in lasts), *lasts):
        if count % batches == 0 and depth and size % depth == 0:
            yield batches, size // depth, groups, depth
    yield count, 1, 1, size


def _fitted_line(x: Array, y: Array) -> tuple[Array, Array] | None:
    """The gain and offset for each channel, if they turn x into y."""
    x, y = (each.reshape(-1, *x.shape[-2:]) for each in (x, y))
    centred = x - x.mean(0)
    gains = (centred * y).sum(0) / np.square(centred).sum(0)
    offsets = (y - gains * x).mean(0)
    is_line = np.abs(gains * x + offsets - y).max() <= NORMALISATION_TOLERANCE * np.abs(y).max()
    return (gains.astype(FLOAT32), offsets.astype(FLOAT32)) if is_line else None
