"""Fills in the C structures that several kernels share."""

from dataclasses import asdict

from mcusplit.graph import FLOAT32, Tensor
from mcusplit.native.step import Fields, fields
from mcusplit.ops.base import Clamp
from mcusplit.ops.fixedpoint import Scaling
from mcusplit.ops.window import Window


def operand(tensor: Tensor) -> Fields:
    return fields(type=tensor.dtype, zero_point=tensor.zero_point)


def clamp(bounds: Clamp, output: Tensor) -> Fields:
    if output.dtype == FLOAT32:
        return fields(real_low=bounds.low, real_high=bounds.high)
    return fields(low=bounds.low, high=bounds.high)


def scaling(factor: Scaling) -> Fields:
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
