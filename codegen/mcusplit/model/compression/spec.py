"""The YAML specs of TFLM's compression tool, in its old syntax and its current one."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import msgspec
import yaml

from mcusplit.base.errors import InputError
from mcusplit.base.progress import notice
from mcusplit.base.records import Record
from mcusplit.ir.graph import Graph, Tensor
from mcusplit.ir.graph.lut import MAX_INDEX_BITS, Lut, table_axis
from mcusplit.model.frontends.tflite.compressed import why_not_compressible
from mcusplit.model.simplify.joining import with_constants
from mcusplit.options.choices import LutFormat

Index = Annotated[int, msgspec.Meta(ge=0)]
Names = Sequence[Sequence[str]]
"""Of the tensors in a file, by subgraph and index."""


class _PerChannel(Record, frozen=True):
    axis: Index


class _Lut(Record, frozen=True):
    index_bitwidth: Annotated[int, msgspec.Meta(ge=1, le=MAX_INDEX_BITS)]
    per_tensor: msgspec.UnsetType | None = msgspec.UNSET
    per_channel: _PerChannel | None = None


class _Method(Record, frozen=True):
    lut: _Lut


class _Entry(Record, frozen=True):
    subgraph: Index
    tensor: Index
    compression: tuple[_Method]


class _Spec(Record, frozen=True):
    tensors: Annotated[list[_Entry], msgspec.Meta(min_length=1)]


def _read(path: Path) -> list[_Entry]:
    try:
        return msgspec.convert(yaml.safe_load(path.read_bytes()), _Spec, strict=False).tensors
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    except (yaml.YAMLError, msgspec.ValidationError, RecursionError) as error:
        raise InputError(
            f"{path} is not a spec for LUT compression: {' '.join(str(error).split())}. "
            "See docs/compression.md."
        ) from error


def apply_spec(graph: Graph, names: Names, path: Path, format: LutFormat) -> Graph:
    """Marks the tensors. No value changes."""
    graphs = (graph, *graph.subgraphs)
    tensors = [{tensor.name: tensor for tensor in each.tensors()} for each in graphs]
    marked: dict[Tensor, Tensor] = {}
    for entry in _read(path):
        place = f"Tensor {entry.tensor} of subgraph {entry.subgraph}"
        exists = entry.subgraph < len(names) and entry.tensor < len(names[entry.subgraph])
        tensor = (
            tensors[entry.subgraph].get(names[entry.subgraph][entry.tensor]) if exists else None
        )
        if tensor is None or tensor in marked:
            raise InputError(
                f"{place} is listed twice, or no layer of the model uses one. Correct {path}."
            )
        place += f" ({tensor.name!r})"
        if problem := why_not_compressible(graphs[entry.subgraph], tensor, format):
            raise InputError(f"{place} {problem}. Otherwise, take it out of {path}.")
        marked[tensor] = replace(
            tensor, index_bits=_checked_bits(place, tensor, entry.compression[0].lut)
        )
    return with_constants(graph, marked)


def _checked_bits(place: str, tensor: Tensor, wanted: _Lut) -> int:
    assert tensor.data is not None
    axis, bits = table_axis(tensor), wanted.index_bitwidth
    stated = ([None] if wanted.per_tensor is None else []) + (
        [wanted.per_channel.axis] if wanted.per_channel else []
    )
    if any(
        each != axis and (each is None or tensor.shape[each : each + 1] != (1,) or axis is not None)
        for each in stated
    ):
        right = "per_tensor:" if axis is None else f"per_channel: {{axis: {axis}}}"
        raise InputError(
            f"{place} needs `{right}`, as TFLM takes one table for each quantisation scale and "
            "would give wrong answers otherwise."
        )
    lut = Lut.of(tensor.data, axis)
    if lut.bits_needed > bits:
        way = (
            f"Give it index_bitwidth: {lut.bits_needed}, or cluster"
            if lut.bits_needed <= MAX_INDEX_BITS
            else "Cluster"
        )
        raise InputError(
            f"{place} has {lut.tables.shape[1]} values in a table, which need {lut.bits_needed} bits, "
            f"not {bits}. {way} the weights with --bits."
        )
    if lut.bits_needed < bits:
        notice(f"{place} needs only {lut.bits_needed} bits, and was given {bits}.")
    return bits


def spec_text(graph: Graph, names: Names) -> str:
    """In the current syntax."""
    entries = []
    for number, each in enumerate((graph, *graph.subgraphs)):
        indices = {name: index for index, name in enumerate(names[number])}
        for tensor in (t for t in each.compressed_tensors() if t.name in indices):
            axis = table_axis(tensor)
            mode = {"per_tensor": None} if axis is None else {"per_channel": {"axis": axis}}
            method = {"lut": {"index_bitwidth": tensor.index_bits, **mode}}
            entries.append(
                {"subgraph": number, "tensor": indices[tensor.name], "compression": [method]}
            )
    return yaml.safe_dump({"tensors": entries}, sort_keys=False)
