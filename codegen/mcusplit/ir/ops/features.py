"""From a spectrum's bands to a model's input, as firmware/kernels/mcs_features.h does it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mcusplit.ir.graph import FLOAT32, INT8, INT16, INT32, UINT8, Array, Layer, Tensor
from mcusplit.ir.ops.base import (
    Clamp,
    Operation,
    amount_option,
    constant,
    operands,
    option,
    optional_input,
    require,
    require_shape,
    require_type,
)

FEATURES = "FEATURES"
MATRIX_BITS = 30


@dataclass(frozen=True, eq=False)
class Features(Operation):
    """Its numbers are for stored values."""

    matrix: Array | None
    """[result, band]"""
    lines: Array
    """[result of each row until they repeat, or of all alike; gain or offset]"""
    shift: int
    range: float
    """No band stays further than this below the clip's largest; 0 for no limit."""
    is_relative: bool
    """To that largest."""

    @property
    def macs(self) -> int:
        return 0 if self.matrix is None else self.output.elements * self.matrix.shape[1]

    def run(self, *values: Array) -> Sequence[Array]:
        is_real = values[0].dtype == FLOAT32
        bands = values[0] if is_real else values[0].astype(np.int64)
        peak = bands.max()
        bands = np.maximum(bands, peak - bands.dtype.type(self.range)) if self.range else bands
        results = bands - peak if self.is_relative else bands
        if self.matrix is not None:
            results = (results[..., None, :] * self.matrix).cumsum(-1)[..., -1]
            results = results if is_real else results + (1 << MATRIX_BITS - 1) >> MATRIX_BITS
        gains, offsets = self.lines.T
        results = results.reshape(-1, gains.size).astype(gains.dtype) * gains + offsets
        if self.output.dtype == FLOAT32:
            return [results]
        clamp = Clamp.of(self.output)
        steps = results if gains.dtype == FLOAT32 else results >> self.shift
        return [np.clip(steps, 0, clamp.high - clamp.low).astype(INT32) + int(clamp.low)]


def _stored_lines(lines: Array, source: Tensor, output: Tensor) -> tuple[Array, int]:
    """Integer results count from the lowest, and are rounded by cutting off their fraction."""
    lines = lines * [source.scale or 1, 1] / (output.scale or 1)
    if output.dtype != FLOAT32:
        lines[:, 1] += output.zero_point - Clamp.of(output).low + 0.5
    if FLOAT32 in (source.dtype, output.dtype):
        return lines.astype(FLOAT32), 0
    gain_bits, offset_bits = (math.frexp(largest)[1] for largest in abs(lines).max(0))
    shift = min(30 - gain_bits, 61 - offset_bits, 62)
    require(shift >= 0, "has scales that are too far apart")
    return np.round(np.ldexp(lines, shift)).astype(np.int64), shift


def features(layer: Layer) -> Features:
    source, lines, output = operands(layer, 2, optional=1)
    given = optional_input(layer, 2)
    is_real = require_type([source], (FLOAT32, INT32)) == FLOAT32
    require_type([output], (FLOAT32, INT8, UINT8, INT16))
    require_type([lines, *filter(None, [given])], (FLOAT32,))
    require(len(source.shape) == len(output.shape) == 3, "needs frames, axes and bands")
    frames, axes, bands = source.shape
    results = output.shape[2] if given else bands
    require_shape(output, (frames, axes, results))
    pairs, matrix = constant(lines, "gains").astype(float), None
    require(
        pairs.size in (2, 2 * results, 2 * results * axes) and np.isfinite(pairs).all(),
        "has gains that do not suit its output",
    )
    if given:
        matrix = constant(given, "weights")
        require(matrix.size == results * bands and abs(matrix).max() < 2, "has unsuitable weights")
        matrix = matrix.reshape(results, bands)
        matrix = matrix if is_real else np.round(matrix * 2.0**MATRIX_BITS).astype(INT32)
    limit = amount_option(layer, "range")
    limit = limit if is_real else round(limit / (source.scale or 1))
    require(limit < 1 << 30, "has too wide a range")
    stored, shift = _stored_lines(pairs.reshape(-1, 2), source, output)
    is_relative = bool(option(layer, "is_relative", False))
    return Features((source,), (output,), matrix, stored, shift, limit, is_relative)
