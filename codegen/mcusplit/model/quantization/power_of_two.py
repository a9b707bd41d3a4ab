"""Turns an int8 graph into one with NNoM's formats: powers of two, no zero points, int8 biases."""

from dataclasses import replace

import numpy as np

from mcusplit.base.errors import UnsupportedError
from mcusplit.ir.graph import INT8, INT32, Array, Graph, Layer, Quantization, Tensor
from mcusplit.ir.ops import Reference, Unsupported, nnom
from mcusplit.ir.ops.convolution import Convolution
from mcusplit.ir.ops.fixedpoint import round_half_away
from mcusplit.model.quantization.formats import Format, fixed_output
from mcusplit.model.quantization.weights import LARGEST_BIAS
from mcusplit.model.samples import Samples
from mcusplit.model.simplify.joining import rewire

MAX_SAMPLES = 256
MAX_CLIPPED_BITS = 3
# Finer weights than this shift gives would change no output.
USEFUL_SHIFT = 22
RELU = 1
_STORED = np.arange(-128, 128)


def with_power_of_two_formats(graph: Graph, samples: Samples | None) -> Graph:
    """With samples, each format has the least squared error; without, it covers the tensor's range."""
    if graph.compressed_tensors():
        raise UnsupportedError(
            "NNoM cannot run compressed weights. Use --backend native, or the plain model."
        )
    operations, problems = {}, []
    for layer in graph.layers:
        try:
            operations[layer] = nnom.check_structure(layer)
        except Unsupported as problem:
            problems.append(f"  {layer.label} {problem}")
    if problems:
        advice = (
            "Use --backend native or tflm. NNoM takes int8 models, so a float one also needs "
            f"--calibration, made of: {', '.join(nnom.OPERATORS)}."
        )
        raise UnsupportedError("\n".join([f"NNoM cannot run {graph.name}:", *problems, advice]))
    convolutions = {x: each for x, each in operations.items() if isinstance(each, Convolution)}
    bits = _choose_formats(graph, convolutions, _histograms(graph, samples) if samples else {})
    counterparts = {
        t: replace(t, quantization=Format(2.0**-count).quantization) for t, count in bits.items()
    }
    layers = []
    for layer in graph.layers:
        new = rewire(_with_stated_relu(layer), counterparts)
        layers.append(_with_weights(new, convolutions[layer]) if layer in convolutions else new)
    inputs, outputs = (
        tuple(counterparts.get(t, t) for t in side) for side in (graph.inputs, graph.outputs)
    )
    return replace(graph, layers=tuple(layers), inputs=inputs, outputs=outputs)


def _with_stated_relu(layer: Layer) -> Layer:
    """A range that starts at zero acts as a ReLU, and a symmetric one no longer would."""
    values = layer.options.values
    is_summing = layer.operator in (*nnom.WEIGHTED, *nnom.MERGES)
    if (
        is_summing
        and layer.outputs[0].zero_point == -128
        and not values.get("fused_activation_function")
    ):
        stated = {**values, "fused_activation_function": RELU}
        table = layer.options.table or f"{layer.operator.title().replace('_', '')}Options"
        return replace(layer, options=replace(layer.options, table=table, values=stated))
    return layer


def _histograms(graph: Graph, samples: Samples) -> dict[Tensor, Array]:
    reference = Reference(graph)
    counts: dict[Tensor, Array] = {}
    for sample in samples.first(MAX_SAMPLES):
        for tensor, values in reference.run(sample).items():
            if tensor.dtype == INT8:
                found = np.bincount(values.ravel().astype(np.int64) + 128, minlength=256)
                counts[tensor] = counts.get(tensor, 0) + found
    return counts


def _covering_bits(largest: Array) -> Array:
    return np.asarray(np.floor(np.log2(128 / np.maximum(largest, 1e-30))), np.int64)


def _best_bits(tensors: set[Tensor], histograms: dict[Tensor, Array]) -> int:
    reals = {tensor: (_STORED - tensor.zero_point) * tensor.scale for tensor in tensors}
    # A hundredth of slack, so that a range of 0 to 1 does not cost a bit for its last step.
    covering = int(_covering_bits(0.99 * max(np.abs(each).max() for each in reals.values())))

    def squared_error(bits: int) -> float:
        return sum(
            float(
                histograms[t] @ (np.clip(np.round(x * 2.0**bits), -128, 127) / 2.0**bits - x) ** 2
            )
            for t, x in sorted(reals.items(), key=lambda item: item[0].name)
            if t in histograms
        )

    return min(range(covering, covering + MAX_CLIPPED_BITS + 1), key=squared_error)


def _real_weights(layer: Layer, conv: Convolution) -> Array:
    """[output channel, the rest]"""
    weights = layer.inputs[1]
    assert weights is not None and weights.quantization is not None  # noqa: PT018
    scales = weights.quantization.scales.astype(np.float64)[:, None]
    return np.asarray(conv.weights.reshape(conv.output_channels, -1) * scales)


def _weight_bits(layer: Layer, conv: Convolution) -> Array:
    return _covering_bits(np.abs(_real_weights(layer, conv)).max(1) * 128 / 127.49)


def _choose_formats(
    graph: Graph, convolutions: dict[Layer, Convolution], histograms: dict[Tensor, Array]
) -> dict[Tensor, int]:
    from networkx.utils import UnionFind

    ties = UnionFind(t for t in graph.tensors() if t.is_activation and t.dtype == INT8)
    for layer in graph.layers:
        if layer.operator in nnom.KEEP_THE_FORMAT and layer.outputs[0].dtype == INT8:
            ties.union(*layer.activations, *layer.outputs)
        elif layer.operator in ("ADD", "SUB"):
            ties.union(*layer.activations)
    fixed = {ties[x.outputs[0]] for x in graph.layers if fixed_output(x.operator)}
    sets = [members for members in ties.to_sets() if ties[next(iter(members))] not in fixed]
    bits = {ties[next(iter(members))]: _best_bits(members, histograms) for members in sets}

    def bits_of(tensor: Tensor | None) -> int:
        assert tensor is not None
        return bits.get(ties[tensor], int(nnom.fraction_bits(tensor.scale)))

    # NNoM only shifts sums to the right. One pass for each layer settles any chain of ties.
    for _ in graph.layers:
        before = dict(bits)
        for layer in (x for x in graph.layers if x.operator in (*nnom.WEIGHTED, *nnom.MERGES)):
            most = bits_of(layer.inputs[0])
            if layer in convolutions:
                most += int(_weight_bits(layer, convolutions[layer]).min())
            elif layer.operator == "MUL":
                most += bits_of(layer.inputs[1])
            if (root := ties[layer.outputs[0]]) in bits:
                bits[root] = min(bits[root], most)
        if bits == before:
            break
    return {tensor: bits[ties[tensor]] for members in sets for tensor in members}


def _with_weights(layer: Layer, conv: Convolution) -> Layer:
    """The layer has its new activations already, and `conv` the old ones."""
    source, weights = layer.inputs[:2]
    assert source and weights and weights.quantization  # noqa: PT018
    input_bits, output_bits = (int(nnom.fraction_bits(t.scale)) for t in (source, *layer.outputs))
    biases = (
        conv.finish.bias * weights.quantization.scales.astype(np.float64) * conv.sources[0].scale
    )
    for_biases = _covering_bits(np.abs(biases) * 128 / LARGEST_BIAS) - input_bits
    bits = np.minimum(
        np.minimum(_weight_bits(layer, conv), for_biases), USEFUL_SHIFT + output_bits - input_bits
    )
    steps = round_half_away(_real_weights(layer, conv) * 2.0 ** bits[:, None]).astype(INT8)
    axis = 3 if layer.operator == "DEPTHWISE_CONV_2D" else 0
    data = (steps.T if axis else steps).reshape(weights.shape)
    bias_steps = biases * 2.0 ** (bits + input_bits)
    raised = nnom.bias_shifts(bias_steps)
    rounded = (round_half_away(bias_steps / 2.0**raised).astype(np.int64) << raised).astype(INT32)

    def scaled(counts: Array, axis: int) -> Quantization:
        return Quantization(
            (2.0**-counts).astype(np.float32), np.zeros(counts.size, np.int64), axis
        )

    name = layer.outputs[0].name
    return replace(
        layer,
        inputs=(
            source,
            Tensor(f"{name}/nnom_weights", weights.shape, INT8, scaled(bits, axis), data),
            Tensor(
                f"{name}/nnom_bias", rounded.shape, INT32, scaled(bits + input_bits, 0), rounded
            ),
        ),
    )
