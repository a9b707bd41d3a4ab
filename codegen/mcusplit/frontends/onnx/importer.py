"""Walks an ONNX graph and builds ours, keeping images channels-last without transposing them."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx

from mcusplit.errors import UnsupportedError
from mcusplit.graph import (
    FLOAT32,
    INT8,
    INT32,
    Array,
    DType,
    Graph,
    Layer,
    Options,
    Quantization,
    Tensor,
)
from mcusplit.ops.base import Unsupported, require
from mcusplit.simplify.fusion import fuse
from mcusplit.simplify.joining import join, rename

Axes = tuple[int, ...]
_SPATIAL = (
    "AveragePool",
    "Conv",
    "ConvTranspose",
    "GlobalAveragePool",
    "GlobalMaxPool",
    "MaxPool",
    "Resize",
)
_REARRANGING = ("Flatten", "Gemm", "MatMul", "Reshape", "Squeeze", "Transpose", "Unsqueeze")


def in_order(rank: int) -> Axes:
    return tuple(range(rank))


def channels_last(rank: int) -> Axes:
    return (0, *range(2, rank), 1) if rank > 2 else in_order(rank)


@dataclass(frozen=True, eq=False)
class Value:
    """An ONNX tensor, as the graph holds it."""

    tensor: Tensor
    axes: Axes
    """The ONNX axis that each of the tensor's axes stands for."""
    columns: Array | None = None
    """For an image that was flattened channels-last: the ONNX column of each of the tensor's."""


@dataclass(frozen=True)
class Node:
    operator: str
    inputs: Sequence[str]
    outputs: Sequence[str]
    settings: Mapping[str, Any]

    @staticmethod
    def of(node: Any) -> "Node":
        values = ((each.name, onnx.helper.get_attribute_value(each)) for each in node.attribute)
        settings = {
            name: value.decode() if isinstance(value, bytes) else value for name, value in values
        }
        operator = (
            node.op_type if node.domain in ("", "ai.onnx") else f"{node.domain}.{node.op_type}"
        )
        return Node(operator, list(node.input), list(node.output), settings)


Converter = Callable[["Importer", Node], Value | list[Value]]


class Importer:
    def __init__(
        self,
        outline: Graph,
        nodes: Sequence[Any],
        trace: Mapping[str, Array],
        opset: int,
        converters: Mapping[str, Converter],
    ) -> None:
        self.opset, self.trace = opset, trace
        self._outline, self._converters = outline, converters
        self._nodes = [Node.of(node) for node in nodes]
        self._writers = {name: node for node in self._nodes for name in node.outputs}
        self._values: dict[str, Value] = {}
        self._layers: list[Layer] = []
        self._stem = ""

    def run(self, groups: Sequence[Graph]) -> tuple[Graph, dict[int, int], dict[str, Axes]]:
        """The graph, each layer's group, and the axes of inputs and outputs that changed order."""
        for tensor in self._outline.inputs:
            axes = (
                channels_last(len(tensor.shape))
                if self._is_image(tensor)
                else in_order(len(tensor.shape))
            )
            self._values[tensor.name] = Value(
                replace(tensor, shape=tuple(tensor.shape[a] for a in axes)), axes
            )
        problems: list[str] = []
        members = [self._import_group(group, problems) for group in groups]
        problems += [
            f"  the output {t.name!r} is a constant"
            for t in self._outline.outputs
            if t.name not in self._values
        ]
        if problems:
            advice = (
                "Replace them and export again (docs/models.md lists what is imported), "
                "or cut them off with `mcusplit split`."
            )
            raise UnsupportedError(
                "\n".join(
                    [f"{self._outline.name} has nodes that no board can run:", *problems, advice]
                )
            )
        inputs, outputs = (
            [self._values[t.name] for t in each]
            for each in (self._outline.inputs, self._outline.outputs)
        )
        ends = replace(
            self._outline,
            inputs=tuple(v.tensor for v in inputs),
            outputs=tuple(v.tensor for v in outputs),
        )
        changed = {
            v.tensor.name: v.axes for v in (*inputs, *outputs) if v.axes != in_order(len(v.axes))
        }
        return *join(ends, members), changed

    def _is_image(self, tensor: Tensor) -> bool:
        reached = {tensor}
        for layer in self._outline.layers:
            if not reached.isdisjoint(layer.activations):
                if layer.operator in _SPATIAL:
                    return True
                if layer.operator not in (*_REARRANGING, "Shape"):
                    reached.update(t for t in layer.outputs if len(t.shape) == len(tensor.shape))
        return False

    def _import_group(self, group: Graph, problems: list[str]) -> list[Layer]:
        self._layers = []
        for layer in group.layers:
            node = self._nodes[layer.number]
            is_known = node.operator in ("Shape", "Size") or all(
                self.is_constant(t.name) for t in layer.activations
            )
            if is_known and not node.operator.startswith("Random"):
                continue  # Its values are in the trace.
            self._stem = node.outputs[0]
            try:
                require(node.operator in self._converters, "is not an operator that is imported")
                results = self._converters[node.operator](self, node)
            except Unsupported as problem:
                problems.append(f"  node {layer.number} ({node.operator}) {problem}")
                results = [
                    Value(self._blank(name), in_order(self.trace[name].ndim))
                    for name in node.outputs
                    if name
                ]
            self._values.update(
                zip(node.outputs, results if isinstance(results, list) else [results], strict=False)
            )

        # What leaves the group gets a tensor of its own, under its ONNX name.
        for name in [tensor.name for tensor in group.outputs if tensor.name in self._values]:
            is_final = any(tensor.name == name for tensor in self._outline.outputs)
            value = self.value(name) if is_final else self._values[name]
            own = replace(value.tensor, name=name)
            self._layers.append(rename(value.tensor, own))
            self._values[name] = replace(value, tensor=own)
        outputs = tuple(
            self._values[t.name].tensor for t in group.outputs if t.name in self._values
        )
        return list(fuse(Graph(group.name, tuple(self._layers), (), outputs)).layers)

    def _blank(self, name: str) -> Tensor:
        return Tensor(name, np.shape(self.trace[name]), FLOAT32)

    def is_constant(self, name: str) -> bool:
        return name not in self._values

    def array(self, node: Node, index: int, role: str, default: Any = None) -> Any:
        """A constant input; older operator sets have it as a setting called `role`."""
        if index >= len(node.inputs) or not node.inputs[index]:
            return node.settings.get(role, default)
        require(
            self.is_constant(node.inputs[index]),
            f"has {role} computed at run time, where a constant is needed",
        )
        return self.trace[node.inputs[index]]

    def constant(
        self, values: Any, dtype: DType = INT32, trained: Quantization | None = None
    ) -> Tensor:
        array = np.asarray(values, dtype, order="C")
        return Tensor(f"{self._stem}/constant", array.shape, dtype, data=array, trained=trained)

    def trained(self, name: str, onnx_axis: int, own_axis: int) -> Quantization | None:
        """The scales that a QDQ model gives these weights, if they follow the output channels."""
        writer = self._writers.get(name)
        if (
            writer is None
            or writer.operator != "DequantizeLinear"
            or self.trace[writer.inputs[0]].itemsize != 1
        ):
            return None
        quantization = self.quantization(writer, self.trace[writer.inputs[0]].dtype)
        follows_channels = (
            writer.settings.get("axis", 1) % max(self.trace[name].ndim, 1) == onnx_axis
        )
        return (
            replace(quantization, axis=own_axis)
            if quantization.scales.size == 1 or follows_channels
            else None
        )

    def quantization(self, node: Node, dtype: DType) -> Quantization:
        """uint8 becomes int8."""
        scales = np.ravel(self.array(node, 1, "scale")).astype(np.float32)
        require(scales.min() > 0, "has a scale that is not positive")
        zero_points = np.ravel(self.array(node, 2, "zero point", 0)).astype(np.int64) - 128 * (
            dtype != INT8
        )
        return Quantization(scales, np.broadcast_to(zero_points, scales.shape))

    def raw(self, name: str) -> Value:
        """For operators that treat all values alike, whatever their order."""
        require(name in self._values, "takes a constant where an image or vector is expected")
        return self._values[name]

    def value(self, name: str, axes: Axes | None = None) -> Value:
        """The tensor with its columns in order, and its axes in the given order or any."""
        if self.is_constant(name):
            values = self.trace[name]
            require(values.dtype == FLOAT32, f"computes with {values.dtype}")
            axes = in_order(values.ndim) if axes is None else axes
            values = values.reshape((1,) * (len(axes) - values.ndim) + values.shape).transpose(axes)
            return Value(self.constant(values, FLOAT32), axes)
        value = self._values[name]
        tensor = value.tensor
        if value.columns is not None:
            places = self.constant(np.argsort(value.columns))
            tensor = self.emit("GATHER", [tensor, places], tensor.shape, "GatherOptions", axis=1)
        if axes is None or axes == value.axes:
            return Value(tensor, value.axes)
        if len(axes) > len(value.axes):  # Broadcasting adds axes in front.
            extra = len(axes) - len(value.axes)
            tensor = self.reshape(tensor, (1,) * extra + tensor.shape)
            value = Value(tensor, in_order(extra) + tuple(axis + extra for axis in value.axes))
        order = [value.axes.index(axis) for axis in axes]
        shape, moving = [tensor.shape[i] for i in order], [i for i in order if tensor.shape[i] > 1]
        if moving == sorted(moving):
            return Value(self.reshape(tensor, shape), axes)
        return Value(self.emit("TRANSPOSE", [tensor, self.constant(order)], shape), axes)

    def emit(
        self,
        operator: str,
        inputs: Sequence[Tensor],
        shape: Sequence[int],
        table: str = "",
        **options: Any,
    ) -> Tensor:
        """The output has the type of the first activation."""
        like = next(tensor for tensor in inputs if tensor.is_activation)
        output = Tensor(
            f"{self._stem}/{operator.lower()}",
            tuple(map(int, shape)),
            like.dtype,
            like.quantization,
        )
        return self.add(operator, inputs, output, table, **options)

    def add(
        self,
        operator: str,
        inputs: Sequence[Tensor],
        output: Tensor,
        table: str = "",
        **options: Any,
    ) -> Tensor:
        self._layers.append(Layer(0, operator, tuple(inputs), (output,), Options(table, options)))
        return output

    def reshape(self, tensor: Tensor, shape: Sequence[int]) -> Tensor:
        assert math.prod(shape) == tensor.elements
        return (
            tensor
            if tuple(shape) == tensor.shape
            else self.emit("RESHAPE", [tensor, self.constant(shape)], shape)
        )

    def output_shape(self, node: Node, axes: Axes | None = None, index: int = 0) -> tuple[int, ...]:
        shape = self.trace[node.outputs[index]].shape
        return shape if axes is None else tuple(shape[axis] for axis in axes)
