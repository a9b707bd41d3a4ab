"""Finds a linear formula that equals an int8 ADD or SUB on all 65,536 pairs of inputs a and b.

The reference scales each input and then their sum, and rounds up to six times. The formula is

    y = clamp((left * a + right * b + offset) >> shift)

With the nearest factors it can still differ in an output or two. So factors around them are tried,
and accepted only after every pair has been compared.
"""

import functools
from dataclasses import dataclass

import numpy as np

from mcusplit.compiler.kernels.structs import plain_number
from mcusplit.ir.graph import INT8, Array
from mcusplit.ir.ops.binary import Binary
from mcusplit.ir.ops.fixedpoint import Scaling

MAX_SHIFT = 23
MAX_MOVE = 2
# Moving both factors, and the offset to match, changes no total by as much as this.
CLOSE = 2048
_VALUES = np.arange(-128, 128)


@dataclass(frozen=True)
class Linear:
    left: int = plain_number()
    right: int = plain_number()
    offset: int = plain_number()
    shift: int = plain_number()

    def totals(self) -> Array:
        """[a, b], before the shift."""
        return np.asarray(np.add.outer(self.left * _VALUES + self.offset, self.right * _VALUES))


@dataclass(frozen=True)
class _Term:
    """An operand, or the result."""

    multiplier: int
    shift: int
    zero_point: int

    @property
    def factor(self) -> float:
        return self.multiplier * 2.0 ** (self.shift - 31)

    def scaled(self, values: Array) -> Array:
        return Scaling(np.array(self.multiplier), np.array(self.shift)).apply(values)


def find_linear(binary: Binary) -> Linear | None:
    if binary.function not in ("ADD", "SUB") or binary.output.dtype != INT8:
        return None
    scalings, tensors = (binary.left, binary.right, binary.result), (*binary.sources, binary.output)
    left, right, result = (
        _Term(scaling.multiplier.item(), scaling.shift.item(), tensor.zero_point)
        for scaling, tensor in zip(scalings, tensors, strict=True)
    )
    sign = -1 if binary.function == "SUB" else 1
    bounds = int(binary.clamp.low), int(binary.clamp.high)
    return _search(left, right, result, sign, binary.headroom_bits, *bounds)


@functools.lru_cache(1 << 12)
def _search(
    left: _Term, right: _Term, result: _Term, sign: int, headroom_bits: int, low: int, high: int
) -> Linear | None:
    lefts, rights = (t.scaled((_VALUES - t.zero_point) << headroom_bits) for t in (left, right))
    steps = result.scaled(np.add.outer(lefts, sign * rights)) + result.zero_point
    shift = min(MAX_SHIFT, 31 - (int(max(steps.max(), -steps.min())) + 2).bit_length())
    if shift < 1:
        return None
    wanted, unit = steps.clip(low, high), result.factor * 2.0 ** (headroom_bits + shift)
    nearest = Linear(round(left.factor * unit), round(sign * right.factor * unit), 0, shift)
    linear = _adjusted(nearest, wanted, low, high)
    if linear is None:
        return None
    totals = linear.totals()
    products = 128 * max(abs(linear.left), abs(linear.right))
    fits = max(-totals.min(), totals.max(), products, abs(linear.offset)) < 2**31
    return linear if fits and ((totals >> shift).clip(low, high) == wanted).all() else None


def _adjusted(nearest: Linear, wanted: Array, low: int, high: int) -> Linear | None:
    """With the factors that leave the widest choice of offsets, and the middle one of those."""
    # For each pair, the offset that just reaches its output. A step more would pass it.
    reaching = ((wanted << nearest.shift) - nearest.totals()).ravel()
    has_floor, has_ceiling = (wanted > low).ravel(), (wanted < high).ravel()
    if not has_floor.any() or not has_ceiling.any():
        return None
    floors = np.flatnonzero(has_floor & (reaching > reaching[has_floor].max() - CLOSE))
    ceilings = np.flatnonzero(has_ceiling & (reaching < reaching[has_ceiling].min() + CLOSE))
    moves = np.mgrid[-MAX_MOVE : MAX_MOVE + 1, -MAX_MOVE : MAX_MOVE + 1].reshape(2, -1).T

    def offsets(pairs: Array) -> Array:
        return np.asarray(reaching[pairs] - moves @ _VALUES[np.stack(np.divmod(pairs, 256))])

    least, most = offsets(floors).max(1), offsets(ceilings).min(1) + (1 << nearest.shift) - 1
    best = (most - least).argmax()
    left, right = (moves[best] + (nearest.left, nearest.right)).tolist()
    return Linear(left, right, int(least[best] + most[best]) // 2, nearest.shift)
