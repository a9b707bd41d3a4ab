"""The 256 outputs of each curved int8 function, with the arithmetic of its judge."""

from collections.abc import Callable

import numpy as np

from mcusplit.ir.graph import Array, Tensor
from mcusplit.ir.ops import fixedpoint as fx
from mcusplit.ir.ops import transcendental
from mcusplit.ir.ops.base import require, scaling_for

_exp = transcendental.as_single(np.exp)
_ROUNDED: dict[str, Callable[[Array], Array]] = {
    "EXP": np.exp,
    "GELU": transcendental.gelu,
    "GELU_TANH": transcendental.gelu_by_tanh,
    "LOG": lambda x: np.log(np.maximum(x, 1e-38)),
}


def table(function: str, source: Tensor, output: Tensor) -> Array:
    steps = np.arange(-128, 128) - source.zero_point
    source_scale, output_scale = np.float32(source.scale), np.float32(output.scale)
    if function in ("LOGISTIC", "TANH"):
        require(
            function == "TANH" or output.zero_point == -128, "needs an output zero point of -128"
        )
        return np.clip(_sigmoid(function, steps, source.scale), -128, 127)
    real = steps.astype(np.float32) * source_scale
    if function == "HARD_SWISH":
        result = _hard_swish(steps, source.scale, output.scale)
    elif function == "RSQRT":
        result = _inverse_root(steps, source.scale, output.scale)
    elif function == "SQRT":
        result = np.trunc(np.sqrt(np.maximum(real, 0)) / output_scale)
    elif function == "ELU":
        result = fx.round_half_away(np.where(real < 0, _exp(real) - 1, real) * (1 / output_scale))
    elif function in _ROUNDED:
        curve = transcendental.as_single(_ROUNDED[function])(real)
        result = fx.round_half_away(curve * (1 / output_scale))
    else:  # No runtime has int8 NEG or SQUARE; this is what converters write in their place.
        result = fx.round_half_away((-real if function == "NEG" else real * real) / output_scale)
    return np.asarray(np.clip(np.nan_to_num(result) + output.zero_point, -128, 127), np.int64)


def _sigmoid(function: str, steps: Array, scale: float) -> Array:
    scaling = scaling_for(scale * 2**27, largest_shift=62)
    require(scaling.shift >= 0, "has an input scale that is far too small")
    reach = (15 << 27) >> int(scaling.shift)
    inside = scaling.apply(np.where(np.abs(steps) < reach, steps, 0))
    if function == "TANH":
        curve = fx.shift_right_rounded(transcendental.tanh(inside), 24)
    else:
        curve = fx.shift_right_rounded(transcendental.logistic(inside), 23) - 128
    return np.select([steps <= -reach, steps >= reach], [-128, 127], curve)


def _inverse_root(steps: Array, source_scale: float, output_scale: float) -> Array:
    extra_bits = 20
    scaling = scaling_for(1 / (np.sqrt(source_scale) * output_scale), extra_bits)
    root = transcendental.inverse_root(np.maximum(steps, 1))
    raised = fx.Scaling(root.multiplier, root.shift + extra_bits).apply(1)
    return np.where(
        steps > 0, fx.Scaling(scaling.multiplier, scaling.shift - extra_bits).apply(raised), 255
    )


def _hard_swish(steps: Array, source_scale: float, output_scale: float) -> Array:
    """x * relu6(x + 3) / 6 in 16-bit fixed point."""

    def short(factor: float, largest_shift: int) -> tuple[int, int]:
        scaling = scaling_for(factor, largest_shift)
        return min((int(scaling.multiplier) + (1 << 15)) >> 16, 32767), int(scaling.shift)

    def multiply_q15(values: Array, multiplier: int) -> Array:
        return np.asarray((values * multiplier + (1 << 14)) >> 15)

    fine, fine_scale = steps << 7, source_scale / 128
    value_multiplier, value_shift = short(fine_scale / output_scale, 0)
    gate_multiplier, gate_shift = short(fine_scale / (3 / 32768), 30)
    if gate_shift > 0:
        gate = multiply_q15(np.clip(fine << (gate_shift - 1), -32768, 32767), gate_multiplier)
        gate = np.clip(2 * gate, -32768, 32767)
    else:
        gate = fx.shift_right_rounded(multiply_q15(fine, gate_multiplier), -gate_shift)
    product = ((gate + 32768) >> 1) * multiply_q15(fine, value_multiplier)
    return fx.shift_right_rounded(np.sign(product) * (np.abs(product) >> 15), -value_shift)
