"""Optimal one-dimensional k-means, by dynamic programming over the sorted distinct values."""

import numpy as np

from mcusplit.ir.graph import Array

# Floats are first gathered into this many bins, since the work grows with the square.
MAX_POINTS = 512


def cluster(values: Array, count: int, axis: int | None) -> Array:
    """Each value becomes one of `count` for its index of the axis, with the least squared error."""
    moved = values[None] if axis is None else np.moveaxis(values, axis, 0)
    rows = np.stack([_cluster_row(row.ravel(), count) for row in moved]).reshape(moved.shape)
    return np.ascontiguousarray(rows[0] if axis is None else np.moveaxis(rows, 0, axis))


def _cluster_row(values: Array, count: int) -> Array:
    is_whole = values.dtype.kind != "f"
    if values.itemsize == 1:
        bins = values.astype(np.int64) + 128
    else:
        distinct, bins = np.unique(values, return_inverse=True)
        if len(distinct) <= count:
            return values
        if len(distinct) > MAX_POINTS:
            reals = values.astype(np.float64)
            bins = ((reals - reals.min()) / np.ptp(reals) * (MAX_POINTS - 1)).astype(np.int64)
    sizes, sums = np.bincount(bins), np.bincount(bins, values)
    used = np.flatnonzero(sizes)
    if len(used) <= count and values.itemsize == 1:
        return values
    size_totals, sum_totals = (
        np.concatenate([[0.0], each[used].cumsum()]) for each in (sizes, sums)
    )
    ends = _best_ends(size_totals, sum_totals, min(count, len(used)), is_whole)
    centres = np.diff(sum_totals[ends]) / np.diff(size_totals[ends])
    by_bin = np.zeros(len(sizes), values.dtype)
    by_bin[used] = np.repeat(np.rint(centres) if is_whole else centres, np.diff(ends))
    return np.asarray(by_bin[bins])


def _best_ends(size_totals: Array, sum_totals: Array, count: int, is_whole: bool) -> list[int]:
    """Where each cluster starts, and where the last ends."""
    # [start, end]: the squared error less the sum of squares, which is the same for every answer.
    sizes, sums = (totals[None, :] - totals[:, None] for totals in (size_totals, sum_totals))
    centres = sums / np.maximum(sizes, 1)
    if is_whole:
        np.rint(centres, out=centres)
    costs = np.where(sizes > 0, centres * (centres * sizes - 2 * sums), np.inf)
    # Whole numbers of this size are exact in float32, which is much faster.
    if is_whole and np.abs(costs.diagonal(1)).sum() < 2**24:
        costs = costs.astype(np.float32)
    least = [costs[0]]
    for _ in range(count - 2):
        least.append((least[-1][:, None] + costs).min(0))
    ends = [len(size_totals) - 1]
    for before in reversed(least[: count - 1]):
        ends.append(int((before + costs[:, ends[-1]]).argmin()))
    return [0, *reversed(ends)]
