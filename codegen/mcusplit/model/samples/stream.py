"""How a signal that goes on in time is cut into a model's inputs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mcusplit.base.records import Record
from mcusplit.ir.graph import Array
from mcusplit.model.samples.front_end import FrontEnd


class Detection(Record, frozen=True):
    """A class is detected when the mean of its latest scores rises above the threshold."""

    threshold: float
    smoothing: int
    pause: int
    """Inferences after a detection, in which there is no other."""
    background: tuple[int, ...]
    """Classes that are never detected."""


class Stream(Record, frozen=True):
    """Lengths count readings: the samples of a sound, or the rows of a log."""

    span: int
    """Of one input."""
    hop: int
    width: int = 1
    """Values in a reading."""
    lead: int = 0
    """Zeros before the first reading, so that the first window starts with that."""
    warm_up: int = 0
    """Inferences until the window is full, whose results mean nothing."""
    front_end: FrontEnd | None = None
    detection: Detection | None = None

    @property
    def window(self) -> int:
        return self.readings_until(self.warm_up)

    def readings_until(self, inference: int) -> int:
        return inference * self.hop + self.span - self.lead

    @property
    def hop_seconds(self) -> float | None:
        return self.hop / self.front_end.rate if self.front_end else None


@dataclass(frozen=True)
class Take:
    """One recording, among the samples."""

    results: range
    """The samples at which its window is full."""
    path: Path | None = None
    folder: str | None = None
    """The subfolder that it lies in, which names its class."""


class Cutter:
    """A recording that is shorter than a window goes on with zeros."""

    def __init__(
        self, stream: Stream, lengths: Sequence[int], read: Callable[[int, int, int], Array]
    ) -> None:
        """`read` takes a recording's number, and where to start and end in it."""
        self._stream, self._lengths, self._read = stream, lengths, read
        windows = np.maximum(np.array(lengths) - stream.window, 0) // stream.hop + 1
        self._firsts = np.concatenate([[0], np.cumsum(windows + stream.warm_up)])
        self.count = int(self._firsts[-1])

    def takes(self, paths: Sequence[Path]) -> list[Take]:
        ends = zip(self._firsts.tolist(), self._firsts[1:].tolist(), strict=False)
        return [
            Take(range(first + self._stream.warm_up, end), paths[index] if paths else None)
            for index, (first, end) in enumerate(ends)
        ]

    def input(self, sample: int) -> Array:
        stream, index = self._stream, int(self._firsts.searchsorted(sample, "right")) - 1
        end = stream.readings_until(sample - int(self._firsts[index]))
        start, length = end - stream.span, self._lengths[index]
        found = self._read(index, min(max(start, 0), length), min(end, length))
        padded = np.zeros((stream.span, stream.width), found.dtype)
        padded[max(-start, 0) :][: len(found)] = found
        return padded


def as_recordings(stream: Stream, array: Array, *, is_flat: bool) -> Array | None:
    """[recording, reading, value], from a log of readings or from whole windows."""
    later = [size for size in array.shape[1:] if size != 1]
    if array.size and np.prod(later) == stream.width and len(array) >= stream.window:
        return array.reshape(1, -1, stream.width)
    if array.size and len(later) == 1 and (stream.width == 1 or is_flat):
        later = [later[0] // stream.width, stream.width] if later[0] % stream.width == 0 else []
    if array.size and later and later[0] >= stream.window and np.prod(later[1:]) == stream.width:
        return array.reshape(len(array), -1, stream.width)
    return None
