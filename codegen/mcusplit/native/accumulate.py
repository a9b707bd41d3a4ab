"""Calls to the kernel that pools as its input rows arrive, so that none of them need be kept."""

import math

from mcusplit.graph import Tensor
from mcusplit.native import describe
from mcusplit.native.step import Arguments, Call, Fields, Scratch, fields
from mcusplit.ops.base import Clamp
from mcusplit.ops.pooling import Pool
from mcusplit.ops.reduction import Reduce
from mcusplit.ops.window import Axis, Window

SUM_BYTES = 4


def pool_call(pool: Pool) -> Call | None:
    """None where windows share rows, or where the sums would take more room than the rows."""
    window, rows, source = pool.window, pool.window.rows, pool.sources[0]
    if window.batches > 1 or (rows.output_size > 1 and rows.stride < rows.taps):
        return None
    settings = fields(takes_maximum=pool.takes_maximum, clamp=describe.clamp(pool.clamp))
    return _call(window, source, pool.output, source.shape[3], settings)


def reduce_call(reduce: Reduce) -> Call | None:
    """None unless all the axes that go come before those that stay."""
    source, output, kept = reduce.sources[0], reduce.output, reduce.kept
    steps = [step for size, step in zip(kept.shape, kept.strides, strict=True) if size > 1]
    sizes = [size for size in reduce.reduced.shape if size > 1]
    if reduce.function == "ARG_MAX" or not sizes or max(steps, default=0) >= output.elements:
        return None
    rows, columns = (Axis(size, 1, size) for size in (sizes[0], math.prod(sizes[1:])))
    settings = fields(
        takes_maximum=reduce.function == "REDUCE_MAX",
        is_reduction=True,
        is_sum=reduce.function == "SUM",
        scaling=describe.scaling(reduce.scaling),
        clamp=describe.clamp(Clamp.of(output)),
    )
    return _call(Window(1, rows, columns), source, output, output.elements, settings)


def _call(
    window: Window, source: Tensor, output: Tensor, channels: int, settings: Fields
) -> Call | None:
    rows, sums_bytes = window.rows, SUM_BYTES * window.columns.output_size * channels
    if sums_bytes >= (min(rows.taps, rows.input_size) - 1) * source.size_bytes // rows.input_size:
        return None
    shape = describe.window(window, source, output).with_member("output_channels", channels)
    arguments: Arguments = {"input": source, "sums": Scratch(sums_bytes, lasts=True)}
    description = settings.with_member("window", shape)
    return Call("accumulate", description, rows.input_size, output, arguments)
