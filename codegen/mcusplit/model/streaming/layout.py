"""Fits a front end to a model's input: how many frames and features that holds, and in which order."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from mcusplit.base.errors import InputError
from mcusplit.base.progress import notice
from mcusplit.ir.graph import Array, Tensor
from mcusplit.ir.ops.fourier import LARGEST_RADIX, LONGEST_TRANSFORM, suits_transform
from mcusplit.model.samples.front_end import FrontEnd

OWN_ORDER = "taf"
"""Time, axis and feature, as a front end writes them."""
# What each library's MFCC takes unless it is told.
USUAL_BANDS = {"tf": 20, "librosa": 128, "torchaudio": 128}


@dataclass(frozen=True)
class Layout:
    settings: FrontEnd
    """With its frame, step and counts filled in."""
    shape: tuple[int, int, int]
    """In OWN_ORDER."""
    order: tuple[int, ...]
    """Of those axes, in the device's input."""

    def arranged(self, features: Array) -> Array:
        return features.reshape(self.shape).transpose(self.order).ravel()

    def in_own_order(self, values: Array) -> Array:
        sizes = [self.shape[axis] for axis in self.order]
        return values.reshape(sizes).transpose(np.argsort(self.order))


def _with_framing(settings: FrontEnd) -> FrontEnd:
    if settings.kind == "waveform":
        return replace(settings, frame=1, step=1, fft=1)
    if settings.library == "tf":
        frame = settings.frame or settings.fft or int(settings.rate * 0.025)
        fft = settings.fft or 1 << (frame - 1).bit_length()
        step = settings.step or int(settings.rate * 0.01)
    else:
        assert settings.fft
        fft, frame = settings.fft, settings.frame or settings.fft
        step = settings.step or frame // (4 if settings.library == "librosa" else 2)
    if not (step and 4 <= frame <= fft and suits_transform(fft)):
        raise InputError(
            f"The front end has frame={frame}, step={step} and fft={fft}. A frame has from 4 samples up "
            f"to fft, which is an even number up to {LONGEST_TRANSFORM:,} with no prime factor above "
            f"{LARGEST_RADIX}."
        )
    if not settings.low < (settings.high or settings.rate / 2) <= settings.rate / 2:
        raise InputError(
            f"The front end's bands go from {settings.low:g} to {settings.high or settings.rate / 2:g} "
            f"Hz. Set low below high, and high to at most half of its rate of {settings.rate:g}."
        )
    return replace(settings, frame=frame, step=step, fft=fft)


def _stated_features(settings: FrontEnd) -> int | None:
    if settings.kind in ("waveform", "stft"):
        return (settings.fft or 0) // 2 + 1
    return settings.coefficients if settings.kind == "mfcc" else settings.bands


def _fits(order: str, sizes: dict[str, int], shape: Sequence[int]) -> bool:
    """Each of the input's axes holds one or more of the front end's."""
    return {1, *np.cumprod([sizes[letter] for letter in order])}.issuperset(np.cumprod(shape))


def fit_layout(declared: FrontEnd, tensor: Tensor, source_axes: Sequence[int]) -> Layout:
    """`source_axes` gives the source model's axis for each of the tensor's."""
    settings = _with_framing(declared)
    shape = [tensor.shape[source_axes.index(axis)] for axis in range(len(source_axes))]
    usual = "tfa" if settings.library == "tf" else "aft"
    others = ("tfa", "aft", "atf", "fta", "taf", "fat")
    orders = [settings.layout] if settings.layout else [usual, *others]
    key = "coefficients" if settings.kind == "mfcc" else "bands"
    if not (features := _stated_features(settings)):
        letters = orders[0] if settings.axes > 1 else orders[0].replace("a", "")
        if len(sizes := [size for size in shape if size > 1]) != len(letters):
            raise InputError(
                f"The input's shape {tuple(shape)} does not show how many {key} a frame has. Add "
                f"{key}=N to --front-end."
            )
        features = sizes[letters.index("f")]
    frames, rest = divmod(tensor.elements, features * settings.axes)
    counts = {"t": frames, "a": settings.axes, "f": features}
    order = None if rest else next((x for x in orders if _fits(x, counts, shape)), None)
    if order is None:
        raise InputError(
            f"The input has the shape {tuple(shape)}, which does not hold frames of {features} "
            f"values{f' for each of {settings.axes} axes' if settings.axes > 1 else ''}. Give "
            "--front-end the settings that the model was trained with."
        )
    own = (frames, settings.axes, features)
    places = np.arange(tensor.elements).reshape(own)
    wanted = (
        places.transpose([OWN_ORDER.index(x) for x in order]).reshape(shape).transpose(source_axes)
    )
    for axes in itertools.permutations(range(3)):
        if np.array_equal(places.transpose(axes).ravel(), wanted.ravel()):
            return Layout(_with_counts(settings, features), own, axes)
    raise InputError(f"The input's shape {tuple(shape)} parts a frame. Set the front end's layout.")


def _with_counts(settings: FrontEnd, features: int) -> FrontEnd:
    if settings.kind in ("waveform", "stft"):
        return settings
    if settings.kind != "mfcc":
        return replace(settings, bands=features)
    bands = settings.bands or USUAL_BANDS[settings.library]
    if not features <= bands <= LONGEST_TRANSFORM:
        raise InputError(f"{features} coefficients cannot come from {bands} bands. Set bands=N.")
    return replace(settings, bands=bands, coefficients=features)


def clip_length(settings: FrontEnd, frames: int) -> int:
    """In samples. Of the lengths that give so many frames, by default the roundest in seconds."""
    assert settings.frame and settings.step and settings.fft  # noqa: PT018
    spanned = settings.frame if settings.library == "tf" else settings.fft
    least = (frames - 1) * settings.step + {"no": spanned, "end": 1}.get(settings.pad, 0)
    lengths = range(max(least, 1), max(least + settings.step, 2))
    if settings.length:
        if settings.length not in lengths:
            raise InputError(
                f"The model's {frames} frames come from {lengths[0]:,} to {lengths[-1]:,} samples, "
                f"and not from {settings.length:,}. Check the front end's length, frame, step and pad."
            )
        return settings.length
    if settings.pad == settings.peak == "no":
        return least
    plain = frames * settings.step if settings.pad == "end" else least or lengths[-1]
    units = (settings.rate * seconds for seconds in (1, 0.5, 0.1))
    rounded = (math.floor(math.ceil(lengths[0] / unit) * unit + 1e-6) for unit in units)
    length = next((each for each in rounded if each in lengths), plain)
    if length % settings.rate:
        notice(
            f"A clip is taken to have {length:,} samples. If it had others in training, set length."
        )
    return length
