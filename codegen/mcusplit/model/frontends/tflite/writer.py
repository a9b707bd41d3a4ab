"""Writes a graph as a TFLite flatbuffer."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import flatbuffers
import numpy as np
import tflite

from mcusplit.base.errors import InputError
from mcusplit.ir.graph import Array, Graph, Layer, Quantization, Tensor
from mcusplit.model.frontends.tflite import schema
from mcusplit.model.frontends.tflite.compressed import (
    METADATA_NAME,
    Entry,
    encode,
    with_decoders,
    write_metadata,
)
from mcusplit.model.frontends.tflite.custom import with_stored_customs
from mcusplit.model.frontends.tflite.subgraphs import with_subgraphs
from mcusplit.model.frontends.tflite.variables import with_handles
from mcusplit.options.choices import LutFormat

# Interpreters use constants in place, some of them with vector loads.
BUFFER_ALIGNMENT_BYTES = 16


def write_tflite(graph: Graph, *, stripped: bool = False, lut: LutFormat | None = None) -> bytes:
    """A stripped file has no names and no signature, and equal vectors in it are stored once.
    Without a LUT format, compressed tensors are written expanded."""
    graph = graph if lut and not stripped else replace(graph, metadata={})
    graph = with_handles(with_subgraphs(with_stored_customs(graph)))
    return _Writer(stripped, lut == "metadata").write_model(
        with_decoders(graph) if lut == "decode" else graph
    )


class _Writer:
    def __init__(self, stripped: bool, lists_luts: bool) -> None:
        self._lists_luts = lists_luts
        self._luts: list[list[Entry]] = []
        self._stripped = stripped
        self._vectors: dict[tuple[str, bytes], int] = {}
        self._builder = flatbuffers.Builder(1024)
        self._buffers = [self._table("Buffer")]  # Buffer 0 is empty by convention.
        self._buffer_indices: dict[bytes, int] = {b"": 0}
        self._opcodes: dict[tuple[str, int, bool], int] = {}

    def write_model(self, graph: Graph) -> bytes:
        subgraphs = [
            self._write_subgraph(each, is_main=each is graph) for each in (graph, *graph.subgraphs)
        ]
        # TFLM refuses an empty list, so those at the end are left out.
        listed = self._luts[: max((i + 1 for i, each in enumerate(self._luts) if each), default=0)]
        metadata = dict(graph.metadata) | (
            {METADATA_NAME: write_metadata(listed)} if listed else {}
        )
        entries = [
            self._table(
                "Metadata",
                Name=self._builder.CreateString(name),
                Buffer=self._write_buffer(content),
            )
            for name, content in metadata.items()
        ]
        model = self._table(
            "Model",
            Metadata=self._tables(entries) if entries else None,
            Version=schema.SCHEMA_VERSION,
            OperatorCodes=self._tables([self._write_opcode(*key) for key in self._opcodes]),
            Subgraphs=self._tables(subgraphs),
            Buffers=self._tables(self._buffers),
            SignatureDefs=self._tables([self._write_signature(graph)])
            if graph.aliases and not self._stripped
            else None,
        )
        self._builder.Finish(model, schema.FILE_IDENTIFIER)
        return bytes(self._builder.Output())

    def _table(self, table: str, **fields: Any) -> int:
        getattr(tflite, f"{table}Start")(self._builder)
        for field, value in fields.items():
            if value is not None:
                getattr(tflite, f"{table}Add{field}")(self._builder, value)
        return int(getattr(tflite, f"{table}End")(self._builder))

    def _tables(self, offsets: Sequence[int]) -> int:
        self._builder.StartVector(4, len(offsets), 4)
        for offset in reversed(offsets):
            self._builder.PrependUOffsetTRelative(offset)
        return int(self._builder.EndVector())

    def _integers(self, values: Iterable[int]) -> int:
        return self._vector(np.fromiter(values, np.int32))

    def _vector(self, values: Array) -> int:
        key = (values.dtype.str, values.tobytes())
        if not self._stripped or key not in self._vectors:
            self._vectors[key] = int(self._builder.CreateNumpyVector(values))
        return self._vectors[key]

    def _name(self, name: str) -> int | None:
        return None if self._stripped else int(self._builder.CreateString(name))

    def _write_subgraph(self, graph: Graph, *, is_main: bool) -> int:
        indices = {tensor: index for index, tensor in enumerate(graph.tensors())}
        tensors = []
        self._luts.append([])
        for tensor, index in indices.items():
            content = b"" if tensor.data is None else tensor.data.tobytes()
            if tensor.index_bits and self._lists_luts:
                content, tables = encode(tensor)
                self._luts[-1].append(
                    (index, self._write_buffer(tables.tobytes()), tensor.index_bits)
                )
            tensors.append(self._write_tensor(tensor, content, is_main))
        return self._table(
            "SubGraph",
            Tensors=self._tables(tensors),
            Inputs=self._integers(indices[tensor] for tensor in graph.inputs),
            Outputs=self._integers(indices[tensor] for tensor in graph.outputs),
            Operators=self._tables([self._write_layer(layer, indices) for layer in graph.layers]),
            Name=self._name(graph.name),
        )

    def _write_signature(self, graph: Graph) -> int:
        indices = {tensor: index for index, tensor in enumerate(graph.tensors())}
        text = self._builder.CreateString

        def entries(tensors: Sequence[Tensor]) -> int:
            names = [text(graph.aliases.get(tensor.name, tensor.name)) for tensor in tensors]
            return self._tables(
                [
                    self._table("TensorMap", Name=n, TensorIndex=indices[t])
                    for n, t in zip(names, tensors, strict=True)
                ]
            )

        return self._table(
            "SignatureDef",
            Inputs=entries(graph.inputs),
            Outputs=entries(graph.outputs),
            SignatureKey=text("serving_default"),
        )

    def _write_tensor(self, tensor: Tensor, content: bytes, is_fixed: bool) -> int:
        """The main graph's shapes have been fixed; those of loop bodies may have to stay open."""
        sizes = (-1 if axis in tensor.open_axes else size for axis, size in enumerate(tensor.shape))
        return self._table(
            "Tensor",
            Shape=self._integers(tensor.shape),
            ShapeSignature=self._integers(sizes) if tensor.open_axes and not is_fixed else None,
            Type=schema.TYPE_CODES[tensor.dtype],
            Buffer=self._write_buffer(content),
            Name=self._name(tensor.name),
            Quantization=tensor.quantization and self._write_quantization(tensor.quantization),
            IsVariable=tensor.is_state,
        )

    def _write_buffer(self, data: bytes) -> int:
        if data not in self._buffer_indices:
            self._buffer_indices[data] = len(self._buffers)
            self._builder.Prep(BUFFER_ALIGNMENT_BYTES, len(data))
            self._buffers.append(self._table("Buffer", Data=self._builder.CreateByteVector(data)))
        return self._buffer_indices[data]

    def _write_quantization(self, quantization: Quantization) -> int:
        return self._table(
            "QuantizationParameters",
            Scale=self._vector(quantization.scales.astype(np.float32)),
            ZeroPoint=self._vector(quantization.zero_points.astype(np.int64)),
            QuantizedDimension=quantization.axis,
        )

    def _write_layer(self, layer: Layer, indices: dict[Tensor, int]) -> int:
        is_custom, table = layer.custom_options is not None, layer.options.table
        if not (is_custom or layer.operator in schema.OPERATOR_CODES) or (
            table and table not in schema.OPTION_CODES
        ):
            raise InputError(
                f"Cannot write {layer.label}: it is newer than the installed TFLite schema. "
                "Upgrade the `tflite` package."
            )
        key = (layer.operator, layer.version, is_custom)
        builder, options = self._builder, {}
        if table:
            field, code = schema.OPTION_CODES[table]
            options = {f"{field}Type": code, field: schema.write_options(builder, layer.options)}
        return self._table(
            "Operator",
            OpcodeIndex=self._opcodes.setdefault(key, len(self._opcodes)),
            Inputs=self._integers(-1 if t is None else indices[t] for t in layer.inputs),
            Outputs=self._integers(indices[t] for t in layer.outputs),
            Intermediates=self._integers(indices[t] for t in layer.intermediates)
            if layer.intermediates
            else None,
            CustomOptions=builder.CreateByteVector(layer.custom_options) if is_custom else None,
            **options,
        )

    def _write_opcode(self, operator: str, version: int, is_custom: bool) -> int:
        code = schema.OPERATOR_CODES["CUSTOM" if is_custom else operator]
        return self._table(
            "OperatorCode",
            DeprecatedBuiltinCode=min(code, schema.LARGEST_DEPRECATED_CODE),
            BuiltinCode=code,
            CustomCode=self._builder.CreateString(operator) if is_custom else None,
            Version=version,
        )
