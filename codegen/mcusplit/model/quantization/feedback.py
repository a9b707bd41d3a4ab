"""Rounds weights so that those still to come make up for the error of those before.

The method is that of Frantar and colleagues (GPTQ, arXiv 2210.17323).
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from mcusplit.ir.graph import Array
from mcusplit.ir.ops.convolution import Convolution

Nearest = Callable[[Array], Array]
"""The nearest values that can be stored, for an array of [group, filter, any]."""

PIXELS_PER_SAMPLE = 96
PASSES_PER_SAMPLE = 16
WAITING_ROWS = 256
# A longer filter is treated in stretches, which keeps its memory bounded.
MOST_COVARIANCES = 1 << 22
COLUMNS_AT_ONCE = 64


class Moments:
    """The mean and covariance of the patches that one tensor of weights is multiplied by."""

    def __init__(self, conv: Convolution) -> None:
        self._groups, self._depth = conv.groups, int(conv.weights[0].size)
        width = int(np.clip(MOST_COVARIANCES // (self._groups * self._depth), 16, 2048))
        self.stretches = [slice(at, at + width) for at in range(0, self._depth, width)]
        self._pixels: dict[Convolution, Array] = {}
        self._waiting: list[Array] = []
        self._rows, self._origin = 0, np.zeros((), np.float32)
        self._sums = np.zeros((self._groups, self._depth))
        self._products: list[Array] = [np.zeros((), np.float32) for _ in self.stretches]
        self._random = np.random.default_rng(0)

    def add(self, conv: Convolution, values: Array) -> None:
        """In a loop, the values are those of every pass."""
        passes = values.reshape(-1, conv.sources[0].elements)
        for each in passes[:: -(-len(passes) // PASSES_PER_SAMPLE)]:
            self._add_pass(conv, each)

    def _add_pass(self, conv: Convolution, values: Array) -> None:
        if conv not in self._pixels:
            self._pixels[conv] = _pixels_read(conv)
        pixels = self._pixels[conv]
        if len(pixels) > PIXELS_PER_SAMPLE:
            pixels = pixels[self._random.choice(len(pixels), PIXELS_PER_SAMPLE, replace=False)]
        image = values.reshape(-1, self._groups, conv.weights.shape[3])
        patches = image[pixels].astype(np.float32) - conv.sources[0].zero_point
        patches[pixels < 0] = 0
        self._waiting.append(patches.transpose(2, 0, 1, 3).reshape(self._groups, len(pixels), -1))
        if sum(each.shape[1] for each in self._waiting) >= WAITING_ROWS:
            self._take_in()

    def _take_in(self) -> None:
        if not self._waiting:
            return
        rows, self._waiting = np.concatenate(self._waiting, 1), []
        if not self._rows:  # Sums about a near mean keep their precision in float32.
            self._origin = rows.mean(1, keepdims=True)
        rows -= self._origin
        self._rows += rows.shape[1]
        self._sums += rows.sum(1)
        for index, stretch in enumerate(self.stretches):
            part = rows[..., stretch]
            self._products[index] = self._products[index] + part.swapaxes(1, 2) @ part

    @cached_property
    def variances(self) -> Array:
        """[group, place in the filter]"""
        matrices = map(self.covariance, range(len(self.stretches)))
        return np.hstack([np.einsum("gii->gi", each) for each in matrices]).astype(np.float32)

    def covariance(self, index: int) -> Array:
        """Of one stretch, damped the more the fewer patches there were."""
        self._take_in()
        offset = self._sums[:, self.stretches[index]] / self._rows
        matrix = self._products[index] / self._rows - offset[:, :, None] * offset[:, None, :]
        size = matrix.shape[1]
        variances = np.maximum(np.einsum("gii->gi", matrix), 0)
        share = 0.01 + 0.2 * size / self._rows
        least = variances.mean(1, keepdims=True) / 100 + np.square(offset).max() * 1e-4 + 1e-30
        matrix[:, range(size), range(size)] = (1 + share) * variances + least
        return np.asarray(matrix)

    @cached_property
    def steps(self) -> list[tuple[Array, Array]]:
        """For each stretch: the order of its columns, and how each passes on its error."""
        found = []
        for index, stretch in enumerate(self.stretches):
            matrix = self.covariance(index)
            order = np.argsort(-np.einsum("gii->i", matrix), kind="stable")
            lower = np.linalg.cholesky(np.linalg.inv(matrix[:, order][:, :, order]))
            shares = lower / np.einsum("gii->gi", lower)[:, None, :]
            found.append((order + stretch.start, shares.swapaxes(1, 2).astype(np.float32)))
        return found


def _pixels_read(conv: Convolution) -> Array:
    """[output pixel, tap]: the input pixel, or -1 for padding."""
    window = conv.window
    shape = window.input_shape(1)[:3]
    numbers = np.arange(np.prod(shape), dtype=np.int32).reshape(shape)
    found = np.full((*window.output_shape(1)[:3], *conv.weights.shape[1:3]), -1, np.int32)
    for y, x, fed, read in window.tap_regions():
        found[(*fed, y, x)] = numbers[read]
    return found.reshape(-1, window.taps)


def filters_of(conv: Convolution) -> Array:
    """[group, filter, place in the filter]"""
    return conv.weights.reshape(conv.groups, conv.output_channels // conv.groups, -1)


def in_stored_order(operator: str, conv: Convolution, filters: Array) -> Array:
    """Undoes `filters_of`, and what the operator did to its weights."""
    values = filters.reshape(conv.weights.shape)
    if operator == "DEPTHWISE_CONV_2D":
        values = values.transpose(3, 1, 2, 0)
    elif operator == "TRANSPOSE_CONV":
        values = values[:, ::-1, ::-1]
    return np.ascontiguousarray(values[:, 0, 0] if operator == "FULLY_CONNECTED" else values)


def round_with_feedback(filters: Array, moments: Moments, nearest: Nearest) -> Array:
    rounded = np.empty(filters.shape, np.float32)
    for order, shares in moments.steps:
        left = filters[..., order].astype(np.float32)
        for start in range(0, len(order), COLUMNS_AT_ONCE):
            end = min(start + COLUMNS_AT_ONCE, len(order))
            block = left[..., start:end].copy()
            for place in range(end - start):
                column = start + place
                stored = nearest(block[..., place, None])
                rounded[..., order[column], None] = stored
                block[..., place, None] -= stored
                later = shares[:, None, column, column + 1 : end]
                block[..., place + 1 :] -= block[..., place, None] * later
            left[..., end:] -= block @ shares[:, start:end, end:]
    return rounded
