"""Kernels that work value by value, or vector by vector, and in place."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from mcusplit.compiler.kernels import arguments as takes
from mcusplit.compiler.kernels.arguments import Argument
from mcusplit.compiler.kernels.declaration import Kernel, Terms
from mcusplit.compiler.kernels.families.portable.dispatch import calls
from mcusplit.compiler.kernels.families.portable.linear import Linear, find_linear
from mcusplit.compiler.kernels.footprints import Footprint, OwnRow
from mcusplit.compiler.kernels.step import Arguments, Call
from mcusplit.compiler.kernels.structs import (
    Bounds,
    Factor,
    Operand,
    Strided,
    plain_number,
)
from mcusplit.compiler.kernels.walk import WalkKernel, as_large, plan_walk
from mcusplit.ir.graph import FLOAT32, INT8, Array, DType
from mcusplit.ir.ops import binary, unary
from mcusplit.ir.ops.base import Clamp, Domain
from mcusplit.ir.ops.normalization import LogSoftmax8, Normalization, Softmax8, Softmax16
from mcusplit.ir.ops.transcendental import SIGMOID_TABLE
from mcusplit.ir.ops.view import View

# With fewer values, a table of 256 bytes is not worth its flash.
FEWEST_LOOKED_UP = 512


@dataclass(frozen=True)
class BinaryKernel(WalkKernel):
    function: str
    sizes: tuple[int, ...]
    left: Strided
    right: Strided
    output: Strided
    headroom_bits: int = 0
    left_scaling: Factor | None = None
    right_scaling: Factor | None = None
    result_scaling: Factor | None = None
    linear: Linear | None = None
    clamp: Bounds | None = None

    name = "binary"
    parameters = (takes.output(), takes.source("left"), takes.source("right"))


def binary_kernel(
    operation: binary.Binary, kind: type[BinaryKernel] = BinaryKernel
) -> BinaryKernel:
    output, clamp = operation.output, Bounds.of(operation.clamp)
    walk = plan_walk(*(View.of(t).broadcast(output.shape) for t in (*operation.sources, output)))
    if linear := find_linear(operation):
        left, right, result = (
            replace(view, operand=replace(view.operand, zero_point=0)) for view in walk.views
        )
        return kind("LINEAR", walk.sizes, left, right, result, linear=linear, clamp=clamp)
    left, right, result = walk.views
    return kind(
        operation.function,
        walk.sizes,
        left,
        right,
        result,
        operation.headroom_bits,
        Factor.of(operation.left),
        Factor.of(operation.right),
        Factor.of(operation.result),
        clamp=clamp,
    )


def binary_call(operation: binary.Binary, kernel: BinaryKernel) -> Call:
    (left, right), output = operation.sources, operation.output
    arguments = {"output": output, "left": left, "right": right}
    return Call(kernel, kernel.rows, arguments, as_large(output, left, right))


@calls.register
def _(operation: binary.Binary) -> list[Call]:
    lookup = _as_lookup(operation)
    return calls(lookup) if lookup else [binary_call(operation, binary_kernel(operation))]


def _as_lookup(operation: binary.Binary) -> unary.Lookup | None:
    """With one constant, an int8 layer is a function of its other operand."""
    variables = [t for t in operation.sources if t.data is None or t.elements > 1]
    output = operation.output
    if (
        [t.shape for t in variables] != [output.shape]
        or output.dtype != INT8
        or output.elements < FEWEST_LOOKED_UP
        or operation.function not in ("ADD", "MUL", "SQUARED_DIFFERENCE", "SUB")
    ):
        return None
    every = np.arange(-128, 128, dtype=INT8)
    operands = (every if t in variables else np.asarray(t.data).ravel() for t in operation.sources)
    return unary.Lookup((variables[0],), (output,), operation.function, *operation.run(*operands))


@dataclass(frozen=True)
class UnaryKernel(WalkKernel):
    sizes: tuple[int, ...]
    input: Strided
    output: Strided
    function: str
    above: Factor | None = None
    below: Factor | None = None
    negates_below: bool = False
    factor: float | None = None
    clamp: Bounds | None = None

    name = "unary"
    parameters = (takes.output(), takes.source(), takes.constant("table", is_optional=True))


@calls.register
def _(operation: unary.Unary) -> list[Call]:
    source, output = operation.sources[0], operation.output
    kernel, table = _unary_kernel(operation)
    arguments: Arguments = {"output": output, "input": source, "table": table}
    return [Call(kernel, kernel.rows, arguments, as_large(output, source))]


def _unary_kernel(operation: unary.Unary) -> tuple[UnaryKernel, Array | None]:
    source, output = operation.sources[0], operation.output
    walk = plan_walk(View.of(source), View.of(output))
    kernel = functools.partial(UnaryKernel, walk.sizes, walk.views[0], walk.views[1])
    if isinstance(operation, unary.RealUnary):
        return kernel(operation.function, factor=operation.slope), None
    if isinstance(operation, unary.Convert):
        factor = {"QUANTIZE": output.scale, "DEQUANTIZE": source.scale}.get(operation.function)
        bounds = Bounds.of(Clamp.of(output)) if source.dtype == FLOAT32 else None
        return kernel(operation.function, factor=factor, clamp=bounds), None
    if source.dtype.itemsize == 1:
        (table,) = operation.run(np.arange(256, dtype=np.uint8).view(source.dtype))
        return kernel("LOOKUP"), table.astype(output.dtype)
    if isinstance(operation, unary.Sigmoid16):
        above = Factor(operation.multiplier, operation.shift)
        return kernel(f"{operation.function}16", above), SIGMOID_TABLE
    assert isinstance(operation, unary.Rescale)
    return kernel(
        "RESCALE_MAGNITUDE" if operation.function == "ABS" else "RESCALE",
        Factor.of(operation.above),
        Factor.of(operation.below),
        operation.negates_below,
        clamp=Bounds.of(operation.clamp),
    ), None


@dataclass(frozen=True)
class Normalize(Kernel):
    function: str
    input: Operand
    output: Operand
    depth: int
    beta: float | None
    scaling: Factor
    reach: int = plain_number()
    clamp: Bounds | None = None

    name = "normalize"
    parameters = (
        takes.output(),
        takes.source(),
        takes.constant("exponentials", is_optional=True),
        takes.constant("reciprocals", is_optional=True),
    )

    def footprint(self, parameter: str, arguments: Mapping[str, Argument]) -> Footprint | None:
        return OwnRow()

    def work(self, rows: int) -> Terms:
        return {"calls": 1, "rows": rows, "outputs": rows * self.depth}


@calls.register
def _(layer: Normalization) -> list[Call]:
    source, output = layer.sources[0], layer.output
    kernel = Normalize(
        layer.function,
        Operand.of(source),
        Operand.of(output),
        depth=output.shape[-1],
        beta=layer.beta if output.dtype == FLOAT32 else None,
        scaling=Factor.of(layer.scaling if isinstance(layer, LogSoftmax8 | Softmax16) else None),
        reach=layer.reach if isinstance(layer, LogSoftmax8) else 0,
        clamp=Bounds.of(Clamp.of(output)),
    )
    exponentials = reciprocals = None
    if isinstance(layer, Softmax8):
        exponentials = layer.exponentials.astype(np.int32)
    elif isinstance(layer, Softmax16):
        exponentials = layer.exponentials.astype(np.int16)
        reciprocals = layer.reciprocals.astype(np.int16)
    arguments: Arguments = {
        "output": output,
        "input": source,
        "exponentials": exponentials,
        "reciprocals": reciprocals,
    }
    return [Call(kernel, output.elements // kernel.depth, arguments, as_large(output, source))]


@dataclass(frozen=True)
class Require(Kernel):
    type: DType
    elements: int
    low: int = plain_number()
    high: int = plain_number()
    excludes: bool = False

    name = "require"
    parameters = (takes.source(),)

    def work(self, rows: int) -> Terms:
        return {}  # It is timed with the layer that it guards.


def check_call(domain: Domain) -> Call | None:
    """None where no stored value can be outside the domain. Floats just become NaN."""
    tensor = domain.tensor
    if tensor.dtype == FLOAT32 or tensor.data is not None:
        return None
    limits = np.iinfo(tensor.dtype)
    low, high = int(max(domain.low, limits.min)), int(min(domain.high, limits.max))
    if domain.excluded is not None:
        low = high = int(domain.excluded)
    if (low, high) == (limits.min, limits.max):
        return None
    kernel = Require(tensor.dtype, tensor.elements, low, high, domain.excluded is not None)
    return Call(kernel, 1, {"input": tensor})


KERNELS = (BinaryKernel, Normalize, Require, UnaryKernel)
