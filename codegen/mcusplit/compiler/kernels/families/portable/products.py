"""Convolutions, dense layers and matrix products."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from mcusplit.compiler.kernels import arguments as takes
from mcusplit.compiler.kernels.arguments import Argument, Scratch
from mcusplit.compiler.kernels.compressed import CompressedKernel, Tables, packed_indices
from mcusplit.compiler.kernels.declaration import Terms
from mcusplit.compiler.kernels.effort import Allowance
from mcusplit.compiler.kernels.families.portable.dispatch import calls
from mcusplit.compiler.kernels.footprints import Footprint
from mcusplit.compiler.kernels.step import Arguments, Call
from mcusplit.compiler.kernels.structs import (
    Ending,
    Strided,
    ending,
)
from mcusplit.compiler.kernels.walk import WalkKernel, plan_walk
from mcusplit.compiler.kernels.windows import Counts, WindowKernel, images_of, window_call
from mcusplit.ir.graph.lut import Lut
from mcusplit.ir.ops import matmul
from mcusplit.ir.ops.convolution import Convolution
from mcusplit.ir.ops.view import View

MAX_BLOCK_CHANNELS = 4
_ENDING = (takes.constant("biases", is_optional=True), takes.constant("scalings", is_optional=True))


@dataclass(frozen=True)
class Conv(WindowKernel):
    groups: int
    block: int
    finish: Ending
    is_expanded: bool = False

    name = "conv"
    parameters = (takes.output(), takes.source(), takes.constant("weights"), *_ENDING)

    def own_work(self, counts: Counts) -> Terms:
        return counts.work_in_blocks(self.block, counts.inputs // self.groups)

    def variant_words(self) -> list[str]:
        return ["depthwise"] if 1 < self.groups == self.window.input_channels else []

    def further_size_facts(self) -> list[str]:
        return [*super().further_size_facts(), *self.block_facts(self.block)]


@calls.register
def _(conv: Convolution) -> list[Call]:
    per_group = conv.output_channels // conv.groups
    block = MAX_BLOCK_CHANNELS
    # A block may not straddle two groups, unless each of its lanes has a group to itself.
    while conv.groups > 1 and per_group > 1 and per_group % block:
        block -= 1
    filters = conv.weights.reshape(conv.output_channels, -1)
    weights = np.concatenate(
        [filters[i : i + block].T.ravel() for i in range(0, len(filters), block)]
    )
    finish, biases, scalings = ending(conv.finish)
    kernel = Conv(images_of(conv), conv.groups, block, finish)
    return [window_call(kernel, conv, {"weights": weights, "biases": biases, "scalings": scalings})]


@dataclass(frozen=True)
class ConvLut(CompressedKernel[Conv]):
    name = "conv_lut"
    parameters = (
        takes.output(),
        takes.source(),
        takes.constant("indices"),
        takes.constant("tables"),
        *_ENDING,
        takes.scratch(),
    )
    loading_parameters = ("indices", "tables", "scratch")


def compressed_call(conv: Convolution, lut: Lut, _: Allowance | None) -> Call:
    channels = conv.output_channels
    block = min(MAX_BLOCK_CHANNELS, channels // 2)
    finish, biases, scalings = ending(conv.finish)
    plain = Conv(images_of(conv), 1, block, finish, is_expanded=True)
    kernel = ConvLut(plain, -(-channels // block), Tables.of(lut))
    blocks = [lut.indices[first : first + block].T for first in range(0, channels, block)]
    arguments: Arguments = {
        "indices": packed_indices(blocks, lut),
        "tables": lut.tables.ravel(),
        "biases": biases,
        "scalings": scalings,
        "scratch": Scratch(block * conv.weights[0].nbytes),
    }
    return window_call(kernel, conv, arguments)


@dataclass(frozen=True)
class MatMulKernel(WalkKernel):
    sizes: tuple[int, ...]
    left: Strided
    right: Strided
    output: Strided
    columns: int
    depth: int
    left_step: int
    right_step: int
    lanes: int
    finish: Ending

    name = "matmul"
    parameters = (takes.output(), takes.source("left"), takes.source("right"), *_ENDING)

    @property
    def values_per_output(self) -> int:
        return self.depth

    def work(self, rows: int) -> Terms:
        terms = super().work(rows)
        return terms | {"steps": terms["products"] / self.lanes}

    def footprint(self, parameter: str, arguments: Mapping[str, Argument]) -> Footprint | None:
        return None


@calls.register
def _(product: matmul.MatMul) -> list[Call]:
    *shape, depth = product.left.shape
    left, right = (view.axes(range(len(shape))) for view in (product.left, product.right))
    walk = plan_walk(left, right, View.of(product.output, shape))
    finish, biases, scalings = ending(product.finish)
    kernel = MatMulKernel(
        walk.sizes,
        left=walk.views[0],
        right=walk.views[1],
        output=walk.views[2],
        columns=shape[-1],
        depth=depth,
        left_step=product.left.strides[-1],
        right_step=product.right.strides[-1],
        lanes=math.gcd(walk.sizes[-1], MAX_BLOCK_CHANNELS),
        finish=finish,
    )
    tensors: Arguments = {"output": product.output, "left": left, "right": right}
    return [Call(kernel, kernel.rows, {**tensors, "biases": biases, "scalings": scalings})]


KERNELS = (Conv, ConvLut, MatMulKernel)
