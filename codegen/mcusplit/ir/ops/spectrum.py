"""A short-time Fourier transform, from [samples, axes] to [frames, axes, bands].

Both forms give the bytes of firmware/kernels/mcs_spectrum.h. Floats must too, as they are rounded next.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mcusplit.ir.graph import FLOAT32, INT16, INT32, UINT32, UINT64, Array, Layer
from mcusplit.ir.ops.bands import CURVE_STEPS, Bank, energies
from mcusplit.ir.ops.base import (
    Operation,
    amount_option,
    constant,
    count_option,
    operands,
    option,
    optional_input,
    require,
    require_shape,
    require_type,
)
from mcusplit.ir.ops.fixedpoint import bit_length
from mcusplit.ir.ops.fourier import LONGEST_TRANSFORM, Fft

SPECTRUM = "SPECTRUM"
COMPLEX = 0
"""As a power, it leaves each bin's two parts side by side."""
NO_PEAK, SIGNED_PEAK, ABSOLUTE_PEAK = range(3)
FRAME_BITS, WEIGHED_BITS, BAND_WEIGHT_BITS = 28, 41, 22
SILENCE = -(1 << 29)
LOGARITHM_STEP = math.log(2) / 65536
"""What 1 stands for, in a logarithm in fixed point."""
SMALLEST_FLOOR = float(np.finfo(FLOAT32).tiny)
_LOG2, _EXP2, _SOFTPLUS, _ROOT = range(4)
_SHAPES = (
    np.log2(1 + CURVE_STEPS),
    2**CURVE_STEPS,
    np.log2(1 + 2 ** (-16 * CURVE_STEPS)),
    CURVE_STEPS**0.5,
)
CURVES = np.round(65536 * np.stack(_SHAPES)).astype(INT32)


@dataclass(frozen=True)
class Framing:
    samples: int
    axes: int
    frames: int
    frame: int
    step: int
    before: int
    """How far the first frame starts before the first sample."""
    reflects: bool

    @property
    def reach(self) -> range:
        return range(-self.before, (self.frames - 1) * self.step + self.frame - self.before)

    @property
    def is_padded(self) -> bool:
        return self.reach.start < 0 or self.reach.stop > self.samples

    def apply(self, signal: Array) -> Array:
        """As [frames * axes, frame]."""
        places = np.add.outer(np.arange(self.frames) * self.step - self.before, range(self.frame))
        last = self.samples - 1
        frames = signal.reshape(self.samples, self.axes)[(last - abs(last - abs(places))).clip(0)]
        if not self.reflects:
            frames[(places < 0) | (places > last)] = 0
        return np.asarray(frames.transpose(0, 2, 1).reshape(-1, self.frame))


def real_logarithms(values: Array) -> Array:
    bits, single = values.view(INT32), np.float32
    octaves = (bits - 0x3F3504F3) >> 23
    rest = (bits - (octaves << 23)).view(FLOAT32)
    ratios = (rest - 1) / (rest + 1)
    squares = ratios * ratios
    series = 2 + squares * (
        single(0.6666667) + squares * (single(0.4) + squares * single(0.2857143))
    )
    return np.asarray(octaves.astype(FLOAT32) * single(0.6931472) + ratios * series)


def _on_curve(curve: int, along: Array) -> Array:
    low, high = (CURVES[curve, (along >> 9) + i].astype(np.int64) for i in (0, 1))
    return np.asarray(low + ((high - low) * (along & 511) + 256 >> 9))


def _bit_counts(values: Array) -> Array:
    return np.where(values >> 32, 32 + bit_length(values >> 32), bit_length(values.astype(UINT32)))


def _fixed_roots(values: Array) -> Array:
    half = (_bit_counts(values | 1) + 1) // 2
    along = (values << (64 - 2 * half).astype(UINT64) >> 48).astype(np.int64)
    return np.asarray(_on_curve(_ROOT, along) << 14 >> 30 - half, UINT64)


def _fixed_logarithms(values: Array) -> Array:
    bits = _bit_counts(values)
    along = (values << (64 - bits).astype(UINT64) >> 47 & 0xFFFF).astype(np.int64)
    return np.where(values, (bits - 1 << 16) + _on_curve(_LOG2, along), SILENCE)


def fixed_logarithm_of(value: float) -> int:
    return round(math.log(value) / LOGARITHM_STEP) if value else 0


@dataclass(frozen=True, eq=False)
class Spectrum(Operation):
    framing: Framing
    window: Array
    """For stored samples, or for those divided by the clip's peak."""
    fft: Fft
    power: int
    bank: Bank | None
    peak: int
    takes_logarithm: bool
    offset: float
    floor: float

    @property
    def macs(self) -> int:
        return self.framing.frames * self.framing.axes * (self.window.size + self.fft.products)

    @cached_property
    def fixed_window(self) -> Array:
        largest = float(abs(self.window).max())
        return np.asarray(np.round(self.window.astype(float) / largest * (2**31 - 1)), INT32)

    @cached_property
    def _heaviest_band(self) -> float:
        return float(self.bank.padded[1].sum(0, float).max()) if self.bank else 1

    @cached_property
    def fixed_bank(self) -> Bank | None:
        if not self.bank:
            return None
        shares = self.bank.weights.astype(float) / self._heaviest_band
        return replace(self.bank, weights=np.round(shares * 2**BAND_WEIGHT_BITS).astype(UINT32))

    @property
    def fixed_unit(self) -> int:
        unit = float(abs(self.window).max()) ** self.power
        unit *= self._heaviest_band / 2**BAND_WEIGHT_BITS if self.bank else 1
        return fixed_logarithm_of(unit if self.takes_logarithm else unit / self.output.scale)

    def run(self, *values: Array) -> Sequence[Array]:
        signal, peak = values[0], 1
        if self.peak:
            peak = max(1, int(signal.max()), -int(signal.min()) * (self.peak == ABSOLUTE_PEAK))
        frames = self.framing.apply(signal)
        return [self._real(frames, peak) if self.fft.type == FLOAT32 else self._fixed(frames, peak)]

    def _real(self, frames: Array, peak: int) -> Array:
        bins = self.fft.forward(frames.astype(FLOAT32) * self.window)
        if self.power == COMPLEX:
            return bins
        bands = np.square(bins[..., 0]) + np.square(bins[..., 1])
        bands = bands if self.power == 2 else np.sqrt(bands)
        bands = (self.bank.sums(bands) if self.bank else bands) * (1 / np.float32(peak**self.power))
        if not self.takes_logarithm:
            return bands
        return real_logarithms(np.fmax(bands + np.float32(self.offset), np.float32(self.floor)))

    def _fixed(self, frames: Array, peak: int) -> Array:
        frames = frames.astype(np.int64)
        bits = FRAME_BITS - bit_length(abs(frames).sum(1, keepdims=True) | 1)
        bins = energies(self.fft.forward((frames << bits) * self.fixed_window + (1 << 30) >> 31))
        bins = bins if self.power == 2 else _fixed_roots(bins)
        taps, weights = self.fixed_bank.padded if self.fixed_bank else (None, np.ones(1))
        runs = bins[:, taps]
        dropped = np.maximum(_bit_counts(runs.max(1)) - WEIGHED_BITS, 0)
        sums = ((runs >> dropped[:, None].astype(UINT64)) * weights.astype(UINT64)).sum(1)
        gains = (bits << 16) + _fixed_logarithms(np.array(peak, UINT64))
        found = _fixed_logarithms(sums) + (dropped << 16) + self.fixed_unit - self.power * gains
        if not self.takes_logarithm:
            octaves, digits = found >> 16, _on_curve(_EXP2, found & 0xFFFF) << 14
            return np.where(octaves > 30, 2**31 - 1, digits >> np.clip(30 - octaves, 0, 31))
        if self.offset:
            offset = fixed_logarithm_of(self.offset)
            gaps = abs(found - offset) >> 4
            found = np.maximum(found, offset) + (gaps < 65536) * _on_curve(_SOFTPLUS, gaps & 0xFFFF)
        return np.asarray(
            np.maximum(found, fixed_logarithm_of(self.floor)) if self.floor else found
        )


def _framing(layer: Layer, elements: int, shape: Sequence[int], frame: int) -> Framing:
    require(len(shape) == 3 and elements % shape[1] == 0, "has an output of another shape")
    step, before = count_option(layer, "step", 1), count_option(layer, "before", -LONGEST_TRANSFORM)
    reflects = bool(option(layer, "reflects", False))
    framing = Framing(elements // shape[1], shape[1], shape[0], frame, step, before, reflects)
    overhang = max(-framing.reach.start, framing.reach.stop - framing.samples)
    require(overhang < (framing.samples if reflects else 1 << 24), "has more padding than samples")
    return framing


def spectrum(layer: Layer) -> Spectrum:
    source, window, output = operands(layer, 2, optional=2)
    spans, weights = optional_input(layer, 2), optional_input(layer, 3)
    require_type([source], (INT16, FLOAT32) if output.dtype == FLOAT32 else (INT16,))
    require_type([window, *filter(None, [weights])], (FLOAT32,))
    fft = Fft.of(require_type([output], (FLOAT32, INT32)), count_option(layer, "fft"))
    taps, power, peak = (
        constant(window, "weights").ravel(),
        count_option(layer, "power"),
        option(layer, "peak", NO_PEAK),
    )
    bank = Bank.stored(spans, weights, fft.points + 1) if spans and weights else None
    takes_logarithm = bool(option(layer, "takes_logarithm", False))
    offset, floor = amount_option(layer, "offset"), amount_option(layer, "floor")
    require(
        all(np.isfinite(x).all() and x.any() for x in (taps, bank.weights if bank else taps))
        and taps.size <= 2 * fft.points
        and not source.zero_point
        and power <= 2
        and peak in range(3 if source.dtype == INT16 else 1)
        and (power or (fft.type == FLOAT32 and not (bank or peak or takes_logarithm)))
        and (max(offset, floor) >= SMALLEST_FLOOR if takes_logarithm else not offset + floor)
        and (fft.type == FLOAT32 or output.scale > 0),
        "has settings that do not go together",
    )
    framing = _framing(layer, source.elements, output.shape, taps.size)
    bands = len(bank.spans) if bank else (fft.points + 1) * (2 if power == COMPLEX else 1)
    require_shape(output, (*output.shape[:2], bands))
    taps = taps if peak else taps * np.float32(source.scale or 1)
    ends = (source,), (output,)
    return Spectrum(*ends, framing, taps, fft, power, bank, peak, takes_logarithm, offset, floor)
