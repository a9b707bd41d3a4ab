"""The tables of the "micro" front end. TensorFlow works them out in float32, and so do these."""

from collections.abc import Callable

import numpy as np

from mcusplit.base.errors import InputError
from mcusplit.ir.graph import FLOAT32, INT16, INT32, Array, Layer, Options, Tensor
from mcusplit.ir.graph.sketch import Sketch
from mcusplit.ir.ops.bands import GAIN_TABLE_LENGTH, Bank
from mcusplit.ir.ops.micro_spectrum import MICRO_SPECTRUM, WEIGHT_BITS, WINDOW_BITS, correction_bits
from mcusplit.model.samples.front_end import FrontEnd

SHARE_BITS, RATIO_BITS = 14, 12
single = np.float32


def _in_double(function: Callable[[Array], Array], values: object) -> Array:
    return np.asarray(function(np.asarray(values, float)), FLOAT32)


def _rounded(values: Array, bits: int) -> Array:
    return np.asarray(np.floor((values * 2**bits).astype(float) + 0.5), INT16)


def _window(frame: int) -> Array:
    angles = float(single(2 * np.pi / frame)) * (np.arange(frame) + 0.5)
    return _rounded(_in_double(lambda x: 0.5 - 0.5 * np.cos(x), angles), WINDOW_BITS)


def _mel(hertz: object) -> Array:
    return _in_double(lambda x: 1127 * np.log1p(x / 700), np.asarray(hertz, FLOAT32))


def _bank(settings: FrontEnd, bands: int, fft: int) -> Bank:
    low, high = _mel([settings.low, settings.high])
    corners = low + (high - low) / single(bands + 1) * np.arange(bands + 2, dtype=FLOAT32)
    bin_hz = single(settings.rate / fft)
    bins = np.arange(int(1.5 + float(single(settings.low) / bin_hz)), fft // 2 + 1)
    mels = _mel(bins.astype(FLOAT32) * bin_hz)
    if not bins.size or not mels[0] <= corners[-1] < mels[-1]:
        raise InputError(
            "The micro front end needs a bin between low and high, and one above high."
        )
    bins, mels = bins[mels <= corners[-1]], mels[mels <= corners[-1]]
    runs = corners[1:].searchsorted(mels)
    falling = (corners[runs + 1] - mels) / (corners[runs + 1] - corners[runs])
    matrix = np.zeros((bands + 2, fft // 2 + 1), INT16)
    matrix[runs, bins] = _rounded(falling, WEIGHT_BITS)
    matrix[runs + 1, bins] = _rounded(1 - falling.astype(float), WEIGHT_BITS)
    return Bank.of(matrix[1:-1])


def _gains(settings: FrontEnd, fraction_bits: int) -> Array:
    """A parabola for each octave, through its ends and its middle."""

    def gain(estimates: Array) -> Array:
        noise = estimates.astype(FLOAT32) / single(2**fraction_bits) + single(settings.pcan_offset)
        shares = _in_double(lambda x: x ** -float(single(settings.pcan_strength)), noise)
        return np.asarray(np.minimum(shares * 2**settings.gain_bits + single(0.5), 32767), INT32)

    starts = 2 ** np.arange(1, 32)
    first, middle, last = (gain(starts * share // 2) for share in (2, 3, 4))
    slopes = 4 * (middle - first) - (last - first)
    parabolas = np.stack([first, slopes, last - first - slopes, 0 * first], 1)
    return np.asarray([*gain(np.arange(2)), *parabolas.flat][:GAIN_TABLE_LENGTH])


def add_micro_spectrum(
    sketch: Sketch, signal: Tensor, settings: FrontEnd, frames: int, *, keeps_noise: bool
) -> Tensor:
    assert settings.frame and settings.step and settings.fft and settings.bands  # noqa: PT018
    bank, correction = _bank(settings, settings.bands, settings.fft), correction_bits(settings.fft)
    shares = (settings.even_smoothing, settings.odd_smoothing, settings.min_signal_remaining)
    even, odd, least = (int(single(share) * 2**SHARE_BITS) for share in shares)
    gains = _gains(settings, settings.smoothing_bits - correction)
    inputs = (
        signal,
        sketch.constant(_window(settings.frame), INT16),
        sketch.constant(bank.spans.ravel()),
        sketch.constant(bank.weights, INT16),
        sketch.constant(gains, INT16) if settings.pcan == "yes" else None,
        sketch.tensor([settings.bands], INT32, is_state=True) if keeps_noise else None,
    )
    options = {
        "step": settings.step,
        "smoothing": even,
        "alternate_smoothing": odd,
        "one_minus_smoothing": 2**SHARE_BITS - even,
        "alternate_one_minus_smoothing": 2**SHARE_BITS - odd,
        "min_signal_remaining": least,
        "spectral_subtraction_bits": SHARE_BITS,
        "smoothing_bits": settings.smoothing_bits,
        "gain_shift": settings.gain_bits - correction - RATIO_BITS,
        "scale": 2**settings.scale_shift if settings.log == "natural" else 0,
    }
    output = sketch.tensor((frames, 1, settings.bands), INT32)
    sketch.layers.append(Layer(0, MICRO_SPECTRUM, inputs, (output,), Options("", options)))
    return output
