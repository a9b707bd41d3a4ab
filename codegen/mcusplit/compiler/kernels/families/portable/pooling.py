"""Pooling: over all the rows of a window at once, or as its rows arrive so that none need be kept."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from mcusplit.compiler.kernels import arguments as takes
from mcusplit.compiler.kernels.arguments import Argument, Parameter, Role, Scratch, Space
from mcusplit.compiler.kernels.declaration import Terms
from mcusplit.compiler.kernels.families.portable.dispatch import calls
from mcusplit.compiler.kernels.footprints import Completed, Footprint, OwnRow
from mcusplit.compiler.kernels.step import Arguments, Call
from mcusplit.compiler.kernels.structs import (
    Bounds,
    Factor,
)
from mcusplit.compiler.kernels.windows import Counts, WindowKernel, images_of, window_call
from mcusplit.ir.graph import Tensor
from mcusplit.ir.ops import pooling

SUM_BYTES = 4


@dataclass(frozen=True)
class PoolKernel(WindowKernel):
    takes_maximum: bool
    clamp: Bounds

    name = "pool"
    parameters = (takes.output(), takes.source())
    pools = True

    @property
    def lanes(self) -> int:
        """As mcs_pool_lanes."""
        return math.gcd(self.window.output_channels, 4) if self.window.sliding.taps > 4 else 1

    def further_size_facts(self) -> list[str]:
        return [*super().further_size_facts(), f"lanes {self.lanes}"]

    def own_work(self, counts: Counts) -> Terms:
        return counts.work_in_blocks(self.lanes)

    def variant_words(self) -> list[str]:
        return ["takes_maximum"] if self.takes_maximum else []


def pool_call(pool: pooling.Pool, kind: type[PoolKernel] = PoolKernel) -> Call:
    return window_call(kind(images_of(pool), pool.takes_maximum, Bounds.of(pool.clamp)), pool, {})


@calls.register
def _(pool: pooling.Pool) -> list[Call]:
    return [pool_call(pool)]


@dataclass(frozen=True)
class Accumulate(WindowKernel):
    takes_maximum: bool
    is_reduction: bool = False
    is_sum: bool = False
    scaling: Factor | None = None
    clamp: Bounds | None = None

    name = "accumulate"
    parameters = (takes.output(), takes.source(), Parameter("sums", Role.ADDS_UP_IN, Space.ARENA))
    pools = True

    def footprint(self, parameter: str, arguments: Mapping[str, Argument]) -> Footprint | None:
        return Completed(self.window.rows) if parameter == "output" else OwnRow()

    def work(self, rows: int) -> Terms:
        return {}  # It is taken to cost what the step that it stands for does.

    def own_work(self, counts: Counts) -> Terms:
        return {}

    def variant_words(self) -> list[str]:
        return ["takes_maximum"] if self.takes_maximum else []

    def call(self, source: Tensor, output: Tensor) -> Call | None:
        """None where the sums would take more room than the rows."""
        rows = self.window.rows
        sums_bytes = SUM_BYTES * self.window.columns.output_size * self.window.output_channels
        if (
            sums_bytes
            >= (min(rows.taps, rows.input_size) - 1) * source.size_bytes // rows.input_size
        ):
            return None
        arguments: Arguments = {"output": output, "input": source, "sums": Scratch(sums_bytes)}
        return Call(self, rows.input_size, arguments)


def accumulating_call(pool: pooling.Pool) -> Call | None:
    """None where windows share rows."""
    rows = pool.window.rows
    if pool.window.batches > 1 or (rows.output_size > 1 and rows.stride < rows.taps):
        return None
    kernel = Accumulate(images_of(pool), pool.takes_maximum, clamp=Bounds.of(pool.clamp))
    return kernel.call(pool.sources[0], pool.output)


KERNELS = (Accumulate, PoolKernel)
