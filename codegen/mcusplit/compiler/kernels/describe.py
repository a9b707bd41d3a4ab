"""Fills in the C structures that several kernels share."""

from dataclasses import asdict

import numpy as np

from mcusplit.compiler.kernels.step import Fields, fields
from mcusplit.ir.graph import Array, Tensor
from mcusplit.ir.ops.base import Clamp
from mcusplit.ir.ops.finish import Finish
from mcusplit.ir.ops.fixedpoint import Scaling
from mcusplit.ir.ops.window import Window


def operand(tensor: Tensor) -> Fields:
    return fields(type=tensor.dtype, zero_point=tensor.zero_point)


def clamp(bounds: Clamp) -> Fields:
    if isinstance(bounds.low, float):
        return fields(real_low=bounds.low, real_high=bounds.high)
    return fields(low=bounds.low, high=bounds.high)


def scaling(factor: Scaling | None) -> Fields:
    if factor is None:
        return fields()
    return fields(multiplier=factor.multiplier.item(), shift=factor.shift.item())


def window(shape: Window, source: Tensor, output: Tensor) -> Fields:
    input_pixels = shape.batches * shape.rows.input_size * shape.columns.input_size
    return fields(
        input=operand(source),
        output=operand(output),
        batches=shape.batches,
        input_channels=source.elements // input_pixels,
        output_channels=output.shape[-1],
        rows=fields(**asdict(shape.rows)),
        columns=fields(**asdict(shape.columns)),
    )


def finish(ending: Finish, channel_step: int = 1) -> tuple[Fields, Array | None, Array | None]:
    """The mcs_finish_t, its biases, and its table with the scaling of every so many channels."""
    one, table = ending.scaling, None
    if one is not None and one.shift.size > 1:
        table = np.stack([one.multiplier, one.shift], 1)[::channel_step].astype(np.int32)
        one = None
    has_biases = bool(ending.bias.any())
    description = fields(
        sum_type=ending.bias.dtype,
        has_biases=has_biases,
        per_channel=table is not None,
        scaling=scaling(one),
        zero_point=ending.zero_point,
        clamp=clamp(ending.clamp),
    )
    return description, ending.bias if has_biases else None, table
