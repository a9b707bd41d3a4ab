"""Finds the layers that run as one step, with the same bytes, where no cut parts them."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from mcusplit.compiler.kernels.attention import attentions
from mcusplit.ir.graph import BOOL, INT8, INT16, Graph, Layer, Tensor
from mcusplit.ir.graph.regions import Region
from mcusplit.ir.ops import Operation
from mcusplit.ir.ops.binary import Binary
from mcusplit.ir.ops.convolution import Convolution
from mcusplit.ir.ops.curves import curves_in, traced
from mcusplit.ir.ops.movement import Reshape
from mcusplit.ir.ops.padding import Pad
from mcusplit.ir.ops.pixels import Pixels
from mcusplit.ir.ops.postprocess import Postprocess, postprocess
from mcusplit.ir.ops.running import Operations
from mcusplit.ir.ops.standardizing import standardizations
from mcusplit.ir.ops.unary import Lookup


@dataclass(frozen=True)
class Merge:
    replaced: tuple[Layer, ...]
    """In run order, and without the last layer, which the operation stands in for."""
    operation: Operation


def find_merges(graph: Graph, operations: Operations) -> dict[Layer, Merge]:
    """By their last layers."""
    readers = Counter([*graph.outputs, *(t for x in graph.layers for t in x.activations)])
    sole_writers = {t: x for x in graph.layers for t in x.outputs if readers[t] == 1}
    joiners = (_padded_convolution, _quantized_pixels, _stored_detections)
    joined = ((x, each(x, operations, sole_writers)) for each in joiners for x in graph.layers)
    whole = ((x.layers[-1], Merge(x.layers[:-1], own)) for x, own in standardizations(graph))
    looped = ((x[-1], Merge(tuple(x[:-1]), own)) for x, own in attentions(graph, operations))
    merges, taken = {}, set[Layer]()
    for last, merge in (*whole, *looped, *_tables(graph, operations), *joined):
        if merge and taken.isdisjoint([*merge.replaced, last]):
            taken.update([*merge.replaced, last])
            merges[last] = merge
    return merges


def _tables(graph: Graph, operations: Operations) -> Iterator[tuple[Layer, Merge]]:
    def suits(curve: Region) -> bool:
        # Vector units add and multiply faster than they could look values up.
        is_slow = not all(isinstance(operations[layer], Binary) for layer in curve.layers)
        has_types = curve.source.dtype == INT8 and curve.output.dtype in (INT8, INT16, BOOL)
        return len(curve.layers) > 1 and is_slow and has_types

    for curve in curves_in(graph, operations).largest(suits):
        if (table := traced(curve, operations, np.arange(-128, 128, dtype=INT8))) is not None:
            lookup = Lookup((curve.source,), (curve.output,), "LOOKUP", table)
            yield curve.layers[-1], Merge(curve.layers[:-1], lookup)


def _padded_convolution(
    layer: Layer, operations: Operations, sole_writers: Mapping[Tensor, Layer]
) -> Merge | None:
    """A convolution can supply zeros around its input itself, so a PAD need not."""
    conv = operations.get(layer)
    if not isinstance(conv, Convolution) or layer.operator == "FULLY_CONNECTED":
        return None
    image = tensor = conv.sources[0]
    replaced: list[Layer] = []
    while (writer := sole_writers.get(tensor)) and isinstance(operations.get(writer), Reshape):
        replaced.insert(0, writer)
        tensor = operations[writer].sources[0]
    pad = operations.get(writer) if writer else None
    if (
        not writer
        or not isinstance(pad, Pad)
        or not pad.value == pad.source.zero_point == image.zero_point
    ):
        return None
    # Conv1D reshapes by adding an axis of one, which moves the borders but keeps them.
    borders = [border for size, border in zip(tensor.shape, pad.borders, strict=True) if size > 1]
    if [size for size in tensor.shape if size > 1] != [size for size in image.shape if size > 1]:
        return None
    batch, rows, columns, channels = (
        borders.pop(0) if size > 1 else (0, 0) for size in image.shape
    )
    if any((*batch, *channels)):
        return None
    height, width = image.shape[1] - sum(rows), image.shape[2] - sum(columns)
    return Merge(
        (writer, *replaced), conv.with_padding(pad.source, rows[0], columns[0], height, width)
    )


def _quantized_pixels(
    layer: Layer, operations: Operations, sole_writers: Mapping[Tensor, Layer]
) -> Merge | None:
    """The table of levels can hold what a QUANTIZE would make of them."""
    writer = sole_writers.get(layer.activations[0]) if layer.operator == "QUANTIZE" else None
    if (
        not writer
        or layer not in operations
        or not isinstance(own := operations.get(writer), Pixels)
    ):
        return None
    with np.errstate(all="ignore"):
        table = np.asarray(operations[layer].run(own.table)[0]).astype(layer.outputs[0].dtype)
    return Merge((writer,), replace(own, outputs=layer.outputs, table=table))


def _stored_detections(
    layer: Layer, operations: Operations, sole_writers: Mapping[Tensor, Layer]
) -> Merge | None:
    """TFLM needs them all in float, where we convert only those that pass the threshold."""
    if not isinstance(operations.get(layer), Postprocess):
        return None
    writers = (sole_writers.get(tensor) for tensor in layer.activations)
    converting = [x for x in writers if x and x.operator == "DEQUANTIZE" and x in operations]
    stored = {x.outputs[0]: x.activations[0] for x in converting}
    if not stored:
        return None
    inputs = tuple(t and stored.get(t, t) for t in layer.inputs)
    in_order = sorted(converting, key=list(operations).index)
    return Merge(tuple(in_order), postprocess(replace(layer, inputs=inputs)))
