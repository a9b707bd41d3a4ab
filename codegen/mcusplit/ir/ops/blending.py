"""Resizes pictures in integers, as firmware/include/mcs_picture.h does it."""

from dataclasses import dataclass

import numpy as np

from mcusplit.ir.graph import UINT8, Array

INTERPOLATIONS = ("nearest", "bilinear", "antialias", "area")
BLEND_BITS = 12


@dataclass(frozen=True)
class Extent:
    """Along one axis, a picture is resized from `source` to `scaled`, and put at `offset` in `size`."""

    source: int
    scaled: int
    offset: int
    size: int

    @property
    def covered(self) -> range:
        return range(max(self.offset, 0), min(self.offset + self.scaled, self.size))

    @property
    def back(self) -> tuple[float, float]:
        """The gain and offset from a place in the result to that in the picture."""
        gain = self.source / self.scaled
        return gain, -self.offset * gain

    def taps(self, interpolation: str) -> tuple[Array, Array]:
        """For each covered place, its first source, and the weights of equally many from there."""
        source, half = self.source, self.scaled
        centres = (2 * (np.array(self.covered) - self.offset) + 1) * source
        if interpolation == "nearest":
            return centres // (2 * half), np.full((len(centres), 1), 1 << BLEND_BITS)
        reach = {"bilinear": 2 * half, "antialias": 2 * max(source, half)}.get(
            interpolation, source + half
        )
        firsts = np.maximum(centres + half - reach, 0) // (2 * half)
        ends = np.minimum((centres + reach + half - 1) // (2 * half), source)
        count = int((ends - firsts).max())
        firsts = np.minimum(firsts, source - count)
        distances = abs((2 * (firsts[:, None] + np.arange(count)) + 1) * half - centres[:, None])
        most = 2 * min(source, half) if interpolation == "area" else reach
        sums = (reach - distances).clip(0, most).cumsum(1)
        totals = sums[:, -1:]
        return firsts, np.diff(((sums << BLEND_BITS) + totals // 2) // totals, axis=1, prepend=0)


def blended(picture: Array, down: Extent, across: Extent, interpolation: str, fill: int) -> Array:
    """[row, column, channel]. Bytes are rounded to bytes, and other numbers are not rounded."""
    values = picture
    for extent in (down, across):
        firsts, weights = extent.taps(interpolation)
        taps = (values[firsts + i] * x[:, None, None] for i, x in enumerate(weights.T))
        values = np.asarray(values[firsts] if interpolation == "nearest" else sum(taps))
        values = values.swapaxes(0, 1)
    if interpolation != "nearest":
        one = 1 << 2 * BLEND_BITS
        values = (
            ((values + one // 2) // one).astype(UINT8) if picture.dtype == UINT8 else values / one
        )
    bars = [(x.covered.start, x.size - x.covered.stop) for x in (down, across)]
    return np.pad(values, [*bars, (0, 0)], constant_values=fill)
