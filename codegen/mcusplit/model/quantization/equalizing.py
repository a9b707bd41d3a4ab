"""Evens out the channels of a tensor, where the weights on both sides can take that up exactly."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from mcusplit.ir.graph import FLOAT32, Array, Graph, Layer, Tensor
from mcusplit.ir.ops import Operation, interpret_all
from mcusplit.ir.ops.convolution import Convolution
from mcusplit.ir.ops.reduction import Reduce
from mcusplit.model.quantization.calibration import Calibration
from mcusplit.model.quantization.feedback import filters_of, in_stored_order
from mcusplit.model.quantization.gates import Gate, storable
from mcusplit.model.simplify.fusion import CHANNEL_AXES, bias_index
from mcusplit.model.simplify.joining import rewire

# f(gain * x) = gain * f(x) for these, if channels stay on the last axis.
_PASS_GAINS = (
    *("ABS", "AVERAGE_POOL_2D", "EXPAND_DIMS", "LEAKY_RELU", "MAX_POOL_2D", "MEAN", "MIRROR_PAD"),
    *("PAD", "PRELU", "REDUCE_MAX", "RELU", "RESHAPE", "RESIZE_BILINEAR"),
    *("RESIZE_NEAREST_NEIGHBOR", "SQUEEZE", "SUM"),
)
_PASS_GAINS_TOGETHER = ("ADD", "MAXIMUM", "MINIMUM", "SUB")
_NONE_OR_RELU = (0, 1)
STRENGTHS = (0, 0.25, 0.5, 0.75, 1)
# A channel that was all but silent in calibration may not stay so.
LARGEST_GAIN = 32
LARGEST_INPUT_GAIN = 1 << 16
HEADROOM = 4
LEAST_BENEFIT = 1.1
# An opened gate takes time on the board.
LEAST_GATE_BENEFIT = 4


@dataclass
class _Stream:
    """Tensors whose channels must all get the same gains."""

    tensors: list[Tensor]
    writers: list[Layer] = field(default_factory=list)
    readers: list[Layer] = field(default_factory=list)
    has_gate: bool = False


def choose_gains(
    graph: Graph,
    calibration: Calibration,
    inputs: Collection[Tensor] = (),
    gates: Sequence[Gate] = (),
) -> dict[Tensor, Array]:
    """For the inner tensors that gain by it; or for these inputs alone, and what follows them.

    With gates, only for the tensors behind one.
    """
    operations = interpret_all(graph)
    gains: dict[Tensor, Array] = {}
    for stream in _streams(graph, operations, inputs, gates):
        is_input = not set(inputs).isdisjoint(stream.tensors)
        if is_input == bool(inputs) and stream.has_gate == bool(gates):
            largest = LARGEST_INPUT_GAIN if is_input else LARGEST_GAIN
            chosen = _best_gains(stream, operations, calibration, largest)
            gains |= {} if chosen is None else dict.fromkeys(stream.tensors, chosen)
    return gains


def with_gains(graph: Graph, gains: Mapping[Tensor, Array], gates: Sequence[Gate] = ()) -> Graph:
    """The same function, in which those tensors hold their values times the gains."""
    layers: list[Layer] = []
    opened = {layer: gate for gate in gates if gate.output in gains for layer in gate.layers}
    gains = {**gains, **{x.source: x.source_gains(gains[x.output]) for x in opened.values()}}
    for layer, conv in interpret_all(graph).items():
        if gate := opened.get(layer):
            layers += gate.opened(gains[gate.output]) if layer is gate.layers[-1] else ()
            continue
        if not isinstance(conv, Convolution) or gains.keys().isdisjoint(
            (conv.sources[0], conv.output)
        ):
            layers.append(layer)
            continue
        before = gains.get(conv.sources[0], np.ones(conv.input_channels))
        after = gains.get(conv.output, np.ones(conv.output_channels))
        filters = filters_of(conv) / _by_place(conv, before) * after.reshape(conv.groups, -1, 1)
        weights, place = layer.inputs[1], bias_index(layer)
        assert weights is not None
        data = in_stored_order(layer.operator, conv, filters.astype(FLOAT32))
        inputs = list(rewire(layer, {weights: replace(weights, data=data)}).inputs)
        if place < len(inputs) and (bias := inputs[place]):
            data = (conv.finish.bias * after).astype(FLOAT32).reshape(bias.shape)
            inputs[place] = replace(bias, name=f"{weights.name}/bias", data=data)
        layers.append(replace(layer, inputs=tuple(inputs)))
    return replace(graph, layers=tuple(layers))


def _by_place(conv: Convolution, per_channel: Array) -> Array:
    """[group, 1, place in the filter]"""
    return np.tile(per_channel.reshape(conv.groups, 1, -1), conv.window.taps)


def _streams(
    graph: Graph,
    operations: Mapping[Layer, Operation],
    inputs: Collection[Tensor],
    gates: Sequence[Gate],
) -> Iterator[_Stream]:
    from networkx.utils import UnionFind

    ties = UnionFind(t for t in graph.tensors() if t.dtype == FLOAT32 and t.is_activation)
    blocked = {*graph.outputs, *(t for t in graph.inputs if t not in inputs)}
    uses = Counter(tensor for layer in graph.layers for tensor in layer.weights)
    writers, readers, gated = [], [], {layer for gate in gates for layer in gate.layers}
    for gate in gates:
        ties.union(gate.source, gate.output)
    for layer, operation in (pair for pair in operations.items() if pair[0] not in gated):
        passes = layer.options.values.get("fused_activation_function", 0) in _NONE_OR_RELU
        if _takes_gains(layer, operation, uses):
            assert isinstance(operation, Convolution)
            source, output = operation.sources[0], operation.output
            writers.append(layer)
            readers.append(layer)
            blocked |= set() if passes else {output}
            blocked |= set() if source.shape[-1:] == (operation.input_channels,) else {source}
        else:
            tied = _passing_gains(layer, operation) if passes else []
            ties.union(*tied)
            blocked.update(t for t in (*layer.activations, *layer.outputs) if t not in tied)
    order = {tensor: place for place, tensor in enumerate(graph.tensors())}
    streams = {
        ties[next(iter(members))]: _Stream(sorted(members, key=order.__getitem__))
        for members in ties.to_sets()
        if blocked.isdisjoint(members)
    }
    for gate in gates:
        if stream := streams.get(ties[gate.output]):
            stream.has_gate = True
    for layer in writers:
        if stream := streams.get(ties[layer.outputs[0]]):
            stream.writers.append(layer)
    for layer in readers:
        if stream := streams.get(ties[operations[layer].sources[0]]):
            stream.readers.append(layer)
    return (stream for stream in streams.values() if stream.readers)


def _takes_gains(layer: Layer, operation: Operation, uses: Mapping[Tensor, int]) -> bool:
    weights = layer.inputs[1] if layer.operator in CHANNEL_AXES else None
    return bool(
        isinstance(operation, Convolution)
        and operation.sources[0].is_activation
        and weights
        and weights.dtype == FLOAT32
        and not weights.trained
        and uses[weights] == 1
    )


def _passing_gains(layer: Layer, operation: Operation) -> list[Tensor]:
    if not layer.activations or [t.dtype for t in layer.outputs] != [FLOAT32]:
        return []
    sources = layer.activations
    if layer.operator == "MUL" and operation.sources[0] is not operation.sources[1]:
        sources = (max(sources, key=lambda tensor: tensor.elements),)  # The other is a gate.
    elif layer.operator in _PASS_GAINS_TOGETHER:
        if layer.weights:
            return []
    elif layer.operator not in _PASS_GAINS or sources != layer.inputs[:1]:
        return []
    if isinstance(operation, Reduce) and operation.kept.strides[-1:] != (1,):
        return []
    tied = [*sources, operation.output]
    return tied if len({t.shape[-1:] for t in tied}) == 1 and tied[0].shape else []


def _best_gains(
    stream: _Stream, operations: Mapping[Layer, Operation], calibration: Calibration, largest: float
) -> Array | None:
    seen = [calibration.channels[tensor] for tensor in stream.tensors]
    reaches = np.max([np.maximum(-each.low, each.high) for each in seen], 0)
    if not 0 < reaches.max() < np.inf:
        return None
    # The fewer values a channel has shown, the farther those to come will go beyond them.
    shown = len(calibration.peaks) * min(t.elements for t in stream.tensors) / len(reaches)
    expected = reaches * (1 + HEADROOM / np.log(shown + 1))
    full = reaches.max() / np.clip(expected, reaches.max() / largest, reaches.max())
    full = np.where(reaches > 0, full, 1)
    readers = [operations[layer] for layer in stream.readers]
    noises = np.array([_noises(readers, calibration, full**strength) for strength in STRENGTHS])
    totals = (noises / np.maximum(noises[0], 1e-300)).mean(1)
    best = int(totals.argmin())
    if totals[best] * (LEAST_GATE_BENEFIT if stream.has_gate else LEAST_BENEFIT) >= totals[0]:
        return None
    return storable(full ** STRENGTHS[best]) if stream.has_gate else full ** STRENGTHS[best]


def _noises(readers: Sequence[Operation], calibration: Calibration, gains: Array) -> list[float]:
    """What rounding its input and its weights would add to each reader's output, in squares."""
    noises = []
    for conv in readers:
        assert isinstance(conv, Convolution)
        seen = calibration.channels[conv.sources[0]]
        step = ((seen.high * gains).max() - (seen.low * gains).min()) / 255
        filters = filters_of(conv) / _by_place(conv, gains)
        weight_steps = np.abs(filters).max(2) / 127
        powers = _by_place(conv, seen.mean_square * gains**2).sum(2)
        noises.append(
            float(step**2 * np.square(filters).sum() + (np.square(weight_steps) * powers).sum())
        )
    return noises
