"""An ONNX model as a source."""

import json
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from mcusplit.base.errors import InputError
from mcusplit.base.progress import notice
from mcusplit.ir.graph import FLOAT32, Array, Graph, Layer, Tensor
from mcusplit.model.frontends.library_errors import explained
from mcusplit.model.frontends.model import Model
from mcusplit.model.frontends.onnx import protos
from mcusplit.model.frontends.onnx.importer import Node
from mcusplit.model.frontends.onnx.inlining import inlined
from mcusplit.model.frontends.onnx.loading import read_model
from mcusplit.model.frontends.onnx.protos import dtype_of, reads, sizes_of
from mcusplit.model.frontends.onnx.quantized_nodes import in_qdq_form
from mcusplit.model.frontends.onnx.rewrites import in_float32
from mcusplit.model.frontends.onnx.runtime import OnnxRuntime, Trace
from mcusplit.model.frontends.onnx.walk import NodeWalk
from mcusplit.model.frontends.source import Loading, Lowered, Retyping, Runner, Source
from mcusplit.model.frontends.tflite.litert import run_in_litert

_WEIGHTED = ("Conv", "ConvTranspose", "Gemm", "MatMul")


class OnnxSource(Source):
    group_folder = "onnx"

    def __init__(self, model: object, loading: Loading) -> None:
        self._loading, self._runtime = loading, OnnxRuntime(loading.providers)
        name = model.stem if isinstance(model, Path) else "model"
        with explained(
            f"read {model if isinstance(model, Path) else 'the model'}",
            "Copy or export it again, with any data files beside it.",
        ):
            self._model, self._has_external_data = read_model(model)
            self._initializers = {each.name: each for each in self._model.graph.initializer}
            self._nodes = list(self._model.graph.node)
            # Old exporters also list the initializers as inputs.
            self._stated = {
                each.name: each
                for each in self._model.graph.input
                if each.name not in self._initializers
            }
            self._inputs = {each: self._input(value) for each, value in self._stated.items()}
            self.outline = self._make_outline(name)

    def _input(self, value: Any) -> Tensor:
        name, sizes, shapes = value.name, sizes_of(value), self._loading.input_shapes
        if protos.container_of(value):
            return Tensor(name, (), dtype_of(value))
        if sizes is None:
            sizes = [None] * len(shapes.get(name, shapes.get("", ())))
            if not sizes:
                raise InputError(
                    f"Input {name!r} has no stated shape. Give all of it, with the batch, as "
                    f"--input-shape {name}=SIZE,SIZE,..."
                )
        if 0 in sizes:
            return Tensor(name, tuple(1 if n is None else n for n in sizes), dtype_of(value))
        shape = self._loading.input_shape(name, sizes, list(self._stated))
        return Tensor(name, shape, dtype_of(value))

    def _make_outline(self, name: str) -> Graph:
        graph = self._model.graph
        tensors = self._inputs | {
            each: _constant(each, onnx.numpy_helper.to_array(t))
            for each, t in self._initializers.items()
        }
        inferred, layers = self._inferred(fixed=True), []
        # Nodes that compute constants are in no group; each group gets its own copy of those it needs.
        self._constant_writers: dict[str, int] = {}
        for number, node in enumerate(self._nodes):
            written = [each for each in node.output if each]
            for missing in (each for each in reads(node) if each not in tensors):
                raise ValueError(
                    f"node {number} ({node.op_type}) reads {missing!r} before it is written"
                )
            inputs = tuple(tensors[each] for each in reads(node))
            if protos.is_random(node) or any(tensor.is_activation for tensor in inputs):
                tensors |= {each: self._activation(each, inferred.get(each)) for each in written}
                outputs = tuple(tensors[each] for each in written)
                layers.append(Layer(number, node.op_type, inputs, outputs, name=node.name))
            else:
                self._constant_writers |= dict.fromkeys(written, number)
                like = (
                    max(inputs, key=lambda tensor: tensor.elements).data
                    if node.op_type == "DequantizeLinear"
                    else None
                )
                tensors |= {
                    each: _constant(
                        each, np.zeros(0, int) if like is None else like.astype(FLOAT32)
                    )
                    for each in written
                }
        for missing in (each.name for each in graph.output if each.name not in tensors):
            raise ValueError(f"no node writes its output {missing!r}")
        if not graph.output:
            raise ValueError("it has no outputs")
        if not layers:
            raise InputError(
                f"{name} has nothing to run: no node computes its output {graph.output[0].name!r} "
                "from an input. Check that the whole network was exported."
            )
        return Graph(
            name,
            tuple(layers),
            tuple(self._inputs.values()),
            tuple(tensors[each.name] for each in graph.output),
        )

    def _inferred(self, *, fixed: bool) -> dict[str, Any]:
        model = protos.copy_of(self._model)
        if fixed:
            del model.graph.value_info[:]
            for value in model.graph.input:
                if value.name in self._inputs and not protos.container_of(value):
                    dimensions = value.type.tensor_type.shape.dim
                    del dimensions[:]
                    for size in self._inputs[value.name].shape:
                        dimensions.add(dim_value=size)
        graph = onnx.shape_inference.infer_shapes(model, data_prop=True).graph
        return {value.name: value for value in (*graph.value_info, *graph.input, *graph.output)}

    def _activation(self, name: str, value: Any) -> Tensor:
        sizes = sizes_of(value) if value else None
        if sizes is not None and None not in sizes:
            return Tensor(name, tuple(size or 0 for size in sizes), dtype_of(value))
        if isinstance(known := self._trace.values.get(name), np.ndarray):
            return Tensor(name, known.shape, known.dtype)
        # It is no tensor, or nothing here knows its operator.
        return Tensor(name, (), dtype_of(value) if value else FLOAT32)

    @cached_property
    def _trace(self) -> Trace:
        return self._trace_of(self._model)

    def _trace_of(self, model: Any) -> Trace:
        """It gives the true shapes, and the values of constants and of shape arithmetic."""
        known = {each.name: onnx.numpy_helper.to_array(each) for each in model.graph.initializer}
        inputs = {
            each.name: np.zeros(self._inputs[each.name].shape, dtype_of(each))
            for each in model.graph.input
            if each.name in self._inputs
        }
        trace = self._runtime.trace(model, inputs)
        return Trace(known | trace.values, trace.failed_at, trace.reason)

    def runner(self, group: Graph) -> Runner:
        if group is self.outline:
            return self._runtime.runner(self._model, range(len(self._nodes)))
        return self._runtime.runner(self._part(group), self._contents(group)[0])

    def file_runner(self, path: Path, group: Graph) -> Runner:
        with explained(f"read {path}", "Split the model again."):
            return self._runtime.runner(read_model(path)[0], self._contents(group)[0])

    def run_converted(self, graph: Graph, sample: Mapping[Tensor, Array]) -> list[Array] | None:
        return run_in_litert(graph, sample)

    def macs(self, layer: Layer) -> int:
        inputs = [tensor for tensor in layer.inputs if tensor]
        operator = layer.operator.removeprefix("QLinear").replace("QGemm", "Gemm")
        inputs = inputs if operator == layer.operator else inputs[::3]
        if operator not in _WEIGHTED or len(inputs) < 2 or not inputs[0].shape:
            return 0
        if operator.startswith("Conv"):
            positions = inputs[0] if layer.operator == "ConvTranspose" else layer.outputs[0]
            return positions.elements * math.prod(inputs[1].shape[1:])
        return layer.outputs[0].elements * inputs[0].shape[-1]

    def blocks_fusion(self, first: Layer, second: Layer) -> bool:
        return second.operator in ("BatchNormalization", "Clip", "Relu") and first.operator in (
            *_WEIGHTED,
            "Add",
            "BatchNormalization",
        )

    @cached_property
    def _open_values(self) -> dict[str, Any]:
        return self._inferred(fixed=False)

    def _outputs(self, group: Graph) -> list[Tensor]:
        """No layer writes the model's constant outputs, so they go with the last."""
        is_last = self.outline.layers[-1] in group.layers
        constants = (t for t in self.outline.outputs if is_last and not t.is_activation)
        return list(dict.fromkeys([*group.outputs, *constants]))

    def _contents(self, group: Graph) -> tuple[list[int], list[Any]]:
        """The numbers of the group's nodes and of those that make its constants; its initializers."""
        numbers, initializers = {layer.number for layer in group.layers}, {}
        pending = [tensor.name for tensor in self._outputs(group)]
        pending += [name for number in sorted(numbers) for name in reads(self._nodes[number])]
        while pending:
            name = pending.pop()
            if name in self._initializers:
                initializers[name] = self._initializers[name]
            elif (writer := self._constant_writers.get(name)) is not None and writer not in numbers:
                numbers.add(writer)
                pending += reads(self._nodes[writer])
        return sorted(numbers), list(initializers.values())

    def _part(self, group: Graph) -> Any:
        """It keeps the sizes open that the model leaves open."""

        def described(tensors: Iterable[Tensor]) -> Iterator[Any]:
            for tensor in tensors:
                value = self._open_values.get(tensor.name)
                if value is None or (
                    value.type.HasField("tensor_type") and sizes_of(value) is None
                ):
                    kind = onnx.helper.np_dtype_to_tensor_dtype(tensor.dtype)
                    value = onnx.helper.make_tensor_value_info(
                        tensor.name, kind, [None] * len(tensor.shape) or None
                    )
                yield value

        numbers, initializers = self._contents(group)
        graph = onnx.helper.make_graph(
            [self._nodes[number] for number in numbers],
            group.name,
            described(group.inputs),
            described(self._outputs(group)),
            initializers,
        )
        model = self._model  # From version 4 on, initializers need not be inputs.
        return onnx.helper.make_model(
            graph,
            opset_imports=model.opset_import,
            ir_version=max(model.ir_version, 4),
            functions=model.functions,
        )

    def save_groups(self, groups: Sequence[Graph], folder: Path) -> list[Path]:
        paths = [folder / f"{group.name}.onnx" for group in groups]
        for group, path in zip(groups, paths, strict=True):
            onnx.save(
                self._part(group),
                path,
                save_as_external_data=self._has_external_data,
                location=f"{path.name}.data",
            )
        parts = [
            {
                "file": path.name,
                "inputs": [t.name for t in group.inputs],
                "outputs": [t.name for t in self._outputs(group)],
            }
            for group, path in zip(groups, paths, strict=True)
        ]
        (folder / "manifest.json").write_text(
            json.dumps({"version": 1, "parts": parts}, indent=2) + "\n"
        )
        return paths

    def lower(self, groups: Sequence[Graph]) -> Lowered:
        plain, numbers = inlined(self._model, self._trace_of)
        single = in_float32(plain)
        model = single.model
        nodes = [
            Node.of(node, number, self._nodes[number])
            for node, number in zip(model.graph.node, numbers, strict=True)
        ]
        trace = self._trace if model is self._model else self._trace_of(model)
        nodes, trace = in_qdq_form(nodes, trace, protos.opset_of(model))
        containers = {
            name: kind for name, each in self._stated.items() if (kind := protos.container_of(each))
        }
        walk = NodeWalk(
            self.outline, nodes, trace, protos.opset_of(model), containers, single.overflowing
        )
        graph, group_of, axes = walk.run(groups)
        for tensor in (tensor for tensor in self.outline.inputs if tensor.dtype.kind == "b"):
            notice(f"Input {tensor.name!r} is bool. Firmware takes it as uint8, where 0 is false.")
        retyping = None
        if single.replaced:
            retyping = Retyping(single.replaced, self._runtime.runner(model, numbers))
        return Lowered(Model(graph, graph), group_of, axes, keeps_state=False, retyping=retyping)


def _constant(name: str, values: Array) -> Tensor:
    return Tensor(name, values.shape, values.dtype, data=values)
