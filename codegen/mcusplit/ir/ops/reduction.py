"""Operators that reduce some axes to one value."""

import math
from dataclasses import dataclass

import numpy as np

from mcusplit.ir.graph import FLOAT32, INT32, INT64, Array, Layer
from mcusplit.ir.ops.base import (
    Clamp,
    Operation,
    axis_of,
    centred,
    integers,
    operands,
    option,
    require_arithmetic,
    require_shape,
    require_type,
    scaling_for,
)
from mcusplit.ir.ops.fixedpoint import Scaling, wrap_int32
from mcusplit.ir.ops.movement import require_same_scale
from mcusplit.ir.ops.view import View


@dataclass(frozen=True, eq=False)
class Reduce(Operation):
    function: str
    kept: View
    reduced: View
    """The input along the axes that stay, and along those that go."""
    scaling: Scaling | None

    def run(self, *values: Array) -> list[Array]:
        source = self.sources[0]
        both = View(
            source, self.kept.shape + self.reduced.shape, self.kept.strides + self.reduced.strides
        )
        runs = both.over(values[0]).reshape(self.output.elements, -1)
        if self.function == "ARG_MAX":
            return [runs.argmax(1)]
        if self.function == "REDUCE_MAX":
            return [runs.max(1)]
        if self.scaling is None:
            sums = runs.cumsum(1)[:, -1]  # Unlike sum(), it adds in order.
            return [sums / np.float32(runs.shape[1]) if self.function == "MEAN" else sums]
        steps = self.scaling.apply(centred(runs, source).sum(1))
        return [Clamp.of(self.output).apply(wrap_int32(steps + self.output.zero_point))]


def reduce(layer: Layer) -> Reduce:
    source, named, output = operands(layer, 2)
    function, rank = layer.operator, len(source.shape)
    axes = sorted(
        {
            axis_of(axis, rank)
            for axis in integers(named, "axes", 1 if function == "ARG_MAX" else None)
        }
    )
    kept, reduced = (
        View.of(source).axes(each) for each in ([a for a in range(rank) if a not in axes], axes)
    )
    with_ones = [1 if axis in axes else size for axis, size in enumerate(source.shape)]
    require_shape(output, with_ones if option(layer, "keep_dims", False) else kept.shape)

    scaling = None
    if function == "ARG_MAX":
        require_arithmetic([source])
        require_type([output], (INT32, INT64))
    elif require_arithmetic([source, output]) != FLOAT32:
        if function == "REDUCE_MAX":
            require_same_scale([source, output])
        else:
            scaling = scaling_for(source.scale / output.scale)
    if scaling and function == "MEAN":  # The division joins the multiplier.
        count = math.prod(reduced.shape)
        bits = min(count.bit_length() - 1, 31 + int(scaling.shift))
        scaling = Scaling((scaling.multiplier << bits) // count, scaling.shift - bits)
    return Reduce((source,), (output,), function, kept, reduced, scaling)
