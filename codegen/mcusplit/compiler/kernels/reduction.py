"""The ways for a reduction to take its input a row at a time."""

import math
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

from mcusplit.compiler.kernels import describe
from mcusplit.compiler.kernels.accumulate import accumulate_call
from mcusplit.compiler.kernels.portable import reduce_call
from mcusplit.compiler.kernels.step import Call, fields
from mcusplit.ir.ops.base import Clamp
from mcusplit.ir.ops.reduction import Reduce
from mcusplit.ir.ops.window import Axis, Window


class _InputAxis(NamedTuple):
    stride: int
    size: int
    goes: bool


def row_call(reduce: Reduce) -> Call | None:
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
        return None if reduce.function == "ARG_MAX" else _across_rows(reduce, axes, row_axes)
    if len(axes) <= row_axes:
        return None
    kept = reduce.kept.axes([axis for axis, size in enumerate(reduce.kept.shape) if size > 1])
    return reduce_call(replace(reduce, kept=kept), row_axes)


def _across_rows(reduce: Reduce, axes: list[_InputAxis], row_axes: int) -> Call | None:
    """As pooling, whose axes stay, go, stay, go and stay in turn: the rows and their taps, the columns
    and theirs, and the channels."""
    for count in (row_axes, 1, *range(row_axes + 1, len(axes))):
        rows = _sizes_in_turn(axes[:count], (False, True))
        within_row = _sizes_in_turn(axes[count:], (False, True, False))
        if rows and within_row:
            columns, taps, channels = within_row
            window = Window(1, _pooling(*rows), _pooling(columns, taps))
            settings = fields(
                takes_maximum=reduce.function == "REDUCE_MAX",
                is_reduction=True,
                is_sum=reduce.function == "SUM",
                scaling=describe.scaling(reduce.scaling),
                clamp=describe.clamp(Clamp.of(reduce.output)),
            )
            return accumulate_call(window, reduce.sources[0], reduce.output, channels, settings)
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
