"""An ONNX model as a source."""

import contextlib
import json
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime

from mcusplit.errors import InputError
from mcusplit.frontends.library_errors import explained
from mcusplit.frontends.model import Model
from mcusplit.frontends.onnx.importer import Importer
from mcusplit.frontends.onnx.operators import CONVERTERS
from mcusplit.frontends.source import Loading, Lowered, Runner, Source
from mcusplit.graph import FLOAT32, Array, Graph, Layer, Tensor

_WEIGHTED = ("Conv", "ConvTranspose", "Gemm", "MatMul")


def _reads(node: Any) -> list[str]:
    """Also what the bodies of If and Loop read from outside themselves."""
    names = list(node.input)
    for body in (
        graph for each in node.attribute for graph in [*each.graphs, *[each.g] * each.HasField("g")]
    ):
        own = {
            *(v.name for v in (*body.input, *body.initializer)),
            *(name for n in body.node for name in n.output),
        }
        used = [
            *(name for inner in body.node for name in _reads(inner)),
            *(value.name for value in body.output),
        ]
        names += [name for name in used if name not in own]
    return [name for name in names if name]


class OnnxSource(Source):
    group_folder = "onnx"

    def __init__(self, model: object, loading: Loading) -> None:
        self._loading, self._has_external_data = loading, False
        name = model.stem if isinstance(model, Path) else "model"
        for provider in set(loading.providers) - set(onnxruntime.get_available_providers()):
            raise InputError(
                f"onnxruntime has no {provider}. Choose from {onnxruntime.get_available_providers()}."
            )
        with explained(
            f"read {model if isinstance(model, Path) else 'the model'}",
            "Copy or export it again, with any data files beside it.",
        ):
            self._model: Any = model
            if isinstance(model, Path):
                self._model = onnx.load(model, "protobuf", load_external_data=False)
                self._has_external_data = any(
                    map(onnx.external_data_helper.uses_external_data, self._model.graph.initializer)
                )
                onnx.load_external_data_for_model(self._model, str(model.parent))
            self._initializers = {each.name: each for each in self._model.graph.initializer}
            self._nodes = list(self._model.graph.node)
            self.outline = self._make_outline(name)

    def _make_outline(self, name: str) -> Graph:
        graph = self._model.graph
        # Old exporters also list the initializers as inputs.
        stated = {each.name: each for each in graph.input if each.name not in self._initializers}
        self._inputs = {
            each: Tensor(
                each,
                self._loading.input_shape(each, _sizes(value) or [], list(stated)),
                _dtype(value),
            )
            for each, value in stated.items()
        }
        tensors = self._inputs | {
            each: _constant(each, onnx.numpy_helper.to_array(t))
            for each, t in self._initializers.items()
        }
        inferred, layers = self._inferred(fixed=True), []
        # Nodes that compute constants are in no group; each group gets its own copy of those it needs.
        self._constant_writers: dict[str, int] = {}
        for number, node in enumerate(self._nodes):
            written = [each for each in node.output if each]
            for missing in (each for each in _reads(node) if each not in tensors):
                raise ValueError(f"node {number} reads {missing!r} before it is written")
            inputs = tuple(tensors[each] for each in _reads(node))
            if node.op_type.startswith("Random") or any(tensor.is_activation for tensor in inputs):
                tensors |= {each: self._activation(each, inferred.get(each)) for each in written}
                layers.append(
                    Layer(
                        number,
                        node.op_type,
                        inputs,
                        tuple(tensors[each] for each in written),
                        name=node.name,
                    )
                )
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
        if not layers:
            raise ValueError("it has no nodes that depend on an input")
        return Graph(
            name,
            tuple(layers),
            tuple(self._inputs.values()),
            tuple(tensors[each.name] for each in graph.output),
        )

    def _inferred(self, *, fixed: bool) -> dict[str, Any]:
        model = onnx.ModelProto()
        model.CopyFrom(self._model)
        if fixed:
            del model.graph.value_info[:]
            for value in (value for value in model.graph.input if value.name in self._inputs):
                for dimension, size in zip(
                    value.type.tensor_type.shape.dim, self._inputs[value.name].shape, strict=True
                ):
                    dimension.dim_value = size
        graph = onnx.shape_inference.infer_shapes(model, data_prop=True).graph
        return {value.name: value for value in (*graph.value_info, *graph.input, *graph.output)}

    def _activation(self, name: str, value: Any) -> Tensor:
        sizes = _sizes(value) if value else None
        if sizes is not None and None not in sizes:
            return Tensor(name, tuple(size or 0 for size in sizes), _dtype(value))
        with contextlib.suppress(InputError, KeyError, AttributeError):
            return Tensor(name, self._trace[name].shape, self._trace[name].dtype)
        return Tensor(
            name, (), _dtype(value) if value else FLOAT32
        )  # Nothing here knows this operator.

    @cached_property
    def _trace(self) -> dict[str, Array]:
        """Every tensor of one run. It gives the true shapes, and the values of shape arithmetic."""
        model = onnx.ModelProto()
        model.CopyFrom(self._model)
        listed = {value.name for value in model.graph.output}
        written = (
            name for node in self._nodes for name in node.output if name and name not in listed
        )
        model.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, written))
        inputs = {
            name: np.zeros(tensor.shape, tensor.dtype) for name, tensor in self._inputs.items()
        }
        return inputs | self._session(model.SerializeToString())(inputs)

    def _session(self, model: bytes | str) -> Runner:
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4
        # Its optimiser fuses differently in a part than in the whole.
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        advice = "Check the model with onnx.checker, and its --input-shape."
        with explained("load the model in onnxruntime", advice):
            session = onnxruntime.InferenceSession(
                model, options, list(self._loading.providers) or ["CPUExecutionProvider"]
            )

        def run(arrays: Mapping[str, Array]) -> dict[str, Array]:
            with explained("run the model in onnxruntime", advice):
                results = session.run(
                    None,
                    {
                        each.name: np.asarray(arrays[each.name], order="C")
                        for each in session.get_inputs()
                    },
                )
            return {
                each.name: result
                for each, result in zip(session.get_outputs(), results, strict=True)
            }

        return run

    def runner(self, group: Graph) -> Runner:
        return self._session(
            (self._model if group is self.outline else self._part(group)).SerializeToString()
        )

    def file_runner(self, path: Path, group: Graph) -> Runner:
        return self._session(str(path))

    def macs(self, layer: Layer) -> int:
        inputs = [tensor for tensor in layer.inputs if tensor]
        if layer.operator not in _WEIGHTED or len(inputs) < 2 or not inputs[0].shape:
            return 0
        if layer.operator.startswith("Conv"):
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

    def _part(self, group: Graph) -> Any:
        """It keeps the sizes open that the model leaves open."""

        def described(tensors: Iterable[Tensor]) -> Iterator[Any]:
            for tensor in tensors:
                value = self._open_values.get(tensor.name)
                if value is None or (value.type.HasField("tensor_type") and _sizes(value) is None):
                    kind = onnx.helper.np_dtype_to_tensor_dtype(tensor.dtype)
                    value = onnx.helper.make_tensor_value_info(
                        tensor.name, kind, [None] * len(tensor.shape) or None
                    )
                yield value

        numbers, initializers = {layer.number for layer in group.layers}, {}
        pending = [name for number in sorted(numbers) for name in _reads(self._nodes[number])]
        while pending:
            name = pending.pop()
            if name in self._initializers:
                initializers[name] = self._initializers[name]
            elif (writer := self._constant_writers.get(name)) is not None and writer not in numbers:
                numbers.add(writer)
                pending += _reads(self._nodes[writer])
        nodes = [self._nodes[number] for number in sorted(numbers)]
        graph = onnx.helper.make_graph(
            nodes,
            group.name,
            described(group.inputs),
            described(group.outputs),
            initializers.values(),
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
                "outputs": [t.name for t in group.outputs],
            }
            for group, path in zip(groups, paths, strict=True)
        ]
        (folder / "manifest.json").write_text(
            json.dumps({"version": 1, "parts": parts}, indent=2) + "\n"
        )
        return paths

    def lower(self, groups: Sequence[Graph]) -> Lowered:
        values = {
            name: onnx.numpy_helper.to_array(each) for name, each in self._initializers.items()
        } | self._trace
        opset = next(
            (each.version for each in self._model.opset_import if each.domain in ("", "ai.onnx")), 0
        )
        graph, group_of, axes = Importer(self.outline, self._nodes, values, opset, CONVERTERS).run(
            groups
        )
        return Lowered(Model(graph, graph), group_of, axes)


def _constant(name: str, values: Array) -> Tensor:
    return Tensor(name, values.shape, values.dtype, data=values)


def _sizes(value: Any) -> list[int | None] | None:
    kind = value.type.tensor_type
    if not kind.HasField("shape"):
        return None
    return [
        each.dim_value if each.HasField("dim_value") and each.dim_value >= 0 else None
        for each in kind.shape.dim
    ]


def _dtype(value: Any) -> np.dtype[Any]:
    code = value.type.tensor_type.elem_type
    return np.dtype(onnx.helper.tensor_dtype_to_np_dtype(code) if code else object)
