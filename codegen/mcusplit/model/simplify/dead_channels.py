"""Finds the channels of an int8 graph that can go without changing a byte of its outputs.

Tensors that layers join channel by channel form a web, and lose a channel together. A convolution
or dense layer ends a web. It can spare a channel that it gives no weight, or whose value is one
constant; then that constant times the weights joins its biases. Padding stands for the zero point,
so a layer that pads can spare no other constant.
"""

import enum
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from mcusplit.ir.graph import INT8, Array, Graph, Layer, Tensor
from mcusplit.ir.ops import Operation
from mcusplit.ir.ops.binary import Binary
from mcusplit.ir.ops.convolution import Convolution
from mcusplit.ir.ops.movement import Reshape
from mcusplit.ir.ops.padding import Pad
from mcusplit.ir.ops.pooling import Pool
from mcusplit.ir.ops.reduction import Reduce
from mcusplit.ir.ops.running import evaluate
from mcusplit.ir.ops.unary import Unary


class ChannelRole(enum.Enum):
    MIXES = enum.auto()
    KEEPS_APART = enum.auto()
    OTHER = enum.auto()


@dataclass(frozen=True)
class Survivors:
    channels: Mapping[Tensor, Array]
    """Of each tensor that loses some."""
    constants: Mapping[Tensor, Array]
    """For each channel of those, less the zero point. It is 0 for a channel that varies."""


def role_of(layer: Layer, operation: Operation | None) -> ChannelRole:
    tensors = (*operation.sources, *operation.outputs) if operation else ()
    if not tensors or not all(t.dtype == INT8 and t.shape and t.is_activation for t in tensors):
        return ChannelRole.OTHER
    assert operation is not None
    is_alike = len({tensor.shape[-1] for tensor in tensors}) == 1 and operation.domain is None
    if isinstance(operation, Convolution):
        if layer.operator == "DEPTHWISE_CONV_2D":
            return ChannelRole.KEEPS_APART if is_alike else ChannelRole.OTHER
        is_plain = (
            layer.operator != "TRANSPOSE_CONV"
            and tensors[0].shape[-1] == operation.weights.shape[3]
        )
        return ChannelRole.MIXES if is_plain else ChannelRole.OTHER
    if isinstance(operation, Reduce):
        is_alike &= operation.kept.strides[-1:] == (1,) and operation.kept.shape[-1] > 1
    is_known = isinstance(operation, Binary | Pad | Pool | Reduce | Reshape | Unary)
    return ChannelRole.KEEPS_APART if is_known and is_alike else ChannelRole.OTHER


def find_survivors(
    graph: Graph, operations: Mapping[Layer, Operation], channel_step: int
) -> Survivors:
    roles = {layer: role_of(layer, operations.get(layer)) for layer in graph.layers}
    is_constant, constants = _constants(graph, operations, roles)
    readers: dict[Tensor, list[Convolution]] = defaultdict(list)
    for layer, operation in operations.items():
        if roles.get(layer) == ChannelRole.MIXES and isinstance(operation, Convolution):
            readers[operation.sources[0]].append(operation)
    kept: dict[Tensor, Array] = {}

    def needed_by(conv: Convolution) -> Array:
        source = conv.sources[0]
        is_weighed = conv.weights[kept.get(conv.output, slice(None))].any((0, 1, 2))
        if source not in constants:
            return np.asarray(is_weighed)
        folds = is_constant[source] & ((constants[source] == 0) | (not conv.window.is_padded))
        return np.asarray(is_weighed & ~folds)

    # Most models have nothing to spare, and need not wait for networkx to be imported.
    needs_all = all(needed_by(conv).all() for convs in readers.values() for conv in convs)
    webs = [] if needs_all else _webs(graph, roles)
    # A filter that goes may have been the last to need a channel of an earlier web.
    has_changed = True
    while has_changed:
        has_changed = False
        for web in reversed(webs):
            needed = np.zeros(web[0].shape[-1], bool)
            for conv in (conv for tensor in web for conv in readers[tensor]):
                needed |= needed_by(conv)
            before = kept.get(web[0], np.arange(needed.size))
            spare_count = -needed.sum() % channel_step if needed.any() else channel_step
            needed[before[~needed[before]][:spare_count]] = True
            if needed.sum() < before.size:
                kept |= dict.fromkeys(web, np.flatnonzero(needed))
                has_changed = True
    return Survivors(kept, constants)


def _webs(graph: Graph, roles: Mapping[Layer, ChannelRole]) -> list[list[Tensor]]:
    """Those that may lose channels, in order of their first tensors."""
    from networkx.utils import UnionFind

    tensors = [t for layer in graph.layers for t in (*layer.activations, *layer.outputs)]
    joined, fixed = UnionFind(tensors), {*graph.inputs, *graph.outputs}
    for layer, role in roles.items():
        if role == ChannelRole.OTHER:
            fixed.update(layer.activations, layer.outputs)
        elif role == ChannelRole.KEEPS_APART:
            joined.union(*layer.activations, layer.outputs[0])
    webs: dict[Tensor, list[Tensor]] = defaultdict(list)
    for tensor in dict.fromkeys(tensors):
        webs[joined[tensor]].append(tensor)
    return [web for web in webs.values() if fixed.isdisjoint(web)]


def _constants(
    graph: Graph, operations: Mapping[Layer, Operation], roles: Mapping[Layer, ChannelRole]
) -> tuple[dict[Tensor, Array], dict[Tensor, Array]]:
    """Which channels hold one value at every place for every input, and that value.

    A channel that no input reaches is computed, since it may still differ at the borders.
    """
    unreached: dict[Tensor, Array] = {}
    values: dict[Tensor, Array] = {}
    for layer in (each for each in graph.layers if roles[each] != ChannelRole.OTHER):
        operation = operations[layer]
        given = [unreached.get(t, np.zeros(t.shape[-1], bool)) for t in operation.sources]
        found = np.logical_and.reduce(given)
        if isinstance(operation, Convolution):
            if roles[layer] == ChannelRole.MIXES:
                found = ~operation.weights[..., ~found].any((1, 2, 3))
            found |= _has_one_result(operation)
        if found.any():
            inputs = {t: values.get(t, t.starting_values) for t in operation.sources}
            unreached[operation.output] = found
            values |= evaluate(operation, inputs)
    is_constant, constants = {}, {}
    for tensor, found in unreached.items():
        pixels = values[tensor].reshape(-1, found.size).astype(np.int64) - tensor.zero_point
        is_constant[tensor] = found & (pixels == pixels[0]).all(0)
        constants[tensor] = np.where(is_constant[tensor], pixels[0], 0)
    return is_constant, constants


def _has_one_result(conv: Convolution) -> Array:
    """An output rises with its sum, so it is constant if the least and the most sum agree. That is
    so for a filter of zeros, and for one that training has left with a minute scale."""
    assert conv.finish.scaling is not None
    filters, zero_point = conv.weights.reshape(conv.output_channels, -1), conv.sources[0].zero_point
    above, below = (np.asarray(x(filters, 0).sum(1, np.int64)) for x in (np.maximum, np.minimum))
    low, high = -128 - zero_point, 127 - zero_point
    sums = np.stack([low * above + high * below, high * above + low * below])
    least, most = conv.finish.apply(sums)
    never_wraps = (np.abs(sums + conv.finish.bias).max(0) < 2**30) & (
        conv.finish.scaling.shift <= 0
    )
    return np.asarray((above == below) | (never_wraps & (least == most)))
