"""Turns a TFLite flatbuffer into a graph, trusting nothing in it."""

import math
import struct
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import tflite

from mcusplit.base.errors import InputError
from mcusplit.ir.graph import (
    MAX_RANK,
    MAX_TENSOR_BYTES,
    MAX_TOTAL_BYTES,
    Array,
    DType,
    Graph,
    Layer,
    Quantization,
    Tensor,
)
from mcusplit.model.frontends.tflite import schema
from mcusplit.model.frontends.tflite.circular import CIRCULAR_BUFFER
from mcusplit.model.frontends.tflite.compressed import (
    DECODE,
    METADATA_NAME,
    decode,
    read_metadata,
    without_decoders,
)
from mcusplit.model.simplify.joining import with_replaced

MAX_LAYERS = 20_000
MAX_TENSORS = 100_000


class _Damaged(Exception):
    pass


class _OverLimit(Exception):
    pass


def is_tflite(content: bytes) -> bool:
    """TFLM's old compressor left out the identifier."""
    return content[4:8] == schema.FILE_IDENTIFIER or METADATA_NAME.encode() in content


def read_tflite(content: bytes, path: Path) -> Graph:
    if not is_tflite(content):
        raise InputError(
            f"{path} is not a TFLite model: it lacks the TFL3 identifier. "
            "Export the model with the TFLite converter."
        )
    try:
        return _Reader(content).read_model(path.stem)
    except _OverLimit as error:
        raise InputError(
            f"{path} is too large: {error}. Use a model that is sized for microcontrollers, with "
            "smaller inputs or fewer layers."
        ) from None
    except _Damaged as error:
        problem = str(error)
    # What the flatbuffers library raises for an offset that points outside the file.
    except (struct.error, IndexError, TypeError, ValueError, OverflowError):
        problem = "it is truncated or damaged"
    raise InputError(f"Cannot read {path}: {problem}. Copy or export the model again.")


def read_tensor_indices(content: bytes) -> dict[str, int]:
    """Where each named tensor stands in the main subgraph of a file that was read before."""
    return {name: index for index, name in enumerate(read_tensor_names(content)[0])}


def read_tensor_names(content: bytes) -> list[list[str]]:
    """By subgraph and index, for a file that was read before."""
    model = tflite.Model.GetRootAs(content)
    return [_Reader(content).read_names(model.Subgraphs(i)) for i in range(model.SubgraphsLength())]


def read_signature(content: bytes) -> dict[str, str]:
    """The tensor behind each name in the signature of a file that was read before."""
    return dict(_Reader(content).read_signature())


def _vector(table: Any, field: str) -> Array:
    if getattr(table, f"{field}IsNone")():
        return np.zeros(0, np.int32)
    return np.asarray(getattr(table, f"{field}AsNumpy")())


class _Reader:
    def __init__(self, content: bytes) -> None:
        self._content = content
        self._model = tflite.Model.GetRootAs(content)
        self._layers_left = MAX_LAYERS
        self._tensors_left = MAX_TENSORS
        # Flatbuffers may share a vector many times over; this keeps work in step with file size.
        self._items_left = 4 * len(content)

    def read_model(self, name: str) -> Graph:
        count = self._model.SubgraphsLength()
        if not 0 < count <= MAX_LAYERS:
            raise _Damaged(f"it claims {count} subgraphs")
        entries = (
            self._model.Metadata(i) for i in range(self._spend(self._model.MetadataLength()))
        )
        metadata = {self._text(entry.Name()): self._read_bytes(entry.Buffer()) for entry in entries}
        luts: dict[tuple[int, int], tuple[int, int]] = {}
        for number, (index, buffer, bits) in (
            read_metadata(metadata.pop(METADATA_NAME)) if METADATA_NAME in metadata else ()
        ):
            self._spend(1)
            luts[number, index] = buffer, bits
        metadata.pop(
            "OfflineMemoryAllocation", None
        )  # It goes by tensor numbers, which will change.
        main, *others = (self._read_subgraph(i, luts) for i in range(count))
        if not main.layers or not main.outputs:
            raise _Damaged("it has no layers or no outputs")
        # Nothing here uses these, but they can be the part of the file that is cut off.
        for index in range(self._spend(self._model.OperatorCodesLength())):
            self._model.OperatorCodes(index).Version()
        return replace(
            main,
            name=name,
            subgraphs=tuple(others),
            metadata=metadata,
            aliases={name: key for key, name in self.read_signature()},
        )

    def read_signature(self) -> list[tuple[str, str]]:
        if not self._model.SignatureDefsLength() or self._model.SignatureDefs(0).SubgraphIndex():
            return []
        signature, subgraph = self._model.SignatureDefs(0), self._model.Subgraphs(0)
        names = self.read_names(subgraph)
        entries = [signature.Inputs(i) for i in range(self._spend(signature.InputsLength()))]
        entries += [signature.Outputs(i) for i in range(self._spend(signature.OutputsLength()))]
        return [(self._text(entry.Name()), names[entry.TensorIndex()]) for entry in entries]

    def read_names(self, subgraph: Any) -> list[str]:
        names: dict[str, None] = {}
        for index in range(subgraph.TensorsLength()):
            name = self._text(subgraph.Tensors(index).Name()) or f"tensor_{index}"
            while name in names:
                name += f"_{index}"
            names[name] = None
        return list(names)

    def _spend(self, items: int) -> int:
        self._items_left -= items
        if self._items_left < 0:
            raise _Damaged("it describes more data than it holds")
        return items

    def _text(self, raw: bytes | None) -> str:
        self._spend(len(raw or b""))
        return (raw or b"").decode(errors="replace")

    def _integers(self, table: Any, field: str) -> list[int]:
        vector = _vector(table, field)
        self._spend(vector.size)
        return [int(value) for value in vector]

    def _read_subgraph(
        self, position: int, luts: Mapping[tuple[int, int], tuple[int, int]]
    ) -> Graph:
        subgraph = self._model.Subgraphs(position)
        self._layers_left -= subgraph.OperatorsLength()
        if self._layers_left < 0:
            raise _OverLimit(f"it has more operators than the limit of {MAX_LAYERS:,}")
        self._tensors_left -= subgraph.TensorsLength()
        if self._tensors_left < 0:
            raise _OverLimit(f"it has more tensors than the limit of {MAX_TENSORS:,}")
        tensors = [
            self._read_tensor(subgraph.Tensors(index), name, luts.get((position, index)))
            for index, name in enumerate(self.read_names(subgraph))
        ]
        graph = Graph(
            self._text(subgraph.Name()),
            tuple(
                self._read_layer(subgraph.Operators(number), number, tensors)
                for number in range(subgraph.OperatorsLength())
            ),
            tuple(_pick(tensors, index) for index in self._integers(subgraph, "Inputs")),
            tuple(_pick(tensors, index) for index in self._integers(subgraph, "Outputs")),
        )
        # Such a buffer's output is marked as a variable, to keep its memory.
        buffers = (t for x in graph.layers if x.operator == CIRCULAR_BUFFER for t in x.outputs)
        if marked := {t: replace(t, is_state=False) for t in buffers if t.is_state}:
            graph = with_replaced(graph, marked)
        _check_data_flow(graph)
        touched = (t for layer in graph.layers for t in (*layer.inputs, *layer.outputs) if t)
        if sum(tensor.size_bytes for tensor in touched) > MAX_TOTAL_BYTES:
            raise _OverLimit(f"its layers touch more than the limit of {MAX_TOTAL_BYTES >> 20} MiB")
        return without_decoders(graph) if any(x.operator == DECODE for x in graph.layers) else graph

    def _read_tensor(self, stored: Any, name: str, lut: tuple[int, int] | None) -> Tensor:
        if stored.Type() not in schema.DTYPES:
            kind = schema.TYPE_NAMES.get(stored.Type(), stored.Type())
            raise InputError(
                f"Tensor {name!r} has type {kind}, which is not supported. "
                "Convert the model to int8, int16 or float32."
            )
        if stored.Sparsity() is not None:
            raise InputError(
                f"Tensor {name!r} is stored sparse. Convert the model without EXPERIMENTAL_SPARSITY."
            )
        dtype = schema.DTYPES[stored.Type()]
        shape = tuple(self._integers(stored, "Shape"))
        if len(shape) > MAX_RANK and min(shape) >= 0:
            raise InputError(
                f"Tensor {name!r} has {len(shape)} axes, over the limit of {MAX_RANK}. Merge some of "
                "them in the source model."
            )
        if any(size < 0 for size in shape):
            raise _Damaged(f"tensor {name!r} has the impossible shape {shape[: MAX_RANK + 1]}")
        if math.prod(max(size, 1) for size in shape) * dtype.itemsize > MAX_TENSOR_BYTES:
            raise _OverLimit(
                f"tensor {name!r} of shape {shape} is over the limit of {MAX_TENSOR_BYTES >> 20} MiB"
            )
        tensor = Tensor(
            name,
            shape,
            dtype,
            self._read_quantization(stored.Quantization(), name, shape, dtype),
            None
            if stored.IsVariable() or lut
            else self._read_data(stored.Buffer(), name, shape, dtype),
            bool(stored.IsVariable()),
            open_axes=tuple(
                axis
                for axis, size in enumerate(self._integers(stored, "ShapeSignature")[: len(shape)])
                if size < 0
            ),
        )
        if lut is None:
            return tensor
        return decode(tensor, self._read_bytes(stored.Buffer()), self._read_bytes(lut[0]), lut[1])

    def _read_buffer(self, index: int) -> Array:
        if index >= self._model.BuffersLength():
            raise _Damaged(f"it uses buffer {index}, which does not exist")
        buffer = self._model.Buffers(index)
        if buffer.Offset() > 1:
            return np.frombuffer(self._content, np.uint8, buffer.Size(), buffer.Offset())
        return _vector(buffer, "Data")

    def _read_bytes(self, index: int) -> bytes:
        raw = self._read_buffer(index)
        self._spend(raw.size)
        return raw.tobytes()

    def _read_data(
        self, index: int, name: str, shape: tuple[int, ...], dtype: DType
    ) -> Array | None:
        raw = self._read_buffer(index)
        if raw.size == 0:
            return None if math.prod(shape) else np.zeros(shape, dtype)
        expected_bytes = math.prod(shape) * dtype.itemsize
        if raw.size != expected_bytes:
            raise _Damaged(
                f"tensor {name!r} holds {raw.size:,} bytes, but its shape needs {expected_bytes:,}"
            )
        return raw.view(dtype).reshape(shape)

    def _read_quantization(
        self, stored: Any, name: str, shape: tuple[int, ...], dtype: DType
    ) -> Quantization | None:
        if stored is None or dtype.kind not in "iu" or not stored.ScaleLength():
            return None
        scales, zero_points = _vector(stored, "Scale"), _vector(stored, "ZeroPoint")
        self._spend(scales.size)
        if not np.all(np.isfinite(scales) & (scales > 0)):
            raise _Damaged(f"tensor {name!r} has a scale that is zero, negative or not a number")
        if zero_points.size not in (1, scales.size):
            raise _Damaged(
                f"tensor {name!r} has {scales.size} scales, {zero_points.size} zero points"
            )
        limits = np.iinfo(dtype)
        if zero_points.min() < limits.min or zero_points.max() > limits.max:
            raise _Damaged(f"tensor {name!r} has a zero point outside the range of {dtype}")
        # Old converters gave biases the axis of their weights.
        axis = stored.QuantizedDimension() if scales.size > 1 and len(shape) > 1 else 0
        if scales.size > 1 and not (0 <= axis < len(shape) and shape[axis] == scales.size):
            raise _Damaged(
                f"tensor {name!r} of shape {shape} has {scales.size} scales on axis {axis}"
            )
        return Quantization(scales, np.broadcast_to(zero_points, scales.shape), axis)

    def _read_layer(self, stored: Any, number: int, tensors: list[Tensor]) -> Layer:
        if stored.OpcodeIndex() >= self._model.OperatorCodesLength():
            raise _Damaged(f"layer {number} has an operator code that does not exist")
        opcode = self._model.OperatorCodes(stored.OpcodeIndex())
        code = schema.read_operator_code(opcode)
        operator, custom_options = schema.OPERATOR_NAMES.get(code, f"BUILTIN_{code}"), None
        if code == tflite.BuiltinOperator.CUSTOM:
            operator = self._text(opcode.CustomCode())
            custom_options = _vector(stored, "CustomOptions").tobytes()
            self._spend(len(custom_options))
        return Layer(
            number,
            operator,
            tuple(None if i == -1 else _pick(tensors, i) for i in self._integers(stored, "Inputs")),
            tuple(_pick(tensors, i) for i in self._integers(stored, "Outputs")),
            schema.read_options(stored),
            opcode.Version(),
            custom_options,
            tuple(_pick(tensors, i) for i in self._integers(stored, "Intermediates")),
        )


def _pick(tensors: list[Tensor], index: int) -> Tensor:
    if not 0 <= index < len(tensors):
        raise _Damaged(f"it refers to tensor {index}, but has only {len(tensors)}")
    return tensors[index]


def _check_data_flow(graph: Graph) -> None:
    known: set[Tensor] = set()

    def define(tensors: tuple[Tensor, ...], writer: str) -> None:
        for tensor in tensors:
            if tensor in known or tensor.is_state or (tensor.data is not None and tensor.elements):
                raise _Damaged(f"{writer} writes tensor {tensor.name!r}, which already has a value")
            known.add(tensor)

    define(graph.inputs, "the caller")
    for layer in graph.layers:
        for tensor in layer.activations:
            if tensor not in known:
                raise _Damaged(f"{layer.label} reads tensor {tensor.name!r} before it is written")
        define(layer.outputs, layer.label)
    for tensor in graph.outputs:
        if tensor not in known and tensor.data is None:
            raise _Damaged(f"nothing writes the output {tensor.name!r}")
