"""Lays out the constants that the routine of dot_routine.py reads."""

from dataclasses import dataclass

import numpy as np

from mcusplit.compiler.kernels.families.dsp.dot_routine import Arithmetic, Ending, Weights
from mcusplit.compiler.kernels.folded import FoldedFinish
from mcusplit.compiler.kernels.layout import tile_starts, words
from mcusplit.compiler.kernels.lines import Lines
from mcusplit.ir.graph import Array


def blocks_of(channels: int, filters: int) -> Array:
    """[block, filter]: their channels."""
    return np.asarray(np.add.outer(tile_starts(channels, filters), np.arange(filters)).clip(0))


def weights_for(filters: Array) -> Weights:
    """For any two neighbours. The second's sum is kept times 256, so it has only 24 bits."""
    filters = filters.reshape(len(filters), -1).astype(np.int32)
    step = 2 - len(filters) % 2
    low, high = (filters[:-1:step], filters[1::step]) if len(filters) > 1 else (filters, filters)
    fits = (256 * high + low).min() >= -(2**15) and 128 * np.abs(high).sum(1).max() < 2**23
    return Weights.MERGED if fits else Weights.BYTES


def in_staged_order(values: Array, depth: int, *, by_words: bool) -> Array:
    """Pads the last axis to the depth. SXTB16 widens the bytes a, b, c, d to a, c, b, d."""
    if by_words:
        values = values.reshape(*values.shape[:-1], values.shape[-1] // 4, 4)[
            ..., [0, 2, 1, 3]
        ].reshape(values.shape)
    return np.pad(values, [(0, 0)] * (values.ndim - 1) + [(0, depth - values.shape[-1])])


@dataclass(frozen=True, eq=False)
class Endings:
    """The words of a stream that are not weights."""

    arithmetic: Arithmetic
    opening: Array
    before: Array
    after: Array
    """[block, word], as is `before`."""

    @staticmethod
    def folded(finish: FoldedFinish, weights: Weights, blocks: Array) -> "Endings":
        constants, is_shared = finish.constants, has_one_scaling(finish)
        ending = Ending.SHARED if is_shared else Ending.FOLDED
        return Endings(
            Arithmetic(weights, ending, is_signed=finish.is_signed),
            constants[0, 1 : 4 if is_shared else 1],
            np.zeros((len(blocks), 0), np.int64),
            constants[blocks, : 1 if is_shared else 4].reshape(len(blocks), -1),
        )

    @staticmethod
    def on_lines(lines: Lines, weights: Weights, blocks: Array) -> "Endings | None":
        is_merged = weights == Weights.MERGED
        lows = lines.constants(blocks[:, ::2].ravel())
        highs = lines.constants(blocks[:, 1::2].ravel(), 256 if is_merged else 1)
        if lows is None or highs is None:
            return None
        highs[:, 0] += is_merged * lows[:, 0]
        constants = np.stack([lows, highs], 1).reshape(*blocks.shape, 3)
        return Endings(
            Arithmetic(weights, Ending.LINE, lines.shift),
            np.zeros(0, np.int64),
            constants[..., 0],
            constants[..., 1:].reshape(len(blocks), -1),
        )

    def stream(self, filters: Array) -> Array:
        """Of filters as [block, filter, place], in the order in which they are read."""
        lows, highs = filters[:, ::2].astype(np.int32), filters[:, 1::2].astype(np.int32)
        is_merged = self.arithmetic.weights == Weights.MERGED
        halfwords = 256 * highs + (lows if is_merged else lows & 0xFF)
        weights = halfwords.reshape(*halfwords.shape[:2], -1, 2).swapaxes(1, 2)
        parts = [words(self.before, "<i4"), words(weights, "<i2"), words(self.after, "<i4")]
        return np.concatenate([self.opening.astype("<u4"), np.hstack(parts).ravel()])


def has_one_scaling(finish: FoldedFinish) -> bool:
    return bool((finish.constants[:, 1:] == finish.constants[0, 1:]).all())
