"""Follows a sliding window through a graph: which rows of each tensor were there a hop ago."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mcusplit.ir.graph import Graph, Layer, Tensor
from mcusplit.ir.ops import Operation
from mcusplit.ir.ops.binary import Binary
from mcusplit.ir.ops.convolution import Convolution
from mcusplit.ir.ops.movement import Copy, Gather, Reshape
from mcusplit.ir.ops.normalization import Normalization
from mcusplit.ir.ops.padding import Pad
from mcusplit.ir.ops.pairwise import Pairwise, Select
from mcusplit.ir.ops.pooling import Pool
from mcusplit.ir.ops.reduction import Reduce
from mcusplit.ir.ops.registry import interpret_all
from mcusplit.ir.ops.standardizing import standardizations
from mcusplit.ir.ops.unary import Unary
from mcusplit.ir.ops.window import Axis

_SLIDING = ("AVERAGE_POOL_2D", "CONV_2D", "DEPTHWISE_CONV_2D", "MAX_POOL_2D")


@dataclass(frozen=True)
class Flow:
    """Row i along the axis, for each stable i, is what row i + shift was a hop ago."""

    axis: int
    shift: int
    stable: range


def rows_read(sliding: Axis, rows: range) -> range:
    """With any padding."""
    first, last = (row * sliding.stride - sliding.padding for row in (rows[0], rows[-1]))
    return range(first, last + (sliding.taps - 1) * sliding.dilation + 1)


def _same_axis(source: Tensor, axis: int, output: Tensor) -> int | None:
    """The output's axis with as many rows, and as many values before them."""
    wanted = source.shape[axis], math.prod(source.shape[:axis])
    places = range(len(output.shape))
    return next(
        (i for i in places if (output.shape[i], math.prod(output.shape[:i])) == wanted), None
    )


def _axis_after(layer: Layer, operation: Operation, axis: int) -> int | None:
    """Where the rows go, in a layer that takes each of them by itself."""
    source, output = layer.activations[0], operation.output
    named = layer.inputs[-1].data if layer.inputs[-1] else None
    row_values = math.prod(source.shape[axis + 1 :])
    if layer.operator == "TRANSPOSE" and named is not None:
        return int(np.argsort(named % len(source.shape))[axis])
    if isinstance(operation, Reduce) and named is not None:
        return axis if (named % len(source.shape) > axis).all() else None
    if isinstance(operation, Gather):
        is_lookup = source is not operation.sources[0] and operation.table_shape[:2] == (1, 1)
        return _same_axis(source, axis, output) if is_lookup else None
    if isinstance(operation, Convolution):
        is_apart = (
            layer.operator == "FULLY_CONNECTED" and row_values % operation.input_channels == 0
        )
    else:
        is_apart = isinstance(operation, Normalization) and row_values > 1
    return _same_axis(source, axis, output) if is_apart or isinstance(operation, Reshape) else None


class Flows:
    def __init__(self, graph: Graph, axis: int, hop: int) -> None:
        (source,), self.operations = graph.inputs, interpret_all(graph)
        self.of = {source: Flow(axis, hop, range(source.shape[axis] - hop))}
        self.slidings: dict[Layer, Axis] = {}
        self.unsuited: list[Layer] = []
        """Those whose stride does not divide the shift of their input."""
        merged = {layer for region, _ in standardizations(graph) for layer in region.layers}
        for layer, operation in self.operations.items():
            is_fed = layer.activations and all(t in self.of for t in layer.activations)
            if is_fed and len(layer.outputs) == 1 and layer not in merged:
                flow = self._through(layer, operation)
                if flow and flow.stable:
                    self.of[operation.output] = flow

    def streams(self, layer: Layer) -> bool:
        return bool(layer.outputs) and layer.outputs[0] in self.of

    def rows_cut(self, layer: Layer) -> range | None:
        """Of a layer that only picks a run of rows, such as the last."""
        operation, flow = self.operations[layer], self.of[layer.activations[0]]
        if type(operation) is not Copy or len(operation.moves) != 1 or len(layer.outputs) != 1:
            return None
        (source,), (move,) = operation.sources, operation.moves
        places = np.arange(source.elements).reshape(source.shape)
        picked = move.source.over(places).ravel()
        first, last = np.unravel_index(picked[[0, -1]], source.shape)[flow.axis]
        rows = range(first, last + 1)
        return rows if np.array_equal(picked, places.take(rows, flow.axis).ravel()) else None

    def _through(self, layer: Layer, operation: Operation) -> Flow | None:
        flow = self.of[layer.activations[0]]
        if layer.operator in _SLIDING and isinstance(operation, Convolution | Pool):
            return self._sliding(layer, operation, flow) if flow.axis in (1, 2) else None
        if isinstance(operation, Pad):
            before = operation.borders[flow.axis][0]
            return replace(
                flow, stable=range(flow.stable.start + before, flow.stable.stop + before)
            )
        if (
            isinstance(operation, Unary | Binary | Pairwise | Select)
            or layer.operator == "CONCATENATION"
        ):
            return self._together([t for t in layer.inputs if t], operation.output)
        axis = _axis_after(layer, operation, flow.axis)
        return None if axis is None else replace(flow, axis=axis)

    def _sliding(self, layer: Layer, operation: Convolution | Pool, flow: Flow) -> Flow | None:
        sliding = (operation.window.rows, operation.window.columns)[flow.axis - 1]
        if (isinstance(operation, Pool) and operation.window.is_padded) or sliding.output_size == 1:
            return None
        if flow.shift % sliding.stride:
            self.unsuited.append(layer)
            return None
        self.slidings[layer], reach = sliding, len(rows_read(sliding, range(1)))
        first = -(-(flow.stable.start + sliding.padding) // sliding.stride)
        last = (flow.stable.stop + sliding.padding - reach) // sliding.stride
        return Flow(flow.axis, flow.shift // sliding.stride, range(first, last + 1))

    def _together(self, operands: Sequence[Tensor], output: Tensor) -> Flow | None:
        """Row by row. A constant must be the same for every row."""
        flows = {t: self.of[t] for t in operands if t in self.of}
        from_end, *others = {(x.axis - len(t.shape), x.shift) for t, x in flows.items()}
        rows = output.shape[from_end[0]]
        sizes = [(1,) * len(output.shape) + t.shape for t in operands]
        pairs = zip(operands, sizes, strict=True)
        if others or any(size[from_end[0]] != (rows if t in flows else 1) for t, size in pairs):
            return None
        start, stop = (
            max(x.stable.start for x in flows.values()),
            min(x.stable.stop for x in flows.values()),
        )
        return Flow(len(output.shape) + from_end[0], from_end[1], range(start, stop))
