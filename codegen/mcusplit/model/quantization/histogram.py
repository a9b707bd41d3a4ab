"""Finds the 8-bit range that leaves the least error in a tensor."""

import numpy as np

from mcusplit.ir.graph import Array
from mcusplit.model.quantization.formats import Range

# A bin is the top bits of a float, so no range need be known beforehand. Each is 3 to 6% wide.
_DROPPED_BITS = 19
_BINS = 1 << (32 - _DROPPED_BITS)
_CENTRES = ((2 * np.arange(_BINS, dtype=np.uint32) + 1) << (_DROPPED_BITS - 1)).view(np.float32)
_SHARES = np.geomspace(1, 1 / 32, 31)
# Large values tend to matter more than their number says, and unseen samples have larger ones.
CLIPPING_WEIGHT = 4


class Histogram:
    def __init__(self) -> None:
        self._counts = np.zeros(_BINS, np.float32)

    def add(self, values: Array) -> None:
        bins = values.ravel().view(np.uint32) >> _DROPPED_BITS
        self._counts += np.bincount(bins, minlength=_BINS)

    def best_range(self, bounds: Range) -> Range:
        """Within the bounds, beyond which values count as the bound itself."""
        used = (self._counts > 0) & np.isfinite(_CENTRES) & (np.abs(_CENTRES) > 1e-30)
        values, counts = np.clip(_CENTRES[used].astype(np.float64), *bounds), self._counts[used]
        lows, highs = bounds[0] * _SHARES, bounds[1] * _SHARES
        below = np.square(np.maximum(lows[:, None] - values, 0)) @ counts
        above = np.square(np.maximum(values - highs[:, None], 0)) @ counts
        rounding = counts.sum() * np.square((highs - lows[:, None]) / 255) / 12
        errors = rounding + CLIPPING_WEIGHT * (below[:, None] + above)
        low, high = np.unravel_index(errors.argmin(), errors.shape)
        return float(lows[low]), float(highs[high])
