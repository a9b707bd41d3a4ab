"""Reads WAV files into one temporary file of 16-bit samples, so that memory does not grow with them."""

import os
import tempfile
import weakref
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from mcusplit.base.errors import InputError
from mcusplit.base.progress import notice
from mcusplit.ir.graph import INT16, Array
from mcusplit.model.samples.files import paths_ending_in

SOUND_SUFFIXES = (".wav", ".wave")
FULL_SCALE = 32768
BLOCK_SAMPLES = 1 << 16
# Resampling makes a file at most this many times as long.
MOST_UPSAMPLING = 64


def sound_paths(data: object) -> list[Path]:
    """Empty where the data is not sound."""
    return (
        paths_ending_in(Path(data), SOUND_SUFFIXES) if isinstance(data, str | os.PathLike) else []
    )


def subfolder_of(path: Path, root: Path) -> str | None:
    parts = path.relative_to(root).parts
    return parts[0] if len(parts) > 1 else None


class Recordings:
    """Each has `axes` values for a sample. With no rate, they all get the first one's."""

    def __init__(self, paths: Sequence[Path], rate_hz: float | None, axes: int) -> None:
        import soundfile  # It loads a library, which few commands need.

        self._file, self._axes, self.rate_hz = tempfile.TemporaryFile(), axes, rate_hz  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._changes, self._starts = Counter[str](), [0]
        for path in paths:
            try:
                with path.open("rb") as file, soundfile.SoundFile(file) as sound:
                    self._file.writelines(block.tobytes() for block in self._blocks(path, sound))
            except soundfile.LibsndfileError as error:
                raise InputError(
                    f"Cannot read the sound {path}: {error.error_string} Save it again as a WAV file."
                ) from error
            except OSError as error:
                raise InputError(
                    f"Cannot read {path}: {error.strerror}. Check the path."
                ) from error
            self._starts.append(self._file.tell() // (axes * INT16.itemsize))
            if self._starts[-1] == self._starts[-2]:
                raise InputError(f"{path} holds no samples. Remove it, or record it again.")
        for change, count in self._changes.items():
            notice(f"{paths[0] if len(paths) == 1 else f'{count:,} of the files'}: {change}.")

    def _blocks(self, path: Path, sound: Any) -> Iterator[Array]:
        import soxr

        self.rate_hz = rate_hz = self.rate_hz or sound.samplerate
        if self._axes not in (1, sound.channels) or rate_hz > MOST_UPSAMPLING * sound.samplerate:
            raise InputError(
                f"{path} has {sound.channels} channels at {sound.samplerate:,} Hz, and the model "
                f"takes {self._axes} at {rate_hz:,g} Hz. Record it like that."
            )
        changes = {f"{sound.channels} channels are mixed into one": sound.channels != self._axes}
        changes[f"{sound.samplerate:,} Hz is resampled to {rate_hz:,g}"] = (
            sound.samplerate != rate_hz
        )
        resampler = soxr.ResampleStream(sound.samplerate, rate_hz, self._axes, "float64")
        is_last = clips = False
        while not is_last:
            block = sound.read(BLOCK_SAMPLES, always_2d=True)
            is_last = len(block) < BLOCK_SAMPLES
            if not np.isfinite(block).all():
                raise InputError(f"{path} holds NaN or infinity. Remove it, or save it again.")
            clips |= bool(abs(block).max(initial=0) > 1)
            block = block if sound.channels == self._axes else block.mean(1, keepdims=True)
            block = (
                block if sound.samplerate == rate_hz else resampler.resample_chunk(block, is_last)
            )
            yield np.round(block * FULL_SCALE).clip(-FULL_SCALE, FULL_SCALE - 1).astype(INT16)
        changes["samples beyond -1 to 1 are clipped"] = clips
        self._changes.update(change for change, holds in changes.items() if holds)

    @property
    def lengths(self) -> list[int]:
        return [end - start for start, end in pairwise(self._starts)]

    def read(self, index: int, start: int, end: int) -> Array:
        """As [samples, axes]."""
        size_bytes = self._axes * INT16.itemsize
        self._file.seek((self._starts[index] + start) * size_bytes)
        content = self._file.read((end - start) * size_bytes)
        return np.frombuffer(content, INT16).reshape(-1, self._axes)
