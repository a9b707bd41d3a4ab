"""Windows, mel bands and cosines, as each library defines them."""

import numpy as np

from mcusplit.ir.graph import Array
from mcusplit.model.samples.front_end import FrontEnd

# Slaney's scale is linear up to here, and logarithmic above.
_KNEE_HZ, _KNEE_MEL, _MELS_PER_FACTOR_E = 1000, 15, 27 / np.log(6.4)


def window_of(settings: FrontEnd, length: int) -> Array:
    if settings.window == "rectangular":
        return np.ones(length)
    # tf.signal's periodic windows are symmetric where their length is odd.
    period = length - (length % 2 if settings.library == "tf" else 0)
    middle = 0.5 if settings.window == "hann" else 0.54
    return np.asarray(middle - (1 - middle) * np.cos(2 * np.pi * np.arange(length) / period))


def _to_mel(hertz: Array, scale: str) -> Array:
    if scale == "htk":
        return np.asarray(np.log1p(hertz / 700))
    above = _KNEE_MEL + _MELS_PER_FACTOR_E * np.log(np.maximum(hertz, _KNEE_HZ) / _KNEE_HZ)
    return np.asarray(np.where(hertz < _KNEE_HZ, hertz * _KNEE_MEL / _KNEE_HZ, above))


def _to_hertz(mel: Array, scale: str) -> Array:
    if scale == "htk":
        return np.asarray(700 * np.expm1(mel))
    above = _KNEE_HZ * np.exp((mel - _KNEE_MEL) / _MELS_PER_FACTOR_E)
    return np.asarray(np.where(mel < _KNEE_MEL, mel * _KNEE_HZ / _KNEE_MEL, above))


def mel_matrix(settings: FrontEnd, bands: int, fft: int) -> Array:
    """[band, bin]. tf.signal's triangles have straight sides in mels, and the others' in hertz."""
    places = np.linspace(0, settings.rate / 2, fft // 2 + 1)
    ends = _to_mel(np.array([settings.low, settings.high or settings.rate / 2]), settings.mel)
    corners = np.linspace(ends[0], ends[1], bands + 2)[:, None]
    if settings.library == "tf":
        places = _to_mel(places, settings.mel)
    else:
        corners = _to_hertz(corners, settings.mel)
    left, top, right = corners[:-2], corners[1:-1], corners[2:]
    weights = np.minimum((places - left) / (top - left), (right - places) / (right - top))
    weights[weights < 1e-9] = 0
    return np.asarray(weights * 2 / (right - left) if settings.norm == "slaney" else weights)


def cosine_matrix(settings: FrontEnd, coefficients: int, bands: int) -> Array:
    """[coefficient, band]. tf.signal, like HTK, does not scale the first one down."""
    angles = np.pi / bands * np.outer(range(coefficients), np.arange(bands) + 0.5)
    matrix = np.cos(angles) * np.sqrt(2 / bands)
    matrix[0] /= 1 if settings.library == "tf" else np.sqrt(2)
    return np.asarray(matrix)
