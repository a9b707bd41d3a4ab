"""The Fourier transform of real values, step for step as firmware/kernels/mcs_fft.h takes it."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mcusplit.ir.graph import FLOAT32, INT32, Array, DType
from mcusplit.ir.ops.base import require

LARGEST_RADIX = 31
LONGEST_TRANSFORM = 4096


def _odd_factors(count: int) -> list[int]:
    factor = next((each for each in range(3, count + 1, 2) if count % each == 0), None)
    return [factor, *_odd_factors(count // factor)] if factor else []


def suits_transform(length: int) -> bool:
    is_in_range = 4 <= length <= LONGEST_TRANSFORM and length % 2 == 0
    return is_in_range and max(_odd_factors(length), default=0) <= LARGEST_RADIX


@dataclass(frozen=True)
class Fft:
    """mcs_fft_t. Complex values have a first axis of two, and integers are computed in 64 bits."""

    type: DType
    divides: bool
    is_inverse: bool
    points: int
    odd_points: int
    two_points: int

    @staticmethod
    def of(dtype: DType, length: int, *, divides: bool = False, is_inverse: bool = False) -> "Fft":
        require(
            suits_transform(length),
            f"has a transform of {length} values, where it takes an even number from 4 to "
            f"{LONGEST_TRANSFORM:,} with no prime factor above {LARGEST_RADIX}",
        )
        points = length // 2
        odd_points = math.prod(_odd_factors(points))
        two_points = 2 - (points // odd_points).bit_length() % 2
        return Fft(dtype, divides, is_inverse, points, odd_points, two_points)

    @cached_property
    def radices(self) -> list[int]:
        """Of the stages, in order."""
        fours = (self.points // self.odd_points).bit_length() - 1 >> 1
        return [*_odd_factors(self.odd_points), *[2] * (self.two_points - 1), *[4] * fours]

    @cached_property
    def places(self) -> Array:
        """Where each complex value starts out."""
        order = np.arange(self.points).reshape(self.radices).T.ravel()
        return np.argsort(order).astype(np.uint16)

    @cached_property
    def twiddles(self) -> Array:
        turn = 2 * np.pi * np.arange(self.points) / self.points
        parting = np.pi * (np.arange(1, self.points // 2 + 1) / self.points + 0.5)
        angles = np.concatenate([turn, parting]) * (1 if self.is_inverse else -1)
        pairs = np.stack([np.cos(angles), np.sin(angles)], 1)
        if self.type != FLOAT32:
            pairs = np.floor(0.5 + np.iinfo(self.type).max * pairs)
        return pairs.astype(self.type)

    @property
    def products(self) -> int:
        return sum(self.points * radix for radix in self.radices)

    def forward(self, frames: Array) -> Array:
        """From [rows, up to the length] to [rows, bins, 2]."""
        padded = np.zeros((len(frames), self.points, 2), self.type)
        padded.reshape(len(frames), -1)[:, : frames.shape[1]] = frames
        values = self._stages(self._widened(padded.transpose(2, 0, 1)))
        bins = np.zeros((2, len(frames), self.points + 1), values.dtype)
        ends = self._divided(values[..., 0], 2)
        bins[0, :, 0], bins[0, :, -1] = ends[0] + ends[1], ends[0] - ends[1]
        bins[..., 1:-1] = self._mixed(values)
        bins[..., 1:-1] = (
            bins[..., 1:-1] * np.float32(0.5)
            if self.type == FLOAT32
            else bins[..., 1:-1].astype(INT32) >> 1
        )
        return bins.transpose(1, 2, 0).astype(self.type)

    def inverse(self, bins: Array) -> Array:
        """From [rows, bins, 2] to [rows, length]."""
        given = self._widened(bins.transpose(2, 0, 1))
        first, last = given[0, :, 0], given[0, :, -1]
        ends = self._divided(self._stored(np.stack([first + last, first - last])), 2)
        values = np.concatenate([ends[..., None], self._mixed(given[..., :-1])], -1)
        samples = self._stages(self._stored(values)).transpose(1, 2, 0).reshape(len(bins), -1)
        return samples / np.float32(2 * self.points) if self.type == FLOAT32 else samples

    def _widened(self, values: Array) -> Array:
        return values if self.type == FLOAT32 else values.astype(np.int64)

    def _stored(self, values: Array) -> Array:
        return self._widened(values.astype(self.type))

    def _rounded(self, products: Array) -> Array:
        bits = 8 * self.type.itemsize - 1
        return products if self.type == FLOAT32 else (products + (1 << bits - 1)) >> bits

    def _divided(self, values: Array, radix: int) -> Array:
        return (
            self._rounded(values * (np.iinfo(self.type).max // radix)) if self.divides else values
        )

    def _turned(self, values: Array, turns: Array) -> Array:
        (x, y), (cosine, sine) = values, self._widened(self.twiddles.T[:, turns])
        return self._rounded(np.stack([x * cosine - y * sine, x * sine + y * cosine]))

    def _mixed(self, values: Array) -> Array:
        """For the bins from 1 to below `points`."""
        bins = np.arange(1, self.points // 2 + 1)
        mirror = values[..., self.points - bins]
        high = self._divided(self._stored(np.stack([mirror[0], -mirror[1]])), 2)
        low = self._divided(values[..., bins], 2)
        common, turned = low + high, self._stored(self._turned(low - high, self.points + bins - 1))
        mixed = np.empty_like(values)
        mixed[..., bins] = common + turned
        mixed[..., self.points - bins] = np.stack([common[0] - turned[0], turned[1] - common[1]])
        return mixed[..., 1:]

    def _stages(self, given: Array) -> Array:
        values, span = np.empty_like(given), 1
        values[..., self.places] = given
        for radix in self.radices:
            step = self.points // (radix * span)
            parts = self._divided(values.reshape(2, -1, radix, span), radix)
            turned = self._turned(parts, np.outer(range(radix), range(span)) * step)
            first = int(not self.divides and radix % 2 == 0)
            parts[:, :, 1:, first:] = turned[:, :, 1:, first:]
            results = self._butterflies([parts[:, :, i] for i in range(radix)])
            values, span = self._stored(np.stack(results, 2)).reshape(given.shape), span * radix
        return values

    def _butterflies(self, parts: list[Array]) -> list[Array]:
        if len(parts) == 2:
            return [parts[0] + parts[1], parts[0] - parts[1]]
        if len(parts) == 4:
            a, b, c, d = parts
            even, odd, along, across = a + c, b + d, a - c, b - d
            across = np.stack([across[1], -across[0]]) * (-1 if self.is_inverse else 1)
            return [even + odd, along + across, even - odd, along - across]
        results = []
        for result in range(len(parts)):
            total = parts[0]
            for i, part in enumerate(parts[1:], 1):
                turn = np.array(i * result % len(parts) * self.points // len(parts))
                total = total + (self._turned(part, turn) if result else part)
            results.append(total)
        return results
