"""Describes loops over several tensors for firmware/kernels/mcs_walk.h."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from mcusplit.graph import Tensor
from mcusplit.native import describe
from mcusplit.native.step import Fields, fields
from mcusplit.ops.base import require

ROW_AXES = 2
INNER_AXES = 4


@dataclass(frozen=True)
class View:
    """Element [i, j, ...] of a walk is the tensor's element start + i * strides[0] + ..."""

    tensor: Tensor
    strides: tuple[int, ...]
    start: int = 0

    @staticmethod
    def broadcast(tensor: Tensor, shape: Sequence[int]) -> "View":
        own = (1,) * (len(shape) - len(tensor.shape)) + tensor.shape
        return View(tensor, tuple(math.prod(own[i + 1 :]) * (own[i] > 1) for i in range(len(own))))


@dataclass(frozen=True)
class Walk:
    sizes: tuple[int, ...]
    views: tuple[Fields, ...]

    @property
    def rows(self) -> int:
        return math.prod(self.sizes[:ROW_AXES])

    @property
    def loops(self) -> int:
        return sum(size > 1 for size in self.sizes)


_Axis = tuple[int, tuple[int, ...]]


def plan_walk(shape: Sequence[int], views: Sequence[View]) -> Walk:
    axes = [(size, tuple(view.strides[i] for view in views)) for i, size in enumerate(shape)]
    # A row of an NHWC image is its last two axes.
    boundary = min(max(len(axes) - 2, 0), ROW_AXES)
    outer, inner = _merge(axes[:boundary]), _merge(axes[boundary:])
    require(len(inner) <= INNER_AXES, f"moves along more than {ROW_AXES + INNER_AXES} axes")
    unit = (1, (0,) * len(views))
    axes = [unit] * (ROW_AXES - len(outer)) + outer + [unit] * (INNER_AXES - len(inner)) + inner
    return Walk(
        tuple(size for size, _ in axes),
        tuple(
            fields(
                operand=describe.operand(view.tensor),
                start=view.start,
                strides=tuple(strides[index] for _, strides in axes),
            )
            for index, view in enumerate(views)
        ),
    )


def _merge(axes: list[_Axis]) -> list[_Axis]:
    """Drops axes of one element, and joins neighbours that every tensor runs through evenly."""
    merged: list[_Axis] = []
    for size, strides in axes:
        if size == 1:
            continue
        if merged and merged[-1][1] == tuple(stride * size for stride in strides):
            merged[-1] = (merged[-1][0] * size, strides)
        else:
            merged.append((size, strides))
    return merged
