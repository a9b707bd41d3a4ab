"""What converters build layers with. It keeps images channels-last without transposing them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx

from mcusplit.ir.graph import (
    BOOL,
    FLOAT32,
    INT8,
    INT32,
    INT64,
    UINT8,
    Array,
    DType,
    Layer,
    Options,
    Quantization,
    Tensor,
)
from mcusplit.ir.graph.sketch import Sketch
from mcusplit.ir.ops.base import require
from mcusplit.model.frontends.onnx import protos

Axes = tuple[int, ...]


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
    reads: Sequence[str]
    is_random: bool
    number: int
    """That of the model's own node: this one, or the call of a function that holds it."""
    label: str

    @staticmethod
    def of(node: Any, number: int, outer: Any) -> "Node":
        values = ((each.name, onnx.helper.get_attribute_value(each)) for each in node.attribute)
        settings = {
            name: value.decode(errors="replace") if isinstance(value, bytes) else value
            for name, value in values
        }
        operator, stated = protos.operator_of(node), protos.operator_of(outer)
        label = f"node {number} ({stated})" + (
            f", in its {operator}," if operator != stated else ""
        )
        return Node(
            operator,
            list(node.input),
            list(node.output),
            settings,
            protos.reads(node),
            protos.is_random(node),
            number,
            label,
        )


Converter = Callable[["Importer", Node], Value | list[Value | None]]
"""None stands for an output with no values, which counts as a constant."""


class Importer:
    def __init__(
        self, nodes: Sequence[Node], outputs: Iterable[str], trace: Mapping[str, Array], opset: int
    ) -> None:
        self._read = {*outputs, *(name for node in nodes for name in node.reads)}
        self.opset, self.trace = opset, trace
        self._writers = {name: node for node in nodes for name in node.outputs}
        self.values: dict[str, Value] = {}
        self.layers: list[Layer] = []
        self.stem = ""
        """What the names of new tensors start with."""

    def is_constant(self, name: str) -> bool:
        return name not in self.values

    def is_read(self, name: str) -> bool:
        return name in self._read

    def operator_before(self, node: Node) -> str | None:
        writer = self._writers.get(node.inputs[0])
        return writer.operator if writer else None

    def sketch(self) -> Sketch:
        """Its layers join the importer's."""
        sketch = Sketch(self.stem)
        sketch.layers = self.layers
        return sketch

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
        return Tensor(f"{self.stem}/constant", array.shape, dtype, data=array, trained=trained)

    def trained(self, name: str, onnx_axis: int, own_axis: int) -> Quantization | None:
        """The scales that a QDQ model gives these weights, if they follow the output channels."""
        writer = self._writers.get(name)
        if (
            writer is None
            or writer.operator != "DequantizeLinear"
            or getattr(self.trace.get(writer.inputs[0]), "dtype", FLOAT32) not in (INT8, UINT8)
            or writer.settings.get("block_size")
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
        """uint8 becomes int8, and uint16 int16."""
        scales = np.ravel(self.array(node, 1, "scale")).astype(np.float32)
        require(scales.min() > 0, "has a scale that is not positive")
        zero_points = np.ravel(self.array(node, 2, "zero point", 0)).astype(np.int64)
        if dtype.kind == "u":
            zero_points -= 1 << (8 * dtype.itemsize - 1)
        return Quantization(scales, np.broadcast_to(zero_points, scales.shape))

    def raw(self, name: str) -> Value:
        """For operators that treat all values alike, whatever their order."""
        require(name in self.values, "takes a constant where an image or vector is expected")
        value = self.values[name]
        if value.tensor.dtype == UINT8 and self.trace[name].dtype == BOOL:  # As inputs are held.
            return replace(value, tensor=self.sketch().cast(value.tensor, BOOL))
        return value

    def value(self, name: str, axes: Axes | None = None) -> Value:
        """The tensor with its columns in order, and its axes in the given order or any."""
        if self.is_constant(name):
            values = self.trace[name]
            require(values.dtype in (FLOAT32, INT32, INT64, BOOL), f"computes with {values.dtype}")
            axes = in_order(values.ndim) if axes is None else axes
            values = values.reshape((1,) * (len(axes) - values.ndim) + values.shape).transpose(axes)
            return Value(self.constant(values, values.dtype), axes)
        value = self.raw(name)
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
        return Value(self.sketch().transpose(tensor, order), axes)

    def ordered(self, name: str) -> Tensor:
        """With its axes as ONNX has them."""
        return self.value(name, in_order(self.trace[name].ndim)).tensor

    def in_one_layout(self, node: Node) -> list[Value]:
        """All the inputs, in the layout of the largest that is not a constant."""
        rank = len(self.output_shape(node))
        variables = [self.values[name] for name in node.inputs if not self.is_constant(name)]
        largest = max(variables, key=lambda value: (len(value.axes), value.tensor.elements))
        axes = largest.axes if len(largest.axes) == rank else in_order(rank)
        return [self.value(name, axes) for name in node.inputs]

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
            f"{self.stem}/{operator.lower()}",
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
        self.layers.append(Layer(0, operator, tuple(inputs), (output,), Options(table, options)))
        return output

    def reshape(self, tensor: Tensor, shape: Sequence[int]) -> Tensor:
        return self.sketch().reshape(tensor, shape)

    def output_shape(self, node: Node, axes: Axes | None = None, index: int = 0) -> tuple[int, ...]:
        shape = self.trace[node.outputs[index]].shape
        return shape if axes is None else tuple(shape[axis] for axis in axes)


def apply(
    importer: Importer,
    operator: str,
    value: Value,
    *constants: Any,
    table: str = "",
    **options: Any,
) -> Value:
    """An elementwise layer on the value and some float constants."""
    inputs = [value.tensor, *(importer.constant(each, FLOAT32) for each in constants)]
    table = table or (f"{operator.title()}Options" if operator in ("ADD", "MUL") else "")
    return replace(
        value, tensor=importer.emit(operator, inputs, value.tensor.shape, table, **options)
    )


def output_type(importer: Importer, node: Node) -> str:
    known = importer.trace.get(node.outputs[0])
    return "a type that boards lack" if known is None else protos.type_name(known.dtype)
