"""Describes loops over several tensors for firmware/kernels/mcs_walk.h."""

import math
from dataclasses import dataclass, replace

from mcusplit.compiler.kernels import describe
from mcusplit.compiler.kernels.step import Fields, Step, fields
from mcusplit.ir.graph import Tensor
from mcusplit.ir.ops.view import View

ROW_AXES = 2
INNER_AXES = 4


@dataclass(frozen=True)
class Walk:
    sizes: tuple[int, ...]
    views: tuple[Fields, ...]

    @property
    def rows(self) -> int:
        return math.prod(self.sizes[:ROW_AXES])


_Axis = tuple[int, tuple[int, ...]]


def plan_walk(*views: View, row_axes: int | None = None) -> Walk:
    """The views have one shape, of no more axes than a walk has."""
    shape = views[0].shape
    axes = [(size, tuple(view.strides[i] for view in views)) for i, size in enumerate(shape)]
    # A row of an NHWC image is its last two axes.
    boundary = min(max(len(axes) - 2, 0), ROW_AXES) if row_axes is None else row_axes
    outer, inner = _merge(axes[:boundary]), _merge(axes[boundary:])
    assert len(inner) <= INNER_AXES
    unit = (1, (0,) * len(views))
    axes = [unit] * (ROW_AXES - len(outer)) + outer + [unit] * (INNER_AXES - len(inner)) + inner
    return Walk(
        tuple(size for size, _ in axes),
        tuple(
            fields(
                operand=describe.operand(view.tensor),
                strides=tuple(strides[index] for _, strides in axes),
            )
            for index, view in enumerate(views)
        ),
    )


def in_rows(step: Step) -> Step:
    """A walk over a sequence, such as [1, time, channels], is one row. This parts it by time."""
    description = step.kernel.description
    members = description.members()
    sizes = [members[f"sizes.{axis}"] for axis in range(ROW_AXES + INNER_AXES)]
    if step.rows > 1 or not step.outputs or math.prod(sizes) <= 1:
        return step
    axis = next(axis for axis, size in enumerate(sizes) if size > 1)
    rows = row_count(step.outputs[0])
    if sizes[axis] % rows:
        rows = sizes[axis] if math.prod(sizes[axis + 1 :]) > 1 else 1
    sizes[1], sizes[axis] = rows, sizes[axis] // rows
    description = description.with_member("sizes", tuple(sizes))
    for name in (name for name, _ in description.items if f"{name}.operand.type" in members):
        strides = [members[f"{name}.strides.{each}"] for each in range(len(sizes))]
        strides[1] = strides[axis] * sizes[axis]
        description = description.with_member(f"{name}.strides", tuple(strides))
    return replace(step, kernel=replace(step.kernel, description=description), rows=rows)


def row_count(tensor: Tensor) -> int:
    """Its first axis above one, unless that is also its last."""
    return next((size for size in tensor.shape[:-1] if size > 1), 1)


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
