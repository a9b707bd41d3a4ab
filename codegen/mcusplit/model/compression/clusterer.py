"""Gives a graph's weights any widths, and corrects its biases for that."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import TypeGuard

import numpy as np

from mcusplit.ir.graph import Graph, Layer, Tensor
from mcusplit.ir.graph.lut import Lut, table_axis
from mcusplit.ir.ops import Operation
from mcusplit.ir.ops.control import with_inner
from mcusplit.ir.ops.convolution import Convolution
from mcusplit.ir.ops.registry import interpret, interpret_each
from mcusplit.model.compression.clustering import cluster
from mcusplit.model.compression.layer_inputs import LayerInputs
from mcusplit.model.compression.refining import refined
from mcusplit.model.frontends.tflite.compressed import why_not_compressible
from mcusplit.model.simplify.fusion import CHANNEL_AXES, bias_index
from mcusplit.model.simplify.joining import rewire
from mcusplit.options.choices import LutFormat

# What a compressed tensor costs beside its indices and tables: records in a file, or code.
OVERHEAD_BYTES = 256
Widths = Mapping[Tensor, int]


@dataclass(frozen=True)
class Target:
    format: LutFormat | None
    """None for the native kernels alone, which take one table for a whole tensor."""
    fits: Callable[[Graph], bool] | None

    def axis(self, tensor: Tensor) -> int | None:
        return table_axis(tensor) if self.format else None

    def size_bytes(self, tensor: Tensor, bits: int) -> int:
        """At most; a table may turn out shorter."""
        axis = self.axis(tensor)
        count = 1 if axis is None else tensor.shape[axis]
        entries = count * min(2**bits, tensor.elements // count)
        return -(-tensor.elements * bits // 8) + entries * tensor.dtype.itemsize + OVERHEAD_BYTES


def is_stored_compressed(operation: Operation | None) -> TypeGuard[Convolution]:
    """By the native kernels of every core. Depthwise weights are few, and sensitive."""
    return (
        isinstance(operation, Convolution)
        and operation.groups == 1
        and operation.output_channels >= 4
    )


class Clusterer:
    def __init__(self, graph: Graph, target: Target, inputs: LayerInputs | None) -> None:
        self._graph, self._target, self._inputs = graph, target, inputs
        self._operations = with_inner(interpret_each(graph)[0])
        self.clustered, self.final = functools.cache(self._cluster), functools.cache(self._final)
        self._users: dict[Tensor, list[Layer]] = {}
        for layer in graph.all_layers():
            for tensor in (t for t in layer.weights if t in layer.inputs):
                self._users.setdefault(tensor, []).append(layer)
        self.tensors = [
            t for t, layers in self._users.items() if all(self._may_cluster(x, t) for x in layers)
        ]

    def _may_cluster(self, layer: Layer, tensor: Tensor) -> bool:
        assert tensor.data is not None
        if len(tensor.shape) < 2 or not np.isfinite(tensor.data).all():
            return False
        if self._target.format:
            alone = Graph("", (layer,), (), self._graph.outputs)
            return why_not_compressible(alone, tensor, self._target.format) is None
        return is_stored_compressed(self._operations.get(layer)) and tensor is layer.inputs[1]

    def _cluster(self, tensor: Tensor, bits: int) -> Tensor:
        """With the least change to the weights themselves."""
        assert tensor.data is not None
        values = cluster(tensor.data, 2**bits, self._target.axis(tensor))
        return self._indexed(replace(tensor, data=values))

    def _final(self, tensor: Tensor, bits: int) -> Tensor:
        """With the least change to the layer's outputs, where its inputs are known."""
        moments = self._inputs.moments.get(tensor) if self._inputs else None
        users = self._users[tensor]
        conv = self._operations.get(users[0])
        are_alike = all(x.operator == users[0].operator and x.inputs[1] is tensor for x in users)
        if not (moments and are_alike and isinstance(conv, Convolution)):
            return self.clustered(tensor, bits)
        axis = self._target.axis(tensor)
        return self._indexed(refined(users[0].operator, conv, tensor, 2**bits, moments, axis))

    def _indexed(self, tensor: Tensor) -> Tensor:
        assert tensor.data is not None
        return replace(
            tensor, index_bits=Lut.of(tensor.data, self._target.axis(tensor)).bits_needed
        )

    def graph(self, widths: Widths) -> Graph:
        counterparts = {tensor: self.final(tensor, bits) for tensor, bits in widths.items()}

        def changed(graph: Graph) -> Graph:
            layers = (
                replace(
                    self._corrected(x, rewire(x, counterparts)),
                    bodies=tuple(map(changed, x.bodies)),
                )
                for x in graph.layers
            )
            return replace(graph, layers=tuple(layers))

        return changed(self._graph)

    def _corrected(self, old: Layer, new: Layer) -> Layer:
        """The bias takes back what clustering adds to each channel on average."""
        conv = self._operations.get(old)
        if not (self._inputs and isinstance(conv, Convolution)):
            return new
        place = bias_index(old)
        bias = old.inputs[place] if place < len(old.inputs) else None
        if old.operator not in CHANNEL_AXES or new.inputs[1] is old.inputs[1] or bias is None:
            return new
        changed = interpret(new)
        assert isinstance(changed, Convolution)
        before, after = (x.inputs[1] and x.inputs[1].quantization for x in (old, new))
        factors = (
            after.scales.astype(np.float64) / before.scales if before and after else np.ones(1)
        )
        errors = changed.weights * factors.reshape(-1, 1, 1, 1) - conv.weights
        drift = replace(conv, weights=errors).sums(self._inputs.means[conv.sources[0]]).mean(0)
        values = (conv.finish.bias - drift) / factors
        if bias.dtype.kind != "f":
            values = np.rint(values).clip(np.iinfo(bias.dtype).min, np.iinfo(bias.dtype).max)
        if bias.quantization and bias.quantization.scales.size == factors.size:
            scales = (bias.quantization.scales * factors).astype(np.float32)
            bias = replace(bias, quantization=replace(bias.quantization, scales=scales))
        name = f"{bias.name}/for/{old.outputs[0].name}"
        corrected = replace(
            bias, name=name, data=values.astype(bias.dtype).reshape(bias.shape), index_bits=0
        )
        return replace(new, inputs=(*new.inputs[:place], corrected))
