"""Operators that reduce some axes to one value."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from mcusplit.ir.graph import BOOL, FLOAT32, INT32, INT64, Array, Layer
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

INDEXING = ("ARG_MAX", "ARG_MIN")
_UNSCALED: dict[str, Callable[[Array], Any]] = {
    "ARG_MAX": lambda runs: runs.argmax(1),
    "ARG_MIN": lambda runs: runs.argmin(1),
    "REDUCE_ALL": lambda runs: runs.all(1),
    "REDUCE_ANY": lambda runs: runs.any(1),
    "REDUCE_MAX": lambda runs: runs.max(1),
    "REDUCE_MIN": lambda runs: runs.min(1),
    "REDUCE_PROD": lambda runs: runs.cumprod(1)[:, -1],
}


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
        if self.function in _UNSCALED:
            return [_UNSCALED[self.function](runs)]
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
            for axis in integers(named, "axes", 1 if function in INDEXING else None)
        }
    )
    kept, reduced = (
        View.of(source).axes(each) for each in ([a for a in range(rank) if a not in axes], axes)
    )
    with_ones = [1 if axis in axes else size for axis, size in enumerate(source.shape)]
    require_shape(output, with_ones if option(layer, "keep_dims", False) else kept.shape)

    scaling = None
    if function in INDEXING:
        require_arithmetic([source])
        require_type([output], (INT32, INT64))
    elif function in ("REDUCE_ALL", "REDUCE_ANY", "REDUCE_PROD"):
        require_type([source, output], [FLOAT32 if function == "REDUCE_PROD" else BOOL])
    elif require_arithmetic([source, output]) != FLOAT32:
        if function in _UNSCALED:
            require_same_scale([source, output])
        else:
            scaling = scaling_for(source.scale / output.scale)
    if scaling and function == "MEAN":  # The division joins the multiplier.
        count = math.prod(reduced.shape)
        bits = min(count.bit_length() - 1, 31 + int(scaling.shift))
        scaling = Scaling((scaling.multiplier << bits) // count, scaling.shift - bits)
    return Reduce((source,), (output,), function, kept, reduced, scaling)


@dataclass(frozen=True, eq=False)
class RunningSum(Operation):
    """Along the middle axis of `shape`."""

    shape: tuple[int, int, int]
    is_exclusive: bool
    is_reversed: bool

    def run(self, *values: Array) -> list[Array]:
        order = slice(None, None, -1 if self.is_reversed else 1)
        sums = values[0].reshape(self.shape)[:, order].cumsum(1)
        if self.is_exclusive:
            sums = np.insert(sums[:, :-1], 0, 0, 1)
        return [sums[:, order]]


def running_sum(layer: Layer) -> RunningSum:
    source, named, output = operands(layer, 2)
    require_type([source, output], (FLOAT32, INT32))
    require_shape(output, source.shape)
    axis, shape = axis_of(integers(named, "axes", 1)[0], len(source.shape)), source.shape
    sizes = math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])
    flags = (bool(option(layer, name, False)) for name in ("exclusive", "reverse"))
    return RunningSum((source,), (output,), sizes, *flags)
