"""Fixed-point exponentials, logarithms and roots, equal to TFLM's in every bit."""

import math
from collections.abc import Callable

import numpy as np

from mcusplit.ir.graph import Array
from mcusplit.ir.ops.fixedpoint import (
    INT32_MAX,
    Scaling,
    bit_length,
    multiply_q31,
    round_half_away,
    shift_left_saturated,
    shift_right_rounded,
)

# TFLM's samples of the logistic curve are one higher than the nearest integer at these positions.
_SIGMOID_RAISED = 0x800000000000000000000000000000800011009020440005C0467BAEFA7BD110
SIGMOID_TABLE = np.array(
    [round(65536 / (1 + math.exp(-i / 24))) + (_SIGMOID_RAISED >> i & 1) for i in range(256)],
    np.uint16,
)
"""The logistic function in Q0.16, at steps of 1/24."""


def _q31(real: float) -> int:
    return round(real * 2**31)


def exp_of_negative(values: Array, integer_bits: int = 5) -> Array:
    """e^x in Q0.31 for x <= 0 with the given number of integer bits."""
    fraction_bits = 31 - integer_bits
    quarter = 1 << (fraction_bits - 2)
    # x = offset - whole quarters, with offset in [-1/4, 0). A Taylor series about -1/8 covers it.
    offset = (values & (quarter - 1)) - quarter
    x = (offset << integer_bits) + _q31(1 / 8)
    square = multiply_q31(x, x)
    cubic_terms = shift_right_rounded(multiply_q31(square, square), 2) + multiply_q31(square, x)
    series = x + shift_right_rounded(multiply_q31(cubic_terms, _q31(1 / 3)) + square, 1)
    centre = _q31(math.exp(-1 / 8))
    result = centre + multiply_q31(centre, series)
    quarters = offset - values
    for power in range(-2, min(integer_bits, 5)):
        scaled = multiply_q31(result, _q31(math.exp(-(2.0**power))))
        result = np.where(quarters & (1 << (fraction_bits + power)), scaled, result)
    return np.where(values == 0, INT32_MAX, result)


def two_over_one_plus(fractions: Array) -> Array:
    """2 / (1 + x) in Q2.29 for x in [0, 1] in Q0.31, by three Newton steps."""
    half_divisor = (fractions + INT32_MAX + 1) >> 1
    estimate = round(48 / 17 * 2**29) + multiply_q31(half_divisor, round(-32 / 17 * 2**29))
    for _ in range(3):
        error = (1 << 29) - multiply_q31(half_divisor, estimate)
        estimate = estimate + shift_left_saturated(multiply_q31(estimate, error), 2)
    return np.asarray(estimate)


def reciprocal(values: Array) -> tuple[Array, Array]:
    """(r, n) for positive values, where value = f * 2^n with f in [1, 2), and r is 1/f in Q0.31."""
    top_bit = bit_length(values) - 1
    fractions = (values << (31 - top_bit)) - (1 << 31)
    return shift_left_saturated(two_over_one_plus(fractions), 1), top_bit


def logistic(values: Array) -> Array:
    """Q4.27 to Q0.31."""
    positive = shift_left_saturated(two_over_one_plus(exp_of_negative(-np.abs(values), 4)), 1)
    return np.select([values > 0, values < 0], [positive, INT32_MAX - positive], 1 << 30)


def tanh(values: Array) -> Array:
    """Q4.27 to Q0.31. Read as Q5.26, the same bits are twice the value."""
    magnitude = two_over_one_plus(exp_of_negative(-np.abs(values), 5)) - (1 << 29)
    return np.asarray(np.sign(values) * shift_left_saturated(magnitude, 2))


def _sigmoid_between_samples(positions: Array, fraction_bits: int, beyond: int) -> Array:
    index, fraction = np.divmod(np.abs(positions), 1 << fraction_bits)
    low, high = (SIGMOID_TABLE[np.minimum(index + step, 255)].astype(np.int64) for step in (0, 1))
    return np.where(index >= 255, beyond, (low << fraction_bits) + fraction * (high - low))


def logistic_int16(positions: Array) -> Array:
    """From x * 3 * 2^12 to Q0.15."""
    curve = _sigmoid_between_samples(positions, 9, 0x7FFF << 10)
    return np.asarray((np.where(positions >= 0, curve, (1 << 25) - 1 - curve) + 512) >> 10)


def tanh_int16(positions: Array) -> Array:
    """From x * 3 * 2^12 to Q0.15, as 2 * logistic(2x) - 1."""
    curve = _sigmoid_between_samples(positions, 8, 0xFFFF << 8) - (1 << 23)
    return np.asarray((np.where(positions >= 0, curve, -1 - curve) + 128) >> 8)


def logarithm(values: Array) -> Array:
    """ln x in Q5.26 for x >= 1 in Q12.19, by a rational function about 2^-1/4."""
    root_half, fourth_root_two = _q31(0.5**0.5), 2**0.25
    centre = _q31(1 / fourth_root_two)
    # x = r * 2^power in two ways, half an octave apart; the smaller r is nearer the centre.
    first_bits, second_bits = (
        31 - bit_length(values),
        31 - bit_length(multiply_q31(values, root_half)),
    )
    r = np.minimum(
        shift_left_saturated(multiply_q31(values << first_bits, root_half), 1),
        np.minimum(values << second_bits, INT32_MAX),
    )
    power = np.maximum(4 * (11 - first_bits) + 1, 4 * (12 - second_bits) - 1) << 23
    q = 2 * (r - centre)
    square = multiply_q31(q, q)
    cube_term = multiply_q31(multiply_q31(q, square), _q31(11 / 240 * fourth_root_two))
    numerator = shift_right_rounded(multiply_q31(q, r) + cube_term, 6)
    series = (
        _q31(2 / fourth_root_two - fourth_root_two)
        + q
        + multiply_q31(square, _q31(fourth_root_two / 20))
    )
    excess = multiply_q31((r + centre + 1) >> 1, series) + multiply_q31(
        q, _q31(fourth_root_two / 4)
    )
    fraction = multiply_q31(numerator, shift_left_saturated(two_over_one_plus(excess), 1))
    return shift_left_saturated(multiply_q31(power, _q31(math.log(2))) + fraction, 1)


def inverse_root(values: Array) -> Scaling:
    """1 / sqrt(x) for positive integers, by five Newton steps in Q3.28."""
    pairs = (bit_length(np.maximum(values, 1)) - 28) >> 1
    normalised = np.where(pairs > 0, values >> np.abs(2 * pairs), values << np.abs(2 * pairs))
    half = shift_right_rounded(normalised >> 1, 1)
    x = np.full(values.shape, 1 << 28)
    for _ in range(5):
        cube = shift_left_saturated(multiply_q31(multiply_q31(x, x), x), 6)
        x = shift_left_saturated(multiply_q31(3 << 27, x) - multiply_q31(half, cube), 3)
    shift = 11 + pairs
    multiplier = multiply_q31(x, _q31(0.5**0.5)) << np.maximum(-shift, 0)
    is_trivial = values <= 1
    return Scaling(
        np.where(is_trivial, INT32_MAX, multiplier), np.where(is_trivial, 0, -np.maximum(shift, 0))
    )


def interpolation_table(function: Callable[[Array], Array], span: float, zero_point: int) -> Array:
    """513 samples in Q0.15 over the int16 range, each nudged to halve the error at midpoints."""
    single = np.float32
    scale, output_scale = single(span) / single(65535), single(2) / single(65535)
    first, last = scale * single(-32768 - zero_point), scale * single(32767 - zero_point)
    step = (last - first) / single(512)
    gain = single(65536) / (output_scale * single(32767) - output_scale * single(-32768))
    places = first + np.arange(513, dtype=single) * step
    samples, following = round_half_away(function(places[:-1]) * gain), function(places[1:]) * gain
    interpolated = round_half_away((following + samples.astype(single)) / single(2))
    true = round_half_away(function(places[:-1] + step / single(2)) * gain)
    table = [
        *(samples - round_half_away((interpolated - true) / 2)),
        round_half_away(function(np.asarray(last)) * gain),
    ]
    return np.asarray(np.clip(table, -32768, 32767), np.int64)


def interpolate(table: Array, values: Array) -> Array:
    index, fraction = np.divmod(np.clip(values, -32768, 32767) + 32768, 128)
    return np.asarray(table[index] + (((table[index + 1] - table[index]) * fraction + 64) >> 7))


def as_single(function: Callable[[Array], Array]) -> Callable[[Array], Array]:
    """Rounds a float64 result, which is nearer to C's libm than NumPy's float32 routines are."""
    return lambda values: function(np.asarray(values, np.float64)).astype(np.float32)


def gelu(x: Array) -> Array:
    return np.asarray(x / 2 * np.vectorize(math.erfc, [np.float64])(-x / math.sqrt(2)))


def gelu_by_tanh(x: Array) -> Array:
    return np.asarray(x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))))
