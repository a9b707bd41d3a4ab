"""The steps from a spectrum to features, as firmware/kernels/mcs_bands.h takes them. Unsigned words are
computed in 64 bits."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mcusplit.ir.graph import INT16, INT32, UINT32, UINT64, Array, Layer, Tensor
from mcusplit.ir.ops.base import constant, count_option, integers, option, require, require_type
from mcusplit.ir.ops.fixedpoint import bit_length

WORD_MASK = (1 << 32) - 1
GAIN_TABLE_LENGTH = 125
CURVE_STEPS = np.arange(129) / 128
LOGARITHM_BOWS = np.round(65536 * (np.log2(1 + CURVE_STEPS) - CURVE_STEPS)).astype(np.uint16)


@dataclass(frozen=True, eq=False)
class Bank:
    """Each band weighs a run of bins."""

    spans: Array
    """[band, its first bin or its count of them]"""
    weights: Array
    """Band after band."""

    @staticmethod
    def of(matrix: Array) -> "Bank":
        """From [band, bin]."""
        used = [np.flatnonzero(row) for row in matrix]
        spans = np.array([(x[0], x[-1] + 1 - x[0]) if x.size else (0, 0) for x in used], np.uint16)
        runs = (row[start:][:width] for row, (start, width) in zip(matrix, spans, strict=True))
        return Bank(spans, np.concatenate([*runs]))

    @staticmethod
    def stored(spans: Tensor, weights: Tensor, bins: int) -> "Bank":
        flat, values = np.array(integers(spans, "spans")), constant(weights, "weights").ravel()
        starts, widths = flat[::2], flat[1::2]
        require(
            flat.size
            and flat.size % 2 == 0
            and flat.min() >= 0
            and (starts + widths <= bins).all(),
            "has bands that lie outside its spectrum",
        )
        require(widths.sum() == values.size > 0 and values.min() >= 0, "has unsuitable weights")
        return Bank(flat.reshape(-1, 2).astype(np.uint16), values)

    @property
    def bins(self) -> range:
        """Those that it reads."""
        starts, widths = self.spans[self.spans[:, 1] > 0].T.astype(int)
        return range(starts.min(), (starts + widths).max())

    @cached_property
    def padded(self) -> tuple[Array, Array]:
        """The bins and the weights as [tap, band], where short bands repeat a bin with no weight."""
        starts, widths = self.spans.T.astype(int)
        taps = np.arange(widths.max())[:, None]
        weights = np.zeros((len(widths), len(taps)), self.weights.dtype)
        weights[(taps < widths).T] = self.weights
        return starts + np.where(taps < widths, taps, 0), weights.T

    def sums(self, values: Array) -> Array:
        """Of [rows, bins], added in order."""
        bins, weights = self.padded
        return np.asarray((values[:, bins] * weights.astype(values.dtype)).cumsum(1)[:, -1])


def energies(bins: Array) -> Array:
    return np.asarray(np.square(bins.astype(np.int64)).sum(-1).astype(UINT64))


def rounded_roots(values: Array) -> Array:
    def root(value: int) -> int:
        floor = math.isqrt(value)
        return floor + (value - floor * floor > floor and floor not in (0xFFFF, WORD_MASK))

    return np.array([*map(root, values.ravel().tolist())], np.int64).reshape(values.shape)


def _products(left: Array, right: Array | int) -> Array:
    return np.asarray(left.astype(UINT64) * np.asarray(right).astype(UINT32).astype(UINT64))


def _word(wide: Array, shift: int) -> Array:
    return np.asarray((wide >> np.uint64(shift)).astype(UINT32), np.int64)


def shift_option(layer: Layer, name: str) -> int:
    bits = option(layer, name, 0)
    require(isinstance(bits, int) and 0 <= bits < 32, f"has a {name} outside 0 to 31")
    return int(bits)


@dataclass(frozen=True)
class Noise:
    """mcs_noise_t"""

    fresh: tuple[int, int]
    kept: tuple[int, int]
    least_share: int
    share_bits: int
    estimate_bits: int
    clamps_estimate: bool

    @staticmethod
    def of(layer: Layer) -> "Noise":
        def pair(name: str) -> tuple[int, int]:
            return count_option(layer, name), count_option(layer, f"alternate_{name}")

        return Noise(
            pair("smoothing"),
            pair("one_minus_smoothing"),
            count_option(layer, "min_signal_remaining"),
            shift_option(layer, "spectral_subtraction_bits"),
            shift_option(layer, "smoothing_bits"),
            bool(option(layer, "clamping", False)),
        )

    def subtracted(self, signal: Array, estimates: Array) -> Array:
        """Of one frame. The estimates change in place."""
        parity = np.arange(signal.size) % 2
        fine = signal << self.estimate_bits & WORD_MASK
        mixed = _products(fine, np.take(self.fresh, parity))
        mixed += _products(estimates.astype(UINT32), np.take(self.kept, parity))
        estimate = _word(mixed, self.share_bits)
        taken = np.minimum(estimate, fine)
        estimates[:] = (taken if self.clamps_estimate else estimate).astype(estimates.dtype)
        least = _word(_products(signal, self.least_share), self.share_bits)
        return np.asarray(np.maximum((fine - taken) >> self.estimate_bits, least))


def gain_table(tensor: Tensor) -> Array:
    require_type([tensor], (INT16,))
    require(tensor.elements >= GAIN_TABLE_LENGTH, "has too short a table of gains")
    return constant(tensor, "gains").ravel()[:GAIN_TABLE_LENGTH]


def against_noise(signal: Array, estimates: Array, gains: Array, shift: int) -> Array:
    table, estimates = gains.astype(np.int64), estimates.astype(UINT32).astype(np.int64)
    octaves = np.maximum(bit_length(estimates) - 1, 1)
    at, along = 4 * octaves - 2, estimates << (31 - octaves) >> 21 & 1023
    slopes = (table[at + 2] * along >> 5) + 32 * table[at + 1]
    curved = (table[at] + ((slopes * along + 0x4000).astype(INT32) >> 15)).astype(INT16)
    ratios = _word(_products(signal, np.where(estimates > 2, curved, table[estimates % 3])), shift)
    return np.where(ratios < 8192, ratios * ratios >> 20, (ratios >> 6) - 64)


def scaled_logarithms(values: Array, scale: int) -> Array:
    octaves, bows = bit_length(values | 1) - 1, LOGARITHM_BOWS.astype(np.int64)
    along = values << (31 - octaves) >> 15 & 0xFFFF
    bow, rise = bows[along >> 9], np.diff(bows)[along >> 9]
    binary = (octaves << 16) + along + bow + (rise * (along & 511) >> 16)
    natural = binary * 45426 + 0x8000 >> 16
    return np.where(values < 2, 0, (scale * natural + 0x8000 & WORD_MASK) >> 16)
