"""Every sample of some tensors, in one file, so that memory does not grow with their number."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import numpy as np

from mcusplit.ir.graph import Array, Tensor


class SampleStore:
    """It reads and writes, since the pages of a mapped file would count as the process's own."""

    def __init__(self, file: IO[bytes], sample_count: int) -> None:
        self.sample_count = sample_count
        self._file, self._end = file, 0
        self._starts: dict[Tensor, int] = {}

    def start_of(self, tensor: Tensor) -> int:
        """Its samples follow one another from there."""
        if tensor not in self._starts:
            self._starts[tensor] = self._end
            self._end += self.sample_count * tensor.size_bytes
        return self._starts[tensor]

    def write(self, tensor: Tensor, index: int, values: Array) -> None:
        self._file.seek(self.start_of(tensor) + index * tensor.size_bytes)
        content = memoryview(np.asarray(values, tensor.dtype).reshape(tensor.shape).tobytes())
        while content:
            content = content[self._file.write(content) :]

    def read(self, tensor: Tensor, index: int) -> Array:
        self._file.seek(self._starts[tensor] + index * tensor.size_bytes)
        return np.frombuffer(self._file.read(tensor.size_bytes), tensor.dtype).reshape(tensor.shape)

    def samples_of(self, tensor: Tensor, count: int | None = None) -> Iterator[Array]:
        return (self.read(tensor, i) for i in range(self.sample_count if count is None else count))

    def mapped(self, tensor: Tensor, count: int) -> Array:
        """The first samples as one array, which outlives the store and is loaded as it is used."""
        shape = (count, *tensor.shape)
        if not count * tensor.size_bytes:
            return np.empty(shape, tensor.dtype)
        return np.asarray(np.memmap(self._file, tensor.dtype, "c", self._starts[tensor], shape))


@contextlib.contextmanager
def sample_store(sample_count: int, path: Path | None = None) -> Iterator[SampleStore]:
    """Unbuffered, so that another process can fill a file that has a path."""
    with path.open("w+b", 0) if path else tempfile.TemporaryFile(buffering=0) as file:
        yield SampleStore(file, sample_count)
