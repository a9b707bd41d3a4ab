"""Kernels that walk several tensors in step, as firmware/kernels/mcs_walk.h does."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from mcusplit.compiler.kernels.arguments import Argument
from mcusplit.compiler.kernels.declaration import Kernel, Terms
from mcusplit.compiler.kernels.footprints import Footprint, Walked
from mcusplit.compiler.kernels.step import Step
from mcusplit.compiler.kernels.structs import Operand, Strided
from mcusplit.ir.graph import Tensor
from mcusplit.ir.ops.view import View

ROW_AXES = 2
INNER_AXES = 4


class WalkKernel(Kernel):
    """It has these sizes, and for each tensor a `Strided` member of its parameter's name."""

    sizes: tuple[int, ...]

    @property
    def rows(self) -> int:
        return math.prod(self.sizes[:ROW_AXES])

    @property
    def views(self) -> dict[str, Strided]:
        """By parameter."""
        named = ((each.name, vars(self).get(each.name)) for each in self.parameters)
        return {name: member for name, member in named if isinstance(member, Strided)}

    @property
    def values_per_output(self) -> int:
        return 1

    def footprint(self, parameter: str, arguments: Mapping[str, Argument]) -> Footprint | None:
        return Walked(self.sizes, self.views[parameter].strides)

    def work(self, rows: int) -> Terms:
        outputs = math.prod(self.sizes)
        return {
            "calls": 1,
            "rows": rows,
            "runs": outputs / self.sizes[-1],
            "outputs": outputs,
            "products": outputs * self.values_per_output,
        }


@dataclass(frozen=True)
class Walk:
    sizes: tuple[int, ...]
    views: tuple[Strided, ...]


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
            Strided(Operand.of(view.tensor), tuple(strides[index] for _, strides in axes))
            for index, view in enumerate(views)
        ),
    )


def in_rows(step: Step) -> Step:
    """A walk over a sequence, such as [1, time, channels], is one row. This parts it by time."""
    kernel = step.kernel
    if not isinstance(kernel, WalkKernel) or step.rows > 1 or not step.outputs:
        return step
    sizes = list(kernel.sizes)
    axis = next((axis for axis, size in enumerate(sizes) if size > 1), None)
    if axis is None:
        return step
    rows = row_count(step.outputs[0])
    if sizes[axis] % rows:
        rows = sizes[axis] if math.prod(sizes[axis + 1 :]) > 1 else 1
    sizes[1], sizes[axis] = rows, sizes[axis] // rows
    changes: dict[str, Any] = {"sizes": tuple(sizes)}
    for name, view in kernel.views.items():
        strides = list(view.strides)
        strides[1] = strides[axis] * sizes[axis]
        changes[name] = replace(view, strides=tuple(strides))
    return replace(step, kernel=replace(kernel, **changes), rows=rows)


def as_large(output: Tensor, *sources: Tensor) -> tuple[Tensor, ...]:
    """Those that a kernel which works value by value may write its output over."""
    return tuple(
        t for t in sources if (t.elements, t.size_bytes) == (output.elements, output.size_bytes)
    )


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
