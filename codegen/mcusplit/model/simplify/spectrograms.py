"""Gathers a spectrogram inside a float model into one SPECTRUM, by what its layers compute.

That takes in the padding, frames and window before a transform, and the bands and logarithm after it.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from mcusplit.ir.graph import FLOAT32, Array, Graph, Layer, Options, Tensor
from mcusplit.ir.graph.regions import Region, Regions
from mcusplit.ir.graph.sketch import Sketch
from mcusplit.ir.ops.bands import Bank
from mcusplit.ir.ops.movement import Copy, Gather, Reshape
from mcusplit.ir.ops.registry import interpret_each
from mcusplit.ir.ops.running import Operations, run_in_order
from mcusplit.ir.ops.spectrum import COMPLEX, SMALLEST_FLOOR, SPECTRUM, Spectrum
from mcusplit.model.simplify.complex_numbers import without_complex_numbers
from mcusplit.model.simplify.joining import with_distinct_names

_AFTER_TRANSFORMS = (
    *("ABS", "ADD", "BATCH_MATMUL", "FULLY_CONNECTED", "LOG", "MAXIMUM", "MUL", "POW", "SQRT"),
    *("SQUARE", "SUM"),
)
# The bins that are tried reach from below any floor to above any sound's.
TRIED_SIZES = (1e4, 0, *(10.0**exponent for exponent in range(-9, 3)))
TOLERANCE = 1e-4


def with_spectrograms(graph: Graph) -> Graph:
    """The same graph if it has none."""
    rewritten = without_complex_numbers(graph)
    for layer in rewritten.layers:
        if layer.operator == SPECTRUM and layer.options.values.get("power") == COMPLEX:
            rewritten = _with_bands(_with_framing(rewritten, layer), layer.outputs[0])
    return graph if rewritten is graph else with_distinct_names(rewritten)


def _replacing(graph: Graph, old: Sequence[Layer], new: Sequence[Layer]) -> Graph:
    last = old[-1]
    placed = [replace(layer, number=last.number, origin=last.origin) for layer in new]
    layers = (placed if x is last else [] if x in old else [x] for x in graph.layers)
    return replace(graph, layers=tuple(itertools.chain(*layers)))


def _results(
    layers: Sequence[Layer], operations: Operations, source: Tensor, values: Array
) -> Array:
    given = {source: values.astype(FLOAT32).reshape(source.shape)}
    steps = {layer: operations[layer] for layer in layers}
    return run_in_order(steps, given, estimates=True)[layers[-1].outputs[0]].astype(float)


def _with_framing(graph: Graph, transform: Layer) -> Graph:
    operations, readers = interpret_each(graph)[0], graph.readers()
    writers = {layer.outputs[0]: layer for layer in operations if len(layer.outputs) == 1}
    chain = [transform]
    while transform in operations and (layer := writers.get(tensor := chain[0].activations[0])):
        is_private = len(readers[tensor]) == 1 and tensor not in graph.outputs
        is_linear = isinstance(operations[layer], Copy | Gather | Reshape) or (
            layer.operator == "MUL" and not layer.options.values.get("fused_activation_function")
        )
        if not (is_private and is_linear and [t.dtype for t in layer.activations] == [FLOAT32]):
            break
        chain.insert(0, layer)
    for layers in (chain[start:] for start in range(len(chain) - 1)):
        source = layers[0].activations[0]
        probe = np.random.default_rng(0).normal(size=source.shape)
        right = _results(layers, operations, source, probe)
        for framed in _framings(layers, operations):
            own = interpret_each(Graph("", (framed,), (), ()))[0]
            if own and np.allclose(
                _results([framed], own, source, probe), right, 0, TOLERANCE * abs(right).max()
            ):
                return _replacing(graph, layers, [framed])
    return graph


def _framings(layers: Sequence[Layer], operations: Operations) -> Iterator[Layer]:
    """Ones show the window, and a ramp where each frame starts."""
    source, transform = layers[0].activations[0], layers[-1]
    spectrum = operations[transform]
    assert isinstance(spectrum, Spectrum)
    weights, ramps = (
        spectrum.framing.apply(_results(layers[:-1], operations, source, probe)) * spectrum.window
        for probe in (np.ones(source.elements), np.arange(source.elements))
    )
    window = np.trim_zeros(weights[abs(weights).sum(1).argmax()], "b")
    if not window.size or spectrum.framing.axes > 1:
        return
    column, frames = abs(window).argmax(), np.arange(len(weights))
    starts = np.round(ramps[:, column] / window[column]) - column
    step = int(np.median(np.diff(starts))) if len(frames) > 1 else 1
    settings = {
        **transform.options.values,
        "step": step,
        "before": int(np.median(frames * step - starts)),
    }
    inputs = (source, Sketch(transform.outputs[0].name).constant(window, FLOAT32))
    for reflects in (False, True):
        yield replace(
            transform, inputs=inputs, options=Options("", settings | {"reflects": reflects})
        )


def _with_bands(graph: Graph, bins: Tensor) -> Graph:
    operations, readers = interpret_each(graph)[0], graph.readers()
    transform = next(layer for layer in graph.layers if bins in layer.outputs)
    found: dict[Region, list[Layer]] = {}

    def admits(layer: Layer) -> bool:
        is_moved = isinstance(operations.get(layer), Copy | Gather | Reshape)
        return is_moved or (layer in operations and layer.operator in _AFTER_TRANSFORMS)

    def suits(region: Region) -> bool:
        is_alone = region.source is bins and set(readers[bins]) <= set(region.layers)
        if is_alone and (layers := _as_bands(transform, region, operations)):
            found[region] = layers
        return region in found

    is_usable = transform in operations and bins not in graph.outputs
    region = next(Regions(graph, admits).largest(suits), None) if is_usable else None
    return _replacing(graph, [transform, *region.layers], found[region]) if region else graph


def _as_bands(transform: Layer, region: Region, operations: Operations) -> list[Layer]:
    frames, axes, parts = region.source.shape
    count, rest = divmod(region.output.elements, frames * axes)
    names = [layer.operator for layer in region.layers]
    products = [x for x in region.layers if x.operator in ("BATCH_MATMUL", "FULLY_CONNECTED")]
    weights = next(
        (t.data.squeeze() for x in products for t in x.weights if t.data is not None), None
    )
    matrices = [np.eye(parts // 2)] if weights is None else [weights, weights.T]
    shapes = np.random.default_rng(0).normal(size=(frames * axes, parts // 2, 2))
    if rest or len(products) > 1 or names.count("LOG") > 1:
        return []
    results = [
        _results(region.layers, operations, region.source, shapes * size) for size in TRIED_SIZES
    ]
    with np.errstate(all="ignore"):
        sums = np.exp(results) if "LOG" in names else np.array(results)
    for matrix, power, is_turned in itertools.product(matrices, (1, 2), (False, True)):
        if matrix.shape != (count, parts // 2) or matrix.min() < 0 or not matrix.any():
            continue
        plain = np.hypot(*shapes.T).T ** power @ matrix.T
        own = np.multiply.outer(np.power(TRIED_SIZES, power), plain.T if is_turned else plain)
        right = sums.reshape(own.shape)
        gain, least = right[0].sum() / own[0].sum(), float(right[1].max())
        for limit, limited in (
            ("offset", gain * own + least),
            ("floor", np.maximum(gain * own, least)),
        ):
            is_sound = gain > 0 and (least >= SMALLEST_FLOOR if "LOG" in names else least == 0)
            if is_sound and np.allclose(limited, right, TOLERANCE, 0):
                settings = {"power": power} | (
                    {"takes_logarithm": True, limit: least} if least else {}
                )
                return _banded(
                    transform,
                    region.output,
                    None if weights is None else matrix,
                    gain,
                    settings,
                    is_turned,
                )
    return []


def _banded(
    transform: Layer,
    output: Tensor,
    matrix: Array | None,
    gain: float,
    settings: dict[str, float],
    is_turned: bool,
) -> list[Layer]:
    sketch, (source, window), (frames, axes, _) = (
        Sketch(output.name),
        transform.inputs,
        transform.outputs[0].shape,
    )
    assert source and window and window.data is not None  # noqa: PT018
    inputs = [source, sketch.constant(window.data * gain ** (1 / settings["power"]), FLOAT32)]
    if matrix is not None:
        bank = Bank.of(matrix)
        inputs += [sketch.constant(bank.spans.ravel()), sketch.constant(bank.weights, FLOAT32)]
    bands = sketch.tensor((frames, axes, output.elements // (frames * axes)), FLOAT32)
    sketch.add(SPECTRUM, inputs, bands, **{**transform.options.values, **settings})
    sketch.rename(sketch.transpose(bands, (2, 0, 1)) if is_turned else bands, output)
    return sketch.layers
