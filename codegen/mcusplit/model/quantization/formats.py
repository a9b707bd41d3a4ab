"""How a tensor's integers stand for real numbers."""

from typing import NamedTuple

import numpy as np

from mcusplit.ir.graph import INT8, INT16, Array, DType, Quantization, Tensor

Range = tuple[float, float]
SMALLEST_SCALE = 1e-9


class Format(NamedTuple):
    scale: float
    zero_point: int = 0
    dtype: DType = INT8

    @staticmethod
    def of(tensor: Tensor) -> "Format":
        return Format(tensor.scale, tensor.zero_point, tensor.dtype)

    @property
    def quantization(self) -> Quantization:
        return Quantization(np.array([self.scale], np.float32), np.array([self.zero_point]))

    @property
    def range(self) -> Range:
        limits = np.iinfo(self.dtype)
        low, high = ((end - self.zero_point) * self.scale for end in (limits.min, limits.max))
        return low, high

    def rounded(self, values: Array) -> Array:
        """What is left of real values once they are stored."""
        steps = np.rint(np.clip(values, *self.range) / self.scale)
        return np.asarray(steps * self.scale, np.float32)


def covering(bounds: Range, dtype: DType = INT8) -> Format:
    low, high = bounds
    if dtype == INT16:  # TFLM takes no zero point here.
        largest = max(-low, high) or 1
        return Format(float(np.float32(max(largest / 32767, SMALLEST_SCALE))), 0, INT16)
    scale = max((high - low) / 255, SMALLEST_SCALE) if high > low else 1 / 255
    return Format(float(np.float32(scale)), int(np.clip(round(-128 - low / scale), -128, 127)))


def finite_range(values: Array) -> Range:
    """With zero inside it. Minus infinity is the padding of a maximum, and needs no range."""
    low = values.min(initial=0)
    if not np.isfinite(low):
        low = values.min(initial=0, where=np.isfinite(values))
    return float(low), float(values.max(initial=0))


_FIXED_OUTPUTS = {
    ("L2_NORMALIZATION", INT8): Format(1 / 128),
    ("LOGISTIC", INT8): Format(1 / 256, -128),
    ("LOG_SOFTMAX", INT8): Format(1 / 16, 127),
    ("SOFTMAX", INT8): Format(1 / 256, -128),
    ("TANH", INT8): Format(1 / 128),
    **{(name, INT16): Format(1 / 32768, 0, INT16) for name in ("LOGISTIC", "SOFTMAX", "TANH")},
}


def fixed_output(operator: str, dtype: DType = INT8) -> Format | None:
    """The only format that TFLM lets the operator write, if there is one."""
    return _FIXED_OUTPUTS.get((operator, dtype))
