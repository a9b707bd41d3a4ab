"""Products of matrices that may both be computed at run time."""

from dataclasses import dataclass

import numpy as np

from mcusplit.ir.graph import FLOAT32, INT8, INT16, INT32, INT64, Array, Layer, Tensor
from mcusplit.ir.ops.base import (
    Clamp,
    Operation,
    broadcast_shape,
    operands,
    option,
    require,
    require_arithmetic,
    require_shape,
    scaling_for,
)
from mcusplit.ir.ops.finish import Finish, largest_shift_for
from mcusplit.ir.ops.view import View


@dataclass(frozen=True, eq=False)
class MatMul(Operation):
    left: View
    right: View
    """Both have the shape [..., row, column, depth]; their products are summed over the depth."""
    finish: Finish

    @property
    def macs(self) -> int:
        return self.output.elements * self.left.shape[-1]

    def run(self, *values: Array) -> list[Array]:
        dtype = FLOAT32 if self.output.dtype == FLOAT32 else INT64
        left, right = (
            view.over(value.astype(dtype) - dtype.type(view.tensor.zero_point))
            for view, value in zip((self.left, self.right), values, strict=True)
        )
        return [self.finish.apply(sum_of_products(left, right))]


def sum_of_products(left: Array, right: Array) -> Array:
    """Over the last axis, in order, so that float sums round as the kernels' do."""
    sums = left[..., 0] * right[..., 0]
    for index in range(1, left.shape[-1]):
        sums += left[..., index] * right[..., index]
    return np.asarray(sums)


def _product(left: View, right: View, output: Tensor, finish: Finish) -> MatMul:
    """`left` is [..., row, depth] and `right` is [..., column, depth]."""

    def with_axis(view: View, place: int) -> View:
        shape, strides = list(view.shape), list(view.strides)
        shape.insert(place, 1)
        strides.insert(place, 0)
        return View(view.tensor, tuple(shape), tuple(strides))

    left, right = with_axis(left, -1), with_axis(right, -2)
    shape = np.broadcast_shapes(left.shape, right.shape)
    return MatMul(
        (left.tensor, right.tensor),
        (output,),
        left.broadcast(shape),
        right.broadcast(shape),
        finish,
    )


def dense_as_matmul(source: Tensor, weights: Tensor, output: Tensor, finish: Finish) -> MatMul:
    require(
        weights.quantization is None or len(set(weights.quantization.zero_points.tolist())) == 1,
        "has weights with several zero points",
    )
    depth = weights.shape[1]
    return _product(
        View.of(source, (source.elements // depth, depth)), View.of(weights), output, finish
    )


def batch_matmul(layer: Layer) -> MatMul:
    left, right, output = operands(layer, 2)
    dtype = require_arithmetic([left, right, output])
    require(all(2 <= len(t.shape) <= 5 for t in (left, right)), "needs inputs of 2 to 5 axes")

    def depth_last(tensor: Tensor, swaps: bool) -> View:
        rank = len(tensor.shape)
        return View.of(tensor).axes(
            [*range(rank - 2), rank - 1, rank - 2] if swaps else range(rank)
        )

    rows = depth_last(left, option(layer, "adj_x", False))
    columns = depth_last(right, not option(layer, "adj_y", False))
    require(rows.shape[-1] == columns.shape[-1], f"cannot multiply {left.shape} by {right.shape}")
    batches = broadcast_shape(rows.shape[:-2], columns.shape[:-2])
    require_shape(output, (*batches, rows.shape[-2], columns.shape[-2]))
    sum_type, scaling = {INT8: INT32, INT16: INT64}.get(dtype, FLOAT32), None
    if dtype != FLOAT32:
        scaling = scaling_for(left.scale * right.scale / output.scale, largest_shift_for(sum_type))
    finish = Finish(
        np.zeros(columns.shape[-2], sum_type), scaling, output.zero_point, Clamp.of(output)
    )
    return _product(rows, columns, output, finish)
