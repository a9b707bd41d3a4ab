"""Operators that repeat, reverse or overwrite values."""

from dataclasses import dataclass

import numpy as np

from mcusplit.ir.graph import INT32, INT64, Array, Layer, Tensor
from mcusplit.ir.ops.base import (
    STORAGE_TYPES,
    Operation,
    axis_of,
    broadcast_shape,
    integers,
    operands,
    require,
    require_shape,
    require_type,
)
from mcusplit.ir.ops.movement import copy, copy_view
from mcusplit.ir.ops.view import MAX_AXES, View


def _spread(layer: Layer, source: Tensor, shape: list[int]) -> Operation:
    require(min(shape, default=1) > 0, "has an empty tensor")
    require_shape(layer.outputs[0], shape)
    require(broadcast_shape(source.shape, shape) == tuple(shape), "cannot shrink its input")
    return copy_view(layer, View.of(source).broadcast(shape))


def broadcast_to(layer: Layer) -> Operation:
    source, sizes, _ = operands(layer, 2)
    return _spread(layer, source, integers(sizes, "sizes"))


def fill(layer: Layer) -> Operation:
    sizes, value, _ = operands(layer, 2)
    require(value.elements == 1, "has several values to fill with")
    shape = integers(sizes, "sizes")
    require_shape(layer.outputs[0], shape)
    return copy_view(layer, View.of(value, ()).broadcast(shape))


def zeros_like(layer: Layer) -> Operation:
    """TFLM stores 0, whatever the zero point."""
    source, output = operands(layer, 1)
    zero = Tensor("zero", (), output.dtype, data=np.zeros((), output.dtype))
    return _spread(layer, zero, list(source.shape))


def reverse(layer: Layer) -> Operation:
    source, named, output = operands(layer, 2)
    require_shape(output, source.shape)
    view = View.of(source)
    for axis in {axis_of(each, len(source.shape)) for each in integers(named, "axes")}:
        view = view.take(axis, range(source.shape[axis])[::-1])
    return copy_view(layer, view)


def tile(layer: Layer) -> Operation:
    source, multiples, output = operands(layer, 2)
    counts, whole = integers(multiples, "counts", len(source.shape)), View.of(source)
    require_shape(output, [count * size for count, size in zip(counts, source.shape, strict=True)])
    axes: list[tuple[int, int]] = []
    for count, size, stride in zip(counts, whole.shape, whole.strides, strict=True):
        if count > 1:
            axes.append((count, 0))
        if axes and axes[-1][1] == size * stride:
            size *= axes.pop()[0]
        if size > 1:
            axes.append((size, stride))
    require(len(axes) <= MAX_AXES, "repeats more than three axes at once; tile it in two layers")
    sizes, strides = tuple(size for size, _ in axes), tuple(stride for _, stride in axes)
    return copy_view(layer, View(source, sizes, strides))


@dataclass(frozen=True, eq=False)
class Update(Operation):
    """Sources: a tensor, a part to write over it, and where that starts. It is moved to fit."""

    def run(self, *values: Array) -> list[Array]:
        whole, part, starts = values[0].copy(), values[1], values[2]
        firsts = np.clip(starts, 0, np.subtract(whole.shape, part.shape))
        whole[tuple(map(slice, firsts, firsts + part.shape))] = part
        return [whole]


def update_slice(layer: Layer) -> Operation:
    whole, part, starts, output = operands(layer, 3)
    require_type([whole, part, output], STORAGE_TYPES)
    require_type([starts], (INT32, INT64))
    require_shape(starts, [len(whole.shape)])
    require_shape(output, whole.shape)
    require(
        len(part.shape) == len(whole.shape) and all(np.less_equal(part.shape, whole.shape)),
        "has an update that is larger than its input",
    )
    if starts.data is None:
        return Update((whole, part, starts), (output,))
    firsts = np.clip(starts.data, 0, np.subtract(whole.shape, part.shape)).tolist()
    ranges = [range(first, first + size) for first, size in zip(firsts, part.shape, strict=True)]
    target = View.of(output)
    return copy(layer, [(View.of(whole), target), (View.of(part), target.take_each(ranges))])
