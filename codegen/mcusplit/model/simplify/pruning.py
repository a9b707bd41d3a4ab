"""Takes dead channels out of a graph. Its inputs and outputs keep all theirs."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from mcusplit.ir.graph import INT32, Array, Graph, Layer, Quantization, Tensor
from mcusplit.ir.ops import Operation
from mcusplit.ir.ops.convolution import Convolution
from mcusplit.ir.ops.fixedpoint import wrap_int32
from mcusplit.ir.ops.registry import interpret
from mcusplit.model.simplify.dead_channels import ChannelRole, Survivors, find_survivors, role_of


@dataclass(frozen=True)
class Origin:
    """What a narrowed tensor holds."""

    whole: Tensor
    channels: tuple[int, ...]


@dataclass(frozen=True)
class Pruned:
    graph: Graph
    """It has a layer for each of the original's, in the same order."""
    operations: Mapping[Layer, Operation]
    origins: Mapping[Tensor, Origin]


def prune(graph: Graph, operations: Mapping[Layer, Operation], channel_step: int) -> Pruned | None:
    """None where no channel is dead. Some stay, to keep the others in multiples of the step."""
    own = {layer: operations[layer] for layer in graph.layers if layer in operations}
    survivors = find_survivors(graph, own, channel_step)
    if not survivors.channels:
        return None
    narrowed = {t: take_channels(t, -1, kept) for t, kept in survivors.channels.items()}
    layers, interpreted = [], {}
    for layer in graph.layers:
        if not narrowed.keys().isdisjoint((*layer.activations, *layer.outputs)):
            layer = _narrowed(layer, operations[layer], survivors, narrowed)
            interpreted[layer] = interpret(layer)
        elif layer in operations:
            interpreted[layer] = operations[layer]
        layers.append(layer)
    origins = {
        narrowed[t]: Origin(t, tuple(kept.tolist())) for t, kept in survivors.channels.items()
    }
    return Pruned(replace(graph, layers=tuple(layers)), interpreted, origins)


def take_channels(tensor: Tensor, axis: int, picked: Array) -> Tensor:
    quantization, shape = tensor.quantization, list(tensor.shape)
    shape[axis] = len(picked)
    is_along = quantization and (len(shape) == 1 or quantization.axis == axis % len(shape))
    if quantization and quantization.scales.size > 1 and is_along:
        scales, zero_points = quantization.scales[picked], quantization.zero_points[picked]
        quantization = Quantization(scales, zero_points, quantization.axis)
    data = None if tensor.data is None else tensor.data.take(picked, axis)
    return Tensor(
        tensor.name, tuple(shape), tensor.dtype, quantization, data, index_bits=tensor.index_bits
    )


def _narrowed(
    layer: Layer, operation: Operation, survivors: Survivors, narrowed: Mapping[Tensor, Tensor]
) -> Layer:
    inputs = [tensor and narrowed.get(tensor, tensor) for tensor in layer.inputs]
    output = narrowed.get(operation.output, operation.output)
    if layer.operator == "RESHAPE":
        inputs[1:] = [
            Tensor("shape", (len(output.shape),), INT32, data=np.array(output.shape, INT32))
        ]
    if isinstance(operation, Convolution):
        source, weights, biases = operation.sources[0], layer.inputs[1], operation.finish.bias
        assert weights is not None
        mixes = role_of(layer, operation) == ChannelRole.MIXES
        if mixes and (kept := survivors.channels.get(source)) is not None:
            weights = take_channels(weights, -1, kept)
            gone = survivors.constants.get(source, np.zeros(source.shape[-1], np.int64)).copy()
            gone[kept] = 0
            biases = wrap_int32(biases + operation.weights.sum((1, 2), np.int64) @ gone)
        if (kept := survivors.channels.get(operation.output)) is not None:
            weights, biases = take_channels(weights, 0 if mixes else -1, kept), biases[kept]
        inputs[1:] = [weights, Tensor("biases", biases.shape, INT32, data=biases.astype(INT32))]
    return replace(layer, inputs=tuple(inputs), outputs=(output,))
