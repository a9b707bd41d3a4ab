"""Calls to the kernel that pools as its input rows arrive, so that none of them need be kept."""

from mcusplit.compiler.kernels import describe
from mcusplit.compiler.kernels.step import Arguments, Call, Fields, Scratch, fields
from mcusplit.ir.graph import Tensor
from mcusplit.ir.ops.pooling import Pool
from mcusplit.ir.ops.window import Window

SUM_BYTES = 4


def pool_call(pool: Pool) -> Call | None:
    """None where windows share rows, or where the sums would take more room than the rows."""
    window, rows, source = pool.window, pool.window.rows, pool.sources[0]
    if window.batches > 1 or (rows.output_size > 1 and rows.stride < rows.taps):
        return None
    settings = fields(takes_maximum=pool.takes_maximum, clamp=describe.clamp(pool.clamp))
    return accumulate_call(window, source, pool.output, source.shape[3], settings)


def accumulate_call(
    window: Window, source: Tensor, output: Tensor, channels: int, settings: Fields
) -> Call | None:
    rows, sums_bytes = window.rows, SUM_BYTES * window.columns.output_size * channels
    if sums_bytes >= (min(rows.taps, rows.input_size) - 1) * source.size_bytes // rows.input_size:
        return None
    shape = describe.window(window, source, output).with_member("output_channels", channels)
    arguments: Arguments = {"input": source, "sums": Scratch(sums_bytes, lasts=True)}
    description = settings.with_member("window", shape)
    return Call("accumulate", description, rows.input_size, output, arguments)
