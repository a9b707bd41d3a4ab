"""Cuts a window's inputs into chunks whose sums stay within the bounds of mcs_packed.h."""

import numpy as np

from mcusplit.compiler.kernels import layout
from mcusplit.compiler.kernels.layout import padded
from mcusplit.ir.graph import Array
from mcusplit.ir.ops.convolution import Convolution

TRIPLE_OFFSET = 2**20
# With these, scratch stays near 1 KB.
MAX_WHOLE_TRIPLE_DEPTH = 144
MAX_TRIPLE_DEPTH = 96
MAX_QUAD_DEPTH = 256


class Chunks:
    """How a window's inputs are cut into runs, and those gathered into chunks."""

    def __init__(self, conv: Convolution, max_depth: int, multiple: int) -> None:
        taps, channels = conv.window.taps, int(conv.weights.shape[3])
        self.run = -(-channels // -(-channels // max_depth))
        starts = layout.tile_starts(channels, self.run)
        self.count = -(-taps * len(starts) // (max_depth // self.run))
        self.runs = -(-taps * len(starts) // self.count)
        self.depth = self.runs * self.run + -self.runs * self.run % multiple
        inputs = np.add.outer(starts, np.arange(self.run))
        is_repeat = inputs < self.run * np.arange(len(starts))[:, None]
        places = np.add.outer(channels * np.arange(taps), inputs)
        self._places, self._is_new = (
            self._cut(each) for each in (places, np.broadcast_to(~is_repeat, places.shape))
        )
        self.is_staged = self._cut(np.ones_like(places, bool))

    def _cut(self, runs: Array) -> Array:
        chunks = padded(runs.ravel(), self.runs * self.run).reshape(self.count, -1)
        return padded(chunks, self.depth)

    def of(self, filters: Array) -> Array:
        """[channel, chunk, place], with 0 for what is staged twice or not at all."""
        return np.asarray(filters[:, self._places] * self._is_new)


def fits_triple(weights: Array) -> bool:
    """Whether every sum along the last axis does."""
    least, most = layout.sum_bounds(weights)
    return bool(least.min() >= -TRIPLE_OFFSET and most.max() < TRIPLE_OFFSET)


def triple_chunks(conv: Convolution, filters: Array) -> Chunks:
    """The longest whose sums fit. Those of 63 values always do."""
    depth = filters.shape[1]
    max_depth = depth if depth <= MAX_WHOLE_TRIPLE_DEPTH else MAX_TRIPLE_DEPTH
    while True:
        chunks = Chunks(conv, max_depth, 2)
        if fits_triple(chunks.of(filters)):
            return chunks
        max_depth = chunks.runs * chunks.run - 1
