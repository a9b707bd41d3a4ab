"""Kernels for comparisons, logic and choices, and for arithmetic on numbers with no scale."""

from dataclasses import dataclass

from mcusplit.compiler.kernels import arguments as takes
from mcusplit.compiler.kernels.families.portable.dispatch import calls
from mcusplit.compiler.kernels.step import Call
from mcusplit.compiler.kernels.structs import Factor, Strided
from mcusplit.compiler.kernels.walk import WalkKernel, as_large, plan_walk
from mcusplit.ir.graph import BOOL
from mcusplit.ir.ops.pairwise import Pairwise, Select
from mcusplit.ir.ops.view import View


@dataclass(frozen=True)
class PairwiseKernel(WalkKernel):
    function: str
    sizes: tuple[int, ...]
    left: Strided
    right: Strided
    output: Strided
    takes_truths: bool
    is_scaled: bool
    left_scaling: Factor | None = None
    right_scaling: Factor | None = None

    name = "pairwise"
    parameters = (takes.output(), takes.source("left"), takes.source("right"))


@calls.register
def _(operation: Pairwise) -> list[Call]:
    (left, right), output = operation.sources, operation.output
    walk = plan_walk(*(View.of(t).broadcast(output.shape) for t in (left, right, output)))
    first, second, result = walk.views
    kernel = PairwiseKernel(
        f"PAIR_{operation.function}",
        walk.sizes,
        first,
        second,
        result,
        left.dtype == BOOL,
        bool(operation.scalings),
        *map(Factor.of, operation.scalings),
    )
    arguments = {"output": output, "left": left, "right": right}
    return [Call(kernel, kernel.rows, arguments, as_large(output, left, right))]


@dataclass(frozen=True)
class SelectKernel(WalkKernel):
    sizes: tuple[int, ...]
    condition: Strided
    chosen: Strided
    other: Strided
    output: Strided

    name = "select"
    parameters = (takes.output(), *map(takes.source, ("condition", "chosen", "other")))


@calls.register
def _(operation: Select) -> list[Call]:
    (condition, chosen, other), output = operation.sources, operation.output
    views = [View.of(condition, operation.condition_shape), *map(View.of, (chosen, other, output))]
    walk = plan_walk(*(view.broadcast(output.shape) for view in views))
    kernel = SelectKernel(walk.sizes, *walk.views)
    arguments = {"output": output, "condition": condition, "chosen": chosen, "other": other}
    return [Call(kernel, kernel.rows, arguments, as_large(output, chosen, other))]


KERNELS = (PairwiseKernel, SelectKernel)
