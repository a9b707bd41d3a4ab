"""Reductions, and the ways for one to take its input a row at a time."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import groupby
from typing import NamedTuple

from mcusplit.compiler.kernels import arguments as takes
from mcusplit.compiler.kernels.arguments import Argument
from mcusplit.compiler.kernels.declaration import Kernel, Terms
from mcusplit.compiler.kernels.families.portable.dispatch import calls
from mcusplit.compiler.kernels.families.portable.pooling import Accumulate
from mcusplit.compiler.kernels.footprints import Footprint, OwnRow, Walked
from mcusplit.compiler.kernels.step import Call
from mcusplit.compiler.kernels.structs import (
    Bounds,
    Factor,
    Images,
    Operand,
    Strided,
)
from mcusplit.compiler.kernels.walk import WalkKernel, plan_walk
from mcusplit.ir.ops import reduction
from mcusplit.ir.ops.base import Clamp
from mcusplit.ir.ops.view import View
from mcusplit.ir.ops.window import Axis, Window

_POOLED = ("MEAN", "REDUCE_MAX", "SUM")
_CLAMPED = (*_POOLED, "REDUCE_MIN")


@dataclass(frozen=True)
class ReduceKernel(WalkKernel):
    function: str
    sizes: tuple[int, ...]
    reduced_sizes: tuple[int, ...]
    input: Strided
    reduced: Strided
    output: Strided
    scaling: Factor
    clamp: Bounds | None

    name = "reduce"
    parameters = (takes.output(), takes.source())

    @property
    def values_per_output(self) -> int:
        return math.prod(self.reduced_sizes)

    def footprint(self, parameter: str, arguments: Mapping[str, Argument]) -> Footprint | None:
        if parameter == "output":
            return Walked(self.sizes, self.output.strides)
        further = tuple(zip(self.reduced_sizes, self.reduced.strides, strict=True))
        return Walked(self.sizes, self.input.strides, further)


@calls.register
def _(reduce: reduction.Reduce) -> list[Call]:
    return [_call(reduce)]


def _call(reduce: reduction.Reduce, row_axes: int | None = None) -> Call:
    walk = plan_walk(reduce.kept, View.of(reduce.output, reduce.kept.shape), row_axes=row_axes)
    inner = plan_walk(reduce.reduced, row_axes=0)
    kernel = ReduceKernel(
        reduce.function,
        walk.sizes,
        inner.sizes,
        input=walk.views[0],
        reduced=inner.views[0],
        output=walk.views[1],
        scaling=Factor.of(reduce.scaling),
        clamp=Bounds.of(Clamp.of(reduce.output)) if reduce.function in _CLAMPED else None,
    )
    return Call(kernel, kernel.rows, {"output": reduce.output, "input": reduce.kept})


class _InputAxis(NamedTuple):
    stride: int
    size: int
    goes: bool


def row_call(reduce: reduction.Reduce) -> Call | None:
    """None where it must see all of its input at once."""
    shape = reduce.sources[0].shape
    axes = sorted(
        (
            _InputAxis(stride, size, goes)
            for view, goes in ((reduce.kept, False), (reduce.reduced, True))
            for size, stride in zip(view.shape, view.strides, strict=True)
            if size > 1
        ),
        reverse=True,
    )
    # Rows are counted through all the images of a batch.
    row_axes = 2 if len(shape) >= 4 and min(shape[:2]) > 1 else 1
    if any(axis.goes for axis in axes[:row_axes]):
        return _across_rows(reduce, axes, row_axes) if reduce.function in _POOLED else None
    if len(axes) <= row_axes:
        return None
    kept = reduce.kept.axes([axis for axis, size in enumerate(reduce.kept.shape) if size > 1])
    return _call(replace(reduce, kept=kept), row_axes)


def _across_rows(reduce: reduction.Reduce, axes: list[_InputAxis], row_axes: int) -> Call | None:
    """As pooling, whose axes stay, go, stay, go and stay in turn: the rows and their taps, the columns
    and theirs, and the channels."""
    for count in (row_axes, 1, *range(row_axes + 1, len(axes))):
        rows = _sizes_in_turn(axes[:count], (False, True))
        within_row = _sizes_in_turn(axes[count:], (False, True, False))
        if rows and within_row:
            (columns, taps, _), source = within_row, reduce.sources[0]
            window = Window(1, _pooling(*rows), _pooling(columns, taps))
            kernel = Accumulate(
                Images.of(window, source, reduce.output),
                takes_maximum=reduce.function == "REDUCE_MAX",
                is_reduction=True,
                is_sum=reduce.function == "SUM",
                scaling=Factor.of(reduce.scaling),
                clamp=Bounds.of(Clamp.of(reduce.output)),
            )
            return kernel.call(source, reduce.output)
    return None


def _sizes_in_turn(axes: list[_InputAxis], turns: tuple[bool, ...]) -> list[int] | None:
    """The size of the neighbouring axes that go, or stay, for each turn; None if any are left over."""
    runs = [
        (goes, math.prod(axis.size for axis in run))
        for goes, run in groupby(axes, lambda axis: axis.goes)
    ]
    sizes = [runs.pop()[1] if runs and runs[-1][0] == goes else 1 for goes in reversed(turns)]
    return None if runs else sizes[::-1]


def _pooling(outputs: int, taps: int) -> Axis:
    return Axis(outputs * taps, outputs, taps, taps if outputs > 1 else 1)


@dataclass(frozen=True)
class RunningSumKernel(Kernel):
    input: Operand
    output: Operand
    length: int
    depth: int
    is_exclusive: bool
    is_reversed: bool

    name = "running_sum"
    parameters = (takes.output(), takes.source())

    def footprint(self, parameter: str, arguments: Mapping[str, Argument]) -> Footprint | None:
        return OwnRow()

    def work(self, rows: int) -> Terms:
        runs = rows * self.depth
        return {"calls": 1, "rows": rows, "runs": runs, "outputs": runs * self.length}


@calls.register
def _(layer: reduction.RunningSum) -> list[Call]:
    source, output, (rows, length, depth) = layer.sources[0], layer.output, layer.shape
    ends = Operand.of(source), Operand.of(output)
    kernel = RunningSumKernel(*ends, length, depth, layer.is_exclusive, layer.is_reversed)
    return [Call(kernel, rows, {"output": output, "input": source}, (source,))]


KERNELS = (ReduceKernel, RunningSumKernel)
