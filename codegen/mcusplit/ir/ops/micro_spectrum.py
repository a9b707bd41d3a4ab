"""TensorFlow's "micro" front end, from samples to [frames, 1, bands]."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from mcusplit.ir.graph import INT16, INT32, UINT64, Array, Layer
from mcusplit.ir.ops import bands
from mcusplit.ir.ops.bands import Bank, Noise, shift_option
from mcusplit.ir.ops.base import (
    Operation,
    constant,
    count_option,
    operands,
    optional_input,
    require,
    require_shape,
    require_type,
)
from mcusplit.ir.ops.fixedpoint import bit_length
from mcusplit.ir.ops.fourier import Fft

MICRO_SPECTRUM = "MICRO_SPECTRUM"
WINDOW_BITS = WEIGHT_BITS = 12


def correction_bits(fft_length: int) -> int:
    """What the transform's divisions took from a band's root, less what its weights added."""
    return fft_length.bit_length() - 1 - WEIGHT_BITS // 2


@dataclass(frozen=True, eq=False)
class MicroSpectrum(Operation):
    """A second source is state, with the estimates of the noise. Without it, they start from 0."""

    window: Array
    step: int
    fft: Fft
    bank: Bank
    noise: Noise
    gains: Array | None
    gain_shift: int
    scale: int
    """Of the logarithm; 0 for none."""

    @property
    def macs(self) -> int:
        return self.output.shape[0] * (self.window.size + self.fft.products)

    def run(self, *values: Array) -> Sequence[Array]:
        frames = sliding_window_view(values[0].ravel(), self.window.size)[:: self.step]
        frames = frames[: self.output.shape[0]].astype(np.int64) * self.window >> WINDOW_BITS
        bits = 15 - bit_length((np.abs(frames) & 0x7FFF).max(1, keepdims=True))
        energies = bands.energies(self.fft.forward((frames << bits).astype(INT16)))
        signals = bands.rounded_roots(self.bank.sums(energies.astype(UINT64))) >> bits
        estimates = values[1] if len(values) > 1 else np.zeros(signals.shape[1], INT32)
        history = np.empty(signals.shape, INT32)
        for frame, signal in enumerate(signals):
            signals[frame], history[frame] = self.noise.subtracted(signal, estimates), estimates
        if self.gains is not None:
            signals = bands.against_noise(signals, history, self.gains, self.gain_shift)
        if self.scale:
            shift = correction_bits(2 * self.fft.points)
            raised = signals << max(shift, 0) & bands.WORD_MASK
            signals = bands.scaled_logarithms(raised >> max(-shift, 0), self.scale)
        return [np.minimum(signals, 0xFFFF)]


def micro_spectrum(layer: Layer) -> MicroSpectrum:
    source, window, spans, weights, output = operands(layer, 4, optional=2)
    gains, state = optional_input(layer, 4), optional_input(layer, 5)
    require_type([source, window, weights], (INT16,))
    require_type([output, *filter(None, [state])], (INT32,))
    taps, step = constant(window, "weights").ravel(), count_option(layer, "step", 1)
    require(0 <= taps.min(initial=1) <= taps.max(initial=0) <= 1 << WINDOW_BITS, "has no window")
    fft = Fft.of(INT16, 1 << (taps.size - 1).bit_length(), divides=True)
    bank = Bank.stored(spans, weights, fft.points + 1)
    require_shape(output, ((source.elements - taps.size) // step + 1, 1, len(bank.spans)))
    require(not state or (state.is_state and state.shape == output.shape[2:]), "has no state")
    return MicroSpectrum(
        (source, state) if state else (source,),
        (output,),
        taps,
        step,
        fft,
        bank,
        Noise.of(layer),
        bands.gain_table(gains) if gains else None,
        shift_option(layer, "gain_shift"),
        count_option(layer, "scale"),
    )
