"""TFLM's two formats for LUT-compressed tensors. In the graph such a tensor has its values, and
`index_bits`. See docs/compression.md."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import flatbuffers
import numpy as np
from flatbuffers import number_types

from mcusplit.ir.graph import FLOAT32, INT8, INT16, INT32, INT64, UINT8, Array, Graph, Layer, Tensor
from mcusplit.ir.graph.lut import MAX_INDEX_BITS, Lut, pack_indices, table_axis, unpack_indices
from mcusplit.options.choices import LutFormat

DECODE = "TFLM_DECODE"
METADATA_NAME = "COMPRESSION_METADATA"
HEADER_BYTES = 16
ONE_TABLE = 15
TYPES = (INT8, INT16, INT32, INT64, FLOAT32, np.dtype(bool))
# The inputs that TFLM's kernels expand in the metadata format; any other is read as it stands.
_EXPANDED_INPUTS = {
    "ASSIGN_VARIABLE": (1,),
    "CONCATENATION": range(1 << 16),
    "CONV_2D": (1, 2),
    "DEPTHWISE_CONV_2D": (1, 2),
    "FULLY_CONNECTED": (1, 2),
    "TRANSPOSE_CONV": (1, 3),
}
_TAKE_INTEGER_DATA = ("ADD", "GATHER", "MUL", "SUB")

Entry = tuple[int, int, int]
"""In the metadata: a tensor, the buffer of its tables, and its index width."""


def why_not_compressible(graph: Graph, tensor: Tensor, format: LutFormat) -> str | None:
    if tensor.data is None or not tensor.elements:
        return "is not a constant"
    if tensor.dtype not in TYPES or tensor in graph.outputs:
        return f"is an output, or has a type ({tensor.dtype}) that TFLM cannot expand"
    if table_axis(tensor) not in (None, 0, len(tensor.shape) - 1):
        return "has its scales along an inner axis"
    for layer in graph.layers:
        for position in (i for i, each in enumerate(layer.inputs) if each is tensor):
            is_expanded = position in _EXPANDED_INPUTS.get(layer.operator, ())
            if not (is_expanded or tensor in layer.weights or layer.operator in _TAKE_INTEGER_DATA):
                return f"gives {layer.label} its sizes or axes, which must stay as they are"
            if format == "metadata" and not is_expanded:
                return f"is read by {layer.label}, which would misread that format; use --format decode"
    return None


def encode(tensor: Tensor) -> tuple[bytes, Array]:
    """Its packed indices and its tables."""
    assert tensor.data is not None
    lut = Lut.of(tensor.data, table_axis(tensor))
    assert lut.bits_needed <= tensor.index_bits
    return pack_indices(lut.indices, tensor.index_bits), lut.tables


def decode(tensor: Tensor, packed: bytes, tables: bytes, bits: int) -> Tensor:
    """Raises ValueError or IndexError for damaged data."""
    axis = table_axis(tensor)
    if not 0 < bits <= MAX_INDEX_BITS or axis not in (None, 0, len(tensor.shape) - 1):
        raise ValueError
    entries = np.frombuffer(tables, tensor.dtype).reshape(
        1 if axis is None else tensor.shape[axis], -1
    )
    indices = unpack_indices(packed, bits, tensor.elements).reshape(tensor.shape)
    return replace(
        tensor, data=Lut(entries, indices).values(axis).reshape(tensor.shape), index_bits=bits
    )


def with_decoders(graph: Graph) -> Graph:
    """Each layer gets its own, so that the expanded tensor lives no longer than that layer."""
    stored: dict[Tensor, tuple[Tensor, Tensor]] = {}
    layers: list[Layer] = []
    for layer in graph.layers:
        expanded = {}
        for tensor in dict.fromkeys(t for t in layer.inputs if t and t.index_bits):
            name = f"{tensor.name}/{len(layers)}" if tensor in stored else tensor.name
            expanded[tensor] = replace(tensor, name=name, data=None, index_bits=0)
            stored[tensor] = stored.get(tensor) or _decoder_inputs(tensor)
        if expanded:
            inputs = tuple(each for tensor in expanded for each in stored[tensor])
            layers.append(
                Layer(layer.number, DECODE, inputs, tuple(expanded.values()), custom_options=b"")
            )
        layers.append(replace(layer, inputs=tuple(t and expanded.get(t, t) for t in layer.inputs)))
    return replace(
        graph, layers=tuple(layers), subgraphs=tuple(map(with_decoders, graph.subgraphs))
    )


def _decoder_inputs(tensor: Tensor) -> tuple[Tensor, Tensor]:
    (packed, tables), axis = encode(tensor), table_axis(tensor)
    layout = (ONE_TABLE if axis is None else axis) << 4 | tensor.index_bits
    header = bytes([0, 1, 0, 0, 1, layout, tables.shape[1]]).ljust(HEADER_BYTES, b"\0")

    def constant(role: str, content: bytes) -> Tensor:
        return Tensor(
            f"{tensor.name}/{role}", (len(content),), UINT8, data=np.frombuffer(content, UINT8)
        )

    return constant("indices", packed), constant("tables", header + tables.tobytes())


def without_decoders(graph: Graph) -> Graph:
    """One that uses another method than tables stays, as an operator that is not supported."""
    known: dict[Tensor | None, Tensor] = {}
    expanded: dict[tuple[object, ...], Tensor] = {}
    layers = []
    for layer in graph.layers:
        parts = (
            [t.data.tobytes() for t in layer.inputs if t and t.data is not None]
            if layer.operator == DECODE
            else []
        )
        is_lut = parts and len(parts) == len(layer.inputs) == 2 * len(layer.outputs)
        if not is_lut or any(each[:2] != b"\0\1" or each[4:5] != b"\1" for each in parts[1::2]):
            layers.append(replace(layer, inputs=tuple(known.get(t, t) for t in layer.inputs)))
            continue
        for output, packed, ancillary in zip(layer.outputs, parts[::2], parts[1::2], strict=True):
            axis = table_axis(output)
            count = 1 if axis is None else output.shape[axis]
            tables = ancillary[HEADER_BYTES:][: count * ancillary[6] * output.dtype.itemsize]
            if len(tables) != count * ancillary[6] * output.dtype.itemsize:
                raise ValueError  # Upstream can write one table where TFLM then reads many.
            scales = output.quantization and (
                output.quantization.scales.tobytes(),
                output.zero_point,
            )
            key = (packed, ancillary, output.shape, output.dtype, scales)
            if key not in expanded:
                expanded[key] = decode(output, packed, tables, ancillary[5] & 7)
            known[output] = expanded[key]
    return replace(
        graph, layers=tuple(layers), outputs=tuple(known.get(t, t) for t in graph.outputs)
    )


def write_metadata(subgraphs: Sequence[Sequence[Entry]]) -> bytes:
    builder = flatbuffers.Builder(256)

    def holding(items: list[int], slot: int) -> int:
        builder.StartVector(4, len(items), 4)
        for item in reversed(items):
            builder.PrependUOffsetTRelative(item)
        vector = builder.EndVector()
        builder.StartObject(slot + 1)
        builder.PrependUOffsetTRelativeSlot(slot, vector, 0)
        return int(builder.EndObject())

    def write_entry(entry: Entry) -> int:
        builder.StartObject(3)
        builder.PrependInt32Slot(0, entry[0], 0)
        builder.PrependUint32Slot(1, entry[1], 0)
        builder.PrependUint8Slot(2, entry[2], 0)
        return int(builder.EndObject())

    builder.Finish(holding([holding(list(map(write_entry, each)), 0) for each in subgraphs], 1))
    return bytes(builder.Output())


def read_metadata(content: bytes) -> Iterator[tuple[int, Entry]]:
    """Each entry, with its subgraph."""

    def tables_in(table: flatbuffers.Table, slot: int) -> Iterator[flatbuffers.Table]:
        field = table.Offset(4 + 2 * slot)
        for index in range(table.VectorLen(field) if field else 0):
            yield flatbuffers.Table(content, table.Indirect(table.Vector(field) + 4 * index))

    root = flatbuffers.Table(content, int.from_bytes(content[:4], "little"))
    if root.GetSlot(4, 1, number_types.Uint32Flags) != 1:
        raise ValueError
    kinds = (number_types.Int32Flags, number_types.Uint32Flags, number_types.Uint8Flags)
    for number, subgraph in enumerate(tables_in(root, 1)):
        for entry in tables_in(subgraph, 0):
            tensor, buffer, bits = (
                entry.GetSlot(4 + 2 * i, 0, kind) for i, kind in enumerate(kinds)
            )
            yield number, (tensor, buffer, bits)
