"""Walks an ONNX graph group by group. It yields our graph, or names all that cannot be imported."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from mcusplit.base.errors import UnsupportedError
from mcusplit.ir.graph import (
    BOOL,
    FLOAT32,
    INT16,
    INT32,
    INT64,
    UINT8,
    Graph,
    Layer,
    Quantization,
    Tensor,
)
from mcusplit.ir.ops import interpret
from mcusplit.ir.ops.base import STORAGE_TYPES, Unsupported, require
from mcusplit.model.frontends.onnx import movement
from mcusplit.model.frontends.onnx.arithmetic import ON_PLAIN_NUMBERS
from mcusplit.model.frontends.onnx.importer import (
    Axes,
    Importer,
    Node,
    Value,
    channels_last,
    in_order,
)
from mcusplit.model.frontends.onnx.operators import CONVERTERS
from mcusplit.model.frontends.onnx.protos import type_name
from mcusplit.model.frontends.onnx.reductions import REDUCING
from mcusplit.model.frontends.onnx.runtime import Trace
from mcusplit.model.simplify.fusion import fuse
from mcusplit.model.simplify.joining import join, rename

_SPATIAL = (
    *("AveragePool", "Conv", "ConvTranspose", "DepthToSpace", "GlobalAveragePool", "GlobalMaxPool"),
    *("GroupNormalization", "InstanceNormalization", "MaxPool", "Resize", "SpaceToDepth"),
)
_RESHAPING = (*movement.RESHAPING, "Transpose")
_REARRANGING = (*_RESHAPING, "Einsum", "Gemm", "GRU", "LSTM", "MatMul", "RNN")
_TAKE_SIZES = (*_RESHAPING, *REDUCING, "Expand", "Pad", "Resize", "Slice", "Split", "Tile")
# Beyond float32: operators for any type, for what QuantizeLinear wrote, and for plain numbers.
_MOVING = (*movement.CONVERTERS.keys() - {"Dropout", "Trilu"}, "Cast", "CastLike", "Resize")
_COMPARING = ("GlobalMaxPool", "Max", "MaxPool", "Min", "ReduceMax", "ReduceMin")
_ON_PLAIN_NUMBERS = (*ON_PLAIN_NUMBERS, "CumSum", "Trilu")


class _NodeLayer(Layer):
    """A layer that a later stage may still refuse, which must then name the user's node."""

    @property
    def label(self) -> str:
        return self.name


class NodeWalk:
    def __init__(
        self,
        outline: Graph,
        nodes: Sequence[Node],
        trace: Trace,
        opset: int,
        containers: Mapping[str, str],
        overflowing: Collection[str],
    ) -> None:
        """`containers` says, by name, what the inputs are that are no plain tensors."""
        self._outline, self._nodes, self._trace = outline, nodes, trace
        self._containers, self._overflowing = containers, overflowing
        self._importer = Importer(nodes, (t.name for t in outline.outputs), trace.values, opset)
        self._values = self._importer.values
        self._outputs: dict[str, Value] = {}
        self._problems: list[str] = []
        # What follows from these is not worth a complaint of its own.
        self._lost: set[str] = set()

    def run(self, groups: Sequence[Graph]) -> tuple[Graph, dict[int, int], dict[str, Axes]]:
        """The graph, each layer's group, and the axes of inputs and outputs that changed order."""
        for tensor in self._outline.inputs:
            self._take_input(tensor)
        self._lose_what_did_not_run()
        members = [self._import_group(group) for group in groups]
        for name in dict.fromkeys(tensor.name for tensor in self._outline.outputs):
            if name not in self._lost and (fault := self._fault_of_output(name)):
                self._problems.append(f"output {name!r} {fault}")
        if (place := self._trace.failed_at) is not None and not self._problems:
            self._problems.append(f"{self._nodes[place].label} {self._trace.reason}")
        if self._problems:
            lines = "".join(f"  {problem}\n" for problem in dict.fromkeys(self._problems))
            raise UnsupportedError(
                f"{self._outline.name} has parts that no board can run:\n{lines}"
                "Replace them and export again (docs/models.md lists what is imported), "
                "or cut them off with `mcusplit split`."
            )
        inputs = [self._values[t.name] for t in self._outline.inputs]
        outputs = [self._outputs[t.name] for t in self._outline.outputs]
        ends = replace(
            self._outline,
            inputs=tuple(v.tensor for v in inputs),
            outputs=tuple(v.tensor for v in outputs),
        )
        changed = {
            v.tensor.name: v.axes for v in (*inputs, *outputs) if v.axes != in_order(len(v.axes))
        }
        return *join(ends, members), changed

    def _take_input(self, tensor: Tensor) -> None:
        name, dtype = tensor.name, self._trace.values[tensor.name].dtype
        if name in self._containers:
            fault = f"is {self._containers[name]}, and firmware takes only plain tensors"
        elif dtype not in STORAGE_TYPES:
            fault = f"holds {type_name(dtype)}, which firmware has no type for"
        elif not tensor.elements:
            fault = f"has the shape {tensor.shape}, which holds no values"
        else:
            axes = (channels_last if self._is_image(tensor) else in_order)(len(tensor.shape))
            shape = tuple(tensor.shape[axis] for axis in axes)
            self._values[name] = Value(Tensor(name, shape, UINT8 if dtype == BOOL else dtype), axes)
            return
        self._problems.append(f"input {name!r} {fault}")
        self._lost.add(name)

    def _is_image(self, tensor: Tensor) -> bool:
        reached, values = {tensor.name}, self._trace.values
        for node in (node for node in self._nodes if not reached.isdisjoint(node.reads)):
            if node.operator in _SPATIAL:
                return True
            if node.operator not in (*_REARRANGING, "Shape"):
                rank = len(tensor.shape)
                reached.update(
                    n for n in node.outputs if getattr(values.get(n), "ndim", -1) == rank
                )
        return False

    def _lose_what_did_not_run(self) -> None:
        if self._trace.failed_at is not None:
            self._lost.update(
                n for x in self._nodes[self._trace.failed_at :] for n in x.outputs if n
            )

    def _fault_of_output(self, name: str) -> str | None:
        if name in self._outputs:
            own = self._outputs[name].tensor
            if own.quantization and own.dtype == INT16:
                return "is quantised to 16 bits; end the model with a DequantizeLinear"
            return None
        if name in self._values:
            return "is an input as it stands, so there is nothing to compute"
        is_empty = getattr(self._trace.values.get(name), "size", 1) == 0
        return "holds no values" if is_empty else "is a constant, so there is nothing to compute"

    def _import_group(self, group: Graph) -> list[Layer]:
        importer, numbers = self._importer, {layer.number for layer in group.layers}
        importer.layers = []
        for place, node in enumerate(self._nodes):
            if node.number in numbers:
                self._import_node(place, node)

        # What leaves the group gets a tensor of its own, under its ONNX name.
        finals, leaving = {tensor.name for tensor in self._outline.outputs}, []
        for name in [tensor.name for tensor in group.outputs if tensor.name in self._values]:
            value = importer.value(name) if name in finals else self._values[name]
            own = replace(value.tensor, name=name)
            importer.layers.append(rename(value.tensor, own))
            self._values[name] = replace(value, tensor=own)
            leaving.append(own)
            if name in finals:
                self._outputs[name] = replace(value, tensor=self._in_stated_type(own))
        return list(fuse(Graph(group.name, tuple(importer.layers), (), tuple(leaving))).layers)

    def _in_stated_type(self, tensor: Tensor) -> Tensor:
        """Quantised uint8 is int8 inside, and must not leave as that."""
        if not tensor.quantization or self._trace.values[tensor.name].dtype != UINT8:
            return tensor
        moved = Quantization(tensor.quantization.scales, tensor.quantization.zero_points + 128)
        output = replace(tensor, dtype=UINT8, quantization=moved)
        return self._importer.add("QUANTIZE", [tensor], output)

    def _import_node(self, place: int, node: Node) -> None:
        data = node.reads[:1] if node.operator == "CastLike" else node.reads
        variables = [name for name in data if name in self._values or name in self._lost]
        if node.operator in ("Shape", "Size") or not (variables or node.is_random):
            return  # Its values are in the trace.
        try:
            require(node.operator in CONVERTERS, "is not an operator that is imported")
            if self._lost.isdisjoint(node.reads) and place == self._trace.failed_at:
                self._refuse_failed(node)
            if self._lost.isdisjoint([*node.reads, *node.outputs]):
                self._convert(node)
                return
        except Unsupported as problem:
            self._problems.append(f"{node.label} {problem}")
        for name in filter(None, node.outputs):
            known = self._trace.values.get(name)
            if isinstance(known, np.ndarray) and known.dtype == FLOAT32 and known.size:
                self._values[name] = Value(Tensor(name, known.shape, FLOAT32), in_order(known.ndim))
            else:
                self._lost.add(name)

    def _refuse_failed(self, node: Node) -> None:
        """Our own reason comes first, as the run fails where it is given zeros for sizes."""
        for name in node.inputs[1:] if node.operator in _TAKE_SIZES else ():
            require(
                name not in self._values,
                f"has {name!r} computed at run time, where a constant is needed",
            )
        self._check_inputs(node)
        raise Unsupported(self._trace.reason)

    def _check_inputs(self, node: Node) -> None:
        for name in node.reads:
            require(
                name not in self._overflowing or node.operator in ("Clip", "Max", "Min"),
                f"has values in {name!r} that are too large for float32",
            )
            require(
                isinstance(self._trace.values.get(name), np.ndarray),
                f"reads {name!r}, whose type is not imported",
            )
        data = node.inputs[0] if node.inputs else ""
        if not data or (dtype := self._trace.values[data].dtype) == FLOAT32:
            return
        tensor = self._values[data].tensor if data in self._values else None
        if tensor and tensor.quantization:
            require(
                tensor.dtype != INT16
                or node.operator in (*_RESHAPING, "DequantizeLinear", "Identity"),
                "works on 16-bit quantised values; put a DequantizeLinear before it",
            )
            keeps_zero = node.operator == "Relu" and not tensor.zero_point
            is_imported = keeps_zero or node.operator in _COMPARING
        else:
            is_imported = dtype in (BOOL, INT32, INT64) and node.operator in _ON_PLAIN_NUMBERS
            is_imported |= dtype == BOOL and node.operator in ("ReduceMax", "ReduceMin")
        require(
            is_imported or node.operator in (*_MOVING, "DequantizeLinear"),
            f"computes with {type_name(dtype)}, and is imported only for floats",
        )

    def _convert(self, node: Node) -> None:
        self._check_inputs(node)
        importer, start = self._importer, len(self._importer.layers)
        importer.stem = node.outputs[0]
        results = CONVERTERS[node.operator](importer, node)
        for place, layer in enumerate(importer.layers[start:], start):
            if layer.operator == "GATHER" and layer.inputs[1] in layer.activations:
                importer.layers[place] = _NodeLayer(**{**vars(layer), "name": node.label})
            interpret(layer)
        values = results if isinstance(results, list) else [results]
        self._values.update({n: v for n, v in zip(node.outputs, values, strict=False) if n and v})
